"""`best` and its features. `test_own_models.py` checks that it and `boosted` conform."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import pktjax
from pktjax.features.building import FeatureSettings, build_features
from pktjax.features.history_features import Windows, history_features


def simulate(students, length, first_problem=0, seed=0):
    """Answers from each student's ability and each problem's ease, which its hundreds set."""
    rng = np.random.default_rng(seed)
    student = np.repeat(np.arange(students), length)
    family = rng.integers(2, size=len(student))
    problem = 512 * family + first_problem + rng.integers(6, size=len(student))
    truth = expit(rng.normal(size=students)[student] + 2 * family - 1)
    table = {"student": student + 1000 * seed, "problem": problem, "skill": "s"}
    table |= {"order": np.arange(len(student)), "correct": 1 * (rng.random(len(truth)) < truth)}
    return pd.DataFrame(table), truth


def features_of(table, shares=None, context=None):
    log = pktjax.read_log(table)
    data = build_features(log, log.attempts, {"evidence"}, FeatureSettings(context=context))
    windows = Windows.of(data)
    features, shares = history_features(windows, shares)
    return features[windows.scored], shares


def test_a_training_row_is_given_only_other_students_shares():
    table = simulate(20, 10)[0]
    flipped = table.assign(correct=table["correct"] ^ (table["student"] == 0))
    (one, shares), (other, other_shares) = features_of(table), features_of(flipped)
    eases = [x for x in one if x.endswith("_ease") and "adjusted" not in x]
    plain = ["skill_ease", "problem_ease", "pair_ease"]  # whose keys hold no answer
    np.testing.assert_array_equal(one[plain][:10], other[plain][:10])
    assert (one[eases][10:20] != other[eases][10:20]).any(axis=None)
    looked_up = (features_of(table, x)[0][plain][:10] for x in (shares, other_shares))
    assert not np.allclose(*looked_up)


def test_the_adjusted_ease_allows_for_who_attempted_a_problem():
    table, truth = simulate(400, 24)
    is_strong = pd.Series(truth).groupby(table["student"]).transform("mean") > 0.5
    # The same problems go by another name where the stronger students attempt them.
    table["problem"] = np.where(table["order"] % 8, "shared", np.where(is_strong, "a", "b"))
    features = features_of(table, features_of(table)[1])[0].groupby(table["problem"]).mean()
    gap = features.loc["a"] - features.loc["b"]
    assert gap["problem_ease"] > 1
    assert abs(gap["problem_adjusted_ease"]) < gap["problem_ease"] / 3


@pytest.mark.parametrize("context", [None, 8])
def test_best_learns_from_a_few_long_histories_and_predicts_new_problems(context):
    training, (new, truth) = simulate(12, 250)[0], simulate(4, 250, first_problem=8, seed=1)
    features = FeatureSettings(context=context)
    fitted = pktjax.fit(
        training, "best+hidden=4", epochs=3 if context is None else 12, features=features
    )
    made = pktjax.predict(fitted, new, allow_unseen=True).table
    assert made["unseen"].all()
    assert (
        roc_auc_score(new["correct"], made["p_correct"])
        > roc_auc_score(new["correct"], truth) - 0.06
    )

    edited = new.assign(correct=new["correct"] ^ (new["order"] < 50))
    again = pktjax.predict(fitted, edited, allow_unseen=True).table
    moved = (again["p_correct"] - made["p_correct"])[200:250].abs().max()
    assert (moved > 1e-3) == (context is None)
