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
    """Numbers the records that hold data, and keeps the way back to each one's place in the file.

    Exports that were joined have the header again, whose "correct" would be a right answer.
    """
    labels = [str(label).strip() for label in header]
    skipped = {
        "empty rows": _rows_that_read(records, [""] * len(labels)),
        "rows that repeat the header": _rows_that_read(records, labels),
    }
    kept = np.delete(np.arange(len(records)), np.concatenate([*skipped.values()]))
    cells = records.iloc[kept] if len(kept) < len(records) else records
    cells = cells.set_axis(labels, axis=1).reset_index(drop=True)
    notes = [f"{name}: {kind} are skipped ({len(x):,})." for kind, x in skipped.items() if len(x)]
    return Table(name, cells, lambda row: locate(int(kept[row])), notes)


def _rows_that_read(records: pd.DataFrame, texts: Sequence[str]) -> np.ndarray:
    rows = np.arange(len(records))
    for (_, values), text in zip(records.items(), texts, strict=True):
        values = values.iloc[rows] if len(rows) < len(values) else values
        if values.dtype.kind in "biufM":
            rows = rows[values.isna().to_numpy() & (not text)]
        else:
            rows = rows[as_text(values).str.strip().isin([text, "\ufeff" + text]).to_numpy()]
        if not len(rows):
            break
    return rows
