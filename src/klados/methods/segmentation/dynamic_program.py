"""Optimal partition of a sequence into k contiguous segments, by Fisher's (1958) dynamic program.

With SS the sum of squares about a segment's mean, the minimum cost of k segments over the first j rows is

    cost(k, j) = min over starts i of cost(k − 1, i) + SS(rows i to j).

A lower bound prunes most starts, a block at a time. The *head* of a start is the rows from it to the end of its block,
and the *tail* is the rows after that block. With weights h and t, and means that are a distance r apart,

    SS(rows i to j) = SS(head) + m r² + SS(tail), where m = h t / (h + t).

As the tail grows, m can only rise. If its mean has moved by δ since some earlier row, m r² is at least its value at
that row minus 2 δ m r. So each block stores the minimum of cost(k − 1, i) + SS(head) + m r² and the maximum of m r, and
refreshes them whenever its tail doubles in length. The least bound in a *group* of 32 blocks prunes them all at once.

Sums of squares are only accumulated, by the updates of West (1979) and of Chan, Golub and LeVeque (1983), so a large
offset or an outlier loses no precision.
"""

from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, Progress, advance_progress
from klados.runtime.resources import check_memory
from klados.runtime.simd import (
    LANE_INDICES,
    Lanes,
    broadcast_scalar,
    load,
    multiply_add,
    pack_mask,
    reduce_max,
    reduce_min,
    sqrt,
    store,
    where,
)

_BLOCK_SIZE = 32  # starts per block, one in each SIMD lane
_WEIGHT, _SQUARES, _MEANS = range(3)  # row indices in an array of moments; the means have one row per column


class SegmentationTables(NamedTuple):
    """The dynamic programming tables, indexed by segment count and by the number of rows covered.

    Attributes:
        cost: The minimum sum of squares, or infinity if there are too few rows.
        start: The first row of the last segment.
    """

    cost: Array
    start: Array

    def trace_segment_ends(self, k: int, size: int) -> Array:
        """Return the exclusive end of each segment in the optimal partition of the first `size` rows into `k`."""
        ends = [size]
        for segment_count in range(k, 1, -1):
            ends.append(int(self.start[segment_count, ends[-1]]))
        return np.array(ends[::-1])


class _SegmentMoments(NamedTuple):
    """Running moments, indexed by group of lanes, moment (`_WEIGHT`, `_SQUARES`, `_MEANS`) and lane.

    Attributes:
        heads: For each start, the moments of the rows from it to the end of its block, or to the current row.
        tails: For each complete block, the moments of the rows after it.
        anchors: For each complete block, the means of its tail at its last refresh. Row `_SQUARES` holds the result of
            `_compute_tail_bounds` at the last refresh of any block of the group.
        slopes: For each complete block, the maximum of 2 m r at its last refresh.
        block_bounds: The minimum cost without SS(tail) at the last refresh, indexed by segment count and block.
        group_bounds: The least lower bound in each group at its last refresh, indexed by group and segment count.
        cached_costs: For the blocks of one group, the sum of squares from each start to the current row.
    """

    heads: Array
    tails: Array
    anchors: Array
    slopes: Array
    block_bounds: Array
    group_bounds: Array
    cached_costs: Array


def solve_segmentation(points: Array, weights: Array, max_k: int, min_size: int) -> SegmentationTables:
    """Fill the tables for every segment count up to `max_k`, with at least `min_size` rows per segment."""
    size, column_count = points.shape
    check_memory(12 * max_k * size, f"Splitting {size:,} rows into {max_k:,} runs", "Lower k or max_k.")
    block_count = size // _BLOCK_SIZE + 1
    group_count = block_count // _BLOCK_SIZE + 1
    shape = max_k + 1, block_count * _BLOCK_SIZE
    tables = SegmentationTables(np.full(shape, np.inf), np.zeros(shape, np.int32))
    tables.cost[0, 0] = 0
    heads = np.zeros((block_count, _MEANS + column_count, _BLOCK_SIZE))
    tails = np.zeros((group_count, _MEANS + column_count, _BLOCK_SIZE))
    block_bounds = np.full((max_k + 1, group_count * _BLOCK_SIZE), np.inf)
    anchors, slopes = np.zeros_like(tails), np.zeros(group_count * _BLOCK_SIZE)
    group_bounds, cached_costs = np.full((group_count, max_k + 1), np.inf), np.empty((_BLOCK_SIZE, _BLOCK_SIZE))
    moments = _SegmentMoments(heads, tails, anchors, slopes, block_bounds, group_bounds, cached_costs)
    job = Job("Finding the runs", size * (column_count + max_k) * (_BLOCK_SIZE + group_count), size)
    job.run(_fill_tables, points, weights, min_size, tables, moments, job.progress)
    return tables


