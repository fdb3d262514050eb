"""How easy each skill and problem was for the training students, allowing for who attempted it.

Every attempt has a key of each kind in `PARENTS`. A key's share correct is shrunk toward its
parent's, so an unknown key simply has its parent's.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from pktjax.features.building import identities
from pktjax.features.earlier import Earlier

PARENTS = {
    "skill": "all",
    "problem": "skill",
    # Problems of one skill with close numbers are often of one set, or made from one template.
    "series": "skill",
    "family": "series",
    "problem_in_family": "family",
    "retry": "problem",  # after no attempt on it, a wrong one or a right one
    "verdicts": "retry",  # of that attempt
    "pair": "problem",  # with the problem before
}
_NUMBERS_IN = {"series": 256, "family": 16}
_PSEUDO_COUNTS = 8  # answers at its parent's share that each share is shrunk with
_PARTS = 10  # of the training students
_STIR = np.uint64(0x9E3779B97F4A7C15)


class Shares(NamedTuple):
    keys: np.ndarray  # [K] uint64
    sums: np.ndarray  # [K, C] float32, of `tallies_of` over each key's training answers


def keys_of(table: pd.DataFrame, history: np.ndarray, verdicts: np.ndarray) -> pd.DataFrame:
    """A uint64 for each row and kind of share, from what is known before the answer."""
    (skill, skills), (problem, problems) = (pd.factorize(table[x]) for x in ("skill", "problem"))
    on_problem, ids = Earlier(table, "problem", history), identities(problems)
    keys = {"all": np.zeros(len(table), np.uint64), "skill": identities(skills)[skill]}

    def within(parent: str, kind: str, values: np.ndarray) -> None:
        keys[kind] = keys[parent] * _STIR + (values.astype(np.uint64) ^ identities([kind]))

    within("all", "problem", ids[problem])
    within("all", "problem_in_family", ids[problem])
    stem, number = stems_and_numbers(table["problem"])
    for kind, size in _NUMBERS_IN.items():
        within("skill", kind, stem + (number // size).astype(np.uint64))
    within("problem", "retry", on_problem.latest(table["correct"], default=2))
    within("retry", "verdicts", on_problem.latest(verdicts))
    previous = Earlier(table, None, history).latest(problem, default=-1).astype(int)
    within("problem", "pair", np.append(ids, np.uint64(0))[previous])
    return pd.DataFrame(keys)


def stems_and_numbers(problems: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """[N] each. "lab2/ex07" is the identity of "lab2/ex", and 7. A name with no number has 0."""
    place, names = pd.factorize(problems)
    parts = pd.Series(names).str.extract(r"(?s)^(.*?)([0-9]{1,15})?\Z")
    return identities(parts[0])[place], parts[1].fillna("0").to_numpy(np.int64)[place]


def tallies_of(table: pd.DataFrame, history: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """[N, C] What each training row adds to its keys. It reads the student's later answers too.

    Weighting each answer by its surprise makes a share's log-odds Mantel and Haenszel's estimate
    (1959) of the key's own effect, whoever attempted it.
    """
    from sklearn.linear_model import LogisticRegression

    correct = table["correct"].to_numpy(float)
    centred = pd.Series(correct - correct[counted].mean())
    overall, on_skill = Earlier(table, None, history), Earlier(table, "skill", history)

    def mean_of_others(*keys: np.ndarray) -> pd.Series:
        groups = centred.groupby([*keys])
        return (groups.transform("sum") - centred) / (groups.transform("size") + 2)

    form = np.column_stack(
        [
            overall.total(centred) / (overall.count() + 3),
            mean_of_others(history),
            0.3 * on_skill.faded(centred, 0.7),
            mean_of_others(history, pd.factorize(table["skill"])[0]),
            np.log1p(on_skill.count()),
        ]
    )
    expected = np.full(len(table), 0.5)
    if np.ptp(correct[counted]):
        regression = LogisticRegression(solver="newton-cholesky")
        expected = regression.fit(form[counted], correct[counted]).predict_proba(form)[:, 1]
    surprise = 2 * np.abs(correct - expected)
    tallies = np.column_stack([np.ones_like(correct), surprise, correct, surprise * correct, form])
    return tallies * counted[:, None]


def count_shares(keys: pd.DataFrame, tallies: np.ndarray) -> Shares:
    coded = [pd.factorize(own) for _, own in keys.items()]
    sums = np.concatenate([_sums(place, tallies) for place, _ in coded])
    return Shares(np.concatenate([distinct for _, distinct in coded]), sums)


def look_up(shares: Shares, keys: pd.DataFrame) -> dict[str, np.ndarray]:
    """[N, C] The sums of each kind of key; zeros for an unknown one."""
    places = pd.Index(shares.keys).get_indexer(pd.Index(keys.to_numpy().T.ravel()))
    places = places.reshape(keys.shape[::-1])
    return dict(zip(map(str, keys), shares.sums[places] * (places >= 0)[..., None], strict=True))


def from_other_students(
    keys: pd.DataFrame, tallies: np.ndarray, students: pd.Series
) -> dict[str, np.ndarray]:
    """`look_up` for training rows. With its own student's answers, a share would give them away.

    A whole part of the students is left out. If one were, a tree could still tell their answers
    from how the share differs between the rows of a problem.
    """
    part, sums = pd.factorize(students)[0] % _PARTS, {}
    for kind in map(str, keys):
        key = pd.factorize(keys[kind])[0]
        in_part = pd.factorize(key * _PARTS + part)[0]
        sums[kind] = _sums(key, tallies)[key] - _sums(in_part, tallies)[in_part]
    return sums


def eases_of(sums: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """[N] each: the log-odds of every share, plain and adjusted, and who attempts the problem."""
    tries, right = np.split(sums["all"][:, :4], 2, axis=1)
    shares, columns = {"all": (right + 0.5) / (tries + 1)}, {}
    for kind, parent in PARENTS.items():
        tries, right = np.split(sums[kind][:, :4].astype(float), 2, axis=1)
        shares[kind] = (right + _PSEUDO_COUNTS * shares[parent]) / (tries + _PSEUDO_COUNTS)
        odds = logit(shares[kind].clip(1e-3, 1 - 1e-3))
        columns[f"{kind}_ease"], columns[f"{kind}_adjusted_ease"] = odds.T
    form = np.zeros(())
    for kind in ("skill", "family", "problem"):
        form = (sums[kind][:, 4:] + _PSEUDO_COUNTS * form) / (sums[kind][:, :1] + _PSEUDO_COUNTS)
        columns |= {f"{kind}_form_{number}": x for number, x in enumerate(form.T)}
    for kind in ("family", "problem", "pair"):  # coarse, or it would name the part
        columns[f"{kind}_tries"] = np.round(np.log1p(sums[kind][:, 0]))
    return columns


def _sums(group: np.ndarray, tallies: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(group, x) for x in tallies.T]).astype(np.float32)
