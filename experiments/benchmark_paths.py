"""Times source to path ids beside javalang's parse alone, on distinct simulated Java sources."""

import argparse
import contextlib
import tempfile
import time
from collections.abc import Callable

import javalang
import pandas as pd

from pktjax.code import extract_paths
from pktjax.simulation import simulate_course


def parse_with_javalang(sources: list[str]) -> None:
    for source in sources:
        with contextlib.suppress(javalang.parser.JavaSyntaxError):
            javalang.parser.Parser(javalang.tokenizer.tokenize(source)).parse_member_declaration()


def extract_with_pktjax(sources: list[str]) -> None:
    extract_paths(sources, ["java"] * len(sources))


def milliseconds_each(work: Callable[[list[str]], None], sources: list[str]) -> float:
    start = time.process_time()
    work(sources)
    return 1000 * (time.process_time() - start) / len(sources)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        course = simulate_course(folder, students=max(options.sizes) // 100 + 10)
        code = pd.read_csv(course / "CodeStates" / "CodeStates.csv")["Code"].unique().tolist()

    print(f"CPU ms per distinct simulated Java source, best of {options.repeats}")
    print(f"{'sources':>8} {'javalang':>9} {'pktjax':>9} {'ratio':>6}")
    for size in options.sizes:
        sources = code[:size]
        runs = [
            [
                milliseconds_each(work, sources)
                for work in (parse_with_javalang, extract_with_pktjax)
            ]
            for _ in range(options.repeats)
        ]
        baseline, ours = map(min, zip(*runs, strict=True))
        print(f"{len(sources):>8} {baseline:>9.3f} {ours:>9.3f} {ours / baseline:>6.2f}")


if __name__ == "__main__":
    main()
