"""Every figure that a table of predictions supports, whichever tool made it."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import check_seed, check_whole
from pktjax.evaluation.bootstrap import ALPHA, REPLICATES, SEED, Draws, holm, resample_means
from pktjax.evaluation.measures import METRICS, calibration, measure
from pktjax.evaluation.verdict import Verdict, listed, verdict_on
from pktjax.reading import FINDINGS
from pktjax.tables import Marks

FIGURES = (
    *("auc", "auc_std", "auc_low", "auc_high"),
    *(f"{metric}{end}" for metric in METRICS[1:] for end in ("", "_low", "_high")),
    "calibration_error",
)
POOLED_FROM = "pooled_from"  # the column with an attempt's own assignment
FORECAST_FROM = "forecast_from"  # the column that marks a forecast, with what it read
_SEEN = {0: "0", 1: "1 to 4", 5: "5 to 19", 20: "20 to 99", 100: "100 or more"}
_NAMES = ["assignment", "model"]
_SCORES = [*_NAMES, "subset", "students", "attempts", "folds", *FIGURES]
_PAIRS = [*_NAMES, "against", "subset", "metric", "difference", "low", "high", "p_value"]


class Statistics(NamedTuple):
    """The verdict, and the tables behind it, which docs/files.md describes."""

    verdict: Verdict
    mean: str | None  # the `assignment` of the rows for the mean over assignments, if there are any
    scores: pd.DataFrame  # by assignment, model and subset of the attempts
    differences: pd.DataFrame  # by assignment, pair of models, subset and metric
    problems: pd.DataFrame
    calibration: pd.DataFrame
    cold_start: pd.DataFrame  # by the number of attempts seen

    @property
    def headline(self) -> pd.DataFrame:
        """The scores on all attempts, for each assignment and model."""
        scores = self.scores
        rows = scores["subset"].eq("all") & ~scores["assignment"].isin([self.mean])
        return scores[rows].drop(columns="subset").reset_index(drop=True)


def statistics_of(
    predictions: pd.DataFrame,
    replicates: int = REPLICATES,
    seed: int = SEED,
    cautions: Sequence[str] = (),
    findings: Mapping[str, str] = FINDINGS,
) -> Statistics:
    """Scores each model, and compares each pair on the attempts that all models predict.

    Args:
        predictions: As `Comparison.predictions`. `problem` and `first_attempt` may be absent.
        cautions: What the verdict should say that the predictions do not show.
        findings: The sentence for each name in the column `findings`.
    """
    check_bootstrap(replicates, seed)
    table, cautions = _compact(by_assignment(predictions)), list(cautions)
    score = partial(_score, replicates=replicates, seed=seed)
    found = {str(name): score(own) for name, own in table.groupby("assignment", sort=False)}
    places = {name: "Overall" if name == "all" else f"On assignment {name}" for name in found}

    models = set().union(*(x.steady for x in found.values()))
    pooled = [*predictions["assignment"].unique()] if POOLED_FROM in predictions else []
    parts = [name for name in found if name not in pooled]
    averaged = [name for name in parts if models and found[name].steady == models]
    mean = _unused("mean", [*found]) if len(averaged) > 1 else None
    if mean:
        if left_out := [name for name in parts if name not in averaged]:
            cautions.append(
                f"The mean leaves out {listed(left_out)}, where a model has no AUC, or one "
                "student gave all the right or all the wrong answers."
            )
        found[mean] = score(table[table["assignment"].isin(averaged) & table["model"].isin(models)])
        places = {mean: f"As a mean over {len(averaged)} assignments"}
    places = dict.fromkeys(pooled, "Over all the assignments") or places
    if not table["shared"].all():
        cautions.append(
            "The models do not predict the same attempts. Each one's figures are for its own, and "
            f"differences are for the {table['shared'][table['distinct']].mean():.1%} of "
            "predictions whose attempt every model has."
        )

    cautions += _forecasts_in(predictions)
    marks = Marks.of(predictions)
    scores = [{"assignment": name, **row} for name, x in found.items() for row in x.scores]
    pairs = [(name, *row) for name, x in found.items() for row in x.pairs]
    scored = pd.DataFrame(scores, columns=_SCORES)
    differences = _corrected(pd.DataFrame(pairs, columns=_PAIRS), mean)
    bins = calibration(table, _NAMES).astype(dict.fromkeys(_NAMES, "str"))
    verdict = verdict_on(
        scored,
        differences,
        places,
        scored_on=marks.scored_on,
        findings=[findings.get(x, f"The log is marked {x!r}.") for x in marks.findings],
        flaws=marks.every_flaw,
        cautions=cautions,
    )
    tables = scored, differences, _by("problem", table), bins, _by_attempts_seen(table)
    return Statistics(verdict, mean, *map(marks.put_on, tables))


def by_assignment(predictions: pd.DataFrame) -> pd.DataFrame:
    """Pooled predictions count once as a whole, and again under their own assignments."""
    if POOLED_FROM not in predictions:
        return predictions
    own = predictions.sort_values(POOLED_FROM, kind="stable")
    names = own[POOLED_FROM].mask(own[POOLED_FROM] == own["assignment"], "(all)")
    return pd.concat([predictions, own.assign(assignment=names)], ignore_index=True)


def _forecasts_in(predictions: pd.DataFrame) -> Iterator[str]:
    if FORECAST_FROM in predictions:
        marked = predictions[["model", FORECAST_FROM]].drop_duplicates().replace("", np.nan)
        for source, own in marked.groupby(FORECAST_FROM):
            which = "These" if len(own) == len(marked) else f"Those of {listed(own['model'])}"
            yield f"{which} forecast first attempts at new problems, from a student's {source}."


def check_bootstrap(replicates: int, seed: int) -> None:
    check_whole("The number of replicates", replicates, 10)
    check_seed(seed)


def _compact(predictions: pd.DataFrame) -> pd.DataFrame:
    """With names as categories. `distinct` marks a model's first prediction of each attempt."""
    types = dict.fromkeys([*_NAMES, "student", "problem"], "category")
    types |= {"fold": "category", "correct": "bool", "first_attempt": "bool", "p_correct": "float"}
    table = predictions.filter([*types, "row", "seen"]).reset_index(drop=True)
    table = table.astype({name: kind for name, kind in types.items() if name in table})
    table["distinct"] = ~table.duplicated([*_NAMES, "row"])
    with_row = table.groupby(["assignment", "row"])["distinct"].transform("sum")
    return table.assign(
        shared=with_row == table.groupby("assignment")["model"].transform("nunique")
    )


