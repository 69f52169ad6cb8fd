"""A store for the generic algorithm under a connectivity constraint (Guénard and Legendre, 2022).

Only clusters that are adjacent in a graph may merge. Each edge stores the linkage distance between its two clusters,
over all their points. A union inherits the edges of both children. If only one child was adjacent to a neighbour, a
`ClusterDistance` computes the other child's distance, and then the usual recurrence applies. So memory is linear in the
number of edges, unless the linkage is defined only by its recurrence.

A union can gain a neighbour that is nearer than its children were to each other, so heights may decrease.
"""

from typing import NamedTuple

import numpy as np

from klados.distance.kernels import condensed
from klados.distance.kernels.products import Vectors
from klados.distance.spaces.base import Space
from klados.distance.spaces.scaling import Scale
from klados.errors import InputError
from klados.methods.hierarchy.linkage.cluster_distance import (
    CenterDistance,
    ClusterDistance,
    PairwiseDistance,
    apply_merge,
    compute_cluster_distance,
    reserve_union,
)
from klados.methods.hierarchy.linkage.clusters import INACTIVE, Clusters
from klados.methods.hierarchy.linkage.generic import merge_closest
from klados.methods.hierarchy.linkage.linkages import (
    Linkage,
    MergePair,
    Recurrence,
    compute_criterion,
    compute_fraction,
    update_distance,
)
from klados.methods.hierarchy.linkage.members import END, MemberLists
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.linkage.store import Workload
from klados.methods.hierarchy.structure import find_root
from klados.runtime.arrays import Array, signed
from klados.runtime.jit import inline, lean_kernel, method
from klados.runtime.jobs import Job

_REMOVED = -1  # the target of a removed edge
_TARGET, _NEXT = range(2)
_MIN_RELATIVE_WEIGHT = 1e-12  # times the smallest positive weight. A row of weight 0 must still connect its neighbours.
_TYPICAL_DEGREE = 8
_MEMORY_HINT = "Under a constraint, only linkage='flexible' and a custom linkage or metric need a matrix."


@method
def propagate_merge(
    cluster_distance: ClusterDistance, recurrence: Recurrence, clusters: Clusters, pair: MergePair, a: int, b: int
) -> None:
    """Update `cluster_distance` for the merge of slot `b` into slot `a`."""
    fraction_a, fraction_b = compute_fraction(recurrence, pair.b, pair.a), compute_fraction(recurrence, pair.a, pair.b)
    reserve_union(cluster_distance, a, b)
    apply_merge(cluster_distance, a, b, fraction_a, fraction_b, pair.dab)


class RecurrenceDistance(NamedTuple):
    """A `ClusterDistance` that stores all distances, adjacent or not, in a condensed matrix."""

    matrix: Array
    origins: Array

    def compute_cluster_distance(self, recurrence: Recurrence, a: int, b: int, upper_bound: float) -> float:
        return float(self.matrix[self.origins[min(a, b)] + max(a, b)])

    def propagate_merge(self, recurrence: Recurrence, clusters: Clusters, pair: MergePair, a: int, b: int) -> None:
        matrix, origins = self
        for c in range(len(origins)):
            if c != a and c != b and clusters.creation_step[c] < INACTIVE:
                ac, bc = origins[min(a, c)] + max(a, c), origins[min(b, c)] + max(b, c)
                matrix[ac] = update_distance(
                    recurrence, pair, matrix[ac], matrix[bc], clusters.weight[c], clusters.height[c]
                )


class GraphStore(NamedTuple):
    """Adjacency lists. Edge e consists of half-edges 2e and 2e + 1, one in the linked list of each endpoint.

    Attributes:
        half_edges: For each half-edge, its target cluster and the next half-edge in its list.
        heads: The first half-edge of each cluster's list.
        distance: Indexed by edge.
        half_edge_from_b: During a merge of A and B, B's half-edge to each cluster. Otherwise `END`.
        edges_only: Whether a union keeps the distance of its only child that is adjacent to a cluster.
    """

    cluster_distance: ClusterDistance
    half_edges: Array
    heads: Array
    distance: Array
    half_edge_from_b: Array
    edges_only: bool

    def find_nearest(self, recurrence: Recurrence, clusters: Clusters, slot: int, scratch: Array) -> tuple[float, int]:
        weight, heights, _ = clusters
        min_criterion, neighbor, half_edge = np.inf, slot, signed(self.heads[slot])
        while half_edge != END:
            c = signed(self.half_edges[half_edge, _TARGET])
            if c != _REMOVED:
                value = compute_criterion(
                    recurrence, self.distance[half_edge >> 1], weight[slot], weight[c], heights[slot], heights[c]
                )
                if value < min_criterion:
                    min_criterion, neighbor = value, c
            half_edge = signed(self.half_edges[half_edge, _NEXT])
        return min_criterion, neighbor

    def merge_slots(self, recurrence: Recurrence, clusters: Clusters, a: int, b: int, height: float) -> bool:
        cluster_distance, half_edges, heads, _, half_edge_from_b, _ = self
        half_edge = signed(heads[b])
        while half_edge != END:
            if half_edges[half_edge, _TARGET] != _REMOVED:
                half_edge_from_b[half_edges[half_edge, _TARGET]] = half_edge
            half_edge = signed(half_edges[half_edge, _NEXT])
        weight, heights, _ = clusters
        pair = MergePair(weight[a], weight[b], _pop_edge_from_b(self, a), heights[a], heights[b])
        head_a, head_b = signed(heads[a]), signed(heads[b])
        heads[a] = END
        are_finite = _transfer_edges(self, recurrence, clusters, pair, a, b, head_a, True)
        are_finite &= _transfer_edges(self, recurrence, clusters, pair, a, b, head_b, False)
        propagate_merge(cluster_distance, recurrence, clusters, pair, a, b)
        return are_finite


