"""A causal model of what earlier attempts show beyond right or wrong.

Each attempt is reduced to `S` signals. A prediction reads their totals and latest values, on its
own item and over all items. The totals are all the state there is, so a live step is constant time.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from pktjax.features.attempts import NONE, Attempts, Evidence
from pktjax.features.segments import strictly_earlier
from pktjax.models.contract import LIVE
from pktjax.models.dropout import Dropout, drop
from pktjax.models.kernels.rows import mean_of_rows, read_rows
from pktjax.models.layers import Layer

_UNIT = 256  # signals are summed as integers, so that no other history can round a total
# Adam moves every weight at one pace, so these factors set how fast each part learns.
_ITEM_GAIN, _HIDDEN_GAIN = 2, 3


class _Recall(NamedTuple):
    """What is remembered of some attempts: [..., S] int32 each, and zeros if there are none."""

    total: jax.Array
    latest: jax.Array

    def add(self, signals: jax.Array) -> "_Recall":
        return _Recall(self.total + signals, signals)


class EvidenceKT(Layer):
    """A regression for first tries, retries and resubmissions, plus one hidden layer."""

    hidden: int = 128
    needs = ("evidence", "problems")
    loss_per = "answer"
    uses_dropout = carries_state = True

    @nn.compact
    def __call__(self, attempts: Attempts, dropout: Dropout | None = None) -> jax.Array:
        own, overall, last_item = (self._go_on if self.is_live() else _recall_all)(attempts)
        has_item = (attempts.items != NONE)[..., None]

        def over_items(values: jax.Array) -> jax.Array:
            return jnp.sum(values * has_item, axis=1) / has_item.sum(axis=1).clip(min=1)

        # Items are in the order of their names, which is often the course's.
        move = jnp.where(
            last_item == NONE, NONE, (attempts.items[:, 0] - last_item).clip(-1, 2) + 1
        )
        recalled = over_items(_as_features(own)), _as_features(overall)
        x = jnp.concatenate([*recalled, jax.nn.one_hot(move, 4, dtype=jnp.float32)], axis=1)
        right, wrong = over_items(own.latest[..., :2].astype(x.dtype) / _UNIT).T
        situation = jnp.stack([jnp.ones_like(right), 1 - right - wrong, wrong, right], axis=1)
        sizes, width = attempts.sizes, x.shape[1]

        x = drop(x, dropout, attempts, site=0)
        by_item = mean_of_rows(
            self.zeros("item_table", sizes.items, 4 + self.hidden), attempts.items
        )
        linear, hidden = jnp.split(_ITEM_GAIN * by_item, [4], axis=1)
        linear += x @ self.zeros("linear_kernel", width, 4) + self.zeros("bias", 4)
        hidden += x @ self.uniform("hidden_kernel", width, self.hidden, fan_in=width)
        hidden = drop(nn.relu(hidden), dropout, attempts, site=1)
        return (
            jnp.sum(linear * situation, axis=1)
            + _HIDDEN_GAIN * (hidden @ self.zeros("output_kernel", self.hidden))
            + read_rows(self.zeros("problem_table", sizes.problems), attempts.problems)
        )

    @nn.nowrap
    def _go_on(self, attempt: Attempts) -> tuple[_Recall, _Recall, jax.Array]:
        """`_recall_all` for one more attempt of a history whose state is in `LIVE`."""
        items, seconds = jnp.asarray(attempt.items[0]), attempt.evidence.seconds
        now = _outcomes(attempt, jnp.zeros_like(items))

        def blank() -> tuple[Any, ...]:
            signals = _signals(now, now, now.correct, seconds)
            by_item, last = jax.tree.map(
                lambda x: jnp.zeros((attempt.sizes.items, *x.shape[1:]), x.dtype),
                (_Recall(signals, signals), now),
            )
            overall = jax.tree.map(lambda x: x[:1], by_item)
            return by_item, last, overall, seconds, jnp.full_like(items[:1], NONE)

        state = self.variable(LIVE, "state", blank)
        by_item, last, overall, last_seconds, last_item = state.value
        own, before = jax.tree.map(lambda x: read_rows(x, items), (by_item, last))
        signals = _signals(now, before, own.latest.any(axis=1), seconds - last_seconds)
        by_item, last = jax.tree.map(
            lambda x, new: x.at[items].set(new, mode="drop", wrap_negative_indices=False),
            (by_item, last),
            (own.add(signals), now),
        )
        merged = _of_attempt(signals[None], attempt)
        state.value = by_item, last, overall.add(merged), seconds, items[:1]
        return jax.tree.map(lambda x: x[None], own), overall, last_item


class _Outcome(NamedTuple):
    correct: jax.Array
    evidence: Evidence


def _outcomes(attempts: Attempts, rows: jax.Array) -> _Outcome:
    return jax.tree.map(lambda x: read_rows(x, rows), _Outcome(attempts.correct, attempts.evidence))


def _signals(now: _Outcome, before: _Outcome, is_retry: jax.Array, gap: jax.Array) -> jax.Array:
    """[M, S] int32, for attempts `now`, the last `before` on their items, and seconds of `gap`."""
    right, new, old = now.correct, now.evidence, before.evidence
    lines = new.lines.astype(jnp.int32)
    edited = jnp.abs(lines - old.lines).sum(axis=1) * is_retry
    had_passed = is_retry & before.correct
    signals = (
        right,  # the first two give the situation of the next attempt
        ~right,
        new.score,
        new.compile_error,
        new.layout_errors,
        new.crashes,
        ~is_retry,
        ~is_retry & right,
        is_retry & ~before.correct & right,
        had_passed & right,
        had_passed & ~right,
        is_retry & ~right & (new.verdicts == old.verdicts) & (new.score == old.score),
        is_retry * (new.score - old.score),
        is_retry & (edited == 0),
        _log1p(edited) / 2,
        lines.any(axis=1) * (_log1p(lines.sum(axis=1)) - 3),
        jnp.broadcast_to(_log1p(gap.clip(min=0) // 10) / 4, right.shape),
    )
    return jnp.round(_UNIT * jnp.stack(signals, axis=1, dtype=jnp.float32)).astype(jnp.int32)


def _of_attempt(signals: jax.Array, attempts: Attempts) -> jax.Array:
    """[N, S] The mean of [N, K, S] signals over each attempt's items."""
    has_item = (attempts.items != NONE)[..., None]
    items = has_item.sum(axis=1, dtype=jnp.int32).clip(min=1)
    return jnp.sum(signals * has_item, axis=1, dtype=jnp.int32) // items


