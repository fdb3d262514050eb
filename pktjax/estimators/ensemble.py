"""Several models, each trained on several folds, as one estimator.

A member may be any name, and `ensemble` is one itself, so the registry is imported late.
"""

import dataclasses
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators.blending import Blend, HeldOut
from pktjax.estimators.fitted import Fitted
from pktjax.estimators.hyperparameters import with_checked
from pktjax.estimators.interface import Estimator, Job, Result, Task, restored, validated
from pktjax.estimators.tuning import count_jobs, tune
from pktjax.features.planning import Fold
from pktjax.reading import Log

if TYPE_CHECKING:
    from pktjax.estimators.registry import AnyModel, Variant

MEMBERS = ("best", "boosted", "dkt")
FOLDS = 5  # that are dealt where the protocol's own cannot be averaged


@dataclasses.dataclass(frozen=True, init=False)
class Ensemble(Estimator):
    """A weighted mean of its members' logits. The weights are chosen on validation students.

    The hyperparameter `akt.dropout` is one member's. `dropout` sets it in all that leave it free.
    It is saved if every member can be, and runs live in constant time if every member does.

    Args:
        members: Any models, or built-in names joined by "/". A second `dkt` is called `dkt#2`.
        across_folds: Each member is the mean of its fits to several folds.
        search: Each member first searches its own grid.

    Example:
        >>> fitted = pktjax.fit("log.csv", pktjax.Ensemble(["item-mean", "pfa"]))
    """

    members: tuple["Variant", ...]  # each named as its hyperparameters' prefix
    across_folds: bool = True
    search: bool = False
    stops_early = True

    def __init__(
        self,
        members: "str | Sequence[AnyModel]" = MEMBERS,
        across_folds: bool = True,
        search: bool = False,
    ) -> None:
        vars(self).update(members=_named(members), across_folds=across_folds, search=search)

    @property
    def parts(self) -> dict[str, Estimator]:
        return {name: estimator for name, estimator, _ in self.members}

    @property
    def inputs(self) -> frozenset[str]:
        return frozenset().union(*(x.inputs for x in self.parts.values()))

    @property
    def flaws(self) -> tuple[str, ...]:
        return tuple(sorted({flaw for x in self.parts.values() for flaw in x.flaws}))

    def check(self, log: Log) -> None:
        for member in self.parts.values():
            member.check(log)

    def why_not_saved(self) -> str | None:
        reasons = ((name, x.why_not_saved()) for name, x in self.parts.items())
        return next((f"its member {name} cannot ({why})" for name, why in reasons if why), None)

    def hyperparameters(self) -> dict[str, Any]:
        each = {name: x.hyperparameters() for name, x in self.parts.items()}
        shared = {setting: None for own in each.values() for setting in own}
        return shared | self._own(super().hyperparameters()) | _prefixed(each)

    def changed(self) -> dict[str, Any]:
        each = {name: x.changed() for name, x in self.parts.items()}
        return self._own(super().changed()) | _prefixed(each)

    def describe(self) -> dict[str, Any]:
        return self.changed()

    def replace(self, **values: Any) -> Self:
        names, members = values.pop("members", self._names), self.members
        if names != self._names:
            # A saved model's settings pass through here, and a file must not cause an import.
            if not isinstance(names, str) or ":" in names:
                raise InputError(
                    f"`members` is built-in names, as in best/akt/irt, not {names!r}. For your own "
                    "models, make a pktjax.Ensemble([...]), and give that as module:name."
                )
            members = _named(names)
        flags = {x: values.pop(x) for x in super().hyperparameters() if x in values}
        copy = with_checked(dataclasses.replace(self, members=members), flags)
        copy.check_names(x for x in values if x.split(".")[0] not in copy.parts)
        return dataclasses.replace(copy, members=[_with_settings(x, values) for x in members])

    def jobs_at_once(self, workers: Any) -> int:
        return sys.maxsize  # one fold's job trains the others' members too

    def fit_jobs(self, task: Task, jobs: Sequence[Job]) -> Iterator[Result]:
        for estimator, seed in dict.fromkeys((x.estimator, x.seed) for x in jobs):
            assert isinstance(estimator, Ensemble)
            own = [x for x in jobs if (x.estimator, x.seed) == (estimator, seed)]
            yield from estimator._fit_folds(task, own, seed)

    def load(self, entry: dict[str, Any], arrays: dict[str, Any]) -> Blend:
        fits = {
            name: [
                restored(member, own, arrays.get(f"{name} {k}", {}))
                for k, own in enumerate(entry["fits"][name])
            ]
            for name, member in self.parts.items()
        }
        return self._blend(fits, arrays["weights"])

    def _fit_folds(self, task: Task, jobs: Sequence[Job], seed: int) -> Iterator[Result]:
        folds, averaged = _folds_to_average(task, self.across_folds, seed)
        is_nested = any((x.test != folds[0].test).any() for x in folds)
        fits = {x.name: self._train(x, task, folds, seed, is_nested) for x in self.members}
        blends: dict[range, Blend] = {}
        for job in jobs:
            numbers = averaged[job.fold]
            if any(k not in own for own in fits.values() for k in numbers):
                task.workers.progress.finished(task.label, "a member diverged")
                figures = {"validation_auc": np.nan, "best_epoch": np.nan, "diverged": True}
                yield Result(job, None, -np.inf, figures)
                continue
            if numbers not in blends:
                own = {name: [x[k] for k in numbers] for name, x in fits.items()}
                blends[numbers] = self._weighed(own, task, [folds[k] for k in numbers])
            blend = blends[numbers]
            result = validated(job, blend.for_validation(), task)
            weights = {f"weight_{x}": w for x, w in zip(self.parts, blend.weights, strict=True)}
            yield result._replace(fitted=blend, figures={**result.figures, **weights})

    def _train(
        self, member: "Variant", task: Task, folds: Sequence[Fold], seed: int, is_nested: bool
    ) -> dict[int, Fitted]:
        from pktjax.estimators.grid import Grid

        data, label = task.data.only(member.estimator.inputs), f"{task.label}: {member.name}"
        own = Task(data, folds, [seed], task.workers, label)
        candidates = Grid().candidates(member, self.search and bool(folds[0].validation.any()))
        task.workers.progress.expect(count_jobs(own, candidates, is_nested))
        return tune(own, candidates, is_nested).fitted

    def _weighed(self, fits: dict[str, list[Fitted]], task: Task, folds: Sequence[Fold]) -> Blend:
        blend = self._blend(fits, np.full(len(fits), 1 / len(fits)))
        if folds[0].validation.any():
            blend.held_out = HeldOut(blend, task.data, folds)
            blend.weights = blend.held_out.weights
        return blend

    def _blend(self, fits: dict[str, list[Fitted]], weights: np.ndarray) -> Blend:
        inputs = {name: x.inputs for name, x in self.parts.items()}
        return Blend(fits, inputs, weights, self._own(super().hyperparameters()))

    def _own(self, flags: dict[str, Any]) -> dict[str, Any]:
        return {"members": self._names} | flags

    @property
    def _names(self) -> str:
        return "/".join(name.partition("#")[0] for name in self.parts)


