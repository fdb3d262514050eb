"""What `evidence-kt` is given, and that it can learn from it. `test_live.py` checks its recall."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pktjax
from pktjax.features.building import build_features
from pktjax.features.evidence import COLUMNS, evidence_of

ATTEMPTS = pd.DataFrame(
    {
        "correct": [0, 0, 0, 1],
        "score": [np.nan, 0.0, 0.1, np.nan],
        "tests": [
            "OK; Presentation Error;Time Limit Exceeded;wrong",
            "",
            "ok;presentation error;time limit exceeded;Wrong",
            "",
        ],
        "code": ["a\nb\n", "  a\r\n\r\nb", "a\nc\nb", ""],
        "time": pd.to_datetime(
            ["2038-01-19 03:14", "2038-01-19 03:15", "2038-01-19 04:15", "2038-01-20 04:15"]
        ),
    }
)


def test_evidence_of_each_attempt():
    found = evidence_of(ATTEMPTS, [name for name in COLUMNS if name in ATTEMPTS])
    assert found.score.tolist() == pytest.approx([0.25, 0, 0.1, 1])
    assert found.compile_error.tolist() == [False, True, False, False]
    assert found.layout_errors.tolist() == found.crashes.tolist() == [0.25, 0, 0.25, 0]
    assert found.verdicts[0] == found.verdicts[2] != found.verdicts[1]
    assert np.abs(np.diff(found.lines.astype(int), axis=0)).sum(axis=1).tolist() == [0, 1, 3]
    assert np.diff(found.seconds).tolist() == [60, 3600, 86400]  # across int32's last second


def test_a_stated_compile_error_counts_and_a_column_left_out_does_not():
    stated = ATTEMPTS.assign(compile_error=["1", "0", "", "False"])
    found = evidence_of(stated, ["compile_error"])
    assert found.compile_error.tolist() == [True, False, False, False]
    assert found.score.tolist() == [0, 0, 0, 1]
    assert not found.lines.any()


@pytest.mark.parametrize(("columns", "low", "high"), [(None, 0.85, 1), ((), 0.4, 0.6)])
def test_it_learns_what_only_earlier_scores_show(columns, low, high):
    """In this simulated log, a first try always fails, and its score decides the retry."""
    score = np.random.default_rng(0).uniform(0, 0.9, 400)
    first = pd.DataFrame({"student": range(400), "problem": "p", "order": 0, "score": score})
    table = pd.concat([first, first.assign(order=1, score=(score > 0.45) * 1.0)])
    settings = pktjax.FeatureSettings(evidence=columns)
    training, held = table[table["student"] < 200], table[table["student"] >= 200]
    fitted = pktjax.fit(
        training, "evidence-kt+hidden=8", epochs=8, learning_rate=0.02, features=settings
    )
    retries = pktjax.predict(fitted, held).table.tail(200)
    assert low < roc_auc_score(retries["correct"], retries["p_correct"]) <= high


def test_a_courses_own_verdicts():
    own = pd.DataFrame({"correct": [1, 0, 0], "tests": ["All good", "SyntaxError", "Not good"]})
    found = evidence_of(own, ["tests"])
    assert found.score.tolist() == [1, 0, 0]
    assert found.compile_error.tolist() == [False, True, False]
    log = pktjax.read_log(own.assign(student="s", problem="p"))
    notes = build_features(log, log.attempts, ["evidence"], pktjax.FeatureSettings()).notes
    assert "the verdict 'all good'" in notes[-1]
