"""`fit`, `predict` and saved models, with causality tested from the table to the probability."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import pktjax
from tests.examples import course

TABLE = course(12)
SMALL = "+hidden=8+embedding=5"


def vectors_for(table):
    return (
        np.float32([[len(code), code.count("+"), code.count("total")] for code in table["code"]])
        / 9
    )


def p_correct(fitted, table, **reading):
    log = pktjax.read_log(table, **reading)
    vectors = vectors_for(table) if fitted.knowledge_width else None
    return pktjax.predict(fitted, log, vectors=vectors).table["p_correct"].to_numpy()


@pytest.fixture(scope="module")
def eckt():
    return pktjax.fit(TABLE, f"eckt{SMALL}", epochs=2, vectors=vectors_for(TABLE))


@pytest.fixture(scope="module")
def dkt():
    return pktjax.fit(TABLE, "dkt+hidden=8", epochs=2)


def assert_causal(fitted, **reading):
    """Rewrites every outcome from one moment on, and all of another student's."""
    table = course(2, seed=3)

    @settings(max_examples=25, deadline=None, derandomize=True, phases=[Phase.generate])
    @given(st.sampled_from(range(len(table))), st.integers(0, 99))
    def check(row, seed):
        rng, own = np.random.default_rng(seed), table["student"] == table["student"][row]
        past = own & (table["order"] < table["order"][row])
        noise = table.assign(
            correct=1 - table["correct"],
            score=(1 - table["correct"] + rng.random(len(table)) / 5).clip(upper=1),
            code=rng.permutation(table["code"]),
            tests=rng.choice(["Accepted", "Wrong Answer"], len(table)),
        )
        changed = noise.mask(past, table.assign(tests=""), axis=0)
        kept = own & (table["order"] <= table["order"][row])
        before, after = (p_correct(fitted, x, **reading)[kept] for x in (table, changed))
        np.testing.assert_allclose(before, after, rtol=0, atol=1e-6)

    check()


def test_a_prediction_ignores_its_own_and_tied_and_later_answers_scores_and_code(eckt):
    assert_causal(eckt)


def test_that_holds_with_a_cap_on_context():
    features = pktjax.FeatureSettings(context=2)
    fitted = pktjax.fit(TABLE, "dkt+hidden=8", epochs=1, features=features)
    assert_causal(fitted)
    table = pd.DataFrame({"student": "s", "problem": "p0", "assignment": "a", "correct": [0] * 6})
    moved = p_correct(fitted, table) != p_correct(fitted, table.assign(correct=[1, 0, 0, 0, 0, 0]))
    assert list(moved) == [False, True, True, False, False, False]


@pytest.mark.parametrize("flaw", [{"order": "file"}, {"trust_ties": True}], ids=str)
def test_a_flaw_in_reading_is_caught(dkt, flaw):
    with pytest.raises(AssertionError, match="Not equal"):
        assert_causal(dkt, **flaw)


def test_the_time_axis_is_caught_and_marks_its_predictions():
    fitted = pktjax.fit(TABLE, f"code-dkt{SMALL}+axis=time", epochs=1)
    assert set(pktjax.predict(fitted, TABLE).table["flaws"]) == {"time-softmax"}
    with pytest.raises(AssertionError, match="Not equal"):
        assert_causal(fitted)


def test_predictions_keep_the_inputs_rows_whatever_their_order(dkt):
    untied = TABLE.drop_duplicates(["student", "order"], ignore_index=True)
    predictions = pktjax.predict(dkt, untied).table
    assert list(predictions["row"]) == list(untied.index)
    assert list(predictions["student"]) == list(untied["student"])
    np.testing.assert_allclose(
        p_correct(dkt, untied[::-1])[::-1], predictions["p_correct"], atol=1e-6
    )


def test_an_unseen_problem_gets_trainings_rates_and_is_hidden_from_the_model(dkt):
    table = pd.DataFrame(
        {
            "student": "s",
            "assignment": "a",
            "problem": ["p0", "new", "new", "new", "new", "p1"],
            "order": [1, 2, 3, 3, 4, 5],
            "correct": [1, 0, 1, 1, 0, 1],
        }
    )
    result = pktjax.predict(dkt, table)
    assert list(result.table["unseen"]) == [False, True, True, True, True, False]
    assert result.run["unseen"] == 4

    outcomes = {None: [], 0: [], 1: []}
    for _, own in TABLE.sort_values("order", kind="stable").groupby(["student", "problem"]):
        for order, correct in zip(own["order"], own["correct"], strict=True):
            outcomes[[None, *own["correct"][own["order"] < order]][-1]].append(correct)
    expected = [np.mean(outcomes[last]) for last in (None, 0, 0, 1)]
    np.testing.assert_allclose(result.table["p_correct"][1:5], expected, atol=0.01)
    np.testing.assert_allclose(result.table["p_correct"][[0, 5]], p_correct(dkt, table.loc[[0, 5]]))


