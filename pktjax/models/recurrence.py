"""LSTM and GRU recurrences over histories laid end to end.

A padded batch runs every student for as long as the longest. Here the attempts are dealt onto a few
lanes that all finish together, so almost no step is spent on padding. `H` is the hidden width.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from pktjax.features.attempts import Attempts
from pktjax.models.products import product
from pktjax.models.rows import longest_in_sweep, on_cpu, read_rows, sum_blocks


class Cell(NamedTuple):
    """A recurrent cell, less its two products. Gates are in PyTorch's order."""

    gates: int
    states: int  # the state is [states * H], with the output first
    # Linear, from the two products to all that `step` needs of them. Only that is kept.
    combine: Callable[[jax.Array, jax.Array], jax.Array]
    step: Callable[[jax.Array, jax.Array], jax.Array]


def _lstm_step(sums: jax.Array, state: jax.Array) -> jax.Array:
    write, keep, candidate, read = jnp.split(sums, 4, axis=-1)
    memory = _sigmoid(keep) * jnp.split(state, 2, axis=-1)[1]
    memory += _sigmoid(write) * jnp.tanh(candidate)
    return jnp.concatenate([_sigmoid(read) * jnp.tanh(memory), memory], axis=-1)


def _gru_combine(from_input: jax.Array, from_state: jax.Array) -> jax.Array:
    cut = [from_input.shape[-1] // 3 * 2]
    (one, one_rest), (other, other_rest) = (jnp.split(x, cut, -1) for x in (from_input, from_state))
    return jnp.concatenate([one + other, one_rest, other_rest], axis=-1)


def _gru_step(sums: jax.Array, state: jax.Array) -> jax.Array:
    reset, keep, input_candidate, state_candidate = jnp.split(sums, 4, axis=-1)
    candidate = jnp.tanh(input_candidate + _sigmoid(reset) * state_candidate)
    return candidate + _sigmoid(keep) * (state - candidate)


def _sigmoid(x: jax.Array) -> jax.Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5  # cheaper than exp and a division


LSTM = Cell(gates=4, states=2, combine=jnp.add, step=_lstm_step)
GRU = Cell(gates=3, states=1, combine=_gru_combine, step=_gru_step)


class _Schedule(NamedTuple):
    """Lane `l` runs row `rows[l * ticks + t]` at tick `t`. The value N stands for no row."""

    ticks: jax.Array  # []
    real_rows: jax.Array  # []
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
    lanes = _lanes(len(attempts.lengths))
    return _run(cell, lanes, kernel, bias, inputs, _schedule(attempts, lanes))


def advance(
    cell: Cell, kernel: jax.Array, bias: jax.Array, inputs: jax.Array, state: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """One step of each row: the new state, and the [4 * H] sums that it came from."""
    sums = cell.combine(inputs, product(state[:, : len(kernel)], kernel) + bias)
    return cell.step(sums, state), sums


def _lanes(histories: int) -> int:
    # The longest history of a batch is typically three times the mean, so a third as many lanes as
    # histories stay full. On a CPU, five were faster than six or eight for sixteen histories.
    return min(histories, 5 * -(-histories // 16)) if on_cpu() else histories


def _schedule(attempts: Attempts, lanes: int) -> _Schedule:
    """McNaughton's wrap-around rule (1959), which takes the fewest ticks possible.

    Lanes are filled in turn. A history that runs off the end of one starts at the beginning of the
    next and finishes at the end of the first; no history is longer than a lane, so the two parts
    never overlap in time.
    """
    size, position = len(attempts.correct), attempts.position
    row = jnp.arange(size, dtype=jnp.int32)
    ticks = jnp.maximum(jnp.max(attempts.lengths), -(-attempts.count // lanes)).clip(min=1)
    start, length = row - position, jnp.asarray(attempts.lengths)[attempts.history].clip(min=1)
    overrun = (start % ticks + length - ticks).clip(min=0)
    return _Schedule(
        ticks=ticks,
        real_rows=attempts.count,
        rows=jnp.where(attempts.mask, start + (position + overrun) % length, size),
        previous=jnp.where(attempts.mask & (position > 0), row - 1, size),
    )


def _rows_at(schedule: _Schedule, lanes: int, tick: jax.Array) -> tuple[jax.Array, jax.Array]:
    size = len(schedule.rows)
    slots = jnp.where(tick < schedule.ticks, tick + schedule.ticks * jnp.arange(lanes), size)
    rows = read_rows(schedule.rows, slots, size)
    return rows, read_rows(schedule.previous, rows, size)


def _store(array: jax.Array, rows: jax.Array, values: jax.Array) -> jax.Array:
    return array.at[rows].set(values, mode="drop", wrap_negative_indices=False)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _run(cell: Cell, lanes: int, *arguments: Any) -> jax.Array:
    return _forward(cell, lanes, *arguments)[0]


def _forward(
    cell: Cell,
    lanes: int,
    kernel: jax.Array,
    bias: jax.Array,
    inputs: jax.Array,
    schedule: _Schedule,
) -> tuple[jax.Array, Any]:
    width = len(kernel)

    def step(tick: jax.Array, buffers: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        states, all_sums = buffers
        rows, previous = _rows_at(schedule, lanes, tick)
        state = read_rows(states, previous)
        state, sums = advance(cell, kernel, bias, read_rows(inputs, rows), state)
        return _store(states, rows, state), _store(all_sums, rows, sums)

    empty = tuple(jnp.zeros((len(inputs), x * width), inputs.dtype) for x in (cell.states, 4))
    states, sums = lax.fori_loop(0, longest_in_sweep(schedule.ticks), step, empty)
    return states[:, :width], (kernel, schedule, states, sums)


def _backward(cell: Cell, lanes: int, saved: Any, d_outputs: jax.Array) -> tuple[Any, ...]:
    kernel, schedule, states, sums = saved
    width, size, ticks = len(kernel), len(sums), longest_in_sweep(schedule.ticks)
    transposed = lax.optimization_barrier(kernel.T)  # or XLA transposes it again at every tick

    def widen(d_output: jax.Array) -> jax.Array:
        return jnp.pad(d_output, ((0, 0), (0, (cell.states - 1) * width)))

    def split(d_sums: jax.Array) -> tuple[jax.Array, ...]:
        shape = jax.ShapeDtypeStruct((len(d_sums), cell.gates * width), d_sums.dtype)
        return jax.linear_transpose(cell.combine, shape, shape)(d_sums)

    def step(done: jax.Array, buffers: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        d_states, all_d_sums = buffers
        rows, previous = _rows_at(schedule, lanes, ticks - 1 - done)
        _, pull_back = jax.vjp(cell.step, read_rows(sums, rows), read_rows(states, previous))
        d_sums, d_state = pull_back(read_rows(d_states, rows))
        d_state += widen(product(split(d_sums)[1], transposed))
        return (
            d_states.at[previous].add(d_state, mode="drop", wrap_negative_indices=False),
            _store(all_d_sums, rows, d_sums),
        )

    _, d_sums = lax.fori_loop(0, ticks, step, (widen(d_outputs), jnp.zeros_like(sums)))
    d_inputs, d_from_states = split(d_sums)

    # The weights' gradient is left out of the loop above, where it would be many thin products.
    block = min(size, 128) if on_cpu() else size

    def add_block(totals: Any, start: jax.Array, is_new: jax.Array) -> Any:
        previous = lax.dynamic_slice_in_dim(schedule.previous, start, block)
        outputs = lax.optimization_barrier(read_rows(states[:, :width], previous).T)
        d_block = lax.dynamic_slice_in_dim(d_from_states, start, block) * is_new[:, None]
        d_bias = is_new.astype(d_block.dtype) @ d_block
        return totals[0] + product(outputs, d_block), totals[1] + d_bias

    zeros = jnp.zeros_like(kernel), jnp.zeros_like(kernel[0])
    return *sum_blocks(add_block, zeros, size, schedule.real_rows, block), d_inputs, None


_run.defvjp(_forward, _backward)