def _subsets(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "all", table
    if "first_attempt" in table:
        for name, rows in (("first", table["first_attempt"]), ("retry", ~table["first_attempt"])):
            if rows.any():
                yield name, table[rows]


class _Scored(NamedTuple):
    scores: list[dict[str, Any]]
    pairs: list[tuple[Any, ...]]
    steady: set[Any]  # the models whose AUC has a spread over students


def _score(table: pd.DataFrame, replicates: int, seed: int) -> _Scored:
    """For one assignment, or the mean over several."""

    def draw(rows: pd.DataFrame) -> Draws:
        return resample_means(rows, "model", ["assignment", "fold"], replicates, seed)

    found = _Scored([], [], set())
    for subset, rows in _subsets(table):
        draws = draw(rows)
        if subset == "all":
            found.steady.update(draws["auc"].dropna(axis=1))
        found.scores.extend({"subset": subset, **x} for x in _scores(rows, draws))
        if not rows["shared"].any():
            continue
        draws = draws if rows["shared"].all() else draw(rows[rows["shared"]])
        for (against, model), metric in itertools.product(
            itertools.combinations(draws["auc"], 2), METRICS
        ):
            gap = draws.difference(metric, model, against)
            found.pairs.append((model, against, subset, metric, *gap))
    return found


def _scores(rows: pd.DataFrame, draws: Draws) -> Iterator[dict[str, Any]]:
    sizes = rows[rows["distinct"]].groupby("model")["student"].agg(["nunique", "size"])
    parts = draws.parts
    errors = parts.groupby(["model", "assignment"])["calibration_error"].mean()
    others = {"students": sizes["nunique"], "attempts": sizes["size"]}
    others["calibration_error"] = errors.groupby("model").mean()
    if parts["assignment"].nunique() == 1:
        by_fold = parts.groupby("model")["auc"]
        others |= {"folds": by_fold.size(), "auc_std": by_fold.std(ddof=0)}
    found: Any = pd.DataFrame(others).to_dict("index")
    return ({"model": model, **found[model], **draws.figures(model)} for model in draws["auc"])


def _corrected(pairs: pd.DataFrame, mean: str | None) -> pd.DataFrame:
    """A family is one metric on one subset: every pair in the mean, or in all the assignments."""
    family = [pairs["assignment"].isin([mean]), pairs["subset"], pairs["metric"]]
    p_holm = pairs["p_value"].astype(float).groupby(family).transform(holm)
    return pairs.assign(p_holm=p_holm, significant=p_holm < ALPHA)


def _by_attempts_seen(table: pd.DataFrame) -> pd.DataFrame:
    if "seen" in table:
        table = table.assign(seen=pd.cut(table["seen"], [*_SEEN, np.inf], False, [*_SEEN.values()]))
    return _by("seen", table)


def _by(column: str, table: pd.DataFrame) -> pd.DataFrame:
    if column not in table:
        return pd.DataFrame()
    keys = ["assignment", column, "model"]
    means = measure(table, [*keys, "fold"]).groupby(keys)[[*METRICS, "calibration_error"]].mean()
    sizes = {"students": ("student", "nunique"), "attempts": ("correct", "size")}
    counts = table[table["distinct"]].groupby(keys).agg(**sizes, share_correct=("correct", "mean"))
    return counts.join(means).reset_index().astype(dict.fromkeys(keys, "str"))


def _unused(name: str, taken: Sequence[Any]) -> str:
    return _unused(f"({name})", taken) if name in taken else name


def added_auc(
    without: pd.DataFrame, changed: pd.DataFrame, *, first: bool = False
) -> dict[str, Any]:
    """Compares two tables of `Comparison.predictions` on the attempts and folds that both have.

    AUC is the mean over every assignment's folds. A student who is in several
    assignments is drawn once for all of them.

    Args:
        first: Each side is scored on what it takes for first attempts.
    """
    keys = ["assignment", "fold", "row", "student", "correct"]
    both = without.merge(changed, on=keys, suffixes=("_without", "_with"))
    both["part"], sides = both.groupby(["assignment", "fold"]).ngroup(), []
    for side in ("without", "with"):
        scored = both[both[f"first_attempt_{side}"].astype(bool)] if first else both
        sides.append(scored.assign(side=side, p_correct=scored[f"p_correct_{side}"]))
    if scored.empty:
        return {"note": "Left out: in every fold, a training diverged."}
    draws = resample_means(pd.concat(sides), "side", ["part"])
    added = draws.difference("auc", "with", "without")
    return {
        "students": scored["student"].nunique(),
        "attempts": scored["row"].nunique(),
        "auc_without": draws["auc"]["without"][0],
        "auc_with": draws["auc"]["with"][0],
        "added": added.estimate,
        "low": added.low,
        "high": added.high,
    }
