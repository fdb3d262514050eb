"""What keeps large logs cheap changes no result, and what cannot fit is refused with advice."""

from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest

import pktjax
from pktjax.estimators import fitted_network
from pktjax.features import planning
from pktjax.features.building import build_features
from pktjax.features.planning import prepare
from pktjax.models import DKT, CodeDKT, EvidenceKT
from pktjax.sweep import Trial, Workers, groups, sweep
from pktjax.sweep.trials import member_of
from pktjax.training import Setup, lazy_adam, train
from tests.examples import course, shrink


def answers(students, each, problems):
    random, size = np.random.default_rng(0), students * each
    columns = {"student": np.arange(size) // each, "order": np.arange(size)}
    drawn = {
        "problem": random.integers(problems, size=size),
        "correct": random.integers(2, size=size),
    }
    return pd.DataFrame(columns | drawn)


def prepared_for(table, needs):
    log = pktjax.read_log(table)
    features = build_features(log, log.attempts, needs, pktjax.FeatureSettings())
    every = np.ones(len(features.table), bool)
    fold = pktjax.Fold(every, ~every, ~every)
    return prepare(features, [fold], seeds=[0], batch_size=2, epochs=2)


def weights(model, prepared):
    member = member_of(Trial(model, 0.01, 0.2, 0, 0), prepared)
    run = jax.jit(lambda *x: train(Setup(model, prepared.capacities, None), *x).params)
    return np.concatenate([np.ravel(x) for x in jax.tree.leaves(run(prepared.data, member))])


@pytest.mark.parametrize("model", [DKT(), CodeDKT(axis="paths")], ids=["dkt", "code-dkt"])
def test_stepping_only_the_touched_rows_follows_optaxs_adam(model, monkeypatch):
    table = answers(40, 4, 60).assign(code=course(30)["code"].to_numpy()[:160])
    model, prepared = shrink(model), prepared_for(table, getattr(model, "needs", ()))
    dense = weights(model, prepared)
    monkeypatch.setattr(lazy_adam, "_HUGE", 1)
    assert np.quantile(np.abs(weights(model, prepared) - dense), 0.99) < 1e-4
    if isinstance(model, DKT):  # what is usually called lazy Adam
        monkeypatch.setattr(lazy_adam, "_LASTING", 0)
        assert np.quantile(np.abs(weights(model, prepared) - dense), 0.99) > 1e-2


def test_a_few_attempts_with_many_skills_widen_only_their_batches(monkeypatch):
    table = answers(24, 5, 9).assign(skill=lambda x: "k" + x["problem"].astype(str))
    table.loc[7, "skill"] = "~~".join(f"k{x}" for x in range(6))
    model = shrink(EvidenceKT())
    wide = prepared_for(table, model.needs)
    monkeypatch.setattr(planning, "_ROWS_WORTH_NARROWING", 0)
    narrow = prepared_for(table, model.needs)
    assert [[x.items for x in y.capacities] for y in (wide, narrow)] == [[0], [1, 0]]
    np.testing.assert_allclose(weights(model, narrow), expected := weights(model, wide), atol=1e-5)
    cut = narrow._replace(capacities=narrow.capacities[:1])
    assert np.abs(weights(model, cut) - expected).max() > 1e-3


@cache
def fitted():
    return pktjax.fit(answers(8, 8, 5), DKT(hidden=32), epochs=1)


def test_predict_takes_fewer_students_at_once_where_memory_is_short(monkeypatch):
    table, asked, in_batches = answers(64, 250, 5), [], fitted_network._in_batches
    monkeypatch.setattr(
        fitted_network, "_in_batches", lambda *x: asked.append(x[1]) or in_batches(*x)
    )
    ample, short = (pktjax.predict(fitted(), table, memory=x).table for x in (None, 6e6))
    assert asked == [2**14, 2**14, 2**11]
    pd.testing.assert_frame_equal(short, ample, atol=1e-6)


def test_a_history_that_does_not_fit_is_refused_and_the_advice_helps():
    table = answers(1, 16_000, 5)
    with pytest.raises(pktjax.InputError, match=r"Predicting needs .* 16,000 attempts.*--context"):
        pktjax.predict(fitted(), table, memory=6e6)
    assert len(pktjax.predict(fitted(), table, memory=6e6, context=200).table) == 16_000


def test_the_advice_names_the_weights_where_they_take_the_most():
    with pytest.raises(pktjax.InputError, match=r"weights alone, for \d+ problems"):
        pktjax.fit(answers(100, 4, 900), DKT(hidden=32), epochs=1, memory=1e5)


def test_small_logs_share_one_program_and_keep_their_own_weights(monkeypatch):
    traced, run_epoch, model = [], groups.run_epoch, DKT(hidden=5)
    monkeypatch.setattr(groups, "run_epoch", lambda *x: traced.append(1) or run_epoch(*x))
    # After many other tests, it would let go of the first log's program.
    monkeypatch.setattr(groups, "make_room_for_a_program", lambda: None)
    for table in (answers(12, 7, 5), answers(9, 6, 3)):
        prepared = prepared_for(table, ())
        with Workers() as workers:
            (outcome,) = sweep(prepared, [Trial(model, 0.01, 0.2, 0, 0)], None, workers)
    found = np.concatenate([np.ravel(x) for x in jax.tree.leaves(outcome.params)])
    np.testing.assert_allclose(found, weights(model, prepared), atol=1e-5)
    assert len(traced) == 1
