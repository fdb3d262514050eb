"""Which rows are strictly earlier than each, on the host."""

import numpy as np

from pktjax.sorting import first_of_run


def strictly_earlier(moment: np.ndarray, *group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The one rule of what a prediction may read, for rows that are grouped and in time order.

    Returns:
        [N] `start` and `end`: row `n` may read the rows from `start[n]` to just before `end[n]`.
        Those are its group's with a smaller `moment`, so neither itself nor any that ties with it.
    """
    start = first_of_run(*group)
    return start, first_of_run(start, moment)
