"""The figures of the step-level study. None shows a student's name."""

from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from pktjax.bkt import CONDITIONS
from pktjax.report.console import remarks

if TYPE_CHECKING:
    from pktjax.evaluation.step_study import StepStudy

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS: dict[str, str] = dict(zip(CONDITIONS, ("#555555", "#E69F00", "#0072B2"), strict=True))


def draw_figures(study: "StepStudy") -> dict[str, Figure]:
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
        axes.plot(*curve[:2], color=COLOURS[name], label=f"{_label(name)}, AUC {auc:.3f}")
    axes.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
    axes.legend(loc="lower right")
    return figure


def _calibration(study: "StepStudy") -> Figure:
    figure, (curve, counts) = _canvas("Calibration, in tenths of probability", 10, 4.5, panels=2)
    curve.plot([0, 1], [0, 1], ":", color="lightgrey")
    for shift, condition in enumerate(CONDITIONS):
        bins = study.calibration[study.calibration["condition"] == condition]
        style: dict[str, Any] = {"color": COLOURS[condition], "label": _label(condition)}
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
        rows, colour = table[own], COLOURS[condition]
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
