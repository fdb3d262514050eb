"""The metrics, for many groups of predictions at once. Each is a mean of a value per answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.sorting import changes, sort_order

METRICS = ("auc", "log_loss", "rmse", "brier", "accuracy", "mae")
BINS = 10
_LEAST_PROBABILITY = 1e-7  # float32 rounds anything nearer to 1 to certainty


class PerAnswer(NamedTuple):
    """[N] each, for N predictions."""

    group: np.ndarray
    correct: np.ndarray
    # Among its group's answers of the other class, the share that it is ranked rightly against
    # (DeLong et al., 1988). The mean over either class is the AUC.
    placement: np.ndarray
    log_loss: np.ndarray
    error: np.ndarray
    is_hit: np.ndarray  # a probability from 0.5 up predicts a right answer

    def averaged(self) -> dict[str, np.ndarray]:
        """The values of each metric that is their plain mean."""
        errors = {"brier": self.error**2, "mae": np.abs(self.error)}
        return {"log_loss": self.log_loss, **errors, "accuracy": self.is_hit}


def per_answer(predictions: pd.DataFrame, by: Sequence[str]) -> tuple[PerAnswer, pd.DataFrame]:
    """Also returns each group's keys, in order of appearance."""
    group = np.zeros(len(predictions), np.int64)
    for key in by:
        codes, values = pd.factorize(predictions[key], use_na_sentinel=False)
        group = pd.factorize(group * len(values) + codes)[0]
    starts = changes(np.maximum.accumulate(group))
    correct, p = predictions["correct"].to_numpy(bool), predictions["p_correct"].to_numpy(float)
    loss = -np.log(np.where(correct, p, 1 - p).clip(_LEAST_PROBABILITY, 1))
    is_hit = np.where(np.isnan(p), np.nan, (p >= 0.5) == correct)
    answers = PerAnswer(group, correct, _placements(group, correct, p), loss, p - correct, is_hit)
    return answers, predictions[list(by)].iloc[starts].reset_index(drop=True)


def measure(predictions: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each group: its keys, `attempts`, `share_correct`, `METRICS` and calibration error.

    An AUC over one class is NaN.

    Args:
        predictions: Has `correct`, `p_correct` and the columns `by`.
    """
    return summarise(*per_answer(predictions, by), predictions["p_correct"])


def summarise(answers: PerAnswer, keys: pd.DataFrame, p_correct: pd.Series) -> pd.DataFrame:
    def total(values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(answers.group, values, len(keys))

    size, right = total(), total(answers.correct)
    bins = answers.group * BINS + _bin_of(p_correct)
    gaps = np.bincount(bins, answers.error, len(keys) * BINS).reshape(-1, BINS)
    won = total(answers.placement * answers.correct)
    means = {metric: total(values) / size for metric, values in answers.averaged().items()}
    figures = {
        "attempts": size,
        "share_correct": right / size,
        "auc": won / np.where((right > 0) & (right < size), right, np.nan),
        **means,
        "rmse": means["brier"] ** 0.5,
        "calibration_error": np.abs(gaps).sum(axis=1) / size,
    }
    return pd.concat([keys, pd.DataFrame(figures)], axis=1)


def calibration(predictions: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """A row for each group and each tenth of probability that holds any of its predictions."""
    binned = predictions.assign(bin_from=_bin_of(predictions["p_correct"]) / BINS)
    groups = binned.groupby([*by, "bin_from"])
    columns = {"predicted": ("p_correct", "mean"), "observed": ("correct", "mean")}
    return groups.agg(**columns, count=("correct", "size")).reset_index()


def _bin_of(p_correct: pd.Series) -> np.ndarray:
    return np.nan_to_num(p_correct.to_numpy(float) * BINS).clip(0, BINS - 1).astype(int)


def _placements(group: np.ndarray, correct: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Ties count as half."""
    order = np.argsort(p)
    order = order[sort_order(group[order])]
    group, correct, p = group[order], correct[order], p[order]
    opens = changes(group, p)
    tie, group_of_tie = np.cumsum(opens) - 1, group[opens]

    def share_below(chosen: np.ndarray) -> np.ndarray:
        in_tie = np.bincount(tie, chosen)
        in_group = np.bincount(group_of_tie, in_tie)
        below = np.cumsum(in_tie) - in_tie / 2 - (np.cumsum(in_group) - in_group)[group_of_tie]
        return (below / np.maximum(in_group, 1)[group_of_tie])[tie]

    placements = np.empty(len(p))
    placements[order] = np.where(correct, share_below(~correct), 1 - share_below(correct))
    placements[order[np.isnan(p)]] = np.nan
    return placements
