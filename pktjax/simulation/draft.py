"""One student's code for one problem, and how it changes from one attempt to the next."""

import re
from math import exp
from random import Random
from typing import NamedTuple

from pktjax.simulation.mistakes import HARDNESS, Bug, Slip, apply_slip, draw_bug, draw_slip
from pktjax.simulation.problems import Problem
from pktjax.simulation.style import Style, sigmoid
from pktjax.simulation.writing import write_solution

_CLUTTER = ("System.out.println({});", 'System.out.println("here " + {});', "// look at {}")


class Submission(NamedTuple):
    code: str
    score: float  # the share of tests passed
    error: tuple[str, int] | None  # the compiler's message and line


class Draft:
    """A right answer with mistakes laid over it. `skill` is ability less difficulty, in logits."""

    slip: Slip | None

    def __init__(self, rng: Random, problem: Problem, style: Style, skill: float) -> None:
        self.rng, self.problem, self.style = rng, problem, style
        # Each of six chances to go wrong is likelier taken the lower the skill.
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
