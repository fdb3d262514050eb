"""For models that take padded arrays, not a table."""

import dataclasses
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from pktjax.errors import InputError, check_choice, check_whole
from pktjax.features.segments import strictly_earlier
from pktjax.probing.attempt_pool import AttemptPool
from pktjax.probing.calling import as_array, seeded
from pktjax.probing.rounds import IN_TRAINING, PERTURBED, SCALED, Auditable, Round
from pktjax.reading.ordering import rank_in_time
from pktjax.sorting import first_of_run

_SHORT_LENGTHS = (20, 32, 9, 27, 12)  # most calls get these, as attention's cost is quadratic
_BATCH, _EPOCHS = 64, 3  # students, and passes over them, in the training for severity


class Padded(NamedTuple):
    """`B` students and `T` attempts, padded with zeros."""

    problem: Any  # [B, T] int64, from 0, in the sorted order of the table's problems
    correct: Any  # [B, T] int64
    score: Any  # [B, T] float32
    mask: Any  # [B, T] bool, true for real attempts
    visible: Any  # [B, T] int64, how many of the student's attempts are strictly earlier
    skill: Any  # [B, T] int64, like `problem`, which it equals where there are no skills
    time: Any  # [B, T] float32, seconds since the student's first attempt
    code: np.ndarray  # [B, T] text, padded with "" and never converted


def from_padded(
    model: Callable[[Padded], Any],
    convert: Callable[[np.ndarray], Any] | None = None,
    *,
    module: Any = None,
    length: int | None = None,
    side: Literal["right", "left"] = "right",
    per: Literal["problem", "skill"] = "problem",
) -> Auditable:
    """Makes a function of a table from one that maps `Padded` to probabilities.

    Args:
        model: Returns [B, T], where entry `t` predicts attempt `t`; or [B, T - 1] or
            [B, T - 1, ids], where it predicts attempt `t + 1`. Of a tuple, the first is taken.
        convert: Is applied to each array. With a module, by default it makes tensors.
        module: The PyTorch module that `model` runs, or several, unless it is one itself. The
            audit then also tries other weights, and can train a copy.
        length: Makes `T` this, and cuts longer histories into pieces. By default, the longest.
        side: Where the padding goes.
        per: Whose ids the last axis of [B, T - 1, ids] has.
    """
    check_choice("The padding's `side`", side, ("right", "left"))
    check_choice("`per`", per, ("problem", "skill"))
    if module is None and hasattr(model, "named_parameters"):
        module = model
    modules = [] if module is None else module if isinstance(module, list | tuple) else [module]
    return PaddedModel(model, convert, modules, length, side, per)


