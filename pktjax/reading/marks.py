"""Reads `score` as a share of the full mark, and checks it against the columns beside it."""

import re

import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.numbers import numbers_in, parse_numbers, without_outcomes
from pktjax.reading.options import Options
from pktjax.reading.table import Table, as_text, column_option, on_distinct, plain

_NAMES_A_FULL_MARK = re.compile("max|outof|possible|available|worth|full(mark|score)")
_ENOUGH = 10  # marks
_HISTORY = ("student", "assignment", "problem")


def read_scores(table: Table, options: Options) -> pd.Series:
    """NaN where a row has no score."""
    per_row = "max_score" in table.cells
    full = _read_full_marks(table, options) if per_row else options.full_mark or 1.0
    largest = pd.Series(full).max()

    def read(text: pd.Series) -> pd.Series:
        text = without_outcomes(text.str.strip(), options.no_outcome)
        digits = text.str.removesuffix("%").str.rstrip()
        marks = parse_numbers(table, "score", digits, largest=largest)
        cause = "is not a number. If it means no answer, give it with --no-outcome."
        table.refuse(text.ne("") & marks.isna(), "score", cause)
        return marks

    text = as_text(table.cells["score"])
    marks = on_distinct(text, read)
    is_percentage = on_distinct(text, lambda text: text.str.rstrip().str.endswith("%"))
    score = (marks / full).mask(is_percentage, marks / 100)  # 0 out of 0 is no outcome
    table.refuse(marks < 0, "score", "is below 0. If it means no answer, give --no-outcome.")
    if isinstance(full, pd.Series):
        _check_against_full_marks(table, marks.mask(is_percentage), full)
        table.refuse(score > 1, "score", "is above its row's full mark.")
        del table.cells["max_score"]  # or the share would be divided again when read again
        return score
    if options.full_mark or marks.max() > 1:
        _refuse_unmapped_full_marks(table, marks.mask(is_percentage), options.full_mark)
    table.refuse(
        score > 1,
        "score",
        f"is above the full mark, {full:g}. Give the mark of a fully correct answer with "
        f"--full-mark (the highest here is {score.max() * full:g}), or each row's with "
        "--column max_score=NAME.",
    )
    return score


def _read_full_marks(table: Table, options: Options) -> pd.Series:
    def read(text: pd.Series) -> pd.Series:
        text = without_outcomes(text.str.strip(), options.no_outcome)
        full = parse_numbers(table, "max_score", text)
        table.refuse(text.ne("") & ~(full >= 0), "max_score", "is not a number of marks.")
        return full

    full = on_distinct(as_text(table.cells["max_score"]), read)
    if options.full_mark:
        cause = f"is not the --full-mark, {options.full_mark:g}. Leave that option out."
        table.refuse(full.notna() & full.ne(options.full_mark), "max_score", cause)
    return full


def _check_against_full_marks(table: Table, marks: pd.Series, full: pd.Series) -> None:
    table.refuse(marks.notna() & full.isna(), "max_score", "gives no full mark for its score.")
    if marks.count() >= _ENOUGH and marks.max() <= 1 < full.min() and marks.any():
        raise InputError(
            f"{table.name}: no score is above 1, though every {table.labels['max_score']!r} is. "
            "If the scores are shares already, remove or rename that column."
        )


def _refuse_unmapped_full_marks(table: Table, marks: pd.Series, full_mark: float | None) -> None:
    """With one full mark for all, 5 out of 5 would be wrong beside 10 out of 10."""
    marks = marks.dropna()
    for label in table.unmapped if len(marks) else ():
        cells = table.cells[label].loc[marks.index]
        if not (numbers_in(cells.head(100)) >= marks.head(100)).all():  # which settles most
            continue
        full = numbers_in(cells)
        is_reached = marks[marks == full].nunique() > 1 and (marks < full).any()
        could_be = (full >= marks).all() and full.ne(full_mark or marks.max()).any()
        if could_be and (is_reached or _NAMES_A_FULL_MARK.search(plain(label))):
            keys = [as_text(x).loc[full.index] for _, x in table.cells.filter(_HISTORY).items()]
            # A best score so far would rise between a student's attempts at one problem.
            if "problem" not in table.cells or full.groupby(keys).nunique().max() == 1:
                raise InputError(
                    f"{table.name}: {label!r} seems to hold each row's full mark. Give "
                    f"{column_option('max_score', label)}, and no --full-mark. If it holds "
                    "something else, remove that column."
                )


def settle_outcomes(
    table: Table, options: Options, correct: pd.Series, score: pd.Series
) -> pd.Series:
    """`correct`, or where it is missing, whether the score is full. The user may choose either."""
    by_score = score.eq(1).astype(float).where(score.notna())
    # Any score in between may be a pass, or not.
    contradicts = (correct.eq(1) & score.eq(0)) | (correct.eq(0) & score.eq(1))
    if table.is_settled or not contradicts.any():
        return correct.fillna(by_score)
    labels = {column: table.labels.get(column, column) for column in ("correct", "score")}
    chosen = [column for column in labels if column in options.columns]
    if len(chosen) != 1 and not table.published:
        flags = " or ".join(column_option(*pair) for pair in labels.items())
        cause = (
            f"contradicts {labels['score']!r}. Choose the outcome with either {flags}, not both."
        )
        table.refuse(contradicts, "correct", cause)
    outcome = "score" if chosen == ["score"] else "correct"
    table.findings["outcome-chosen"] = (
        f"{labels['correct']!r} and {labels['score']!r} contradict each other in "
        f"{contradicts.sum():,} rows, and {labels[outcome]!r} gives the outcome."
    )
    return by_score if outcome == "score" else correct.fillna(by_score)
