"""pyKT's way of scoring: a prediction is made from at most 200 skill rows, its own the last."""

import numpy as np
import pandas as pd

from pktjax.estimators.fitted import Fitted, predict_rows
from pktjax.features.building import Features
from pktjax.reading.merging import skills_in
from pktjax.sorting import changes, first_of_run, spread

SKILL_ROWS = 200


def in_windows(fitted: Fitted, data: Features, whole: np.ndarray, stride: int) -> np.ndarray:
    """[N] Probabilities. They are those from `whole` histories where nothing is out of reach.

    pyKT starts a window at every skill row, which is a `stride` of 1. With a longer one, the
    prediction of a row takes that many times less work, and reads up to `stride - 1` rows fewer.
    """
    table = data.table
    student, (cell, cells) = pd.factorize(table["student"])[0], pd.factorize(table["skill"])
    rows = np.array([len(skills_in(x)) for x in cells])[cell]
    before = np.cumsum(rows) - rows
    at_first = before[first_of_run(student)]
    skipped = -(-(before - at_first - (SKILL_ROWS - 1)).clip(min=0) // stride) * stride
    if not skipped.any():
        return whole

    edges = np.flatnonzero(np.append(changes(student, skipped), True))
    scored_from, end = (x[skipped[edges[:-1]] > 0] for x in (edges[:-1], edges[1:]))
    start = np.searchsorted(before, (at_first + skipped)[scored_from])
    window, position = spread(end - start)
    source = start[window] + position
    apart = table.iloc[source].reset_index(drop=True).assign(student=pd.array(window, "str"))
    made = predict_rows(fitted, data._replace(table=apart))["p_correct"].to_numpy()
    p_correct = whole.copy()
    p_correct[skipped > 0] = made[source >= scored_from[window]]
    return p_correct