@dataclasses.dataclass(eq=False)
class PaddedModel(Auditable):
    call: Callable[[Padded], Any]
    convert: Callable[[np.ndarray], Any] | None
    modules: Sequence[Any]
    length: int | None
    side: str = "right"
    per: str = "problem"

    def __post_init__(self) -> None:
        if self.length is not None:
            check_whole("The length", self.length, 2)
        if self.modules:
            from pktjax.auditing import pytorch

            self._pytorch = pytorch
            self.convert = self.convert or pytorch.tensors_for(self.modules)

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        with self._borrowed():
            return self._predict(table)

    def rounds(
        self, table: pd.DataFrame, pool: AttemptPool, rng: np.random.Generator, train_mode: bool
    ) -> Generator[Round, None, None]:
        if not self.modules:
            yield from super().rounds(table, pool, rng, train_mode)
            return
        longest = min(table.loc[0:, "student"].value_counts().max(), self.length or len(table))
        short = pool.table(rng, longest, _SHORT_LENGTHS)
        predict = self._narrowed(short)._predict
        with self._borrowed():
            yield Round(predict, short)
            if longest > max(_SHORT_LENGTHS):
                yield Round(self._predict, pool.table(rng, longest, [longest]), turns=(1, 2, 3))
        for weights in (PERTURBED, *SCALED):
            with self._borrowed():
                self._pytorch.change_weights(self.modules, weights, rng)
                yield Round(predict, short, weights.condition, weights)
        if train_mode:
            with self._borrowed(train_mode):
                yield Round(predict, short, IN_TRAINING)

    def predict_after_training(
        self, training: pd.DataFrame, test: pd.DataFrame, seed: int, train_mode: bool
    ) -> np.ndarray:
        if not self.modules:
            return super().predict_after_training(training, test, seed, train_mode)
        batches = _in_batches(training)
        model = self._narrowed(batches[0])
        with self._borrowed(train_mode), seeded(seed):
            self._pytorch.train(self.modules, model._scored, batches * _EPOCHS)
            return np.concatenate([*map(model._predict, _in_batches(test))])

    def _narrowed(self, table: pd.DataFrame) -> Self:
        """With no more padding than `table` needs, if the model allows that."""
        return self

    def _borrowed(self, train_mode: bool = False) -> AbstractContextManager[None]:
        return self._pytorch.borrowed(self.modules, train_mode) if self.modules else nullcontext()

    def _predict(self, table: pd.DataFrame) -> np.ndarray:
        values, is_predicted = self._outputs(table)
        result = np.full(len(table), 0.5)
        result[is_predicted] = as_array(values)
        return result

    def _scored(self, table: pd.DataFrame) -> tuple[Any, np.ndarray]:
        values, is_predicted = self._outputs(table)
        return values, table["correct"].to_numpy()[is_predicted]

    def _outputs(self, table: pd.DataFrame) -> tuple[Any, np.ndarray]:
        """The model's own array of probabilities, and [N] which rows they are for."""
        batch, (row, slot) = _pad(table, self.length, self.side)
        converted = map(self.convert or np.asarray, batch[:-1])
        result = self.call(Padded._make([*converted, batch.code]))
        result = result[0] if isinstance(result, tuple) else result
        result = result if hasattr(result, "shape") else as_array(result)
        shape, (size, width) = tuple(result.shape), batch.mask.shape
        if shape in ((size, width), (size, width, 1)):
            return result[row, slot].reshape(-1), slot >= 0
        if shape[:2] != (size, width - 1) or len(shape) > 3:
            raise InputError(
                f"The model must return probabilities of shape {(size, width)}, "
                f"{(size, width - 1)} or ({size}, {width - 1}, ids), not {shape}. If entry t holds "
                "the next attempt's probabilities, drop the last with [:, :-1]."
            )
        row, after = row[slot > 0], slot[slot > 0]
        ids = [getattr(batch, self.per)[row, after] % count for count in shape[2:]]
        return result[row, after - 1, *ids], slot > 0


def _pad(
    table: pd.DataFrame, length: int | None, side: str
) -> tuple[Padded, tuple[np.ndarray, np.ndarray]]:
    """Also gives each attempt's row and slot in the arrays."""
    student, place = pd.factorize(table["student"])[0], np.arange(len(table))
    start = first_of_run(student)
    first = first_of_run(student, (place - start) // (length or len(table)))
    row = np.cumsum(first == place) - 1
    lengths = np.bincount(row)
    shape = len(lengths), length or int(lengths.max())
    slot = place - first + (shape[1] - lengths[row]) * (side == "left")

    def padded(values: Any, dtype: type, blank: Any = 0) -> np.ndarray:
        array: np.ndarray = np.full(shape, blank, dtype)
        array[row, slot] = values
        return array

    problem, skill = (pd.factorize(table[name], sort=True)[0] for name in ("problem", "skill"))
    time = table["time"].to_numpy("datetime64[us]")
    batch = Padded(
        problem=padded(problem, np.int64),
        correct=padded(table["correct"], np.int64),
        score=padded(table["score"], np.float32),
        mask=padded(True, np.bool_),
        visible=padded(strictly_earlier(rank_in_time(table), row)[1] - first, np.int64),
        skill=padded(skill if skill.any() else problem, np.int64),
        time=padded((time - time[start]) / np.timedelta64(1, "s"), np.float32),
        code=padded(table.get("code", ""), object, ""),
    )
    return batch, (row, slot)


def _in_batches(table: pd.DataFrame) -> list[pd.DataFrame]:
    return [part for _, part in table.groupby(pd.factorize(table["student"])[0] // _BATCH)]
