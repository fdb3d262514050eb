"""pktjax's own table, and any other table through a column map."""

from collections.abc import Mapping

from pktjax.reading.options import COLUMNS
from pktjax.reading.source import Source
from pktjax.reading.table import Table, plain

NAME = "pktjax table"
HEADER: tuple[str, ...] = COLUMNS


def recognises(source: Source) -> bool:
    return True


def read(source: Source) -> Table:
    return name_columns(source.table, source.options.columns)


def name_columns(table: Table, column_map: Mapping[str, str]) -> Table:
    """Finds pktjax's columns by the map or else by their own names, and keeps the others."""
    if "row" in table.cells and "moment" in table.cells:  # a `Log`'s attempts, read again
        table.cells = table.cells.drop(columns=["row", "moment"])
    mapped = {plain(label) for label in column_map.values()}
    found = {
        # Overlooking a "timestamp" column would leave the attempts in file order.
        column: table.find(column, "timestamp") if column == "time" else table.find(column)
        for column in COLUMNS
        if column not in column_map
    }
    unmapped = {
        name: label for name, label in found.items() if label and plain(label) not in mapped
    }
    table.select({**unmapped, **column_map}, extras=True)
    return table
