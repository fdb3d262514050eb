"""A training's settings and its result, and the bytes in which a result is kept or sent."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors.numpy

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
    return Member(
        learning_rate=np.float32(trial.learning_rate),
        dropout=np.float32(trial.dropout),
        fold=np.int32(trial.fold),
        seed=np.uint32(trial.seed),
        plan=prepared.plans[trial.fold, trial.seed],
        numbers={name: np.float32(x) for name, x in trial.numbers},
        average=np.float32(trial.average) if trial.average else None,
    )


class Packed(NamedTuple):
    record: bytes  # JSON
    weights: bytes  # safetensors


DROPPED = safetensors.numpy.save({}, metadata={"weights": "dropped"})


def pack(outcome: Outcome) -> Packed:
    # As plain bytes, since safetensors does not know all of JAX's dtypes.
    leaves = (np.ravel(x).view(np.uint8) for x in jax.tree.leaves(outcome.params))
    weights = safetensors.numpy.save({str(number): x for number, x in enumerate(leaves)})
    training = outcome._asdict() | {"trial": None, "params": _sha256(weights)}
    text = json.dumps(training, default=np.ndarray.tolist)
    record = f'{{"training": {text}, "sha256": "{_sha256(text.encode())}"}}\n'
    return Packed(record.encode(), weights)


def is_whole(packed: Packed, key: str) -> bool:
    """Whether it is what `pack` made of the training `key`, with or without the weights."""
    try:
        record = json.loads(packed.record)
        training = record["training"]
        return (
            record["sha256"] == _sha256(json.dumps(training).encode())
            and training["key"] == key
            and (packed.weights == DROPPED or training["params"] == _sha256(packed.weights))
        )
    except (ValueError, KeyError, TypeError):
        return False


def unpack(packed: Packed, trial: Trial, shapes_of: Callable[[Trial], Params]) -> Outcome:
    """The shapes and the nesting of the weights come from the model, not from the bytes."""
    training, params = json.loads(packed.record)["training"], None
    if packed.weights != DROPPED:
        shapes, nesting = jax.tree.flatten(shapes_of(trial))
        leaves = safetensors.numpy.load(packed.weights)
        arrays = [leaves[str(k)].view(x.dtype).reshape(x.shape) for k, x in enumerate(shapes)]
        params = jax.tree.unflatten(nesting, arrays)
    curves = {name: np.array(training[name], np.float32) for name in ("loss", "validation_auc")}
    return Outcome(**training | curves | {"trial": trial, "params": params})


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
