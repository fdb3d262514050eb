"""From the pattern of failed checks to their likely sources."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from pktjax.probing.checks import CHECKS, MEMORY, TIES

_OWN = [name for name in CHECKS if name.startswith("own-")]
_LATER = [name for name in CHECKS if name.startswith("later-")]
_CUT_SHORT = [TIES, "length", "padding"]  # these also remove or change what comes next


class _Cause(NamedTuple):
    source: str
    signs: Collection[str]  # checks, any of which points to it
    explains: Collection[str] = ()  # others that it makes fail
    needs: Collection[str] = ()  # others that must have failed


# Each takes the failures that it explains from those after it.
_CAUSES = [
    _Cause("state that is kept between calls", [MEMORY]),
    _Cause(
        "a statistic of the whole batch, as in batch normalisation or scaling by a maximum",
        _LATER,
        CHECKS,
        needs=["other-students"],
    ),
    _Cause(
        "a softmax or normalisation over time, a bidirectional layer, or a mask that lets the "
        "future through",
        ["later-answers", "later-code", "later-columns"],
        [*_OWN, *_LATER, *_CUT_SHORT],
    ),
    _Cause(
        "problems that are encoded with no causal mask, or an earlier state that a later step "
        "overwrites in place",
        ["later-problems"],
        ["later-times", *_CUT_SHORT],
    ),
    _Cause("the gap to the next attempt, or times scaled by the last", ["later-times"], _CUT_SHORT),
    _Cause(
        "a target that is off by one, a feature that is not shifted, or attention that includes "
        "its own step",
        ["own-answer", "own-score", "own-tests"],
        [*_OWN, TIES],
    ),
    _Cause("features of the code that are not shifted by one attempt", ["own-code"], [TIES]),
    _Cause(
        "a column that is not shifted by one attempt, or that is known in advance but missing "
        "from the model's `known_in_advance`",
        ["own-columns"],
        [TIES],
    ),
    _Cause(
        "left padding, a window of the last attempts, or a mean over all", ["length"], ["padding"]
    ),
    _Cause(
        "batch normalisation, unmasked padding, or a shift or reshape across students",
        ["other-students"],
        ["padding"],
    ),
    _Cause("padding that is not masked", ["padding"]),
    _Cause("reading the row before, where `visible` or `pktjax.Earlier` would skip a tie", [TIES]),
]


def causes_of(failed: Collection[str]) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each likely source, the checks that point to it, and all that it would explain."""
    left = [*failed]
    for cause in _CAUSES:
        if (signs := [x for x in left if x in cause.signs]) and {*cause.needs} <= {*left}:
            explained = [x for x in left if x in signs or x in cause.explains]
            left = [x for x in left if x not in explained]
            yield cause.source, signs, explained
