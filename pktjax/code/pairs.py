"""Finds the leaf-to-leaf paths of every tree in a forest, without trying all pairs."""

from typing import NamedTuple

import numpy as np

from pktjax.code.forest import Forest
from pktjax.sorting import sort_order

# Two long lists side by side have a path for every pair of their items. Programs have thousands.
MOST_CANDIDATES = 2**17


class LeafPairs(NamedTuple):
    """K paths between L leaves, ordered by source, then start leaf, then end leaf."""

    lineage: np.ndarray  # [H + 1, L] the node h steps above each leaf, or -1 above the root
    counts: np.ndarray  # [sources] how many of the paths are each source's
    start: np.ndarray  # [K] leaf
    end: np.ndarray  # [K] leaf
    up: np.ndarray  # [K] steps from the start leaf to the top node
    down: np.ndarray  # [K] steps from the top node to the end leaf


def find_pairs(forest: Forest) -> LeafPairs:
    """Each source's first paths, or all those to choose from, in time linear in those and leaves.

    Call the child of a path's top node a branch. With the leaves listed under their branches,
    and sibling branches side by side, all the ends for one start and one top node are a single
    run of that list. So paths are counted first, and only those that are wanted are written out.
    """
    settings = forest.settings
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
    run = np.repeat(np.arange(len(kept)), kept)
    shift = run_starts.ravel() - (np.cumsum(kept) - kept)
    way = np.concatenate(lists)[shift[run] + np.arange(len(run))]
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
