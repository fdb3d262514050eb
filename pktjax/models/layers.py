"""The layers that DKT and its descendants share, initialised as PyTorch initialises them."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from pktjax.features.attempts import NONE, Attempts
from pktjax.models.contract import LIVE
from pktjax.models.kernels.products import product, products_in
from pktjax.models.kernels.recurrence import Cell, advance, run_recurrence
from pktjax.models.kernels.rows import map_rows, read_rows, sum_of_rows


class Layer(nn.Module):
    """A Linen module with float32 parameters and products, whatever JAX's defaults are."""

    @nn.nowrap
    def apply(self, *arguments: Any, **options: Any) -> Any:
        with products_in(None):
            return super().apply(*arguments, **options)

    def uniform(self, name: str, *shape: int, fan_in: int) -> jax.Array:
        bound = fan_in**-0.5
        return self.param(name, jax.random.uniform, shape, jnp.float32, -bound, bound)

    def normal(self, name: str, *shape: int) -> jax.Array:
        return self.param(name, jax.random.normal, shape, jnp.float32)

    def zeros(self, name: str, *shape: int) -> jax.Array:
        return self.param(name, nn.initializers.zeros, shape, jnp.float32)

    def is_live(self) -> bool:
        """Whether this call has one attempt, which goes on from the state in `LIVE`."""
        return self.is_mutable_collection(LIVE) and not self.is_initializing()


def linear(
    kernels: Sequence[jax.Array], bias: jax.Array, features: Sequence[jax.Array], count: jax.Array
) -> jax.Array:
    """A linear layer over the first `count` rows of `features`, as if they were concatenated."""
    return map_rows(_sum_of_products, (kernels, bias), features, count, 128)


def _sum_of_products(weights: Any, features: Sequence[jax.Array]) -> jax.Array:
    kernels, bias = weights
    return sum(map(product, features, kernels), start=bias)


class Tracer(Layer):
    """One recurrent layer over `[x_t; features]`, and a linear layer to the items."""

    cell: Cell
    hidden: int

    @nn.compact
    def __call__(self, attempts: Attempts, **features: jax.Array) -> jax.Array:
        """Returns [N] logits. Each reads the state after its latest visible attempt.

        Args:
            features: [N, D] each, describing an attempt after it was made.
        """
        items, gates = attempts.sizes.items, self.cell.gates * self.hidden

        def weight(name: str, *shape: int) -> jax.Array:
            return self.uniform(name, *shape, fan_in=self.hidden)

        # Adding the input's bias to every response would count it once for each skill.
        inputs = sum_of_rows(weight("response_kernel", 2 * items, gates), attempts.responses)
        bias = weight("input_bias", gates)
        if features:
            kernels = [weight(f"{name}_kernel", x.shape[1], gates) for name, x in features.items()]
            inputs += linear(kernels, bias, list(features.values()), attempts.count)
        else:
            inputs += bias
        kernel, bias = weight("state_kernel", self.hidden, gates), weight("state_bias", gates)

        # What a first attempt is predicted from; the papers' code learns it from its padding.
        # With zeros it would be the output bias alone, which Adam barely moves before it stops.
        start = self.zeros("start_state", self.hidden)[None]
        if self.is_live():
            blank = jnp.zeros((1, self.cell.states * self.hidden), start.dtype)
            carried = self.variable(LIVE, "state", lambda: (start, blank))
            state, memory = carried.value
            memory, _ = advance(self.cell, kernel, bias, inputs, memory)
            carried.value = memory[:, : self.hidden], memory
        else:
            outputs = run_recurrence(self.cell, kernel, bias, inputs, attempts)
            state = read_rows(jnp.concatenate([outputs, start]), attempts.latest_visible)
        kernel = sum_of_rows(weight("output_kernel", items, self.hidden), attempts.items)
        bias = sum_of_rows(weight("output_bias", items)[:, None], attempts.items)[:, 0]
        skills = jnp.sum(attempts.items != NONE, axis=1).clip(min=1).astype(state.dtype)
        return jnp.where(attempts.mask, (jnp.sum(state * kernel, axis=1) + bias) / skills, 0)
