"""One training on several of a CPU's cores, each of which takes a part of every batch.

XLA runs one program on one core, but for its largest products. So the steps of `run_epoch` are
compiled apart here, and threads call them.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pktjax.compile_cache import make_room_for_a_program
from pktjax.features.attempts import NONE
from pktjax.features.batches import Dataset
from pktjax.features.planning import capacities_of, rows_of
from pktjax.models.contract import splits_batches
from pktjax.models.kernels.products import products_in
from pktjax.sweep.groups import (
    ON_A_CPU,
    RUNS_ONCE,
    as_group,
    only_member,
    shapes_on,
    stack_members,
    start_group,
)
from pktjax.training import loop
from pktjax.training.lazy_adam import are_huge
from pktjax.training.loop import Member, Setup, Training
from pktjax.training.passes import Gradient, Weights

# Below these, handing out parts takes longer than it saves, and so does compiling for them.
_LEAST_ROWS, _LEAST_ROWS_OF_A_PART = 20_000, 500


def split_program(setup: Setup, data: Dataset, member: Member, cores: int) -> "SplitProgram | None":
    """None unless the training can gain from several of `cores`."""
    rows = rows_of(data, member.plan.training[0]).sum(axis=1)
    worthwhile = rows.sum() // max(np.count_nonzero(rows), 1) // _LEAST_ROWS_OF_A_PART
    parts = int(min(cores, worthwhile, member.plan.training.shape[-1] // 4))
    if parts < 2 or rows.sum() < _LEAST_ROWS or not splits_batches(setup.model):
        return None
    params = start_group.eval_shape(setup, data, stack_members([member], 1)).params
    if are_huge(setup.model, params, data, setup.capacities[-1]):
        return None
    return SplitProgram(setup, data, member, parts)


class SplitProgram:
    """A `Program` for one member. Its results differ only by rounding."""

    width = 1

    def __init__(self, setup: Setup, data: Dataset, member: Member, parts: int) -> None:
        self._parts, self._data = parts, data
        plans = [(int(member.fold), self._split(member.plan.training))]
        of_parts = setup._replace(capacities=capacities_of(data, plans))

        shared = shapes_on(jax.local_devices()[0], (data, stack_members([member], 1)))
        start = start_group.trace(setup, *shared)
        training = shapes_on(jax.local_devices()[0], start.out_info)
        batch, validation = member.plan.training[0, 0], member.plan.validation
        make_room_for_a_program()
        with ThreadPoolExecutor() as pool:

            def compiled(function: Any, *arguments: Any) -> Any:
                traced = function.trace(*arguments)
                return pool.submit(traced.lower().compile, ON_A_CPU), traced.out_info

            find, gradient = compiled(_gradient, of_parts, *shared, training.latest, batch)
            check, checked = compiled(_validate, setup, *shared, training, validation)
            sums, gradients = np.zeros(2, np.float32), [gradient] * parts
            update, _ = compiled(_update, setup, *shared, training.latest, sums, batch, gradients)
            end, _ = compiled(_end, setup, shared[0], training, sums, [checked] * parts)
            begin = pool.submit(start.lower().compile, RUNS_ONCE)
        programs = [x.result() for x in (begin, find, update, check, end)]
        self._start, self._gradient, self._update, self._validate, self._end = programs
        usage = [x.memory_analysis() for x in programs]
        each = [x.temp_size_in_bytes + x.output_size_in_bytes for x in usage]
        self.memory: int = parts * max(each[1], each[3]) + max(each[2], each[4])

    def on(self, _device: Any) -> tuple[Callable[..., Training], Callable[..., Training]]:
        return self._start, self._run_epoch

    def _run_epoch(self, data: Dataset, group: Member, training: Training) -> Training:
        batches = np.asarray(group.plan.training)[0, np.asarray(training.epochs)[0]]
        batches = batches[(batches != NONE).any(axis=1)]
        weights, sums = training.latest, np.zeros(2, np.float32)
        with ThreadPoolExecutor(self._parts - 1) as pool:

            def on_each(parts: np.ndarray, program: Any, *arguments: Any) -> list[Any]:
                def run(part: np.ndarray) -> Any:
                    return jax.block_until_ready(program(*arguments, part))

                others = pool.map(run, parts[1:])
                return [run(parts[0]), *others]

            for batch, parts in zip(batches, self._split(batches), strict=True):
                gradients = on_each(parts, self._gradient, data, group, weights)
                weights, sums = self._update(data, group, weights, sums, batch, gradients)
                del gradients  # before the next ones are made
            training, batches = training._replace(latest=weights), group.plan.validation
            parts = np.full((self._parts, *batches.shape[1:]), NONE, np.int32)
            for index, part in enumerate(parts):
                own = np.asarray(batches)[0, index :: self._parts]
                part[: len(own)] = own
            validation = on_each(parts, self._validate, data, group, training)
        return self._end(data, training, sums, validation)

    def _split(self, batches: np.ndarray) -> np.ndarray:
        """[..., B] histories to [batches, parts, B]. Each keeps its place, which dropout reads.

        From the longest down, each goes to the part that has the fewest rows so far.
        """
        batches = batches.reshape(-1, batches.shape[-1])
        rows, each = rows_of(self._data, batches), np.arange(len(batches))
        parts = np.full((len(batches), self._parts, batches.shape[1]), NONE, np.int32)
        held = np.zeros(parts.shape[:2], int)
        for place in np.argsort(-rows, kind="stable").T:
            lightest = held.argmin(axis=1)
            parts[each, lightest, place] = batches[each, place]
            held[each, lightest] += rows[each, place]
        return parts


@partial(jax.jit, static_argnums=0)
def _gradient(setup: Setup, data: Dataset, group: Member, weights: Weights, part: Any) -> Gradient:
    with products_in(setup.precision):
        return loop.learner_of(setup, data, only_member(group)).gradient(only_member(weights), part)


@partial(jax.jit, static_argnums=0, donate_argnums=3)
def _update(
    setup: Setup, data: Dataset, group: Member, weights: Weights, sums: Any, batch: Any, parts: Any
) -> tuple[Weights, jax.Array]:
    with products_in(setup.precision):
        gradient = optax.tree.add(*parts)
        weights = loop.learner_of(setup, data, only_member(group)).update(
            only_member(weights), batch, gradient
        )
    return as_group(weights), sums + jnp.stack(gradient[:2])


@partial(jax.jit, static_argnums=0)
def _validate(setup: Setup, data: Dataset, group: Member, training: Training, batches: Any) -> Any:
    return loop.validate(setup, data, only_member(group), only_member(training), batches)


@partial(jax.jit, static_argnums=0, donate_argnums=2)
def _end(setup: Setup, data: Dataset, training: Training, sums: Any, parts: Any) -> Training:
    validation = optax.tree.add(*parts)
    return as_group(
        loop.end_epoch(setup, data, only_member(training), sums[0] / sums[1], validation)
    )
