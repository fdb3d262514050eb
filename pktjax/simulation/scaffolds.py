"""Simulates a scaffolded log, under the column names of the ASSISTments skill builder file."""

from enum import IntEnum

import numpy as np
import pandas as pd

from pktjax.errors import InputError

_RANGES = {"prior": (0.2, 0.5), "learn": (0.08, 0.25), "guess": (0.1, 0.3), "slip": (0.05, 0.2)}
_ITEMS = 40  # assistments per topic
_ANSWERS = (3, 12)  # of a student who practises a topic
_CHAINS = (0.25, 0.08, 0.22, 0.22, 0.12, 0.07, 0.04)  # P(an assistment has 0, 1, ... 6 scaffolds)
_STEP_CORRECT = (0.45, 0.8)  # P(a scaffold is answered right), without and with the skill
_STEP_ECHO = 0.3  # P(a scaffold's answer just repeats the one before)
_SLOTS = 16  # order ids for an answer and its scaffolds


class _Mishap(IntEnum):
    """What keeps an episode out of the step study's cohort."""

    NONE = 0
    RETRIED = 1  # the student gets the same assistment again
    UNNEEDED = 2  # scaffolds follow a right answer too
    EARLY = 3  # the first scaffold comes before the original
    ABANDONED = 4  # the last scaffold is not answered
    LATE = 5  # it is answered after the next original


_MISHAP_RATES = (0.87, 0.02, 0.02, 0.02, 0.05, 0.02)


def simulate_scaffolds(
    *, students: int = 200, skills: int = 8, parameters: pd.DataFrame | None = None, seed: int = 0
) -> pd.DataFrame:
    """A log in which students follow BKT, and a failed problem is followed by its scaffolds.

    Skills have the ids 1 to `skills`. There are two small topics besides, with the parameters of
    skill 1: one is tagged with both of the next two ids, and the other with no skill.

    On three quarters of the assistments, a wrong answer opens a chain of 1 to 6 scaffolds, whose
    answers depend on the hidden state and on the step before. Like ASSISTments' file, the log is
    sorted by skill, stores an answer once for each skill and repeats some rows. It has episodes for
    each filter of `steps` to remove, and by default about 1,500 that pass them all.

    Args:
        students: How many there are. Each practises about half of the skills.
        skills: How many there are, unless `parameters` is given.
        parameters: The true `prior`, `learn`, `guess` and `slip`, with a row per skill in order
            of id. Without it they are drawn from the seed.
        seed: Equal arguments give equal logs.

    Returns:
        A row per answer and skill, with a column `simulated` that `read_log` recognises.

    Example:
        >>> pktjax.simulate_scaffolds(students=20, skills=2).to_csv("simulated.csv", index=False)
    """
    skills = skills if parameters is None else len(parameters)
    least = {"students": (students, 1), "skills": (skills, 1), "seed": (seed, 0)}
    for name, (value, lowest) in least.items():
        if value < lowest:
            raise InputError(f"a simulated log needs {name} to be {lowest} or more, not {value}")
    rng = np.random.default_rng(seed)
    if parameters is None:
        parameters = pd.DataFrame({k: rng.uniform(*ends, skills) for k, ends in _RANGES.items()})
    truth = parameters.reindex(columns=list(_RANGES)).apply(pd.to_numeric, errors="coerce")
    for name in _RANGES:
        if not truth[name].between(0, 1).all():
            raise InputError(f"parameters needs a column {name!r} of numbers from 0 to 1")
    items = (skills + 2) * _ITEMS
    chains = rng.choice(len(_CHAINS), items, p=_CHAINS)
    has_versions = rng.random(items) < 0.04

    originals = _answer_originals(rng, students, truth.to_numpy(float)[[*range(skills), 0, 0]])
    scaffolds = _answer_scaffolds(rng, originals, chains)
    # Parts 1 to 6 of an assistment are its scaffolds, and 7 is a rewritten original.
    is_rewritten = has_versions[originals["item"]] & (rng.random(len(originals)) < 0.5)
    return _as_stored(rng, originals.assign(part=is_rewritten * len(_CHAINS)), scaffolds, skills)


