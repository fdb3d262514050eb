"""Turns a CSV, TSV, Parquet or Excel file, or a DataFrame, into a `Table`."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from pktjax.errors import InputError, refusing
from pktjax.reading.table import Table, as_text, plain, shorten

_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda data: pa.input_stream(pa.py_buffer(data), compression="zstd").read(),
}
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines


def is_table(name: str) -> bool:
    return _suffixes(name)[0] in (".csv", ".tsv", *_PARQUET, *_WORKBOOKS)


def _suffixes(name: str) -> tuple[str, str]:
    """The suffixes that give a file's format and its compression."""
    path = PurePath(name.lower())
    if path.suffix in _DECOMPRESS:
        return path.with_suffix("").suffix, path.suffix
    return path.suffix, ""


def parse_table(name: str, data: bytes, known: Collection[str], encoding: str | None) -> Table:
    """Reads a table whose header is the line with most of the `known` column names."""
    kind, compression = _suffixes(name)
    if compression:
        damage = (EOFError, ValueError, zlib.error, lzma.LZMAError)
        with refusing(name, f"is not a readable {compression} file", *damage):
            data = _DECOMPRESS[compression](data)
    known = {plain(column) for column in known}
    if kind in _PARQUET:
        with refusing(name, "is not a readable Parquet file", pa.ArrowException, ValueError):
            return from_frame(name, pd.read_parquet(io.BytesIO(data)))
    if kind in _WORKBOOKS:
        return _from_workbook(name, data, known)
    return _from_text(name, _as_utf8(name, data, encoding), known)


def from_frame(name: str, frame: pd.DataFrame) -> Table:
    named_levels = [level for level in frame.index.names if level and level not in frame]
    if named_levels:
        frame = frame.reset_index(named_levels)
    return _table(name, frame, frame.columns, lambda record: f"row {record} (counting from 0)")


def _table(
    name: str, records: pd.DataFrame, header: Iterable[object], locate: Callable[[int], str]
) -> Table:
    """Numbers the non-empty records, and keeps the way back to each one's place in the file."""
    empty = np.arange(len(records))
    for _, values in records.items():
        empty = empty[_is_blank(values.iloc[empty] if len(empty) < len(values) else values)]
    kept = np.delete(np.arange(len(records)), empty)
    cells = records.iloc[kept] if len(empty) else records
    cells = cells.set_axis([str(label).strip() for label in header], axis=1).reset_index(drop=True)
    notes = [f"{name}: empty rows are skipped ({len(empty):,})."] if len(empty) else []
    return Table(name, cells, lambda row: locate(int(kept[row])), notes)


def _is_blank(values: pd.Series) -> np.ndarray:
    if values.dtype.kind in "biufM":
        return values.isna().to_numpy()
    return as_text(values).str.strip().eq("").to_numpy()


def _count_known(cells: Iterable[object], known: Collection[str]) -> int:
    return len({plain(cell) for cell in cells}.intersection(known))


def _from_workbook(name: str, data: bytes, known: Collection[str]) -> Table:
    from python_calamine import CalamineError

    with refusing(name, "is not a readable workbook", CalamineError, ValueError):
        sheets = pd.read_excel(
            io.BytesIO(data), None, engine="calamine", header=None, dtype=object, na_filter=False
        )
    headers = [
        (_count_known(cells, known), title, position)
        for title, sheet in sheets.items()
        for position, cells in enumerate(sheet.head(_HEADER_WITHIN).to_numpy())
        if any(cells)
    ]
    if not headers:
        raise InputError(f"{name}: the workbook is empty.")
    most, title, position = max(headers, key=lambda header: header[0])
    rivals = sorted({other for count, other, _ in headers if count == most > 1})
    if len(rivals) > 1:
        raise InputError(
            f"{name}: the sheets {', '.join(map(repr, rivals))} each hold a log. "
            "Save the one to read, or all of them as one table, in a file of its own."
        )
    sheet = sheets[title].apply(as_text)
    table = _table(
        name,
        sheet.iloc[position + 1 :],
        sheet.iloc[position],
        lambda record: f"sheet {title!r}, row {position + record + 2}",
    )
    if len({other for _, other, _ in headers}) > 1:
        table.notes.append(f"{name}: only the sheet {title!r} is read.")
    return table


