"""Each attempt's strictly earlier ones: all of them, or those on its problem or its skills."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pktjax.features.segments import strictly_earlier
from pktjax.reading.merging import skills_in
from pktjax.sorting import first_of_run, sort_order, spread


class Answers(NamedTuple):
    """[M] each, sorted by skill, student and time. An attempt is an answer for each skill."""

    skills: pd.Index  # the names, sorted
    skill: np.ndarray
    student: np.ndarray
    attempt: np.ndarray  # the place in the table
    correct: np.ndarray
    position: np.ndarray  # in its sequence, from 0


def answers_of(table: pd.DataFrame, history: np.ndarray | None = None) -> Answers:
    """For a table that is grouped by student and in time order. [N] `history` may cut it finer."""
    student = pd.factorize(table["student"])[0] if history is None else history
    cell, cells = pd.factorize(table["skill"])
    named = [*map(skills_in, cells)]
    skill, skills = pd.factorize(pd.Index([x for each in named for x in each]), sort=True)
    counts = np.array([*map(len, named)])
    attempt, slot = spread(counts[cell])
    skill = skill[(np.cumsum(counts) - counts)[cell[attempt]] + slot]
    order = sort_order(skill)
    skill, attempt = skill[order], attempt[order]
    return Answers(
        skills=pd.Index(skills, name="skill"),
        skill=skill,
        student=student[attempt],
        attempt=attempt,
        correct=table["correct"].to_numpy(bool)[attempt],
        position=np.arange(len(attempt)) - first_of_run(skill, student[attempt]),
    )


def tie_starts(answers: Answers, table: pd.DataFrame) -> np.ndarray:
    """[M] For each answer, the first of those in its sequence that tie with it."""
    moment = table["moment"].to_numpy()[answers.attempt]
    return strictly_earlier(moment, answers.skill, answers.student)[1]


class Earlier:
    """Causal summaries of a column. Each takes [N] values, and gives a figure for each row.

    A figure reads only that student's strictly earlier rows.

    Args:
        table: Attempts as in `Log.attempts`.
        by: A column whose value must be the row's own. With several skills, figures are means.
        history: [N] numbers that cut the students' histories finer.

    Example:
        >>> table = pd.DataFrame({"student": "a", "moment": [0, 1, 1, 2], "correct": [1, 0, 1, 1]})
        >>> pktjax.Earlier(table).total(table["correct"]).tolist()  # the middle two tie
        [0.0, 1.0, 1.0, 2.0]
    """

    def __init__(
        self, table: pd.DataFrame, by: str | None = None, history: np.ndarray | None = None
    ) -> None:
        history = pd.factorize(table["student"])[0] if history is None else history
        if by == "skill":
            self.names, self.group, _, self.attempt, *_ = answers_of(table, history)
        else:
            group, names = pd.factorize(table[by] if by else history * 0, use_na_sentinel=False)
            self.attempt = sort_order(group)
            self.names, self.group = pd.Index(names), group[self.attempt]
        moment, history = table["moment"].to_numpy()[self.attempt], history[self.attempt]
        self._start, self._end = strictly_earlier(moment, self.group, history)
        self._groups = np.bincount(self.attempt)

    def count(self) -> np.ndarray:
        """How many earlier attempts there are."""
        return self._of_attempts(self._end - self._start)

    def total(self, values: ArrayLike) -> np.ndarray:
        """The sum of the earlier values."""
        return self._of_attempts(self._faded(values, 1.0))

    def faded(self, values: ArrayLike, rate: float) -> np.ndarray:
        """The total, in which each value counts `rate` times as much as the one after it."""
        return self._of_attempts(self._faded(values, rate))

    def latest(self, values: ArrayLike, back: int = 1, default: float = 0.0) -> np.ndarray:
        """The value `back` attempts ago, or `default` where there are too few."""
        return self._of_attempts(self._at(self._sorted(values), self._end - back, default))

    def first(self, values: ArrayLike, default: float = 0.0) -> np.ndarray:
        """The earliest value, or `default` where there is none."""
        return self._of_attempts(self._at(self._sorted(values), self._start, default))

    def answers(
        self, correct: ArrayLike, window: tuple[np.ndarray, np.ndarray] | None = None
    ) -> np.ndarray:
        """[M, 2] The right and the wrong ones so far, for each of `attempt` and `group`.

        A `window` is an [N] clock that never falls in a history, and the [N] reading after which
        each row's answers count.
        """
        own, start = np.asarray(correct, bool)[self.attempt], self._start
        if window is not None:
            readings, rank = np.unique(window[0], return_inverse=True)
            first = np.searchsorted(readings, window[1], "right")
            ranks = (start * len(readings) + x[self.attempt] for x in (rank, first))
            start = np.searchsorted(next(ranks), next(ranks)).clip(start, self._end)
        before = np.cumsum(own) - own
        right = before[self._end] - before[start]
        return np.stack([right, self._end - start - right], axis=1)

    def _sorted(self, values: ArrayLike) -> np.ndarray:
        return np.asarray(values, float)[self.attempt]

    def _at(self, values: np.ndarray, place: np.ndarray, default: float) -> np.ndarray:
        is_readable = (place >= self._start) & (place < self._end)
        return np.where(is_readable, values.take(place, mode="clip"), default)

    def _faded(self, values: ArrayLike, rate: float) -> np.ndarray:
        """By doubling. A running sum would let other histories, or the future, round a figure."""
        sums, position = self._sorted(values), np.arange(len(self._start)) - self._start
        reach = 1
        while reach <= position.max(initial=0) and rate**reach > 1e-7:
            sums[reach:] += np.where(position[reach:] >= reach, rate**reach * sums[:-reach], 0)
            reach *= 2
        return self._at(sums, self._end - 1, 0.0)

    def _of_attempts(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.attempt, values) / self._groups
