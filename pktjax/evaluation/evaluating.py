"""`evaluate`: the statistics of `compare`, for predictions made by any tool. It needs no JAX."""

import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.evaluation.bootstrap import REPLICATES, SEED
from pktjax.evaluation.statistics import (
    FORECAST_FROM,
    POOLED_FROM,
    Statistics,
    check_bootstrap,
    statistics_of,
)
from pktjax.evaluation.verdict import listed
from pktjax.reading import FINDINGS
from pktjax.reading.numbers import parse_numbers, value_text, without_zero_decimals
from pktjax.reading.options import Options
from pktjax.reading.outcomes import read_flags
from pktjax.reading.source import Input, open_source
from pktjax.reading.table import Table, as_text, on_distinct, plain, shorten
from pktjax.sorting import sort_order
from pktjax.tables import HEADLINE, MARKS, Marks, as_cell, briefly

Sources = Input | Sequence[Input] | Mapping[str, Input]

REQUIRED = ("student", "correct", "p_correct")
OPTIONAL = ("model", "assignment", "fold", "problem", "row", "first_attempt", "seen", POOLED_FROM)
# Columns that `compare` writes, and that no figure needs.
_IDLE = ("unseen", "position", "identified", "skill", "mastery_before", "mastery_after")
_NAMES = (POOLED_FROM, "student", "model", "assignment", "fold", "problem", "row")
_MARKS = (*MARKS, FORECAST_FROM)
_ATTEMPT = ["assignment", "row"]


class Evaluation(NamedTuple):
    metrics: pd.DataFrame  # a row for each assignment and model
    statistics: Statistics
    predictions: pd.DataFrame  # as they were read
    sources: pd.DataFrame  # how many predictions of each model came from each file
    run: dict[str, Any]

    def __repr__(self) -> str:
        return briefly("Evaluation", self.metrics.filter(HEADLINE), self.statistics.verdict)


def evaluate(
    predictions: Sources,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    replicates: int = REPLICATES,
    seed: int = SEED,
) -> Evaluation:
    """Scores each model, and compares each pair, with intervals over resampled students.

    Args:
        predictions: A path or a DataFrame, a list of them, or a dictionary of them by the model's
            name. Each has `student`, `correct` and `p_correct`, and may have `model`,
            `assignment`, `fold`, `problem`, `row` and `first_attempt`.
        columns: The tables' name for each of those, as in `{"p_correct": "pred"}`.

    Returns:
        `metrics`, with a row for each assignment and model, and the tables behind it. It takes
        the predictions as they are: only `audit` can tell whether they read the future.

    Example:
        >>> theirs = pd.DataFrame({"student": [1, 2], "correct": [0, 1], "pred": [0.2, 0.9]})
        >>> pktjax.evaluate(theirs, columns={"p_correct": "pred"}).metrics["auc"].tolist()
        [1.0]
    """
    check_bootstrap(replicates, seed)
    table, sources, inputs, notes = _read_predictions(predictions, columns or {}, encoding)
    statistics = statistics_of(table, replicates, seed)
    marks = Marks.of(table)
    packages = {x: version(x) for x in ("pktjax", "numpy", "pandas", "scipy")}
    run = {
        "simulated": marks.simulated,
        "flaws": marks.every_flaw,
        "findings": {name: FINDINGS.get(name, name) for name in marks.findings},
        "inputs": inputs,
        "command": "evaluate",
        "seeds": {"bootstrap": seed},
        "settings": {
            "models": list(table["model"].unique()),
            "columns": dict(columns or {}),
            "validation_only": "validation" in marks.scored_on,
            "replicates": replicates,
        },
        "notes": notes,
        "device": {"platform": "cpu"},
        "versions": {"python": platform.python_version(), **packages},
    }
    return Evaluation(statistics.headline, statistics, table, sources, run)


