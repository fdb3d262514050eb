"""Row-wise work whose cost follows the real rows, not the static size of the arrays.

Batches differ in their numbers of attempts and paths, but a compiled program has one shape. So the
heavy steps loop over blocks of rows and stop after the last real one. JAX cannot differentiate a
loop of unknown length, hence the custom rule, which also keeps no activations between the passes.
That is for a CPU. An accelerator would wait for the host at each turn, so it takes all the rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.layout import Layout, with_layout_constraint

from pktjax.models.kernels.products import sums_in_any_order

RowFunction = Callable[[Any, Any], Any]


def on_cpu() -> bool:
    """Chooses how work is cut up, never a result: for a CPU's cache, or for few launches."""
    return jax.default_backend() == "cpu"


@jax.custom_batching.custom_vmap
def longest_in_sweep(steps: jax.Array) -> jax.Array:
    """The identity, or under `vmap` the maximum over members.

    A loop whose length differs between members would copy all of its buffers at every step.
    """
    return steps


@longest_in_sweep.def_vmap
def _maximum_over_members(_size: int, _batched: Any, steps: jax.Array) -> tuple[jax.Array, bool]:
    return longest_in_sweep(steps.max(axis=0)), False


def read_rows(array: jax.Array, rows: jax.Array, absent: int = 0) -> jax.Array:
    """`array[rows]`, with `absent` for any row that is negative or past the end.

    On a GPU its gradient is the same in every run, at far less cost than that of plain indexing.

    Example:
        >>> pktjax.models.read_rows(jnp.array([5, 7]), jnp.array([1, -1])).tolist()
        [7, 0]
    """
    array = jnp.asarray(array)
    if on_cpu() or not jnp.issubdtype(array.dtype, jnp.floating):
        return _read(array, rows, absent)
    return (_read_in_place if sums_in_any_order() else _read_repeatably)(array, rows, absent)


def _read(array: jax.Array, rows: jax.Array, absent: int) -> jax.Array:
    return array.at[rows].get(mode="fill", fill_value=absent, wrap_negative_indices=False)


def _read_in_place(array: jax.Array, rows: jax.Array, absent: int) -> jax.Array:
    """Keeps XLA from transposing what was read, for which it would write all of it out."""
    read = _read(array, rows, absent)
    return with_layout_constraint(read, Layout(tuple(range(read.ndim))))


def _sum_into_rows(_absent: int, inputs: Any, d_rows: jax.Array) -> tuple[jax.Array, None]:
    """The gradient of `_read`, summed in fixed point.

    A GPU adds to a row in any order, and only integers then give the same sum every time. Each row
    has a scale of its own, so the sum is about as exact as float32's.
    """
    array, rows = inputs
    d_rows = d_rows.reshape(rows.size, -1)
    largest = jnp.abs(d_rows).max(axis=1)
    rows = jnp.where(largest == 0, -1, rows.ravel())  # padding would queue up at one row
    count = jax.ops.segment_sum(jnp.ones_like(rows), rows, len(array))
    unit = (jax.ops.segment_max(largest, rows, len(array)).clip(min=1e-28) * count / 2**30)[:, None]
    units = jnp.round(d_rows / unit[rows]).astype(jnp.int32)
    return (jax.ops.segment_sum(units, rows, len(array)) * unit).reshape(array.shape), None


_read_repeatably = jax.custom_vjp(_read_in_place, nondiff_argnums=(2,))
_read_repeatably.defvjp(lambda *inputs: (_read_in_place(*inputs), inputs[:2]), _sum_into_rows)


def sum_of_rows(table: jax.Array, ids: jax.Array) -> jax.Array:
    """[N, D] The product of multi-hot rows, given as [N, K] ids, with `table`."""
    first, *others = (read_rows(table, slot) for slot in ids.T)
    return sum(others, start=first)


def mean_of_rows(table: jax.Array, ids: jax.Array) -> jax.Array:
    """[N, D] The mean of [Q, D] `table`'s rows for [N, K] ids. Negative ones do not count."""
    return sum_of_rows(table, ids) / jnp.sum(ids >= 0, axis=1, keepdims=True).clip(min=1).astype(
        table.dtype
    )


