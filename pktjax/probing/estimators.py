"""pktjax's own kinds of model, as functions of a table."""

import dataclasses
import os
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.special import expit

from pktjax.estimators.fitting import FittedModel, fit
from pktjax.estimators.network import Network
from pktjax.estimators.predicting import predict
from pktjax.estimators.registry import MODELS, estimator_of, variant_of
from pktjax.estimators.saving import load_model
from pktjax.features.attempts import COLUMN, KNOWN, Attempts, named
from pktjax.features.building import Features, FeatureSettings, build_features
from pktjax.features.encoding import encode, item_ids, round_up, sizes_for
from pktjax.features.knowledge import code_sha256
from pktjax.features.vocabulary import fit_vocabulary
from pktjax.features.windows import lay_out
from pktjax.models.contract import Model, Params, needs_of, trainable
from pktjax.probing.attempt_pool import AttemptPool, invent, sample
from pktjax.probing.calling import Function
from pktjax.reading import Data, Log, Options, read_own_table
from pktjax.reading.ordering import rank_in_time

VECTOR_WIDTH = 768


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
        return sample(data, rng, [] if model.pooled else list(model.predictors))
    assignment = next(iter(model.predictors))
    names = next(iter(model.known(assignment).values()), ["p1", "p2"])
    pool = invent(rng, names[:6], assignment)
    return pool._replace(attempts=pool.attempts.assign(skill=pd.col("problem")))


def function_of(model: Any, table: pd.DataFrame, seed: int) -> Function:
    """Fits whatever `model` still needs to `table`, which is also the largest to expect."""
    if isinstance(model, Network):
        return _with_random_weights(model.network, table, seed)
    log = read_own_table(table)
    fitted = model if isinstance(model, FittedModel) else fit(log, model)
    return partial(_through_predict, fitted, table, log)


def _with_random_weights(model: Model, first: pd.DataFrame, seed: int) -> Function:
    needs, first_log = needs_of(model), read_own_table(first)

    def features_of(table: pd.DataFrame, settings: FeatureSettings) -> Features:
        log = _as_log(table, first_log)
        vectors = stand_in_vectors(table, VECTOR_WIDTH) if "knowledge" in needs else None
        return build_features(log, log.attempts, needs, settings, vectors)

    known = features_of(first, FeatureSettings())
    items = pd.Index(sorted(known.item_names().unique()))
    vocabularies = [fit_vocabulary(known, items)]

    def arrays(features: Features) -> Attempts:
        histories, ids = lay_out(features.table, None), item_ids(features, items)
        data = encode(features, histories, ids, vocabularies, sizes_for(items, vocabularies))
        return data.of_fold(0)

    largest = arrays(known)
    params = trainable(model, jax.jit(model.init)(jax.random.key(seed), _padded(largest, largest)))
    params = _enlivened(params, np.random.default_rng(seed))
    apply = jax.jit(lambda params, attempts: model.apply(params, attempts, None))

    def function(table: pd.DataFrame) -> np.ndarray:
        attempts = _padded(arrays(features_of(table, known.settings)), largest)
        return expit(np.asarray(apply(params, attempts), np.float64)[: len(table)])

    return function


def _as_log(table: pd.DataFrame, like: Log) -> Log:
    """The table is clean and sorted, and reading it again would take most of an audit's time."""
    table = table.reset_index(drop=True).assign(row=np.arange(len(table)))
    moment = pd.Series(rank_in_time(table)).groupby(table["student"]).rank(method="dense") - 1
    attempts = table.assign(moment=moment.astype(int))
    return dataclasses.replace(like, attempts=attempts, rows_read=len(table))


def _padded(attempts: Attempts, largest: Attempts) -> Attempts:
    """Pads with copies of real rows, so that a model which reads its padding is moved by it."""

    def grown(array: np.ndarray, like: np.ndarray) -> np.ndarray:
        size = round_up(max(len(array), len(like)) + 1, steps=4)
        return np.resize(array, (size, *array.shape[1:]))

    padded = jax.tree.map(grown, attempts, largest)
    lengths = np.pad(attempts.lengths, (0, len(padded.lengths) - len(attempts.lengths)))
    return padded.replace(lengths=lengths, difficulty=attempts.difficulty)


def _enlivened(params: Params, rng: np.random.Generator) -> Params:
    """Shakes the weights that start all alike: a gate of zeros would hide the leak behind it."""

    def shaken(leaf: Any) -> Any:
        values = np.asarray(leaf)
        is_float = jax.dtypes.issubdtype(values.dtype, np.floating)
        if not is_float or np.any(values != values.flat[:1]):
            return leaf
        reach = 0.5 / np.sqrt(len(values) if values.ndim > 1 else 1)
        noise = rng.uniform(-reach, reach, values.shape)
        return jax.device_put((values + noise).astype(values.dtype))

    return jax.tree.map(shaken, params)


def _through_predict(
    fitted: FittedModel, largest: pd.DataFrame, like: Log, table: pd.DataFrame
) -> np.ndarray:
    """Made-up students fill `table` to one of two sizes.

    `predict` compiles anew whenever its rows, students or paths halve, as shrinking makes them do.
    """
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
    vectors = stand_in_vectors(whole, fitted.knowledge_width) if fitted.knowledge_width else None
    log = dataclasses.replace(_as_log(whole, like), options=Options(**fitted.reading))
    predictions = predict(fitted, log, vectors=vectors, allow_unseen=True)
    return predictions.table["p_correct"].to_numpy()[: len(table)]


def stand_in_vectors(table: pd.DataFrame, width: int) -> dict[str, np.ndarray]:
    """Stand-ins for knowledge vectors: random, and a function of the code alone."""
    keys = [*map(code_sha256, table["code"].unique())]
    vectors = [np.random.default_rng(int(key, 16)).normal(0, width**-0.5, width) for key in keys]
    return {"code_sha256": np.array(keys), "vectors": np.array(vectors)}
