"""The network of `best`: a perceptron on history features, and a GRU that follows its errors."""

from types import MappingProxyType

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from pktjax.features.attempts import Attempts
from pktjax.models.contract import LOSSES
from pktjax.models.dropout import Dropout, drop
from pktjax.models.kernels.recurrence import GRU, run_recurrence
from pktjax.models.kernels.rows import mean_of_rows, read_rows
from pktjax.models.layers import Layer, linear

_GAINS = (0.3, 0.2, 0.2, 0.2)  # of the shared slopes, and of each situation's own


class BestKT(Layer):
    """It reads `Attempts.summaries`, which its estimator, `Best`, works out for each fold."""

    hidden: int = 64
    penalty: float = 0.3
    loss_per = "answer"
    uses_dropout = True
    training = MappingProxyType(
        {
            "optimizer": "adamw",
            "learning_rate": 3e-3,
            "weight_decay": 0.1,
            "dropout": 0.3,
            "average": 0.995,
            "batch_size": 32,
            "max_epochs": 30,
            "patience": 3,
            "least_gain": 2e-4,
        }
    )

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        """Returns [N] logits, each from its own summaries and the state before it."""
        width, x = self.hidden, attempts.summaries.astype(jnp.float32)

        def dense(name: str, size: int, *parts: jax.Array) -> jax.Array:
            fan_in = sum(part.shape[1] for part in parts)
            kernels = [
                self.uniform(f"{name}_kernel_{number}", part.shape[1], size, fan_in=fan_in)
                for number, part in enumerate(parts)
            ]
            return linear(kernels, self.zeros(f"{name}_bias", size), parts, attempts.count)

        # An item that training never saw keeps a row of zeros, and is told by its features alone.
        item = mean_of_rows(self.zeros("item_table", attempts.sizes.items, width), attempts.items)
        question = drop(nn.silu(dense("question", width, x) + item), dropout, attempts, site=0)
        retry = x[:, :2] > 0  # after a failure, and after a pass
        situation = jnp.column_stack([jnp.ones(len(x), bool), retry, ~retry.any(axis=1)])
        slopes = self.zeros("slopes", x.shape[1], 4)
        # It counts once for each step, so it matters the less, the more answers a step has.
        self.sow(LOSSES, "ridge", self.penalty * jnp.sum(slopes**2) / attempts.count.clip(min=1))
        first = jnp.sum(
            x @ (slopes * np.array(_GAINS, np.float32)) * situation, axis=1
        ) + self.zeros("bias")
        first += question @ self.zeros("first_output", width)

        surprise = (attempts.correct - lax.stop_gradient(nn.sigmoid(first)))[:, None]
        sign = jnp.where(attempts.correct, 1, -1).astype(x.dtype)[:, None]
        inputs = dense("input", 3 * width, question, 2 * surprise * question)
        inputs += surprise * self.normal("surprise", 3 * width)
        inputs += sign * self.uniform("answer", 3 * width, fan_in=4)
        kernel = self.uniform("state_kernel", width, 3 * width, fan_in=width)
        states = run_recurrence(GRU, kernel, self.zeros("state_bias", 3 * width), inputs, attempts)
        state = read_rows(states, attempts.latest_visible)

        hidden = nn.silu(dense("hidden", width, question, state, question * state))
        second = drop(hidden, dropout, attempts, site=1) @ self.zeros("output", width)
        return first + second
