"""List each point's neighbours within a radius in a k-d tree, and select its core distance from that list.

The 16 points of a leaf are queried together, one in each SIMD lane, so they share one traversal. Their initial radius
is estimated from the distances within the leaf, which avoids sorting. A list that fills up drops its farther half and
shrinks its radius, and a list with too little weight for a core distance is built again.

Invariant: a list holds every point nearer than its radius, and none that is farther. All distances are squared.
"""

import numpy as np

from klados.distance.kernels.neighbors import NeighborLists
from klados.distance.kernels.tiles import LANES
from klados.methods.hierarchy.linkage.kdtree import LANE_BITS, LANE_MASK, WEIGHT_FROM_END, KdTree
from klados.methods.hierarchy.linkage.kdtree_search import compute_squared_distances
from klados.runtime.arrays import Array, signed, unsigned
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline, step
from klados.runtime.selection import quickselect
from klados.runtime.simd import (
    Lanes,
    broadcast_scalar,
    extract_lane,
    load,
    maximum,
    minimum,
    multiply_add,
    pack_mask,
    reduce_max,
    reduce_min,
    reduce_sum,
    where,
)

STACK_SHAPE = (16 * LANES, 2)  # a level and an index within it, for the children of one node at each of 16 levels


@inline
def estimate_leaf_spacing(tree: KdTree, leaf: int) -> float:
    """Return the mean distance to the fourth nearest other point in `leaf`, or infinity if it has too few points."""
    first = second = third = fourth = fifth = broadcast_scalar(np.inf, LANES)
    for lane in range(LANES):
        squares = compute_squared_distances(tree, leaf << LANE_BITS | lane, leaf)
        squares = where(squares == squares, squares, np.inf)
        fifth = minimum(fifth, maximum(fourth, squares))
        fourth = minimum(fourth, maximum(third, squares))
        third = minimum(third, maximum(second, squares))
        second = minimum(second, maximum(first, squares))
        first = minimum(first, squares)
    return reduce_sum(fifth) / LANES


@step
def list_leaf_neighbors(tree: KdTree, leaf: int, lists: NeighborLists, stack: Array) -> None:
    """Fill the empty `lists`, one for each lane of `leaf`. A lane of radius 0 is skipped."""
    _scan_leaf(tree, leaf, pack_mask(load(lists.radius, 0, LANES) > 0), leaf, lists)
    for top_level in range(len(tree.level_starts)):
        visited_child = leaf >> LANE_BITS * top_level
        children = _find_near_children(tree, leaf, top_level, visited_child >> LANE_BITS, lists.radius)
        children &= ~(1 << (visited_child & LANE_MASK))
        stack_size = _push_children(stack, 0, top_level, visited_child >> LANE_BITS, children)
        while stack_size:
            stack_size -= 1
            level, child = stack[unsigned(stack_size), 0], stack[unsigned(stack_size), 1]
            queries = pack_mask(_compute_box_distances(tree, leaf, level, child) < load(lists.radius, 0, LANES))
            if not level:
                _scan_leaf(tree, leaf, queries, child, lists)
            elif queries:
                children = _find_near_children(tree, leaf, level - 1, child, lists.radius)
                stack_size = _push_children(stack, stack_size, level - 1, child, children)


@inline
def _push_children(stack: Array, stack_size: int, level: int, level_index: int, children: int) -> int:
    """Push the `children` bitmask of a node, and return the new stack size."""
    while children:
        stack[unsigned(stack_size), 0] = level
        stack[unsigned(stack_size), 1] = level_index << LANE_BITS | find_lowest_bit(children)
        stack_size += 1
        children &= children - 1
    return stack_size


