"""The hyperparameters that a comparison searches."""

import dataclasses
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pktjax.bkt import BKTParams
from pktjax.bkt.settings import as_limit
from pktjax.errors import InputError, refusing
from pktjax.estimators.hyperparameters import SCHEDULE, TRAINING
from pktjax.estimators.interface import Estimator
from pktjax.estimators.network import check_number
from pktjax.estimators.registry import Variant
from pktjax.models.contract import Plain

_AXES = ("learning_rate", "dropout")
_FIELDS = (*_AXES, *SCHEDULE, "runs")


@dataclasses.dataclass(frozen=True)
class Grid:
    """Every combination is tried, of the hyperparameters that a model has.

    What is left out is as the model's own small grid has it, so `Grid()` is `quick`.

    Attributes:
        settings: The values of any hyperparameter that has no field here, by name.
        runs: In place of tuning and folds, this many trainings of `max_epochs`.

    Example:
        >>> grid = pktjax.Grid(settings={"penalty": [1, 10]})
        >>> pktjax.compare("log.csv", "pfa", grid=grid).trainings["penalty"].nunique()
        2
    """

    learning_rate: Sequence[float] | None = None
    dropout: Sequence[float] | None = None
    settings: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)  # any others
    batch_size: int | None = None
    max_epochs: int | None = None
    patience: int | None = None
    least_gain: float | None = None
    # In place of tuning and folds: this many trainings of `max_epochs`, with no validation.
    runs: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", {k: _listed(k, x) for k, x in self.settings.items()})
        for name in _FIELDS:
            if (given := getattr(self, name)) is not None:
                if name in _AXES:
                    object.__setattr__(self, name, given := _listed(name, given))
                for value in given if name in _AXES else [given]:
                    check_number(name, value)

    def candidates(self, variant: Variant, search: bool = True) -> list[Estimator]:
        """Without `search`, or with `runs`, the model's own grid is not used."""
        own = dict(variant.estimator.grid) if search and not self.runs else {}
        given = self._given()
        axes = {x: own[x] for x in own if x not in given} | dict(self.settings) | given
        found = [variant.estimator]
        # The optimizer decides which numbers there are. The two rates vary fastest.
        for name in sorted(filter(variant.leaves_free, axes), key=lambda x: _turn(x, [*axes])):
            found = [y for x in found for y in _varied(x, name, _listed(name, axes[name]))]
        if len(found := list(dict.fromkeys(found))) > 1 and self.runs:
            raise InputError(
                "A grid with `runs` has no validation students to choose by, so give one value "
                "for `learning_rate` and for every other setting."
            )
        found[0].check_names(own.keys() - _settable(found) - {*TRAINING})
        check_same_inputs(variant.name, found)
        return found

    def idle(self, variants: Sequence[Variant]) -> list[str]:
        """What it sets that none of these models takes from it."""
        taken = {y for x in variants for y in _settable(self.candidates(x)) if x.leaves_free(y)}
        return [name for name in (*self._given(), *self.settings) if name not in taken]

    def _given(self) -> dict[str, Any]:
        return {x: getattr(self, x) for x in (*_AXES, *SCHEDULE) if getattr(self, x) is not None}


def _settable(estimators: Iterable[Estimator]) -> set[str]:
    return {name for x in estimators for name in x.hyperparameters()}


def check_same_inputs(name: str, estimators: Iterable[Estimator]) -> None:
    """They are given one encoding of the log, and one weighting of its answers."""
    first, *others = (x.inputs for x in estimators)
    if unlike := frozenset().union(*(first ^ x for x in others)):
        raise InputError(
            f"The hyperparameters of {name} change what it is given: they differ in "
            f"{min(unlike)!r}. Give each choice as a model of its own, as in MODEL+name=value."
        )


def _turn(name: str, names: list[str]) -> tuple[int, int]:
    return {"optimizer": -1, "learning_rate": 1, "dropout": 2}.get(name, 0), names.index(name)


def _varied(estimator: Estimator, name: str, values: Sequence[Any]) -> list[Estimator]:
    if name not in estimator.hyperparameters():
        return [estimator]
    return [estimator.replace(**{name: value}) for value in dict.fromkeys(values)]


def _listed(name: str, values: Any) -> tuple[Any, ...]:
    """One value or several, Python's or NumPy's, as a tuple of plain values."""
    listed = np.atleast_1d(np.array(values, object))
    if not len(listed):
        raise InputError(f"{name} lists no values.")
    plain = tuple(x.item() if isinstance(x, np.generic) else x for x in listed)
    if name in BKTParams._fields:  # whose bounds may be pairs
        plain = tuple(map(as_limit, plain))
    if not all(isinstance(x, Plain) for x in plain):  # `fit` could not be handed such a winner
        raise InputError(
            f"A grid takes numbers, text, flags and None for {name}. For anything else, such as a "
            "tuple or a function, give each choice as a model of its own."
        )
    return plain


GRIDS = {
    "quick": Grid(),
    "paper": Grid(
        learning_rate=(5e-5, 1e-4, 5e-4),
        dropout=(0.1, 0.2, 0.3, 0.4, 0.5),
        settings={"embedding": (50, 100, 150, 300, 350)},
        batch_size=16,
        max_epochs=100,
        patience=10,
        least_gain=1e-4,
    ),
    "fixed": Grid(
        learning_rate=(5e-4,),
        dropout=(0.2,),
        settings={"embedding": (100,)},
        batch_size=128,
        max_epochs=40,
        runs=10,
    ),
}


AnyGrid = Grid | Mapping[str, Any] | str | os.PathLike[str]


def load_grid(grid: AnyGrid) -> Grid:
    """A named grid, a TOML file or its entries. What a file leaves out is as in `quick`."""
    if isinstance(grid, Grid):
        return grid
    if isinstance(grid, Mapping):
        return grid_from(grid)
    if str(grid).lower() in GRIDS:
        return GRIDS[str(grid).lower()]
    with refusing(str(grid), "a grid is 'quick', 'paper', 'fixed' or a TOML file"):
        text = Path(grid).expanduser().read_bytes()
    try:
        return grid_from(tomllib.loads(text.decode("utf-8-sig")))
    except ValueError as error:
        raise InputError(f"{grid}: {error}") from error


def grid_from(entries: Mapping[str, Any]) -> Grid:
    """A grid from flat entries, each a value or a list. Other names are settings of models."""
    own = {name: x for name, x in entries.items() if name in _FIELDS}
    return Grid(**own, settings={name: x for name, x in entries.items() if name not in _FIELDS})
