"""The protocols: which rows each fold trains on, validates on and is tested on.

scikit-learn takes a second to import, and `predict` and BKT's `fit` draw no splits, so it waits.
"""

import dataclasses
import os
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from pktjax.errors import InputError, check_choice, check_seed, refusing
from pktjax.estimators.grid import Grid
from pktjax.estimators.runs import (
    GROUP,
    Notes,
    Seeds,
    hold_out,
    students_in_file_order,
    with_validation,
)
from pktjax.evaluation.forecasts import Forecast
from pktjax.features.planning import Fold
from pktjax.reading import Log
from pktjax.reading.log import TEST, TRAIN
from pktjax.reading.numbers import without_zero_decimals
from pktjax.reading.source import read_columns
from pktjax.reading.times import EPOCH_UNITS
from pktjax.tables import as_cell

ProtocolName = Literal["holdout", "all-students", "time"]
FOLDS = 5
FEWEST_STUDENTS = 7  # two to test on and one for each fold


class Split(NamedTuple):
    """One assignment's."""

    students: pd.Series  # each one's entry in `splits.csv`
    folds: list[Fold]


class _TooSmall(InputError):
    """An assignment that cannot be split. The others may be."""


@dataclasses.dataclass(frozen=True)
class Protocol:
    name: ProtocolName
    seeds: Seeds
    given: "GivenSplits | None" = None
    split_at: str | float | datetime | None = None
    validation_only: bool = False
    validates: bool = True  # false for fixed runs
    forecast: Forecast | None = None

    def __post_init__(self) -> None:
        check_choice("The protocol", self.name, get_args(ProtocolName))
        if (self.name == "time") != (self.split_at is not None):
            raise InputError("--protocol time and --split-at TIME go together.")
        if self.name == "time" and self.given:
            raise InputError("--protocol time splits by --split-at, so it takes no other split.")
        if self.validation_only and not self.validates:
            raise InputError("A grid with `runs` has no validation students for --validation-only.")
        if self.is_nested and (self.validation_only or not self.validates):
            raise InputError(
                "--protocol all-students scores each student once, so it goes with neither "
                "--validation-only nor a grid with `runs`."
            )

    @property
    def is_nested(self) -> bool:
        """Whether one fold's validation students are another's test students."""
        return self.name == "all-students"

    def split_each(
        self, log: Log, table: pd.DataFrame, notes: Notes
    ) -> tuple[pd.DataFrame, dict[str, Split]]:
        """The rows that any fold reads, and the split of each `GROUP` that can have one."""
        if self.name == "holdout" and not self.given and log.splits is not None:
            tested = log.splits["split"].eq(TEST).sum()
            notes.say(f"The data's own split is used, with {tested:,} test students.")
            own = dataclasses.replace(self, given=GivenSplits(log.splits))
            return own.split_each(log, table, notes)
        splits, is_read, reason = {}, np.zeros(len(table), bool), ""
        for name, rows in sorted(table.groupby(GROUP).indices.items()):
            try:
                students, folds = self.split(log, str(name), table.iloc[rows])
            except _TooSmall as error:
                reason = (
                    f"Assignment {name!r} is left out, with its {len(rows):,} attempts: {error}."
                )
                notes.say(reason)
                continue
            is_read[rows] = read = ~(folds[0].test & self.validation_only)
            splits[str(name)] = Split(students, [fold.where(read) for fold in folds])
        if not splits:
            raise InputError(f"{log.name}: has no assignment that can be split. {reason}")
        return table[is_read], splits

    def split(self, log: Log, assignment: str, table: pd.DataFrame) -> Split:
        if (count := table["student"].nunique()) < FEWEST_STUDENTS and not self.given:
            raise _TooSmall(
                f"it has too few students ({count}), where {FEWEST_STUDENTS} students are needed"
            )
        if self.name == "time":
            students, folds = self._by_time(table, _is_before(log, table, self.split_at))
        else:
            students = self._of_students(assignment, table)
            labels, own = table["student"].map(students).to_numpy(), sorted({*students} - {TEST})
            held = [labels == str(number) for number in range(len(own))]
            if self.is_nested:
                folds = [with_validation(table, ~x, self.seeds.split) for x in held]
            else:
                folds = [Fold(~x & (labels != TEST), x, labels == TEST) for x in held]
        if not self.validates:
            train, validation, test = folds[0]
            folds = [Fold(train | validation, np.zeros_like(train), test)]
        return Split(students, folds)

    def _of_students(self, assignment: str, table: pd.DataFrame) -> pd.Series:
        if self.given:
            needs_test = not (self.validation_only or self.is_nested)
            splits = self.given.of(assignment, table, self.seeds.folds, needs_test)
            return splits.replace(TEST, str(splits.nunique() - 1)) if self.is_nested else splits
        students = students_in_file_order(table)
        dealt = students if self.is_nested else hold_out(students, self.seeds.split)[0]
        return _deal_folds(_labelled(students, TEST), dealt, self.seeds.folds)

    def _by_time(self, table: pd.DataFrame, before: np.ndarray) -> Split:
        if before.all() or table["student"][before].nunique() < 2:
            side = "no attempt is at or after" if before.all() else "under two students are before"
            raise _TooSmall(f"{side} --split-at {self.split_at}")
        fold = with_validation(table, before, self.seeds.split)
        students = _labelled(students_in_file_order(table), TEST)
        for label, rows in ((TRAIN, fold.train), ("validation", fold.validation)):
            students[table["student"][rows].unique()] = label if self.validates else TRAIN
        return Split(students, [fold])


