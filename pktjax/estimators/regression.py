"""The baselines that a network has to beat. With `s` and `f` the earlier successes and failures:

item-mean   logit = d[problem]
pfa         logit = sum over skills k of  b[k] + g[k] s_k + r[k] f_k
best-lr     both, with log(1 + count), and with such counts on the problem and over all problems
das3h       best-lr, with every count also in four windows
"""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

from pktjax.errors import check_positive
from pktjax.estimators.attempt import Attempt
from pktjax.estimators.counting import WINDOWS, Counts, Key, Tally, count_table
from pktjax.estimators.fitted import Chance, Fitted, State, check_sizes, smoothed_share
from pktjax.estimators.interface import Estimator
from pktjax.features.building import Features, FeatureSettings
from pktjax.features.planning import Fold
from pktjax.features.windows import windows_of
from pktjax.reading.merging import skills_in

PENALTIES = (0.1, 1.0, 10.0, 100.0)


def logistic_weights(
    design: Any, correct: np.ndarray, penalty: float, solver: str = "newton-cg"
) -> np.ndarray:
    """The intercept, then a weight for each column of the [N, D] `design`."""
    if correct.all() or not correct.any():
        return np.append(logit(smoothed_share(correct)), np.zeros(design.shape[1]))
    from sklearn.linear_model import LogisticRegression  # a second that `predict` need not wait

    found = LogisticRegression(solver=solver, tol=1e-6)
    # scikit-learn 1.10, which needs Python 3.12, replaces C with its inverse.
    strength = {"alpha": penalty} if hasattr(found, "alpha") else {"C": 1 / penalty}
    found.set_params(**strength).fit(design, correct)
    return np.append(found.intercept_, found.coef_)


class _Baseline(Estimator):
    is_random = False
    weighs: ClassVar[tuple[str, ...]]  # "problem" and "skill"

    def fit(self, data: Features, fold: Fold, seed: int) -> "Regression":
        table = data.table[fold.train]
        problems = table["problem"].unique() if "problem" in self.weighs else ()
        cells = table["skill"].unique() if "skill" in self.weighs else ()
        skills = {skill for cell in cells for skill in skills_in(cell)}
        clock = ("time" if "time" in table else "steps") if isinstance(self, DAS3H) else None
        fitted = Regression(self, pd.Index(sorted(problems)), pd.Index(sorted(skills)), clock)
        counts, scored = fitted.count(table, data.settings.context)
        fitted.weights = self._weights(fitted, counts, scored, table["correct"].to_numpy(bool))
        return fitted

    def load(self, entry: dict[str, Any], arrays: dict[str, Any]) -> "Regression":
        names = pd.Index(entry["problems"]), pd.Index(entry["skills"])
        fitted = Regression(self, *names, entry.get("clock"), arrays["weights"])
        check_sizes(weights=(1 + fitted.width, len(fitted.weights)))
        return fitted

    def _weights(
        self, blank: "Regression", counts: Counts, scored: np.ndarray, correct: np.ndarray
    ) -> np.ndarray:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class ItemMean(_Baseline):
    """Each problem's share correct among the training students. It reads no history."""

    weighs = ("problem",)

    def _weights(
        self, blank: "Regression", counts: Counts, scored: np.ndarray, correct: np.ndarray
    ) -> np.ndarray:
        overall = smoothed_share(correct)
        right, tries = (np.bincount(counts.problem[scored], x) for x in (correct, None))
        return np.append(logit(overall), logit((right + overall) / (tries + 1)) - logit(overall))


@dataclasses.dataclass(frozen=True)
class PFA(_Baseline):
    """Performance factors analysis (Pavlik, Cen and Koedinger, 2009)."""

    penalty: float = 1.0  # on squared weights: 1 / scikit-learn's C
    weighs: ClassVar[tuple[str, ...]] = ("skill",)
    grid = {"penalty": PENALTIES}  # noqa: RUF012

    def __post_init__(self) -> None:
        check_positive("The penalty", self.penalty)

    def _weights(
        self, blank: "Regression", counts: Counts, scored: np.ndarray, correct: np.ndarray
    ) -> np.ndarray:
        row, column, value = blank.entries(counts)
        design = sparse.csr_array((value, (row, column)), (len(scored), blank.width))[scored]
        # PFA has few weights, and raw counts on which a first-order method would crawl.
        is_small = blank.problems.empty and len(blank.skills) <= 500
        solver = "newton-cholesky" if is_small else "newton-cg"
        return logistic_weights(design, correct, self.penalty, solver)


