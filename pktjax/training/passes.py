"""One pass over a list of batches: to learn from them, or to predict them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from pktjax.features.attempts import NONE, Array, Attempts
from pktjax.features.batches import Batch, Capacities, Capacity, Dataset, take_batch
from pktjax.models.contract import Model, Params, logits_and_losses
from pktjax.models.dropout import Dropout
from pktjax.models.products import products_in
from pktjax.models.rows import longest_in_sweep, on_cpu
from pktjax.training import tables


class Weights(NamedTuple):
    """What each step changes."""

    params: Params
    optimizer: optax.OptState
    steps: jax.Array  # [] int32, taken so far
    average: Params  # the moving average of `params`, or None


def train_epoch(
    model: Model,
    capacities: Capacities,
    optimizer: optax.GradientTransformationExtraArgs,
    dropout: Dropout,
    decay: Array,
    weights: Weights,
    data: Dataset,
    fold: Array,
    batches: Array,
    adams_rate: Array = None,
) -> tuple[Weights, jax.Array]:
    """Takes a step on each of [batches, B] histories. Also returns the weighted mean loss.

    `adams_rate` is the learning rate, given only if `optimizer` is Adam with its defaults.
    """

    def step(weights: Weights, histories: jax.Array, narrow: Any = lambda x: x) -> Any:
        params, state, steps, average = weights
        noise = Dropout(jax.random.fold_in(dropout.key, steps), dropout.rate)

        def on_batch(function: Callable[..., Any], params: Params) -> Any:
            def call(batch: Batch) -> Any:
                result = function(params, model, narrow(batch.attempts), batch.weight, noise)
                return result, batch.weight.sum()

            return _with_batch(call, capacities, data, fold, histories)

        (loss, gradient), weight = on_batch(jax.value_and_grad(batch_loss), params)
        extras = {"value": loss, "grad": gradient, "value_fn": lambda x: on_batch(batch_loss, x)[0]}
        updates, state = optimizer.update(gradient, state, params, **extras)
        params = optax.apply_updates(params, updates)
        if average is not None:
            # The decay starts low, or the random first weights would linger for epochs.
            kept = jnp.minimum(decay, (1 + steps) / (10 + steps))
            moved = optax.incremental_update(params, average, 1 - kept)
            average = optax.tree.cast_like(moved, params)
        # Adam moves even on a zero gradient, so an empty batch must be skipped.
        stepped = Weights(params, state, steps + 1, average)
        return optax.tree.where(weight > 0, stepped, weights), jnp.stack([loss, weight])

    def add_step(carried: Any, histories: jax.Array) -> Any:
        weights, sums = step(carried[0], histories)
        return weights, carried[1] + sums

    largest = capacities[-1]
    if adams_rate is not None and tables.are_huge(model, weights.params, data, largest):
        arguments = model, largest, adams_rate, weights, data, fold, batches
        weights, sums = tables.scan_touched_rows(step, *arguments)
        loss, weight = sums.sum(axis=0)
    else:
        weights, (loss, weight) = _over_batches(add_step, (weights, jnp.zeros(2, "f4")), batches)
    return weights, loss / weight


def predict_logits(
    model: Model, capacities: Capacities, params: Params, data: Dataset, fold: Array, batches: Array
) -> tuple[jax.Array, jax.Array]:
    """Applies `model` to [batches, B] histories, without dropout.

    Returns:
        [N] logits and [N] weights, for the rows of `data`. Both are 0 outside `batches`. A logit
        reads what `Attempts` lets it.
    """
    size = len(data.attempts.correct)

    def write(results: jax.Array, batch: Batch) -> jax.Array:
        logits = logits_and_losses(model, params, batch.attempts, None)[0].astype(jnp.float32)
        rows = jnp.where(batch.attempts.mask, batch.rows, size)
        written = jnp.stack([logits, batch.weight], axis=1)
        return results.at[rows].set(written, mode="drop", unique_indices=True)

    def step(results: jax.Array, histories: jax.Array) -> jax.Array:
        return _with_batch(partial(write, results), capacities, data, fold, histories)

    with products_in("float32"):
        logits, weight = _over_batches(step, jnp.zeros((size, 2), jnp.float32), batches).T
    return logits, weight


def batch_loss(
    params: Params, model: Model, attempts: Attempts, weight: jax.Array, dropout: Dropout | None
) -> jax.Array:
    """With `Dataset`'s weights: each student's mean loss, summed over the batch."""
    logits, losses = logits_and_losses(model, params, attempts, dropout)
    auxiliary = jnp.sum(weight * losses, where=weight > 0, dtype=jnp.float32)
    return weighted_loss(logits, attempts.correct, weight) + auxiliary


def weighted_loss(logits: jax.Array, correct: jax.Array, weight: jax.Array) -> jax.Array:
    losses = optax.sigmoid_binary_cross_entropy(logits, correct.astype(logits.dtype))
    return jnp.sum(weight * losses, dtype=jnp.float32)


def _over_batches(step: Callable[[Any, jax.Array], Any], carried: Any, batches: Array) -> Any:
    """A CPU stops after the last batch that holds a history. An accelerator would wait to learn."""
    batches = jnp.asarray(batches)
    count: Any = len(batches)
    if on_cpu():
        used = jnp.where((batches != NONE).any(axis=1), jnp.arange(count) + 1, 0)
        count = longest_in_sweep(used.max())
    return lax.fori_loop(0, count, lambda index, x: step(x, batches[index]), carried)


def _with_batch(
    function: Callable[[Batch], Any],
    capacities: Capacities,
    data: Dataset,
    fold: Array,
    histories: jax.Array,
) -> Any:
    """Calls `function` on the batch, in the first of `capacities` that holds it."""

    def call(capacity: Capacity) -> Any:
        return function(take_batch(data, fold, histories, capacity))

    def most(counts: Array, reduce: Callable[..., jax.Array]) -> jax.Array:
        return longest_in_sweep(reduce(jnp.where(histories == NONE, 0, counts[histories])))

    fits = most(data.attempts.lengths, jnp.sum) <= jnp.array([x.attempts for x in capacities])
    if any(x.items for x in capacities):
        slots = jnp.array([x.items or data.attempts.items.shape[1] for x in capacities])
        fits &= most(data.widths, jnp.max) <= slots
    return lax.switch(
        jnp.argmax(fits.at[-1].set(True)), [partial(call, capacity) for capacity in capacities]
    )
