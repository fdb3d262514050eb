"""PSLC DataShop's exports, by student-step (as in the KDD Cup 2010) or by transaction."""

import re
from collections.abc import Sequence
from functools import reduce

import pandas as pd

from pktjax.reading.delimited import Dialect, all_but, any_of
from pktjax.reading.merging import SKILL_SEPARATOR
from pktjax.reading.numbers import value_text, without_zero_decimals
from pktjax.reading.source import Source
from pktjax.reading.table import TIME_ZONE, Table, as_text, on_distinct, plain
from pktjax.reading.times import find_zone

NAME = "Cognitive Tutor"
_STUDENT, _PROBLEM, _STEP, _TRY = "Anon Student Id", "Problem Name", "Step Name", "Attempt At Step"
_OUTCOMES = ("Correct First Attempt", "First Attempt")
# The outcome is settled here. By its start or its end, a step could follow one answered later.
_TIME = "First Transaction Time"
HEADER: tuple[str, ...] = (_STUDENT, _PROBLEM, _STEP, *_OUTCOMES, _TIME, _TRY, "Outcome")

# Asking for a hint counts as wrong, as it does in DataShop's error rates.
_WORDS = {"correct": "1", "incorrect": "0", "hint": "0", "study": "", "unknown": ""}
_AUTOMATIC_MODELS = (plain("KC (Single-KC)"), plain("KC (Unique-step)"))
_ACTOR = "Student Response Subtype"
# Most of the columns that are left out tell how the step went, and would give it away.
_STEPS = Dialect(
    unused=any_of(
        *("Row", "Sample", "Step Start Time", "Correct Transaction Time", "Step End Time"),
        *("*Step Duration (sec)", "Incorrects", "Hints", "Corrects"),
        *("Opportunity (*", "Predicted Error Rate (*"),
    ),
    stray_quotes=True,
)
_TRANSACTIONS = Dialect(
    unused=all_but(
        *(*HEADER, _ACTOR, "Transaction Id", "Time", "Time Zone", "Problem View"),
        *("KC", "KC (*", "Level (*", "Condition*", "School", "Class"),
    ),
    stray_quotes=True,
)


def recognises(source: Source) -> bool:
    find = source.header.find
    if find("student") or sum(bool(find(name)) for name in HEADER) < 3:
        return False
    # Without first attempts, an export whose columns are all mapped is a plain table.
    return bool(find(*_OUTCOMES)) or "student" not in source.options.columns


def read(source: Source) -> Table:
    by_try = bool(source.header.find(_TRY, "Outcome")) and not source.header.find(*_OUTCOMES)
    table, column_map = source.table_in(_TRANSACTIONS if by_try else _STEPS), source.options.columns
    outcomes, time = (("Outcome",), "Time") if by_try else (_OUTCOMES, _TIME)
    required = {"student": [_STUDENT], "problem": [_PROBLEM, _STEP], "correct": [outcomes[0]]}
    if table.find(*outcomes) or "score" in column_map:
        del required["correct"]
    names = [name for column in required if column not in column_map for name in required[column]]
    kind = "transaction" if by_try else "student-step"
    table.require(*names, *[_TRY] * by_try, advice=f"A {kind} export needs them.")
    if by_try:
        _keep_first_tries(table)
    _join_skill_columns(table)

    found = {
        "student": table.find(_STUDENT),
        "correct": None if "score" in column_map else table.find(*outcomes),
        "time": table.find(time),
        "skill": None if "skill" in column_map else _choose_model(table),
        "event_id": table.find("Transaction Id") if by_try else None,
    }
    columns = {**{column: label for column, label in found.items() if label}, **column_map}
    added = _identify_steps(table)
    label = table.find(columns.get("correct", _OUTCOMES[0]))
    if label and label == table.find("First Attempt", "Outcome") and not source.options.right:
        _read_words(table, label, source.options.no_outcome)
    if by_try and "time" not in column_map:
        added |= _time_zones(table)
    table.select(columns, extras=True)
    table.cells = table.cells.assign(**{k: v for k, v in added.items() if k not in column_map})
    table.skill_tags, table.published = "skill" in columns, True
    _set_aside_untimed(table)
    return table


