"""ASSISTments logs (Feng, Heffernan and Koedinger, 2009), in the forms of 2009 to 2017."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from pktjax.reading.delimited import Dialect, all_but, any_of
from pktjax.reading.merging import SKILL_SEPARATOR
from pktjax.reading.numbers import parse_numbers, without_missing, without_zero_decimals
from pktjax.reading.outcomes import read_flags
from pktjax.reading.source import Source
from pktjax.reading.table import Table, as_text, on_distinct

NAME = "ASSISTments"
_IDS = ("order_id", "assistment_id", "user_id", "problem_id", "skill_id", "skill_name")
HEADER: tuple[str, ...] = (*_IDS, "original", "log_id", "sequence_id", "studentId", "startTime")

Names = Mapping[str, list[str]]  # of each column's names, the first that has values is used
_2009: Names = {  # the 2012-13 file has the last ones
    "student": ["user_id"],
    "problem": ["problem_id"],
    "skill": ["skill_id", "skill_name", "skill"],
    "correct": ["correct"],
    "order": ["order_id", "problem_log_id"],
}
_2015: Names = {
    "student": ["user_id"],
    "skill": ["sequence_id"],
    "correct": ["correct"],
    "order": ["log_id"],
}
_2017: Names = {
    "student": ["studentId"],
    "problem": ["problemId"],
    "skill": ["skill"],
    "correct": ["correct"],
    "time": ["startTime"],
}
_DIALECT = Dialect(
    # Most of these tell how the answer went, so as an item class they would give it away.
    unused=any_of(
        *("attempt_count", "ms_first_response", "hint_count", "hint_total", "overlap_time"),
        *("answer_id", "answer_text", "first_action", "bottom_hint", "actions", "end_time"),
        *("opportunity", "opportunity_original", "position", "type", "base_sequence_id"),
        "Average_confidence(*)",
        "",  # the row numbers of the collapsed file
    ),
    # The official file is Latin-1 and its copies are UTF-8. They differ in what students typed.
    bad_bytes="backslashreplace",
    longest_record=1 << 22,
)
# Its other columns, about 70, are made from the student's answers, later ones included.
_KEPT_2017 = ("MiddleSchoolId", "assignmentId", "assistmentId", "problemType", "original")


def recognises(source: Source) -> bool:
    return _names_in(source) is not None


def _names_in(source: Source) -> Names | None:
    find = source.header.find
    if find("student"):
        return None
    is_2017 = find("studentId") and find("startTime") and not find(*_2009["order"])
    if is_2017 and find("original", "assistmentId", "MiddleSchoolId"):
        return _2017
    if find("original") and sum(bool(find(name)) for name in _IDS) >= 2:
        return _2009
    is_plain = "student" in source.options.columns or find("problem_id", "skill_id")
    return _2015 if all(find(*names) for names in _2015.values()) and not is_plain else None


def read(source: Source) -> Table:
    names, dialect = _names_in(source) or _2009, _DIALECT
    if names is _2017:
        dialect = replace(dialect, unused=all_but(*_KEPT_2017, *(x for (x,) in names.values())))
    table = source.table_in(dialect)
    columns = _find_columns(table, names, source.options.columns)
    is_scaffold = _find_scaffolds(table) if names is _2009 else None
    if label := table.find("simulated"):
        table.simulated = bool(read_flags(table, label, "is not 1 or 0.").eq(1).any())
        del table.cells[label]

    table.select(columns, extras=True)
    table.skill_tags = table.published = True
    table.per_skill = tuple(filter(None, map(table.find, ["skill_id", "skill_name"])))
    _read_ids(table, source.text_file is not None)
    if "score" not in columns:
        _read_partial_credit(table)
    if is_scaffold is not None:
        kept = ["student", "assistment_id", "problem", "order", "correct", "score", "event_id"]
        cells = table.cells.filter(kept)[is_scaffold]
        table.scaffolds = Table(table.name, cells, table.locate, [], table.labels, published=True)
        table.set_aside(is_scaffold, "scaffold")
    return table


def _find_scaffolds(table: Table) -> pd.Series:
    label = table.find("original") or ""
    original = read_flags(table, label, "is not 1 (an original problem) or 0 (a scaffold).")
    table.refuse(original.isna(), label, "does not say whether the problem is a scaffold.")
    del table.cells[label]
    return original.eq(0)


def _find_columns(table: Table, names: Names, column_map: Mapping[str, str]) -> dict[str, str]:
    def find(choices: list[str]) -> str:
        labels = list(filter(None, map(table.find, choices)))
        filled = (label for label in labels[:-1] if table.text(label).ne("").any())
        return next(filled, labels[-1])

    wanted = {column: choices for column, choices in names.items() if column not in column_map}
    if "score" in column_map:
        wanted.pop("correct", None)
    firsts = [table.find(*choices) or choices[0] for choices in wanted.values()]
    table.require(*firsts, advice="An ASSISTments log needs each; --column gives other names.")
    optional = {"event_id": names.get("order", []), "time": ["start_time"]}
    wanted |= {column: choices for column, choices in optional.items() if table.find(*choices)}
    return {**{column: find(choices) for column, choices in wanted.items()}, **column_map}


def _read_ids(table: Table, was_decoded: bool) -> None:
    escaped = []

    def tidy(ids: pd.Series) -> pd.Series:
        ids = ids.str.strip()
        if was_decoded and ids.str.contains(r"\\x[89a-f][0-9a-f]").any():
            escaped.append(table.label(str(ids.name)))
        return without_zero_decimals(ids)

    def tidy_skills(skills: pd.Series) -> pd.Series:
        skills = without_missing(tidy(skills)).replace("noskill", "")
        collapsed = skills.str.fullmatch("[0-9]+(?:_[0-9]+)+")
        return skills.mask(collapsed, skills.str.replace("_", SKILL_SEPARATOR))

    if label := table.find("assistment_id"):
        table.cells = table.cells.rename(columns={label: "assistment_id"})
    for column in table.cells.columns.intersection(["student", "problem", "assistment_id"]):
        table.cells[column] = on_distinct(as_text(table.cells[column]), tidy)
    for column in ("skill", *table.per_skill):
        table.cells[column] = on_distinct(as_text(table.cells[column]), tidy_skills)
    if escaped:
        table.notes.append(
            f"Bytes that are not text are written like \\xe9 in {', '.join(escaped)}. "
            "--encoding latin-1 reads them as letters."
        )


def _read_partial_credit(table: Table) -> None:
    """Later files give a share of the mark in `correct`."""
    text = without_missing(as_text(table.cells["correct"]).drop_duplicates().str.strip())
    if parse_numbers(table, "correct", text, largest=1).between(0, 1, inclusive="neither").any():
        table.cells = table.cells.rename(columns={"correct": "score"})
        table.labels["score"] = table.labels.pop("correct")
        table.notes.append("'correct' holds partial credit. Only the full mark counts as correct.")
