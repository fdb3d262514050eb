"""Reads the names of students, assignments, problems and skills."""

import re
from collections import Counter
from functools import partial

import pandas as pd

from pktjax.reading.merging import SKILL_SEPARATOR
from pktjax.reading.numbers import without_zero_decimals
from pktjax.reading.table import Table, as_text, composed, on_distinct

_LIST = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*)\)")  # as Python, JSON and databases write one
_BETWEEN_NAMES = ";|,"
_BETWEEN_NUMBERS = "_+/&: "  # these also occur within names


def read_names(table: Table, skill_separator: str | None) -> None:
    for column in table.cells.columns.intersection(["student", "assignment", "problem", "skill"]):
        read = partial(_read_distinct, table, column, skill_separator)
        table.cells[column] = on_distinct(as_text(table.cells[column]), read)


def split_skills(cell: str, separator: str) -> str:
    """A cell as --skill-separator reads it: its skills, joined as pktjax joins them."""
    if separator.lower() == "none":
        return re.sub("~{2,}", "~", cell)
    if (inside := _LIST.fullmatch(cell)) and not re.search(r"[][{}()]", inside[0][1:-1]):
        parts = [part.strip().strip("'\"") for part in inside[0][1:-1].split(separator)]
    else:
        parts = [part.strip() for part in cell.split(separator)]
    return SKILL_SEPARATOR.join(filter(None, parts))


def _read_distinct(table: Table, column: str, separator: str | None, names: pd.Series) -> pd.Series:
    def refuse(faulty: pd.Series, cause: str) -> None:
        if faulty.any():
            table.refuse(table.text(column).isin(names[faulty]), column, cause)

    names = names.str.strip()
    cause = "runs over several lines. Look for a stray double quote."
    refuse(names.str.contains("\n", regex=False), cause)
    cause = "is a long id that was rounded when stored as a number. Export the column as text."
    refuse(names.str.fullmatch("[0-9][.,][0-9]+[Ee][+][0-9]+"), cause)
    if column == "student":
        refuse(names.eq(""), "names no student.")
    if column != "skill":
        return composed(_with_one_spelling(table, column, names))
    if separator not in (None, SKILL_SEPARATOR):
        names = names.map(partial(split_skills, separator=separator)).astype("str")
    elif not (separator or table.published or table.is_settled) and (found := _find_list(names)):
        refuse(
            names.eq(found[0]),
            f"seems to list several skills. To split such cells, give --skill-separator "
            f'"{found[1]}". If each is one skill, give --skill-separator none.',
        )
    return composed(names.str.replace(f" *{SKILL_SEPARATOR} *", SKILL_SEPARATOR, regex=True))


def _with_one_spelling(table: Table, column: str, names: pd.Series) -> pd.Series:
    """Joining two exports can leave both 1 and 1.0. Beside 1.1, though, 1.0 is a name."""
    decimals = names[names.str.fullmatch("[0-9]+[.,][0-9]+")]
    whole = without_zero_decimals(decimals)
    twice = whole[whole.isin(names) | whole.duplicated(keep=False)] if len(whole) else whole
    if twice.empty or (column != "student" and whole.eq(decimals).any()):
        return names
    if (twice := twice[twice.ne(decimals[twice.index])]).empty:
        return names
    table.notes.append(
        f"In {table.label(column)!r}, {names[twice.index[0]]!r} and "
        f"{twice.iloc[0]!r} are read as one name, as is any other number written both ways."
    )
    return names.mask(names.index.isin(twice.index), twice)


def _find_list(names: pd.Series) -> tuple[str, str] | None:
    """A cell whose parts recur as skills or in other lists, and what separates them."""
    if names.str.contains(SKILL_SEPARATOR, regex=False).any():
        return None
    for separator in _BETWEEN_NAMES + _BETWEEN_NUMBERS:
        if not names.str.contains(separator, regex=False).any():
            continue
        cells = {x: split_skills(x, separator).split(SKILL_SEPARATOR) for x in names.tolist()}
        alone = {parts[0] for parts in cells.values() if len(parts) == 1}
        uses = Counter(part for parts in cells.values() for part in set(parts))
        for cell, parts in cells.items():
            if separator in _BETWEEN_NAMES or all(map(str.isdecimal, parts)):
                recur = any(uses[part] > 1 for part in parts)
            else:
                recur = separator != " " and alone.issuperset(parts)
            if len(parts) > 1 and recur:
                return cell, separator
    return None
