"""What a saved model remembers of its log, what it checks, and what earlier versions saved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import pktjax
from pktjax.cli import app
from pktjax.estimators import training_log
from tests.examples import course, graded_course

FORMAT_1 = Path(__file__).parent / "format1"
TABLE = course(30).drop(columns=["code", "score", "language"])


def p_correct(fitted, data, **options):
    return pktjax.predict(fitted, data, **options).table["p_correct"].to_numpy()


def reloaded(fitted, folder):
    pktjax.save_model(fitted, folder)
    return pktjax.load_model(folder)


def edit(folder, change):
    description = json.loads((folder / "model.json").read_text())
    change(description)
    (folder / "model.json").write_text(json.dumps(description))


@pytest.mark.parametrize("name", ["dkt", "eckt", "simplekt", "evidence-kt", "bkt", "best-lr"])
def test_format_1_predicts_as_it_did_and_can_be_saved_again(name, tmp_path):
    vectors = FORMAT_1 / "vectors.npy" if name == "eckt" else None
    old, expected = pktjax.load_model(FORMAT_1 / name), pd.read_csv(FORMAT_1 / "expected.csv")
    for fitted in (old, reloaded(old, tmp_path)):
        assert fitted.features.paths.keep == "first"
        made = pktjax.predict(fitted, FORMAT_1 / "log.csv", vectors=vectors).table
        np.testing.assert_allclose(made["p_correct"], expected[name], atol=1e-5)
        assert made["scored_on"].eq("training").all()


def test_settings_and_splits_of_format_1s_time_still_serve():
    log, tuned = FORMAT_1 / "log.csv", json.loads((FORMAT_1 / "settings.json").read_text())
    for name in tuned:
        (training,) = pktjax.fit(log, name, tuned=tuned, pool=True).run["trainings"]
        assert training.get("penalty") == tuned[name]["all"].get("penalty")
    assert training["learning_rate"] == tuned[name]["all"]["learning_rate"]
    made = pktjax.compare(log, "item-mean", pool=True, splits=FORMAT_1 / "splits.csv").splits
    pd.testing.assert_frame_equal(made, pd.read_csv(FORMAT_1 / "splits.csv", dtype="str"))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("best-lr", lambda x: x["assignments"].pop("a")),
        ("best-lr", lambda x: x["assignments"]["a"]["skills"].pop()),
        ("dkt", lambda x: x["assignments"]["all"]["items"].pop(0)),
        ("bkt", lambda x: x["assignments"]["a"]["skills"]["skill"].pop(0)),
    ],
)
def test_a_description_that_lost_an_entry_is_refused_in_either_format(name, change, tmp_path):
    shutil.copytree(FORMAT_1 / name, tmp_path / "old")
    reloaded(pktjax.load_model(tmp_path / "old"), tmp_path / "new")
    for folder, message in (("old", "not a whole saved model"), ("new", "changed after")):
        edit(tmp_path / folder, change)
        with pytest.raises(pktjax.InputError, match=message):
            pktjax.load_model(tmp_path / folder)


SHUFFLED = np.random.default_rng(0).permutation
READINGS = {
    "correct": ({"first_try": 1 - TABLE["correct"]}, {"columns": {"correct": "first_try"}}),
    "order": ({"turn": SHUFFLED(len(TABLE))}, {"columns": {"order": "turn"}}),
    "skill": ({"skill": "k", "topic": TABLE["problem"]}, {"columns": {"skill": "topic"}}),
    "ties": ({}, {"trust_ties": True}),
}


@pytest.mark.parametrize(("columns", "options"), READINGS.values(), ids=READINGS)
def test_predict_reads_a_log_as_the_training_log_was_read(columns, options, tmp_path):
    table = TABLE.assign(**columns)
    log = pktjax.read_log(table, **options)
    fitted = reloaded(pktjax.fit(log, "best-lr"), tmp_path)
    expected = p_correct(fitted, log)
    np.testing.assert_array_equal(p_correct(fitted, table), expected)
    assert not np.allclose(
        p_correct(fitted._replace(reading={}), table, allow_unseen=True), expected
    )
    with pytest.raises(pktjax.InputError, match="was read without"):
        pktjax.predict(fitted, pktjax.read_log(table))


def test_a_file_with_plain_names_needs_no_map_unless_the_outcome_was_mapped():
    theirs = TABLE.rename(columns={"student": "Pupil", "correct": "won"})
    named = pktjax.fit(
        theirs.assign(correct=theirs.pop("won")), "pfa", reading={"columns": {"student": "Pupil"}}
    )
    assert len(p_correct(named, TABLE)) == len(TABLE)
    won = pktjax.fit(
        TABLE.assign(won=TABLE["correct"]), "pfa", reading={"columns": {"correct": "won"}}
    )
    with pytest.raises(pktjax.InputError, match="as the training log was, with columns"):
        pktjax.predict(won, TABLE)
    assert len(p_correct(won, TABLE, reading={"columns": {"correct": "correct"}})) == len(TABLE)


def test_the_commands_hand_on_the_full_mark_and_the_context(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.drop(columns="correct").assign(score=TABLE["correct"] * 9 + 1).to_csv(
        "log.csv", index=False
    )
    for command in (
        "compare log.csv --models pfa --full-mark 10 --context 2 --out results",
        "fit log.csv --model pfa --settings results --out model",
        "predict model log.csv --out made.csv",
    ):
        assert CliRunner().invoke(app, command.split(), catch_exceptions=False).exit_code == 0
    fitted = pktjax.load_model("model")
    assert fitted.features.context == 2
    assert pd.read_csv("made.csv")["correct"].equals(TABLE["correct"])
    live = pktjax.Live(fitted)
    chances = [
        live.chance(live.update(live.start(), {"problem": "p0", **outcome}), "p0")
        for outcome in ({"score": 10}, {"correct": 1}, {"score": 1}, {"correct": 0})
    ]
    assert chances[0] == chances[1] != chances[2] == chances[3]


def test_live_takes_the_mapped_outcome_and_finds_a_problems_skill(tmp_path):
    table = graded_course(30).drop(columns=["score", "tests"])
    table = table.assign(first_try=table["correct"], correct=1)
    for number, name in enumerate(["best-lr", "bkt"]):
        fitted = pktjax.fit(table, name, reading={"columns": {"correct": "first_try"}})
        live = pktjax.Live(fitted := reloaded(fitted, tmp_path / str(number)))
        live.unidentified = frozenset()
        whole, bare, right = (
            live.chance(live.update(live.start(), {"problem": "p0", **cells}), "p1")
            for cells in (
                {"skill": "loops", "correct": 0},
                {"first_try": 0, "correct": 1},
                {"correct": 1},
            )
        )
        assert whole == bare != right
        np.testing.assert_array_equal(
            p_correct(fitted, table.drop(columns="skill")), p_correct(fitted, table)
        )


SPELLED = {
    "1 is wrong": (TABLE.assign(correct=TABLE["correct"] + 1), {"right": [2]}),
    "0 is right": (TABLE.assign(correct=1 - TABLE["correct"]), {"right": [0]}),
    "the score was chosen": (
        TABLE.assign(score=TABLE["correct"], correct=1 - TABLE["correct"]),
        {"columns": {"score": "score"}},
    ),
    "usual names": (TABLE.rename(columns={"problem": "item_id", "order": "order_id"}), {}),
}


@pytest.mark.parametrize("how", SPELLED)
def test_live_and_the_plots_read_a_row_as_predict_does(how):
    table, reading = SPELLED[how]
    fitted = pktjax.fit(table, "best-lr", reading=reading)
    live, predictions = pktjax.Live(fitted), pktjax.predict(fitted, table)
    for _, rows in table.loc[TABLE.sort_values("order").index].groupby("student"):
        state = live.start()
        for place, row in rows.iterrows():
            expected = predictions.table["p_correct"][place]
            assert live.chance(state, row).p_correct == pytest.approx(expected)
            state = live.update(state, row)
    drawn = pktjax.mastery_table(predictions, table, rows["student"].iloc[0])
    assert drawn.sort_values("row")["correct"].tolist() == [*TABLE["correct"][sorted(rows.index)]]


def test_an_audit_reads_a_log_as_the_training_log_was_read():
    table, reading = SPELLED["1 is wrong"]
    assert pktjax.audit(pktjax.fit(table, "pfa", reading=reading), table, longest=4).causal


def test_a_pooled_models_training_rows_are_marked_in_one_assignment():
    table, others = (
        x.assign(assignment=np.where(x["order"] % 2, "odd", "even"))
        for x in (TABLE, course(30, seed=1)[TABLE.columns])
    )
    fitted = pktjax.fit(table, "item-mean", pool=True)
    assert pktjax.predict(fitted, table, assignments="odd").table["scored_on"].notna().all()
    assert "scored_on" not in pktjax.predict(fitted, others, assignments="odd").table


def test_live_warns_of_an_unidentified_fit():
    table = pd.DataFrame({"student": [*"abcd"] * 3, "skill": "easy", "correct": 1})
    live = pktjax.Live(pktjax.fit(table, "bkt"))
    assert live.unidentified == {"easy"}
    with pytest.warns(UserWarning, match="not identified for 'easy'"):
        live.chance(live.start(), "easy")


def test_training_rows_are_marked_under_any_names_and_in_a_grown_log(tmp_path):
    early = TABLE[TABLE["order"] <= 8]
    fitted = reloaded(pktjax.fit(early, "best-lr"), tmp_path / "model")
    others = course(30, seed=1)[TABLE.columns].assign(student="new " + pd.col("student"))
    grown = pd.concat([TABLE.assign(student="renamed " + TABLE["student"]), others])
    marked = pktjax.predict(fitted, grown).table["scored_on"].eq("training")
    assert marked[: len(TABLE)].equals(TABLE["order"] <= 8)
    assert marked[len(TABLE) :].mean() < 0.05
    assert "scored_on" not in pktjax.predict(fitted, others).table

    pktjax.save_predictions(pktjax.predict(fitted, early), tmp_path / "own.csv")
    evaluation = pktjax.evaluate(tmp_path / "own.csv")
    assert "100% of the predictions" in evaluation.statistics.verdict.cautions[0]
    assert set(evaluation.metrics["scored_on"]) == {"training"}


def test_one_long_training_history_is_marked_among_many_new_students():
    answers = np.random.default_rng(0).integers(2, size=(300, 40))
    table = pd.DataFrame(answers).stack().rename_axis(["student", "order"])
    table = table.reset_index(name="correct").assign(problem="p")
    fitted = pktjax.fit(table[table["student"] < 30], "item-mean")
    made = pktjax.predict(fitted, table[table["student"] >= 29]).table
    assert made["scored_on"].eq("training").equals(made["student"] == "29")


def test_live_refuses_a_copy_that_the_training_log_would_have_merged():
    row = {"problem": "p0", "correct": 1, "order": 1}
    live = pktjax.Live(pktjax.fit(TABLE, "pfa", reading={"repeats": "merge"}))
    state = live.update(live.update(live.start(), row), row | {"correct": 0})
    with pytest.raises(pktjax.InputError, match="give each attempt once"):
        live.update(state, row)


def test_a_saved_model_does_not_depend_on_the_students_names(tmp_path):
    untied = TABLE.drop_duplicates(["student", "order"])
    for name, table in {"a": untied, "b": untied.assign(student=untied["student"] + "x")}.items():
        pktjax.save_model(pktjax.fit(table, "bkt"), tmp_path / name)
    for file in ("model.json", "model.safetensors"):
        assert (tmp_path / "a" / file).read_bytes() == (tmp_path / "b" / file).read_bytes()


@pytest.mark.parametrize("name", ["bkt", "best-lr", "dkt+hidden=4"])
def test_an_unanswered_row_is_predicted_and_is_no_evidence(name, tmp_path):
    fitted, table = pktjax.fit(TABLE, name, epochs=1), course(3, seed=2)[TABLE.columns]
    is_open = table.index % 3 == 0
    result = pktjax.predict(fitted, table.assign(correct=table["correct"].mask(is_open)))
    made = result.table
    assert made[["row", "student"]].to_numpy().tolist() == [*map(list, enumerate(table["student"]))]
    assert made["correct"].isna().tolist() == list(is_open)
    np.testing.assert_allclose(
        made["p_correct"][~is_open], p_correct(fitted, table[~is_open]), atol=1e-6
    )
    for row in table.index[is_open]:
        alone = p_correct(fitted, pd.concat([table[~is_open], table.loc[[row]]]))[-1]
        assert made["p_correct"][row] == pytest.approx(alone, abs=1e-6)
    pktjax.save_predictions(result, tmp_path / "made.csv")
    assert pktjax.evaluate(tmp_path / "made.csv").metrics["attempts"].item() == (~is_open).sum()


def test_a_log_that_is_nearly_all_unseen_is_refused_with_an_example_from_each_side():
    fitted, other = pktjax.fit(TABLE, "best-lr"), TABLE.assign(problem=TABLE["problem"] + ".c")
    with pytest.raises(pktjax.InputError, match=r"such as 'p\d\.c'.*such as 'p0'.*--allow-unseen"):
        pktjax.predict(fitted, other)
    assert pktjax.predict(fitted, other, allow_unseen=True).table["unseen"].all()


def test_a_log_whose_problems_have_other_skills_is_refused():
    table = TABLE.assign(skill=TABLE["problem"].str[1])
    with pytest.raises(pktjax.InputError, match=r"'p\d' has '\d', and had '\d'"):
        pktjax.predict(
            pktjax.fit(table, "bkt"), table.assign(skill=(table["skill"].astype(int) + 1) % 3)
        )


def test_fit_leaves_out_the_test_students_of_a_published_split():
    is_test = TABLE["student"] < "s2"
    fitted = pktjax.fit(pktjax.read_log(TABLE[~is_test], test=TABLE[is_test]), "pfa")
    np.testing.assert_allclose(
        p_correct(fitted, TABLE), p_correct(pktjax.fit(TABLE[~is_test], "pfa"), TABLE)
    )


def test_position_gives_the_mastery_now_in_a_newest_first_file():
    fitted = pktjax.fit(TABLE, "bkt")
    rows = pd.DataFrame({"order": [3, 2, 1], "correct": [1, 1, 0]})
    rows = rows.assign(student="s", problem="p0", assignment="a")
    backwards, forwards = (pktjax.predict(fitted, x).table for x in (rows, rows[::-1]))
    assert list(backwards["position"]) == [2, 1, 0]
    assert backwards["mastery_after"][0] == forwards["mastery_after"].iloc[-1]


def test_digests_do_not_depend_on_the_rows_taken_at_once(monkeypatch):
    table = pktjax.read_log(course(14)).attempts
    whole = training_log.digests_of(table).histories
    monkeypatch.setattr(training_log, "_ROWS_AT_ONCE", 7)
    assert training_log.digests_of(table).histories.tolist() == whole.tolist()
    assert len(whole) == 14
