"""Finds the rows that store an answer again with no event id to say so.

No single row can be told from a retry, so only patterns that recur in a log count. Each rule
takes rows of whole numbers, by student and in time order, and gives [2, pairs] positions.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from pktjax.reading.ordering import clocks_of
from pktjax.sorting import changes, count_alike, first_alike, first_of_run, sort_order

_AGREE = 0.95  # share of the pairs whose first is right, and of those whose first is wrong
_PAIRS = 5  # right, and as many wrong
_DISTINCT, _MOST_COPIES = 5, 4  # rows, and times that an export is pasted
_RUNS = 30  # of equal rows whose clocks differ
_ECHOES = 20  # right answers, and as many wrong ones
_LONG_RUN, _FALLS = 15, 3
_TWINS = 10  # students
_TOO_SOON = pd.Timedelta(seconds=2)
_NONE = np.empty((2, 0), int)


def originals(table: pd.DataFrame, *, expected: bool = False) -> np.ndarray:
    """[N] For each row that seems to be a copy, the place of an earlier one; for others, -1.

    Args:
        table: Attempts, with each student's in time order.
        expected: The user says that there are copies, so a pattern need not recur.
    """
    has_problems = "problem" in table and not (
        "skill" in table and table["problem"].equals(table["skill"])
    )
    rows = pd.DataFrame(
        {
            "student": _codes(table, "student"),
            "problem": _codes(table, "assignment", *["problem"] * has_problems),
            "skill": _codes(table, "skill"),
            "clock": _codes(table, *clocks_of(table)),
            "answer": _codes(table, "correct", "score", "tests", "code"),
            "correct": table["correct"].to_numpy(np.int64),
        }
    ).sort_values("student", kind="stable")
    rules: list[Callable[[pd.DataFrame], np.ndarray]]
    rules = [partial(_multiples, expected=expected), _students_twice]
    if clocks_of(table):
        rules.insert(0, partial(_at_one_time, expected=expected))
    in_a_row = partial(_in_a_row, same=["problem"] if has_problems else ["problem", "skill"])
    if "time" in table:
        rules.append(partial(in_a_row, times=table["time"]))
    if has_problems:
        rules += [partial(_once_per_skill, expected=expected), _stutters, in_a_row]
    else:
        rules += [_twins, _stutters, _echoes]
    source = np.arange(len(rows))
    for rule in rules:
        pairs = rows.index.to_numpy()[rule(rows)]
        source[pairs.max(axis=0)] = pairs.min(axis=0)
        rows = rows[source[rows.index] == rows.index]
    if expected and clocks_of(table) and len(rows) == len(table):
        source = first_alike(*rows.sort_index().to_numpy().T)
    return np.where(source == np.arange(len(source)), -1, source)


def _codes(table: pd.DataFrame, *names: str) -> np.ndarray:
    """Equal where the rows are equal in those of the columns that the table has."""
    codes = [pd.factorize(table[name])[0] for name in names if name in table]
    return codes[0] if len(codes) == 1 else first_alike(np.zeros(len(table), int), *codes)


def _columns(rows: pd.DataFrame, *names: str) -> list[np.ndarray]:
    return [rows[name].to_numpy() for name in names]


def _at_one_time(rows: pd.DataFrame, expected: bool) -> np.ndarray:
    """A student's rows for one problem and time have one answer, unlike retries."""
    return _if_they_agree(
        rows, first_alike(*_columns(rows, "student", "problem", "clock")), expected
    )


def _once_per_skill(rows: pd.DataFrame, expected: bool) -> np.ndarray:
    """A student's nth rows for the skills of one problem have one answer, unlike its steps."""
    student, problem, skill = _columns(rows, "student", "problem", "skill")
    first = first_alike(student, problem, count_alike(student, problem, skill))
    return _if_they_agree(rows, first, expected)


def _in_a_row(rows: pd.DataFrame, same: list[str], times: pd.Series | None = None) -> np.ndarray:
    """As for skills that no mapped column names: adjacent rows for one problem have one answer.

    With `times`, only rows too close in time to be retries count, for a log that has retries too.
    """
    goes_on = ~changes(*_columns(rows, "student", *same))
    if times is not None:
        goes_on &= (times.take(rows.index.to_numpy()).diff() <= _TOO_SOON).to_numpy()
    return _if_they_agree(rows, np.arange(len(rows)) - goes_on, False)


def _if_they_agree(rows: pd.DataFrame, first: np.ndarray, expected: bool) -> np.ndarray:
    later = np.flatnonzero(first != np.arange(len(rows)))
    answer, correct = _columns(rows, "answer", "correct")
    agrees, was_right = answer[later] == answer[first[later]], correct[first[later]]
    pairs, agreeing = np.bincount(was_right, minlength=2), np.bincount(was_right, agrees, 2)
    if (agreeing < _AGREE * pairs).any() or not (
        expected or (pairs.min() >= _PAIRS and _varies(rows))
    ):
        return _NONE
    return np.stack([first[later], later])[:, agrees]


