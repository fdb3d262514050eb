"""The leaderboard as Markdown, from the cells' files alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pktjax.estimators.registry import MODELS
from pktjax.report.typesetting import to_markdown
from ranking.cells import Cell, finished_in
from ranking.data_sets import DATA_SETS, PYKT
from ranking.windows import SKILL_ROWS

Record = dict[str, Any]


def markdown_of(out: Path) -> str:
    records = finished_in(out)
    each = {name: [x for x in records if x["data"] == name] for name in DATA_SETS}
    return "\n".join(_section(out, name, own) for name, own in each.items() if own)


def _section(out: Path, name: str, records: list[Record]) -> str:
    title, scorings, published, _ = DATA_SETS[name]
    is_simulated = any(x["simulated"] for x in records)
    table = pd.DataFrame(
        {
            "Model": x["model"],
            **{f"AUC, {scoring}": x["figures"][scoring]["auc"] for scoring in scorings},
            "Published": None if is_simulated else published.get(x["model"]),
            "Gap": None if is_simulated else _gap(x, scorings[-1], published),
            "Log-loss": x["figures"][scorings[0]]["log_loss"],
            "Folds": x["folds"],
            "Training, s": round(x["seconds"]),
            "On": x["device"],
        }
        for x in records
    )
    table = table.dropna(axis=1, how="all").sort_values(table.columns[1], ascending=False)
    heading = f"Simulated data, in place of {title}" if is_simulated else title
    return f"### {heading}\n\n{to_markdown(table, notes=_notes(out, name, records))}"


def _gap(record: Record, scoring: str, published: dict[str, str]) -> str | None:
    theirs = published.get(record["model"])
    return theirs and f"{record['figures'][scoring]['auc'] - float(theirs):+.4f}"


def _notes(out: Path, name: str, records: list[Record]) -> Iterator[str]:
    data_set, done = DATA_SETS[name], {x["model"] for x in records}
    if len({x["digest"] for x in records}) > 1:
        yield "These rows cannot be compared: they come from different files. Use a new --out."
    if any(x["folds"] < 5 for x in records):
        only = ", and only their students are tested" * data_set.is_course
        yield f"Where a row has fewer than five folds, only the first so many were trained{only}."
    if fixed := [x["model"] for x in records if not x["search"]]:
        who = "any model" if len(fixed) == len(records) else ", ".join(fixed)
        yield f"No hyperparameter was searched for {who}."
    if PYKT in data_set.scorings and (stride := max(x["stride"] for x in records)) > 1:
        yield f"As pyKT scores: windows of {SKILL_ROWS} skill rows start every {stride} rows."
    if (jobs := max(x["jobs"] for x in records)) > 1:
        yield f"Up to {jobs} cells shared the machine, so times are longer than a model's alone."
    if missing := [x for x in MODELS if x not in done and Cell(out, name, x).is_possible]:
        yield f"Not run: {', '.join(missing)}."
