"""Finds the files of a published split, and joins them into one table."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.layouts import lines
from pktjax.reading.log import TEST, TRAIN
from pktjax.reading.merging import join_by
from pktjax.reading.numbers import without_zero_decimals
from pktjax.reading.source import Source, named_columns
from pktjax.reading.table import COLUMNS, Table, composed, constant, on_distinct, plain
from pktjax.tables import as_cell

# AKT numbers its splits, and pyKT stores one twice.
_PART = re.compile(
    r"(?P<stem>(?:.*?[/_. -])??)(?P<role>train_valid|train|val|valid|validation|dev|test)"
    r"(?P<twin>\d*|_quelevel)(?:\.\w+)+"
)
_CHANCE_COPIES = 0.02  # share of long histories


def splits_of(table: Table, attempts: pd.DataFrame) -> pd.DataFrame | None:
    """Each student's split. One side alone, such as pyKT's test.csv, is an ordinary log."""
    if table.splits is None:
        return None
    split = table.splits.array.take(attempts["row"].to_numpy())
    splits = attempts[["student"]].assign(split=split).drop_duplicates()
    splits = splits[splits["split"].ne("")].reset_index(drop=True)
    return splits if splits["split"].eq(TEST).nunique() == 2 else None


def find_parts(folder: str, tables: Sequence[str]) -> dict[str, str]:
    """The files of the split that a folder holds, by role; of twins, the first."""
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in tables:
        if match := _PART.fullmatch(name.lower()):
            role = TRAIN if match["role"] == "train_valid" else match["role"]
            groups[match["stem"], match["twin"]].setdefault(role, name)
    complete = [key for key, group in groups.items() if {TRAIN, TEST} <= group.keys()]
    if not complete:
        return {}
    stem, twin = min(complete)
    parts = groups[stem, twin]
    twins = {name for key, group in groups.items() if key[0] == stem for name in group.values()}
    unsplit = f"{stem[:-1]}.csv"
    strangers = [name for name in tables if name not in twins and name.lower() != unsplit]
    if "train_valid" in parts[TRAIN]:  # pyKT writes into the folder of the download
        strangers = [name for name in strangers if name.count("/") != stem.count("/")]
        strangers += [groups[key][TRAIN] for key in complete if key[0] != stem]
    if strangers:
        raise InputError(
            f"{folder}: holds {parts[TRAIN]} and {parts[TEST]}, but also {strangers[0]}. "
            "Give the folder of one split alone, or its training file with --test FILE."
        )
    return dict(sorted(parts.items(), key=lambda part: (part[0] == TEST, part[0])))


def listed_splits(source: Source, name: str, table: Table) -> pd.Series:
    """Each row's split by splits.csv, or "" if its student is not listed."""
    file = source.read_table(name, ["student", "split"])
    listed = named_columns(file, ["student", "split"], [])
    listed["student"] = _comparable(listed["student"])
    listed["split"] = without_zero_decimals(listed["split"].str.lower())
    label = file.find("split") or ""
    cause = f"is not {TEST!r}, {TRAIN!r} or a fold's number."
    file.refuse(~listed["split"].str.fullmatch(f"{TEST}|{TRAIN}|[0-9]+"), label, cause)
    listed = listed.drop_duplicates()
    cause = "is this student's second split. Give the table itself, and this file with --splits."
    file.refuse(listed["student"].duplicated(), label, cause)
    split_of = listed.set_index("student")["split"]
    splits = on_distinct(table.text("student"), lambda names: _comparable(names).map(split_of))
    if splits.eq(TEST).nunique() < 2:
        raise InputError(f"{file.name}: needs some of the log's students as 'test', but not all.")
    return splits.reindex(range(table.rows_read)).astype("str").fillna("")


def _comparable(students: pd.Series) -> pd.Series:
    """One spelling for the names that may be one student's."""
    return without_zero_decimals(composed(students)).map(as_cell).astype("str")


def join_parts(name: str, training: Sequence[Table], test: Table) -> Table:
    for table in training:
        _check_pair(table, test)
    tables = [*training, test]
    splits = [
        constant(TEST if table is test else TRAIN, pd.RangeIndex(table.rows_read))
        if table is test or table.splits is None
        else table.splits
        for table in tables
    ]
    starts = np.cumsum([0, *(table.rows_read for table in tables[:-1])])
    joined = _join(name, dict(zip(starts, tables, strict=True)))
    joined.splits = pd.concat(splits, ignore_index=True)
    return joined


def _join(name: str, tables: Mapping[int, Table]) -> Table:
    """`tables` are keyed by the number that their first row gets."""

    def locate(row: int) -> str:
        start = max(start for start in tables if start <= row)
        file = tables[start].name.removeprefix(f"{name}/")
        return f"in {file}, {tables[start].locate(row - start)}"

    every = list(tables.values())
    scaffolds = {start: x.scaffolds for start, x in tables.items() if x.scaffolds is not None}
    return replace(
        every[0],
        name=name,
        cells=pd.concat([x.cells.set_axis(x.cells.index + start) for start, x in tables.items()]),
        locate=locate,
        notes=list(dict.fromkeys(note for table in every for note in table.notes)),
        aside=sum((table.aside for table in every), Counter()),
        simulated=any(table.simulated for table in every),
        rows_in_order=all(table.rows_in_order for table in every),
        scaffolds=_join(name, scaffolds) if scaffolds else None,
    )


def _check_pair(training: Table, test: Table) -> None:
    both = f"{training.name} and {test.name}"
    if len(layouts := {training.layout, test.layout}) > 1:
        raise InputError(f"{both}: are in different layouts ({', '.join(sorted(layouts))}).")
    if odd := ({*training.cells} ^ {*test.cells}) & {*COLUMNS} - {"event_id"}:
        raise InputError(f"{both}: only one has {min(odd)!r}. Both need the same columns.")
    if plain(training.labels.get("skill")) != plain(test.labels.get("skill")):
        sources = " and from ".join(repr(table.labels.get("skill")) for table in (training, test))
        raise InputError(f"{both}: take their skills from {sources}. Both need the same.")
    if empty := [table.name for table in (training, test) if table.cells.empty]:
        raise InputError(f"{empty[0]}: has no attempts.")
    if "student" not in test.cells:
        return  # refused with the other missing columns
    seen, tested = (_comparable(x.text("student").drop_duplicates()) for x in (training, test))
    if len(shared := tested[tested.isin(seen) & tested.ne("")]):
        raise InputError(
            f"{both}: {len(shared):,} students are in both, such as {shared.iloc[0]!r}, so a model "
            "would be scored on students that it was trained on. If they are different people "
            "who were numbered afresh, rename those of one file."
        )
    if test.layout == lines.THREE.NAME:
        seen, tested = map(_telling_histories, (training, test))
        if (copies := tested.isin(seen)).mean() > _CHANCE_COPIES:
            raise InputError(
                f"{both}: {copies.sum():,} long histories are in both, answer for answer, so a "
                "model would be scored on students that it was trained on."
            )


def _telling_histories(table: Table) -> pd.Series:
    """Where students have no names, these are too long and mixed to be alike by chance."""
    student, correct = table.text("student"), table.text("correct")
    counts = correct.eq("1").groupby(student).agg(["sum", "size"])
    is_telling = counts["size"].ge(30) & counts["sum"].between(5, counts["size"] - 5)
    return join_by(student, table.text("skill") + ":" + correct, ",")[counts.index[is_telling]]
