"""A log as a fitted model reads it, for `predict`, `forecast`, `mastery` and `Live`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.estimators import runs
from pktjax.estimators.fitting import FittedModel
from pktjax.estimators.training_log import was_trained_on
from pktjax.features.attempts import COLUMN, KNOWN, named
from pktjax.features.building import Features, build_features
from pktjax.features.knowledge import Vectors
from pktjax.reading import Log
from pktjax.reading.merging import skills_in
from pktjax.reading.table import plain

_NEARLY_ALL = 0.9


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
    asked = runs.names_in(assignments)
    if fitted.pooled and asked:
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
    if (wanted := in_assignments(table, asked)).empty:
        raise InputError(f"{log.name}: those assignments have none of the model's chosen skills.")
    if not allow_unseen:
        _refuse_strangers(fitted, log, wanted)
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
        return was_trained_on(fitted.digests[assignment], table)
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
