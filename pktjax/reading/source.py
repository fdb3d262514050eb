"""What the user pointed at, opened so that each layout can say whether it is its own."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pktjax.errors import InputError, refusing
from pktjax.reading.files import Folder, Zip
from pktjax.reading.formats import from_frame, is_table, parse_table
from pktjax.reading.options import Options
from pktjax.reading.table import Table, as_text


@dataclass
class Source:
    """A DataFrame, one file (`file`, among `files`), or a whole folder or zip (`files`)."""

    name: str
    options: Options
    known_columns: Collection[str]
    files: Folder | None = None
    file: str | None = None
    frame: pd.DataFrame | None = None
    undecodable: int = 0  # files of code

    @cached_property
    def tree(self) -> list[str]:
        """Every file of a folder or zip; nothing for other sources."""
        return self.files.under() if self.files and not self.file else []

    @cached_property
    def table(self) -> Table:
        """The source as one table. A folder or zip has to hold exactly one."""
        if self.frame is not None:
            return from_frame(self.name, self.frame)
        tables = [self.file] if self.file else list(filter(is_table, self.tree))
        if len(tables) != 1:
            raise InputError(
                f"{self.name}: found no MainTable.csv (ProgSnap2), no labNN/exNN/stu_NNN folders "
                f"(C-Pack-IPAs) and {len(tables)} tables"
                + (f" ({', '.join(tables[:5])}). Give the path of one." if tables else ".")
            )
        return self.read_table(tables[0], self.known_columns)

    def read_table(self, name: str, known_columns: Collection[str]) -> Table:
        assert self.files
        data = self.files.read_table(name)
        return parse_table(self.files.path(name), data, known_columns, self.options.encoding)

    def find(self, paths: Iterable[str]) -> str | None:
        """The first of these files or folders that exists, in any letter case."""
        return next(filter(None, map(self.files.find, paths)), None) if self.files else None

    def decode_code(self, data: bytes) -> str:
        """One student's odd accent in a comment is counted, and stops nothing."""
        code = data.decode(self.options.encoding or "utf-8", errors="replace")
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
    source: str | os.PathLike[str] | pd.DataFrame, options: Options, known_columns: Collection[str]
) -> Iterator[Source]:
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
        yield Source(name, options, known_columns, Folder(path.parent), path.name)
