"""The flaws that are wrappers around a model. Axes are as in `Attempts`."""

import dataclasses

import jax
import jax.numpy as jnp

from pktjax.features.attempts import NONE, Attempts, locate_rows
from pktjax.models.contract import Model, Params, logits_and_losses, needs_of, trainable
from pktjax.models.dropout import Dropout
from pktjax.models.kernels.rows import read_rows


@dataclasses.dataclass(frozen=True)
class ShownPadding:
    """Shows `model` the padding of a dense batch as if it were data."""

    model: Model
    window: int  # shorter histories are filled up on the left; 0 for no filling
    paths: bool  # whether empty path slots take attention weight

    @property
    def needs(self) -> frozenset[str]:
        return needs_of(self.model)

    def init(self, key: jax.Array, attempts: Attempts) -> Params:
        return trainable(self.model, self.model.init(key, attempts))

    def apply(self, params: Params, attempts: Attempts, dropout: Dropout | None) -> jax.Array:
        return self.logits_and_losses(params, attempts, dropout)[0]

    def logits_and_losses(
        self, params: Params, attempts: Attempts, dropout: Dropout | None
    ) -> tuple[jax.Array, jax.Array]:
        rows = jnp.arange(len(attempts.correct))
        if self.window:
            attempts, rows = _pad_left(attempts, self.window)
        if self.paths:
            attempts = _fill_path_slots(attempts)
        if self.window and attempts.paths is not None:
            # A window's last attempt is predicted but never read, which a softmax over time shows.
            is_last = attempts.position == attempts.lengths[attempts.history] - 1
            attempts = attempts.replace(paths=jnp.where(is_last[:, None], NONE, attempts.paths))
        logits, losses = logits_and_losses(self.model, params, attempts, dropout)
        return read_rows(logits, rows), read_rows(losses, rows)


@dataclasses.dataclass(frozen=True)
class AlwaysDropout:
    """Predicts with dropout. Its parameters are `model`'s and a `Dropout`, so runs share code."""

    model: Model

    def init(self, key: jax.Array, attempts: Attempts) -> Params:
        return self.model.init(key, attempts), Dropout(key, jnp.float32(0))

    def apply(self, params: Params, attempts: Attempts, dropout: Dropout | None) -> jax.Array:
        weights, always = params
        return logits_and_losses(self.model, weights, attempts, always)[0]


def _pad_left(attempts: Attempts, window: int) -> tuple[Attempts, jax.Array]:
    """Puts rows with no item before each short history. Also returns [N] where each row went."""
    size, lengths = len(attempts.correct), jnp.asarray(attempts.lengths)
    padding = jnp.where(lengths > 0, window - lengths, 0).clip(min=0)
    history, position = locate_rows(lengths + padding, size + len(lengths) * (window - 1))
    is_real = (position >= padding[history]) & (position < (lengths + padding)[history])
    shift = jnp.cumsum(padding)
    source = jnp.where(is_real, jnp.arange(len(position)) - shift[history], NONE)

    def moved(name: str, array: jax.Array) -> jax.Array:
        return read_rows(array, source, NONE if name in ("items", "paths", "problems") else 0)

    padded = attempts.map_rows(moved)
    visible = padded.visible + jnp.minimum(position, padding[history])
    padded = padded.replace(lengths=lengths + padding, visible=visible)
    if attempts.difficulty is not None:
        # Padding is all zeros, so has rank 0. The added entry is what NONE finds.
        padded = padded.replace(difficulty=jnp.pad(attempts.difficulty, (0, 1)))
    return padded, jnp.arange(size) + shift[attempts.history]


def _fill_path_slots(attempts: Attempts) -> Attempts:
    """Gives every empty slot the path whose three ids are 0.

    Dropout's mask is a hash of a path's row, so a fourth column gives each slot its own.
    """
    slot = jnp.arange(attempts.paths.shape[1], dtype=jnp.int32)
    table = [
        jnp.pad(slot[:, None], ((0, 0), (3, 0))),
        jnp.pad(attempts.path_table, ((0, 0), (0, 1))),
    ]
    return attempts.replace(
        paths=jnp.where(attempts.paths == NONE, slot, attempts.paths + len(slot)),
        path_table=jnp.concatenate(table),
    )
