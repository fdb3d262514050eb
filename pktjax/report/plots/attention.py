"""A fitted model's attention over the paths of one submission."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from pktjax.code import describe_paths
from pktjax.errors import InputError
from pktjax.estimators import runs
from pktjax.estimators.fitted_network import FittedNetwork
from pktjax.estimators.fitting import FittedModel
from pktjax.estimators.training_log import read_alike
from pktjax.features.attempts import NONE, UNKNOWN, Attempts
from pktjax.features.building import Features, build_features
from pktjax.features.encoding import as_attempts, item_ids
from pktjax.models.dkt import ECKT, CodeDKT
from pktjax.reading import Data
from pktjax.tables import marked


class Attention(NamedTuple):
    paths: pd.DataFrame  # as `attention_table` gives them
    attempt: pd.Series  # the log's row
    unread: str  # why the model read no further than its last path, if it stopped short
    run: dict[str, Any]  # "simulated" and "flaws"


def attention_table(fitted: FittedModel, data: Data, row: int) -> pd.DataFrame:
    """The numbers behind `plot_attention`: a row for each path that the model reads, in order.

    `weight` sums to 1, and depends on the code, the problem and the outcome of this attempt alone.
    `code[start_from:start_to]` is the `start` token, and likewise for `end`. `known` is false for
    a path outside the model's vocabulary, of which it sees at most the two tokens.
    """
    return attend(fitted, data, row).paths


def attend(fitted: FittedModel, data: Data, row: int) -> Attention:
    _check_model(fitted)
    log = read_alike(data, fitted.reading, {})
    table = runs.select(log, None, fitted.pooled)
    table = table[table["row"] == row]
    if table.empty:
        raise InputError(f"{log.name}: has no attempt whose `row` is {row!r}.")
    attempt, place = table.iloc[0], f"{log.name}, row {row}"
    predictor = fitted.predictors.get(attempt[runs.GROUP])
    if not isinstance(predictor, FittedNetwork):
        raise InputError(
            f"{place}: the model was not fitted on assignment {attempt['assignment']!r}."
        )
    features = build_features(log, table, {"paths"}, fitted.features)
    ids = item_ids(features, predictor.items, predictor.vocabulary.seen)
    if (ids == NONE).all():
        raise InputError(
            f"{place}: the model was not trained on problem {attempt['problem']!r}, so it does "
            "not read this submission."
        )

    settings = fitted.features.paths
    language = attempt.get("language") or features.settings.language
    describe = partial(describe_paths, attempt["code"], str(language))
    found = describe(settings)
    if not found:
        raise InputError(f"{place}: the code gives no paths, so there is nothing to attend to.")
    unread = ""
    one_more = dataclasses.replace(settings, max_paths=settings.max_paths + 1)
    if settings.keep == "first" and len(describe(one_more)) > len(found):
        unread = f"past the first {settings.max_paths:,} paths"
    elif features.code is not None and features.code.cut[0]:
        unread = "the parser gave up"

    weights, known = _weigh(predictor, features, ids, fitted.knowledge_width)
    spans = _in_characters(attempt["code"], [(*x.start_span, *x.end_span) for x in found])
    paths = pd.DataFrame(
        {
            "weight": weights[: len(found)],
            "start": [path.start for path in found],
            "end": [path.end for path in found],
            "path": [*map(str, found)],
            "known": known[: len(found)],
            **dict(zip(("start_from", "start_to", "end_from", "end_to"), spans.T, strict=True)),
        }
    )
    run = {"simulated": log.simulated or fitted.run["simulated"], "flaws": fitted.run["flaws"]}
    return Attention(marked(paths, run["simulated"], run["flaws"]), attempt, unread, run)


def _check_model(fitted: FittedModel) -> None:
    model = fitted.model
    if not isinstance(model, CodeDKT | ECKT):
        raise InputError(f"{fitted.name} has no attention over code. Fit code-dkt or eckt.")
    if model.axis != "paths":
        raise InputError(
            f"{fitted.name} spreads its attention over time (axis=time), so one submission's "
            "weights depend on later attempts and do not sum to 1. Fit it with axis=paths."
        )


def _weigh(
    predictor: FittedNetwork, features: Features, ids: np.ndarray, knowledge_width: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """[P] each: the weights of the one attempt's paths, and which are in the vocabulary."""
    attempts = as_attempts(features, ids, predictor.vocabulary, predictor.sizes)
    if knowledge_width is not None:
        # ECKT must be given a vector, but its attention does not read it.
        attempts = attempts.replace(knowledge=np.zeros((1, knowledge_width), np.float32))
    weights = np.asarray(_attention(predictor.model, predictor.params, attempts), float)
    return weights[0], attempts.path_table[attempts.paths[0], 1] != UNKNOWN


@partial(jax.jit, static_argnums=0)
def _attention(model: Any, params: Any, attempts: Attempts) -> jax.Array:
    _, sown = model.apply(params, attempts, None, mutable="intermediates")
    return sown["intermediates"]["encoder"]["attention"][0]


def _in_characters(source: str, offsets: list[tuple[int, ...]]) -> np.ndarray:
    encoded = np.frombuffer(source.encode(errors="surrogatepass"), np.uint8)
    return np.searchsorted(np.flatnonzero(encoded & 0xC0 != 0x80), offsets)
