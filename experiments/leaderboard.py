"""Rebuilds the leaderboard: every model on each data set, beside the published figures.

Each cell is a process of its own, and is kept as it finishes. The same command does those that are
missing. With no --data, it only makes the table again. docs/leaderboard.md has the method.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

from ranking.cells import ENSEMBLE, MEMBERS, Cell, Options
from ranking.data_sets import DATA_SETS
from ranking.scoring import run_cell
from ranking.table import markdown_of
from typer import Exit, Option

from pktjax.cli.startup import run_script, saying_how_to_resume, set_up_jax
from pktjax.errors import InputError, refusing
from pktjax.estimators.registry import MODELS, variant_of
from pktjax.models.kernels.products import Precision
from pktjax.writing.drafts import drafting

# The headline first, and then the cheap before the costly. Any other model comes last.
FIRST = (*MEMBERS, ENSEMBLE, "best-lr", "item-mean", "irt", "pfa", "bkt", "simplekt")
FIRST += ("dkt-plus", "sakt", "code-dkt", "evidence-kt", "qikt", "akt", "das3h", "rekt", "dkvmn")


def main(
    out: Annotated[Path, Option(help="The folder for the cells and leaderboard.md.")],
    data: Annotated[
        list[str] | None,
        Option(metavar="NAME=PATH", help=f"One of {', '.join(DATA_SETS)}. Repeatable."),
    ] = None,
    models: Annotated[str | None, Option(help="With commas.", show_default="all")] = None,
    folds: Annotated[int, Option(min=1, max=5, help="Train only the first so many.")] = 5,
    search: Annotated[bool, Option(help="Each model searches its own grid.")] = True,
    stride: Annotated[
        int, Option(min=1, max=100, help="Rows between windows, as pyKT scores. Its own is 1.")
    ] = 20,
    jobs: Annotated[int, Option(min=1, help="The cells that run at once.")] = 1,
    precision: Annotated[Precision, Option(help="Of the networks' training.")] = "float32",
    here: Annotated[bool, Option(hidden=True)] = False,  # this is a cell's own process
) -> None:
    out, paths = out.expanduser(), dict(map(_named_path, data or ()))
    names = [variant_of(x).name for x in models.split(",") if x.strip()] if models else [*MODELS]
    options = Options(folds, search, stride, jobs, precision)
    cells = [Cell(out, x, name) for name in names for x in paths]
    if models and (unfit := [x for x in names if paths and not _is_anywhere(x, cells)]):
        raise InputError(f"{unfit[0]} reads code or vectors, which these data sets do not have.")
    with refusing(str(out), "cannot be written"):
        for folder in ("cells", "work"):
            (out / folder).mkdir(parents=True, exist_ok=True)
    if here:
        set_up_jax()
        run_cell(cells[0], paths[cells[0].data], options)
        return

    with saying_how_to_resume("The same command"):
        failed = run_all(missing(cells, options), paths, options)
    print(_write_table(out))
    if failed:
        print(f"These failed: {', '.join(map(str, failed))}.", file=sys.stderr)
        raise Exit(1)


def missing(cells: list[Cell], options: Options) -> list[Cell]:
    """In the order of running, with the members whose probabilities an ensemble still needs."""
    wanted = [x for x in cells if x.is_possible and not x.is_done(options)]
    members = (x for cell in wanted for x in cell.members)
    wanted += [x for x in members if not (x.is_done(options) and x.file(".npz").exists())]
    order = [*FIRST, *(x.model for x in wanted)]
    return sorted({*wanted}, key=lambda x: (order.index(x.model), [*DATA_SETS].index(x.data)))


def run_all(waiting: list[Cell], paths: dict[str, Path], options: Options) -> list[Cell]:
    """Returns the cells that failed. The table is written anew as each of the others ends."""
    running: dict[Cell, subprocess.Popen[bytes]] = {}
    failed, started = list[Cell](), time.monotonic()

    def say(cell: Cell, what: str) -> None:
        print(f"{time.monotonic() - started:5.0f} s  {cell}: {what}", file=sys.stderr, flush=True)

    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        while waiting or running:
            for cell in [x for x in waiting if {*x.members}.isdisjoint([*waiting, *running])]:
                if not {*cell.members}.isdisjoint(failed):
                    waiting.remove(cell)
                    failed.append(cell)
                    say(cell, "failed, as a member did")
                elif len(running) < options.jobs:
                    waiting.remove(cell)
                    running[cell] = _start(cell, paths[cell.data], options)
            time.sleep(0.2)
            for cell in [x for x, process in running.items() if process.poll() is not None]:
                if status := running.pop(cell).returncode:
                    failed.append(cell)
                    last = cell.file(".log").read_text(errors="replace").strip().splitlines()[-1:]
                    say(cell, f"failed with status {status}. {''.join(last)[:300]}")
                else:
                    _write_table(cell.out)
                    say(cell, f"done, with {len(waiting) + len(running)} to go")
    finally:
        signal.signal(signal.SIGTERM, usual)
        for process in running.values():
            process.kill()
    return failed


def _start(cell: Cell, path: Path, options: Options) -> "subprocess.Popen[bytes]":
    # Only networks stop early, and only they gain from an accelerator.
    on_cpu = bool(cell.members) or not cell.estimator.stops_early
    values = options._replace(precision="float32" if on_cpu else options.precision)._asdict()
    command = [
        sys.executable,
        __file__,
        "--here",
        "--search" if values.pop("search") else "--no-search",
    ]
    values |= {"out": cell.out, "data": f"{cell.data}={path}", "models": cell.model}
    command += [f"--{name}={value}" for name, value in values.items()]
    # Idle OpenMP and BLAS threads would spin on the other cells' cores.
    own = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    own |= {"JAX_PLATFORMS": "cpu"} if on_cpu else {}
    with cell.file(".log").open("wb") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | own)


def _write_table(out: Path) -> str:
    text, path = markdown_of(out), out / "leaderboard.md"
    with drafting([path]) as drafts:
        drafts[path].write_text(text, encoding="utf-8")
    return text


def _is_anywhere(model: str, cells: list[Cell]) -> bool:
    return any(x.is_possible for x in cells if x.model == model)


def _named_path(pair: str) -> tuple[str, Path]:
    name, _, given = pair.partition("=")
    if name not in DATA_SETS or not given:
        raise InputError(
            f"--data takes NAME=PATH with one of {', '.join(DATA_SETS)}, not {pair!r}."
        )
    if not (path := Path(given).expanduser()).exists():
        raise InputError(f"{path}: does not exist.")
    return name, path


if __name__ == "__main__":
    run_script(main, __doc__)
