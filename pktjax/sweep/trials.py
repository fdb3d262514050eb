"""A training's settings and its result."""

from typing import Any, NamedTuple

import numpy as np

from pktjax.errors import InputError
from pktjax.features.planning import Prepared
from pktjax.models.contract import Model, Params
from pktjax.training import Member
from pktjax.training.optimizer import Numbers, Optimizer


class Trial(NamedTuple):
    """One training. Trials with equal `program`s share a compiled program."""

    model: Model
    learning_rate: float
    dropout: float
    fold: int
    seed: int
    optimizer: Optimizer = Optimizer()
    numbers: Numbers = ()  # the optimizer's traced ones, but for the learning rate
    average: float = 0.0

    @property
    def program(self) -> tuple[Any, ...]:
        return self.model, self.optimizer, tuple(dict(self.numbers)), self.average > 0


class Outcome(NamedTuple):
    """A finished training, on the host. Fields are as in `Training`."""

    trial: Trial
    params: Params  # None if it was resumed after `Checkpoints.drop_weights`
    best_epoch: int
    best_score: float
    diverged: bool
    loss: np.ndarray  # [epochs run]
    validation_auc: np.ndarray  # [epochs run]
    key: str = ""  # its name in `Checkpoints`

    @property
    def best_auc(self) -> float:
        return float(self.validation_auc[self.best_epoch - 1]) if self.best_epoch else np.nan

    @property
    def summary(self) -> str:
        trial = self.trial
        text = f"fold {trial.fold}, seed {trial.seed}, learning rate {trial.learning_rate:g}: "
        if self.diverged:
            return f"{text}diverged in epoch {len(self.loss)}"
        if np.isnan(self.best_auc):
            return f"{text}{len(self.loss)} epochs"
        return f"{text}validation AUC {self.best_auc:.3f} at epoch {self.best_epoch}"


def member_of(trial: Trial, prepared: Prepared) -> Member:
    """A seed that has no plan of its own takes its batches in the order of the fold's first."""
    plans = {seed: plan for (fold, seed), plan in prepared.plans.items() if fold == trial.fold}
    if not plans:
        raise InputError(f"There is no fold {trial.fold}. They are numbered from 0.")
    return Member(
        learning_rate=np.float32(trial.learning_rate),
        dropout=np.float32(trial.dropout),
        fold=np.int32(trial.fold),
        seed=np.uint32(trial.seed),
        plan=plans.get(trial.seed) or next(iter(plans.values())),
        numbers={name: np.float32(x) for name, x in trial.numbers},
        average=np.float32(trial.average) if trial.average else None,
    )
