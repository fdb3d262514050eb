"""Turns text with commas, semicolons or tabs between its cells into a `Table`."""

import codecs
import csv
import io
import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from pktjax.errors import InputError, refusing
from pktjax.reading import limits
from pktjax.reading.records import HEADER_WITHIN, check_title, header_rank, number_records
from pktjax.reading.table import Table, plain, shorten

_SEPARATORS = "\t;,|"  # in order of trust: a name in the header often holds a comma
_PIECE = 1 << 20  # bytes decoded at a time, so that a large file is never one Python string
_RECORD = re.compile(
    rb'((?:[^"\r\n]+|(?<![^\t;,|\r\n])"(?:[^"]|""){0,2000}"(?![^\t;,|\r\n])|")*)(?:\r\n?|\n|$)'
)


class _Line(NamedTuple):
    first: int  # line numbers
    last: int
    text: str
    end: int  # in bytes


@dataclass(frozen=True)
class Dialect:
    """What a layout knows about its files."""

    unused: str = "(?!)"  # a pattern for the `plain` names of the columns that are left out
    asked: Collection[str] = ()  # those that the user has mapped all the same
    bad_bytes: str = "strict"  # Python's name for what becomes of bytes that are not text
    stray_quotes: bool = False  # in tab-separated text, a cell may open a quote and not close it
    longest_record: int = 1 << 26  # bytes; less is faster, but source code can be long

    def uses(self, label: object) -> bool:
        return plain(label) in self.asked or not re.fullmatch(self.unused, plain(label))


def any_of(*names: str) -> str:
    """A pattern for `Dialect.unused`. A * in a name stands for any text."""
    return "|".join(re.escape(plain(name)).replace(r"\*", ".*") for name in names)


def all_but(*names: str) -> str:
    return f"(?!(?:{any_of(*names)})$).*"


def encoding_of(data: bytes, stated: str | None) -> str:
    # The json module's helper follows a byte-order mark, and otherwise says UTF-8.
    return stated or json.detect_encoding(data)


def as_utf8(name: str, data: bytes, encoding: str | None, bad_bytes: str = "strict") -> bytes:
    """The text as UTF-8 with no byte-order mark, followed by an empty line."""
    encoding = encoding_of(data, encoding)
    pieces = (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
    utf8, text = io.BytesIO(), ""
    try:
        for text in codecs.iterdecode(pieces, encoding, bad_bytes):
            text = text if utf8.tell() else text.removeprefix("\ufeff")
            utf8.write(text.encode(errors="replace"))
    except UnicodeDecodeError as error:
        line = utf8.getvalue().count(b"\n") + error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: the byte 0x{error.object[error.start]:02x} is not "
            f"{error.encoding} text. Save the file as UTF-8, or name a log's encoding, "
            "such as --encoding cp1252."
        ) from None
    except UnicodeError as error:
        raise InputError(f"{name}: is not {encoding} text ({error}). Check --encoding.") from None
    utf8.write(b"\n" if text.endswith("\n") else b"\n\n")
    return utf8.getvalue()


def first_lines(name: str, data: bytes, encoding: str | None) -> list[str]:
    """The lines that a layout is recognised by. Blank ones are left out."""
    return [line.text for line in _lines(as_utf8(name, data[:_PIECE], encoding, "replace"))]


def split_header(line: str) -> list[str]:
    return re.split(f"[{_SEPARATORS}]", line)


def _lines(utf8: bytes) -> list[_Line]:
    """Each line that could be the header. A quoted name may run over several."""
    lines, last = [], 0
    for match in islice(_RECORD.finditer(utf8), HEADER_WITHIN):
        pieces = match[1].splitlines() or [b""]
        last += len(pieces)
        lines.append(_Line(last - len(pieces) + 1, last, b" ".join(pieces).decode(), match.end()))
    return [line for line in lines if line.text.strip()]


