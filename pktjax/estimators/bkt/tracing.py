"""Follows students with a fitted BKT: through a table of attempts, or one attempt at a time."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pktjax.bkt import BKTParams, chance_correct, forward, initial_log_odds, update
from pktjax.bkt.settings import FIRST_ANSWER
from pktjax.estimators.attempt import Attempt
from pktjax.estimators.bkt.batch import on_host
from pktjax.estimators.bkt.classes import (
    FIRST_ANSWERS,
    Classes,
    chosen_by_first,
    classes_of,
    pair_name,
    starts_afresh,
)
from pktjax.estimators.bkt.skill_model import SkillModel
from pktjax.estimators.bkt.trees import room_for
from pktjax.estimators.fitted import Chance
from pktjax.features.earlier import Answers, answers_of, tie_starts

_AT_ONCE = 2**18  # answers

# For each skill attempted: the log-odds of mastery, and the last attempt's `learn_by`.
Memory = dict[str, tuple[float, str | None]]


class Trace(NamedTuple):
    """[N] each, for each skill of each attempt."""

    answers: Answers
    classes: Classes
    params: BKTParams
    unseen: np.ndarray  # a parameter is a fallback
    p_correct: np.ndarray  # from strictly earlier attempts
    log_odds_before: np.ndarray  # likewise
    log_odds_after: np.ndarray


def predict_skills(fitted: SkillModel, table: pd.DataFrame) -> pd.DataFrame:
    """Predicts each attempt. With several skills, each figure is the mean over them."""
    traced = trace(fitted, table)
    attempt = traced.answers.attempt
    skills = np.bincount(attempt)
    identified = fitted.identifies(traced.answers.skills)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(attempt, values) / skills

    return pd.DataFrame(index=table.index).assign(
        p_correct=mean(traced.p_correct),
        unseen=mean(traced.unseen) > 0,
        skill=table["skill"],
        mastery_before=mean(expit(traced.log_odds_before)),
        mastery_after=mean(expit(traced.log_odds_after)),
        # Nullable, to stand beside the predictions of models that lack it.
        identified=pd.array(mean(identified[traced.answers.skill]) == 1, "boolean"),
    )


def trace(fitted: SkillModel, table: pd.DataFrame, history: np.ndarray | None = None) -> Trace:
    """`table` is grouped by student and in time order. `history` may cut it finer."""
    model = fitted.model
    answers = answers_of(table, history)
    classes = classes_of(model, table, answers, fitted.problem_classes)
    afresh = starts_afresh(model, answers)
    every = fitted.values
    located = ((every[place], found) for place, found in fitted.locate(answers, classes))
    params, found = (BKTParams(*x) for x in zip(*located, strict=True))
    unseen = ~found.guess | (~found.prior & afresh)

    p_correct, before, after = _follow(answers, params, afresh, tie_starts(answers, table))
    if model.prior_by == FIRST_ANSWER:
        chosen, _ = fitted.places("prior", answers.skills, answers.skill, chosen_by_first(answers))
        after = np.where(answers.position == 0, logit(every[chosen]), after)
    return Trace(answers, classes, params, unseen, p_correct, before, after)


def _follow(
    answers: Answers, params: BKTParams, afresh: np.ndarray, tie_start: np.ndarray
) -> np.ndarray:
    """[3, N] `_forward`, in pieces of whole sequences, which keeps memory and shapes few."""
    firsts = np.append(np.flatnonzero(answers.position == 0), len(afresh))
    cuts = np.unique(
        firsts[np.searchsorted(firsts, [*range(0, len(afresh), _AT_ONCE), firsts[-1]])]
    )
    size = room_for(np.diff(cuts).max())
    results = np.empty((3, len(afresh)))
    with on_host():
        for start, end in pairwise(cuts):
            piece = params, answers.correct, afresh, tie_start
            *piece, ties = jax.tree.map(lambda x, a=start, b=end: np.resize(x[a:b], size), piece)
            results[:, start:end] = np.array(_forward(*piece, ties - start))[:, : end - start]
    return results


@jax.jit
def _forward(params: BKTParams, correct: Any, afresh: Any, tie_start: Any) -> tuple[jax.Array, ...]:
    traced = forward(params, correct, first=afresh)
    before = traced.log_odds_before[tie_start]
    return chance_correct(params, before), before, traced.log_odds_after


class MasteryTracker:
    """Follows one student, and remembers the log-odds of mastery of each skill."""

    def __init__(self, fitted: SkillModel) -> None:
        self._model, self._pooled = fitted.model, fitted.pooled
        columns = (fitted.skills[name] for name in BKTParams._fields)
        self._skills = dict(zip(fitted.skills["skill"], map(BKTParams, *columns), strict=True))
        classes = fitted.classes.reindex(columns=["parameter", "skill", "class", "value"])
        self._classes = {row[:3]: row[3] for row in classes.itertuples(index=False, name=None)}
        self._of_problem = None if fitted.problem_classes is None else dict(fitted.problem_classes)

    def start(self) -> Memory:
        return {}

    def update(self, memory: Memory, attempt: Attempt, is_tied: bool) -> Memory:
        model, correct, after = self._model, attempt.correct, dict(memory)
        label = attempt.label(model.learn_column) if model.learn_column else None
        for skill in attempt.skills:
            log_odds, earlier = memory.get(skill, (None, None))
            moves = pair_name(earlier, label or "") if model.pairs else label
            if skill not in memory and model.prior_by == FIRST_ANSWER:
                params = self._params(skill, prior=FIRST_ANSWERS[int(correct)])[0]
                after[skill] = _step(params, None, correct)[0], label
            else:
                labels = self._known_beforehand(attempt, skill not in memory)
                params = self._params(skill, learn=moves, forget=moves, **labels)[0]
                after[skill] = _step(params, log_odds, correct)[2], label
        return after

    def chances(self, memory: Memory, questions: Sequence[Attempt]) -> list[Chance]:
        def of_skill(question: Attempt, skill: str) -> tuple[float, bool]:
            labels = self._known_beforehand(question, skill not in memory)
            params, unseen = self._params(skill, **labels)
            return _step(params, memory.get(skill, [None])[0], False)[1], unseen

        each = (zip(*(of_skill(x, skill) for skill in x.skills), strict=True) for x in questions)
        return [Chance(fmean(p_correct), any(unseen)) for p_correct, unseen in each]

    def mastery(self, memory: Memory) -> pd.Series:
        return pd.Series(expit([x for x, _ in memory.values()]), [*memory], name="mastery")

    def _known_beforehand(self, attempt: Attempt, is_first: bool) -> dict[str, str | None]:
        model, guess, prior = self._model, None, None
        if self._of_problem is not None:
            guess = self._of_problem.get(attempt.problem, "\0no class")
        elif model.guess_by:
            guess = attempt.label(model.guess_by)
        if is_first and model.prior_by:
            by_answer = model.prior_by == FIRST_ANSWER
            prior = FIRST_ANSWERS[2] if by_answer else attempt.label(model.prior_by)
        return {"guess": guess, "slip": guess, "prior": prior}

    def _params(self, skill: str, **labels: str | None) -> tuple[BKTParams, bool]:
        """The class's, else the skill's, else all skills'; and whether any is a fallback."""
        keys = [(name, skill, label) for name, label in labels.items() if label is not None]
        own = {key[0]: self._classes[key] for key in keys if key in self._classes}
        params = self._skills.get(skill, self._pooled)._replace(**own)
        return params, skill not in self._skills or len(own) < len(keys)


def _step(params: BKTParams, log_odds: float | None, correct: bool) -> list[float]:
    """The log-odds before an answer, P(it is right), and the log-odds after it."""
    before = np.nan if log_odds is None else log_odds
    with on_host():
        return np.asarray(_compiled_step(np.array([*params, before, correct]))).tolist()


@jax.jit
def _compiled_step(values: jax.Array) -> jax.Array:
    # One array each way, since each transfer costs more than the sums.
    *fields, before, correct = values
    params = BKTParams(*fields)
    before = jnp.where(jnp.isnan(before), initial_log_odds(params), before)
    after = update(params, before, correct > 0)
    return jnp.stack([before, chance_correct(params, before), after])
