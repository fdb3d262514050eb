"""With answers drawn by a fair coin, no pipeline can beat an AUC of 0.5, or fall below it.

The test bets on each answer, by its prediction's rank among those of the flip before. Where a
prediction reads only training students and earlier attempts, every bet is fair, however much
predictions depend on each other. So the chance of multiplying the stake by `1 / FALSE_ALARM` is at
most `FALSE_ALARM`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pktjax.auditing.pipeline.course import with_answers
from pktjax.evaluation.bootstrap import resample

FALSE_ALARM = 1e-4
FLIPS = 3
_SHARES = np.outer([1, -1], 0.9 / 2.0 ** np.arange(7)).ravel()  # of the stake; plain to faint leaks


class CoinFlip(NamedTuple):
    auc: float  # the mean over the flips
    predictions: int
    passed: bool
    table: pd.DataFrame  # the last flip's


def flipped(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return with_answers(table, np.ones(len(table), bool), rng.random(len(table)) < 0.5, rng)


def flip_coins(
    pipeline: Callable[[pd.DataFrame], pd.Series],
    table: pd.DataFrame,
    earlier: pd.Series,
    rng: np.random.Generator,
) -> CoinFlip:
    """`earlier` holds the predictions for another flip."""
    aucs, gains = [], []
    for _ in range(FLIPS):
        noise = flipped(table, rng)
        predictions, ranked = pipeline(noise), np.sort(earlier)
        scored = noise.loc[predictions.index, ["student", "correct"]].assign(p=predictions)
        aucs.append(resample(scored, ["p"], replicates=0)["auc"].iloc[0, 0])
        rank = sum(np.searchsorted(ranked, predictions, side) for side in ("left", "right"))
        gains.append((rank / len(ranked) - 1) * (2 * scored["correct"].to_numpy() - 1))
        earlier = predictions
    gain = np.concatenate(gains)
    stake = logsumexp(np.log1p(np.outer(_SHARES, gain)).sum(axis=1), b=1 / len(_SHARES))
    return CoinFlip(pd.Series(aucs).mean(), len(gain), bool(stake < -np.log(FALSE_ALARM)), noise)
