"""The paths of one source, for people to read."""

import re
from bisect import bisect_left
from typing import NamedTuple

from pktjax.code.choosing import choose_paths
from pktjax.code.forest import Forest
from pktjax.code.languages import language_name
from pktjax.code.settings import DEFAULT_SETTINGS, PathSettings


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
    forest = Forest(settings, spans=spans)
    forest.add(source, language_name(language))
    pairs, _ = choose_paths(forest)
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