def _recall_all(attempts: Attempts) -> tuple[_Recall, _Recall, jax.Array]:
    """What each row may recall: [N, K, S] on its items, [N, S] over all, and [N] the last item."""
    size, slots = attempts.items.shape
    position, row = attempts.position, jnp.arange(size)
    start, seconds = row - position, attempts.evidence.seconds
    gap = jnp.where(position > 0, seconds - jnp.roll(seconds, 1), 0)

    # Sorted by item, a history's attempts on it are adjacent, and in time order.
    items, entries = lax.sort_key_val(jnp.ravel(attempts.items), jnp.arange(size * slots))
    rows, place = entries // slots, jnp.arange(size * slots)
    first, tie = strictly_earlier((start + attempts.visible)[rows], items, start[rows])
    now, before = _outcomes(attempts, rows), _outcomes(attempts, jnp.roll(rows, 1))
    signals = _signals(now, before, place > first, gap[rows])
    back = jnp.zeros_like(place).at[entries].set(place, unique_indices=True).reshape(size, slots)
    overall = _recall(_of_attempt(signals[back], attempts), start, start + attempts.visible)
    last_item = read_rows(attempts.items[:, 0], attempts.latest_visible, NONE)
    return _recall(signals, first[back], tie[back]), overall, last_item


def _recall(signals: jax.Array, start: jax.Array, end: jax.Array) -> _Recall:
    """Of the rows of `signals` from each `start` to just before its `end`."""
    before = jnp.cumsum(signals, axis=0, dtype=jnp.int32) - signals
    latest = read_rows(signals, jnp.where(end > start, end - 1, NONE))
    return _Recall(read_rows(before, end) - before[start], latest)


def _as_features(recall: _Recall) -> jax.Array:
    total, latest = (x.astype(jnp.float32) / _UNIT for x in recall)
    return jnp.concatenate([jnp.sign(total) * jnp.log1p(jnp.abs(total)), latest], axis=-1)


def _log1p(counts: jax.Array) -> jax.Array:
    return jnp.log1p(counts.astype(jnp.float32))
