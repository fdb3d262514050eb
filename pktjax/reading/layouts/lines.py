"""Files that list each student's answers in a line or a cell.

A student has three lines (Piech et al., 2015), three or four (AKT), or six (pyKT).
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pktjax.errors import InputError
from pktjax.reading.delimited import as_utf8, split_header
from pktjax.reading.layouts.own import name_columns
from pktjax.reading.merging import SKILL_SEPARATOR
from pktjax.reading.options import Options
from pktjax.reading.records import header_rank
from pktjax.reading.source import Source
from pktjax.reading.table import Table, on_distinct, shorten
from pktjax.sorting import changes, spread

_COMMAS = str.maketrans(";\t", ",,")
_LENGTH, _ID = r" *(?P<length>[0-9]{1,18})", r"(?P<id>[^,]+)"
_AKT = r" *[0-9]+, *(?P<id>[0-9]+)"
_HEADER_LENGTH = 5000  # characters that are searched for column names
_ANSWERS = re.compile(r"[01](?:, *[01])*")
_CONTENTS = {
    "problem": "problems",
    "skill": "skills",
    "correct": "answers",
    "time": "times",
    "duration": "durations",
}


class _Line(NamedTuple):
    number: int
    text: str


@dataclass(frozen=True)
class LineLayout:
    """A layout in which each student has an opening line, and then a line for each column."""

    NAME: str
    opening: str  # a pattern
    meaning: str  # of that line, for messages
    columns: tuple[str, ...]
    HEADER: tuple[str, ...] = ()

    def recognises(self, source: Source) -> bool:
        return _recognise(source)[0] is self

    def fit(self, lines: Sequence[str]) -> float:
        """The share of the layout's rules that these lines keep."""
        size, kept = len(self.columns) + 1, []
        for start in range(0, len(lines) - size + 1, size):
            lists = dict(zip(self.columns, lines[start + 1 : start + size], strict=True))
            kept += [
                bool(re.fullmatch(self.opening, lines[start])),
                bool(_ANSWERS.fullmatch(lists["correct"])),
                len({text.count(",") for text in lists.values() if text != "NA"}) == 1,
            ]
        return fmean(kept or [0])

    def read(self, source: Source) -> Table:
        assert source.text_file
        name, data, _ = source.text_file
        text = as_utf8(name, data, source.options.encoding).decode()
        titles = _recognise(source)[1]
        if not (students := list(self._students(name, islice(_lines(text), titles, None)))):
            raise InputError(f"{name}: no attempts, because every student has 0 answers.")
        lists = {
            column: pd.Series([student[column].text for student in students], dtype="str")
            for column in students[0]
        }
        names = lists.pop("student")
        lists.pop("duration", None)  # tells how the answer went
        table, owner = one_row_per_answer(
            name,
            _numbered(lists) if self is THREE else names,
            lists,
            lambda position, column: f"line {students[position][column].number}",
        )
        table.published = self is not SIX  # pyKT's lists each answer once, so copies are a fault
        if titles:
            table.notes.append(f"{name}: the lines above the first student are skipped ({titles}).")
        if self is SIX:
            read_as_pykt(table, source.options)
        if self is FOUR:
            table.cells["order"] = table.cells["event_id"] = _number_answers(table, owner)
        return name_columns(table, source.options.columns)

    def _students(self, name: str, lines: Iterator[_Line]) -> Iterator[dict[str, _Line]]:
        """The name and the lines of each student who has any answers."""
        for start in lines:
            if not (opening := re.fullmatch(self.opening, start.text)):
                contents = ", ".join(_CONTENTS[column] for column in self.columns)
                raise InputError(
                    f"{name}, line {start.number}: {shorten(start.text)} is not {self.meaning}. "
                    f"Each student has that line, and then one each of {contents}."
                )
            stated = opening.groupdict()
            length = int(stated["length"]) if "length" in stated else None
            if length != 0:
                yield {
                    "student": _Line(start.number, stated.get("id", "").strip()),
                    **{x: self._checked(name, start, length, x, lines) for x in self.columns},
                }

    def _checked(
        self, name: str, start: _Line, length: int | None, column: str, lines: Iterator[_Line]
    ) -> _Line:
        what = _CONTENTS[column]
        if (line := next(lines, None)) is None:
            raise InputError(
                f"{name}, line {start.number}: the file ends before this student's {what}."
            )
        if self is SIX and line.text == "NA" and column != "correct":
            return _Line(line.number, "")
        if length and (count := line.text.count(",") + 1) != length:
            raise InputError(
                f"{name}, line {line.number}: {count:,} {what}, "
                f"but line {start.number} announces {length:,}."
            )
        return line


THREE = LineLayout("three lines per student", _LENGTH, "a number of answers", ("skill", "correct"))
AKT_THREE = LineLayout("AKT's three lines", _AKT, "an index and an id", ("skill", "correct"))
FOUR = LineLayout("AKT's four lines", _AKT, "an index and an id", ("problem", "skill", "correct"))
SIX = LineLayout(
    "pyKT's six lines", f"{_ID},{_LENGTH}", "an id and a number of answers", (*_CONTENTS,)
)


