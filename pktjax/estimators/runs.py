"""What `compare`, `fit` and `predict` share: their input, their seeds and their record."""

import dataclasses
import platform
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from pktjax.errors import InputError, check_seed
from pktjax.estimators.attempt import name_of
from pktjax.features.planning import Fold
from pktjax.progress import Progress
from pktjax.reading import Data, Log, log_of
from pktjax.reading.merging import SKILL_SEPARATOR, skills_in
from pktjax.sweep.workers import hardware

HELD_OUT_SHARE = 0.2
POOLED = "all"
GROUP = "\0group"  # no column of a log can have this name
_PACKAGES = ("pktjax", "jax", "jaxlib", "flax", "optax", "numpy", "pandas", "scikit-learn")
_PARSERS = ("", "-java", "-python", "-c", "-cpp")


@dataclasses.dataclass(frozen=True)
class Seeds:
    """One seed for each source of chance. The defaults are the paper's."""

    split: int = 1
    folds: int = 1024
    weights: int = 128  # also the order of batches, and dropout

    def __post_init__(self) -> None:
        for name, seed in dataclasses.asdict(self).items():
            check_seed(seed, f"{name} seed")


class Notes(list[str]):
    """Keeps what a run should tell its user, and shows each sentence as it comes."""

    def __init__(self, progress: Progress | None = None) -> None:
        super().__init__()
        self.progress = progress or Progress()

    def say(self, *texts: str) -> None:
        for text in texts:
            self.append(text)
            self.progress.note(text)


def open_log(data: Data, notes: Notes, change: Callable[[Log], Log] = lambda log: log) -> Log:
    log = change(log_of(data))
    notes.say(*log.notes, *(f"Rows set aside, {why}: {n:,}." for why, n in log.set_aside.items()))
    return log


def select(
    log: Log, assignments: str | Sequence[str] | None, pool: bool, unanswered: bool = False
) -> pd.DataFrame:
    """The attempts of the named assignments. `GROUP` is the assignment, or one name if pooled."""
    table = log.attempts
    if unanswered and len(log.unanswered):
        table = pd.concat([table, log.unanswered], ignore_index=True)
        table = table.take(
            np.lexsort([table["moment"].to_numpy(), pd.factorize(table["student"])[0]])
        )
    if wanted := names_in(assignments):
        found = sorted(table["assignment"].unique())
        if missing := [name for name in wanted if name not in found]:
            raise InputError(
                f"{log.name}: has no assignment {missing[0]!r}. It has {', '.join(found[:20])}."
            )
        table = table[table["assignment"].isin(wanted)]
    return table.assign(**{GROUP: POOLED if pool else table["assignment"]})


def names_in(given: str | Sequence[str] | None) -> list[str] | None:
    """An option that takes one name or several, as a list."""
    return None if given is None else [*map(name_of, np.ravel(given).tolist())]


def label_of(assignment: object, model: str) -> str:
    return model if assignment == POOLED else f"{assignment} {model}"


def with_skills(
    log: Log, table: pd.DataFrame, skills: str | Sequence[str] | None, needs_all: bool = True
) -> pd.DataFrame:
    """The attempts that have any of the named skills, with those skills alone."""
    if (names := names_in(skills)) is None:
        return table
    wanted = set(names)
    cells = {x: skills_in(x) for x in table["skill"].unique()}
    found = {x for own in cells.values() for x in own}
    if not wanted:
        raise InputError("The list of skills is empty. Give None for all of them.")
    if (missing := wanted - found) and (needs_all or missing == wanted):
        raise InputError(
            f"{log.name}: has no skill {min(missing)!r}. --skill takes whole names, not patterns. "
            f"It has {', '.join(sorted(found)[:20])}."
        )
    kept = {x: SKILL_SEPARATOR.join(y for y in own if y in wanted) for x, own in cells.items()}
    table = table.assign(skill=table["skill"].map(kept).astype(table["skill"].dtype))
    return table[table["skill"] != ""]


def answered(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["correct"].notna()].astype({"correct": np.int8})


def record(
    log: Log,
    flaws: Iterable[str],
    notes: Notes,
    device: dict[str, Any] | None = None,
    *,
    inputs: Iterable[Any] = (),
    **entries: Any,
) -> dict[str, Any]:
    """The contents of `run.json`. An entry `model` is a fit's record, whose marks carry over."""
    trained = entries.get("model", {})
    packages = *_PACKAGES, *(f"tree-sitter{grammar}" for grammar in _PARSERS)
    return {
        "simulated": log.simulated or trained.get("simulated", False),
        "flaws": sorted({*log.flaws, *flaws, *trained.get("flaws", ())}),
        "inputs": [*log.inputs, *inputs],
        "findings": trained.get("findings", {}) | log.findings,
        "layout": log.layout,
        "reading": dataclasses.asdict(log.options),
        "rows": {"read": log.rows_read, "attempts": len(log.attempts), "set_aside": log.set_aside},
        **entries,
        "notes": list(notes),
        "device": device or hardware(),
        "versions": {"python": platform.python_version()} | {x: version(x) for x in packages},
    }


def students_in_file_order(table: pd.DataFrame) -> np.ndarray:
    return np.asarray(table[["row", "student"]].sort_values("row")["student"].unique(), object)


def hold_out(students: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Four fifths of the students, and the others."""
    from sklearn.model_selection import train_test_split  # a second that BKT need not wait

    return train_test_split(students, test_size=HELD_OUT_SHARE, random_state=seed)


def rows_of(table: pd.DataFrame, students: Iterable[str]) -> np.ndarray:
    student, names = pd.factorize(table["student"])
    return pd.Index(np.asarray(names, object), dtype=object).isin([*students])[student]


def with_validation(table: pd.DataFrame, rows: np.ndarray, seed: int) -> Fold:
    """Trains on `rows`, less a fifth of their students, who validate. The other rows are tested."""
    if len(students := students_in_file_order(table[rows])) < 2:
        raise InputError(
            f"Assignment {table[GROUP].iloc[0]!r} has at most one student to train on, so none is "
            "left to stop early on. Choose other assignments with --assignment, or in `fit` give "
            "--epochs."
        )
    validation = rows & rows_of(table, hold_out(students, seed)[1])
    return Fold(rows & ~validation, validation, ~rows)
