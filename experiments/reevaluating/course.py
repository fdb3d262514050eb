"""Measures a log, to learn which effects it can show and which trainings would be the same."""

from collections.abc import Sequence

import pandas as pd

import pktjax
from pktjax.estimators.runs import select

from .paper import LONG, SHORT

_FEW = 0.05  # of an assignment's attempts


def measure(log: pktjax.Log, assignments: Sequence[str] | None) -> pd.DataFrame:
    """What `inspect` finds, by assignment, and how much lies beyond each L."""
    lengths = select(log, assignments, pool=False).groupby(["assignment", "student"]).size()
    beyond = pd.DataFrame(
        {
            f"histories_over_{SHORT}": lengths > SHORT,
            f"histories_over_{LONG}": lengths > LONG,
            "past_limit": (lengths - SHORT).clip(lower=0),
        }
    )
    shapes = pktjax.inspect(log).assignments.set_index("assignment")
    return shapes.join(beyond.groupby("assignment").sum(), how="inner")


def has_clock(log: pktjax.Log) -> bool:
    return "time" in log.attempts or "order" in log.attempts


def order_matters(shape: pd.Series, as_published: bool) -> bool:
    """File order also parts ties, as the published code does in every row."""
    return bool(shape["out_of_order"] or (shape["tied"] and not as_published))


def length_matters(shape: pd.Series, as_published: bool) -> bool:
    """As published, L also sets how much padding the network steps through."""
    return bool(shape["past_limit"] or as_published)


def about_order(log: pktjax.Log, shape: pd.Series, as_published: bool) -> str:
    """Why an assignment cannot show the effect of TAlign, or nothing if it can."""
    if shape["out_of_order"] >= _FEW * shape["attempts"]:
        return ""
    if shape["out_of_order"]:
        return f"Under {_FEW:.0%} of the attempts are out of order, so TAlign changes little."
    cause = "The file is already in order" if has_clock(log) else "The log has no time or order"
    rows = "Rows with and without it are the same trainings."
    if order_matters(shape, as_published):
        rows = "Rows without it differ only in that tied attempts see each other's outcome."
    return f"{cause}, so it cannot show the effect of TAlign. {rows}"


def about_length(shape: pd.Series, as_published: bool) -> str:
    """Why an assignment cannot show the effect of L, or nothing if it can."""
    if shape["past_limit"] >= _FEW * shape["attempts"]:
        return ""
    if shape["past_limit"]:
        return (
            f"Histories are short (under {_FEW:.0%} of the attempts come after a student's "
            f"{SHORT}th), so the data cannot show what a longer history is worth."
        )
    rows = "Δ comes from the longer padding." if as_published else "Both L are the same trainings."
    return f"No history has over {SHORT} attempts, so the data cannot show the effect of L. {rows}"
