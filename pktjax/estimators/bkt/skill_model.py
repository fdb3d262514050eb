"""From a table of attempts to a fitted BKT for each fold."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.bkt import BKT, BKTParams
from pktjax.bkt.em import Constraints
from pktjax.bkt.settings import PLACES
from pktjax.estimators.bkt.batch import run_batch
from pktjax.estimators.bkt.classes import classes_of, problem_classes, starts_afresh
from pktjax.estimators.bkt.summary import Summary
from pktjax.estimators.bkt.trees import Matrices, grow_forest
from pktjax.features.earlier import answers_of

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


def fit_folds(
    table: pd.DataFrame,
    model: BKT,
    folds: Sequence[np.ndarray],
    *,
    toward: Sequence[BKTParams] | None = None,
    keep_history: bool = False,
    watch: Callable[[], None] = lambda: None,
) -> list[SkillModel]:
    """Fits every skill on each fold's training rows. Each result equals a fit on those alone.

    Args:
        table: Attempts, grouped by student and in time order.
        folds: [N] bool each. A student's training rows come before their others.
        toward: Each fold's target for shrinkage, if it is known from a fit without.
        watch: Is called now and then, from any thread, and may raise to stop the fit.
    """
    answers = answers_of(table, pd.factorize(table["student"])[0])
    training, of_problems = np.stack(folds)[:, answers.attempt], problem_classes(model, table)
    classes = classes_of(model, table, answers, of_problems)
    forest = grow_forest(answers, classes, starts_afresh(model, answers), training)

    usual, own = model.bounds(), model.limits_by_skill
    bounds = np.array([model.bounds(x) if x in own else usual for x in answers.skills])
    low, high = (_by_matrix(forest.matrices, bounds[:, end]) for end in (0, 1))
    starts = _by_matrix(forest.matrices, _starts(model.starts).T[None])[:, :, None]
    summary = Summary(answers, classes, forest.matrices, training, low, high, model.pseudo_counts)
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
            known = of_problems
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


def _starts(count: int) -> np.ndarray:
    further = np.random.default_rng(0).uniform(*_FURTHER_STARTS, (count, 5))
    return np.concatenate([_STARTS, further])[:count]


def _by_matrix(matrices: Matrices, values: np.ndarray) -> np.ndarray:
    """Spreads [skills or 1, 5, ...] parameters over the matrices, as [matrices, 2, ...]."""
    by_family = np.zeros((len(values), 3, 2, *values.shape[2:]))
    by_family[:, *PLACES] = values
    return by_family[matrices.skill % len(values), matrices.family]
