"""Reciprocal nearest neighbours: the pairs of clusters that can all merge at once (de Rham, 1980).

Under a reducible linkage, no other merge creates a cluster that is nearer to A than A's nearest neighbour. So two
clusters that are each other's nearest will merge regardless of the merge order. A *round* merges all such pairs, and
the searches that follow can run in parallel (Sumengen and others, 2021). The merges are not sorted by height.

A pair qualifies if neither member has a strictly nearer neighbour, even if `neighbor` is not mutual. Otherwise ties
could leave a round without any pair.
"""

import numpy as np

from klados.methods.hierarchy.linkage.clusters import order_by_weight
from klados.methods.hierarchy.linkage.merges import Merges, record_merge
from klados.runtime.arrays import Array
from klados.runtime.jit import lean_kernel


def find_reciprocal_pairs(neighbor: Array, to_neighbor: Array, to_nearest: Array, weight: Array) -> Merges:
    """Return disjoint pairs of reciprocal nearest neighbours, each with its heavier slot first.

    Args:
        neighbor: For each slot, its candidate slot to merge with.
        to_neighbor: The criterion to that candidate, which is infinite if there is none.
        to_nearest: The minimum criterion to any other slot.
        weight: The weight of each slot.
    """
    pairs, is_paired = Merges.from_capacity(len(weight) // 2), np.zeros(len(weight), np.bool_)
    candidates = np.empty(len(weight), np.int64)
    return pairs.take_first(_match_pairs(neighbor, to_neighbor, to_nearest, weight, candidates, is_paired, pairs))


@lean_kernel
def _match_pairs(
    neighbor: Array,
    to_neighbor: Array,
    to_nearest: Array,
    weight: Array,
    candidates: Array,
    is_paired: Array,
    pairs: Merges,
) -> int:
    candidate_count = 0
    for a in range(len(weight)):  # branch-free, since the outcome is unpredictable
        height = to_neighbor[a]
        candidates[candidate_count] = a
        candidate_count += int((height < np.inf) & (height <= min(to_nearest[a], to_nearest[neighbor[a]])))
    pair_count = 0
    for a in candidates[:candidate_count]:
        b = neighbor[a]
        if not (is_paired[a] or is_paired[b]):
            is_paired[a] = is_paired[b] = True
            heavier, lighter = order_by_weight(weight, a, b)
            record_merge(pairs, pair_count, heavier, lighter, to_neighbor[a])
            pair_count += 1
    return pair_count
