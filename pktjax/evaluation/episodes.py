"""The step study's episodes: a failed answer, the steps that go with it, and the answer to predict.

Each is predicted in three ways, with the parameters of the fold that left its learner out.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import expit

from pktjax.bkt import CONDITIONS, BKTParams, predict_after_steps
from pktjax.errors import InputError
from pktjax.estimators.bkt import SkillModel, trace
from pktjax.estimators.bkt.batch import on_host
from pktjax.features.earlier import answers_of, tie_starts
from pktjax.features.evidence import PASSES, verdicts_in
from pktjax.reading import NO_SKILL, Log
from pktjax.reading.merging import SKILL_SEPARATOR


class Cohort(NamedTuple):
    attempts: pd.DataFrame  # what BKT is fitted to and follows, under the log's index
    # Indexed by the failed attempt: `right` and `wrong` steps, and the index of the `target`.
    episodes: pd.DataFrame
    stages: pd.DataFrame  # what is left after each filter


class _Sieve:
    """Filters candidate episodes, which have a `student`, and counts what is left."""

    def __init__(self, log: Log, stage: str, candidates: pd.DataFrame) -> None:
        self._name, self.left = log.name, candidates
        self._counts = [(stage, len(candidates), candidates["student"].nunique())]

    def keep(self, stage: str, passes: pd.Series) -> None:
        before, self.left = len(self.left), self.left[passes]
        if self.left.empty:
            raise InputError(
                f"{self._name}: has no episode to study. Of the {before:,} left after "
                f"{self._counts[-1][0]!r}, none meets {stage!r}."
            )
        self._counts.append((stage, len(self.left), self.left["student"].nunique()))

    @property
    def stages(self) -> pd.DataFrame:
        return pd.DataFrame(self._counts, columns=["stage", "episodes", "learners"])


def find_cohort(log: Log, attempts: pd.DataFrame) -> Cohort:
    if log.scaffolds is not None and "assistment_id" in attempts:
        return _from_scaffolds(log, attempts, log.scaffolds)
    if "tests" in attempts:
        return _from_verdicts(log, attempts)
    raise InputError(
        f"{log.name}: has no steps. The study needs ASSISTments' columns (order_id, user_id, "
        "assistment_id, problem_id, original, correct, skill_id), or a programming log that has "
        "`tests`."
    )


def _from_scaffolds(log: Log, attempts: pd.DataFrame, scaffolds: pd.DataFrame) -> Cohort:
    episode = ["student", "assistment_id"]
    originals, scaffolds = (x[x["assistment_id"] != ""] for x in (attempts, scaffolds))
    of_originals = (
        originals.assign(attempt=originals.index)
        .groupby(episode, sort=False)
        .agg(
            originals=("attempt", "size"),
            attempt=("attempt", "first"),
            correct=("correct", "first"),
            order=("order", "first"),
            skill=("skill", "first"),
        )
    )
    of_steps = scaffolds.groupby(episode, sort=False).agg(
        steps=("correct", "size"),
        right=("correct", "sum"),
        distinct=("problem", "nunique"),
        first_step=("order", "min"),
        last_step=("order", "max"),
    )
    candidates = of_steps.reset_index().merge(of_originals.reset_index(), "outer", episode)
    definitions, authored = (
        x.groupby("assistment_id")["problem"].nunique() for x in (originals, scaffolds)
    )

    sieve = _Sieve(log, "a learner's rows on one assistment", candidates)
    sieve.keep("has a scaffold", sieve.left["steps"] > 0)
    sieve.keep("has one original answer", sieve.left["originals"] == 1)
    sieve.keep("that answer is wrong", sieve.left["correct"] == 0)
    sieve.keep("every scaffold comes after it", sieve.left["first_step"] > sieve.left["order"])
    skill = sieve.left["skill"]
    sieve.keep(
        "it has one skill", (skill != NO_SKILL) & ~skill.str.contains(SKILL_SEPARATOR, regex=False)
    )
    problems = sieve.left["assistment_id"].map(definitions)
    sieve.keep("the assistment has one original problem", problems == 1)
    chain = sieve.left["assistment_id"].map(authored)
    complete = (sieve.left["steps"] == chain) & (sieve.left["distinct"] == chain)
    sieve.keep("each authored scaffold is answered once", complete)
    attempts = attempts[attempts["skill"] != NO_SKILL]
    target = sieve.left["attempt"].astype(int).map(_next_on_skill(attempts))
    follows = target.map(attempts["order"]) > sieve.left["last_step"]
    sieve.keep("the next answer on the skill follows the last scaffold", follows)

    left = sieve.left.assign(wrong=sieve.left["steps"] - sieve.left["right"], target=target)
    episodes = left[["attempt", "right", "wrong", "target"]].astype(int).set_index("attempt")
    return Cohort(attempts, episodes.sort_index(), sieve.stages)


def _from_verdicts(log: Log, attempts: pd.DataFrame) -> Cohort:
    # The skill is the problem. Two assignments may each have an "ex01".
    skill = attempts["problem"]
    if attempts.groupby("problem")["assignment"].nunique().max() > 1:
        skill = attempts["assignment"] + "/" + skill
    attempts = attempts.assign(skill=skill.str.replace("~", "~ "))

    cell, cells = pd.factorize(attempts["tests"])
    counts = [(sum(x in PASSES for x in each), len(each)) for each in map(verdicts_in, cells)]
    right, steps = np.array(counts)[cell].T
    if steps.any() and not right.any():
        raise InputError(
            f"{log.name}: no verdict in `tests` is a pass. Write a pass as one of "
            f"{', '.join(PASSES)}."
        )
    candidates = attempts[["student", "correct"]].assign(right=right, wrong=steps - right)

    sieve = _Sieve(log, "an attempt", candidates.assign(target=_next_on_skill(attempts)))
    sieve.keep("it failed", sieve.left["correct"] == 0)
    sieve.keep("it has test verdicts", sieve.left["right"] + sieve.left["wrong"] > 0)
    sieve.keep("the learner tries the problem again", sieve.left["target"].notna())
    return Cohort(attempts, sieve.left[["right", "wrong", "target"]].astype(int), sieve.stages)


def _next_on_skill(attempts: pd.DataFrame) -> pd.Series:
    """For attempts with one skill that have one: the index of the next strictly later one on it."""
    answers = answers_of(attempts)
    tie_start = tie_starts(answers, attempts)
    after = np.searchsorted(tie_start, tie_start, side="right")
    has_next = np.append(answers.position, 0)[after] > 0
    has_next &= np.bincount(answers.attempt)[answers.attempt] == 1
    index = attempts.index[answers.attempt]
    return pd.Series(index[after[has_next]], index[has_next])


def episode_states(cohort: Cohort, fold: np.ndarray, fitted: Sequence[SkillModel]) -> pd.DataFrame:
    """Indexed as `cohort.episodes`: the fold, its parameters, and the log-odds of mastery before.

    Args:
        fold: For each of `cohort.attempts`.
    """
    parts = []
    for number in np.unique(fold[cohort.attempts.index.get_indexer(cohort.episodes.index)]):
        held_out = cohort.attempts[fold == number]
        traced = trace(fitted[number], held_out)
        states = pd.DataFrame(
            {
                "log_odds": traced.log_odds_before,
                "unseen": traced.unseen,
                **traced.params._asdict(),
            },
            index=held_out.index[traced.answers.attempt],
        )
        parts.append(states[states.index.isin(cohort.episodes.index)].assign(fold=number))
    return pd.concat(parts).loc[cohort.episodes.index]


def predict_episodes(
    cohort: Cohort, states: pd.DataFrame, count_failure: bool = False
) -> pd.DataFrame:
    """A row for each episode. `correct` is the target's outcome, which no prediction reads."""
    episodes, attempts = cohort.episodes, cohort.attempts
    params = BKTParams(*(states[name].to_numpy() for name in BKTParams._fields))
    inputs = (x.to_numpy(float) for x in (states["log_odds"], episodes["right"], episodes["wrong"]))
    with on_host():
        predicted = jax.device_get(_every_condition(count_failure, params, *inputs))
    failed, target = attempts.loc[episodes.index], attempts.loc[episodes["target"]]
    return failed[["row", "student", "assignment", "problem", "skill"]].assign(
        fold=states["fold"],
        steps=episodes["right"] + episodes["wrong"],
        steps_right=episodes["right"],
        mastery_before=expit(states["log_odds"]),
        unseen=states["unseen"],
        target_row=target["row"].to_numpy(),
        correct=target["correct"].to_numpy(),
        **dict(zip(CONDITIONS, predicted, strict=True)),
    )


@partial(jax.jit, static_argnums=0)
def _every_condition(count_failure: bool, *inputs: Any) -> list[jax.Array]:
    predict = partial(predict_after_steps, *inputs, count_failure=count_failure)
    return [predict(condition=condition) for condition in CONDITIONS]
