"""Merges the rows that share an event id: one answer is one attempt."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pktjax.reading.table import Table

_SKILL_SEPARATOR = "~~"
_MUST_AGREE = ("correct", "score", "problem", "assignment", "time", "order", "code", "tests")


def join_by(keys: pd.Series, values: pd.Series, separator: str) -> pd.Series:
    """Each key's strings, joined in their order, with no Python loop over the keys."""
    pairs = pa.table({"key": pa.array(keys), "value": pa.array(values, pa.large_string())})
    groups = pairs.group_by("key", use_threads=False).aggregate([("value", "list")])
    joined = pc.binary_join(groups["value_list"], pa.scalar(separator, pa.large_string()))
    return joined.to_pandas().astype("str").set_axis(pd.Index(groups["key"].to_pandas()))


def merge_events(table: Table) -> None:
    """Keeps the first of a student's rows with the same `event_id`, with the skills of all."""
    events = table.text("event_id")
    if events.is_unique:
        return
    cells = table.cells
    rows = cells.index.to_series()
    first = rows.groupby([cells["student"], events]).transform("first").where(events.ne(""), rows)
    repeats = first.ne(rows)
    for column in cells.columns.intersection(list(_MUST_AGREE)):
        here = cells.loc[repeats, column]
        there = cells.loc[first[repeats], column].set_axis(here.index)
        differs = here.ne(there) & (here.notna() | there.notna())
        if differs.any():
            other = table.locate(first[differs.idxmax()])
            table.refuse(differs, column, f"contradicts {other}, which has the same event id.")
    if "skill" in cells and repeats.any():
        shared = first.duplicated(keep=False)
        skills = cells.loc[shared, "skill"].set_axis(pd.Index(first[shared], name="first"))
        pairs = skills.str.split(_SKILL_SEPARATOR).explode().reset_index().drop_duplicates()
        pairs = pairs[pairs["skill"].ne("")]
        joined = join_by(pairs["first"], pairs["skill"], _SKILL_SEPARATOR)
        cells["skill"] = joined.reindex(cells.index).fillna(cells["skill"])
    table.set_aside(repeats, "merged into an earlier row with the same event id")
