"""One student's mastery, or chance of success, over time."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pktjax.errors import InputError
from pktjax.estimators.predicting import Predictions
from pktjax.estimators.runs import names_in
from pktjax.estimators.training_log import read_alike
from pktjax.reading import Data, Log
from pktjax.reading.merging import skills_in
from pktjax.report.charts import pens_for
from pktjax.report.console import remarks
from pktjax.report.fonts import draw_any_script
from pktjax.report.wording import LITERAL, label
from pktjax.tables import marked

if TYPE_CHECKING:
    from pktjax.evaluation.comparing import Comparison
    from pktjax.evaluation.cross_validation import CrossValidation

Predicted: TypeAlias = "Predictions | Comparison | CrossValidation | pd.DataFrame"

MOST_PANELS = 100
_MEANINGS = {"mastery": "mastery after the answer", "chance": "chance of success before the answer"}
_ANSWERS: dict[bool, dict[str, Any]] = {
    True: {"marker": "o", "color": "black", "label": "right answer", "linestyle": ""},
    False: {"marker": "x", "color": "#666666", "label": "wrong answer", "linestyle": ""},
}


def mastery_table(predictions: Predicted, data: Data, student: str) -> pd.DataFrame:
    """The numbers behind `plot_mastery`: a row for each model and attempt, in time order.

    `attempt` counts the student's attempts from 1. `quantity` says what `value` is: BKT's "mastery"
    after the answer, or else the "chance" of success before it. `value`, `low` and `high` are the
    mean, least and greatest over the folds' models. `identified` is false where any fold's BKT
    could not settle the skill's parameters.
    """
    reading = {} if isinstance(predictions, pd.DataFrame) else predictions.run.get("reading", {})
    log = data if isinstance(data, Log) else read_alike(data, reading, {})
    table = _table_of(predictions)
    own = log.attempts[log.attempts["student"] == str(student)]
    if own.empty:
        raise InputError(f"{log.name}: has no student {str(student)!r}.")
    own = own[["row", "student", "assignment", "skill", "problem", "correct"]]
    own = own.assign(attempt=np.arange(1, len(own) + 1))
    table = table[table["row"].isin(own["row"]) | (table["student"].astype(str) == str(student))]
    if table.empty:
        raise InputError(
            f"The predictions have no attempt of student {str(student)!r}. Those of `compare` "
            "are for its test students only."
        )
    logged = own.set_index("row").reindex(table["row"])
    for name, kind in (("student", str), ("problem", str), ("correct", float)):
        differs = logged[name].astype(kind).to_numpy() != table[name].astype(kind).to_numpy()
        if differs.any():
            raise InputError(
                f"{log.name}: is not the log of these predictions: `{name}` differs in row "
                f"{table['row'][differs].iloc[0]}. (Read saved predictions with names as text.)"
            )

    mastery = table.get("mastery_after", pd.Series(np.nan, table.index))
    values = table.assign(
        model=table.get("model", ""),
        quantity=np.where(mastery.notna(), "mastery", "chance"),
        value=mastery.fillna(table["p_correct"]),
        identified=pd.Series(table.get("identified", True), table.index).fillna(True).astype(bool),
    )
    over_folds = values.groupby(["model", "quantity", "row"], sort=False)
    summary = over_folds["value"].agg(value="mean", low="min", high="max")
    summary = summary.assign(identified=over_folds["identified"].all()).reset_index()
    result = own.drop(columns="student").merge(summary, on="row")
    flaws = ";".join([*log.flaws, *table.get("flaws", pd.Series()).dropna().unique()])
    simulated = log.simulated or "simulated" in set(table.get("data", ()))
    result = result.sort_values("attempt", kind="stable", ignore_index=True)
    return marked(result, simulated, filter(None, flaws.split(";")))


def plot_mastery(
    predictions: Predicted,
    data: Data,
    student: str,
    *,
    skills: str | Sequence[str] | None = None,
    show_student: bool = False,
) -> Figure:
    """Draws one student's progress: a panel for each skill, or problem if the log has no skills.

    A solid line is BKT's mastery after each answer. A dashed one is another model's probability of
    success before it, which is not mastery. The line is the mean over the folds' models, and the
    band their range. Dots are right answers and crosses wrong ones, numbered in time order across
    all panels. Attempts with several skills get a panel for that set. pyplot is left alone.

    Args:
        predictions: What `predict`, `compare` or `cross_validate` returned, or its table.
        data: The log that was predicted. It gives the order in time. Another log is refused.
        skills: Those to draw. By default all, or the 100 with the most attempts.
        show_student: Puts the student's identifier in the title.

    Example:
        >>> predictions = pktjax.predict(pktjax.fit("log.csv", "pfa"), "new.csv")
        >>> student = predictions.table["student"].iloc[0]
        >>> pktjax.plot_mastery(predictions, "new.csv", student).savefig("mastery.png")
    """
    table = mastery_table(predictions, data, student)
    if wanted := names_in(skills):
        if missing := set(wanted) - set(table["skill"]):
            raise InputError(f"The student has no predicted attempt on {min(missing)!r}.")
        table = table[table["skill"].isin(wanted)]
    panels = [rows for _, rows in table.groupby(["assignment", "skill"], sort=False)]
    title = f"Student {label(student)}" if show_student else "One student"
    title += " over time"
    if len(panels) > MOST_PANELS:
        title += f": the {MOST_PANELS} most attempted of {len(panels):,} skills or problems"
        most = np.argsort([-len(rows) for rows in panels], kind="stable")[:MOST_PANELS]
        panels = [panels[number] for number in sorted(most)]

    columns = min(math.ceil(math.sqrt(len(panels) / 2)), 6)
    lines = math.ceil(len(panels) / columns)
    size = max(8, 2.6 * columns), 1.6 + lines * max(1.3, 2.8 / lines)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(lines, columns)
    colours = {name: pen.colour for name, pen in pens_for(table["model"].unique()).items()}
    several = table["assignment"].nunique() > 1
    for number, rows in enumerate(panels):
        axes = figure.add_subplot(grid[number])
        _draw_panel(axes, rows, colours)
        axes.tick_params(labelsize=8, labelleft=number % columns == 0)
        axes.set_title(_name(rows, several, int(13 * size[0] / columns)), fontsize=9, **LITERAL)

    flaws = [*table.get("flaws", pd.Series()).unique()]
    figure.suptitle(title + remarks({"simulated": "data" in table, "flaws": flaws}), **LITERAL)
    _explain(figure, table, colours)
    return draw_any_script(figure)


def _table_of(predictions: Predicted) -> pd.DataFrame:
    if isinstance(predictions, Predictions):
        return predictions.table
    table = predictions if isinstance(predictions, pd.DataFrame) else predictions.predictions
    if missing := {"row", "student", "problem", "correct", "p_correct"} - set(table.columns):
        raise InputError(f"The predictions have no column `{min(missing)}`.")
    return table


def _name(rows: pd.DataFrame, with_assignment: bool, most: int) -> str:
    skills = skills_in(rows["skill"].iloc[0])
    name = "mean of " * (len(skills) > 1 and "mastery" in set(rows["quantity"])) + ", ".join(skills)
    name = "problem " * (name.isdigit() and rows["skill"].equals(rows["problem"])) + name
    return label(f"{label(rows['assignment'].iloc[0], 14)}: " * with_assignment + name, most)


def _draw_panel(axes: Axes, rows: pd.DataFrame, colours: dict[str, str]) -> None:
    answers = rows.drop_duplicates("attempt")
    size = float(np.clip(25 / math.sqrt(len(answers)), 1, 5))
    for (model, quantity), own in rows.groupby(["model", "quantity"], sort=False):
        colour = colours[str(model)]
        style = _line_style(colour, str(quantity))
        axes.plot(own["attempt"], own["value"], linewidth=size / 4, markersize=size, **style)
        if (own["low"] < own["high"]).any():
            band: dict[str, Any] = {"fc": colour, "step": "post" if "drawstyle" in style else None}
            axes.fill_between(own["attempt"], own["low"], own["high"], alpha=0.2, **band)
    for correct, style in _ANSWERS.items():
        attempts = answers["attempt"][answers["correct"] == correct]
        height = np.full(len(attempts), 1.12 if correct else -0.12)
        axes.plot(attempts, height, markersize=size, markeredgewidth=size / 4, **style)
    if not rows["identified"].all():
        axes.set_xlabel("BKT's fit is not identified", fontsize=8, color="#B00020")
    first, last = answers["attempt"].min(), answers["attempt"].max()
    margin = max(0.5, 0.03 * (last - first))
    axes.set(xlim=(first - margin, last + margin), ylim=(-0.24, 1.24), yticks=[0, 0.5, 1])
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.grid(axis="y", color="#EEEEEE")


def _line_style(colour: str, quantity: str) -> dict[str, Any]:
    # Mastery holds until the next answer.
    line = {"drawstyle": "steps-post"} if quantity == "mastery" else {"linestyle": "--"}
    return {"color": colour, "marker": ".", **line}


def _explain(figure: Figure, table: pd.DataFrame, colours: dict[str, str]) -> None:
    drawn = table[["model", "quantity"]].drop_duplicates().to_numpy()
    handles = [Line2D([], [], **_line_style(colours[model], kind)) for model, kind in drawn]
    names = [f"{label(model, 30)}: " * bool(model) + _MEANINGS[kind] for model, kind in drawn]
    handles += [Line2D([], [], **style) for style in _ANSWERS.values()]
    names += [style["label"] for style in _ANSWERS.values()]
    along = "Horizontal: the student's attempts, numbered in time order."
    along += " Bands span the folds' models." * bool((table["low"] < table["high"]).any())
    legend = figure.legend(
        handles, names, title=along, loc="outside lower center", ncols=2, frameon=False
    )
    for text in legend.get_texts():
        text.set(**LITERAL)
    kinds = {"mastery": "Mastery", "chance": "Chance of success"}
    figure.supylabel(" or ".join(kinds[x] for x in table["quantity"].unique()).capitalize())
