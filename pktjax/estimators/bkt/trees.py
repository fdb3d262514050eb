"""Merges each skill's sequences into a tree of their prefixes, which EM then visits once each.

Matrices, kinds and nodes (see `pktjax.bkt.em`) are numbered by what they are, not by where
they first appear. So a held-out answer cannot move even the last bit of a fit.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.bkt.em import Kinds, Tree
from pktjax.estimators.bkt.classes import Classes
from pktjax.features.earlier import Answers
from pktjax.features.padding import round_up
from pktjax.sorting import first_of_run, sort_order

_DEEPEST_SHARED = 64  # each level is a turn of a Python loop, and few sequences agree for longer
_LEAST_ROOM = 2048


class Matrices(NamedTuple):
    """One entry for each matrix of each skill, sorted by skill and family."""

    skill: np.ndarray
    family: np.ndarray  # its place in `Classes`
    label: np.ndarray  # its class's code


class Forest(NamedTuple):
    """`S` skills and `F` folds."""

    matrices: Matrices
    kinds: Kinds  # each skill's in turn
    kind_counts: np.ndarray  # [S]
    trees: Tree  # `weight` is [nodes, F], and `first` and `count` are [S]


def grow_forest(
    answers: Answers, classes: Classes, afresh: np.ndarray, training: Iterable[np.ndarray]
) -> Forest:
    """`afresh` is [N], true where a sequence starts, and `training` has F such weights."""
    matrices, (prior, learn, answer) = _matrices(answers, classes)
    width = np.bincount(matrices.skill).max()
    transition = np.where(afresh, prior, np.roll(learn, 1))
    kind, keys = _number(
        ((answers.skill * width + transition) * width + answer) * 2 + answers.correct
    )
    kind_skill, *parts = np.unravel_index(keys, (len(answers.skills), width, width, 2))
    kind_slot = _slots(kind_skill)

    node, parent, node_kind = _merge_prefixes(kind, afresh)
    skill = kind_skill[node_kind]
    order = sort_order(skill)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    count = np.bincount(skill)
    first = np.cumsum(count) - count
    parent = np.where(parent < 0, 0, place[parent] - first[skill] + 1)

    size = room_for(len(order))
    node = place[node]
    weight = np.stack([np.bincount(node, x, size).astype("f4") for x in training], axis=1)
    parent, kind = (np.resize(x[order].astype("i4"), size) for x in (parent, kind_slot[node_kind]))
    trees = Tree(parent, kind, weight, first.astype("i4"), count.astype("i4"))
    return Forest(matrices, Kinds(*np.array(parts, np.int32)), np.bincount(kind_skill), trees)


def room_for(rows: int) -> int:
    """One of a few sizes, so that like logs, and all small ones, share a compilation."""
    return round_up(max(rows, _LEAST_ROOM), steps=2)


def _matrices(answers: Answers, classes: Classes) -> tuple[Matrices, list[np.ndarray]]:
    """The matrices, and for each family each answer's, numbered within its skill."""
    width = max(1 if labels is None else len(labels.names) for labels in classes)
    numbered = [
        (answers.skill, np.arange(len(answers.skills)) * width)
        if labels is None
        else _number(answers.skill * width + labels.codes)
        for labels in classes
    ]
    skill, label = np.divmod(np.concatenate([keys for _, keys in numbered]), width)
    family = np.repeat(np.arange(len(classes)), [len(keys) for _, keys in numbered])
    order = np.argsort(skill, kind="stable")
    slot = np.empty_like(order)
    slot[order] = _slots(skill[order])
    slots = [slot[family == number][codes] for number, (codes, _) in enumerate(numbered)]
    return Matrices(skill[order], family[order], label[order]), slots


def _merge_prefixes(kind: np.ndarray, afresh: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each answer's node, and each node's parent (-1 for the root) and kind, level by level."""
    kinds, goes_on = kind.max() + 1, np.append(~afresh[1:], False)
    node, rows, count = np.full(len(kind), -1), np.flatnonzero(afresh), 0
    above = np.full(len(rows), -1)
    for _ in range(_DEEPEST_SHARED):
        codes, keys = _number(above * kinds + kind[rows])
        node[rows] = above = count + codes
        count += len(keys)
        above, rows = above[goes_on[rows]], rows[goes_on[rows]] + 1
    deeper = np.flatnonzero(node < 0)
    node[deeper] = count + np.arange(len(deeper))

    example = np.empty(count + len(deeper), np.intp)
    example[node] = np.arange(len(node))
    return node, np.where(afresh[example], -1, node[example - 1]), kind[example]


def _number(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return pd.factorize(keys, sort=True)


def _slots(skill: np.ndarray) -> np.ndarray:
    return np.arange(len(skill)) - first_of_run(skill)
