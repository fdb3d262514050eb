"""Reads numbers written with either decimal mark, and refuses those that could be both."""

import math
from collections.abc import Sequence

import pandas as pd

from pktjax.reading.table import Table, as_text, on_distinct

# How R, pandas, databases and spreadsheets write a missing value. As names they are names.
_MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-")
FLAGS = dict.fromkeys(["true", "t", "yes", "y"], "1") | dict.fromkeys(
    ["false", "f", "no", "n"], "0"
)


def is_true(word: str) -> bool:
    word = word.strip().lower()
    return FLAGS.get(word, word) in ("1", "1.0")


def value_text(table: Table, *names: str) -> pd.Series:
    """A column of numbers, outcomes or times as text, with "" for missing values."""
    return without_missing(table.text(*names))


def without_missing(text: pd.Series) -> pd.Series:
    if text.str.isdecimal().all():
        return text
    return text.mask(text.str.lower().isin(_MISSING), "")


def without_outcomes(text: pd.Series, no_outcome: Sequence[str]) -> pd.Series:
    """Makes "" of missing values, and of those that the user says are no answer."""
    return without_missing(text.mask(is_among(text, no_outcome), "") if no_outcome else text)


def is_among(text: pd.Series, words: Sequence[str]) -> pd.Series:
    """Whatever the letter case, and whether or not a whole number is written like -1.0."""

    def spelled(text: pd.Series) -> pd.Series:
        return text.str.strip().str.lower().str.replace(r"^(-?[0-9]+)[.,]0+$", r"\1", regex=True)

    wanted = spelled(pd.Series(words, dtype="str"))
    return on_distinct(text, lambda text: spelled(text).isin(wanted))


def as_floats(text: pd.Series) -> pd.Series:
    """Text that is known to be numbers, with either decimal mark and no thousands separator."""
    return text.str.replace(",", ".").astype("float64[pyarrow]").astype("float64")


def numbers_in(values: pd.Series) -> pd.Series:
    """A glance at any column, which refuses nothing: its plain numbers, and NaN for the rest."""

    def read(text: pd.Series) -> pd.Series:
        text = text.str.strip()
        return as_floats(text.where(text.str.fullmatch(r"-?[0-9]+(?:[.,][0-9]*)?")))

    return (
        values.astype("float64")
        if values.dtype.kind in "iuf"
        else on_distinct(as_text(values), read)
    )


def without_zero_decimals(ids: pd.Series) -> pd.Series:
    """One missing value makes a program write all of a column's ids like 439.0."""
    return ids.str.replace(r"^([0-9]+)[.,]0+$", r"\1", regex=True)


def _spelling(decimal: str, thousands: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '\xa0\u202f][0-9]{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?"


def _read_as(text: pd.Series, decimal: str, thousands: str) -> pd.Series:
    valid = text.where(text.str.fullmatch(_spelling(decimal, thousands)))
    return as_floats(valid.str.replace(f"[^0-9eE+{decimal}-]", "", regex=True))


def parse_numbers(
    table: Table, column: str, text: pd.Series, *, largest: float = math.inf
) -> pd.Series:
    """Numbers, with NaN where `text` holds none. Whole numbers stay exact, as int64.

    "1,234" is settled by `largest` or by the column's other values, or else refused.
    """
    short = text.str.isdecimal().all() and text.str.isascii().all() and text.str.len().max() < 19
    if short or text.str.fullmatch(r"[0-9]{1,18}|[1-8][0-9]{18}").all():
        return text.astype("int64[pyarrow]").astype("int64")
    point, comma = _read_as(text, ".", ","), _read_as(text, ",", ".")
    either = point.notna() & comma.notna() & (point != comma)
    if not either.any():
        return point.fillna(comma)
    if largest < 1000:
        return pd.concat([point, comma], axis=1).min(axis=1)
    only_point, only_comma = (point.notna() & comma.isna()), (comma.notna() & point.isna())
    if only_point.any() == only_comma.any():
        cause = "could have a decimal mark or a thousands separator. Save it without separators."
        table.refuse(either, column, cause)
    return point.fillna(comma) if only_point.any() else comma.fillna(point)
