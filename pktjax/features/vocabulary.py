"""What is fitted to a fold's training students before any model is: ids and difficulties."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pktjax.features.attempts import NONE, RESERVED_IDS, UNKNOWN
from pktjax.features.building import CODE_ROW, PROBLEM, Features


class Vocabulary(NamedTuple):
    seen: np.ndarray  # [Q] bool, true for items that a training student attempted
    difficulty: np.ndarray  # [Q] int32, rank by mean correctness; 0 is the hardest
    tokens: np.ndarray  # sorted uint64 identities; ids follow the reserved ones
    paths: np.ndarray  # likewise
    problems: np.ndarray  # sorted uint64 identities, if the model reads problems


def fit_vocabulary(training: Features, items: pd.Index, fewest_students: int = 2) -> Vocabulary:
    """Keeps the tokens and paths that at least `fewest_students` wrote.

    The rest become UNKNOWN, which is then as common in training as it is for a new student.
    Counting submissions instead would keep nearly everything, because students resubmit.
    """
    names, correct = training.item_names(), training.table["correct"].to_numpy()
    rate = pd.Series(correct[names.index]).groupby(names.to_numpy()).mean().reindex(items)
    rank = rate.fillna(correct.mean()).rank(method="first").to_numpy() - 1
    tokens = paths = np.empty(0, np.uint64)
    if training.code is not None:
        student = pd.factorize(training.table["student"])[0]
        parts = training.code.parts
        wrote = incidence(student, training.code.paths[training.table[CODE_ROW]], len(parts))
        paths = np.unique(parts[wrote.sum(axis=0) >= fewest_students, 1])
        names_of_tokens, token = np.unique(parts[:, [0, 2]], return_inverse=True)
        holds = incidence(np.arange(len(parts)), token.reshape(-1, 2), len(names_of_tokens))
        tokens = names_of_tokens[(wrote @ holds).sum(axis=0) >= fewest_students]
    problems = np.unique(np.asarray(training.table.get(PROBLEM, []), np.uint64))
    return Vocabulary(rate.notna().to_numpy(), rank.astype(np.int32), tokens, paths, problems)


def encode_problems(vocabulary: Vocabulary, identities: np.ndarray) -> np.ndarray:
    """[N] `Attempts.problems`."""
    return _places(vocabulary.problems, identities).astype(np.int32)


def encode_paths(
    vocabulary: Vocabulary, parts: np.ndarray, paths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turns [N, P] rows of `parts` into `Attempts.paths` and `Attempts.path_table`."""
    used = np.flatnonzero(np.bincount(paths.ravel() + 1, minlength=1)[1:])
    known = vocabulary.tokens, vocabulary.paths, vocabulary.tokens
    ids = np.stack([_ids(*pair) for pair in zip(known, parts[used].T, strict=True)], axis=1)
    # A known path implies its tokens, so this key tells all triples apart.
    size = len(vocabulary.tokens) + RESERVED_IDS
    key = np.where(ids[:, 1] == UNKNOWN, ids[:, 0] * size + ids[:, 2], size * size + ids[:, 1])
    _, first, merged = np.unique(key, return_index=True, return_inverse=True)
    row = np.full(len(parts) + 1, NONE, np.int32)  # the last entry is what NONE finds
    row[used] = merged
    return row[paths], ids[first].astype(np.int32)


def incidence(owner: np.ndarray, ids: np.ndarray, size: int) -> sparse.csr_array:
    """[owners, size] True where one of an owner's rows holds the id.

    Args:
        owner: [R] the owner of each row.
        ids: [R, I] below `size`, or NONE.
    """
    real = ids != NONE
    entries = np.ones(real.sum(), bool), (np.repeat(owner, real.sum(axis=1)), ids[real])
    return sparse.csr_array(entries, shape=(owner.max(initial=-1) + 1, size))


def _ids(known: np.ndarray, identities: np.ndarray) -> np.ndarray:
    place = _places(known, identities)
    return np.where(place == NONE, UNKNOWN, place + RESERVED_IDS)


def _places(known: np.ndarray, identities: np.ndarray) -> np.ndarray:
    place = np.searchsorted(known, identities)
    return np.where(place < np.searchsorted(known, identities, "right"), place, NONE)
