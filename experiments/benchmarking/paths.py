"""Source to path ids beside javalang's parse alone, on distinct simulated Java sources."""

import contextlib
import time
from collections.abc import Callable, Iterator

import pandas as pd

from benchmarking.bench import Bench, Row, figure, sides
from pktjax.code import extract_paths


def beside_javalang(bench: Bench) -> Iterator[Row]:
    states = pd.read_csv(bench.course(413, 5) / "CodeStates" / "CodeStates.csv")
    distinct = states["Code"].unique().tolist()
    for size in (2_000, 20_000):
        sources = distinct[:size]
        runs = [
            [_milliseconds_each(work, sources) for work in (_extract, _parse)] for _ in range(2)
        ]
        ours, theirs = map(min, zip(*runs, strict=True))
        yield {
            "Sources": f"{len(sources):,}",
            **sides("CPU ms for each", ours, theirs, "javalang"),
            "Share of javalang's": figure(ours / theirs),
        }


def _parse(sources: list[str]) -> None:
    import javalang

    for source in sources:
        with contextlib.suppress(javalang.parser.JavaSyntaxError):
            javalang.parser.Parser(javalang.tokenizer.tokenize(source)).parse_member_declaration()


def _extract(sources: list[str]) -> None:
    extract_paths(sources, ["java"] * len(sources))


def _milliseconds_each(work: Callable[[list[str]], None], sources: list[str]) -> float:
    start = time.process_time()
    work(sources)
    return 1000 * (time.process_time() - start) / len(sources)
