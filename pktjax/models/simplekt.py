"""simpleKT (Liu et al., 2023). It uses only the public contract, as a model of your own would."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from pktjax.models import Attempts, Dropout, Layer, Sequence, attend, drop, map_rows, mean_of_rows


def simplekt(p: Any, sequence: Sequence, heads: int, layers: int, window: int) -> jax.Array:
    """[T] logits, without dropout. `SimpleKT` is the fast form, with the same parameters."""
    skill, variation = (sequence.item_shares @ p[name] for name in ("skill", "variation"))
    difficulty = jnp.pad(p["difficulty"], ((0, 1), (0, 0)))[sequence.problem]
    question = skill + difficulty * variation
    answer = skill + p["answer"][sequence.correct.astype(int)]
    place = _sinusoids(sequence.visible, skill.shape[1])
    x, y = question + place, answer + place

    age = sequence.visible[:, None] - jnp.arange(len(x))  # 1 for the latest earlier attempt
    for layer in range(layers):
        keys, values = (z.reshape(len(x), heads, -1) for z in _keys_and_values(p, layer, x, y))
        scores = jnp.einsum("thd,shd->hts", keys, keys) / keys.shape[-1] ** 0.5
        weights = jax.nn.softmax(scores, where=(age > 0) & (age <= window))
        x = _add_and_norm(p, layer, x, jnp.einsum("hts,shd->thd", weights, values).reshape(x.shape))
    return _logits(p, layers, x, question)


def _no_dropout(x: jax.Array, site: int) -> jax.Array:
    return x


def _keys_and_values(p: Any, layer: int, x: jax.Array, y: jax.Array, drop: Any = None) -> Any:
    return _dense(p, 5 * layer, x), _dense(p, 5 * layer + 1, y)


def _add_and_norm(
    p: Any, layer: int, x: jax.Array, read: jax.Array, drop: Any = _no_dropout
) -> jax.Array:
    x = _norm(p, 2 * layer, x + drop(_dense(p, 5 * layer + 2, read), site=3 * layer))
    inner = drop(nn.relu(_dense(p, 5 * layer + 3, x)), site=3 * layer + 1)
    return _norm(p, 2 * layer + 1, x + drop(_dense(p, 5 * layer + 4, inner), site=3 * layer + 2))


def _logits(
    p: Any, layers: int, x: jax.Array, question: jax.Array, drop: Any = _no_dropout
) -> jax.Array:
    x = jnp.concatenate([x, question], axis=1)
    for step in range(2):
        x = drop(nn.relu(_dense(p, 5 * layers + step, x)), site=3 * layers + step)
    return _dense(p, 5 * layers + 2, x)[:, 0]


def _dense(p: Any, number: int, x: jax.Array) -> jax.Array:
    return x @ p[f"Dense_{number}"]["kernel"] + p[f"Dense_{number}"]["bias"]


def _norm(p: Any, number: int, x: jax.Array) -> jax.Array:
    scale, bias = (p[f"LayerNorm_{number}"][name] for name in ("scale", "bias"))
    return scale * jax.nn.standardize(x, epsilon=1e-5) + bias


class SimpleKT(Layer):
    """simpleKT (Liu et al., 2023): a transformer over skills, shifted by each problem."""

    width: int = 128
    heads: int = 4
    layers: int = 2
    window: int = 100  # the latest earlier attempts that a layer attends to
    needs = ("problems",)
    loss_per = "answer"
    uses_dropout = True
    splits_batches = True  # no loss or random draw ties a history to the rest of its batch
    training: ClassVar = {"learning_rate": 1e-3, "batch_size": 32, "average": 0.99, "patience": 6}
    grid: ClassVar = {"learning_rate": (3e-4, 1e-3), "dropout": (0.1, 0.3)}

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        def embed(name: str, size: int, ids: jax.Array, scale: float = 1.0) -> jax.Array:
            table = self.param(name, nn.initializers.normal(scale, jnp.float32), (size, self.width))
            return mean_of_rows(table, ids)

        sizes, layers = attempts.sizes, self._layers()
        skill = embed("skill", sizes.items, attempts.items)
        # From zero, so a problem that training never saw is as hard as its skill.
        difficulty = embed("difficulty", sizes.problems, attempts.problems[:, None], scale=0)
        question = skill + difficulty * embed("variation", sizes.items, attempts.items)
        answer = skill + embed("answer", 2, attempts.correct.astype(int)[:, None])

        # Not `position`, which would tell a row how many attempts tie with it.
        place = _sinusoids(attempts.visible, self.width)
        x, y = question + place, answer + place
        each_row = partial(_each_row, layers, attempts, dropout)
        for layer in range(self.layers):
            keys, values = each_row(_keys_and_values, layer, x, y)
            read = attend(keys, values, attempts, self.heads, self.window)
            x = each_row(_add_and_norm, layer, x, read)
        return each_row(_logits, self.layers, x, question)

    @nn.nowrap
    def equations(self, params: Any, sequence: Sequence) -> jax.Array:
        return simplekt(params["params"], sequence, self.heads, self.layers, self.window)

    @nn.nowrap
    def _layers(self) -> Any:
        """The parameters of every `_dense` and `_norm`."""
        width = self.width
        shapes = [(width, width)] * 5 * self.layers
        shapes += [(2 * width, width), (width, width), (width, 1)]
        layers: list[Any] = [(nn.Dense(outputs), inputs) for inputs, outputs in shapes]
        layers += [(nn.LayerNorm(), width) for _ in range(2 * self.layers)]
        for layer, inputs in layers if self.is_initializing() else ():
            layer(jnp.zeros(inputs, jnp.float32))
        return {layer.name: layer.variables["params"] for layer, _ in layers}


def _each_row(
    p: Any,
    attempts: Attempts,
    dropout: Dropout | None,
    function: Callable[..., Any],
    layer: int,
    *rows: jax.Array,
) -> Any:
    """One of the functions above, on the real rows alone."""

    def on_block(shared: Any, block: Any) -> Any:
        dropped = partial(drop, dropout=shared[1], attempts=block[0])
        return function(shared[0], layer, *block[1:], drop=dropped)

    ids = Attempts(attempts.sizes, None, attempts.items, attempts.correct, attempts.visible)
    return map_rows(on_block, (p, dropout), (ids, *rows), attempts.count, 256)


def _sinusoids(places: jax.Array, width: int) -> jax.Array:
    column = jnp.arange(width, dtype=jnp.float32)
    angle = places[:, None].astype(jnp.float32) * 10_000 ** (-(column - column % 2) / width)
    return jnp.sin(angle + column % 2 * jnp.pi / 2)
