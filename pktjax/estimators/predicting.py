"""`predict`: a fitted model's predictions on a log."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError, check_positive
from pktjax.estimators import runs
from pktjax.estimators.fitted import Fitted, predict_apart, predict_rows
from pktjax.estimators.fitting import FittedModel
from pktjax.estimators.training_log import read_alike, was_trained_on
from pktjax.features.attempts import COLUMN, KNOWN, named
from pktjax.features.building import Features, build_features
from pktjax.features.knowledge import Vectors
from pktjax.features.segments import strictly_earlier
from pktjax.progress import Progress
from pktjax.reading import Data, Log
from pktjax.reading.merging import skills_in
from pktjax.reading.table import plain
from pktjax.sorting import spread
from pktjax.tables import briefly, marked_as

_NEARLY_ALL = 0.9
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


def rows_for(
    fitted: FittedModel,
    log: Log,
    assignments: str | Sequence[str] | None,
    allow_unseen: bool,
    notes: runs.Notes,
) -> pd.DataFrame:
    """The rows that the model reads, the unanswered ones included.

    A pooled model also reads the assignments that it was fitted on, whichever are asked for.
    """
    if fitted.pooled and (asked := runs.names_in(assignments)):
        assignments = [*asked, *fitted.problems.keys() & {*log.attempts["assignment"].unique()}]
    table = runs.select(log, assignments, fitted.pooled, unanswered=True)
    if fitted.pooled and table["assignment"].eq(runs.POOLED).all():  # the log names none
        own = table["problem"].map(fitted.assignment_of).fillna(table["assignment"])
        table = table.assign(assignment=own.astype("str"))
    if not log.has_skills and fitted.skills_of:
        table = table.assign(skill=table["problem"].map(fitted.skills_of).fillna(table["skill"]))
    if fitted.skills is not None:
        kept = runs.with_skills(log, table, fitted.skills, needs_all=False)
        notes.say(
            f"The model was fitted on chosen skills. {len(kept):,} of {len(table):,} rows have one."
        )
        table = kept
    if unknown := set(table[runs.GROUP].unique()) - fitted.predictors.keys():
        raise InputError(
            f"{log.name}: the model was not fitted on assignment {min(unknown)!r}, only on "
            f"{', '.join(fitted.predictors)}. Choose among those with --assignment, or name "
            "them in the log's `assignment` column."
        )
    if not allow_unseen:
        _refuse_strangers(fitted, log, table)
    return table


def in_assignments(table: pd.DataFrame, assignments: str | Sequence[str] | None) -> pd.DataFrame:
    asked = runs.names_in(assignments)
    return table[table["assignment"].isin(asked)] if asked and asked != [runs.POOLED] else table


def features_for(
    fitted: FittedModel, log: Log, table: pd.DataFrame, vectors: Vectors | None
) -> Features:
    """Encodes `table` as the training log was."""
    built = build_features(log, table, fitted.estimator.inputs, fitted.features, vectors)
    if built.vectors is not None and built.vectors.shape[1] != fitted.knowledge_width:
        raise InputError(
            f"The model was fitted on vectors of width {fitted.knowledge_width}, not "
            f"{built.vectors.shape[1]}."
        )
    return built


def _refuse_strangers(fitted: FittedModel, log: Log, table: pd.DataFrame) -> None:
    """Names that are written another way would otherwise give the fallback everywhere."""
    cells = table[["problem", "skill"]].drop_duplicates()
    cells = cells.assign(trained=cells["problem"].map(fitted.skills_of)).dropna()
    retagged = [x for x in cells.to_numpy() if {*skills_in(x[1])}.isdisjoint(skills_in(x[2]))]
    if 2 * len(retagged) > len(cells):
        raise InputError(
            "{}: most problems have other skills than in the training log: {!r} has {!r}, and had "
            "{!r}. Map the column with --column skill=NAME, or give --allow-unseen.".format(
                log.name, *retagged[0]
            )
        )
    is_known, example = pd.Series(False, table.index), None
    for assignment, own in table.groupby(runs.GROUP):
        for column, names in fitted.known(str(assignment)).items():
            split, known = skills_in if column == "skill" else lambda x: [x], {*names}
            found = [x for x in own[column].unique() if not known.isdisjoint(split(x))]
            is_known[own.index] |= own[column].isin(found)
            example = example or (column, names[0])
    if example and (~is_known).mean() >= _NEARLY_ALL:
        column, theirs = example
        raise InputError(
            f"{log.name}: {(~is_known).sum():,} of {len(table):,} rows have a {column} that the "
            f"model never saw, such as {table[column][~is_known].iloc[0]!r}. It knows names such "
            f"as {theirs!r}. Write them alike, map the column with --column {column}=NAME, or "
            "give --allow-unseen."
        )


def trained_on(fitted: FittedModel, assignment: str, log: Log, table: pd.DataFrame) -> np.ndarray:
    if assignment in fitted.digests:
        digests, read = fitted.digests[assignment], log.attempts
        trained = was_trained_on(digests, table)
        # A pooled model's histories run through the assignments that were not asked for.
        read = read[read["assignment"].isin(fitted.problems)] if fitted.pooled else table
        if len(read) > len(table):
            trained |= table["row"].isin(read["row"][was_trained_on(digests, read)]).to_numpy()
        return trained
    ours, theirs = ({x["sha256"] for x in inputs} for inputs in (log.inputs, fitted.run["inputs"]))
    return np.full(len(table), bool(ours) and ours <= theirs)  # format 1 has only the files'


def with_blank_outcomes(fitted: FittedModel, table: pd.DataFrame) -> pd.DataFrame:
    """Unanswered rows get outcomes that can be encoded. No prediction reads them."""
    if (answered := table["correct"].notna()).all():
        return table
    table = table.assign(correct=table["correct"].fillna(0).astype(np.int8))
    if "code" in table and answered.any():
        table["code"] = table["code"].where(answered, table["code"][answered].iloc[0])
    inputs = fitted.estimator.inputs
    outcomes = {*map(plain, named(COLUMN, inputs))} - {*map(plain, named(KNOWN, inputs))}
    for label in (x for x in table if plain(x) in outcomes):
        table[label] = table[label].where(answered, "0" if table[label].dtype == "str" else 0)
    return table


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
