"""The nearest neighbour of a cluster, found from the neighbour lists of its leaves instead of a matrix.

Each leaf has a list of near neighbours, and a radius such that no unlisted leaf is nearer. A listed criterion need only
be a lower bound. Invariant: each cluster also has a radius, and any cluster that is in none of its leaves' lists is at
least that far from it. Under a reducible linkage, other merges preserve this. So the nearest listed cluster within the
radius is the true nearest neighbour.

The criterion of clusters a and b is `distance / (divisor[a] + divisor[b])`. A divisor is 1 / weight under Ward's
linkage, and otherwise ½.

Criteria that agree to 43 bits are tied. A tie goes to the lighter cluster, and then to the lower XOR of the two
representatives. A union is heavier than its children, so this order is reducible too, and defines one tree. That tree
does not depend on the lists, which differ between processors.
"""

from typing import NamedTuple

import numpy as np

from klados.distance.kernels.neighbors import NeighborLists
from klados.methods.hierarchy.linkage.cluster_distance import (
    ClusterDistance,
    apply_merge,
    combine_variances,
    compute_cluster_distance,
)
from klados.methods.hierarchy.linkage.linkages import MergePair, Recurrence, compute_fraction, update_distance
from klados.methods.hierarchy.linkage.members import END, MemberLists, join_members
from klados.runtime.arrays import Array, unsigned
from klados.runtime.jit import inline, step

UNRESOLVED = -1  # in place of a nearest neighbour that the lists cannot prove
_MIN_DEFICIT = 1e-300  # positive, since a deficit of 0 marks a cluster that is not a candidate
_BOUND_TOLERANCE = 1e-10  # the relative error allowed for in a bound
_SPLIT_FACTOR = 2.0**10 + 1  # Veltkamp's splitting with this factor rounds off 10 of the 53 bits


class ListedClusters(NamedTuple):
    """The input clusters, for which `lists` was built. They are the leaves of this algorithm.

    Attributes:
        representative: The index of each in the `ClusterDistance`, in ascending order.
        accepts_radius_ties: Whether a neighbour on the radius is accepted, though an unlisted one may win the tie.
    """

    representative: Array
    weight: Array
    divisor: Array
    lists: NeighborLists
    is_ward: bool
    accepts_radius_ties: bool


class ListSearch(NamedTuple):
    """The current clusters, each indexed by one of its leaves, and all that a search reads."""

    cluster_distance: ClusterDistance
    recurrence: Recurrence
    leaves: ListedClusters
    min_weight: float
    members: MemberLists
    weight: Array
    divisor: Array
    radius: Array
    mean_divisor: Array  # of its leaves
    variance: Array  # under Ward's linkage, the variance of its leaves' centres; else 0

    @classmethod
    def from_leaves(
        cls, cluster_distance: ClusterDistance, recurrence: Recurrence, leaves: ListedClusters
    ) -> ListSearch:
        return cls(
            cluster_distance,
            recurrence,
            leaves,
            min_weight=float(leaves.weight.min()),
            members=MemberLists.from_singletons(len(leaves.weight)),
            weight=leaves.weight.copy(),
            divisor=leaves.divisor.copy(),
            radius=leaves.lists.radius.copy(),
            mean_divisor=leaves.divisor.copy(),
            variance=np.zeros(len(leaves.weight)),
        )


class SearchScratch(NamedTuple):
    """The working memory of one thread."""

    candidates: Array  # the clusters that may be nearest to the query cluster
    bound: Array  # by cluster: first its deficit, then a lower bound on its criterion; 0 between searches

    @classmethod
    def from_size(cls, size: int) -> SearchScratch:
        return cls(np.empty(size + 1, np.int64), np.zeros(size))


@step
def find_nearest(search: ListSearch, scratch: SearchScratch, a: int, may_scan_all: bool) -> tuple[float, int]:
    """Return the criterion from `a` to its nearest neighbour, and that neighbour or `UNRESOLVED`.

    If `may_scan_all`, a search that the lists cannot resolve measures every cluster.
    """
    radius = search.radius[a]
    criterion, nearest = _select_nearest(search, scratch, a, _list_candidates(search, scratch, a), radius)
    if not search.leaves.accepts_radius_ties and _round_criterion(criterion) == _round_criterion(radius):
        nearest = UNRESOLVED
    if nearest == UNRESOLVED and may_scan_all:
        return _select_nearest(search, scratch, a, _list_all_clusters(search.members, scratch), np.inf)
    return criterion, nearest


@step
def _select_nearest(
    search: ListSearch, scratch: SearchScratch, a: int, candidate_count: int, limit: float
) -> tuple[float, int]:
    """Return the criterion and the index of the nearest candidate, or `limit` and `UNRESOLVED` if all exceed it."""
    representative = search.leaves.representative
    best, nearest, best_key = limit, UNRESOLVED, (_round_criterion(limit), np.inf, 0)
    for index in range(candidate_count):
        b = scratch.candidates[index]
        cutoff = best + abs(best) * _BOUND_TOLERANCE + _MIN_DEFICIT  # above every criterion that ties with `best`
        if b != a and not scratch.bound[b] >= cutoff:
            divisor_sum = search.divisor[a] + search.divisor[b]
            point_1, point_2 = representative[min(a, b)], representative[max(a, b)]
            distance = compute_cluster_distance(
                search.cluster_distance, search.recurrence, point_1, point_2, cutoff * divisor_sum
            )
            key = _round_criterion(distance / divisor_sum), search.weight[b], point_1 ^ point_2
            if key < best_key:
                best, nearest, best_key = distance / divisor_sum, b, key
        scratch.bound[b] = 0.0
    return best, nearest


