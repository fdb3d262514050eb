"""The paired bootstrap over students. docs/statistics.md gives the method and its coverage.

A student's answers are not independent, so whole students are resampled, the same ones for every
predictor. Each answer keeps its placement, so a resample is one product with each student's sums,
and nothing is ranked again.
"""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtr, stdtrit

from pktjax.evaluation.measures import METRICS, PerAnswer, per_answer, summarise

REPLICATES, SEED = 2000, 42
ALPHA = 0.05
FEWEST_STUDENTS = 10  # for an interval
_CELLS_AT_ONCE = 2**20  # of a working array
_ROUNDING = 1e-12


class Interval(NamedTuple):
    """A figure, its 95% interval, and the two-sided p-value of its being 0."""

    estimate: float
    low: float
    high: float
    p_value: float


@dataclasses.dataclass(frozen=True)
class Draws:
    """`draws[metric]` is [1 + replicates, predictors]. Row 0 is for the students as they are."""

    tables: dict[str, pd.DataFrame]
    freedom: dict[str, dict[Hashable, float]]  # the degrees of it, by metric and predictor
    parts: pd.DataFrame  # `measure` of everything that was averaged

    def __getitem__(self, metric: str) -> pd.DataFrame:
        return self.tables[metric]

    def interval(self, metric: str, predictor: Hashable) -> Interval:
        found = _interval(self[metric][predictor].to_numpy(), self.freedom[metric][predictor])
        low, high = np.clip([found.low, found.high], 0, np.inf if metric == "log_loss" else 1)
        return found._replace(low=low, high=high)

    def figures(self, predictor: Hashable) -> dict[str, float]:
        """Each metric, and then the ends of each one's interval, as in `auc_low`."""
        found = {metric: self.interval(metric, predictor) for metric in METRICS}
        ends = {f"{k}_{end}": getattr(x, end) for k, x in found.items() for end in ("low", "high")}
        return {metric: x.estimate for metric, x in found.items()} | ends

    def difference(self, metric: str, one: Hashable, other: Hashable) -> Interval:
        table, freedom = self[metric], self.freedom[metric]
        gaps = table[one].to_numpy() - table[other].to_numpy()
        gaps[np.abs(gaps) < _ROUNDING] = 0
        return _interval(gaps, np.minimum(freedom[one], freedom[other]))


def resample(
    predictions: pd.DataFrame,
    columns: Sequence[str],
    replicates: int = REPLICATES,
    seed: int = SEED,
) -> Draws:
    """For a table with `student`, `correct`, and one predictor's probabilities in each column."""
    return resample_means(stacked(predictions, columns), "predictor", (), replicates, seed)


