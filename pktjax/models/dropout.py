"""Dropout with a traced rate, so that one compiled training serves every rate of a sweep."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from pktjax.errors import InputError
from pktjax.features.attempts import Attempts


class Dropout(NamedTuple):
    """What `apply` is given in training, to hand on to `drop`."""

    key: jax.Array
    rate: Any  # [] in [0, 1), or None for a model that does not say that it uses it


def drop(x: jax.Array, dropout: Dropout | None, attempts: Attempts, site: int) -> jax.Array:
    """Dropout of [N, D] rows. Give each call in a model a `site` of its own.

    A row's mask comes from its item and its place in time, so no other history can change it.
    """
    if dropout is None:
        return x
    if dropout.rate is None:
        raise InputError("To call `drop`, give the model uses_dropout = True, so it gets a rate.")
    ids = jnp.stack([jnp.full(len(x), site), attempts.visible, attempts.items[:, 0]], axis=1)
    return x * dropout_scale(salt_of(dropout), dropout.rate, ids, x.shape[1])


def salt_of(dropout: Dropout) -> jax.Array:
    """[] uint32 from the key's own bits: drawing from it would add to the time to compile."""
    words = jax.random.key_data(dropout.key)
    return _mix(words[0]) ^ words[-1]


def dropout_scale(salt: jax.Array, rate: jax.Array, ids: jax.Array, width: int) -> jax.Array:
    """Dropout's multipliers: 0 with probability `rate`, else `1 / (1 - rate)`.

    They are a hash of what each row is, not of where it is, so padding and the rest of the batch
    cannot change them. It also costs a twentieth of `jax.random.bernoulli` on a CPU.

    Args:
        salt: [] uint32, fresh for each step.
        ids: [R, I] integers that identify each row.

    Returns:
        [R, width] float32.
    """
    row = salt
    for column in ids.astype(jnp.uint32).T:
        row = _mix(row + column)
    bits = _mix(row[:, None] ^ _mix(jnp.arange(1, width + 1, dtype=jnp.uint32)))
    keep = (bits >> 8).astype(jnp.int32) >= jnp.int32(rate * 2**24)
    return jnp.where(keep, 1 / (1 - rate), 0).astype(jnp.float32)


def _mix(x: jax.Array) -> jax.Array:
    """MurmurHash3's 32-bit finaliser."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