def _keep_first_tries(table: Table) -> None:
    number = on_distinct(value_text(table, _TRY), without_zero_decimals)
    is_known = number.str.fullmatch("[1-9][0-9]*|[.]?")
    table.refuse(~is_known, table.find(_TRY) or "", "is not a count of tries, from 1.")
    table.set_aside(number.str.fullmatch("[.]?"), "no step")
    table.set_aside(number[table.cells.index].ne("1"), "later try at a step")
    table.set_aside(table.text(_ACTOR).str.lower().eq("tutor-performed"), "done by the tutor")


def _time_zones(table: Table) -> dict[str, pd.Series]:
    """One zone throughout gives the right order even if its name, such as EDT, is not known."""
    zones = value_text(table, "Time Zone")
    names = zones.unique()
    return {} if len(names) == 1 and find_zone(names[0]) is None else {TIME_ZONE: zones}


def _join_skill_columns(table: Table) -> None:
    """A step's skills are in several columns of one name, which pandas numbers: `KC (A).1`."""

    def join(left: pd.Series, right: pd.Series) -> pd.Series:
        return (left + SKILL_SEPARATOR + right).where(left.ne("") & right.ne(""), left + right)

    labels = table.cells.columns.str.replace(r"(?i)^(KC\W.*\))\.[0-9]+$", r"\1", regex=True)
    cells = table.cells.set_axis(labels, axis=1)
    is_repeat = labels.duplicated() & labels.str.match(r"(?i)KC *(?:\(|$)")
    table.cells = cells.loc[:, ~is_repeat]
    for label in labels[is_repeat].unique():
        table.cells[label] = reduce(join, (as_text(x).str.strip() for _, x in cells[label].items()))


def _choose_model(table: Table) -> str | None:
    """The default KC model, or else the first one that a person made."""
    models = [label for label in table.cells if re.fullmatch(r"kc(\(.*\))?", plain(label))]
    models.sort(
        key=lambda label: (plain(label) != "kc(default)", plain(label) in _AUTOMATIC_MODELS)
    )
    if not models:
        table.notes.append(
            "There is no KC column, so each step is its own skill. "
            "If one has another name, give --column skill=NAME."
        )
    elif len(models) > 1:
        table.notes.append(
            f"The skills are those of {models[0]!r}. For another KC model "
            f"({', '.join(map(repr, models[1:]))}), give --column 'skill=NAME'."
        )
    return str(models[0]) if models else None


def _identify_steps(table: Table) -> dict[str, pd.Series]:
    """Step names such as R1C1 recur in many problems, so it takes both names to tell a step."""
    problem, step = table.text(_PROBLEM), table.text(_STEP)
    added = {"problem": (problem + " / " + step).where(problem.ne("") | step.ne(""), "")}
    # An export of several samples lists a step once for each.
    if table.find(_TIME) and table.find("Problem View"):
        keys = [added["problem"], *map(table.text, ["Problem Hierarchy", "Problem View", _TIME])]
        added["event_id"] = table.cells.groupby(keys, sort=False).ngroup()
    return added


def _read_words(table: Table, label: str, no_outcome: Sequence[str]) -> None:
    meanings = _WORDS | dict.fromkeys(map(str.lower, no_outcome), "")
    words = on_distinct(value_text(table, label), lambda words: words.str.lower())
    cause = f"is not one of {', '.join(_WORDS)}. Give --right WORD or --no-outcome WORD."
    table.refuse(~words.isin(["", *meanings]), label, cause)
    table.cells[label] = on_distinct(words, lambda words: words.replace(meanings))


def _set_aside_untimed(table: Table) -> None:
    """A step with no time cannot be placed among those that have one."""
    untimed = value_text(table, "time").isin(["", "."])
    if untimed.any() and not untimed.all():
        table.notes.append(f"{untimed.sum():,} steps have no time and are set aside.")
        table.set_aside(untimed, "no time")
