"""An option means the same in `predict`, `forecast`, `mastery` and `Live`, and beside others."""

import numpy as np
import pandas as pd
import pytest

import pktjax
from tests.estimators.test_own_settings import MayReadHints
from tests.examples import course
from tests.test_cli import run as run


def log_of(students, seed):
    """Two assignments with their own problems. Skill k2 is in the second alone."""
    table = course(students, seed, ("a", "b")).drop(columns=["score", "language"])
    problem = table["assignment"] + table["problem"]
    skills = {"ap0": "k0", "ap1": "k0~~k1", "ap2": "k1", "bp0": "k0", "bp1": "k1", "bp2": "k2"}
    table = table.assign(problem=problem, skill=problem.map(skills))
    return table.drop_duplicates(["student", "order"]).sort_values("order", ignore_index=True)


TABLE, NEW = log_of(40, 0).drop(columns="code"), log_of(6, 1).drop(columns="code")


def test_choosing_an_assignment_of_a_pooled_model_keeps_the_history_from_the_others():
    fitted, in_b = pktjax.fit(TABLE, "bkt", pool=True), NEW["assignment"] == "b"
    whole, chosen = (pktjax.predict(fitted, NEW, assignments=x).table for x in (None, "b"))
    pd.testing.assert_frame_equal(chosen, whole[in_b].reset_index(drop=True))
    assert not np.allclose(
        chosen["p_correct"], pktjax.predict(fitted, NEW[in_b]).table["p_correct"]
    )

    whole, chosen = (
        pktjax.mastery(fitted, NEW, assignments=x, replicates=39).table for x in (None, "a")
    )
    assert set(chosen["skill"]) == {"k0", "k1"}
    both = chosen.merge(whole, on=["student", "skill"])
    np.testing.assert_allclose(both["mastery_x"], both["mastery_y"])


@pytest.mark.parametrize("model", ["bkt", "best-lr"])
def test_live_reads_only_the_skills_that_the_model_was_fitted_on(model):
    fitted, rows = pktjax.fit(TABLE, model, pool=True, skills="k0"), NEW.query("student == 's0'")
    live, given = pktjax.Live(fitted), []
    state, live.unidentified = live.start(), frozenset()
    for _, row in rows.iterrows():
        if "k0" in row["skill"]:
            given.append(live.chance(state, row).p_correct)
        state = live.update(state, row)
    assert 1 < len(given) < len(rows)
    np.testing.assert_allclose(given, pktjax.predict(fitted, rows).table["p_correct"])
    with pytest.raises(pktjax.InputError, match="not on 'k2'"):
        live.chance(state, {"problem": "bp2", "skill": "k2"})


def test_a_pooled_model_takes_a_missing_assignment_from_training():
    fitted, rows = pktjax.fit(TABLE, "boosted+trees=30", pool=True), NEW.query("student == 's0'")
    named, bare = (pktjax.predict(fitted, x).table for x in (rows, rows.drop(columns="assignment")))
    pd.testing.assert_frame_equal(bare, named)
    live = pktjax.Live(fitted)
    state = live.start()
    for _, row in rows.drop(columns="assignment").iterrows():
        state = live.update(state, row)
    forecasts = pktjax.forecast(fitted, rows).table.set_index("problem")["p_correct"]
    np.testing.assert_allclose(live.chances(state)[forecasts.index], forecasts)


def test_a_model_of_a_part_of_a_log_takes_the_whole_log():
    of_a_skill = pktjax.fit(TABLE, "pfa", skills="k2")
    assert len(pktjax.predict(of_a_skill, TABLE).table) == TABLE["skill"].eq("k2").sum()
    of_a = pktjax.fit(TABLE, "best-lr", assignments="a")
    alone = pktjax.forecast(of_a, NEW.query("assignment == 'a'")).table
    pd.testing.assert_frame_equal(pktjax.forecast(of_a, NEW, assignments="a").table, alone)


def test_the_rows_that_are_asked_for_decide_whether_a_pooled_model_refuses():
    with pytest.raises(pktjax.InputError, match="never saw"):
        pktjax.predict(pktjax.fit(TABLE, "irt", pool=True, assignments="a"), NEW, assignments="b")
    with pytest.raises(pktjax.InputError, match="none of the model's chosen skills"):
        pktjax.predict(pktjax.fit(TABLE, "irt", pool=True, skills="k2"), NEW, assignments="a")


