"""Parallel passes: consecutive parts of the panels, each of which accumulates its own changes to the statistics.

The parts depend only on the table's shape and on k, and their changes are added in order. So the result is the same
on any number of threads.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from klados.methods.prototypes.kernels.points import (
    PANEL_SIZE,
    PartitionState,
    Points,
    SufficientStatistics,
)
from klados.runtime.arrays import Array, allocate_aligned
from klados.runtime.jit import inline
from klados.runtime.jobs import Job, get_thread_count, is_worker, split_into_slices

_CODES_PER_NUMBER = 4  # that many codes are compared in the time of one number
_MIN_OPERATIONS_PER_PART = 2_000_000  # about 0.1 ms, more than the cost of dispatching a part
_MIN_OPERATIONS_PER_STATISTIC = 64  # or adding up the parts' statistics would take longer than the pass
_CALLS_PER_THREAD = 4
_OPERATIONS_PER_VECTOR = 8
_MAX_PARTS = 32
_BOUND_SPEEDUP = 2  # of a pass by float32 bounds
_MAX_LARGE_PARTS, _LARGE_STATISTIC_COUNT = 8, 1 << 18  # limits the memory of the parts' statistics


def count_pass_operations(points: Points, k: int) -> int:
    """Estimate the work of one batch pass. The constants account for reading each row and comparing its costs."""
    column_count: int = points.numbers.shape[1] + points.codes.shape[1] // _CODES_PER_NUMBER
    return len(points.row_weights) * (column_count + 8) * (k + 4)


def create_pass_job(stage: str, points: Points, k: int) -> Job:
    """Return the job for one batch pass."""
    return Job(stage, count_pass_operations(points, k) // _OPERATIONS_PER_VECTOR)


def count_parts(points: Points, k: int) -> int:
    """Return the number of parts. It is a power of two, so that it divides evenly among most thread counts."""
    statistic_count = k * (int(points.level_offsets[-1]) + 3 * points.numbers.shape[1])
    min_operations = max(_MIN_OPERATIONS_PER_PART, _MIN_OPERATIONS_PER_STATISTIC * statistic_count)
    min_operations *= _BOUND_SPEEDUP if len(points.left_factor) else 1
    max_parts = _MAX_PARTS if statistic_count < _LARGE_STATISTIC_COUNT else _MAX_LARGE_PARTS
    return min(1 << (count_pass_operations(points, k) // min_operations // 2).bit_length(), max_parts)


def _split_panels(points: Points, k: int) -> list[slice]:
    """Return the panels of each part."""
    panel_count = len(points.codes)
    part_count = count_parts(points, k)
    return split_into_slices(panel_count, -(-panel_count // part_count)) if part_count > 1 else [slice(0, panel_count)]


def split_into_calls(length: int, part_count: int) -> list[slice]:
    """Divide `range(length)`, which is the work of `part_count` parts, among the kernel calls of a pass.

    Several calls per thread balance cores of unequal speed. Each takes the GIL, for which concurrent starts contend.
    """
    thread_count = get_thread_count() if part_count > 1 else 1
    call_count = thread_count * (1 if thread_count == 1 or is_worker() else _CALLS_PER_THREAD)
    return split_into_slices(length, -(-length // min(call_count, part_count)))


class PartBuffers(NamedTuple):
    """The arrays of a `PartitionState` that parts cannot share, each with a first axis for the part."""

    changes: SufficientStatistics
    panel_costs: Array
    panels_per_part: int


class Parts:
    """The parts of `points`, which update `state`."""

    def __init__(self, points: Points, state: PartitionState) -> None:
        self.points, self.state = points, state
        panel_slices = _split_panels(points, len(state.panel_costs))
        self.count = len(panel_slices)
        if self.count > 1:
            changes = SufficientStatistics(*(np.zeros((self.count, *sums.shape)) for sums in state.statistics))
            panel_costs = allocate_aligned((self.count, *state.panel_costs.shape))
        else:  # a single part updates the statistics in place
            changes, panel_costs = (
                SufficientStatistics(*(sums[None] for sums in state.statistics)),
                state.panel_costs[None],
            )
        self.buffers = PartBuffers(changes, panel_costs, panel_slices[0].stop)

    def run_kernel[*Arguments](
        self,
        job: Job,
        kernel: Callable[[Points, PartitionState, PartBuffers, int, int, *Arguments], None],
        *arguments: *Arguments,
    ) -> None:
        """Call `kernel(points, state, buffers, start_part, stop_part, *arguments)`, and add up the changes."""
        job.map(
            lambda parts: kernel(self.points, self.state, self.buffers, parts.start, parts.stop, *arguments),
            split_into_calls(self.count, self.count),
        )
        if self.count > 1:
            for sums, changes in zip(self.state.statistics, self.buffers.changes):
                sums += changes.sum(axis=0)
                changes.fill(0)


@inline
def get_part(points: Points, state: PartitionState, buffers: PartBuffers, part: int) -> tuple[Points, PartitionState]:
    """Return views of the rows of `part`, whose statistics are its changes."""
    start, stop = part * buffers.panels_per_part, (part + 1) * buffers.panels_per_part
    start_row, stop_row = start * PANEL_SIZE, stop * PANEL_SIZE
    cluster_weights, level_weights, moments = buffers.changes
    part_points = Points(
        points.codes[start:stop],
        points.numbers[start:stop],
        points.row_weights[start_row:stop_row],
        points.column_weights,
        points.gamma,
        points.level_offsets,
        points.may_have_nan,
        points.left_factor[start:stop],
        points.bound_error,
    )
    changes = SufficientStatistics(cluster_weights[part], level_weights[part], moments[part])
    labels, costs = state.labels[start_row:stop_row], state.costs[start_row:stop_row]
    return part_points, PartitionState(labels, costs, changes, buffers.panel_costs[part])
