"""Keeps users' text from being run as a formula when a spreadsheet opens a CSV file."""

import re

_FORMULA = re.compile(r"[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def as_cell(text: str) -> str:
    """Puts an apostrophe before text that starts like a formula. Doing it twice changes nothing."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
