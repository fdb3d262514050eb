"""LSTM and GRU recurrences over histories laid end to end.

A padded batch runs every student for as long as the longest. Here the attempts are dealt onto a few
lanes that all finish together, so almost no step is spent on padding. A recent NVIDIA card runs
`fused.py` in place of the loops. `H` is the hidden width.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from pktjax.features.attempts import Attempts
from pktjax.models.kernels import fused
from pktjax.models.kernels.products import product
from pktjax.models.kernels.rows import longest_in_sweep, on_cpu, read_rows, sum_blocks

Parts = Sequence[jax.Array]  # [..., H] each

_ONCE_EACH: dict[str, Any] = {
    "mode": "drop",
    "wrap_negative_indices": False,
    "unique_indices": True,
}


class Cell(NamedTuple):
    """A recurrent cell, less its two products. Gates are in PyTorch's order."""

    gates: int
    states: int  # the state is [states * H], with the output first
    # From four sums and the state, to the next state. A sum adds a gate's two products, except that
    # a cell of three gates gets the last gate's apart: the input's, then the state's.
    step: Callable[[Parts, Parts], Parts]


def _lstm_step(sums: Parts, state: Parts) -> Parts:
    write, keep, candidate, read = sums
    memory = _sigmoid(keep) * state[1] + _sigmoid(write) * jnp.tanh(candidate)
    return [_sigmoid(read) * jnp.tanh(memory), memory]


def _gru_step(sums: Parts, state: Parts) -> Parts:
    reset, keep, input_candidate, state_candidate = sums
    candidate = jnp.tanh(input_candidate + _sigmoid(reset) * state_candidate)
    return [candidate + _sigmoid(keep) * (state[0] - candidate)]


def _sigmoid(x: jax.Array) -> jax.Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5  # cheaper than exp and a division


LSTM = Cell(gates=4, states=2, step=_lstm_step)
GRU = Cell(gates=3, states=1, step=_gru_step)


class _Schedule(NamedTuple):
    """Lane `l` runs row `rows[l * ticks + t]` at tick `t`. The value N stands for no row."""

    ticks: jax.Array  # []
    lanes: jax.Array  # [L] their numbers
    lengths: jax.Array  # [B]
    rows: jax.Array  # [N]
    previous: jax.Array  # [N] the row before each in its history


def run_recurrence(
    cell: Cell, kernel: jax.Array, bias: jax.Array, inputs: jax.Array, attempts: Attempts
) -> jax.Array:
    """Runs `cell` along each history from a zero state.

    Args:
        kernel: [H, gates * H], applied with `bias` to the previous output.
        inputs: [N, gates * H], each attempt's input, already projected.

    Returns:
        [N, H] outputs. Row `n` depends on its history's inputs up to and including `n`.
    """
    return _run(cell, kernel, bias, inputs, _schedule(attempts))


