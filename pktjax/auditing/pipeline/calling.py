"""Loads the pipeline under audit, calls it, and trusts nothing about it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pktjax.auditing.loading import plain_function
from pktjax.errors import InputError
from pktjax.probing.calling import Function, running_users_code
from pktjax.reading import read_own_table
from pktjax.reading.ordering import rank_in_time

_WINDOW = 20  # of the flaws that have one; many histories are longer, and many shorter
_WANTED = "The pipeline must return a DataFrame of its test rows, with `row` and `p_correct`"


def pipeline_of(pipeline: Any, flaws: str | Iterable[str], protocol: str) -> Function:
    if (function := plain_function(pipeline)) is None:
        return _through_compare(pipeline, flaws, protocol)
    if flaws or protocol != "holdout":
        raise InputError("Flaws and a protocol can be chosen only in pktjax's own pipeline.")
    return function


def _through_compare(model: Any, flaws: str | Iterable[str], protocol: Any) -> Function:
    """`compare` as a pipeline. A leak shows after a few epochs of a tiny model."""
    # Imported here, as a plain function needs no JAX.
    from pktjax.estimators.grid import Grid
    from pktjax.estimators.registry import variant_of
    from pktjax.evaluation.comparing import compare
    from pktjax.flaws import Switches
    from pktjax.probing.estimators import stand_in_vectors

    grid = Grid(learning_rate=[0.008], settings={"embedding": [8], "hidden": [16]}, max_epochs=3)
    estimator, asked = variant_of(model).estimator, Switches.named(flaws)
    if idle := next(asked.idle(asked.reaching([estimator], grid)), None):
        raise InputError(idle)

    options: dict[str, Any] = {"protocol": protocol}

    def pipeline(table: pd.DataFrame) -> pd.DataFrame:
        if protocol == "time":  # the first table's, so that no edit moves it
            clock = table["time" if "time" in table else "order"]
            options.setdefault("split_at", clock.quantile(0.6, interpolation="lower"))
        return compare(
            read_own_table(table),
            [model],
            grid=grid,
            vectors=stand_in_vectors(table, estimator),
            flaws=asked.on,
            window=_WINDOW,
            intervals=False,
            audit=False,  # finding the leak is this audit's job
            **options,
        ).predictions

    return pipeline


class Caller:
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
