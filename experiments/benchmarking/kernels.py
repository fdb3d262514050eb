"""Compiles each network's training for an NVIDIA card, with no card, and counts what a step runs.

It needs XLA's CUDA plugin, as `.ci/accelerators` installs it. These are counts, not times.
"""

import contextlib
import math
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

import pktjax
from benchmarking.bench import ASSISTMENTS, CPACK, Bench, Row
from pktjax.estimators.best import Best
from pktjax.estimators.network import Network
from pktjax.estimators.registry import MODELS, variant_of
from pktjax.models.kernels.products import gpu_options
from pktjax.sweep import groups

NETWORKS = [
    x for x, model in MODELS.items() if isinstance(model, Network | Best) and x != "eckt-code"
]


class Card(NamedTuple):
    """From NVIDIA's data sheets."""

    device_kind: str
    compute_capability: str
    multiprocessors: int
    threads_each: int
    shared_kib_each: int
    cache_mib: int
    memory_gb: int
    gb_per_second: int


H100 = Card("NVIDIA H100", "9.0", 132, 2048, 227, 50, 80, 3350)
T4 = Card("Tesla T4", "7.5", 40, 1024, 64, 4, 16, 320)

_WITHOUT_A_CARD = {"xla_gpu_enable_cub_radix_sort": False}  # which asks one for its scratch size
_NO_KERNEL = {"after-all", "bitcast", "constant", "get-tuple-element", "parameter", "tuple"}


def on_an_h100(bench: Bench) -> Iterator[Row]:
    jax.config.update("jax_platforms", "cpu")
    logs = {"simulated": (bench.course(60), None)}
    logs |= {
        "cpack lab02": (bench.real(CPACK), "lab02"),
        "assistments": (bench.real(ASSISTMENTS), None),
    }
    for data, (path, assignment) in logs.items():
        log = path and pktjax.read_log(path)
        for model in NETWORKS if log else ():
            has_input = "code" in log.attempts or "paths" not in MODELS[model].inputs
            if has_input and bench.only in f"{model} {data}":
                kernels, waits = count_step(compiled_for(H100, first_group(log, model, assignment)))
                counts = {"kernels_per_step": str(kernels), "host_waits_per_step": str(waits)}
                yield {"model": model, "data": data, **counts}


def elsewhere(bench: Bench) -> Iterator[Row]:
    """Fails unless each network compiles for a T4, and lowers for a TPU."""
    jax.config.update("jax_platforms", "cpu")
    log = pktjax.read_log(bench.course(60))
    for model in NETWORKS:
        if bench.only in model:
            group = first_group(log, model, None)
            compiled_for(T4, group)
            with _tracing_for("tpu", T4):
                groups.trace(*group, jax.devices()[0])[1].lower(lowering_platforms=("tpu",))
            yield {"model": model, "T4": "compiles", "TPU": "lowers"}


class _Found(Exception):
    pass


def first_group(log: Any, model: str, assignment: str | None) -> tuple[Any, ...]:
    """The arguments of the first `Program` that `compare` would compile on a GPU."""

    def stop(*arguments: Any) -> None:
        raise _Found(*arguments)

    vectors = None
    if "knowledge" in variant_of(model).estimator.inputs:
        vectors = np.ones((log.rows_read, 768), np.float32)
    try:
        with mock.patch.object(groups, "Program", stop), _tracing_for("gpu", None):
            pktjax.compare(log, model, assignments=assignment, vectors=vectors)
    except _Found as found:
        return found.args
    raise AssertionError(f"{model} was trained without a program")


def compiled_for(card: Card, group: tuple[Any, ...]) -> str:
    """The text of an epoch's optimised program."""
    try:
        described = {"target_config": _description(card), "topology": "1x1x1"}
        (device,) = topologies.get_topology_desc(platform="cuda", **described).devices
    except (RuntimeError, NotImplementedError) as error:
        sys.exit(f"This needs XLA's CUDA plugin; see docs/speed.md. ({error})")
    with _tracing_for("gpu", card):
        epoch = groups.trace(*group, device)[1].lower()
        return epoch.compile(gpu_options(group[0].precision) | _WITHOUT_A_CARD).as_text()


