import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import (
    accuracy_score,
    brier_score_loss,
    log_loss,
    mean_absolute_error,
    roc_auc_score,
)

from experiments.bootstrap_coverage import MODELS, coverage, simulate, true_values
from pktjax.evaluation import bootstrap
from pktjax.evaluation.bootstrap import holm, resample
from pktjax.evaluation.measures import calibration, measure
from tests.predictions import predictions

TABLE = simulate(150, np.random.default_rng(0)).round(2)


def test_every_groups_metrics_match_scikit_learn():
    table, keys = predictions().sample(frac=1, random_state=0), ["model", "problem", "fold"]
    found = measure(table, keys).set_index(keys)
    assert len(found) == 18
    for key, part in table.groupby(keys):
        pair = part["correct"], part["p_correct"]
        brier = brier_score_loss(*pair)
        expected = [len(part), roc_auc_score(*pair), log_loss(*pair), brier**0.5, brier]
        expected += [accuracy_score(pair[0], pair[1] >= 0.5), mean_absolute_error(*pair)]
        columns = ["attempts", "auc", "log_loss", "rmse", "brier", "accuracy", "mae"]
        assert list(found.loc[key, columns]) == pytest.approx(expected)


def test_calibration_matches_scikit_learn():
    table = TABLE.assign(p_correct=TABLE["one"] * 0.99 + 0.00123)
    bins = calibration(table, [])
    observed, predicted = calibration_curve(table["correct"], table["p_correct"], n_bins=10)
    np.testing.assert_allclose(bins[["observed", "predicted"]].T, [observed, predicted])
    error = np.average(abs(observed - predicted), weights=bins["count"])
    assert measure(table)["calibration_error"].item() == pytest.approx(error)


def test_each_replicate_is_close_to_scikit_learn_on_the_students_drawn():
    draws = resample(TABLE, MODELS, replicates=20, seed=7)
    drawn = np.random.default_rng(7).integers(150, size=(20, 150))
    samples = [TABLE.set_index("student").loc[x] for x in (range(150), *drawn)]
    for metric, score in (("auc", roc_auc_score), ("log_loss", log_loss)):
        exact = pd.DataFrame({m: [score(x["correct"], x[m]) for x in samples] for m in MODELS})
        assert list(draws[metric].iloc[0]) == pytest.approx(list(exact.iloc[0]))
        for weights in ([1, 0], [1, -1]):
            error = draws[metric] @ weights - exact @ weights
            assert error.std() < 0.2 * (exact @ weights).std()


@pytest.mark.parametrize(
    ("metric", "value"),
    [
        ("brier", lambda p, correct: (p - correct) ** 2),
        ("mae", lambda p, correct: abs(p - correct)),
        ("accuracy", lambda p, correct: 1.0 * ((p >= 0.5) == correct)),
    ],
)
def test_with_one_answer_each_a_loss_gets_the_interval_of_a_t_test(metric, value):
    table = TABLE[:40].assign(student=range(40))
    one, other = (value(table[x], table["correct"]) for x in MODELS)
    expected = stats.ttest_rel(one, other)
    found = resample(table, MODELS, 20_000).difference(metric, *MODELS)
    low, high = expected.confidence_interval()
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.01 * (high - low))
    assert found.p_value == pytest.approx(expected.pvalue, abs=0.01)


def test_neither_the_order_of_rows_nor_the_size_of_a_batch_changes_a_replicate(monkeypatch):
    whole = resample(TABLE, MODELS, 50)["auc"]
    monkeypatch.setattr(bootstrap, "_CELLS_AT_ONCE", 1)
    pd.testing.assert_frame_equal(resample(TABLE[::-1], MODELS, 50)["auc"], whole)


def test_intervals_cover_only_if_whole_students_are_resampled():
    truth = true_values(20_000)
    assert coverage(truth, 35, 250).between(0.92, 0.99).all()
    assert coverage(truth, 35, 50, rows=True).mean() < 0.88


def test_an_auc_over_one_class_is_undefined():
    draws = resample(TABLE.assign(correct=True), ["one"], 10)
    assert np.isnan(draws.interval("auc", "one")).all()
    assert np.isfinite(draws.interval("brier", "one")).all()


@pytest.mark.parametrize(
    "table",
    [TABLE[TABLE["student"] < 9], TABLE[TABLE["correct"] | (TABLE["student"] == 3)]],
    ids=["nine students", "one gave every wrong answer"],
)
def test_too_few_students_give_a_figure_and_no_interval(table):
    estimate, *others = resample(table, MODELS, 50).difference("auc", *MODELS)
    assert np.isfinite(estimate)
    assert np.isnan(others).all()


def test_the_same_ranking_is_no_difference():
    draws = resample(TABLE.assign(other=TABLE["one"] ** 2), MODELS, 50)
    assert draws.difference("auc", *MODELS) == (0, 0, 0, 1)


def test_holm_by_hand():
    found = holm(pd.Series([0.04, 0.01, np.nan, 0.03, 0.6, 0.7]))
    np.testing.assert_allclose(found, [0.12, 0.05, np.nan, 0.12, 1, 1])
