"""pktjax's own table, and any other table through a column map."""

from collections.abc import Collection, Mapping

import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.numbers import numbers_in
from pktjax.reading.source import Source
from pktjax.reading.table import COLUMNS, SETTLED, Table, as_text, shorten

NAME = "pktjax table"
# What the field calls pktjax's columns, in order of preference.
USUAL = {
    "student": ["user_id"],
    "problem": ["problem_id", "item_id"],
    "skill": ["skill_id", "skill_name"],
    "time": ["timestamp"],
    "order": ["order_id"],
}
HEADER: tuple[str, ...] = (*COLUMNS, *(name for names in USUAL.values() for name in names))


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
    _keep_settled(table, column_map.values())
    usual = {column: (column, *USUAL.get(column, ())) for column in COLUMNS}
    table.select(table.find_columns(usual, column_map), extras=True)
    return table


def _keep_settled(table: Table, mapped: Collection[str]) -> None:
    """Recognises a `Log`'s attempts when they are read again, so that nothing is decided twice.

    Takes away `row`, `moment` and a stand-in skill. The moments go on to separate equal times.
    A table that has gained rows, or holds one twice, is checked like any other.
    """
    cells = table.cells
    if not (cells.columns.is_unique and {"row", "moment"} <= {*cells.columns}):
        return
    table.cells = cells.drop(columns=["row", "moment"])
    # Of two equal columns, the stand-in is the second.
    names = [name for name in cells.columns if name in ("problem", "skill")]
    if (
        len(names) == 2
        and names[1] not in mapped
        and as_text(cells["skill"]).equals(as_text(cells["problem"]))
    ):
        del table.cells[names[1]]
    row, moment = numbers_in(cells["row"]), numbers_in(cells["moment"])
    places = pd.DataFrame({"student": table.text("student"), "row": row})
    if (
        row.notna().all()
        and moment.notna().all()
        and (row.is_unique or not places.duplicated().any())
    ):
        table.cells[SETTLED] = moment.astype("int64")
