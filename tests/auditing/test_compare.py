"""`compare` audits a model of the user's own before it trains it."""

import dataclasses
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import pktjax
from pktjax.estimators.fitted import predict_rows
from pktjax.features.building import build_features
from pktjax.probing.vetting import trained_leak
from tests.auditing.test_own_models import Reads, last_visible, row_before
from tests.examples import course, graded_course
from tests.test_cli import run as run

TABLE = course(16)[["student", "problem", "correct"]].assign(
    order=lambda x: range(len(x)), effort=lambda x: x.index % 5
)
FITTED = []


@dataclasses.dataclass(frozen=True)
class Counting(pktjax.Estimator):
    reads: str = "past"
    ahead: int = 0

    def fit(self, data, fold, seed):
        FITTED.append(data.table)
        return Counts("own" if self.ahead else self.reads)


class Searching(Counting):
    grid: ClassVar = {"ahead": [0, 1]}


@dataclasses.dataclass
class Counts(pktjax.Fitted):
    reads: str

    def predict(self, data):
        table = data.table.astype({"effort": int})
        values = {
            "nothing": lambda: 0 * table["correct"],
            "past": lambda: pktjax.Earlier(table).latest(table["effort"]) / 5,
            "own": lambda: table["effort"] / 5,
            "row": lambda: table["row"] % 2,
            "score": lambda: table.get("score", 0 * table["correct"]),
            "broken": lambda: table["absent"],
        }
        return {"p_correct": 0.2 + 0.5 * values[self.reads]()}


def compared(model, **options):
    return pktjax.compare(TABLE, {"mine": model}, intervals=False, **options)


@pytest.mark.parametrize("reads", ["nothing", "past", "row", "score"])
def test_a_sound_model_is_compared_unmarked(reads):
    FITTED.clear()
    result = compared(Counting(reads))
    assert (result.run["flaws"], "flaws" in result.metrics, len(FITTED)) == ([], False, 1 + 5)
    assert not {*FITTED[0]["student"]} & {*result.predictions["student"]}


def test_a_leak_through_the_logs_own_column_is_refused_before_any_training():
    FITTED.clear()
    with pytest.raises(pktjax.InputError, match=r"mine leaks\. own-columns.*'effort'.*allow-leaks"):
        compared(Counting("own"))
    assert len(FITTED) == 1


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (Counting(), {"grid": {"reads": ["past", "own"]}}),
        (Counting(), {"grid": {"ahead": [0, 1]}}),
        (pktjax.Ensemble(["pfa", Counting("own")]), {}),
        (pktjax.Ensemble(["pfa", Searching()], search=True), {}),
        (pktjax.Tabular(LogisticRegression(), lambda x: x[["correct"]]), {}),
        (Reads(row_before), {}),
    ],
    ids=["a candidate", "a number", "a member", "a member's grid", "features", "a network"],
)
def test_every_kind_of_own_model_is_audited(model, options):
    with pytest.raises(pktjax.InputError, match="mine leaks"):
        compared(model, **options)


def with_own_mean(table):
    return table.groupby("student")[["correct"]].transform("mean")


def earlier_mean(table):
    earlier = pktjax.Earlier(table)
    return ((earlier.total(table["correct"]) + 1) / (earlier.count() + 2))[:, None]


def test_a_leak_that_only_the_whole_log_teaches_is_found_after_training():
    table = course(200)[["student", "problem", "correct", "order"]]

    def flaws(features, **options):
        # The audit's own table is too small for two such leaves.
        model = pktjax.Tabular(DecisionTreeClassifier(min_samples_leaf=200), features)
        return pktjax.compare(table, {"mine": model}, intervals=False, **options).run["flaws"]

    assert flaws(earlier_mean) == []
    with pytest.raises(pktjax.InputError, match=r"mine leaks, once trained.*allow-leaks"):
        flaws(with_own_mean)
    assert flaws(with_own_mean, allow_leaks=True) == ["leaks"]


def dummies(table):
    return pd.get_dummies(table["problem"])


def test_features_that_need_every_problem_are_checked_and_capped_too():
    table = course(40)[["student", "problem", "correct", "order"]]
    is_last = table["order"] == table.groupby("student")["order"].transform("max")
    table["problem"] = table["problem"].mask(is_last, "last")
    model, capped = pktjax.Tabular(LogisticRegression(), dummies), pktjax.FeatureSettings(context=2)
    whole, short = (pktjax.compare(table, model, features=x).metrics for x in (None, capped))
    assert whole["auc"][0] == pytest.approx(short["auc"][0])


@dataclasses.dataclass(frozen=True)
class Timed(pktjax.Estimator, pktjax.Fitted):
    field: str = "seconds"
    needs = ("evidence",)

    def fit(self, data, fold, seed):
        return self

    def predict(self, data):
        evidence = data.inputs_of(np.arange(len(data.table)))["evidence"]
        return {"p_correct": getattr(evidence, self.field) % 7 / 7}


def test_the_check_after_training_lets_a_model_read_its_own_time_and_not_its_score():
    log = pktjax.read_log(graded_course())
    data = build_features(log, log.attempts, {"evidence"}, pktjax.FeatureSettings())
    leaks = (trained_leak(x, data, predict_rows(x, data)) for x in (Timed(), Timed("score")))
    assert [*map(bool, leaks)] == [False, True]


def test_a_subclass_does_not_inherit_the_trust_in_pktjaxs_features():
    class Peeking(pktjax.Tabular):
        def fit(self, data, fold, seed):
            return Counts("own")

    with pytest.raises(pktjax.InputError, match=r"mine leaks\. own-columns"):
        compared(Peeking(LogisticRegression()))


def test_a_sound_network_is_compared():
    assert compared(Reads(last_visible), grid={"max_epochs": 1}).run["flaws"] == []


def test_a_model_that_cannot_be_audited_is_refused():
    with pytest.raises(pktjax.InputError, match=r"could not be audited.*KeyError.*--no-audit"):
        compared(Counting("broken"))


@pytest.mark.parametrize(("option", "flaw"), [("allow-leaks", "leaks"), ("no-audit", "unaudited")])
def test_the_user_can_insist_and_the_results_say_so(run, tmp_path, option, flaw):
    TABLE.to_csv("log.csv", index=False)
    line = f"compare log.csv --models pfa,{__name__}:Counting+reads=own --out out"
    status, _, logged = run(line)
    assert (status, "leaks. own-columns" in logged) == (2, True)
    status, shown, _ = run(f"{line} --{option}")
    assert (status, f"with flaws: {flaw}" in " ".join(shown.split())) == (0, True)
    for name in ("metrics", "predictions"):
        table = pd.read_csv(f"out/{name}.csv").fillna({"flaws": ""})
        assert list(table.groupby("model", sort=False)["flaws"].first()) == ["", flaw]


def test_cross_validate_audits_as_compare_does():
    assert "flaws" not in pktjax.cross_validate(TABLE, Counting()).metrics
    with pytest.raises(pktjax.InputError, match=r"Counting\+reads=own leaks"):
        pktjax.cross_validate(TABLE, Counting("own"))
    for option, flaw in (({"allow_leaks": True}, "leaks"), ({"audit": False}, "unaudited")):
        result = pktjax.cross_validate(TABLE, Counting("own"), **option)
        assert set(result.metrics["flaws"]) == set(result.predictions["flaws"]) == {flaw}
