"""Turns the sheet of a workbook that has the log's columns into a `Table`."""

import io
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CellError, load_workbook

from pktjax.errors import InputError, refusing
from pktjax.reading.archives import open_zip, unzip
from pktjax.reading.records import (
    FEWEST_COLUMNS,
    HEADER_WITHIN,
    check_title,
    header_rank,
    number_records,
)
from pktjax.reading.table import Table, as_text, cell_text

_XLS = b"\xd0\xcf\x11\xe0"  # how a file of the old, uncompressed format starts


class _Header(NamedTuple):
    rank: tuple[int, int]
    sheet: CalamineSheet
    position: int


def parse_workbook(name: str, data: bytes, room: int, known: Collection[str]) -> Table:
    with _refusing_damage(name):
        workbook = load_workbook(_within(name, data, room))
        has_merges = ".ods" not in name.lower()  # the library cannot tell that format's
        sheets = [
            workbook.get_sheet_by_name(title, load_merged_cells=has_merges)
            for title in workbook.sheet_names
        ]
        headers = [
            _Header(header_rank(cells, known), sheet, position)
            for sheet in sheets
            for position, cells in enumerate(sheet.to_python(False, HEADER_WITHIN))
            if any(cells)
        ]
        _, sheet, position = _best(name, headers)
        cells = np.array(sheet.to_python(False, preserve_errors=True), object)
    for row, title in enumerate(cells[:position], 1):
        check_title(f"{name}, sheet {sheet.name!r}, row {row}", title, cells[position])
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        if position < top < len(cells) and left < cells.shape[1]:
            cells[top : bottom + 1, left] = cells[top, left]
    table = number_records(
        name,
        pd.DataFrame(dict(enumerate(map(_column, cells[position + 1 :].T)))),
        map(cell_text, cells[position]),
        lambda record: f"sheet {sheet.name!r}, row {position + record + 2}",
    )
    if any(header.sheet is not sheet for header in headers):
        table.notes.append(f"{name}: only the sheet {sheet.name!r} is read.")
    return table


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    with refusing(name, "is not a readable workbook", CalamineError, ValueError, OverflowError):
        try:
            yield
        except BaseException as error:
            if type(error).__name__ == "PanicException":  # Rust's, which cannot be imported
                raise ValueError(error) from None
            raise


def _within(name: str, data: bytes, room: int) -> io.BytesIO:
    """Most workbooks are zips. The library would unpack one without limit, so it gets a copy."""
    if data.startswith(_XLS):
        return io.BytesIO(data)
    stored = io.BytesIO()
    archive = open_zip(name, "workbook", io.BytesIO(data), room)
    with archive, zipfile.ZipFile(stored, "w") as copy:
        for part, member in archive.NameToInfo.items():
            copy.writestr(zipfile.ZipInfo(part), unzip(name, archive, member))
    stored.seek(0)
    return stored


def _best(name: str, headers: list[_Header]) -> _Header:
    if not headers:
        raise InputError(f"{name}: the workbook is empty.")
    best = max(headers, key=lambda header: header.rank)
    enough = min(best.rank[0], FEWEST_COLUMNS)
    rivals = sorted({header.sheet.name for header in headers if header.rank[0] >= enough > 1})
    if len(rivals) > 1:
        raise InputError(
            f"{name}: the sheets {', '.join(map(repr, rivals))} each hold a log. "
            "Save the one to read, or all of them as one table, in a file of its own."
        )
    return best


def _column(cells: np.ndarray) -> pd.Series:
    """Text, as in a CSV file. Dates stay dates, so that `parse_times` can tell them from text."""
    values = [cell.value if isinstance(cell, CellError) else cell for cell in cells]
    column = pd.Series(values, dtype=object)
    return column if any(isinstance(value, date) for value in values) else as_text(column)
