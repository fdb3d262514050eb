"""SAKT (Pandey and Karypis, 2019): self-attentive knowledge tracing.

    q_t = e[skill_t]        y_s = m[skill_s, answer_s] + p[position_s]
    h_t = a transformer layer with query q_t, over the y_s of strictly earlier attempts
    P(attempt t is correct) = sigmoid(w · h_t + b)

A further layer has the same query, and reads the h of those attempts and of `t` itself.
"""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from pktjax.models.blocks import Published, add_and_norm, by_head, dropper, masked_softmax
from pktjax.models.sequence import Sequence


class SAKT(Published):
    """SAKT (Pandey and Karypis, 2019): self-attention over earlier attempts."""

    width: int = 64
    layers: int = 1
    heads: int = 4
    training = Published.training | {"learning_rate": 4e-3}
    grid: ClassVar = {"learning_rate": (1e-3, 4e-3), "dropout": (0.2, 0.5)}

    @nn.compact
    def __call__(self, sequence: Sequence, train: bool) -> jax.Array:
        drop, width = dropper(sequence, sequence.dropout), self.width
        asked = self.embed("skill", sequence.num_items, width, sequence.items)
        past = self.embed("response", 2 * sequence.num_items, width, sequence.responses)
        past += self.embed("position", sequence.window, width, sequence.visible)

        allowed = sequence.attention_mask[:, 1:]
        for _ in range(self.layers):
            queries, keys, values = (
                by_head(nn.Dense(width)(x), self.heads) for x in (asked, past, past)
            )
            scores = queries / keys.shape[-1] ** 0.5 @ keys.mT
            past = add_and_norm(asked, masked_softmax(scores, allowed) @ values, width, drop)
            allowed = allowed & (sequence.visible > 0) | jnp.eye(len(past), dtype=bool)
        return nn.Dense(1)(drop(past))[:, 0]
