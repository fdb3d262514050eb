"""A report's charts: their curves, and where each mark goes, from 0 to 1. The page draws them.

A report may have hundreds of charts, which matplotlib would make many times slower and larger.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which colour-blind readers can tell apart, less their yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
_DASHES = ("none", "6 3", "2 2", "8 3 2 3")

_RATES = np.linspace(0, 1, 51)
_FEWEST_IN_BIN = 10  # of the attempts; a share of fewer is noise


class Pen(NamedTuple):
    colour: str
    dashes: str


def pens_for(names: Iterable[str]) -> dict[str, Pen]:
    turns = ((name, *divmod(number, len(_COLOURS))) for number, name in enumerate(names))
    return {name: Pen(_COLOURS[k], _DASHES[turn % len(_DASHES)]) for name, turn, k in turns}


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    ticks: Sequence[float]

    @classmethod
    def around(cls, label: str, values: ArrayLike, least_step: float = 0) -> "Axis":
        """Runs between round numbers, in at most six steps."""
        finite = np.extract(np.isfinite(values), values)
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        rough = max((high - low) / 5, 1e-4 * max(abs(high), 1), least_step)
        steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
        step = steps[steps >= rough * 0.999][0]
        first = np.floor(low / step)
        ticks = (np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step).round(10) + 0
        return cls(label, ticks[0], ticks[-1], list(ticks))

    def place(self, values: ArrayLike) -> np.ndarray:
        return (np.asarray(values, float) - self.low) / (self.high - self.low)


class Line(NamedTuple):
    pen: Pen
    x: ArrayLike
    y: ArrayLike


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line]
    diagonal: bool = False
    dots: bool = False

    def points(self, line: Line, width: int, height: int) -> list[tuple[float, float]]:
        """In pixels from the top left."""
        places = np.stack([self.x.place(line.x) * width, (1 - self.y.place(line.y)) * height], 1)
        return [(x, y) for x, y in places[np.isfinite(places).all(axis=1)].round(1).tolist()]


class Bars(NamedTuple):
    """An estimate and its interval for each row of a table, on one axis."""

    axis: Axis
    rows: Sequence[tuple[float, float, float, str]]  # estimate, low, high, colour; NaN for none

    @classmethod
    def of(cls, intervals: pd.DataFrame, colours: Iterable[str], *, zero: bool = False) -> "Bars":
        """`intervals` has the three columns, in order. With `zero`, the axis reaches to it."""
        values = intervals.to_numpy(float)
        axis = Axis.around("", np.append(values, [0] * zero))
        places = zip(axis.place(values).tolist(), colours, strict=True)
        return cls(axis, [(x, low, high, colour) for (x, low, high), colour in places])


def roc_chart(predictions: pd.DataFrame, pens: Mapping[str, Pen]) -> Chart:
    """Each model's mean over its folds, as its AUC is."""
    lines = []
    for model, own in predictions.groupby("model", sort=False):
        folds = [_roc(x) for _, x in own.groupby("fold") if x["correct"].nunique() > 1]
        if folds:
            lines.append(Line(pens[str(model)], [0, *_RATES], [0, *np.mean(folds, axis=0)]))
    axes = (Axis.around(f"{kind} positive rate", [0, 1]) for kind in ("False", "True"))
    return Chart("ROC", next(axes), next(axes), lines, diagonal=True)


def calibration_chart(bins: pd.DataFrame, attempts: pd.Series, pens: Mapping[str, Pen]) -> Chart:
    """`attempts` has each model's number, which its folds may each have predicted."""
    lines = []
    for model, own in bins.groupby("model"):
        own = own[own["count"] / own["count"].sum() * attempts[str(model)] >= _FEWEST_IN_BIN]
        lines.append(Line(pens[str(model)], own["predicted"], own["observed"]))
    x, y = (Axis.around(label, [0, 1]) for label in ("Mean prediction", "Share correct"))
    return Chart("Calibration", x, y, lines, diagonal=True, dots=True)


def learning_charts(
    trainings: pd.DataFrame, curves: pd.DataFrame, pens: Mapping[str, Pen]
) -> Iterator[Chart]:
    """A line for each fold of each network's chosen settings."""
    keys = list(curves.columns.intersection(trainings.columns).drop("validation_auc"))
    kept = trainings[trainings["chosen"] & ~trainings["diverged"]]
    curves = curves.astype(dict.fromkeys(keys, object)).merge(kept[keys].astype(object))
    epochs = Axis.around("Epoch", curves["epoch"].to_numpy(float), least_step=1)
    for column, label in (("validation_auc", "Validation AUC"), ("loss", "Training loss")):
        if curves[column].notna().any():
            lines = [
                Line(pens[str(model)], x["epoch"].to_numpy(float), x[column].to_numpy(float))
                for (model, _), x in curves.groupby(["model", "fold"])
            ]
            axis = Axis.around("", curves[column].to_numpy(float))
            yield Chart(f"{label}, each fold", epochs, axis, lines)


def _roc(predictions: pd.DataFrame) -> np.ndarray:
    """The true positive rate at each of `_RATES`."""
    _, rank = np.unique(-predictions["p_correct"].to_numpy(), return_inverse=True)
    correct = predictions["correct"].to_numpy(bool)
    false, true = (np.bincount(rank, x).cumsum() / x.sum() for x in (~correct, correct))
    return np.interp(_RATES, np.append(0, false), np.append(0, true))
