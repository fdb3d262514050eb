"""DKT, Code-DKT and ECKT: their equations for one sequence, and then their fast forms.

The equations give [T] logits, without dropout, from the fast forms' own parameters. Logit `t`
reads its own items, and all of the strictly earlier attempts.
"""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from pktjax.errors import InputError
from pktjax.features.attempts import NONE, Attempts
from pktjax.models.code2vec import Axis, CodeEncoder, Scorer, attention_weights
from pktjax.models.contract import Params
from pktjax.models.dropout import Dropout
from pktjax.models.kernels.recurrence import GRU, LSTM
from pktjax.models.kernels.rows import read_rows
from pktjax.models.layers import Layer, Tracer
from pktjax.models.sequence import Sequence


def dkt(params: Params, sequence: Sequence) -> jax.Array:
    """Piech et al., 2015."""
    states = _lstm(params["tracer"], response=_responses(sequence))
    return _read_out(params["tracer"], sequence, states)


def code_dkt(params: Params, sequence: Sequence, axis: Axis) -> jax.Array:
    """Shi et al., 2022."""
    code = _code_vectors(params["encoder"], sequence, axis)
    states = _lstm(params["tracer"], response=_responses(sequence), code=code)
    return _read_out(params["tracer"], sequence, states)


def eckt(params: Params, sequence: Sequence, axis: Axis) -> jax.Array:
    """Yu et al., 2024."""
    states = _gru(
        params["tracer"],
        response=_responses(sequence),
        code=_code_vectors(params["encoder"], sequence, axis),
        difficulty=params["difficulty_table"][sequence.difficulty][sequence.item],
        knowledge=sequence.knowledge,
    )
    return _read_out(params["tracer"], sequence, states)


def _responses(sequence: Sequence) -> jax.Array:
    """[T, 2Q] The papers' x_t: a one for each of the attempt's items, placed by its outcome."""
    return jax.nn.one_hot(sequence.responses, 2 * sequence.num_items, dtype=jnp.float32).sum(axis=1)


def _code_vectors(p: Params, sequence: Sequence, axis: Axis) -> jax.Array:
    """[T, D] Attention over each submission's P paths."""
    start, path, end = jnp.unstack(jnp.asarray(sequence.path_table)[sequence.paths], axis=-1)
    x = jnp.repeat(_responses(sequence)[:, None], path.shape[1], axis=1)
    e = jnp.dstack([p["token_table"][start], p["token_table"][end], p["path_table"][path], x])
    scores = (jnp.tanh(e @ p["kernel"] + p["bias"]) if "kernel" in p else e) @ p["query"]
    is_real = (sequence.paths != NONE) & sequence.mask[:, None]
    alpha = attention_weights(scores, is_real, sequence.history, axis=axis)
    code = jnp.einsum("tp,tpd->td", alpha, e)
    return code @ p["w0_kernel"] + p["w0_bias"] if "w0_kernel" in p else code


def _lstm(p: Params, **inputs: jax.Array) -> jax.Array:
    def step(state: Any, x: jax.Array) -> tuple[Any, jax.Array]:
        h, c = state
        i, f, g, o = jnp.split(x + h @ p["state_kernel"] + p["state_bias"], 4)
        c = nn.sigmoid(f) * c + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    return jax.lax.scan(step, (jnp.zeros_like(p["start_state"]),) * 2, _project(p, inputs))[1]