def _recognise(source: Source) -> tuple[LineLayout | None, int]:
    """The layout whose rules the file's start keeps best, and how many lines of title it has."""
    lines = [line.text for line in _lines("\n".join(source.first_lines))]
    headers = (split_header(line[:_HEADER_LENGTH]) for line in lines)
    if not lines or any(header_rank(cells, source.known_columns)[0] > 1 for cells in headers):
        return None, 0
    if re.fullmatch(_LENGTH, lines[0]):
        return THREE, 0
    # A line of answers has no letters, so no student can be skipped as a title.
    wordy = len([*takewhile(re.compile(r"[^\W\d_]").search, lines[:-1])])
    fits = {
        (layout, titles): layout.fit(lines[titles:])
        for titles in range(wordy + 1)
        for layout in (SIX, FOUR, AKT_THREE, THREE)
        if re.fullmatch(layout.opening, lines[titles])
    }
    fitting = [key for key, fit in fits.items() if fit > (0.9 if key[1] else 0.5)]
    return max(fitting, key=fits.__getitem__, default=(None, 0))


def _lines(text: str) -> Iterator[_Line]:
    """The lines that are not blank, with commas between their cells."""
    text = text.replace('"', "")
    text = text if re.match(r"[\s,]*[^\r\n,]+,", text) else text.translate(_COMMAS)
    for number, line in enumerate(text.encode().splitlines(), 1):
        if cells := line.rstrip(b", \x1a").lstrip():
            yield _Line(number, cells.decode())


def _numbered(lists: dict[str, pd.Series]) -> pd.Series:
    """Plain numbers would make the first students of two files one person."""
    content = "\n".join([*lists["skill"], *lists["correct"]]).replace(" ", "")
    digest = hashlib.sha256(content.encode()).hexdigest()[:8]
    return pd.Series([f"{digest}-{n + 1}" for n in range(len(lists["skill"]))], dtype="str")


def _number_answers(table: Table, owner: np.ndarray) -> pd.Series:
    """Neighbours with one problem and outcome are one answer, until a skill recurs: a retry."""
    problem, correct = (pd.factorize(table.text(column))[0] for column in ("problem", "correct"))
    run = np.cumsum(changes(owner, problem, correct))
    retry = table.cells.groupby([run, table.text("skill")]).cumcount()
    answer = table.cells.groupby([run, retry]).ngroup()
    return answer - answer.groupby(owner).transform("min")


def one_row_per_answer(
    name: str,
    students: pd.Series,
    lists: Mapping[str, pd.Series],
    locate: Callable[[int, str], str],
) -> tuple[Table, np.ndarray]:
    """The answers in the file's order, and the position of each one's student.

    Args:
        lists: Each has a text for each student: values between commas, or "" for none.
        locate: Says where a student's list of a given name is.
    """
    if (is_again := students.duplicated()).any():
        position = int(is_again.argmax())
        raise InputError(
            f"{name}, {locate(position, 'student')}: student {students.iloc[position]!r} is listed "
            "again. Join the pieces of each student's history, oldest first."
        )
    lengths = lists["correct"].str.count(",").to_numpy() + 1
    owner, order = spread(lengths)

    def table_of(column: str) -> Table:
        texts = lists[column]
        if (is_absent := texts.eq("")).any():
            texts = texts.mask(is_absent, pd.Series(["," * (n - 1) for n in lengths], texts.index))
        if (is_uneven := (counts := texts.str.count(",").to_numpy() + 1) != lengths).any():
            position = int(is_uneven.argmax())
            raise InputError(
                f"{name}, {locate(position, column)}: has {counts[position]:,} values, "
                f"but the student has {lengths[position]:,} answers."
            )
        values = pc.list_flatten(pc.split_pattern(pa.array(texts), ",")).to_pandas()
        table = Table(
            name,
            pd.DataFrame({column: values.astype("str")}),
            lambda row: f"{locate(owner[row], column)}, cell {order[row] + 1}",
        )
        if column in ("problem", "skill"):
            is_gap = table.text(column).eq("") & ~is_absent.to_numpy()[owner]
            table.refuse(is_gap, column, f"names no {column}.")
        return table

    given = [column for column, texts in lists.items() if texts.ne("").any()]
    table = table_of("correct")
    others = {column: table_of(column).cells[column] for column in given if column != "correct"}
    table.cells = table.cells.assign(student=students.array.take(owner), order=order, **others)
    return table, owner


def read_as_pykt(table: Table, options: Options) -> None:
    """pyKT counts milliseconds, and joins a question's skills with underscores."""
    table.time_unit = "ms"
    if {"problem", "skill"} <= {*table.cells} and options.skill_separator is None:
        skills = table.cells["skill"]
        table.cells["skill"] = on_distinct(skills, lambda x: x.str.replace("_", SKILL_SEPARATOR))
