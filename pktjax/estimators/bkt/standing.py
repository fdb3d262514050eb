"""Each student's mastery of each skill now, under the fitted parameters and under their draws."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import expit

from pktjax.bkt import BKTParams
from pktjax.bkt.settings import FIRST_ANSWER
from pktjax.estimators.bkt.batch import on_host
from pktjax.estimators.bkt.classes import chosen_by_first, starts_afresh
from pktjax.estimators.bkt.skill_model import SkillModel
from pktjax.estimators.bkt.tracing import Trace, trace
from pktjax.features.windows import windows_of
from pktjax.sorting import changes

STUCK_AFTER = 3  # wrong answers in a row
_AT_ONCE = 2**12  # answers, whose draws stay in cache
_MOST_ODDS = 1e290


def standing_of(
    fitted: SkillModel, table: pd.DataFrame, context: int | None, draws: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each student and skill attempted, and one for each skill. `draws` is [P, R]."""
    read, history, is_scored = windows_of(table, context)
    traced = trace(fitted, read, history)
    answers, (student, students) = traced.answers, pd.factorize(read["student"])
    own = np.flatnonzero(is_scored[answers.attempt])  # a window repeats earlier attempts
    correct, student = answers.correct[own], student[answers.attempt[own]]
    firsts = np.flatnonzero(changes(answers.skill[own], student))
    lasts = np.append(firsts[1:], len(own)) - 1
    last_right = np.maximum.reduceat(np.where(correct, np.arange(len(own)), -1), firsts)
    wrong_in_a_row = lasts - np.maximum(last_right, firsts - 1)
    skill, mastery = answers.skill[own[lasts]], expit(traced.log_odds_after[own[lasts]])

    ends, totals = np.empty((2, len(skill))), np.zeros((len(answers.skills), draws.shape[1]))
    for rows, drawn in _drawn_mastery(fitted, traced, own[lasts], draws):
        ends[:, rows] = interval_of(drawn, mastery[rows])
        runs = np.flatnonzero(changes(skill[rows]))
        totals[skill[rows][runs]] += np.add.reduceat(drawn, runs)
    identified = fitted.identifies(answers.skills)
    pairs = pd.DataFrame(
        {"student": students[student[lasts]], "skill": answers.skills[skill]}
    ).assign(
        attempts=lasts - firsts + 1,
        mastery=mastery,
        mastery_low=ends[0],
        mastery_high=ends[1],
        right=np.add.reduceat(correct, firsts, dtype=np.int64),
        wrong_in_a_row=wrong_in_a_row,
        stuck=(wrong_in_a_row >= STUCK_AFTER) & (mastery < 0.5),
        identified=identified[skill],
        unseen=np.logical_or.reduceat(traced.unseen[own], firsts),
    )

    count = np.bincount(skill)
    mean = np.bincount(skill, mastery) / count
    low, high = interval_of(totals / count[:, None], mean)
    skills = pd.DataFrame({"skill": answers.skills, "students": count}).assign(
        mastery=mean,
        mastery_low=low,
        mastery_high=high,
        right_at_first=np.bincount(skill, correct[firsts]) / count,
        ever_right=np.bincount(skill, last_right >= firsts) / count,
        stuck=np.bincount(skill[pairs["stuck"]], minlength=len(count)),
        identified=identified,
    )
    for name in BKTParams._fields:
        place = fitted.places(name, answers.skills, np.arange(len(count)), None)[0]
        value = skills[name] = fitted.values[place]
        skills[f"{name}_low"], skills[f"{name}_high"] = interval_of(draws[place], value)
    return pairs, skills


def interval_of(draws: np.ndarray, estimate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle 95% of [N, R] draws, widened to hold the [N] estimates."""
    rank = max((draws.shape[1] + 1) // 40, 1)
    ordered = np.sort(draws, axis=1)
    return np.minimum(ordered[:, rank - 1], estimate), np.maximum(ordered[:, -rank], estimate)


def _drawn_mastery(
    fitted: SkillModel, traced: Trace, lasts: np.ndarray, draws: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of `lasts`, with the [run, R] mastery after those answers."""
    answers = traced.answers
    places = BKTParams(*(x for x, _ in fitted.locate(answers, traced.classes)))
    steps = places, answers.correct, starts_afresh(fitted.model, answers)
    by_answer = fitted.model.prior_by == FIRST_ANSWER
    if by_answer:
        chosen = fitted.places("prior", answers.skills, answers.skill, chosen_by_first(answers))[0]
    with on_host():
        held, odds = jnp.asarray(draws), np.ones((1, draws.shape[1]))
    for start in range(0, lasts[-1] + 1, _AT_ONCE):
        piece = jax.tree.map(lambda x, a=start: np.resize(x[a : a + _AT_ONCE], _AT_ONCE), steps)
        with on_host():
            odds = np.asarray(_odds_after(held, odds[-1], piece))
        rows = slice(*np.searchsorted(lasts, [start, start + _AT_ONCE]))
        drawn = odds[lasts[rows] - start]
        drawn /= 1 + drawn
        if by_answer:
            is_first = answers.position[lasts[rows]] == 0
            drawn[is_first] = draws[chosen[lasts[rows][is_first]]]
        yield rows, drawn


@jax.jit
def _odds_after(draws: jax.Array, odds: jax.Array, steps: Any) -> jax.Array:
    """`forward` for every draw, in odds: its logarithms would cost many times as much."""

    def step(odds: jax.Array, answer: Any) -> tuple[jax.Array, jax.Array]:
        places, correct, afresh = answer
        prior, learn, guess, slip, forget = (draws[x] for x in places)
        known = jnp.where(afresh, prior, odds) * jnp.where(correct, 1 - slip, slip)
        unknown = jnp.where(afresh, 1 - prior, 1) * jnp.where(correct, guess, 1 - guess)
        odds = (unknown * learn + known * (1 - forget)) / (unknown * (1 - learn) + known * forget)
        return (odds := odds.clip(max=_MOST_ODDS)), odds

    return jax.lax.scan(step, odds, steps)[1]
