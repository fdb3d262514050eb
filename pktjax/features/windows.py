"""Lays attempts out as histories, and says how much of its history each may read."""

from collections.abc import Iterator
from typing import NamedTuple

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


def in_turns(table: pd.DataFrame, history: np.ndarray) -> Iterator[pd.DataFrame]:
    """Each student's first history, then each one's second, and so on. [N] `history` counts up."""
    turn = history - history[first_of_run(pd.factorize(table["student"])[0])]
    return (rows for _, rows in table.groupby(turn))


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
