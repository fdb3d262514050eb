"""Pads arrays to a few usual sizes, so that different logs share a compiled program."""

import jax
import numpy as np

from pktjax.features.attempts import FITTED
from pktjax.features.batches import Dataset


def padded(data: Dataset, least_rows: int = 0, least_histories: int = 0) -> Dataset:
    """With rows, histories and paths that no batch takes, each up to a power of two."""
    attempts = data.attempts
    rows = round_up(max(len(attempts.correct), least_rows), 1)
    histories = round_up(max(len(attempts.lengths), least_histories), 1)
    attempts = attempts.map_rows(lambda name, x: grown(x, int(name in FITTED), rows))
    if (table := attempts.path_table) is not None:
        attempts = attempts.replace(path_table=grown(table, 1, round_up(table.shape[1], 1)))
    by_history = attempts.lengths, data.starts, data.widths
    lengths, starts, widths = jax.tree.map(lambda x: grown(x, 0, histories), by_history)
    return Dataset(attempts.replace(lengths=lengths), starts, grown(data.weight, 1, rows), widths)


def grown(array: np.ndarray, axis: int, size: int, value: int = 0) -> np.ndarray:
    widths = [(0, size - old if each == axis else 0) for each, old in enumerate(array.shape)]
    return np.pad(array, widths, constant_values=value)


def round_up(size: int, steps: int = 16) -> int:
    """The next of `steps` sizes per doubling, so that similar data shares compiled programs."""
    step = max(8, 2 ** (int(size).bit_length() - 1) // steps)
    return max(step, -(-int(size) // step) * step)
