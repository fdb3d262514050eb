"""Forecasts against `predict`, and what a scored forecast may read."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import pktjax
from pktjax.cli import app
from pktjax.estimators import forecasting
from tests.examples import course

TABLE = course(60, assignments=("a", "b")).drop(columns=["code", "score", "language"])
TABLE = TABLE.assign(skill=TABLE["problem"], problem=TABLE["assignment"] + TABLE["problem"])


@pytest.mark.parametrize(
    ("name", "pool"), [("bkt", False), ("best-lr", True), ("dkt+hidden=4", True)]
)
def test_a_forecast_is_the_prediction_for_that_problem_as_the_next_attempt(name, pool, monkeypatch):
    fitted = pktjax.fit(TABLE, name, pool=pool, epochs=1)
    past = TABLE[TABLE["student"].isin(["s1", "s2", "s3"]) & (TABLE["assignment"] == "a")]
    monkeypatch.setattr(forecasting, "ROWS_AT_ONCE", 12)
    made = pktjax.forecast(fitted, past).table
    assert len(made.drop_duplicates(["student", "problem"])) == len(made) == 3 * 6
    for problem, own in made.groupby("problem"):
        asked = own[["student", "problem", "assignment"]].assign(
            skill=problem[1:], order=99, correct=1
        )
        expected = pktjax.predict(fitted, pd.concat([past, asked])).table[len(past) :]
        np.testing.assert_allclose(own["p_correct"], expected["p_correct"], atol=1e-6)
        assert (own["p_correct"].nunique() > 1) == (pool or problem[0] == "a")


def test_the_command_forecasts_the_chosen_problems(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("log.csv", index=False)
    pktjax.save_model(fitted := pktjax.fit(TABLE, "pfa", pool=True), "model")
    command = "forecast model log.csv --assignment b --out next.csv"
    assert CliRunner().invoke(app, command.split(), catch_exceptions=False).exit_code == 0
    made = pd.read_csv("next.csv")
    assert (list(made)[:3], len(made)) == (["student", "problem", "p_correct"], 60 * 3)
    assert set(made["problem"]) == {"bp0", "bp1", "bp2"}
    with pytest.raises(pktjax.InputError, match="no problem 'x' to forecast"):
        pktjax.forecast(fitted, TABLE, problems="x")
    monkeypatch.setattr(forecasting, "MOST_FORECASTS", 100)
    with pytest.raises(pktjax.InputError, match="over the limit"):
        pktjax.forecast(fitted, TABLE)


@pytest.mark.parametrize("options", [{"forecast_after": 3}, {"forecast_assignment": "b"}], ids=str)
def test_a_scored_forecast_reads_the_first_part_and_nothing_in_between(options):
    table = TABLE.sort_values(["student", "assignment", "order"], ignore_index=True)
    table["order"] = table.groupby("student").cumcount()
    is_past = table["order"] < 3 if "forecast_after" in options else table["assignment"] == "a"

    def scored(flipped):
        changed = table.assign(correct=table["correct"] ^ flipped)
        return pktjax.compare(changed, "best-lr", pool=True, **options).predictions

    usual = scored(False)
    is_tested = table["student"].isin(usual["student"])
    is_first = ~table.duplicated(["student", "problem"])
    assert set(usual["row"]) == set(table.index[is_tested & is_first & ~is_past])
    np.testing.assert_allclose(scored(is_tested & ~is_past)["p_correct"], usual["p_correct"])
    assert not np.allclose(scored(is_tested & is_past)["p_correct"], usual["p_correct"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"assignments": "b", "pool": True}, "Nobody has an attempt before 'b'"),
        ({"assignments": "a", "pool": True}, "no assignment 'b' to forecast"),
        ({}, "needs --pool"),
    ],
)
def test_a_forecast_from_nothing_is_refused(options, cause):
    with pytest.raises(pktjax.InputError, match=cause):
        pktjax.compare(TABLE, "best-lr", forecast_assignment="b", **options)


def test_cold_start_is_auc_by_the_attempts_seen():
    result = pktjax.compare(TABLE, "best-lr", pool=True)
    made = result.predictions
    seen = TABLE.groupby("student")["order"].rank(method="min")[made["row"]].to_numpy() - 1
    cold = result.statistics.cold_start.query("assignment == 'all'").set_index("seen")["auc"]
    for name, rows in (("0", seen == 0), ("1 to 4", (seen >= 1) & (seen <= 4))):
        aucs = [roc_auc_score(x["correct"], x["p_correct"]) for _, x in made[rows].groupby("fold")]
        assert cold[name] == pytest.approx(np.mean(aucs))


@pytest.mark.parametrize("use", [pktjax.predict, pktjax.forecast, pktjax.mastery])
def test_a_doubt_about_the_training_log_marks_all_that_comes_of_the_model(use):
    table = course(12)
    doubled = pd.concat([table, table])
    for training in (table, doubled):
        fitted = pktjax.fit(pktjax.read_log(training, repeats="keep", keep_ties=True), "bkt")
        made = use(fitted, table)
        for marks in (
            made.run["findings"],
            *(x.get("findings", ()) for x in (made.table, fitted.parameters)),
        ):
            assert ("repeats-kept" in ";".join(marks)) == (training is doubled)
