"""Puts each student's attempts in time order, and says which of them tie."""

import numpy as np
import pandas as pd

from pktjax.reading.cleaning import ORDER_SCOPE
from pktjax.reading.options import Options

_MANY_TIES = 0.05  # share of attempts


def arrange(attempts: pd.DataFrame, options: Options, notes: list[str]) -> pd.DataFrame:
    """Sorts attempts that are in file order, and adds `moment`."""
    attempts = _level_incomparable_orders(attempts)
    student = pd.factorize(attempts["student"])[0]
    moment = attempts["row"].to_numpy() if options.order == "file" else rank_in_time(attempts)
    # The sort is stable, so a tie stays in file order, whatever its outcomes.
    sequence = np.lexsort([moment, student])
    student, moment = student[sequence], moment[sequence]
    if options.trust_ties:
        moment = np.arange(len(moment))
    moment = np.cumsum(_changes(student) | _changes(moment))
    moment -= moment[_changes(student)][student]
    attempts = attempts.take(sequence).reset_index(drop=True)
    attempts.insert(list(attempts).index("correct") + 1, "moment", moment)

    if options.order == "time" and not _clocks(attempts):
        notes.append(
            "There is no time or order column, so file order is used. "
            "If one has another name, give --column time=NAME or --column order=NAME."
        )
    tied = attempts.duplicated(["student", "moment"], keep=False)
    if tied.mean() >= _MANY_TIES:
        notes.append(
            f"{tied.sum():,} attempts ({tied.mean():.0%}) tie with another by the same student, "
            "and are predicted from the state before the tie. If the clock is only coarse and "
            "the file is in order, give --trust-ties."
        )
    return attempts


def rank_in_time(attempts: pd.DataFrame) -> np.ndarray:
    """Numbers that rise with (time, order), and are equal where those are."""
    return attempts.groupby(_clocks(attempts) or ["row"]).ngroup().to_numpy()


def _clocks(attempts: pd.DataFrame) -> list[str]:
    return [column for column in ("time", "order") if column in attempts]


def _changes(values: np.ndarray) -> np.ndarray:
    return np.r_[True, values[1:] != values[:-1]]


def _level_incomparable_orders(attempts: pd.DataFrame) -> pd.DataFrame:
    """Gives one `order` to a student's attempts at one time, unless all can be compared.

    Writing the tie into the column means that it survives when the table is saved and read again.
    """
    scope = attempts.get(ORDER_SCOPE)
    attempts = attempts.drop(columns=ORDER_SCOPE, errors="ignore")
    if "order" not in attempts or (scope is None and attempts["order"].notna().all()):
        return attempts
    order = attempts["order"]
    instant = attempts.groupby(["student", *_clocks(attempts)[:-1]], sort=False).ngroup()
    doubtful = order.isna()
    if scope is not None:
        doubtful |= scope.ne(scope.groupby(instant).transform("first"))
    lowest = order.groupby(instant).transform("min").fillna(0)
    return attempts.assign(order=order.mask(doubtful.groupby(instant).transform("any"), lowest))