@inline
def _find_near_children(tree: KdTree, leaf: int, level: int, level_index: int, radius: Array) -> int:
    """Return the bitmask of a node's children whose boxes are within the largest `radius` of the box of `leaf`."""
    node = tree.level_starts[unsigned(level)] + level_index
    parent, lane = unsigned(leaf >> LANE_BITS), unsigned(leaf & LANE_MASK)
    squares = broadcast_scalar(0.0, LANES)
    for column in range(tree.leaves.shape[1] - WEIGHT_FROM_END):
        above = load(tree.low, (node, column, 0), LANES) - tree.high[parent, unsigned(column), lane]
        below = tree.low[parent, unsigned(column), lane] - load(tree.high, (node, column, 0), LANES)
        difference = maximum(maximum(above, below), 0.0)
        squares = multiply_add(difference, difference, squares)
    return pack_mask(squares < reduce_max(load(radius, 0, LANES)))


@inline
def _compute_box_distances(tree: KdTree, leaf: int, level: int, child: int) -> Lanes:
    """Return the distances from the points of `leaf` to the box of a child of a node at `level`."""
    node, lane = unsigned(tree.level_starts[unsigned(level)] + (child >> LANE_BITS)), unsigned(child & LANE_MASK)
    squares = broadcast_scalar(0.0, LANES)
    for column in range(tree.leaves.shape[1] - WEIGHT_FROM_END):
        x = load(tree.leaves, (leaf, column, 0), LANES)
        low, high = tree.low[node, unsigned(column), lane], tree.high[node, unsigned(column), lane]
        difference = minimum(maximum(x, low), high) - x
        squares = multiply_add(difference, difference, squares)
    return squares


@inline
def _scan_leaf(tree: KdTree, leaf: int, queries: int, other_leaf: int, lists: NeighborLists) -> None:
    """Add the near points of `other_leaf` to the lists of the lanes of `leaf` in the bitmask `queries`."""
    while queries:
        query = find_lowest_bit(queries)
        queries &= queries - 1
        squares = compute_squared_distances(tree, leaf << LANE_BITS | query, other_leaf)
        near_lanes = pack_mask(squares < lists.radius[unsigned(query)]) & ~(signed(other_leaf == leaf) << query)
        if near_lanes:
            length = lists.length[unsigned(query)]
            while near_lanes:
                lane = find_lowest_bit(near_lanes)
                near_lanes &= near_lanes - 1
                lists.neighbor[unsigned(query), unsigned(length)] = other_leaf << LANE_BITS | lane
                lists.distance[unsigned(query), unsigned(length)] = extract_lane(squares, lane)
                length += 1
            lists.length[unsigned(query)] = length
            if length > lists.neighbor.shape[1] - LANES:  # another leaf might not fit
                _drop_farther_half(lists, query)


@step
def _drop_farther_half(lists: NeighborLists, query: int) -> None:
    distances, length = lists.distance[query], lists.length[query]
    kept_count = (lists.neighbor.shape[1] - LANES) // 2
    quickselect(distances, lists.neighbor[query], 0, length, kept_count)
    for index in range(kept_count, length):
        lists.radius[query] = min(lists.radius[query], distances[index])
    lists.length[query] = kept_count


@inline
def select_weighted_distance(lists: NeighborLists, query: int, weights: Array, threshold: float) -> float:
    """Return the smallest distance within which the listed `weights` reach `threshold`, or else infinity."""
    distances, neighbors = lists.distance[query], lists.neighbor[query]
    start, stop = 0, lists.length[query]
    while stop - start > LANES:
        middle = max((start + stop) >> 1, start + LANES)
        quickselect(distances, neighbors, start, stop, middle)
        nearer_weight = 0.0
        for index in range(start, middle):
            nearer_weight += weights[unsigned(neighbors[index])]
        if nearer_weight < threshold:
            start, threshold = middle, threshold - nearer_weight
        else:
            stop = middle
    # A lane past `stop` may hold a stale distance, but cannot reach `threshold` at a smaller one than a valid lane.
    candidates, totals = load(distances, start, LANES), broadcast_scalar(0.0, LANES)
    for index in range(unsigned(start), unsigned(stop)):
        totals += where(candidates >= distances[index], weights[unsigned(neighbors[index])], 0.0)
    return reduce_min(where(totals >= threshold, candidates, np.inf))
