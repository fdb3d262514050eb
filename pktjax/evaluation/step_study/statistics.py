"""The study's tables, each from predictions that have a column for every condition."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from pktjax.bkt import CONDITIONS
from pktjax.evaluation.bootstrap import Draws, holm, resample, stacked
from pktjax.evaluation.measures import METRICS, calibration, measure

PAIRS = (
    ("length_normalized", "terminal"),
    ("length_normalized", "sequential"),
    ("sequential", "terminal"),
)


def pooled_table(predictions: pd.DataFrame, draws: Draws) -> pd.DataFrame:
    rows, parts = [], draws.parts.set_index("predictor")
    for condition in CONDITIONS:
        figures = {metric: draws.interval(metric, condition) for metric in METRICS}
        rows.append(
            {
                "condition": condition,
                **{metric: x.estimate for metric, x in figures.items()},
                **{
                    f"{metric}_{end}": getattr(x, end)
                    for metric, x in figures.items()
                    for end in ("low", "high")
                },
                "calibration_error": parts["calibration_error"][condition],
                "mean_predicted": predictions[condition].mean(),
                "share_correct": predictions["correct"].mean(),
            }
        )
    return pd.DataFrame(rows)


def calibration_table(predictions: pd.DataFrame) -> pd.DataFrame:
    bins = calibration(stacked(predictions, CONDITIONS), ["predictor"])
    return bins.rename(columns={"predictor": "condition"})


def subset_table(key: str, subsets: Iterable[tuple[Any, pd.DataFrame]]) -> pd.DataFrame:
    """Each condition's metrics on each subset."""
    rows = []
    for name, part in subsets:
        rows += _rows(part, measure(stacked(part, CONDITIONS), ["predictor"]), **{key: name})
    return pd.DataFrame(rows)


def comparison_table(draws: Draws, folds: pd.DataFrame, left_out: pd.DataFrame) -> pd.DataFrame:
    """Each pair's difference: with its bootstrap interval, over folds, and less any one fold."""
    rows = []
    for metric in METRICS:
        by_fold, without = (
            x.pivot(index=x.columns[0], columns="condition", values=metric)
            for x in (folds, left_out)
        )
        for one, other in PAIRS:
            difference = draws.difference(metric, one, other)
            gaps, others = ((x[one] - x[other]).dropna() for x in (by_fold, without))
            rows.append(
                {
                    "metric": metric,
                    "condition": one,
                    "against": other,
                    "difference": difference.estimate,
                    "low": difference.low,
                    "high": difference.high,
                    "p_value": difference.p_value,
                    "p_holm": np.nan,
                    "folds": len(gaps),
                    "folds_higher": (gaps > 0).sum(),
                    "wilcoxon_p": wilcoxon(gaps[gaps != 0]).pvalue if gaps.any() else np.nan,
                    "least_without_a_fold": others.min(),
                    "most_without_a_fold": others.max(),
                }
            )
    table = pd.DataFrame(rows)
    return table.assign(p_holm=table.groupby("metric")["p_value"].transform(holm))


def sensitivity_table(
    cases: Iterable[tuple[str, str, pd.DataFrame]], replicates: int, seed: int
) -> pd.DataFrame:
    """For each (analysis, case, predictions): the metrics, and the AUC gained over `terminal`."""
    rows = []
    for analysis, case, part in cases:
        if len(part):
            draws = resample(part, CONDITIONS, replicates, seed)
            for row in _rows(part, draws.parts, analysis=analysis, case=case):
                gain = draws.difference("auc", row["condition"], "terminal")
                rows.append(
                    row | dict(zip(("auc_gain", "gain_low", "gain_high"), gain, strict=False))
                )
    return pd.DataFrame(rows)


def _rows(predictions: pd.DataFrame, measured: pd.DataFrame, **keys: Any) -> list[dict[str, Any]]:
    sizes = {"episodes": len(predictions), "learners": predictions["student"].nunique()}
    figures = measured.set_index("predictor").reindex(index=CONDITIONS, columns=METRICS)
    return [{**keys, "condition": x, **sizes, **dict(figures.loc[x])} for x in CONDITIONS]
