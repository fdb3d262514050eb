"""One attempt at a time must give what `predict` gives for the whole history."""

import jax
import numpy as np
import pandas as pd
import pytest

import pktjax
from pktjax import InputError, Live
from tests.examples import graded_course

SMALL = "+hidden=8+embedding=4"


@pytest.fixture(scope="module")
def table():
    return graded_course(students=14)


def fit(table, model, **options):
    is_network = not model.startswith(("bkt", "item", "pfa", "best"))
    options |= {"epochs": 3, "learning_rate": 0.03} if is_network else {}
    return pktjax.fit(table, model, **options)


def one_student(table):
    """With a tie, a problem and a skill that training never saw, and partly known skills."""
    rows = pktjax.read_log(table).attempts.drop(columns=["row", "moment"]).head(12)
    rows = rows.assign(student="new", group="x", order=[0, 1, 1, 1, 2, 3, 4, 5, 5, 6, 7, 8])
    rows["time"] = pd.Timestamp("2025-01-01", tz="UTC") + pd.to_timedelta(rows["order"] ** 3, "min")
    rows.loc[[4, 6], ["problem", "skill"]] = "unknown"
    rows.loc[[9], "skill"] = "other~~loops"
    return rows


def follow(live, rows):
    state, chances = live.start(), []
    for _, row in rows.iterrows():
        chances.append(live.chance(state, row))
        state = live.update(state, row)
    return state, pd.DataFrame(chances)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("bkt+forget", {}),
        ("bkt+guess_by=kind+learn_by=language+prior_by=group", {}),
        ("bkt+guess_by=problem+prior_by=first-answer", {}),
        ("bkt+prior_by=group", {"context": 3}),
        ("item-mean", {}),
        ("pfa", {}),
        ("best-lr", {}),
        ("dkt+hidden=8", {"index": "skill"}),
        (f"eckt{SMALL}", {}),
        ("evidence-kt+hidden=8", {}),
        ("evidence-kt+hidden=8", {"index": "skill"}),
        ("evidence-kt+hidden=8", {"context": 3}),
        ("simplekt+width=8", {"index": "skill"}),
    ],
)
def test_live_equals_predict(table, model, options):
    vectors = np.random.default_rng(0).normal(size=(len(table), 5))
    fitted = fit(table, model, features=pktjax.FeatureSettings(**options), vectors=vectors)
    rows, live = one_student(table), Live(fitted)
    expected = pktjax.predict(fitted, rows, vectors=vectors[: len(rows)]).table
    state, found = follow(live, rows.assign(vector=list(vectors[: len(rows)])))
    np.testing.assert_allclose(found["p_correct"], expected["p_correct"], atol=2e-6)
    assert found["unseen"].tolist() == expected["unseen"].tolist()
    assert 0 < found["unseen"].sum() < len(rows)

    # p0 is the one problem of the skill "loops".
    question = {"problem": "p0", "skill": "loops", "group": "x", "kind": "k"}
    chances = live.chances(state, problem="p0", group="x", kind="k")
    listed = chances["p0" if "p0" in chances else "loops"]
    assert listed == pytest.approx(live.chance(state, question).p_correct, abs=2e-6)
    assert chances.nunique() == 3


def test_other_spellings_of_an_attempt_change_nothing(table):
    numbered = table.assign(problem=table["problem"].str[1], assignment=2)
    numbered["skill"] = numbered["skill"].replace("strings", "(no skill)")
    rows = one_student(numbered).drop(columns="order")
    fitted = fit(numbered, "evidence-kt+hidden=8", features=pktjax.FeatureSettings(index="skill"))
    live = Live(fitted, 2)
    other = rows.rename(columns={"time": "Timestamp"}).assign(assignment=2)
    other["skill"] = other["skill"].replace({"lists~~loops": "loops ~~ lists", "(no skill)": None})
    assert other["skill"].hasnans
    state = live.start()
    for row, expected in zip(other.itertuples(), follow(live, rows)[1]["p_correct"], strict=True):
        assert live.chance(state, row).p_correct == expected
        state = live.update(state, row)
    counts = Live(fit(numbered, "best-lr"))
    assert counts.chance(counts.start(), 1) == (counts.chances(counts.start())["1"], False)


