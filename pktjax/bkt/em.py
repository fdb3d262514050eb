"""Baum-Welch for one skill: the one engine behind every BKT fit. Axes are as in `expectation`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import xlog1py, xlogy

from pktjax.bkt.expectation import Kinds, Scratch, Tree, e_step
from pktjax.features.attempts import Array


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

    # With no counts, the first M-step only transitions the start inside its bounds.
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
