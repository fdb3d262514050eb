"""The `vmap` of one training over a group of members, compiled to fit the memory there is."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.dtypes import canonicalize_dtype
from jax.sharding import make_single_device_sharding
from jax.stages import Compiled, Lowered, Traced

from pktjax.compile_cache import make_room_for_a_program
from pktjax.features.batches import Dataset
from pktjax.models.kernels.products import gpu_options
from pktjax.models.kernels.rows import on_cpu
from pktjax.sweep.memory import does_not_fit
from pktjax.training.loop import Member, Setup, Training, run_epoch, start_training

RUNS_ONCE: dict[str, Any] = {"xla_backend_optimization_level": 0}  # halves the time to compile
# The other cores have trainings of their own, so handing them half of a small kernel only waits.
ON_A_CPU: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
}


class Program:
    """`train` for `width` members, an epoch per call so that it can be watched and interrupted."""

    def __init__(self, setup: Setup, data: Dataset, group: Member) -> None:
        self.width = len(group.fold)
        self._arguments = setup, data, group
        self._options = ON_A_CPU if on_cpu() else gpu_options(setup.precision)
        self._locks = {device: threading.Lock() for device in jax.local_devices()}
        self._compiled: dict[Any, tuple[Compiled, Compiled]] = {}
        usage: Any = self.on(jax.local_devices()[0])[1].memory_analysis()
        self.memory: int = usage.temp_size_in_bytes + usage.output_size_in_bytes  # beyond the data
        self.weights: int = usage.output_size_in_bytes  # with the optimizer's and the best epoch's

    def on(self, device: Any) -> tuple[Compiled, Compiled]:
        """`start_training` and `run_epoch`, compiled when a device first needs them."""
        with self._locks[device], ThreadPoolExecutor(1) as beside:
            if device not in self._compiled:
                make_room_for_a_program()
                start, epoch = _lower(*self._arguments, device)
                starting = beside.submit(start.compile, RUNS_ONCE)
                compiled = epoch.compile(self._options)
                self._compiled[device] = starting.result(), compiled
            return self._compiled[device]


def compile_program(
    setup: Setup, data: Dataset, members: Sequence[Member], width: int, memory: float
) -> Program:
    """Compiles for groups of equal size that are as few as `width` and `memory` allow."""
    while True:
        groups = -(-len(members) // width)
        width = -(-len(members) // groups)
        program = Program(setup, data, stack_members(members[:width], width))
        if program.memory <= memory:
            return program
        if width == 1:
            sizes = data, setup.capacities[-1], program.weights
            raise does_not_fit("One training", program.memory, memory, *sizes)
        width = max(1, int(width * memory / program.memory))


def lower_alone(setup: Setup, data: Dataset, member: Member) -> tuple[Lowered, Lowered]:
    """The start and the epoch of one training. On a CPU, its compilation reuses them."""
    return _lower(setup, data, stack_members([member], 1), jax.local_devices()[0])


def stack_members(members: Sequence[Member], width: int) -> Member:
    """Fills a short group with copies of its last member."""
    filled = [*members, *[members[-1]] * (width - len(members))]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *filled)


def _lower(*arguments: Any) -> tuple[Lowered, Lowered]:
    start, epoch = trace(*arguments)
    return start.lower(), epoch.lower()


def trace(setup: Setup, data: Dataset, group: Member, device: Any) -> tuple[Traced, Traced]:
    shapes = shapes_on(device, (data, group))
    start = start_group.trace(setup, *shapes)
    return start, _run_epoch.trace(setup, *shapes, shapes_on(device, start.out_info))


def shapes_on(device: Any, arrays: Any) -> Any:
    there = make_single_device_sharding(device)

    def shape_of(array: Any) -> jax.ShapeDtypeStruct:
        dtype, is_weak = canonicalize_dtype(array.dtype), getattr(array, "weak_type", False)
        return jax.ShapeDtypeStruct(array.shape, dtype, sharding=there, weak_type=is_weak)

    return jax.tree.map(shape_of, arrays)


@partial(jax.jit, static_argnums=0)
def start_group(setup: Setup, data: Dataset, group: Member) -> Training:
    return _over_members(partial(start_training, setup, data), group)


@partial(jax.jit, static_argnums=0, donate_argnums=3)
def _run_epoch(setup: Setup, data: Dataset, group: Member, trainings: Training) -> Training:
    return _over_members(partial(run_epoch, setup, data), group, trainings)


def _over_members(function: Callable[..., Training], group: Member, *others: Any) -> Training:
    if len(group.fold) > 1:
        return jax.vmap(function)(group, *others)
    # The same result as a `vmap` over one member, and quicker to compile.
    return as_group(function(*only_member((group, *others))))


def only_member(group: Any) -> Any:
    return jax.tree.map(lambda x: x[0], group)


def as_group(member: Any) -> Any:
    return jax.tree.map(lambda x: x[None], member)
