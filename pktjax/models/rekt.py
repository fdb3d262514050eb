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

from pktjax.models.blocks import Published, dropper
from pktjax.models.rows import read_rows
from pktjax.models.sequence import Sequence


class _Gate(NamedTuple):
    """[..., D] each."""

    given: jax.Array  # the part of the gate's sum that no state bears on
    kept: jax.Array  # dropout's multipliers for the state


class ReKT(Published):
    hidden: int = 128
    needs = ("skills", "problems")
    training: ClassVar[dict[str, Any]] = {
        "learning_rate": 2e-3,
        "batch_size": 32,
        "average": 0.99,
        "patience": 4,
    }
    grid: ClassVar[dict[str, Any]] = {"dropout": (0.2, 0.4)}

    @nn.compact
    def __call__(self, sequence: Sequence, train: bool) -> jax.Array:
        drop, width, items = dropper(sequence, sequence.dropout), self.hidden, sequence.items
        skill, variation = (
            self.embed(name, sequence.num_items, width, items) for name in ("skill", "variation")
        )
        question = skill + self.embed_problems("difficulty", 1, sequence) * variation
        question += self.embed_problems("problem", width, sequence)
        x = question + self.embed("answer", 2, width, sequence.correct)
        gaps = self.normal("gap", sequence.window, width)  # row 0 is for a first use
        now = jnp.arange(len(x))

        def recall(name: str, ids: jax.Array) -> jax.Array:
            """[T, D] R_t, for the state that attempts share if they share one of [T, K] ids."""
            shares = ((ids[:, None, :, None] == ids[:, None]) & (ids[:, None] >= 0)).any((2, 3))
            by_gap = nn.Dense(width, name=f"{name}_gap")(gaps)

            def latest(limit: jax.Array) -> tuple[jax.Array, _Gate]:
                source = jnp.max(jnp.where(shares & (now < limit[:, None]), now, -1), axis=1)
                gap = jnp.where(source < 0, 0, limit - source)
                return source + 1, _Gate(read_rows(by_gap, gap), drop(jnp.ones_like(x)))

            kernels = tuple(self.kernel(f"{name}_{x}", width, width) for x in ("forget", "update"))
            sources, forget = latest(now)
            update = _Gate(nn.Dense(width, name=f"{name}_input")(drop(x)), drop(jnp.ones_like(x)))
            states = _states(kernels, self.zeros(f"{name}_start", width), (forget, update), sources)
            sources, forget = latest(sequence.visible)
            return _forget(kernels[0], read_rows(states, sources), forget)

        shared_by = {"all": 0 * now[:, None], "problem": sequence.problems[:, None], "skill": items}
        x = jnp.hstack([*(recall(name, ids) for name, ids in shared_by.items()), question])
        x = nn.relu(nn.Dense(width, name="hidden")(drop(x)))
        return nn.Dense(1, name="output")(drop(x))[:, 0]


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
