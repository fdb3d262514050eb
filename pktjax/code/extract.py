"""The paths of many sources as arrays of ids, and those of one source for people to read."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pktjax.code.forest import SyntaxForest
from pktjax.code.languages import language_name
from pktjax.code.parsing import SourceError
from pktjax.code.paths import DEFAULT_SETTINGS, PathSettings, choose_paths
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
    blocks = [_extract_block(forest, settings) for forest in _forests(rows, source, settings)]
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
) -> Iterator[SyntaxForest]:
    forest = SyntaxForest(settings.unparsable)
    for row, (text, language) in enumerate(sources):
        if len(forest.labels) >= _BLOCK_NODES:
            yield forest
            forest = SyntaxForest(settings.unparsable)
        try:
            forest.add(text, language)
        except SourceError as error:
            error.index = rows.index(row)
            raise
    yield forest


def _extract_block(forest: SyntaxForest, settings: PathSettings) -> tuple[np.ndarray, ...]:
    pairs, identities = choose_paths(forest, settings)
    parts, rows = _distinct(identities)
    real = np.arange(settings.max_paths) < pairs.counts[:, None]
    paths = np.full(real.shape, -1, np.int32)
    paths[real] = rows
    return paths, parts, np.array(forest.parsed, bool), np.array(forest.cut, bool)


def _distinct(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `parts`, and where each row went. A path determines its tokens."""
    identities, rows = np.unique(parts[:, 1], return_inverse=True)
    distinct = np.empty((len(identities), 3), np.uint64)
    distinct[rows] = parts
    return distinct, rows


class Path(NamedTuple):
    """One path, for people to read."""

    start: str  # token
    up: tuple[str, ...]  # node types from above the start token to the top node, inclusive
    down: tuple[str, ...]  # node types from below the top node to above the end token
    end: str  # token
    start_span: tuple[int, int]  # a slice of the source's UTF-8 bytes
    end_span: tuple[int, int]

    def __str__(self) -> str:
        return " ↓ ".join([" ↑ ".join([self.start, *self.up]), *self.down, self.end])


def describe_paths(
    source: str, language: str, settings: PathSettings = DEFAULT_SETTINGS
) -> list[Path]:
    """The paths that `extract_paths` gives this source, in the same order."""
    spans: list[tuple[int, int]] = []
    forest = SyntaxForest(settings.unparsable, spans=spans)
    forest.add(source, language_name(language))
    pairs, _ = choose_paths(forest, settings)
    labels = [label.decode(errors="replace") for label in forest.labels]

    # The parser saw one byte where the source has CRLF.
    crlf = re.finditer(b"\r\n", source.encode(errors="surrogatepass"))
    shortened = [match.start() - earlier for earlier, match in enumerate(crlf)]
    spans = [(a + bisect_left(shortened, a), b + bisect_left(shortened, b)) for a, b in spans]

    paths = []
    for start, end, up, down in zip(pairs.start, pairs.end, pairs.up, pairs.down, strict=True):
        first, *climb = pairs.lineage[: up + 1, start]
        *descent, last = pairs.lineage[down - 1 :: -1, end]
        types = [tuple(labels[node] for node in nodes) for nodes in (climb, descent)]
        paths.append(
            Path(labels[first], types[0], types[1], labels[last], spans[first], spans[last])
        )
    return paths
