"""Loads the pipeline under audit, calls it, and trusts nothing about it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pktjax.auditing.loading import plain_function
from pktjax.auditing.subject import Function, running_users_code
from pktjax.errors import InputError
from pktjax.reading.ordering import rank_in_time

_WANTED = "The pipeline must return a DataFrame of its test rows, with `row` and `p_correct`"


def pipeline_of(pipeline: Any, flaws: str | Iterable[str], protocol: str) -> Function:
    if (function := plain_function(pipeline)) is None:
        from pktjax.auditing.models import through_compare  # and with it JAX

        return through_compare(pipeline, flaws, protocol)
    if flaws or protocol != "holdout":
        raise InputError("Flaws and a protocol can be chosen only in pktjax's own pipeline.")
    return function


class Subject:
    def __init__(self, function: Function, *, is_real: bool) -> None:
        self._function, self._is_real = function, is_real
        self.calls = 0

    def __call__(self, table: pd.DataFrame) -> pd.Series:
        """The predictions of the first fold, under the labels of `table`."""
        self.calls += 1
        given = table.reset_index(drop=True).reset_index(names="row")
        place = f"The pipeline failed on a table of {len(table)} rows"
        with running_users_code(place, quote=not self._is_real):
            result = self._function(given)
        predictions = _predictions(result, len(table))
        predictions.index = table.index[predictions.index]
        _check_held_out(table, predictions)
        return predictions


def _predictions(result: Any, rows: int) -> pd.Series:
    if not isinstance(result, pd.DataFrame):
        raise InputError(f"{_WANTED}, but returned a {type(result).__name__}.")
    for name in ("row", "p_correct"):
        if list(result.columns).count(name) != 1:
            raise InputError(f"{_WANTED}, but its result has no single column `{name}`.")
    if "fold" in result:
        result = result[pd.factorize(result["fold"], sort=True)[0] == 0]
    row, p_correct = (
        pd.to_numeric(result[name], errors="coerce").to_numpy(np.float64, na_value=np.nan)
        for name in ("row", "p_correct")
    )
    if not np.isin(row, np.arange(rows)).all():
        raise InputError(f"{_WANTED}, but `row` holds values that the table's `row` does not.")
    if not (is_probability := np.abs(p_correct - 0.5) <= 0.5 + 1e-3).all():
        place = is_probability.argmin()
        raise InputError(
            f"{_WANTED}, but row {row[place]:.0f} got {p_correct[place]}, which is no probability."
        )
    return pd.Series(p_correct).groupby(row.astype(int)).mean()


def before_the_split(table: pd.DataFrame, predictions: pd.Series) -> np.ndarray:
    """[N] Under a split by time, the rows that came before it. Otherwise none.

    It is one if a good part of the rows precede every predicted one, and nearly all others are
    predicted.
    """
    moment = rank_in_time(table)
    is_predicted = table.index.isin(predictions.index)
    before = moment < moment[is_predicted].min()
    return before & (before.mean() > 0.1) & (is_predicted[~before].mean() > 0.8)


def _check_held_out(table: pd.DataFrame, predictions: pd.Series) -> None:
    students = table["student"]
    tested = students[predictions.index].nunique()
    if tested < 2:
        raise InputError(f"The pipeline must predict at least 2 test students, not {tested}.")
    is_nearly_all = tested > 0.9 * students.nunique() and 2 * len(predictions) > len(students)
    if is_nearly_all and not before_the_split(table, predictions).any():
        raise InputError(
            "The pipeline predicts nearly every student, so nothing shows which it held out. "
            "Return the test rows alone; for cross-validation, add the column `fold`."
        )
