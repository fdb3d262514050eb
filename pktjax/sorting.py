"""Sorts and groups millions of rows as integers, which is many times faster than as text."""

from typing import Any

import numpy as np


def sort_order(*keys: np.ndarray) -> np.ndarray:
    """The positions in order of the first key, then the second, and so on. Ties keep theirs."""
    positions = np.arange(len(keys[0]))
    if len(positions) and all(key.dtype.kind == "i" for key in keys):
        widths = [(int(key.max()) - int(key.min())).bit_length() for key in keys]
        if sum(widths) + (width := len(positions).bit_length()) < 64:
            # NumPy sorts values much faster than it finds their order, so positions ride along.
            packed, shift = positions, width
            for key, bits in zip(reversed(keys), reversed(widths), strict=True):
                packed |= (key.astype(np.int64, copy=False) - key.min()) << shift
                shift += bits
            packed.sort()
            packed &= (1 << width) - 1
            return packed
    if len(keys) == 1:
        return np.argsort(keys[0], kind="stable")
    inner = sort_order(*keys[1:])
    return inner[sort_order(keys[0][inner])]


def changes(*keys: Any) -> np.ndarray:
    """True where a run starts of positions that are equal in every key, NumPy's or pandas'."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= np.asarray(key[1:] != key[:-1], bool)
    return starts


def in_a_run(starts: np.ndarray) -> np.ndarray:
    """True where a value has an equal neighbour, given its `changes`."""
    return ~(starts & np.roll(starts, -1))


def first_alike(*keys: np.ndarray) -> np.ndarray:
    """For each position, the first one that equals it in every key."""
    sequence, starts = _grouped(keys)
    first = np.empty_like(sequence)
    first[sequence] = sequence[starts]
    return first


def count_alike(*keys: np.ndarray) -> np.ndarray:
    """For each position, how many earlier ones equal it in every key."""
    sequence, starts = _grouped(keys)
    count = np.empty_like(sequence)
    count[sequence] = np.arange(len(sequence)) - starts
    return count


def first_of_run(*keys: np.ndarray) -> np.ndarray:
    """For each position, the first of the adjacent ones that equal it in every key."""
    return np.maximum.accumulate(np.where(changes(*keys), np.arange(len(keys[0])), 0))


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For groups of these sizes laid end to end: each row's group, and its place in the group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def _grouped(keys: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    sequence = sort_order(*keys)
    return sequence, first_of_run(*(key[sequence] for key in keys))
