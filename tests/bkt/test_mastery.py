"""`mastery`, its page and its command, and the filter for skills."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pktjax
from experiments.mastery_coverage import TRUTH, coverage, simulate
from pktjax import InputError
from pktjax.cli import main
from pktjax.estimators.bkt import standing
from pktjax.report.mastery_page import page_of
from tests.bkt import oracle

FORMAT_1 = Path(__file__).parents[1] / "estimators/format1"
LOG = oracle.small_log()
KEYS = ["student", "skill"]


def mastery(fitted, log=LOG, **options):
    return pktjax.mastery(fitted, log, replicates=39, **options)


def widths(found):
    return found.table["mastery_high"] - found.table["mastery_low"]


@pytest.fixture(scope="module")
def fitted():
    return pktjax.fit(LOG, "bkt")


@pytest.mark.parametrize(
    ("model", "context"),
    [
        ("bkt", None),
        ("bkt+forget", 3),
        ("bkt+prior_by=first-answer+guess_by=template+pairs", None),
        ("bkt+prior_by=school+learn_by=hinted+slip=0.1", None),
    ],
)
def test_mastery_and_each_draw_follow_predict(model, context, monkeypatch):
    fitted = pktjax.fit(LOG, model, features=pktjax.FeatureSettings(context=context))
    pairs = pktjax.predict(fitted, LOG).table.sort_values("position").groupby(KEYS)
    last = pairs["mastery_after"].last()
    for log, source in ((LOG, "training log"), (LOG[LOG["student"] == "s3"], "stand-in")):
        found = mastery(fitted, log)
        table = found.table.set_index(KEYS)
        assert source in found.run["settings"]["resampled"]["all"]
        np.testing.assert_allclose(table["mastery"], last[table.index])
        assert table["attempts"].equals(pairs.size()[table.index])
        assert table["mastery"].between(table["mastery_low"], table["mastery_high"]).all()
        assert widths(found).mean() > 0.1

    # With every draw at the fit, and sequences cut across pieces, the intervals close.
    fit = fitted.predictors["all"].fit
    monkeypatch.setattr(standing, "_AT_ONCE", 64)
    draws = fit.values[:, None].repeat(40, axis=1)
    table, _ = standing.standing_of(fit, pktjax.read_log(LOG).attempts, context, draws)
    np.testing.assert_allclose(table["mastery_low"], table["mastery_high"])


def test_intervals_hold_the_truth_and_owe_their_width_to_the_training_log():
    rng = np.random.default_rng(1)
    truth = pd.DataFrame({x: rng.uniform(*ends, 20) for x, ends in TRUTH.items()}).rename(str)
    training, new = (simulate(truth, x, "varied", rng) for x in (500, 2))
    fitted = pktjax.fit(training.drop(columns="true_mastery"), "bkt")
    real, stand_in = (coverage(fitted, log, truth) for log in (training, new))
    assert "stand-in" in stand_in["resampled"] != real["resampled"]
    for found in (real, stand_in):
        assert min(found["mastery"], np.mean([found[x] for x in TRUTH])) > 0.75  # of 20 trials
        assert 0.03 < found["width"] < 0.13
    others = truth.set_axis(truth.index[::-1])
    assert coverage(fitted, new, others)["prior"] < 0.5


def test_thin_and_unseen_skills_are_flagged_and_wide_even_without_a_prior():
    thin = pd.DataFrame({"student": [*"aabb"], "skill": "easy", "correct": 1})
    fitted = pktjax.fit(thin, "bkt+pseudo_counts=0")
    found = mastery(fitted, pd.DataFrame({"student": "c", "skill": ["easy", "new"], "correct": 0}))
    assert found.table["unseen"].tolist() == [False, True]
    assert not found.table["identified"].any()
    assert (widths(found) > 0.5).all()


def test_a_model_of_format_1_gets_intervals():
    found = mastery(pktjax.load_model(FORMAT_1 / "bkt"), FORMAT_1 / "log.csv")
    assert widths(found).mean() > 0.05
    assert (found.class_parameters["value_high"] > found.class_parameters["value_low"]).any()


def test_stuck_is_three_wrong_in_a_row_and_a_row_with_no_answer_is_no_attempt(fitted):
    answers = {"stuck": [0, 0, 0], "two": [0, 1, 0, 0], "done": [0, 0, 0, 1, None]}
    rows = [(name, "a", x) for name, own in answers.items() for x in own]
    found = mastery(fitted, pd.DataFrame(rows, columns=[*KEYS, "correct"]))
    shown = found.table[["student", "attempts", "right", "wrong_in_a_row", "stuck"]]
    expected = [["done", 4, 1, 0, False], ["stuck", 3, 0, 3, True], ["two", 4, 1, 2, False]]
    assert shown.to_numpy().tolist() == expected
    assert found.skills.loc[0, ["students", "stuck", "ever_right"]].tolist() == [3, 1, 2 / 3]


def test_what_predict_refuses_and_other_models_are_refused(fitted):
    with pytest.raises(InputError, match="pktjax forecast"):
        mastery(pktjax.fit(LOG, "item-mean"))
    with pytest.raises(InputError, match="--allow-unseen"):
        mastery(fitted, LOG.assign(skill="z"))
    with pytest.raises(InputError, match="--replicates"):
        pktjax.mastery(fitted, LOG, replicates=5)


def test_skills_are_chosen_by_their_whole_names(tmp_path):
    log = LOG.assign(skill=LOG["skill"].map({"a": "c++ (.*)", "b": "c++ (.*)~~b", "c": "c"}))
    whole, chosen = (pktjax.fit(log, "bkt", skills=x) for x in (None, "c++ (.*)"))
    expected = whole.parameters[whole.parameters["skill"] == "c++ (.*)"].reset_index(drop=True)
    pd.testing.assert_frame_equal(chosen.parameters, expected)
    pktjax.save_model(chosen, tmp_path)
    predicted = pktjax.predict(pktjax.load_model(tmp_path), log).table
    assert len(predicted) == (LOG["skill"] != "c").sum() == predicted["scored_on"].count()
    assert set(mastery(whole, log, skills=["b"]).table["skill"]) == {"b"}
    for command in (pktjax.cross_validate, pktjax.compare):
        assert set(command(log, "bkt", skills="c").parameters["skill"]) == {"c"}
    with pytest.raises(InputError, match="not patterns"):
        pktjax.fit(log, "bkt", skills=["c", "c.*"])


def test_the_command_writes_a_page_in_which_names_stay_text(tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["pktjax", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    name = '="><script>'
    log = LOG.assign(student=name + LOG["student"], skill=name + LOG["skill"])
    log.rename(columns={"student": "pupil"}).to_csv("log.csv", index=False)
    assert not run("fit log.csv --model bkt --out model --column student=pupil")[0]
    line = "mastery model log.csv --out class.csv --replicates 39"
    status, said = run(line)
    assert (status, "name students" in said) == (0, True)
    table, page = pd.read_csv("class.csv"), Path("class.html").read_text()
    assert [*table][:6] == [*KEYS, "attempts", "mastery", "mastery_low", "mastery_high"]
    assert table["student"].str.startswith("'=").all()
    assert "<script" not in page
    assert "&lt;script&gt;s29" in page
    cells = sorted(map(int, re.findall(r'<td class="s\d[^>]*>(\d+)', page)))
    assert cells == sorted((100 * table["mastery"]).round())
    assert [run(line)[0], run(f"{line} --overwrite")[0]] == [2, 0]


def test_the_page_of_a_large_class_is_small_and_names_everyone(fitted):
    found = mastery(fitted)
    copies = [found.table.assign(student=found.table["student"] + f"-{x}") for x in range(134)]
    page = page_of(found._replace(table=pd.concat(copies, ignore_index=True))).decode()
    assert len({*re.findall(r">(s\d+-\d+)<", page)}) == 4020
    assert len(page) < 2e6
