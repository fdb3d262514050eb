"""The baselines that a network has to beat. With `s` and `f` the earlier successes and failures:

item-mean   logit = d[problem]
pfa         logit = sum over skills k of  b[k] + g[k] s_k + r[k] f_k
best-lr     both, with log(1 + count), and with such counts on the problem and over all problems
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

from pktjax.errors import InputError
from pktjax.estimators.attempt import Attempt
from pktjax.estimators.interface import (
    Chance,
    Estimator,
    Fitted,
    State,
    check_sizes,
    smoothed_share,
)
from pktjax.features.building import Features, FeatureSettings
from pktjax.features.earlier import Earlier
from pktjax.features.planning import Fold
from pktjax.features.windows import windows_of
from pktjax.reading.merging import skills_in

PENALTIES = (0.1, 1.0, 10.0, 100.0)
_OVERALL = ("all", "")
Tally = dict[tuple[str, str], tuple[int, int]]  # right and wrong, by kind and name


class _Counts(NamedTuple):
    """`N` attempts, which have `M` skills between them. Each pair is right, then wrong."""

    problem: np.ndarray  # [N] a place in the known problems, or -1
    overall: np.ndarray  # [N, 2]
    on_problem: np.ndarray  # [N, 2]
    attempt: np.ndarray  # [M]
    skill: np.ndarray  # [M] a place in the known skills, or -1
    on_skill: np.ndarray  # [M, 2]


class _Baseline(Estimator):
    is_random = False
    weighs: ClassVar[tuple[str, ...]]  # "problem" and "skill"

    def fit(self, data: Features, fold: Fold, seed: int) -> "Regression":
        table = data.table[fold.train]
        problems = table["problem"].unique() if "problem" in self.weighs else ()
        cells = table["skill"].unique() if "skill" in self.weighs else ()
        skills = {skill for cell in cells for skill in skills_in(cell)}
        fitted = Regression(self, pd.Index(sorted(problems)), pd.Index(sorted(skills)), np.empty(0))
        counts, scored = fitted.count(table, data.settings.context)
        fitted.weights = self._weights(fitted, counts, scored, table["correct"].to_numpy(bool))
        return fitted

    def load(self, entry: dict[str, Any], arrays: dict[str, Any]) -> "Regression":
        problems, skills = pd.Index(entry["problems"]), pd.Index(entry["skills"])
        size = 1 + len(problems) + 3 * len(skills) + 4 * isinstance(self, BestLR)
        check_sizes(weights=(size, len(arrays["weights"])))
        return Regression(self, problems, skills, arrays["weights"])

    def _weights(
        self, blank: "Regression", counts: _Counts, scored: np.ndarray, correct: np.ndarray
    ) -> np.ndarray:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class ItemMean(_Baseline):
    """Each problem's share correct among the training students. It reads no history."""

    weighs = ("problem",)

    def _weights(
        self, blank: "Regression", counts: _Counts, scored: np.ndarray, correct: np.ndarray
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
        if not 0 < self.penalty < math.inf:
            raise InputError(f"The penalty must be a number above 0, not {self.penalty}.")

    def _weights(
        self, blank: "Regression", counts: _Counts, scored: np.ndarray, correct: np.ndarray
    ) -> np.ndarray:
        row, column, value = blank.entries(counts)
        design = sparse.csr_array((value, (row.astype(np.int32), column.astype(np.int32))))[scored]
        design.eliminate_zeros()
        if correct.all() or not correct.any():
            return np.append(logit(smoothed_share(correct)), np.zeros(design.shape[1]))
        from sklearn.linear_model import LogisticRegression  # a second that `predict` need not wait

        # PFA has few weights, and raw counts on which a first-order method would crawl.
        is_small = blank.problems.empty and len(blank.skills) <= 500
        found = LogisticRegression(solver="newton-cholesky" if is_small else "newton-cg", tol=1e-6)
        # scikit-learn 1.10, which needs Python 3.12, replaces C with its inverse.
        strength = {"alpha": self.penalty} if hasattr(found, "alpha") else {"C": 1 / self.penalty}
        found.set_params(**strength).fit(design, correct)
        return np.append(found.intercept_, found.coef_)


class BestLR(PFA):
    """The best logistic regression of Gervet et al. (2020)."""

    weighs = ("problem", "skill")


@dataclasses.dataclass
class Regression(Fitted):
    """It is its own `Follower`, whose memory is a `Tally`."""

    model: _Baseline
    problems: pd.Index  # those with a weight
    skills: pd.Index
    weights: np.ndarray  # the intercept, then in the order of `_terms`

    def predict(self, data: Features) -> dict[str, np.ndarray]:
        counts, scored = self.count(data.table, data.settings.context)
        return {name: x[scored] for name, x in zip(Chance._fields, self._of(counts), strict=True)}

    def known(self) -> dict[str, Sequence[str]]:
        names = {"problem": list(self.problems), "skill": list(self.skills)}
        return {column: names[column] for column in self.model.weighs}

    def state(self) -> State:
        names = {"problems": list(self.problems), "skills": list(self.skills)}
        return names | {"settings": self.model.hyperparameters()}, {"weights": self.weights}

    def follower(self, settings: FeatureSettings, knowledge_width: int | None) -> "Regression":
        return self

    def start(self) -> Tally:
        return {}

    def update(self, memory: Tally, attempt: Attempt, is_tied: bool) -> Tally:
        tally, on_skills = dict(memory), (("skill", x) for x in attempt.skills)
        for key in (_OVERALL, ("problem", attempt.problem), *on_skills):
            right, wrong = tally.get(key, (0, 0))
            tally[key] = right + attempt.correct, wrong + (not attempt.correct)
        return tally

    def chances(self, memory: Tally, questions: Sequence[Attempt]) -> list[Chance]:
        problems = [("problem", x.problem) for x in questions]
        skills = [("skill", name) for x in questions for name in x.skills]
        counts = _Counts(
            problem=np.array([self._places.get(x, -1) for x in problems]),
            overall=np.array([memory.get(_OVERALL, (0, 0))] * len(questions)),
            on_problem=np.array([memory.get(x, (0, 0)) for x in problems]),
            attempt=np.repeat(np.arange(len(questions)), [len(x.skills) for x in questions]),
            skill=np.array([self._places.get(x, -1) for x in skills]),
            on_skill=np.array([memory.get(x, (0, 0)) for x in skills]),
        )
        return [*map(Chance, *(x.tolist() for x in self._of(counts)))]

    def count(self, table: pd.DataFrame, context: int | None) -> tuple[_Counts, np.ndarray]:
        """The counts of every row of every window, and which of those rows are scored."""
        table, history, scored = windows_of(table, context)
        overall, problem, skill = (Earlier(table, x, history) for x in (None, "problem", "skill"))
        back = np.empty_like(problem.attempt)
        back[problem.attempt] = overall.attempt
        return _Counts(
            problem=self.problems.get_indexer(problem.names)[problem.group[back]],
            overall=overall.answers(table["correct"]),
            on_problem=problem.answers(table["correct"])[back],
            attempt=skill.attempt,
            skill=self.skills.get_indexer(skill.names)[skill.group],
            on_skill=skill.answers(table["correct"]),
        ), scored

    def entries(self, counts: _Counts) -> tuple[np.ndarray, ...]:
        """The design matrix's rows, columns and values."""
        entries, start = [], 0
        for row, place, size, value in self._terms(counts):
            known = place >= 0
            entries.append((row[known], start + place[known], value[known]))
            start += size
        return tuple(map(np.concatenate, zip(*entries, strict=True)))

    def _terms(self, counts: _Counts) -> Iterator[tuple[np.ndarray, np.ndarray, int, np.ndarray]]:
        """For each group of weights: the rows, each one's place in it, its size, and the values."""
        rows, is_best = np.arange(len(counts.problem)), isinstance(self.model, BestLR)
        yield rows, counts.problem, len(self.problems), np.ones(len(rows))
        on_skill = np.log1p(counts.on_skill) if is_best else counts.on_skill
        for value in (np.ones(len(on_skill)), *on_skill.T):
            yield counts.attempt, counts.skill, len(self.skills), value
        if is_best:
            for count in (*counts.on_problem.T, *counts.overall.T):
                yield rows, np.zeros_like(rows), 1, np.log1p(count)

    def _of(self, counts: _Counts) -> tuple[np.ndarray, np.ndarray]:
        """[N] Probabilities, and true where an unknown problem or skill added nothing to one."""
        row, column, value = self.entries(counts)
        terms = np.bincount(row, self.weights[1:][column] * value, len(counts.problem))
        unseen = np.bincount(counts.attempt, counts.skill < 0) * len(self.skills) > 0
        unseen |= (counts.problem < 0) & (len(self.problems) > 0)
        return expit(self.weights[0] + terms), unseen

    @cached_property
    def _places(self) -> dict[tuple[str, str], int]:
        """An index's own look-up is too slow for one attempt."""
        return {(kind, x): k for kind, own in self.known().items() for k, x in enumerate(own)}
