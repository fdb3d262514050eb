"""What goes wrong in a solution: bugs, which compile, and slips, which do not."""

import re
from functools import lru_cache
from random import Random
from typing import NamedTuple

from pktjax.simulation.problems import Problem
from pktjax.simulation.writing import Solution

# How hard each kind of bug is to find, in logits. The code shows the kind; the outcome does not.
HARDNESS = {"constant": -0.9, "comparison": -0.6, "arithmetic": 0.1, "logic": 0.7, "missing": 1.2}

_CONFUSIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "comparison": {
        " < ": (" <= ", " > ", " == "),
        " <= ": (" < ", " >= ", " == "),
        " > ": (" >= ", " < ", " != "),
        " >= ": (" > ", " <= ", " == "),
        " == ": (" != ",),
        " != ": (" == ",),
    },
    "arithmetic": {
        " + ": (" - ", " * "),
        " - ": (" + ", " / "),
        " * ": (" + ", " / "),
        " / ": (" % ", " * "),
        " % ": (" / ",),
        " += ": (" = ", " -= "),
        "Math.max": ("Math.min",),
        "Math.min": ("Math.max",),
    },
    "logic": {" && ": (" || ",), " || ": (" && ",), "true": ("false",), "false": ("true",)},
}


class Bug(NamedTuple):
    kind: str
    lines: range  # of the solution
    text: str | None  # what stands there instead, if anything
    failed_tests: frozenset[int]


class Slip(NamedTuple):
    right: str
    wrong: str
    message: str  # the compiler's
    place: float = 0.0  # how far through the code, from 0 to 1


_SLIPS = (
    *[Slip(";", "", "';' expected")] * 3,  # the commonest
    Slip(")", "", "')' expected"),
    Slip(")", "))", "illegal start of expression"),
    Slip("}", "", "reached end of file while parsing"),
    Slip("if (", "if ", "'(' expected"),
    Slip(" && ", " and ", "')' expected"),
    Slip(" <= ", " =< ", "illegal start of type"),
    Slip(" >= ", " => ", "illegal start of expression"),
)


def draw_bug(rng: Random, problem: Problem, solution: Solution, near: Bug | None = None) -> Bug:
    """A bug anywhere in the solution, or on the same line as `near`."""
    failed = frozenset(rng.choices(range(problem.tests), k=rng.randint(1, problem.tests)))
    if solution.optional and rng.random() < 0.2:
        return Bug("missing", rng.choice(solution.optional), None, failed)
    number = near.lines.start if near else 0
    while not (options := _wrong_versions(solution.lines[number], problem.signature)):
        number = rng.randrange(len(solution.lines))
    kind, start, end, wrong = rng.choice(options)
    line = solution.lines[number]
    return Bug(kind, range(number, number + 1), line[:start] + wrong + line[end:], failed)


@lru_cache(maxsize=4096)
def _wrong_versions(line: str, signature: str) -> list[tuple[str, int, int, str]]:
    """Each as its kind, the slice of the line that it replaces, and the replacement."""
    if signature in line:
        return []
    options = [
        (kind, start, start + len(right), wrong)
        for kind, confusions in _CONFUSIONS.items()
        # Arithmetic on strings would not compile.
        if kind != "arithmetic" or not signature.startswith("String")
        for right, wrongs in confusions.items()
        if (start := line.find(right)) >= 0
        for wrong in wrongs
    ]
    for match in re.finditer(r"\b\d+\b", line):
        value = int(match[0])
        options += [("constant", *match.span(), str(v)) for v in (value + 1, abs(value - 1))]
    return options


def draw_slip(rng: Random) -> Slip:
    return rng.choice(_SLIPS)._replace(place=rng.random())


def apply_slip(code: str, slip: Slip) -> tuple[str, str, int]:
    """The broken code, the compiler's message, and the line at fault."""
    if slip.right not in code:
        slip = _SLIPS[0]._replace(place=slip.place)
    start = code.find(slip.right, int(slip.place * len(code)))
    if start < 0:
        start = code.rfind(slip.right)
    broken = code[:start] + slip.wrong + code[start + len(slip.right) :]
    return broken, slip.message, code.count("\n", 0, start) + 1
