"""The first stage of Borůvka's algorithm: core distances, and the tree edges that neighbour lists prove.

Each thread lists the edges of one chunk of the k-d tree, and joins components within it while the lists are in the CPU
cache. The few edges that remain from all chunks are then processed together.
"""

import math
from functools import partial

import numpy as np

from klados.distance.kernels.neighbors import NeighborLists
from klados.distance.kernels.tiles import LANES
from klados.methods.hierarchy.linkage.core_distances import compute_weight_threshold
from klados.methods.hierarchy.linkage.kdtree import WEIGHT_FROM_END, KdTree
from klados.methods.hierarchy.linkage.kdtree_neighbors import (
    STACK_SHAPE,
    estimate_leaf_spacing,
    list_leaf_neighbors,
    select_weighted_distance,
)
from klados.methods.hierarchy.linkage.kdtree_search import choose_chunk_size, estimate_search_operations
from klados.methods.hierarchy.linkage.spanning_forest import ListedEdges, SpanningForest, add_listed_edges
from klados.runtime.arrays import Array, unsigned
from klados.runtime.jit import inline, kernel
from klados.runtime.jobs import Job, split_into_slices

_MIN_KEPT_COUNT = 12  # neighbours that a full list keeps
_MAX_EDGES_PER_POINT = 64  # a longer list gives only a core distance, which keeps memory linear
# Initial radii are multiples of the leaf spacing, which holds about 5 points in a plane.
_MIN_RADIUS_FACTOR, _BASE_RADIUS_FACTOR, _RADIUS_FACTOR_PER_SAMPLE = 1.65, 0.9, 0.25
_SLOTS_PER_JOIN = 256  # a chunk stops after a round with fewer joins than one for this many slots
_SMALLEST_FLOAT = 5e-324


def join_listed_neighbors(tree: KdTree, forest: SpanningForest, weights: Array, min_samples: int) -> None:
    """Set the core distances and list radii of `forest`, and add the edges that the lists prove.

    The lists are then discarded, so each `list_radius` ends as a lower bound on the distance to other components.
    """
    size, column_count = len(weights), tree.leaves.shape[1] - WEIGHT_FROM_END
    chunks = split_into_slices(size, LANES * math.ceil(choose_chunk_size(size, column_count) / LANES))
    job = Job("Finding neighbours", size * estimate_search_operations(size, column_count))
    chunk_edges = job.map(partial(_join_chunk, tree, forest, weights, min_samples), chunks)
    edges = ListedEdges(*map(np.concatenate, zip(*chunk_edges)))
    edge_count = job.run(add_listed_edges, forest, edges, 0, size, 1)
    np.minimum.at(forest.list_radius, edges.source[:edge_count], edges.length[:edge_count])


def _join_chunk(tree: KdTree, forest: SpanningForest, weights: Array, min_samples: int, chunk: slice) -> ListedEdges:
    kept_count = max(_MIN_KEPT_COUNT, min(min_samples, len(weights)))
    capacity = (chunk.stop - chunk.start) * min(2 * kept_count, _MAX_EDGES_PER_POINT)
    edges = ListedEdges(np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity))
    radius_factor = max(_MIN_RADIUS_FACTOR, _BASE_RADIUS_FACTOR + _RADIUS_FACTOR_PER_SAMPLE * min_samples)
    threshold = compute_weight_threshold(min_samples) if min_samples > 1 else 0.0
    edge_count = _list_edges(
        tree, forest, weights, threshold, kept_count, radius_factor, chunk.start, chunk.stop, edges
    )
    edges = ListedEdges(*(array[:edge_count] for array in edges))
    min_join_count = (chunk.stop - chunk.start) // _SLOTS_PER_JOIN + 1
    edge_count = add_listed_edges(forest, edges, chunk.start, chunk.stop, min_join_count)
    return ListedEdges(*(array[:edge_count].copy() for array in edges))


@kernel
def _list_edges(
    tree: KdTree,
    forest: SpanningForest,
    weights: Array,
    threshold: float,
    kept_count: int,
    radius_factor: float,
    start: int,
    stop: int,
    edges: ListedEdges,
) -> int:
    """Write the edges from slots [start, stop) to `edges`, set their core distances, and return the edge count."""
    stack = np.empty(STACK_SHAPE, np.int64)
    length, radius = np.zeros(LANES, np.int64), np.zeros(LANES)
    shape = (LANES, 2 * kept_count + LANES)
    initial_lists = NeighborLists(length, radius, np.zeros(shape, np.int32), np.zeros(shape))
    max_length, edge_count = len(edges.source) // (stop - start), 0
    for first_slot in range(start, stop, LANES):
        lists, lane_count = initial_lists, min(LANES, stop - first_slot)
        radius[:lane_count] = radius_factor * estimate_leaf_spacing(tree, first_slot // LANES) + _SMALLEST_FLOAT
        pending, attempt = (1 << lane_count) - 1, 0
        while pending:
            if attempt > 1:  # an unbounded search kept too little weight, since weights are below 1
                shape = (LANES, 2 * lists.neighbor.shape[1])
                lists = NeighborLists(length, radius, np.zeros(shape, np.int32), np.zeros(shape))
            list_leaf_neighbors(tree, first_slot // LANES, lists, stack)
            for lane in range(lane_count):
                if pending >> lane & 1:
                    is_done = _set_core_distance(forest, lists, weights, threshold, first_slot + lane)
                    if is_done and length[lane] <= max_length:
                        edge_count = _append_edges(forest, lists, first_slot + lane, edges, edge_count)
                    pending ^= is_done << lane
                    length[lane], radius[lane] = 0, 0.0 if is_done else np.inf
            attempt += 1
    return edge_count


@inline
def _set_core_distance(
    forest: SpanningForest, lists: NeighborLists, weights: Array, threshold: float, slot: int
) -> bool:
    """Set the core distance of `slot` from its list, or return False if the list is too short."""
    lane = slot % LANES
    if weights[slot] >= threshold:
        return True
    core_distance = select_weighted_distance(lists, lane, weights, threshold - weights[slot])
    if core_distance == np.inf:
        if lists.length[lane] < len(weights) - 1:
            return False
        core_distance = 0.0  # all weights together are below `threshold`, so use the farthest point
        for index in range(lists.length[lane]):
            core_distance = max(core_distance, lists.distance[lane, index])
    forest.core_distance[slot] = core_distance
    return True


@inline
def _append_edges(forest: SpanningForest, lists: NeighborLists, slot: int, edges: ListedEdges, edge_count: int) -> int:
    """Append the list of `slot` to `edges`, and return the new edge count."""
    lane = unsigned(slot % LANES)
    forest.list_radius[slot] = lists.radius[lane]
    for index in range(unsigned(0), unsigned(lists.length[lane])):
        edge = unsigned(edge_count) + index
        edges.source[edge], edges.target[edge] = slot, lists.neighbor[lane, index]
        edges.length[edge] = lists.distance[lane, index]
    new_count: int = edge_count + lists.length[lane]
    return new_count
