"""Decides every batch of every training in advance, so that arrays are no larger than needed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.features.attempts import NONE
from pktjax.features.batches import Capacities, Capacity, Dataset, Plan
from pktjax.features.building import Features
from pktjax.features.encoding import encode, item_ids, sizes_for
from pktjax.features.padding import round_up
from pktjax.features.vocabulary import Vocabulary, fit_vocabulary, incidence
from pktjax.features.windows import Histories, lay_out
from pktjax.sorting import spread

_ROWS_WORTH_A_COMPILATION = 2048
_ROWS_WORTH_NARROWING = 2 * 10**6  # in all epochs together
_TICK_IN_LANES = 4  # the fixed cost of a recurrence's step on a CPU, in that of one lane


class Fold(NamedTuple):
    """[N] bool each, over a table's rows. Any row may read its student's earlier ones.

    A student's training rows come before their others. Validation students have no training rows.
    """

    train: np.ndarray
    validation: np.ndarray  # choose the epoch and the hyperparameters
    test: np.ndarray

    def where(self, keep: np.ndarray) -> "Fold":
        return Fold(*(mask[keep] for mask in self))


class Prepared(NamedTuple):
    """All that a sweep needs. Every plan has one shape and fits `capacities`."""

    data: Dataset
    plans: Mapping[tuple[int, int], Plan]  # by fold and seed
    capacities: Capacities
    items: pd.Index
    vocabularies: Sequence[Vocabulary]  # by fold


def prepare(
    features: Features,
    folds: Sequence[Fold],
    *,
    seeds: Collection[int],
    batch_size: int = 16,
    epochs: int = 100,
    fit: Callable[[Features, pd.Index, int], Vocabulary] = lambda x, y, _: fit_vocabulary(x, y),
) -> Prepared:
    """Encodes the rows that a fold trains or validates on, and shuffles each epoch for each seed.

    `fit` is given a fold's training rows, all the items, and the fold's number.
    """
    used = np.any([fold.train | fold.validation for fold in folds], axis=0)
    features, folds = features.where(used), [fold.where(used) for fold in folds]
    items = pd.Index(sorted(features.item_names().unique()))
    vocabularies = [fit(features.where(x.train), items, k) for k, x in enumerate(folds)]
    histories = lay_out(features.table, features.settings.context)
    ids = item_ids(features, items)
    data = encode(features, histories, ids, vocabularies, sizes_for(items, vocabularies))

    student = pd.factorize(features.table["student"])[0]
    training, validation = {}, {}
    for number, fold in enumerate(folds):
        share = (fold.train | fold.validation) * 1.0
        if features.loss_per == "student":
            share /= np.bincount(student, share).clip(min=1)[student]
        data.weight[number] *= share[histories.source].astype(np.float32)
        learners, held_out = np.unique(student[fold.train]), np.unique(student[fold.validation])
        for seed in seeds:
            shuffle = np.random.default_rng([seed, number]).permutation
            orders = (shuffle(learners) for _ in range(epochs))
            training[number, seed] = stack([make_batches(histories, x, batch_size) for x in orders])
            validation[number, seed] = make_batches(histories, held_out, batch_size)
    plans = {
        key: Plan(*batches)
        for key, *batches in zip(
            training, stack([*training.values()]), stack([*validation.values()]), strict=True
        )
    }
    by_fold = [(fold, batches) for (fold, _), plan in plans.items() for batches in plan]
    return Prepared(data, plans, capacities_of(data, by_fold), items, vocabularies)


def make_batches(histories: Histories, students: np.ndarray, batch_size: int) -> np.ndarray:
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


def capacities_of(data: Dataset, plans: Sequence[tuple[int, np.ndarray]]) -> Capacities:
    """For [..., B] histories, each with its fold."""
    sizes = np.concatenate([batch_sizes(data, *plan) for plan in plans])
    longest = np.concatenate([rows_of(data, x).max(axis=-1).ravel() for _, x in plans])

    def cost(lanes: int) -> float:
        return np.maximum(longest, sizes[:, 0] / lanes).sum() * (_TICK_IN_LANES + lanes)

    lanes = min(range(1, max(x.shape[-1] for _, x in plans) + 1), key=cost)
    return tuple(x._replace(lanes=lanes) for x in capacities_for(sizes))


def rows_of(data: Dataset, histories: np.ndarray) -> np.ndarray:
    return np.where(histories == NONE, 0, data.attempts.lengths[histories])


def batch_sizes(data: Dataset, fold: int, plan: np.ndarray) -> np.ndarray:
    """[batches, 3] A `Capacity` for each batch of these [..., B] histories."""
    attempts = data.of_fold(fold)
    flat = plan.reshape(-1, plan.shape[-1])
    # In pieces, to bound the memory of the product below.
    pieces = np.array_split(flat, len(flat) // 1024 + 1)
    rows = np.concatenate([rows_of(data, x).sum(axis=1) for x in pieces])
    paths = np.zeros_like(rows)
    if attempts.paths is not None:
        uses = incidence(spread(attempts.lengths)[0], attempts.paths, len(attempts.path_table))
        holds = (incidence(np.arange(len(x)), x, len(attempts.lengths)) for x in pieces)
        paths = np.concatenate([np.diff((x @ uses).indptr) for x in holds])
    items = np.concatenate([data.widths[x].max(axis=1, initial=0, where=x != NONE) for x in pieces])
    return np.stack([rows, paths, items], axis=1)


def capacities_for(sizes: np.ndarray, steps: int = 16) -> Capacities:
    """As a rule, one capacity that holds every batch.

    Where a few very long histories would make most batches mostly padding, those get another.
    So do a few attempts with very many skills.
    """
    items = sizes[sizes[:, 0] > 0, 2:]
    if items.size and sizes[:, 0].sum() >= _ROWS_WORTH_NARROWING:
        usual = max(1, int(np.quantile(items, 0.75, method="higher")))
        if items.max() >= 4 * usual:
            narrow = capacities_for(sizes[sizes[:, 2] <= usual, :2], steps)
            return *(x._replace(items=usual) for x in narrow), capacities_for(sizes[:, :2], steps)[
                -1
            ]
    largest = Capacity(*(round_up(size, steps) for size in sizes[:, :2].max(axis=0)))
    small = sizes[:, 0] <= largest.attempts / 3
    if largest.attempts < _ROWS_WORTH_A_COMPILATION or small[sizes[:, 0] > 0].mean() <= 0.5:
        return (largest,)
    # Rounding up must not let a batch into a capacity that lacks room for its paths.
    fitting = sizes[:, 0] <= round_up(sizes[small, 0].max(), steps)
    return *capacities_for(sizes[fitting, :2], steps), largest
