"""The tables and the verdict, from simulated predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from pktjax.evaluation.bootstrap import holm
from pktjax.evaluation.statistics import statistics_of
from tests.predictions import predictions

TABLE = predictions()


def of(table):
    return statistics_of(table, replicates=200)


@pytest.fixture(scope="module")
def found():
    return of(TABLE)


def mean_of(score, table):
    scores = table.groupby(["assignment", "fold"]).apply(
        lambda x: score(x["correct"], x["p_correct"])
    )
    return scores.groupby("assignment").mean().mean()


def gap(statistics, assignment, model, against):
    keys = ["assignment", "model", "against", "subset", "metric"]
    return statistics.differences.set_index(keys).loc[assignment, model, against, "all", "auc"]


def test_every_score_matches_scikit_learn(found):
    assert len(found.scores) == 3 * 3 * 3
    for row in found.scores.itertuples():
        own = TABLE[TABLE["model"] == row.model]
        own = own if row.assignment == "mean" else own[own["assignment"] == row.assignment]
        own = own if row.subset == "all" else own[own["first_attempt"] == (row.subset == "first")]
        assert row.auc_low < row.auc == pytest.approx(mean_of(roc_auc_score, own))
        assert row.log_loss == pytest.approx(mean_of(log_loss, own))
        assert (row.students, row.attempts) == (own["student"].nunique(), own["row"].nunique())
    for row in found.problems.itertuples():
        own = TABLE.merge(found.problems.loc[[row.Index], ["assignment", "model", "problem"]])
        assert (row.auc, row.attempts) == pytest.approx((mean_of(roc_auc_score, own), len(own) / 2))


def test_the_verdict_supports_a_real_gap_and_no_other(found):
    assert gap(found, "mean", "dull", "sharp")["significant"]
    assert not gap(found, "mean", "twin", "sharp")["significant"]
    assert "The data supports its lead over dull (+" in str(found.verdict)
    assert "cannot be told apart from" in str(found.verdict)
    assert not found.verdict.cautions


def test_the_assignments_are_one_family_and_the_mean_another(found):
    gaps = found.differences.query("subset == 'all' and metric == 'auc'")
    for is_mean, family in gaps.groupby(gaps["assignment"] == "mean"):
        assert len(family) == (3 if is_mean else 6)
        assert family["p_holm"].equals(holm(family["p_value"]))


def test_a_student_in_two_assignments_is_drawn_once():
    once = predictions(assignments=["a"])
    again = once.assign(assignment="mean")
    widths = []
    for second in (again, again.assign(student="other " + again["student"])):
        both = of(pd.concat([once, second]))
        alone, mean = (gap(both, x, "dull", "sharp") for x in ("a", "(mean)"))
        widths.append((mean["high"] - mean["low"]) / (alone["high"] - alone["low"]))
    assert widths == [pytest.approx(1), pytest.approx(0.5**0.5, abs=0.12)]


def test_an_assignment_that_goes_against_the_mean_is_named():
    table = predictions(each=30, assignments=["a", "b", "c"], noise={"x": 0.3, "y": 4})
    swapped = table["model"].map({"x": "y", "y": "x"})
    verdict = of(
        table.assign(model=table["model"].mask(table["assignment"] == "c", swapped))
    ).verdict
    assert verdict.findings[-1] == "Some go against the mean's order: y over x on c."


def test_models_with_different_attempts_are_compared_on_the_shared_ones():
    shared = TABLE[TABLE["row"] >= 100]
    found = of(TABLE[(TABLE["model"] != "dull") | (TABLE["row"] >= 100)])
    dull, sharp = (mean_of(roc_auc_score, shared[shared["model"] == x]) for x in ("dull", "sharp"))
    assert gap(found, "mean", "dull", "sharp")["difference"] == pytest.approx(dull - sharp)
    assert list(found.headline["attempts"][:3]) == [240, 240, 190]
    assert "do not predict the same attempts" in found.verdict.cautions[0]


def test_one_class_is_left_out_of_the_mean():
    found = of(
        pd.concat([TABLE, TABLE.query("assignment == 'a'").assign(assignment="c", correct=1)])
    )
    scores = found.scores.query("subset == 'all' and model == 'dull'").set_index("assignment")
    assert np.isnan(scores["auc"]["c"])
    assert scores["auc"]["mean"] == pytest.approx(scores["auc"][["a", "b"]].mean())
    assert "The mean leaves out c" in found.verdict.cautions[0]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (TABLE.assign(scored_on="validation"), "are no result"),
        (TABLE.assign(flaws="file-order"), "Flaws are switched on (file-order)"),
        (TABLE.assign(correct=0), "AUC is undefined"),
        (TABLE[TABLE["model"] == "dull"], "no other model"),
        (predictions(students=6), "too few students"),
        (TABLE.assign(fold=TABLE["student"])[TABLE["fold"] == 0], "too few students"),
        (TABLE[:0], "No model made a prediction"),
    ],
    ids=range(7),
)
def test_the_verdict_claims_nothing_that_the_run_cannot_show(table, words):
    verdict = str(of(table).verdict)
    assert words in verdict
    assert "data supports" not in verdict
