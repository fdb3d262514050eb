"""Counts of a student's earlier right and wrong answers, for a whole table or an attempt at a time.

A window holds the attempts that are less than its length before the latest strictly earlier one.
It cannot end at the predicted attempt, whose time a tutor does not know yet.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators.attempt import Attempt
from pktjax.features.earlier import Earlier
from pktjax.features.segments import strictly_earlier

_HOUR = 3600 * 10**6  # in microseconds
# The lengths of the windows, by what measures them. A step is an attempt, or attempts that tie.
WINDOWS = {None: (), "time": tuple(_HOUR * x for x in (1, 24, 168, 720)), "steps": (1, 4, 16, 64)}
_EPOCH = datetime.fromtimestamp(0, UTC)
_OVERALL = ("all", "")
Key = tuple[str, str]  # a kind, such as "skill", and a name


class Counts(NamedTuple):
    """`N` attempts, which have `M` skills between them.

    The `C` columns are pairs of right and wrong: of the whole history, then of each window.
    """

    problem: np.ndarray  # [N] a place in the known problems, or -1
    overall: np.ndarray  # [N, C]
    on_problem: np.ndarray  # [N, C]
    attempt: np.ndarray  # [M]
    skill: np.ndarray  # [M] a place in the known skills, or -1
    on_skill: np.ndarray  # [M, C]


def count_table(
    table: pd.DataFrame,
    history: np.ndarray,
    problems: pd.Index,
    skills: pd.Index,
    clock: str | None,
) -> Counts:
    overall, problem, skill = (Earlier(table, x, history) for x in (None, "problem", "skill"))
    ticks, now = _ticks(table, history, clock) if clock else (history, history)

    def answers(earlier: Earlier) -> np.ndarray:
        recent = (earlier.answers(table["correct"], (ticks, now - x)) for x in WINDOWS[clock])
        return np.hstack([earlier.answers(table["correct"]), *recent], dtype=np.int32)

    back = np.empty_like(problem.attempt)
    back[problem.attempt] = overall.attempt
    return Counts(
        problem=problems.get_indexer(problem.names)[problem.group[back]],
        overall=answers(overall),
        on_problem=answers(problem)[back],
        attempt=skill.attempt,
        skill=skills.get_indexer(skill.names)[skill.group],
        on_skill=answers(skill),
    )


def _ticks(table: pd.DataFrame, history: np.ndarray, clock: str) -> tuple[np.ndarray, np.ndarray]:
    """[N] each: the clock at each attempt, and at the latest that it may read."""
    start, end = strictly_earlier(table["moment"].to_numpy(), history)
    if clock == "steps":
        ticks = np.cumsum(end == np.arange(len(end)))
        return ticks, ticks[end - 1]
    times = pd.to_datetime(table.get("time", pd.Series(pd.NaT, table.index)), utc=True)
    missing = np.append(0, np.cumsum(times.isna()))
    if (missing[end] > missing[start]).any():
        raise InputError("The model was fitted on a log with times, so its attempts need a `time`.")
    # Under --file-order times can fall, and a clock does not.
    latest = times.fillna(_EPOCH).dt.as_unit("us").astype("int64").groupby(history).cummax()
    return latest.to_numpy(), latest.to_numpy()[end - 1]


class _Record(NamedTuple):
    right: int = 0
    wrong: int = 0
    recent: tuple[tuple[int, bool], ...] = ()  # the clock and the answer, within the longest window


class Tally(NamedTuple):
    """One student's counts."""

    clock: str | None
    records: Mapping[Key, _Record]
    now: int = -(2**62)

    def after(self, attempt: Attempt, is_tied: bool) -> "Tally":
        now, records, correct = self.now + (not is_tied), dict(self.records), attempt.correct
        if self.clock == "time":
            now = max(self.now, (attempt.value("time") - _EPOCH) // timedelta(microseconds=1))
        since = now - max(WINDOWS[self.clock], default=0)
        on_skills = (("skill", x) for x in attempt.skills)
        for key in (_OVERALL, ("problem", attempt.problem), *on_skills):
            right, wrong, recent = records.get(key, _Record())
            recent = tuple(x for x in (*recent, (now, correct)) if x[0] > since)
            records[key] = _Record(right + correct, wrong + (not correct), recent)
        return Tally(self.clock, records, now)

    def counts(self, questions: Sequence[Attempt], places: Mapping[Key, int]) -> Counts:
        problems = [("problem", x.problem) for x in questions]
        skills = [("skill", name) for x in questions for name in x.skills]
        return Counts(
            problem=np.array([places.get(x, -1) for x in problems]),
            overall=np.array([self._answers(_OVERALL)] * len(questions)),
            on_problem=np.array([*map(self._answers, problems)]),
            attempt=np.repeat(np.arange(len(questions)), [len(x.skills) for x in questions]),
            skill=np.array([places.get(x, -1) for x in skills]),
            on_skill=np.array([*map(self._answers, skills)]),
        )

    def _answers(self, key: Key) -> list[int]:
        right, wrong, recent = self.records.get(key, _Record())
        found = [right, wrong]
        for length in WINDOWS[self.clock]:
            answers = [correct for tick, correct in recent if tick > self.now - length]
            found += sum(answers), len(answers) - sum(answers)
        return found
