"""The report of `steps`, its figures, and its tables in LaTeX. It names no student."""

import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from pktjax.bkt import CONDITIONS
from pktjax.evaluation.verdict import leads
from pktjax.report import wording
from pktjax.report.charts import Pen
from pktjax.report.console import remarks
from pktjax.report.page import Picture, Section, Table, render
from pktjax.report.score_tables import as_latex, differences_table, scores_table
from pktjax.tables import MARKS

if TYPE_CHECKING:
    from pktjax.evaluation.step_study import StepStudy

_CONDITIONS = (
    "After a failed answer, terminal takes in the failure alone, sequential the sum of its steps' "
    "evidence, and length_normalized their mean. Each then predicts the learner's next answer."
)

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS: dict[str, str] = dict(zip(CONDITIONS, ("#555555", "#E69F00", "#0072B2"), strict=True))


def documents_of(study: "StepStudy") -> dict[str, bytes]:
    """By file name."""
    run, verdict, figures = study.run, study.verdict, _draw_figures(study)
    pictures = {name: _picture(x) for name, x in figures.items()}
    caption = (
        "{episodes:,} episodes of {learners:,} learners, pooled out of fold. Intervals are over "
        "learners, and hold the fitted parameters fixed."
    ).format(**run["cohort"])
    pens = {name: Pen(colour, "none") for name, colour in _COLOURS.items()}
    scores = scores_table(study.metrics.rename(columns={"condition": "model"}), pens, caption)
    if run["paper"]:
        scores.cells["The paper's AUC"] = wording.figure(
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
        str(name).replace("_", " ").capitalize(): wording.figure(x, forms.get(x.dtype.kind, ""))
        for name, x in table.drop(columns=[*MARKS], errors="ignore").items()
    }
    return Table(pd.DataFrame(cells), names=names)


def _draw_figures(study: "StepStudy") -> dict[str, Figure]:
    figures = {
        "roc": _roc(study),
        "calibration": _calibration(study),
        "sensitivity": _sensitivity(study),
        "parameters": _parameters(study),
        "convergence": _convergence(study),
    }
    for figure in figures.values():
        figure.suptitle(figure.get_suptitle() + remarks(study.run), wrap=True)
    return figures


def _canvas(title: str, width: float, height: float, panels: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title)
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def _label(condition: str) -> str:
    return condition.replace("_", "-")


def _roc(study: "StepStudy") -> Figure:
    figure, (axes,) = _canvas("Predicting the next answer, out of fold", 5.5, 5.5)
    axes.plot([0, 1], [0, 1], ":", color="lightgrey", label="chance")
    for condition, auc in study.metrics.set_index("condition")["auc"].dropna().items():
        curve = roc_curve(study.predictions["correct"], study.predictions[condition])
        name = str(condition)
        axes.plot(*curve[:2], color=_COLOURS[name], label=f"{_label(name)}, AUC {auc:.3f}")
    axes.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
    axes.legend(loc="lower right")
    return figure


def _calibration(study: "StepStudy") -> Figure:
    figure, (curve, counts) = _canvas("Calibration, in tenths of probability", 10, 4.5, panels=2)
    curve.plot([0, 1], [0, 1], ":", color="lightgrey")
    for shift, condition in enumerate(CONDITIONS):
        bins = study.calibration[study.calibration["condition"] == condition]
        style: dict[str, Any] = {"color": _COLOURS[condition], "label": _label(condition)}
        curve.plot(bins["predicted"], bins["observed"], "o-", **style)
        counts.bar(bins["bin_from"] + 0.025 * (shift + 1), bins["count"], width=0.025, **style)
    curve.set(xlabel="Mean predicted probability", ylabel="Share correct")
    counts.set(xlabel="Predicted probability", ylabel="Episodes", xlim=(0, 1))
    curve.legend()
    return figure


def _sensitivity(study: "StepStudy") -> Figure:
    whole = study.comparisons.query("metric == 'auc' and against == 'terminal'")
    whole = whole.rename(columns={"difference": "auc_gain", "low": "gain_low", "high": "gain_high"})
    whole = whole.assign(analysis="cohort", case="all episodes", episodes=len(study.predictions))
    table = pd.concat([whole, study.sensitivity], ignore_index=True)
    place, names = pd.factorize(
        table["analysis"] + ": " + table["case"] + table["episodes"].map(" ({:,})".format)
    )
    title = "AUC gained over the terminal condition, with 95% intervals"
    figure, (axes,) = _canvas(title, 9, 1.5 + 0.3 * len(names))
    axes.axvline(0, color="lightgrey")
    for condition, shift in zip(CONDITIONS[1:], (-0.15, 0.15), strict=True):
        own = (table["condition"] == condition).to_numpy()
        rows, colour = table[own], _COLOURS[condition]
        axes.hlines(place[own] + shift, rows["gain_low"], rows["gain_high"], color=colour)
        axes.plot(rows["auc_gain"], place[own] + shift, "o", color=colour, label=_label(condition))
    axes.set_yticks(range(len(names)), list(names), parse_math=False)  # names of assignments
    axes.set(xlabel="Difference in AUC (episodes in brackets)", ylim=(len(names) - 0.5, -0.5))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _parameters(study: "StepStudy") -> Figure:
    figure, panels = _canvas("The parameters of each fold and skill", 10, 4.8, panels=2)
    fits = study.parameters
    for axes, (x, y), top in zip(
        panels, (("guess", "slip"), ("prior", "learn")), (0.5, 1), strict=True
    ):
        at_bound = fits["at_bound"].str.contains(f"{x}|{y}")
        for rows, colour, label in (
            (~at_bound, "#0072B2", "inside"),
            (at_bound, "#D55E00", "at a bound"),
        ):
            axes.scatter(fits[x][rows], fits[y][rows], 10, colour, alpha=0.5, label=label)
        limits = -0.02 * top, 1.02 * top
        axes.set(xlabel=x.title(), ylabel=y.title(), xlim=limits, ylim=limits)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _convergence(study: "StepStudy") -> Figure:
    figure, (gains, running) = _canvas("EM's convergence, for the best starts", 10, 4, panels=2)
    table, tolerance = study.convergence, study.run["settings"]["model"]["tolerance"]
    for column, label in (("most_gain", "largest"), ("median_gain", "median")):
        gains.plot(table["iteration"], table[column].clip(lower=tolerance / 10), label=label)
    gains.axhline(tolerance, color="grey", linestyle=":", label="tolerance")
    gains.set(xlabel="Iteration", ylabel="Gain in log-likelihood", yscale="log")
    gains.legend()
    running.plot(table["iteration"], table["running"])
    running.set(xlabel="Iteration", ylabel="Fits still running", ylim=(0, None))
    return figure
