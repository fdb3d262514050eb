"""The leak ledger's figures for one row, and its table and figure."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pktjax.report.console import printable
from pktjax.report.typesetting import to_latex, to_markdown

ALL, YARDSTICK = "all together", "none, another seed"
FILES = ("ledger.csv", "ledger.md", "ledger.tex", "ledger.png")
_COLUMNS = (
    *("flaw", "data", "model", "students", "attempts"),
    *("auc_without", "auc_with", "added", "low", "high", "note"),
)
_TITLE = "The AUC that each flaw adds, with a paired 95% interval over students"


def documents(ledger: pd.DataFrame, grid: Mapping[str, Any], unfinished: int) -> dict[str, Any]:
    """The contents of `FILES`."""
    ledger = ledger.reindex(columns=_COLUMNS).astype({"students": "Int64", "attempts": "Int64"})
    settings = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in grid.items())
    notes = [
        *[f"Unfinished: {unfinished} more rows were planned."] * bool(unfinished),
        "AUC is the mean over assignments and the folds' models, on the test attempts that both "
        f"sides score. Nothing is tuned: {settings}.",
        f"The intervals leave out the noise of training. '{YARDSTICK}' shows one draw of it.",
    ]
    table = shown(ledger)
    # LaTeX does not wrap a cell, and a figure has none.
    remarks = [*notes, *(f"{x.flaw}: {x.note}" for x in ledger.itertuples() if x.note)]
    texts = to_markdown(table, _TITLE, notes), to_latex(table.drop(columns="Note"), _TITLE, remarks)
    contents = ledger, *(text.encode() for text in texts), _figure(ledger, remarks)
    return dict(zip(FILES, contents, strict=True))


def shown(ledger: pd.DataFrame) -> pd.DataFrame:
    ledger = ledger.reindex(columns=_COLUMNS)

    def text(name: str, form: str) -> pd.Series:
        return ledger[name].map(lambda x: "" if pd.isna(x) else format(x, form))

    limits = text("low", "+.4f") + " to " + text("high", "+.4f")
    return pd.DataFrame(
        {
            "Flaw": ledger["flaw"],
            "Data": ledger["data"],
            "Model": ledger["model"],
            "AUC without": text("auc_without", ".4f"),
            "Added": text("added", "+.4f"),
            "95% interval": limits.where(ledger["low"].notna(), ""),
            "Note": ledger["note"],
        }
    )


def _figure(ledger: pd.DataFrame, notes: list[str]) -> Figure:
    groups = ledger[ledger["data"] != ""].groupby(["data", "model"], sort=False)
    heights = groups.size().to_numpy()
    lines = [
        x for note in notes for x in textwrap.wrap(printable(note), 110, break_on_hyphens=False)
    ]
    inches = 0.25 * heights.sum() + 0.35 * len(heights) + 0.17 * len(lines) + 0.8
    figure = Figure((8, inches), layout="constrained")
    figure.suptitle(_TITLE, fontsize=11)
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=9, parse_math=False)
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, ((data, model), rows) in zip(panels, groups, strict=True):
        places = np.arange(len(rows))
        colours = np.where(rows["flaw"] == YARDSTICK, "0.5", "C0")
        axes.axvline(0, color="0.2", linewidth=0.8)
        axes.hlines(places, rows["low"], rows["high"], colors=colours)
        axes.scatter(rows["added"], places, 22, colours, zorder=3)
        axes.set_yticks(
            places, rows["flaw"].replace("first-by-row", "first-by-row (first attempts)")
        )
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.set_title(f"{model} on {printable(data)}", {"size": 10}, "left", parse_math=False)
        axes.grid(axis="x", color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("AUC with the flaw, less AUC without")
    return figure
