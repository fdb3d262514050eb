"""Many sources to arrays of path ids."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pktjax.code.choosing import choose_paths
from pktjax.code.forest import Forest
from pktjax.code.languages import language_name
from pktjax.code.limits import SourceError
from pktjax.code.settings import DEFAULT_SETTINGS, PathSettings
from pktjax.errors import InputError

# Enough nodes to hide NumPy's cost per call, and few enough to stay in the cache.
_BLOCK_NODES = 20_000


class CodePaths(NamedTuple):
    """The paths of N inputs, which hold C distinct sources and V distinct paths."""

    source: np.ndarray  # [N] int32, each input's row in `paths`
    paths: np.ndarray  # [C, max_paths] int32, rows of `parts`: the real paths in order, then -1
    parts: np.ndarray  # [V, 3] uint64 (start token, path, end token), sorted by path
    parsed: np.ndarray  # [C] bool, false where the parser met a syntax error
    cut: np.ndarray  # [C] bool, true where the parser gave up, and only the start was read


def extract_paths(
    sources: Sequence[str],
    languages: str | Sequence[str],
    settings: PathSettings = DEFAULT_SETTINGS,
) -> CodePaths:
    """Turns code into the leaf-to-leaf paths of code2vec (Alon et al., 2019).

    Args:
        sources: [N] any text. Inputs with equal language and text are parsed once.
        languages: One language for all, or [N] each source's, in any usual spelling.
        settings: Which paths to keep.

    Returns:
        Paths whose identities, `parts[paths[source[i]]]`, depend on input i alone.

    Raises:
        SourceError: If a source is past the limits on size or nesting. Its `index` says which.
    """
    if isinstance(sources, str):
        raise InputError("extract_paths takes a list of sources. For one, give [source].")
    if isinstance(languages, str):
        languages = [languages] * len(sources)
    names = {spelling: language_name(spelling) for spelling in dict.fromkeys(languages)}
    rows: dict[tuple[str, str], int] = {}
    source = [
        rows.setdefault((text, names[spelling]), len(rows))
        for text, spelling in zip(sources, languages, strict=True)
    ]
    blocks = [_extract_block(forest) for forest in _forests(rows, source, settings)]
    paths, parts, parsed, cut = zip(*blocks, strict=True)

    all_parts, merged = _distinct(np.concatenate(parts))
    first = 0
    for block_paths, block_parts in zip(paths, parts, strict=True):
        real = block_paths >= 0
        block_paths[real] = merged[first + block_paths[real]]
        first += len(block_parts)
    return CodePaths(
        np.array(source, np.int32),
        np.concatenate(paths),
        all_parts,
        np.concatenate(parsed),
        np.concatenate(cut),
    )


def _forests(
    sources: Iterable[tuple[str, str]], rows: list[int], settings: PathSettings
) -> Iterator[Forest]:
    forest = Forest(settings)
    for row, (text, language) in enumerate(sources):
        if len(forest.labels) >= _BLOCK_NODES:
            yield forest
            forest = Forest(settings)
        try:
            forest.add(text, language)
        except SourceError as error:
            error.index = rows.index(row)
            raise
    yield forest


def _extract_block(forest: Forest) -> tuple[np.ndarray, ...]:
    pairs, identities = choose_paths(forest)
    parts, rows = _distinct(identities)
    real = np.arange(forest.settings.max_paths) < pairs.counts[:, None]
    paths = np.full(real.shape, -1, np.int32)
    paths[real] = rows
    return paths, parts, np.array(forest.parsed, bool), np.array(forest.cut, bool)


def _distinct(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `parts`, and where each row went. A path determines its tokens."""
    identities, rows = np.unique(parts[:, 1], return_inverse=True)
    distinct = np.empty((len(identities), 3), np.uint64)
    distinct[rows] = parts
    return distinct, rows
