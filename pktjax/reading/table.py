"""Cells that remember where they came from, so that every row is accounted for."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pktjax.errors import InputError
from pktjax.sorting import changes

COLUMNS = (
    *("student", "assignment", "problem", "skill", "correct", "time", "order"),
    *("score", "max_score", "code", "language", "tests", "compile_error", "event_id"),
)
# Columns that a layout may add for the shared steps. They never reach the user.
TIME_ZONE = "\0time zone"
ORDER_SCOPE = "\0order scope"
SETTLED = "\0moment"


class FaultyRows(InputError):
    """A refusal that knows its rows."""

    rows: pd.Index


@lru_cache(maxsize=1 << 15, typed=True)  # each search for a column goes through all the names
def plain(label: object) -> str:
    """A column's name without the case, spacing and punctuation that vary between exports."""
    name = unicodedata.normalize("NFKC", str(label))
    return re.sub(r"[\s_.\-\"'\ufeff\u200b]", "", name).casefold()


def as_text(values: pd.Series) -> pd.Series:
    """Any column as strings, with "" for missing values."""
    if isinstance(values.dtype, pd.StringDtype):
        return (values.fillna("") if values.hasnans else values).astype("str")
    if holds_objects(values):  # may be lists, or a True that would be taken for a 1
        words = [cell_text(value) for value in values.astype(object).where(values.notna(), "")]
        return pd.Series(words, index=values.index, dtype="str")
    return map_distinct(values, cell_text)


def holds_objects(values: pd.Series) -> bool:
    return values.dtype.kind == "O" and not isinstance(
        values.dtype, pd.CategoricalDtype | pd.StringDtype
    )


def composed(names: pd.Series) -> pd.Series:
    """A Mac and a PC can spell "ë" with different code points."""
    return names if names.str.isascii().all() else names.str.normalize("NFC")


def constant(text: str, index: pd.Index) -> pd.Series:
    """A column with the same text in every row."""
    return pd.Series(pa.repeat(pa.scalar(text, pa.large_string()), len(index)), index, dtype="str")


def map_distinct(values: pd.Series, convert: Callable[[Any], str]) -> pd.Series:
    """Calls `convert` once per distinct value. Missing values become ""."""
    codes, distinct = pd.factorize(values)
    words = pd.array([*map(convert, distinct), ""], dtype="str")
    return pd.Series(words.take(codes), index=values.index)


def on_distinct(values: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """`convert(values)`, computed once per distinct value.

    `convert` gets the first row of each value, so an error that it raises names the right place.
    """
    codes, _ = pd.factorize(values, use_na_sentinel=False)
    distinct = values[changes(np.maximum.accumulate(codes))]  # codes count up as they first occur
    converted = convert(distinct)
    if converted.dtype == distinct.dtype and converted.equals(distinct):
        return values
    return pd.Series(converted.array.take(codes), index=values.index)


def cell_text(value: object) -> str:
    if isinstance(value, float | np.floating) and value.is_integer():
        # One missing value turns a column of ids into floats. Past 15 digits, they are rounded.
        return str(int(value)) if abs(float(value)) < 1e15 else f"{value:.16E}"
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value).encode(errors="backslashreplace").decode()  # Arrow takes no lone surrogate


