"""Picks the events that are attempts, and gathers their test results and compile errors."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.merging import join_by
from pktjax.reading.numbers import parse_numbers, value_text
from pktjax.reading.table import Table, on_distinct

_STANDARD = r"submit|intervention|compile(?:\..+)?|(?:session|project|file|run|debug|resource)\..+"
_RESULTS = ("Success", "TestFailed", "Error", "Timeout")
_COMPILE_RESULTS = ("Success", "Warning", "Error")


def keep_scored_events(table: Table, column_map: Mapping[str, str]) -> dict[str, pd.Series]:
    """Sets aside all other events. Returns the columns that tests and compilations supply."""
    kind = table.text("EventType")
    lower = kind.str.lower()
    is_submit, is_run, is_test = lower.eq("submit"), lower.eq("run.program"), lower.eq("run.test")
    outcomes = (column_map.get("score", "Score"), column_map.get("correct", "Correct"))
    scored = value_text(table, outcomes[0]).ne("") | value_text(table, outcomes[1]).ne("")
    is_grade = lower.eq("feedback.grade") | table.text("InterventionType").str.lower().eq("grade")
    if is_grade.any() and not (scored & (is_submit | is_run)).any():
        scored[_move_grades(table, is_grade, is_submit | is_run, outcomes[0])] = True
    is_unknown = ~on_distinct(lower, lambda kinds: kinds.str.fullmatch(_STANDARD)) & ~is_grade
    _owners_of_outcomes(table, scored & is_unknown, is_submit | is_run)
    by_tests = not (scored & (is_submit | is_run)).any()
    verdicts = _verdicts(table, is_test)
    if by_tests:
        scored[:] = False
        for candidates in (is_submit, is_run):
            scored[_owners(table, verdicts.index[verdicts.ne("")], candidates).unique()] = True

    # A submission can be logged as both events. Counted twice, one copy would reveal the other.
    task = [table.text("ProblemID"), table.text("AssignmentID")]
    task = task if task[1][is_submit | is_run].ne("").all() else task[:1]
    by_submit = (is_submit & scored).groupby(task, sort=False).transform("any")
    is_attempt = is_submit.where(by_submit, is_run) if (is_run & scored).any() else is_submit
    if not (is_attempt & scored).any():
        raise InputError(
            f"{table.name}: no attempts, because no Submit or Run.Program event has a "
            f"{outcomes[0]!r}, a {outcomes[1]!r} or Run.Test results. If another column holds "
            "the outcome, give --column score=NAME."
        )

    added = {}
    owners = _owners(table, verdicts.index, is_attempt)
    verdicts = verdicts.loc[owners.index]
    if verdicts.ne("").any():
        added["tests"] = join_by(owners[verdicts.ne("")], verdicts[verdicts.ne("")], ";")
        if by_tests:
            _require_words(table, verdicts, "ExecutionResult", _RESULTS)
            added["score"] = verdicts.str.lower().eq("success").groupby(owners).mean()
            table.notes.append("No submission has a Score, so the share of tests passed is used.")
    is_compile, is_error = lower.eq("compile"), lower.eq("compile.error")
    if (is_compile | is_error).any():
        result = value_text(table, "Compile.Result")
        _require_words(
            table, result[is_compile & result.ne("")], "Compile.Result", _COMPILE_RESULTS
        )
        failed = is_error | (is_compile & result.str.lower().eq("error"))
        added["compile_error"] = _compile_errors(table, failed, is_attempt)
        # Code that does not compile is often never scored. Leaving it out would hide failures.
        unscored = added["compile_error"].index[
            added["compile_error"].eq("1") & ~scored[is_attempt]
        ]
        if by_tests:
            added["score"] = pd.concat([added["score"], pd.Series(0.0, unscored)])
        else:
            for label in filter(None, map(table.find, outcomes)):
                if value_text(table, label)[is_attempt].ne("").any():
                    table.cells[label] = table.text(label).mask(kind.index.isin(unscored), "0")
        if len(unscored):
            table.notes.append(
                f"{len(unscored):,} unscored submissions failed to compile, and score 0."
            )
    for name, count in kind[~is_attempt].value_counts(sort=False).items():
        table.aside[f"{name} event" if name else "no event type"] += count
    table.cells = table.cells[is_attempt]
    return added


def _verdicts(table: Table, is_test: pd.Series) -> pd.Series:
    """Each test's ExecutionResult; failing that, the one that its Score implies."""
    result = table.text("ExecutionResult")[is_test]
    score = value_text(table, "Score")[is_test]
    passed, failed = score.str.fullmatch(r"1(?:[.,]0*)?"), score.str.fullmatch(r"0(?:[.,][0-9]*)?")
    implied = passed.map({True: "Success", False: "TestFailed"}).where(passed | failed, "")
    return result.mask(result.eq(""), implied).astype("str").str.replace(";", ",")


