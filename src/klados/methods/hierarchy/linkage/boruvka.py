"""The minimum spanning tree of low-dimensional points, by Borůvka's (1926) algorithm on a k-d tree.

The first outgoing edge of any component of a forest, in the edge order of `spanning_tree`, belongs to the tree. Each
round adds that edge for every component, which at least halves their number. `neighbor_edges` adds most edges from
neighbour lists, and the rounds of this module search the k-d tree for the others.

Two rules prune most searches. The k-d tree stores each point's component in its weight column and its core distance in
its height column, so a search skips any box that contains only the query's component. And a point's reachability to
other components never decreases, so a point is not queried while its lower bound cannot improve its component's edge.

One large component may also be skipped in each round. We skip the most compact: a dense cluster inside a ring is almost
equidistant from all points of the ring, so its searches would prune nothing.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from klados.distance.kernels.tiles import LANES
from klados.methods.hierarchy.linkage import kdtree
from klados.methods.hierarchy.linkage.kdtree import HEIGHT_FROM_END, LANE_BITS, WEIGHT_FROM_END, KdTree
from klados.methods.hierarchy.linkage.kdtree_search import (
    NOT_FOUND,
    choose_chunk_size,
    estimate_search_operations,
    search_tree,
)
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.linkage.neighbor_edges import join_listed_neighbors
from klados.methods.hierarchy.linkage.spanning_forest import (
    SpanningForest,
    compress_paths,
    compute_reachability,
    get_edge_key,
    join_components,
)
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.methods.hierarchy.linkage.store import SCRATCH_SHAPE
from klados.runtime.arrays import Array, select_evenly_spaced
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline, kernel
from klados.runtime.jobs import Job, split_into_slices
from klados.runtime.reductions import take_in_chunks
from klados.runtime.simd import Lanes, extract_lane, load, maximum, pack_mask, reduce_min, where

_SAMPLE_SIZE = 256
_LARGE_COMPONENT_DIVISOR = 16  # a component is large if it has more than 1/16 of the points
_HASH_TABLE_SIZE = 64  # a power of two
_HASH_MULTIPLIER, _HASH_SHIFT = 0x9E3779B1, 16  # Fibonacci hashing
_SMALLEST_FLOAT = 5e-324


@inline
def _to_exclusive_bound(reachability: float) -> float:
    """Return a slightly larger value, so that a search for smaller ones also finds the ties of `reachability`."""
    return reachability * (1 + 1e-15) + _SMALLEST_FLOAT


class EdgeSearch(NamedTuple):
    """The search for each point's first edge to another component. Arrays are indexed by slot."""

    forest: SpanningForest
    neighbor: Array  # the other end of that edge, or `NOT_FOUND` if it is not known
    length: Array  # of that edge
    min_reachability: Array  # a lower bound on its reachability
    edge_bound: Array  # by component: slightly above the reachability of its first known outgoing edge

    def compute_criterion(self, d: Lanes, a: float, b: Lanes, fa: float, fb: Lanes) -> Lanes:
        """Return the reachability, or infinity within a component."""
        return where(b == a, np.inf, maximum(maximum(d, fa), fb))

    def search_leaf(self, tree: KdTree, slot: int, leaf: int, squares: Lanes, best: float) -> tuple[float, int]:
        """Keep the first edge from `slot` in `neighbor` and `length`, and return the new bound."""
        forest, column_count = self.forest, tree.leaves.shape[1]
        is_other = load(tree.leaves, (leaf, column_count - WEIGHT_FROM_END, 0), LANES) != float(forest.component[slot])
        core_distances = load(tree.leaves, (leaf, column_count - HEIGHT_FROM_END, 0), LANES)
        reachability = maximum(maximum(squares, forest.core_distance[slot]), core_distances)
        is_candidate = is_other & (reachability < best)  # an empty lane is NaN
        if not pack_mask(is_candidate):
            return best, NOT_FOUND
        min_reachability = reduce_min(where(is_candidate, reachability, np.inf))
        tied_lanes = pack_mask(is_candidate & (reachability == min_reachability))
        while tied_lanes:
            lane = find_lowest_bit(tied_lanes)
            tied_lanes &= tied_lanes - 1
            other, length = leaf << LANE_BITS | lane, extract_lane(squares, lane)
            if self.neighbor[slot] == NOT_FOUND or get_edge_key(forest, slot, other, length) < _get_key(self, slot):
                self.neighbor[slot], self.length[slot] = other, length
        return min(best, _to_exclusive_bound(min_reachability)), NOT_FOUND


@inline
def _get_key(search: EdgeSearch, slot: int) -> tuple[float, float, int, int]:
    return get_edge_key(search.forest, slot, search.neighbor[slot], search.length[slot])


