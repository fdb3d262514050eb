"""What `compare`, `fit` and saving ask of any model. `fitted.py` has what they ask of its fits."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators.fitted import Fitted, State, predict_rows
from pktjax.estimators.hyperparameters import is_built_in, spelled, with_checked
from pktjax.features.building import Features
from pktjax.features.planning import Fold
from pktjax.models import contract
from pktjax.reading import Log
from pktjax.sweep import Workers

_MADE_WITH = "\0made with"  # no attribute can have this name


class Job(NamedTuple):
    estimator: "Estimator"  # with one value for each hyperparameter
    fold: int
    seed: int


@dataclasses.dataclass
class Task:
    """What the jobs of one model on one assignment share."""

    data: Features
    folds: Sequence[Fold]
    seeds: Sequence[int]
    workers: Workers
    label: str
    _made: dict[Hashable, Any] = dataclasses.field(default_factory=dict)

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


class Result(NamedTuple):
    job: Job
    fitted: Fitted | None  # None if it diverged, or if its weights were let go
    score: float  # on the validation rows; the highest wins
    figures: Mapping[str, Any]  # at least `validation_auc`, `best_epoch` and `diverged`
    curve: Mapping[str, np.ndarray] | None = None  # [epochs] each
    checkpoint: str = ""


class Estimator:
    """Subclass it as a frozen dataclass, whose fields are its hyperparameters, and write `fit`.

    The rest is optional. `grid` gives `compare` values to search. `needs`, `columns` and
    `known_in_advance` ask for inputs, as in `pktjax.models.Model`. With `load` and `Fitted.state`
    it can be saved, and with `Fitted.follower` it runs live in constant time.
    """

    stops_early = False  # if so, it is given validation rows even where nothing is tuned
    is_random = True  # if not, fixed runs fit it once
    is_causal = False  # true where pktjax alone decides what a prediction reads

    def fit(self, data: Features, fold: Fold, seed: int) -> Fitted:
        """Learns from the rows of `data.table` where `fold.train` is true. It has no test row."""
        raise NotImplementedError

    def fit_jobs(self, task: Task, jobs: Sequence[Job]) -> Iterator[Result]:
        """Yields results as they finish. `fit_together` does the work, here or on a cluster."""
        batches, shared = self.batches_of(jobs), [(task.data, task.folds, task.seeds, task.label)]
        for place, results in task.workers.map(_fit_batch, shared, batches, task.label):
            for job, result in zip(batches[place], results, strict=True):
                yield result._replace(job=job)

    def batches_of(self, jobs: Sequence[Job]) -> list[Sequence[Job]]:
        """Override it and `fit_together` where many fits are one computation."""
        return [[job] for job in jobs]

    def fit_together(self, task: Task, jobs: Sequence[Job]) -> Iterator[Fitted]:
        """Fits one of `batches_of`, in order."""
        for job in jobs:
            fold = task.folds[job.fold]
            used = fold.train | fold.validation
            yield job.estimator.fit(task.data.where(used), fold.where(used), job.seed)

    def jobs_at_once(self, workers: Workers) -> int:
        """How many jobs take about as long as one."""
        return 1

    def check(self, log: Log) -> None:
        """Refuses, before any work, a log that it cannot be fitted to."""

    def started_from(self, earlier: Fitted | None) -> Self:
        """For `fit(start=...)`. None stands for an assignment that the earlier model lacks."""
        raise InputError(f"{self.name} cannot go on from an earlier fit. --start is for BKT.")

    def doubts_about(self, parameters: pd.DataFrame) -> Iterator[str]:
        """What a run should say of the "parameters" in the `Fitted.tables` of its fits."""
        yield from ()

    def load(self, entry: dict[str, Any], arrays: dict[str, Any]) -> Fitted:
        """The inverse of `Fitted.state`."""
        raise NotImplementedError

    def why_not_saved(self) -> str | None:
        return "it has no `load`" if type(self).load is Estimator.load else None

    def given_again(self) -> dict[str, Any]:
        """The fields that a file cannot hold, such as functions, as names to check when loading."""
        own = contract.unwrapped(self.model)
        others = {x.name for x in contract.fields_of(own)} - {*self.hyperparameters()}
        return {} if is_built_in(own) else {x: spelled(getattr(own, x)) for x in sorted(others)}

    @property
    def model(self) -> Any:
        """The object that was given, where this one only adapts it."""
        return self

    @property
    def parts(self) -> Mapping[str, "Estimator"]:
        """The models that it is made of, by name."""
        return {}

    @property
    def name(self) -> str:
        return contract.name_of(self.model)

    @property
    def inputs(self) -> frozenset[str]:
        """What `build_features` must work out."""
        return frozenset(contract.needs_of(self.model))

    @property
    def flaws(self) -> tuple[str, ...]:
        return () if self.model is self else contract.flaws_of(self.model)

    @property
    def grid(self) -> Mapping[str, Sequence[Any]]:
        """What `compare` searches unless it is told otherwise."""
        return {}

    def hyperparameters(self) -> dict[str, Any]:
        """Everything that a name or a grid can set."""
        return contract.hyperparameters_of(self.model)

    def changed(self) -> dict[str, Any]:
        """The hyperparameters that were chosen, and so are part of its name."""
        fields = contract.hyperparameter_fields(self.model)
        values = contract.hyperparameters_of(self.model)
        return {name: x for name, x in values.items() if x != fields[name][1].default}

    def describe(self) -> dict[str, Any]:
        """The hyperparameters that results show."""
        return self.hyperparameters()

    def replace(self, **values: Any) -> Self:
        self.check_names(values)
        return with_checked(self, values)

    def check_names(self, names: Iterable[str]) -> None:
        if unknown := {*names} - self.hyperparameters().keys():
            raise InputError(
                f"{self.name} has no setting {min(unknown)!r}. It has: "
                f"{', '.join(self.hyperparameters()) or 'none'}."
            )


def _fit_batch(workers: Workers, shared: tuple[Any, ...], jobs: Sequence[Job]) -> list[Result]:
    data, folds, seeds, label = shared
    task = Task(data, folds, seeds, workers, label)
    fits = jobs[0].estimator.fit_together(task, jobs)
    return [validated(job, fitted, task) for job, fitted in zip(jobs, fits, strict=True)]


def made_by(estimator: Estimator, fitted: Fitted) -> Fitted:
    """Notes on a fit, which may be frozen, what made it, for `state_of` to save."""
    given = estimator.given_again()
    vars(fitted)[_MADE_WITH] = {"settings": estimator.hyperparameters(), "given": given}
    return fitted


def state_of(fitted: Fitted) -> State:
    """With the hyperparameters under "settings", unless the fit has put its own choice there."""
    entry, arrays = fitted.state()
    return vars(fitted)[_MADE_WITH] | entry, arrays


def restored(estimator: Estimator, entry: dict[str, Any], arrays: dict[str, Any]) -> Fitted:
    """The inverse of `state_of`."""
    own = estimator.replace(**entry.get("settings", {}))
    if "given" in entry and entry["given"] != own.given_again():
        raise InputError(
            f"{own.name} was saved with {entry['given']}, but is given with {own.given_again()}."
        )
    return made_by(own, own.load(entry, arrays))


def validated(job: Job, fitted: Fitted, task: Task) -> Result:
    """Scores a fit by its validation AUC, or by minus its loss where there is one class."""
    if not isinstance(fitted, Fitted):
        kind = type(fitted).__name__
        raise InputError(f"{job.estimator.name}.fit must return a pktjax.Fitted, not a {kind}.")
    auc = score = np.nan
    if (rows := task.folds[job.fold].validation).any():
        from sklearn.metrics import log_loss, roc_auc_score  # a second that `fit` need not wait

        made = predict_rows(fitted, task.data, rows)
        if made["correct"].nunique() > 1:
            auc = score = roc_auc_score(made["correct"], made["p_correct"])
        else:
            score = -log_loss(made["correct"], made["p_correct"], labels=[0, 1])
    summary = "fitted" if np.isnan(auc) else f"fold {job.fold}: validation AUC {auc:.3f}"
    task.workers.progress.finished(task.label, summary)
    figures = {"validation_auc": auc, "best_epoch": np.nan, "diverged": False}
    return Result(job, fitted, score, figures)