def papers_seeds(grid: Grid) -> Seeds:
    """The paper's fixed runs start from seed 0."""
    return Seeds(weights=0) if grid.runs else Seeds()


def deal_students(table: pd.DataFrame, folds: int, seed: int, where: str) -> np.ndarray:
    """Each row's fold. The order of rows does not matter."""
    students = np.sort(np.asarray(table["student"].unique(), object))
    if not 2 <= folds <= len(students):
        raise InputError(
            f"{where}: {len(students):,} students cannot be dealt into {folds} folds. At least two "
            "are needed, with a student for each."
        )
    check_seed(seed)
    dealt = _deal_folds(_labelled(students, TEST), students, seed, folds).astype(np.int64)
    return table["student"].map(dealt).to_numpy()


def _labelled(students: np.ndarray, label: str) -> pd.Series:
    return pd.Series(label, pd.Index(students, name="student"), name="split")


def _deal_folds(
    splits: pd.Series, students: np.ndarray, seed: int, folds: int = FOLDS
) -> pd.Series:
    from sklearn.model_selection import KFold

    for number, (_, held) in enumerate(
        KFold(folds, shuffle=True, random_state=seed).split(students)
    ):
        splits[students[held]] = str(number)
    return splits


def _is_before(log: Log, table: pd.DataFrame, split_at: object) -> np.ndarray:
    """A number is a count in the log's unit of time, or where it has no times, an `order`."""
    number = pd.to_numeric(pd.Series([str(split_at)]), errors="coerce")[0]
    if "time" not in table:
        if "order" not in table or np.isnan(number):
            raise InputError(
                f"{log.name}: has no times. --split-at needs them, or a number and an `order`."
            )
        return table["order"].to_numpy() < number
    with refusing(f"--split-at {split_at}", "is no time such as 2024-03-01T09:00", ValueError):
        if np.isnan(number):
            time = pd.Timestamp(datetime.fromisoformat(str(split_at)))
        else:
            unit: Any = ("s", "ms", "us", "ns")[np.searchsorted(EPOCH_UNITS, abs(number))]
            time = pd.Timestamp(number, unit=log.options.time_unit or unit)
    return (table["time"] < (time if time.tzinfo else time.tz_localize("UTC"))).to_numpy()


class GivenSplits:
    """A user's table in the form of `splits.csv`. Without `assignment`, it holds for every one."""

    def __init__(self, source: pd.DataFrame | str | os.PathLike[str]) -> None:
        self.name = "the splits" if isinstance(source, pd.DataFrame) else str(source)
        table, self.inputs = read_columns(source, ["student", "split"], ["assignment"])
        split = without_zero_decimals(table["split"].str.lower())
        # Names are matched as pktjax writes them, so that its own file reads back.
        self.table = table.map(as_cell).assign(split=split).drop_duplicates()

    def of(self, assignment: str, table: pd.DataFrame, seed: int, needs_test: bool) -> pd.Series:
        given, where = self.table, f"{self.name}, assignment {assignment!r}"
        if "assignment" in given:
            given = given[given["assignment"] == as_cell(assignment)]
        if len(twice := given["student"][given["student"].duplicated()]):
            raise InputError(f"{where}: student {twice.iloc[0]!r} is in two splits.")
        students = pd.Index(students_in_file_order(table), name="student")
        splits = given.set_index("student")["split"].reindex(students.map(as_cell))
        splits.index = students
        if len(missing := students[splits.isna()]):
            raise InputError(
                f"{where}: {len(missing):,} of the log's students have no split, "
                f"such as {missing[0]!r}."
            )
        if set(splits) - {TEST} == {TRAIN} and splits.eq(TRAIN).sum() >= FOLDS:
            splits = _deal_folds(splits, np.asarray(students[splits == TRAIN]), seed)
        found = set(splits)
        is_one_sided = TEST not in found or found == {TEST}
        if needs_test and is_one_sided and self.table["split"].eq(TEST).any():
            raise _TooSmall(
                f"{'all' if TEST in found else 'none'} of its students are test students"
            )
        numbers = {str(number) for number in range(max(2, len(found - {TEST})))}
        if found - {TEST} != numbers or (needs_test and TEST not in found):
            raise InputError(
                f"{where}: `split` must hold 'test' and at least two folds numbered from 0 "
                f"(or {FOLDS} students as 'train'), but holds "
                f"{', '.join(map(repr, sorted(found)[:12]))}."
            )
        return splits
