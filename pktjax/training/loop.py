"""One training, stopped early. `Setup` is static; all else is traced, so `vmap` gives a sweep."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from pktjax.features.attempts import NONE, Array
from pktjax.features.batches import Capacities, Dataset, Plan, take_batch
from pktjax.metrics import auc
from pktjax.models.contract import Model, Params, trainable, weighted_loss
from pktjax.models.dropout import Dropout
from pktjax.models.kernels.products import Precision, products_in
from pktjax.training.optimizer import Optimizer
from pktjax.training.passes import Learner, Weights, predict_logits, train_epoch


class Stopping(NamedTuple):
    """Stop once `patience` epochs have failed to beat the best validation AUC by `least_gain`."""

    patience: int = 10
    least_gain: float = 1e-4


class Setup(NamedTuple):
    """What changes the compiled program."""

    model: Model
    capacities: Capacities
    stopping: Stopping | None  # None runs every epoch of the plan and keeps the last
    precision: Precision = "float32"
    optimizer: Optimizer = Optimizer()


class Member(NamedTuple):
    """What may differ between the trainings of one compiled sweep."""

    learning_rate: Array  # [] float32
    dropout: Array  # [] float32
    fold: Array  # [] int32
    seed: Array  # [] uint32
    plan: Plan
    numbers: dict[str, Array] | None = None  # the optimizer's other ones, [] float32 each
    average: Array = None  # [] float32, the decay of a moving average of the weights, if any


class Training(NamedTuple):
    """A training's state, and in the end its result."""

    params: Params  # of the best epoch
    best_epoch: jax.Array  # [] from 1
    best_score: jax.Array  # [] validation AUC, or minus the loss where validation has one class
    epochs: jax.Array  # [] completed
    finished: jax.Array  # [] bool
    diverged: jax.Array  # [] bool, a loss was not finite
    loss: jax.Array  # [epochs] mean over training students, or answers; NaN for epochs not run
    validation_auc: jax.Array  # [epochs]
    latest: Weights

    @property
    def latest_params(self) -> Params:
        """What would predict now: the moving average, if there is one."""
        return self.latest.params if self.latest.average is None else self.latest.average


def train(setup: Setup, data: Dataset, member: Member) -> Training:
    """Trains one model to the end.

    The weights depend on the histories in `member.plan.training`, and which epoch's are kept on
    those in `member.plan.validation`. No other history, and no other member, bears on them.
    """
    data, member = jax.tree.map(jnp.asarray, (data, member))
    return lax.while_loop(
        lambda training: ~training.finished,
        lambda training: run_epoch(setup, data, member, training),
        start_training(setup, data, member),
    )


def start_training(setup: Setup, data: Dataset, member: Member) -> Training:
    batch = take_batch(data, member.fold, member.plan.training[0, 0], setup.capacities[-1])
    params = trainable(
        setup.model, setup.model.init(key_of(member.seed, member.fold), batch.attempts)
    )
    curve = jnp.full(len(member.plan.training), jnp.nan, jnp.float32)
    average = None if member.average is None else params
    return Training(
        params=params,
        best_epoch=jnp.int32(0),
        best_score=jnp.float32(-jnp.inf),
        epochs=jnp.int32(0),
        finished=jnp.bool_(False),
        diverged=jnp.bool_(False),
        loss=curve,
        validation_auc=curve,
        latest=Weights(params, _optimizer(setup, member).init(params), jnp.int32(0), average),
    )


def run_epoch(setup: Setup, data: Dataset, member: Member, training: Training) -> Training:
    """One more epoch and its validation. A finished training is returned unchanged."""
    # A finished member gets empty batches, so it costs its group no recurrent steps.
    batches = jnp.where(training.finished, NONE, member.plan.training[training.epochs])
    adams_rate = member.learning_rate if is_plain_adam(setup, member) else None
    with products_in(setup.precision):
        learner = learner_of(setup, data, member)
        latest, loss = train_epoch(learner, training.latest, batches, adams_rate)
    training = training._replace(latest=latest)
    batches = jnp.where(training.finished, NONE, member.plan.validation)
    return end_epoch(setup, data, training, loss, validate(setup, data, member, training, batches))


def learner_of(setup: Setup, data: Dataset, member: Member) -> Learner:
    optimizer = _optimizer(setup, member)
    dropout = Dropout(key_of(member.seed, member.fold), member.dropout)
    return Learner(
        setup.model, setup.capacities, optimizer, dropout, member.average, data, member.fold
    )


def validate(
    setup: Setup, data: Dataset, member: Member, training: Training, batches: Array
) -> Any:
    """`predict_logits` with the latest weights, or None where nothing stops early."""
    params = training.latest_params
    return setup.stopping and predict_logits(
        setup.model, setup.capacities, params, data, member.fold, batches
    )


def end_epoch(
    setup: Setup, data: Dataset, training: Training, loss: jax.Array, validation: Any
) -> Training:
    """Records an epoch that led to `training.latest`, and decides whether to go on."""
    epoch, running, params = training.epochs + 1, ~training.finished, training.latest_params
    if setup.stopping is None:
        area, score, improved = jnp.float32(jnp.nan), -loss, jnp.bool_(True)
        out_of_patience = jnp.bool_(False)
        finite = jnp.isfinite(loss + optax.tree.norm(params))
    else:
        area, score = _scores(data, *validation)
        finite = jnp.isfinite(loss + score)
        improved = score > training.best_score + setup.stopping.least_gain
        out_of_patience = ~improved & (epoch - training.best_epoch >= setup.stopping.patience)

    best = training.params, training.best_epoch, training.best_score
    keep = running & finite & improved
    best_params, best_epoch, best_score = optax.tree.where(keep, (params, epoch, score), best)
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
        latest=training.latest,
    )


def _scores(data: Dataset, logits: jax.Array, weight: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The AUC, and the score to stop on."""
    area = auc(logits, data.attempts.correct, weight > 0)
    loss = weighted_loss(logits, data.attempts.correct, weight) / weight.sum().clip(min=1e-9)
    return area, jnp.where(jnp.isnan(area) | ~jnp.isfinite(loss), -loss, area)


def is_plain_adam(setup: Setup, member: Member) -> bool:
    return setup.optimizer == Optimizer() and not member.numbers and member.average is None


def _optimizer(setup: Setup, member: Member) -> optax.GradientTransformationExtraArgs:
    return setup.optimizer(learning_rate=member.learning_rate, **member.numbers or {})


def key_of(seed: Array, fold: Array) -> jax.Array:
    """Never from a member's place in its group, so that results survive regrouping."""
    words = jnp.array([seed, fold], jnp.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")
