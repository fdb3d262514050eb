"""What a prediction must not depend on. A check makes one probe for each turn."""

import dataclasses
from collections.abc import Callable, Collection
from typing import NamedTuple

from pktjax.errors import InputError
from pktjax.probing.attempt_pool import AttemptPool
from pktjax.probing.edits import TURNS, Editor, Probe

OUTCOMES = ("answer", "code", "extras")
MEMORY, TIES = "earlier-calls", "tied-attempts"
# The fields that `Editor.change` takes, as a report names them.
INPUTS = {"answer": "answers", "code": "code", "problem": "problems", "time": "times"}
INPUTS |= {"score": "scores", "tests": "test verdicts", "extras": "extra columns"}


class Check(NamedTuple):
    reads: str  # completes "a prediction reads ..."
    probe: Callable[[Editor, int], Probe]
    inputs: tuple[str, ...] = ()  # it says nothing of a model that ignores all of these
    # To save calls, such a probe edits every student at once. Only what a student's own edits do
    # to their own predictions counts against it.
    within_student: bool = True


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """One probe of one check, as a property test draws it."""

    check: str
    probe: Probe
    pool: AttemptPool = dataclasses.field(repr=False)


def _earlier_calls(editor: Editor, turn: int) -> Probe:
    rows = editor.half() if turn else editor.open
    return dataclasses.replace(editor.change(rows, editor.open, OUTCOMES), through_memory=True)


def _later(reads: str, *fields: str) -> Check:
    def probe(editor: Editor, turn: int) -> Probe:
        _, since = editor.cut(turn, editor.has_later)
        return editor.change(since > 0, since <= 0, fields)

    return Check(reads, probe, fields)


def _own(reads: str, field: str) -> Check:
    def probe(editor: Editor, turn: int) -> Probe:
        # A right answer has the full score and passes every test, so those cannot change alone.
        own, _ = editor.cut(turn, editor.is_wrong if field in ("score", "tests") else True)
        return editor.change(own, own, [field])

    return Check(reads, probe, (field,))


def _tied(editor: Editor, turn: int) -> Probe:
    if turn == TURNS - 1:  # the last of a tie leaves it
        picked, since = editor.cut(1, editor.is_tied)
        return editor.change(picked | (since > 0), (since == 0) & ~picked, ["time"])
    picked, since = editor.cut(turn, editor.is_tied)
    return editor.change(picked, (since == 0) & ~picked, [*OUTCOMES, "problem"])


def _length(editor: Editor, turn: int) -> Probe:
    _, since = editor.cut(turn, editor.has_later)
    return editor.remove(since > 0, since <= 0)


def _padding(editor: Editor, turn: int) -> Probe:
    _, since = editor.cut(turn)
    spared = editor.student % 2 == turn % 2
    return editor.remove(~spared & (since > 0), spared & editor.open)


def _others(editor: Editor, turn: int) -> Probe:
    if turn == TURNS - 1:  # only the last can go without renumbering the rest
        last = editor.student == editor.student.max()
        return editor.remove(last & editor.open, ~last & editor.open)
    spared = editor.student % 2 == turn % 2
    fields = OUTCOMES if turn < 2 else (*OUTCOMES, "problem", "time")
    return editor.change(~spared & editor.open, spared & editor.open, fields)


CHECKS = {
    MEMORY: Check("what an earlier call was given", _earlier_calls, within_student=False),
    "own-answer": _own("the answer that it predicts", "answer"),
    "own-score": _own("its own attempt's score", "score"),
    "own-tests": _own("its own attempt's test verdicts", "tests"),
    "own-code": _own("its own attempt's code", "code"),
    "own-columns": _own("an extra column of its own attempt", "extras"),
    "later-answers": _later("later answers", "answer"),
    "later-code": _later("later code", "code"),
    "later-problems": _later("later problems or skills", "problem"),
    "later-times": _later("when later attempts were made", "time"),
    "later-columns": _later("later scores, verdicts or extra columns", "score", "tests", "extras"),
    TIES: Check("attempts with the same time and order as its own", _tied),
    "length": Check("how many attempts are still to come", _length),
    "padding": Check("the lengths of other histories", _padding, within_student=False),
    "other-students": Check("other students' attempts", _others, within_student=False),
}


def any_use_of(field: str, editor: Editor) -> Probe:
    """Moves some prediction of a model that reads `field` at all, fairly or not."""
    rows = editor.cut(0)[1] > 0 if field == "time" else editor.half()
    probe = editor.change(rows, editor.open & ~rows, [field])
    return dataclasses.replace(probe, watched=editor.table.index[editor.open].to_numpy())


def check_names(names: Collection[str], checks: Collection[str]) -> None:
    if unknown := [name for name in names if name not in checks]:
        raise InputError(f"There is no check {unknown[0]!r}. Choose from {', '.join(checks)}.")


def skipped(skip: Collection[str], checks: Collection[str]) -> set[str]:
    names = {skip} if isinstance(skip, str) else set(skip)
    check_names(sorted(names), checks)
    if names.issuperset(checks):
        raise InputError("Every check is skipped, so there is nothing to audit.")
    return names
