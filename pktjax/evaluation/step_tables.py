"""The step study's tables: each condition's scores, their sensitivity, and how the fits went."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from pktjax.bkt import CONDITIONS
from pktjax.estimators.bkt import SkillModel
from pktjax.evaluation.bootstrap import Draws, holm, resample, stacked
from pktjax.evaluation.measures import METRICS, calibration, measure

PAIRS = (
    ("length_normalized", "terminal"),
    ("length_normalized", "sequential"),
    ("sequential", "terminal"),
)

_CHAINS = {"1 step": 1, "2 steps": 2, "3 steps": 3, "4 steps": 4, "5 or more steps": np.inf}
_LEAST_LEARNERS = (50, 100, 250, 500, 1000)
_FITTED = ("prior", "learn", "guess", "slip")


def pooled_table(predictions: pd.DataFrame, draws: Draws) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "condition": condition,
            **draws.figures(condition),
            "calibration_error": draws.parts.set_index("predictor")["calibration_error"][condition],
            "mean_predicted": predictions[condition].mean(),
            "share_correct": predictions["correct"].mean(),
        }
        for condition in CONDITIONS
    )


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


def with_fits(predictions: pd.DataFrame, parameters: pd.DataFrame) -> pd.DataFrame:
    """Each episode beside the fit that predicted it. An unseen skill has none."""
    fits = parameters[["fold", "skill", "students", "at_bound", "identified", "converged"]]
    return predictions.merge(fits, "left", ["fold", "skill"])


def subsets(episodes: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """(analysis, case, rows) for the result of `with_fits`."""
    chain = pd.cut(episodes["steps"], [0, *_CHAINS.values()], labels=list(_CHAINS))
    for name in _CHAINS:
        yield "chain length", name, episodes[chain == name]
    yield "chain length", "2 or more steps", episodes[episodes["steps"] > 1]
    for least in _LEAST_LEARNERS:
        case = f"at least {least} training learners"
        yield "training support", case, episodes[episodes["students"] >= least]
    at_bound = episodes["at_bound"].fillna("")
    yield "boundary", "no parameter at a bound", episodes[episodes["at_bound"] == ""]
    yield "boundary", "a parameter at a bound", episodes[at_bound != ""]
    yield "boundary", "guess or slip at a bound", episodes[at_bound.str.contains("guess|slip")]
    sound = episodes["converged"].eq(True) & episodes["identified"].eq(True)
    yield "convergence", "converged and identified", episodes[sound]
    if episodes["assignment"].nunique() > 1:
        for assignment, part in episodes.groupby("assignment"):
            yield "assignment", str(assignment), part


def boundary_table(parameters: pd.DataFrame, episodes: pd.DataFrame) -> pd.DataFrame:
    """How many fits, and how many episodes' fits, have each parameter at a bound."""
    return pd.DataFrame(
        {
            "parameter": name,
            "fits": len(parameters),
            "fits_at_bound": parameters["at_bound"].str.contains(name).sum(),
            "episodes": len(episodes),
            "episodes_at_bound": episodes["at_bound"].str.contains(name, na=False).sum(),
        }
        for name in _FITTED
    )


def convergence_table(fitted: Sequence[SkillModel]) -> pd.DataFrame:
    """For each iteration: the winning starts still running, and what they gain in likelihood."""
    history = np.concatenate([each.history for each in fitted if each.history is not None])
    gains = pd.DataFrame(np.diff(history), columns=range(1, history.shape[1]))
    figures = {"running": gains.count(), "least_gain": gains.min(), "median_gain": gains.median()}
    table = pd.DataFrame(figures | {"most_gain": gains.max()}).reset_index(names="iteration")
    return table[table["running"] > 0]
