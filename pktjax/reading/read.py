"""The way from a path or a DataFrame to a `Log`."""

from collections.abc import Mapping, Sequence
from typing import Literal

import pandas as pd

from pktjax.reading.checking import check, merge_copies
from pktjax.reading.cleaning import clean, clean_scaffolds, complete, has_skills
from pktjax.reading.layouts import own, read_layout
from pktjax.reading.layouts.published import splits_of
from pktjax.reading.log import FINDINGS, Log
from pktjax.reading.merging import SKILL_SEPARATOR
from pktjax.reading.options import Options
from pktjax.reading.ordering import place_unanswered
from pktjax.reading.source import Input
from pktjax.reading.unmapped import note_unmapped

Data = Log | Input


def read_log(
    source: Input,
    *,
    test: Input | None = None,
    columns: Mapping[str, str] | None = None,
    full_mark: float | None = None,
    order: Literal["time", "file"] = "time",
    trust_ties: bool = False,
    day_first: bool | None = None,
    encoding: str | None = None,
    language: str | None = None,
    rows_in_order: bool = False,
    keep_ties: bool = False,
    time_unit: Literal["s", "ms"] | None = None,
    repeats: Literal["merge", "keep"] | None = None,
    right: Sequence[str] = (),
    no_outcome: Sequence[str] = (),
    skill_separator: str | None = None,
) -> Log:
    """Reads a log of attempts. Its layout is recognised from its columns or files.

    Args:
        source: A table, a folder, a zip or a DataFrame (which is left as it is).
        test: The test students of a published split, whose training students are `source`.
        columns: The file's name for each of pktjax's columns, as in `{"student": "UserID"}`.
        full_mark: The score of a fully correct answer, if it is not 1.
        order: "file" keeps the file's order whatever the times say. That is a flaw.
        trust_ties: Lets an attempt see those that tie with it and precede it in the file. A flaw.
        day_first: Whether 01/02/2024 is in February. Needed only if the column does not show it.
        encoding: The text encoding, if it is not UTF-8 and no byte-order mark gives it.
        language: The programming language of all the code.
        rows_in_order: Each student's rows are oldest first, which separates equal times.
        keep_ties: Attempts with equal times really tie, however many they are.
        time_unit: `time` is a count of these from some start.
        repeats: Rows that look like copies are one attempt ("merge"), or are real ("keep").
        right: The values of `correct` that are right. All others are wrong.
        no_outcome: The values of `correct` or `score` that mean no answer.
        skill_separator: The text between the skills of one cell. "none" keeps cells whole.

    Raises:
        InputError: If the log cannot be read as it is meant. The message says where and why.

    Example:
        >>> table = pd.DataFrame({"who": "007", "problem": "p", "order": [2, 1], "score": [10, 4]})
        >>> log = pktjax.read_log(table, columns={"student": "who"}, full_mark=10)
        >>> log.attempts["correct"].tolist()
        [0, 1]
    """
    options = Options(
        *(columns or {}, full_mark, order, trust_ties, day_first, encoding, language),
        *(rows_in_order, keep_ties, time_unit, repeats, right, no_outcome, skill_separator),
    )
    table, name, inputs = read_layout(source, test, options)
    rows_read = table.rows_read
    unanswered = clean(table, options)
    if table.layout == own.NAME and columns:
        note_unmapped(table)
    scaffolds = clean_scaffolds(table, options)
    attempts, applied = check(table, options)
    findings = {name: table.findings[name] for name in FINDINGS if name in table.findings}
    if repeats == "merge" and len(unanswered.cells):
        merge_copies(unanswered)
    open_rows = place_unanswered(complete(unanswered), attempts, applied)
    flaws = {"file-order": order == "file", "trust-ties": trust_ties}
    return Log(
        attempts=attempts,
        name=name,
        layout=table.layout,
        simulated=table.simulated,
        rows_read=rows_read,
        set_aside=dict(table.aside),
        notes=(*table.notes, *findings.values()),
        flaws=tuple(flaw for flaw, wanted in flaws.items() if wanted),
        inputs=inputs,
        has_skills=has_skills(table),
        options=options,
        findings=findings,
        unanswered=open_rows[attempts.columns.drop("correct")],
        scaffolds=scaffolds,
        splits=splits_of(table, attempts),
    )


def log_of(data: Data) -> Log:
    return data if isinstance(data, Log) else read_log(data)


def read_own_table(table: pd.DataFrame) -> Log:
    """For a table that pktjax made itself, which means just what it says."""
    return read_log(
        table,
        columns={"correct": "correct"},
        keep_ties=True,
        repeats="keep",
        skill_separator=SKILL_SEPARATOR,
    )
