"""Descents on large tables: parallel batch passes, alternating with descents on the rows near a boundary.

After the first few passes, only the rows that are almost as near to a second centre can still move. Those form a
*working set*, as in the shrinking of Joachims (1999). It is copied to panels of its own, and descends while all other
rows keep their labels and their share of the statistics. A working set that is still large has one of its own.

The set is a heuristic, and needs no triangle inequality. The result is exact nonetheless, since only a pass over all
rows can end a descent, and the working set of that pass has every row that a transfer could move. That also
holds for a pass by float32 bounds, which gives way to exact passes if its error is not small beside the cost.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.prototypes.kernels import local_search
from klados.methods.prototypes.kernels.bounded_pass import BoundedPass, assign_rows_by_bounds
from klados.methods.prototypes.kernels.bounds import add_left_factor, has_precise_bounds
from klados.methods.prototypes.kernels.hartigan import ClusterMargins, bound_transfers, refresh_margins
from klados.methods.prototypes.kernels.lloyd import PANELS_PER_INTERRUPT_CHECK, assign_panel, sum_costs
from klados.methods.prototypes.kernels.local_search import KEEP_CENTER, DescentOptions, DescentResult
from klados.methods.prototypes.kernels.momentum import Drift
from klados.methods.prototypes.kernels.parts import (
    PartBuffers,
    Parts,
    count_parts,
    count_pass_operations,
    create_pass_job,
    get_part,
)
from klados.methods.prototypes.kernels.points import PANEL_SIZE, Centers, PartitionState, Points
from klados.methods.prototypes.kernels.subsets import take_points
from klados.runtime.arrays import Array
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import Job, Progress, advance_progress
from klados.runtime.simd import store

_MIN_PASS_OPERATIONS = 2_000_000  # below this, calls from Python would cost more than a working set saves
_WORKING_SET_FRACTION = 1 / 8
_WORKING_SET_PASSES = 6  # before the set is renewed, so that it takes about as long as a pass over all rows
_MAX_MOVED_FRACTION = 1 / 32  # if a pass moves more rows, they would exhaust a working set too soon
_MAX_BOUNDED_MOVED_FRACTION = 1 / 128  # a pass by bounds takes no longer than copying a working set
# Exact transfers replace `leave_one_out` at a lower relative gain, of a pass with a working set or of one without.
_MIN_ROUND_GAIN, _MIN_PASS_GAIN = 5e-4, 5e-5
_QUANTILE_SAMPLE_SIZE = 1000


def uses_working_sets(points: Points, k: int) -> bool:
    """Return True if a descent runs here, and False if it is one call to the serial kernel of `local_search`."""
    return count_pass_operations(points, k) >= _MIN_PASS_OPERATIONS


def run_descent(
    points: Points, initial_centers: Centers, state: PartitionState, options: DescentOptions, job: Job
) -> DescentResult:
    """Run one descent from `initial_centers`. If it converges, `state` holds the partition for the final centres."""
    return _descend(points, initial_centers, state, options, Drift.create_empty(initial_centers), job)


def run_trials(
    points: Points, initial_centers: Centers, options: DescentOptions, trials: Array, job: Job
) -> DescentResult:
    """Do what `local_search.run_trials` does, from an unassigned state and for a table of any size."""
    k = len(initial_centers.modes)
    state, drift = PartitionState.create_unassigned(points, k), Drift.create_empty(initial_centers)
    if not uses_working_sets(points, k):
        job = _rebind_job(job)
        return job.run(local_search.run_trials, points, initial_centers, state, options, trials, drift, job.progress)
    best = DescentResult(np.inf, 0, False, initial_centers)
    for rows in trials:
        centers, is_replaced = best.centers.copy(), rows != KEEP_CENTER
        centers.modes[is_replaced], centers.means[is_replaced] = Centers.from_rows(points, rows[is_replaced])
        result = run_descent(points, centers, state, options, job)
        best = result if result.cost <= best.cost else best
    return best


def _rebind_job(job: Job) -> Job:
    """Return a copy of `job` for the calling thread. On a worker it is nested, and so starts no threads."""
    return Job(job.stage, job.size)


def _descend(
    points: Points, centers: Centers, state: PartitionState, options: DescentOptions, drift: Drift, job: Job
) -> DescentResult:
    k = len(centers.modes)
    if not uses_working_sets(points, k):
        return _descend_serially(points, centers, state, options, drift, job)
    if count_parts(points, k) == 1:  # then one worker runs all passes, which avoids a handover for each
        return _rebind_job(job).run(_run_passes, points, centers, state, options, drift, job)
    return _run_passes(points, centers, state, options, drift, job)


def _descend_serially(
    points: Points, centers: Centers, state: PartitionState, options: DescentOptions, drift: Drift, job: Job
) -> DescentResult:
    job, trials = _rebind_job(job), np.full((1, len(centers.modes)), KEEP_CENTER)
    return job.run(local_search.run_trials, points, centers, state, options, trials, drift, job.progress)


def _run_passes(
    points: Points, centers: Centers, state: PartitionState, options: DescentOptions, drift: Drift, job: Job
) -> DescentResult:
    """Alternate passes over all of `points` with descents on their working set."""
    batch_pass, centers = _BatchPass(points, state, options, job.stage), centers.copy()
    cost, passes, converged, has_descended = np.inf, 0, False, False
    while passes < options.max_passes and not converged:
        previous_cost, (cost, moved_count) = cost, batch_pass.assign_rows(centers, options.leave_one_out)
        passes += 1
        has_moved = local_search.finish_batch_pass(points, centers, state, drift, options, passes)
        cost_change = abs(previous_cost - cost)
        if has_moved and cost_change < options.tolerance * cost:
            break
        is_fixed_point = not (has_moved or (options.use_transfers and moved_count))  # moves make the slacks stale
        min_change = cost * (_MIN_ROUND_GAIN if has_descended else _MIN_PASS_GAIN)
        options = _restrict_options(options, passes, passes > 2 and cost_change < min_change)
        converged = is_fixed_point and not (options.use_transfers and batch_pass.slacks.min() < 0)
        max_moved_fraction = _MAX_BOUNDED_MOVED_FRACTION if batch_pass.bounded else _MAX_MOVED_FRACTION
        is_slow = options.momentum > 0 and moved_count <= max_moved_fraction * len(state.labels)
        if has_descended := not converged and (is_fixed_point or is_slow):
            rows = _select_working_set(batch_pass.slacks, _WORKING_SET_FRACTION if options.momentum else 0)
            subset_options = options._replace(max_passes=_WORKING_SET_PASSES, tolerance=0.0)
            result = _descend_subset(points, rows, centers, state, subset_options, drift, job)
            centers, converged = result.centers, is_fixed_point and result.converged and result.passes == 1
    return DescentResult(cost, passes, converged, centers)


def _restrict_options(options: DescentOptions, passes: int, has_stalled: bool) -> DescentOptions:
    """Return `options` without the steps that no longer help, or that could keep the descent from converging."""
    is_overdue = passes >= local_search.MAX_MOMENTUM_PASSES
    if options.leave_one_out and (has_stalled or is_overdue):
        options = options._replace(leave_one_out=False)
    return options._replace(momentum=0.0) if is_overdue else options


def _select_working_set(slacks: Array, fraction: float) -> Array:
    """Return the rows of negative slack, and those of about the lowest `fraction` of the slacks."""
    sample = slacks[:: len(slacks) // _QUANTILE_SAMPLE_SIZE + 1]
    rank = int(len(sample) * fraction)
    return np.flatnonzero(slacks < max(np.partition(sample, rank)[rank], 0))


def _descend_subset(
    points: Points,
    rows: Array,
    centers: Centers,
    state: PartitionState,
    options: DescentOptions,
    drift: Drift,
    job: Job,
) -> DescentResult:
    """Descend while only `rows` can change cluster. The cost in the result is that of `rows`."""
    if not len(rows):
        return DescentResult(0.0, 1, True, centers)
    subset = take_points(points, rows, points.row_weights[rows])
    labels = np.zeros(len(subset.row_weights), state.labels.dtype)
    labels[: len(rows)] = state.labels[rows]
    subset_state = state._replace(labels=labels, costs=np.empty(len(labels)))
    has_shrunk = 2 * len(labels) <= len(state.labels)  # or the recursion might not end
    is_recursive = has_shrunk and uses_working_sets(subset, len(centers.modes))
    if is_recursive and len(points.left_factor):
        subset = add_left_factor(subset)
    result = (_descend if is_recursive else _descend_serially)(subset, centers, subset_state, options, drift, job)
    state.labels[rows] = labels[: len(rows)]
    return result


class _BatchPass:
    """Assigns all rows in parallel.

    Attributes:
        slacks: Each row's result of `bound_transfers` in the last pass. Empty if the descent has no working sets.
        bounded: The buffers for passes by float32 bounds, or None if the passes are exact.
    """

    def __init__(self, points: Points, state: PartitionState, options: DescentOptions, stage: str) -> None:
        self.points, self.statistics = points, state.statistics
        self.job = create_pass_job(stage, points, len(state.panel_costs))
        self.parts = Parts(points, state)
        centers = Centers.create_empty(points, len(state.panel_costs))
        self.margins = ClusterMargins.create_empty(centers)
        self.slacks = np.zeros(len(state.labels) if options.use_transfers or options.momentum else 0)
        uses_bounds = len(points.left_factor) > 0 and options.momentum > 0  # without momentum, passes are Lloyd's
        self.bounded = BoundedPass.create_empty(centers.means, self.parts.count) if uses_bounds else None

    def assign_rows(self, centers: Centers, leave_one_out: bool) -> tuple[float, int]:
        """Return the total cost, and the number of rows that changed cluster."""
        job, moved_count = self.job, 0
        if self.bounded:
            self.bounded.set_centers(centers.means, self.statistics.cluster_weights)
            outputs = _PassOutputs.create_empty(self.slacks, self.parts.count)
            self.parts.run_kernel(job, _assign_parts_by_bounds, self.bounded, leave_one_out, outputs, job.progress)
            cost, moved_count = float(outputs.costs.sum()), int(outputs.moved_counts.sum())
            if has_precise_bounds(self.points, cost):
                return cost, moved_count
            self.bounded = None
        # A first pass moves all rows, so it needs no slacks.
        slacks = self.slacks if self.statistics.cluster_weights.any() else self.slacks[:0]
        refresh_margins(self.points, self.statistics, self.margins)
        outputs = _PassOutputs.create_empty(slacks, self.parts.count)
        self.parts.run_kernel(job, _assign_parts, centers, leave_one_out, self.margins, outputs, job.progress)
        return float(outputs.costs.sum()), moved_count + int(outputs.moved_counts.sum())


class _PassOutputs(NamedTuple):
    """The slack of each row, and the cost and the number of moved rows of each part."""

    slacks: Array
    costs: Array
    moved_counts: Array

    @classmethod
    def create_empty(cls, slacks: Array, part_count: int) -> _PassOutputs:
        return cls(slacks, np.zeros(part_count), np.zeros(part_count, np.int64))


@lean_kernel
def _assign_parts(
    points: Points,
    state: PartitionState,
    buffers: PartBuffers,
    start_part: int,
    stop_part: int,
    centers: Centers,
    leave_one_out: bool,
    margins: ClusterMargins,
    outputs: _PassOutputs,
    progress: Progress,
) -> None:
    cluster_weights = state.statistics.cluster_weights
    for part in range(start_part, stop_part):
        part_points, part_state = get_part(points, state, buffers, part)
        moved_count = 0
        for panel in range(len(part_points.codes)):
            if (panel + 1) % PANELS_PER_INTERRUPT_CHECK == 0 and advance_progress(progress):
                return
            moved_count += assign_panel(part_points, panel, centers, 0, part_state, leave_one_out, cluster_weights)
            if len(outputs.slacks):
                first_row = (part * buffers.panels_per_part + panel) * PANEL_SIZE
                store(outputs.slacks, first_row, bound_transfers(part_points, panel, part_state, margins))
        outputs.costs[part], outputs.moved_counts[part] = sum_costs(part_points, part_state), moved_count


@lean_kernel
def _assign_parts_by_bounds(
    points: Points,
    state: PartitionState,
    buffers: PartBuffers,
    start_part: int,
    stop_part: int,
    bounded: BoundedPass,
    leave_one_out: bool,
    outputs: _PassOutputs,
    progress: Progress,
) -> None:
    for part in range(start_part, stop_part):
        part_points, part_state = get_part(points, state, buffers, part)
        slacks = outputs.slacks[part * buffers.panels_per_part * PANEL_SIZE :]
        moved_count = assign_rows_by_bounds(part_points, part, bounded, part_state, leave_one_out, slacks, progress)
        outputs.costs[part], outputs.moved_counts[part] = sum_costs(part_points, part_state), moved_count
