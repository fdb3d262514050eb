"""Models from outside the package: networks, classifiers and whole estimators."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from typer.testing import CliRunner

import pktjax
from pktjax.cli import app
from pktjax.estimators.registry import MODELS, variant_of
from tests.estimators import own_models
from tests.examples import course

TABLE = course(30).drop(columns=["code", "score", "language"])
TABLE["hints"] = np.random.default_rng(0).poisson(2 - TABLE["correct"])
SMALL = {"hidden": 4, "embedding": 4, "width": 8, "window": 16, "trees": 5}
SMALL["across_folds"] = False  # test_ensemble.py checks that, with cheaper members
UNSAVABLE = make_pipeline(FunctionTransformer(lambda x: x), LogisticRegression())


class Bias:
    def init(self, key, attempts):
        return {"bias": jnp.ones(attempts.sizes.items, jnp.float32)}

    def apply(self, params, attempts, dropout):
        return params["bias"][attempts.items[:, 0]]


BIAS = Bias()


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


@pytest.mark.parametrize("name", MODELS)
def test_every_built_in_model_conforms(name):
    estimator = MODELS[name]
    small = {x: SMALL[x] for x in SMALL.keys() & estimator.hyperparameters().keys()}
    assert len(pktjax.check_estimator(estimator.replace(**small))) == 7


@pytest.mark.parametrize(
    "model", [own_models.Streak(), HistGradientBoostingClassifier(max_iter=5)], ids=str
)
def test_a_users_estimator_and_a_classifier_conform(model):
    assert "runs-live" in pktjax.check_estimator(model)


def test_the_suite_catches_an_estimator_that_peeks_or_is_unseeded():
    class Unseeded(own_models.Streak):
        def fit(self, data, fold, seed):
            return own_models.FittedStreak(np.random.default_rng().random(3), False)

    with pytest.raises(AssertionError, match="is-causal: "):
        pktjax.check_estimator(own_models.Streak(peeks=True))
    with pytest.raises(AssertionError, match=r"(?s)repeats: .*ignores-test-rows: "):
        pktjax.check_estimator(Unseeded())


def test_a_users_sakt_is_audited_compared_saved_and_loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("log.csv", index=False)
    (tmp_path / "grid.toml").write_text("learning_rate = 0.05\nweight_decay = [0.0, 2.0]")
    name = "tests.estimators.own_models:sakt"
    for command in (
        f"audit --model {name} --longest 40",
        f"compare log.csv --models {name} --grid grid.toml --out results",
        f"fit log.csv --model {name} --settings results --out model",
        f"predict model log.csv --model {name} --out made.csv",
    ):
        assert run(command).exit_code == 0
    tried = pd.read_csv("results/trainings.csv").query("fold == 0")
    assert (list(tried["weight_decay"]), set(tried["optimizer"])) == ([0, 2], {"warm_adamw"})
    tuned = json.loads((tmp_path / "results/settings.json").read_text())
    again = pktjax.predict(pktjax.fit(TABLE, name, tuned=tuned), TABLE).table["p_correct"]
    np.testing.assert_allclose(pd.read_csv("made.csv")["p_correct"], again, atol=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "numbers", "traced"),
    [
        ("adamw", {"weight_decay": 0.5}, {"weight_decay"}),
        (optax.sgd, {"momentum": 0.9}, {"momentum"}),
        (own_models.warm_adamw, {"warm_up": 3, "weight_decay": 0.5}, {"weight_decay"}),
    ],
)
def test_a_training_takes_the_steps_of_the_optimizer_and_averages_them(optimizer, numbers, traced):
    fixed = {"learning_rate": 0.1, "batch_size": 99, "average": 0.3}
    network = pktjax.Network(BIAS, optimizer, **numbers, **fixed)
    assert dict(network.trial(0, 0).numbers).keys() == traced
    features = pktjax.FeatureSettings(loss_per="answer")
    fitted = pktjax.fit(TABLE, network, epochs=6, features=features)

    item, correct = pd.factorize(TABLE["problem"], sort=True)[0], TABLE["correct"].to_numpy()
    steps = (optax.adamw if optimizer == "adamw" else optimizer)(0.1, **numbers)
    bias = average = jnp.ones(3)
    state = steps.init(bias)
    for step in range(6):
        gradient = np.bincount(item, jax.nn.sigmoid(bias)[item] - correct).astype("f4")
        update, state = steps.update(gradient, state, bias)
        bias, kept = bias + update, min(0.3, (1 + step) / (10 + step))
        average = kept * average + (1 - kept) * bias
    assert np.abs(average - bias).max() > 1e-3
    np.testing.assert_allclose(fitted.predictors["a"].params["bias"], average, atol=2e-4)


def test_a_ready_transformation_has_no_rate_to_search():
    tried = pktjax.compare(TABLE, pktjax.Network(BIAS, optax.sgd(0.1), max_epochs=2)).trainings
    assert (len(tried), "learning_rate" in tried) == (5, False)


def test_a_vmap_of_a_trainer_equals_compare():
    rates = [0.01, 0.3]
    train = pktjax.trainer(TABLE, pktjax.Network(BIAS, max_epochs=3))
    swept = jax.vmap(lambda rate, fold: train(learning_rate=rate, fold=fold))
    ours = swept(jnp.array([*rates, 0.3]), jnp.array([0, 0, 4]))
    curves = pktjax.compare(TABLE, BIAS, grid={"learning_rate": rates, "max_epochs": 3}).curves
    for loss, rate in zip(ours.loss, rates, strict=False):
        np.testing.assert_allclose(
            loss, curves.query(f"fold == 0 and learning_rate == {rate}")["loss"], rtol=1e-5
        )
    assert not np.allclose(ours.loss[1], ours.loss[2])
    with pytest.raises(pktjax.InputError, match="'patience' cannot be traced"):
        train(patience=2)
    with pytest.raises(pktjax.InputError, match="seed: is no whole number"):
        train(seed=jax.random.key(0))
    beyond = swept(jnp.full(3, 0.3), jnp.array([-1, 4, 5])).best_score
    assert np.isnan(beyond).tolist() == [True, False, True]
    with pytest.raises(pktjax.InputError, match="has no setting 'dropout'"):
        train(dropout=0.1)
    with pytest.raises(pktjax.InputError, match="from 0 to 4, not 5"):
        train(fold=5)


def test_a_trainer_traces_any_number_of_its_optimizer_and_no_field_of_its_model():
    train = pktjax.trainer(TABLE, pktjax.Network(BIAS, "adamw", max_epochs=2))
    given = pktjax.trainer(TABLE, pktjax.Network(BIAS, "adamw", max_epochs=2, weight_decay=9.0))
    usual, decayed = jax.vmap(lambda x: train(weight_decay=x))(jnp.array([1e-4, 9.0])).loss
    np.testing.assert_allclose([usual, decayed], [train().loss, given().loss], rtol=1e-6)
    assert not np.allclose(usual, decayed)
    with pytest.raises(pktjax.InputError, match="'hidden' cannot be traced"):
        pktjax.trainer(TABLE, "dkt")(hidden=4)
    with pytest.raises(pktjax.InputError, match="no setting 'learning_rate'"):
        pktjax.trainer(TABLE, pktjax.Network(BIAS, optax.sgd(0.1)))(learning_rate=1.0)


def test_a_trainer_leaves_the_test_students_of_the_datas_own_split_unread():
    students = sorted(TABLE["student"].unique())
    is_tested = TABLE["student"].isin(students[:12])

    def read(flipped):
        table = TABLE.assign(correct=TABLE["correct"] ^ flipped)
        log = pktjax.read_log(table[~is_tested], test=table[is_tested])
        return pktjax.trainer(log, BIAS).prepared.data.attempts.correct.tolist()

    assert len(read(False)) == (~is_tested).sum()
    assert read(False) == read(is_tested) != read(~is_tested)


def test_history_features_find_ability_and_nothing_in_coin_flips():
    table = course(300).drop(columns=["code", "score", "language"])
    rng = np.random.default_rng(0)
    coins = table.assign(
        correct=rng.integers(2, size=len(table)), problem=rng.integers(400, size=len(table))
    )
    model = HistGradientBoostingClassifier(max_iter=30)
    real, noise = (
        pktjax.compare(x, model, protocol="all-students").metrics.iloc[0] for x in (table, coins)
    )
    assert real["auc_low"] > 0.7
    assert noise["auc_low"] < 0.5 < noise["auc_high"]


def test_earlier_equals_a_loop_over_strictly_earlier_rows():
    table = pktjax.read_log(TABLE).attempts
    earlier, values = pktjax.Earlier(table, "problem"), table["hints"].astype(float)
    found = (
        earlier.count(),
        earlier.total(values),
        earlier.faded(values, 0.5),
        earlier.latest(values, 2, -1),
    )
    for row, own in zip(table.itertuples(), np.transpose(found), strict=True):
        alike = (table["student"] == row.student) & (table["problem"] == row.problem)
        past = values[alike & (table["moment"] < row.moment)].tolist()[::-1]
        faded = sum(x / 2**age for age, x in enumerate(past))
        assert list(own) == pytest.approx([len(past), sum(past), faded, [*past, -1, -1][1]])


@pytest.mark.parametrize("leaks", [False, True])
def test_a_classifier_on_the_users_features_is_audited_and_saved(leaks, tmp_path):
    def features(table):
        before = pktjax.Earlier(table).total(table["correct"])
        return pd.DataFrame({"passes": before + leaks * table["correct"]})

    model = pktjax.Tabular(LogisticRegression(), features)
    assert pktjax.audit(model, longest=20).causal != leaks
    pktjax.save_model(fitted := pktjax.fit(TABLE, model), tmp_path)
    made = (pktjax.predict(x, TABLE).table for x in (fitted, pktjax.load_model(tmp_path, model)))
    pd.testing.assert_frame_equal(*made)


def test_a_grids_learning_rate_is_not_a_classifiers():
    variant = variant_of(HistGradientBoostingClassifier(max_depth=2))
    grid = pktjax.Grid([1e-5], settings={"classifier__learning_rate": [0.2, 0.3], "max_depth": [5]})
    found = [(x.model.learning_rate, x.model.max_depth) for x in grid.candidates(variant)]
    assert found == [(0.2, 2), (0.3, 2)]


def test_a_model_that_cannot_be_saved_says_so_before_it_is_fitted(tmp_path):
    with pytest.raises(pktjax.InputError, match="cannot be saved: skops"):
        run(f"fit absent.csv --model {__name__}:UNSAVABLE --out {tmp_path}")
    fitted = pktjax.fit(TABLE, own_models.Streak())
    assert "can be fitted, but not saved" in fitted.run["notes"][0]
    with pytest.raises(pktjax.InputError, match="it has no `load`"):
        pktjax.save_model(fitted, tmp_path)


@dataclasses.dataclass(frozen=True)
class Penalised:
    penalty: float = 1.0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Penalised(), "Penalised is not a model"),
        (LogisticRegression, "not its class"),
        (LinearSVC(), "with `predict_proba`"),
        ("dkt+optimizer=sprint", "optax has no optimizer 'sprint'"),
        ("dkt+weight_decay=0.1", "no setting 'weight_decay'"),
        ("dkt+average=1", "average must be a number from 0 to below 1"),
    ],
)
def test_what_is_no_model_is_refused(model, message):
    with pytest.raises(pktjax.InputError, match=message):
        pktjax.compare(TABLE, [model])