def _read_predictions(
    sources: Sources, columns: Mapping[str, str], encoding: str | None
) -> tuple[pd.DataFrame, pd.DataFrame, list[dict[str, Any]], list[str]]:
    """The table, as `Comparison.predictions`, with its sources, their fingerprints and notes.

    Refuses anything but probabilities, and models that cannot be paired.
    """
    if unknown := columns.keys() - {*REQUIRED, *OPTIONAL}:
        raise InputError(
            f"--column {min(unknown)}={columns[min(unknown)]}: the name before '=' is one of "
            f"{', '.join([*REQUIRED, *OPTIONAL])}."
        )
    options = Options(encoding=encoding)
    parts, notes = [], []
    inputs: list[dict[str, Any]] = []
    for name, source, is_chosen in _named(sources):
        with open_source(source, options, [*REQUIRED, *OPTIONAL, *columns.values()]) as opened:
            table = opened.table
            inputs += opened.inputs()
        part = _read(table, columns)
        if "model" not in part or (is_chosen and part["model"].nunique() == 1):
            part["model"] = name
        elif is_chosen:
            part["model"] = f"{name}: " + part["model"]
        parts.append((table.name, part))
        notes += table.notes

    found = pd.concat(
        x["model"].value_counts(sort=False).reset_index(name="predictions").assign(file=file)
        for file, x in parts
    ).reset_index(drop=True)
    joined = _joined(parts, notes)
    by_row = "row" in joined
    joined = joined if by_row else joined.assign(row=_numbered(joined))
    _check_pairing(joined, found, by_row)
    return joined, found, inputs, notes


def _named(sources: Sources) -> list[tuple[str, Input, bool]]:
    """Each source's name for a model, and whether the user chose it."""
    if isinstance(sources, Mapping):
        named = [(str(name), source, True) for name, source in sources.items()]
    else:
        every = [sources] if isinstance(sources, pd.DataFrame | str | os.PathLike) else [*sources]
        names = [
            f"model {number}" if isinstance(x, pd.DataFrame) else Path(x).name.partition(".csv")[0]
            for number, x in enumerate(every, 1)
        ]
        if len(set(names)) < len(names):  # as in dkt/predictions.csv and bkt/predictions.csv
            names = [
                y if isinstance(x, pd.DataFrame) else str(x)
                for x, y in zip(every, names, strict=True)
            ]
        named = [(name, source, False) for name, source in zip(names, every, strict=True)]
    if not named:
        raise InputError("Give at least one table of predictions.")
    return named


def _read(table: Table, columns: Mapping[str, str]) -> pd.DataFrame:
    found = table.find_columns({x: [x] for x in (*REQUIRED, *OPTIONAL, *_MARKS)}, columns)
    for name in REQUIRED:
        if name not in found:
            raise table.missing(repr(name), f"Name yours with --column {name}=YOURS.")
    used = {plain(label) for label in (*found.values(), *_IDLE)}
    unused = table.cells.loc[:, [bool(x) and plain(x) not in used for x in table.cells]]
    if names := [*map(shorten, unused.columns)]:
        table.notes.append(f"{table.name}: these columns are not used: {listed(names)}.")
    is_own = all(map(table.find, ("unseen", "position")))  # and may predict unanswered rows
    table.select(found, extras=False)
    if is_own:
        is_open = table.text("correct").eq("")
        table.notes += [f"{is_open.sum():,} rows have no answer to score."] * bool(is_open.any())
        table.cells = table.cells[~is_open]
    if table.cells.empty:
        raise InputError(f"{table.name}: has no predictions.")

    read = {name: table.text(name) for name in _MARKS if name in found}
    for name in (x for x in _NAMES if x in found):
        read[name] = on_distinct(table.text(name), lambda x: x.map(_as_it_was))
        if name != "problem":
            table.refuse(read[name].eq(""), name, f"does not say which {name} this is.")
        if name in ("fold", "row"):
            read[name] = on_distinct(read[name], without_zero_decimals)
    for name in (x for x in ("correct", "first_attempt") if x in found):
        flags = read_flags(table, name, "is not 0 or 1 (or true or false).")
        table.refuse(flags.isna(), name, "is not 0 or 1. Remove the rows that are not scored.")
        read[name] = flags.astype("int8" if name == "correct" else "bool")
    if "seen" in found:
        read["seen"] = parse_numbers(table, "seen", value_text(table, "seen")).astype(float)
        table.refuse(~read["seen"].ge(0), "seen", "is not a number of earlier attempts.")
    part = pd.DataFrame(read).assign(p_correct=_probabilities(table))
    if "row" in part:
        keys = part.filter([*_ATTEMPT, "model", "fold"])
        advice = "is predicted twice. Give a `model` or `fold` column that tells the two apart."
        table.refuse(keys.duplicated(), "row", advice)
    else:
        _refuse_pooling(table.name, part, unused)
    return part


