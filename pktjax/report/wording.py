"""Numbers and users' names as text, the same on the console, in a report, a figure and LaTeX."""

from typing import Any

import pandas as pd

# Otherwise matplotlib reads `$` and backslashes as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def figure(values: pd.Series, form: str = ".3f") -> pd.Series:
    """Missing values stay missing."""
    return values.map(lambda x: format(x, form), na_action="ignore").astype("str")


def span(table: pd.DataFrame, low: str, high: str, form: str = ".3f") -> pd.Series:
    return figure(table[low], form) + " to " + figure(table[high], form)


def with_span(table: pd.DataFrame, metric: str, form: str = ".3f") -> pd.Series:
    interval = " (" + span(table, f"{metric}_low", f"{metric}_high", form) + ")"
    return figure(table[metric], form) + interval.fillna("")


def p_value(values: pd.Series) -> pd.Series:
    return figure(values).mask(values < 0.001, "<0.001")


def label(name: object, most: int = 60) -> str:
    """One line, with no character that an SVG file cannot hold."""
    text = "".join(x if x.isprintable() else " " for x in str(name))
    return text if len(text) <= most else text[: most - 1] + "…"
