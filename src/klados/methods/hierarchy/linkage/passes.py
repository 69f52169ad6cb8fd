"""Merging under any formula: each pass over all pairs builds neighbour lists, which prove some merges correct.

Each pass runs on the clusters that the previous one left, until they are few enough for a matrix. High-dimensional rows
are listed by float32 lower bounds, but every merge is decided by exact distances. A bound can only shrink a radius, so
it may postpone a merge to a later pass, but never causes a wrong one.

A pass *stalls* if it removes few clusters. That happens when float32 cannot distinguish near rows, or when a few hub
points are in every list. The next pass then uses exact distances and longer lists. The second stall ends the passes.
"""

from typing import NamedTuple

import numpy as np

from klados.distance.kernels.neighbors import NeighborLists
from klados.distance.kernels.products import Vectors
from klados.distance.spaces.base import MIN_PRODUCT_COLUMNS, Space
from klados.methods.hierarchy.linkage import tilings
from klados.methods.hierarchy.linkage.cluster_distance import PairwiseDistance
from klados.methods.hierarchy.linkage.linkages import Linkage
from klados.methods.hierarchy.linkage.list_rounds import merge_from_lists
from klados.methods.hierarchy.linkage.list_search import ListedClusters, ListSearch
from klados.methods.hierarchy.linkage.listing import list_neighbors
from klados.methods.hierarchy.linkage.members import MemberLists
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.linkage.tilings import Tiling
from klados.runtime.arrays import Array

# Up to these cluster counts, a matrix is faster than another pass. A pairwise pass costs the same at any count.
TARGET_CLUSTER_COUNT = 20_000
_TARGET_WIDE_CLUSTER_COUNT = 30_000
_WIDE_COLUMN_THRESHOLD = 100
MIN_MERGED_FRACTION = 0.15  # a pass stalls if it removes less than this fraction of the clusters
_PAIRWISE_LIST_GROWTH = 3  # the factor applied to the list length after a stall


class PartialLinkage(NamedTuple):
    """The merges made by the passes, and the clusters that remain.

    Attributes:
        merges: Pairs of points, not sorted by height.
        representatives: One point of each remaining cluster.
        weights: The weight of each remaining cluster.
        tiling: The distances between the remaining clusters.
    """

    merges: Merges
    representatives: Array
    weights: Array
    tiling: Tiling


def get_target_cluster_count(space: Space) -> int:
    """Return the cluster count at which pairwise passes stop and a matrix is built."""
    return _TARGET_WIDE_CLUSTER_COUNT if space.operations_per_pair > _WIDE_COLUMN_THRESHOLD else TARGET_CLUSTER_COUNT


def choose_neighbor_count(space: Space, linkage: Linkage) -> int:
    """Return the list length for a pairwise pass. Longer lists leave a smaller matrix, but cost more to search."""
    if space.has_slow_single_pairs and linkage.is_average:
        return 16
    # Unlike a maximum, a mean has no early exit.
    is_costly = linkage.is_average and space.operations_per_pair >= MIN_PRODUCT_COLUMNS
    return 24 if len(space) < (60_000 if is_costly else 30_000) else 64


def run_pairwise_passes(space: Space, linkage: Linkage, weights: Array, multiplier: float) -> PartialLinkage:
    """Merge using all pairs of points. `multiplier` is as in `PairwiseDistance`."""
    cluster_distance = _create_pairwise_distance(space, MemberLists.from_singletons(len(space)), multiplier)
    representatives, merge_batches = np.arange(len(space)), [Merges.from_capacity(0)]
    stall_count = 0
    while (is_first_pass := len(merge_batches) == 1) or (
        len(representatives) > get_target_cluster_count(space) and stall_count < 2
    ):
        neighbor_count = choose_neighbor_count(space, linkage) * _PAIRWISE_LIST_GROWTH**stall_count
        divisor = compute_divisors(linkage, weights)
        if is_first_pass and not linkage.is_center_based:
            lists = _list_point_neighbors(space, cluster_distance, neighbor_count)
        else:
            tiling = tilings.tile_pairwise_distances(cluster_distance, space, linkage.recurrence, representatives)
            lists = list_neighbors(tiling, divisor, neighbor_count)
        lists.cap_radii()
        leaves = ListedClusters(
            representatives, weights, divisor, lists, linkage.is_center_based, accepts_radius_ties=True
        )
        search = ListSearch.from_leaves(cluster_distance, linkage.recurrence, leaves)
        merges = merge_from_lists(search, space.operations_per_pair)
        remaining = search.members.list_clusters()
        weights = search.weight[remaining]
        stall_count += len(merges.heights) < MIN_MERGED_FRACTION * len(representatives)
        merge_batches.append(merges.map_indices(representatives))
        representatives = representatives[remaining]
    tiling = tilings.tile_pairwise_distances(cluster_distance, space, linkage.recurrence, representatives)
    return PartialLinkage(Merges.from_batches(merge_batches), representatives, weights, tiling)


def _create_pairwise_distance(space: Space, members: MemberLists, multiplier: float) -> PairwiseDistance:
    rows = space.get_pair_rows()
    assert rows is not None
    return PairwiseDistance(rows, members, multiplier, np.zeros(len(space)))


def compute_divisors(linkage: Linkage, weights: Array) -> Array:
    """Return `divisor` such that the criterion of a and b is their distance / (divisor[a] + divisor[b])."""
    return 1 / weights if linkage.is_center_based else np.full(len(weights), 0.5)


def _list_point_neighbors(space: Space, cluster_distance: PairwiseDistance, neighbor_count: int) -> NeighborLists:
    """Build the neighbour lists of the individual points, from lower bounds if the space provides them."""
    points, divisor = np.arange(len(space)), np.full(len(space), 0.5)
    if not isinstance(vectors := cluster_distance.rows, Vectors):
        return list_neighbors(tilings.tile_points(space, points), divisor, neighbor_count)
    lists = list_neighbors(tilings.tile_vectors(vectors, points, as_bounds=True), divisor, neighbor_count)
    vectors.convert_squares(lists.radius)
    vectors.convert_squares(lists.distance)
    return lists
