"""Baum-Welch for one skill, on a tree of answers in which histories share their prefixes.

A pair of parameters gives a 2 x 2 matrix: `probs[r] = (P(yes | unknown), P(no | known))`. That is
(guess, slip) for an emission, (learn, forget) for a transition, and (prior, 0) for the transition
from a dummy unknown state before the first answer. Classes of items or students add matrices.

Axes: `N` nodes, `K` kinds of node, `R` matrices, and `*M` members: fits that share the tree.
They are last so that one visit to a node serves them all, in vector instructions.

Each loop of the E-step writes an array once, and never reads it afterwards. Otherwise XLA copies
the whole array at every node.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.scipy.special import xlog1py, xlogy

from pktjax.features.attempts import Array


class Kinds(NamedTuple):
    """[K] each. What happens at a node: a transition by one matrix, then an emission by another."""

    transition: Array
    emission: Array
    correct: Array


class Tree(NamedTuple):
    """`count` steps from step `first`, each after its parent. Node 0 is the root.

    A step is one node, which is what a CPU is fastest at, or `lanes` nodes that are independent.
    """

    parent: Array  # [steps] or [steps, lanes]; the node of step `first + i` is `i + 1`, or those
    kind: Array  # likewise
    weight: Array  # [steps, *M] or [steps, lanes, *M], the training histories through each node
    first: Array
    count: Array


class Scratch(NamedTuple):
    """[N, *M] each, with ones in row 0. It is passed along so that it is filled only once."""

    unknown: jax.Array  # P(unknown | the answers down to this node)
    slope: jax.Array  # the derivative of later answers' log-likelihood with respect to that


class _Visit(NamedTuple):
    node: Array
    parent: Array
    kind: Array
    matrix: list[jax.Array]  # P(next state and this answer | state), row by row
    before: jax.Array  # the parent's `unknown`
    joint: jax.Array  # P(unknown and this answer | earlier answers)
    total: jax.Array  # P(this answer | earlier answers)


def e_step(
    probs: jax.Array, kinds: Kinds, tree: Tree, scratch: Scratch
) -> tuple[jax.Array, jax.Array, Scratch]:
    """Returns the [*M] log-likelihood, and [R, state, outcome, *M] expected counts."""
    tables = _tables(probs)
    emissions = tables[kinds.emission, :, kinds.correct]
    matrices = tables[kinds.transition] * emissions[:, None]  # [K, from, to, *M]
    entries = [matrices[:, before, after] for before in (0, 1) for after in (0, 1)]
    lanes = tree.parent.shape[1:]

    def visit(unknown: jax.Array, step: jax.Array) -> _Visit:
        parent, kind = _read(tree.parent, tree.first + step), _read(tree.kind, tree.first + step)
        node = 1 + (step * lanes[0] + jnp.arange(lanes[0]) if lanes else step)
        stay, rise, fall, keep = matrix = [_read(x, kind) for x in entries]
        before = _read(unknown, parent)
        joint = before * stay + (1 - before) * fall
        total = joint + before * rise + (1 - before) * keep
        return _Visit(node, parent, kind, matrix, before, joint, total)

    def forward(step: jax.Array, scratch: Scratch) -> Scratch:
        at = visit(scratch.unknown, step)
        return Scratch(
            _write(scratch.unknown, at.node, at.joint / at.total),
            _write(scratch.slope, at.node, jnp.zeros_like(at.total)),
        )

    unknown, slope = _loop(tree, forward, scratch)

    def weight_at(step: jax.Array) -> jax.Array:
        return _read(tree.weight, tree.first + step).astype(probs.dtype)

    def revisit(slope: jax.Array, step: jax.Array) -> tuple[_Visit, tuple[Array, Array]]:
        """Also the derivatives by the node's two joint probabilities."""
        at, weight = visit(unknown, step), weight_at(step)
        own, after, inverse = _read(slope, at.node), _read(unknown, at.node), 1 / at.total
        return at, ((weight + own * (1 - after)) * inverse, (weight - own * after) * inverse)

    def backward(done: jax.Array, slope: jax.Array) -> jax.Array:
        at, (if_unknown, if_known) = revisit(slope, tree.count - 1 - done)
        stay, rise, fall, keep = at.matrix
        return _add(slope, at.parent, if_unknown * (stay - fall) + if_known * (rise - keep))

    slope = _loop(tree, backward, slope)

    def add_likelihood(step: jax.Array, so_far: jax.Array) -> jax.Array:
        at = visit(unknown, step)
        return _sum_into(so_far, at.kind, weight_at(step) * _log(at.total))

    def add_gradient(state: int, step: jax.Array, so_far: list[jax.Array]) -> list[jax.Array]:
        """By the two entries of a matrix that lead to `state`."""
        at, ends = revisit(slope, step)
        shares = at.before, 1 - at.before
        return [_sum_into(x, at.kind, y * ends[state]) for x, y in zip(so_far, shares, strict=True)]

    # One loop for all five sums is more than jax 0.12 will make a single kernel of.
    zeros = jnp.zeros_like(entries[0])
    log_likelihoods = _loop(tree, add_likelihood, zeros)
    columns = [jnp.stack(_loop(tree, partial(add_gradient, x), [zeros] * 2), 1) for x in (0, 1)]
    transitions = matrices * jnp.stack(columns, axis=2)
    counts = jnp.zeros_like(tables).at[kinds.transition].add(transitions)
    counts = counts.at[kinds.emission, :, kinds.correct].add(transitions.sum(axis=1))
    return log_likelihoods.sum(axis=0), counts, Scratch(unknown, slope)


