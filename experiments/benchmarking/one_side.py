"""One side of `networks`, in a process of its own. It prints its figures as JSON."""

import argparse
import dataclasses
import json
import time
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

import pktjax
from pktjax.estimators.grid import Grid, load_grid
from pktjax.estimators.hyperparameters import SCHEDULE
from pktjax.estimators.interface import Task
from pktjax.estimators.registry import variant_of
from pktjax.evaluation.splits import Protocol
from pktjax.features.building import Features, build_features
from pktjax.features.planning import Fold, prepare

SEED = pktjax.Seeds().weights
Job = tuple[Features, list[Fold], list[Any], Grid]


def load_jobs(options: argparse.Namespace) -> list[Job]:
    log = pktjax.read_log(options.data)
    assignments = (
        [options.assignment] if options.assignment else log.attempts["assignment"].unique()
    )
    return [_job(log, assignment, options) for assignment in assignments]


def _job(log: pktjax.Log, assignment: str, options: argparse.Namespace) -> Job:
    variant = variant_of(options.model)
    table = log.attempts[log.attempts["assignment"] == assignment]
    if options.longest:
        table = table.groupby("student").head(options.longest)
    needs, vectors = variant.estimator.inputs, None
    if "knowledge" in needs:  # noise takes the same time as real vectors
        vectors = np.random.default_rng(0).standard_normal((log.rows_read, 768), np.float32)
    features = build_features(
        log, table, needs, pktjax.FeatureSettings(loss_per="student"), vectors
    )
    grid = load_grid(options.grid)
    grid = dataclasses.replace(grid, max_epochs=options.epochs or grid.max_epochs)
    candidates = grid.candidates(variant)
    grid = dataclasses.replace(grid, **{x: candidates[0].hyperparameters()[x] for x in SCHEDULE})
    folds = Protocol("holdout", pktjax.Seeds()).split(log, assignment, table).folds
    return features, folds, candidates, grid


def _steps(job: Job, folds_and_epochs: Iterable[tuple[int, int]]) -> int:
    features, folds, _, grid = job
    students = [features.table["student"][fold.train].nunique() for fold in folds]
    return sum(-(-students[fold] // grid.batch_size) * epochs for fold, epochs in folds_and_epochs)


def run_pktjax(jobs: list[Job], options: argparse.Namespace) -> dict[str, Any]:
    import jax

    from pktjax.estimators.tuning import tune
    from pktjax.sweep import Workers

    for folder in (None, options.profile):  # cold, then warm
        start, trace = time.perf_counter(), jax.profiler.trace(folder) if folder else nullcontext()
        with trace, Workers(width=options.width, precision=options.precision) as workers:
            calls = [partial(tune, Task(*x[:2], [SEED], workers, ""), x[2]) for x in jobs]
            every = workers.side_by_side(calls)
        seconds = time.perf_counter() - start
    device = jax.local_devices()[0]
    trainings = (x.trainings[["fold", "epochs"]].to_numpy().tolist() for x in every)
    return {
        "steps": sum(map(_steps, jobs, trainings)),
        "warm": seconds,
        "repeated": seconds,
        "device": device.device_kind,
        "device_bytes": (device.memory_stats() or {}).get("peak_bytes_in_use"),
    }


def run_pytorch(jobs: list[Job], options: argparse.Namespace) -> dict[str, Any]:
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # tf32
    torch.set_flush_denormal(True)  # as JAX does; tiny gradients would otherwise slow the CPU
    steps, seconds = zip(*(_in_pytorch(job, device, job is jobs[0]) for job in jobs), strict=True)
    return {
        "steps": sum(steps),
        "warm": sum(seconds),
        "repeated": 0,
        "device": torch.cuda.get_device_name() if device == "cuda" else device,
        "device_bytes": torch.cuda.max_memory_allocated() if device == "cuda" else None,
    }


def _in_pytorch(job: Job, device: str, is_first: bool) -> tuple[int, float]:
    """The steps and the seconds of one assignment."""
    import torch
    import torch_baseline

    features, folds, candidates, grid = job
    prepared = prepare(
        features, folds, seeds=[SEED], batch_size=grid.batch_size, epochs=grid.max_epochs
    )
    data = [torch_baseline.pad(prepared.data.of_fold(fold), device) for fold in range(len(folds))]

    def network(candidate: Any) -> torch.nn.Module:
        torch.manual_seed(SEED)
        sizes = prepared.data.attempts.sizes
        return torch_baseline.Network(sizes, candidate.model, candidate.describe()["dropout"]).to(
            device
        )

    def train(candidate: Any, fold: int) -> tuple[int, list[float]]:
        plan, rate = prepared.plans[fold, SEED], candidate.describe()["learning_rate"]
        return fold, torch_baseline.train(
            network(candidate), data[fold], plan, rate, grid.patience, grid.least_gain
        )

    if is_first:  # PyTorch compiles nothing, so one small epoch is all that it needs to be warm
        plan = prepared.plans[0, SEED]
        plan = plan._replace(training=plan.training[:1, :1], validation=plan.validation[:1])
        torch_baseline.train(
            network(candidates[0]), data[0], plan, 1e-3, grid.patience, grid.least_gain
        )
    start = time.perf_counter()
    curves = [train(candidate, 0) for candidate in candidates]
    winner = candidates[np.argmax([max(curve) for _, curve in curves])]
    curves += [train(winner, fold) for fold in range(1, len(folds))]
    return _steps(job, [(fold, len(x)) for fold, x in curves]), time.perf_counter() - start


SIDES = {"pktjax": run_pktjax, "pytorch": run_pytorch}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=SIDES)
    parser.add_argument("data")
    parser.add_argument("--model", default="dkt")
    parser.add_argument("--assignment", help="by default, all")
    parser.add_argument("--grid", default="quick")
    parser.add_argument("--epochs", type=int, help="stop each training here at the latest")
    parser.add_argument("--longest", type=int, help="keep only each student's first attempts")
    parser.add_argument("--width", type=int, help="the most members under one vmap")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--profile", help="a folder for JAX's trace of the warm run")
    options = parser.parse_args()
    print(json.dumps(SIDES[options.side](load_jobs(options), options)))


if __name__ == "__main__":
    main()