def advance(
    cell: Cell, kernel: jax.Array, bias: jax.Array, inputs: jax.Array, state: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """One step of each row: the new state, and the [4 * H] sums that it came from."""
    sums = _combine(cell, inputs, product(state[:, : len(kernel)], kernel) + bias)
    return _step(cell, sums, state), sums


def _step(cell: Cell, sums: jax.Array, state: jax.Array) -> jax.Array:
    return jnp.hstack(cell.step(jnp.hsplit(sums, 4), jnp.hsplit(state, cell.states)))


def _combine(cell: Cell, from_input: jax.Array, from_state: jax.Array) -> jax.Array:
    if cell.gates == 4:
        return from_input + from_state
    cut = [from_input.shape[-1] // 3 * 2]
    (one, one_rest), (other, other_rest) = (jnp.split(x, cut, 1) for x in (from_input, from_state))
    return jnp.hstack([one + other, one_rest, other_rest])


def _split(cell: Cell, d_sums: jax.Array) -> tuple[jax.Array, ...]:
    """The gradients of the input's product and of the state's."""
    shape = jax.ShapeDtypeStruct((len(d_sums), d_sums.shape[1] // 4 * cell.gates), d_sums.dtype)
    return jax.linear_transpose(partial(_combine, cell), shape, shape)(d_sums)


def _lanes(attempts: Attempts) -> int:
    # The longest history of a batch is typically three times the mean, so a third as many lanes as
    # histories stay full. On a CPU, five were faster than six or eight for sixteen histories.
    histories = len(attempts.lengths)
    return min(histories, attempts.lanes or 5 * -(-histories // 16)) if on_cpu() else histories


def _schedule(attempts: Attempts) -> _Schedule:
    """McNaughton's wrap-around rule (1959), which takes the fewest ticks possible.

    Lanes are filled in turn. A history that runs off the end of one starts at the beginning of the
    next and finishes at the end of the first; no history is longer than a lane, so the two parts
    never overlap in time.
    """
    size, position = len(attempts.correct), attempts.position
    row, lanes = jnp.arange(size, dtype=jnp.int32), _lanes(attempts)
    ticks = jnp.maximum(jnp.max(attempts.lengths), -(-attempts.count // lanes)).clip(min=1)
    start, length = row - position, jnp.asarray(attempts.lengths)[attempts.history].clip(min=1)
    overrun = (start % ticks + length - ticks).clip(min=0)
    return _Schedule(
        ticks=ticks,
        lanes=jnp.arange(lanes),
        lengths=jnp.asarray(attempts.lengths),
        rows=jnp.where(attempts.mask, start + (position + overrun) % length, size),
        previous=jnp.where(attempts.mask & (position > 0), row - 1, size),
    )


def _rows_at(schedule: _Schedule, tick: jax.Array) -> tuple[jax.Array, jax.Array]:
    size, lanes = len(schedule.rows), schedule.lanes
    slots = jnp.where((tick >= 0) & (tick < schedule.ticks), tick + schedule.ticks * lanes, size)
    rows = read_rows(schedule.rows, slots, size)
    return rows, read_rows(schedule.previous, rows, size)


def _store(array: jax.Array, rows: jax.Array, values: jax.Array) -> jax.Array:
    return array.at[rows].set(values, **_ONCE_EACH)


def _each_tick(step: Callable[[jax.Array, Any], Any], ticks: jax.Array, buffers: Any) -> Any:
    """A GPU waits for the host at each turn of a loop of unknown length, so it takes long turns."""
    if on_cpu():
        return lax.fori_loop(0, ticks, step, buffers)

    def run(index: jax.Array, buffers: Any) -> Any:
        return lax.fori_loop(0, 16, lambda tick, x: step(16 * index + tick, x), buffers, unroll=4)

    return lax.fori_loop(0, -(-ticks // 16), run, buffers)


def _forward_loop(
    cell: Cell, kernel: jax.Array, bias: jax.Array, inputs: jax.Array, schedule: _Schedule
) -> tuple[jax.Array, jax.Array]:
    """[N, states * H] states and [N, 4 * H] sums."""

    def step(tick: jax.Array, buffers: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        states, all_sums = buffers
        rows, previous = _rows_at(schedule, tick)
        state = read_rows(states, previous)
        state, sums = advance(cell, kernel, bias, read_rows(inputs, rows), state)
        return _store(states, rows, state), _store(all_sums, rows, sums)

    empty = (jnp.zeros((len(inputs), x * len(kernel)), inputs.dtype) for x in (cell.states, 4))
    return _each_tick(step, longest_in_sweep(schedule.ticks), tuple(empty))


def _backward_loop(
    cell: Cell, kernel: jax.Array, saved: Parts, d_outputs: jax.Array, schedule: _Schedule
) -> jax.Array:
    """[N, 4 * H] The gradient of the sums."""
    (states, sums), ticks = saved, longest_in_sweep(schedule.ticks)
    transposed = lax.optimization_barrier(kernel.T)  # or XLA transposes it again at every tick

    def widen(d_output: jax.Array) -> jax.Array:
        return jnp.pad(d_output, ((0, 0), (0, (cell.states - 1) * len(kernel))))

    def step(done: jax.Array, buffers: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        d_states, all_d_sums = buffers
        rows, previous = _rows_at(schedule, ticks - 1 - done)
        before = read_rows(sums, rows), read_rows(states, previous)
        d_sums, d_state = jax.vjp(partial(_step, cell), *before)[1](read_rows(d_states, rows))
        d_state += widen(product(_split(cell, d_sums)[1], transposed))
        return d_states.at[previous].add(d_state, **_ONCE_EACH), _store(all_d_sums, rows, d_sums)

    return _each_tick(step, ticks, (widen(d_outputs), jnp.zeros_like(sums)))[1]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _run(cell: Cell, *arguments: Any) -> jax.Array:
    return _forward(cell, *arguments)[0]


def _forward(
    cell: Cell, kernel: jax.Array, bias: jax.Array, inputs: jax.Array, schedule: _Schedule
) -> tuple[jax.Array, Any]:
    if fused.can_run(len(kernel)):
        saved = fused.forward(cell, kernel, bias, inputs, schedule.lengths)
    else:
        saved = _forward_loop(cell, kernel, bias, inputs, schedule)
    return saved[0][:, : len(kernel)], (kernel, schedule, saved)


def _backward(cell: Cell, residuals: Any, d_outputs: jax.Array) -> tuple[Any, ...]:
    kernel, schedule, saved = residuals
    width, size, states = len(kernel), len(d_outputs), saved[0]
    if fused.can_run(width):
        d_sums = fused.backward(cell, kernel, saved, d_outputs, schedule.lengths)
    else:
        d_sums = _backward_loop(cell, kernel, saved, d_outputs, schedule)
    d_inputs, d_from_states = _split(cell, d_sums)

    # The weights' gradient is left out of the loop, where it would be many thin products.
    block = min(size, 128) if on_cpu() else size

    def add_block(totals: Any, start: jax.Array, is_new: jax.Array) -> Any:
        previous = lax.dynamic_slice_in_dim(schedule.previous, start, block)
        outputs = lax.optimization_barrier(read_rows(states[:, :width], previous).T)
        d_block = lax.dynamic_slice_in_dim(d_from_states, start, block) * is_new[:, None]
        d_bias = jnp.matmul(is_new.astype(d_block.dtype), d_block, precision="highest")
        return totals[0] + product(outputs, d_block), totals[1] + d_bias

    zeros = jnp.zeros_like(kernel), jnp.zeros_like(kernel[0])
    return *sum_blocks(add_block, zeros, size, schedule.lengths.sum(), block), d_inputs, None


_run.defvjp(_forward, _backward)