@inline
def _round_criterion(criterion: float) -> float:
    """Round to 43 bits, so that criteria that differ only by rounding errors are equal."""
    scaled = criterion * _SPLIT_FACTOR
    return scaled - (scaled - criterion) if abs(scaled) < np.inf else criterion


@inline
def _list_all_clusters(members: MemberLists, scratch: SearchScratch) -> int:
    """Make every cluster a candidate, and return their number."""
    candidate_count = 0
    for leaf in range(len(members.cluster)):
        scratch.candidates[candidate_count] = leaf
        candidate_count += members.cluster[leaf] == leaf
    return candidate_count


@inline
def _list_candidates(search: ListSearch, scratch: SearchScratch, a: int) -> int:
    """Fill `scratch` with the clusters in the lists of the leaves of `a`, lowest bound first. Return their number."""
    candidates, bound = scratch
    candidate_count, mean_scaled_radius, mean_radius = _sum_deficits(search.leaves, search.members, scratch, a)
    min_index = 0
    for index in range(candidate_count):
        b = candidates[index]
        # The mean over all pairs of leaves, if every unlisted pair were exactly at its radius.
        mean = (mean_scaled_radius + mean_radius * search.mean_divisor[b]) * (1 - _BOUND_TOLERANCE) - bound[b]
        distance = mean - (search.variance[a] + search.variance[b])
        bound[b] = np.inf if b == a else distance / (search.divisor[a] + search.divisor[b])
        if bound[b] < bound[candidates[min_index]]:
            min_index = index
    candidates[0], candidates[min_index] = candidates[min_index], candidates[0]  # its criterion prunes most others
    return candidate_count


@inline
def _sum_deficits(
    leaves: ListedClusters, members: MemberLists, scratch: SearchScratch, a: int
) -> tuple[int, float, float]:
    """List the candidates for `a`, each with its deficit: the weighted sum of how far its pairs are below the radius.

    Returns:
        The number of candidates, and the weighted means over the leaves of `a` of radius × divisor and of radius.
    """
    lists, (candidates, deficit) = leaves.lists, scratch
    candidate_count = 0
    mean_scaled_radius = mean_radius = 0.0
    leaf = a
    while leaf != END:
        radius, fraction, divisor = lists.radius[leaf], members.fraction[leaf], leaves.divisor[leaf]
        mean_scaled_radius += fraction * radius * divisor
        mean_radius += fraction * radius
        for index in range(lists.length[leaf]):
            other_leaf = unsigned(lists.neighbor[leaf, index])
            b = unsigned(members.cluster[other_leaf])
            # Branch-free append: `b` is always written, but counted only on its first occurrence.
            candidates[unsigned(candidate_count)] = b
            candidate_count += deficit[b] == 0
            pair_deficit = (radius - lists.distance[leaf, index]) * (divisor + leaves.divisor[other_leaf])
            deficit[b] += max(fraction * members.fraction[other_leaf] * pair_deficit, _MIN_DEFICIT)
        leaf = members.next_member[leaf]
    return candidate_count, mean_scaled_radius, mean_radius


@step
def merge_clusters(search: ListSearch, a: int, b: int, height: float) -> None:
    """Merge cluster `b` into `a`, and compute a radius for the union that preserves the invariant."""
    cluster_distance, recurrence, leaves = search.cluster_distance, search.recurrence, search.leaves
    weight, divisor, radius, variance = search.weight, search.divisor, search.radius, search.variance
    min_weight, mean_divisor = search.min_weight, search.mean_divisor
    fraction_a = compute_fraction(recurrence, weight[b], weight[a])
    fraction_b = compute_fraction(recurrence, weight[a], weight[b])
    distance = height * (divisor[a] + divisor[b])
    apply_merge(cluster_distance, leaves.representative[a], leaves.representative[b], fraction_a, fraction_b, distance)
    join_members(search.members, a, b, fraction_a, fraction_b)
    if leaves.is_ward:
        # Ward's recurrence is monotone in the third cluster's weight, so its minimum is at `min_weight` or at infinity.
        numerator = (weight[a] + min_weight) * radius[a] + (weight[b] + min_weight) * radius[b] - min_weight * height
        radius[a] = min(numerator / (weight[a] + weight[b] + min_weight), radius[a] + radius[b] - height)
        variance[a] = combine_variances(fraction_a, fraction_b, variance[a], variance[b], distance)
        divisor[a] = 1 / (weight[a] + weight[b])
    else:
        radius[a] = update_distance(
            recurrence, MergePair(weight[a], weight[b], height, 0.0, 0.0), radius[a], radius[b], 0.0, 0.0
        )
    mean_divisor[a] = fraction_a * mean_divisor[a] + fraction_b * mean_divisor[b]
    weight[a] += weight[b]
