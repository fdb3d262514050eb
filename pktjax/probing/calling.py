"""Calls the function under audit, and trusts nothing about it."""

import random
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.probing.edits import Probe

Function = Callable[[pd.DataFrame], Any]


class Caller:
    def __init__(self, function: Function, *, is_real: bool) -> None:
        self._function, self._is_real = function, is_real
        self.calls = 0

    def __call__(self, table: pd.DataFrame, seed: int = 0) -> np.ndarray:
        """[N] predictions. The function gets a copy, numbered from 0, to treat as it likes."""
        self.calls += 1
        given = table.reset_index(drop=True).copy()
        place = f"The model failed on a table of {len(table)} rows"
        if self.calls == 1:
            place += f" with histories of up to {table['student'].value_counts().max()} attempts"
        with running_users_code(place, quote=not self._is_real), seeded(seed):
            result = self._function(given)
        return _predictions(result, table)

    def observe(self, probe: Probe, table: pd.DataFrame, seed: int = 0) -> np.ndarray:
        """The watched predictions for one of the probe's two tables."""
        if probe.through_memory:
            self(table, seed)
            table = probe.before
        return self(table, seed)[table.index.get_indexer(pd.Index(probe.watched))]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators of Python, NumPy and PyTorch, and then puts their states back."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):  # a model that uses it has imported it
            for generator in (torch.default_generator, *torch.cuda.default_generators):
                stack.callback(generator.set_state, generator.get_state())
                generator.manual_seed(seed)
        yield


@contextmanager
def running_users_code(what: str, *, quote: bool = True) -> Iterator[None]:
    """Makes any failure a wrong call, so that a crash is never taken for a leak.

    Args:
        quote: False where the exception's own text could hold a student's data.
    """
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [x for x in frames if "site-packages" not in x.filename and x.filename[0] != "<"]
        frame = (own or frames)[-1]
        text = f": {' '.join(str(error).split())[:200]}" * quote
        raise InputError(
            f"{what}, at {Path(frame.filename).name}, line {frame.lineno} "
            f"({type(error).__name__}{text})."
        ) from error


def as_array(values: Any) -> np.ndarray:
    """A float64 copy of any library's array."""
    # NumPy refuses a PyTorch tensor that has a gradient, is in bfloat16 or is on a GPU.
    return np.array(values.tolist() if hasattr(values, "detach") else values, np.float64)


def _predictions(result: Any, table: pd.DataFrame) -> np.ndarray:
    if isinstance(result, pd.Series) and set(result.index) == set(range(len(table))):
        result = result.sort_index()
    wanted = f"The model must return one probability for each of the table's {len(table)} rows"
    try:
        values = as_array(result)
    except (TypeError, ValueError):
        raise InputError(f"{wanted}, but its {type(result).__name__} is not numbers.") from None
    if values.shape not in ((len(table),), (len(table), 1)):
        found = "None" if result is None else f"shape {values.shape}"
        raise InputError(f"{wanted}, but returned {found}.")
    values = values.ravel()
    if (unusable := ~np.isfinite(values)).any():
        row = int(unusable.argmax())
        attempt = table.groupby("student").cumcount().iloc[row] + 1
        raise InputError(
            f"{wanted}, but row {row}, a student's attempt {attempt}, got {values[row]}. Give "
            "0.5 to attempts that the model does not predict."
        )
    return values
