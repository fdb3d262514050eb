"""The limits for resubmissions, pairs of items, and a warm start."""

import json

import numpy as np
import pandas as pd
import pytest

import pktjax
from pktjax.estimators.bkt import fit_folds
from tests.bkt import oracle


def resubmitted(students=3000, seed=0):
    """Students of unequal speed try a problem until it passes, and some then go on editing."""
    rng = np.random.default_rng(seed)
    answers = rng.random((students, 8)) < rng.beta(1.5, 2, (students, 1))
    stops = rng.random(answers.shape) < np.where(answers, 0.6, 0.25)
    log = oracle.as_log(answers).rename(columns={"skill": "problem"})
    return log[(stops.cumsum(axis=1) == stops).ravel()]


def contradictions(fitted, log):
    """Pairs that never passed and are above 0.5, and pairs that just passed and are below it."""
    table = pktjax.predict(fitted, log).table.sort_values("position")
    pairs = table.groupby(["student", "problem"])
    is_high = pairs["mastery_after"].last() > 0.5
    never, just = pairs["correct"].max() == 0, pairs["correct"].last() == 1
    return (never & is_high).sum(), (just & ~is_high).sum()


def test_in_a_log_of_resubmissions_mastery_follows_the_passes(tmp_path):
    log = resubmitted()
    fitted = pktjax.fit(log, "bkt")
    assert "limits for resubmissions" in " ".join(fitted.run["notes"])
    pktjax.save_model(fitted, tmp_path)
    assert contradictions(pktjax.load_model(tmp_path), log) == (0, 0)
    for model in ("bkt+forget=0", "bkt+forget=false", "bkt+pseudo_counts=0", "bkt+slip=0:0.45"):
        usual = pktjax.fit(log, model)
        assert usual.parameters["forget"].item() == 0
        assert sum(contradictions(usual, log)) > 100


def test_on_c_pack_too(real_data):
    log = pktjax.read_log(real_data / "cpack/submissions.csv.gz")
    assert sum(contradictions(pktjax.fit(log, "bkt"), log)) <= 1
    assert contradictions(pktjax.fit(log, "bkt+pseudo_counts=0"), log)[0] == 282


def test_a_tutors_log_of_skills_alone_is_not_one_of_resubmissions(real_data):
    fitted = pktjax.fit(real_data / "piech2015", "bkt+max_iterations=1")
    assert "resubmissions" not in fitted.parameters


def test_other_logs_keep_the_usual_limits_and_each_fold_decides_for_itself():
    practice = oracle.as_log(
        oracle.simulate(np.random.default_rng(0), (0.4, 0.3, 0.2, 0.1, 0), 300, 2)
    )
    several = resubmitted(300).assign(skill="k", problem=lambda x: x["student"].str[-1])
    for log in (practice, several):
        assert "resubmissions" not in pktjax.fit(log, "bkt").parameters
    table = pktjax.read_log(resubmitted(300)).attempts
    folds = np.ones(len(table), bool), ~table.duplicated("student").to_numpy()
    fits = fit_folds(table, pktjax.BKT(), folds)
    assert ["resubmissions" in x.skills for x in fits] == [True, False]


def test_pairs_are_classes_of_learning_named_by_the_previous_and_the_present_item():
    log = oracle.small_log().sort_values(["student", "order"], ignore_index=True)
    earlier = log.groupby(["student", "skill"])["problem"].shift()
    pairs = zip(earlier, log["problem"], strict=True)
    log["pair"] = ["first" if pd.isna(x) else json.dumps([x, y]) for x, y in pairs]
    fitted = pktjax.fit(log, "bkt+pairs")
    table = pktjax.read_log(log).attempts
    (expected,) = fit_folds(table, pktjax.BKT(learn_by="pair"), [np.ones(len(table), bool)])
    found, expected = (
        x.set_index(["skill", "parameter", "class"])["value"].sort_index()
        for x in (fitted.class_parameters, expected.classes)
    )
    pd.testing.assert_series_equal(found, expected, rtol=1e-6)

    own = log[log["student"] == log["student"].mode()[0]]
    live = pktjax.Live(fitted)
    state = live.start()
    for attempt in own.to_dict("records"):
        state = live.update(state, attempt)
    last = pktjax.predict(fitted, own).table.groupby("skill")["mastery_after"].last()
    np.testing.assert_allclose(live.mastery(state).sort_index(), last)


def test_a_warm_start_reaches_the_same_fit_sooner_and_new_skills_start_cold():
    log, model = oracle.small_log(), "bkt+guess_by=template"
    cold = pktjax.fit(log, model).parameters
    warm = pktjax.fit(log, model, start=pktjax.fit(log[log["skill"] != "c"], model)).parameters
    np.testing.assert_allclose(warm[oracle.NAMES], cold[oracle.NAMES], atol=1e-3)
    assert warm["iterations"].tolist() == [1, 1, cold["iterations"][2]]
    assert cold["iterations"].min() > 5


@pytest.mark.parametrize(
    ("model", "earlier", "skill", "message"),
    [
        ("pfa", "bkt", "a", "for BKT"),
        ("bkt", "item-mean", "a", "for BKT"),
        ("bkt", "bkt", "z", "none"),
    ],
)
def test_a_start_that_cannot_be_used_is_refused(model, earlier, skill, message):
    log = oracle.small_log()
    with pytest.raises(pktjax.InputError, match=message):
        pktjax.fit(log.assign(skill=skill), model, start=pktjax.fit(log, earlier))
