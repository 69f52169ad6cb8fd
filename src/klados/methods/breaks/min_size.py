"""The exact optimal k classes with at least `min_size` values each, by the iteration of `bracket`.

Blocks are relaxed to the same points. But a break that `min_size` forces need not lie midway between two centres, so
the best match for a break inside an open block may be the node before, inside or after the block. All three nodes
therefore represent every *rank* (number of values below a break) that the block spans, which only relaxes the
constraint.

The bounds come from Fisher's dynamic program, with one layer per class, run forward from the lowest node and backward
from the highest. The optimal start of the last class is non-decreasing in its end, so each layer is solved by divide
and conquer. Each iteration also narrows the range of possible ranks of each break.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.breaks.blocks import (
    COUNT,
    IS_OPEN,
    BlockSource,
    get_piece_count,
)
from klados.methods.breaks.bracket import merge_closed_blocks, relax_blocks
from klados.methods.breaks.sparse_table import WeightedPoints, compute_range_cost, fill_table, get_table_shape
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Progress, advance_progress

_PIECES_PER_OPEN_BLOCK = 4
_BOUND_TOLERANCE = 1e-10


class _RankRanges(NamedTuple):
    """For each node or break, the inclusive range of the number of values that may lie below it."""

    minimum: Array
    maximum: Array

    def reverse_ranks(self, total: int) -> _RankRanges:
        """Return the same ranges counted from the highest of `total` values."""
        return _RankRanges(total - self.maximum[::-1], total - self.minimum[::-1])


def find_classes_with_min_size(values: BlockSource, blocks: Array, k: int, min_size: int, progress: Progress) -> Array:
    """Return the optimal classes as `k` blocks, or no blocks if tied values make `min_size` infeasible."""
    break_ranks = _RankRanges(np.zeros(k + 1, np.int64), np.full(k + 1, values.count))
    while not progress.stop_flag[0]:
        is_open = blocks[IS_OPEN] > 0
        point_count = len(blocks) + int(is_open.sum())
        points = WeightedPoints(
            np.empty(point_count), np.empty(point_count), np.empty(get_table_shape(max(point_count, 2)))
        )
        is_inside_block = np.empty(point_count + 1, bool)
        _build_points(blocks, values.scale, points, is_inside_block)
        exact_ranks, relaxed_ranks = _compute_node_ranks(blocks, is_inside_block)
        costs, starts = _solve_layers(points, exact_ranks, break_ranks, min_size, False, progress)
        may_break = np.zeros(point_count + 1, bool)
        if is_open.any():
            forward = _solve_layers(points, relaxed_ranks, break_ranks, min_size, False, progress)[0]
            reversed_ranks = relaxed_ranks.reverse_ranks(values.count), break_ranks.reverse_ranks(values.count)
            backward = _solve_layers(points, *reversed_ranks, min_size, True, progress)[0][::-1, ::-1]
            may_break, break_ranks = _prune_breaks(forward + backward, costs[k, -1], relaxed_ranks, is_inside_block)
        elif costs[k, point_count] < np.inf:
            node = point_count
            for class_count in range(k, 1, -1):
                node = starts[class_count, node]
                may_break[node] = True
        if not may_break.any():
            break
        merged = np.empty_like(blocks)
        blocks = merged[: _merge_closed_blocks(blocks, may_break, values.scale, merged)]
        if not is_open.any():
            return blocks
        if open_count := int(blocks[IS_OPEN].sum()):
            blocks = values.split_blocks(blocks, max(_PIECES_PER_OPEN_BLOCK * open_count, get_piece_count(k)))
    return blocks[:0]


def _prune_breaks(
    lower_bounds: Array, upper_bound: float, node_ranks: _RankRanges, is_inside_block: Array
) -> tuple[Array, _RankRanges]:
    """Return which nodes may still be optimal breaks, and the narrowed rank range of each break.

    `lower_bounds` is indexed by (break, node). A block stays open if any of its three nodes may be a break.
    """
    is_possible = (lower_bounds < np.inf) & (lower_bounds <= upper_bound * (1 + _BOUND_TOLERANCE))
    first_nodes = is_possible.argmax(axis=1)
    last_nodes = len(is_inside_block) - 1 - is_possible[:, ::-1].argmax(axis=1)
    may_break = is_possible[1:-1].any(axis=0)
    inner_nodes = np.flatnonzero(is_inside_block)
    may_break[inner_nodes] |= may_break[inner_nodes - 1] | may_break[inner_nodes + 1]
    return may_break, _RankRanges(node_ranks.minimum[first_nodes], node_ranks.maximum[last_nodes])


def _compute_node_ranks(blocks: Array, is_inside_block: Array) -> tuple[_RankRanges, _RankRanges]:
    """Return the rank ranges of the nodes: exact and relaxed.

    The exact ranges allow breaks only between blocks. The relaxed ranges extend over each node's adjacent open blocks.
    """
    boundary_ranks = np.append(0, np.cumsum(blocks[COUNT]))
    boundary = np.cumsum(~is_inside_block) - 1  # the last block boundary at or before each node
    # A node inside a block gets an empty range, with a negative maximum.
    exact_ranks = _RankRanges(
        np.where(is_inside_block, 2 * boundary_ranks[-1], boundary_ranks[boundary]),
        np.where(is_inside_block, -1, boundary_ranks[boundary]),
    )
    follows_open, precedes_open = np.roll(is_inside_block, 1), np.roll(is_inside_block, -1) | is_inside_block
    return exact_ranks, _RankRanges(boundary_ranks[boundary - follows_open], boundary_ranks[boundary + precedes_open])


def _solve_layers(
    points: WeightedPoints,
    node_ranks: _RankRanges,
    break_ranks: _RankRanges,
    min_size: int,
    is_reversed: bool,
    progress: Progress,
) -> tuple[Array, Array]:
    """Return the minimum cost up to each node and the start of the last class, both indexed by (class count, node)."""
    nodes = np.flatnonzero(node_ranks.maximum >= 0)  # the nodes at which a break is allowed
    last_start = np.searchsorted(node_ranks.minimum[nodes], node_ranks.maximum[nodes] - min_size, "right") - 1
    first = np.searchsorted(node_ranks.maximum[nodes], break_ranks.minimum)
    stop = np.searchsorted(node_ranks.minimum[nodes], break_ranks.maximum, "right")
    costs, starts = np.full((len(first), len(nodes)), np.inf), np.zeros((len(first), len(nodes)), np.int64)
    costs[0, 0] = 0
    node_positions = len(points.weights) - nodes if is_reversed else nodes
    _fill_layers(
        points, node_positions, np.minimum(last_start, np.arange(len(nodes))), first, stop, costs, starts, progress
    )
    allowed_node_index = np.cumsum(node_ranks.maximum >= 0) - 1
    return costs[:, allowed_node_index], nodes[starts[:, allowed_node_index]]


@lean_kernel
def _fill_layers(
    points: WeightedPoints,
    node_positions: Array,
    last_start: Array,
    first: Array,
    stop: Array,
    costs: Array,
    starts: Array,
    progress: Progress,
) -> None:
    """Fill `costs` and `starts` by divide and conquer. Layer c covers the end nodes in `first[c]:stop[c]`."""
    for class_count in range(1, len(costs)):
        if advance_progress(progress):
            return
        previous_costs, layer_costs, layer_starts = costs[class_count - 1], costs[class_count], starts[class_count]
        stride = 1
        while 2 * stride <= stop[class_count] - first[class_count]:
            stride *= 2
        while stride:  # the starts of the two solved neighbours of an end bound its start
            for end in range(first[class_count] + stride - 1, stop[class_count], 2 * stride):
                min_start = layer_starts[end - stride] if end - stride >= first[class_count] else first[class_count - 1]
                max_start = (
                    layer_starts[end + stride] if end + stride < stop[class_count] else stop[class_count - 1] - 1
                )
                layer_starts[end] = min_start
                for start in range(min_start, min(max_start, last_start[end]) + 1):
                    cost = previous_costs[start] + _compute_class_cost(
                        points, node_positions[start], node_positions[end]
                    )
                    if cost < layer_costs[end]:
                        layer_costs[end], layer_starts[end] = cost, start
            stride //= 2


@inline
def _compute_class_cost(points: WeightedPoints, node: int, other_node: int) -> float:
    """Return the cost of the points between two nodes. A class inside one block may contain no points."""
    return compute_range_cost(points, min(node, other_node), max(node, other_node) - 1) if node != other_node else 0.0


@lean_kernel
def _build_points(blocks: Array, scale: float, points: WeightedPoints, is_inside_block: Array) -> None:
    relax_blocks(blocks, scale, points, is_inside_block)
    fill_table(points)


@lean_kernel
def _merge_closed_blocks(blocks: Array, may_break: Array, scale: float, merged: Array) -> int:
    return merge_closed_blocks(blocks, may_break, scale, merged)
