"""A model that is trained by gradient descent, as an estimator: its jobs are one sweep."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, Self

import optax
import pandas as pd

from pktjax.errors import InputError, check_from_zero, check_positive, check_whole
from pktjax.estimators.fitted import check_sizes
from pktjax.estimators.fitted_network import FittedNetwork, fallback_of
from pktjax.estimators.hyperparameters import SCHEDULE, with_checked
from pktjax.estimators.interface import Estimator, Job, Result, Task
from pktjax.features.attempts import Sizes
from pktjax.features.planning import Prepared, prepare
from pktjax.features.vocabulary import Vocabulary
from pktjax.models.contract import (
    Model,
    call_parameters,
    hyperparameters_of,
    is_network,
    name_of,
    unwrapped,
)
from pktjax.sweep import Outcome, Trial, Workers, sweep
from pktjax.training import Stopping
from pktjax.training.optimizer import AnyOptimizer, numbers_of, split_numbers

LEARNING_RATE = 2e-3
_USUAL = {"dropout": 0.2, "average": 0.0, "batch_size": 16, "max_epochs": 100}
_USUAL |= Stopping()._asdict()
_CHECKS: dict[str, Callable[[str, Any], None]] = {
    "learning_rate": check_positive,
    **dict.fromkeys(["dropout", "average", "least_gain"], partial(check_from_zero, below=1)),
    **dict.fromkeys(["batch_size", "max_epochs", "patience", "runs"], check_whole),
}
_MEMBERS_FOR_FREE = 20  # on an accelerator, these cost less than a second compilation


@dataclasses.dataclass(frozen=True, init=False)
class Network(Estimator):
    """A network, with how it is trained.

    A number's values share one compilation and one `vmap` wherever optax can trace it. One that a
    schedule compares in Python, such as its count of steps, is compiled for each value. A grid
    leaves alone what is set here.

    Args:
        optimizer: A function of numbers that gives an optax transformation, the name of one in
            optax, or a transformation. Its arguments become hyperparameters. By default, Adam.
        hyperparameters: The model's, the optimizer's, and these, whose defaults a model's
            `training` may change:

            - `learning_rate` (0.002), if the optimizer takes one and has no default for it.
            - `dropout` (0.2), for a model that `uses_dropout`.
            - `batch_size` (16), in students. A schedule counts these steps.
            - `max_epochs` (100), `patience` (10) and `least_gain` (0.0001), which stop it.
            - `average` (0), the decay of a moving average of the weights, which then validates
              and predicts. At step `n` it is at most `(1 + n) / (10 + n)`.

    Example:
        >>> network = pktjax.Network(pktjax.models.DKT(), "adamw", weight_decay=0.1)
        >>> network.hyperparameters()["batch_size"]
        16
    """

    network: Model
    given: tuple[tuple[str, Any], ...]  # of its training
    stops_early = True
    last_weights = False  # whether the last epoch's are kept, and not the best's

    def __init__(
        self, model: Model, optimizer: AnyOptimizer | str | None = None, **hyperparameters: Any
    ) -> None:
        if not is_network(model):
            raise InputError(
                f"A {type(model).__name__} is no network: it needs `init` and `apply`."
            )
        taken = call_parameters(model)
        if taken[1:] and taken[1].name == "train" and taken[1].default is taken[1].empty:
            raise InputError(f"{name_of(model)} needs `train`, so give it as per_sequence(module).")
        vars(self).update(network=model, given=())
        chosen = {} if optimizer is None else {"optimizer": optimizer}
        vars(self).update(vars(self.replace(**chosen, **hyperparameters)))

    @property
    def model(self) -> Model:
        return self.network

    @property
    def grid(self) -> Mapping[str, Sequence[Any]]:
        return self._stated("grid", {"learning_rate": (LEARNING_RATE, 8e-3)})

    def hyperparameters(self) -> dict[str, Any]:
        return self._training() | _named(self._chosen()) | hyperparameters_of(self.network)

    def changed(self) -> dict[str, Any]:
        return super().changed() | _named(dict(self.given))

    def describe(self) -> dict[str, Any]:
        every = {"dropout": 0.0} | self.hyperparameters()
        shown = "learning_rate", "dropout", *hyperparameters_of(self.network), *self._chosen()
        return {name: every[name] for name in shown if name in every and name not in SCHEDULE}

    def replace(self, **values: Any) -> Self:
        copy, given = object.__new__(type(self)), dict(self.given)
        vars(copy).update(vars(self))
        own = {x: values.pop(x) for x in hyperparameters_of(self.network) if x in values}
        # Settings that come back from a comparison hold only the optimizer's name.
        optimizer = values.pop("optimizer", None)
        if optimizer is not None and optimizer != _named(given).get("optimizer"):
            given["optimizer"] = _optimizer_named(optimizer)
            vars(copy)["given"] = tuple(given.items())
        copy.check_names(values)
        for name, value in values.items():
            check_number(name, value)
        given |= values
        vars(copy).update(network=with_checked(self.network, own), given=tuple(given.items()))
        return copy

    def jobs_at_once(self, workers: Workers) -> int:
        return min(workers.width, _MEMBERS_FOR_FREE)

    def fit_jobs(self, task: Task, jobs: Sequence[Job]) -> Iterator[Result]:
        by_schedule: dict[tuple[Any, ...], dict[Trial, Job]] = {}
        for job in jobs:
            estimator: Any = job.estimator
            schedule = tuple(estimator.hyperparameters()[name] for name in SCHEDULE)
            by_schedule.setdefault(schedule, {})[estimator.trial(job.fold, job.seed)] = job
        for (*batches, patience, least_gain), trials in by_schedule.items():
            prepared = task.once(tuple(batches), partial(self.prepare, task, *batches))
            validates = all(fold.validation.any() for fold in task.folds)
            stopping = Stopping(patience, least_gain) if validates else None
            arguments = prepared, [*trials], stopping, task.workers, task.label
            for outcome in sweep(*arguments, last_weights=self.last_weights):
                yield self._result(trials[outcome.trial], outcome, prepared, task)

    def prepare(self, task: Task, batch_size: int, epochs: int, **others: Any) -> Prepared:
        return prepare(
            task.data, task.folds, seeds=task.seeds, batch_size=batch_size, epochs=epochs, **others
        )

    def trial(self, fold: int, seed: int) -> Trial:
        values, make = self._training() | self._chosen(), self._optimizer()
        needed = [name for name, x in numbers_of(make).items() if x is None and name in values]
        given = {x: values[x] for x in (*needed, *self._chosen()) if x in numbers_of(make)}
        given |= {x: values[x] for x in values.keys() & {"learning_rate"}}
        optimizer, traced = split_numbers(make, tuple(x for x in given.items() if x[1] is not None))
        rates = values.get("learning_rate", 0.0), values.get("dropout", 0.0)
        numbers = tuple(x for x in traced if x[0] != "learning_rate")
        return Trial(self.network, *rates, fold, seed, optimizer, numbers, values["average"])

    def fitted(self, outcome: Outcome, prepared: Prepared, fallback: Any) -> FittedNetwork:
        sizes, vocabulary = prepared.data.attempts.sizes, prepared.vocabularies[outcome.trial.fold]
        model = outcome.trial.model
        return FittedNetwork(model, outcome.params, sizes, prepared.items, vocabulary, fallback)

    def load(self, entry: dict[str, Any], arrays: dict[str, Any]) -> FittedNetwork:
        sizes, items = Sizes(*entry["sizes"]), pd.Index(entry["items"])
        vocabulary = Vocabulary(*(arrays[name] for name in Vocabulary._fields))
        held = len(vocabulary.seen)
        check_sizes(items=(len(items), held), rows=(sizes.items, held))
        params, fallback = arrays.get("params", {}), arrays["fallback"]
        return FittedNetwork(self.network, params, sizes, items, vocabulary, fallback)

    def _result(self, job: Job, outcome: Outcome, prepared: Prepared, task: Task) -> Result:
        fitted, train = None, task.folds[job.fold].train
        if outcome.params is not None and not outcome.diverged:
            fallback = task.once(job.fold, lambda: fallback_of(task.data.table[train]))
            fitted = self.fitted(outcome, prepared, fallback)
        figures = {"validation_auc": outcome.best_auc, "best_epoch": outcome.best_epoch}
        figures |= {"epochs": len(outcome.loss), "diverged": outcome.diverged}
        curve: dict[str, Any] = {"epoch": range(1, len(outcome.loss) + 1), "loss": outcome.loss}
        curve["validation_auc"] = outcome.validation_auc
        return Result(job, fitted, outcome.best_score, figures, curve, outcome.key)

    def _chosen(self) -> dict[str, Any]:
        return self._stated("training", {}) | dict(self.given)

    def _stated(self, name: str, usual: dict[str, Any]) -> dict[str, Any]:
        stated = getattr(unwrapped(self.network), name, None)
        return dict(stated) if isinstance(stated, Mapping) else usual  # or a field of that name

    def _optimizer(self) -> AnyOptimizer:
        return _optimizer_named(self._chosen().get("optimizer", optax.adam))

    def _training(self) -> dict[str, Any]:
        """The defaults of all that applies to this model and optimizer."""
        usual = numbers_of(self._optimizer()) | _USUAL | {"optimizer": "adam"}
        if usual.get("learning_rate", 0) is None:
            usual["learning_rate"] = LEARNING_RATE
        return {name: x for name, x in usual.items() if name != "dropout" or name in self.inputs}


def check_number(name: str, value: Any) -> None:
    if name in _CHECKS:
        _CHECKS[name](name, value)
    elif not (isinstance(value, Real) and math.isfinite(value)):
        raise InputError(f"{name} must be a number, not {value!r}.")


def _optimizer_named(optimizer: Any) -> AnyOptimizer:
    found = getattr(optax, optimizer.lower(), None) if isinstance(optimizer, str) else optimizer
    if isinstance(optimizer, str) and "learning_rate" not in numbers_of(found):
        raise InputError(f"optax has no optimizer {optimizer!r}. It has adam, adamw, sgd and more.")
    if not (callable(found) or hasattr(found, "update")):
        raise InputError(f"A {type(found).__name__} is no optax optimizer, and does not make one.")
    return found


def _named(values: dict[str, Any]) -> dict[str, Any]:
    """With the optimizer as text, for names and tables."""
    if isinstance(optimizer := values.get("optimizer", ""), str):
        return values
    return values | {"optimizer": getattr(optimizer, "__name__", "own").strip("<>")}
