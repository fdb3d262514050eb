"""One student on one skill (Corbett and Anderson, 1995), with known parameters.

The state is the log-odds of mastery. A probability would round to 1 after a run of right answers,
and no number of wrong ones could then move it. `T` is the number of answers.
"""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from pktjax.errors import InputError
from pktjax.features.attempts import Array

_LOG_OF_ZERO = -1e30  # finite, so that certainty meets contrary evidence without a NaN


class BKTParams(NamedTuple):
    """Each is [], or [T] to differ between answers. A `learn` or `forget` of 0 has no gradient."""

    prior: Array  # P(known before the first answer)
    learn: Array  # P(unknown becomes known after an answer)
    guess: Array  # P(right | unknown)
    slip: Array  # P(wrong | known)
    forget: Array = 0.0  # P(known becomes unknown after an answer)


class Forward(NamedTuple):
    """Only `p_correct` and what is called `before` may be scored against an answer."""

    p_correct: jax.Array  # [T] entry t depends only on answers before t
    log_odds_before: jax.Array  # [T] likewise
    log_odds_after: jax.Array  # [T] after answer t, and the learning that follows it
    log_likelihood: jax.Array  # []

    @property
    def mastery_before(self) -> jax.Array:
        return jax.nn.sigmoid(self.log_odds_before)

    @property
    def mastery_after(self) -> jax.Array:
        return jax.nn.sigmoid(self.log_odds_after)


def initial_log_odds(params: BKTParams) -> jax.Array:
    """The log-odds of mastery before any answer, in the shape of `params.prior`."""
    return _log(params.prior) - _log(1 - params.prior)


def chance_correct(params: BKTParams, log_odds: Array) -> jax.Array:
    """P(the next answer is right), given the log-odds of mastery. The arguments broadcast."""
    return _mix(log_odds, params.guess, 1 - params.slip)


def update(params: BKTParams, log_odds: Array, correct: Array) -> jax.Array:
    """The log-odds of mastery after one more answer and its learning. The arguments broadcast.

    It has read `correct`, so it may predict only later answers.

    Example:
        >>> params = pktjax.bkt.BKTParams(prior=0.3, learn=0.2, guess=0.2, slip=0.1)
        >>> log_odds = pktjax.bkt.update(params, pktjax.bkt.initial_log_odds(params), False)
        >>> print(f"{pktjax.bkt.chance_correct(params, log_odds):.2f}")
        0.37
    """
    return transition(params, log_odds + log_likelihood_ratio(params, correct))


def log_likelihood_ratio(params: BKTParams, correct: Array) -> jax.Array:
    """What an answer adds to the log-odds of mastery."""
    if_unknown, if_known = _emissions(params, correct)
    return _log(if_known) - _log(if_unknown)


def transition(params: BKTParams, log_odds: Array) -> jax.Array:
    """One opportunity to learn, or to forget."""
    return _carry(log_odds, *_log_transitions(params))


def forward(
    params: BKTParams, correct: Array, mask: Array | None = None, first: Array | None = None
) -> Forward:
    """The forward algorithm.

    Args:
        correct: [T] 0 or 1, answers in time order. Others are refused, or give NaN under `jit`.
        mask: [T] bool, true for real answers. Padding may be anywhere, and changes nothing.
        first: [T] bool, true where a new history starts, so that many can lie end to end.

    Returns:
        [T] predictions, of which entry t depends only on its own history's answers before t.

    Example:
        >>> params = pktjax.bkt.BKTParams(prior=0.3, learn=0.2, guess=0.2, slip=0.1)
        >>> print(pktjax.bkt.forward(params, jnp.array([0, 1, 1])).p_correct.round(1))
        [0.4 0.4 0.7]
    """
    params, correct, mask = _per_answer(params, correct, mask)
    first = jnp.zeros_like(mask) if first is None else jnp.asarray(first, bool)
    initial = initial_log_odds(params)

    def step(log_odds: jax.Array, answer: Any) -> tuple[jax.Array, jax.Array]:
        is_real, is_first, prior, evidence, transitions = answer
        before = jnp.where(is_first, prior, log_odds)
        after = jnp.where(is_real, _carry(before + evidence, *transitions), before)
        return after, after

    answers = mask, first, initial, log_likelihood_ratio(params, correct), _log_transitions(params)
    start = initial[:1].sum()  # also for no answers at all
    _, after = lax.scan(step, start, answers)
    before = jnp.where(first, initial, jnp.append(start, after)[:-1])
    observed = _log(_mix(before, *_emissions(params, correct)))
    return Forward(chance_correct(params, before), before, after, observed.sum(where=mask))


