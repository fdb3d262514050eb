"""A trained network with its vocabulary: from features to probabilities."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.special import expit

from pktjax.compile_cache import make_room_for_a_program
from pktjax.estimators.fitted import Fitted, Follower, State, smoothed_share
from pktjax.features.attempts import COLUMN, NONE, Sizes, named
from pktjax.features.building import ITEM, PROBLEM, Features, FeatureSettings
from pktjax.features.earlier import Earlier
from pktjax.features.encoding import encode, item_ids
from pktjax.features.padding import grown, padded, round_up
from pktjax.features.planning import batch_sizes, capacities_for
from pktjax.features.vocabulary import Vocabulary, encode_problems
from pktjax.features.windows import lay_out
from pktjax.models.contract import Model, Params, hyperparameters_of, needs_of
from pktjax.models.kernels.products import gpu_options
from pktjax.sorting import spread
from pktjax.sweep.memory import does_not_fit, usual_memory
from pktjax.sweep.shapes import SpareItems
from pktjax.training import predict_logits

_ROWS_AT_ONCE, _HISTORIES_AT_ONCE = 2**14, 64


@dataclasses.dataclass
class FittedNetwork(Fitted):
    model: Model
    params: Params
    sizes: Sizes
    items: pd.Index
    vocabulary: Vocabulary
    fallback: np.ndarray  # [3] training's share correct on a first try, after a miss, after a pass

    reads_names = False

    def predict(self, data: Features) -> dict[str, np.ndarray]:
        """An attempt none of whose items was in training gets the fallback, and the model does not
        see it. `unseen` flags those, and attempts that are predicted from some of their skills."""
        table, ids = data.table, item_ids(data, self.items, self.vocabulary.seen)
        known = (ids != NONE).sum(axis=1)
        p_correct = self.fallback[_situation(table)]
        if known.any():
            p_correct[known > 0] = self.probabilities(data.where(known > 0), ids[known > 0])
        unseen = known < np.bincount(data.item_names().index)
        if PROBLEM in table:
            unseen |= encode_problems(self.vocabulary, table[PROBLEM].to_numpy()) == NONE
        return {"p_correct": p_correct, "unseen": unseen}

    def probabilities(self, features: Features, ids: np.ndarray, **fitted: Any) -> np.ndarray:
        """[N] The network's own, for attempts with these item ids, and any more of `FITTED`."""
        histories = lay_out(features.table, features.settings.context)
        data = encode(features, histories, ids, [self.vocabulary], self.sizes)
        data = data._replace(attempts=data.attempts.replace(**fitted))
        # Logs of similar size then share a compiled program.
        spare, rows = SpareItems(data, [self.model], axis=0), _ROWS_AT_ONCE
        least_rows, least_histories = (1024, _HISTORIES_AT_ONCE) if spare.tables else (0, 0)
        arguments = spare.added(self.params), padded(spare.data, least_rows, least_histories), 0
        memory = features.memory or usual_memory(jax.local_devices()[:1])
        options = gpu_options("float32")
        run = jax.jit(predict_logits, static_argnums=(0, 1), compiler_options=options)
        while True:
            batches = _in_batches(histories.lengths, rows)
            capacities = capacities_for(batch_sizes(data, 0, batches).clip((least_rows, 0, 0)), 1)
            batches = grown(batches, 1, round_up(max(batches.shape[1], least_histories), 1), NONE)
            make_room_for_a_program()
            program = run.lower(self.model, capacities, *arguments, batches).compile()
            if (needed := program.memory_analysis().temp_size_in_bytes) <= memory:  # type: ignore[union-attr]
                break
            if rows < histories.lengths.max():
                raise does_not_fit("Predicting", needed, memory, data, capacities[-1])
            rows = min(rows, capacities[-1].attempts) // 8
        logits, _ = program(*arguments, batches)
        return expit(np.asarray(logits, np.float64)[np.flatnonzero(histories.weight)])

    def known(self) -> dict[str, Sequence[str]]:
        return {"item": list(self.items[self.vocabulary.seen])}

    def state(self) -> State:
        entry = {"settings": hyperparameters_of(self.model), "sizes": self.sizes}
        arrays = {"params": self.params, "fallback": self.fallback}
        return entry | {"items": list(self.items)}, arrays | self.vocabulary._asdict()

    def follower(self, settings: FeatureSettings, knowledge_width: int | None) -> Follower | None:
        from pktjax.estimators.live_network import Stepper

        if getattr(self.model, "carries_state", False) and not named(COLUMN, needs_of(self.model)):
            return Stepper(self, settings, knowledge_width)
        return None


def fallback_of(training: pd.DataFrame) -> np.ndarray:
    situation, correct = _situation(training), training["correct"].to_numpy()
    right, tries = (np.bincount(situation, weights, minlength=3) for weights in (correct, None))
    # One more attempt at the overall rate keeps a situation that never arose sensible.
    return (right + smoothed_share(correct)) / (tries + 1)


def _in_batches(lengths: np.ndarray, rows: int) -> np.ndarray:
    """[batches, B] Histories in order, about `rows` attempts at a time."""
    cost = lengths.clip(_ROWS_AT_ONCE // _HISTORIES_AT_ONCE, max(1, rows)).astype(np.int64)
    _, counts = np.unique((np.cumsum(cost) - cost) // max(1, rows), return_counts=True)
    batches = np.full((len(counts), counts.max()), NONE, np.int32)
    batches[spread(counts)] = np.arange(len(lengths))
    return batches


def _situation(table: pd.DataFrame) -> np.ndarray:
    """The student's last strictly earlier attempt on the item: 0 if none, 1 wrong, 2 right."""
    return Earlier(table, ITEM).latest(table["correct"] + 1).astype(np.intp)