def test_histories_cross_assignments_only_when_pooled():
    table = course(8, assignments=("a", "b"))
    in_b = table["assignment"] == "b"
    changed = table.assign(correct=table["correct"] ^ ~in_b, score=0.5)
    for pool in (False, True):
        fitted = pktjax.fit(table, "dkt+hidden=8", pool=pool)
        assert list(fitted.predictors) == (["all"] if pool else ["a", "b"])
        assert fitted.run["trainings"][0]["validation_students"] == 2
        same = np.allclose(
            p_correct(fitted, table)[in_b], p_correct(fitted, changed)[in_b], atol=1e-6
        )
        assert same != pool


def test_a_log_with_skills_and_no_code_is_indexed_by_skill():
    skills = TABLE["problem"].map({"p0": "C++", "p1": "f(x)", "p2": "C++~~f(x)"})
    table = TABLE.drop(columns="code").assign(skill=skills, problem=TABLE.index)
    fitted = pktjax.fit(table, "dkt+hidden=8", epochs=1)
    assert list(fitted.predictors["a"].items) == ["C++", "f(x)"]
    firsts = ["C++", "f(x)", "C++~~f(x)", "new~~C++"]
    new = pd.DataFrame({"student": [*"abcd"], "assignment": "a", "skill": firsts, "correct": 1})
    predictions = pktjax.predict(fitted, new).table
    logits = np.log(predictions["p_correct"] / (1 - predictions["p_correct"]))
    assert list(logits[2:]) == pytest.approx([logits[:2].mean(), logits[0]], abs=1e-6)
    assert list(predictions["unseen"]) == [False, False, False, True]


def test_tuned_settings_reach_fit_and_can_be_overridden():
    tuned = {"dkt": {"a": {"learning_rate": 0.05, "hidden": 8, "batch_size": 3, "max_epochs": 9}}}
    (training,) = pktjax.fit(TABLE, tuned=tuned, batch_size=16, epochs=2).run["trainings"]
    names = ["learning_rate", "hidden", "batch_size", "epochs", "training_students"]
    assert [training[name] for name in names] == [0.05, 8, 16, 2, 12]
    with pytest.raises(pktjax.InputError, match="no winner for code-dkt, only for dkt"):
        pktjax.fit(TABLE, "code-dkt", tuned=tuned)


def test_the_skills_of_a_comparison_reach_fit():
    table = course(30).assign(skill=pd.col("problem"))
    tuned = pktjax.compare(table, ["pfa"], skills=["p0", "p1"]).settings
    assert pktjax.fit(table, "pfa", tuned=tuned).problems == {"a": ["p0", "p1"]}


def test_what_cannot_be_predicted_or_fitted_says_why(dkt, eckt):
    with pytest.raises(pktjax.InputError, match="not fitted on assignment 'b'"):
        pktjax.predict(dkt, TABLE.assign(assignment="b"))
    with pytest.raises(pktjax.InputError, match="width 3, not 2"):
        pktjax.predict(eckt, TABLE, vectors=vectors_for(TABLE)[:, :2])
    with pytest.raises(pktjax.InputError, match="diverged"):
        pktjax.fit(TABLE, "dkt+hidden=8", epochs=2, learning_rate=3e38)
    with pytest.raises(pktjax.InputError, match="one student"):
        pktjax.fit(course(1))


def test_attempts_with_no_code_at_all_are_still_predicted(eckt):
    assert np.isfinite(p_correct(eckt, course(2).assign(code=""))).all()


def test_code_that_gives_no_paths_is_counted_and_does_not_stop_a_run():
    table = TABLE.assign(code="# to do")
    fitted = pktjax.fit(
        table, f"code-dkt{SMALL}", epochs=np.int64(1), seeds=pktjax.Seeds(np.int64(3))
    )
    assert f"0 have a syntax error and {len(table)} give no paths" in " ".join(fitted.run["notes"])
    assert np.isfinite(p_correct(fitted, TABLE)).all()


def test_a_saved_model_predicts_the_same_and_holds_no_student(eckt, tmp_path):
    pktjax.save_model(eckt, tmp_path)
    loaded = pktjax.load_model(tmp_path)
    np.testing.assert_allclose(p_correct(loaded, TABLE), p_correct(eckt, TABLE), atol=1e-7)
    assert not any(
        x in path.read_bytes() for path in tmp_path.iterdir() for x in (b'"s11"', b"total")
    )


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", lambda x: x[:-4], "cut short"),
        ("model.json", lambda x: x[:40], "not whole, valid JSON"),
        ("model.json", lambda x: b"[]", "not a whole saved model"),
        (
            "model.json",
            lambda x: json.dumps(json.loads(x) | {"format_version": 3}).encode(),
            "Upgrade",
        ),
    ],
)
def test_a_damaged_model_is_refused(dkt, tmp_path, name, damage, message):
    pktjax.save_model(dkt, tmp_path)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(pktjax.InputError, match=message):
        pktjax.load_model(tmp_path)
