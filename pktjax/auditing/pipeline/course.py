"""The table that a pipeline is given: one assignment, sorted, with a row for each answer."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pktjax.probing.attempt_pool import ANSWER, donors, extras_of, invent, largest_assignment
from pktjax.reading import Log
from pktjax.reading.merging import skills_in
from pktjax.reading.ordering import rank_in_time
from pktjax.sorting import spread

_LENGTHS = 8, 65


def invent_course(
    rng: np.random.Generator, columns: Collection[str] = (), students: int = 50
) -> pd.DataFrame:
    """Students differ and learn, or a model would have no reason to read a history.

    Problems are equally hard, so that their ranking by difficulty is easy to upset.
    """
    pool = invent(rng)._replace(students=[f"s{number:02}" for number in range(students)])
    pool = pool.with_columns([*columns], [], rng)
    lengths = rng.integers(*_LENGTHS, students - 1)  # the catalogue's student is added
    student, position = spread(lengths)
    knows = rng.normal(-1, 1.5, len(lengths))[student] + position / 20 > 0
    correct = rng.random(len(student)) < np.where(knows, 0.85, 0.15)
    picks = donors(pool.attempts, correct, rng)
    table = pool.deal(lengths, picks, rng.random(len(student)) < 0.1).reset_index(drop=True)
    return _numbered(
        table.assign(
            # Either clock alone gives the order.
            time=pool.start + pd.to_timedelta(5 * table["order"], unit="min"),
            # As in real code, some names are a student's own, which a vocabulary would show.
            code=table["code"] + "\nanswer_" + table.index.astype("str") + " = solve([1], 2)\n",
        )
    )


def course_of(log: Log) -> pd.DataFrame:
    """One assignment only, as a test student of one may be a training student of another."""
    table = largest_assignment(log)
    # The moments also hold the order that the user vouched for among equal times.
    ranks = table[["student", "moment"]].assign(rank=rank_in_time(table))
    if "order" not in table or not ranks.duplicated().equals(ranks.duplicated(["student", "rank"])):
        table = table.assign(order=ranks.groupby(["rank", "moment"]).ngroup())
    table = table.iloc[np.lexsort([rank_in_time(table), pd.factorize(table["student"])[0]])]
    return _numbered(table.drop(columns=["row", "moment"]).reset_index(drop=True))


def with_answers(
    table: pd.DataFrame,
    rows: np.ndarray,
    answers: np.ndarray,
    rng: np.random.Generator,
    known: Collection[str] = (),
) -> pd.DataFrame:
    """Gives `rows` their [N] `answers`, each with all the other outcomes of such an attempt.

    A column that never varies within a student stays, since a pipeline may split by it.
    So do those that are `known` in advance.
    """
    extras = table[extras_of(table)].drop(columns=["event_id", *known]).astype("str")
    varies = extras.groupby(table["student"]).nunique().max() > 1
    outcomes = table.columns.intersection([*ANSWER, "code", "language", *varies.index[varies]])
    event = pd.factorize(table["event_id"])[0]
    drawn = donors(table, answers, rng)[np.unique(event, return_index=True)[1][event]]
    source = np.where(rows, drawn, np.arange(len(table)))
    return table.assign(**table[outcomes].take(source).set_axis(table.index))


def backwards(table: pd.DataFrame) -> pd.DataFrame:
    """Each student's latest attempt first."""
    order = np.lexsort([-np.arange(len(table)), pd.factorize(table["student"])[0]])
    return table.take(order).reset_index(drop=True)


def once_per_skill(table: pd.DataFrame) -> pd.DataFrame:
    skills = table["skill"].map(skills_in)
    return table.assign(skill=skills).explode("skill", ignore_index=True).astype({"skill": "str"})


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({"correct": "int64"}).assign(event_id="e" + table.index.astype("str"))
