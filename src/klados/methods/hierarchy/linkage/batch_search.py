"""Batched nearest-neighbour search in a k-d tree, for high-dimensional points.

With many columns, bounding boxes prune little, and a single query is limited by memory latency. So the loops are
interchanged: all queries visit a node while its leaves are in the CPU cache, and four queries share each load of a
leaf. Only the two lowest levels of boxes are tested, since higher levels rarely prune anything.
"""

import numpy as np

from klados.distance.kernels.tiles import LANES
from klados.methods.hierarchy.linkage.kdtree import LANE_BITS, LANE_MASK, WEIGHT_FROM_END, KdTree, get_value
from klados.methods.hierarchy.linkage.kdtree_search import NOT_FOUND, compute_child_bounds, search_leaf
from klados.methods.hierarchy.linkage.linkages import Ranking
from klados.runtime.arrays import Array
from klados.runtime.bits import find_highest_bit, find_lowest_bit
from klados.runtime.jit import inline
from klados.runtime.simd import Lanes, broadcast_scalar, load, multiply_add, pack_mask

_ALL_CHILDREN = (1 << LANES) - 1


@inline
def search_tree_in_batch(tree: KdTree, ranking: Ranking, slots: Array, min_criteria: Array, neighbor: Array) -> None:
    """For each of `slots`, write its nearest slot to `neighbor` and their criterion to `min_criteria`."""
    if not len(slots):
        return
    for index in range(len(slots)):
        min_criteria[slots[index]] = np.inf
    node_count = -(-len(tree.leaves) // LANES)  # at level 0, just above the leaves
    start_node = slots[len(slots) // 2] >> 2 * LANE_BITS
    siblings = _ALL_CHILDREN  # bitmask of the current parent's children that are not pruned
    for iteration in range(1 << find_highest_bit(2 * node_count - 1)):  # the count, rounded up to a power of two
        node = start_node ^ iteration  # enumerates ever larger subtrees around `start_node`
        parent = node >> LANE_BITS
        has_new_parent = iteration > 0 and iteration % LANES == 0
        if has_new_parent and parent << LANE_BITS < node_count:
            siblings = _find_candidate_children(tree, ranking, slots, min_criteria, tree.level_starts[1] + parent)
        if node < node_count and (siblings >> (node & LANE_MASK)) & 1:
            for index in range(0, len(slots), 4):
                batch = slots[index : index + 4]
                leaves = _find_candidate_children(tree, ranking, batch, min_criteria, node)
                while leaves:
                    _visit_leaf(
                        tree, ranking, batch, node << LANE_BITS | find_lowest_bit(leaves), min_criteria, neighbor
                    )
                    leaves &= leaves - 1


@inline
def _find_candidate_children(tree: KdTree, ranking: Ranking, slots: Array, min_criteria: Array, node: int) -> int:
    """Return a bitmask of the children of `node` that may contain a nearer neighbour for any of `slots`."""
    children = 0
    for index in range(len(slots)):
        children |= pack_mask(compute_child_bounds(tree, ranking, slots[index], node) < min_criteria[slots[index]])
        if children == _ALL_CHILDREN:
            break
    return children


@inline
def _visit_leaf(tree: KdTree, ranking: Ranking, batch: Array, leaf: int, min_criteria: Array, neighbor: Array) -> None:
    """Search `leaf` from the up to four slots in `batch`. A shorter batch repeats its last slot."""
    last = len(batch) - 1
    a, b, c, d = batch[0], batch[min(1, last)], batch[min(2, last)], batch[last]
    to_a = to_b = to_c = to_d = broadcast_scalar(0.0, LANES)
    for column in range(tree.leaves.shape[1] - WEIGHT_FROM_END):
        x = load(tree.leaves, (leaf, column, 0), LANES)
        to_a = _add_square(to_a, x - get_value(tree, a, column))
        to_b = _add_square(to_b, x - get_value(tree, b, column))
        to_c = _add_square(to_c, x - get_value(tree, c, column))
        to_d = _add_square(to_d, x - get_value(tree, d, column))
    _update_nearest(tree, ranking, a, leaf, to_a, min_criteria, neighbor)
    _update_nearest(tree, ranking, b, leaf, to_b, min_criteria, neighbor)
    _update_nearest(tree, ranking, c, leaf, to_c, min_criteria, neighbor)
    _update_nearest(tree, ranking, d, leaf, to_d, min_criteria, neighbor)


@inline
def _add_square(total: Lanes, x: Lanes) -> Lanes:
    return multiply_add(x, x, total)


@inline
def _update_nearest(
    tree: KdTree, ranking: Ranking, slot: int, leaf: int, squares: Lanes, min_criteria: Array, neighbor: Array
) -> None:
    best, nearest_slot = search_leaf(ranking, tree, slot, leaf, squares, min_criteria[slot])
    if nearest_slot != NOT_FOUND:
        min_criteria[slot] = best
        neighbor[slot] = nearest_slot