def test_a_forecast_needs_nothing_of_the_rows_that_its_model_does_not_read():
    table = TABLE.assign(hints=np.where(TABLE["skill"] == "k2", 1, np.nan))
    fitted = pktjax.fit(table, MayReadHints(hints=True), skills="k2")
    assert pktjax.forecast(fitted, table).table["student"].nunique() == 40
    only_a = NEW.query("assignment == 'a'")
    made = pktjax.forecast(pktjax.fit(TABLE, "irt", assignments="b"), only_a, assignments="b").table
    assert (len(made), made["seen"].max()) == (6 * 3, 0)


def test_a_student_with_nothing_to_read_is_forecast_too():
    fitted = pktjax.fit(TABLE, "best-lr", pool=True, skills="k0")
    others = NEW.head(2).assign(student=["new", "other"], correct=[np.nan, 1], skill=["k0", "k1"])
    made = pktjax.forecast(fitted, pd.concat([NEW, others])).table.query("seen == 0")
    first = pktjax.Live(fitted).chances(pktjax.Live(fitted).start())
    assert {"new", "other"} <= set(made["student"])
    np.testing.assert_allclose(made["p_correct"], first[made["problem"]])


def test_an_ensemble_forecasts_its_validation_students_from_their_first_attempts_alone():
    models = {"alone": "best-lr+penalty=1", "ensemble": "ensemble+members=best-lr"}

    def p_correct(**options):
        made = pktjax.compare(TABLE, models, pool=True, validation_only=True, **options).predictions
        return made.pivot(index="row", columns="model", values="p_correct")

    forecasts = p_correct(forecast_after=1)
    np.testing.assert_allclose(forecasts["ensemble"], forecasts["alone"])
    assert not np.allclose(forecasts["ensemble"], p_correct()["ensemble"][forecasts.index])


def test_evaluate_says_which_predictions_are_forecasts(tmp_path):
    numbered = TABLE.assign(assignment=TABLE["assignment"].map({"a": 1, "b": 2}))
    forecasts = pktjax.compare(numbered, "pfa", pool=True, forecast_assignment=2)
    pktjax.save_comparison(forecasts, tmp_path)
    said = "forecast first attempts at new problems, from a student's attempts before 2."
    assert (
        f"These {said}" in pktjax.evaluate(tmp_path / "predictions.csv").statistics.verdict.cautions
    )
    usual = pktjax.compare(numbered, "pfa", pool=True).predictions
    both = pktjax.evaluate({"ahead": tmp_path / "predictions.csv", "next": usual})
    assert f"Those of ahead {said}" in both.statistics.verdict.cautions
    with pytest.raises(pktjax.InputError, match="Nobody tries a new problem after their first 99"):
        pktjax.compare(TABLE, "pfa", forecast_after=99)


def test_a_number_splits_by_time_in_the_unit_that_the_log_has():
    def tested(scale):
        table = TABLE.assign(time=(1_700_000_000 + 60 * TABLE["order"]) * scale)
        options = {"protocol": "time", "split_at": 1_700_000_600 * scale, "pool": True}
        return sorted(pktjax.compare(table, "item-mean", **options).predictions["row"])

    assert tested(1) == tested(1000) == list(TABLE.index[TABLE["order"] >= 10])


def test_an_assignment_that_the_test_file_lacks_is_left_out():
    test = NEW.query("assignment == 'a'").assign(student=lambda x: "new " + x["student"])
    found = pktjax.compare(TABLE, "item-mean", test=test)
    assert list(found.metrics["assignment"]) == ["a"]
    assert "none of its students are test students" in " ".join(found.run["notes"])


def test_a_start_that_fits_no_assignment_is_refused():
    with pytest.raises(pktjax.InputError, match="has fits for a, b, and so none"):
        pktjax.fit(TABLE, "bkt", pool=True, start=pktjax.fit(TABLE, "bkt"))


def test_an_ensembles_name_binds_a_grid_and_gives_way_to_fits_options():
    name, grid = "ensemble+members=irt/pfa+penalty=9", {"pfa.penalty": 50}
    assert pktjax.compare(TABLE, name, grid=grid).settings[name]["a"]["pfa.penalty"] == 9
    fitted = pktjax.fit(
        TABLE, "ensemble+members=dkt+hidden=2+dkt.max_epochs=1", epochs=2, pool=True
    )
    assert fitted.estimator.hyperparameters()["dkt.max_epochs"] == 2


def test_an_option_of_fit_replaces_the_comparisons_even_with_its_default(run):
    log_of(12, 0).to_csv("log.csv", index=False)
    assert run("compare log.csv --models pfa --max-paths 7 --keep-paths first --out c")[0] == 0
    assert run("fit log.csv --model pfa --settings c --max-paths 100 --out m")[0] == 0
    paths = pktjax.load_model("m").features.paths
    assert (paths.max_paths, paths.keep) == (100, "first")
