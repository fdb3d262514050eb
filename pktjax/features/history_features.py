"""The causal history features that a classifier is given.

A row has the difficulty of what it attempts, and summaries of how its student's strictly earlier
attempts went against their difficulties: over all of them, on its skills and on its problem.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from pktjax.features.building import identities
from pktjax.features.earlier import Earlier

_RATES = (0.3, 0.6, 0.8, 0.9, 0.96, 0.99)  # of the moving averages
_PSEUDO_COUNTS = 5  # answers at its parent's share that each share is shrunk with
_PARTS = 10  # of the training students
_PARENTS = {"skill": "all", "problem": "skill", "retry": "problem", "pair": "problem"}
_STIR = np.uint64(0x9E3779B97F4A7C15)


class Shares(NamedTuple):
    """[K] The training answers for each skill, problem, kind of retry and pair of problems."""

    keys: np.ndarray  # uint64, sorted
    right: np.ndarray
    tries: np.ndarray


def keys_of(table: pd.DataFrame, history: np.ndarray) -> pd.DataFrame:
    """A uint64 for each row and kind of share, from what is known before the answer."""

    def named(column: str) -> tuple[np.ndarray, np.ndarray]:
        codes, names = pd.factorize(table[column])
        return codes, np.append(identities(f"{column} {x}" for x in names), np.uint64(1))

    (skill, skills), (problem, problems) = named("skill"), named("problem")
    last_answer = Earlier(table, "problem", history).latest(table["correct"], default=2)
    previous = Earlier(table, None, history).latest(problem, default=-1).astype(int)
    keys = {"all": np.zeros(len(table), np.uint64), "skill": skills[skill]}
    keys["problem"] = own = problems[problem]
    keys["retry"] = own * _STIR + last_answer.astype(np.uint64) + np.uint64(2)
    keys["pair"] = own * _STIR + problems[previous]
    return pd.DataFrame(keys)


def count_shares(keys: pd.DataFrame, correct: np.ndarray) -> Shares:
    place, distinct = pd.factorize(keys.to_numpy().ravel(), sort=True)
    return Shares(distinct, np.bincount(place, correct.repeat(keys.shape[1])), np.bincount(place))


def look_up(shares: Shares, keys: pd.DataFrame) -> np.ndarray:
    """[2, N, kinds] The right answers and the tries behind each key; zeros for an unknown one."""
    place = pd.Index(shares.keys).get_indexer(pd.Index(keys.to_numpy().ravel()))
    return np.stack([np.append(x, 0)[place].reshape(keys.shape) for x in shares[1:]])


def from_other_students(keys: pd.DataFrame, table: pd.DataFrame, counted: np.ndarray) -> np.ndarray:
    """`look_up` for training rows. With its own student's answers, a share would give them away.

    A whole part of the students is left out. If one were, a tree could still tell their answers
    from how the share differs between the rows of a problem.
    """
    part, correct = pd.factorize(table["student"])[0] % _PARTS, table["correct"].to_numpy()
    counts = np.zeros((2, *keys.shape))
    for column, (_, own) in enumerate(keys.items()):
        key = pd.factorize(own)[0]
        for row, values in enumerate([correct * counted, counted]):
            in_part = np.bincount(key * _PARTS + part, values)[key * _PARTS + part]
            counts[row, :, column] = np.bincount(key, values)[key] - in_part
    return counts


def history_features(
    table: pd.DataFrame, history: np.ndarray, counts: np.ndarray, outcomes: dict[str, np.ndarray]
) -> pd.DataFrame:
    """[N, D] Row `n` reads `counts[:, n]`, and the rest only of its strictly earlier rows.

    Args:
        counts: From `look_up`, or for training rows `from_other_students`.
        outcomes: [N] each. Further measures of how an attempt went, such as its score.
    """
    (right, tries), correct = counts.transpose(0, 2, 1), table["correct"].to_numpy(float)
    shares, columns = {"all": (right[0] + 0.5) / (tries[0] + 1)}, {}
    for number, (kind, parent) in enumerate(_PARENTS.items(), 1):
        imagined = _PSEUDO_COUNTS * shares[parent]
        shares[kind] = (right[number] + imagined) / (tries[number] + _PSEUDO_COUNTS)
        columns[f"{kind}_ease"] = logit(shares[kind])
    columns["problem_tries"] = np.round(np.log1p(tries[2]))  # coarse, or it would name the part

    residual, ones = correct - shares["problem"], np.ones(len(table))
    step = Earlier(table, None, history).count()
    for by in (None, "skill", "problem"):
        earlier = Earlier(table, by, history)
        count, passes = earlier.count(), earlier.total(correct)
        own = {"tries": np.log1p(count), "passes": np.log1p(passes)}
        own["failures"] = np.log1p((count - passes).clip(min=0))
        own["answers"] = earlier.faded(2 * correct - 1, 0.5)  # the latest ones, as binary digits
        own["mean"] = earlier.total(residual) / (count + 2)
        for rate in _RATES[: 2 if by == "problem" else None]:
            own[f"mean_{rate}"] = earlier.faded(residual, rate) / (earlier.faded(ones, rate) + 1)
        own |= {f"back_{back}": earlier.latest(residual, back) for back in (1, 2, 3)}
        own["first"] = earlier.first(residual)
        if by:
            own["since"] = np.log1p(np.where(count > 0, step - earlier.latest(step), 0))
        for name, values in outcomes.items():
            own[f"last_{name}"] = earlier.latest(values)
            own[f"change_{name}"] = (own[f"last_{name}"] - earlier.latest(values, 2)) * (count > 1)
            own[f"mean_{name}"] = earlier.total(values) / count.clip(min=1)
        columns |= {f"{by or 'all'}_history_{name}": x.astype("f4") for name, x in own.items()}
    return pd.DataFrame(columns, dtype=np.float32)
