"""AKT (Ghosh, Heffernan and Lan, 2020): context-aware attentive knowledge tracing.

    x_t = c[skill] + μ[problem] d[skill]
    y_t = c[skill] + g[answer] + μ[problem] (d[skill] + f[answer])
    ŷ = `layers` transformer layers over y
    h = x; then `layers` times: a layer over h, and one that reads ŷ of strictly earlier attempts
    P(attempt t is correct) = sigmoid(MLP([h_t; x_t]))        loss += penalty μ[problem]²

Each head's attention decays with a distance that depends on what came between:

    score(t, s) = k_t · k_s / √width of a head
    distance(t, s) = √((t - s) Σ_{u > s} softmax(score(t, ·))_u)
    weight(t, s) = softmax(score(t, s) exp(-softplus(θ) distance(t, s)))
"""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from pktjax.models.blocks import Published, add_and_norm, by_head, dropper, masked_softmax
from pktjax.models.sequence import Sequence


class AKT(Published):
    """AKT (Ghosh et al., 2020): attention that fades with distance."""

    width: int = 64
    layers: int = 1
    heads: int = 4
    inner: int = 64  # the width of every MLP
    penalty: float = 0.05
    needs = ("skills", "problems")
    training = Published.training | {"learning_rate": 4e-3, "dropout": 0.3}
    training |= {"eps": 0.3, "weight_decay": 0.1}
    grid: ClassVar = {"learning_rate": (2e-3, 4e-3), "dropout": (0.1, 0.3)}

    @nn.compact
    def __call__(self, sequence: Sequence, train: bool) -> jax.Array:
        drop, width = dropper(sequence, sequence.dropout), self.width
        skill, variation = (
            self.embed(name, sequence.num_items, width, sequence.items)
            for name in ("skill", "variation")
        )
        answer, answer_variation = (
            self.embed(name, 2, width, sequence.correct) for name in ("answer", "answer_variation")
        )
        difficulty = self.embed_problems("difficulty", 1, sequence)
        self.sow("losses", "difficulty", self.penalty * difficulty[:, 0] ** 2)
        x = question = skill + difficulty * variation
        y = skill + answer + difficulty * (variation + answer_variation)

        earlier = sequence.attention_mask[:, 1:]
        up_to_now = earlier | jnp.eye(len(x), dtype=bool)
        age = (sequence.visible[:, None] - jnp.arange(len(x))).clip(min=0)
        decays = iter(nn.softplus(self.normal("decay", 3 * self.layers, self.heads, 1, 1)))

        def layer(x: jax.Array, y: jax.Array, allowed: jax.Array, inner: int) -> jax.Array:
            keys, values = (by_head(nn.Dense(width)(z), self.heads) for z in (x, y))
            weights = _monotonic_attention(keys, next(decays), age, allowed)
            return add_and_norm(x, weights @ values, inner, drop)

        for _ in range(self.layers):
            y = layer(y, y, up_to_now, self.inner)
        for _ in range(self.layers):
            x = layer(x, x, up_to_now, 0)
            x = layer(x, y, earlier, self.inner)
        x = jnp.concatenate([x, question], axis=1)
        for _ in range(2):
            x = drop(nn.relu(nn.Dense(self.inner)(x)))
        return nn.Dense(1)(x)[:, 0]


def _monotonic_attention(
    keys: jax.Array, decay: jax.Array, age: jax.Array, allowed: jax.Array
) -> jax.Array:
    """[heads, T, T] weights. The queries are the keys."""
    scores = keys / keys.shape[-1] ** 0.5 @ keys.mT
    plain = masked_softmax(lax.stop_gradient(scores), allowed)
    later = plain @ jnp.tri(len(age), k=-1, dtype=plain.dtype)  # faster than a cumulative sum
    return masked_softmax(scores * jnp.exp(-decay * jnp.sqrt(later * age)).clip(min=1e-5), allowed)
