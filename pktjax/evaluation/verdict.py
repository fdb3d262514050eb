"""Says in plain words which differences in AUC the data supports."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from pktjax.evaluation.bootstrap import FEWEST_STUDENTS

_FEW_STUDENTS = 30
_MOST_LISTED = 6


class Verdict(NamedTuple):
    cautions: list[str]  # why the findings may not mean what they seem to
    findings: list[str]

    def __str__(self) -> str:
        return "\n".join([*self.cautions, *self.findings])


def verdict_on(
    scores: pd.DataFrame,
    differences: pd.DataFrame,
    places: Mapping[str, str],
    *,
    scored_on: Mapping[str, float] | None = None,
    findings: Sequence[str] = (),
    flaws: Sequence[str],
    cautions: Sequence[str] = (),
) -> Verdict:
    """`places` has the assignments to judge, or only their mean, each with its opening words."""
    scores, gaps = scores[scores["subset"] == "all"], leads(differences)
    found, scored_on, supports = list(findings), scored_on or {}, "the data supports"
    if flaws:
        supports = "the flawed run shows"
        found.append(
            f"Flaws are switched on ({', '.join(flaws)}). These figures measure the flaws, and do "
            "not say how well a model predicts."
        )
    if "training" in scored_on:
        supports = "its own training data shows"
        found.insert(
            0,
            f"{scored_on['training']:.0%} of the predictions are of attempts that their model was "
            "trained on. The figures are too high, and are no result.",
        )
    if "validation" in scored_on:
        supports = "validation suggests"
        found.append(
            "These are the folds' validation students, who also chose the epochs and settings. The "
            "figures are optimistic, more so for a model with more to choose. They can guide "
            "development, but are no result."
        )

    said: list[str] = []
    for name, where in places.items():
        own, pairs = (x[x["assignment"] == name] for x in (scores, gaps))
        said += _findings(own, pairs, where, supports)
    is_judged = gaps["assignment"].isin(places)
    said += _within_assignments(gaps[is_judged], gaps[~is_judged], supports)

    fewest = scores["students"][scores["assignment"].isin(places) & scores["auc_low"].notna()].min()
    if fewest < _FEW_STUDENTS:
        found.append(f"With only {fewest} students scored, only large differences can show.")
    return Verdict([*found, *cautions], said or ["No model made a prediction."])


def leads(differences: pd.DataFrame) -> pd.DataFrame:
    """The differences in AUC on all attempts, each turned so that `model` is the higher."""
    gaps = differences[differences["metric"].eq("auc") & differences["subset"].eq("all")]
    gaps = gaps.dropna(subset="difference")
    turned = gaps.assign(
        model=gaps["against"],
        against=gaps["model"],
        difference=-gaps["difference"],
        low=-gaps["high"],
        high=-gaps["low"],
    )
    return pd.concat([gaps[gaps["difference"] >= 0], turned[gaps["difference"] < 0]])


def listed(names: Iterable[str], most: int = 12) -> str:
    every = list(names)
    *others, last = every if len(every) <= most else [*every[:most], f"{len(every) - most} more"]
    return f"{', '.join(others)} and {last}" if others else last


def _findings(scores: pd.DataFrame, gaps: pd.DataFrame, where: str, supports: str) -> Iterator[str]:
    ranked = scores.dropna(subset="auc").sort_values("auc", ascending=False, kind="stable")
    if ranked.empty:
        yield f"{where}, AUC is undefined, as the answers are all right or all wrong."
        return
    best, gaps = ranked.iloc[0], gaps.sort_values("difference")
    has = "the highest AUC," if len(ranked) > 1 else "an AUC of"
    interval = f" (95% interval {best['auc_low']:.3f} to {best['auc_high']:.3f})"
    yield (
        f"{where}, {best['model']} has {has} {best['auc']:.3f}"
        f"{interval if pd.notna(best['auc_low']) else ''}, on {best['students']:,} "
        f"student{'s' * int(best['students'] != 1)}."
    )
    if pd.isna(best["auc_low"]):
        yield (
            "There are too few students, in all or in a fold, for an interval or a comparison, so "
            f"this order may be chance. At least {FEWEST_STUDENTS} must be scored: `compare` "
            "scores a fifth of a log's students, or those that --splits marks as test."
        )
        return
    if len(ranked) == 1:
        yield "There is no other model to compare it with."
        return

    is_own = gaps["model"].eq(best["model"])
    if len(won := gaps[is_own & gaps["significant"]]):
        over = listed(f"{x['against']} ({x['difference']:+z.3f})" for _, x in won.iterrows())
        yield f"{supports.capitalize()} its lead over {over}."
    unclear = gaps[(is_own | gaps["against"].eq(best["model"])) & ~gaps["significant"]]
    if len(unclear):
        tests = gaps["p_value"].count()
        corrected = f"With Holm's correction for {tests} pairs, it" if tests > 1 else "It"
        rivals = listed(_rival(x, best["model"]) for _, x in unclear.iterrows())
        yield f"{corrected} cannot be told apart from {rivals}. That does not make them equal."
        if (unclear["low"] > 0).any():
            yield (
                "An interval there excludes 0 because it is for one pair alone. Among "
                f"{tests} pairs, such a gap arises by chance too often to count."
            )
    others = gaps[~is_own & gaps["significant"]]
    wins = [
        f"{model} over {listed(others['against'][others['model'] == model])}"
        for model in ranked["model"]
        if others["model"].eq(model).any()
    ]
    if len(others) > _MOST_LISTED:
        tests = gaps["p_value"][~is_own].count()
        yield f"Of the other {tests} differences, {supports} {len(others)}."
    elif wins:
        yield f"Beyond that, {supports} {'; '.join(wins)}."
    elif len(ranked) > 2:
        yield "The others cannot be told apart."


def _rival(gap: Any, best: str) -> str:
    sign, name = (1, gap["against"]) if gap["model"] == best else (-1, gap["model"])
    low, high = sorted([sign * gap["low"], sign * gap["high"]])
    interval = "no interval" if pd.isna(low) else f"interval {low:+z.3f} to {high:+z.3f}"
    return f"{name} ({sign * gap['difference']:+z.3f}, {interval})"


def _within_assignments(mean: pd.DataFrame, single: pd.DataFrame, supports: str) -> Iterator[str]:
    if not (tests := single["p_value"].count()):
        return
    clear = single[single["significant"]]
    yield f"Within single assignments, {supports} {len(clear):,} of {tests:,} differences."
    against = clear.merge(mean[["model", "against"]].set_axis(["against", "model"], axis=1))
    if len(against):
        cases = (f"{x.model} over {x.against} on {x.assignment}" for x in against.itertuples())
        yield f"Some go against the mean's order: {listed(cases, _MOST_LISTED)}."
