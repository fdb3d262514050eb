"""The columns that pktjax has no name for, where overlooking one would change the result."""

import re

import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.numbers import numbers_in
from pktjax.reading.table import Table, as_text, column_option

_SAMPLE = 50
# A date in figures, one with a month's name, a time of day, or a time since 1970 in this century.
_TIME = re.compile(
    r"(\w+,? )?(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?[ -]\w{3,9},?[ -]\d{4}|\w{3,9} \d\d?,? \d{4})"
    r"([ T,].*)?|\d\d?:\d\d(:\d\d)?( ?[AP]M)?|[12]\d{9}(\d{3}){0,3}(\.\d+)?"
)
_NAMES_A_COUNTER = re.compile(r"(?i)attempt|submission|order|seq|index|(\b|_)(id|no|try)\b")
_FALLING, _STEPS = 0.95, 10  # the share of steps that fall, and how many rule out chance


def note_unmapped(table: Table) -> None:
    """For a table that only the user's column map explains."""
    lacking = [name for name in ("assignment", "code", "tests") if name not in table.cells]
    if table.unmapped and lacking:
        table.notes.append(
            f"These columns are not mapped: {', '.join(map(repr, table.unmapped[:12]))}. If one "
            f"is {' or '.join(lacking)}, give it with --column."
            + " With no assignment, problems of one name are one problem."
            * ("assignment" in lacking)
        )


def columns_of_times(table: Table) -> list[str]:
    """The unmapped columns that seem to hold times, the one with most different values first."""
    counts = {}
    for name in table.unmapped:
        values = table.cells[name]
        sample = as_text(values.iloc[:: len(values) // _SAMPLE + 1]).str.strip()
        sample = sample[sample != ""]
        if 2 * sum(bool(_TIME.fullmatch(text[:80])) for text in sample) > len(sample):
            counts[name] = sample.nunique()
    return sorted(counts, key=lambda name: -counts[name])


def refuse_unmapped_order(table: Table, sample: pd.DataFrame) -> None:
    """With no clock, file order is used. Newest first, it would show every model the future."""
    start = f"{table.name}: has no time or order column, but"
    otherwise = "If each student's rows are oldest first, give --rows-in-order."
    for name in columns_of_times(table):
        # A date of birth, or anything else that is one for each student, is no clock.
        if as_text(sample[name]).groupby(sample["student"]).nunique().max() > 1:
            raise InputError(
                f"{start} {name!r} seems to hold times. To sort by it, give "
                f"{column_option('time', name)}. {otherwise}"
            )
    for name in table.unmapped:
        if (values := numbers_in(sample[name])).count() < _FALLING * len(sample):
            continue
        if _falls(name, values.groupby(sample["student"]).diff()):
            advice = f"To sort by it, give {column_option('order', name)}."
        elif "problem" in sample and _falls(
            name, values.groupby([sample["student"], sample["problem"]]).diff()
        ):
            advice = "It counts within a problem, so map a time or save the rows oldest first."
        else:
            continue
        raise InputError(
            f"{start} {name!r} falls, as if the newest came first. {advice} {otherwise}"
        )


def _falls(name: str, steps: pd.Series) -> bool:
    is_named = _NAMES_A_COUNTER.search(name)
    steps = steps.dropna()
    steps = steps[steps != 0] if is_named else steps  # one upload's rows share its number
    counts = is_named or (len(steps) > 1 and steps.eq(-1).all())
    return bool((steps < 0).mean() >= _FALLING and (counts or len(steps) >= _STEPS))
