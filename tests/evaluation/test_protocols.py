"""Who is scored under each protocol, and what may bear on their predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import pktjax
from tests.examples import course

TABLE = course(40, assignments=("a", "b")).drop(columns=["code", "score", "language"])
TABLE["time"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(TABLE["order"], "D")
CUT = "2024-03-07"
MODELS = {
    "bkt": "bkt",
    "best-lr": "best-lr",
    "trees": HistGradientBoostingClassifier(max_iter=5),
    "dkt": "dkt+hidden=4+max_epochs=3",
}


def compare(table=TABLE, models=MODELS, **options):
    return pktjax.compare(table, models, pool=True, **options)


def moves(before, after):
    """For each model and row that both have."""
    p = (x.predictions.set_index(["model", "row"])["p_correct"] for x in (before, after))
    return (next(p) - next(p)).abs().dropna().unstack("model")


def flipped(rows):
    return TABLE.assign(correct=TABLE["correct"] ^ rows)


def test_all_students_scores_each_attempt_once_by_a_model_that_never_met_its_student():
    usual = compare(protocol="all-students")
    for _, own in usual.predictions.groupby("model"):
        assert sorted(own["row"]) == list(TABLE.index)
    assert set(usual.metrics["scored_students"]) == {40}
    assert usual.metrics["auc_low"].notna().all()
    searched = usual.trainings.query("model == 'best-lr'")
    best = searched.groupby("fold")["validation_auc"].transform("max")
    assert len(searched) == 4 * 5
    assert (
        searched["validation_auc"][searched["chosen"]].tolist() == best[searched["chosen"]].tolist()
    )

    fold = TABLE["student"].map(usual.splits.set_index("student")["split"])
    for number in "03":
        is_edited = TABLE["student"].isin(TABLE["student"][fold == number].unique()[1:])
        moved = moves(usual, compare(flipped(is_edited), protocol="all-students"))
        assert (moved[(fold == number) & ~is_edited].max() < 1e-6).all()
        assert (moved[fold != number].max() > 1e-3).all()


def test_time_scores_what_came_after_and_trains_on_nothing_of_it():
    usual, is_after = compare(protocol="time", split_at=CUT), TABLE["time"] >= CUT
    for _, own in usual.predictions.groupby("model"):
        assert list(own["row"]) == list(TABLE.index[is_after])
    assert set(usual.splits["split"]) == {"train", "validation"}
    is_edited = TABLE["student"] < "s3"
    for edited, may_move in ((is_after, False), (~is_after, True)):
        after = compare(flipped(is_edited & edited), protocol="time", split_at=CUT)
        moved = moves(usual, after)[~is_edited[is_after]].max()
        assert (moved > 1e-3 if may_move else moved < 1e-6).all()


def test_a_test_row_reads_its_students_past_from_before_the_split():
    result = compare(models="bkt", protocol="time", split_at=CUT)
    trained = TABLE["student"].map(result.splits.set_index("student")["split"]).eq("train")
    fitted = pktjax.fit(TABLE[trained & (TABLE["time"] < CUT)], "bkt", pool=True)
    expected = pktjax.predict(fitted, TABLE).table["p_correct"][TABLE["time"] >= CUT]
    np.testing.assert_allclose(result.predictions["p_correct"], expected, atol=1e-9)


def test_a_log_without_times_is_split_by_its_order():
    by_time = compare(models="pfa", protocol="time", split_at=pd.Timestamp(CUT))
    by_order = compare(TABLE.drop(columns="time"), "pfa", protocol="time", split_at=6)
    assert len(by_time.predictions) == len(by_order.predictions)
    assert moves(by_time, by_order).max().item() < 1e-6


def test_pooled_results_are_also_given_for_each_assignment(tmp_path):
    result = compare(models={"trees": MODELS["trees"]})
    assert list(result.metrics["assignment"]) == ["all", "a", "b"]
    for name, auc in result.metrics[["assignment", "auc"]].to_numpy()[1:]:
        own = result.predictions[result.predictions["row"].map(TABLE["assignment"]) == name]
        aucs = [roc_auc_score(x["correct"], x["p_correct"]) for _, x in own.groupby("fold")]
        assert auc == pytest.approx(np.mean(aucs))
    pktjax.save_comparison(result, tmp_path)
    again = pktjax.evaluate(tmp_path / "predictions.csv").metrics
    assert again["auc"].tolist() == pytest.approx(result.metrics["auc"].tolist())


def test_cross_validate_takes_any_model_and_equals_fit_on_the_other_folds():
    made = pktjax.cross_validate(TABLE, "best-lr", folds=3, pool=True).predictions
    held = made["fold"] == 1
    expected = pktjax.predict(pktjax.fit(TABLE[~held], "best-lr", pool=True), TABLE[held]).table
    np.testing.assert_allclose(made["p_correct"][held], expected["p_correct"], atol=1e-7)


def test_what_the_check_found_reaches_the_verdict_the_report_and_evaluate(tmp_path):
    bare = TABLE.sort_values("order").drop(columns=["time", "order"])
    assert "findings" not in compare(models="pfa").predictions
    result = compare(bare, "pfa")
    pktjax.save_comparison(result, tmp_path)
    assert set(result.metrics["findings"]) == {"no-time"}
    assert "no time or order" in result.statistics.verdict.cautions[0]
    assert "no time or order" in (tmp_path / "report.html").read_text()
    again = pktjax.evaluate(tmp_path / "predictions.csv")
    assert "no time or order" in again.statistics.verdict.cautions[0]


@pytest.mark.parametrize(("leaks", "failed"), [(False, set()), (True, {"fitted-on-test"})])
def test_the_pipeline_audit_understands_a_split_by_time(leaks, failed):
    def pipeline(table):
        is_after = table["order"] > 25
        ease = table[~is_after | leaks].groupby("problem")["correct"].mean()
        return table[is_after].assign(p_correct=table["problem"].map(ease))

    assert set(pktjax.audit_pipeline(pipeline, skip=["coin-flip"]).leaks) == failed


@pytest.mark.parametrize("protocol", ["all-students", "time"])
def test_pktjaxs_own_protocols_pass_the_pipeline_audit(protocol):
    report = pktjax.audit_pipeline("pfa+penalty=1", protocol=protocol)
    assert report.causal
    assert {report.checks[x] for x in ("split", "fitted-on-test", "later-outcomes")} == {"passed"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "leave-one-out"}, "one of holdout, all-students, time"),
        ({"protocol": "time"}, "go together"),
        ({"split_at": CUT}, "go together"),
        ({"protocol": "time", "split_at": "03/04/2024"}, "no time such as"),
        ({"protocol": "time", "split_at": "2030-01-01"}, "no attempt is at or after"),
        ({"protocol": "time", "split_at": "2020-01-01"}, "under two students are before"),
        ({"protocol": "all-students", "validation_only": True}, "scores each student once"),
    ],
)
def test_a_protocol_that_cannot_run_says_why(options, message):
    with pytest.raises(pktjax.InputError, match=message):
        compare(models="pfa", **options)