def stacked(predictions: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """The columns one below the other as `p_correct`, with their names in `predictor`."""
    own = predictions[["student", "correct"]]
    return pd.concat(own.assign(predictor=x, p_correct=predictions[x]) for x in columns)


def resample_means(
    predictions: pd.DataFrame,
    by: str,
    over: Sequence[str] = (),
    replicates: int = REPLICATES,
    seed: int = SEED,
) -> Draws:
    """Resamples each predictor's mean metrics. An AUC over one class is left out of a mean.

    Args:
        predictions: Has `student`, `correct`, `p_correct` and the columns named here.
        by: The column that names the predictor.
        over: With ["assignment", "fold"], the mean over assignments of the mean over their folds.
    """
    answers, keys = per_answer(predictions, [by, *over])
    parts = summarise(answers, keys, predictions["p_correct"])
    student, students = pd.factorize(predictions["student"], sort=True)
    sums = _Sums.of(answers, parts, student, len(students))
    predictors = list(keys[by].unique())
    of_auc, of_loss = (_averaging(keys, parts[x].notna().to_numpy()) for x in ("auc", "brier"))
    averages = {x: of_auc if x == "auc" else of_loss for x in METRICS}

    estimates = {x: parts[x].to_numpy()[:, None] for x in METRICS}
    means = {x: [averages[x] @ estimates[x]] for x in METRICS}
    for counts in _counts(len(students), replicates, seed, len(parts)):
        for metric, values in sums.metrics(counts, estimates).items():
            means[metric].append(averages[metric] @ values)

    tables, freedom = {}, {}
    for_auc, for_loss = sums.auc_freedom(of_auc), sums.loss_freedom(of_loss)
    for metric, average in averages.items():
        values = np.where(average.sum(axis=1)[:, None] > 0, np.hstack(means[metric]), np.nan)
        tables[metric] = pd.DataFrame(values.T, columns=predictors)
        freedom[metric] = dict(
            zip(predictors, for_auc if metric == "auc" else for_loss, strict=True)
        )
    return Draws(tables, freedom, parts)


def holm(p_values: pd.Series) -> pd.Series:
    """Holm's (1979) adjusted p-values. A missing one is no test, and is not counted."""
    rising = p_values.dropna().sort_values()
    return (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)


class _Sums(NamedTuple):
    """[parts, students] each: counts of answers, and sums of their values less the part's mean."""

    right: sparse.csr_array
    wrong: sparse.csr_array
    right_placement: sparse.csr_array
    wrong_placement: sparse.csr_array
    averaged: dict[str, sparse.csr_array]  # by metric

    @classmethod
    def of(cls, x: PerAnswer, parts: pd.DataFrame, student: np.ndarray, students: int) -> "_Sums":
        pair, pairs = pd.factorize(x.group * students + student)
        part, who = np.divmod(pairs, students)
        right, wrong = np.bincount(pair, x.correct), np.bincount(pair, ~x.correct)

        def spread(sums: np.ndarray) -> sparse.csr_array:
            return sparse.csr_array((sums, (part, who)), (len(parts), students))

        def centred(values: np.ndarray, metric: str, size: np.ndarray) -> sparse.csr_array:
            """A student pulls the mean toward their own, by their share of it, so what is left is
            widened (Bell and McCaffrey, 2002). A student who is all of it shows no variance."""
            rest = 1 - size / np.maximum(np.bincount(part, size), 1)[part]
            left = np.bincount(pair, values) - size * parts[metric].to_numpy()[part]
            return spread(left / np.sqrt(np.where(rest > 0, rest, np.nan)))

        return cls(
            spread(right),
            spread(wrong),
            centred(x.placement * x.correct, "auc", right),
            centred(x.placement * ~x.correct, "auc", wrong),
            {name: centred(values, name, right + wrong) for name, values in x.averaged().items()},
        )

    def auc_freedom(self, average: sparse.csr_array) -> np.ndarray:
        """[predictors] The degrees of freedom, which a few long histories bring far down."""
        right, wrong = (average @ _shares(x) for x in (self.right, self.wrong))
        return _if_enough(right + wrong, np.minimum(_worth(right), _worth(wrong)) - 1)

    def loss_freedom(self, average: sparse.csr_array) -> np.ndarray:
        """A student's losses move together, so their variance goes by the squared share."""
        shares = average @ _shares(self.right + self.wrong)
        return _if_enough(shares, _worth(_shares(shares.power(2))))

    def metrics(
        self, counts: np.ndarray, estimates: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """[parts, R] for [students, R] numbers of times that each is drawn."""
        right, wrong, of_right, of_wrong = (x @ counts for x in self[:4])
        # A resample that misses all of a part's students leaves that part's figure as it is.
        both, right, wrong = (np.maximum(x, 1) for x in (right + wrong, right, wrong))
        moves = {metric: x @ counts / both for metric, x in self.averaged.items()}
        moves["auc"] = of_right / right + of_wrong / wrong
        drawn = {metric: estimates[metric] + x for metric, x in moves.items()}
        return drawn | {"rmse": np.sqrt(drawn["brier"].clip(min=0))}


def _interval(draws: np.ndarray, freedom: float) -> Interval:
    """Student's t on the resamples' spread. Percentiles are too narrow for a few dozen students,
    and their p-values too coarse for Holm's correction of dozens of pairs."""
    estimate, spread = draws[0], draws[1:].std(ddof=1) if len(draws) > 2 else np.nan
    if not (freedom > 0 and spread >= 0):
        return Interval(estimate, np.nan, np.nan, np.nan)
    margin = stdtrit(freedom, 1 - ALPHA / 2) * spread
    p_value = 2 * stdtr(freedom, -abs(estimate) / max(spread, _ROUNDING))
    return Interval(estimate, estimate - margin, estimate + margin, p_value)


def _if_enough(shares: sparse.csr_array, freedom: np.ndarray) -> np.ndarray:
    return np.where((shares > 0).sum(axis=1) >= FEWEST_STUDENTS, freedom, np.nan)


def _shares(sizes: sparse.csr_array) -> sparse.csr_array:
    totals = np.maximum(sizes.sum(axis=1), _ROUNDING).repeat(np.diff(sizes.indptr))
    return sparse.csr_array((sizes.data / totals, sizes.indices, sizes.indptr), sizes.shape)


def _worth(shares: sparse.csr_array) -> np.ndarray:
    """Kish's effective number: how many students with equal shares would say as much."""
    squares = shares.power(2).sum(axis=1)
    return 1 / np.where(squares > 0, squares, np.nan)


def _averaging(keys: pd.DataFrame, used: np.ndarray) -> sparse.csr_array:
    """[predictors, parts] weights. At each level of `keys`, the values in use count equally."""
    predictor, *levels = (pd.factorize(values)[0] for _, values in keys.items())
    parent, weight = predictor[used], np.ones(used.sum())
    for level in levels:
        children, child = np.unique(parent * len(keys) + level[used], return_inverse=True)
        parent, weight = child, weight / np.bincount(children // len(keys))[parent]
    shape = predictor.max(initial=-1) + 1, len(keys)
    return sparse.csr_array((weight, (predictor[used], np.flatnonzero(used))), shape)


def _counts(students: int, replicates: int, seed: int, parts: int) -> Iterator[np.ndarray]:
    """[students, some replicates] How often each is drawn, with replacement."""
    rng, at_once = np.random.default_rng(seed), max(8, _CELLS_AT_ONCE // max(students, parts, 1))
    for start in range(0, replicates, at_once):
        size = min(at_once, replicates - start)
        drawn = rng.integers(max(students, 1), size=(size, students))
        cells = drawn * size + np.arange(size)[:, None]
        yield np.bincount(cells.ravel(), minlength=drawn.size).reshape(students, size) * 1.0
