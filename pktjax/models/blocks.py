"""What the published networks share: embeddings, layers that skip padding, and a transformer's."""

import itertools
from collections.abc import Callable
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from pktjax.errors import InputError
from pktjax.features.attempts import Attempts
from pktjax.models.dropout import Dropout, drop
from pktjax.models.kernels.recurrence import LSTM, run_recurrence
from pktjax.models.kernels.rows import mean_of_rows, read_rows
from pktjax.models.layers import Layer, linear

Drop = Callable[[jax.Array], jax.Array]


def dropper(attempts: Attempts, dropout: Dropout | None) -> Drop:
    """`drop`, with a new site at each call."""
    sites = itertools.count()
    return lambda x: drop(x, dropout, attempts, next(sites))


class Published(Layer):
    """A network that takes several skills apart, and weighs every answer equally, as pyKT does."""

    needs: ClassVar[tuple[str, ...]] = ("skills",)
    loss_per = "answer"
    uses_dropout = True
    training: ClassVar[dict[str, Any]] = {
        "optimizer": "adamw",
        "weight_decay": 0.01,
        # The loss is a sum, so this damps only small gradients, such as a rare problem's.
        "eps": 0.05,
        "batch_size": 32,
        "average": 0.99,
        "patience": 6,
    }

    @nn.nowrap
    def embed(self, name: str, size: int, width: int, ids: jax.Array) -> jax.Array:
        """[N, width] The mean of a table's rows for [N] or [N, K] ids."""
        return mean_of_rows(self.normal(name, size, width), ids.reshape(len(ids), -1).astype(int))

    @nn.nowrap
    def embed_problems(self, name: str, width: int, attempts: Attempts) -> jax.Array:
        """[N, width] From zero, so a rare problem is much like its skill. An unseen one is zero."""
        return read_rows(self.zeros(name, attempts.sizes.problems, width), attempts.problems)

    @nn.nowrap
    def dense(self, name: str, width: int, x: jax.Array, attempts: Attempts) -> jax.Array:
        """A linear layer over the real rows of packed histories."""
        return linear(
            [self.kernel(name, x.shape[1], width)],
            self.zeros(f"{name}_bias", width),
            [x],
            attempts.count,
        )

    @nn.nowrap
    def kernel(self, name: str, *shape: int) -> jax.Array:
        return self.uniform(f"{name}_kernel", *shape, fan_in=shape[-2])

    @nn.nowrap
    def lstm(self, name: str, width: int, x: jax.Array, attempts: Attempts) -> jax.Array:
        """[N, width] Row `n` reads its history's rows of `x` up to and including `n`."""
        inputs = self.dense(f"{name}_input", 4 * width, x, attempts)
        kernel = self.kernel(f"{name}_state", width, 4 * width)
        return run_recurrence(LSTM, kernel, jnp.zeros_like(kernel[0]), inputs, attempts)

    @nn.nowrap
    def before(self, name: str, states: jax.Array, attempts: Attempts) -> jax.Array:
        """The state after each row's latest strictly earlier attempt, or a learned one."""
        start = self.zeros(f"{name}_start", 1, states.shape[1])
        return read_rows(jnp.concatenate([states, start]), attempts.latest_visible)


def by_head(x: jax.Array, heads: int) -> jax.Array:
    """[T, D] to [heads, T, D / heads]."""
    if x.shape[1] % heads:
        raise InputError(f"{heads} heads cannot share a width of {x.shape[1]}.")
    return x.reshape(len(x), heads, -1).swapaxes(0, 1)


def masked_softmax(scores: jax.Array, allowed: jax.Array) -> jax.Array:
    """Over the last axis. A row that allows nothing gets zeros."""
    scores = jnp.where(allowed, scores, -1e30)
    top = jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)).clip(min=-1e29)
    weights = jnp.exp(scores - top)
    return weights / (weights.sum(axis=-1, keepdims=True) + ~allowed.any(axis=-1, keepdims=True))


def add_and_norm(x: jax.Array, read: jax.Array, inner: int, drop: Drop) -> jax.Array:
    """A transformer layer after its attention. With an `inner` width of 0 it has no MLP.

    Args:
        x: [T, D] the layer's input.
        read: [heads, T, D / heads] what each head read.
    """
    width = x.shape[1]
    x = nn.LayerNorm(1e-5)(x + drop(nn.Dense(width)(read.swapaxes(0, 1).reshape(x.shape))))
    if not inner:
        return x
    hidden = drop(nn.relu(nn.Dense(inner)(x)))
    return nn.LayerNorm(1e-5)(x + drop(nn.Dense(width)(hidden)))
