"""Pads small logs to a few usual shapes, so that on a CPU they share one compiled training.

Larger ones, and those with paths, would lose more in every epoch than a compilation costs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from pktjax.features.attempts import NONE
from pktjax.features.batches import Dataset, Plan
from pktjax.features.padding import grown, padded, round_up
from pktjax.features.planning import Prepared
from pktjax.models.contract import Model, item_tables_of
from pktjax.models.kernels.rows import on_cpu

_ROWS, _HISTORIES, _BATCHES = 2**13, 2**9, 64
_MOST_ROWS = 2**14  # an assignment of a course of 400 students has fewer
_FEW_ITEMS = 16


def in_usual_shapes(prepared: Prepared) -> Prepared:
    if not _is_small(prepared.data):
        return prepared

    def grow(batches: np.ndarray) -> np.ndarray:
        count = round_up(max(batches.shape[-2], _BATCHES), 1)
        return grown(batches, batches.ndim - 2, count, NONE)

    return prepared._replace(
        data=padded(prepared.data, _ROWS, _HISTORIES),
        plans={key: Plan(*map(grow, plan)) for key, plan in prepared.plans.items()},
        capacities=tuple(
            x._replace(attempts=round_up(x.attempts, 1), lanes=0) for x in prepared.capacities
        ),
    )


class SpareItems:
    """Gives a model's tables rows for items that no attempt has, and takes them away again.

    It does nothing but for a small log on a CPU. `axis` is that of the tables' rows.
    """

    def __init__(self, data: Dataset, models: Sequence[Model], axis: int) -> None:
        self.data, self._items, self._axis = data, data.attempts.sizes.items, axis
        names = {item_tables_of(model) for model in models}
        fits = on_cpu() and _is_small(data) and self._items < _FEW_ITEMS and len(names) == 1
        self.tables = names.pop() if fits else ()
        if self.tables:
            sizes, ranks = data.attempts.sizes._replace(items=_FEW_ITEMS), data.attempts.difficulty
            attempts = data.attempts.replace(sizes=sizes, difficulty=grown(ranks, 1, _FEW_ITEMS))
            self.data = data._replace(attempts=attempts)

    def added(self, tree: Any) -> Any:
        def add(blocks: np.ndarray) -> np.ndarray:
            return grown(blocks, self._axis + 1, _FEW_ITEMS)

        return self._on_blocks(add, self._items, tree)

    def removed(self, tree: Any) -> Any:
        return self._on_blocks(
            lambda x: x.take(range(self._items), self._axis + 1), _FEW_ITEMS, tree
        )

    def as_drawn(self, tree: Any) -> Any:
        """From first weights with spare rows, those that would have been drawn without them.

        A random table's first rows do not depend on its length.
        """

        def first_rows(blocks: np.ndarray) -> np.ndarray:
            rows = range(blocks.shape[self._axis] * self._items)
            return np.expand_dims(self._joined(blocks).take(rows, self._axis), self._axis)

        return self.added(self._on_blocks(first_rows, _FEW_ITEMS, tree))

    def _on_blocks(self, function: Callable[..., np.ndarray], items: int, tree: Any) -> Any:
        def call(path: Any, table: Any) -> Any:
            if getattr(path[-1], "key", None) not in self.tables:
                return table
            shape = *table.shape[: self._axis], -1, items, *table.shape[self._axis + 1 :]
            return self._joined(function(np.asarray(table).reshape(shape)))

        return jax.tree.map_with_path(call, tree) if self.tables else tree

    def _joined(self, blocks: np.ndarray) -> np.ndarray:
        return blocks.reshape(*blocks.shape[: self._axis], -1, *blocks.shape[self._axis + 2 :])


def _is_small(data: Dataset) -> bool:
    return len(data.attempts.correct) <= _MOST_ROWS and data.attempts.paths is None
