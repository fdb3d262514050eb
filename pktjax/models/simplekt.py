"""simpleKT (Liu et al., 2023). It uses only the public contract, as a model of your own would."""

from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from pktjax.errors import InputError
from pktjax.models import (
    Attempts,
    Dropout,
    Layer,
    Sequence,
    drop,
    map_rows,
    mean_of_rows,
    read_rows,
)

_BLOCK = 32  # rows that share their keys
_MOST_BLOCKS = 1024


def simplekt(p: Any, sequence: Sequence, heads: int, layers: int, window: int) -> jax.Array:
    """[T] logits, without dropout. `SimpleKT` is the fast form, with the same parameters."""

    def dense(number: int, x: jax.Array) -> jax.Array:
        return x @ p[f"Dense_{number}"]["kernel"] + p[f"Dense_{number}"]["bias"]

    def norm(number: int, x: jax.Array) -> jax.Array:
        scale, bias = (p[f"LayerNorm_{number}"][name] for name in ("scale", "bias"))
        return scale * jax.nn.standardize(x, epsilon=1e-5) + bias

    skill, variation = (sequence.item_shares @ p[name] for name in ("skill", "variation"))
    difficulty = jnp.pad(p["difficulty"], ((0, 1), (0, 0)))[sequence.problem]
    question = skill + difficulty * variation
    answer = skill + p["answer"][sequence.correct.astype(int)]
    place = _sinusoids(sequence.visible, skill.shape[1])
    x, y = question + place, answer + place

    age = sequence.visible[:, None] - jnp.arange(len(x))  # 1 for the latest earlier attempt
    for layer in range(layers):
        n = 5 * layer
        keys, values = (z.reshape(len(x), heads, -1) for z in (dense(n, x), dense(n + 1, y)))
        scores = jnp.einsum("thd,shd->hts", keys, keys) / keys.shape[-1] ** 0.5
        weights = jax.nn.softmax(scores, where=(age > 0) & (age <= window))
        read = jnp.einsum("hts,shd->thd", weights, values).reshape(x.shape)
        x = norm(2 * layer, x + dense(n + 2, read))
        x = norm(2 * layer + 1, x + dense(n + 4, nn.relu(dense(n + 3, x))))
    x, n = jnp.concatenate([x, question], axis=1), 5 * layers
    return dense(n + 2, nn.relu(dense(n + 1, nn.relu(dense(n, x)))))[:, 0]


class SimpleKT(Layer):
    """simpleKT (Liu et al., 2023): a transformer over skills, shifted by each problem."""

    width: int = 128
    heads: int = 4
    layers: int = 2
    window: int = 100  # the latest earlier attempts that a layer attends to
    needs = ("problems",)
    loss_per = "answer"
    uses_dropout = True
    training: ClassVar = {"learning_rate": 1e-3, "batch_size": 32, "average": 0.99, "patience": 6}
    grid: ClassVar = {"learning_rate": (3e-4, 1e-3), "dropout": (0.1, 0.3)}

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        if self.width % self.heads:
            raise InputError(f"{self.heads} heads cannot share a width of {self.width}.")

        def embed(name: str, size: int, ids: jax.Array, scale: float = 1.0) -> jax.Array:
            table = self.param(name, nn.initializers.normal(scale, jnp.float32), (size, self.width))
            return mean_of_rows(table, ids)

        def dense(x: jax.Array) -> jax.Array:
            return nn.Dense(self.width)(x)

        sizes, dropped = attempts.sizes, partial(drop, dropout=dropout, attempts=attempts)
        skill = embed("skill", sizes.items, attempts.items)
        # From zero, so a problem that training never saw is as hard as its skill.
        difficulty = embed("difficulty", sizes.problems, attempts.problems[:, None], scale=0)
        question = skill + difficulty * embed("variation", sizes.items, attempts.items)
        answer = skill + embed("answer", 2, attempts.correct.astype(int)[:, None])

        # Not `position`, which would tell a row how many attempts tie with it.
        place = _sinusoids(attempts.visible, self.width)
        x, y = question + place, answer + place
        for site in range(0, 3 * self.layers, 3):
            keys, values = dense(x), dense(y)  # queries are the keys
            read = dense(attend(keys, values, attempts, self.heads, self.window))
            x = nn.LayerNorm(1e-5)(x + dropped(read, site=site))
            inner = dropped(nn.relu(dense(x)), site=site + 1)
            x = nn.LayerNorm(1e-5)(x + dropped(dense(inner), site=site + 2))

        x = jnp.concatenate([x, question], axis=1)
        for site in range(3 * self.layers, 3 * self.layers + 2):
            x = dropped(nn.relu(dense(x)), site=site)
        return nn.Dense(1)(x)[:, 0]

    @nn.nowrap
    def equations(self, params: Any, sequence: Sequence) -> jax.Array:
        return simplekt(params["params"], sequence, self.heads, self.layers, self.window)


