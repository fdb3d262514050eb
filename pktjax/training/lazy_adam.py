"""Adam on huge tables of items, at the cost of the rows that a batch touches.

Adam moves a row even in the steps that do not touch it, as its momentum dies away. That drift is a
known series, so it is added in one go when the row is next read, and at the end of an epoch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from pktjax.features.attempts import NONE, Array, Attempts
from pktjax.features.batches import Capacity, Dataset, distinct, take_batch
from pktjax.models.contract import Model, Params, item_tables_of
from pktjax.models.kernels.rows import read_rows

_HUGE = 2**24  # weights in one table
_B1, _B2, _EPSILON = 0.9, 0.999, 1e-8  # optax's defaults
_LASTING = 128  # steps, after which a millionth of the momentum is left


def are_huge(model: Model, params: Params, data: Dataset, capacity: Capacity) -> bool:
    """Whether a table is huge, and no batch touches half of its rows."""
    names, leaves = item_tables_of(model), jax.tree.leaves_with_path(params)
    is_huge = bool(names) and any(x.size >= _HUGE for path, x in leaves if path[-1].key in names)
    return is_huge and 2 * _most_touched(data, capacity) <= data.attempts.sizes.items


def scan_touched_rows(
    step: Callable[..., Any],
    model: Model,
    capacity: Capacity,
    learning_rate: Array,
    weights: Any,
    data: Dataset,
    fold: Array,
    batches: Array,
) -> Any:
    """`lax.scan(step, weights, batches)`, where each step sees a log of its batch's items alone."""
    items, most = data.attempts.sizes.items, _most_touched(data, capacity)

    def on_tables(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
        def call(path: Any, *leaves: Any) -> Any:
            is_table = getattr(path[-1], "key", None) in item_tables_of(model)
            return function(*leaves) if is_table else leaves[0]

        return jax.tree.map_with_path(call, tree, *others)

    def catch_up(weights: Any, since: jax.Array, whole: Params) -> Any:
        """For the items whose rows `weights` holds, each last moved at step `since`."""
        adam, *rest = weights.optimizer
        speed, epsilon, idle = *_drift(since, weights.steps), weights.steps - since

        def by_row(values: jax.Array, table: jax.Array, for_shared: float) -> jax.Array:
            blocks, shared = divmod(len(table), items)
            rows = jnp.pad(jnp.tile(values, blocks), (shared, 0), constant_values=for_shared)
            return rows.reshape(-1, *[1] * (table.ndim - 1))

        def moved(rows: jax.Array, mean: jax.Array, square: jax.Array, table: jax.Array) -> Any:
            spread = jnp.sqrt(square) + by_row(epsilon, table, 1)
            return rows - learning_rate * by_row(speed, table, 0) * mean / spread

        def decayed(rate: float, tree: Any) -> Any:
            factor = jnp.float32(rate) ** idle
            return on_tables(lambda x, table: x * by_row(factor, table, 1), tree, whole)

        params = on_tables(moved, weights.params, adam.mu, adam.nu, whole)
        adam = adam._replace(mu=decayed(_B1, adam.mu), nu=decayed(_B2, adam.nu))
        return weights._replace(params=params, optimizer=(adam, *rest))

    def narrow_step(carried: Any, histories: jax.Array) -> Any:
        (weights, since), batch = carried, take_batch(data, fold, histories, capacity).attempts
        ids, count, _ = distinct(jnp.where(batch.mask[:, None], batch.items, NONE), items, most)
        ids = jnp.where(jnp.arange(most) < count, ids, items)
        rows = partial(item_rows, ids, items)

        def narrow(attempts: Attempts) -> Attempts:
            places = jnp.searchsorted(ids, attempts.items).clip(max=most - 1)
            return attempts.replace(
                sizes=attempts.sizes._replace(items=most),
                items=jnp.where(attempts.items == NONE, NONE, places),
                difficulty=None,
            )

        few = on_tables(lambda x: read_rows(x, rows(len(x))), weights)
        few, sums = step(catch_up(few, read_rows(since, ids), weights.params), histories, narrow)
        weights = on_tables(lambda new, x: _write(x, rows(len(x)), new), few, weights)
        return (weights, _write(since, ids, few.steps)), sums

    carried, sums = lax.scan(narrow_step, (weights, jnp.full(items, weights.steps)), batches)
    return catch_up(carried[0], carried[1], weights.params), sums


def item_rows(ids: Array, items: int, length: int) -> jax.Array:
    """A table's shared rows, then the rows of `ids` in each of its blocks of `items` rows.

    An id of `items` or more gives a row past the end.
    """
    blocks, shared = divmod(length, items)
    own = jnp.where(ids < items, shared + items * jnp.arange(blocks)[:, None] + ids, length)
    return jnp.append(jnp.arange(shared), own)


def _drift(since: jax.Array, now: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The multiple of `mu / (sqrt(nu) + epsilon)` that idle steps add up to, and that epsilon."""
    later = jnp.arange(1, _LASTING + 1, dtype=jnp.float32)
    step = since[:, None].astype(jnp.float32) + later
    root = jnp.sqrt((1 - _B2**step) / _B2**later)
    terms = jnp.where(step <= now, _B1**later / (1 - _B1**step) * root, 0)
    speed = terms.sum(axis=1)
    return speed, _EPSILON * jnp.where(speed > 0, (terms * root).sum(axis=1) / speed, 1)


def _most_touched(data: Dataset, capacity: Capacity) -> int:
    return capacity.attempts * data.attempts.items.shape[1]


def _write(table: jax.Array, rows: jax.Array, values: jax.Array) -> jax.Array:
    return table.at[rows].set(values, mode="drop", unique_indices=True)
