"""pktjax's own kinds of model, as functions of a table."""

import dataclasses
import os
import random
from collections.abc import Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import expit

from pktjax.estimators.fitting import FittedModel, fit
from pktjax.estimators.interface import Estimator
from pktjax.estimators.network import Network
from pktjax.estimators.predicting import predict
from pktjax.estimators.registry import MODELS, estimator_of, variant_of
from pktjax.estimators.runs import Seeds
from pktjax.estimators.saving import load_model
from pktjax.estimators.training_log import read_alike
from pktjax.features.attempts import COLUMN, KNOWN, Attempts, named
from pktjax.features.building import Features, FeatureSettings, build_features
from pktjax.features.encoding import as_attempts, item_ids, sizes_for
from pktjax.features.knowledge import code_sha256
from pktjax.features.padding import round_up
from pktjax.features.vocabulary import fit_vocabulary
from pktjax.models.contract import Model, Params, logits_and_losses, trainable
from pktjax.models.dropout import Dropout
from pktjax.probing.attempt_pool import AttemptPool, invent, sample
from pktjax.probing.rounds import (
    IN_TRAINING,
    PERTURBED,
    SCALED,
    Auditable,
    Round,
    WeightChange,
)
from pktjax.reading import Data, Log, Options
from pktjax.reading.ordering import rank_in_time

_VECTOR_WIDTH = 768
_BRIEFLY = {"epochs": 3, "batch_size": 64, "learning_rate": 0.008}


def open_model(model: Any) -> Any:
    """A `FittedModel`, or an `Estimator`."""
    if isinstance(model, os.PathLike) or (
        isinstance(model, str) and model not in MODELS and Path(model).expanduser().is_dir()
    ):
        return load_model(model)
    if isinstance(model, str):
        return variant_of(model).estimator
    return model if isinstance(model, FittedModel) else estimator_of(model)


def pool_for(model: Any, data: Data | None, rng: np.random.Generator) -> AttemptPool:
    """Attempts with the columns that the model reads."""
    needs = getattr(model, "estimator", model).inputs
    pool = _attempts_for(model, data, rng)
    return pool.with_columns(named(COLUMN, needs), named(KNOWN, needs), rng)


def _attempts_for(model: Any, data: Data | None, rng: np.random.Generator) -> AttemptPool:
    """For a fitted model, attempts at problems that it knows."""
    if not isinstance(model, FittedModel):
        return invent(rng) if data is None else sample(data, rng)
    if data is not None:
        log = data if isinstance(data, Log) else read_alike(data, model.reading, {})
        return sample(log, rng, [] if model.pooled else list(model.predictors))
    assignment = next(iter(model.predictors))
    names = next(iter(model.known(assignment).values()), ["p1", "p2"])
    pool = invent(rng, names[:6], assignment)
    return pool._replace(attempts=pool.attempts.assign(skill=pd.col("problem")))


class Inputs(NamedTuple):
    """How a table becomes what a model is given."""

    settings: FeatureSettings = FeatureSettings()
    vector_width: int | None = None
    absent: Sequence[str] = ()  # the columns that the audit invents, and the user's log lacks

    def log(self, table: pd.DataFrame) -> Log:
        """The table is clean and sorted, and reading it would take most of an audit's time."""
        table = table.assign(row=table.get("row", np.arange(len(table)))).reset_index(drop=True)
        moment = pd.Series(rank_in_time(table)).groupby(table["student"]).rank(method="dense") - 1
        attempts = table.drop(columns=[*self.absent]).assign(moment=moment.astype(int))
        return Log(attempts, "the audit's table", len(table))

    def fit(
        self, table: pd.DataFrame, estimator: Estimator, seed: int, **options: Any
    ) -> FittedModel:
        options["vectors"] = stand_in_vectors(table, estimator, self.vector_width)
        return fit(
            self.log(table), estimator, features=self.settings, seeds=Seeds(weights=seed), **options
        )

    def predict(self, fitted: FittedModel, table: pd.DataFrame) -> np.ndarray:
        log = dataclasses.replace(self.log(table), options=Options(**fitted.reading))
        vectors = stand_in_vectors(table, fitted.estimator, fitted.knowledge_width)
        made = predict(fitted, log, vectors=vectors, allow_unseen=True)
        return made.table["p_correct"].to_numpy()


def auditable(
    model: Estimator | FittedModel, table: pd.DataFrame, seed: int, inputs: Inputs | None = None
) -> Auditable:
    """Fits whatever `model` still needs to `table`, which is also the largest to expect."""
    kind = _WithRandomWeights if isinstance(model, Network) else _Fitted
    return kind(model, table, seed, inputs or Inputs())


class _Estimated(Auditable):
    knows_ties = True
    _estimator: Estimator
    _inputs: Inputs

    def predict_after_training(
        self, training: pd.DataFrame, test: pd.DataFrame, seed: int, train_mode: bool
    ) -> np.ndarray:
        options = _BRIEFLY if "max_epochs" in self._estimator.hyperparameters() else {}
        fitted = self._inputs.fit(training, self._estimator, seed, **options)
        return self._inputs.predict(fitted, test)


