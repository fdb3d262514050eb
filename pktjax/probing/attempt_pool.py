"""The attempts that an audit works with, invented or real, and the tables it deals them into."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError, check_seed
from pktjax.reading import Data, Log, log_of
from pktjax.reading.table import plain
from pktjax.sorting import spread

PROBLEM = ("problem", "skill")
CLOCK = ("time", "order")
ANSWER = ("correct", "score", "tests")
_COLUMNS = ("student", "assignment", *PROBLEM, *CLOCK, *ANSWER, "code", "language")

LONGEST = 260  # overflows a window of 50, 100, 200 or 256 attempts
_LENGTHS = (20, np.inf, 9, 110, 40, 12)
_ATTEMPTS, _TESTS, _DRAWN = 24, 5, 10_000
_PROBLEMS = tuple(f"p{number}" for number in range(1, 7))
_SKILLS = ("lists", "loops", "lists~~loops", "strings")
_COUNTS = (0, 1, 2, 3, 0, 1, 8, 90)  # for a column of which only the name is known
_PROGRAMS = tuple(
    f"def solve(values, limit):\n    {body}\n"
    for sign in "+-*"
    for body in (
        f"return limit {sign} 1",
        f"return [x {sign} limit for x in values]",
        f"if values:\n        return values[0] {sign} limit\n    return None",
        f"for x in values:\n        limit {sign}= x\n    return limit",
    )
)


class AttemptPool(NamedTuple):
    attempts: pd.DataFrame  # every column but `student`, `time` and `order`
    students: Sequence[str]  # sorted; the first holds the catalogue
    start: pd.Timestamp
    is_real: bool  # so its code and extra columns must stay out of messages
    has_ties: bool = False  # of the log that it was drawn from
    known: Collection[str] = ()  # the extra columns that a prediction may read of its own attempt

    def with_columns(
        self, columns: list[str], known: list[str], rng: np.random.Generator
    ) -> "AttemptPool":
        """Invents those that it lacks of the columns that a model reads."""
        labels = {plain(label): label for label in self.attempts.columns}
        counts = np.resize(_COUNTS, len(self.attempts))
        added = {name: rng.permutation(counts) for name in columns if plain(name) not in labels}
        known = [labels.get(plain(name), name) for name in known]
        return self._replace(attempts=self.attempts.assign(**added), known=known)

    def table(
        self, rng: np.random.Generator, longest: int = LONGEST, sizes: Sequence[float] = _LENGTHS
    ) -> pd.DataFrame:
        """Histories of many lengths, with ties throughout and at both ends."""
        lengths = np.minimum(sizes, longest).astype(int)
        tied = rng.random(lengths.sum()) < 0.15
        tied[[1, -1]], tied[[2, -2]] = True, False
        return self.deal(lengths, rng.integers(len(self.attempts), size=len(tied)), tied)

    def deal(self, lengths: np.ndarray, picks: np.ndarray, tied: np.ndarray) -> pd.DataFrame:
        """A table in pktjax's format, in which attempts tie exactly where `order` repeats.

        It opens with the catalogue, whose rows have negative labels and are never edited: one
        student who makes each attempt once. So a function that numbers problems or tokens afresh
        on each call gets the same numbers every time.

        Args:
            lengths: [S] each other student's number of attempts.
            picks: [N] rows of `attempts`.
            tied: [N] true where an attempt ties with the one before it.
        """
        count = len(self.attempts)
        student, position = spread(np.r_[count, lengths])
        picks, moves_on = np.r_[np.arange(count), picks], np.r_[np.ones(count, bool), ~tied]

        def running(steps: np.ndarray) -> np.ndarray:
            total = np.cumsum(steps * moves_on)
            return total - total[np.arange(len(total)) - position]

        # Some gaps are zero, which leaves `order` to decide.
        minutes = running((picks + position) % 7 * 5) + 3 * student
        table = self.attempts.take(picks).reset_index(drop=True)
        table = table.assign(
            student=pd.array(self.students, dtype="str").take(student),
            time=self.start + pd.to_timedelta(minutes, unit="min"),
            order=running(np.ones_like(picks)) + 1,
        )
        return table[[*_COLUMNS, *extras_of(table)]].set_axis(table.index - count)


def extras_of(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name not in _COLUMNS]


def donors(attempts: pd.DataFrame, answers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each answer, the place of an attempt that has it."""
    right, wrong = (np.flatnonzero(attempts["correct"] == x) for x in (1, 0))
    return np.where(answers, rng.choice(right, len(answers)), rng.choice(wrong, len(answers)))


