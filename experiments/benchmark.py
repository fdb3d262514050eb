"""Times pktjax beside its baselines, and prints a Markdown table for each group.

    python experiments/benchmark.py [GROUP ...] [--data DIR] [--pybkt PYTHON]

Run nothing else meanwhile. Rows that need real data or pyBKT are left out without them.
"""

import argparse
import csv
import os
import shutil
import tempfile
from pathlib import Path

from benchmarking import beside_pykt, bkt, calls, commands, kernels, networks, paths
from benchmarking.bench import Bench, machine

GROUPS = {
    "networks": networks.beside_pytorch,
    "pykt": beside_pykt.each_epoch,
    "bkt": bkt.beside_pybkt,
    "paths": paths.beside_javalang,
    "commands": commands.each_command,
    "calls": calls.each_call,
    "scale": commands.at_ten_times,
}
# These need a card, or XLA's compiler for one, so they run only when named.
GPU_GROUPS = {
    "accelerator": networks.on_an_accelerator,
    "kernels": kernels.on_an_h100,
    "targets": kernels.elsewhere,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    groups = GROUPS | GPU_GROUPS
    usual = f"by default {', '.join(GROUPS)}; also {', '.join(GPU_GROUPS)}"
    parser.add_argument("groups", nargs="*", help=usual)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("PKTJAX_DATA"),
        help="the folder that data/README.md describes; by default PKTJAX_DATA",
    )
    parser.add_argument("--pybkt", help="the Python of pyBKT's environment")
    parser.add_argument("--only", default="", help="only the rows whose names hold this text")
    parser.add_argument("--csv", type=Path, help="also write the rows of the one group here")
    parser.add_argument("--epochs", type=int, default=8, help="of `accelerator`'s longer rows")
    parser.add_argument("--precision", default="float32", help="pktjax's, in `accelerator`")
    options = parser.parse_args()
    if unknown := set(options.groups) - groups.keys():
        parser.error(f"there is no group {min(unknown)!r}")
    if options.csv and len(options.groups) != 1:
        parser.error("--csv takes the rows of one group")
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        # Commands run in another folder. Following the link would leave pyBKT's environment.
        pybkt = options.pybkt and Path(shutil.which(options.pybkt) or options.pybkt).absolute()
        bench = Bench(
            Path(folder), options.data, pybkt, options.only, options.epochs, options.precision
        )
        table = []
        for group in options.groups or GROUPS:
            print(f"\n## {group}\n", flush=True)
            for number, row in enumerate(groups[group](bench)):
                heading = [[*row], ["---"] * len(row)] if number == 0 else []
                for cells in (*heading, row.values()):
                    print(f"| {' | '.join(cells)} |", flush=True)
                    table.append(cells)
    if options.csv:
        with options.csv.open("w", newline="") as file:
            csv.writer(file).writerows(table[:1] + table[2:])


if __name__ == "__main__":
    main()