class _Fitted(_Estimated):
    """Through `predict`, as users get their predictions."""

    def __init__(self, model: Any, table: pd.DataFrame, seed: int, inputs: Inputs) -> None:
        self._fitted = model if isinstance(model, FittedModel) else inputs.fit(table, model, seed)
        self._estimator, self._largest, self._inputs = self._fitted.estimator, table, inputs

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        """Made-up students fill `table` to one of two sizes.

        `predict` compiles anew whenever its rows, students or paths halve, as in shrinking.
        """
        largest = self._largest
        students = max(1, largest["student"].nunique() + 1 - table["student"].nunique())
        size = max(len(largest), len(table)) + largest["student"].nunique()
        size = size // 2 if len(table) + students <= size // 2 else size
        place = np.arange(size - len(table))
        filler = largest.take(place % len(largest)).assign(
            student=[f"(filler {number})" for number in place * students // len(place)],
            time=largest["time"].min(),
            order=place,
        )
        whole = pd.concat([table, filler], ignore_index=True)
        # An attempt keeps its `row` when others are removed, as a model may look things up by it.
        student, names = pd.factorize(whole["student"])
        room = largest["student"].value_counts().reindex(names, fill_value=0).to_numpy()
        room = np.maximum(room, np.bincount(student))
        whole["row"] = (np.cumsum(room) - room)[student] + whole.groupby(student).cumcount()
        return self._inputs.predict(self._fitted, whole)[: len(table)]


class _WithRandomWeights(_Estimated):
    def __init__(self, model: Any, table: pd.DataFrame, seed: int, inputs: Inputs) -> None:
        self._estimator, self._inputs, self._network = model, inputs, model.network
        known = self._features(table, inputs.settings)
        self._settings, self._items = known.settings, pd.Index(sorted(known.item_names().unique()))
        self._vocabulary = fit_vocabulary(known, self._items)
        self._largest = self._arrays(known)
        drawn = _init(self._network, jax.random.key(seed), _padded(self._largest, self._largest))
        rng = np.random.default_rng(seed)
        self._params = _changed(trainable(self._network, drawn), PERTURBED, rng)

    def __call__(self, table: pd.DataFrame, params: Params = None, train: bool = False) -> Any:
        attempts = _padded(self._arrays(self._features(table, self._settings)), self._largest)
        rate = np.float32(0.2) if "dropout" in self._estimator.inputs else None
        # The audit seeds this generator alike for the two calls of a pair.
        dropout = Dropout(jax.random.key(random.getrandbits(31)), rate) if train else None
        logits = _apply(self._network, params or self._params, attempts, dropout)
        return expit(np.asarray(logits, np.float64)[: len(table)])

    def rounds(
        self, table: pd.DataFrame, pool: AttemptPool, rng: np.random.Generator, train_mode: bool
    ) -> Generator[Round, None, None]:
        yield Round(self, table)
        for weights in SCALED:
            scaled = partial(self, params=_changed(self._params, weights, rng))
            yield Round(scaled, table, weights.condition, weights, turns=(0, 3))
        if train_mode:
            yield Round(partial(self, train=True), table, IN_TRAINING)

    def _features(self, table: pd.DataFrame, settings: FeatureSettings) -> Features:
        log = self._inputs.log(table)
        vectors = stand_in_vectors(table, self._estimator, self._inputs.vector_width)
        return build_features(log, log.attempts, self._estimator.inputs, settings, vectors)

    def _arrays(self, features: Features) -> Attempts:
        sizes = sizes_for(self._items, [self._vocabulary])
        return as_attempts(features, item_ids(features, self._items), self._vocabulary, sizes)


@partial(jax.jit, static_argnums=0)
def _init(model: Model, key: jax.Array, attempts: Attempts) -> Params:
    return model.init(key, attempts)


@partial(jax.jit, static_argnums=0)
def _apply(model: Model, params: Params, attempts: Attempts, dropout: Dropout | None) -> jax.Array:
    if dropout is None:
        return model.apply(params, attempts, None)
    return logits_and_losses(model, params, attempts, dropout)[0]


def _padded(attempts: Attempts, largest: Attempts) -> Attempts:
    """Pads with copies of real rows, so that a model which reads its padding is moved by it."""

    def grown(array: np.ndarray, like: np.ndarray) -> np.ndarray:
        size = round_up(max(len(array), len(like)) + 1, steps=4)
        return np.resize(array, (size, *array.shape[1:]))

    padded = jax.tree.map(grown, attempts, largest)
    lengths = np.pad(attempts.lengths, (0, len(padded.lengths) - len(attempts.lengths)))
    return padded.replace(lengths=lengths, difficulty=attempts.difficulty)


def _changed(params: Params, weights: WeightChange, rng: np.random.Generator) -> Params:
    def changed(path: Any, leaf: Any) -> Any:
        if not jax.dtypes.issubdtype(leaf.dtype, np.floating):
            return leaf
        is_embedding = "embed" in jax.tree_util.keystr(path).lower()
        values = weights.applied(np.asarray(leaf, np.float64), is_embedding, rng)
        return jax.device_put(np.asarray(values).astype(leaf.dtype))

    return jax.tree.map_with_path(changed, params)


def stand_in_vectors(
    table: pd.DataFrame, estimator: Estimator, width: int | None = None
) -> dict[str, np.ndarray] | None:
    """For a model that reads knowledge vectors: random ones, each a function of the code alone."""
    if "knowledge" not in estimator.inputs or "code" not in table:
        return None
    keys, width = [*map(code_sha256, table["code"].unique())], width or _VECTOR_WIDTH
    vectors = [np.random.default_rng(int(key, 16)).normal(0, width**-0.5, width) for key in keys]
    return {"code_sha256": np.array(keys), "vectors": np.array(vectors)}
