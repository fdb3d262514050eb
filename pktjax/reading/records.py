"""What every file format needs: finding the header, and numbering the records below it."""

from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.table import Table, as_text, cell_text, plain

HEADER_WITHIN = 50  # lines
FEWEST_COLUMNS = 3  # of a log: who, what and the outcome


def header_rank(cells: Iterable[object], known: Collection[str]) -> tuple[int, int]:
    """How many of the `known` column names, which are `plain`, are among the cells.

    The second number puts a row of unfamiliar names above a title, for a message that lists them.
    """
    names = set(map(plain, set(cells))) - {""}
    return len(names.intersection(known)), min(len(names), FEWEST_COLUMNS)


def check_title(where: str, cells: Sequence[object], header: Sequence[object]) -> None:
    """Refuses a line of data above the header, as when a file was sorted with its header."""
    filled = [text for cell in cells if (text := cell_text(cell).strip('" '))]
    is_full = len(filled) >= max(FEWEST_COLUMNS, 0.75 * sum(label != "" for label in header))
    if is_full and any(map(str.isdecimal, filled)):
        raise InputError(
            f"{where}: looks like a row of data, but stands above the header. "
            "Move the header to the top, or remove this line."
        )


def number_records(
    name: str, records: pd.DataFrame, header: Iterable[object], locate: Callable[[int], str]
) -> Table:
    """Numbers the non-empty records, and keeps the way back to each one's place in the file."""
    empty = np.arange(len(records))
    for _, values in records.items():
        empty = empty[_is_blank(values.iloc[empty] if len(empty) < len(values) else values)]
        if not len(empty):
            break
    kept = np.delete(np.arange(len(records)), empty)
    cells = records.iloc[kept] if len(empty) else records
    cells = cells.set_axis([str(label).strip() for label in header], axis=1).reset_index(drop=True)
    notes = [f"{name}: empty rows are skipped ({len(empty):,})."] if len(empty) else []
    return Table(name, cells, lambda row: locate(int(kept[row])), notes)


def _is_blank(values: pd.Series) -> np.ndarray:
    if values.dtype.kind in "biufM":
        return values.isna().to_numpy()
    return as_text(values).str.strip().eq("").to_numpy()