def build_boruvka_tree(coordinates: Array, weights: Array, min_samples: int) -> SpanningTree:
    """Return the minimum spanning tree, with its edges unsorted and all distances squared."""
    size = len(coordinates)
    order = kdtree.compute_point_order(coordinates)
    forest = SpanningForest(order, np.zeros(size), np.zeros(size), np.arange(size), Merges.from_capacity(size))
    tree = kdtree.build_tree(coordinates, order, forest.list_radius, forest.core_distance)
    join_listed_neighbors(tree, forest, take_in_chunks(weights, order), min_samples)
    core_distances = np.zeros(size)
    if min_samples > 1:
        core_distances[order] = forest.core_distance
        kdtree.set_column(tree, HEIGHT_FROM_END, forest.core_distance)
    _join_by_searches(tree, forest, coordinates[order[select_evenly_spaced(size, _SAMPLE_SIZE)]])
    return SpanningTree(forest.edges.pairs[1:], forest.edges.heights[1:], core_distances)  # slot 0 is the root


def _join_by_searches(tree: KdTree, forest: SpanningForest, sample_points: Array) -> None:
    """Run rounds until `forest` has one component. `sample_points` are those of evenly spaced slots."""
    size, column_count = len(forest.order), sample_points.shape[1]
    min_reachability = np.maximum(forest.list_radius, forest.core_distance)
    search = EdgeSearch(forest, np.full(size, NOT_FOUND), np.empty(size), min_reachability, np.full(size, np.inf))
    chunks = split_into_slices(size, choose_chunk_size(size, column_count))
    while forest.component.any():
        kdtree.set_column(tree, WEIGHT_FROM_END, forest.component)
        job = Job("Finding neighbours", size * estimate_search_operations(size, column_count))
        sample_components = forest.component[select_evenly_spaced(size, _SAMPLE_SIZE)]
        skipped_component = _choose_skipped_component(sample_components, sample_points)
        slots = np.concatenate(job.map(partial(_search_chunk, tree, search, skipped_component), chunks))
        job.run(_add_first_edges, search, slots, skipped_component)


def _choose_skipped_component(components: Array, points: Array) -> int:
    """Return the large component with the smallest extent in the sample `points`, or `NOT_FOUND`."""
    roots, counts = np.unique(components, return_counts=True)
    large_roots = roots[counts * _LARGE_COMPONENT_DIVISOR > len(components)]
    return int(min(large_roots, key=lambda root: np.ptp(points[components == root], axis=0).max(), default=NOT_FOUND))


def _search_chunk(tree: KdTree, search: EdgeSearch, skipped_component: int, chunk: slice) -> Array:
    """Return the slots of `chunk` that have a known edge after the search."""
    _find_neighbors(tree, search, skipped_component, chunk.start, chunk.stop)
    return np.flatnonzero(search.neighbor[chunk] != NOT_FOUND) + int(chunk.start)


@kernel
def _find_neighbors(tree: KdTree, search: EdgeSearch, skipped_component: int, start: int, stop: int) -> None:
    """Search from each point in [start, stop) that could improve its component's first outgoing edge.

    Each call caches the bounds of recently seen components in a small private hash table.
    """
    stack = np.empty(SCRATCH_SHAPE)
    cached_components = np.full(_HASH_TABLE_SIZE, NOT_FOUND)
    cached_bounds = np.empty(_HASH_TABLE_SIZE)
    for slot in range(start, stop):
        component = search.forest.component[slot]
        if component == skipped_component or search.neighbor[slot] != NOT_FOUND:
            continue
        entry = (component * _HASH_MULTIPLIER >> _HASH_SHIFT) & (_HASH_TABLE_SIZE - 1)
        if cached_components[entry] != component:
            cached_components[entry] = component
            cached_bounds[entry] = search.edge_bound[component]
        if search.min_reachability[slot] < cached_bounds[entry]:
            cached_bounds[entry] = search_tree(tree, search, slot, cached_bounds[entry], stack)[0]
            is_found = search.neighbor[slot] != NOT_FOUND
            search.min_reachability[slot] = _get_key(search, slot)[0] if is_found else cached_bounds[entry]


@kernel
def _add_first_edges(search: EdgeSearch, slots: Array, skipped_component: int) -> None:
    """Add the first outgoing edge of each component but `skipped_component`, among the known edges from `slots`."""
    roots, first_slots = np.empty_like(slots), np.empty_like(search.neighbor)
    for index, slot in enumerate(slots):
        roots[index] = search.forest.component[slot]
        first_slots[roots[index]] = slot
    for slot, root in zip(slots, roots):
        if _get_key(search, slot) < _get_key(search, first_slots[root]):
            first_slots[root] = slot
    for slot, root in zip(slots, roots):
        if slot == first_slots[root] and root != skipped_component:
            join_components(search.forest, slot, search.neighbor[slot], search.length[slot])
    _prepare_round(search, slots)


@inline
def _prepare_round(search: EdgeSearch, slots: Array) -> None:
    """Compress the paths in `component`, and keep only the neighbours of `slots` that are still in another one."""
    forest, neighbor, length, _, edge_bound = search
    component = forest.component
    compress_paths(component, 0, len(component))
    edge_bound[:] = np.inf
    for slot in slots:
        if component[neighbor[slot]] == component[slot]:
            neighbor[slot] = NOT_FOUND
            continue
        bound = _to_exclusive_bound(compute_reachability(forest, slot, neighbor[slot], length[slot]))
        for end_component in component[slot], component[neighbor[slot]]:
            edge_bound[end_component] = min(edge_bound[end_component], bound)
