"""Each step of a comparison with the chosen flaws in it. With none, each is the plain step."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import pandas as pd

from pktjax.arrays.features import Features
from pktjax.arrays.planning import Fold, Prepared, prepare
from pktjax.arrays.vocabulary import Vocabulary, fit_vocabulary
from pktjax.errors import InputError
from pktjax.flaws import tables
from pktjax.flaws.registry import FLAWS, flaws_named
from pktjax.flaws.wrappers import AlwaysDropout, Padded
from pktjax.models.contract import Model, Params
from pktjax.models.dropout import Dropout
from pktjax.models.registry import Variant, with_settings
from pktjax.reading import Log
from pktjax.sweep import Outcome, Trial, sweep
from pktjax.sweep.grid import Grid

WINDOW = 50


@dataclasses.dataclass(frozen=True)
class Switches:
    on: frozenset[str] = frozenset()
    window: int = WINDOW

    @classmethod
    def named(cls, flaws: str | Iterable[str], window: int = WINDOW) -> "Switches":
        if not isinstance(window, Integral) or window < 2:
            raise InputError(f"The window must be a whole number from 2, not {window!r}.")
        return cls(flaws_named(flaws), int(window))

    @property
    def has_window(self) -> bool:
        return bool(self.on & {"left-padding", "last-window"})

    def reaching(self, models: Sequence[Model], grid: Grid) -> "Switches":
        """Without the flaws that can touch none of `models`."""
        on = (x for x in self.on if any(FLAWS[x].reach.includes(model, grid) for model in models))
        return dataclasses.replace(self, on=frozenset(on))

    def idle(self, used: "Switches") -> Iterator[str]:
        """A sentence for each thing that was asked for, and is not among those `used`."""
        for name in sorted(self.on - used.on):
            yield f"The flaw {name} is not used here: it touches only {FLAWS[name].reach.models}."
        if self.window != WINDOW and not used.has_window:
            yield "The window is not used here: it is for the flaws left-padding and last-window."

    def check(self, validation_only: bool, context: int | None) -> None:
        if validation_only and "test-difficulty" in self.on:
            raise InputError(
                "The flaw test-difficulty reads test students, which --validation-only forbids."
            )
        if context is not None and self.has_window:
            raise InputError("left-padding and last-window take --window, in place of --context.")

    def log(self, log: Log) -> Log:
        return tables.reordered(log, self.on)

    def variant(self, variant: Variant) -> Variant:
        forced = {"axis": "time"} if "time-softmax" in self.on else {}
        model = with_settings(variant.model, forced)
        return Variant(variant.name, model, variant.pinned.union(forced))

    def prepare(self, features: Features, folds: Sequence[Fold], **schedule: Any) -> Prepared:
        """As `planning.prepare`, where `features` holds all the assignment's students."""

        def fit(training: Features, items: pd.Index) -> Vocabulary:
            vocabulary = fit_vocabulary(training, items)
            if "test-difficulty" in self.on:
                leaked = fit_vocabulary(features._replace(code=None), items)
                vocabulary = vocabulary._replace(difficulty=leaked.difficulty)
            if "shared-vocabulary" in self.on:
                both = features.of_students(folds[0].students)
                leaked = fit_vocabulary(both, items, fewest_students=1)
                vocabulary = vocabulary._replace(tokens=leaked.tokens, paths=leaked.paths)
            return vocabulary

        prepared = prepare(self.read(features), folds, fit=fit, **schedule)
        if self.has_window:
            return prepared._replace(data=tables.without_openers(prepared.data, self.window))
        return prepared

    def sweep(self, prepared: Prepared, trials: Sequence[Trial], *others: Any) -> Iterator[Outcome]:
        """As `sweep.sweep`. Outcomes name the trials as they were given."""
        given = {trial._replace(model=self._padded(trial.model)): trial for trial in trials}
        for outcome in sweep(prepared, [*given], *others, last_weights="last-epoch" in self.on):
            yield outcome._replace(trial=given[outcome.trial])

    def at_test(
        self, model: Model, params: Params, dropout: float, seed: int, fold: int
    ) -> tuple[Model, Params]:
        """What predicts, given what was trained."""
        if "test-dropout" not in self.on:
            return self._padded(model), params
        key = jax.random.wrap_key_data(jnp.array([seed, fold], jnp.uint32), impl="threefry2x32")
        return AlwaysDropout(self._padded(model)), (params, Dropout(key, jnp.float32(dropout)))

    def read(self, features: Features) -> Features:
        """The attempts that a model is given."""
        if "last-window" in self.on:
            return features.where(tables.in_last_window(features.table, self.window))
        return features

    def scored(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """The predictions that count, of those made in order for the attempts of `read`."""
        if self.has_window:
            predictions = predictions[~tables.opens_full_window(predictions, self.window)]
        if "first-by-row" in self.on:
            return predictions.assign(first_attempt=tables.changes_problem(predictions))
        return predictions

    def _padded(self, model: Model) -> Model:
        window, paths = self.window * ("left-padding" in self.on), "padding-paths" in self.on
        return Padded(model, window, paths) if window or paths else model