def _answer_originals(rng: np.random.Generator, students: int, truth: np.ndarray) -> pd.DataFrame:
    """A run of answers for each topic that a student practises. `truth` is [topics, 4]."""
    skills = len(truth) - 2
    practises = rng.random((students, skills + 2)) < [*[0.45] * skills, 0.25, 0.15]
    practises[np.arange(students), rng.integers(skills, size=students)] = True
    student, topic = np.nonzero(practises)
    prior, learn, guess, slip = truth[topic].T[:, :, None]
    runs, turn = len(student), np.arange(_ANSWERS[1])
    shape = (runs, len(turn))

    known = np.logical_or.accumulate(rng.random(shape) < np.where(turn, learn, prior), axis=1)
    mishap = rng.choice(len(_Mishap), shape, p=_MISHAP_RATES)
    moves_on = mishap != _Mishap.RETRIED
    item = rng.integers(_ITEMS, size=(runs, 1)) + moves_on.cumsum(axis=1) - moves_on
    columns = {
        "student": student[:, None],
        "item": topic[:, None] * _ITEMS + item % _ITEMS,
        "order": (rng.permutation(runs)[:, None] * (len(turn) + 1) + turn) * _SLOTS + 2,
        "correct": rng.random(shape) < np.where(known, 1 - slip, guess),
        "known": known,
        "mishap": mishap,
    }
    answered = turn < rng.integers(*_ANSWERS, size=(runs, 1), endpoint=True)
    return pd.DataFrame({k: np.broadcast_to(v, shape)[answered] for k, v in columns.items()})


def _answer_scaffolds(
    rng: np.random.Generator, originals: pd.DataFrame, chains: np.ndarray
) -> pd.DataFrame:
    """Scaffolds show the hidden state that the original was answered in, and leave it alone."""
    opens = ~originals["correct"] | originals["mishap"].eq(_Mishap.UNNEEDED)
    parents = originals[opens]
    known, mishap, order = (parents[[name]].to_numpy() for name in ("known", "mishap", "order"))
    length, step = chains[parents["item"], None], np.arange(1, len(_CHAINS))
    shape = (len(parents), len(step))

    fresh = rng.random(shape) < np.take(_STEP_CORRECT, known.astype(int))
    echoed = np.maximum.accumulate(np.where(rng.random(shape) < _STEP_ECHO, 0, step - 1), axis=1)
    order = np.select(
        [(mishap == _Mishap.EARLY) & (step == 1), (mishap == _Mishap.LATE) & (step == length)],
        [order - 1, order + _SLOTS + len(_CHAINS)],
        order + step,
    )
    answered = step <= length - (mishap == _Mishap.ABANDONED)
    parent, position = np.nonzero(answered)
    return parents.iloc[parent][["student", "item"]].assign(
        order=order[answered],
        correct=np.take_along_axis(fresh, echoed, axis=1)[answered],
        part=step[position],
    )


def _as_stored(
    rng: np.random.Generator, originals: pd.DataFrame, scaffolds: pd.DataFrame, skills: int
) -> pd.DataFrame:
    """As in the real file: a row per skill, some rows twice, and sorted by skill, not by time."""
    untagged = skills + 2  # sorts last
    topic = originals["item"] // _ITEMS
    originals = originals.drop(columns=["known", "mishap"]).assign(original=1)
    rows = pd.concat(
        [
            originals.assign(skill=topic.where(topic <= skills, untagged)),
            originals[topic == skills].assign(skill=skills + 1),
            scaffolds.assign(original=0, skill=untagged),
        ]
    )
    stored = np.lexsort(
        [rows["order"], rows["skill"] * (rows["student"].max() + 1) + rows["student"]]
    )
    rows = rows.take(stored.repeat(1 + (rng.random(len(rows)) < 0.01))).reset_index(drop=True)
    names = pd.array([*(f"Simulated skill {k + 1}" for k in range(untagged)), None], dtype="str")
    return pd.DataFrame(
        {
            "order_id": rows["order"],
            "user_id": rows["student"] + 1,
            "assistment_id": rows["item"] + 1,
            "problem_id": (rows["item"] + 1) * 10 + rows["part"],
            "original": rows["original"].astype("int8"),
            "correct": rows["correct"].astype("int8"),
            "skill_id": (rows["skill"] + 1).astype("Int64").mask(rows["skill"] == untagged),
            "skill_name": names.take(rows["skill"].to_numpy()),
            "simulated": np.int8(1),
        }
    )
