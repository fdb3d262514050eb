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
    diverged: jax.Array  # [] bool, a loss, weight or validation logit was not finite
    loss: jax.Array  # [epochs] mean over training students; NaN for epochs not run
    validation_auc: jax.Array  # [epochs]
    latest_params: Params
    optimizer: optax.OptState


def train(setup: Setup, data: Dataset, member: Member) -> Training:
    """Trains one model to the end. The result depends on the arguments alone."""
    return lax.while_loop(
        lambda training: ~training.finished,
        lambda training: run_epoch(setup, data, member, training),
        start_training(setup, data, member),
    )


def start_training(setup: Setup, data: Dataset, member: Member) -> Training:
    batch, _ = take_batch(data.of_fold(member.fold), member.plan.training[0, 0], setup.capacity)
    params = setup.model.init(_key(member, epoch=0), batch)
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
    attempts, epoch = data.of_fold(member.fold), training.epochs + 1
    # A finished member gets empty batches, so it costs its sweep no recurrent steps.
    batches = jnp.where(training.finished, NONE, member.plan.training[training.epochs])
    params, optimizer, loss = _descend(setup, attempts, data.weight, member, training, batches)
    finite = jnp.all(jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves((loss, params))]))

    area, score = jnp.float32(jnp.nan), -loss
    improved, out_of_patience = jnp.bool_(True), jnp.bool_(False)
    if setup.stopping is not None:
        batches = jnp.where(training.finished, NONE, member.plan.validation)
        area, score = _validate(setup, params, attempts, data.weight, batches)
        finite &= jnp.isfinite(score)
        improved = score > training.best_score + setup.stopping.least_gain
        out_of_patience = ~improved & (epoch - training.best_epoch >= setup.stopping.patience)

    best = training.params, training.best_epoch, training.best_score
    advanced = Training(
        *_select(improved & finite, (params, epoch, score), best),
        epochs=epoch,
        finished=~finite | out_of_patience | (epoch == len(training.loss)),
        diverged=~finite,
        loss=training.loss.at[training.epochs].set(loss),
        validation_auc=training.validation_auc.at[training.epochs].set(area),
        latest_params=params,
        optimizer=optimizer,
    )
    return _select(training.finished, training, advanced)


def predict_logits(
    model: Model, capacity: Capacity, params: Params, attempts: Attempts, batches: Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Applies `model` to [batches, B] histories of `attempts`, without dropout.

    Returns:
        Three flat arrays: logits, their rows in `attempts`, and a mask that is false for padding.
    """

    def predict(histories: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        batch, rows = take_batch(attempts, histories, capacity)
        return model.apply(params, batch, None), rows, batch.mask

    return jax.tree.map(jnp.ravel, lax.map(predict, batches))


def batch_loss(
    params: Params, model: Model, batch: Attempts, weight: jax.Array, dropout: Dropout | None
) -> jax.Array:
    """Each student's mean cross-entropy, summed over the batch."""
    return _weighted_loss(model.apply(params, batch, dropout), batch.correct, weight)


def _weighted_loss(logits: jax.Array, correct: jax.Array, weight: jax.Array) -> jax.Array:
    losses = optax.sigmoid_binary_cross_entropy(logits, correct.astype(logits.dtype))
    return jnp.sum(weight * losses, dtype=jnp.float32)


def _descend(
    setup: Setup,
    attempts: Attempts,
    weights: jax.Array,
    member: Member,
    training: Training,
    batches: jax.Array,
) -> tuple[Params, optax.OptState, jax.Array]:
    adam, epoch_key = optax.adam(member.learning_rate), _key(member, training.epochs + 1)

    def step(state: Any, numbered: tuple[jax.Array, jax.Array]) -> tuple[Any, Any]:
        (params, optimizer), (number, histories) = state, numbered
        batch, rows = take_batch(attempts, histories, setup.capacity)
        weight = jnp.where(batch.mask, weights[rows], 0)
        dropout = Dropout(jax.random.fold_in(epoch_key, number), member.dropout)
        loss, gradient = jax.value_and_grad(batch_loss)(params, setup.model, batch, weight, dropout)
        updates, optimizer = adam.update(gradient, optimizer)
        stepped = optax.apply_updates(params, updates), optimizer
        # Adam moves even on a zero gradient, so an empty batch must be skipped.
        return _select(batch.count > 0, stepped, state), (loss, weight.sum())

    state = training.latest_params, training.optimizer
    state, (losses, students) = lax.scan(step, state, (jnp.arange(len(batches)), batches))
    return *state, losses.sum() / students.sum()


def _validate(
    setup: Setup, params: Params, attempts: Attempts, weights: jax.Array, batches: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The AUC, and the score to stop on."""
    logits, rows, mask = predict_logits(setup.model, setup.capacity, params, attempts, batches)
    correct, weight = attempts.correct[rows], jnp.where(mask, weights[rows], 0)
    area = auc(logits, correct, weight > 0)
    loss = _weighted_loss(logits, correct, weight) / weight.sum()
    return area, jnp.where(jnp.isnan(area) | ~jnp.isfinite(loss), -loss, area)


def _key(member: Member, epoch: Array) -> jax.Array:
    """Never from a member's place in its group, so that results survive regrouping."""
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(member.seed), member.fold), epoch)


def _select(condition: jax.Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), chosen, otherwise)