def _named(members: "str | Sequence[AnyModel]") -> tuple["Variant", ...]:
    """A second member of one kind is `dkt#2`."""
    from pktjax.estimators.registry import built_in_name, variant_of

    given = members.split("/") if isinstance(members, str) else members
    if not isinstance(given, list | tuple) or not given:
        raise InputError("An ensemble takes a list of one or more models.")
    found, seen = [], Counter[str]()
    for variant in map(variant_of, given):
        seen[kind := built_in_name(variant.estimator) or variant.estimator.name] += 1
        found.append(variant._replace(name=kind + f"#{seen[kind]}" * (seen[kind] > 1)))
    return tuple(found)


def _prefixed(each: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{name}.{setting}": x for name, own in each.items() for setting, x in own.items()}


def _with_settings(member: "Variant", values: Mapping[str, Any]) -> "Variant":
    name, estimator, pinned = member
    own = {k.removeprefix(f"{name}."): x for k, x in values.items() if k.startswith(f"{name}.")}
    free = estimator.hyperparameters().keys() - pinned
    return member.fixing(**{k: x for k, x in values.items() if k in free} | own)


def _folds_to_average(task: Task, across: bool, seed: int) -> tuple[list[Fold], list[range]]:
    """The folds that members are trained on, and for each of the task's, those that it averages."""
    folds = [*task.folds]
    if not (across and folds[0].validation.any()):
        return folds, [range(k, k + 1) for k in range(len(folds))]
    if len(folds) > 1 and all((x.test == folds[0].test).all() for x in folds):
        return folds, [range(len(folds))] * len(folds)
    dealt: list[Fold] = []
    averaged = []
    for fold in folds:
        own = _dealt(task.data.table, fold, seed)
        averaged.append(range(len(dealt), len(dealt) + len(own)))
        dealt += own
    return dealt, averaged


def _dealt(table: pd.DataFrame, fold: Fold, seed: int) -> list[Fold]:
    """`fold`, and others in which its training students take their turns to validate."""
    student, names = pd.factorize(table["student"][fold.train], sort=True)
    turn = np.full(len(table), -1)
    turn[fold.train] = np.random.default_rng(seed).permutation(len(names))[student] % (FOLDS - 1)
    used = fold.train | fold.validation
    return [fold, *(Fold(used & (turn != k), turn == k, fold.test) for k in range(turn.max() + 1))]
