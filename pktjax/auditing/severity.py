"""How much a leak matters: the AUC that a briefly trained copy of the model gets on coin flips.

Every answer is a fair coin, whatever came before it, so a causal model has an AUC of 0.5. In two of
the courses the future tells of the answer, as it does in real ones: by a retry, or by stopping.
Histories are short, since a leak through a sum over time fades with their length.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from pktjax.evaluation.bootstrap import resample
from pktjax.probing.attempt_pool import PROBLEM, AttemptPool, donors
from pktjax.probing.calling import running_users_code
from pktjax.probing.rounds import Auditable
from pktjax.probing.verdict import Severity

TRAINING_STUDENTS, TEST_STUDENTS = 6400, 2000
_LENGTH, _MASTERY = 10, 4  # attempts, and the right answers after which a student stops

# From [students, _LENGTH] answers and picks of a problem, to the picks and which attempts are made.
_Course = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def _plain(correct: np.ndarray, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return picks, np.ones_like(correct)


def _retries(correct: np.ndarray, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _plain(correct, np.take_along_axis(picks, correct.cumsum(axis=1) - correct, axis=1))


def _mastery(correct: np.ndarray, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return picks, correct.cumsum(axis=1) - correct < _MASTERY


COURSES = {"plain coins": _plain, "retries": _retries, "stopping at mastery": _mastery}


def severity_of(
    model: Auditable, pool: AttemptPool, seed: int, train_mode: bool
) -> dict[str, Severity]:
    found, rng = {}, np.random.default_rng(seed)
    for name, course in COURSES.items():
        training = _flipped(course, pool, range(TRAINING_STUDENTS), rng)
        test = _flipped(course, pool, range(-TEST_STUDENTS, 0), rng)
        with running_users_code("The model could not be trained", quote=not pool.is_real):
            test["p_correct"] = model.predict_after_training(training, test, seed, train_mode)
            scored = test[test.duplicated("student")]  # many models give no first prediction
            auc, low, high, _ = resample(scored, ["p_correct"]).interval("auc", "p_correct")
        found[name] = Severity(float(auc), float(low), float(high))
    return found


def _flipped(
    course: _Course, pool: AttemptPool, students: range, rng: np.random.Generator
) -> pd.DataFrame:
    """Each answer comes with the other outcomes of an attempt that has it."""
    shape = len(students), _LENGTH
    correct = rng.random(shape) < 0.5
    picks, is_made = course(correct, rng.integers(len(pool.attempts), size=shape))
    pool = pool._replace(students=["catalogue", *(f"s{number}" for number in students)])
    table = pool.deal(is_made.sum(axis=1), picks[is_made], np.zeros(is_made.sum(), bool))
    table = table.loc[0:].reset_index(drop=True)
    outcomes = pool.attempts.drop(columns=["assignment", *PROBLEM, *pool.known])
    drawn = outcomes.take(donors(outcomes, correct[is_made], rng))
    return table.assign(**drawn.set_axis(table.index))
