"""Each step of a comparison with the chosen flaws in it. With none, each is the plain step."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from pktjax.errors import InputError, check_whole
from pktjax.estimators.fitted_network import FittedNetwork
from pktjax.estimators.grid import Grid
from pktjax.estimators.interface import Estimator, Task
from pktjax.estimators.network import Network
from pktjax.estimators.registry import Variant
from pktjax.features.building import Features
from pktjax.features.planning import Fold, Prepared
from pktjax.features.vocabulary import Vocabulary, fit_vocabulary
from pktjax.flaws import transforms
from pktjax.flaws.registry import FLAWS, flaws_named
from pktjax.flaws.wrappers import AlwaysDropout, ShownPadding
from pktjax.models.dropout import Dropout
from pktjax.reading import Log
from pktjax.sweep import Outcome, Trial
from pktjax.training.loop import key_of

WINDOW = 50


@dataclasses.dataclass(frozen=True)
class Switches:
    on: frozenset[str] = frozenset()
    window: int = WINDOW

    @classmethod
    def named(cls, flaws: str | Iterable[str], window: int = WINDOW) -> "Switches":
        check_whole("The window", window, 2)
        return cls(flaws_named(flaws), int(window))

    @property
    def has_window(self) -> bool:
        return bool(self.on & {"left-padding", "last-window"})

    def reaching(self, models: Sequence[Estimator], grid: Grid) -> "Switches":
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
        return transforms.reordered(log, self.on)

    def variant(self, variant: Variant, data: Features, folds: Sequence[Fold]) -> Variant:
        """With a network wrapped. `data` is the whole assignment, for flaws to leak from."""
        if "time-softmax" in self.on:
            variant = variant.fixing(axis="time")
        if not (self.on and isinstance(variant.estimator, Network)):
            return variant
        flawed = object.__new__(_Flawed)
        vars(flawed).update(vars(variant.estimator), switches=self, data=data, folds=folds)
        vars(flawed)["last_weights"] = "last-epoch" in self.on
        return variant._replace(estimator=flawed)

    def read(self, table: pd.DataFrame) -> np.ndarray:
        """[N] True for the attempts that a model is given."""
        if "last-window" in self.on:
            return transforms.in_last_window(table, self.window).to_numpy()
        return np.ones(len(table), bool)

    def scored(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """The predictions that count, of those made in order for the attempts of `read`."""
        if self.has_window:
            predictions = predictions[~transforms.opens_full_window(predictions, self.window)]
        if "first-by-row" in self.on:
            return predictions.assign(first_attempt=transforms.changes_problem(predictions))
        return predictions


class _Flawed(Network):
    switches: Switches
    data: Features
    folds: Sequence[Fold]

    def prepare(self, task: Task, batch_size: int, epochs: int, **others: Any) -> Prepared:
        prepared = super().prepare(task, batch_size, epochs, fit=self._vocabulary, **others)
        if not self.switches.has_window:
            return prepared
        return prepared._replace(
            data=transforms.without_openers(prepared.data, self.switches.window)
        )

    def trial(self, fold: int, seed: int) -> Trial:
        trial, on = super().trial(fold, seed), self.switches.on
        window, paths = self.switches.window * ("left-padding" in on), "padding-paths" in on
        return (
            trial._replace(model=ShownPadding(trial.model, window, paths))
            if window or paths
            else trial
        )

    def fitted(self, outcome: Outcome, prepared: Prepared, fallback: Any) -> FittedNetwork:
        fitted, trial = super().fitted(outcome, prepared, fallback), outcome.trial
        if "test-dropout" in self.switches.on:
            key = key_of(trial.seed, trial.fold)
            fitted.model = AlwaysDropout(fitted.model)
            fitted.params = fitted.params, Dropout(key, jnp.float32(trial.dropout))
        return fitted

    def _vocabulary(self, training: Features, items: pd.Index, fold: int) -> Vocabulary:
        vocabulary = fit_vocabulary(training, items)
        if "test-difficulty" in self.switches.on:
            leaked = fit_vocabulary(self.data.only(()), items)
            vocabulary = vocabulary._replace(difficulty=leaked.difficulty)
        if "shared-vocabulary" in self.switches.on:
            both = self.data.where(self.folds[fold].train | self.folds[fold].validation)
            leaked = fit_vocabulary(both, items, fewest_students=1)
            vocabulary = vocabulary._replace(tokens=leaked.tokens, paths=leaked.paths)
        return vocabulary
