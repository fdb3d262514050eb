"""What a prediction must not depend on. A check makes one probe for each turn."""

import dataclasses
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from pktjax.errors import InputError
from pktjax.probing.attempt_pool import AttemptPool
from pktjax.probing.edits import TURNS, Editor, Probe

OUTCOMES = ("answer", "code", "extras")
MEMORY = "earlier-calls"


class Check(NamedTuple):
    reads: str  # completes "a prediction reads ..."
    probe: Callable[[Editor, int], Probe]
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


def _later(fields: tuple[str, ...], editor: Editor, turn: int) -> Probe:
    _, since = editor.cut(turn, editor.has_later)
    return editor.change(since > 0, since <= 0, fields)


def _own(field: str, editor: Editor, turn: int) -> Probe:
    # A right answer has the full score and passes every test, so those cannot change alone.
    own, _ = editor.cut(turn, editor.is_wrong if field in ("score", "tests") else True)
    return editor.change(own, own, [field])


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
    "own-answer": Check("the answer that it predicts", partial(_own, "answer")),
    "own-score": Check("its own attempt's score", partial(_own, "score")),
    "own-tests": Check("its own attempt's test verdicts", partial(_own, "tests")),
    "own-code": Check("its own attempt's code", partial(_own, "code")),
    "own-columns": Check("an extra column of its own attempt", partial(_own, "extras")),
    "later-answers": Check("later answers", partial(_later, ("answer",))),
    "later-code": Check("later code", partial(_later, ("code",))),
    "later-problems": Check("later problems or skills", partial(_later, ("problem",))),
    "later-times": Check("when later attempts were made", partial(_later, ("time",))),
    "later-columns": Check(
        "later scores, verdicts or extra columns", partial(_later, ("score", "tests", "extras"))
    ),
    "tied-attempts": Check("attempts with the same time and order as its own", _tied),
    "length": Check("how many attempts are still to come", _length),
    "padding": Check("the lengths of other histories", _padding, within_student=False),
    "other-students": Check("other students' attempts", _others, within_student=False),
}


def check_names(names: Collection[str], checks: Collection[str]) -> None:
    if unknown := [name for name in names if name not in checks]:
        raise InputError(f"There is no check {unknown[0]!r}. Choose from {', '.join(checks)}.")


def skipped(skip: Collection[str], checks: Collection[str]) -> set[str]:
    names = {skip} if isinstance(skip, str) else set(skip)
    check_names(sorted(names), checks)
    if names.issuperset(checks):
        raise InputError("Every check is skipped, so there is nothing to audit.")
    return names
