"""Item response theory's one-parameter model (Rasch, 1960), for students that it has not met."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, log_expit, softmax

from pktjax.errors import check_positive
from pktjax.estimators.attempt import Attempt
from pktjax.estimators.fitted import Chance, Fitted, State, check_sizes
from pktjax.estimators.interface import Estimator
from pktjax.estimators.regression import logistic_weights
from pktjax.features.building import Features, FeatureSettings
from pktjax.features.earlier import Earlier
from pktjax.features.planning import Fold

_NODES = np.linspace(-4, 4, 33)  # the abilities that a student may have, in standard deviations


@dataclasses.dataclass(frozen=True)
class IRT(Estimator):
    """logit = intercept + easiness[problem] + ability[student].

    The training students' abilities are fitted, and then dropped. A prediction averages over the
    abilities that the student's strictly earlier answers leave likely.

    Attributes:
        penalty: On the squared easiness.
        spread: The standard deviation of abilities before any answer.
        adapts: If false, every ability is 0, as for the test students of Gervet et al. (2020).
    """

    penalty: float = 1.0
    spread: float = 1.0
    adapts: bool = True
    is_random = False
    grid = {"penalty": (0.3, 1.0, 3.0), "spread": (0.5, 1.0)}  # noqa: RUF012

    def __post_init__(self) -> None:
        check_positive("The penalty", self.penalty)
        check_positive("The spread", self.spread)

    def fit(self, data: Features, fold: Fold, seed: int) -> "FittedIRT":
        table = data.table[fold.train]
        problem, problems = pd.factorize(table["problem"], sort=True)
        student = len(problems) + pd.factorize(table["student"])[0]
        # At this scale, the one penalty is a normal prior of that spread on the abilities.
        values = np.tile([1, self.spread * math.sqrt(self.penalty)], len(table))
        columns = np.stack([problem, student], axis=1, dtype=np.int32).ravel()
        design = sparse.csr_array((values, columns, 2 * np.arange(len(table) + 1, dtype="i4")))
        weights = logistic_weights(design, table["correct"].to_numpy(bool), self.penalty)
        return FittedIRT(self, pd.Index(problems), weights[: 1 + len(problems)])

    def load(self, entry: dict[str, Any], arrays: dict[str, Any]) -> "FittedIRT":
        check_sizes(weights=(1 + len(entry["problems"]), len(arrays["weights"])))
        return FittedIRT(self, pd.Index(entry["problems"]), arrays["weights"])


@dataclasses.dataclass
class FittedIRT(Fitted):
    """It is its own `Follower`, whose memory is each ability's log posterior, less a constant."""

    model: IRT
    problems: pd.Index
    weights: np.ndarray  # the intercept, then each problem's easiness

    reads_names = False

    def predict(self, data: Features) -> dict[str, np.ndarray]:
        table = data.table
        logit, unseen = self._logits(table["problem"])
        earlier, sign = Earlier(table), 2.0 * table["correct"].to_numpy() - 1
        # A running mean over the abilities, so that memory does not grow with their number.
        p_correct, log_total = np.zeros(len(table)), np.full(len(table), -np.inf)
        for ability, log_prior in zip(self._abilities, self.start(), strict=True):
            log_weight = log_prior + earlier.total(log_expit(sign * (logit + ability)))
            log_total = np.logaddexp(log_total, log_weight)
            p_correct += np.exp(log_weight - log_total) * (expit(logit + ability) - p_correct)
        return {"p_correct": p_correct, "unseen": unseen}

    def known(self) -> dict[str, Sequence[str]]:
        return {"problem": list(self.problems)}

    def state(self) -> State:
        return {"problems": list(self.problems)}, {"weights": self.weights}

    def follower(self, settings: FeatureSettings, knowledge_width: int | None) -> "FittedIRT":
        return self

    def start(self) -> np.ndarray:
        return -0.5 * (self._abilities / self.model.spread) ** 2

    def update(self, memory: np.ndarray, attempt: Attempt, is_tied: bool) -> np.ndarray:
        logit = self._logits([attempt.problem])[0] + self._abilities
        return memory + log_expit(logit if attempt.correct else -logit)

    def chances(self, memory: np.ndarray, questions: Sequence[Attempt]) -> list[Chance]:
        logit, unseen = self._logits([x.problem for x in questions])
        p_correct = expit(logit[:, None] + self._abilities) @ softmax(memory)
        return [*map(Chance, p_correct.tolist(), unseen.tolist())]

    @property
    def _abilities(self) -> np.ndarray:
        return self.model.spread * _NODES if self.model.adapts else np.zeros(1)

    def _logits(self, problems: Any) -> tuple[np.ndarray, np.ndarray]:
        """At ability 0, and true where the problem is unknown, and so of easiness 0."""
        place = self.problems.get_indexer(problems)
        return self.weights[0] + np.where(place < 0, 0, self.weights[1 + place]), place < 0
