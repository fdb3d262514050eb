"""Which leaf-to-leaf paths of a forest's trees are kept, and their 64-bit identities."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal, NamedTuple

import numpy as np

from pktjax.code.forest import SyntaxForest
from pktjax.errors import InputError
from pktjax.sorting import first_of_run, sort_order, spread

# Two long lists side by side have a path for every pair of their items. Programs have thousands.
MOST_CANDIDATES = 2**17
_LOT_BITS = 24  # few enough that a sort can pack them with its other keys


@dataclass(frozen=True)
class PathSettings:
    """Code-DKT's paper has these limits, with `unparsable="no-paths"` and `keep="first"`."""

    max_paths: int = 100  # per source
    max_nodes: int = 8  # on a path, counting both tokens
    max_width: int = 2  # how many siblings apart the two branches under the top node may be
    unparsable: Literal["recover", "no-paths"] = "recover"
    keep: Literal["spread", "first"] = "spread"  # over the whole source, or from its start

    def __post_init__(self) -> None:
        for name, least in (("max_paths", 1), ("max_nodes", 3), ("max_width", 1)):
            if (value := getattr(self, name)) < least:
                raise InputError(f"{name} must be at least {least}, not {value}")
        if self.unparsable not in ("recover", "no-paths"):
            raise InputError(f"unparsable must be 'recover' or 'no-paths', not {self.unparsable!r}")
        if self.keep not in ("spread", "first"):
            raise InputError(f"keep must be 'spread' or 'first', not {self.keep!r}")


DEFAULT_SETTINGS = PathSettings()


class LeafPairs(NamedTuple):
    """K paths between L leaves, ordered by source, then start leaf, then end leaf."""

    lineage: np.ndarray  # [H + 1, L] the node h steps above each leaf, or -1 above the root
    counts: np.ndarray  # [sources] how many of the paths are each source's
    start: np.ndarray  # [K] leaf
    end: np.ndarray  # [K] leaf
    up: np.ndarray  # [K] steps from the start leaf to the top node
    down: np.ndarray  # [K] steps from the top node to the end leaf


def choose_paths(forest: SyntaxForest, settings: PathSettings) -> tuple[LeafPairs, np.ndarray]:
    """The paths that are kept, in their order, and their [K, 3] identities.

    To spread them, each start leaf offers its path of the smallest hash, then its second, and so
    on. Within a round the smallest hashes win. So an edit changes few paths but its own.
    """
    pairs, limit = _find_pairs(forest, settings), settings.max_paths
    parts = _identify_paths(forest.labels, pairs)
    if (pairs.counts <= limit).all():
        return pairs, parts
    lot = (parts[:, 1] >> np.uint64(64 - _LOT_BITS)).astype(np.intp)
    turn = np.empty_like(lot)
    turn[sort_order(pairs.start, lot)] = np.arange(len(lot)) - first_of_run(pairs.start)
    source, place = spread(pairs.counts)
    kept = np.sort(sort_order(source, turn, lot)[place < limit])
    own = (x[kept] for x in (pairs.start, pairs.end, pairs.up, pairs.down))
    return LeafPairs(pairs.lineage, np.minimum(pairs.counts, limit), *own), parts[kept]


def _find_pairs(forest: SyntaxForest, settings: PathSettings) -> LeafPairs:
    """Each source's first paths, or all those to choose from, in time linear in those and leaves.

    Call the child of a path's top node a branch. With the leaves listed under their branches,
    and sibling branches side by side, all the ends for one start and one top node are a single
    run of that list. So paths are counted first, not tried pair by pair, and only those that are
    wanted are written out.
    """
    # The extra entry makes -1 its own parent.
    parents = np.append(np.fromiter(forest.parents, np.intp, len(forest.parents)), -1)
    lineage = _lineage(parents, height=settings.max_nodes - 2)
    height, leaves = len(lineage) - 1, lineage.shape[1]
    rank, last_partner = _sibling_ranks(parents, settings.max_width)

    # Every way to reach a leaf from a top node, ordered by branch and then by leaf.
    leaf, level = np.nonzero(lineage[1:].T >= 0)
    branch = rank[lineage[level, leaf]]
    order = sort_order(branch)
    leaf, down, branch = leaf[order], level[order] + 1, branch[order]
    branch_ends = np.cumsum(np.bincount(branch, minlength=len(parents)))

    # The higher a path climbs the less far it may descend, so each climb has a list of its own.
    run_starts, run_lengths = np.zeros((2, leaves, height), np.intp)
    lists = [np.zeros(0, np.intp)]
    for up in range(1, height + 1):
        in_reach = down <= settings.max_nodes - 1 - up
        reached = _sums_before(in_reach)
        own_branch = rank[lineage[up - 1]]
        first = reached[branch_ends[own_branch]]
        run_starts[:, up - 1] = first + sum(map(len, lists))
        run_lengths[:, up - 1] = reached[branch_ends[last_partner[own_branch]]] - first
        lists.append(np.flatnonzero(in_reach))

    first_runs = height * np.searchsorted(lineage[0], [*forest.roots, len(parents)])
    if settings.keep == "first":
        kept = _keep_first(run_lengths.ravel(), first_runs, settings.max_paths)
    else:
        kept = _keep_of_each(run_lengths.ravel(), first_runs, MOST_CANDIDATES + settings.max_paths)
    counts = np.diff(_sums_before(kept)[first_runs])
    run, place = spread(kept)
    way = np.concatenate(lists)[run_starts.ravel()[run] + place]
    start, climb = np.divmod(run, height)
    return LeafPairs(lineage, counts, start, leaf[way], climb + 1, down[way])


def _lineage(parents: np.ndarray, height: int) -> np.ndarray:
    # In pre-order, a node's first child comes straight after it.
    levels = [np.flatnonzero(parents[1:] != np.arange(len(parents) - 1))]
    while len(levels) <= height and (levels[-1] >= 0).any():
        levels.append(parents[levels[-1]])
    return np.array(levels)


def _sibling_ranks(parents: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Ranks nodes with siblings adjacent; and for each rank, its last sibling within `width`."""
    order = sort_order(parents)
    positions = np.arange(len(order))
    rank = np.empty_like(order)
    rank[order] = positions
    family_ends = np.cumsum(np.bincount(parents + 1))
    return rank, np.minimum(positions + width, family_ends[parents[order] + 1] - 1)


def _keep_first(lengths: np.ndarray, first_runs: np.ndarray, limit: int) -> np.ndarray:
    """Shortens the last runs, so that each source's add up to at most `limit`."""
    before = _sums_before(lengths)
    used = before[:-1] - np.repeat(before[first_runs[:-1]], np.diff(first_runs))
    return np.clip(limit - used, 0, lengths)


def _keep_of_each(lengths: np.ndarray, first_runs: np.ndarray, limit: int) -> np.ndarray:
    """Where a source's runs add up to more than `limit`, gives each an equal share of it."""
    total, runs = (np.diff(_sums_before(x)[first_runs]) for x in (lengths, lengths > 0))
    share = np.where(total > limit, -(-limit // runs.clip(min=1)), limit)
    return np.minimum(lengths, np.repeat(share, np.diff(first_runs)))


def _sums_before(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(values)])


def _identify_paths(labels: list[bytes], pairs: LeafPairs) -> np.ndarray:
    """[K, 3] uint64: the start token, the whole path with its tokens, and the end token.

    Saved models store these identities, so they must never change.
    """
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
