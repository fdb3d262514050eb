"""Follows students through a table of attempts with a fitted BKT."""

from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pktjax.bkt import BKTParams, chance_correct, forward
from pktjax.bkt.settings import FIRST_ANSWER, PLACES
from pktjax.estimators.bkt.batch import on_host
from pktjax.estimators.bkt.classes import Labels, chosen_by_first, classes_of, starts_afresh
from pktjax.estimators.bkt.fitting import SkillModel
from pktjax.estimators.bkt.trees import room_for
from pktjax.features.earlier import Answers, answers_of, tie_starts
from pktjax.features.windows import windows_of

_AT_ONCE = 2**18  # answers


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
