"""What the user pointed at, opened so that each layout can say whether it is its own."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pktjax.errors import InputError, refusing
from pktjax.reading.archives import Folder, Zip
from pktjax.reading.delimited import Dialect, encoding_of, first_lines, split_header
from pktjax.reading.formats import Content, find_tables, from_frame, is_text, parse_table, unpack
from pktjax.reading.options import Options
from pktjax.reading.records import header_rank
from pktjax.reading.table import Table, as_text, composed, plain

Input = str | os.PathLike[str] | pd.DataFrame

_JOIN = (
    "If one is the whole log, give its path. If not, the tables must be joined into one, with a "
    "row for each answer: docs/layouts.md#several-tables has a pandas recipe."
)


@dataclass
class Source:
    """A DataFrame, one file (`file`, among `files`), or a whole folder or zip (`files`)."""

    name: str
    options: Options
    known_columns: Collection[str]  # `plain` names, by which the header is found
    files: Folder | None = None
    file: str | None = None
    frame: pd.DataFrame | None = None
    undecodable: int = 0  # files of code

    @cached_property
    def tree(self) -> list[str]:
        """Every file of a folder or zip; nothing for other sources."""
        return self.files.under() if self.files and not self.file else []

    @cached_property
    def text_file(self) -> Content | None:
        """The content, if the source is one file of text."""
        if len(self._tables) == 1 and is_text(self._tables[0]):
            return self.content(self._tables[0])
        return None

    @cached_property
    def first_lines(self) -> list[str]:
        """The start of `text_file`, without blank lines."""
        file = self.text_file
        return first_lines(file.name, file.data, self.options.encoding) if file else []

    @cached_property
    def header(self) -> Table:
        """The columns of `table`. Of text, no rows are read: the layout has a say in how."""
        if not self.text_file:
            return self.table
        lines = map(split_header, self.first_lines)
        labels = max(lines, key=lambda cells: header_rank(cells, self.known_columns), default=[])
        return from_frame(self.text_file.name, pd.DataFrame(columns=labels))

    @cached_property
    def table(self) -> Table:
        """The source as one table. A folder or zip has to hold exactly one."""
        if self.frame is not None:
            return from_frame(self.name, self.frame)
        if len(tables := self._tables) != 1:
            raise InputError(
                f"{self.name}: found no MainTable.csv (ProgSnap2), no labNN/exNN/stu_NNN folders "
                f"(C-Pack-IPAs) and {len(tables)} tables"
                + (f" ({', '.join(tables[:5])}). {_JOIN}" if tables else ".")
            )
        content = self.text_file or self.content(tables[0])
        return parse_table(content, self.known_columns, self.options.encoding, Dialect())

    def part(self, file: str) -> "Source":
        """One file of a folder or zip."""
        assert self.files
        return replace(self, name=self.files.path(file), file=file)

    def table_in(self, dialect: Dialect) -> Table:
        """`table`, as a layout's files need to be read. A column that is asked for is used."""
        asked = {plain(label) for label in self.options.columns.values()}
        dialect = replace(dialect, asked=asked)
        if self.text_file:
            return parse_table(self.text_file, self.known_columns, self.options.encoding, dialect)
        table = self.table
        table.cells = table.cells.loc[:, [dialect.uses(label) for label in table.cells]]
        return table

    def read_table(self, name: str, known_columns: Collection[str]) -> Table:
        return parse_table(self.content(name), known_columns, self.options.encoding, Dialect())

    def content(self, name: str) -> Content:
        assert self.files
        return unpack(self.files.path(name), self.files.read_table(name), self.files.room(name))

    @cached_property
    def _tables(self) -> list[str]:
        return [self.file] if self.file else find_tables(self.tree)

    def find(self, paths: Iterable[str]) -> str | None:
        """The first of these files or folders that exists, in any letter case."""
        return next(filter(None, map(self.files.find, paths)), None) if self.files else None

    def beside(self, name: str) -> str | None:
        """A file in the same folder as the table, if there is one."""
        return self.find(table[: table.rfind("/") + 1] + name for table in self._tables)

    def decode_code(self, data: bytes) -> str:
        """One student's odd accent in a comment is counted, and stops nothing."""
        code = data.decode(encoding_of(data, self.options.encoding), errors="replace")
        self.undecodable += "\ufffd" in code
        return code

    def inputs(self) -> tuple[dict[str, Any], ...]:
        if self.files:
            return self.files.inputs()
        assert self.frame is not None
        digest = hashlib.sha256()
        frame = self.frame.reset_index(drop=not any(self.frame.index.names), allow_duplicates=True)
        for label, values in frame.items():
            hashable = values if values.dtype.kind in "biufM" else as_text(values)
            digest.update(repr(label).encode())
            digest.update(pd.util.hash_pandas_object(hashable, index=False).to_numpy().tobytes())
        size = int(frame.memory_usage(index=False, deep=True).sum())
        return ({"name": self.name, "bytes": size, "sha256": digest.hexdigest()},)


@contextmanager
def open_source(
    source: Input, options: Options, known_columns: Collection[str]
) -> Iterator[Source]:
    known_columns = set(map(plain, known_columns))
    if isinstance(source, pd.DataFrame):
        frame = source.set_axis(list(map(str, source.columns)), axis=1)
        yield Source("the DataFrame", options, known_columns, frame=frame)
        return
    if not isinstance(source, str | os.PathLike) or source == "":
        raise InputError(f"A log is a path or a pandas DataFrame, not {source!r:.60}.")
    name = os.fspath(source)
    with refusing(name, "cannot be opened", ValueError, RuntimeError):
        path = Path(name).expanduser()
        path.stat()
    if path.is_dir():
        yield Source(name, options, known_columns, Folder(path))
    elif path.suffix.lower() == ".zip":
        files = Zip(path)
        with files.archive:
            yield Source(name, options, known_columns, files)
    else:
        yield Source(name, options, known_columns, Folder(path.parent, path.name), path.name)


def read_columns(
    source: Input, required: Sequence[str], optional: Sequence[str]
) -> tuple[pd.DataFrame, tuple[dict[str, Any], ...]]:
    """The named columns as trimmed text, and the source's fingerprint."""
    with open_source(source, Options(), [*required, *optional]) as opened:
        return named_columns(opened.table, required, optional), opened.inputs()


def named_columns(table: Table, required: Sequence[str], optional: Sequence[str]) -> pd.DataFrame:
    table.require(*required)
    names = filter(table.find, [*required, *optional])
    return pd.DataFrame({name: composed(table.text(name)) for name in names})
