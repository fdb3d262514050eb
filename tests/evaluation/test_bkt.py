"""BKT through `fit`, `predict`, `compare` and `cross_validate`."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import pktjax
from pktjax import BKT, InputError
from pktjax.cli import app
from pktjax.evaluation.splits import Protocol
from tests.bkt import oracle
from tests.bkt.oracle import NAMES
from tests.examples import course

ODD_NAMES = """student,skill,order,correct
007,C++,1,0
007,C++,2,1
007,f(x),3,1
7,C++,1,1
7,a[,2,0
7,a[,3,1
NA,f(x),1,0
NA,f(x),2,1
NA,=1+1,3,1
Zoë,=1+1,1,0
Zoë,a[,2,1
Zoë,C++,3,1
"""
DEGENERATE = """student,skill,order,correct
a,never,1,0
a,never,2,0
b,never,1,0
b,never,2,0
a,always,3,1
a,always,4,1
b,always,3,1
a,once,5,1
b,once,4,0
c,once,1,1
"""


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def log():
    return oracle.small_log(students=40)


def test_odd_names_stay_apart_and_an_unseen_skill_gets_the_pooled_parameters(tmp_path):
    (tmp_path / "odd.csv").write_text(ODD_NAMES, encoding="utf-8")
    (tmp_path / "new.csv").write_text("student,skill,correct\nn,C++,1\nn,rec,0\nn,rec,1\n")
    run("fit", tmp_path / "odd.csv", "--model", "bkt", "--out", tmp_path / "model")
    saved = pd.read_csv(tmp_path / "model" / "parameters.csv")
    assert saved["skill"].tolist() == ["'=1+1", "C++", "a[", "f(x)"]
    assert saved["students"].tolist() == [2, 3, 2, 2]

    said = run("predict", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "p.csv")
    predicted = pd.read_csv(tmp_path / "p.csv")
    assert "2 of 3 attempts" in said
    assert predicted["unseen"].tolist() == [False, True, True]
    pooled = np.average(saved[NAMES], axis=0, weights=saved["answers"])
    np.testing.assert_allclose(predicted["p_correct"][1:], oracle.p_correct(pooled, [0, 1]))
    assert predicted["mastery_after"][1] == pytest.approx(predicted["mastery_before"][2])


@pytest.mark.parametrize("model", ["bkt", "bkt+forget", "bkt+forget+guess=0:1+slip=0:1"])
def test_degenerate_skills_are_finite_flagged_and_never_reward_a_wrong_answer(model):
    fitted = pktjax.fit(table(DEGENERATE), model)
    skills = fitted.parameters
    assert np.isfinite(skills[[*NAMES, "log_likelihood"]]).all(axis=None)
    assert not skills["identified"].any()
    assert "3 are not identified" in fitted.run["notes"][-1]
    probe = [(f"{x}{answer}", x, answer) for x in skills["skill"] for answer in (0, 1)]
    probed = pktjax.predict(fitted, pd.DataFrame(probe, columns=["student", "skill", "correct"]))
    after_wrong, after_right = probed.table["mastery_after"].to_numpy().reshape(-1, 2).T
    assert (after_wrong <= after_right + 1e-12).all()


def test_an_auc_over_one_class_is_undefined():
    scores = pktjax.cross_validate(table(DEGENERATE), folds=3).skill_metrics.set_index("skill")
    assert scores["auc"].isna().to_dict() == {"always": True, "never": True, "once": False}


def test_an_answer_stored_once_for_each_skill_is_no_evidence_for_itself():
    def predict(first):
        rows = [
            (10, "p1", first, 1),
            (11, "p2", 0, 1),
            (10, "p1", first, 2),
            *[(12, "p3", 1, 2)] * 2,
        ]
        log = pd.DataFrame(rows, columns=["order_id", "problem_id", "correct", "skill_id"])
        return pktjax.predict(fitted, log.assign(user_id="u", original=1)).table["p_correct"]

    known = pd.DataFrame({"student": "s", "skill": ["1", "2"], "correct": 1})
    fitted = pktjax.fit(known, "bkt+prior=0.4+learn=0.1+guess=0.2+slip=0.1")
    assert (predict(1) > predict(0)).tolist() == [False, True, True]
    assert predict(1)[0] == predict(0)[0]


def test_a_saved_model_with_classes_predicts_the_same(log, tmp_path):
    given = log.copy()
    model = BKT(guess_by="template", prior_by="school", by_skill={"a": {"slip": (0.1, 0.2)}})
    fitted = pktjax.fit(log, model, forget=True)
    pktjax.save_model(fitted, tmp_path)
    loaded = pktjax.load_model(tmp_path)
    assert loaded.name.startswith('bkt+guess_by=template+prior_by=school+by_skill={"a"')
    pd.testing.assert_frame_equal(loaded.parameters, fitted.parameters, check_exact=True)
    assert pktjax.predict(loaded, log).table.equals(pktjax.predict(fitted, log).table)
    assert len(pd.read_csv(tmp_path / "class_parameters.csv")) == 3 * 3 * 2
    assert fitted.parameters["forget"].gt(0).all()
    assert log.equals(given)
    pktjax.save_model(pktjax.fit(log, "bkt"), tmp_path, overwrite=True)
    assert not (tmp_path / "class_parameters.csv").exists()
    with pytest.raises(InputError, match="DKT has no setting 'forget'"):
        pktjax.fit(log, "dkt", forget=True)


def test_columns_named_group_and_item_are_the_users(log):
    renamed = log.rename(columns={"school": "group", "template": "Item"})
    classes = pktjax.fit(renamed, "bkt+guess_by=item+prior_by=group").class_parameters
    assert classes.groupby("parameter")["class"].agg(set).tolist() == [{"0", "1"}] * 3


def test_limits_for_a_skill_are_checked_against_the_whole_log(log):
    apart = log.assign(assignment=log["skill"])
    fitted = pktjax.fit(apart, BKT(by_skill={"b": {"slip": np.float32(0.25)}}, starts=np.int64(4)))
    assert (fitted.parameters["slip"] == 0.25).tolist() == [False, True, False]
    with pytest.raises(InputError, match="has no skill 'z'"):
        pktjax.fit(apart, BKT(by_skill={"z": {"slip": 0.1}}))


def test_compare_uses_the_networks_splits_and_chooses_on_fold_0(log, tmp_path):
    comparison = pktjax.compare(log, "bkt", grid={"shrinkage": [0, 30]})
    splits = Protocol("holdout", pktjax.Seeds()).split(None, "a", pktjax.read_log(log).attempts)[0]
    assert comparison.splits.set_index("student")["split"].equals(splits)
    grid = comparison.trainings.query("fold == 0")
    assert (
        grid["chosen"].tolist() == (grid["validation_auc"] == grid["validation_auc"].max()).tolist()
    )

    aucs, split = [], log["student"].map(splits)
    for fold in (0, 3):
        fitted = pktjax.fit(log[~split.isin(["test", str(fold)])], "bkt", tuned=comparison.settings)
        alone = pktjax.predict(fitted, log[split == "test"]).table
        own = comparison.predictions.query(f"fold == {fold}")
        columns = ["p_correct", "mastery_before", "mastery_after"]
        np.testing.assert_allclose(own[columns], alone[columns], atol=1e-7)
    for _, own in comparison.predictions.groupby("fold"):
        aucs.append(roc_auc_score(own["correct"], own["p_correct"]))
    assert comparison.metrics["auc"][0] == pytest.approx(np.mean(aucs))
    pktjax.save_comparison(comparison, tmp_path)
    assert len(pd.read_csv(tmp_path / "parameters.csv")) == 5 * 3


def test_compare_claims_only_the_flaws_that_touch_bkt(log):
    flaws = ["left-padding", "last-epoch", "last-window"]
    comparison = pktjax.compare(log, "bkt", grid="fixed", flaws=flaws, window=4)
    assert comparison.run["flaws"] == ["last-window"]
    assert comparison.predictions.groupby("student").size().max() <= 4


def test_cross_validation_predicts_each_student_from_the_others(log):
    result = pktjax.cross_validate(log, folds=5)
    held = result.predictions["fold"] == 2
    assert set(log["student"][held]).isdisjoint(log["student"][~held])
    alone = pktjax.predict(pktjax.fit(log[~held], "bkt"), log[held]).table["p_correct"]
    np.testing.assert_allclose(result.predictions["p_correct"][held], alone, atol=1e-7)
    expected = roc_auc_score(log["correct"], result.predictions["p_correct"])
    assert result.metrics["auc"][0] == pytest.approx(expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_one_very_long_history_among_thousands_of_single_answers():
    script = """
import json, re, numpy as np, pandas as pd, pktjax
rng = np.random.default_rng(0)
student = ["long"] * 200_000 + [*map(str, range(5000))]
log = pd.DataFrame({"student": student, "skill": "k", "correct": rng.random(205_000) < 0.7})
fitted = pktjax.fit(log, "bkt+max_iterations=50")
predicted = pktjax.predict(fitted, log).table
print(json.dumps([
    predicted["p_correct"].mean(), predicted.isna().sum().sum().item(), len(predicted),
    fitted.parameters["log_likelihood"][0],
    int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]),
]))
"""
    output = subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.PIPE)
    mean, missing, rows, log_likelihood, memory = json.loads(output.stdout)
    assert (mean, missing, rows) == (pytest.approx(0.7, abs=0.01), 0, 205_000)
    entropy = -(0.7 * np.log(0.7) + 0.3 * np.log(0.3))
    assert log_likelihood == pytest.approx(-205_000 * entropy, rel=0.01)
    assert memory * 1024 < 1.5e9


def test_published_aucs_on_piechs_split(real_data):
    train, test = (
        pktjax.read_log(real_data / f"piech2015/builder_{x}.csv") for x in ("train", "test")
    )
    for model, least in (("bkt", 0.73), ("bkt+forget", 0.81)):
        predicted = pktjax.predict(pktjax.fit(train, model), test).table
        assert least < roc_auc_score(predicted["correct"], predicted["p_correct"]) < least + 0.04


def test_a_grid_file_takes_bounds_as_pairs(tmp_path):
    (tmp_path / "grid.toml").write_text("guess = [[0, 0.3], [0, 0.4]]\nslip = [[0, 0.2], 0.1]")
    tried = pktjax.compare(course(), "bkt", grid=tmp_path / "grid.toml").trainings
    assert (set(tried["guess"]), set(tried["slip"])) == ({"0:0.3", "0:0.4"}, {"0:0.2", 0.1})
