"""DKT+ (Yeung and Yeung, 2018): DKT whose predictions are kept consistent and smooth.

h_t = LSTM(e[skill, answer])        y_t = sigmoid(V h_t + c), for every skill
P(attempt t is correct) = y_s[skill_t], where s is the latest strictly earlier attempt
loss += reconstruction cross-entropy(y_t[skill_t], answer_t)
        + waviness_l1 mean |y_t - y_{t-1}| + waviness_l2 mean (y_t - y_{t-1})²
"""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from pktjax.features.attempts import Attempts
from pktjax.models.blocks import Published
from pktjax.models.dropout import Dropout, drop
from pktjax.models.kernels.rows import map_rows, mean_of_rows


class DKTPlus(Published):
    """DKT+ (Yeung and Yeung, 2018): DKT that is kept consistent and smooth."""

    hidden: int = 128
    reconstruction: float = 0.01
    waviness_l1: float = 0.003
    waviness_l2: float = 3.0
    splits_batches = True
    training = Published.training | {"learning_rate": 4e-3}
    grid: ClassVar = {"learning_rate": (1e-3, 4e-3), "dropout": (0.2, 0.5)}

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        items = attempts.sizes.items
        x = self.embed("response", 2 * items, self.hidden, attempts.responses)
        states = self.lstm("lstm", self.hidden, x, attempts)
        output = self.uniform("output", items, self.hidden + 1, fan_in=self.hidden)  # then a bias
        own = mean_of_rows(output, attempts.items)

        def logits(states: jax.Array) -> jax.Array:
            return jnp.sum(states * own[:, :-1], axis=1) + own[:, -1]

        states = drop(states, dropout, attempts, 0)
        if dropout is not None:
            pairs = states, jnp.roll(states, 1, axis=0)
            l1, l2 = map_rows(_waviness, output, pairs, attempts.count, 128)
            waviness = (self.waviness_l1 * l1 + self.waviness_l2 * l2) * (attempts.position > 0)
            missed = optax.sigmoid_binary_cross_entropy(logits(states), attempts.correct)
            self.sow("losses", "consistency", self.reconstruction * missed + waviness)
        return logits(self.before("lstm", states, attempts))


def _waviness(output: jax.Array, pairs: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
    now, before = (nn.sigmoid(x @ output[:, :-1].T + output[:, -1]) for x in pairs)
    return jnp.abs(now - before).mean(axis=1), jnp.square(now - before).mean(axis=1)
