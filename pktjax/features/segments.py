"""Index arithmetic for groups of adjacent rows, on the host."""

import numpy as np


def first_of_run(*keys: np.ndarray) -> np.ndarray:
    """For each row, the first of the adjacent rows that equal it in every key."""
    place = np.arange(len(keys[0]))
    changed = np.any([key != np.roll(key, 1) for key in keys], axis=0)
    return np.maximum.accumulate(np.where(changed, place, 0))


def strictly_earlier(moment: np.ndarray, *group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The one rule of what a prediction may read, for rows that are grouped and in time order.

    Returns:
        [N] `start` and `end`: row `n` may read the rows from `start[n]` to just before `end[n]`.
        Those are its group's with a smaller `moment`, so neither itself nor any that ties with it.
    """
    start = first_of_run(*group)
    return start, first_of_run(start, moment)


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For groups of these sizes laid end to end: each row's group, and its place in the group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]
