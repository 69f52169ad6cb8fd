"""A k-d tree (Bentley, 1975) of points that have a weight and a height. `kdtree_search` queries it.

The points are split recursively at the median of their widest column. Only every fourth level of that binary tree is
stored, so a leaf holds 16 points, a node has 16 children, and one SIMD operation processes them all. The tree is
implicit: slot s is lane `s & LANE_MASK` of leaf `s >> LANE_BITS`, and likewise from each level to the next.

Invariant: a node stores a bounding box for each child, which encloses all points below that child. Weight and height
are two extra columns after the coordinates, so the boxes bound them too.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from klados.distance.kernels.tiles import LANES
from klados.runtime.arrays import Array, allocate_aligned, unsigned
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, split_into_slices
from klados.runtime.selection import quickselect
from klados.runtime.simd import load, reduce_max, reduce_min, where

LANE_BITS = LANES.bit_length() - 1
LANE_MASK = LANES - 1
# Offsets of the weight and height columns from the end.
WEIGHT_FROM_END = 2
HEIGHT_FROM_END = 1

_SERIAL_SUBTREE_SIZE = 1 << 14  # one thread fully splits a subtree of up to this many points
_SAMPLE_SIZE = 32  # points used to estimate the widest column


class KdTree(NamedTuple):
    leaves: Array  # by leaf, column and lane; NaN where there is no point
    low: Array  # by node, column and child: the lower corners of the boxes
    high: Array  # the upper corners
    level_starts: Array  # the first node of each level, from the leaves' parents, at level 0, up to the root


@inline
def get_value(tree: KdTree, slot: int, column: int) -> float:
    """Return one of a point's coordinates, or its weight or height."""
    value: float = tree.leaves[unsigned(slot >> LANE_BITS), unsigned(column), unsigned(slot & LANE_MASK)]
    return value


@inline
def set_value(tree: KdTree, slot: int, column: int, value: float) -> None:
    """Set one of a point's coordinates, or its weight or height, without updating the boxes."""
    tree.leaves[unsigned(slot >> LANE_BITS), unsigned(column), unsigned(slot & LANE_MASK)] = value


def get_coordinates(tree: KdTree, slots: Array) -> Array:
    """Return the coordinates of `slots`, one row each."""
    return np.ascontiguousarray(tree.leaves[slots >> LANE_BITS, :-WEIGHT_FROM_END, slots & LANE_MASK])


