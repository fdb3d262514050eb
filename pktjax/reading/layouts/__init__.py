"""Reads a source in its layout. To add one, write its module and list it in `LAYOUTS`."""

import re
from typing import Any, Protocol

from pktjax.errors import InputError
from pktjax.reading.formats import find_tables
from pktjax.reading.layouts import (
    assistments,
    cognitive_tutor,
    cpack,
    gervet,
    lines,
    own,
    progsnap2,
    pykt,
)
from pktjax.reading.layouts.published import find_parts, join_parts, listed_splits
from pktjax.reading.log import TEST
from pktjax.reading.options import Options
from pktjax.reading.source import Input, Source, open_source
from pktjax.reading.table import Table


class Layout(Protocol):
    """What a layout's module holds."""

    @property
    def NAME(self) -> str: ...

    @property
    def HEADER(self) -> tuple[str, ...]:
        """The column names by which its header line is found."""

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Table:
        """Gives the columns pktjax's names and sets aside the rows that are not attempts."""


# The first that recognises a source reads it.
LAYOUTS: tuple[Layout, ...] = (
    *(cpack, progsnap2, lines.THREE, lines.AKT_THREE, lines.FOUR, lines.SIX),
    *(pykt, gervet, assistments, cognitive_tutor, own),
)
_SPLITS = re.compile(r"(?:.*/)?splits\.csv", re.IGNORECASE)


def read_layout(
    data: Input, test: Input | None, options: Options
) -> tuple[Table, str, tuple[dict[str, Any], ...]]:
    """A log before its values are checked, its name, and its fingerprints."""
    known = {name for layout in LAYOUTS for name in layout.HEADER} | {*options.columns.values()}
    with open_source(data, options, known) as source:
        table = _read(source)
        if test is None:
            return table, source.name, source.inputs()
        if table.splits is not None and table.splits.eq(TEST).any():
            raise InputError(f"{source.name}: has test students of its own. Leave out --test.")
        with open_source(test, options, known) as held_out:
            if held_out.frame is not None:
                held_out.name = "the test DataFrame"
            name = f"{source.name} and {held_out.name}"
            table = join_parts(name, [table], _read(held_out))
            return table, name, source.inputs() + held_out.inputs()


def _read(source: Source) -> Table:
    is_tree = cpack.recognises(source) or progsnap2.has_main_table(source)
    tables = [] if is_tree else find_tables(source.tree)
    if len(tables) == 2 and (listed := next(filter(_SPLITS.fullmatch, tables), None)):
        tables.remove(listed)
        table = _read(source.part(tables[0]))
        table.splits = listed_splits(source, listed, table)
        return table
    if parts := find_parts(source.name, tables):
        test = _read(source.part(parts[TEST]))
        training = [_read(source.part(name)) for role, name in parts.items() if role != TEST]
        table = join_parts(source.name, training, test)
        if others := [name for name in tables if name not in parts.values()]:
            table.notes.append(
                f"The split is that of {', '.join(parts.values())}. "
                f"The folder's other tables ({len(others)}, such as {others[0]}) are not read."
            )
        return table
    found = next(layout for layout in LAYOUTS if layout.recognises(source))
    table = found.read(source)
    table.layout = found.NAME
    if source.undecodable:
        table.notes.append(
            f"Bytes that are not {source.options.encoding or 'UTF-8'} text are replaced in "
            f"{source.undecodable:,} of the code files. --encoding names another encoding."
        )
    return table