def parse_delimited(
    name: str, data: bytes, known: Collection[str], encoding: str | None, dialect: Dialect
) -> Table:
    utf8 = as_utf8(name, data, encoding, dialect.bad_bytes)
    if not (lines := _lines(utf8)):
        raise InputError(f"{name}: the file is empty.")
    best = max(lines, key=lambda line: header_rank(split_header(line.text), known))
    header_line, header_end, header, start = best
    cause = f"{shorten(header)} is not column names separated by commas, semicolons or tabs"
    with refusing(f"{name}, line {header_line}", cause, csv.Error):
        # Only the header is shown to the sniffer, because source code misleads it.
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_SEPARATORS)
        sniffed = sniffer.sniff(header[:2000], _SEPARATORS)
        separator = sniffed.delimiter
        labels = next(csv.reader([header], delimiter=separator, skipinitialspace=True))
    if len(labels) > limits.COLUMNS:
        raise InputError(f"{name}: has more than {limits.COLUMNS:,} columns, which is the limit.")
    for line in lines[: lines.index(best)]:
        check_title(f"{name}, line {line.first}", line.text.split(separator), labels)
    quoted = not (dialect.stray_quotes and separator == "\t")
    used = [position for position, label in enumerate(labels) if dialect.uses(label)]
    split = partial(_split, name, separator, quoted, len(labels), dialect.longest_record)
    records, misfits = split(pa.py_buffer(utf8)[start:], used)
    skipped = [misfit.number - 1 for misfit in misfits]
    numbers = np.delete(np.arange(len(records) + len(skipped)), skipped)

    def line_of(number: int) -> str:
        # Only an error asks, so the text is split again rather than held: unused cells count too.
        body = pa.py_buffer(as_utf8(name, data, encoding, dialect.bad_bytes))[start:]
        whole, _ = split(body, range(len(labels)))
        above = whole.iloc[: np.searchsorted(numbers, number)]
        breaks = sum(int(values.str.count("\n").sum()) for _, values in above.items())
        return f"line {header_end + 1 + number + breaks}"

    for misfit in misfits:
        if misfit.text.strip(f'{separator} \t"\x1a'):
            raise InputError(
                f"{name}, {line_of(misfit.number - 1)}: {misfit.actual_columns} cells where the "
                f"header has {len(labels)}, in {shorten(misfit.text)}."
                + quoted
                * f" A cell that holds {separator!r} or a line break needs double quotes."
            )
    # The text's last, empty line makes an empty record, unless an open quote swallows it.
    if len(records) and any(records.iloc[-1]):
        raise InputError(f"{name}, {line_of(numbers[-1])}: a double quote is never closed.")
    records = records.iloc[:-1] if quoted else records.iloc[:-1].apply(_unquote)
    if sniffed.skipinitialspace:
        records = records.apply(_unspace)
    table = number_records(
        name, records, [labels[i] for i in used], lambda record: line_of(numbers[record])
    )
    if header_line > 1:
        table.notes.append(f"{name}: the header is on line {header_line}; lines above are skipped.")
    return table


def _split(
    name: str,
    separator: str,
    quoted: bool,
    width: int,
    block: int,
    body: pa.Buffer,
    used: Collection[int],
) -> tuple[pd.DataFrame, list[pyarrow.csv.InvalidRow]]:
    """The records that have `width` cells, and those that do not."""
    misfits: list[pyarrow.csv.InvalidRow] = []

    def skip(misfit: pyarrow.csv.InvalidRow) -> str:
        misfits.append(misfit)
        return "skip"

    cause = f"has a row of over {block // limits.MIB} MiB, or a double quote that is never closed"
    positions = [str(position) for position in range(width)]
    with refusing(name, cause, pa.ArrowException):
        records = pyarrow.csv.read_csv(
            body,
            # Threads would lose the misfits' numbers; a record has to fit in a block.
            pyarrow.csv.ReadOptions(column_names=positions, use_threads=False, block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(positions, pa.large_string()),
                include_columns=list(map(str, used)),
            ),
        )
    return records.to_pandas(), misfits


def _unspace(cells: pd.Series) -> pd.Series:
    """Takes off the space that follows each separator, and the quotes that it hid."""
    return cells.mask(cells.str.startswith(" "), _unquote(cells.str.slice(1)))


def _unquote(cells: pd.Series) -> pd.Series:
    """Undoes the quoting that a spreadsheet, R or pandas adds when it saves such a file again."""
    if not cells.str.startswith('"').any():
        return cells
    inner = cells.str.slice(1, -1).str.replace('""', '"')
    return cells.mask(cells.str.fullmatch('"(?:[^"]|"")*"'), inner)