def compute_point_order(coordinates: Array) -> Array:
    """Return a permutation of the points in which every aligned segment of length 2^k is a subtree."""
    size = len(coordinates)
    order = np.arange(size)
    segment_size = 1 << size.bit_length()
    while segment_size > LANES:
        # A job splits long segments only once, so that different threads can process the halves.
        target_size = segment_size // 2 if segment_size > _SERIAL_SUBTREE_SIZE else LANES
        split_levels = (segment_size // target_size).bit_length() - 1
        job = Job("Indexing the rows", 4 * size * split_levels)  # a median takes about four passes
        job.map(
            partial(_split_chunk, coordinates, order, segment_size, target_size), split_into_slices(size, segment_size)
        )
        segment_size = target_size
    return order


def _split_chunk(coordinates: Array, order: Array, segment_size: int, target_size: int, chunk: slice) -> None:
    _split_segments(coordinates, order[chunk], np.empty(chunk.stop - chunk.start), segment_size, target_size)


@lean_kernel
def _split_segments(coordinates: Array, order: Array, keys: Array, segment_size: int, target_size: int) -> None:
    """Recursively split each segment of `order` at the median of its widest column, down to `target_size`."""
    while segment_size > target_size:
        half = segment_size // 2
        for start in range(0, len(order) - half, segment_size):
            stop = min(start + segment_size, len(order))
            column = _find_widest_column(coordinates, order, start, stop)
            for index in range(unsigned(start), unsigned(stop)):
                keys[index] = coordinates[unsigned(order[index]), unsigned(column)]
            quickselect(keys, order, start, stop, start + half)
        segment_size = half


@inline
def _find_widest_column(coordinates: Array, order: Array, start: int, stop: int) -> int:
    """Return the column with the largest variance in a sample of `order[start:stop]`."""
    stride = (stop - start) // _SAMPLE_SIZE + 1
    max_spread = -1.0
    widest_column = 0
    for column in range(coordinates.shape[1]):
        base = coordinates[order[start], column]  # shifting by one point avoids cancellation
        count = 0
        total = squares = 0.0
        for index in range(start, stop, stride):
            x = coordinates[unsigned(order[unsigned(index)]), unsigned(column)] - base
            count += 1
            total += x
            squares += x * x
        spread = squares - total * (total / count)
        if spread > max_spread:
            max_spread, widest_column = spread, column
    return widest_column


def build_tree(coordinates: Array, order: Array, weights: Array, heights: Array) -> KdTree:
    """Build the tree in which slot s holds point `order[s]`. `weights` and `heights` are indexed by slot."""
    leaf_count = -(-len(order) // LANES)
    node_counts = [-(-leaf_count // LANES)]
    while node_counts[-1] > 1:
        node_counts.append(-(-node_counts[-1] // LANES))
    column_count = coordinates.shape[1] + WEIGHT_FROM_END
    tree = KdTree(
        leaves=allocate_aligned((leaf_count, column_count, LANES)),
        low=allocate_aligned((sum(node_counts), column_count, LANES), fill=np.inf),
        high=allocate_aligned((sum(node_counts), column_count, LANES), fill=-np.inf),
        level_starts=np.cumsum([0, *node_counts[:-1]]),
    )
    tree.leaves[-1] = np.nan

    def fill_chunk(chunk: slice) -> None:
        _fill_leaves(tree, coordinates, order, weights, heights, chunk.start, chunk.stop)

    job = Job("Indexing the rows", tree.leaves.size)
    job.map(fill_chunk, split_into_slices(len(order), _SERIAL_SUBTREE_SIZE))
    job.run(_fit_all_boxes, tree)
    return tree


@lean_kernel
def _fill_leaves(
    tree: KdTree, coordinates: Array, order: Array, weights: Array, heights: Array, start: int, stop: int
) -> None:
    column_count = tree.leaves.shape[1]
    for slot in range(start, stop):
        for column in range(coordinates.shape[1]):
            set_value(tree, slot, column, coordinates[unsigned(order[slot]), column])
        set_value(tree, slot, column_count - WEIGHT_FROM_END, weights[slot])
        set_value(tree, slot, column_count - HEIGHT_FROM_END, heights[slot])


@lean_kernel
def _fit_all_boxes(tree: KdTree) -> None:
    fit_boxes(tree, 0, tree.leaves.shape[1])


@lean_kernel
def set_column(tree: KdTree, offset_from_end: int, values: Array) -> None:
    """Replace the weights or the heights of all points, and refit the boxes in that column."""
    column = tree.leaves.shape[1] - offset_from_end
    for slot in range(len(values)):
        set_value(tree, slot, column, values[slot])
    fit_boxes(tree, column, column + 1)


@step
def fit_boxes(tree: KdTree, start: int, stop: int) -> None:
    """Recompute every bounding box exactly, in columns [start, stop)."""
    for leaf in range(len(tree.leaves)):
        parent, lane = leaf >> LANE_BITS, leaf & LANE_MASK
        for column in range(start, stop):
            x = load(tree.leaves, (leaf, column, 0), LANES)
            is_point = x == x
            tree.low[parent, column, lane] = reduce_min(where(is_point, x, np.inf))
            tree.high[parent, column, lane] = reduce_max(where(is_point, x, -np.inf))
    for level in range(1, len(tree.level_starts)):
        for level_index in range(tree.level_starts[level] - tree.level_starts[level - 1]):
            node = tree.level_starts[level - 1] + level_index
            parent, lane = tree.level_starts[level] + (level_index >> LANE_BITS), level_index & LANE_MASK
            for column in range(start, stop):
                tree.low[parent, column, lane] = reduce_min(load(tree.low, (node, column, 0), LANES))
                tree.high[parent, column, lane] = reduce_max(load(tree.high, (node, column, 0), LANES))


@inline
def expand_boxes(tree: KdTree, slot: int) -> None:
    """Expand the boxes of the ancestors of `slot` to enclose its point, after the point has moved."""
    level_index = slot >> LANE_BITS
    for level in range(len(tree.level_starts)):
        node = unsigned(tree.level_starts[level] + (level_index >> LANE_BITS))
        lane = unsigned(level_index & LANE_MASK)
        has_expanded = False
        for column in range(tree.leaves.shape[1]):
            x = get_value(tree, slot, column)
            low, high = tree.low[node, column, lane], tree.high[node, column, lane]
            has_expanded |= (x < low) | (x > high)
            tree.low[node, column, lane] = min(low, x)
            tree.high[node, column, lane] = max(high, x)
        if not has_expanded:
            return
        level_index >>= LANE_BITS
