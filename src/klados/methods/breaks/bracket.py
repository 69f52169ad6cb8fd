"""Fisher's (1958) exact partition of one variable, in little more than sorting time, by bounding the break positions.

The k classes with the minimum sum of squares are contiguous ranges of the sorted values, which Fisher finds by dynamic
programming over all values. This module solves much smaller problems on blocks of values, to exclude break positions. A
block is *open* while it may contain a break. Invariant: every optimal break lies in an open block or between two
blocks. A *node* is a position before, between or after the points of step 1. Each iteration has four steps:

1. Relaxation. A closed block becomes one point at its mean. An open block becomes two points at its endpoints, with the
   same total weight and mean, and the node between them represents every break inside the block.
2. Upper bound. Find the optimal k classes of the points, and move each break out of its block. The result is a feasible
   partition of the values. Its cost is evaluated on the points, so that both bounds include the same constant (see
   below).
3. Lower bound. For each node, bound the cost of any k classes of the points with a break at that node, using the
   penalty per class that `lagrangian` found in step 2.
4. Pruning. A node whose lower bound exceeds the upper bound is not an optimal break. Blocks with no remaining node are
   closed and merged, and the blocks that stay open are split for the next iteration.

The bound of step 3 also holds for the values. For fixed centres, the cost of a value x is x² plus a concave function of
x. Moving weight to a block's endpoints can only lower the concave part (Jensen's inequality), and changes the sum of x²
by a constant that is independent of the centres. Apart from that constant, the points never cost more than the values,
and cost the same under any partition that splits no block.

When no block is open, the optimal partition of the points is that of the values.
"""

import numpy as np

from klados.methods.breaks.blocks import (
    BLOCK,
    HIGH,
    IS_OPEN,
    LOW,
    LOW_TO_MEAN,
    MEAN_TO_HIGH,
    WEIGHT,
    BlockSource,
    get_piece_count,
    merge_blocks,
)
from klados.methods.breaks.lagrangian import estimate_penalty, find_partition
from klados.methods.breaks.least_weight import BACKWARD, CandidateQueue, ShortestPaths, find_shortest_paths
from klados.methods.breaks.sparse_table import WeightedPoints, compute_range_cost, fill_table, get_table_shape
from klados.runtime.arrays import Array, signed
from klados.runtime.jit import inline, kernel, step
from klados.runtime.jobs import Progress

UNKNOWN_PENALTY = 0.0
_PIECES_PER_OPEN_BLOCK = 6
_BOUND_TOLERANCE = 1e-10  # relative; a node is kept if its lower bound exceeds the upper bound by less


def find_optimal_classes(values: BlockSource, blocks: Array, k: int, progress: Progress) -> Array:
    """Return the optimal classes as `k` blocks, or fewer if there are fewer distinct values.

    `blocks` comes from `values.create_initial_blocks`. If the job is cancelled, the result is undefined.
    """
    penalty = UNKNOWN_PENALTY
    while True:
        blocks, penalty, open_count = prune_blocks(blocks, k, values.scale, penalty, progress)
        if (open_count == 0 and len(blocks) <= k) or progress.stop_flag[0]:
            return blocks
        # More than k blocks may be left with none open. Then nothing is split, and the next round is exact.
        blocks = values.split_blocks(blocks, max(_PIECES_PER_OPEN_BLOCK * open_count, get_piece_count(k)))


@kernel
def prune_blocks(blocks: Array, k: int, scale: float, penalty: float, progress: Progress) -> tuple[Array, float, int]:
    """Run one iteration: close and merge the blocks that contain no break. If none is open, merge them into classes.

    Returns the new blocks, the initial penalty for the next iteration, and the number of blocks that are still open.
    """
    point_count = len(blocks) + _count_open_blocks(blocks)
    # These arrays have one entry per node. Sharing one allocation is faster to compile and to run.
    flags = np.empty((2, point_count + 1), np.bool_)
    may_break = flags[0]
    for node in range(point_count + 1):
        may_break[node] = k > 1 and point_count <= k  # with at most k points, no node can be excluded
    if 1 < k < point_count:
        is_inside_block = flags[1]
        costs = np.empty((2, point_count + 1))
        integers = np.empty((8, point_count + 1), np.int32)
        forward = ShortestPaths(costs[0], integers[0], integers[1])
        backward = ShortestPaths(costs[1], integers[2], integers[3])
        queue = CandidateQueue(integers[4], integers[5])
        scratch = integers[6]
        partition = integers[7]
        points = WeightedPoints(np.empty(point_count), np.empty(point_count), np.empty(get_table_shape(point_count)))

        relax_blocks(blocks, scale, points, is_inside_block)
        fill_table(points)
        if penalty == UNKNOWN_PENALTY:
            penalty = estimate_penalty(points, k)
        penalty = find_partition(points, k, penalty, forward, queue, scratch, partition, progress)
        if point_count == len(blocks):  # no block is open, so the partition is exact
            for break_index in range(k):
                may_break[partition[break_index]] = True
        else:
            upper_bound = _compute_upper_bound(points, partition, k, is_inside_block)
            find_shortest_paths(points, penalty, BACKWARD, backward, queue)
            _mark_possible_breaks(upper_bound, k, penalty, forward, backward, may_break)
    merged = np.empty(len(blocks), BLOCK)
    merged = merged[: merge_closed_blocks(blocks, may_break, scale, merged)]
    return merged, penalty, _count_open_blocks(merged)


