"""The choices that a user makes about how a log is read."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from pktjax.errors import InputError
from pktjax.reading.table import COLUMNS, cell_text

_OF_TIES = ("rows_in_order", "keep_ties", "trust_ties", "order")
_CHOICES = {"order": ("time", "file"), "time_unit": ("s", "ms"), "repeats": ("merge", "keep")}


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `read_log`, checked. `dataclasses.asdict` makes them fit JSON."""

    columns: Mapping[str, str] = field(default_factory=dict)
    full_mark: float | None = None
    order: str = "time"
    trust_ties: bool = False
    day_first: bool | None = None
    encoding: str | None = None
    language: str | None = None
    rows_in_order: bool = False
    keep_ties: bool = False
    time_unit: str | None = None
    repeats: str | None = None
    right: Sequence[str] = ()
    no_outcome: Sequence[str] = ()
    skill_separator: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", dict(self.columns))
        for name in ("right", "no_outcome"):
            object.__setattr__(self, name, _words(getattr(self, name)))
        for column, label in self.columns.items():
            if column not in COLUMNS:
                raise InputError(
                    f"--column {column}={label}: pktjax has no column {column!r}. "
                    f"The name before '=' is one of {', '.join(COLUMNS)}."
                )
        if self.full_mark is not None and not 0 < self.full_mark < math.inf:
            raise InputError(f"--full-mark must be a number above 0, not {self.full_mark}.")
        for name, (one, other) in _CHOICES.items():
            if (value := getattr(self, name)) not in (one, other, getattr(Options, name)):
                raise InputError(f"{name} must be {one!r} or {other!r}, not {value!r}.")
        if self.keep_ties and (self.rows_in_order or self.trust_ties):
            flag = "--rows-in-order" if self.rows_in_order else "--trust-ties"
            raise InputError(f"{flag} separates equal times, and --keep-ties does not. Give one.")
        if self.skill_separator == "":
            raise InputError("--skill-separator takes the text between two skills, or 'none'.")
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {self.encoding}: no such text encoding. Try utf-8 or cp1252."
            ) from None

    def with_(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Keywords of `read_log`. One that is `given` replaces every answer to its question."""
        usual, columns = asdict(self), dict(given.get("columns") or {})
        if given.keys() & _OF_TIES:
            usual |= {name: getattr(Options, name) for name in _OF_TIES}
        if "max_score" in columns:
            usual["full_mark"] = None
        if "full_mark" in given:
            usual["columns"].pop("max_score", None)
        return usual | dict(given) | {"columns": usual["columns"] | columns}


def _words(given: object) -> tuple[str, ...]:
    """One value or several, as a cell would spell each."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(cell_text(value) for value in several if value is not None)
