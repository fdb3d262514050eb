"""Recognises a `Log`'s attempts when they are read again, so that nothing is decided twice."""

from collections.abc import Collection

import pandas as pd

from pktjax.reading.numbers import numbers_in
from pktjax.reading.table import SETTLED, Table, as_text


def keep_settled(table: Table, mapped: Collection[str]) -> None:
    """Takes away `row`, `moment` and a stand-in skill. The moments go on to separate equal times.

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
