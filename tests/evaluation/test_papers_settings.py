"""What `compare` asks of the sweep under the paper's two protocols."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, train_test_split

import pktjax
from pktjax.estimators import network
from pktjax.sweep import Outcome
from tests.examples import course

TABLE = course(30)
STUDENTS = np.array(list(dict.fromkeys(TABLE["student"])))
DEVELOPMENT, TEST = train_test_split(STUDENTS, test_size=0.2, random_state=1)


class Bias:
    """Quick to compile, and each seed starts it elsewhere."""

    def init(self, key, attempts):
        start = jax.random.key_data(key)[0].astype(np.float32)
        return {"bias": np.float32([1, -1, 0]) * (start - 0.9)}

    def apply(self, params, attempts, dropout):
        return params["bias"][attempts.items[:, 0]]


@pytest.fixture
def requests(monkeypatch):
    """Records each sweep in place of running it. Every training counts as diverged."""
    seen = []

    def record(prepared, trials, stopping, *_, **__):
        seen.append((prepared, trials, stopping))
        return (Outcome(x, None, 0, 0.0, True, np.ones(1), np.ones(1)) for x in trials)

    monkeypatch.setattr(network, "sweep", record)
    return seen


def students_of(batches):
    """Histories are numbered in the order of their students' first rows."""
    return set(STUDENTS[np.isin(STUDENTS, DEVELOPMENT)][batches[batches >= 0]])


@pytest.mark.parametrize(("model", "count"), [("dkt", 3), ("code-dkt", 75), ("eckt", 75)])
def test_the_paper_grid_gives_the_papers_search_splits_seed_and_stopping(requests, model, count):
    pktjax.compare(TABLE, [model], grid="paper", vectors=np.ones((len(TABLE), 2)))
    ((prepared, trials, stopping),) = requests
    trials = [x for x in trials if x.fold == 0]
    others = ([0], [None]) if count == 3 else ([0.1, 0.2, 0.3, 0.4, 0.5], [50, 100, 150, 300, 350])
    searched = {(x.learning_rate, x.dropout, getattr(x.model, "embedding", None)) for x in trials}
    assert searched == set(itertools.product([5e-5, 1e-4, 5e-4], *others))
    assert (len(trials), {x.seed for x in trials}, stopping) == (count, {128}, (10, 1e-4))
    folds = KFold(5, shuffle=True, random_state=1024).split(DEVELOPMENT)
    for fold, (training, validation) in enumerate(folds):
        plan = prepared.plans[fold, 128]
        assert plan.training.shape == (100, 2, 16)
        assert students_of(plan.training[0]) == set(DEVELOPMENT[training])
        assert students_of(plan.validation) == set(DEVELOPMENT[validation])


def test_the_fixed_grid_is_one_sweep_of_ten_seeds_on_all_training_students(requests):
    result = pktjax.compare(TABLE, ["code-dkt"], grid="fixed")
    ((prepared, trials, stopping),) = requests
    assert [x.seed for x in trials] == list(range(10))
    assert {(x.learning_rate, x.dropout, x.model.embedding) for x in trials} == {(5e-4, 0.2, 100)}
    assert (stopping, result.run["settings"]["grid"]["batch_size"]) == (None, 128)
    for plan in prepared.plans.values():
        assert plan.training.shape == (40, 1, len(DEVELOPMENT))
        assert students_of(plan.training[0]) == set(DEVELOPMENT)
        assert not students_of(plan.validation)
    assert result.metrics[["folds", "diverged"]].to_numpy().tolist() == [[0, 10]]


def test_each_fixed_run_is_a_fit_on_the_training_students_scored_on_the_others(tmp_path):
    model = Bias()
    (tmp_path / "g.toml").write_text("runs = 3\nlearning_rate = 0.05\nmax_epochs = 4")
    result = pktjax.compare(TABLE, [model], grid=tmp_path / "g.toml")
    aucs, tested = [], TABLE["student"].isin(TEST)
    for run, predictions in result.predictions.groupby("fold"):
        options = {"epochs": 4, "learning_rate": 0.05, "seeds": pktjax.Seeds(weights=run)}
        fitted = pktjax.fit(TABLE[~tested], model, **options)
        expected = pktjax.predict(fitted, TABLE[tested]).table
        np.testing.assert_allclose(predictions["p_correct"], expected["p_correct"], atol=1e-5)
        aucs.append(roc_auc_score(expected["correct"], expected["p_correct"]))
    metrics = result.metrics.iloc[0]
    assert (len(set(aucs)) > 1, pd.isna(metrics["validation_auc"])) == (True, True)
    assert (metrics["auc"], metrics["auc_std"]) == pytest.approx((np.mean(aucs), np.std(aucs)))
    assert result.trainings[["fold", "epochs"]].to_numpy().tolist() == [[0, 4], [1, 4], [2, 4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"runs": 2, "learning_rate": [0.1, 0.2]}}, "one value for `learning_rate`"),
        ({"grid": {"runs": 0}}, "runs must be a whole number"),
        ({"grid": "fixed", "validation_only": True}, "no validation students"),
    ],
)
def test_fixed_runs_have_nothing_to_validate_on(options, message):
    with pytest.raises(pktjax.InputError, match=message):
        pktjax.compare(TABLE, ["dkt"], **options)
