"""How often the 95% intervals hold the true value, on simulated students."""

from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from typer import Option

from pktjax.cli.startup import run_script
from pktjax.estimators.runs import Seeds
from pktjax.evaluation.bootstrap import Draws, resample_means, stacked
from pktjax.evaluation.measures import measure
from pktjax.evaluation.splits import Protocol, ProtocolName
from pktjax.reading import Log
from pktjax.report.console import show_table

MODELS = ("one", "other")
EASES = np.random.default_rng(0).normal(size=30)


def simulate(students: int, rng: np.random.Generator) -> pd.DataFrame:
    """Histories are log-normal in length, and weak students have the long ones.

    The 95th percentile of the lengths is over four times the median. Each model misjudges each
    student in its own way, so that the models' differences are clustered too.
    """
    ability = rng.normal(size=students)
    lengths = np.exp(2.5 - 0.4 * ability + 0.8 * rng.normal(size=students))
    student = np.arange(students).repeat(np.ceil(lengths).astype(int))
    ease = rng.normal(size=len(student))
    correct = rng.random(len(student)) < expit(ability[student] + ease)
    table = pd.DataFrame({"student": student, "correct": correct, "ability": ability[student]})
    for model, sight in zip(MODELS, (0.7, 0.55), strict=True):
        judged = sight * ability + rng.normal(0, 0.4, students)
        table[f"{model}_sees"] = judged[student]
        table[model] = expit(judged[student] + 0.7 * ease + rng.normal(0, 0.4, len(student)))
    return table


def true_values(students: int) -> dict[str, float]:
    """From scikit-learn, on a simulated population."""
    table = simulate(students, np.random.default_rng(0))
    one, other = (roc_auc_score(table["correct"], table[x]) for x in MODELS)
    losses = {"log_loss": log_loss, "brier": brier_score_loss}
    values = {name: loss(table["correct"], table["one"]) for name, loss in losses.items()}
    return {"auc": one, "difference": one - other, **values}


def coverage(
    truth: dict[str, float], students: int, trials: int, *, folds: int = 1, rows: bool = False
) -> pd.Series:
    """The share of trials whose interval holds each true value.

    Args:
        folds: Deals the students into these, and takes the mean, as in a validation-only run.
        rows: Resamples answers, as if each were a student.
    """
    rng, held = np.random.default_rng([1, students]), []
    for trial in range(trials):
        table = simulate(students, rng)
        table = stacked(table.assign(student=table.index) if rows else table, MODELS)
        table["fold"] = table["student"] % folds
        draws = resample_means(table, "predictor", ["fold"], 200 if rows else 500, trial)
        held.append(holds(truth, draws))
    return pd.DataFrame(held).mean()


def simulate_course(students: int, rng: np.random.Generator) -> pd.DataFrame:
    """`simulate` with thirty problems, whose eases the models must learn, over 100 days."""
    table = simulate(students, rng)
    problem = rng.integers(len(EASES), size=len(table))
    chance = expit(table["ability"] + EASES[problem])
    days = pd.Series(rng.integers(100, size=len(table)))
    order = days.iloc[np.lexsort([days, table["student"]])].to_numpy()
    correct = rng.random(len(table)) < chance
    return table.assign(problem=problem, order=order, correct=correct, row=table.index)


def protocol_coverage(name: ProtocolName, students: int, trials: int) -> pd.Series:
    """Models are fitted under the protocol. The truth is their score on a simulated population."""
    rng, held = np.random.default_rng([2, students]), []
    split_at = 70 if name == "time" else None
    population = simulate_course(50_000, rng).query(f"order >= {split_at or 0}")
    population = population.sample(30_000, random_state=0)
    for trial in range(trials):
        course, tested, truths = simulate_course(students, rng), [], []
        log, protocol = (
            Log(course, "simulated", len(course)),
            Protocol(name, Seeds(), None, split_at),
        )
        for number, fold in enumerate(protocol.split(log, "a", course).folds):
            seen = course[fold.train]
            right, tries = (
                np.bincount(seen["problem"], x, len(EASES)) for x in (seen["correct"], None)
            )
            ease = logit((right + 1) / (tries + 2))
            own, every = (
                x.assign(**{m: expit(x[f"{m}_sees"] + ease[x["problem"]]) for m in MODELS})
                for x in (course[fold.test], population)
            )
            tested.append(stacked(own, MODELS).assign(fold=number))
            truths.append(measure(stacked(every, MODELS), ["predictor"]))
        one, other = pd.concat(truths).groupby("predictor").mean().loc[[*MODELS]].to_dict("records")
        truth = {x: one[x] for x in ("auc", "log_loss", "brier")}
        truth["difference"] = one["auc"] - other["auc"]
        held.append(
            holds(truth, resample_means(pd.concat(tested), "predictor", ["fold"], 500, trial))
        )
    return pd.DataFrame(held).mean()


def holds(truth: dict[str, float], draws: Draws) -> dict[str, bool]:
    intervals = {x: draws.interval(x, "one") for x in ("auc", "log_loss", "brier")}
    intervals["difference"] = draws.difference("auc", *MODELS)
    return {x: intervals[x].low <= truth[x] <= intervals[x].high for x in truth}


def command(trials: Annotated[int, Option(help="For each number of students.")] = 2000) -> None:
    truth = true_values(200_000)
    cases = [("students", size, 1) for size in (10, 20, 35, 80, 300)]
    cases += [("students", 80, 5), ("answers", 80, 1)]
    rows = [
        {"resampled": unit, "students": size, "folds": folds}
        | dict(coverage(truth, size, trials, folds=folds, rows=unit == "answers"))
        for unit, size, folds in cases
    ]
    show_table("Coverage of the 95% intervals [simulated data]", pd.DataFrame(rows))
    rows = [
        {"protocol": name, "students": size} | dict(protocol_coverage(name, size, trials // 2))
        for name in ("all-students", "time")
        for size in (35, 87)
    ]
    show_table("The same under a protocol [simulated data]", pd.DataFrame(rows))


if __name__ == "__main__":
    run_script(command, __doc__)