def attend(
    keys: jax.Array, values: jax.Array, attempts: Attempts, heads: int, window: int
) -> jax.Array:
    """[N, D] Each row's attention over the `window` latest rows that it may read, or zeros.

    Histories lie end to end, so a block of rows needs only the keys around it, and the cost grows
    with N and not with its square.
    """
    size = len(keys)
    rows = jnp.arange(-(-size // _BLOCK) * _BLOCK).reshape(-1, _BLOCK)
    start = (jnp.arange(size) - attempts.position)[rows]
    end = start + jnp.asarray(attempts.visible)[rows]
    start = jnp.maximum(start, end - window)
    near = rows[:, :1] + jnp.arange(-window, _BLOCK)
    # A tie that began before the block still reads what came before the tie.
    far = end[:, :1] + jnp.arange(-window, 0)
    read = jnp.concatenate([near, jnp.where(far < near[:, :1], far, -1)], axis=1)

    def by_head(x: jax.Array, rows: jax.Array) -> jax.Array:
        return read_rows(x, rows).reshape(*rows.shape, heads, -1).swapaxes(1, 2)

    def mix(rows: jax.Array, read: jax.Array, *bounds: jax.Array) -> jax.Array:
        blocks = by_head(keys, rows), by_head(keys, read), by_head(values, read), read, *bounds
        count = -(-(attempts.count - rows[0, 0]) // _BLOCK)
        return map_rows(_attend_blocks, None, blocks, count, 2)

    if len(rows) <= _MOST_BLOCKS:
        mixed = mix(rows, read, start, end)
    else:  # each block has a copy of its keys, so a very long history is taken in parts
        parts = [_in_parts(x) for x in (rows, read, start, end)]
        mixed = jax.lax.map(jax.checkpoint(lambda part: mix(*part)), parts)
        mixed = mixed.reshape(-1, *mixed.shape[2:])[: len(rows)]
    return mixed.swapaxes(1, 2).reshape(rows.size, -1)[:size]


def _in_parts(blocks: jax.Array) -> jax.Array:
    whole = jnp.pad(blocks, ((0, -len(blocks) % _MOST_BLOCKS), (0, 0)))
    return whole.reshape(-1, _MOST_BLOCKS, blocks.shape[1])


def _attend_blocks(_: None, blocks: tuple[jax.Array, ...]) -> jax.Array:
    queries, keys, values, read, start, end = blocks
    allowed = (read[:, None] >= start[..., None]) & (read[:, None] < end[..., None])
    scores = queries @ keys.swapaxes(-1, -2) / keys.shape[-1] ** 0.5
    return jax.nn.softmax(scores, where=allowed[:, None]) @ values


def _sinusoids(places: jax.Array, width: int) -> jax.Array:
    column = jnp.arange(width, dtype=jnp.float32)
    angle = places[:, None].astype(jnp.float32) * 10_000 ** (-(column - column % 2) / width)
    return jnp.sin(angle + column % 2 * jnp.pi / 2)
