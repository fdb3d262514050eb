"""Each episode's three predictions, with the parameters of the fold that left its learner out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.special import expit

from pktjax.bkt import CONDITIONS, BKTParams, predict_after_steps
from pktjax.estimators.bkt import SkillModel, trace
from pktjax.estimators.bkt.batch import on_host
from pktjax.evaluation.step_study.cohort import Cohort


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
