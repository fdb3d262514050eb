"""How often the 95% intervals hold the true value, on simulated students."""

from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from typer import Option

from pktjax.cli.startup import run_script
from pktjax.evaluation.bootstrap import resample_means, stacked
from pktjax.report.console import show_table

MODELS = ("one", "other")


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
    table = pd.DataFrame({"student": student, "correct": correct})
    for model, sight in zip(MODELS, (0.7, 0.55), strict=True):
        judged = sight * ability + rng.normal(0, 0.4, students)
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
        intervals = {x: draws.interval(x, "one") for x in ("auc", "log_loss", "brier")}
        intervals["difference"] = draws.difference("auc", *MODELS)
        held.append({x: intervals[x].low <= truth[x] <= intervals[x].high for x in truth})
    return pd.DataFrame(held).mean()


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


if __name__ == "__main__":
    run_script(command, __doc__)
