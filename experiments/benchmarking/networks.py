"""The protocol on each assignment, in pktjax and in plain PyTorch, each in a new process.

A step is one batch of one training, with its share of validation. Cold is the whole process, with
no compile cache; both sides read the log and extract paths with pktjax.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarking.bench import ASSISTMENTS, CPACK, Bench, Row, pair, sides, timed

# A pair is so many simulated students and assignments. Runs with code are cut short for PyTorch.
_CASES = [
    ((413, 5), "--model dkt --longest 50"),
    (CPACK, "--model dkt"),
    (CPACK, "--model dkt --assignment lab02"),
    (ASSISTMENTS, "--model dkt --longest 200 --epochs 1"),
    ((100, 1), "--model eckt --longest 50 --epochs 1"),
    (CPACK, "--model code-dkt --assignment lab04 --epochs 1"),
    ((25, 1), "--model code-dkt+embedding=350 --longest 50 --epochs 1"),
]


def beside_pytorch(bench: Bench) -> Iterator[Row]:
    for source, options in _CASES:
        is_real = isinstance(source, str)
        name = source.split("/")[0] if is_real else "simulated, {} x {}".format(*source)
        if bench.only not in f"{name} {options}":
            continue
        if data := bench.real(source) if is_real else bench.course(*source):
            # C-Pack's runs are short, so a moment's noise would decide the ratio.
            turns = range(3 if source == CPACK and "--epochs" not in options else 1)
            runs = [[_measure(x, data, options) for x in ("pktjax", "pytorch")] for _ in turns]
            medians = (pd.DataFrame(x).median(numeric_only=True) for x in zip(*runs, strict=True))
            yield {"Data": name, "Options": f"`{options}`", **_columns(*medians)}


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
            yield (
                row | pair("Warm, s", ours["warm"], theirs["warm"], "PyTorch") | {"Device": devices}
            )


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
        **pair("Step, ms", ours["step"], theirs["step"], "PyTorch"),
        **pair("Cold, s", ours["cold"], theirs["cold"], "PyTorch"),
        **sides("Peak, GB", ours["peak"], theirs["peak"], "PyTorch"),
    }
