"""From a table of attempts to a fitted BKT for each fold, and how far each can be trusted."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.bkt import BKT, BKTParams
from pktjax.bkt.em import Constraints, Estimate
from pktjax.bkt.settings import PLACES
from pktjax.estimators.bkt.batch import run_batch
from pktjax.estimators.bkt.classes import (
    Classes,
    Labels,
    classes_of,
    problem_classes,
    starts_afresh,
)
from pktjax.estimators.bkt.resubmissions import settings_for
from pktjax.estimators.bkt.trees import Matrices, grow_forest
from pktjax.features.earlier import Answers, answers_of
from pktjax.sorting import changes

_STARTS = np.array(
    [  # prior, learn, guess, slip, forget
        (0.2, 0.1, 0.2, 0.1, 0.05),
        (0.5, 0.2, 0.2, 0.1, 0.05),
        (0.7, 0.05, 0.3, 0.2, 0.05),
        (0.3, 0.3, 0.1, 0.3, 0.05),
    ]
)
_FURTHER_STARTS = (0.05, 0.02, 0.05, 0.05, 0.01), (0.95, 0.5, 0.45, 0.45, 0.3)  # drawn between
_TYPICAL = BKTParams(prior=0.5, learn=0.1, guess=0.25, slip=0.15, forget=0.05)

_NEAR_A_BOUND = 1e-3  # EM creeps toward 0, and never lands on it
_AS_LIKELY, _DIFFERENT = 0.01, 0.05  # two starts' log-likelihoods, and their parameters
CLASS_COLUMNS = ["skill", "parameter", "class", "value", "trials", "at_bound"]


class SkillModel(NamedTuple):
    """BKT fitted to some students. docs/bkt.md describes the tables' columns."""

    model: BKT
    skills: pd.DataFrame  # a row for each skill: its parameters, and how its fit went
    classes: pd.DataFrame  # a row for each parameter of each class
    problem_classes: pd.Series | None = None
    history: np.ndarray | None = None  # [skills, iterations + 1] EM's objective, if asked for

    @property
    def pooled(self) -> BKTParams:
        """The mean over skills, weighted by answers: for an unseen skill, and to shrink to."""
        values = self.skills[list(BKTParams._fields)]
        return BKTParams(*np.average(values, axis=0, weights=self.skills["answers"]))

    @property
    def values(self) -> np.ndarray:
        """[P] Every parameter: those of the classes, the five of each skill, and the pooled."""
        of_skills = self.skills[list(BKTParams._fields)].to_numpy().ravel()
        return np.concatenate([self.classes["value"].to_numpy(float), of_skills, self.pooled])

    def identifies(self, skills: pd.Index) -> np.ndarray:
        """True for those whose training answers settled their parameters."""
        return skills.isin(self.skills["skill"][self.skills["identified"]])

    def places(
        self, name: str, skills: pd.Index, skill: np.ndarray, labels: Labels | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Finds a parameter in `values`: the class's, else the skill's, else the pooled one.

        `skill` is [N] places in `skills`. Also returns, for each, whether it needed no fallback.
        """
        row = pd.Index(self.skills["skill"]).get_indexer(skills)
        place = len(self.classes) + 5 * (row % (len(self.skills) + 1))
        place = (place + BKTParams._fields.index(name))[skill]
        if labels is None:
            return place, (row >= 0)[skill]
        own = np.flatnonzero(self.classes["parameter"] == name)
        known = pd.MultiIndex.from_frame(self.classes[["skill", "class"]].iloc[own])
        levels: Any = [skills, labels.names], [skill, labels.codes]
        found = known.get_indexer(pd.MultiIndex(*levels))
        return np.where(found >= 0, np.append(own, 0)[found], place), found >= 0

    def locate(self, answers: Answers, classes: Classes) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`places` of each of the five parameters in turn, for each answer."""
        for name, family in zip(BKTParams._fields, PLACES[0], strict=True):
            yield self.places(name, answers.skills, answers.skill, classes[family])

    def matrix_places(self, skills: pd.Index, classes: Classes, matrices: Matrices) -> np.ndarray:
        """[matrices, 2] `places` for a forest. The half that a prior's matrix lacks gets 0."""
        places = np.zeros((len(matrices.skill), 2), np.intp)
        for name, family, half in zip(BKTParams._fields, *PLACES, strict=True):
            own, labels = matrices.family == family, classes[family]
            labels = labels and Labels(matrices.label[own], labels.names)
            places[own, half] = self.places(name, skills, matrices.skill[own], labels)[0]
        return places


def fit_folds(
    table: pd.DataFrame,
    model: BKT,
    folds: Sequence[np.ndarray],
    *,
    toward: Sequence[BKTParams] | None = None,
    start: SkillModel | None = None,
    keep_history: bool = False,
    watch: Callable[[], None] = lambda: None,
) -> list[SkillModel]:
    """Fits every skill on each fold's training rows. Each result equals a fit on those alone.

    Args:
        table: Attempts, grouped by student and in time order.
        folds: [N] bool each. A student's training rows come before their others.
        toward: Each fold's target for shrinkage, if it is known from a fit without.
        start: An earlier fit, where EM starts for the skills that it has.
        watch: Is called now and then, from any thread, and may raise to stop the fit.
    """
    answers = answers_of(table)
    training = np.stack(folds)[:, answers.attempt]
    settings = [settings_for(model, table, answers, own) for own in training]
    if len({*settings}) > 1:  # a batch has one set of limits
        options: Any = {"start": start, "keep_history": keep_history, "watch": watch}
        return [
            fit_folds(table, model, [x], toward=toward and [toward[k]], **options)[0]
            for k, x in enumerate(folds)
        ]
    marks = {"resubmissions": True} if settings[0] != model else {}
    model, of_problems = settings[0], problem_classes(model, table)
    classes = classes_of(model, table, answers, of_problems)
    forest = grow_forest(answers, classes, starts_afresh(model, answers), training)

    low, high = bounds_of(model, answers.skills, forest.matrices)
    starts = _by_matrix(forest.matrices, _starts(model.starts).T[None])[:, :, None]
    if start is not None:
        saved = start.values[start.matrix_places(answers.skills, classes, forest.matrices)]
        is_known = answers.skills.isin(start.skills["skill"])[forest.matrices.skill]
        starts[is_known] = saved[is_known, :, None, None].clip(_NEAR_A_BOUND, 1 - _NEAR_A_BOUND)
    summary = _Summary(answers, classes, forest.matrices, training, low, high, model.pseudo_counts)
    low, high = low[..., None, None], high[..., None, None]

    def fit(targets: Sequence[BKTParams], shrinkage: float) -> list[SkillModel]:
        pseudo_counts = float(model.pseudo_counts + shrinkage)
        share = shrinkage / (pseudo_counts or 1)
        rates = share * np.array(targets) + (1 - share) * np.array(_TYPICAL)
        target = _by_matrix(forest.matrices, rates.T[None])[..., None]
        constraints = Constraints(low, high, target, pseudo_counts * (low < high))
        history = (model.max_iterations + 1) * keep_history
        end = run_batch(forest, starts, constraints, model, history, watch)
        fitted = []
        for number, rows in enumerate(folds):
            skills, by_class, trace = summary.of_fold(end, number)
            skills, known = skills.assign(**marks), of_problems
            if known is not None:
                known = known[known.index.isin(table["problem"][rows].unique())]
            fitted.append(SkillModel(model, skills, by_class, known, trace if history else None))
        return fitted

    if toward is None:
        plain = fit([_TYPICAL] * len(folds), 0.0)
        if not model.shrinkage:
            return plain
        toward = [each.pooled for each in plain]
    return fit(toward, float(model.shrinkage))


def bounds_of(model: BKT, skills: pd.Index, matrices: Matrices) -> tuple[np.ndarray, np.ndarray]:
    """[matrices, 2] each, the lowest and the highest values."""
    bounds = model.bounds_by_skill(skills)
    return _by_matrix(matrices, bounds[:, 0]), _by_matrix(matrices, bounds[:, 1])


def _starts(count: int) -> np.ndarray:
    further = np.random.default_rng(0).uniform(*_FURTHER_STARTS, (count, 5))
    return np.concatenate([_STARTS, further])[:count]


def _by_matrix(matrices: Matrices, values: np.ndarray) -> np.ndarray:
    """Spreads [skills or 1, 5, ...] parameters over the matrices, as [matrices, 2, ...]."""
    by_family = np.zeros((len(values), 3, 2, *values.shape[2:]))
    by_family[:, *PLACES] = values
    return by_family[matrices.skill % len(values), matrices.family]


class _Summary:
    """Picks each fit's best start, and makes its tables. `low` and `high` are [matrices, 2]."""

    def __init__(
        self,
        answers: Answers,
        classes: Classes,
        matrices: Matrices,
        training: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        pseudo_counts: float,
    ) -> None:
        self._names, self._classes, self._matrices = answers.skills, classes, matrices
        self._low, self._high, self._pseudo_counts = low, high, pseudo_counts
        self._family_starts = np.flatnonzero(changes(matrices.skill, matrices.family))

        firsts = np.flatnonzero(answers.position == 0)
        length, right = (
            np.add.reduceat(x, firsts, axis=1, dtype=np.int32)
            for x in (training, training & answers.correct)
        )
        skills = np.flatnonzero(changes(answers.skill[firsts]))
        self._students, self._answers, self._right = (
            np.add.reduceat(x, skills, axis=1, dtype=np.int64) for x in (length > 0, length, right)
        )
        self._longest = np.maximum.reduceat(length, skills, axis=1)

    def of_fold(self, end: Estimate, fold: int) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
        """The tables of skills and of classes, and the winning starts' histories."""
        matrices, skill = self._matrices, np.arange(len(self._names))
        objective = end.objective[:, fold]
        best = objective.argmax(axis=1)
        every_start = end.probs[:, :, fold]
        matrix = np.arange(len(matrices.skill))
        value = every_start[matrix, :, best[matrices.skill]]
        trials = end.counts[matrix, :, :, fold, best[matrices.skill]].sum(axis=2)

        free = self._low < self._high
        room = np.minimum(value - self._low, self._high - value)
        room = np.minimum(room, 1 - value.sum(axis=1, keepdims=True))
        used = trials.sum(axis=1, keepdims=True) > 0
        at_bound = free & used & (room < _NEAR_A_BOUND)

        # A skill's own value is the mean over its classes, or its start if nothing bore on it.
        weight = trials.sum(axis=1)[:, None, None] + np.finfo(np.float32).tiny
        share = weight / self._by_family(weight)[matrices.skill, matrices.family]
        rivals = self._by_parameter(every_start * share)
        params = rivals[skill, :, best]
        as_likely = objective > objective.max(axis=1, keepdims=True) - _AS_LIKELY
        different = np.abs(rivals - params[..., None]).max(axis=1) > _DIFFERENT
        is_free = self._by_parameter(free) > 0
        is_thin = self._by_parameter(trials) < max(1, self._pseudo_counts)
        if self._pseudo_counts:  # they bring the starts together even where the states answer alike
            own = BKTParams(*params.T)
            is_thin |= (own.guess + own.slip > 1 - _DIFFERENT)[:, None]
        identified = (
            ~(as_likely & different).any(axis=1)
            & (self._right[fold] > 0)
            & (self._right[fold] < self._answers[fold])
            # Sequences of length n have 2**n - 1 degrees of freedom.
            & (2 ** self._longest[fold].clip(max=3) > is_free.sum(axis=1))
            & ~(is_free & is_thin).any(axis=1)
        )
        names = np.array(BKTParams._fields)
        skills = pd.DataFrame(
            {
                "skill": self._names,
                **dict(zip(BKTParams._fields, params.T, strict=True)),
                "students": self._students[fold],
                "answers": self._answers[fold],
                "log_likelihood": end.log_likelihood[skill, fold, best],
                "iterations": end.iterations[skill, fold, best].astype(np.int64),
                "converged": end.converged[skill, fold, best],
                "start": best,
                "at_bound": [";".join(names[x]) for x in self._by_parameter(at_bound) > 0],
                "identified": identified,
            }
        )
        seen = self._answers[fold] > 0
        classes = self._class_table(used[:, 0], value, trials, at_bound)
        return skills[seen].reset_index(drop=True), classes, end.history[skill, :, fold, best][seen]

    def _class_table(self, used: np.ndarray, *columns: np.ndarray) -> pd.DataFrame:
        matrices, rows = self._matrices, []
        for name, family, half in zip(BKTParams._fields, *PLACES, strict=True):
            if (labels := self._classes[family]) is not None:
                own = np.flatnonzero(used & (matrices.family == family))
                keys = self._names[matrices.skill[own]], name, labels.names[matrices.label[own]]
                cells = *keys, *(column[own, half] for column in columns)
                rows.append(pd.DataFrame(dict(zip(CLASS_COLUMNS, cells, strict=True))))
        return pd.concat(rows, ignore_index=True) if rows else pd.DataFrame(columns=CLASS_COLUMNS)

    def _by_family(self, values: np.ndarray) -> np.ndarray:
        """Sums [matrices, ...] over classes, to [S, 3, ...]."""
        return np.add.reduceat(values, self._family_starts).reshape(-1, 3, *values.shape[1:])

    def _by_parameter(self, values: np.ndarray) -> np.ndarray:
        """Sums [matrices, 2, ...] over classes, to [S, 5, ...]."""
        return self._by_family(values)[:, *PLACES]
