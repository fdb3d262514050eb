"""What reading gives back: the attempts, and the findings that travel with every result."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pktjax.reading.options import Options

NO_SKILL = "(no skill)"  # the skill of the attempts that a tutor has tagged with none
TRAIN, TEST = "train", "test"  # values of `Log.splits`

# What the check of a log can find, or the user can assert, the most serious first.
FINDINGS = {
    "little-history": "Most attempts tie, so the models see little of each student's history.",
    "repeats-kept": "Rows that look like copies of one answer are kept as attempts. If they are "
    "copies, every score is too high.",
    "no-time": "The log has no time or order, so its rows are taken to be oldest first.",
    "rows-in-order": "The rows are taken to be oldest first, on the user's word.",
    "repeats-merged": "Rows that look like copies of one answer are merged, on the user's word.",
    "outcome-chosen": "'correct' and 'score' contradict each other, and the user chose one.",
    "ties-kept": "Attempts with equal times tie, on the user's word.",
}


@dataclass(frozen=True)
class Log:
    """A log's attempts, and an account of how they were read.

    Attributes:
        attempts: A row per attempt, grouped by student and then in time order. Always has `row`,
            `student`, `assignment`, `problem`, `skill`, `correct` and `moment`. A student's
            attempts with equal `moment` tie, and must not see each other.
        name: The path as given, or "the DataFrame".
        layout: The layout that was recognised.
        simulated: Whether the data set declares itself simulated.
        rows_read: Non-empty data rows: the attempts plus everything in `set_aside`.
        set_aside: How many rows are not attempts, by reason.
        notes: Sentences that a run should show.
        flaws: The leaks that were asked for: "file-order", "trust-ties".
        inputs: Each input's "name", "bytes" and "sha256".
        has_skills: Whether the input named any skills itself.
        options: What the user gave. `read_log(other, **asdict(options))` reads another file alike.
        findings: What the check found and what the user asserted, the most serious first: a
            sentence with this log's figures for each name of `FINDINGS` that applies. `notes`
            ends with these sentences.
        unanswered: The rows with no outcome, with the columns of `attempts` except `correct`.
            Each may read its student's attempts of a smaller `moment`. `set_aside` counts them.
        scaffolds: ASSISTments' answers to scaffold questions, which are not attempts: `row`,
            `student`, `assistment_id` (if the file has it), `problem`, `order` and `correct`,
            sorted by student and order. None in other layouts.
        splits: The split that the data came with, if any: `student`, and `split`, which is "test",
            a fold's number as text, or "train" where the source gives no folds.
    """

    attempts: pd.DataFrame
    name: str
    rows_read: int
    layout: str = "pktjax table"
    simulated: bool = False
    set_aside: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    flaws: tuple[str, ...] = ()
    inputs: tuple[dict[str, Any], ...] = ()
    has_skills: bool = True
    options: Options = field(default_factory=Options)
    findings: dict[str, str] = field(default_factory=dict)
    unanswered: pd.DataFrame = field(default_factory=pd.DataFrame)
    scaffolds: pd.DataFrame | None = None
    splits: pd.DataFrame | None = None

    def __repr__(self) -> str:
        sizes = (
            f"{len(self.attempts):,} attempts of {self.attempts['student'].nunique():,} students"
        )
        return "\n".join([f"Log {self.name} ({self.layout}): {sizes}", *self.notes])
