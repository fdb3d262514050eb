"""Features to the arrays that models read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pktjax.features.attempts import NONE, RESERVED_IDS, Attempts, Sizes
from pktjax.features.batches import Dataset
from pktjax.features.building import CODE_ROW, PROBLEM, Features
from pktjax.features.padding import grown, round_up
from pktjax.features.vocabulary import Vocabulary, encode_paths, encode_problems
from pktjax.features.windows import Histories, lay_out
from pktjax.sorting import first_of_run


def sizes_for(items: pd.Index, vocabularies: Sequence[Vocabulary]) -> Sizes:
    """One size for all folds, so that they share a compiled program."""
    return Sizes(
        items=len(items),
        tokens=RESERVED_IDS + max(len(vocabulary.tokens) for vocabulary in vocabularies),
        paths=RESERVED_IDS + max(len(vocabulary.paths) for vocabulary in vocabularies),
        problems=max(1, *(len(vocabulary.problems) for vocabulary in vocabularies)),
    )


def item_ids(features: Features, items: pd.Index, seen: np.ndarray | None = None) -> np.ndarray:
    """[N, K] Each attempt's items. Padding, and items not in `items` or not `seen`, are NONE."""
    names = features.item_names()
    attempt, ids = names.index.to_numpy(), items.get_indexer(pd.Index(names))
    if seen is not None:
        ids = np.where(seen[ids], ids, NONE)
    slot = np.arange(len(attempt)) - first_of_run(attempt)
    table = np.full((len(features.table), slot.max(initial=0) + 1), NONE, np.int32)
    table[attempt, slot] = ids
    return table


def encode(
    features: Features,
    histories: Histories,
    ids: np.ndarray,
    vocabularies: Sequence[Vocabulary],
    sizes: Sizes,
) -> Dataset:
    """Encodes `features`, whose item ids are `ids`, once for each fold's vocabulary."""

    def column(name: str) -> np.ndarray:
        return features.table[name].to_numpy()[histories.source]

    attempts = Attempts(
        sizes=sizes,
        lengths=histories.lengths,
        items=ids[histories.source],
        correct=column("correct").astype(bool),
        visible=histories.visible,
        difficulty=np.stack([vocabulary.difficulty for vocabulary in vocabularies]),
        inputs=features.inputs_of(histories.source),
    )
    if PROBLEM in features.table:
        problems = [encode_problems(each, column(PROBLEM)) for each in vocabularies]
        attempts = attempts.replace(problems=np.stack(problems))
    if features.code is not None:
        written = features.code.paths[column(CODE_ROW)]
        paths, tables = zip(
            *(encode_paths(each, features.code.parts, written) for each in vocabularies),
            strict=True,
        )
        size = round_up(max(map(len, tables)))
        padded = [grown(table, 0, size) for table in tables]
        attempts = attempts.replace(paths=np.stack(paths), path_table=np.stack(padded))
    starts = np.cumsum(histories.lengths, dtype=np.int32) - histories.lengths
    learnable = [
        (each.seen[attempts.items] & (attempts.items != NONE)).any(1) for each in vocabularies
    ]
    slots = np.where(attempts.items == NONE, 0, np.arange(1, ids.shape[1] + 1, dtype=np.int32))
    widths = np.maximum.reduceat(slots, starts).max(axis=1)
    return Dataset(attempts, starts, histories.weight * np.stack(learnable), widths)


def as_attempts(
    features: Features, ids: np.ndarray, vocabulary: Vocabulary, sizes: Sizes
) -> Attempts:
    """The whole histories of `features`, as one batch."""
    return encode(features, lay_out(features.table, None), ids, [vocabulary], sizes).of_fold(0)
