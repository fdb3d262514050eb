"""Checks and converts the columns that a layout found: the part that all layouts share."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pktjax.errors import InputError
from pktjax.reading import limits
from pktjax.reading.log import NO_SKILL
from pktjax.reading.merging import SKILL_SEPARATOR, as_problem, merge_events
from pktjax.reading.names import read_names
from pktjax.reading.numbers import parse_numbers, value_text, without_missing
from pktjax.reading.options import Options
from pktjax.reading.outcomes import read_outcomes
from pktjax.reading.table import (
    COLUMNS,
    SETTLED,
    TIME_ZONE,
    FaultyRows,
    Table,
    as_text,
    constant,
    holds_objects,
    map_distinct,
)
from pktjax.reading.times import parse_times
from pktjax.sorting import sort_order

_REQUIRED = (("student",), ("problem", "skill"), ("correct", "score"))


def clean(table: Table, options: Options) -> Table:
    """Leaves one row per attempt in `table`, each of pktjax's columns in its final type.

    Returns the rows that have no outcome, read in the same way.
    """
    if missing := [choices for choices in _REQUIRED if table.cells.filter(choices).columns.empty]:
        what = " column and no ".join(" or ".join(map(repr, choices)) for choices in missing)
        flags = " ".join(f"--column {choices[0]}=NAME" for choices in missing)
        marks = " For marks, give score=NAME in place of correct." * (_REQUIRED[-1] in missing)
        raise table.missing(what, f"Give the file's own names with {flags}.{marks}")
    _require_rows(table)
    for column in table.cells.columns.intersection(list(COLUMNS)):
        if holds_objects(values := table.cells[column]):
            cause = f"is a list. Join skills with {SKILL_SEPARATOR!r}, and tests with ';'."
            table.refuse(values.astype(object).map(pd.api.types.is_list_like), column, cause)
    if not table.is_settled:
        table.cells = table.cells.drop(columns=SETTLED, errors="ignore")
    _drop_unused(table, "max_score")
    is_open = read_outcomes(table, options)
    if is_open.any():
        is_nameless = table.text("student").eq("") | (
            table.text("problem").eq("") & table.text("skill").eq("")
        )
        table.set_aside(is_open if is_open.all() else is_open & is_nameless, "no outcome")
        is_open = is_open.loc[table.cells.index]
    _require_rows(table)
    _drop_unused(table, "time", "order", "score", rows=~is_open)
    _read_text(table, options)
    parsers: dict[str, Callable[[Table], pd.Series]]
    parsers = {"time": partial(parse_times, options=options), "order": _read_order}
    is_blank = {x: _read_clock(table, x, parsers[x], is_open) for x in parsers if x in table.cells}
    unanswered = replace(table, cells=table.cells[is_open], notes=[], aside=Counter())
    for column, rows in is_blank.items():
        unanswered.cells[column] = unanswered.cells[column].mask(rows[is_open])
    table.set_aside(is_open, "no outcome")
    merge_events(table)
    merge_events(unanswered, must_agree=False)
    names = table.cells.filter(["problem", "skill"])
    table.refuse(names.eq("").all(axis=1), names.columns[0], "names no problem or skill.")
    table.cells = table.cells.drop(columns=["event_id", TIME_ZONE], errors="ignore")
    return unanswered


def clean_scaffolds(table: Table, options: Options) -> pd.DataFrame | None:
    """One row per scaffold answer, by student and order."""
    if (scaffolds := table.scaffolds) is None:
        return None
    scaffolds.set_aside(read_outcomes(scaffolds, options), "no outcome")
    read_names(scaffolds, None)
    scaffolds.cells["order"] = _read_order(scaffolds)
    merge_events(scaffolds)
    table.notes += [f"Among the scaffolds: {note}" for note in scaffolds.notes]
    columns = ["student", "assistment_id", "problem", "order", "correct"]
    cells = scaffolds.cells.filter(columns).reset_index(names="row")
    student = pd.factorize(cells["student"], sort=True)[0]
    return cells.take(sort_order(student, cells["order"].to_numpy())).reset_index(drop=True)


def complete(table: Table) -> pd.DataFrame:
    """The columns of `Log.attempts`, with stand-ins for the names that the log does not give."""
    attempts = table.cells.reset_index(names="row")
    if "problem" not in attempts:
        problem = _as_problems(attempts["skill"])
    elif (problem := attempts["problem"]).eq("").any():
        problem = _filled(problem, _as_problems(attempts["skill"]))
    skill = attempts.get("skill", problem)
    if table.skill_tags and (untagged := skill.eq("").sum()):
        table.notes.append(f"{untagged:,} attempts have no skill and share {NO_SKILL!r}.")
    assignment = attempts.get("assignment")
    assignment = constant("all", attempts.index) if assignment is None else assignment
    if 0 < (unassigned := assignment.eq("").sum()) < len(assignment):
        table.notes.append(f"{unassigned:,} attempts have no assignment and are put in 'all'.")
    attempts = attempts.assign(
        problem=problem,
        skill=_filled(skill, NO_SKILL if table.skill_tags else problem),
        assignment=_filled(assignment, "all"),
        moment=0,
    )
    own = ["row", *(column for column in COLUMNS if column in attempts)]
    if has_skills(table) and attempts["skill"].equals(attempts["problem"]):
        own.insert(own.index("problem"), own.pop(own.index("skill")))  # see `layouts.own`
    own.insert(own.index("correct") + 1, "moment")
    return attempts[[*own, *attempts.columns.drop(own)]]


def has_skills(table: Table) -> bool:
    return "skill" in table.cells and not table.cells["skill"].isin(["", NO_SKILL]).all()


def _as_problems(skills: pd.Series) -> pd.Series:
    has_several = any(SKILL_SEPARATOR in cell for cell in skills.unique())
    return map_distinct(skills, as_problem) if has_several else skills


def _filled(names: pd.Series, stand_in: pd.Series | str) -> pd.Series:
    is_empty = names.eq("")
    return names.mask(is_empty, stand_in) if is_empty.any() else names


def _require_rows(table: Table) -> None:
    if table.cells.empty:
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in table.aside.items())
        cause = f"every row is set aside ({reasons})" if reasons else "there are no data rows"
        raise InputError(f"{table.name}: no attempts, because {cause}.")


def _drop_unused(table: Table, *columns: str, rows: pd.Series | None = None) -> None:
    """A template's column that nobody filled in counts as absent."""
    for column in table.cells.columns.intersection(list(columns)):
        values = table.cells[column] if rows is None or rows.all() else table.cells[column][rows]
        # The first row nearly always settles it.
        if _are_missing(values.head(1)) and _are_missing(values):
            del table.cells[column]


