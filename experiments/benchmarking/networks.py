"""The protocol on one assignment, in pktjax and in plain PyTorch, each in a new process.

A step is one batch of one training, with its share of validation. Cold is the whole process, with
no compile cache; both sides read the log and extract paths with pktjax.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarking.bench import ASSISTMENTS, CPACK, Bench, Row, figure, pair, timed

# A number is that many simulated students. Runs with code are cut short for PyTorch's sake.
_CASES = [
    (413, "--model dkt --longest 50"),
    (60, "--model dkt"),
    (CPACK, "--model dkt --assignment lab02"),
    (ASSISTMENTS, "--model dkt --longest 200 --epochs 1"),
    (100, "--model code-dkt --longest 50 --epochs 1"),
    (100, "--model eckt --longest 50 --epochs 1"),
    (CPACK, "--model code-dkt --assignment lab04 --epochs 1"),
    (25, "--model code-dkt+embedding=350 --longest 50 --epochs 1"),
]


def beside_pytorch(bench: Bench) -> Iterator[Row]:
    for source, options in _CASES:
        name = f"{source} simulated students" if isinstance(source, int) else source.split("/")[0]
        if bench.only in f"{name} {options}":
            data = bench.course(source) if isinstance(source, int) else bench.real(source)
            if data:
                # DKT's runs are short and its ratio small, so a moment's noise would decide it.
                turns = range(3 if "--model dkt" in options and "--epochs" not in options else 1)
                runs = [[_measure(x, data, options) for x in ("pktjax", "pytorch")] for _ in turns]
                sides = (pd.DataFrame(x).median(numeric_only=True) for x in zip(*runs, strict=True))
                yield {"Data": name, "Options": f"`{options}`", **_columns(*sides)}


def on_an_accelerator(bench: Bench) -> Iterator[Row]:
    """The paper's grid and folds, and the quick grid on long histories."""
    paper, cut = "--grid paper --longest 50", f"--epochs {bench.epochs}"
    for name, data, options in (
        ("simulated", bench.course(413), f"--model dkt {paper}"),
        ("simulated", bench.course(413), f"--model code-dkt {paper} {cut}"),
        ("assistments", bench.real(ASSISTMENTS), f"--model dkt {cut}"),
        ("simulated", bench.course(413), f"--model eckt {paper} {cut}"),
    ):
        if data and bench.only in f"{name} {options}":
            ours = _measure("pktjax", data, f"{options} --precision {bench.precision}")
            theirs = _measure("pytorch", data, options)
            row = {"Data": name, "Options": f"`{options}`", **_columns(ours, theirs)}
            devices = " and ".join(sorted({ours["device"], theirs["device"]}))
            yield row | pair("Warm, s", ours["warm"], theirs["warm"]) | {"Device": devices}


def _measure(side: str, data: Path, options: str) -> dict[str, Any]:
    run = timed(
        sys.executable, "-m", "benchmarking.one_side", side, data.resolve(), *options.split()
    )
    figures = json.loads(run.lines[-1])
    return figures | {
        "step": 1e3 * figures["warm"] / figures["steps"],
        "cold": run.seconds - figures["repeated"],
        "peak": run.gigabytes + (figures["device_bytes"] or 0) / 1e9,
    }


def _columns(ours: Any, theirs: Any) -> Row:
    return {
        **pair("Step, ms", ours["step"], theirs["step"]),
        **pair("Cold, s", ours["cold"], theirs["cold"]),
        "Peak, GB": f"{figure(ours['peak'])}, {figure(theirs['peak'])}",
    }
