"""Prints the table of each `pktjax compare` folder, and draws them side by side.

python experiments/summary.py C-Pack=results ASSISTments=other --figure models.png
"""

from pathlib import Path
from typing import Annotated

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from typer import Argument, Option

from pktjax.cli.startup import run_script
from pktjax.report.console import remarks
from pktjax.report.typesetting import to_markdown
from pktjax.writing.files import read_json, write_files


def summarise(
    results: Annotated[list[str], Argument(metavar="NAME=FOLDER")],
    figure: Annotated[Path | None, Option(help="A picture of each model's AUC.")] = None,
) -> None:
    drawn = Figure(figsize=(4.5 * len(results), 3.3), layout="constrained")
    for axes, result in zip(
        drawn.subplots(1, len(results), squeeze=False)[0], results, strict=True
    ):
        name, _, folder = result.rpartition("=")
        name += remarks(read_json(Path(folder, "run.json")))
        scores = pd.read_csv(Path(folder, "scores.csv"), dtype={"assignment": str})
        scores = scores[scores["subset"] == "all"].set_index("model")
        has_mean = scores["assignment"].eq("mean")
        overall = (scores[has_mean] if has_mean.any() else scores).sort_values("auc")
        print(to_markdown(_table(scores, overall), name, decimals=3))
        _draw(axes, name, overall)
    if figure:
        write_files({figure: drawn}, overwrite=True, run={"inputs": []})


def _table(scores: pd.DataFrame, overall: pd.DataFrame) -> pd.DataFrame:
    cells = scores.apply("{0.auc:.3f} ({0.auc_low:.3f} to {0.auc_high:.3f})".format, axis=1)
    table = scores.assign(cell=cells).pivot(columns="assignment", values="cell")
    return overall[[]].join([table, overall["log_loss"]])[::-1].reset_index()


def _draw(axes: Axes, name: str, overall: pd.DataFrame) -> None:
    places = range(len(overall))
    axes.hlines(places, overall["auc_low"], overall["auc_high"], color="#0072B2")
    axes.plot(overall["auc"], places, "o", color="#0072B2")
    axes.set_yticks(places, overall.index, parse_math=False)
    axes.set_title(name, parse_math=False)
    axes.set_xlabel("AUC, with its 95% interval over students")
    axes.grid(axis="x", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    run_script(summarise, __doc__.splitlines()[0])
