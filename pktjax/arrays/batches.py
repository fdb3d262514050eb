"""Cuts a batch out of a data set, on the device, with no padding between histories."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from pktjax.arrays.attempts import FITTED, NONE, Array, Attempts, locate_rows
from pktjax.arrays.dataset import Dataset


class Capacity(NamedTuple):
    """The static size of a batch's arrays. Results do not depend on it, once every batch fits."""

    attempts: int
    paths: int = 0  # distinct paths


Capacities = tuple[Capacity, ...]  # rising; each costs a compilation


class Batch(NamedTuple):
    attempts: Attempts
    weight: jax.Array  # [N] as in `Dataset`, and 0 for padding
    rows: jax.Array  # [N] where each row is in the data set


def take_batch(data: Dataset, fold: Array, histories: Array, capacity: Capacity) -> Batch:
    """Takes [B] histories, or NONE, with a path table that holds only the paths they use."""
    whole = data.attempts
    lengths = jnp.where(histories == NONE, 0, whole.lengths[histories])
    history, position = locate_rows(lengths, capacity.attempts)
    is_real = jnp.arange(capacity.attempts) < lengths.sum()
    rows = jnp.where(is_real, data.starts[histories[history]] + position, 0)
    attempts = whole.map_rows(lambda name, x: x[fold, rows] if name in FITTED else x[rows])
    attempts = attempts.replace(lengths=lengths, difficulty=whole.difficulty[fold])
    if whole.paths is not None:
        paths = jnp.where(is_real[:, None], attempts.paths, NONE)
        used, _, paths = distinct(paths, whole.path_table.shape[1], capacity.paths)
        attempts = attempts.replace(paths=paths, path_table=whole.path_table[fold, used])
    return Batch(attempts, jnp.where(is_real, data.weight[fold, rows], 0), rows)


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