def _refuse_pooling(name: str, part: pd.DataFrame, unused: pd.DataFrame) -> None:
    """A column each of whose values has the very same answers tells models or folds apart."""
    answer = part.groupby(["student", "correct"]).ngroup().to_numpy()
    if answer.max() < part["student"].nunique():
        return  # no student has both answers, so a column of problems would look the same
    for label, values in unused.items():
        group = pd.factorize(as_text(values))[0]
        sizes = np.bincount(group)
        if len(sizes) > 1 and not np.ptp(sizes):
            answers = answer[sort_order(group, answer)].reshape(len(sizes), -1)
            if (answers == answers[0]).all():
                raise InputError(
                    f"{name}: each value of {shorten(label)} has the same students and answers, "
                    f"which would be scored as one. Give --column model={label}, or fold={label}."
                )


def _as_it_was(cell: str) -> str:
    """Takes off the apostrophe that keeps a name from being a formula in pktjax's own files."""
    return cell[1:] if cell and as_cell(cell[1:]) == cell else cell


def _probabilities(table: Table) -> pd.Series:
    text = value_text(table, "p_correct")
    p = parse_numbers(table, "p_correct", text, largest=1).astype(float)
    table.refuse(p.isna(), "p_correct", "is not a number. Every row needs a probability.")
    table.refuse(
        ~p.between(0, 1),
        "p_correct",
        "is not a probability from 0 to 1. If these are logits, apply the sigmoid first.",
    )
    if p.isin([0, 1]).all():
        table.notes.append(
            f"{table.name}: every prediction is 0 or 1. AUC and log-loss need the probabilities "
            "from before they were rounded."
        )
    return p


def _joined(parts: Sequence[tuple[str, pd.DataFrame]], notes: list[str]) -> pd.DataFrame:
    unused = []
    for column in ("assignment", "problem", "row", "first_attempt", "seen", POOLED_FROM):
        lacking = [file for file, part in parts if column not in part]
        if 0 < len(lacking) < len(parts):
            if column == "assignment":
                raise InputError(f"{lacking[0]}: has no 'assignment' column, as another file has.")
            notes.append(f"{lacking[0]} has no {column!r} column, so no file's is used.")
            unused.append(column)
    usual = {"assignment": "all", "fold": "0"}
    filled = (x.assign(**{k: v for k, v in usual.items() if k not in x}) for _, x in parts)
    return pd.concat(filled, ignore_index=True).drop(columns=unused)


def _numbered(table: pd.DataFrame) -> pd.Series:
    """A stand-in for `row`. No figure depends on which of a student's like answers is which."""
    like = list(table.filter(["assignment", "student", "problem", "correct"]))
    kind = table.groupby(like).ngroup()
    within, across = (
        kind * len(table) + kind.groupby([kind, *(table[x] for x in keys)]).cumcount()
        for keys in (["model", "fold"], ["model"])
    )
    # Either every fold's model predicts the same attempts, or each attempt is in one fold.
    model = [table["assignment"], table["model"]]
    in_fold = within.groupby([*model, table["fold"]]).transform("size")
    is_whole = in_fold == within.groupby(model).transform("nunique")
    return within.where(is_whole.groupby(model).transform("all"), across)


def _check_pairing(table: pd.DataFrame, sources: pd.DataFrame, by_row: bool) -> None:
    files = ", ".join(sources["file"].unique())
    if len(sources) > sources["model"].nunique():
        model = sources["model"][sources["model"].duplicated()].iloc[0]
        if not by_row or table.duplicated([*_ATTEMPT, "model", "fold"]).any():
            raise InputError(
                f"{files}: more than one holds the model {model!r}. Give each its own --name, "
                "or put the model's predictions in one file."
            )
    attempts = table.drop_duplicates([*_ATTEMPT, "student", "correct"])
    if len(clashes := attempts[attempts.duplicated(_ATTEMPT)]):
        raise InputError(
            f"{files}: the predictions of row {clashes['row'].iloc[0]} disagree on its student or "
            "on whether it is correct. `row` must name the same attempt for every model and fold."
        )
    for assignment, own in table.drop_duplicates([*_ATTEMPT, "model"]).groupby("assignment"):
        sizes = own["model"].value_counts(sort=False)
        shared = int(own["row"].value_counts().eq(len(sizes)).sum())
        if not shared or (not by_row and shared < sizes.max()):
            advice = "" if by_row else " With a `row` column, they are compared on those."
            raise InputError(
                f"{files}: the models cannot be paired on assignment {assignment!r}. They predict "
                f"{', '.join(f'{count:,} ({model})' for model, count in sizes.items())} attempts, "
                f"and {shared:,} are common to all.{advice}"
            )
