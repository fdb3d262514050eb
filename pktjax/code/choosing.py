"""Which of a source's paths are kept."""

import numpy as np

from pktjax.code.forest import Forest
from pktjax.code.identities import identify_paths
from pktjax.code.pairs import LeafPairs, find_pairs
from pktjax.sorting import first_of_run, sort_order, spread

_LOT_BITS = 24  # few enough that a sort can pack them with its other keys


def choose_paths(forest: Forest) -> tuple[LeafPairs, np.ndarray]:
    """The paths that are kept, in their order, and their [K, 3] identities.

    To spread them, each start leaf offers its path of the smallest hash, then its second, and so
    on. Within a round the smallest hashes win. So an edit changes few paths but its own.
    """
    pairs, limit = find_pairs(forest), forest.settings.max_paths
    parts = identify_paths(forest.labels, pairs)
    if (pairs.counts <= limit).all():
        return pairs, parts
    lot = (parts[:, 1] >> np.uint64(64 - _LOT_BITS)).astype(np.intp)
    turn = np.empty_like(lot)
    turn[sort_order(pairs.start, lot)] = np.arange(len(lot)) - first_of_run(pairs.start)
    source, place = spread(pairs.counts)
    kept = np.sort(sort_order(source, turn, lot)[place < limit])
    own = (x[kept] for x in (pairs.start, pairs.end, pairs.up, pairs.down))
    return LeafPairs(pairs.lineage, np.minimum(pairs.counts, limit), *own), parts[kept]
