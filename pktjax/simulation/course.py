"""Simulates who works on what, when and how well, and writes it as CodeWorkout's ProgSnap2."""

import csv
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import count, groupby
from operator import attrgetter
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from pktjax.errors import InputError, refusing
from pktjax.simulation.mistakes import Draft, Submission
from pktjax.simulation.problems import Problem, draw_assignments, normal_scores
from pktjax.simulation.solutions import draw_style
from pktjax.writing.drafts import drafting, remove_abandoned_drafts

_TERM_START = datetime(2030, 1, 14)
_ABILITY_SPREAD = 1.05
_GAIN_PER_SOLVED_PROBLEM = 0.04

_COLUMNS = (
    *("Order", "SubjectID", "ToolInstances", "ServerTimestamp", "ServerTimezone", "CourseID"),
    *("CourseSectionID", "AssignmentID", "ProblemID", "CodeStateID", "IsEventOrderingConsistent"),
    *("EventType", "Score", "Compile.Result", "CompileMessageType", "CompileMessageData"),
    *("EventID", "ParentEventID", "SourceLocation"),
)
_METADATA = {
    "Version": "6",
    "IsEventOrderingConsistent": "false",
    "EventOrderScope": "Restricted",
    "EventOrderScopeColumns": "SubjectID;AssignmentID;ProblemID",
    "CodeStateRepresentation": "Table",
    "X-Simulated": "true",
}


class _SimulatedAttempt(NamedTuple):
    assignment: int  # from 1
    problem: int
    time: datetime
    submission: Submission


def simulate_student(
    rng: Random, assignments: list[list[Problem]], standing: float
) -> Iterator[_SimulatedAttempt]:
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
            yield _SimulatedAttempt(number, problem.number, time, submission)

            solved = submission.score == 1
            if rng.random() < (0.97 if solved else 0.02):
                waiting.popleft()
                ability += _GAIN_PER_SOLVED_PROBLEM * solved
            elif rng.random() < 0.08:
                waiting.rotate(-1)  # to come back to it later


def simulate_course(
    folder: str | os.PathLike,
    *,
    students: int = 413,
    assignments: int = 5,
    problems: int = 10,
    seed: int = 0,
) -> Path:
    """Writes the log of a simulated Java course. The defaults give it CodeWorkout's shape.

    Args:
        folder: A new or empty folder, or an earlier simulated course, which is replaced.
        students: How many take the course.
        assignments: How many it has.
        problems: How many each assignment has.
        seed: Equal arguments give equal files.

    Returns:
        The folder, which holds a ProgSnap2 data set.

    Example:
        >>> log = pktjax.read_log(pktjax.simulate_course("course", students=20, assignments=1))
        >>> log.simulated
        True
    """
    sizes = {"students": students, "assignments": assignments, "problems": problems}
    for name, size in sizes.items():
        if size < 1:
            raise InputError(f"a simulated course needs 1 or more {name}, not {size}")
    folder = Path(folder).expanduser()
    _claim(folder)
    rng = Random(f"course {seed}")
    course = draw_assignments(rng, assignments, problems)
    with (
        _table(folder / "MainTable.csv", _COLUMNS) as main_table,
        _table(folder / "CodeStates" / "CodeStates.csv", ("CodeStateID", "Code")) as code_table,
    ):
        for number, standing in enumerate(normal_scores(rng, students), 1):
            student = f"simulated-{number:03}"
            attempts = list(simulate_student(rng, course, standing))
            codes = dict.fromkeys(attempt.submission.code for attempt in attempts)
            code_ids = {code: f"{student}-c{index}" for index, code in enumerate(codes, 1)}
            code_table.writerows((code_id, code) for code, code_id in code_ids.items())
            main_table.writerows(_events(rng, student, attempts, code_ids))
    return folder


def _claim(folder: Path) -> None:
    """Marks the folder as a simulated course, unless it holds something else."""
    metadata = folder / "DatasetMetadata.csv"
    with refusing(str(folder), "cannot hold a simulated course"):
        ours = metadata.is_file() and b"X-Simulated,true" in metadata.read_bytes().splitlines()
        if not ours and folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} holds other data: name a new or empty folder")
        (folder / "CodeStates").mkdir(parents=True, exist_ok=True)
        with _table(metadata, ("Property", "Value")) as table:
            table.writerows(_METADATA.items())


@contextmanager
def _table(path: Path, columns: Iterable[str]) -> Iterator[Any]:
    """A CSV writer whose file appears only when it is whole."""
    path.unlink(missing_ok=True)
    remove_abandoned_drafts([path])
    with drafting([path]) as drafts, drafts[path].open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        yield writer


def _events(
    rng: Random, student: str, attempts: list[_SimulatedAttempt], code_ids: dict[str, str]
) -> Iterator[tuple]:
    """One student's rows, grouped by problem, with a few attempts out of place in their group."""
    timezone, section = rng.choice(["UTC", "0"]), rng.randint(1, 4)
    event_ids = (f"{student}-e{number}" for number in count(1))
    by_problem = attrgetter("problem")
    for _, group in groupby(sorted(attempts, key=by_problem), by_problem):
        order, blocks = count(1), []
        for assignment, problem, time, (code, score, error) in group:
            shared = (
                *(student, "Java 8; pktjax simulated course", time.isoformat(), timezone),
                *("simulated", section, f"simulated-{assignment}", problem, code_ids[code], False),
            )
            run, build = next(event_ids), next(event_ids)
            events = [
                ("Run.Program", round(score, 6), "", "", "", run, "", ""),
                ("Compile", "", "Error" if error else "Success", "", "", build, run, ""),
            ]
            if error:
                message, line = error
                details = ("SyntaxError", f"line {line}: error: {message}", next(event_ids))
                events.append(("Compile.Error", "", "", *details, build, f"Text:{line}"))
            blocks.append([(next(order), *shared, *event) for event in events])
            if rng.random() < 0.03:
                blocks[-2:] = reversed(blocks[-2:])
        for block in blocks:
            yield from block
