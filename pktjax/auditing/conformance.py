"""`check_estimator`: what every model must do, whether it is built in or your own."""

import tempfile
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pktjax.auditing.pipeline.course import invent_course, with_answers
from pktjax.errors import InputError
from pktjax.estimators.fitting import FittedModel, fit
from pktjax.estimators.grid import Grid
from pktjax.estimators.live import Live
from pktjax.estimators.predicting import predict
from pktjax.estimators.registry import AnyModel, variant_of
from pktjax.estimators.saving import load_model, save_model
from pktjax.evaluation.comparing import compare
from pktjax.features.attempts import COLUMN, KNOWN, named
from pktjax.probing.estimators import stand_in_vectors

_ROUNDING = 1e-4


def check_estimator(model: AnyModel) -> list[str]:
    """Fits `model` a few times to a simulated course, with two epochs, and checks its promises.

    - `repeats`: a second fit, to the same rows in another order, predicts the same.
    - `is-causal`: no own, tied or later outcome is read. `audit` tests that far more thoroughly.
    - `keeps-students-apart`: a prediction reads no other student's rows.
    - `ignores-test-rows`: nothing is learned from the test rows of a split by time.
    - `takes-unseen-names`: a new problem gets a probability.
    - `runs-live`: `Live` gives the same probabilities.
    - `is-saved-whole`: so does a loaded copy, unless the model says that it cannot be saved.

    Returns:
        The names of the checks, all of which passed.

    Raises:
        AssertionError: With a line for each check that failed.
    """
    suite, failures = _Suite(model), []
    for name, check in CHECKS.items():
        try:
            if (moved := check(suite)) > _ROUNDING or np.isnan(moved):
                failures.append(f"{name}: {check.__doc__} It is off by {moved:.2g}.")
        except (InputError, NotImplementedError) as error:
            failures.append(f"{name}: {error!r}")
    if failures:
        raise AssertionError("\n".join([f"{suite.name} does not conform.", *failures]))
    return list(CHECKS)


class _Suite:
    """Each check gives the largest move of a probability that should have stayed."""

    def __init__(self, model: AnyModel) -> None:
        self.name, estimator, _ = variant_of(model)
        shortened = {"max_epochs": 2} if "max_epochs" in estimator.hyperparameters() else {}
        self._model, self._rng = estimator.replace(**shortened), np.random.default_rng(0)
        table = invent_course(self._rng, named(COLUMN, estimator.inputs), students=20).drop(
            columns="event_id"
        )
        self._table = table if "paths" in estimator.inputs else table.drop(columns="code")

    def repeats(self) -> float:
        """A second fit to the same rows, in another order, must predict as the first does."""
        shuffled = self._table.iloc[::-1].sort_values("student", kind="stable")
        return self._moved(self._predict(self._table, self._fit(shuffled)))

    def is_causal(self) -> float:
        """A prediction must not read its own, tied or later outcomes."""
        order = self._table["order"].to_numpy()
        cuts = (np.quantile(order, x, method="lower") for x in (0, 0.3, 0.6))
        return max(self._moved(self._predict(self._flip(order >= x)), order <= x) for x in cuts)

    def keeps_students_apart(self) -> float:
        """A fitted model's predictions must not depend on other students' rows."""
        is_other = pd.factorize(self._table["student"])[0] % 2 == 0
        return self._moved(self._predict(self._flip(is_other)), ~is_other)

    def ignores_test_rows(self) -> float:
        """Under a split by time, one student's test rows must not bear on another's predictions."""
        table, cut = self._table, self._table["time"].median()
        is_edited = table["student"].isin(table["student"].unique()[::2])
        one = Grid(settings={x: values[:1] for x, values in self._model.grid.items()})

        def tested(own: pd.DataFrame) -> pd.Series:
            options: Any = {"grid": one, "vectors": self._vectors(own), "intervals": False}
            made = compare(
                own, [self._model], protocol="time", split_at=cut, audit=False, **options
            ).predictions
            return made.set_index("row")["p_correct"].drop(table.index[is_edited], errors="ignore")

        return (tested(table) - tested(self._flip(is_edited & (table["time"] >= cut)))).abs().max()

    def takes_unseen_names(self) -> float:
        """A new problem must get a probability, and leave earlier predictions alone."""
        table = self._table
        is_new = table["order"] == table.groupby("student")["order"].transform("max")
        names = {x: table[x].mask(is_new, "new") for x in ("problem", "skill")}
        return self._moved(self._predict(table.assign(**names)), ~is_new)

    def runs_live(self) -> float:
        """`Live` must give the probabilities of `predict`."""
        rows = self._table[self._table["student"] == self._table["student"].iloc[-1]].head(8)
        live = Live(self._fitted)
        live.unidentified, state, given = frozenset(), live.start(), self._usual.copy()
        for place, row in rows.iterrows():
            own = self._vectors(rows.loc[[place]])
            attempt = {**row, "vector": own and own["vectors"][0]}
            given[place] = live.chance(state, attempt).p_correct
            state = live.update(state, attempt)
        return self._moved(given)

    def is_saved_whole(self) -> float:
        """A model that does not say it cannot be saved must predict the same once loaded."""
        if self._model.why_not_saved():
            return 0.0
        with tempfile.TemporaryDirectory() as folder:
            save_model(self._fitted, folder)
            return self._moved(self._predict(self._table, load_model(folder, self._model)))

    @cached_property
    def _fitted(self) -> FittedModel:
        return self._fit(self._table)

    @cached_property
    def _usual(self) -> np.ndarray:
        return self._predict(self._table)

    def _fit(self, table: pd.DataFrame) -> FittedModel:
        return fit(table, self._model, vectors=self._vectors(table))

    def _predict(self, table: pd.DataFrame, fitted: FittedModel | None = None) -> np.ndarray:
        made = predict(fitted or self._fitted, table, vectors=self._vectors(table))
        return made.table["p_correct"].to_numpy()

    def _vectors(self, table: pd.DataFrame) -> dict[str, np.ndarray] | None:
        return stand_in_vectors(table, self._model, 8)

    def _flip(self, rows: Any) -> pd.DataFrame:
        table = self._table.assign(event_id=self._table.index)
        known = named(KNOWN, self._model.inputs)
        flipped = with_answers(
            table, np.asarray(rows), table["correct"].to_numpy() == 0, self._rng, known
        )
        return flipped.drop(columns="event_id")

    def _moved(self, p_correct: np.ndarray, watched: Any = True) -> float:
        return np.abs(p_correct - self._usual).max(where=np.asarray(watched), initial=0)


CHECKS: dict[str, Callable[[_Suite], float]] = {
    name.replace("_", "-"): check
    for name, check in vars(_Suite).items()
    if name[0] != "_" and callable(check)
}