def invent(
    rng: np.random.Generator, problems: Sequence[str] = _PROBLEMS, assignment: str = "a1"
) -> AttemptPool:
    problem = np.sort(np.arange(_ATTEMPTS) % len(problems))
    attempts = pd.DataFrame(
        {
            "assignment": assignment,
            "problem": np.take(problems, problem),
            "skill": np.take(_SKILLS, problem, mode="wrap"),
            "correct": np.arange(_ATTEMPTS) % 2,
        }
    )
    return _completed(attempts, [], rng, is_real=False)


def largest_assignment(log: Log, among: Sequence[str] = ()) -> pd.DataFrame:
    table = log.attempts
    if among:
        table = table[table["assignment"].isin(among)]
    if table.empty:
        raise InputError(f"{log.name}: has no assignment {' or '.join(map(repr, among))}.")
    table = table[table["assignment"] == table["assignment"].mode()[0]]
    if table["correct"].nunique() < 2:
        raise InputError(f"{log.name}: an audit needs both right and wrong answers to draw on.")
    return table


def sample(data: Data, rng: np.random.Generator, assignments: Sequence[str] = ()) -> AttemptPool:
    """Right and wrong attempts at the commonest problems of the largest of `assignments`."""
    log = log_of(data)
    table = largest_assignment(log, assignments)
    # Enough of each answer to choose from, however large the log is.
    places = rng.permutation(len(table))
    is_right = table["correct"].to_numpy(bool)[places]
    is_drawn = np.where(is_right, is_right.cumsum(), (~is_right).cumsum()) <= _DRAWN
    shuffled = table.take(places[is_drawn])
    common = shuffled["problem"].value_counts().index[: len(_PROBLEMS)]
    # Most wrong answers may score 0, and a score can only be changed to one in the sample.
    kinds = shuffled.filter(["correct", "score"]).assign(rare=~shuffled["problem"].isin(common))
    shuffled = shuffled.iloc[np.lexsort([kinds.duplicated(), kinds["rare"]])]
    attempts = shuffled.groupby("correct").head(_ATTEMPTS // 2).sort_values("problem")
    pool = _completed(
        attempts.drop(columns=["row", "moment", "student", *CLOCK], errors="ignore"),
        list(shuffled["student"].unique()),
        rng,
        is_real=True,
    )
    equal = np.flatnonzero(np.diff(log.attempts["moment"]) == 0)
    students = log.attempts["student"].array
    pool = pool._replace(has_ties=bool(np.any(students.take(equal) == students.take(equal + 1))))
    return pool._replace(start=table["time"].min()) if "time" in table else pool


def _completed(
    attempts: pd.DataFrame, students: list[str], rng: np.random.Generator, *, is_real: bool
) -> AttemptPool:
    """Invents the columns and students that are missing."""
    attempts = attempts.reset_index(drop=True).astype({"correct": "int64"})
    count = len(attempts)
    passes = np.where(attempts["correct"], _TESTS, np.cumsum(1 - attempts["correct"]) % _TESTS)
    passed = rng.permuted(np.arange(_TESTS) < passes[:, None], axis=1)
    invented = {
        "score": passed.mean(axis=1),
        "tests": [*map(";".join, np.where(passed, "Accepted", "Wrong Answer"))],
        "code": np.take(_PROGRAMS, rng.permutation(count), mode="wrap"),
        "language": "" if "code" in attempts else "python",
    }
    if not extras_of(attempts):
        invented |= {"hints": rng.permutation(count) % 4, "seconds": rng.uniform(5, 600, count)}
    attempts = attempts.assign(**{k: v for k, v in invented.items() if k not in attempts})
    needed = len(_LENGTHS) + 1
    names = [*dict.fromkeys([*students[:needed], *(f"s{number}" for number in range(needed))])]
    return AttemptPool(attempts, sorted(names[:needed]), pd.Timestamp("2024-01-08T09:00Z"), is_real)


def random_from(seed: int) -> np.random.Generator:
    check_seed(seed)
    return np.random.default_rng(seed)