def _require_words(table: Table, values: pd.Series, name: str, words: Sequence[str]) -> None:
    label = table.find(name, "Score", "EventType") or ""
    is_known = values.str.lower().isin([word.lower() for word in words])
    table.refuse(~is_known, label, f"gives no {name} of ProgSnap2's: {', '.join(words)}.")


def _owners_of_outcomes(table: Table, outcomes: pd.Series, is_submission: pd.Series) -> pd.Series:
    """The submission that each of these events belongs to. Without one, an attempt is lost."""
    owners = _owners(table, outcomes.index[outcomes], is_submission)
    cause = (
        "has an outcome, but is no Submit or Run.Program event and has none as its parent. "
        "Rename the type if it is an attempt, or else remove its rows."
    )
    table.refuse(
        outcomes & ~outcomes.index.isin(owners.index), table.find("EventType") or "", cause
    )
    return owners


def _move_grades(
    table: Table, is_grade: pd.Series, is_submission: pd.Series, score: str
) -> np.ndarray:
    """Early data sets log a grade as an event of its own. Returns the rows that were graded."""
    own = value_text(table, score)[is_grade].ne("").any()
    label = table.find(score if own else "InterventionMessage") or score
    grades = value_text(table, label)
    owners = _owners_of_outcomes(table, is_grade & grades.ne(""), is_submission)
    grades = grades[owners.index]
    numbers = parse_numbers(table, label, grades.str.removesuffix("%"), largest=100)
    table.refuse(numbers.isna(), label, "is not a grade.")
    is_regrade = numbers.ne(numbers.groupby(owners).transform("first"))
    table.refuse(is_regrade, label, "differs from an earlier grade of the same submission.")
    grades = grades.groupby(owners).first()
    table.cells[table.find(score) or score] = grades.reindex(table.cells.index, fill_value="")
    return grades.index.to_numpy()


def _compile_errors(table: Table, failed: pd.Series, is_attempt: pd.Series) -> pd.Series:
    """For each attempt, "1" if one of the `failed` compilations is its own, and otherwise "0"."""
    state, events = table.text("CodeStateID"), failed.index[failed]
    owners = _owners(table, events, is_attempt)
    # Where event ids repeat, a link can lead to another attempt.
    own_state = state.loc[owners.index]
    owners = owners[own_state.eq("") | own_state.eq(state.loc[owners].set_axis(owners.index))]
    broken = is_attempt.index.isin(owners)

    if len(unlinked := events.difference(owners.index)):
        # The state alone would not do: a later attempt can submit the same code again.
        time = table.text("ServerTimestamp")
        time = time.mask(time.eq(""), table.text("ClientTimestamp"))
        key = table.text("SubjectID") + "\0" + table.text("ProblemID") + "\0" + state + "\0" + time
        broken |= (key.isin(key.loc[unlinked]) & state.ne("") & time.ne("")).to_numpy()
    return pd.Series(broken, index=is_attempt.index)[is_attempt].astype("int8").astype("str")


def _owners(table: Table, events: pd.Index, candidates: pd.Series) -> pd.Series:
    """The row of the candidate that each event belongs to, for the events that belong to one."""
    owners = pd.Series(float("nan"), index=events)
    if len(events):
        student = table.text("SubjectID")

        def link(ids: pd.Series, to_ids: pd.Series) -> pd.Series:
            """For each id, the same student's first row that has it."""
            keys = (student + "\0" + to_ids)[to_ids.ne("")].drop_duplicates()
            return (student + "\0" + ids).map(pd.Series(keys.index, index=keys))

        parent = link(table.text("ParentEventID"), table.text("EventID"))
        execution = table.text("ExecutionID")
        same_run = link(execution, execution.where(candidates, ""))
        # An event hangs from the attempt, or from a run or a compilation that does.
        above = parent.loc[events]
        for _ in range(3):
            owners = owners.fillna(above.where(above.isin(candidates.index[candidates])))
            above = above.map(parent)
        owners = owners.fillna(same_run)
    return owners.dropna().astype("int64")
