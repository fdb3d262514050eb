"""Tables and progress for a terminal or a log. Users' text is never read as markup."""

import re
import textwrap
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pktjax.report.wording import figure, p_value, span
from pktjax.tables import without_one_assignment

if TYPE_CHECKING:
    from pktjax.evaluation.comparing import Comparison
    from pktjax.evaluation.evaluating import Evaluation
    from pktjax.evaluation.step_study import StepStudy
    from pktjax.evaluation.verdict import Verdict


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def show_table(title: str, table: pd.DataFrame) -> None:
    table = without_one_assignment(table)
    columns = (
        Column(Text(str(name).replace("_", " ")), justify="right" if x.kind in "iuf" else "left")
        for name, x in table.dtypes.items()
    )
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in table.itertuples(index=False):
        drawn.add_row(*(Text(_cell(value)) for value in row))
    print(f"\n{printable(title)}")
    # Wide enough that rich never shortens a name or a figure to fit.
    Console(width=1000).print(drawn)


def show_comparison(comparison: "Comparison") -> None:
    metrics, run = comparison.metrics, comparison.run
    settings = run["settings"]
    table = metrics.assign(
        auc=figure(metrics["auc"]).fillna("undefined"),
        **{"95% interval": span(metrics, "auc_low", "auc_high")} if "auc_low" in metrics else {},
        best_epoch=metrics["best_epoch"].map("{:.0f}".format, na_action="ignore"),
    )
    names = ["assignment", "model", "auc", "95% interval", "log_loss"]
    names += ["validation_auc", "learning_rate", *settings["grid"]["settings"], "best_epoch"]
    title = {
        "holdout": "AUC on the test students",
        "all-students": "AUC on all students, each by a model that never met them",
        "time": f"AUC on the attempts from {settings['split_at']} on",
    }[settings["protocol"]]
    if runs := settings["grid"]["runs"]:
        names.remove("best_epoch")
        title += f", as a mean over {runs} runs"
    if settings["validation_only"]:
        names.remove("auc")
        title = (
            "AUC on the validation students, who also chose the settings; no test student was read"
        )
    table = table[[name for name in [*names, "flaws"] if name in table]].dropna(axis=1, how="all")
    show_table(title + remarks(run), table)
    from pktjax.report.guide import which_to_use, who_was_scored

    statistics = comparison.statistics
    advice = *who_was_scored(statistics, run), *which_to_use(statistics, run)
    show_verdict(statistics.verdict, run, *advice)


def show_evaluation(evaluation: "Evaluation") -> None:
    metrics, run = evaluation.metrics, evaluation.run
    for note in run["notes"]:
        print(printable(note))
    losses = ("log_loss", "rmse", "brier", "calibration_error")
    table = metrics[["assignment", "model", "students", "attempts", "folds"]].assign(
        auc=figure(metrics["auc"]).fillna("undefined"),
        **{"95% interval": span(metrics, "auc_low", "auc_high")},
        **{name: figure(metrics[name]) for name in losses},
    )
    show_table(f"Each figure is the mean over the folds{remarks(run)}", table)
    show_verdict(evaluation.statistics.verdict, run)


def show_verdict(verdict: "Verdict", run: dict[str, Any], *advice: str) -> None:
    print(f"\nVerdict{printable(remarks(run))}")
    show_points(*verdict.cautions, *verdict.findings, *advice)


def show_points(*sentences: str) -> None:
    for sentence in sentences:
        print("-", "\n  ".join(textwrap.wrap(printable(sentence), 98, break_on_hyphens=False)))


def show_study(study: "StepStudy") -> None:
    run, gains = study.run, study.comparisons[study.comparisons["metric"] == "auc"]
    show_table(f"Cohort{remarks(run)}", study.cohort[["stage", "episodes", "learners"]])
    counts = {"The cohort has": run["cohort"]}
    if run["paper"]:
        counts["The paper's has"] = run["paper"]["cohort"]
    for whose, count in counts.items():
        print(whose, ", ".join(f"{number:,} {what}" for what, number in count.items()) + ".")
    figures = study.metrics.filter(["condition", "auc", "paper_auc", "rmse", "brier"])
    show_table(f"Predicting the next answer, out of fold{remarks(run)}", _to_places(figures))
    names = ["condition", "against", "difference", "low", "high", "p_holm", "wilcoxon_p"]
    title = f"Differences in AUC, with 95% intervals over learners{remarks(run)}"
    show_table(title, _to_places(gains[names]).assign(p_holm=p_value(gains["p_holm"])))
    show_verdict(study.verdict, run)


def _to_places(table: pd.DataFrame) -> pd.DataFrame:
    """Four decimals, as the paper gives."""
    numbers = table.select_dtypes("float")
    return table.assign(
        **{str(x): numbers[x].map("{:.4f}".format).replace("nan", "undefined") for x in numbers}
    )


def remarks(run: dict[str, Any]) -> str:
    """What every output of a simulated or flawed run must say."""
    flaws = f" [with flaws: {', '.join(run['flaws'])}]" if run["flaws"] else ""
    return " [simulated data]" * run["simulated"] + flaws


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.3f}" if 0.1 <= value < 1 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else printable(str(value))
