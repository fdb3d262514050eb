"""Runs EM on a forest: skills x folds x starts in one compiled program, shared between cores.

It runs on the host's CPU even beside an accelerator. A pass is a long chain of small steps, sums
there have one order, which makes fits repeatable, and float64 is always at hand.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax import lax

from pktjax.bkt.em import Constraints, Estimate, Scratch, Tree, run_em
from pktjax.bkt.settings import BKT
from pktjax.errors import InputError
from pktjax.estimators.bkt.trees import Forest, room_for
from pktjax.features.attempts import NONE

_MOST_CALLS = 128  # enough to balance the cores and to be interrupted


@contextmanager
def on_host() -> Iterator[None]:
    """Float64 on the CPU, for this thread. Arrays must leave it as NumPy's."""
    try:
        cpu = jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise InputError("BKT needs the CPU. Add it to JAX_PLATFORMS, as in cuda,cpu.") from error
    with jax.default_device(cpu), jax.enable_x64(True):
        yield


def run_batch(
    forest: Forest,
    starts: np.ndarray,
    constraints: Constraints,
    model: BKT,
    history: int,
    watch: Callable[[], None],
) -> Estimate:
    """`starts` and `constraints` broadcast to [matrices, 2, F, starts].

    The result's `probs` and `counts` have matrices first, and the rest have skills first.
    """
    trees, matrix_counts = forest.trees, np.bincount(forest.matrices.skill)
    members = trees.weight.shape[1], model.starts
    stopping = float(model.tolerance), np.int32(model.max_iterations)

    def arguments(size: int, skills: np.ndarray) -> Any:
        # One axis of members, which XLA vectorises twice as well as two.
        matrices, shape = _rows(matrix_counts, skills, size), (len(skills), size, 2)
        probs = jax.tree.map(
            lambda x: np.broadcast_to(_take(x, matrices), (*shape, *members)).reshape(*shape, -1),
            (starts, constraints),
        )
        kinds = _rows(forest.kind_counts, skills, size)
        kinds = jax.tree.map(lambda x: _take(x, kinds), forest.kinds)
        return nodes, (*probs, kinds, *(_take(x, skills) for x in trees[3:])), *stopping

    def run(call: tuple[int, np.ndarray]) -> Estimate:
        watch()
        size, skills = call
        with on_host():
            end = jax.device_get(programs[size](*arguments(size, skills)))
        is_matrix = _rows(matrix_counts, skills, size) != NONE
        return Estimate(*(x[is_matrix] for x in end[:2]), *(x[skills != NONE] for x in end[2:]))

    calls = list(_deal(np.maximum(matrix_counts, forest.kind_counts), trees.count))
    weight = trees.weight.repeat(model.starts if members[0] > 1 else 1, axis=1)
    with on_host():
        nodes = jax.device_put((trees.parent, trees.kind, weight))
        capacity = room_for(trees.count.max() + 1)
        programs = {
            size: _fit_in_turn.lower(capacity, history, *arguments(size, skills)).compile()
            for size, skills in dict(calls).items()
        }
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        ends = [np.concatenate(parts) for parts in zip(*pool.map(run, calls), strict=True)]

    done = np.concatenate([skills[skills != NONE] for _, skills in calls])
    by_matrix, by_skill = (
        np.argsort(x, kind="stable") for x in (done.repeat(matrix_counts[done]), done)
    )
    ordered = *(x[by_matrix] for x in ends[:2]), *(x[by_skill] for x in ends[2:])
    return Estimate(*(x.reshape(*x.shape[:-1], *members) for x in ordered))


def _deal(entries: np.ndarray, nodes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each call's size of tables, and its skills, padded with NONE.

    Skills with many classes get tables of their own size, so that the others do not pay for them.
    """
    sizes = 4 * 8 ** np.ceil(np.log2(entries.clip(min=4) / 4) / 3).astype(int)
    largest_first = np.argsort(-nodes, kind="stable")
    for size in np.unique(sizes)[::-1]:
        skills = largest_first[sizes[largest_first] == size]
        calls = min(len(skills), _MOST_CALLS)
        dealt = np.append(skills, np.full(-len(skills) % calls, NONE)).reshape(-1, calls)
        yield from ((int(size), own) for own in dealt.T)


def _rows(counts: np.ndarray, skills: np.ndarray, size: int) -> np.ndarray:
    """[skills, size] Where their entries are, if each skill has `counts` in turn; then NONE."""
    rows = (np.cumsum(counts) - counts)[skills, None] + np.arange(size)
    return np.where(np.arange(size) < _take(counts, skills)[:, None], rows, NONE)


def _take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    taken = array[rows]
    taken[rows == NONE] = 0
    return taken


@partial(jax.jit, static_argnums=(0, 1))
def _fit_in_turn(
    capacity: int, history: int, nodes: Any, skills: Any, tolerance: Any, max_iterations: Any
) -> Estimate:
    """One skill after another, so that its tree stays in cache for all of its iterations."""

    def fit(scratch: Scratch, skill: Any) -> tuple[Scratch, Estimate]:
        (start, constraints, kinds, first, count), (parent, kind, weight) = skill, nodes
        problem = start, kinds, Tree(parent, kind, weight, first, count), scratch, constraints
        end, scratch = run_em(*problem, tolerance, max_iterations, history)
        return scratch, end

    ones = jnp.ones((capacity, skills[0].shape[-1]))
    return lax.scan(fit, Scratch(ones, ones), skills)[1]
