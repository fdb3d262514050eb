"""A whole recurrence as one GPU kernel, in Pallas, with a block of threads for each history.

A loop in XLA launches several kernels at every tick, and on a GPU those launches are all its cost.
Arrays are as in `recurrence.py`. Products are float32 in every mode.
"""

import importlib.util
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from pktjax.models.kernels.products import on_a_recent_gpu

_WIDEST = 128  # whose weights about fill a multiprocessor's registers


def can_run(width: int) -> bool:
    # JAX has deprecated its Triton backend. Without it, the loop gives the same results.
    triton = "jax.experimental.pallas.triton"
    return width <= _WIDEST and on_a_recent_gpu() and bool(importlib.util.find_spec(triton))


def forward(
    cell: Any, kernel: jax.Array, bias: jax.Array, inputs: jax.Array, lengths: jax.Array
) -> Sequence[jax.Array]:
    """[N, states * H] states and [N, 4 * H] sums."""

    def run(start: Any, end: Any, *arrays: Any) -> None:
        kernel, bias, inputs, states, sums = arrays
        gates, added = range(cell.gates), 2 * cell.gates - 4
        weights = [kernel[:, g] for g in gates]

        def step(row: jax.Array, state: Any) -> Any:
            given = [inputs[row, g] for g in gates]
            carried = [jnp.sum(state[0][:, None] * weights[g], 0) + bias[0, g] for g in gates]
            parts = [*map(jnp.add, given[:added], carried), *given[added:], *carried[added:]]
            _write(sums, row, parts)
            return _write(states, row, cell.step(parts, state))

        lax.fori_loop(start, end, step, [jnp.zeros_like(bias[0, 0])] * cell.states)

    return _each_history(run, lengths, kernel, [bias[None], inputs], [cell.states, 4])


def backward(
    cell: Any, kernel: jax.Array, saved: Sequence[jax.Array], d_outputs: jax.Array, lengths: Any
) -> jax.Array:
    """[N, 4 * H] The gradient of the sums."""

    def run(start: Any, end: Any, *arrays: Any) -> None:
        kernel, states, sums, d_outputs, d_sums = arrays
        gates = range(cell.gates)
        weights = [kernel[:, g] for g in gates]

        def step(done: jax.Array, d_state: Any) -> Any:
            row = end - 1 - done
            previous = jnp.maximum(row - 1, start)
            state = [jnp.where(row > start, states[previous, s], 0) for s in range(cell.states)]
            _, pull_back = jax.vjp(cell.step, [sums[row, g] for g in range(4)], state)
            d_parts, d_state = pull_back([d_state[0] + d_outputs[row, 0], *d_state[1:]])
            _write(d_sums, row, d_parts)
            d_carried = [*d_parts[: cell.gates - 1], d_parts[-1]]
            d_output = sum(d[:, None] * w for d, w in zip(d_carried, weights, strict=True))
            return [d_state[0] + jnp.sum(d_output, 0), *d_state[1:]]

        blank = [jnp.zeros_like(d_outputs[0, 0])] * cell.states
        lax.fori_loop(jnp.zeros_like(end), end - start, step, blank)

    width = len(kernel)
    transposed = kernel.reshape(width, -1, width).T.reshape(width, -1)  # each gate's own
    return _each_history(run, lengths, transposed, [*saved, d_outputs], [4])[0]


def _each_history(
    run: Callable[..., None], lengths: Any, kernel: Any, arrays: list[jax.Array], parts: list[int]
) -> Sequence[jax.Array]:
    """Calls `run(start, end, kernel, *arrays, *results)`, with rows cut into parts of H."""
    from jax.experimental import pallas
    from jax.experimental.pallas import triton

    def program(bounds: Any, *references: Any) -> None:
        history = pallas.program_id(0)
        # The zeros that the results start from are among the inputs too.
        used = *references[: len(arrays)], *references[-len(parts) :]
        run(bounds[history], bounds[history + 1], *used)

    # Triton's sizes are powers of two. Added units have no weights, and so change nothing.
    width = len(kernel)
    added = pallas.next_power_of_2(width) - width
    arrays = [jnp.pad(kernel, ((0, added), (0, 0))), *arrays]
    arrays = [jnp.pad(x.reshape(len(x), -1, width), ((0, 0), (0, 0), (0, added))) for x in arrays]
    zeros = [jnp.zeros((len(arrays[-1]), x, width + added), kernel.dtype) for x in parts]
    call = partial(
        pallas.pallas_call,
        program,
        [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in zeros],
        grid=(len(lengths),),
        input_output_aliases={1 + len(arrays) + i: i for i in range(len(parts))},
        compiler_params=triton.CompilerParams(num_warps=8, num_stages=1),
    )
    bounds = jnp.cumulative_sum(lengths, include_initial=True, dtype=jnp.int32)
    operands = bounds, *arrays, *zeros
    results = lax.platform_dependent(*operands, cuda=call(), default=call(interpret=True))
    return [x[..., :width].reshape(len(x), -1) for x in results]


def _write(reference: Any, row: jax.Array, parts: Sequence[jax.Array]) -> Sequence[jax.Array]:
    for index, part in enumerate(parts):
        reference[row, index] = part
    return parts
