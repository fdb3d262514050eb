"""The course's problems: exercises with their constants and difficulty fixed."""

import itertools
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from random import Random
from statistics import NormalDist

# Assignments differ in difficulty as CodeWorkout's five differ in the length of their histories.
_ASSIGNMENT_DIFFICULTY = (0.02, 0.25, 0.5, 0.04, -0.12)
_PROBLEM_SPREAD = 0.55


@dataclass(frozen=True)
class Problem:
    number: int  # unique in the course
    signature: str
    solutions: tuple[str, ...]  # in the notation of exercises.toml
    difficulty: float  # in logits, as ability is
    tests: int


def draw_assignments(rng: Random, assignments: int, problems: int) -> list[list[Problem]]:
    exercises, numbers = _deal_exercises(rng), itertools.count(1)
    return [
        [
            Problem(next(numbers), *next(exercises), base + _PROBLEM_SPREAD * z, rng.randint(8, 16))
            for z in normal_scores(rng, problems)
        ]
        for base in itertools.islice(itertools.cycle(_ASSIGNMENT_DIFFICULTY), assignments)
    ]


def normal_scores(rng: Random, count: int) -> list[float]:
    """Shuffled quantiles of N(0, 1). Unlike draws, they give every seed a course of like shape."""
    return rng.sample([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)], count)


def _deal_exercises(rng: Random) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Deals the exercises round after round, with a new name and constants each time."""
    deck = tomllib.loads(files(__package__).joinpath("exercises.toml").read_text())["exercise"]
    rng.shuffle(deck)
    for dealt, exercise in enumerate(itertools.cycle(deck)):
        suffix = dealt // len(deck) + 1
        signature = exercise["signature"].replace("(", f"{suffix}(" if suffix > 1 else "(")
        yield signature, _fix_constants(rng, exercise["solutions"])


def _fix_constants(rng: Random, solutions: list[str]) -> tuple[str, ...]:
    constants = {
        "SMALL": rng.randint(2, 5),
        "MID": rng.randint(6, 15),
        "LARGE": rng.randint(20, 60),
        "HUGE": rng.randrange(70, 200, 5),
        "LETTER": rng.choice("aeknxz"),
        "WORD": rng.choice(["main", "todo", "blue", "east", "open"]),
    }
    blank = re.compile("|".join(constants))
    return tuple(blank.sub(lambda match: str(constants[match[0]]), text) for text in solutions)
