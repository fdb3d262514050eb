"""Reads whether each answer was right, and its `score` as a share of the full mark."""

import re
from collections.abc import Sequence

import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.numbers import FLAGS, is_among, numbers_in, parse_numbers, without_outcomes
from pktjax.reading.options import Options
from pktjax.reading.table import Table, as_text, column_option, on_distinct, plain, shorten

_WORDS = {
    **FLAGS,
    **dict.fromkeys(["correct", "right", "pass", "passed"], "1"),
    **dict.fromkeys(["incorrect", "wrong", "fail", "failed"], "0"),
}
_NOT_AN_OUTCOME = (
    "is not 0 or 1 (or true or false). Name the values that are right with --right, and those "
    "that mean no answer with --no-outcome. If the column holds marks, give --column score=NAME "
    "and --full-mark."
)

_NAMES_A_FULL_MARK = re.compile("max|outof|possible|available|worth|full(mark|score)")
_ENOUGH = 10  # marks
_HISTORY = ("student", "assignment", "problem")


def read_outcomes(table: Table, options: Options) -> pd.Series:
    """Makes `correct` 0 or 1 and `score` a share. Returns which rows have neither."""
    if options.right:
        correct = _read_verdicts(table, options)
    else:
        correct = read_flags(table, "correct", _NOT_AN_OUTCOME, options.no_outcome)
    if "score" in table.cells:
        score = _read_scores(table, options)
        if options.no_outcome:  # often stored with a score of 0
            score = score.mask(is_among(table.text("correct"), options.no_outcome))
        table.cells["score"] = score
        correct = _settle_outcomes(table, options, correct, score)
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


def _read_scores(table: Table, options: Options) -> pd.Series:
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


def _settle_outcomes(
    table: Table, options: Options, correct: pd.Series, score: pd.Series
) -> pd.Series:
    """`correct`, or where it is missing, whether the score is full. The user may choose either."""
    by_score = score.eq(1).astype(float).where(score.notna())
    # Any score in between may be a pass, or not.
    contradicts = (correct.eq(1) & score.eq(0)) | (correct.eq(0) & score.eq(1))
    if table.is_settled or not contradicts.any():
        return correct.fillna(by_score)
    labels = {column: table.label(column) for column in ("correct", "score")}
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
