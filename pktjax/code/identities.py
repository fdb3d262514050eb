"""64-bit identities of tokens and paths. Saved models store them, so they must never change."""

from hashlib import blake2b

import numpy as np

from pktjax.code.pairs import LeafPairs


def identify_paths(labels: list[bytes], pairs: LeafPairs) -> np.ndarray:
    """[K, 3] uint64: the start token, the whole path with its tokens, and the end token."""
    digests = {label: blake2b(label, digest_size=8).digest() for label in set(labels)}
    nodes = np.frombuffer(b"".join(map(digests.__getitem__, labels)), "<u8")
    # Row h stands for a leaf with its first h ancestors, and a path is two such chains.
    chains = nodes[pairs.lineage]
    for level in range(1, len(chains)):
        chains[level] = _combine(chains[level - 1], chains[level])
    paths = _combine(chains[pairs.up, pairs.start], chains[pairs.down - 1, pairs.end])
    return np.stack([chains[0, pairs.start], paths, chains[0, pairs.end]], axis=1)


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A hash of two hashes that depends on their order, with SplitMix64's mixing."""
    mixed = first * np.uint64(0x9E3779B97F4A7C15) + second
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> 31)
