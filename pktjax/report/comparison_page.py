"""The report of `compare` or `evaluate`, and its tables in LaTeX. It names no student."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from pktjax.evaluation.statistics import by_assignment
from pktjax.evaluation.verdict import leads
from pktjax.report.charts import Pen, calibration_chart, learning_charts, pens_for, roc_chart
from pktjax.report.console import remarks
from pktjax.report.guide import guide
from pktjax.report.page import Charts, Points, Section, Table, render
from pktjax.report.score_tables import (
    as_latex,
    count_of,
    differences_table,
    scores_table,
    subsets_table,
)
from pktjax.report.wording import figure
from pktjax.tables import MARKS

if TYPE_CHECKING:
    from pktjax.evaluation.comparing import Comparison
    from pktjax.evaluation.evaluating import Evaluation

_MOST_OPEN = 3  # assignments
_MOST_PROBLEMS = 40
_NONE = pd.DataFrame({"assignment": []})
_METHOD = (
    "The headline metric is AUC on all scored attempts, first tries and retries alike, as a mean "
    "over the folds' models. An AUC over one class is undefined, and is left out of means.",
    "Intervals come from a bootstrap that resamples whole students, the same ones for every model. "
    "They say how far a figure would move with other students, and not with other training data, "
    "seeds or courses.",
    "Two models are told apart where the paired p-value is below 0.05 after Holm's correction. "
    "The pairs of the mean are one family of tests, and those of all single assignments another. "
    "Intervals are not corrected. Overlap between two models' own intervals decides nothing.",
    "For log-loss, RMSE, Brier score and calibration error, lower is better. Calibration error is "
    "the mean gap between predicted and observed shares, in tenths of probability. Its curve "
    "leaves out a tenth with fewer than ten attempts.",
)


def documents_of(
    result: "Comparison | Evaluation", trainings: pd.DataFrame = _NONE, curves: pd.DataFrame = _NONE
) -> dict[str, bytes]:
    """By file name."""
    statistics, run = result.statistics, result.run
    pens = pens_for(run["settings"]["models"])
    tables = {
        "scores": statistics.scores,
        "leads": leads(statistics.differences),
        "problems": _NONE if statistics.problems.empty else statistics.problems,
        "cold_start": _NONE if statistics.cold_start.empty else statistics.cold_start,
        "bins": statistics.calibration,
        "predictions": by_assignment(result.predictions).filter(
            ["assignment", "model", "fold", "correct", "p_correct"]
        ),
        "trainings": trainings,
        "curves": curves,
    }
    rows = {kind: x.groupby("assignment").indices for kind, x in tables.items()}
    names = list(result.metrics["assignment"].unique())

    sections, scores, gaps = [guide(statistics, run)], {}, {}
    for name in filter(None, [statistics.mean, *names]):
        own = {kind: x.iloc[rows[kind].get(name, [])] for kind, x in tables.items()}
        is_mean = name == statistics.mean
        whole = "All assignments together" if len(names) > 1 else "Results"
        title = {statistics.mean: "Mean over the assignments", "all": whole}.get(
            name, f"Assignment {name}"
        )
        parts: list[Any] = ["No model made a prediction."]
        if len(own["scores"]):
            scores[title], gaps[title], *others = _tables(own["scores"], own["leads"], pens, run)
            parts = [scores[title], *others]
            if pairs := len(gaps[title].cells):
                is_folded = pairs > 10 and not is_mean and len(names) > 1
                parts.append(Section("Paired differences", [gaps[title]], is_folded))
            parts += [_overview(statistics.headline)] if is_mean else _details(own, pens)
        if len(own["trainings"]):
            parts.append(Section("The grid", [_grid(own["trainings"])], folded=True))
        sections.append(
            Section(
                title,
                parts,
                folded=name not in (statistics.mean, "all") and len(names) > _MOST_OPEN,
            )
        )

    sections.append(Section("Method", [Points(_METHOD)]))
    marks = remarks(run), statistics.verdict.cautions
    return {
        "report.html": render(f"pktjax {run['command']}", statistics.verdict, sections, run),
        "metrics.tex": as_latex(scores, *marks),
        "differences.tex": as_latex(
            {f"{k}: differences": x for k, x in gaps.items() if len(x.cells)}, *marks
        ),
    }


def _tables(
    scores: pd.DataFrame, gaps: pd.DataFrame, pens: Mapping[str, Pen], run: Mapping[str, Any]
) -> Iterator[Table]:
    """The scores, the differences, and first attempts and retries if the predictions mark them."""
    every = scores[scores["subset"] == "all"]
    whose = "validation " if run["settings"]["validation_only"] else ""
    whose = whose or "test " * (run["command"] == "compare")
    caption = (
        f"All {count_of(every['attempts'])} attempts of {count_of(every['students'])} {whose}"
        "students. Figures are means over the folds' models, and intervals are over students."
    )
    yield (main := scores_table(every, pens, caption))
    caption = (
        "Paired over students. Holm's correction is for every pair in {}. An interval is for one "
        "pair alone, so it can exclude 0 where the models are not told apart."
    )
    is_mean = every["folds"].isna().all()
    family = "this table" if is_mean else "every single assignment"
    yield differences_table(gaps, main.cells["Model"], caption.format(family))
    if len(every) < len(scores):
        yield subsets_table(scores, main.cells["Model"])


def _details(own: Mapping[str, pd.DataFrame], pens: Mapping[str, Pen]) -> list[Any]:
    attempts = own["scores"].query("subset == 'all'").set_index("model")["attempts"]
    charts = [
        roc_chart(own["predictions"], pens),
        calibration_chart(own["bins"], attempts, pens),
    ]
    if len(own["curves"]):
        charts += learning_charts(own["trainings"], own["curves"], pens)
    parts: list[Any] = [Charts(charts, {model: pens[model] for model in attempts.index})]
    if len(own["cold_start"]):
        caption = "AUC by how many of the student's attempts the model had seen."
        parts.append(
            Section("Cold start", [Table(_aucs_by(own["cold_start"], "seen"), caption)], True)
        )
    if len(own["problems"]):
        parts.append(Section("By problem", [_problems(own["problems"], attempts.index)], True))
    return parts


def _aucs_by(table: pd.DataFrame, key: str) -> pd.DataFrame:
    """A row for each `key`, with its attempts, and a column of AUCs for each model."""
    sizes = table.groupby(key, sort=False)[["students", "attempts"]].max()
    aucs = table.pivot(index=key, columns="model", values="auc")[table["model"].unique()]
    cells = pd.concat(
        [sizes.map("{:,}".format).rename(columns=str.title), aucs.apply(figure)], axis=1
    )
    return cells.rename_axis(key.title()).reset_index(allow_duplicates=True)


def _overview(headline: pd.DataFrame) -> Section:
    return Section("AUC by assignment", [Table(_aucs_by(headline, "assignment"))])


def _problems(problems: pd.DataFrame, models: pd.Index) -> Table:
    sizes = problems.groupby("problem")["attempts"].max()
    shown = pd.MultiIndex.from_product([models, sizes.nlargest(_MOST_PROBLEMS).index])
    rows = shown.to_frame(False, ["model", "problem"]).merge(problems)
    caption = "AUC within each problem, which few students make noisy; empty over one class."
    if len(sizes) > _MOST_PROBLEMS:
        caption += f" These are the most attempted of {len(sizes):,}. problems.csv has them all."
    return Table(_aucs_by(rows, "problem"), caption)


def _grid(trainings: pd.DataFrame) -> Table:
    results = ["validation_auc", "best_epoch", "epochs", "chosen", "diverged"]
    rows = trainings[trainings["fold"] == 0].reindex(columns=trainings.columns.union(results))
    keys = ["assignment", "model", "fold", *MARKS]
    settings = rows.drop(columns=[*keys, *results], errors="ignore").astype(object)
    cells = {
        "Model": rows["model"],
        "Settings": [
            ", ".join(f"{name} = {value}" for name, value in x.dropna().items())
            for _, x in settings.iterrows()
        ],
        "Validation AUC": figure(rows["validation_auc"], ".4f"),
        "Best epoch": figure(rows["best_epoch"], ".0f"),
        "Epochs": figure(rows["epochs"], ".0f"),
        "Outcome": rows["chosen"].map({True: "chosen"}).mask(rows["diverged"], "diverged"),
    }
    caption = "Every candidate, on fold 0. Its validation students choose, and no test student."
    return Table(pd.DataFrame(cells).dropna(axis=1, how="all"), caption, names=2)
