"""One attempt, from a mapping with a log's columns. `read_log` is too slow for one row."""

import dataclasses
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.reading import Options
from pktjax.reading.layouts.own import USUAL
from pktjax.reading.merging import SKILL_SEPARATOR, as_problem, skills_in
from pktjax.reading.names import split_skills
from pktjax.reading.ordering import order_within_ties
from pktjax.reading.table import cell_text, plain

_USUAL_LAST_FIRST = [(name, plain(x)) for name, labels in USUAL.items() for x in labels[::-1]]


class Usual(NamedTuple):
    """What a model's training log says about reading one more attempt."""

    options: Options
    skills_of: Mapping[str, str]  # by problem
    assignment_of: Mapping[str, str]  # likewise, for a pooled model
    blanks: Mapping[str, str]  # for cells that are there but empty, and an absent assignment


@dataclasses.dataclass(frozen=True)
class Attempt:
    """An attempt that was made, or one to predict, of which no outcome is read."""

    row: Mapping[Any, Any]  # as it was given
    cells: Mapping[str, Any]  # by `plain` name; None where a value is missing
    problem: str
    skills: list[str]
    time: datetime | None
    order: float | None

    @classmethod
    def of(cls, row: Any, usual: "Usual") -> "Attempt":
        if hasattr(row, "_asdict"):  # from `itertuples`
            row = row._asdict()
        if not hasattr(row, "items"):
            raise InputError(f"An attempt is a dictionary or a row, not a {type(row).__name__}.")
        cells = {plain(name): None if pd.isna(x) is True else x for name, x in row.items()}
        if not {"row", "moment"} <= cells.keys():  # or it has been read once, into a `Log`
            cells = _as_the_log_was_read(cells, usual.options)
        cells = {"assignment": None, "time": None} | cells
        if not name_of(cells["assignment"]):
            named = name_of(cells.get("problem")) or name_of(cells.get("skill"))
            cells["assignment"] = usual.assignment_of.get(named)
        cells |= {x: y for x, y in usual.blanks.items() if not name_of(cells.get(x, y))}
        problem, skill = (name_of(cells.get(x)) for x in ("problem", "skill"))
        if not (problem or skill):
            raise InputError("An attempt needs a `problem` or a `skill`.")
        skill = skill or usual.skills_of.get(problem, problem)
        skill = SKILL_SEPARATOR.join(x.strip() for x in skill.split(SKILL_SEPARATOR))
        time, order = (
            _time(cells["time"]),
            _number(cells, "order"),
        )
        return cls(row, cells, problem or as_problem(skill), skills_in(skill), time, order)

    @property
    def skill(self) -> str:
        return SKILL_SEPARATOR.join(self.skills)

    @property
    def correct(self) -> bool:
        if (correct := _number(self.cells, "correct")) not in (0, 1):
            raise InputError(f"An attempt needs `correct`, 0 or 1, not {correct}.")
        return bool(correct)

    @property
    def score(self) -> float | None:
        score = _number(self.cells, "score")
        if score is not None and not 0 <= score <= 1:
            raise InputError(f"An attempt's `score` is a share from 0 to 1, not {score:g}.")
        return score

    def value(self, column: str) -> Any:
        """A column that the model reads, as `read_log` would give it."""
        if plain(column) not in self.cells or (column == "time" and self.time is None):
            raise InputError(f"The model reads an attempt's `{column}`, which is not given.")
        if column in ("time", "score", "correct"):
            return getattr(self, column)
        value = self.cells[plain(column)]
        return value if column == "vector" else _text(value)

    def label(self, column: str) -> str:
        known = {"problem": self.problem, "skill": self.skill}.get(plain(column))
        return known or self.value(column).strip()

    def ties_with(self, last: "Attempt | None") -> bool:
        """Refuses an attempt that comes before `last`. With no time or order, it comes after."""
        if last is None:
            return False
        for mine, theirs in ((self.time, last.time), (self.order, last.order)):
            if mine is not None and theirs is not None and mine != theirs:
                if mine < theirs:  # type: ignore[operator]
                    raise InputError(f"Attempts go in time order, but {mine} is before {theirs}.")
                return False
        if self.time and last.time and (self.order is None) != (last.order is None):
            raise InputError("Give an `order` to all of the attempts at one time, or to none.")
        return None not in (self.time, last.time) or None not in (self.order, last.order)


