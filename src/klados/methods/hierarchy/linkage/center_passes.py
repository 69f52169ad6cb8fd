"""Ward's linkage and the mean of squared distances without a matrix, from passes over the clusters' centres.

Each pass lists the neighbours of the clusters that the previous one left, and `list_rounds` makes the merges that the
lists prove correct. Lists hold float32 lower bounds, but every merge is decided by exact distances. A bound can only
shrink a radius, so it may postpone a merge to a later pass, but never changes the tree.

A pass *stalls* if it removes few clusters. That happens when float32 cannot distinguish near rows, or when a few hub
points are in every list. Later passes then use float64 and longer lists. If those stall too, the caller takes over.
"""

import numpy as np

from klados.distance.kernels.neighbors import NeighborLists
from klados.methods.hierarchy.linkage.cluster_distance import CenterDistance
from klados.methods.hierarchy.linkage.linkages import Linkage
from klados.methods.hierarchy.linkage.list_rounds import merge_from_lists
from klados.methods.hierarchy.linkage.list_search import ListedClusters, ListSearch
from klados.methods.hierarchy.linkage.listing import list_neighbors
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.linkage.passes import MIN_MERGED_FRACTION, PartialLinkage, compute_divisors
from klados.methods.hierarchy.linkage.tilings import tile_center_distances
from klados.runtime.arrays import Array

_NEIGHBOR_COUNT = 32
_LIST_GROWTH = 6  # the factor applied to the list length after a stall
_MAX_UNLISTED_COUNT = 64  # so few clusters are searched without lists
_MAX_CHEAP_PASS_COUNT = 3_000  # passes over so few clusters go on even if they stall


def run_center_passes(cluster_distance: CenterDistance, linkage: Linkage, weights: Array) -> PartialLinkage:
    """Merge using the clusters' centres. Each pass is quadratic in the number of remaining clusters."""
    representatives, merge_batches = np.arange(len(weights)), [Merges.from_capacity(0)]
    stall_count = 0
    while (size := len(representatives)) > 1 and (stall_count < 2 or size <= _MAX_CHEAP_PASS_COUNT):
        divisor = compute_divisors(linkage, weights)
        lists, scan_round_count = _list_centers(cluster_distance, representatives, divisor, stall_count > 0)
        leaves = ListedClusters(
            representatives, weights, divisor, lists, linkage.is_center_based, accepts_radius_ties=False
        )
        search = ListSearch.from_leaves(cluster_distance, linkage.recurrence, leaves)
        merges = merge_from_lists(search, len(cluster_distance.vectors.scale), scan_round_count)
        stall_count += len(merges.heights) < MIN_MERGED_FRACTION * size
        merge_batches.append(merges.map_indices(representatives))
        remaining = search.members.list_clusters()
        representatives, weights = representatives[remaining], search.weight[remaining]
        del lists, leaves, search
    tiling = tile_center_distances(cluster_distance, representatives)
    return PartialLinkage(Merges.from_batches(merge_batches).sort_by_depth(), representatives, weights, tiling)


def _list_centers(
    cluster_distance: CenterDistance, representatives: Array, divisor: Array, has_stalled: bool
) -> tuple[NeighborLists, float]:
    """Return the lists, and the number of rounds in which a search that they cannot resolve measures all clusters."""
    if len(representatives) <= _MAX_UNLISTED_COUNT:
        lists, scan_round_count = NeighborLists.create_empty(len(representatives), 1), np.inf
    else:
        tiling = tile_center_distances(cluster_distance, representatives, not has_stalled)
        lists = list_neighbors(tiling, divisor, _NEIGHBOR_COUNT * _LIST_GROWTH**has_stalled)
        scan_round_count = float(has_stalled)  # more ties than a list holds must not block the pass
    lists.cap_radii()
    return lists, scan_round_count