@dataclass
class Table:
    """A table on its way to becoming attempts.

    Attributes:
        name: The file, for messages.
        cells: Indexed by `row`, which stays the same as rows are set aside.
        locate: Says where a row is in the file, such as "line 7".
        labels: The file's name for each column that was renamed.
        layout: The name of the layout that read it.
        skill_tags: Whether the tutor tags problems with skills, so that an empty skill is no
            skill, where otherwise the problem would stand in.
        per_skill: Columns that, like `skill`, differ between the rows of one event.
        published: Whether users get the file as it is and cannot mend it. A rare row that
            contradicts another of its event is then set aside, and not refused. Skills are as
            the layout gives them, and rows that look like copies are kept, as a finding.
        scaffolds: The answers to scaffold questions, where the layout has them.
        rows_in_order: Whether the format lists each student's rows oldest first.
        time_unit: "s" or "ms", if the format's `time` is a count from some start.
        has_event_ids: Whether ids said which rows are one attempt, so that none needs guessing.
        findings: As in `Log`.
        splits: The published split of every row that was read, where the source gives one.
    """

    name: str
    cells: pd.DataFrame
    locate: Callable[[int], str]
    notes: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    layout: str = ""
    aside: Counter[str] = field(default_factory=Counter)
    simulated: bool = False
    skill_tags: bool = False
    per_skill: tuple[str, ...] = ()
    published: bool = False
    scaffolds: "Table | None" = None
    rows_in_order: bool = False
    time_unit: str | None = None
    has_event_ids: bool = False
    findings: dict[str, str] = field(default_factory=dict)
    splits: pd.Series | None = None

    @property
    def rows_read(self) -> int:
        return len(self.cells) + self.aside.total()

    @property
    def unmapped(self) -> list[str]:
        return [name for name in self.cells.columns if name not in COLUMNS and name[:1] != "\0"]

    @property
    def is_settled(self) -> bool:
        """Whether these are a `Log`'s attempts, which were checked when they were first read."""
        return SETTLED in self.cells and not self.cells[SETTLED].hasnans

    def find(self, *names: str) -> str | None:
        """The label of the first of these columns that the table has, however it is spelled."""
        for name in names:
            labels = [label for label in self.cells.columns if label == name]
            labels = labels or [
                label for label in self.cells.columns if plain(label) == plain(name)
            ]
            if len(labels) > 1:
                raise InputError(f"{self.name}: {len(labels)} columns are named {name!r}.")
            if labels:
                return str(labels[0])
        return None

    def label(self, column: str) -> str:
        """The file's name for a column, for messages."""
        return self.labels.get(column, column)

    def text(self, *names: str) -> pd.Series:
        """A column as trimmed strings; all "" if the table lacks it."""
        label = self.find(*names)
        if label is None:
            return constant("", self.cells.index)
        return as_text(self.cells[label]).str.strip()

    def missing(self, what: str, advice: str = "") -> InputError:
        """The error for a column that the table lacks."""
        found = ", ".join(shorten(self.label(c)) for c in self.cells.columns[:30])
        return InputError(f"{self.name}: no {what} column among {found}. {advice}".strip())

    def require(self, *names: str, advice: str = "") -> None:
        if missing := [name for name in names if not self.find(name)]:
            raise self.missing(" or ".join(map(repr, missing)), advice)

    def find_columns(
        self, usual: Mapping[str, Sequence[str]], column_map: Mapping[str, str]
    ) -> dict[str, str]:
        """For `select`: the user's map, and the columns that it leaves under their usual names."""
        taken = {plain(label) for label in column_map.values()}
        found = {
            column: self.find(*(name for name in names if plain(name) not in taken))
            for column, names in usual.items()
            if column not in column_map
        }
        return {**{column: label for column, label in found.items() if label}, **column_map}

    def select(self, columns: Mapping[str, str], *, extras: bool) -> None:
        """Gives columns pktjax's names (`columns` maps those to the file's)."""
        labels = {}
        for column, name in columns.items():
            if (label := self.find(name)) is None:
                raise self.missing(repr(name), f"Check --column {column}={name}.")
            labels[column] = label
        chosen = {column: self.cells[label] for column, label in labels.items()}
        for position, (other, values) in enumerate(self.cells.items() if extras else (), 1):
            if other not in labels.values() and (other or as_text(values).ne("").any()):
                name = str(other) or "unnamed"
                name = f"{name}_{position}" if f"input_{name}" in chosen else name
                while name in chosen or name in ("row", "moment"):
                    name = f"input_{name}"
                chosen[name] = values
        self.cells = pd.DataFrame(chosen, index=self.cells.index, copy=False)
        self.labels = labels

    def set_aside(self, rows: pd.Series, reason: str) -> None:
        """Drops the rows marked true, and counts them."""
        if rows.any():
            self.aside[reason] += int(rows.sum())
            self.cells = self.cells[~rows]

    def refuse(self, rows: pd.Series, column: str, cause: str) -> None:
        """Raises an error about the first of the rows marked true, if there is one."""
        if not rows.any():
            return
        row, count = rows.index[int(rows.argmax())], int(rows.sum())
        value = as_text(self.cells.loc[[row], column]).iloc[0]
        error = FaultyRows(
            f"{self.name}, {self.locate(row)}, column {self.label(column)!r}: "
            f"{shorten(value) if value.strip() else 'an empty cell'} {cause}"
            + (f" ({count:,} rows are affected.)" if count > 1 else "")
        )
        error.rows = rows.index[rows.to_numpy(bool)]
        raise error


def shorten(value: object) -> str:
    """A value quoted for a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def column_option(column: str, label: str) -> str:
    """The option that maps a column, ready to paste into a shell."""
    pair = f"{column}={label}"
    # Double quotes work in every shell, where they are enough.
    is_plain = " " in label and re.fullmatch(r"[\w .-]+", label)
    return f'--column "{pair}"' if is_plain else f"--column {shlex.quote(pair)}"
