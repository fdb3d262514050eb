"""Attention over a submission's syntax paths (Alon et al., 2019), as Code-DKT uses it.

    e_r = dropout([start; end; path; x_t])      score_r = w . tanh(W e_r + b)
    alpha = softmax(score)                      code = sum_r alpha_r e_r

Students resubmit nearly the same program, so the product with W is taken once for each distinct
path of a batch, and the tanh once for each distinct pair of path and x_t.
"""

from typing import Any, Literal, get_args

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from pktjax.errors import check_choice
from pktjax.features.attempts import NONE, Attempts
from pktjax.features.batches import distinct
from pktjax.models.dropout import Dropout, dropout_scale, salt_of
from pktjax.models.kernels.products import product
from pktjax.models.kernels.rows import map_rows, on_cpu, read_rows
from pktjax.models.layers import Layer, linear

Axis = Literal["paths", "time"]
Scorer = Literal["tanh", "linear"]


def attention_weights(
    scores: jax.Array, mask: jax.Array, history: jax.Array, *, axis: Axis
) -> jax.Array:
    """Normalises [N, P] scores where `mask` is true, and gives zeros elsewhere.

    Args:
        history: [N] the history of each row, below N.
        axis: With "paths", a row depends on its own scores alone. With "time", each path slot is
            normalised over the whole of a history, so a row reads future attempts.
    """
    chex.assert_rank([scores, mask, history], [2, 2, 1])
    check_choice("The axis", axis, get_args(Axis))
    if axis == "paths":
        return jax.nn.softmax(scores, axis=1, where=mask)
    peak = jax.ops.segment_max(jnp.where(mask, scores, -jnp.inf), history, len(scores))
    weights = jnp.exp(jnp.where(mask, scores - jax.lax.stop_gradient(peak)[history], -jnp.inf))
    total = jax.ops.segment_sum(weights, history, len(scores))[history]
    return weights / jnp.where(mask, total, 1)


class CodeEncoder(Layer):
    embedding: int
    axis: Axis
    w0: bool
    scorer: Scorer

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None) -> jax.Array:
        """Returns [N, 3 * embedding + 2Q] code vectors. With no paths, the sum is zero."""
        chex.assert_shape(attempts.items, (None, 1))
        sizes, count = attempts.sizes, attempts.count
        width = 3 * self.embedding + 2 * sizes.items
        paths = jnp.where(attempts.mask[:, None], attempts.paths, NONE)
        # A row with no item has an x_t of zeros: one past the last response.
        responses = jnp.where(attempts.items == NONE, 2 * sizes.items, attempts.responses)
        used_paths = paths.max() + 1

        # A softmax ignores a constant, so the score has no bias of its own.
        inner = len(self.get_variable("params", "query", range(width)))  # of all the items
        query = self.uniform("query", inner, fan_in=width)
        if self.scorer == "tanh":
            kernel = self.uniform("kernel", width, inner, fan_in=width)
            bias = self.uniform("bias", inner, fan_in=width)
        else:
            kernel, bias = query[:, None], jnp.zeros(1, query.dtype)
        path_kernel, response_kernel = jnp.split(kernel, [3 * self.embedding])
        response_kernel = jnp.pad(response_kernel, ((0, 1), (0, 0)))

        shared = (
            self.normal("token_table", sizes.tokens, self.embedding),
            self.normal("path_table", sizes.paths, self.embedding),
            path_kernel,
            bias,
            None if dropout is None else (salt_of(dropout), dropout.rate),
        )
        vectors, projected, kept = map_rows(_embed, shared, attempts.path_table, used_paths, 256)

        if self.scorer == "tanh":
            scores = _score_distinct_pairs(
                (projected, kept, response_kernel, query), paths, responses
            )
        else:
            scores = projected[paths, 0] + kept[paths] * response_kernel[responses, 0]
        history = jnp.cumsum(attempts.position == 0) - 1  # skips empty histories, so is below N
        weights = attention_weights(scores, paths != NONE, history, axis=self.axis)
        if not self.is_initializing():
            self.sow("intermediates", "attention", weights)

        code, response_weight = map_rows(_pool, (vectors, kept), (paths, weights), count, 8)
        response = jax.nn.one_hot(responses[:, 0], 2 * sizes.items, dtype=code.dtype)
        code = jnp.concatenate([code, response * response_weight[:, None]], axis=1)
        if not self.w0:
            return code
        w0 = self.uniform("w0_kernel", width, width, fan_in=width)
        return linear([w0], self.uniform("w0_bias", width, fan_in=width), [code], count)


def _embed(shared: Any, ids: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For each path: its vector after dropout, that vector's product with W, and x_t's dropout."""
    tokens, paths, kernel, bias, noise = shared
    start, path, end = map(read_rows, (tokens, paths, tokens), ids.T)
    vectors = jnp.concatenate([start, end, path], axis=1)
    kept = jnp.ones(len(ids), vectors.dtype)
    if noise is not None:
        # x_t has a single one, so it needs a single draw.
        salt, rate = noise
        scale = dropout_scale(salt, rate, ids, vectors.shape[1] + 1)
        vectors, kept = vectors * scale[:, :-1], scale[:, -1]
    return vectors, product(vectors, kernel) + bias, kept


def _score_distinct_pairs(shared: Any, paths: jax.Array, responses: jax.Array) -> jax.Array:
    kinds = len(shared[2])
    bound = len(shared[0]) * kinds
    keys = jnp.where(paths == NONE, NONE, paths * kinds + responses)
    pairs, count, slots = distinct(keys, bound, min(bound, paths.size))
    # Most paths of a batch occur with one response only.
    usual = 2 * len(shared[0])
    return read_rows(map_rows(_score, shared, pairs, count, 256, usual=usual), slots)


def _score(shared: Any, pairs: jax.Array) -> jax.Array:
    projected, kept, response_kernel, query = shared
    path, response = jnp.divmod(pairs, len(response_kernel))
    scale = jax.lax.stop_gradient(kept)[path, None]
    hidden = jnp.tanh(read_rows(projected, path) + scale * read_rows(response_kernel, response))
    # XLA fuses a sum with the reading of its rows on a GPU, and a product is faster on a CPU.
    return hidden @ query if on_cpu() else jnp.sum(hidden * query, axis=1)


def _pool(shared: Any, rows: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
    (vectors, kept), (paths, weights) = shared, rows
    paths = paths.clip(min=0)
    scale, read = jax.lax.stop_gradient(kept)[paths], read_rows(vectors, paths)
    if on_cpu():
        return jnp.einsum("np,npd->nd", weights, read), jnp.sum(weights * scale, axis=1)
    return jnp.sum(weights[..., None] * read, axis=1), jnp.sum(weights * scale, axis=1)