def _varies(rows: pd.DataFrame) -> bool:
    """Rows agree without being copies if no student's answers change, or all answer alike."""
    student, correct = _columns(rows, "student", "correct")
    first = first_of_run(student)
    differ = correct != correct[first_alike(np.arange(len(rows)) - first)]
    return bool((correct != correct[first]).any() and (differ.any() or not first.any()))


def _multiples(rows: pd.DataFrame, expected: bool) -> np.ndarray:
    """Every row is there twice, or thrice: each beside its copy, or the whole export again."""
    place = np.arange(len(rows))
    # A copy that follows its original may have the next number, or the next millisecond.
    run = first_of_run(*_columns(rows, "student", "problem", "skill", "answer"))
    alike = first_alike(*rows.to_numpy().T)
    for first, fewest in ((run, _RUNS), (alike, 1 if expected else _DISTINCT)):
        counts = np.bincount(first)
        times = int(np.gcd.reduce(counts))
        is_pattern = times > 1 and np.count_nonzero(counts) >= fewest
        if is_pattern and (expected or (times <= _MOST_COPIES and _varies(rows))):
            source = place - place % times
            if not np.array_equal(first, first[source]):
                source = first_alike(first, count_alike(first) % (counts[first] // times))
            return np.stack([source, place])[:, source != place]
    return _NONE


def _students_twice(rows: pd.DataFrame) -> np.ndarray:
    """Some students' histories are there twice, with the same answers, unlike a test retaken."""
    student, problem, skill, clock = _columns(rows, "student", "problem", "skill", "clock")
    place, asked = np.arange(len(rows)), first_alike(student, problem, skill, clock)
    half, is_odd = np.divmod(np.bincount(student)[student], 2)
    first = np.where(place - first_of_run(student) >= half, place - half, place)
    differing, distinct = (
        np.bincount(student, x)[student] for x in (asked != asked[first], asked == place)
    )
    is_twice = (is_odd == 0) & (differing == 0) & (distinct > 1) & (half >= _DISTINCT)
    return _if_they_agree(rows, np.where(is_twice, first, place), False)


def _echoes(rows: pd.DataFrame) -> np.ndarray:
    """One skill follows another, and has the same answer whether right or wrong."""
    student, skill, correct = _columns(rows, "student", "skill", "correct")
    later = 1 + np.flatnonzero((student[1:] == student[:-1]) & (skill[1:] != skill[:-1]))
    kind, agrees = first_alike(skill[later - 1], skill[later]), correct[later] == correct[later - 1]
    size, right, agreeing = (np.bincount(kind, x)[kind] for x in (None, correct[later], agrees))
    is_echo = (np.minimum(right, size - right) >= _ECHOES) & (agreeing > 0.99 * size) & agrees
    return later[is_echo] - np.arange(2)[:, None] if _varies(rows) else _NONE


def _stutters(rows: pd.DataFrame) -> np.ndarray:
    """A long run of right answers turns into one of wrong answers, unlike retries."""
    by_skill = sort_order(*_columns(rows, "student", "skill"))
    student, skill, problem, answer, correct = _columns(
        rows.take(by_skill), "student", "skill", "problem", "answer", "correct"
    )
    place, run = np.arange(len(rows)), first_of_run(student, skill, problem, answer)
    is_long, goes_on = np.bincount(run)[run] >= _LONG_RUN, first_of_run(student, skill) < place
    falls = goes_on & (correct < np.roll(correct, 1)) & is_long & np.roll(is_long, 1)
    is_copy = is_long & (run < place) & (np.bincount(skill, falls) >= _FALLS)[skill]
    return by_skill[np.stack([place - 1, place])[:, is_copy]]


def _twins(rows: pd.DataFrame) -> np.ndarray:
    """Many students have the same varied sequence of answers on two skills."""
    by_skill = sort_order(*_columns(rows, "student", "skill"))
    student, skill, correct = _columns(rows.take(by_skill), "student", "skill", "correct")
    first = first_of_run(student, skill)
    position = np.arange(len(rows)) - first
    starts = np.flatnonzero(position == 0)
    answers = np.add.reduceat(pd.util.hash_array(2 * position + correct), starts)
    is_varied = np.add.reduceat((position > 0) & (correct != np.roll(correct, 1)), starts) >= 2
    starts = starts[is_varied]
    varied = pd.DataFrame({"student": student[starts], "answers": answers[is_varied]})
    varied = varied.assign(skill=skill[starts], start=starts)
    pairs = varied.merge(varied, on=["student", "answers"])
    pairs = pairs[pairs["skill_x"] < pairs["skill_y"]]
    alike = pairs.groupby(["skill_x", "skill_y"])["student"].transform("size")
    could = np.bincount(varied["skill"])[pairs[["skill_x", "skill_y"]]].min(axis=1)
    pairs = pairs[(alike >= _TWINS) & (3 * alike > could)]
    twin = np.arange(len(rows))
    np.minimum.at(twin, pairs["start_y"].to_numpy(), pairs["start_x"].to_numpy())
    copies = np.flatnonzero(twin[first] != first)
    return by_skill[np.stack([twin[first[copies]] + position[copies], copies])]
