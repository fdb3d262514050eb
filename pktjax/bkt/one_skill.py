"""Baum-Welch on one skill's padded arrays. `vmap` it over skills, folds (as weights) and starts.

Axes: `B` students, `T` answers.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from pktjax.bkt.em import Constraints, Kinds, Scratch, Tree, e_step, m_step, run_em
from pktjax.bkt.inference import BKTParams, check_answers, nan_unless_binary
from pktjax.bkt.settings import BKT, PLACES
from pktjax.features.attempts import Array

_DEFAULTS = BKT()
_LOW, _HIGH = _DEFAULTS.bounds()


class Fit(NamedTuple):
    """Where `fit_em` stopped."""

    params: BKTParams
    log_likelihood: jax.Array  # [] at `params`
    iterations: jax.Array  # []
    converged: jax.Array  # [] bool


def em_step(
    params: BKTParams,
    correct: Array,
    mask: Array | None = None,
    weight: Array | None = None,
    *,
    low: BKTParams = _LOW,
    high: BKTParams = _HIGH,
) -> BKTParams:
    """One step of EM. From parameters within the bounds, it never lowers the likelihood.

    Args:
        params: [] each.
        correct: [B, T] 0 or 1. Others are refused, or give NaN under `jit`.
        mask: [B, T] bool, true for real answers, wherever the padding is.
        weight: [B] how often each student counts; 0 leaves one out.
        low, high: Bounds, by default those of `BKT()`, which hold `forget` at 0.
            `BKT(forget=True).bounds()` gives others.

    Returns:
        [] each. They depend on every real answer of every student with a weight.
    """
    correct, mask = check_answers(correct, mask)
    probs, kinds, tree, scratch, bounds = _problem(params, correct, mask, weight, low, high)
    _, counts, _ = e_step(probs, kinds, tree, scratch)
    return _params(m_step(counts, probs, bounds) + nan_unless_binary(correct).sum())


def fit_em(
    start: BKTParams,
    correct: Array,
    mask: Array | None = None,
    weight: Array | None = None,
    *,
    low: BKTParams = _LOW,
    high: BKTParams = _HIGH,
    tolerance: Array = _DEFAULTS.tolerance,
    max_iterations: Array = _DEFAULTS.max_iterations,
) -> Fit:
    """Repeats `em_step` until the log-likelihood changes by less than `tolerance`.

    Shapes are as in `em_step`. Under `vmap`, each fit stops on its own. Like any loop of unknown
    length it differentiates in forward mode only (`jacfwd`); `em_step` works under `grad` too.
    """
    correct, mask = check_answers(correct, mask)
    end, _ = run_em(*_problem(start, correct, mask, weight, low, high), tolerance, max_iterations)
    invalid = nan_unless_binary(correct).sum()
    converged = end.converged & (invalid == 0)
    return Fit(
        _params(end.probs + invalid), end.log_likelihood + invalid, end.iterations, converged
    )


def _problem(
    params: BKTParams,
    correct: jax.Array,
    mask: jax.Array,
    weight: Array | None,
    low: BKTParams,
    high: BKTParams,
) -> tuple[jax.Array, Kinds, Tree, Scratch, Constraints]:
    """Each student is a lane of the tree."""
    correct, dtype = jnp.asarray(correct, bool), jnp.result_type(float, *params)
    weight = jnp.ones(len(correct), dtype) if weight is None else jnp.asarray(weight)
    chex.assert_rank([correct, weight], [2, 1])
    students, length = correct.shape

    node = 1 + jnp.arange(length * students, dtype=jnp.int32).reshape(length, students)
    latest_real = jax.lax.cummax(jnp.where(mask.T, node, 0), axis=0)
    parent = jnp.pad(latest_real, ((1, 0), (0, 0)))[:-1]
    tree = Tree(parent, 2 * (parent > 0) + correct.T, mask.T * weight, 0, length)
    kinds = Kinds(jnp.array([0, 0, 1, 1]), jnp.full(4, 2), jnp.array([0, 1, 0, 1]))
    scratch = jnp.ones(1 + node.size, dtype)

    def probs(values: BKTParams) -> jax.Array:
        return jnp.zeros((3, 2), dtype).at[PLACES].set(jnp.array(values, dtype))

    bounds = Constraints(probs(low), probs(high))
    return probs(params), kinds, tree, Scratch(scratch, scratch), bounds


def _params(probs: jax.Array) -> BKTParams:
    return BKTParams(*probs[PLACES])
