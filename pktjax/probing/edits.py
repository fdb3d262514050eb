"""Changes to a table that leave it valid: each new value comes from another attempt."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pktjax.probing.attempt_pool import ANSWER, PROBLEM, AttemptPool, extras_of

TURNS = 5  # the probes of one check


@dataclasses.dataclass(frozen=True, eq=False)
class Probe:
    """Two tables whose rows carry the same labels. `after` may lack some of the edited rows."""

    before: pd.DataFrame = dataclasses.field(repr=False)
    after: pd.DataFrame = dataclasses.field(repr=False)
    edited: np.ndarray  # labels
    watched: np.ndarray  # labels of the predictions that must not move
    # Each table is only shown to the model; the predictions come from a later call on `before`.
    through_memory: bool = False

    @property
    def changes_shape(self) -> bool:
        return len(self.before) != len(self.after)

    @property
    def is_usable(self) -> bool:
        return len(self.watched) > 0 and not self.before.equals(self.after)

    def editing_only(self, labels: np.ndarray) -> "Probe":
        changed = self.after[self.after.index.isin(labels)]
        after = pd.concat([self.before.drop(labels), changed]).sort_index()
        return dataclasses.replace(self, after=after, edited=labels)

    def keeping_only(self, labels: np.ndarray) -> "Probe":
        before, after = (x[x.index.isin(labels)] for x in (self.before, self.after))
        edited = np.intersect1d(self.edited, labels)
        return dataclasses.replace(self, before=before, after=after, edited=edited)

    def undoing(self, columns: list[str]) -> "Probe":
        return dataclasses.replace(self, after=self.after.assign(**self.before[columns]))

    def watching(self, label: int) -> "Probe":
        return dataclasses.replace(self, watched=np.array([label]))

    def changed_columns(self) -> list[str]:
        before = self.before.loc[self.after.index]
        return [name for name in before.columns if not before[name].equals(self.after[name])]

    def history_of(self, label: int) -> np.ndarray:
        students = self.before["student"]
        return students.index[students == students[label]].to_numpy()


class Editor:
    """Edits one table. Rows are given as [N] masks, and the catalogue is never among them."""

    def __init__(self, table: pd.DataFrame, pool: AttemptPool, rng: np.random.Generator) -> None:
        self.table, self._pool, self._rng = table, pool.attempts, rng
        self._known = pool.known
        self.open = table.index.to_numpy() >= 0
        self.student = pd.factorize(table["student"])[0]
        self.order = table["order"].to_numpy()
        self.position = table.groupby("student").cumcount().to_numpy()
        self.is_wrong = table["correct"].to_numpy() == 0
        self.is_tied = table.duplicated(["student", "order"], keep=False).to_numpy()
        self.has_later = self.order < table.groupby("student")["order"].transform("max").to_numpy()
        # [N, attempts] for each column: whether that attempt's value would be a change.
        self._differs = {
            name: np.not_equal.outer(*np.split(_codes(table[name], values), [len(table)]))
            for name, values in self._pool.items()
        }

    def cut(self, turn: int, eligible: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Picks an eligible attempt of each student: the first, the last, a round one, then any.

        Returns:
            [N] true for those attempts, and [N] each row's order less that of its student's pick,
            which is NaN where there is none.
        """
        is_round = (self.position % 50 == 49) | (self.position % 32 == 31)
        luck = self._rng.random(len(self.table))
        liking = [-self.position, self.position, is_round + luck][turn] if turn < 3 else luck
        rows = np.flatnonzero(self.open & eligible)
        rows = rows[np.argsort(-liking[rows])]
        picks = rows[np.unique(self.student[rows], return_index=True)[1]]
        picked, order = np.zeros_like(self.open), np.full(self.student.max() + 1, np.nan)
        picked[picks], order[self.student[picks]] = True, self.order[picks]
        return picked, self.order - order[self.student]

    def half(self) -> np.ndarray:
        return self.open & (self._rng.random(len(self.table)) < 0.5)

    def change(self, rows: np.ndarray, watched: np.ndarray, fields: Sequence[str]) -> Probe:
        """Changes any of "answer", "problem", "score", "tests", "code", "extras" and "time".

        Extra columns that are known in advance stay as they are where a changed row is watched.
        """
        spared = self._known if (rows & watched).any() else ()
        after = self.table.copy()
        for field in fields:
            if field == "time":
                after.loc[rows, "time"] += pd.Timedelta(minutes=self._rng.integers(10, 5000))
                after.loc[rows, "order"] += 1
                continue
            groups: dict[str, list[tuple[str, ...]]] = {
                "answer": [ANSWER],
                "problem": [PROBLEM],
                "extras": [(name,) for name in extras_of(after) if name not in spared],
            }
            for columns in groups.get(field, [(field,)]):
                self._replace(after, rows, columns)
        return self._probe(after, rows, watched)

    def remove(self, rows: np.ndarray, watched: np.ndarray) -> Probe:
        return self._probe(self.table[~rows], rows, watched)

    def _replace(self, table: pd.DataFrame, rows: np.ndarray, columns: Sequence[str]) -> None:
        fits = self._differs[columns[0]] & rows[:, None]
        if columns[0] in ("score", "tests"):
            fits &= ~self._differs["correct"]
        rows = fits.any(axis=1)
        donors = np.argmax(fits[rows] * self._rng.random(fits[rows].shape), axis=1)
        for name in columns:
            values = self._pool[name].array.take(donors)
            if (
                name != "score"
                and self._pool[name].dtype == "float64"
                and (self._pool[name] % 1).any()
            ):
                values = values * self._rng.uniform(1, 2)  # or no column's maximum could change
            column = table[name].array.copy()
            column[rows] = values
            table[name] = column

    def _probe(self, after: pd.DataFrame, rows: np.ndarray, watched: np.ndarray) -> Probe:
        labels = self.table.index.to_numpy()
        return Probe(self.table, after, labels[rows], labels[watched])


def in_another_context(probe: Probe, pool: AttemptPool, rng: np.random.Generator) -> Probe:
    """The same edit amid other attempts. An edit of values keeps its rows and the watched one."""
    labels = probe.before.index
    fixed = [] if probe.changes_shape else [*probe.edited, *probe.watched]
    free = labels[(labels >= 0) & ~labels.isin(fixed)]
    fresh = pool.attempts.take(rng.integers(len(pool.attempts), size=len(free)))
    fresh = probe.before.loc[free].assign(**fresh.set_axis(free))
    before, after = (
        pd.concat([x[~x.index.isin(free)], fresh[free.isin(x.index)]]).sort_index()
        for x in (probe.before, probe.after)
    )
    return Probe(before, after, probe.edited, probe.watched, probe.through_memory)


def _codes(*columns: pd.Series) -> np.ndarray:
    hashable = [x.astype("str") if x.dtype == object else x for x in columns]
    return pd.factorize(pd.concat(hashable))[0]
