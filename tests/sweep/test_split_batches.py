"""One training on several cores gives what it gives on one."""

import flax.linen as nn
import jax
import joblib
import numpy as np
import pandas as pd
import pytest

import pktjax
from pktjax.features.building import build_features
from pktjax.features.planning import prepare
from pktjax.models import DKT, SimpleKT, per_sequence
from pktjax.models.contract import needs_of
from pktjax.sweep import Trial, Workers, split_batches, sweep
from pktjax.training import Stopping
from tests.examples import course

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU splits batches")


class Noisy(nn.Module):
    @nn.compact
    def __call__(self, sequence, train):
        x = nn.Dropout(0.3, deterministic=not train)(nn.Embed(sequence.num_items, 4)(sequence.item))
        return nn.Dense(1)(x)[:, 0]


class Centred(nn.Module):
    """Its training compares a batch's histories, so parts of a batch do not add up to it."""

    @nn.compact
    def __call__(self, attempts, dropout=None):
        logits = nn.Embed(attempts.sizes.items, 1)(attempts.items[:, 0])[:, 0]
        self.sow("losses", "centre", 9 * (logits.sum(where=attempts.mask) / 100) ** 2)
        return logits


class WronglySplit(Centred):
    splits_batches = True


class Inherits(WronglySplit):
    pass


@pytest.fixture
def splits(monkeypatch):
    """The number of parts of each program that was split."""
    monkeypatch.setattr(split_batches, "_LEAST_ROWS", 0)
    monkeypatch.setattr(split_batches, "_LEAST_ROWS_OF_A_PART", 1)
    counts, split = [], split_batches.SplitProgram
    monkeypatch.setattr(split_batches, "SplitProgram", lambda *x: counts.append(x[-1]) or split(*x))
    return counts


def trained(model, threads, stops=True):
    random = np.random.default_rng(0)
    student = np.repeat(np.arange(60), random.integers(1, 20, 60))
    drawn = {"problem": random.integers(20, size=len(student))}
    drawn["correct"] = random.random(len(student)) < drawn["problem"] / 20
    log = pktjax.read_log(pd.DataFrame(drawn | {"student": student}))
    features = build_features(log, log.attempts, needs_of(model), pktjax.FeatureSettings())
    held_out = features.table["student"].astype(int).to_numpy() >= 25  # the last batch has one
    fold = pktjax.Fold(~held_out, held_out, held_out & False)
    prepared = prepare(features, [fold], seeds=[0], batch_size=12, epochs=3)
    with Workers(threads=threads) as workers:
        trial = Trial(model, 0.01, 0.2, 0, 0, average=0.5)
        (outcome,) = sweep(prepared, [trial], Stopping() if stops else None, workers)
    weights = map(np.ravel, jax.tree.leaves(outcome.params))
    return np.concatenate([*weights, outcome.loss, outcome.validation_auc])


@pytest.mark.parametrize(
    ("model", "stops"),
    [(DKT(8), False), (SimpleKT(8, layers=1), True), (per_sequence(Noisy(), 8), True)],
    ids=["dkt", "simplekt", "own"],
)
def test_weights_and_curves_are_those_of_one_core(model, stops, splits):
    np.testing.assert_allclose(trained(model, 3, stops), trained(model, 1, stops), atol=2e-4)
    assert splits == [3]


def test_a_model_is_split_only_if_it_says_that_it_can_be(splits):
    whole = trained(Inherits(), 3)
    assert splits == []
    assert np.abs(trained(WronglySplit(), 3) - whole).max() > 0.01


@pytest.mark.parametrize(("assignments", "expected"), [(1, [2]), (2, [])])
def test_assignments_that_fill_the_cores_are_not_split(assignments, expected, splits, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    pktjax.fit(course(20).assign(assignment=lambda x: x.index % assignments), DKT(4), epochs=1)
    assert splits == expected