def smooth(params: BKTParams, correct: Array, mask: Array | None = None) -> jax.Array:
    """[T] P(known at answer t | every answer). It reads the future, so it is no prediction."""
    params, correct, mask = _per_answer(params, correct, mask)

    def step(from_later: jax.Array, answer: Any) -> tuple[jax.Array, jax.Array]:
        is_real, evidence, (stay, learn, forget, keep) = answer
        from_here = evidence + _carry(from_later, stay, forget, learn, keep)
        from_here = jnp.where(is_real, from_here, from_later)
        return from_here, from_here

    answers = mask, log_likelihood_ratio(params, correct), _log_transitions(params)
    _, from_here = lax.scan(step, jnp.zeros((), params.prior.dtype), answers, reverse=True)
    return jax.nn.sigmoid(forward(params, correct, mask).log_odds_before + from_here)


def sample(key: jax.Array, params: BKTParams, length: int) -> tuple[jax.Array, jax.Array]:
    """Simulates a student: [T] bool answers, and [T] bool mastery at each."""
    params, _, _ = _per_answer(params, jnp.zeros(length, bool), None)
    for_start, for_transitions, for_answers = jax.random.uniform(
        key, (3, length), params.prior.dtype
    )

    def step(known: jax.Array, answer: Any) -> tuple[jax.Array, jax.Array]:
        draw, learn, forget = answer
        return draw < jnp.where(known, 1 - forget, learn), known

    start = (for_start < params.prior)[:1].any()
    _, known = lax.scan(step, start, (for_transitions, params.learn, params.forget))
    return for_answers < jnp.where(known, 1 - params.slip, params.guess), known


def check_answers(correct: Array, mask: Array | None = None) -> tuple[jax.Array, jax.Array]:
    """The answers, with padding as 0, and the mask. Refuses what is neither 0 nor 1, if it can.

    Traced values cannot be seen, so callers also add `nan_unless_binary` to their results.
    """
    mask = np.ones(np.shape(correct), bool) if mask is None else mask
    if np.shape(mask) != np.shape(correct):
        raise InputError(f"The mask has shape {np.shape(mask)}, the answers {np.shape(correct)}.")
    if not any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((correct, mask))):
        real = np.asarray(correct)[np.asarray(mask, bool)]
        if len(bad := real[(real != 0) & (real != 1)]):
            raise InputError(f"An answer must be 0 or 1, not {bad[0]}. Give padding a false mask.")
    mask = jnp.asarray(mask, bool)
    return jnp.where(mask, jnp.asarray(correct), False), mask


def nan_unless_binary(correct: jax.Array) -> jax.Array:
    return jnp.where((correct == 0) | (correct == 1), 0.0, jnp.nan)


def _per_answer(
    params: BKTParams, correct: Array, mask: Array | None
) -> tuple[BKTParams, jax.Array, jax.Array]:
    correct, mask = check_answers(correct, mask)
    chex.assert_rank(correct, 1)
    dtype = jnp.result_type(float, *params)
    spread = (jnp.broadcast_to(jnp.asarray(x, dtype), correct.shape) for x in params)
    return BKTParams(*spread), correct, mask


def _emissions(params: BKTParams, correct: Array) -> tuple[jax.Array, jax.Array]:
    """P(this answer), if the skill is unknown and if it is known."""
    correct, _ = check_answers(correct)
    invalid = nan_unless_binary(correct)
    return (
        jnp.where(correct, params.guess, 1 - params.guess) + invalid,
        jnp.where(correct, 1 - params.slip, params.slip) + invalid,
    )


def _log_transitions(params: BKTParams) -> tuple[jax.Array, ...]:
    # In logarithms, the derivative at exactly 0 is lost. None is better than half of it.
    learn, forget = (jnp.where(x == 0, 0, x) for x in (params.learn, params.forget))
    return tuple(map(_log, (1 - learn, learn, forget, 1 - forget)))


def _carry(log_odds: Array, stay: Array, rise: Array, fall: Array, keep: Array) -> jax.Array:
    """Log-odds through a 2 x 2 matrix, given as the logarithms of its rows."""
    return jnp.logaddexp(rise, log_odds + keep) - jnp.logaddexp(stay, log_odds + fall)


def _mix(log_odds: Array, if_unknown: Array, if_known: Array) -> jax.Array:
    return jax.nn.sigmoid(-log_odds) * if_unknown + jax.nn.sigmoid(log_odds) * if_known


def _log(probability: Array) -> jax.Array:
    return jnp.where(
        probability == 0, _LOG_OF_ZERO, jnp.log(jnp.where(probability == 0, 1.0, probability))
    )
