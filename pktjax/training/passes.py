"""One pass over a list of batches: to learn from them, or to predict them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax

from pktjax.arrays.attempts import NONE, Array, Attempts
from pktjax.arrays.batches import Batch, Capacities, Capacity, take_batch
from pktjax.arrays.dataset import Dataset
from pktjax.models.contract import Model, Params, logits_and_losses
from pktjax.models.dropout import Dropout
from pktjax.models.rows import longest_in_sweep


def descend(
    model: Model,
    capacities: Capacities,
    adam: optax.GradientTransformation,
    dropout: Dropout,
    state: tuple[Params, optax.OptState],
    data: Dataset,
    fold: Array,
    batches: Array,
) -> tuple[tuple[Params, optax.OptState], jax.Array]:
    """Takes a step on each of [batches, B] histories. Also returns the weighted mean loss."""

    def step(state: Any, histories: jax.Array) -> tuple[Any, jax.Array]:
        params, optimizer = state
        key = jax.random.fold_in(dropout.key, optax.tree.get(optimizer, "count"))

        def learn(batch: Batch) -> Any:
            arguments = model, batch.attempts, batch.weight, Dropout(key, dropout.rate)
            return *jax.value_and_grad(batch_loss)(params, *arguments), batch.weight.sum()

        loss, gradient, weight = _with_batch(learn, capacities, data, fold, histories)
        updates, optimizer = adam.update(gradient, optimizer)
        stepped = optax.apply_updates(params, updates), optimizer
        # Adam moves even on a zero gradient, so an empty batch must be skipped.
        return optax.tree.where(weight > 0, stepped, state), jnp.stack([loss, weight])

    state, sums = lax.scan(step, state, batches)
    loss, weight = sums.sum(axis=0)
    return state, loss / weight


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
        return results.at[rows].set(jnp.stack([logits, batch.weight], axis=1), mode="drop")

    def step(results: jax.Array, histories: jax.Array) -> tuple[jax.Array, None]:
        return _with_batch(partial(write, results), capacities, data, fold, histories), None

    logits, weight = lax.scan(step, jnp.zeros((size, 2), jnp.float32), batches)[0].T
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


def _with_batch(
    function: Callable[[Batch], Any],
    capacities: Capacities,
    data: Dataset,
    fold: Array,
    histories: jax.Array,
) -> Any:
    """Calls `function` on the batch, in the least of `capacities` that holds it."""

    def call(capacity: Capacity) -> Any:
        return function(take_batch(data, fold, histories, capacity))

    rows = longest_in_sweep(jnp.sum(data.attempts.lengths[histories], where=histories != NONE))
    outgrown = jnp.sum(rows > jnp.array([capacity.attempts for capacity in capacities]))
    return lax.switch(outgrown, [partial(call, capacity) for capacity in capacities])
