"""One student's code for one problem, and how it changes from one attempt to the next.

What goes wrong in it is bugs, which compile, and slips, which do not.
"""

import re
from functools import lru_cache
from math import exp
from random import Random
from typing import NamedTuple

from pktjax.simulation.problems import Problem
from pktjax.simulation.solutions import Solution, Style, sigmoid, write_solution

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

_CLUTTER = ("System.out.println({});", 'System.out.println("here " + {});', "// look at {}")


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


class Submission(NamedTuple):
    code: str
    score: float  # the share of tests passed
    error: tuple[str, int] | None  # the compiler's message and line


class Draft:
    """A right answer with mistakes laid over it. `skill` is ability less difficulty, in logits."""

    slip: Slip | None

    def __init__(self, rng: Random, problem: Problem, style: Style, skill: float) -> None:
        self.rng, self.problem, self.style = rng, problem, style
        # Each of six ways to go wrong is likelier the lower the skill.
        self._start_over(sum(rng.random() < sigmoid(-1.55 - 0.8 * skill) for _ in range(6)))
        self._maybe_slip(skill)

    def revise(self, skill: float) -> None:
        rng = self.rng
        action = rng.random()
        if action < 0.04:
            return  # submitted again unchanged
        if self.slip:
            # The compiler's message is all the feedback there was, so the bugs stay.
            if rng.random() < sigmoid(0.9 + 0.4 * skill):
                self.slip = None
            else:
                self.slip = draw_slip(rng)
            return
        if action < 0.2:
            self._start_over(max(len(self.bugs) - rng.randint(0, 1), 0))
        else:
            self._debug(skill)
        self._maybe_slip(skill)

    def submit(self) -> Submission:
        lines: list[str | None] = [*self.solution.lines]
        for bug in self.bugs:
            lines[bug.lines.start : bug.lines.stop] = [bug.text] * len(bug.lines)
        for number, clutter in self.clutter.items():
            if line := lines[number]:
                lines[number] = f"{line[: -len(line.lstrip())]}{clutter}\n{line}"
        code = "\n".join(filter(None, lines)) + "\n"
        if self.slip:
            code, message, line_number = apply_slip(code, self.slip)
            return Submission(code, 0.0, (message, line_number))
        failed = frozenset().union(*(bug.failed_tests for bug in self.bugs))
        return Submission(code, 1 - len(failed) / self.problem.tests, None)

    def _start_over(self, bugs: int) -> None:
        self.solution = write_solution(self.rng, self.problem, self.style)
        self.bugs: list[Bug] = []
        self.clutter: dict[int, str] = {}
        for _ in range(bugs):
            self._add_bug()

    def _debug(self, skill: float) -> None:
        rng = self.rng
        before = self.bugs
        self.bugs = [b for b in before if rng.random() > sigmoid(0.1 + skill - HARDNESS[b.kind])]
        if rng.random() < 0.08 * exp(-0.3 * skill):
            self._add_bug()
        if self.bugs != before:
            return
        # Nothing was found, but something is tried: another wrong guess, or a look at a value.
        if self.bugs and rng.random() < 0.75:
            self._add_bug(near=self.bugs.pop(rng.randrange(len(self.bugs))))
        elif self.clutter and rng.random() < 0.5:
            self.clutter.popitem()
        else:
            parameter = rng.choice(re.findall(r"(\w+)[,)]", self.problem.signature))
            clutter = rng.choice(_CLUTTER).format(parameter)
            self.clutter[rng.choice(self.solution.statements)] = clutter

    def _add_bug(self, near: Bug | None = None) -> None:
        """The new bug replaces any on its lines, so that every bug shows in the code."""
        new = draw_bug(self.rng, self.problem, self.solution, near)
        apart = [bug for bug in self.bugs if not set(bug.lines).intersection(new.lines)]
        self.bugs = [*apart, new]

    def _maybe_slip(self, skill: float) -> None:
        slips = self.rng.random() < sigmoid(-2.35 - 0.3 * skill)
        self.slip = draw_slip(self.rng) if slips else None
