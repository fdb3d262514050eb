"""Merges the rows that share an event id: one answer is one attempt."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pktjax.reading.table import Table
from pktjax.sorting import first_alike

SKILL_SEPARATOR = "~~"
_RARE = 0.01  # share of rows
_MUST_AGREE = ("correct", "score", "problem", "assignment", "time", "order", "code", "tests")


def skills_in(cell: str) -> list[str]:
    """The distinct skills that a cell of `skill` names, in one order however it lists them."""
    skills = set(filter(None, cell.split(SKILL_SEPARATOR)))
    return sorted(skills, key=lambda skill: (len(skill), skill)) or [cell]


def as_problem(cell: str) -> str:
    """The name under which a cell of `skill` stands in for a missing problem."""
    return SKILL_SEPARATOR.join(skills_in(cell))


def join_by(keys: pd.Series, values: pd.Series, separator: str) -> pd.Series:
    """Each key's strings, joined in their order, with no Python loop over the keys."""
    pairs = pa.table({"key": pa.array(keys), "value": pa.array(values, pa.large_string())})
    groups = pairs.group_by("key", use_threads=False).aggregate([("value", "list")])
    joined = pc.binary_join(groups["value_list"], pa.scalar(separator, pa.large_string()))
    return joined.to_pandas().astype("str").set_axis(pd.Index(groups["key"].to_pandas()))


def merge_events(table: Table, *, must_agree: bool = True) -> None:
    """Keeps the first of a student's rows with the same `event_id`, with the skills of all."""
    if "event_id" not in table.cells:
        return
    first = _first_of_event(table)
    repeats = np.flatnonzero(first != np.arange(len(first)))
    contradicts = np.zeros(len(repeats), bool)
    if must_agree and len(repeats):
        contradicts = _contradictions(table, repeats, first[repeats])
    counts = {
        "merged into an earlier row with the same event id": int((~contradicts).sum()),
        "contradicts an earlier row with the same event id": int(contradicts.sum()),
    }
    table.aside.update({reason: count for reason, count in counts.items() if count})
    merge_rows(table, repeats, np.where(contradicts, repeats, first[repeats]))


def merge_rows(table: Table, repeats: np.ndarray, firsts: np.ndarray) -> None:
    """Drops the rows at the positions `repeats`, and gives their skills to those at `firsts`."""
    if not len(repeats):
        return
    for column in table.cells.columns.intersection(["skill", *table.per_skill]):
        table.cells[column] = _join_skills(table.text(column), repeats, firsts)
    table.cells = table.cells[np.bincount(repeats, minlength=len(table.cells)) == 0]


def _first_of_event(table: Table) -> np.ndarray:
    """For each row, the position of the first row of its event."""
    cells = table.cells
    is_order = "order" in cells and table.labels.get("order", "") == table.labels.get("event_id")
    ids = cells["order" if is_order else "event_id"]
    if ids.dtype.kind == "i" and not ids.hasnans:
        event, table.has_event_ids = ids.to_numpy(), True
    else:
        event = pd.factorize(table.text("event_id").replace("", None))[0]
        table.has_event_ids = bool((event >= 0).any())
        event[event < 0] = -1 - np.arange(np.count_nonzero(event < 0))  # no id, no merging
    return first_alike(pd.factorize(cells["student"])[0], event)


def _contradictions(table: Table, repeats: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Which of the repeated rows differ from their event's first. Only rare ones may."""
    cells = table.cells
    contradicts = np.zeros(len(repeats), bool)
    for column in cells.columns.intersection(list(_MUST_AGREE)):
        here = cells[column].iloc[repeats]
        there = cells[column].iloc[firsts].set_axis(here.index)
        differs = here.ne(there) & (here.notna() | there.notna())
        contradicts |= differs.to_numpy()
        if differs.any() and not (table.published and contradicts.sum() <= _RARE * len(cells)):
            other = table.locate(cells.index[firsts[differs.argmax()]])
            table.refuse(differs, column, f"contradicts {other}, which has the same event id.")
    if contradicts.any():
        table.notes.append(
            f"{contradicts.sum():,} rows contradict an earlier row with the same event id, "
            "and are set aside."
        )
    return contradicts


def _join_skills(skills: pd.Series, repeats: np.ndarray, firsts: np.ndarray) -> pd.Series:
    """`skills`, where each event's first row also has those of its repeats, once each."""
    codes, distinct = pd.factorize(skills)
    names = list(distinct)
    # Round n takes in every event's nth different cell. Few pairs of cells occur, so text is
    # handled once per pair.
    more = pd.DataFrame({"first": firsts, "code": codes[repeats]}).drop_duplicates()
    for _, cells in more.groupby(more.groupby("first", sort=False).cumcount()):
        rows, size = cells["first"].to_numpy(), len(names)
        pair, pairs = pd.factorize(codes[rows] * size + cells["code"].to_numpy())
        for both in pairs:
            parts = (part for i in divmod(both, size) for part in names[i].split(SKILL_SEPARATOR))
            names.append(SKILL_SEPARATOR.join(filter(None, dict.fromkeys(parts))))
        codes[rows] = size + pair
    return pd.Series(pd.array(names, dtype="str").take(codes), index=skills.index)