def map_rows(
    function: RowFunction, shared: Any, rows: Any, count: jax.Array, block: int, usual: int = 0
) -> Any:
    """Computes `function(shared, rows)` for the first `count` rows, and zeros for the rest.

    Args:
        function: Treats each row on its own, returns floats, and closes over no traced value.
        shared: A pytree that every row may read.
        rows: A pytree of arrays with the same first axis.
        count: [] The number of real rows, which come first.
        block: Rows that a CPU takes at a time. It changes the speed, and no result beyond rounding.
        usual: A number that `count` seldom passes. An accelerator then waits once in each pass, to
            learn whether it can leave the other rows out.

    Returns:
        A pytree with that first axis. Row `n` depends on `shared` and on row `n` of `rows`.
    """
    size = _length(rows)
    if on_cpu() and block < size:
        return _map_blocks(function, block, shared, rows, count)
    if on_cpu() or not 0 < usual < size:
        function = function if on_cpu() else jax.checkpoint(function)
        return _keep(jnp.arange(size) < count, function(shared, rows))

    def run(blocks: int) -> Any:
        def add_block(results: Any, start: jax.Array) -> tuple[Any, None]:
            return _write(results, function(shared, _slice(rows, start, usual)), start), None

        starts = jnp.minimum(usual * jnp.arange(blocks), size - usual)
        return lax.scan(jax.checkpoint(add_block), _blank(function, shared, rows), starts)[0]

    few, every = partial(run, 1), partial(run, -(-size // usual))
    return _keep(jnp.arange(size) < count, lax.cond(longest_in_sweep(count) > usual, every, few))


@partial(jax.custom_vjp, nondiff_argnums=(0, 4))
def sum_rows(function: RowFunction, shared: Any, rows: Any, count: jax.Array, block: int) -> Any:
    """[] The sum of `map_rows`, for a function that gives each row a float32. `rows` are constants.

    A sum's gradient can be taken block by block, so the forward pass is not run a second time.
    """
    return map_rows(function, shared, rows, count, block).sum()


def _sum_and_gradient(
    function: RowFunction, shared: Any, rows: Any, count: jax.Array, block: int
) -> tuple[jax.Array, Any]:
    block = min(block, _length(rows))

    def add_block(totals: Any, start: jax.Array, is_new: jax.Array) -> Any:
        values, pull_back = jax.vjp(lambda x: function(x, _slice(rows, start, block)), shared)
        (d_shared,) = _floats(pull_back(is_new.astype(values.dtype)))
        return jax.tree.map(jnp.add, totals, (values.sum(where=is_new), d_shared))

    zeros = jnp.float32(0), jax.tree.map(jnp.zeros_like, _floats(shared))
    return sum_blocks(add_block, zeros, _length(rows), count, block)


def _scaled(_function: RowFunction, _block: int, gradient: Any, d_sum: jax.Array) -> Any:
    return jax.tree.map(lambda x: d_sum.astype(x.dtype) * x, gradient), None, None


sum_rows.defvjp(_sum_and_gradient, _scaled)


def sum_blocks(
    add_block: Callable[[Any, jax.Array, jax.Array], Any],
    total: Any,
    length: int,
    count: jax.Array,
    block: int,
) -> Any:
    """Folds `add_block(total, start, is_new)` over blocks that cover the first `count` rows.

    The last block is moved back to fit within `length`, so [block] `is_new` is false both for rows
    that an earlier block had and for rows past `count`.
    """

    def step(index: jax.Array, total: Any) -> Any:
        start = jnp.minimum(index * block, length - block)
        row = start + jnp.arange(block)
        return add_block(total, start, (row >= index * block) & (row < count))

    if block >= length:
        return step(jnp.int32(0), total)
    return lax.fori_loop(0, longest_in_sweep(-(-count // block)), step, total)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _map_blocks(function: RowFunction, block: int, shared: Any, rows: Any, count: jax.Array) -> Any:
    def add_block(results: Any, start: jax.Array, _is_new: jax.Array) -> Any:
        result = function(shared, _slice(rows, start, block))
        return _write(results, _keep(start + jnp.arange(block) < count, result), start)

    return sum_blocks(add_block, _blank(function, shared, rows), _length(rows), count, block)


def _forward(function: RowFunction, block: int, *inputs: Any) -> tuple[Any, Any]:
    return _map_blocks(function, block, *inputs), inputs


def _backward(function: RowFunction, block: int, inputs: Any, d_results: Any) -> tuple[Any, ...]:
    shared, rows, count = inputs

    def add_block(totals: Any, start: jax.Array, is_new: jax.Array) -> Any:
        _, pull_back = jax.vjp(function, shared, _slice(rows, start, block))
        d_shared, d_block = _floats(pull_back(_keep(is_new, _slice(d_results, start, block))))
        d_block = jax.tree.map(jnp.add, _slice(totals[1], start, block), d_block)
        return jax.tree.map(jnp.add, totals[0], d_shared), _write(totals[1], d_block, start)

    zeros = jax.tree.map(jnp.zeros_like, _floats((shared, rows)))
    return *sum_blocks(add_block, zeros, _length(rows), count, block), None


_map_blocks.defvjp(_forward, _backward)


def _blank(function: RowFunction, *inputs: Any) -> Any:
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *inputs))


def _length(rows: Any) -> int:
    return len(jax.tree.leaves(rows)[0])


def _floats(tree: Any) -> Any:
    return jax.tree.map(lambda x: x if jnp.issubdtype(x.dtype, jnp.floating) else None, tree)


def _keep(mask: jax.Array, rows: Any) -> Any:
    return jax.tree.map(lambda x: jnp.where(mask.reshape(-1, *[1] * (x.ndim - 1)), x, 0), rows)


def _slice(rows: Any, start: jax.Array, block: int) -> Any:
    return jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, start, block), rows)


def _write(rows: Any, block: Any, start: jax.Array) -> Any:
    return jax.tree.map(
        lambda x, new: lax.dynamic_update_slice_in_dim(x, new, start, 0), rows, block
    )
