"""Nearest-neighbour search in a k-d tree, by branch and bound (Friedman, Bentley and Finkel, 1977).

The search minimizes a linkage's criterion instead of the distance, and prunes a box whose lower bound is not below the
best criterion so far. Every criterion is non-decreasing in the distance and in the other point's height, and has no
interior minimum in its weight. So the lower bound for a box is the criterion at the box's nearest point, its minimum
height, and either its minimum or its maximum weight.

The search is bottom-up: it starts in the query's leaf, which is the most likely to contain a near neighbour.
"""

import numpy as np

from klados.distance.kernels.tiles import LANES
from klados.methods.hierarchy.linkage.kdtree import (
    HEIGHT_FROM_END,
    LANE_BITS,
    LANE_MASK,
    WEIGHT_FROM_END,
    KdTree,
    get_value,
)
from klados.methods.hierarchy.linkage.linkages import Ranking, compute_criterion
from klados.runtime.arrays import Array, unsigned
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline, method
from klados.runtime.simd import (
    LANE_INDICES,
    Lanes,
    broadcast_scalar,
    load,
    maximum,
    minimum,
    multiply_add,
    pack_mask,
    reduce_min,
    store,
    where,
)

NOT_FOUND = -1
_LEAF_LEVEL = -1
_PENDING_COLUMN = LANES  # the column of `stack` that holds the bitmask of unvisited children


def estimate_search_operations(size: int, column_count: int) -> int:
    """Estimate the values that a search reads. Each column about doubles the points read beyond the nearest leaves."""
    return min(size, 2 * LANES + (1 << column_count)) * (column_count + WEIGHT_FROM_END)


def choose_chunk_size(size: int, column_count: int) -> int:
    """Return the slots per thread task: enough to amortize the call, but few enough to respond to Ctrl-C."""
    chunk_size = min(max(256, 2**16 >> column_count), 8192)
    return max(4, min(chunk_size, 10**10 // (size * column_count))) if column_count > LANES else chunk_size


@inline
def search_tree(tree: KdTree, ranking: Ranking, slot: int, best: float, stack: Array) -> tuple[float, int]:
    """Return the minimum criterion from `slot` to another slot, and that slot, or `NOT_FOUND` if none is below `best`.

    For each level above the current node, `stack` holds the lower bounds of that ancestor's children, followed by the
    bitmask of its unvisited children.
    """
    root_level = len(tree.level_starts) - 1
    nearest_slot = NOT_FOUND
    level = _LEAF_LEVEL  # of the current node
    level_index = slot >> LANE_BITS  # the current node's index within its level
    top_level = _LEAF_LEVEL  # the level of the highest ancestor of `slot` visited so far
    while True:
        pending = 0
        child = 0
        if level > _LEAF_LEVEL:
            bounds = compute_child_bounds(tree, ranking, slot, tree.level_starts[unsigned(level)] + level_index)
            pending = pack_mask(bounds < best)
            if level == top_level:  # the child that contains `slot` has already been searched
                pending &= ~(1 << ((slot >> LANE_BITS * (level + 1)) & LANE_MASK))
            if pending:  # descend into the child with the lowest bound first
                store(stack, (level, 0), bounds)
                best_children = pending & pack_mask(bounds == reduce_min(where(bounds < best, bounds, np.inf)))
                child = find_lowest_bit(best_children or pending)
        else:
            best, leaf_slot = search_leaf(
                ranking, tree, slot, level_index, compute_squared_distances(tree, slot, level_index), best
            )
            nearest_slot = nearest_slot if leaf_slot == NOT_FOUND else leaf_slot

        while not pending and level < top_level:  # backtrack to a node with a child whose bound is below `best`
            level += 1
            level_index >>= LANE_BITS
            pending = int(stack[unsigned(level), _PENDING_COLUMN]) & pack_mask(load(stack, (level, 0), LANES) < best)
            child = find_lowest_bit(pending)

        if pending:
            stack[unsigned(level), _PENDING_COLUMN] = pending ^ (1 << child)
            level -= 1
            level_index = level_index << LANE_BITS | child
        elif top_level < root_level:  # this ancestor's subtree is complete, so continue with its parent
            top_level += 1
            level = top_level
            level_index >>= LANE_BITS
        else:
            return best, nearest_slot


@inline
def compute_squared_distances(tree: KdTree, slot: int, leaf: int) -> Lanes:
    """Return the squared distances from `slot` to the points of `leaf`, with NaN for an empty lane."""
    squares = broadcast_scalar(0.0, LANES)
    for column in range(tree.leaves.shape[1] - WEIGHT_FROM_END):
        difference = load(tree.leaves, (leaf, column, 0), LANES) - get_value(tree, slot, column)
        squares = multiply_add(difference, difference, squares)
    return squares


@method
def search_leaf(ranking: Ranking, tree: KdTree, slot: int, leaf: int, squares: Lanes, best: float) -> tuple[float, int]:
    """Return the result of `search_tree` restricted to `leaf`, given the squared distances to its points."""
    weight_column, height_column = tree.leaves.shape[1] - WEIGHT_FROM_END, tree.leaves.shape[1] - HEIGHT_FROM_END
    weights = load(tree.leaves, (leaf, weight_column, 0), LANES)
    heights = load(tree.leaves, (leaf, height_column, 0), LANES)
    criteria = compute_criterion(
        ranking, squares, get_value(tree, slot, weight_column), weights, get_value(tree, slot, height_column), heights
    )
    first_slot = leaf << LANE_BITS
    is_other = load(LANE_INDICES, 0, LANES) != float(slot - first_slot)
    is_nearer = (criteria < best) & is_other  # an empty lane is NaN, and so never nearer
    if not pack_mask(is_nearer):
        return best, NOT_FOUND
    best = reduce_min(where(is_nearer, criteria, np.inf))
    return best, first_slot + find_lowest_bit(pack_mask(is_nearer & (criteria == best)))


@inline
def compute_child_bounds(tree: KdTree, ranking: Ranking, slot: int, node: int) -> Lanes:
    """Return, for each child of `node`, a lower bound on the criterion from `slot` to the points in its box."""
    weight_column, height_column = tree.leaves.shape[1] - WEIGHT_FROM_END, tree.leaves.shape[1] - HEIGHT_FROM_END
    squares = broadcast_scalar(0.0, LANES)
    for column in range(weight_column):
        x = get_value(tree, slot, column)
        low, high = load(tree.low, (node, column, 0), LANES), load(tree.high, (node, column, 0), LANES)
        difference = minimum(maximum(low, x), high) - x
        squares = multiply_add(difference, difference, squares)
    a, fa = get_value(tree, slot, weight_column), get_value(tree, slot, height_column)
    min_weights = load(tree.low, (node, weight_column, 0), LANES)
    max_weights = load(tree.high, (node, weight_column, 0), LANES)
    min_heights = load(tree.low, (node, height_column, 0), LANES)
    bound_at_min_weight = compute_criterion(ranking, squares, a, min_weights, fa, min_heights)
    bound_at_max_weight = compute_criterion(ranking, squares, a, max_weights, fa, min_heights)
    return minimum(bound_at_min_weight, bound_at_max_weight)