class Constraints(NamedTuple):
    """Each broadcasts to [R, 2, *M]. Equal bounds fix a probability."""

    low: Array
    high: Array
    toward: Array = 0.0  # the rate of hits among the pseudo-counts
    pseudo_counts: Array = 0.0


class Estimate(NamedTuple):
    """EM's state, and in the end its result. All of it describes `probs`."""

    probs: Array  # [R, 2, *M]
    counts: Array  # [R, state, outcome, *M]
    log_likelihood: Array  # [*M]
    objective: Array  # [*M] with the pseudo-counts' log-prior
    iterations: Array  # [*M] M-steps taken
    converged: Array  # [*M] bool
    history: Array  # [H, *M] the objective after 0, 1, ... iterations; NaN after the last


def m_step(counts: Array, current: Array, constraints: Constraints) -> jax.Array:
    """[R, 2, *M] probabilities. One that no count bears on stays as it is."""
    hits = jnp.stack([counts[:, 0, 1], counts[:, 1, 0]], 1).clip(min=0)
    trials = counts.clip(min=0).sum(axis=2) + constraints.pseudo_counts
    hits += constraints.pseudo_counts * constraints.toward
    low, high = (jnp.broadcast_to(x, hits.shape) for x in constraints[:2])
    probs = _ratio(hits, trials, current).clip(low, high)

    # A pair that sums past 1 would let a wrong answer raise mastery. The objective is concave, so
    # its maximum then has them sum to 1, where the two states share their counts.
    shared = _ratio(hits[:, 0] + trials[:, 1] - hits[:, 1], trials.sum(axis=1), current[:, 0])
    shared = shared.clip(1 - high[:, 1], 1 - low[:, 1]).clip(low[:, 0], high[:, 0])
    level = jnp.stack([shared, 1 - shared], 1).clip(low, high)
    return jnp.where(probs.sum(axis=1, keepdims=True) > 1, level, probs)


