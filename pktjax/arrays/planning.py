"""Decides every batch of every training in advance, so that arrays are no larger than needed."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.arrays.attempts import NONE
from pktjax.arrays.batches import Capacity
from pktjax.arrays.dataset import Dataset, Plan
from pktjax.arrays.encoding import encode, item_ids, round_up, sizes_for
from pktjax.arrays.features import Features
from pktjax.arrays.histories import Histories, lay_out
from pktjax.arrays.segments import spread
from pktjax.arrays.vocabulary import Vocabulary, fit_vocabulary, incidence


class Fold(NamedTuple):
    training: Collection[str]  # students
    validation: Collection[str]


class Prepared(NamedTuple):
    """All that a sweep needs. Every plan has one shape and fits `capacity`."""

    data: Dataset
    plans: Mapping[tuple[int, int], Plan]  # by fold and seed
    capacity: Capacity
    items: pd.Index
    vocabularies: Sequence[Vocabulary]  # by fold


def prepare(
    features: Features,
    folds: Sequence[Fold],
    *,
    seeds: Collection[int],
    batch_size: int = 16,
    epochs: int = 100,
) -> Prepared:
    """Encodes the students of `folds`, and no others, and shuffles each epoch for each seed."""
    features = features.of_students({s for fold in folds for part in fold for s in part})
    items = pd.Index(sorted(features.item_names().unique()))
    vocabularies = [fit_vocabulary(features.of_students(fold.training), items) for fold in folds]
    histories = lay_out(features.table, features.settings.context)
    ids = item_ids(features, items)
    data = encode(features, histories, ids, vocabularies, sizes_for(items, vocabularies))

    training, validation = {}, {}
    for number, fold in enumerate(folds):
        learners, held_out = (np.flatnonzero(histories.students.isin(part)) for part in fold)
        for seed in seeds:
            shuffle = np.random.default_rng([seed, number]).permutation
            orders = (shuffle(learners) for _ in range(epochs))
            training[number, seed] = stack([deal(histories, x, batch_size) for x in orders])
            validation[number, seed] = deal(histories, held_out, batch_size)
    plans = {
        key: Plan(*batches)
        for key, *batches in zip(
            training, stack([*training.values()]), stack([*validation.values()]), strict=True
        )
    }
    needed = [capacity_for(data, fold, *plan) for (fold, _), plan in plans.items()]
    capacity = Capacity(*(round_up(size) for size in np.max(needed, axis=0)))
    return Prepared(data, plans, capacity, items, vocabularies)


def deal(histories: Histories, students: np.ndarray, batch_size: int) -> np.ndarray:
    """[batches, B] The histories of `students`, taken in order, `batch_size` students at a time."""
    counts = histories.per_student
    turn, within = spread(counts[students])
    batch, slot = spread(np.bincount(turn // batch_size))
    batches = np.full((batch.max(initial=0) + 1, slot.max(initial=0) + 1), NONE, np.int32)
    batches[batch, slot] = (np.cumsum(counts) - counts)[students][turn] + within
    return batches


def stack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stacks arrays of histories, padding every axis with NONE."""
    stacked = np.full((len(arrays), *np.max([x.shape for x in arrays], axis=0)), NONE, np.int32)
    for target, array in zip(stacked, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return stacked


def capacity_for(data: Dataset, fold: int, *plans: np.ndarray) -> Capacity:
    """The least capacity that holds each batch of these [..., B] arrays of histories."""
    attempts = data.of_fold(fold)
    batches = [plan.reshape(-1, plan.shape[-1]) for plan in plans]
    rows = max(attempts.lengths[x].sum(axis=1, where=x != NONE).max() for x in batches)
    if attempts.paths is None:
        return Capacity(int(rows))
    uses = incidence(spread(attempts.lengths)[0], attempts.paths, len(attempts.path_table))
    pieces = (piece for x in batches for piece in np.array_split(x, len(x) // 1024 + 1))
    holds = (incidence(np.arange(len(x)), x, len(attempts.lengths)) for x in pieces)
    return Capacity(int(rows), int(max(np.diff((x @ uses).indptr).max() for x in holds)))
