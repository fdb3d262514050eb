"""What a held-out prediction must not depend on, once everything is trained anew."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.auditing.pipeline.calling import before_the_split
from pktjax.auditing.pipeline.course import backwards, once_per_skill, with_answers
from pktjax.probing.edits import Probe
from pktjax.reading.ordering import rank_in_time
from pktjax.reading.repeats import originals

COIN_FLIP = "coin-flip"


class Run:
    """A table and the pipeline's predictions for it. Rows are given as [N] masks."""

    def __init__(
        self, table: pd.DataFrame, predictions: pd.Series, rng: np.random.Generator
    ) -> None:
        self.table, self.predictions, self._rng = table, predictions, rng
        self.student = pd.factorize(table["student"])[0]
        self.is_predicted = table.index.isin(predictions.index)
        self.is_tested = np.isin(self.student, self.student[self.is_predicted])
        self.is_past = before_the_split(table, predictions)  # so fair to train on
        self.moment = pd.factorize(rank_in_time(table), sort=True)[0]
        self.is_tied = pd.MultiIndex.from_arrays([self.student, self.moment]).duplicated(keep=False)

    def pick(self, eligible: np.ndarray) -> np.ndarray:
        """One eligible, predicted row of each student who has any."""
        rows = self._rng.permutation(np.flatnonzero(eligible & self.is_predicted))
        return self.table.index.isin(rows[np.unique(self.student[rows], return_index=True)[1]])

    def since(self, picked: np.ndarray) -> np.ndarray:
        """[N] Positive after the student's pick, 0 in its tie, and NaN where there is none."""
        moment = np.full(self.student.max() + 1, np.nan)
        moment[self.student[picked]] = self.moment[picked]
        return self.moment - moment[self.student]

    def flip(self, rows: np.ndarray, watched: np.ndarray) -> Probe:
        answers = self.table["correct"].to_numpy() == 0
        return self.probe(with_answers(self.table, rows, answers, self._rng), rows, watched)

    def probe(self, after: pd.DataFrame, rows: np.ndarray, watched: np.ndarray) -> Probe:
        watched = watched & self.is_predicted
        return Probe(self.table, after, np.flatnonzero(rows), np.flatnonzero(watched))


def _others(predicted: bool, run: Run) -> Probe:
    rows = run.is_tested & (run.is_predicted == predicted) & ~run.is_past
    is_edited = np.isin(run.student, np.unique(run.student[rows])[::2])
    return run.flip(rows & is_edited, ~is_edited)


def _later(run: Run) -> Probe:
    since = run.since(run.pick(~run.is_tied))
    return run.flip(since >= 0, since <= 0)


def _length(run: Run) -> Probe:
    # Past the fifth attempt, as many pipelines drop short histories before they split.
    since = run.since(run.pick(run.table.groupby("student").cumcount().to_numpy() >= 4))
    return run.probe(run.table[~(since > 0)], since > 0, since <= 0)


def _tied(run: Run) -> Probe:
    picked = run.pick(run.is_tied)
    return run.flip((run.since(picked) == 0) & ~picked, picked)


def _repeats(run: Run) -> Probe:
    events = run.table["event_id"]
    rows = events.isin(events[run.pick(events.duplicated(keep=False).to_numpy())]).to_numpy()
    return run.flip(rows, rows)


def _hidden_repeats(run: Run) -> Probe:
    original = originals(run.table)
    # Each student's first copy: after many, a model is too sure for one row to move it.
    is_copy = (original >= 0) & run.is_predicted
    picked = is_copy & (pd.Series(is_copy).groupby(run.student).cumsum().to_numpy() == 1)
    return run.flip(run.table.index.isin(original[picked]), picked)


class Check(NamedTuple):
    reads: str  # completes "a prediction reads ..."
    edit: str  # completes "it moved when ..."
    probe: Callable[[Run], Probe]
    if_nothing_to_edit: str
    # A probe edits many students at once, so after one of these has failed it could fail too.
    needs: tuple[str, ...] = ()
    stored: Callable[[pd.DataFrame], pd.DataFrame] = lambda table: table


_APART = ("split", "fitted-on-test")
_CAUSAL = (*_APART, "later-outcomes")
_SHORT = "not run, as the histories are too short"

CHECKS = {
    "split": Check(
        "test students in training, so they are on both sides of the split",
        "the rows that were not predicted, of other test students, changed",
        partial(_others, False),
        "passed",
    ),
    "fitted-on-test": Check(
        "features or weights that were fitted on the test rows",
        "the predicted rows of other test students changed",
        partial(_others, True),
        _SHORT,
    ),
    "later-outcomes": Check(
        "its own or later outcomes",
        "the student's outcomes changed from one attempt on, no earlier than that row",
        _later,
        _SHORT,
        _APART,
    ),
    "length": Check(
        "how many attempts are still to come",
        "later attempts of the student were removed",
        _length,
        _SHORT,
        _APART,
    ),
    "tied-attempts": Check(
        "attempts with the same time and order as its own",
        "the attempts that tie with it changed",
        _tied,
        "not run, as no attempts tie",
        _CAUSAL,
    ),
    "row-order": Check(
        "later attempts that the file lists first, so the rows are not sorted by time",
        "later outcomes changed, in a table with each student's rows in reverse",
        _later,
        _SHORT,
        _CAUSAL,
        backwards,
    ),
    "repeats": Check(
        "its own answer, from another row with the same event id",
        "its answer changed, in a table that stores an answer once for each skill",
        _repeats,
        "not run, as no attempt has several skills",
        _CAUSAL,
        once_per_skill,
    ),
    "hidden-repeats": Check(
        "its own answer, from a row that the log seems to repeat with no event id",
        "the row that it seems to repeat changed",
        _hidden_repeats,
        "not run, as no row seems to be a copy",
        _CAUSAL,
    ),
}
PIPELINE_CHECKS = (*CHECKS, COIN_FLIP)
