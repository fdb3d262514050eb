"""Invented inputs for the tests."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.features.planning import Fold
from pktjax.models import DKT, ECKT, Attempts, CodeDKT, Sizes
from pktjax.models.contract import hyperparameters_of, replace_hyperparameters

SIZES = Sizes(items=4, tokens=9, paths=30)
SMALL = {"embedding": 5, "hidden": 8, "width": 8, "inner": 8, "slots": 3, "window": 32}


class Attempt(NamedTuple):
    item: int
    correct: bool
    code: int  # seeds the paths and the knowledge vector; 0 has no paths
    tied: bool = False  # with the attempt before it


def shrink(model):
    own = hyperparameters_of(model)
    return replace_hyperparameters(model, {k: v for k, v in SMALL.items() if k in own})


def variant_id(model):
    options = [str(getattr(model, name, "")) for name in ("axis", "scorer")]
    return "-".join(filter(None, [type(model).__name__, *options, "w0" * getattr(model, "w0", 0)]))


EVERY_VARIANT = [
    shrink(model)
    for model in [
        DKT(),
        *(
            kind(axis=axis, w0=w0)
            for kind in (CodeDKT, ECKT)
            for axis in ("paths", "time")
            for w0 in (False, True)
        ),
        CodeDKT(axis="paths", scorer="linear"),
    ]
]


def random_histories(seed, lengths):
    rng = np.random.default_rng(seed)
    return [
        [
            Attempt(
                rng.integers(SIZES.items), rng.random() < 0.4, rng.integers(60), rng.random() < 0.2
            )
            for _ in range(length)
        ]
        for length in lengths
    ]


def pack(histories, rows, *, slots=None, paths=6, table=40, filler=0):
    """`Attempts` with `rows` rows, of which those past the histories hold arbitrary values."""
    attempts = [attempt for history in histories for attempt in history]
    visible = []
    for history in histories:
        for position, attempt in enumerate(history):
            visible.append(visible[-1] if attempt.tied and position else position)
    attempts += random_histories(filler, [rows - len(attempts)])[0]
    visible += list(np.random.default_rng(filler).integers(5, size=rows - len(visible)))
    rng = np.random.default_rng(0)
    highest = [SIZES.tokens, SIZES.paths, SIZES.tokens]
    return Attempts(
        sizes=SIZES,
        lengths=np.int32(
            [*map(len, histories), *[0] * ((slots or len(histories)) - len(histories))]
        ),
        items=np.int32([[attempt.item] for attempt in attempts]),
        correct=np.array([attempt.correct for attempt in attempts]),
        visible=np.int32(visible),
    ).replace(
        paths=np.int32([_paths(attempt.code, paths, table) for attempt in attempts]),
        path_table=rng.integers(1, highest, (table, 3), np.int32),
        difficulty=rng.permutation(SIZES.items).astype(np.int32),
        knowledge=np.float32(
            [np.random.default_rng(x.code).normal(size=768) / 9 for x in attempts]
        ),
    )


def _paths(code, slots, table):
    rng = np.random.default_rng(code)
    count = rng.integers(1, slots + 1) if code else 0
    return [*rng.integers(table, size=count), *[-1] * (slots - count)]


def course(students=24, seed=0, assignments=("a",)):
    """A simulated log in which ability shows in both answers and code, and some attempts tie."""
    rng = np.random.default_rng(seed)
    rows = []
    for student in range(students):
        ability, order = rng.normal(0, 1.5), 0
        for assignment in assignments:
            for _ in range(rng.integers(4, 16)):
                problem, order = rng.integers(3), order + (rng.random() > 0.15)
                correct = rng.random() < 1 / (1 + np.exp(problem - 1 - ability))
                name = "total" if ability > 0 else f"v{student}"
                code = f"def f({name}):\n    return {name} {rng.choice([*'+-*'])} {problem}\n"
                rows.append((f"s{student}", assignment, f"p{problem}", order, int(correct), code))
    table = pd.DataFrame(
        rows, columns=["student", "assignment", "problem", "order", "correct", "code"]
    )
    table = table.assign(score=table["correct"] * 0.8 + 0.2, language="python")
    return table.sample(frac=1, random_state=seed, ignore_index=True)


def folds_of(table, *students):
    """Each of `students` is a fold's training students and its validation students."""
    masks = ([table["student"].isin(x).to_numpy() for x in own] for own in students)
    return [Fold(train, validation, ~train & ~validation) for train, validation in masks]


def graded_course(students=24, seed=0):
    """`course` with skills, times, verdicts and a class for each problem and each student."""
    table, rng = course(students, seed), np.random.default_rng(seed)
    failures = ["Accepted", "Wrong Answer", "Presentation Error", "Time Limit Exceeded"]
    verdicts = rng.choice(failures, (len(table), 3))
    verdicts[:, 0], verdicts[table["correct"] == 1] = "Wrong Answer", "Accepted"
    return table.assign(
        skill=table["problem"].map({"p0": "loops", "p1": "lists~~loops", "p2": "strings"}),
        time=pd.Timestamp("2024-01-08", tz="UTC") + pd.to_timedelta(table["order"] ** 2, "min"),
        tests=[*map(";".join, verdicts)],
        score=(verdicts == "Accepted").mean(axis=1),
        kind=np.where(table["problem"] == "p0", "k", "l"),
        group=np.where(table["student"] < "s3", "x", "y"),
    )
