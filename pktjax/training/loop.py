"""Adam with early stopping. `Setup` is static; all else is traced, so `vmap` makes it a sweep."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from pktjax.arrays.attempts import NONE, Array, Attempts
from pktjax.arrays.batches import Capacity, take_batch
from pktjax.arrays.dataset import Dataset, Plan
from pktjax.metrics import auc
from pktjax.models.contract import Model, Params
from pktjax.models.dropout import Dropout


class Stopping(NamedTuple):
    """Stop once `patience` epochs have failed to beat the best validation AUC by `least_gain`."""

    patience: int = 10
    least_gain: float = 1e-4


class Setup(NamedTuple):
    """What changes the compiled program."""

    model: Model
    capacity: Capacity
    stopping: Stopping | None  # None runs every epoch of the plan and keeps the last


class Member(NamedTuple):
    """What may differ between the trainings of one compiled sweep."""

    learning_rate: Array  # [] float32
    dropout: Array  # [] float32
    fold: Array  # [] int32
    seed: Array  # [] uint32
    plan: Plan


class Training(NamedTuple):
    """A training's state, and in the end its result."""

    params: Params  # of the best epoch
    best_epoch: jax.Array  # [] from 1
    best_score: jax.Array  # [] validation AUC, or minus the loss where validation has one class
    epochs: jax.Array  # [] completed
    finished: jax.Array  # [] bool
    diverged: jax.Array  # [] bool, a loss was not finite
    loss: jax.Array  # [epochs] mean over training students; NaN for epochs not run
    validation_auc: jax.Array  # [epochs]
    latest_params: Params
    optimizer: optax.OptState


def train(setup: Setup, data: Dataset, member: Member) -> Training:
    """Trains one model to the end. The result depends on the arguments alone."""
    data, member = jax.tree.map(jnp.asarray, (data, member))
    return lax.while_loop(
        lambda training: ~training.finished,
        lambda training: run_epoch(setup, data, member, training),
        start_training(setup, data, member),
    )


def start_training(setup: Setup, data: Dataset, member: Member) -> Training:
    batch = take_batch(data, member.fold, member.plan.training[0, 0], setup.capacity)
    params = setup.model.init(_key(member), batch.attempts)
    curve = jnp.full(len(member.plan.training), jnp.nan, jnp.float32)
    return Training(
        params=params,
        best_epoch=jnp.int32(0),
        best_score=jnp.float32(-jnp.inf),
        epochs=jnp.int32(0),
        finished=jnp.bool_(False),
        diverged=jnp.bool_(False),
        loss=curve,
        validation_auc=curve,
        latest_params=params,
        optimizer=optax.adam(member.learning_rate).init(params),
    )


def run_epoch(setup: Setup, data: Dataset, member: Member, training: Training) -> Training:
    """One more epoch and its validation. A finished training is returned unchanged."""
    epoch, running = training.epochs + 1, ~training.finished
    # A finished member gets empty batches, so it costs its group no recurrent steps.
    batches = jnp.where(running, member.plan.training[training.epochs], NONE)
    params, optimizer, loss = _descend(setup, data, member, training, batches)

    if setup.stopping is None:
        area, score, improved = jnp.float32(jnp.nan), -loss, jnp.bool_(True)
        out_of_patience = jnp.bool_(False)
        finite = jnp.isfinite(loss + optax.tree.norm(params))
    else:
        batches = jnp.where(running, member.plan.validation, NONE)
        area, score = _validate(setup, params, data, member.fold, batches)
        finite = jnp.isfinite(loss + score)
        improved = score > training.best_score + setup.stopping.least_gain
        out_of_patience = ~improved & (epoch - training.best_epoch >= setup.stopping.patience)

    best = training.params, training.best_epoch, training.best_score
    keep = running & finite & improved
    best_params, best_epoch, best_score = _select(keep, (params, epoch, score), best)
    this_epoch = running & (jnp.arange(len(training.loss)) == training.epochs)
    return Training(
        params=best_params,
        best_epoch=best_epoch,
        best_score=best_score,
        epochs=training.epochs + running,
        finished=~running | ~finite | out_of_patience | (epoch == len(training.loss)),
        diverged=training.diverged | (running & ~finite),
        loss=jnp.where(this_epoch, loss, training.loss),
        validation_auc=jnp.where(this_epoch, area, training.validation_auc),
        latest_params=params,
        optimizer=optimizer,
    )


def predict_logits(
    model: Model, capacity: Capacity, params: Params, data: Dataset, fold: Array, batches: Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Applies `model` to [batches, B] histories, without dropout.

    Returns:
        Three flat arrays: logits, their weights (0 for what is not scored), and their rows.
    """

    def predict(histories: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        batch = take_batch(data, fold, histories, capacity)
        return model.apply(params, batch.attempts, None), batch.weight, batch.rows

    return jax.tree.map(jnp.ravel, lax.map(predict, batches))


def batch_loss(
    params: Params, model: Model, attempts: Attempts, weight: jax.Array, dropout: Dropout | None
) -> jax.Array:
    """With `Dataset`'s weights: each student's mean cross-entropy, summed over the batch."""
    return _weighted_loss(model.apply(params, attempts, dropout), attempts.correct, weight)


def _weighted_loss(logits: jax.Array, correct: jax.Array, weight: jax.Array) -> jax.Array:
    losses = optax.sigmoid_binary_cross_entropy(logits, correct.astype(logits.dtype))
    return jnp.sum(weight * losses, dtype=jnp.float32)


def _descend(
    setup: Setup, data: Dataset, member: Member, training: Training, batches: jax.Array
) -> tuple[Params, optax.OptState, jax.Array]:
    adam = optax.adam(member.learning_rate)

    def step(state: Any, histories: jax.Array) -> tuple[Any, Any]:
        params, optimizer = state
        attempts, weight, _ = take_batch(data, member.fold, histories, setup.capacity)
        key = jax.random.fold_in(_key(member), optax.tree.get(optimizer, "count"))
        loss, gradient = jax.value_and_grad(batch_loss)(
            params, setup.model, attempts, weight, Dropout(key, member.dropout)
        )
        updates, optimizer = adam.update(gradient, optimizer)
        stepped = optax.apply_updates(params, updates), optimizer
        # Adam moves even on a zero gradient, so an empty batch must be skipped.
        return _select(attempts.count > 0, stepped, state), jnp.stack([loss, weight.sum()])

    state, sums = lax.scan(step, (training.latest_params, training.optimizer), batches)
    loss, students = sums.sum(axis=0)
    return *state, loss / students


def _validate(
    setup: Setup, params: Params, data: Dataset, fold: Array, batches: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The AUC, and the score to stop on."""
    logits, weight, rows = predict_logits(setup.model, setup.capacity, params, data, fold, batches)
    correct = data.attempts.correct[rows]
    area = auc(logits, correct, weight > 0)
    loss = _weighted_loss(logits, correct, weight) / weight.sum()
    return area, jnp.where(jnp.isnan(area) | ~jnp.isfinite(loss), -loss, area)


def _key(member: Member) -> jax.Array:
    """Never from a member's place in its group, so that results survive regrouping."""
    words = jnp.array([member.seed, member.fold], jnp.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _select(condition: jax.Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), chosen, otherwise)
