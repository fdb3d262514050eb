"""One training against PyTorch, and a sweep against the same trainings run one by one."""

import os
import subprocess
import sys
import threading
import time
from functools import cache

import jax
import numpy as np
import pytest

import pktjax
from experiments import torch_baseline
from pktjax.features.batches import Capacity
from pktjax.features.building import build_features
from pktjax.features.planning import batch_sizes, prepare
from pktjax.models import DKT, CodeDKT
from pktjax.sweep import Trial, Workers, sweep
from pktjax.sweep.groups import compile_program
from pktjax.sweep.trials import member_of
from pktjax.training import Setup, Stopping, train
from pktjax.training.loop import start_training
from tests.examples import course, folds_of, shrink

MODELS = {"dkt": shrink(DKT()), "code-dkt": shrink(CodeDKT(axis="paths"))}
STOPPING = Stopping(patience=2)
STUDENTS = [f"s{i}" for i in range(30)]
# Five batches and three, so the second fold's plan has empty ones.
FOLDS = [(STUDENTS[:19], STUDENTS[19:]), (STUDENTS[18:], STUDENTS[:18])]
train_alone = jax.jit(train, static_argnums=0)


@cache
def prepared():
    log = pktjax.read_log(course(30))
    features = build_features(log, log.attempts, ["paths"], pktjax.FeatureSettings())
    return prepare(
        features, folds_of(features.table, *FOLDS), seeds=[0, 1], batch_size=4, epochs=12
    )


def alone(trial, stopping=STOPPING, capacities=None):
    setup = Setup(trial.model, capacities or prepared().capacities, stopping)
    return jax.device_get(train_alone(setup, prepared().data, member_of(trial, prepared())))


def distance(params, others):
    return max(jax.tree.leaves(jax.tree.map(lambda x, y: np.abs(x - y).max(), params, others)))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("fold", [0, 1])
def test_a_training_follows_pytorchs_and_keeps_the_same_best_epoch(name, fold):
    trial, data = Trial(MODELS[name], 0.03, 0.0, fold, seed=0), prepared().data
    ours, member = alone(trial), member_of(trial, prepared())
    setup = Setup(trial.model, prepared().capacities, STOPPING)
    start = jax.jit(start_training, static_argnums=0)(setup, data, member)

    network = torch_baseline.Network(data.attempts.sizes, trial.model)
    network.load_state_dict(torch_baseline.as_state(start.params))
    padded = torch_baseline.pad(data.of_fold(fold))
    curve = torch_baseline.train(network, padded, member.plan, 0.03, *STOPPING)

    assert ours.best_epoch + STOPPING.patience == ours.epochs == len(curve)
    np.testing.assert_allclose(ours.validation_auc[: ours.epochs], curve, atol=1e-3)
    best = {name: x.numpy() for name, x in network.state_dict().items()}
    as_numpy = lambda x: {k: v.numpy() for k, v in torch_baseline.as_state(x).items()}  # noqa: E731
    assert (
        distance(as_numpy(ours.params), best)
        < 2e-3
        < 0.05
        < distance(as_numpy(ours.latest_params), best)
    )


@pytest.mark.parametrize("width", [1, 3], ids=["one member a core", "vmap"])
def test_a_sweeps_members_equal_single_trainings_and_divergence_harms_no_other(width):
    settings = [
        (0.03, 0.0, 0, 0),
        (0.01, 0.0, 0, 0),
        (0.03, 0.4, 0, 0),
        (0.03, 0.4, 1, 0),
        (0.03, 0.4, 1, 1),
    ]
    trials = [Trial(MODELS["code-dkt"], *x) for x in settings] + [
        Trial(MODELS["dkt"], *settings[0])
    ]
    doomed = [Trial(model, 3e38, 0.0, 0, 0) for model in MODELS.values()]
    doomed.append(Trial(MODELS["code-dkt"], 3e38, 0.0, 1, 0))
    with Workers(width=width) as workers:
        outcomes = {x.trial: x for x in sweep(prepared(), trials + doomed, STOPPING, workers)}

    assert {trial for trial, outcome in outcomes.items() if outcome.diverged} == set(doomed)
    for trial in trials:
        outcome, single = outcomes[trial], alone(trial)
        assert (outcome.best_epoch, len(outcome.loss)) == (single.best_epoch, single.epochs)
        np.testing.assert_allclose(outcome.loss, single.loss[: single.epochs], atol=1e-4)
        assert distance(outcome.params, single.params) < 2e-3
    # Each traced setting matters, and members stop at different epochs.
    assert len({round(float(outcomes[trial].loss[0]), 4) for trial in trials}) == len(trials)
    assert len({len(outcomes[trial].loss) for trial in trials}) > 1


def test_the_capacities_change_nothing_even_with_dropout():
    trial, (tight,) = Trial(MODELS["code-dkt"], 0.03, 0.4, 0, 0), prepared().capacities
    sizes = batch_sizes(prepared().data, 0, prepared().plans[0, 0].training[0])
    middle = int(np.median(sizes[:, 0]))
    assert middle < sizes[:, 0].max()
    others = Capacity(middle, tight.paths), Capacity(tight.attempts + 150, tight.paths + 300)
    np.testing.assert_allclose(alone(trial).loss, alone(trial, capacities=others).loss, atol=1e-4)


def test_without_stopping_every_epoch_runs_and_the_last_is_kept():
    training = alone(Trial(MODELS["dkt"], 0.03, 0.0, 0, 0), stopping=None)
    assert training.epochs == training.best_epoch == 12
    assert distance(training.params, training.latest_params) == 0
    assert training.loss[-1] < training.loss[0]
    assert alone(Trial(MODELS["dkt"], 3e38, 0.0, 0, 0), stopping=None).diverged


def test_a_group_shrinks_to_the_memory_there_is():
    setup = Setup(MODELS["dkt"], prepared().capacities, STOPPING)
    members = [member_of(Trial(setup.model, 0.01, 0, 0, 0), prepared())] * 2
    whole = compile_program(setup, prepared().data, members, 64, 1e12)
    part = compile_program(setup, prepared().data, members, 64, whole.memory - 1)
    assert (whole.width, part.width) == (2, 1)
    with pytest.raises(pktjax.InputError, match="One training needs"):
        compile_program(setup, prepared().data, members[:1], 64, 100)


@pytest.mark.parametrize(("memory", "together"), [(100, 1), (200, 2)])
def test_jobs_wait_for_memory(memory, together):
    running, most, both_started = set(), [], threading.Barrier(together, timeout=60)

    def job():
        running.add(threading.get_ident())
        both_started.wait()
        time.sleep(0.05)
        most.append(len(running))
        running.discard(threading.get_ident())

    with Workers(memory=memory, threads=4) as workers:
        for future in [workers.submit(job, 70) for _ in range(4)]:
            future.result()
    assert max(most) == together


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory maps")
@pytest.mark.parametrize(("limit", "is_released"), [(10**9, False), (0, True)])
def test_cached_programs_are_released_before_memory_maps_run_out(limit, is_released):
    script = f"""
import jax, psutil
from pktjax import compile_cache
compile_cache._MOST_CACHED_MAPS = {limit}
maps, cached = psutil.Process().memory_maps, jax.jit(jax.numpy.cumsum)
cached(jax.numpy.ones(1))
before = len(maps(grouped=False))
for size in range(100, 110):
    cached(jax.numpy.ones(size))
grown = len(maps(grouped=False)) - before
compile_cache.make_room_for_a_program()
assert (len(maps(grouped=False)) - before < grown / 2) == {is_released}
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"JAX_PLATFORMS": "cpu"}
    )
