"""What a sweep's trainings share, and how a batch is cut out of it on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from pktjax.features.attempts import FITTED, NONE, Array, Attempts, locate_rows


class Dataset(NamedTuple):
    """Axes as in `Attempts`, and `F` folds."""

    attempts: Attempts  # the fields in `FITTED` have F as a first axis
    starts: Array  # [B] int32, each history's first row
    # Each row's share of its student's loss, or 1. It is 0 for a row that is only context, and for
    # an item that the fold's training students never attempted.
    weight: Array  # [F, N] float32
    widths: Array  # [B] int32, the most items that one of a history's attempts has

    def of_fold(self, fold: int) -> Attempts:
        fitted = {x: getattr(self.attempts, x) for x in FITTED}
        return self.attempts.replace(
            **{name: x[fold] for name, x in fitted.items() if x is not None}
        )


class Plan(NamedTuple):
    """The histories in every batch of one training, padded with NONE."""

    training: Array  # [epochs, batches, B] int32
    validation: Array  # [batches, B] int32


class Capacity(NamedTuple):
    """The static size of a batch's arrays. Results do not depend on it, once every batch fits."""

    attempts: int
    paths: int = 0  # distinct paths
    items: int = 0  # of one attempt; 0 is as many as any has
    lanes: int = 0  # that a CPU's recurrence runs side by side; 0 suits a class's usual lengths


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
    attempts = attempts.replace(
        lengths=lengths, difficulty=whole.difficulty[fold], lanes=capacity.lanes
    )
    if capacity.items:
        attempts = attempts.replace(items=whole.items[rows, : capacity.items])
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
    present = jnp.zeros(bound, bool).at[jnp.where(keys == NONE, bound, keys)].max(True, mode="drop")
    index = jnp.cumsum(present, dtype=jnp.int32) - 1
    values = jnp.zeros(size, jnp.int32).at[jnp.where(present, index, size)]
    return (
        values.max(jnp.arange(bound, dtype=jnp.int32), mode="drop"),
        index[-1] + 1,
        jnp.where(keys == NONE, NONE, index[keys]),
    )
