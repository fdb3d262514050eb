"""`evaluate`: the statistics of `compare`, for predictions made by any tool. It needs no JAX."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

import pandas as pd

from pktjax.evaluation.bootstrap import REPLICATES, SEED
from pktjax.evaluation.given_predictions import Sources, read_predictions
from pktjax.evaluation.statistics import Statistics, check_bootstrap, statistics_of
from pktjax.reading import FINDINGS
from pktjax.tables import Marks


class Evaluation(NamedTuple):
    metrics: pd.DataFrame  # a row for each assignment and model
    statistics: Statistics
    predictions: pd.DataFrame  # as they were read
    sources: pd.DataFrame  # how many predictions of each model came from each file
    run: dict[str, Any]


def evaluate(
    predictions: Sources,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    replicates: int = REPLICATES,
    seed: int = SEED,
) -> Evaluation:
    """Scores each model, and compares each pair, with intervals over resampled students.

    Args:
        predictions: A path or a DataFrame, a list of them, or a dictionary of them by the model's
            name. Each has `student`, `correct` and `p_correct`, and may have `model`,
            `assignment`, `fold`, `problem`, `row` and `first_attempt`.
        columns: The tables' name for each of those, as in `{"p_correct": "pred"}`.

    Returns:
        `metrics`, with a row for each assignment and model, and the tables behind it. It takes
        the predictions as they are: only `audit` can tell whether they read the future.
    """
    check_bootstrap(replicates, seed)
    given = read_predictions(predictions, columns or {}, encoding)
    statistics = statistics_of(given.predictions, replicates, seed)
    marks = Marks.of(given.predictions)
    packages = {x: version(x) for x in ("pktjax", "numpy", "pandas", "scipy")}
    run = {
        "simulated": marks.simulated,
        "flaws": marks.every_flaw,
        "findings": {name: FINDINGS.get(name, name) for name in marks.findings},
        "inputs": given.inputs,
        "command": "evaluate",
        "seeds": {"bootstrap": seed},
        "settings": {
            "models": list(given.predictions["model"].unique()),
            "columns": dict(columns or {}),
            "validation_only": "validation" in marks.scored_on,
            "replicates": replicates,
        },
        "notes": given.notes,
        "device": {"platform": "cpu"},
        "versions": {"python": platform.python_version(), **packages},
    }
    return Evaluation(statistics.headline, statistics, given.predictions, given.sources, run)
