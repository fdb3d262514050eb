"""Which students are tested on, and the folds of the rest.

scikit-learn takes a second to import, and `predict` and BKT's `fit` draw no splits, so it waits.
"""

import dataclasses
import os

import numpy as np
import pandas as pd

from pktjax.arrays.planning import Fold
from pktjax.cells import as_cell
from pktjax.errors import InputError, check_seed
from pktjax.evaluation.runs import GROUP, Notes
from pktjax.reading import Log
from pktjax.reading.columns import read_columns
from pktjax.reading.log import TEST, TRAIN
from pktjax.reading.numbers import without_zero_decimals
from pktjax.sweep.grid import Grid

FOLDS = 5
HELD_OUT_SHARE = 0.2
FEWEST_STUDENTS = 7  # two to test on and one for each fold


@dataclasses.dataclass(frozen=True)
class Seeds:
    """One seed for each source of chance. The defaults are the paper's."""

    split: int = 1
    folds: int = 1024
    weights: int = 128  # also the order of batches, and dropout

    def __post_init__(self) -> None:
        for name, seed in dataclasses.asdict(self).items():
            check_seed(seed, f"{name} seed")


def papers_seeds(grid: Grid) -> Seeds:
    """The paper's fixed runs start from seed 0."""
    return Seeds(weights=0) if grid.runs else Seeds()


def students_in_file_order(table: pd.DataFrame) -> np.ndarray:
    return table[["row", "student"]].sort_values("row")["student"].unique().astype(object)


def hold_out(table: pd.DataFrame, seed: int) -> Fold:
    """Sets a fifth of the students aside."""
    from sklearn.model_selection import train_test_split

    students = np.asarray(students_in_file_order(table))
    return Fold(*train_test_split(students, test_size=HELD_OUT_SHARE, random_state=seed))


def draw_splits(table: pd.DataFrame, seeds: Seeds) -> pd.Series:
    """The paper's split of one assignment: for each student, "test" or a fold's number as text."""
    development = np.asarray(hold_out(table, seeds.split).training)
    splits = pd.Series(TEST, pd.Index(students_in_file_order(table), name="student"), name="split")
    return _deal_folds(splits, development, seeds.folds)


def _deal_folds(splits: pd.Series, development: np.ndarray, seed: int) -> pd.Series:
    from sklearn.model_selection import KFold

    folds = KFold(FOLDS, shuffle=True, random_state=seed).split(development)
    for number, (_, validation) in enumerate(folds):
        splits[development[validation]] = str(number)
    return splits


def folds_of(splits: pd.Series) -> list[Fold]:
    development = splits[splits != TEST]
    in_fold = (development == str(number) for number in range(development.nunique()))
    return [Fold(development.index[~held], development.index[held]) for held in in_fold]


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
        numbers = {str(number) for number in range(max(2, len(found - {TEST})))}
        if found - {TEST} != numbers or (needs_test and TEST not in found):
            raise InputError(
                f"{where}: `split` must hold 'test' and at least two folds numbered from 0 "
                f"(or {FOLDS} students as 'train'), but holds "
                f"{', '.join(map(repr, sorted(found)[:12]))}."
            )
        return splits


def split_each(
    log: Log,
    table: pd.DataFrame,
    seeds: Seeds,
    given: GivenSplits | None,
    validation_only: bool,
    notes: Notes,
) -> dict[str, pd.Series]:
    """The splits of each assignment that has enough students."""
    split_of = {}
    for name, attempts in table.groupby(GROUP):
        students = attempts["student"].nunique()
        if given:
            split_of[str(name)] = given.of(str(name), attempts, seeds.folds, not validation_only)
        elif students >= FEWEST_STUDENTS:
            split_of[str(name)] = draw_splits(attempts, seeds)
        else:
            notes.say(
                f"Assignment {name!r} is left out, with its {len(attempts):,} attempts: it has too "
                f"few students ({students})."
            )
    if not split_of:
        raise InputError(
            f"{log.name}: no assignment has the {FEWEST_STUDENTS} students that a test set and "
            "five folds need."
        )
    return split_of