@inline
def _pop_edge_from_b(store: GraphStore, c: int) -> float:
    """Remove B's edge to cluster `c`, and return its distance."""
    half_edge = signed(store.half_edge_from_b[c])
    store.half_edges[half_edge, _TARGET] = store.half_edges[half_edge ^ 1, _TARGET] = _REMOVED
    store.half_edge_from_b[c] = END
    return float(store.distance[half_edge >> 1])


@inline
def _transfer_edges(
    store: GraphStore,
    recurrence: Recurrence,
    clusters: Clusters,
    pair: MergePair,
    a: int,
    b: int,
    half_edge: int,
    is_a: bool,
) -> bool:
    """Move the list that starts at `half_edge` to the union, and return whether its updated distances are finite.

    A's list (`is_a`) must be transferred before B's.
    """
    cluster_distance, half_edges, heads, distance, half_edge_from_b, edges_only = store
    are_finite = True
    while half_edge != END:
        c, next_half_edge = signed(half_edges[half_edge, _TARGET]), signed(half_edges[half_edge, _NEXT])
        if c != _REMOVED:
            stored_distance = distance[half_edge >> 1]
            if is_a and half_edge_from_b[c] != END:
                other_distance = _pop_edge_from_b(store, c)
            elif edges_only:
                other_distance = stored_distance
            else:
                other_distance = compute_cluster_distance(cluster_distance, recurrence, b if is_a else a, c, np.inf)
            dac, dbc = (stored_distance, other_distance) if is_a else (other_distance, stored_distance)
            distance[half_edge >> 1] = update_distance(
                recurrence, pair, dac, dbc, clusters.weight[c], clusters.height[c]
            )
            are_finite &= abs(distance[half_edge >> 1]) < np.inf and other_distance == other_distance
            half_edge_from_b[c] = END
            half_edges[half_edge ^ 1, _TARGET] = a
            half_edges[half_edge, _NEXT], heads[a] = heads[a], half_edge
        half_edge = next_half_edge
    return are_finite


def merge_neighbors(
    space: Space, sample_weights: Array | None, linkage: Linkage, edges: Array, edges_only: bool
) -> Merges:
    """Return the merges along `edges`, in order, with output heights. Each connected component ends as one cluster."""
    size = len(space)
    if sample_weights is None:
        weights = np.ones(size)
    else:
        weights = np.maximum(sample_weights, _MIN_RELATIVE_WEIGHT * sample_weights[sample_weights > 0].min())
    cluster_distance, scale = _create_cluster_distance(space, weights, linkage)
    heads, half_edge_from_b = np.full((2, size), END, np.int32)
    half_edges = np.empty((2 * len(edges), 2), np.int32)
    store = GraphStore(cluster_distance, half_edges, heads, np.empty(len(edges)), half_edge_from_b, edges_only)
    job = Job("Linking the neighbours", _TYPICAL_DEGREE * edges.size * space.operations_per_pair)
    merge_count = job.run(_insert_edges, store, linkage.recurrence, np.ascontiguousarray(edges), np.arange(size))
    operation_count = _TYPICAL_DEGREE * space.operations_per_pair
    uses_centers = isinstance(cluster_distance, CenterDistance)
    operations_per_merge = operation_count if uses_centers or edges_only else size * space.operations_per_pair
    workload = Workload(operation_count, operation_count, operations_per_merge, chunk_size=1 << 16)
    pairs, heights = merge_closest(store, linkage.recurrence, Clusters.from_weights(weights), merge_count, workload)
    if linkage.is_center_based:
        heights = scale.unscale_values(linkage.to_heights(np.maximum(heights, 0), weights.sum()), linkage.power)
    if not (np.isfinite(heights).all() and np.isfinite(store.distance).all()):
        space.map_blocks("Checking dissimilarities", space, lambda *_: None)  # raises if a dissimilarity is not finite
        raise InputError(f"The {linkage.name} linkage gave a height that is not a finite number. Rescale the columns.")
    return Merges(pairs, heights)


def _create_cluster_distance(space: Space, weights: Array, linkage: Linkage) -> tuple[ClusterDistance, Scale]:
    if linkage.is_center_based and (axes := space.axes) is not None:
        vectors = Vectors.from_points(space.points, axes.weights, axes.unit, True, weights.sum())
        return CenterDistance.from_vectors(vectors, adds_variances=False), Scale(vectors.multiplier, axes.unit)
    if linkage.depends_on == "recurrence":
        matrix = space.compute_condensed(_MEMORY_HINT)
        return RecurrenceDistance(matrix, condensed.compute_origins(len(space))), Scale(1.0)
    rows = space.get_pair_rows() or space.to_matrix_space(_MEMORY_HINT).get_pair_rows()
    scale = space.choose_squaring_scale(weights.sum())
    multiplier = scale.multiplier if linkage.is_center_based else 0.0
    return PairwiseDistance(rows, MemberLists.from_singletons(len(space)), multiplier, np.zeros(len(space))), scale


@lean_kernel
def _insert_edges(store: GraphStore, recurrence: Recurrence, edges: Array, parent: Array) -> int:
    """Insert `edges` into `store`, and return the number of merges that they allow."""
    merge_count = 0
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        store.distance[edge] = compute_cluster_distance(store.cluster_distance, recurrence, a, b, np.inf)
        for half_edge, source, target in (2 * edge, a, b), (2 * edge + 1, b, a):
            store.half_edges[half_edge, _TARGET], store.half_edges[half_edge, _NEXT] = target, store.heads[source]
            store.heads[source] = half_edge
        a, b = find_root(parent, a), find_root(parent, b)
        merge_count += a != b
        parent[max(a, b)] = min(a, b)
    return merge_count
