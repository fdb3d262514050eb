"""Pure metrics, for use on the device."""

import chex
import jax
import jax.numpy as jnp


def auc(scores: jax.Array, correct: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """The area under the ROC curve, with tied scores counted as half.

    Args:
        scores: [N] logits or probabilities.
        correct: [N] bool.
        mask: [N] bool, true for the entries to count; by default, all.

    Returns:
        [] float32. NaN if only one class is counted, or if a counted score is NaN.
    """
    mask = jnp.ones(len(scores), bool) if mask is None else mask
    chex.assert_shape([scores, correct, mask], (len(scores),))
    right, wrong = mask & (correct != 0), mask & (correct == 0)
    keys = _ordered_integers(scores)
    wrong_keys = jnp.sort(jnp.where(wrong, keys, jnp.iinfo(keys.dtype).max), stable=False)
    below, up_to = (
        jnp.searchsorted(wrong_keys, keys, side).astype(jnp.float32) for side in ("left", "right")
    )
    beaten = (below + up_to) / (2 * wrong.sum(dtype=jnp.float32))
    return jnp.where(jnp.any(mask & jnp.isnan(scores)), jnp.nan, jnp.mean(beaten, where=right))


def _ordered_integers(scores: jax.Array) -> jax.Array:
    """They compare as the scores do, and a CPU sorts them six times as fast."""
    floats = jnp.asarray(scores, jnp.result_type(scores, jnp.float32))
    bits = floats.view(f"int{8 * floats.itemsize}")
    return jnp.where(bits < 0, jnp.iinfo(bits.dtype).min - bits, bits)  # so -0.0 is 0
