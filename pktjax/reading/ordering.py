"""Puts each student's attempts in time order, and says which of them tie."""

import numpy as np
import pandas as pd

from pktjax.reading.merging import as_problem
from pktjax.reading.options import Options
from pktjax.reading.table import ORDER_SCOPE, SETTLED, as_text, map_distinct
from pktjax.sorting import changes, count_alike, first_alike, in_a_run, sort_order

_ASKED = ("assignment", "problem", "skill")
_ANSWERED = ("correct", "score", "tests", "code")


def arrange(attempts: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Sorts attempts that are in file order, and adds `moment`."""
    attempts = level_incomparable_orders(attempts)
    student, keys = pd.factorize(attempts["student"])[0], _keys(attempts, options)
    sequence = sort_order(student, *keys)
    student = student[sequence]
    new_student = changes(student)
    new_moment = changes(student, *(key[sequence] for key in keys))
    moment = np.cumsum(new_moment)
    attempts = attempts.drop(columns=SETTLED, errors="ignore")
    if (tied := in_a_run(new_moment)).any():
        sequence[tied] = sequence[tied][
            order_within_ties(attempts.take(sequence[tied]), moment[tied])
        ]
    moment -= moment[new_student][student]
    return attempts.take(sequence).reset_index(drop=True).assign(moment=moment)


def order_within_ties(attempts: pd.DataFrame, tie: np.ndarray) -> np.ndarray:
    """The positions of tied attempts in an order that owes nothing to the file's.

    A tie goes by its problems' names. Its answers to one problem are shuffled, by a hash of the
    student and the clock: with the wrong ones always first, a model would see learning.
    """
    attempts = attempts.assign(skill=map_distinct(attempts["skill"], as_problem))
    keys = [tie, *(_ranks(values) for _, values in attempts.filter(_ASKED).items())]
    sequence = sort_order(*keys)
    new_problem = changes(*(key[sequence] for key in keys))
    if (again := in_a_run(new_problem)).any():
        rows, group = attempts.take(sequence[again]), np.cumsum(new_problem)[again]
        others = sorted(set(rows.columns) - {*_ASKED, *_ANSWERED, "student", "row", "moment"})
        answers = [_ranks(values) for _, values in rows.filter([*_ANSWERED, *others]).items()]
        salt = rows.filter(["student", "time", "order"]).assign(place=count_alike(group))
        if "time" in salt:
            salt["time"] = salt["time"].dt.as_unit("ms")
        if "order" in salt:
            salt["order"] = salt["order"].astype(float)
        lots = pd.util.hash_pandas_object(salt, index=False).to_numpy()
        drawn = sort_order(group, *answers)[sort_order(group, lots)]
        # Rows that are equal in everything keep their order, so that sorting again moves none.
        alike = first_alike(group, *answers)
        drawn[sort_order(alike[drawn])] = sort_order(alike)
        sequence[again] = sequence[again][drawn]
    return sequence


def place_unanswered(rows: pd.DataFrame, attempts: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Sorts rows that have no outcome, and adds the `moment` of the first attempt not before each.

    A row with no time comes after all of its student's attempts.
    """
    if rows.empty:
        return rows.assign(moment=0).reset_index(drop=True)
    columns = ["student", "row", *clocks_of(attempts)]
    both = pd.concat([rows[columns], attempts[columns]], ignore_index=True)
    if "time" in both and "order" in both:
        both["order"] = both["order"].fillna(both["order"].min())
    student = pd.factorize(both["student"])[0]
    sequence = sort_order(student, *_keys(both, options))  # stable, so before any that it ties with
    passed = pd.Series(np.r_[np.zeros(len(rows), int), attempts["moment"] + 1][sequence])
    moment, is_row = passed.groupby(student[sequence]).cummax(), sequence < len(rows)
    return rows.take(sequence[is_row]).reset_index(drop=True).assign(moment=moment[is_row].array)


def rank_in_time(attempts: pd.DataFrame) -> np.ndarray:
    """Numbers that rise with (time, order), and are equal where those are."""
    keys = _clock_values(attempts, clocks_of(attempts) or ["row"])
    if len(keys) == 1:
        return keys[0]
    sequence = sort_order(*keys)
    rank = np.empty_like(sequence)
    rank[sequence] = np.cumsum(changes(*(key[sequence] for key in keys)))
    return rank


def clocks_of(attempts: pd.DataFrame) -> list[str]:
    return [column for column in ("time", "order") if column in attempts]


def _keys(attempts: pd.DataFrame, options: Options) -> list[np.ndarray]:
    """What a student's attempts are sorted by. Those that are equal in every key tie."""
    names = [] if options.order == "file" else clocks_of(attempts)
    if options.order == "file" or options.trust_ties or options.rows_in_order:
        names.append("row")
    elif SETTLED in attempts and not (names and options.keep_ties):
        names.append(SETTLED)
    return _clock_values(attempts, names or ["row"])


def _clock_values(attempts: pd.DataFrame, names: list[str]) -> list[np.ndarray]:
    """Numbers that sort as these columns do, with missing values last."""

    def of_times(times: pd.Series) -> np.ndarray:
        ticks = times.astype("int64").to_numpy()
        return np.where(times.isna(), np.iinfo("int64").max, ticks) if times.hasnans else ticks

    return [of_times(attempts[x]) if x == "time" else attempts[x].to_numpy() for x in names]


def _ranks(values: pd.Series) -> np.ndarray:
    return pd.factorize(values if values.dtype.kind in "biufM" else as_text(values), sort=True)[0]


def level_incomparable_orders(attempts: pd.DataFrame) -> pd.DataFrame:
    """Gives one `order` to a student's attempts at one time, unless all can be compared.

    Writing the tie into the column means that it survives when the table is saved and read again.
    """
    scope = attempts.get(ORDER_SCOPE)
    attempts = attempts.drop(columns=ORDER_SCOPE, errors="ignore")
    if "order" not in attempts or (scope is None and attempts["order"].notna().all()):
        return attempts
    order = attempts["order"]
    instant = attempts.groupby(["student", *clocks_of(attempts)[:-1]], sort=False).ngroup()
    doubtful = order.isna()
    if scope is not None:
        doubtful |= scope.ne(scope.groupby(instant).transform("first"))
    lowest = order.groupby(instant).transform("min").fillna(0)
    return attempts.assign(order=order.mask(doubtful.groupby(instant).transform("any"), lowest))
