"""What a fitted model remembers of its training log, so that it reads and recognises others.

It holds no student's name. A history is kept as a digest of its problems and answers alone.
"""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from pktjax.errors import InputError
from pktjax.features.building import identities
from pktjax.features.segments import strictly_earlier
from pktjax.reading import Data, Log, Options, read_log

# Without these, another column or mark would be taken for the same thing.
_MEANING = ("correct", "score", "max_score", "order", "skill")
_UNLIKELY = 0.01
_MARGIN = 8  # attempts, for a training log with too few students to show how alike they can be
_ROWS_AT_ONCE = 2**14


class Digests(NamedTuple):
    histories: np.ndarray  # [students] uint64, sorted
    chance: np.ndarray  # [] that a new student's history begins as a whole one of these
    distinctive: np.ndarray  # [] the attempts from which a history is like no other student's


def read_alike(data: Data, reading: Mapping[str, Any], given: Mapping[str, Any]) -> Log:
    """Reads `data` with the options of a training log, and over those the `given` ones."""
    usual = Options(**reading)
    if isinstance(data, Log):
        if given:
            raise InputError("`reading` is for a path or a DataFrame. A Log has been read already.")
        _refuse_another_meaning(data, usual)
        return data
    if isinstance(data, pd.DataFrame) and {"row", "moment"} <= {*data}:
        return read_log(data, **given)  # a log's `attempts`, which have been read once
    try:
        return read_log(data, **usual.with_(given))
    except InputError as error:
        if usual == Options():
            raise
        # A file may have pktjax's own names where the training log had others.
        columns = {name: x for name, x in usual.columns.items() if name in _MEANING}
        try:
            return read_log(data, **dataclasses.replace(usual, columns=columns).with_(given))
        except InputError:
            raise InputError(
                f"{error} (It is read as the training log was, with {_spelled(usual)}. An option "
                "that you give replaces the model's.)"
            ) from error


def _refuse_another_meaning(log: Log, usual: Options) -> None:
    unmapped = (x for x in _MEANING if x in usual.columns and x not in log.options.columns)
    lacking = {x: usual.columns[x] for x in unmapped if usual.columns[x] in log.attempts}
    others = {
        name: getattr(usual, name)
        for name in ("full_mark", "right", "trust_ties", "skill_separator")
        if not getattr(log.options, name)
    }
    if (missing := Options(columns=lacking, **others)) != Options():
        raise InputError(
            f"{log.name}: was read without {_spelled(missing)}, unlike the model's training log. "
            "Give the path or the DataFrame itself, or read it with that option."
        )


def _spelled(options: Options) -> str:
    given = (x for x in vars(options).items() if x[1] != getattr(Options(), x[0]))
    return ", ".join(f"{name}={value!r}" for name, value in given)


def skills_by_problem(log: Log, table: pd.DataFrame) -> dict[str, str]:
    """Each problem's cell of `skill`, where the log has skills and gives it only one."""
    if not log.has_skills:
        return {}
    pairs = table[["problem", "skill"]].drop_duplicates().drop_duplicates("problem", keep=False)
    return dict(sorted(zip(pairs["problem"].tolist(), pairs["skill"].tolist(), strict=True)))


def digests_of(table: pd.DataFrame) -> Digests:
    prefixes, student = _prefixes(table)
    is_last = np.append(student[1:] != student[:-1], True)
    histories, place, counts = np.unique(prefixes[is_last], return_inverse=True, return_counts=True)
    # How often training students would be taken for one another says how often a new one will.
    alike = np.zeros(len(place), bool)
    alike[student[pd.Index(prefixes).isin(histories) & ~is_last]] = True
    alike |= counts[place] > 1
    longest_alike = np.bincount(student)[alike].max(initial=0)
    chance = (alike.sum() + 0.5) / (len(alike) + 1)
    return Digests(histories, np.array(chance), np.array(longest_alike * 3 // 2 + _MARGIN))


def was_trained_on(digests: Digests, table: pd.DataFrame) -> np.ndarray:
    """[N] True for the training rows among `table`, which may hold more students or attempts."""
    prefixes, student = _prefixes(table)
    ends = pd.Index(prefixes).isin(digests.histories)
    last_end = np.full(student[-1] + 1, -1)
    last_end[student[ends]] = np.flatnonzero(ends)
    found = int((last_end >= 0).sum())
    is_whole = len(np.unique(prefixes[ends])) == len(digests.histories) and found == len(last_end)
    if not is_whole and bdtrc(found - 1, len(last_end), digests.chance) >= _UNLIKELY:
        # So few may match by chance. A long history does not, however many others there are.
        length = last_end + 1 - np.searchsorted(student, np.arange(len(last_end)))
        last_end[length < digests.distinctive] = -1
    return np.arange(len(table)) <= last_end[student]


def _prefixes(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """[N] A digest of each history up to and including each row, and its student's number."""
    student, (problem, names) = pd.factorize(table["student"])[0], pd.factorize(table["problem"])
    moment, correct = table["moment"].to_numpy(), table["correct"].to_numpy(np.int8)
    prefixes, identity = np.empty(len(table), np.uint64), identities(names.tolist())
    # Whole students at a time, whose steps stay in the cache.
    cuts = np.unique(np.searchsorted(student, student[::_ROWS_AT_ONCE]))
    for part in itertools.starmap(slice, itertools.pairwise([*cuts, len(table)])):
        first, end = strictly_earlier(moment[part], student[part])
        step = 2 * (end - first) + correct[part]
        rows = pd.util.hash_array(identity[problem[part]] + pd.util.hash_array(step))
        sums = np.cumsum(rows)
        prefixes[part] = sums - (sums - rows)[first]
    return prefixes, student
