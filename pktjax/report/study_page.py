"""The report of `steps`, its figures, and its tables in LaTeX. It names no student."""

import io
from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure

from pktjax.evaluation.verdict import leads
from pktjax.report.charts import Pen
from pktjax.report.console import remarks
from pktjax.report.page import Picture, Section, Table, render
from pktjax.report.score_tables import as_latex, differences_table, scores_table
from pktjax.report.step_figures import COLOURS, draw_figures
from pktjax.report.wording import figure

if TYPE_CHECKING:
    from pktjax.evaluation.step_study import StepStudy

_CONDITIONS = (
    "After a failed answer, terminal takes in the failure alone, sequential the sum of its steps' "
    "evidence, and length_normalized their mean. Each then predicts the learner's next answer."
)


def documents_of(study: "StepStudy") -> dict[str, bytes]:
    """By file name."""
    run, verdict, figures = study.run, study.verdict, draw_figures(study)
    pictures = {name: _picture(x) for name, x in figures.items()}
    caption = (
        "{episodes:,} episodes of {learners:,} learners, pooled out of fold. Intervals are over "
        "learners, and hold the fitted parameters fixed."
    ).format(**run["cohort"])
    pens = {name: Pen(colour, "none") for name, colour in COLOURS.items()}
    scores = scores_table(study.metrics.rename(columns={"condition": "model"}), pens, caption)
    if run["paper"]:
        scores.cells["The paper's AUC"] = figure(
            scores.cells["Model"].map(run["paper"]["auc"]), ".4f"
        )
    pairs = study.comparisons.rename(columns={"condition": "model"}).assign(subset="all")
    caption = "Paired over learners. Holm's correction is for these pairs."
    gaps = differences_table(leads(pairs), scores.cells["Model"], caption)

    comparisons = study.comparisons.drop(columns=["folds", "p_value"])
    sections = [
        Section("Predicting the next answer", [_CONDITIONS, scores, gaps]),
        Section("Curves", [pictures["roc"], pictures["calibration"]]),
        Section("Sensitivity", [pictures["sensitivity"]]),
        Section("The cohort", [_plain(study.cohort)]),
        Section("Every metric's differences, and the folds", [_plain(comparisons, 3)], folded=True),
        Section(
            "The fits", [pictures["parameters"], _plain(study.boundaries), pictures["convergence"]]
        ),
    ]
    marks = remarks(run), verdict.cautions
    return {
        "report.html": render("pktjax steps", verdict, sections, run),
        "metrics.tex": as_latex({"Predicting the next answer": scores}, *marks),
        "differences.tex": as_latex({"Differences between the conditions": gaps}, *marks),
        **{f"{name}.png": picture.png for name, picture in pictures.items()},
    }


def _picture(drawing: Figure) -> Picture:
    drawing.savefig(file := io.BytesIO(), format="png", dpi=150)
    return Picture(file.getvalue(), drawing.get_suptitle(), round(drawing.get_figwidth() * 80))


def _plain(table: pd.DataFrame, names: int = 1) -> Table:
    forms: Mapping[str, str] = {"f": ".4f", "i": ","}
    cells = {
        str(name).replace("_", " ").capitalize(): figure(x, forms.get(x.dtype.kind, ""))
        for name, x in table.drop(columns=["data", "flaws"], errors="ignore").items()
    }
    return Table(pd.DataFrame(cells), names=names)
