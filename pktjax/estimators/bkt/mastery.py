"""Follows a student for BKT, which remembers the log-odds of mastery of each skill."""

from collections.abc import Sequence
from statistics import fmean

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import expit

from pktjax.bkt import BKTParams, chance_correct, initial_log_odds, update
from pktjax.bkt.settings import FIRST_ANSWER
from pktjax.estimators.attempt import Attempt
from pktjax.estimators.bkt.batch import on_host
from pktjax.estimators.bkt.classes import FIRST_ANSWERS
from pktjax.estimators.bkt.fitting import SkillModel
from pktjax.estimators.interface import Chance

LogOdds = dict[str, float]  # by skill, for those attempted


class MasteryTracker:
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
        return [Chance(fmean(chances), any(unseen)) for chances, unseen in each]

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
    """The log-odds before an answer, the chance that it is right, and the log-odds after it."""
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
