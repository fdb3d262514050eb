"""`trainer`: a network's training on a log as a pure function, for sweeps of your own."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pktjax.errors import InputError, check_whole, refusing
from pktjax.estimators import runs
from pktjax.estimators.hyperparameters import SCHEDULE
from pktjax.estimators.network import Network
from pktjax.estimators.registry import AnyModel, variant_of
from pktjax.evaluation.splits import Protocol
from pktjax.features.building import FeatureSettings, build_features
from pktjax.features.knowledge import Vectors
from pktjax.features.planning import Prepared, prepare
from pktjax.models.contract import hyperparameters_of
from pktjax.reading import Data, log_of
from pktjax.sweep import Trial
from pktjax.sweep.trials import member_of
from pktjax.training import Setup, Stopping, Training, train

_train = jax.jit(train, static_argnums=0)


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    network: Network
    prepared: Prepared  # for `pktjax.sweep.sweep`, which also sizes groups to memory and resumes
    setup: Setup

    def __call__(self, *, fold: Any = 0, seed: Any = None, **numbers: Any) -> Training:
        """Trains to the end. Every argument may be traced, so `jax.vmap` makes this a sweep.

        Args:
            fold: From 0, usually to 4. Its students validate. A traced one out of range gives NaN.
            seed: A whole number, which draws the weights and the dropout. The order of batches
                stays the same.
            numbers: `learning_rate`, the optimizer's others, `average`, and `dropout` for a model
                that `uses_dropout`.
        """
        (_, usual_seed), *_ = self.prepared.plans
        plans, trial = [*self.prepared.plans.values()], self._trial(numbers, usual_seed)
        if not isinstance(fold, jax.Array | np.ndarray):
            check_whole("The fold", fold, 0, len(plans) - 1)
        with refusing("The seed", "is no whole number", TypeError, ValueError, OverflowError):
            seed = jnp.uint32(usual_seed if seed is None else seed).reshape(())
        with refusing("A trainer", "takes one value of each; use jax.vmap", TypeError):
            values = {
                k: jnp.float32(x).reshape(()) for k, x in (dict(trial.numbers) | numbers).items()
            }
        member = member_of(trial, self.prepared)._replace(
            numbers={name: values.pop(name) for name, _ in trial.numbers},
            fold=jnp.int32(fold),
            seed=seed,
            plan=jax.tree.map(lambda *x: jnp.stack(x)[fold], *plans),
        )
        setup = self.setup._replace(optimizer=trial.optimizer)
        training = _train(setup, self.prepared.data, member._replace(**values))
        is_fold = (fold >= 0) & (fold < len(plans))
        return jax.tree.map(
            lambda x: jnp.where(is_fold, x, jnp.nan) if x.dtype == jnp.float32 else x, training
        )

    def _trial(self, names: Collection[str], seed: int) -> Trial:
        """One in which these are traced. They get their values later."""
        self.network.check_names(names)
        usual, fields = self.network.hyperparameters(), hyperparameters_of(self.network.model)
        trial = self.network.replace(**{x: usual[x] or 0.5 for x in {*names} - {*fields}}).trial(
            0, seed
        )
        traced = {"learning_rate", "dropout", "average", *dict(trial.numbers)}
        if fixed := {*names} - (traced - {*fields, *dict(trial.optimizer.static)}):
            raise InputError(
                f"{min(fixed)!r} cannot be traced, so each of its values needs a trainer of its "
                f"own, as in trainer(log, Network(model, {min(fixed)}=...))."
            )
        return trial


def trainer(
    data: Data,
    model: AnyModel = "dkt",
    *,
    assignments: str | Sequence[str] | None = None,
    seeds: runs.Seeds | None = None,
    features: FeatureSettings | None = None,
    vectors: Vectors | None = None,
) -> Trainer:
    """Makes a network's whole training on a log a pure function, for `jax.vmap` to sweep.

    It encodes the folds of `compare(..., pool=True)`, which are the data's own if it came with a
    split, and reads no test student. A training depends on its seed and fold, never on its place
    in a sweep.

    Example:
        >>> train = pktjax.trainer("log.csv", "dkt+max_epochs=5")
        >>> rates = jnp.array([0.001, 0.003, 0.01])
        >>> jax.vmap(lambda rate: train(learning_rate=rate))(rates).best_score.shape
        (3,)
    """
    name, network, _ = variant_of(model)
    if not isinstance(network, Network):
        raise InputError(
            f"{name} is not a plain network, so has no trainer. `compare` can tune it."
        )
    if not isinstance(seeds, runs.Seeds | None):
        raise InputError("`seeds` is a pktjax.Seeds. To vary the weights, give each call a `seed`.")
    log, seeds = log_of(data), seeds or runs.Seeds()
    table, splits = Protocol("holdout", seeds, validation_only=True).split_each(
        log, runs.select(log, assignments, pool=True), runs.Notes()
    )
    built = build_features(log, table, network.inputs, features or FeatureSettings(), vectors)
    batch_size, epochs, *stopping = map(network.hyperparameters().__getitem__, SCHEDULE)
    folds = splits[runs.POOLED].folds
    prepared = prepare(built, folds, seeds=[seeds.weights], batch_size=batch_size, epochs=epochs)
    optimizer = network.trial(0, seeds.weights).optimizer
    setup = Setup(network.model, prepared.capacities, Stopping(*stopping), optimizer=optimizer)
    return Trainer(network, prepared, setup)
