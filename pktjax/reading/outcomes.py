"""Reads `correct` and `score`."""

import pandas as pd

from pktjax.reading.numbers import parse_numbers, value_text
from pktjax.reading.table import Table

_WORDS = dict.fromkeys(["true", "t", "yes", "y"], "1") | dict.fromkeys(
    ["false", "f", "no", "n"], "0"
)


def read_outcomes(table: Table, full_mark: float | None) -> None:
    """Makes `correct` 0 or 1 and `score` a share, and sets aside the rows that have neither."""
    text = value_text(table, "correct").str.lower().replace(_WORDS)
    correct = parse_numbers(table, "correct", text, largest=1)
    table.refuse(
        text.ne("") & ~correct.isin([0, 1]),
        "correct",
        "is not 0 or 1 (or true or false). Recode it, or if the column holds marks, "
        "give --column score=NAME and --full-mark.",
    )
    if "score" in table.cells:
        score = _read_scores(table, full_mark)
        table.cells["score"] = score
        correct = correct.fillna(score.eq(1).astype(float).where(score.notna()))
    elif full_mark is not None:
        table.notes.append("There is no score column, so --full-mark has no effect.")
    table.cells["correct"] = correct.eq(1).astype("int8")
    table.set_aside(correct.isna(), "no outcome")
    if correct.isna().any():
        table.notes.append(f"{correct.isna().sum():,} rows have no outcome and are set aside.")


def _read_scores(table: Table, full_mark: float | None) -> pd.Series:
    text = value_text(table, "score")
    full = full_mark or 1.0
    marks = parse_numbers(table, "score", text.str.removesuffix("%").str.rstrip(), largest=full)
    table.refuse(text.ne("") & marks.isna(), "score", "is not a number.")
    score = (marks / full).mask(text.str.endswith("%"), marks / 100)
    table.refuse(score < 0, "score", "is below 0.")
    table.refuse(
        score > 1,
        "score",
        f"is above the full mark, {full:g}. Give the mark of a fully correct answer with "
        f"--full-mark (the highest here is {marks.max():g}).",
    )
    return score