def _gru(p: Params, **inputs: jax.Array) -> jax.Array:
    def step(h: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        x_r, x_z, x_n = jnp.split(x, 3)
        h_r, h_z, h_n = jnp.split(h @ p["state_kernel"] + p["state_bias"], 3)
        r, z = nn.sigmoid(x_r + h_r), nn.sigmoid(x_z + h_z)
        h = z * h + (1 - z) * jnp.tanh(x_n + r * h_n)
        return h, h

    return jax.lax.scan(step, jnp.zeros_like(p["start_state"]), _project(p, inputs))[1]


def _project(p: Params, inputs: dict[str, jax.Array]) -> jax.Array:
    return sum((x @ p[f"{name}_kernel"] for name, x in inputs.items()), start=p["input_bias"])


def _read_out(p: Params, sequence: Sequence, states: jax.Array) -> jax.Array:
    """The mean of the logits for an attempt's items, from the state before it and its tie."""
    logits = sequence.before(states, p["start_state"]) @ p["output_kernel"].T + p["output_bias"]
    return jnp.sum(logits * sequence.item_shares, axis=1)


class DKT(Layer):
    """Deep knowledge tracing (Piech et al., 2015): an LSTM over problems and outcomes.

    Gives [N] logits. Row `n` reads its own items, and the items and answers of its visible rows.
    """

    hidden: int = 128
    carries_state: ClassVar[bool] = True
    splits_batches = True
    item_tables = ("response_kernel", "output_kernel", "output_bias")

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        return Tracer(LSTM, self.hidden, name="tracer")(attempts)

    @nn.nowrap
    def equations(self, params: Params, sequence: Sequence) -> jax.Array:
        return dkt(params["params"], sequence)


class _ReadsCode(Layer):
    axis: Axis  # no default: "time" reads the future
    w0: bool = False
    scorer: Scorer = "tanh"
    embedding: int = 100
    hidden: int = 128
    needs: ClassVar[tuple[str, ...]] = ("paths",)
    uses_dropout = True

    @property
    def flaws(self) -> tuple[str, ...]:
        return ("time-softmax",) if self.axis == "time" else ()

    @property
    def carries_state(self) -> bool:
        return self.axis == "paths"

    @nn.nowrap
    def encode(self, attempts: Attempts, dropout: Dropout | None) -> jax.Array:
        encoder = CodeEncoder(self.embedding, self.axis, self.w0, self.scorer, name="encoder")
        return encoder(attempts, dropout)


class CodeDKT(_ReadsCode):
    """Code-DKT (Shi et al., 2022): DKT that also reads each submission's syntax paths.

    Gives [N] logits. With `axis="paths"`, row `n` reads the code of its visible rows alone. With
    "time" it reads its own and later attempts too, which is a leak.
    """

    @property
    def item_tables(self) -> tuple[str, ...]:
        is_plain = self.scorer == "tanh" and not self.w0
        return (*DKT.item_tables, "kernel", "code_kernel") if is_plain else ()

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        code = self.encode(attempts, dropout)
        return Tracer(LSTM, self.hidden, name="tracer")(attempts, code=code)

    @nn.nowrap
    def equations(self, params: Params, sequence: Sequence) -> jax.Array:
        return code_dkt(params["params"], sequence, self.axis)


class ECKT(_ReadsCode):
    """ECKT (Yu et al., 2024) as Kim and Kim (2026) rebuilt it.

    A GRU reads each submission's paths, its problem's difficulty and its knowledge vector. Its [N]
    logits may read the same rows as `CodeDKT`'s.
    """

    difficulty_width: int = 32
    needs = ("paths", "knowledge")
    knowledge_of = "text"

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        if attempts.knowledge is None:
            raise InputError("ECKT needs `attempts.knowledge`; see docs/knowledge-vectors.md.")
        ranks = self.normal("difficulty_table", attempts.sizes.items, self.difficulty_width)
        return Tracer(GRU, self.hidden, name="tracer")(
            attempts,
            code=self.encode(attempts, dropout),
            difficulty=read_rows(ranks, jnp.asarray(attempts.difficulty)[attempts.items[:, 0]]),
            knowledge=attempts.knowledge.astype(ranks.dtype),
        )

    @nn.nowrap
    def equations(self, params: Params, sequence: Sequence) -> jax.Array:
        return eckt(params["params"], sequence, self.axis)


class ECKTCode(ECKT):
    """ECKT whose knowledge vector embeds the code itself: cheaper, and not the paper's model."""

    knowledge_of = "code"
