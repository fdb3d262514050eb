"""For models that take padded arrays, not a table."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.probing.calling import Function, as_array
from pktjax.sorting import first_of_run


class Padded(NamedTuple):
    """`B` students and `T` attempts, padded with zeros."""

    problem: Any  # [B, T] int64, from 0, in the sorted order of the table's problems
    correct: Any  # [B, T] int64
    score: Any  # [B, T] float32
    mask: Any  # [B, T] bool, true for real attempts
    visible: Any  # [B, T] int64, how many of the student's attempts are strictly earlier


def from_padded(
    model: Callable[[Padded], Any],
    convert: Callable[[np.ndarray], Any] = np.asarray,
    *,
    side: Literal["right", "left"] = "right",
) -> Function:
    """Makes a function of a table from one that maps `Padded` to [B, T] probabilities.

    Args:
        model: Entry `t` of its result predicts attempt `t`.
        convert: Is applied to each array, as `torch.as_tensor` can be.
        side: Where the padding goes.
    """
    if side not in ("right", "left"):
        raise InputError(f"The padding's side is 'right' or 'left', not {side!r}.")

    def function(table: pd.DataFrame) -> np.ndarray:
        student = pd.factorize(table["student"])[0]
        lengths, first = np.bincount(student), first_of_run(student)
        position = np.arange(len(table)) - first
        slot = position + (lengths.max() - lengths[student]) * (side == "left")
        shape = len(lengths), int(lengths.max())

        def padded(values: Any, dtype: type) -> Any:
            array: np.ndarray = np.zeros(shape, dtype)
            array[student, slot] = values
            return convert(array)

        clocks = (table[name].astype("int64").to_numpy() for name in ("time", "order"))
        batch = Padded(
            problem=padded(pd.factorize(table["problem"], sort=True)[0], np.int64),
            correct=padded(table["correct"], np.int64),
            score=padded(table["score"], np.float32),
            mask=padded(True, np.bool_),
            visible=padded(first_of_run(student, *clocks) - first, np.int64),
        )
        result = as_array(model(batch))
        if result.shape != shape:
            raise InputError(
                f"The model must return a probability for each attempt, of shape {shape}, not "
                f"{result.shape}. Give 0.5 to a first attempt that it does not predict."
            )
        return result[student, slot]

    return function
