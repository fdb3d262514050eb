"""A user's own file. It imports only public names."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax

import pktjax
from pktjax.models import per_sequence


class SAKT(nn.Module):
    width: int = 8
    columns = ("hints",)

    @nn.compact
    def __call__(self, sequence, train):
        query = nn.Embed(sequence.num_items, self.width)(sequence.item)
        answer = 2 * sequence.item + sequence.correct
        past = nn.Embed(2 * sequence.num_items, self.width)(answer)
        past += nn.Dense(self.width)(jnp.log1p(sequence.columns["hints"])[:, None])
        attention = nn.MultiHeadDotProductAttention(num_heads=2)
        read = attention(query, sequence.with_start(past), mask=sequence.attention_mask)
        x = nn.LayerNorm()(query + nn.Dropout(0.1, deterministic=not train)(read))
        self.sow("losses", "size", 1e-3 * jnp.mean(x**2, axis=1))
        return nn.Dense(1)(x)[:, 0]


def warm_adamw(learning_rate, weight_decay=0.01, warm_up=4):
    return optax.adamw(optax.linear_schedule(0, learning_rate, warm_up), weight_decay=weight_decay)


sakt = pktjax.Network(per_sequence(SAKT(), window=16), optimizer=warm_adamw, max_epochs=2)


@dataclasses.dataclass(frozen=True)
class Streak(pktjax.Estimator):
    """The training share correct after each last answer."""

    smoothing: float = 1.0
    peeks: bool = False

    def fit(self, data, fold, seed):
        table = data.table[fold.train]
        last = FittedStreak(None, self.peeks).last(table)
        right, tries = (np.bincount(last, x, 3) for x in (table["correct"], None))
        return FittedStreak((right + self.smoothing) / (tries + 2 * self.smoothing), self.peeks)


@dataclasses.dataclass
class FittedStreak(pktjax.Fitted):
    shares: np.ndarray
    peeks: bool

    def last(self, table):
        if self.peeks:
            return table["correct"].to_numpy(int)
        return pktjax.Earlier(table).latest(table["correct"], default=2).astype(int)

    def predict(self, data):
        return {"p_correct": self.shares[self.last(data.table)]}


@dataclasses.dataclass(frozen=True)
class Share(pktjax.Estimator):
    """The student's own share correct. `load` takes `strength` from the estimator."""

    strength: float = 1.0

    def fit(self, data, fold, seed):
        return FittedShare(data.table["correct"][fold.train].mean(), self.strength)

    def load(self, entry, arrays):
        return FittedShare(entry["overall"], self.strength)


@dataclasses.dataclass(frozen=True)
class FittedShare(pktjax.Fitted):
    overall: float
    strength: float

    def predict(self, data):
        earlier = pktjax.Earlier(data.table)
        right = earlier.total(data.table["correct"]) + self.strength * self.overall
        return {"p_correct": right / (earlier.count() + self.strength)}

    def state(self):
        return {"overall": self.overall}, {}
