"""Builds `Attempts` from padded arrays, for prototypes and property tests."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pktjax.arrays.attempts import COLUMN, NONE, Array, Attempts, Evidence, Sizes
from pktjax.errors import InputError


def pack_attempts(
    sizes: Sizes,
    items: Array,
    correct: Array,
    mask: Array = None,
    *,
    moment: Array = None,
    paths: Array = None,
    difficulty: Array = None,
    knowledge: Array = None,
    problems: Array = None,
    evidence: Evidence | None = None,
    columns: Mapping[str, Array] | None = None,
) -> Attempts:
    """Packs `B` histories of up to `T` attempts. It checks every id, unless the arrays are traced.

    Args:
        items: [B, T] ids below `sizes.items`. Or [B, T, K] for several skills, padded with -1.
        correct: [B, T] 0 or 1.
        mask: [B, T] true for real attempts, wherever the padding is; by default, all.
        moment: [B, T] nondecreasing times. Attempts with equal times do not see each other.
        paths: [B, T, P, 3] ids of start token, path and end token. A path of id 0 is padding.
        difficulty: [Q] each item's rank.
        knowledge: [B, T, D] vectors.
        problems: [B, T] ids below `sizes.problems`.
        evidence: With [B, T] in place of each field's first axis.
        columns: [B, T] numbers, by name.

    Returns:
        B * T rows with the real ones first: `padded[mask] = logits[: mask.sum()]` unpacks a result.
    """
    given = items, correct, mask, moment, paths, difficulty, knowledge, problems, evidence, columns
    is_traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(given))
    xp: Any = jnp if is_traced else np
    items = xp.asarray(items)
    real = xp.ones(items.shape[:2], bool) if mask is None else xp.asarray(mask, bool)
    order, row = xp.argsort(~real.ravel(), stable=True), xp.arange(real.size)

    def packed(name: str, values: Array, rank: int) -> Array:
        array = xp.asarray(values)
        if array.ndim != rank or array.shape[:2] != real.shape:
            raise InputError(
                f"{name} needs {rank} axes that start with {real.shape}, not {array.shape}."
            )
        rows = array.reshape(real.size, *array.shape[2:])[order]
        return xp.where(row < real.sum(), rows.T, xp.zeros_like(rows.T)).T

    def ids(name: str, array: Array, bound: Array, least: int = 0) -> Array:
        if not is_traced and (wrong := (array < least) | (array >= bound) | (array % 1 != 0)).any():
            wanted = f"whole, from 0 and below {np.asarray(bound)}"
            raise InputError(f"{name} must be {wanted}, not {array[wrong][0]}.")
        return array.astype(np.int32)

    several = items.ndim == 3
    items = ids("items", packed("items", items, 2 + several), sizes.items, NONE * several)
    visible = packed("mask", real.cumsum(axis=1, dtype=np.int32) - 1, 2)
    if moment is not None:
        times = packed("moment", moment, 2)
        if not is_traced and np.any((visible > 0) & (times < np.roll(times, 1))):
            raise InputError("moment must not decrease within a history.")
        is_tied = (visible > 0) & (times == xp.roll(times, 1))
        visible = visible[xp.maximum.accumulate(xp.where(is_tied, 0, row))]

    inputs = {COLUMN + k: packed(k, x, 2).astype("f4") for k, x in (columns or {}).items()}
    if difficulty is not None:
        inputs["difficulty"] = ids("difficulty", xp.asarray(difficulty), sizes.items)
    if knowledge is not None:
        inputs["knowledge"] = packed("knowledge", knowledge, 3).astype("f4")
    if problems is not None:
        inputs["problems"] = ids("problems", packed("problems", problems, 2), sizes.problems)
    if evidence is not None:
        fields = (packed(name, x, 2 + (name == "lines")) for name, x in evidence._asdict().items())
        inputs["evidence"] = Evidence(*fields)
    if paths is not None:
        triples = ids("paths", packed("paths", paths, 4), [sizes.tokens, sizes.paths, sizes.tokens])
        table, rows = triples.reshape(-1, 3), xp.arange(triples.size // 3)
        if not is_traced:  # the models work once on each row of the table
            table, rows = np.unique(table, axis=0, return_inverse=True)
        rows = xp.where(triples[..., 1] == 0, NONE, rows.reshape(triples.shape[:2]))
        # One size for all inputs of a shape, so that a jitted model is compiled once.
        table = xp.pad(table, ((0, rows.size - len(table)), (0, 0)))
        inputs |= {"paths": rows.astype(np.int32), "path_table": table}
    return Attempts(
        sizes=sizes,
        lengths=real.sum(axis=1, dtype=np.int32),
        items=items if several else items[:, None],
        correct=ids("correct", packed("correct", correct, 2), 2).astype(bool),
        visible=visible,
    ).replace(**inputs)