@inline
def _count_open_blocks(blocks: Array) -> int:
    count = 0
    for block_index in range(len(blocks)):
        count += signed(blocks[block_index][IS_OPEN])
    return count


@step
def relax_blocks(blocks: Array, scale: float, points: WeightedPoints, is_inside_block: Array) -> None:
    """Fill `points` with one point per closed block and two per open block. Flag the nodes inside open blocks."""
    point = 0
    previous_high = blocks[0][LOW]
    previous_point_to_high = 0.0
    for block_index in range(len(blocks)):
        block = blocks[block_index]
        previous_point_to_low = previous_point_to_high + (block[LOW] - previous_high) * scale
        is_inside_block[point] = False
        if block[IS_OPEN]:
            width = block[LOW_TO_MEAN] + block[MEAN_TO_HIGH]
            points.weights[point] = block[WEIGHT] * (block[MEAN_TO_HIGH] / width)
            points.spacings[point] = previous_point_to_low
            is_inside_block[point + 1] = True
            points.weights[point + 1] = block[WEIGHT] * (block[LOW_TO_MEAN] / width)
            points.spacings[point + 1] = width
            previous_point_to_high = 0.0
            point += 2
        else:
            points.weights[point] = block[WEIGHT]
            points.spacings[point] = previous_point_to_low + block[LOW_TO_MEAN]
            previous_point_to_high = block[MEAN_TO_HIGH]
            point += 1
        previous_high = block[HIGH]
    is_inside_block[point] = False


@inline
def _compute_upper_bound(points: WeightedPoints, partition: Array, k: int, is_inside_block: Array) -> float:
    """Return the cost of `partition` after assigning each block that it splits to the class of its heavier endpoint."""
    cost = 0.0
    start = 0
    for break_index in range(1, k + 1):
        end = signed(partition[break_index])
        if is_inside_block[end]:
            end += 1 if points.weights[end - 1] > points.weights[end] else -1
        if end > start:
            cost += compute_range_cost(points, start, end - 1)
            start = end
    return cost


@inline
def _mark_possible_breaks(
    upper_bound: float, k: int, penalty: float, forward: ShortestPaths, backward: ShortestPaths, may_break: Array
) -> None:
    """Set `may_break` for the nodes at which a partition into `k` classes could cost at most `upper_bound`.

    The optimal penalized partition through a node joins the shortest paths to it from both ends. No k classes with a
    break at that node have a lower penalized cost, so that cost minus k penalties is a lower bound. `backward` numbers
    its nodes from the highest point.
    """
    point_count = len(may_break) - 1
    for node in range(point_count):
        cost = forward.costs[node] + backward.costs[point_count - node]
        class_count = signed(forward.class_counts[node]) + signed(backward.class_counts[point_count - node])
        excess = (cost - upper_bound) + penalty * (class_count - k)  # the lower bound minus the upper
        may_break[node] = excess <= _BOUND_TOLERANCE * (upper_bound + penalty)


@step
def merge_closed_blocks(blocks: Array, may_break: Array, scale: float, merged: Array) -> int:
    """Copy `blocks` to `merged`, merging adjacent closed blocks with no possible break between. Return the count."""
    count = 0
    node = 0  # the node immediately before the block
    for block_index in range(len(blocks)):
        block = blocks[block_index]
        was_open = block[IS_OPEN] != 0
        stays_open = was_open and may_break[node + 1]
        starts_new_block = count == 0 or may_break[node] or stays_open or merged[count - 1][IS_OPEN] != 0
        if starts_new_block:
            merged[count] = block
            merged[count][IS_OPEN] = stays_open
            count += 1
        else:
            merge_blocks(merged[count - 1], block, scale)
        node += 2 if was_open else 1
    return count
