"""ReKT (Shen et al., 2024): a state for each problem, for each skill, and for everything.

    e_t = q[problem] + c[skill] + μ[problem] v[skill]        x_t = e_t + r[answer]

Each of the three states was last updated by some attempt s, or is a learned start:

    forget    R_t = Z_s ⊙ sigmoid(W1 [Z_s; I[t - s]] + b1)
    update    Z_t = R_t + tanh(W2 [R_t; x_t] + b2)
    P(attempt t is correct) = sigmoid(MLP([the three R_t; e_t]))

A prediction takes each s from the strictly earlier attempts.
"""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from pktjax.models.blocks import Published, by_head, dropper
from pktjax.models.kernels.rows import read_rows
from pktjax.models.sequence import Sequence


class _Gate(NamedTuple):
    """[..., D] each."""

    given: jax.Array  # the part of the gate's sum that no state bears on
    kept: jax.Array  # dropout's multipliers for the state


class ReKT(Published):
    """ReKT (Shen et al., 2024): a state for each problem, each skill and the whole."""

    hidden: int = 64
    is_recurrent = True
    needs = ("skills", "problems")
    training = Published.training | {"learning_rate": 4e-3, "dropout": 0.3}
    grid: ClassVar = {"learning_rate": (1e-3, 4e-3), "dropout": (0.3, 0.5)}

    @nn.compact
    def __call__(self, sequence: Sequence, train: bool) -> jax.Array:
        drop, width, items = dropper(sequence, sequence.dropout), self.hidden, sequence.items
        skill, variation = (
            self.embed(name, sequence.num_items, width, items) for name in ("skill", "variation")
        )
        question = skill + self.embed_problems("difficulty", 1, sequence) * variation
        question += self.embed_problems("problem", width, sequence)
        x = question + self.embed("answer", 2, width, sequence.correct)
        now = jnp.arange(len(x))

        # The three states run as one, on a first axis, since a GPU pays for each step of a loop.
        def each(name: str, x: jax.Array) -> jax.Array:
            return x @ self.kernel(name, 3, width, width) + self.zeros(f"{name}_bias", 3, 1, width)

        def kept() -> jax.Array:
            return by_head(drop(jnp.ones((len(x), 3 * width), x.dtype)), 3)

        def latest(limit: jax.Array) -> tuple[jax.Array, _Gate]:
            """For each state, its row of `_states` after the first `limit` attempts."""
            source = jnp.max(jnp.where(shares & (now < limit[:, None]), now, -1), axis=-1)
            gap = jnp.where(source < 0, 0, limit - source)  # 0 is for a first use
            return source + 1, _Gate(jax.vmap(read_rows)(by_gap, gap), kept())

        same = _share_an_id(sequence.problems[:, None]), _share_an_id(items)
        shares = jnp.stack([jnp.ones_like(same[0]), *same])
        by_gap = each("gap", self.normal("gap", sequence.window, width))
        kernels = tuple(self.kernel(name, 3, width, width) for name in ("forget", "update"))
        sources, forget = latest(now)
        gates = forget, _Gate(each("input", x * kept()), kept())
        states = jax.vmap(_states)(kernels, self.zeros("start", 3, width), gates, sources)

        sources, forget = latest(sequence.visible)
        x = jnp.hstack(
            [*_forget(kernels[0], jax.vmap(read_rows)(states, sources), forget), question]
        )
        x = nn.relu(nn.Dense(width, name="hidden")(drop(x)))
        return nn.Dense(1, name="output")(drop(x))[:, 0]


def _share_an_id(ids: jax.Array) -> jax.Array:
    """[T, T] from [T, K] ids. Negative ones are shared with none."""
    return ((ids[:, None, :, None] == ids[:, None]) & (ids[:, None] >= 0)).any(axis=(2, 3))


def _forget(kernel: jax.Array, state: jax.Array, gate: _Gate) -> jax.Array:
    return state * nn.sigmoid((state * gate.kept) @ kernel + gate.given)


def _step(kernels: Any, state: jax.Array, gates: Any) -> jax.Array:
    state = _forget(kernels[0], state, gates[0])
    return state + jnp.tanh((state * gates[1].kept) @ kernels[1] + gates[1].given)


@jax.custom_vjp
def _states(kernels: Any, start: jax.Array, gates: Any, sources: jax.Array) -> jax.Array:
    """[1 + T, D] `start`, and then each attempt's `_step` from the row that `sources` names."""

    def tick(states: jax.Array, attempt: Any) -> tuple[jax.Array, None]:
        row, source, gates = attempt
        state = _step(kernels, states[source], gates)
        return lax.dynamic_update_index_in_dim(states, state, row, 0), None

    rows = 1 + jnp.arange(len(sources))
    return lax.scan(tick, jnp.tile(start, (1 + len(rows), 1)), (rows, sources, gates))[0]


def _backward(saved: Any, d_states: jax.Array) -> tuple[Any, ...]:
    """The loop finds only the states' gradient. The kernels' would be many thin products there."""
    states, (kernels, _, gates, sources) = saved
    before = states[sources]

    def tick(d_states: jax.Array, attempt: Any) -> tuple[jax.Array, None]:
        row, source, state, gates = attempt
        (d_state,) = jax.vjp(lambda x: _step(kernels, x, gates), state)[1](d_states[row])
        return d_states.at[source].add(d_state, unique_indices=True), None

    attempts = 1 + jnp.arange(len(sources)), sources, before, gates
    d_states = lax.scan(tick, d_states, attempts, reverse=True)[0]
    d_kernels, _, d_gates = jax.vjp(_step, kernels, before, gates)[1](d_states[1:])
    return d_kernels, d_states[0], d_gates, None


_states.defvjp(lambda *inputs: (states := _states(*inputs), (states, inputs)), _backward)
