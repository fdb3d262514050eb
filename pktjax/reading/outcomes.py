"""Reads whether each answer was right."""

from collections.abc import Sequence

import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.marks import read_scores, settle_outcomes
from pktjax.reading.numbers import is_among, parse_numbers, without_outcomes
from pktjax.reading.options import Options
from pktjax.reading.table import Table, as_text, on_distinct, shorten

_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "correct", "right", "pass", "passed"], "1"),
    **dict.fromkeys(["false", "f", "no", "n", "incorrect", "wrong", "fail", "failed"], "0"),
}
_NOT_AN_OUTCOME = (
    "is not 0 or 1 (or true or false). Name the values that are right with --right, and those "
    "that mean no answer with --no-outcome. If the column holds marks, give --column score=NAME "
    "and --full-mark."
)


def read_outcomes(table: Table, options: Options) -> pd.Series:
    """Makes `correct` 0 or 1 and `score` a share. Returns which rows have neither."""
    if options.right:
        correct = _read_verdicts(table, options)
    else:
        correct = read_flags(table, "correct", _NOT_AN_OUTCOME, options.no_outcome)
    if "score" in table.cells:
        score = read_scores(table, options)
        if options.no_outcome:  # often stored with a score of 0
            score = score.mask(is_among(table.text("correct"), options.no_outcome))
        table.cells["score"] = score
        correct = settle_outcomes(table, options, correct, score)
    elif "max_score" in options.columns:
        raise table.missing("'score'", "--column max_score=NAME needs --column score=NAME.")
    elif options.full_mark is not None:
        table.notes.append("There is no score column, so --full-mark has no effect.")
    table.cells["correct"] = correct.eq(1).astype("int8")
    if correct.isna().any():
        table.notes.append(f"{correct.isna().sum():,} rows have no outcome and are set aside.")
    return correct.isna()


def read_flags(table: Table, column: str, cause: str, no_outcome: Sequence[str] = ()) -> pd.Series:
    """A column as 0, 1 or NaN for missing. Any other value is refused with `cause`."""

    def read(text: pd.Series) -> pd.Series:
        text = without_outcomes(text.str.strip(), no_outcome).str.lower().replace(_WORDS)
        return parse_numbers(table, column, text, largest=1).fillna(-1).where(text.ne(""))

    if column not in table.cells:
        return pd.Series(float("nan"), index=table.cells.index)
    flags = on_distinct(as_text(table.cells[column]), read)
    table.refuse(flags.notna() & flags.ne(0) & flags.ne(1), column, cause)
    return flags


def _read_verdicts(table: Table, options: Options) -> pd.Series:
    def read(text: pd.Series) -> pd.Series:
        is_right = is_among(text, options.right)
        return is_right.astype(float).where(
            is_right | without_outcomes(text, options.no_outcome).ne("")
        )

    if "correct" not in table.cells:
        raise table.missing("'correct'", "--right needs one. Give --column correct=NAME.")
    text = table.text("correct")
    correct = on_distinct(text, read)
    # One student may well have nothing right yet. In a class, the word is misspelled.
    if correct.max() == 0 and table.text("student").nunique() > 1:
        raise InputError(
            f"{table.name}: no outcome is {' or '.join(map(repr, options.right))}, which --right "
            f"names. The outcomes are {', '.join(map(shorten, text.unique()[:8]))}."
        )
    return correct
