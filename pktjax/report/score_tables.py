"""The tables of scores and of differences, as a report and LaTeX show them."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from pktjax.evaluation.bootstrap import ALPHA
from pktjax.report.charts import Bars, Pen
from pktjax.report.page import Table
from pktjax.report.typesetting import to_latex
from pktjax.report.wording import figure, p_value, span, with_span

LOSSES = {"log_loss": "Log-loss", "rmse": "RMSE", "brier": "Brier"}
INTERVAL = "95% interval"


def scores_table(scores: pd.DataFrame, pens: Mapping[str, Pen], caption: str) -> Table:
    """The best first."""
    scores = scores.sort_values("auc", ascending=False, kind="stable")
    cells = {
        "Model": scores["model"],
        "AUC": figure(scores["auc"]).fillna("undefined"),
        INTERVAL: span(scores, "auc_low", "auc_high"),
        **{title: figure(scores[name]) for name, title in LOSSES.items()},
        "Calibration error": figure(scores["calibration_error"]),
    }
    if "folds" in scores and scores["folds"].gt(1).any():
        cells["Folds"] = figure(scores["folds"], ".0f")
        cells["SD of AUC"] = figure(scores["auc_std"])
    colours = (pens[model].colour for model in scores["model"])
    bars = Bars.of(scores[["auc", "auc_low", "auc_high"]], colours)
    return Table(pd.DataFrame(cells), caption, bars=bars, bars_after=3)


def subsets_table(scores: pd.DataFrame, order: Iterable[str]) -> Table:
    cells, sizes = pd.DataFrame(index=pd.Index(order, name="Model")), []
    for subset, title in (("first", "First attempts"), ("retry", "Retries")):
        own = scores[scores["subset"] == subset].set_index("model")
        sizes.append(f"{title}: {count_of(own['attempts'])}.")
        if len(own):
            cells[f"{title}: AUC"] = with_span(own, "auc").fillna("undefined")
            cells[f"{title}: log-loss"] = with_span(own, "log_loss")
    return Table(cells.reset_index(), f"{' '.join(sizes)} In brackets, 95% intervals.")


def differences_table(gaps: pd.DataFrame, order: Iterable[str], caption: str) -> Table:
    """For rows of `verdict.leads`, in the models' `order`. Those that pass Holm's test are blue."""
    rank = {model: place for place, model in enumerate(order)}
    gaps = gaps.sort_values(["model", "against"], key=lambda x: x.map(rank))
    is_clear = gaps["p_holm"] < ALPHA
    cells = {
        "Model": gaps["model"],
        "Against": gaps["against"],
        "AUC gained": figure(gaps["difference"], "+z.4f"),
        INTERVAL: span(gaps, "low", "high", "+z.4f"),
        "p": p_value(gaps["p_value"]),
        "p, Holm": p_value(gaps["p_holm"]),
        "Told apart": is_clear.map({True: "yes", False: "no"}),
    }
    colours = is_clear.map({True: "#0072B2", False: "#999999"})
    bars = Bars.of(gaps[["difference", "low", "high"]], colours, zero=True)
    return Table(pd.DataFrame(cells), caption, names=2, bars=bars, bars_after=4)


def count_of(counts: pd.Series) -> str:
    """One number, or the range of them where the models differ."""
    least, most = (counts.min(), counts.max()) if len(counts) else (0, 0)
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def as_latex(tables: Mapping[str, Table], remarks: str, cautions: Sequence[str]) -> bytes:
    """A `table` environment for each, with its key as the caption."""
    written = []
    for title, table in tables.items():
        cells = table.cells.copy()
        for name in cells.columns[table.names :]:
            cells[name] = cells[name].str.replace("-", "\N{MINUS SIGN}")
        written.append(to_latex(cells, f"{title}{remarks}", [table.caption, *cautions]))
    return "\n".join(written).encode(errors="backslashreplace")
