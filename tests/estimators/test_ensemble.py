"""The ensemble against its members run alone, and what each of its figures may depend on."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.dummy import DummyClassifier
from sklearn.metrics import log_loss, roc_auc_score

import pktjax
from pktjax.estimators import saving
from pktjax.estimators.blending import Blend, HeldOut, choose_weights
from pktjax.estimators.registry import variant_of
from pktjax.features.building import build_features
from tests.estimators import own_models
from tests.examples import graded_course

TABLE = graded_course(students=30)
MEMBERS = ["pfa+penalty=2", "item-mean"]
FITS = []


@dataclasses.dataclass(frozen=True)
class Memoriser(pktjax.Estimator):
    """Perfect on the rows that it was trained on, and no use on any others."""

    def fit(self, data, fold, seed):
        FITS.append(fold)
        return Memory(data.table[fold.train].set_index("row")["correct"])


@dataclasses.dataclass
class Memory(pktjax.Fitted):
    answers: pd.Series

    def predict(self, data):
        return {"p_correct": data.table["row"].map(self.answers).fillna(0.5)}


def compared(models, table=TABLE, **options):
    return pktjax.compare(table, models, intervals=False, **options)


def logits(comparison):
    return logit(comparison.predictions.groupby(["model", "row", "fold"])["p_correct"].first())


def best_share(first, second, correct):
    """The first member's weight, by trying a thousand."""

    def cost(w):
        p_correct = expit(w * first + (1 - w) * second)
        return -np.log(np.where(correct, p_correct, 1 - p_correct)).sum() - np.log(w * (1 - w))

    return min(np.arange(1, 1000) / 1000, key=cost)


def test_under_holdout_it_is_the_weighted_mean_of_every_member_on_every_fold():
    held, tested = (logits(compared(MEMBERS, validation_only=x)) for x in (True, False))
    first, second = (held[x].droplevel("fold") for x in MEMBERS)
    share = best_share(first, second, TABLE["correct"][first.index])
    assert abs(share - 0.5) > 0.01  # or equal weights would pass
    first, second = (tested[x].groupby("row").mean() for x in MEMBERS)
    found = compared({"e": pktjax.Ensemble(MEMBERS)})
    assert found.trainings["weight_pfa"].tolist() == pytest.approx([share] * 5, abs=1e-3)
    for fold in range(5):
        own = logits(found)["e"].xs(fold, level="fold")
        np.testing.assert_allclose(own, share * first + (1 - share) * second, atol=5e-3)
    alone = logits(compared({"e": "ensemble+members=item-mean+across_folds=false"}))
    np.testing.assert_allclose(alone["e"], tested["item-mean"])


@pytest.mark.parametrize("validation_only", [False, True])
def test_members_train_once_a_fold_and_never_predict_their_own_training_rows(validation_only):
    FITS.clear()
    found = compared(pktjax.Ensemble([Memoriser()]), validation_only=validation_only, audit=False)
    assert len(FITS) == 5
    assert set(found.predictions["p_correct"]) == set(found.trainings["validation_auc"]) == {0.5}
    assert found.run["flaws"] == ["unaudited"]
    on_training = pktjax.predict(pktjax.fit(TABLE, pktjax.Ensemble([Memoriser()])), TABLE).table
    assert roc_auc_score(on_training["correct"], on_training["p_correct"]) == 1


@pytest.mark.parametrize("protocol", ["holdout", "all-students"])
def test_no_test_student_bears_on_another_of_their_fold(protocol):
    model = "ensemble+members=pfa/item-mean"
    before = compared(model, protocol=protocol).predictions
    one = before["student"][before["fold"] == 0].iloc[0]
    flipped = TABLE["correct"].mask(TABLE["student"] == one, 1 - TABLE["correct"])
    table = TABLE.drop(columns=["score", "tests"], errors="ignore").assign(correct=flipped)
    after = compared(model, table, protocol=protocol).predictions
    moved = ((before["p_correct"] - after["p_correct"]).abs() > 1e-9)[before["student"] != one]
    trained_on_them = protocol == "all-students"
    assert moved.groupby(before["fold"]).any().tolist() == [False, *[trained_on_them] * 4]


