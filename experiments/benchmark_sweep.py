"""Times the protocol on one assignment, in pktjax and in plain PyTorch, one after the other.

    python experiments/benchmark_sweep.py --model dkt
    python experiments/benchmark_sweep.py --model code-dkt --longest 50 --epochs 1

Each side runs in a new process, on the same batches, with every core or the first GPU. A step is
one batch of one training, and its time includes the validation after each epoch. Cold is the whole
process, with no compile cache; both sides read the log and extract paths with pktjax.
"""

import argparse
import dataclasses
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np

import pktjax
from pktjax.arrays.features import Features, build_features
from pktjax.arrays.planning import Fold, prepare
from pktjax.evaluation.splits import draw_splits, folds_of
from pktjax.models.contract import needs_of
from pktjax.models.registry import variant_named
from pktjax.sweep.grid import Candidate, Grid, load_grid

SEED = pktjax.Seeds().weights
Job = tuple[Features, list[Fold], list[Candidate], Grid]
Curves = list[tuple[int, Any]]  # each training's fold and validation AUCs


def load_job(options: argparse.Namespace) -> Job:
    log, variant = pktjax.read_log(options.data), variant_named(options.model)
    assignment = options.assignment or log.attempts["assignment"].min()
    table = log.attempts[log.attempts["assignment"] == assignment]
    if options.longest:
        table = table.groupby("student").head(options.longest)
    needs, vectors = needs_of(variant.model), None
    if "knowledge" in needs:  # noise takes the same time as real vectors
        vectors = np.random.default_rng(0).standard_normal((log.rows_read, 768), np.float32)
    features = build_features(log, table, needs, pktjax.FeatureSettings(), vectors)
    grid = load_grid(options.grid)
    grid = dataclasses.replace(grid, max_epochs=options.epochs or grid.max_epochs)
    return features, folds_of(draw_splits(table, pktjax.Seeds())), grid.candidates(variant), grid


def run_pktjax(job: Job) -> tuple[Curves, dict[str, Any]]:
    import jax

    from pktjax.evaluation.protocol import tune
    from pktjax.sweep import Workers

    seconds = []
    for _ in ("cold", "warm"):
        start = time.perf_counter()
        with Workers() as workers:
            tuned = tune(*job, SEED, workers, "")
        seconds.append(time.perf_counter() - start)
    device = jax.local_devices()[0]
    return [(x.trial.fold, x.validation_auc) for x in tuned.outcomes], {
        "warm": seconds[1],
        "repeated": seconds[1],
        "device": device.device_kind,
        "device_bytes": (device.memory_stats() or {}).get("peak_bytes_in_use"),
    }


def run_pytorch(job: Job) -> tuple[Curves, dict[str, Any]]:
    import torch
    import torch_baseline

    features, folds, candidates, grid = job
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # as JAX does
    torch.set_flush_denormal(True)  # as JAX does; tiny gradients would otherwise slow the CPU
    prepared = prepare(
        features, folds, seeds=[SEED], batch_size=grid.batch_size, epochs=grid.max_epochs
    )
    data = [torch_baseline.pad(prepared.data.of_fold(fold), device) for fold in range(len(folds))]

    def network(candidate: Candidate) -> torch.nn.Module:
        torch.manual_seed(SEED)
        sizes = prepared.data.attempts.sizes
        return torch_baseline.Network(sizes, candidate.model, candidate.dropout).to(device)

    def train(candidate: Candidate, fold: int) -> tuple[int, list[float]]:
        plan, rate = prepared.plans[fold, SEED], candidate.learning_rate
        return fold, torch_baseline.train(
            network(candidate), data[fold], plan, rate, *grid.stopping
        )

    # PyTorch compiles nothing, so one small epoch is all that it needs to be warm.
    plan = prepared.plans[0, SEED]
    plan = plan._replace(training=plan.training[:1, :1], validation=plan.validation[:1])
    torch_baseline.train(network(candidates[0]), data[0], plan, 1e-3, *grid.stopping)
    start = time.perf_counter()
    curves = [train(candidate, 0) for candidate in candidates]
    winner = candidates[np.argmax([max(curve) for _, curve in curves])]
    curves += [train(winner, fold) for fold in range(1, len(folds))]
    return curves, {
        "warm": time.perf_counter() - start,
        "repeated": 0,
        "device": torch.cuda.get_device_name() if device == "cuda" else device,
        "device_bytes": torch.cuda.max_memory_allocated() if device == "cuda" else None,
    }


SIDES = {"pktjax": run_pktjax, "pytorch": run_pytorch}


def measure_here(options: argparse.Namespace) -> dict[str, Any]:
    job = _, folds, _, grid = load_job(options)
    curves, figures = SIDES[options.child](job)
    batches = [-(-len(fold.training) // grid.batch_size) for fold in folds]
    return figures | {
        "trainings": len(curves),
        "steps": sum(batches[fold] * len(curve) for fold, curve in curves),
        "host_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }


def measure_in_new_process(side: str, data: str) -> dict[str, Any]:
    command = [sys.executable, __file__, *sys.argv[1:], "--data", data, "--child", side]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    start = time.perf_counter()
    child = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    figures = json.loads(child.stdout.splitlines()[-1])
    figures["cold"] = time.perf_counter() - start - figures["repeated"]
    figures["step"] = figures["warm"] / figures["steps"]
    on_device = f" + {figures['device_bytes'] / 1e9:.1f} GB" if figures["device_bytes"] else ""
    print(
        f"{side:8} {figures['device']}: {figures['trainings']} trainings, "
        f"{figures['steps']:,} steps, {figures['step'] * 1e3:.2f} ms a step, "
        f"warm {figures['warm']:.1f} s, cold {figures['cold']:.1f} s, "
        f"peak {figures['host_bytes'] / 1e9:.1f} GB{on_device}",
        flush=True,
    )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="dkt")
    parser.add_argument("--data", help="a log; by default, a simulated course")
    parser.add_argument("--students", type=int, default=413, help="in the simulated course")
    parser.add_argument("--assignment", help="by default, the first")
    parser.add_argument("--grid", default="quick")
    parser.add_argument("--epochs", type=int, help="stop each training here at the latest")
    parser.add_argument("--longest", type=int, help="keep only each student's first attempts")
    parser.add_argument("--only", choices=SIDES, help="time one side")
    parser.add_argument("--child", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure_here(options)))
        return

    print(" ".join(sys.argv[1:]), "" if options.data else "[simulated data]", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        data = options.data or pktjax.simulate_course(
            folder, students=options.students, assignments=1
        )
        sides = [options.only] if options.only else SIDES
        results = [measure_in_new_process(side, str(data)) for side in sides]
    if not options.only:
        ours, theirs = results
        ratios = (f"{name} {theirs[name] / ours[name]:.1f}x" for name in ("step", "warm", "cold"))
        print("ratio   ", ", ".join(ratios))


if __name__ == "__main__":
    main()
