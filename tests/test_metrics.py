import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from pktjax.metrics import auc

fast_auc = jax.jit(auc)
scores = st.sampled_from([-np.inf, -2.5, -0.0, 0.0, 0.25, 1.0, np.inf])
entries = st.lists(st.tuples(scores, st.booleans(), st.booleans()), min_size=20, max_size=20)


@settings(deadline=None, max_examples=200)
@given(entries)
def test_auc_equals_scikit_learns_with_ties_and_a_mask(entries):
    score, correct, mask = map(np.array, zip(*entries, strict=True))
    ours = fast_auc(score.astype("f4"), correct, mask)
    if len(set(correct[mask])) < 2:
        assert np.isnan(ours)
    else:
        assert ours == pytest.approx(roc_auc_score(correct[mask], np.tanh(score[mask])), abs=1e-6)


def test_auc_stays_exact_on_millions_of_answers():
    rng = np.random.default_rng(0)
    correct = rng.random(2_000_000) < 0.3
    score = np.round(rng.normal(size=len(correct)) + correct, 2).astype("f4")
    assert fast_auc(score, correct) == pytest.approx(roc_auc_score(correct, score), abs=1e-6)


def test_a_nan_score_gives_nan_only_if_it_is_counted():
    score, correct = np.float32([0.1, 0.9, np.nan]), np.array([False, True, False])
    assert np.isnan(fast_auc(score, correct))
    assert fast_auc(score, correct, np.array([True, True, False])) == 1


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "bool"])
def test_scores_of_any_type_keep_their_order(dtype):
    score, correct = np.array([-3, 0, 1, 1 + 1e-12, 0, 2]).astype(dtype), np.arange(6) % 2 == 1
    with jax.enable_x64(True):
        assert auc(score, correct) == pytest.approx(roc_auc_score(correct, score))