def _are_missing(values: pd.Series) -> bool:
    return bool(without_missing(as_text(values).str.strip()).eq("").all())


def _read_text(table: Table, options: Options) -> None:
    read_names(table, options.skill_separator)
    cells, language = table.cells, options.language
    if "code" in cells:
        cells["code"] = as_text(cells["code"])
        size = pd.Series(pc.binary_length(pa.array(cells["code"])).to_numpy(), cells.index)
        table.refuse(size > limits.SUBMISSION_BYTES, "code", limits.too_large())
    if "tests" in cells:
        cells["tests"] = table.text("tests")
    if language or "language" in cells:
        cells["language"] = language.strip().lower() if language else table.text("language")
        cells["language"] = cells["language"].str.lower()


def _read_clock(
    table: Table, column: str, parse: Callable[[Table], pd.Series], is_open: pd.Series
) -> pd.Series:
    """Converts a column, and returns which of the unanswered rows give nothing readable in it."""
    given, is_blank = table.cells[column], is_open & False
    while True:
        try:
            table.cells[column] = parse(table)
        except FaultyRows as error:
            faulty = is_open & ~is_blank & given.index.isin(error.rows)
            if not faulty.any():
                raise
            is_blank |= faulty
            table.cells[column] = given.mask(is_blank, given[~is_open].iloc[0])
        else:
            return is_blank


def _read_order(table: Table) -> pd.Series:
    order = table.cells["order"]
    if order.dtype.kind == "i" and order.notna().all():
        return order.astype("int64")
    text = value_text(table, "order")
    if order.dtype.kind == "f":
        order = order.astype("float64")
    else:
        order = parse_numbers(table, "order", text)
    if order.dtype.kind == "i":
        return order
    table.refuse(text.ne("") & order.isna(), "order", "is not a number.")
    if "time" not in table.cells:
        table.refuse(order.isna(), "order", "gives no order, and there is no time to go by.")
    is_whole = order.mod(1).eq(0) & (order.abs() < 2**53)
    return order.astype("int64") if is_whole.all() else order