class BestLR(PFA):
    """The best logistic regression of Gervet et al. (2020)."""

    weighs = ("problem", "skill")


class DAS3H(BestLR):
    """Choffin et al. (2019), with `counting.WINDOWS`, and overall counts in place of an ability."""


@dataclasses.dataclass
class Regression(Fitted):
    """It is its own `Follower`, whose memory is a `Tally`."""

    model: _Baseline
    problems: pd.Index  # those with a weight
    skills: pd.Index
    clock: str | None  # what measures its windows, if it has any
    # The intercept, then in the order of `_terms`.
    weights: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0))

    reads_names = False

    @property
    def width(self) -> int:
        """The columns of the design matrix."""
        counts = 2 * (1 + len(WINDOWS[self.clock]))
        shared = 2 * counts * isinstance(self.model, BestLR)
        return len(self.problems) + (1 + counts) * len(self.skills) + shared

    def predict(self, data: Features) -> dict[str, np.ndarray]:
        counts, scored = self.count(data.table, data.settings.context)
        return {name: x[scored] for name, x in zip(Chance._fields, self._of(counts), strict=True)}

    def known(self) -> dict[str, Sequence[str]]:
        names = {"problem": list(self.problems), "skill": list(self.skills)}
        return {column: names[column] for column in self.model.weighs}

    def state(self) -> State:
        names = {"problems": list(self.problems), "skills": list(self.skills), "clock": self.clock}
        return names, {"weights": self.weights}

    def follower(self, settings: FeatureSettings, knowledge_width: int | None) -> "Regression":
        return self

    def start(self) -> Tally:
        return Tally(self.clock, {})

    def update(self, memory: Tally, attempt: Attempt, is_tied: bool) -> Tally:
        return memory.after(attempt, is_tied)

    def chances(self, memory: Tally, questions: Sequence[Attempt]) -> list[Chance]:
        counts = memory.counts(questions, self._places)
        return [*map(Chance, *(x.tolist() for x in self._of(counts)))]

    def count(self, table: pd.DataFrame, context: int | None) -> tuple[Counts, np.ndarray]:
        """The counts of every row of every window of context, and which of those are scored."""
        table, history, scored = windows_of(table, context)
        return count_table(table, history, self.problems, self.skills, self.clock), scored

    def entries(self, counts: Counts) -> tuple[np.ndarray, ...]:
        """The rows, columns and values where the design matrix is not 0."""
        entries, start = [], 0
        for row, place, size, value in self._terms(counts):
            kept = (place >= 0) & (value != 0)
            entries.append((np.int32(row[kept]), np.int32(start + place[kept]), value[kept]))
            start += size
        return tuple(map(np.concatenate, zip(*entries, strict=True)))

    def _terms(self, counts: Counts) -> Iterator[tuple[np.ndarray, np.ndarray, int, np.ndarray]]:
        """For each group of weights: the rows, each one's place in it, its size, and the values."""
        rows, is_best = np.arange(len(counts.problem)), isinstance(self.model, BestLR)
        yield rows, counts.problem, len(self.problems), np.ones(len(rows))
        on_skill = np.log1p(counts.on_skill) if is_best else counts.on_skill
        for value in (np.ones(len(on_skill)), *on_skill.T):
            yield counts.attempt, counts.skill, len(self.skills), value
        if is_best:
            for count in (*counts.on_problem.T, *counts.overall.T):
                yield rows, np.zeros_like(rows), 1, np.log1p(count)

    def _of(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        """[N] Probabilities, and true where an unknown problem or skill added nothing to one."""
        row, column, value = self.entries(counts)
        terms = np.bincount(row, self.weights[1:][column] * value, len(counts.problem))
        unseen = np.bincount(counts.attempt, counts.skill < 0) * len(self.skills) > 0
        unseen |= (counts.problem < 0) & (len(self.problems) > 0)
        return expit(self.weights[0] + terms), unseen

    @cached_property
    def _places(self) -> dict[Key, int]:
        """An index's own look-up is too slow for one attempt."""
        return {(kind, x): k for kind, own in self.known().items() for k, x in enumerate(own)}
