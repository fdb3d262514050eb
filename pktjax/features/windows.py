"""Lays attempts out as histories, and says how much of its history each may read."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from pktjax.features.segments import strictly_earlier
from pktjax.sorting import first_of_run, spread


class Histories(NamedTuple):
    """`S` students, `B` histories and `N` rows. With no cap on context, a student is a history."""

    students: pd.Index  # [S] in the table's order
    per_student: np.ndarray  # [S] each student's number of histories, which are adjacent
    lengths: np.ndarray  # [B]
    source: np.ndarray  # [N] each row's place in the table
    visible: np.ndarray  # [N]
    weight: np.ndarray  # [N] 1, or 0 where a row is only context


def windows_of(
    table: pd.DataFrame, context: int | None
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The rows of `lay_out` as a table, with each one's history and whether it is scored."""
    if context is None:
        return table, pd.factorize(table["student"])[0], np.ones(len(table), bool)
    windows = lay_out(table, context)
    return table.iloc[windows.source], spread(windows.lengths)[0], windows.weight > 0


def call_apart(
    function: Callable[[pd.DataFrame], Any],
    table: pd.DataFrame,
    history: np.ndarray,
    reads_names: bool = True,
) -> list[tuple[pd.Index, Any]]:
    """Calls `function` so that one student's histories cannot read each other.

    As a rule, each is shown as a student of its own. A function whose result would change with the
    names is instead given each student's first history, then each one's second, and so on.

    Args:
        history: [N] numbers that count up.

    Returns:
        For each call that counts, the places of its rows in `table`, and its result.
    """
    table = table.reset_index(drop=True)
    turn = history - history[first_of_run(pd.factorize(table["student"])[0])]
    if not turn.any():
        return [(table.index, function(table))]
    made_up = "history " + pd.Series(history).astype("str")
    if not reads_names:
        return [(table.index, function(table.assign(student=made_up)))]
    with suppress(Exception):  # it may know only the real names, and will raise again if not
        names = made_up, made_up.mask(turn == 0, table["student"])
        one, other = (function(table.assign(student=x)) for x in names)
        if joblib.hash(one) == joblib.hash(other):
            return [(table.index, one)]
    return [(rows.index, function(rows)) for _, rows in table.groupby(turn)]


def lay_out(table: pd.DataFrame, context: int | None) -> Histories:
    """Lays out a table that is grouped by student and in time order.

    With a cap, a student becomes windows that start every `context / 2` attempts, counted from the
    first. Each attempt is scored in the earliest window where it reads at most `context` others.
    """
    student, students = pd.factorize(table["student"])
    place = np.arange(len(table))
    first, end = strictly_earlier(table["moment"].to_numpy(), student)
    visible = end - first

    skipped = np.zeros_like(visible)
    if context is not None:
        stride = -(-context // 2)
        skipped = -(-(visible - context).clip(min=0) // stride) * stride
    scored_from = np.unique(first_of_run(student, skipped))
    starts = (first + skipped)[scored_from]
    lengths = np.append(scored_from[1:], len(place)) - starts

    history, position = spread(lengths)
    source = starts[history] + position
    is_scored = source >= scored_from[history]
    return Histories(
        students=pd.Index(students),
        per_student=np.bincount(student[scored_from]),
        lengths=lengths.astype(np.int32),
        source=source,
        visible=((first + visible)[source] - starts[history]).clip(min=0).astype(np.int32),
        weight=is_scored.astype(np.float32),
    )
