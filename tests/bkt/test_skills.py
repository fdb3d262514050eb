"""The batched engine on tables."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pktjax import InputError, read_log
from pktjax.bkt import BKT
from pktjax.estimators.bkt import batch, fit_folds, predict_skills
from pktjax.estimators.bkt.estimator import FittedBKT
from pktjax.estimators.fitted import predict_rows
from pktjax.features.building import FeatureSettings, build_features
from tests.bkt import oracle
from tests.bkt.oracle import NAMES

FIRST_START = (0.2, 0.1, 0.2, 0.1, 0.05)
CLASSES = {"guess_by": "template", "learn_by": "hinted", "prior_by": "school"}
COLUMN = dict(zip(NAMES, ["school", "hinted", "template", "template", "hinted"], strict=True))


def attempts(table):
    return read_log(table).attempts


def fit(table, **settings):
    return fit_folds(table, BKT(**settings), [np.ones(len(table), bool)])[0]


@pytest.fixture(scope="module")
def small():
    return attempts(oracle.small_log())


@pytest.mark.parametrize("classes", [{}, CLASSES])
def test_one_step_and_its_predictions_match_enumeration(small, classes):
    free = {"guess": True, "slip": True, "forget": True}
    fitted = fit(small, starts=1, max_iterations=1, pseudo_counts=0, **free, **classes)
    predicted = predict_skills(fitted, small)["p_correct"]
    for skill, rows in small.groupby("skill"):
        hits, trials, sequences = Counter(), Counter(), []
        for _, own in rows.groupby("student"):
            labels = {
                x: own[COLUMN[x]].astype(str).tolist() if classes else [""] * len(own)
                for x in NAMES
            }
            counts = oracle.expected_counts(FIRST_START, own["correct"].tolist(), labels)
            hits.update(counts[0])
            trials.update(counts[1])
            sequences.append((own, labels))
        total = 0
        for own, labels in sequences:
            params = [[hits[x, label] / trials[x, label] for label in labels[x]] for x in NAMES]
            expected = oracle.p_correct(params, own["correct"].tolist())
            np.testing.assert_allclose(predicted[own.index], expected, atol=1e-12)
            total += oracle.log_likelihood(params, [own["correct"].tolist()])
        assert fitted.skills.set_index("skill")["log_likelihood"][skill] == pytest.approx(total)


@pytest.mark.parametrize(
    "settings", [{}, {"forget": True, "shrinkage": 5, "pseudo_counts": 0, **CLASSES}]
)
def test_a_batch_of_skills_and_folds_equals_the_single_fits(small, settings):
    model, students = BKT(max_iterations=300, **settings), small["student"].unique()
    # The last fold ends in the middle of each history, as a split by time does.
    masks = *map(small["student"].isin, (students[:20], students[10:])), small["moment"] < 9
    folds = [x.to_numpy() for x in masks]
    for fold, batched in zip(folds, fit_folds(small, model, folds), strict=True):
        (alone,) = fit_folds(small[fold], model, [fold[fold]])
        pd.testing.assert_frame_equal(batched.skills, alone.skills, rtol=1e-7)
        pd.testing.assert_frame_equal(batched.classes, alone.classes, rtol=1e-7)
        assert batched.skills["iterations"].nunique() > 1


def test_a_skill_is_fitted_as_if_it_were_alone(small):
    together, alone = fit(small).skills, fit(small[small["skill"] == "b"]).skills
    pd.testing.assert_frame_equal(together[1:2].reset_index(drop=True), alone, rtol=1e-9)


def test_held_out_answers_and_the_order_of_rows_move_no_bit_but_training_answers_do(small):
    students = small["student"].unique()
    folds = [students[:20], students[10:]]
    flipped = small.assign(correct=small["correct"] ^ small["student"].isin(students[20:]))
    reversed_students = small.sort_values("student", ascending=False, kind="stable")
    usual, changed, reordered = (
        fit_folds(x, BKT(), [x["student"].isin(own).to_numpy() for own in folds])
        for x in (small, flipped, reversed_students)
    )
    assert usual[0].skills.equals(changed[0].skills)
    assert usual[1].skills.equals(reordered[1].skills)
    assert not usual[1].skills.equals(changed[1].skills)


def test_threads_and_the_dealing_of_skills_change_nothing(small, monkeypatch):
    usual = fit(small).skills
    monkeypatch.setattr(batch.joblib, "cpu_count", lambda: 3)
    assert fit(small).skills.equals(usual)
    monkeypatch.setattr(batch, "_MOST_CALLS", 2)
    assert fit(small).skills.equals(usual)


def test_sequences_longer_than_the_shared_depth_keep_their_likelihood():
    answers = oracle.simulate(np.random.default_rng(0), (0.3, 0.02, 0.2, 0.1, 0.01), 6, 150)
    answers[1], answers[2, :100] = answers[0], answers[0, :100]
    table = attempts(oracle.as_log(answers))
    fitted = fit(table, forget=True)
    p = predict_skills(fitted, table)["p_correct"]
    total = np.log(np.where(table["correct"], p, 1 - p)).sum()
    assert fitted.skills["log_likelihood"][0] == pytest.approx(total, rel=1e-10)


def test_parameters_of_classes_are_recovered():
    rng, shape = np.random.default_rng(0), (6000, 10)
    template, hinted = rng.integers(2, size=(2, *shape))
    school = np.arange(shape[0])[:, None] % 2
    truth = {"prior": [0.2, 0.6], "learn": [0.1, 0.3], "guess": [0.1, 0.35], "slip": [0.2, 0.05]}
    picks = school, hinted, template, template
    params = [np.array(x)[pick] for x, pick in zip(truth.values(), picks, strict=True)]
    answers = oracle.simulate(rng, [*params, 0], *shape)
    columns = {"problem": template, "template": template, "hinted": hinted, "school": school}
    found = fit(attempts(oracle.as_log(answers, **columns)), **CLASSES).classes
    for name, values in truth.items():
        np.testing.assert_allclose(found[found["parameter"] == name]["value"], values, atol=0.03)


def test_a_prior_by_first_answer_scores_half_on_coin_flips_and_learns_a_real_link():
    rng = np.random.default_rng(0)
    coins = rng.random((4000, 2)) < 0.5
    table = attempts(oracle.as_log(coins))
    predicted = predict_skills(fit(table, prior_by="first-answer"), table)
    assert roc_auc_score(table["correct"], predicted["p_correct"]) == pytest.approx(0.5, abs=0.02)
    assert predicted["p_correct"][table["moment"] == 0].nunique() == 1

    table = attempts(oracle.as_log(coins[:, [0, 0]]))
    predicted = predict_skills(fit(table, prior_by="first-answer"), table)
    second = predicted[table["moment"] == 1]
    assert (second["p_correct"].round() == table["correct"][second.index]).all()
    np.testing.assert_allclose(predicted["mastery_after"][::2], second["mastery_before"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prior_by": "correct"}, "would read the answer.*first-answer"),
        ({"guess_by": "Correct"}, "would read the answer"),
        ({"prior_by": "hinted"}, "one value for each student"),
        ({"guess_by": "hinted"}, "one value for each problem"),
        ({"learn_by": "video"}, "no such column"),
        ({"by_skill": {"a": 0.1}}, "by_skill is like"),
        ({"by_skill": {"a": {"slips": 0.1}}}, "no parameter 'slips'"),
        ({"guess": 1.5}, "from 0 to 1"),
        ({"slip": "0.4:0.1"}, "from 0 to 1"),
        ({"guess": 0.7, "slip": 0.6}, "sum to 1 or less"),
        ({"starts": 0}, "from 1 to"),
        ({"shrinkage": -1}, "from 0"),
    ],
)
def test_bad_or_leaking_settings_are_refused(small, settings, message):
    with pytest.raises(InputError, match=message):
        fit(small, **settings)


def test_an_item_class_is_never_read_from_the_attempt_that_is_predicted(small):
    fitted = fit(small, **CLASSES)
    usual = predict_skills(fitted, small)
    assert usual.equals(predict_skills(fitted, small.drop(columns="template")))
    renamed = predict_skills(fitted, small.assign(problem=small["problem"] + "x"))
    assert renamed["unseen"].all()
    assert not usual["unseen"].any()
    assert not np.allclose(usual["p_correct"], renamed["p_correct"])


def test_fixed_parameters_and_bounds_hold(small):
    skills = fit(small, slip=0.07, guess=(0.3, 0.35), by_skill={"b": {"slip": 0.2}}).skills
    assert skills["slip"].tolist() == pytest.approx([0.07, 0.2, 0.07])
    assert skills["guess"].between(0.3 - 1e-12, 0.35 + 1e-12).all()
    assert skills["at_bound"].str.contains("guess").any()
    assert not skills["at_bound"].str.contains("slip").any()
    assert (skills["forget"] == 0).all()


def test_shrinkage_moves_skills_toward_the_pooled_parameters(small):
    plain = fit(small)
    gaps = [
        np.abs(fit(small, shrinkage=x).skills[NAMES] - np.array(plain.pooled)).to_numpy().sum()
        for x in (0, 10, 1e6)
    ]
    assert gaps[0] > gaps[1] > 1e-3 > gaps[2]


def test_pseudo_counts_are_added_to_the_enumerated_counts(small):
    own = small[small["skill"] == "a"]
    hits, trials = Counter(), Counter()
    for _, answers in own.groupby("student")["correct"]:
        counts = oracle.expected_counts(FIRST_START, answers.tolist())
        hits.update(counts[0])
        trials.update(counts[1])
    typical = dict(zip(NAMES, (0.5, 0.1, 0.25, 0.15, 0.05), strict=True))
    expected = [(hits[x, ""] + 10 * rate) / (trials[x, ""] + 10) for x, rate in typical.items()]
    found = fit(own, starts=1, max_iterations=1, forget=True).skills[NAMES]
    np.testing.assert_allclose(found.iloc[0], expected, atol=1e-12)


def test_the_objective_never_falls_with_classes_and_shrinkage(small):
    model = BKT(forget=True, shrinkage=5, max_iterations=50, **CLASSES)
    (fitted,) = fit_folds(small, model, [np.ones(len(small), bool)], keep_history=True)
    assert np.nanmin(np.diff(fitted.history)) > -1e-10
    assert (np.isfinite(fitted.history).sum(axis=1) == fitted.skills["iterations"] + 1).all()


def test_more_starts_never_lose(small):
    few, usual = (fit(small, starts=x, pseudo_counts=0) for x in (1, 4))
    assert (usual.skills["log_likelihood"] >= few.skills["log_likelihood"] - 1e-9).all()
    assert usual.skills["start"].any()


def test_a_skill_with_many_classes_does_not_widen_the_others(small):
    wide = small[small["skill"] == "a"].assign(problem=lambda x: x.index.astype(str))
    table = pd.concat([wide, small[small["skill"] != "a"]]).sort_index()
    together, alone = (
        fit(x, guess_by="problem").classes for x in (table, table[table["skill"] == "b"])
    )
    pd.testing.assert_frame_equal(together.query("skill == 'b'").reset_index(drop=True), alone)
    sizes = {size: skills.tolist() for size, skills in batch._deal(np.array([3, 90]), np.ones(2))}
    assert sizes == {4: [0], 256: [1]}


def test_a_fit_can_be_stopped(small):
    def stop():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        fit_folds(small, BKT(), [np.ones(len(small), bool)], watch=stop)


def test_an_answer_with_several_skills_updates_each_and_gets_their_mean(small):
    fitted = fit(small)
    rows = {"student": "x", "skill": ["a~~b", "a", "b", "b~~a"], "correct": [1, 0, 1, 1]}
    p = predict_skills(fitted, attempts(pd.DataFrame(rows)))["p_correct"]
    of_a, of_b = fitted.skills[NAMES].to_numpy()[:2]
    a, b = oracle.p_correct(of_a, [1, 0, 1]), oracle.p_correct(of_b, [1, 1, 1])
    np.testing.assert_allclose(p, [(a[0] + b[0]) / 2, a[1], b[1], (a[2] + b[2]) / 2])


def test_tied_answers_are_predicted_from_before_the_tie_and_a_cap_looks_back(small):
    fitted = fit(small, forget=True)
    params, answers = fitted.skills[NAMES].to_numpy()[0], [0, 1, 1, 0]
    rows = pd.DataFrame({"student": "x", "skill": "a", "correct": answers, "order": [1, 2, 2, 3]})
    p = predict_skills(fitted, attempts(rows))["p_correct"]
    np.testing.assert_allclose(p, np.array(oracle.p_correct(params, answers))[[0, 1, 1, 3]])
    log = read_log(rows.drop(columns="order"))
    data = build_features(log, log.attempts, (), FeatureSettings(context=1))
    capped = predict_rows(FittedBKT(fitted), data)["p_correct"]
    last_only = [oracle.p_correct(params, answers[t - 1 : t + 1])[1] for t in (1, 2, 3)]
    np.testing.assert_allclose(capped[1:], last_only)


def test_two_starts_that_tie_with_different_parameters_are_not_identified():
    rng = np.random.default_rng(0)
    truth = (0.3, 0.2, 0.2, 0.1, 0)
    parts = [oracle.as_log(oracle.simulate(rng, truth, 500, n), f"length {n}") for n in (2, 8)]
    table = attempts(pd.concat(parts).drop(columns="order"))
    assert fit(table).skills["identified"].tolist() == [False, True]
    # With guess and slip known, two answers are enough. With equal states, no number is.
    assert fit(table, guess=0.2, slip=0.1).skills["identified"].all()
    assert not fit(table, guess=0.5, slip=0.5).skills["identified"].any()


def test_a_single_answer_can_be_fitted():
    table = attempts(pd.DataFrame({"student": ["s"], "skill": "k", "correct": 1}))
    fitted = fit(table, starts=1)
    assert np.isfinite(fitted.skills[NAMES]).all(axis=None)
    assert not fitted.skills["identified"][0]
