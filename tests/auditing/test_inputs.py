"""What a model is given, and what is refused of it."""

import ast
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings

import pktjax
from pktjax.auditing import assert_causal, assert_ignores, from_padded
from pktjax.auditing.strategies import cases, tables
from tests.auditing.zoo import causal, next_answer, only, plus
from tests.examples import course

few = settings(max_examples=15, deadline=None, derandomize=True, phases=[Phase.generate])


def assert_in_format(table):
    passed = table["tests"].str.split(";").map(lambda x: set(x) == {"Accepted"})
    assert table.index.equals(pd.RangeIndex(len(table)))
    assert list(table["correct"] == 1) == list(table["score"] == 1) == list(passed)
    assert table.equals(table.sort_values(["student", "time", "order"], kind="stable"))
    assert {*map(str, table.dtypes[["student", "assignment", "problem", "skill"]])} == {"str"}
    assert set(table["language"]) == {"python"}
    assert all(map(ast.parse, table["code"].unique()))


def test_every_table_of_an_audit_is_in_format():
    seen = []

    def model(table):
        seen.append(table)
        last = table.groupby("student")["time"].transform("max")
        return (last - table["time"]).dt.total_seconds() / 1e6

    assert "later-times" in pktjax.audit(model, longest=12).leaks
    for table in seen:
        assert_in_format(table)


@few
@given(tables())
def test_a_drawn_table_is_in_format(table):
    assert_in_format(table)


def test_a_property_test_fails_only_for_a_leak():
    def property_test(model):
        few(given(cases("later-answers"))(lambda case: assert_ignores(model, case)))()

    property_test(causal)
    with pytest.raises(AssertionError, match="later-answers: a prediction reads"):
        property_test(plus(next_answer))


def test_padded_arrays_of_a_fixed_length():
    table = pd.DataFrame(
        {
            "student": [*"aaaab"],
            "problem": [*"qpqpp"],
            "skill": [*"xyxyy"],
            "time": pd.to_datetime([10, 40, 40, 70, 0], unit="s", utc=True),
            "order": 1,
            "correct": 1,
            "score": 1.0,
            "code": [*"vwxyz"],
        }
    )
    seen = []

    def per_id(batch):
        seen.append(batch)
        return np.broadcast_to([0.1, 0.2], (3, 2, 2)), "something else"

    assert list(from_padded(per_id, length=3)(table)) == [0.5, 0.1, 0.2, 0.5, 0.5]
    assert list(from_padded(per_id, length=3, per="skill")(table)) == [0.5, 0.2, 0.1, 0.5, 0.5]
    assert list(from_padded(lambda x: x.time[:, 1:] / 100)(table)[:4].round(2)) == [
        0.5,
        0.3,
        0.3,
        0.6,
    ]
    assert seen[0].code.tolist() == [["v", "w", "x"], ["y", "", ""], ["z", "", ""]]
    assert seen[0].visible.tolist() == [[0, 1, 1], [0, 0, 0], [0, 0, 0]]


def cached():
    known = {}

    def model(table):
        keys = zip(table["student"], table.groupby("student").cumcount(), strict=True)
        return [known.setdefault(*x) for x in zip(keys, 0.5 * table["correct"], strict=True)]

    return model


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda x: causal(x)[1:], {}, r"475 rows, but returned shape \(474,\)"),
        (lambda x: None, {}, "returned None"),
        (lambda x: x["code"], {}, "Series is not numbers"),
        (lambda x: x.groupby("student")["correct"].shift(), {}, "attempt 1, got nan"),
        (lambda x: 4 * causal(x) - 2, {}, "take their sigmoid"),
        (lambda x: x["nope"], {}, r"up to 260 attempts, at test_inputs.py, line \d+ \(KeyError"),
        (lambda x: sys.exit(1), {}, "SystemExit"),
        (from_padded(lambda x: x.mask[:, 2:]), {}, r"\(7, 259, ids\), not \(7, 258\)"),
        (from_padded(lambda x: np.ones((*x.mask.shape, 6))), {}, "drop the last"),
        (causal, {"train_mode": True}, "needs the model's weights"),
        (causal, {"severity": True, **only("length")}, "needs the model's weights"),
        (cached(), only("own-answer"), "Turn its cache off"),
        (causal, {"skip": "ties"}, "no check 'ties'"),
        (causal, only(), "nothing to audit"),
        (causal, {"longest": 1}, "a whole number from 4"),
        (causal, {"tolerance": np.nan}, "tolerance"),
        (causal, {"data": course(3).assign(correct=1)}, "both right and wrong"),
        (3, {}, "is not a model"),
        ("nowhere:model", {}, "Cannot load 'nowhere:model'"),
    ],
)
def test_a_wrong_call_is_refused(model, options, message):
    with pytest.raises(pktjax.InputError, match=message):
        pktjax.audit(model, **options)


def test_a_model_that_ignores_its_input_is_causal_but_fails_the_assertion():
    def constant(table):
        return np.full(len(table), 0.5)

    result = pktjax.audit(constant, **only("own-answer"))
    assert (result.causal, result.is_empty) == (True, True)
    with pytest.raises(AssertionError, match="This pass is empty"):
        assert_causal(constant, **only("own-answer"))


def test_a_log_supplies_the_attempts_and_stays_out_of_messages():
    log = course(12).assign(note=lambda x: "private " + x["code"])
    log["student"] = "private " + log["student"]

    def model(table):
        for name in ("student", "problem", "code", "note"):
            assert set(table[name]) <= set(log[name])
        return plus(lambda x: (x["code"] + x["note"]).str.count("[+]") / 2)(table)

    result = pktjax.audit(model, log, longest=30)
    assert list(result.leaks) == ["own-code", "own-columns"]
    assert result.checks["own-score"].startswith("not run")  # every wrong answer scores the same
    with pytest.raises(pktjax.InputError, match="KeyError") as refusal:
        pktjax.audit(lambda table: {}[table["code"][0]], log)
    for text in (str(result), repr(result), str(refusal.value)):
        assert "private" not in text
        assert "return" not in text


def test_on_real_attempts(real_data):
    log = pktjax.read_log(real_data / "cpack" / "submissions.csv.gz")
    assert "No leak in 8 checks" in str(pktjax.audit(causal, log))
    assert list(pktjax.audit(plus(lambda x: x["code"].str.len() % 2), log).leaks) == ["own-code"]
