"""`predict`: a fitted model's predictions on a log."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import check_positive
from pktjax.estimators import runs
from pktjax.estimators.fitted import Fitted, predict_apart, predict_rows
from pktjax.estimators.fitting import FittedModel
from pktjax.estimators.new_logs import (
    features_for,
    in_assignments,
    rows_for,
    trained_on,
    with_blank_outcomes,
)
from pktjax.estimators.training_log import read_alike
from pktjax.features.building import Features
from pktjax.features.knowledge import Vectors
from pktjax.features.segments import strictly_earlier
from pktjax.progress import Progress
from pktjax.reading import Data
from pktjax.sorting import spread
from pktjax.tables import briefly, marked_as

ROWS_AT_ONCE = 2**20


class Predictions(NamedTuple):
    table: pd.DataFrame  # a row for each attempt, in the input's order
    run: dict[str, Any]

    def __repr__(self) -> str:
        return briefly(f"{len(self.table):,} predictions", self.table)


def predict(
    fitted: FittedModel,
    data: Data,
    *,
    assignments: str | Sequence[str] | None = None,
    vectors: Vectors | None = None,
    allow_unseen: bool = False,
    context: int | None = None,
    memory: float | None = None,
    progress: Progress | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Predictions:
    """Predicts every row, the first included, from that student's strictly earlier attempts.

    A problem or skill that training never saw gets the fallback, and its row is flagged `unseen`.

    A row with no outcome is no evidence, and each run of them costs a pass over the history before
    it. An assignment that the model was not fitted on is an error. A log without skills gets each
    problem's from training.

    Training rows are recognised under any students' names, and in a log that has grown: by a
    student's whole training history, if more students match than chance would give. A model of
    format 1 recognises only the same file.

    Args:
        data: A path or a DataFrame is read as the training log was. One with pktjax's own column
            names needs no option, unless that log's `correct`, `score`, `max_score`, `order` or
            `skill` was mapped: then say so, as in `{"columns": {"correct": "correct"}}`. A `Log`
            that was read with another meaning is refused.
        assignments: Predicts only these. A pooled model still reads the others that it knows.
        allow_unseen: Goes on even where nearly every problem or skill is unseen.
        context: The most earlier attempts that a prediction reads, in place of the model's own.
        memory: Bytes that a network may use. By default, most of what is free.
        reading: Keywords of `read_log`, which override the training log's.

    Returns:
        A `table` in the input's order: `row`, `student`, `problem`, `correct` (empty for a row with
        no answer), `assignment`, `p_correct`, `unseen`, `position` in the student's history, and
        the attempts `seen` before it. BKT adds `skill`, `mastery_before` and `mastery_after`, of
        which only the last reads the attempt's own answer. `scored_on` marks any training rows.

    Example:
        >>> predictions = pktjax.predict(pktjax.fit("log.csv", "pfa"), "new.csv")
        >>> pktjax.save_predictions(predictions, "predictions.csv")
    """
    if memory not in (None, np.inf):
        check_positive("The memory", memory)
    if context is not None:
        fitted = fitted._replace(features=dataclasses.replace(fitted.features, context=context))
    notes = runs.Notes(progress)
    log = runs.open_log(read_alike(data, fitted.reading, reading or {}), notes)
    table = rows_for(fitted, log, assignments, allow_unseen, notes)
    answered = table["correct"].notna().to_numpy()
    built = features_for(fitted, log, with_blank_outcomes(fitted, table), vectors)
    built = built._replace(memory=memory)
    notes.say(*built.notes)

    parts: list[pd.DataFrame] = []
    for name, rows in built.table.groupby(runs.GROUP).indices.items():
        predictor, own = fitted.predictors[str(name)], built.take(rows)
        parts += _predict_unanswered(predictor, own, answered[rows])
        if len((own := own.where(answered[rows])).table):
            trained = trained_on(fitted, str(name), log, own.table)
            marks = (
                {"scored_on": pd.Series("training", own.table.index).where(trained)}
                if trained.any()
                else {}
            )
            parts.append(predict_rows(predictor, own).assign(**marks))
    predictions = in_assignments(pd.concat(parts[::-1]), assignments).sort_values(
        "row", ignore_index=True
    )
    if unseen := int(predictions["unseen"].sum()):
        notes.say(
            f"{unseen:,} of {len(predictions):,} attempts have a problem, skill or class that the "
            "model was not trained on. They are flagged `unseen`, and use the fallback."
        )
    if "scored_on" in predictions and predictions["scored_on"].count():
        notes.say(
            f"The model was trained on {predictions['scored_on'].count():,} of these attempts, so "
            "scores on them are too high. They are marked in `scored_on`."
        )
    entries: Any = {"command": "predict", "unseen": unseen, "context": fitted.features.context}
    run = runs.record(log, (), notes, inputs=built.inputs, model=fitted.run, **entries)
    return Predictions(marked_as(run, predictions), run)


def _predict_unanswered(
    fitted: Fitted, data: Features, answered: np.ndarray
) -> Iterator[pd.DataFrame]:
    """Each run of unanswered rows ends a copy of the history before it, so none is evidence."""
    if answered.all():
        return
    table, attempts = data.table, np.flatnonzero(answered)
    student = pd.factorize(table["student"])[0]
    so_far = np.append(0, np.cumsum(answered))
    start, end = (
        so_far[x[~answered]] for x in strictly_earlier(table["moment"].to_numpy(), student)
    )
    _, first, copy = np.unique(np.stack([student[~answered], end]), True, True, axis=1)
    start, lengths, questions = start[first], (end - start)[first], np.flatnonzero(~answered)
    batch = np.cumsum(lengths) // ROWS_AT_ONCE
    for copies in (np.flatnonzero(batch == x) for x in np.unique(batch)):
        (own, position), asked = spread(lengths[copies]), np.isin(copy, copies)
        rows = np.append(attempts[start[copies][own] + position], questions[asked])
        order = np.argsort(history := np.append(copies[own], copy[asked]), kind="stable")
        is_question, copied = order >= len(own), table.iloc[rows[order]].reset_index(drop=True)
        moment = copied["moment"].mask(is_question, table["moment"].max() + 1)
        own_moments = data._replace(table=copied.assign(moment=moment))
        made = predict_apart(predict_rows, fitted, own_moments, history[order])[is_question]
        unchanged = {"mastery_after": made["mastery_before"]} if "mastery_after" in made else {}
        yield made.assign(
            student=copied["student"],
            correct=pd.Series(pd.NA, made.index, "Int8"),
            position=lengths[history[order][is_question]],
            **unchanged,
        )
