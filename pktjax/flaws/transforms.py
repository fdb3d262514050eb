"""The flaws that are changes to the table of attempts, or to which of them count."""

import dataclasses
from collections.abc import Collection

import numpy as np
import pandas as pd

from pktjax.features.batches import Dataset
from pktjax.reading import Log
from pktjax.reading.checking import ABOUT_ORDER, describe_order
from pktjax.reading.ordering import arrange, clocks_of, place_unanswered
from pktjax.sorting import spread


def reordered(log: Log, flaws: Collection[str]) -> Log:
    """The log as `read_log` would have given it with "file-order" or "trust-ties" as well."""
    wanted = tuple(x for x in ("file-order", "trust-ties") if x in flaws or x in log.flaws)
    if wanted == log.flaws:
        return log
    order = "file" if "file-order" in wanted else "time"
    options = dataclasses.replace(
        log.options, order=order, trust_ties="trust-ties" in wanted, keep_ties=False
    )
    attempts = arrange(log.attempts.sort_values("row"), options)
    findings = {name: x for name, x in log.findings.items() if name not in ABOUT_ORDER}
    if order == "time" and not clocks_of(attempts):
        findings = log.findings
    outdated = {*describe_order(log.attempts, log.options)[1], *log.findings.values()}
    return dataclasses.replace(
        log,
        attempts=attempts,
        unanswered=place_unanswered(log.unanswered, attempts, options),
        options=options,
        findings=findings,
        notes=(*(note for note in log.notes if note not in outdated), *findings.values()),
        flaws=wanted,
    )


def in_last_window(table: pd.DataFrame, window: int) -> "pd.Series[bool]":
    return table.groupby("student").cumcount(ascending=False) < window


def opens_full_window(table: pd.DataFrame, window: int) -> "pd.Series[bool]":
    """True where no padding comes before a student's first row, so that nothing predicts it."""
    students = table.groupby("student")
    return (students.cumcount() == 0) & (students["row"].transform("size") >= window)


def without_openers(data: Dataset, window: int) -> Dataset:
    """Takes the rows of `opens_full_window` out of the loss and of validation."""
    history, position = spread(data.attempts.lengths)
    length = data.attempts.lengths[history]
    scale = np.where(length < window, 1, (position > 0) * length / (length - 1).clip(min=1))
    return data._replace(weight=(data.weight * scale).astype(np.float32))


def changes_problem(table: pd.DataFrame) -> "pd.Series[bool]":
    return table["problem"].ne(table.groupby("student")["problem"].shift())
