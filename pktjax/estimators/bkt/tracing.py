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
from pktjax.bkt.settings import FIRST_ANSWER, PLACES
from pktjax.estimators.attempt import Attempt
from pktjax.estimators.bkt.batch import on_host
from pktjax.estimators.bkt.classes import (
    FIRST_ANSWERS,
    Labels,
    chosen_by_first,
    classes_of,
    starts_afresh,
)
from pktjax.estimators.bkt.skill_model import SkillModel
from pktjax.estimators.bkt.trees import room_for
from pktjax.estimators.interface import Chance
from pktjax.features.earlier import Answers, answers_of, tie_starts
from pktjax.features.windows import windows_of

_AT_ONCE = 2**18  # answers

LogOdds = dict[str, float]  # by skill, for those attempted


class Trace(NamedTuple):
    """[N] each, for each skill of each attempt."""

    answers: Answers
    params: BKTParams
    unseen: np.ndarray  # a parameter is a fallback
    p_correct: np.ndarray  # from strictly earlier attempts
    log_odds_before: np.ndarray  # likewise
    log_odds_after: np.ndarray


def predict_skills(
    fitted: SkillModel, table: pd.DataFrame, context: int | None = None
) -> pd.DataFrame:
    """Predicts each attempt. With several skills, each figure is the mean over them."""
    read, history, scored = windows_of(table, context)
    traced = trace(fitted, read, history)
    attempt = traced.answers.attempt
    skills = np.bincount(attempt)
    identified = traced.answers.skills.isin(fitted.skills["skill"][fitted.skills["identified"]])

    def mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(attempt, values) / skills)[scored]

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
    answers = answers_of(table, pd.factorize(table["student"])[0] if history is None else history)
    classes = classes_of(model, table, answers, fitted.problem_classes)
    afresh = starts_afresh(model, answers)
    skill = pd.Index(fitted.skills["skill"]).get_indexer(answers.skills)[answers.skill]
    # Where the skill is -1, it finds the appended value over all skills.
    pooled = fitted.pooled._asdict()
    of_skill = {name: np.append(fitted.skills[name], x)[skill] for name, x in pooled.items()}
    values, found = dict(of_skill), dict.fromkeys(of_skill, skill >= 0)
    for name, family in zip(BKTParams._fields, PLACES[0], strict=True):
        if (labels := classes[family]) is not None:
            values[name], found[name] = _of_class(fitted, name, answers, labels, of_skill[name])
    params, unseen = BKTParams(**values), ~found["guess"] | (~found["prior"] & afresh)

    p_correct, before, after = _follow(answers, params, afresh, tie_starts(answers, table))
    if model.prior_by == FIRST_ANSWER:
        chosen, _ = _of_class(fitted, "prior", answers, chosen_by_first(answers), of_skill["prior"])
        after = np.where(answers.position == 0, logit(chosen), after)
    return Trace(answers, params, unseen, p_correct, before, after)


def _of_class(
    fitted: SkillModel, name: str, answers: Answers, labels: Labels, otherwise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[N] each: a parameter's value for the answer's class, and whether that class was fitted."""
    known = fitted.classes[fitted.classes["parameter"] == name]
    levels: Any = [answers.skills, labels.names], [answers.skill, labels.codes]
    place = pd.MultiIndex.from_frame(known[["skill", "class"]]).get_indexer(pd.MultiIndex(*levels))
    return np.where(place >= 0, np.append(known["value"], 0.0)[place], otherwise), place >= 0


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

    def start(self) -> LogOdds:
        return {}

    def update(self, memory: LogOdds, attempt: Attempt, is_tied: bool) -> LogOdds:
        model, correct, after = self._model, attempt.correct, dict(memory)
        moves = attempt.label(model.learn_by) if model.learn_by else None
        for skill in attempt.skills:
            if skill not in memory and model.prior_by == FIRST_ANSWER:
                params = self._params(skill, prior=FIRST_ANSWERS[int(correct)])[0]
                after[skill] = _step(params, None, correct)[0]
            else:
                labels = self._known_beforehand(attempt, skill not in memory)
                params = self._params(skill, learn=moves, forget=moves, **labels)[0]
                after[skill] = _step(params, memory.get(skill), correct)[2]
        return after

    def chances(self, memory: LogOdds, questions: Sequence[Attempt]) -> list[Chance]:
        def of_skill(question: Attempt, skill: str) -> tuple[float, bool]:
            labels = self._known_beforehand(question, skill not in memory)
            params, unseen = self._params(skill, **labels)
            return _step(params, memory.get(skill), False)[1], unseen

        each = (zip(*(of_skill(x, skill) for skill in x.skills), strict=True) for x in questions)
        return [Chance(fmean(p_correct), any(unseen)) for p_correct, unseen in each]

    def mastery(self, memory: LogOdds) -> pd.Series:
        return pd.Series(expit([*memory.values()]), [*memory], name="mastery")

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
