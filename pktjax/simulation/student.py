"""The latent student: who works on what, when, and how well."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

from pktjax.simulation.draft import Draft, Submission
from pktjax.simulation.problems import Problem
from pktjax.simulation.style import draw_style

_TERM_START = datetime(2030, 1, 14)
_ABILITY_SPREAD = 1.05
_GAIN_PER_SOLVED_PROBLEM = 0.04


class Attempt(NamedTuple):
    assignment: int  # from 1
    problem: int
    time: datetime
    submission: Submission


def simulate_student(
    rng: Random, assignments: list[list[Problem]], standing: float
) -> Iterator[Attempt]:
    """A student's attempts in time order. `standing` is their ability as a standard score."""
    style = draw_style(rng, standing)
    time = _TERM_START
    for number, problems in enumerate(assignments, 1):
        if number > 1 and rng.random() < 0.1:
            continue
        opens = _TERM_START + timedelta(weeks=2 * (number - 1), seconds=rng.randrange(500_000))
        time = max(time, opens)
        ability = _ABILITY_SPREAD * standing + rng.gauss(0, 0.25)
        # Roughly in the order set, and now and then without the last few.
        order = sorted(problems, key=lambda problem: problem.number + rng.gauss(0, 1.5))
        waiting = deque(order[: rng.randint(1, len(order))] if rng.random() < 0.2 else order)
        knack = {problem.number: rng.gauss(0, 0.4) for problem in order}
        drafts: dict[int, Draft] = {}
        while waiting:
            problem = waiting[0]
            skill = ability + knack[problem.number] - problem.difficulty
            if problem.number in drafts:
                drafts[problem.number].revise(skill)
            else:
                drafts[problem.number] = Draft(rng, problem, style, skill)
            submission = drafts[problem.number].submit()
            time += timedelta(seconds=5 + int(rng.lognormvariate(4, 1.2)))
            yield Attempt(number, problem.number, time, submission)

            solved = submission.score == 1
            if rng.random() < (0.97 if solved else 0.02):
                waiting.popleft()
                ability += _GAIN_PER_SOLVED_PROBLEM * solved
            elif rng.random() < 0.08:
                waiting.rotate(-1)  # to come back to it later
