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
from pktjax.models.contract import Model, Params, batch_loss, logits_and_losses
from pktjax.models.dropout import Dropout
from pktjax.models.kernels.products import products_in
from pktjax.models.kernels.rows import longest_in_sweep, on_cpu
from pktjax.training import lazy_adam


class Weights(NamedTuple):
    """What each step changes."""

    params: Params
    optimizer: optax.OptState
    steps: jax.Array  # [] int32, taken so far
    average: Params  # the moving average of `params`, or None


class Gradient(NamedTuple):
    """Of a batch. Those of its parts add up to it."""

    loss: jax.Array  # []
    weight: jax.Array  # [] of its rows together
    params: Params


class Learner(NamedTuple):
    """What stays the same from step to step."""

    model: Model
    capacities: Capacities
    optimizer: optax.GradientTransformationExtraArgs
    dropout: Dropout
    decay: Array  # of the moving average
    data: Dataset
    fold: Array
    narrow: Callable[[Attempts], Attempts] = lambda attempts: attempts

    def gradient(self, weights: Weights, histories: Array) -> Gradient:
        (loss, gradient), weight = self._on_batch(
            jax.value_and_grad(batch_loss), weights, histories
        )
        return Gradient(loss, weight, gradient)

    def update(self, weights: Weights, histories: Array, gradient: Gradient) -> Weights:
        def loss_at(params: Params) -> jax.Array:
            return self._on_batch(batch_loss, weights._replace(params=params), histories)[0]

        params, state, steps, average = weights
        extras = {"value": gradient.loss, "grad": gradient.params, "value_fn": loss_at}
        updates, state = self.optimizer.update(gradient.params, state, params, **extras)
        params = optax.apply_updates(params, updates)
        if average is not None:
            # The decay starts low, or the random first weights would linger for epochs.
            kept = jnp.minimum(self.decay, (1 + steps) / (10 + steps))
            moved = optax.incremental_update(params, average, 1 - kept)
            average = optax.tree.cast_like(moved, params)
        # Adam moves even on a zero gradient, so an empty batch must be skipped.
        stepped = Weights(params, state, steps + 1, average)
        return optax.tree.where(gradient.weight > 0, stepped, weights)

    def _on_batch(self, function: Callable[..., Any], weights: Weights, histories: Array) -> Any:
        noise = Dropout(jax.random.fold_in(self.dropout.key, weights.steps), self.dropout.rate)

        def call(batch: Batch) -> Any:
            attempts = self.narrow(batch.attempts)
            result = function(weights.params, self.model, attempts, batch.weight, noise)
            return result, batch.weight.sum()

        return _with_batch(call, self.capacities, self.data, self.fold, histories)


def train_epoch(
    learner: Learner, weights: Weights, batches: Array, adams_rate: Array = None
) -> tuple[Weights, jax.Array]:
    """Takes a step on each of [batches, B] histories. Also returns the weighted mean loss.

    `adams_rate` is the learning rate, given only if the optimizer is Adam with its defaults.
    """

    def step(weights: Weights, histories: jax.Array, narrow: Any = learner.narrow) -> Any:
        narrowed = learner._replace(narrow=narrow)
        gradient = narrowed.gradient(weights, histories)
        return narrowed.update(weights, histories, gradient), jnp.stack(gradient[:2])

    def add_step(carried: Any, histories: jax.Array) -> Any:
        weights, sums = step(carried[0], histories)
        return weights, carried[1] + sums

    model, largest, data = learner.model, learner.capacities[-1], learner.data
    if adams_rate is not None and lazy_adam.are_huge(model, weights.params, data, largest):
        arguments = model, largest, adams_rate, weights, data, learner.fold, batches
        weights, sums = lazy_adam.scan_touched_rows(step, *arguments)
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
