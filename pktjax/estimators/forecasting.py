"""`forecast`: each student's probability of success on each problem, if it came next."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators import runs
from pktjax.estimators.fitted import predict_rows
from pktjax.estimators.fitting import FittedModel
from pktjax.estimators.new_logs import features_for, rows_for, with_blank_outcomes
from pktjax.estimators.predicting import ROWS_AT_ONCE, Predictions
from pktjax.estimators.training_log import read_alike
from pktjax.features.attempts import KNOWN, named
from pktjax.features.knowledge import Vectors
from pktjax.progress import Progress
from pktjax.reading import Data
from pktjax.tables import marked_as

MOST_FORECASTS = 50_000_000
_COLUMNS = ["student", "problem", "p_correct", "assignment", "unseen", "seen"]


def forecast(
    fitted: FittedModel,
    data: Data,
    *,
    problems: str | Sequence[str] | None = None,
    assignments: str | Sequence[str] | None = None,
    vectors: Vectors | None = None,
    allow_unseen: bool = False,
    progress: Progress | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Predictions:
    """Gives every student of `data` a probability for every problem that the model was fitted on.

    Each figure is what `predict` would give that problem as the student's next attempt. Only a
    pooled model reads attempts from other assignments.

    There may be at most 50 million forecasts. A model with a column that is known in advance cannot
    forecast: give `predict` rows with no outcome.

    Args:
        problems, assignments: Forecast only these problems, or those of these assignments.

    Returns:
        A `table` with `student`, `problem`, `p_correct`, `assignment`, `unseen`, and `seen`, the
        number of attempts that the student's forecast rests on.

    Example:
        >>> fitted = pktjax.fit("log.csv", "best-lr")
        >>> list(pktjax.forecast(fitted, "new.csv").table)[:3]
        ['student', 'problem', 'p_correct']
    """
    if needed := named(KNOWN, fitted.estimator.inputs):
        raise InputError(
            f"{fitted.name} reads {needed[0]!r} of the attempt that it predicts. Add the rows to "
            "forecast to the log, with that column and no outcome, and use `predict`."
        )
    notes = runs.Notes(progress)
    log = runs.open_log(read_alike(data, fitted.reading, reading or {}), notes)
    everyone = runs.select(log, None, fitted.pooled, unanswered=True)
    # The students need not have begun the assignments to forecast.
    asked = None if fitted.pooled else runs.names_in(assignments)
    begun = [x for x in asked or () if everyone["assignment"].eq(x).any()]
    is_read = begun or not asked
    table = runs.answered(
        rows_for(fitted, log, begun, allow_unseen, notes) if is_read else everyone[:0]
    )
    questions = _questions(fitted, table, problems, assignments)
    latest = _a_row_of_each(fitted, everyone, table)
    if len(latest) * len(questions) > MOST_FORECASTS:
        raise InputError(
            f"{len(latest):,} students by {len(questions):,} problems is over the limit of "
            f"{MOST_FORECASTS:,} forecasts. Choose some with --problem or --assignment."
        )

    parts, inputs = [], []
    for name, own in questions.groupby(runs.GROUP):
        at_once = max(1, ROWS_AT_ONCE // len(own))
        for students in (latest[x : x + at_once] for x in range(0, len(latest), at_once)):
            past = table[(table[runs.GROUP] == name) & runs.rows_of(table, students["student"])]
            # The questions tie, so none is evidence, and each borrows outcomes that nothing reads.
            rows = students.drop(columns=list(own)).merge(own, "cross")
            both = pd.concat(
                [past, rows.assign(moment=everyone["moment"].max() + 1)], ignore_index=True
            )
            both = both.take(np.argsort(pd.factorize(both["student"])[0], kind="stable"))
            built = features_for(fitted, log, both, vectors)
            made = predict_rows(fitted.predictors[str(name)], built, both.index >= len(past))
            parts.append(made[_COLUMNS])
            inputs = [*built.inputs]
    run = runs.record(log, (), notes, inputs=inputs, command="forecast", model=fitted.run)
    forecasts = pd.concat(parts).sort_values("student", kind="stable", ignore_index=True)
    return Predictions(marked_as(run, forecasts), run)


def _a_row_of_each(
    fitted: FittedModel, everyone: pd.DataFrame, table: pd.DataFrame
) -> pd.DataFrame:
    """Each student's last in `table`. One who has none there gets outcomes that can be encoded."""
    others = everyone[~runs.rows_of(everyone, table["student"].unique())]
    others = others.assign(correct=np.nan, **table[["row"]].iloc[0] if len(table) else {})
    rows = pd.concat([x.groupby("student").tail(1) for x in (table, others)], ignore_index=True)
    return with_blank_outcomes(fitted, rows).astype({"correct": np.int8})


def _questions(
    fitted: FittedModel,
    table: pd.DataFrame,
    problems: str | Sequence[str] | None,
    assignments: str | Sequence[str] | None,
) -> pd.DataFrame:
    """A row for each problem to forecast, with its assignment, its skills and its model's name."""
    # A model of format 1 knows only the names that it has weights for.
    lists: Mapping[str, Sequence[str]] = fitted.problems or {
        x: next(iter(fitted.known(x).values()), ()) for x in fitted.predictors
    }
    pairs = [(name, problem) for name, own in lists.items() for problem in own]
    every = pd.DataFrame(pairs, columns=["assignment", "problem"])
    for column, given in (("assignment", assignments), ("problem", problems)):
        if wanted := runs.names_in(given):
            if missing := {*wanted} - {*every[column]}:
                raise InputError(
                    f"The model has no {column} {min(missing)!r} to forecast. It has "
                    f"{', '.join(every[column].unique()[:12])}. It knows only what the students "
                    "of its training log, such as last year's, have attempted."
                )
            every = every[every[column].isin(wanted)]
    in_log = table.groupby("problem")["skill"].last().to_dict()
    skill = every["problem"].map(in_log | dict(fitted.skills_of)).astype(object)
    group = runs.POOLED if fitted.pooled else every["assignment"]
    return every.assign(skill=skill.fillna(every["problem"]).astype("str"), **{runs.GROUP: group})
