"""Update the statistics for many moved rows at once. The rows must be numeric and complete.

A row's values lie in different cache lines of its panel. So moved rows are queued, and then copied column by column,
which overlaps their cache misses. The copies are contiguous, and are added to the sums as vectors.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.prototypes.kernels.points import (
    HALF_PANEL_SIZE,
    PANEL_SIZE,
    SUM,
    UNASSIGNED,
    WEIGHT,
    Points,
    SufficientStatistics,
    locate_row,
)
from klados.runtime.arrays import Array, allocate_aligned, unsigned
from klados.runtime.bits import find_lowest_bit, prefetch
from klados.runtime.jit import inline
from klados.runtime.simd import Lanes, load, pack_mask, store

_CAPACITY = 2 * PANEL_SIZE  # the caller empties a queue after any panel that leaves it half full
_LANES = 4
_COLUMN_BLOCK_SIZE = 16


class MoveQueue(NamedTuple):
    """Moved rows, and the changes that earlier ones made.

    Attributes:
        rows: The rows that are not yet in the changes.
        sources: Their previous clusters.
        values: A buffer for a block of their columns.
        weight_changes: By cluster.
        sum_changes: By cluster and column, padded to whole vectors.
    """

    rows: Array
    sources: Array
    values: Array
    weight_changes: Array
    sum_changes: Array

    @classmethod
    def create_for_parts(cls, part_count: int, k: int, column_count: int) -> MoveQueue:
        """Return empty queues, whose arrays have a first axis for the part."""
        return cls(
            np.empty((part_count, _CAPACITY), np.int64),
            np.empty((part_count, _CAPACITY), np.int64),
            allocate_aligned((part_count, _CAPACITY, _COLUMN_BLOCK_SIZE)),
            np.zeros((part_count, k + _COLUMN_BLOCK_SIZE)),  # padded, so that threads share no cache line
            allocate_aligned((part_count, k, column_count + -column_count % _LANES), fill=0),
        )


@inline
def get_part_queue(queues: MoveQueue, part: int) -> MoveQueue:
    """Return views of the queue of `part`."""
    rows, sources, values, weight_changes, sum_changes = queues
    return MoveQueue(rows[part], sources[part], values[part], weight_changes[part], sum_changes[part])


@inline
def queue_rows(points: Points, first_row: int, has_moved: Lanes, labels: Array, queue: MoveQueue, count: int) -> int:
    """Append the moved rows of half a panel to the `count` in `queue`, unless their weight is 0. Return its count."""
    moved_mask = pack_mask(has_moved & (load(points.row_weights, first_row, HALF_PANEL_SIZE) > 0))
    while moved_mask:
        row = first_row + find_lowest_bit(moved_mask)
        moved_mask &= moved_mask - 1
        queue.rows[unsigned(count)], queue.sources[unsigned(count)] = row, labels[unsigned(row)]
        count += 1
    return count


@inline
def move_queued_rows(points: Points, queue: MoveQueue, count: int, labels: Array) -> None:
    """Add the first `count` rows of `queue` to its changes. `labels` has their new clusters."""
    rows, sources, values, weight_changes, sum_changes = queue
    row_weights, column_count = points.row_weights, points.numbers.shape[1]
    if not count:
        return
    # If most rows move, as in a first pass, the values that follow the current block are needed next.
    prefetch_stride = _LANES if rows[count - 1] - rows[0] < 2 * count else 0
    for first_column in range(0, column_count, _COLUMN_BLOCK_SIZE):
        width = min(_COLUMN_BLOCK_SIZE, column_count - first_column)
        _copy_values(points.numbers, rows[:count], first_column, width, values)
        prefetch_index = (rows[count - 1] // PANEL_SIZE * column_count + first_column + width) * PANEL_SIZE
        for index in range(count):
            row = unsigned(rows[index])
            source, target, weight = sources[index], unsigned(labels[row]), row_weights[row]
            if first_column == 0:
                weight_changes[target] += weight
                if source != UNASSIGNED:
                    weight_changes[source] -= weight
            for offset in range(0, width, _LANES):
                prefetch(points.numbers, prefetch_index)
                prefetch_index += prefetch_stride
                column = unsigned(first_column + offset)
                weighted_values = load(values, (index, unsigned(offset)), _LANES) * weight
                store(sum_changes, (target, column), load(sum_changes, (target, column), _LANES) + weighted_values)
                if source != UNASSIGNED:
                    store(sum_changes, (source, column), load(sum_changes, (source, column), _LANES) - weighted_values)


@inline
def _copy_values(numbers: Array, rows: Array, first_column: int, width: int, values: Array) -> None:
    """Copy `width` columns of `rows` to `values`. The last column pads the last vector."""
    for start in range(0, width, _LANES):
        for index in range(len(rows)):
            panel, lane = locate_row(rows[index])
            for offset in range(_LANES):
                column = unsigned(first_column + min(start + offset, width - 1))
                values[index, unsigned(start + offset)] = numbers[panel, column, lane]


@inline
def flush_changes(queue: MoveQueue, statistics: SufficientStatistics) -> None:
    """Add the changes of `queue` to `statistics`, and reset them to zero."""
    for cluster in range(len(statistics.moments)):
        statistics.cluster_weights[cluster] += queue.weight_changes[cluster]
        for column in range(statistics.moments.shape[1]):
            statistics.moments[cluster, column, WEIGHT] += queue.weight_changes[cluster]
            statistics.moments[cluster, column, SUM] += queue.sum_changes[cluster, column]
            queue.sum_changes[cluster, column] = 0.0
        queue.weight_changes[cluster] = 0.0
