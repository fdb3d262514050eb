"""pktjax's own table, and any other table through a column map."""

from collections.abc import Mapping

import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.settled import keep_settled
from pktjax.reading.source import Source
from pktjax.reading.table import COLUMNS, Table, plain, shorten

NAME = "pktjax table"
# What the field calls pktjax's columns, in order of preference.
_USUAL = {
    "student": ["user_id"],
    "problem": ["problem_id", "item_id"],
    "skill": ["skill_id", "skill_name"],
    "time": ["timestamp"],
    "order": ["order_id"],
}
HEADER: tuple[str, ...] = (*COLUMNS, *(name for names in _USUAL.values() for name in names))


def recognises(source: Source) -> bool:
    return True


def read(source: Source) -> Table:
    table = name_columns(source.table, source.options.columns)
    if "problem" not in table.cells and "skill" not in table.cells:
        _refuse_wide(table)
    return table


def _refuse_wide(table: Table) -> None:
    """A quiz's export has columns such as Q1 and Q2, which no column map can mend."""
    labels = pd.Series(table.cells.columns, dtype="str")
    stems = labels.str.replace("[0-9]+", "0", regex=True)
    numbered = labels[stems.duplicated(keep=False) & ~labels.str.startswith("unnamed")].tolist()
    if numbered:
        raise InputError(
            f"{table.name}: seems to have a column for each question ({shorten(numbered[0])}, "
            f"{shorten(numbered[1])}), but each row must be one answer: "
            "docs/layouts.md#a-column-for-each-question has a pandas recipe. If each row is one "
            "answer already, give --column problem=NAME."
        )


def name_columns(table: Table, column_map: Mapping[str, str]) -> Table:
    """Finds pktjax's columns by the map or else by their usual names, and keeps the others."""
    keep_settled(table, column_map.values())
    mapped = {plain(label) for label in column_map.values()}
    found = {
        column: table.find(
            *(x for x in (column, *_USUAL.get(column, ())) if plain(x) not in mapped)
        )
        for column in COLUMNS
        if column not in column_map
    }
    unmapped = {column: label for column, label in found.items() if label}
    table.select({**unmapped, **column_map}, extras=True)
    return table
