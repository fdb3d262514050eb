"""For files that list each student's answers in one line or cell: a row for each answer."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pktjax.errors import InputError
from pktjax.reading.merging import SKILL_SEPARATOR
from pktjax.reading.options import Options
from pktjax.reading.table import Table, on_distinct
from pktjax.sorting import spread


class Histories(NamedTuple):
    """Each of `lists` has a text for each student: values between commas, or "" for none."""

    name: str
    students: pd.Series
    lists: Mapping[str, pd.Series]
    locate: Callable[[int, str], str]  # where a student's list of a given name is


def one_row_per_answer(histories: Histories) -> tuple[Table, np.ndarray]:
    """The answers in the file's order, and the position of each one's student."""
    name, students, lists, locate = histories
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