def test_weights_find_the_better_member_and_a_student_does_not_choose_their_own():
    rng = np.random.default_rng(0)
    truth, noise = rng.normal(size=(2, 4000))
    rows = pd.DataFrame({"student": np.arange(4000) // 400, "order": range(4000), "problem": "p"})
    rows["correct"] = rng.random(4000) < expit(truth)

    def cross_fitted(logits, table):
        log, every = pktjax.read_log(table), np.ones(len(table), bool)
        data = build_features(log, log.attempts, (), pktjax.FeatureSettings())
        fits = {name: [Memory(pd.Series(expit(x)))] for name, x in zip("ab", logits, strict=True)}
        blend = Blend(fits, dict.fromkeys(fits, ()), np.full(2, 0.5), {})
        return HeldOut(blend, data, [pktjax.Fold(~every, every, ~every)]).predict(data)["p_correct"]

    both, correct = np.stack([truth, noise]), rows["correct"].to_numpy()
    assert choose_weights(both, correct)[0] == pytest.approx(best_share(*both, correct), abs=1e-3)
    usual, is_edited = cross_fitted(both, rows), rows["student"] == 0
    assert log_loss(correct, usual) < log_loss(correct, expit(both.mean(axis=0))) - 0.02
    moved = cross_fitted(both, rows.assign(correct=correct ^ is_edited)) != usual
    assert moved.any()
    assert not moved[is_edited].any()


@pytest.mark.parametrize("members", [["irt", "irt+adapts=false"], None])
def test_it_conforms_with_built_in_members_and_with_a_users_own(members):
    ensemble = pktjax.Ensemble(members or [own_models.Streak(), "bkt"], across_folds=bool(members))
    assert len(pktjax.check_estimator(ensemble)) == 7


def test_a_setting_reaches_every_member_that_leaves_it_free_or_the_one_that_it_names():
    ensemble = pktjax.Ensemble(["pfa+penalty=2", "pfa", "irt", "bkt"])
    parts = ensemble.replace(**{"penalty": 5, "irt.penalty": 7}).parts
    assert [parts[x].penalty for x in ("pfa", "pfa#2", "irt")] == [2, 5, 7]
    assert variant_of(variant_of(ensemble).name).estimator.parts == ensemble.parts
    for wrong in ("hidden=3", "irt.hidden=3", "dkt.hidden=3", "members=no", "search=2", "members"):
        with pytest.raises(pktjax.InputError):
            variant_of(f"ensemble+members=irt/pfa+{wrong}")


def test_fit_takes_the_winner_of_a_grid_and_saves_it(tmp_path):
    name = "ensemble+members=pfa/irt"
    found = compared(name, grid={"penalty": [0.01, 50]})
    tried = found.trainings.query("fold == 0").sort_values("validation_auc")
    assert tried["chosen"].tolist() == [False, True]
    pktjax.save_model(pktjax.fit(TABLE, name, tuned=found.settings), tmp_path)
    fits = pktjax.load_model(tmp_path).predictors["a"].fits
    assert [x.model.penalty for x in fits["irt"]] == [tried["irt.penalty"].iloc[-1]] * 5


def test_with_search_a_member_is_what_it_would_be_alone():
    found = compared(["pfa", "ensemble+members=pfa+search", "ensemble+members=pfa"])
    alone, searched, usual = (
        logits(found)
        .groupby(["row", "model"])
        .mean()
        .unstack()[found.metrics["model"]]
        .T.to_numpy()
    )
    assert np.allclose(searched, alone)
    assert not np.allclose(usual, alone)


def test_a_saved_ensemble_never_causes_an_import(tmp_path):
    pktjax.save_model(pktjax.fit(TABLE, pktjax.Ensemble([DummyClassifier()], False)), tmp_path)
    with pytest.raises(pktjax.InputError, match="holds your own model"):
        pktjax.load_model(tmp_path)
    description = json.loads((tmp_path / "model.json").read_text()) | {"built_in": "ensemble"}
    description["assignments"]["a"]["settings"]["members"] = "tests.estimators.own_models:Streak"
    del description["sha256"]
    description["sha256"] = saving._digest(description)
    (tmp_path / "model.json").write_text(json.dumps(description))
    with pytest.raises(pktjax.InputError, match="is built-in names"):
        pktjax.load_model(tmp_path)


def test_with_no_validation_students_the_weights_are_equal():
    found = compared(pktjax.Ensemble(MEMBERS), grid={"runs": 1})
    assert found.trainings["weight_pfa"].tolist() == [0.5]
