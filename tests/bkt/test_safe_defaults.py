"""Thin data, answers that are neither right nor wrong, and classes that name students."""

import hashlib

import jax
import numpy as np
import pandas as pd
import pytest

import pktjax
from pktjax import InputError, bkt
from tests.bkt import oracle

THIN = pd.DataFrame(
    {"student": [*"aabbc"], "skill": ["easy"] * 4 + ["hard"], "correct": [1, 1, 1, 1, 0]}
)
PARAMS = bkt.BKTParams(0.3, 0.2, 0.2, 0.1)


def after_wrong_answers(fitted, count):
    """[skills, count] each: p_correct and mastery."""
    skills = fitted.parameters["skill"].repeat(count).to_numpy()
    log = pd.DataFrame({"student": "new", "skill": skills, "correct": 0})
    table = pktjax.predict(fitted, log).table
    return (table[x].to_numpy().reshape(-1, count) for x in ("p_correct", "mastery_before"))


def test_thin_data_gives_modest_estimates_that_wrong_answers_lower():
    for values in after_wrong_answers(pktjax.fit(THIN, "bkt"), 7):
        assert (np.diff(values) < 0).all()
        assert values.max() < 0.8
        assert values[:, -1].max() < 0.4
    p_correct, _ = after_wrong_answers(pktjax.fit(THIN, "bkt+pseudo_counts=0"), 7)
    assert p_correct[0, -1] > 0.999


def test_ten_wrong_answers_lower_every_skill_fitted_on_25_real_students(real_data):
    table = pd.read_csv(real_data / "assistments/skill_builder_rebuilt.csv.gz")
    sample = table[
        table["user_id"].isin(table["user_id"].drop_duplicates().sample(25, random_state=1))
    ]
    for values in after_wrong_answers(pktjax.fit(sample, "bkt"), 11):
        assert (values[:, -1] < values[:, 0]).all()
        assert values[:, -1].max() < 0.6
    _, mastery = after_wrong_answers(pktjax.fit(sample, "bkt+pseudo_counts=0"), 11)
    assert mastery[:, -1].max() > 0.99


@pytest.mark.parametrize("command", ["predict", "cross_validate", "compare"])
def test_the_plot_flags_only_the_unidentified_skill(command):
    answers = oracle.simulate(np.random.default_rng(0), (*PARAMS[:4], 0), 120, 8)
    parts = oracle.as_log(answers, "sound"), oracle.as_log(np.ones((120, 1), bool), "thin")
    log = pd.concat(parts).drop(columns="order")
    if command == "predict":
        result = pktjax.predict(pktjax.fit(log, "bkt"), log)
    else:
        result = getattr(pktjax, command)(log, "bkt")
    student = (result.table if command == "predict" else result.predictions)["student"].iloc[0]
    panels = pktjax.plot_mastery(result, log, student).axes
    flagged = {x.get_title(): "not identified" in x.get_xlabel() for x in panels}
    assert flagged == {"sound": False, "thin": True}


@pytest.mark.parametrize(
    "function",
    [
        lambda correct, mask: bkt.forward(PARAMS, correct, mask).p_correct[-1],
        lambda correct, mask: bkt.forward(PARAMS, correct, mask).log_likelihood,
        lambda correct, mask: bkt.smooth(PARAMS, correct, mask)[0],
        lambda correct, mask: bkt.em_step(PARAMS, correct[None], mask[None]).learn,
        lambda correct, mask: bkt.fit_em(PARAMS, correct[None], mask[None]).params.learn,
    ],
)
def test_an_answer_other_than_0_or_1_is_refused_or_nan_unless_masked(function):
    jitted, real, padded = jax.jit(function), np.ones(3, bool), np.array([True, False, True])
    for bad in (-1, 2, np.nan):
        correct = np.array([1.0, bad, 0.0])
        with pytest.raises(InputError, match="must be 0 or 1"):
            function(correct, real)
        assert np.isnan(jitted(correct, real))
        assert jitted(correct, padded) == jitted(np.array([1.0, 0.0, 0.0]), padded)


def test_one_update_refuses_such_an_answer_too():
    with pytest.raises(InputError, match="not -1"):
        bkt.update(PARAMS, 0.0, -1)
    after = jax.jit(bkt.update)(PARAMS, 0.0, np.array([0, 1, 2]))
    assert np.isnan(after).tolist() == [False, False, True]
    assert np.isfinite(bkt.forward(PARAMS, [1, -1], [True, False]).log_likelihood)


@pytest.fixture(scope="module")
def named():
    log = oracle.small_log()
    name = log["student"].replace({"s1": "s0", "s3": "s2", "s5": "s4"}) + " Smith"  # namesakes
    return log.assign(
        name=name,
        hashed=[hashlib.sha256(x.encode()).hexdigest() for x in name],
        some_names=name.where(log["student"].str.len() == 2, ""),
        file=name + "/" + log["problem"],
        hints=np.random.default_rng(0).zipf(1.8, len(log)),
    )


@pytest.mark.parametrize("setting", ["prior_by", "learn_by", "guess_by"])
@pytest.mark.parametrize("column", ["student", "name", "hashed", "some_names", "file"])
def test_classes_that_identify_students_are_refused(named, setting, column):
    for command in (pktjax.fit, pktjax.cross_validate, pktjax.compare):
        with pytest.raises(InputError, match="students' names"):
            command(named, f"bkt+{setting}={column}")


def test_groups_long_tails_and_rarely_seen_templates_are_classes(named):
    own = named.index.astype(str)
    log = named.assign(problem=own, template=own + "t")
    fitted = pktjax.fit(log, "bkt+prior_by=school+learn_by=hints+guess_by=template")
    assert set(fitted.class_parameters["parameter"]) == set(oracle.NAMES)