def test_without_times_a_tie_is_seen(table):
    fitted, rows = fit(table, "best-lr"), one_student(table)
    tied, apart = (follow(Live(fitted), x)[1] for x in (rows, rows.drop(columns=["time", "order"])))
    assert np.flatnonzero(tied["p_correct"] != apart["p_correct"]).tolist() == [2, 3, 8]


@pytest.mark.parametrize(
    ("model", "constant"),
    [("bkt", True), ("evidence-kt+hidden=8", True), ("simplekt+width=8", False)],
)
def test_a_state_does_not_grow_with_the_history(table, model, constant):
    live, rows = Live(fit(table, model)), one_student(table)
    state, sizes = live.start(), []
    for day in range(3):
        for _, row in rows.assign(time=rows["time"] + pd.Timedelta(days=day)).iterrows():
            state = live.update(state, row)
        sizes.append(sum(np.size(x) for x in jax.tree.leaves(state.memory)))
    assert (len(set(sizes)) == 1) == constant


def test_mastery_is_that_after_the_last_answer(table):
    fitted, rows = fit(table, "bkt"), one_student(table).assign(skill="loops")
    live = Live(fitted)
    expected = pktjax.predict(fitted, rows).table["mastery_after"].iloc[-1]
    assert live.mastery(follow(live, rows)[0]).to_dict() == {"loops": pytest.approx(expected)}


def test_an_update_leaves_the_old_state_as_it_was(table):
    live = Live(fit(table, "bkt"))
    state = live.update(live.start(), {"skill": "loops", "correct": 0})
    before = live.chance(state, "loops")
    after = live.chance(live.update(state, {"Skill": " loops ", "correct": True}), "loops")
    assert live.chance(state, "loops") == before != after


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        ({"correct": 1}, "needs a `problem` or a `skill`"),
        ({"problem": "p0"}, "needs `correct`"),
        ({"problem": "p0", "correct": 2}, "0 or 1"),
        ({"problem": "p0", "correct": "no"}, "is a number, not 'no'"),
        ({"problem": "p0", "score": 1}, "needs `correct`"),
        ({"problem": "p0", "correct": 1, "order": 4}, "4 is before 5"),
        ({"problem": "p0", "correct": 1, "time": "01/02/2024"}, "ISO text"),
        ({"skill": ["a", "b"], "correct": 1}, "is a list"),
        (["p0", 1], "a dictionary or a row"),
        ({"problem": "p0", "correct": 1, "time": "2024-01-01"}, "all of the attempts at one time"),
        ({"problem": "p0", "correct": 1, "assignment": "b"}, "assignment 'a', not 'b'"),
    ],
)
def test_a_bad_attempt_is_refused(table, attempt, message):
    live = Live(fit(table, "item-mean"))
    state = live.update(
        live.start(), {"problem": "p0", "correct": 1, "order": 5, "time": "2024-01-01"}
    )
    with pytest.raises(InputError, match=message):
        live.update(state, attempt)


def test_evidence_that_the_model_was_fitted_on_is_required(table):
    fitted = fit(table, "evidence-kt+hidden=8")
    with pytest.raises(InputError, match="reads an attempt's `score`"):
        Live(fitted).update(Live(fitted).start(), {"problem": "p0", "correct": 1})
    with pytest.raises(InputError, match="from 0 to 1, not 7"):
        Live(fitted).update(Live(fitted).start(), {"problem": "p0", "correct": 1, "score": 7})
    with pytest.raises(InputError, match="no column 'tests', which the model reads"):
        pktjax.predict(fitted, table.drop(columns="tests"))
    # These scores are the shares of tests passed, which stand in for them.
    made = (pktjax.predict(fitted, x).table for x in (table, table.assign(score=np.nan)))
    pd.testing.assert_frame_equal(*made)


def test_a_compile_error_column_is_found_in_any_spelling_and_skills_in_any_order(table):
    log = pktjax.read_log(table.drop(columns="problem").assign(**{"Compile Error": 1}))
    turned = pktjax.read_log(table.drop(columns="problem").replace("lists~~loops", "loops~~lists"))
    assert "compile_error" in log.attempts
    assert log.attempts["problem"].equals(turned.attempts["problem"])


def test_one_of_several_assignments_must_be_named(table):
    fitted = fit(pd.concat([table, table.assign(assignment="b")]), "item-mean")
    with pytest.raises(InputError, match="one of 'a', 'b'"):
        Live(fitted)
    assert list(Live(fitted, "b").chances(Live(fitted, "b").start()).index) == ["p0", "p1", "p2"]
