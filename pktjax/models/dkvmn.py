"""DKVMN (Zhang, Shi, King and Yeung, 2017): a dynamic key-value memory network.

    k_t = a[skill]        v_t = b[skill, answer]        w_t = softmax(K k_t), over the slots
    M_t = M_{t-1} ⊙ (1 - w_t ⊗ sigmoid(E v_t)) + w_t ⊗ tanh(A v_t)
    P(attempt t is correct) = sigmoid(u · tanh(F [w_t M_s; k_t]))

`s` is the latest strictly earlier attempt, and the first `M` is learned.
"""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from pktjax.models.blocks import Published
from pktjax.models.sequence import Sequence


class DKVMN(Published):
    """DKVMN (Zhang et al., 2017): a dynamic key-value memory."""

    width: int = 64
    slots: int = 32
    training = Published.training | {"learning_rate": 4e-3}
    grid: ClassVar = {"learning_rate": (1e-3, 4e-3), "dropout": (0.2, 0.5)}

    @nn.compact
    def __call__(self, sequence: Sequence, train: bool) -> jax.Array:
        key = self.embed("skill", sequence.num_items, self.width, sequence.items)
        value = self.embed("response", 2 * sequence.num_items, self.width, sequence.responses)
        weights = nn.softmax(nn.Dense(self.slots, use_bias=False, name="keys")(key))
        erase = nn.sigmoid(nn.Dense(self.width, name="erase")(value))
        add = jnp.tanh(nn.Dense(self.width, name="add")(value))

        def write(memories: Any, attempt: Any) -> tuple[Any, jax.Array]:
            weights, erase, add, is_tied = attempt
            latest, before_tie = memories
            before_tie = jnp.where(is_tied, before_tie, latest)
            latest += weights[:, None] * (add - erase * latest)
            return (latest, before_tie), jnp.sum(weights[:, None] * before_tie, axis=0)

        start = self.uniform("memory", self.slots, self.width, fan_in=self.width)
        attempts = weights, erase, add, sequence.visible < jnp.arange(len(key))
        read = jax.lax.scan(jax.checkpoint(write, prevent_cse=False), (start, start), attempts)[1]
        summary = jnp.tanh(nn.Dense(self.width, name="summary")(jnp.hstack([read, key])))
        return nn.Dense(1, name="output")(sequence.drop(summary, 0))[:, 0]
