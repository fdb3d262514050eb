"""Attention over histories laid end to end, at a cost that grows with N and not with its square."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from pktjax.features.attempts import NONE, Attempts
from pktjax.models.blocks import by_head, masked_softmax
from pktjax.models.kernels.rows import longest_in_sweep, on_cpu, read_rows

_BLOCK = 48  # rows that share their keys
_SHORT_TIE = 8  # rows by which a tie may begin before a block, and still read the keys near it
_MOST_BLOCKS = 512
_Blocks = tuple[jax.Array, ...]  # [blocks, ...] rows; rows of their keys; each one's first and end


def attend(
    keys: jax.Array, values: jax.Array, attempts: Attempts, heads: int, window: int
) -> jax.Array:
    """[N, D] Each row's attention over the `window` latest rows that it may read, or zeros.

    Args:
        keys: [N, D], which are the queries too.
        values: [N, D].
    """
    size = len(keys)
    rows = jnp.arange(-(-size // _BLOCK) * _BLOCK).reshape(-1, _BLOCK)
    start = (jnp.arange(size) - attempts.position)[rows]
    end = start + jnp.asarray(attempts.visible)[rows]
    start = jnp.maximum(start, end - window)
    near = rows[:, :1] + jnp.arange(-window - _SHORT_TIE, _BLOCK)
    # A tie that began long before the block still reads what came before the tie.
    far = end[:, :1] + jnp.arange(-window, 0)
    far = jnp.where((far < near[:, :1]) & (far >= start[:, :1]), far, NONE)

    blocks = rows, jnp.concatenate([near, far], axis=1), start, end
    if on_cpu():
        mix = partial(_mix_in_turn, heads, keys, values, -(-attempts.count // _BLOCK))
        has_long_tie = longest_in_sweep(jnp.any((far >= 0) & (rows[:, :1] < attempts.count)))
        mixed = jax.lax.cond(
            has_long_tie, partial(mix, blocks), partial(mix, (rows, near, start, end))
        )
    else:
        mixed = _mix_at_once(heads, keys, values, blocks)
    return mixed.reshape(-1, keys.shape[1])[:size]


def _taken(keys: jax.Array, values: jax.Array, block: _Blocks) -> tuple[jax.Array, ...]:
    rows, read, *bounds = block
    return read_rows(keys, rows), read_rows(keys, read), read_rows(values, read), read, *bounds


def _block(heads: int, *block: jax.Array) -> jax.Array:
    (queries, keys, values), (read, start, end) = (by_head(x, heads) for x in block[:3]), block[3:]
    scores = queries / keys.shape[-1] ** 0.5 @ keys.mT
    weights = masked_softmax(scores, (read >= start[:, None]) & (read < end[:, None]))
    return (weights @ values).swapaxes(0, 1).reshape(block[0].shape)


def _mix_at_once(heads: int, keys: jax.Array, values: jax.Array, blocks: _Blocks) -> jax.Array:
    """Each block has a copy of its keys, so a very long history is taken in parts."""

    def mix(part: _Blocks) -> jax.Array:
        # Under the `vmap`, each block's gradient would get a whole table of its own.
        return jax.vmap(partial(_block, heads))(*_taken(keys, values, part))

    if len(blocks[0]) <= _MOST_BLOCKS:
        return mix(blocks)
    padded = (jnp.pad(x, ((0, -len(x) % _MOST_BLOCKS), (0, 0))) for x in blocks)
    parts = tuple(x.reshape(-1, _MOST_BLOCKS, x.shape[1]) for x in padded)
    return jax.lax.map(jax.checkpoint(mix), parts)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _mix_in_turn(
    heads: int, keys: jax.Array, values: jax.Array, count: jax.Array, blocks: _Blocks
) -> jax.Array:
    """The first `count` blocks, one at a time, so that no copy of the keys leaves the cache."""

    def step(index: jax.Array, mixed: jax.Array) -> jax.Array:
        block = tuple(x[index] for x in blocks)
        return mixed.at[index].set(_block(heads, *_taken(keys, values, block)))

    blank = jnp.zeros((*blocks[0].shape, keys.shape[1]), keys.dtype)
    return jax.lax.fori_loop(0, longest_in_sweep(count), step, blank)


def _backward(heads: int, inputs: Any, d_mixed: jax.Array) -> tuple[Any, ...]:
    keys, values, count, blocks = inputs

    def add(total: jax.Array, rows: jax.Array, d_rows: jax.Array) -> jax.Array:
        return total.at[rows].add(d_rows, mode="drop", wrap_negative_indices=False)

    def step(index: jax.Array, totals: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        rows, read, *_ = block = tuple(x[index] for x in blocks)
        pull_back = jax.vjp(partial(_block, heads), *_taken(keys, values, block))[1]
        d_queries, d_keys, d_values, *_ = pull_back(d_mixed[index])
        return add(add(totals[0], rows, d_queries), read, d_keys), add(totals[1], read, d_values)

    zeros = jnp.zeros_like(keys), jnp.zeros_like(values)
    return *jax.lax.fori_loop(0, longest_in_sweep(count), step, zeros), None, None


_mix_in_turn.defvjp(lambda heads, *inputs: (_mix_in_turn(heads, *inputs), inputs), _backward)