def count_step(program: str) -> tuple[float, float]:
    """The kernels and host waits in one turn of the epoch's heaviest loop, which is training's.

    The host waits to learn which branch to take, and whether a loop of unknown length goes on. Such
    a loop makes the waits infinite, and its kernels count once.
    """
    computations: dict[str, list[str]] = {}
    for line in program.splitlines():
        if header := re.match(r"(ENTRY )?%(\S+) .*\{$", line):
            lines = computations.setdefault("ENTRY" if header[1] else header[2], [])
        elif line.startswith("  ") and computations:
            lines.append(line)

    def count(name: str) -> tuple[float, float]:
        kernels = waits = 0
        for line in computations[name]:
            operation = re.search(r"\s([a-z][a-z-]*)\(", line)[1]
            if operation == "while":
                inner = count(_body(line))
                turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
                kernels += inner[0] * (int(turns[1]) if turns else 1)
                waits += inner[1] * int(turns[1]) if turns else math.inf
            elif operation == "conditional":
                names = re.search(r"(branch|true)_computation.*?(\}|metadata|$)", line)[0]
                branches = [count(x) for x in re.findall(r"%([\w.-]+)", names)]
                kernels += max(x for x, _ in branches)
                waits += max(x for _, x in branches) + 1
            elif operation == "call":
                inner = count(re.search(r"to_apply=%([^\s,]+)", line)[1])
                kernels, waits = kernels + inner[0], waits + inner[1]
            elif operation not in _NO_KERNEL:
                kernels += 1
        return kernels, waits

    return max(count(_body(line)) for line in computations["ENTRY"] if " while(" in line)


def _body(loop: str) -> str:
    return re.search(r"body=%([^\s,]+)", loop)[1]


@contextlib.contextmanager
def _tracing_for(backend: str, card: Card | None) -> Iterator[None]:
    """Makes pktjax, and Pallas, see another device than this machine has."""
    jax.clear_caches()
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch("jax.default_backend", return_value=backend))
        if card:
            stack.enter_context(mock.patch("jax.local_devices", return_value=[card]))
            with contextlib.suppress(AttributeError):  # JAX 0.10 asks `local_devices`
                kind = "jax._src.pallas.triton.gpu_info.get_device_kind"
                stack.enter_context(mock.patch(kind, return_value=card.device_kind))
        yield


def _description(card: Card) -> str:
    """XLA's `GpuTargetConfigProto`, as text."""
    major, minor = card.compute_capability.split(".")
    fields = {
        "cuda_compute_capability": f"{{ major: {major} minor: {minor} }}",
        "core_count": card.multiprocessors,
        "threads_per_core_limit": card.threads_each,
        "l2_cache_size": card.cache_mib << 20,
        "device_memory_size": card.memory_gb * 10**9,
        "memory_bandwidth": card.gb_per_second * 10**9,
        "shared_memory_per_block": 48 << 10,
        "threads_per_warp": 32,
        "threads_per_block_limit": 1024,
        "fpus_per_core": card.threads_each // 16,
        "clock_rate_ghz": 1.6,
        "block_dim_limit_x": 2**31 - 1,
    }
    fields |= {f"block_dim_limit_{x}": 2**16 - 1 for x in "yz"}
    fields |= {f"registers_per_{x}_limit": 2**16 for x in ("core", "block")}
    fields |= {
        f"shared_memory_per_{x}": card.shared_kib_each << 10 for x in ("core", "block_optin")
    }
    device = " ".join(f"{name}: {value}" for name, value in fields.items())
    software = "runtime_version { major: 12 minor: 9 } dnn_version_info { major: 9 }"
    return f'platform_name: "CUDA" gpu_device_info {{ {device} }} {software}'