def in_tie_order(tie: Sequence[Attempt]) -> tuple[Attempt, ...]:
    """Tied attempts in the order that `read_log` gives them, whichever came first."""
    rows = pd.DataFrame(
        {name: name_of(x.cells.get(name)) for name in ("student", "assignment", "tests")}
        | {"problem": x.problem, "skill": x.skill, "time": x.time, "order": x.order}
        | {"correct": x.correct, "score": x.cells.get("score"), "code": x.cells.get("code")}
        for x in tie
    )
    order = order_within_ties(rows.dropna(axis=1, how="all"), np.zeros(len(tie), int))
    return tuple(tie[place] for place in order)


def _as_the_log_was_read(cells: dict[str, Any], options: Options) -> dict[str, Any]:
    """With the training log's column names, marks, words for right, separator and unit of time."""
    mapped = {plain(name): plain(label) for name, label in options.columns.items()}
    usual = {
        name: cells[label]
        for name, label in _USUAL_LAST_FIRST
        if label in cells and label not in mapped.values()
    }
    cells = usual | cells | {name: cells[label] for name, label in mapped.items() if label in cells}
    outcome = name_of(cells.get("correct")).casefold()
    if outcome in map(str.casefold, options.no_outcome):
        cells["correct"] = None
    elif options.right and outcome and _is_a_verdict(cells["correct"], options.right):
        cells["correct"] = outcome in map(str.casefold, options.right)
    if (full_mark := _number(cells, "maxscore") or options.full_mark) and cells.get("score"):
        cells["score"] = (_number(cells, "score") or 0) / full_mark
    if "correct" not in cells and full_mark and cells.get("score") is not None:
        cells["correct"] = cells["score"] == 1
    if "score" in mapped and "correct" not in mapped and cells.get("score") in (0, 1):
        cells["correct"] = cells["score"]  # the user chose it, for where the two contradict
    if options.skill_separator and isinstance(cells.get("skill"), str):
        cells["skill"] = split_skills(cells["skill"], options.skill_separator)
    if options.time_unit and isinstance(cells.get("time"), Real):
        seconds = cells["time"] / (1000 if options.time_unit == "ms" else 1)
        cells["time"] = datetime.fromtimestamp(seconds, UTC)
    return cells


def _is_a_verdict(value: Any, right: Sequence[str]) -> bool:
    """0 and 1 mean wrong and right, unless the log's own verdicts are numbers."""
    if isinstance(value, bool | np.bool_):
        return False
    return value not in (0, 1) or any(word.lstrip("-").isdecimal() for word in right)


def name_of(value: Any) -> str:
    return unicodedata.normalize("NFC", _text(value).strip())


def _text(value: Any) -> str:
    if not pd.api.types.is_scalar(value):
        raise InputError(
            f"A cell of an attempt is a {type(value).__name__}. Join skills with "
            f"{SKILL_SEPARATOR!r}, and verdicts with ';'."
        )
    return "" if value is None else cell_text(value)


def _number(cells: Mapping[str, Any], column: str) -> float | None:
    value = cells.get(column)
    if value is not None and not isinstance(value, Real | np.bool_):
        raise InputError(f"An attempt's `{column}` is a number, not {value!r}.")
    return value  # type: ignore[return-value]


def _time(value: Any) -> datetime | None:
    try:
        time = (
            value if value is None or isinstance(value, datetime) else datetime.fromisoformat(value)
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            f"An attempt's `time` is a datetime or ISO text, not {value!r}."
        ) from error
    return time and time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
