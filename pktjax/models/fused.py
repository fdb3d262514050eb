"""A whole recurrence as one GPU kernel, in Pallas, with a block of threads for each history.

A loop in XLA launches several kernels at every tick, and on a GPU those launches are all its cost.
Here a tick's sums are `inputs[n] + output @ kernel`, with four parts of `H`, in float32.
"""

import importlib.util
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from pktjax.models.products import on_a_recent_gpu

_WIDEST = 256  # a block reads all the weights at every tick


def can_run(width: int) -> bool:
    # JAX has deprecated its Triton backend. Without it, the loop gives the same results.
    triton = "jax.experimental.pallas.triton"
    return width <= _WIDEST and on_a_recent_gpu() and bool(importlib.util.find_spec(triton))


def forward(cell: Any, kernel: jax.Array, inputs: jax.Array, lengths: Any) -> Sequence[jax.Array]:
    """[N, states * H] states and [N, 4 * H] sums."""

    def run(start: Any, end: Any, share: Any, *arrays: Any) -> None:
        kernel, inputs, states, sums = arrays
        weights = kernel[...]

        def step(row: jax.Array, state: Any) -> Any:
            output = states[jnp.maximum(row - 1, start), 0]  # the first row's own is still zero
            sums[row] = inputs[row] + jnp.sum(output[:, None, None] * weights, axis=0)
            share()
            state = _write(states, row, cell.step([sums[row, x] for x in range(4)], state))
            share()
            return state

        lax.fori_loop(start, end, step, [jnp.zeros_like(inputs[0, 0])] * cell.states)

    return _each_history(run, lengths, kernel, [inputs], [cell.states, 4])


def backward(
    cell: Any, kernel: jax.Array, saved: Sequence[jax.Array], d_outputs: jax.Array, lengths: Any
) -> jax.Array:
    """[N, 4 * H] The gradient of the sums."""

    def run(start: Any, end: Any, share: Any, *arrays: Any) -> None:
        kernel, states, sums, d_outputs, d_sums, d_previous = arrays
        weights = [kernel[:, x] for x in range(4)]

        def step(done: jax.Array, d_state: Any) -> Any:
            row = end - 1 - done
            previous, following = jnp.maximum(row - 1, start), jnp.minimum(row + 1, end - 1)
            state = [jnp.where(row > start, states[previous, x], 0) for x in range(cell.states)]
            _, pull_back = jax.vjp(cell.step, [sums[row, x] for x in range(4)], state)
            d_output = d_state[0] + d_outputs[row, 0] + d_previous[following, 0]
            d_parts, d_state = pull_back([d_output, *d_state[1:]])
            _write(d_sums, row, d_parts)
            share()
            terms = sum(d_sums[row, x][:, None] * weights[x] for x in range(4))
            d_previous[row, 0] = jnp.sum(terms, axis=0)
            share()
            return d_state

        blank = [jnp.zeros_like(d_outputs[0, 0])] * cell.states
        lax.fori_loop(jnp.zeros_like(end), end - start, step, blank)

    transposed = kernel.reshape(len(kernel), 4, -1).T.reshape(kernel.shape)  # each part's own
    return _each_history(run, lengths, transposed, [*saved, d_outputs], [4, 1])[0]


def _each_history(
    run: Callable[..., None], lengths: Any, kernel: Any, arrays: list[jax.Array], parts: list[int]
) -> Sequence[jax.Array]:
    """Calls `run(start, end, share, kernel, *arrays, *results)`, with rows cut into parts of H.

    Results start as zeros. After `share()`, each thread can read what the others wrote there.
    Handing values on in that way stops Triton from computing them again in many threads.
    """
    from jax.experimental import pallas
    from jax.experimental.pallas import triton

    # Triton's sizes are powers of two. Added units have no weights, and so change nothing.
    width = len(kernel)
    added = pallas.next_power_of_2(width) - width
    arrays = [jnp.pad(kernel, ((0, added), (0, 0))), *arrays]
    arrays = [jnp.pad(x.reshape(len(x), -1, width), ((0, 0), (0, 0), (0, added))) for x in arrays]
    zeros = [jnp.zeros((len(arrays[-1]), x, width + added), kernel.dtype) for x in parts]

    def recurrence(share: Any, bounds: Any, *references: Any) -> None:
        history = pallas.program_id(0)
        used = *references[: len(arrays)], *references[-len(parts) :]  # all but `zeros`
        run(bounds[history], bounds[history + 1], share, *used)

    call = partial(
        pallas.pallas_call,
        out_shape=[jax.ShapeDtypeStruct(x.shape, x.dtype) for x in zeros],
        grid=(len(lengths),),
        input_output_aliases={1 + len(arrays) + x: x for x in range(len(parts))},
        compiler_params=triton.CompilerParams(num_warps=8, num_stages=1),
    )
    results = lax.platform_dependent(
        jnp.cumulative_sum(lengths, include_initial=True, dtype=jnp.int32),
        *arrays,
        *zeros,
        cuda=call(partial(recurrence, triton.debug_barrier)),
        default=call(partial(recurrence, lambda: None), interpret=True),
    )
    return [x[..., :width].reshape(len(x), -1) for x in results]


def _write(reference: Any, row: jax.Array, parts: Sequence[jax.Array]) -> Sequence[jax.Array]:
    for index, part in enumerate(parts):
        reference[row, index] = part
    return parts
