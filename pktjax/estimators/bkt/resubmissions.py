"""BKT's default limits for a log in which students resubmit a problem until it passes.

There the pass rate falls from try to try, since those who pass leave. Unbounded, BKT explains that
by quick and slow students who never learn, and its "mastery" then says who is quick.
"""

import dataclasses

import numpy as np
import pandas as pd

from pktjax.bkt import BKT
from pktjax.features.earlier import Answers

_LIMITS = {"learn": "0:0.4", "guess": "0:0.01", "slip": "0:0.1", "forget": "0:0.4"}
_LEAST_GAP = 0.15  # between the shares of failed and of passed first tries that are followed up
_FEWEST_FIRST_TRIES = 25  # of each outcome
_RARELY = 0.1


def settings_for(model: BKT, table: pd.DataFrame, answers: Answers, training: np.ndarray) -> BKT:
    """`model`, or it with those limits. `training` is [N] bool, and only those answers are read."""
    if not model.pseudo_counts or any(getattr(model, x) != getattr(BKT, x) for x in _LIMITS):
        return model
    firsts = np.flatnonzero(training & (answers.position == 0))
    is_followed = np.append(training & (answers.position > 0), False)[firsts + 1]
    passed = answers.correct[firsts]
    if min(passed.sum(), (~passed).sum()) < _FEWEST_FIRST_TRIES:
        return model
    after_pass, after_fail = is_followed[passed].mean(), is_followed[~passed].mean()
    if after_pass > 0.5 or after_fail - after_pass < _LEAST_GAP:
        return model
    pairs = table[["skill", "problem"]].take(answers.attempt[training]).drop_duplicates()
    if pairs["skill"].duplicated().any():  # to pass one of a skill's problems is not to know it
        return model
    forget = _LIMITS["forget"] if after_pass > _RARELY else False
    return dataclasses.replace(model, **_LIMITS | {"forget": forget})  # type: ignore[arg-type]
