"""What an audit found, in plain words. Students' ids, code and extra columns are never quoted."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from pktjax.probing.checks import CHECKS
from pktjax.probing.diagnosis import causes_of
from pktjax.probing.edits import Probe
from pktjax.probing.judges import Finding
from pktjax.probing.shrinking import column_groups

PASSED, FAILED, REMARK, INCONCLUSIVE = "passed", "LEAK", "remark", "inconclusive"
_HARMLESS = 0.51  # an interval that starts below this shows no gain

_ANSWERS = ("wrong", "right")
_WORDS = {"correct": "answer", "tests": "test verdicts"}
_WORDS |= {name: name for name in ("problem", "time", "score", "code")}


@dataclasses.dataclass(frozen=True, eq=False)
class Leak:
    """A counter-example: one attempt, predicted differently in two tables.

    A failed coin flip has the tables, but no one attempt.
    """

    check: str
    reads: str  # completes "a prediction reads ..."
    story: str
    before: pd.DataFrame = dataclasses.field(repr=False)
    after: pd.DataFrame = dataclasses.field(repr=False)
    rows: tuple[int, int] | None = None  # the attempt's row in each table
    predictions: tuple[float, float] | None = None  # for a random model, means

    def __str__(self) -> str:
        return f"{self.check}: a prediction reads {self.reads}. {self.story}"


@dataclasses.dataclass(frozen=True)
class Report(ABC):
    """`print` gives the whole report."""

    checks: Mapping[str, str]  # by name: PASSED, FAILED, or why it was not run
    leaks: Mapping[str, Leak]
    calls: int

    @property
    def causal(self) -> bool:
        return not self.leaks

    @abstractmethod
    def paragraphs(self) -> list[str]: ...

    def verdict(self, subject: str) -> str:
        ran = sum(state in (PASSED, FAILED, INCONCLUSIVE) for state in self.checks.values())
        if self.leaks:
            return f"The {subject} leaks: {len(self.leaks)} of {ran} checks failed."
        if doubts := [*self.checks.values()].count(INCONCLUSIVE):
            return (
                f"Inconclusive: no leak was found, but noise could hide one in {doubts} of {ran} "
                "checks. Turn dropout and sampling off for an exact audit."
            )
        return f"No leak in {ran} checks."

    def __str__(self) -> str:
        return "\n\n".join(self.paragraphs())


class Severity(NamedTuple):
    """The AUC that a copy of the model reached on coin flips, with its 95% interval."""

    auc: float
    low: float
    high: float

    @property
    def is_harmful(self) -> bool:
        return self.low > _HARMLESS

    def __str__(self) -> str:
        return f"{self.auc:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclasses.dataclass(frozen=True)
class Audit(Report):
    """What `audit` found. `causal` is true if none of its `checks` gave `leaks`."""

    reads: tuple[str, ...]  # which of "answers", "code" and "problems" move any prediction
    is_random: bool
    notes: tuple[str, ...]
    severity: Mapping[str, Severity] = dataclasses.field(default_factory=dict)  # by kind of course

    @property
    def is_empty(self) -> bool:
        """True for a pass that says nothing, as no input was seen to move any prediction."""
        return self.causal and not (self.reads or self.is_inconclusive)

    @property
    def is_inconclusive(self) -> bool:
        """True for a pass that the model's randomness could explain."""
        return self.causal and INCONCLUSIVE in self.checks.values()

    def diagnosis(self) -> list[str]:
        """A paragraph for each cause, with the smallest example that points to it."""
        texts = []
        for source, signs, explained in causes_of(self.leaks):
            shown = min((self.leaks[x] for x in signs), key=lambda leak: len(leak.before))
            others = ", ".join(x for x in explained if x != shown.check)
            also = f" That would also explain {others}." * bool(others)
            texts.append(f"{shown} Likely source: {source}.{also}")
        return texts

    def paragraphs(self) -> list[str]:
        texts = self.diagnosis()
        if REMARK in self.checks.values() and self.causal:
            texts.append(
                "Remark: a prediction reads attempts that tie with its own in time and order. That "
                "is a leak only on a log with ties, so give the audit your log."
            )
        texts += self.notes
        if self.is_random:
            texts.append("The model is random, which is no leak, so examples show means.")
        if self.severity:
            texts.append(self._on_severity())
        if self.is_empty:
            return [*texts, "This pass is empty: no answer, code or problem moved any prediction."]
        responds = f" The model responds to {', '.join(self.reads)}."
        return [*texts, self.verdict("model") + responds * bool(self.causal and self.reads)]

    def _on_severity(self) -> str:
        figures = "; ".join(f"{x} on {course}" for course, x in self.severity.items())
        best = max(self.severity.values())
        gain = f"The leak can buy an AUC of {best.auc:.2f} where the truth is 0.5."
        if not any(x.is_harmful for x in self.severity.values()):
            gain = "This brief training gained nothing over chance."
        return f"Severity: a copy trained on coin flips reaches an AUC of {figures}. {gain}"


def leak_from(check: str, finding: Finding, condition: str = "") -> Leak:
    probe, before, after = finding
    (watched,) = probe.watched
    history = list(probe.history_of(watched))
    story = (
        f"In a history of {_count(len(history))}, the prediction for attempt "
        f"{history.index(watched) + 1} {moved(before, after)} when {_cause(probe, history)}."
    )
    story += f" This showed {condition}." * bool(condition)
    return leak_in(probe, check, CHECKS[check].reads, story, (before, after))


def leak_in(
    probe: Probe, check: str, reads: str, story: str, predictions: tuple[float, float]
) -> Leak:
    """For a probe that watches one prediction."""
    tables = probe.before, probe.after
    first, second = (list(table.index).index(probe.watched[0]) for table in tables)
    before, after = (table.reset_index(drop=True) for table in tables)
    return Leak(check, reads, story, before, after, (first, second), predictions)


def moved(before: float, after: float) -> str:
    digits = max(3, 1 - math.floor(math.log10(abs(after - before) or 1)))
    return f"moved from {before:.{digits}f} to {after:.{digits}f} (by {abs(after - before):.2g})"


def _cause(probe: Probe, history: list[int]) -> str:
    if probe.through_memory:
        return "the call before it was given other outcomes"
    label, count = probe.edited[0], len(probe.edited)
    if label not in history:
        rows = f"{_count(count)} of {'another student' if count == 1 else 'other students'}"
    elif count > 1:
        rows = f"{count} attempts, from attempt {history.index(label) + 1} on,"
    else:
        tied = probe.before.loc[[label, *probe.watched], "order"].nunique() == 1
        rows = f"attempt {history.index(label) + 1}"
        rows += " itself" if label in probe.watched else ", which ties with it," * tied
    if probe.changes_shape:
        return f"{rows} {'was' if count == 1 else 'were'} removed"
    names = [group[0] for group in column_groups(probe.changed_columns())]
    words = " and ".join(_WORDS.get(name, f"column {name!r}") for name in names)
    if count > 1 or len(names) > 1:
        return f"the {words} of {rows} changed"
    old, new = (_shown(names[0], x.loc[label, names[0]]) for x in (probe.before, probe.after))
    return f"the {words} of {rows} changed" + f" from {old} to {new}" * bool(old)


def _shown(column: str, value: Any) -> str:
    if column == "correct":
        return _ANSWERS[value]
    if column == "score":
        return f"{value:g}"
    return repr(value) if column == "problem" else ""


def _count(attempts: int) -> str:
    return f"{attempts} attempt{'s' * (attempts != 1)}"