def _as_utf8(name: str, data: bytes, encoding: str | None) -> bytes:
    try:
        # The json module's helper follows a byte-order mark, and otherwise says UTF-8.
        text = data.decode(encoding or json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: the byte 0x{error.object[error.start]:02x} is not "
            f"{error.encoding} text. Name the file's encoding, such as --encoding cp1252."
        ) from None
    return text.removeprefix("\ufeff").encode(errors="replace")


def _find_header(name: str, data: bytes, known: Collection[str]) -> tuple[int, str, int]:
    """The header's line number, its text, and the offset at which the records begin."""
    starts = islice(re.finditer(rb"([^\r\n]*)(?:\r\n?|\n|$)", data), _HEADER_WITHIN)
    lines = [(number, line[1].decode(), line.end()) for number, line in enumerate(starts, 1)]
    if not (lines := [line for line in lines if line[1].strip()]):
        raise InputError(f"{name}: the file is empty.")
    return max(lines, key=lambda line: _count_known(re.split(f"[{_SEPARATORS}]", line[1]), known))


def _from_text(name: str, data: bytes, known: Collection[str]) -> Table:
    header_line, header, start = _find_header(name, data, known)
    cause = f"{shorten(header)} is not column names separated by commas, semicolons or tabs"
    with refusing(f"{name}, line {header_line}", cause, csv.Error):
        # Only the header is shown to the sniffer, because source code misleads it.
        separator = csv.Sniffer().sniff(header[:2000], _SEPARATORS).delimiter
        labels = next(csv.reader([header], delimiter=separator, skipinitialspace=True))

    misfits: list[pyarrow.csv.InvalidRow] = []

    def skip(misfit: pyarrow.csv.InvalidRow) -> str:
        misfits.append(misfit)
        return "skip"

    # The added line end makes a last, empty record, unless an open quote swallows it.
    data += b"\n" if data.endswith(b"\n") else b"\n\n"
    positions = [str(position) for position in range(len(labels))]
    with refusing(name, "is not a readable table", pa.ArrowException):
        records = pyarrow.csv.read_csv(
            pa.py_buffer(data)[start:],
            # Threads would lose the misfits' numbers; a record has to fit in a block.
            pyarrow.csv.ReadOptions(column_names=positions, use_threads=False, block_size=1 << 26),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.large_string())),
        ).to_pandas()
    skipped = [misfit.number - 1 for misfit in misfits]
    numbers = np.delete(np.arange(len(records) + len(skipped)), skipped)

    def line_of(number: int) -> str:
        above = records.iloc[: np.searchsorted(numbers, number)]
        breaks = sum(int(values.str.count("\n").sum()) for _, values in above.items())
        return f"line {header_line + 1 + number + breaks}"

    for misfit in misfits:
        if misfit.text.strip(f'{separator} \t"\x1a'):
            raise InputError(
                f"{name}, {line_of(misfit.number - 1)}: {misfit.actual_columns} cells where the "
                f"header has {len(labels)}, in {shorten(misfit.text)}. A cell that holds "
                f"{separator!r} or a line break needs double quotes around it."
            )
    if len(records) and any(records.iloc[-1]):
        raise InputError(f"{name}, {line_of(numbers[-1])}: a double quote is never closed.")
    table = _table(name, records.iloc[:-1], labels, lambda record: line_of(numbers[record]))
    if header_line > 1:
        table.notes.append(f"{name}: the header is on line {header_line}; lines above are skipped.")
    return table