@lean_kernel
def _fill_tables(
    points: Array,
    weights: Array,
    min_size: int,
    tables: SegmentationTables,
    moments: _SegmentMoments,
    progress: Progress,
) -> None:
    cost, start = tables
    for row in range(len(points)):
        if advance_progress(progress):
            return
        end, current_block = row + 1, row // _BLOCK_SIZE
        _add_row(moments.heads, current_block, row % _BLOCK_SIZE + 1, points[row], weights[row])
        for group in range(-(-current_block // _BLOCK_SIZE)):
            _add_row(moments.tails, group, current_block - group * _BLOCK_SIZE, points[row], weights[row])
        last_start = end - min_size
        # The current block, and the optimal blocks for the previous row, give the upper bounds for pruning.
        _try_block(tables, moments, current_block, end, last_start, 1, len(cost))
        for segment_count in range(1, len(cost)):
            previous_block = start[segment_count, row] // _BLOCK_SIZE
            _try_block(tables, moments, previous_block, end, last_start, segment_count, segment_count + 1)
        for group in range(-(-current_block // _BLOCK_SIZE)):
            _try_group(tables, moments, group, end, last_start)
        if end % _BLOCK_SIZE == 0:
            age = 1
            while age <= current_block + 1:
                _refresh_bounds(tables, moments, current_block + 1 - age)
                age *= 2


@inline
def _refresh_bounds(tables: SegmentationTables, moments: _SegmentMoments, block: int) -> None:
    """Store the terms of the lower bounds of a complete `block`, for its current tail."""
    group, lane = divmod(block, _BLOCK_SIZE)
    for column in range(_MEANS, moments.tails.shape[1]):
        moments.anchors[group, column, lane] = moments.tails[group, column, lane]
    merge_factor, mean_distance_squared = _compute_merge_terms(moments, block)
    moments.slopes[block] = 2 * reduce_max(merge_factor * sqrt(mean_distance_squared))
    squares = multiply_add(mean_distance_squared, merge_factor, load(moments.heads, (block, _SQUARES, 0), _BLOCK_SIZE))
    tails = _compute_tail_bounds(moments, group)
    store(moments.anchors, (group, _SQUARES, 0), tails)
    for segment_count in range(1, len(tables.cost)):
        prefix_costs = load(tables.cost, (segment_count - 1, block * _BLOCK_SIZE), _BLOCK_SIZE)
        moments.block_bounds[segment_count, block] = reduce_min(prefix_costs + squares)
        lower_bounds = load(moments.block_bounds, (segment_count, group * _BLOCK_SIZE), _BLOCK_SIZE) + tails
        moments.group_bounds[group, segment_count] = reduce_min(lower_bounds)


@inline
def _compute_tail_bounds(moments: _SegmentMoments, group: int) -> Lanes:
    """Return SS(tail) for each block of `group`, minus the most by which m r² can have fallen since its refresh."""
    drift_squared = broadcast_scalar(0.0, _BLOCK_SIZE)
    for column in range(_MEANS, moments.tails.shape[1]):
        mean = load(moments.tails, (group, column, 0), _BLOCK_SIZE)
        drift = mean - load(moments.anchors, (group, column, 0), _BLOCK_SIZE)
        drift_squared = multiply_add(drift, drift, drift_squared)
    slopes = load(moments.slopes, group * _BLOCK_SIZE, _BLOCK_SIZE)
    bounds: Lanes = load(moments.tails, (group, _SQUARES, 0), _BLOCK_SIZE) - slopes * sqrt(drift_squared)
    return bounds


@inline
def _add_row(moments: Array, group: int, count: int, point: Array, weight: float) -> None:
    """Add `point` with `weight` to the first `count` lanes of `moments[group]`, by West's update."""
    old_weight = load(moments, (group, _WEIGHT, 0), _BLOCK_SIZE)
    added_weight = where(load(LANE_INDICES, 0, _BLOCK_SIZE) < float(count), weight, 0.0)
    added_fraction = where(added_weight > 0, added_weight / (old_weight + added_weight), 0.0)
    squares = broadcast_scalar(0.0, _BLOCK_SIZE)
    for column in range(len(point)):
        mean = load(moments, (group, _MEANS + column, 0), _BLOCK_SIZE)
        difference = point[column] - mean
        squares = multiply_add(difference, difference, squares)
        store(moments, (group, _MEANS + column, 0), multiply_add(difference, added_fraction, mean))
    old_squares = load(moments, (group, _SQUARES, 0), _BLOCK_SIZE)
    store(moments, (group, _SQUARES, 0), old_squares + squares * (old_weight * added_fraction))
    store(moments, (group, _WEIGHT, 0), old_weight + added_weight)


@step
def _try_group(tables: SegmentationTables, moments: _SegmentMoments, group: int, end: int, last_start: int) -> None:
    """For each segment count, try the blocks of `group` that its lower bounds do not rule out."""
    tails, cached_blocks = _compute_tail_bounds(moments, group), 0
    min_increase = reduce_min(tails - load(moments.anchors, (group, _SQUARES, 0), _BLOCK_SIZE))
    for segment_count in range(2, len(tables.cost)):
        if moments.group_bounds[group, segment_count] + min_increase >= tables.cost[segment_count, end]:
            continue
        lower_bounds = load(moments.block_bounds, (segment_count, group * _BLOCK_SIZE), _BLOCK_SIZE) + tails
        candidate_blocks = pack_mask(lower_bounds < tables.cost[segment_count, end])
        new_blocks = candidate_blocks & ~cached_blocks
        cached_blocks |= new_blocks
        while new_blocks:
            lane = find_lowest_bit(new_blocks)
            squares = _compute_allowed_costs(moments, group * _BLOCK_SIZE + lane, last_start)
            store(moments.cached_costs, (lane, 0), squares)
            new_blocks &= new_blocks - 1
        while candidate_blocks:
            lane = find_lowest_bit(candidate_blocks)
            squares = load(moments.cached_costs, (lane, 0), _BLOCK_SIZE)
            _try_starts(tables, squares, group * _BLOCK_SIZE + lane, segment_count, end)
            candidate_blocks &= candidate_blocks - 1


@step
def _try_block(
    tables: SegmentationTables, moments: _SegmentMoments, block: int, end: int, last_start: int, min_k: int, stop_k: int
) -> None:
    """Try each start in `block` for the segment that ends at `end`, for segment counts in [min_k, stop_k)."""
    squares = _compute_allowed_costs(moments, block, last_start)
    for segment_count in range(min_k, stop_k):
        _try_starts(tables, squares, block, segment_count, end)


@inline
def _try_starts(tables: SegmentationTables, squares: Lanes, block: int, segment_count: int, end: int) -> None:
    """Record the best start in `block`, if it lowers the cost. `squares` are those of the last segment."""
    first_start = block * _BLOCK_SIZE
    costs = load(tables.cost, (segment_count - 1, first_start), _BLOCK_SIZE) + squares
    if pack_mask(costs < tables.cost[segment_count, end]):
        tables.cost[segment_count, end] = reduce_min(costs)
        is_best = costs == tables.cost[segment_count, end]
        tables.start[segment_count, end] = first_start + find_lowest_bit(pack_mask(is_best))


@inline
def _compute_allowed_costs(moments: _SegmentMoments, block: int, last_start: int) -> Lanes:
    """Return `_compute_segment_costs`, with infinity for the starts after `last_start`."""
    is_allowed = load(LANE_INDICES, 0, _BLOCK_SIZE) <= float(last_start - block * _BLOCK_SIZE)
    return where(is_allowed, _compute_segment_costs(moments, block), np.inf)


@inline
def _compute_segment_costs(moments: _SegmentMoments, block: int) -> Lanes:
    """Return the sum of squares from each start in `block` to the current row, by combining its head and tail."""
    merge_factor, mean_distance_squared = _compute_merge_terms(moments, block)
    tail_squares = moments.tails[block // _BLOCK_SIZE, _SQUARES, block % _BLOCK_SIZE]
    head_squares = load(moments.heads, (block, _SQUARES, 0), _BLOCK_SIZE)
    return multiply_add(mean_distance_squared, merge_factor, head_squares + tail_squares)


@inline
def _compute_merge_terms(moments: _SegmentMoments, block: int) -> tuple[Lanes, Lanes]:
    """Return m and r² for each start in `block`."""
    tail = moments.tails[block // _BLOCK_SIZE, :, block % _BLOCK_SIZE]
    mean_distance_squared = broadcast_scalar(0.0, _BLOCK_SIZE)
    for column in range(_MEANS, len(tail)):
        difference = load(moments.heads, (block, column, 0), _BLOCK_SIZE) - tail[column]
        mean_distance_squared = multiply_add(difference, difference, mean_distance_squared)
    head_weights = load(moments.heads, (block, _WEIGHT, 0), _BLOCK_SIZE)
    merge_factor = where(head_weights > 0, head_weights * (tail[_WEIGHT] / (head_weights + tail[_WEIGHT])), 0.0)
    return merge_factor, mean_distance_squared
