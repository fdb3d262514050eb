"""Three ways to take in a failed answer that was followed by steps, such as scaffold questions."""

from typing import Literal, get_args

import jax
import jax.numpy as jnp

from pktjax.bkt.inference import BKTParams, chance_correct, log_likelihood_ratio, transition
from pktjax.errors import check_choice
from pktjax.features.attempts import Array

Condition = Literal["terminal", "sequential", "length_normalized"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)


def step_evidence(
    params: BKTParams,
    right: Array,
    wrong: Array,
    *,
    condition: Condition,
    count_failure: bool = False,
) -> jax.Array:
    """What an episode adds to the log-odds of mastery. All arguments broadcast.

    No learning happens between steps, so their order cannot matter, and counts describe them.

    Args:
        right, wrong: How many steps were answered each way.
        condition: "terminal" takes the failure alone, "sequential" the sum of the steps'
            log-likelihood ratios, and "length_normalized" their mean.
        count_failure: The step conditions take the failure as well.
    """
    check_choice("The condition", condition, CONDITIONS)
    success, failure = (log_likelihood_ratio(params, answer) for answer in (True, False))
    right, wrong = (jnp.asarray(x, failure.dtype) for x in (right, wrong))
    steps = right + wrong
    if condition == "terminal":
        return failure * jnp.ones_like(steps)
    if condition == "length_normalized":
        # Shares first, so that episodes with equal shares get equal evidence to the last bit.
        right, wrong = right / jnp.maximum(steps, 1), wrong / jnp.maximum(steps, 1)
    return right * success + (wrong + count_failure) * failure


def predict_after_steps(
    params: BKTParams,
    log_odds: Array,
    right: Array,
    wrong: Array,
    *,
    condition: Condition,
    count_failure: bool = False,
) -> jax.Array:
    """P(the next answer is right), from the log-odds before an episode, with one transition.

    The other arguments are as in `step_evidence`. All broadcast, and no entry reads another.
    """
    evidence = step_evidence(params, right, wrong, condition=condition, count_failure=count_failure)
    return chance_correct(params, transition(params, log_odds + evidence))
