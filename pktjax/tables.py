"""What the tables of results share: their keys, their marks of trust, and cells that stay text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

# The columns that `marked` adds, and the one that says a row was not held out.
MARKS = ("data", "flaws", "findings", "scored_on")

_FORMULA = re.compile(r"[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
HEADLINE = ("assignment", "model", "auc", "auc_low", "auc_high", "log_loss", *MARKS)


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenates tables, and keeps whole numbers whole where some tables lack the column."""
    table = pd.concat(tables or [pd.DataFrame()], ignore_index=True)
    whole = [name for name in table if all(x[name].dtype.kind == "i" for x in tables if name in x)]
    return table.astype({name: "Int64" for name in whole if table[name].hasnans})


def keyed(table: pd.DataFrame, /, **keys: Any) -> pd.DataFrame:
    """Puts columns of constants first, in place of any with their names."""
    return table.assign(**keys)[[*keys, *table.columns.difference(list(keys), sort=False)]]


def without_one_assignment(table: pd.DataFrame) -> pd.DataFrame:
    """For showing. A log that names no assignments has the one "all", which would only puzzle."""
    has_none = "assignment" in table and table["assignment"].eq("all").all()
    return table.drop(columns=["assignment"] * bool(has_none))


def briefly(title: str, table: pd.DataFrame, *after: object) -> str:
    """How a result prints at a prompt or in a notebook."""
    shown = without_one_assignment(table).dropna(axis=1, how="all")
    text = shown.to_string(index=False, max_rows=12, max_cols=10, float_format="{:.3f}".format)
    return "\n".join([title, text, *map(str, after)])


def marked(
    table: pd.DataFrame, simulated: bool, flaws: Iterable[str], findings: Iterable[str] = ()
) -> pd.DataFrame:
    """Adds the columns that say a result is simulated, flawed or of a doubtful log, where it is."""
    marks = "simulated" * simulated, ";".join(sorted(set(flaws))), ";".join(findings)
    return table.assign(**{name: x for name, x in zip(MARKS, marks, strict=False) if x})


def marked_as(run: Mapping[str, Any], table: pd.DataFrame) -> pd.DataFrame:
    """With the marks of a run's record. That of a model of format 1 has no findings."""
    return marked(table, run["simulated"], run["flaws"], run.get("findings", ()))


class Marks(NamedTuple):
    """What predictions say of themselves, and so every table made from them must."""

    simulated: bool
    flaws: dict[str, set[str]]  # by model
    findings: list[str]
    scored_on: dict[str, float]  # the shares of "validation" and "training" rows, where any

    @classmethod
    def of(cls, predictions: pd.DataFrame) -> "Marks":
        def values(column: str) -> pd.Series:
            return predictions.get(column, pd.Series()).dropna()

        flaws: dict[str, set[str]] = {}
        if "flaws" in predictions:
            for model, text in predictions[["model", "flaws"]].dropna().drop_duplicates().values:
                flaws.setdefault(model, set()).update(filter(None, text.split(";")))
        findings = dict.fromkeys(filter(None, ";".join(values("findings").unique()).split(";")))
        counts = values("scored_on").value_counts().drop("", errors="ignore").to_dict()
        shares = {str(name): count / len(predictions) for name, count in counts.items()}
        return cls(bool(values("data").eq("simulated").any()), flaws, [*findings], shares)

    @property
    def every_flaw(self) -> list[str]:
        return sorted(set().union(*self.flaws.values()))

    def put_on(self, table: pd.DataFrame) -> pd.DataFrame:
        table = marked(table, self.simulated, (), self.findings)
        if self.scored_on:
            table = table.assign(scored_on=";".join(sorted(self.scored_on)))
        if self.every_flaw:
            of_rows = (
                set().union(*(self.flaws.get(model, ()) for model in models))
                for models in table.filter(["model", "against"]).to_numpy()
            )
            table = table.assign(flaws=[";".join(sorted(x)) or np.nan for x in of_rows])
        return table


def as_cell(text: str) -> str:
    """Puts an apostrophe before what a spreadsheet would run as a formula. Twice is as once."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
