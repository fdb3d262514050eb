"""Cuts a batch out of a data set, on the device, with no padding between histories."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from pktjax.arrays.attempts import NONE, Array, Attempts, locate_rows


class Capacity(NamedTuple):
    """The static size of a batch's arrays. Results do not depend on it, once every batch fits."""

    attempts: int
    paths: int = 0  # distinct paths


def take_batch(data: Attempts, histories: Array, capacity: Capacity) -> tuple[Attempts, jax.Array]:
    """Takes some histories, with a path table that holds only the paths they use.

    Args:
        histories: [B] int32, indices into `data.lengths`, or NONE.

    Returns:
        The batch, and [N] the row of `data` that each of its rows came from.
    """
    lengths = jnp.where(histories == NONE, 0, data.lengths[histories])
    starts = (jnp.cumsum(data.lengths) - data.lengths)[histories]
    history, position = locate_rows(lengths, capacity.attempts)
    is_real = jnp.arange(capacity.attempts) < lengths.sum()
    rows = jnp.where(is_real, starts[history] + position, 0)
    batch = data.replace(
        lengths=lengths,
        items=data.items[rows],
        correct=data.correct[rows],
        visible=data.visible[rows],
        knowledge=None if data.knowledge is None else data.knowledge[rows],
    )
    if data.paths is None:
        return batch, rows
    paths = jnp.where(is_real[:, None], data.paths[rows], NONE)
    used, _, paths = distinct(paths, len(data.path_table), capacity.paths)
    return batch.replace(paths=paths, path_table=data.path_table[used]), rows


def distinct(keys: jax.Array, bound: int, size: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """`unique` for keys below `bound`, by marking them, which is several times faster than sorting.

    Returns:
        [size] the distinct keys in rising order, then zeros; [] their number; and `keys` as indices
        into them. NONE stays NONE.
    """
    present = jnp.zeros(bound, bool).at[jnp.where(keys == NONE, bound, keys)].set(True, mode="drop")
    index = jnp.cumsum(present, dtype=jnp.int32) - 1
    values = jnp.zeros(size, jnp.int32).at[jnp.where(present, index, size)]
    return (
        values.set(jnp.arange(bound, dtype=jnp.int32), mode="drop"),
        index[-1] + 1,
        jnp.where(keys == NONE, NONE, index[keys]),
    )