def run_em(
    start: jax.Array,
    kinds: Kinds,
    tree: Tree,
    scratch: Scratch,
    constraints: Constraints,
    tolerance: Array,
    max_iterations: Array,
    history: int = 0,
) -> tuple[Estimate, Scratch]:
    """Iterates until every member's objective changes by less than `tolerance`.

    A member that has converged stays as it is, so it equals a fit of its own.
    """
    members, dtype = start.shape[2:], start.dtype
    toward, pseudo_counts = constraints[2:]

    def iterate(state: tuple[jax.Array, Estimate, Scratch]) -> tuple[jax.Array, Estimate, Scratch]:
        number, old, scratch = state
        probs = m_step(
            old.counts,
            old.probs,
            constraints._replace(pseudo_counts=jnp.where(number > 0, pseudo_counts, 0)),
        )
        log_likelihood, counts, scratch = e_step(probs, kinds, tree, scratch)
        log_prior = xlogy(pseudo_counts * toward, probs) + xlog1py(
            pseudo_counts * (1 - toward), -probs
        )
        objective = log_likelihood + log_prior.sum(axis=(0, 1))
        # Float32 cannot resolve a small absolute change in a large sum.
        least = jnp.maximum(tolerance, 2 * jnp.finfo(dtype).eps * jnp.abs(objective))
        converged = (jnp.abs(objective - old.objective) < least) & (tolerance > 0)
        written = old.history.at[number].set(objective, mode="drop") if history else old.history
        new = Estimate(probs, counts, log_likelihood, objective, number, converged, written)
        kept = jax.tree.map(lambda x, y: jnp.where(old.converged, x, y), old, new)
        return number + 1, kept, scratch

    # With no counts, the first M-step only moves the start inside its bounds.
    nothing = Estimate(
        probs=start,
        counts=jnp.zeros((len(start), 2, 2, *members), dtype),
        log_likelihood=jnp.zeros(members, dtype),
        objective=jnp.full(members, -jnp.inf, dtype),
        iterations=jnp.zeros(members, jnp.int32),
        converged=jnp.zeros(members, bool),
        history=jnp.full((history, *members), jnp.nan, dtype),
    )
    _, result, scratch = lax.while_loop(
        lambda state: (state[0] <= max_iterations) & ~state[1].converged.all(),
        iterate,
        (jnp.int32(0), nothing, scratch),
    )
    return result, scratch


def _ratio(hits: jax.Array, trials: jax.Array, otherwise: Array) -> jax.Array:
    return jnp.where(trials > 0, hits / jnp.where(trials > 0, trials, 1), otherwise)


def _tables(probs: jax.Array) -> jax.Array:
    """[R, state, outcome, *M]. Nothing is quite impossible, so no run of answers can underflow."""
    limits = jnp.finfo(probs.dtype)
    yes, no = probs[:, 0].clip(min=limits.eps), probs[:, 1].clip(min=limits.tiny**0.5)
    return jnp.stack([jnp.stack([1 - yes, yes], 1), jnp.stack([no, 1 - no], 1)], 1)


def _loop(tree: Tree, body: Callable[[jax.Array, Any], Any], state: Any) -> Any:
    def run(state: Any) -> Any:
        return lax.fori_loop(0, tree.count, body, state)

    if tree.parent.ndim > 1:
        return run(state)
    # Has XLA compile the whole loop as one CPU kernel, instead of launching several at each node.
    # XLA aborts if `body` reads an array to no effect, as an index into a single row would be.
    return set_xla_metadata(jax.jit(run)(state), xla_cpu_small_call="true", inlineable="false")


def _read(array: Array, rows: Array) -> jax.Array:
    if jnp.ndim(rows):
        return array[rows]
    return lax.dynamic_index_in_dim(array, rows, keepdims=False, allow_negative_indices=False)


def _write(array: jax.Array, rows: Array, values: jax.Array) -> jax.Array:
    if jnp.ndim(rows):
        return array.at[rows].set(values)
    return lax.dynamic_update_index_in_dim(array, values, rows, 0, allow_negative_indices=False)


def _add(array: jax.Array, rows: Array, values: jax.Array) -> jax.Array:
    if jnp.ndim(rows):
        return array.at[rows].add(values)
    return _write(array, rows, _read(array, rows) + values)


def _sum_into(array: jax.Array, rows: Array, values: jax.Array) -> jax.Array:
    """`_add` for few rows. A scatter would round at every lane, and on a GPU in any order."""
    if not jnp.ndim(rows):
        return _add(array, rows, values)
    chosen = jax.nn.one_hot(rows, len(array), dtype=array.dtype)
    return array + jnp.tensordot(chosen, values, (0, 0), precision="highest")


@jax.custom_jvp
def _log(x: jax.Array) -> jax.Array:
    """For positive x. XLA's float64 logarithm is not vectorised, and would add half to a pass."""
    if x.dtype != jnp.float64:
        return jnp.log(x)
    bits = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - np.sqrt(0.5).view(np.int64)) >> 52
    mantissa = lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64)
    z = (mantissa - 1) / (mantissa + 1)  # log(mantissa) = 2 atanh(z), and |z| < 0.172
    series = jnp.zeros_like(z)
    for power in range(19, 0, -2):
        series = series * (z * z) + 2 / power
    return exponent.astype(jnp.int32) * np.log(2) + z * series


_log.defjvps(lambda tangent, _, x: tangent / x)
