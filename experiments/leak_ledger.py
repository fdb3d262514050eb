"""The leak ledger: the AUC that each flaw adds, alone and with all the others.

Every row sets a flawed model against the same model with no flaw, on the same splits and seeds.
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import pandas as pd
from ledger_report import ALL, FILES, YARDSTICK, documents, shown
from typer import Argument, Option

import pktjax
from pktjax.cli.options import Cluster, Overwrite, Reading, Vectors, with_groups
from pktjax.cli.startup import resumable, run_script, set_up_jax
from pktjax.estimators import runs
from pktjax.evaluation.comparing import Comparison
from pktjax.evaluation.statistics import added_auc
from pktjax.features.knowledge import kind_of, match_vectors, open_vectors
from pktjax.flaws import FLAWS, WINDOW
from pktjax.flaws.transforms import in_last_window
from pktjax.progress import Progress
from pktjax.report import console
from pktjax.report.progress import showing_progress
from pktjax.tables import joined, keyed
from pktjax.writing import files

# Fixed in advance, so that nothing is tuned. The learning rate is the default of `fit`.
GRID = {"learning_rate": 0.002, "dropout": 0.2, "embedding": 16}
FEATURES = pktjax.FeatureSettings(pktjax.PathSettings(keep="first"))  # as in the paper
SEEDS = pktjax.Seeds()
OTHER_SEEDS = dataclasses.replace(SEEDS, weights=SEEDS.weights + 1)
SIMULATED = "simulated course"
_TABLES = ("metrics", "predictions")  # of every comparison
_FEW = 0.05  # a flaw that touches a smaller share of the attempts cannot be shown
_FIRST = "AUC on first attempts, as each side counts them."


class Entry(NamedTuple):
    flaw: str  # or ALL, or YARDSTICK
    data: str  # empty if the row is left out
    model: str
    note: str = ""


def cannot_show(log: pktjax.Log) -> dict[str, str]:
    """For each flaw that the log gives too little room, the measurement that says so."""
    shapes, attempts = pktjax.inspect(log).assignments, log.attempts
    beyond = sum((~in_last_window(x, WINDOW)).sum() for _, x in attempts.groupby("assignment"))
    of_code = [name for name, flaw in FLAWS.items() if not flaw.affects("dkt")]
    touched = {
        "file-order": (shapes["out_of_order"].sum(), "are out of order"),
        "last-window": (beyond, f"fall outside a window of {WINDOW}"),
        "trust-ties": (shapes["tied"].sum(), "tie"),
    } | dict.fromkeys(of_code, (shapes["with_code"].sum(), "have code"))
    return {
        name: f"{count / len(attempts):.1%} of its attempts {what}"
        for name, (count, what) in touched.items()
        if count < _FEW * len(attempts)
    }


def plan(logs: dict[str, pktjax.Log], eckt: str | None) -> list[Entry]:
    """Gives each flaw the cheapest model that it touches, and the first log that can show it."""
    hidden = {name: cannot_show(log) for name, log in logs.items()}
    first, models = next(iter(logs)), ["dkt", "code-dkt", eckt or "eckt"]

    def entry(flaw: str) -> Entry:
        model = next((x for x in models if flaw in FLAWS and FLAWS[flaw].affects(x)), models[-1])
        if model == models[-1]:  # the vectors are of the first log's code
            note = "" if eckt else "Left out: ECKT needs --vectors."
            return Entry(flaw, first if eckt else "", model, note)
        data = next((name for name in logs if flaw not in hidden[name]), "")
        tried = [*logs][: [*logs, ""].index(data)]
        reasons = (f"Not shown by {name}: {hidden[name][flaw]}." for name in tried)
        notes = [*["Left out."] * (not data), *reasons, *[_FIRST] * (flaw == "first-by-row")]
        return Entry(flaw, data, model, " ".join(notes))

    entries = [entry(flaw) for flaw in (*FLAWS, ALL)]
    entries += {Entry(YARDSTICK, x.data, x.model) for x in entries if x.data}
    return sorted(entries, key=lambda x: ([*logs, ""].index(x.data), models.index(x.model)))


def measure(
    logs: dict[str, pktjax.Log],
    entries: list[Entry],
    vectors: Path | None,
    kept: Path,
    progress: Progress,
    cluster: str | None = None,
) -> Iterator[tuple[dict, dict[str, Comparison]]]:
    """Yields each row of the ledger, with the comparisons that were run for it, by flaw."""
    flawless: dict[tuple[str, str], Comparison] = {}
    for number, entry in enumerate(entries, 1):
        if not entry.data:
            yield entry._asdict(), {}
            continue
        progress.note(f"Row {number} of {len(entries)}: {entry.flaw}, {entry.model}, {entry.data}.")
        usual = {"grid": GRID, "seeds": SEEDS, "vectors": vectors, "progress": progress}
        usual["features"] = FEATURES
        usual["cluster"] = cluster
        change = {ALL: {"flaws": [*FLAWS]}, YARDSTICK: {"seeds": OTHER_SEEDS}}.get(
            entry.flaw, {"flaws": [entry.flaw]}
        )
        log, key, new = logs[entry.data], (entry.data, entry.model), {}
        if key not in flawless:
            flawless[key] = new["none"] = pktjax.compare(
                log, entry.model, resume=kept / f"{number}-none", **usual
            )
        new[entry.flaw] = pktjax.compare(
            log, entry.model, resume=kept / f"{number}-flawed", **usual | change
        )
        pair = flawless[key].predictions, new[entry.flaw].predictions
        yield entry._asdict() | added_auc(*pair, first=entry.flaw == "first-by-row"), new


def run(
    logs: dict[str, pktjax.Log],
    vectors: Path | None,
    out: Path,
    kept: Path,
    progress: Progress,
    cluster: str | None = None,
) -> pd.DataFrame:
    """Writes the ledger anew after each row, so that an interrupted run keeps what it has."""
    log, eckt, inputs = next(iter(logs.values())), None, []
    if log.flaws:
        raise pktjax.InputError(f"--{log.flaws[0]} would put that flaw on both sides of each row.")
    if vectors:
        opened = open_vectors(vectors)
        match_vectors(opened, log, log.attempts)  # refuses a wrong file before any training
        eckt, inputs = "eckt-code" if kind_of(vectors) == "code" else "eckt", [opened.input]
    entries, rows, comparisons, tables = plan(logs, eckt), [], [], {x: [] for x in _TABLES}
    for row, new in measure(logs, entries, vectors, kept, progress, cluster):
        rows.append(row)
        for flaw, comparison in new.items():
            for name, parts in tables.items():
                parts.append(keyed(getattr(comparison, name), flaw=flaw, data=row["data"]))
            kept = {x: comparison.run[x] for x in ("flaws", "seeds", "settings", "notes")}
            comparisons.append({"flaw": flaw, "data": row["data"], **kept})
        record = runs.record(
            log,
            (flaw for x in comparisons for flaw in x["flaws"]),
            runs.Notes(progress),
            command="leak_ledger",
            simulated_data=[name for name in logs if logs[name].simulated],
            unfinished_rows=len(entries) - len(rows),
            comparisons=comparisons,
        )
        record["inputs"] += inputs
        contents = documents(pd.DataFrame(rows), GRID, len(entries) - len(rows))
        contents |= {f"{name}.csv": joined(parts) for name, parts in tables.items()}
        contents["run.json"] = record
        files.write_files({out / name: x for name, x in contents.items()}, True, record)
    return pd.DataFrame(rows)


@with_groups
def command(
    reading: Reading,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="By default, the simulated course.")
    ] = None,
    vectors: Vectors = None,
    name: Annotated[str | None, Option(help="What the ledger calls DATA.")] = None,
    students: Annotated[int, Option(min=7, help="Of the simulated course.")] = 413,
    cluster: Cluster = None,
    overwrite: Overwrite = False,
) -> None:
    if vectors and not data:
        raise pktjax.InputError("--vectors needs DATA, the log whose code they were made of.")
    out = out.expanduser()
    paths = [out / x for x in (*FILES, *(f"{name}.csv" for name in _TABLES), "run.json")]
    files.check_writable(paths, overwrite, data, vectors)
    logs = {}
    if data:
        log = reading.read(data)
        logs[f"{name or data.name or data}{' (simulated)' * log.simulated}"] = log
    with TemporaryDirectory() as folder:
        course = pktjax.simulate_course(folder, students=students, assignments=1)
        logs[SIMULATED] = dataclasses.replace(pktjax.read_log(course), name=SIMULATED, inputs=())
    set_up_jax()
    with (
        resumable(out, "The same command with --overwrite") as kept,
        showing_progress() as progress,
    ):
        ledger = run(logs, vectors, out, kept, progress, cluster)
    console.show_table(f"The AUC that each flaw adds; more is in {out}", shown(ledger))


def main() -> None:
    run_script(command, __doc__)


if __name__ == "__main__":
    main()
