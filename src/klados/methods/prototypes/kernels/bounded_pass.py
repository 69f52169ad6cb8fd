"""A batch pass by the float32 bounds of `bounds`, for descents with working sets.

An assigned row moves only if its bounds prove that another centre is nearer. A row that they cannot decide stays, with
a negative slack. So it joins the working set, and the smallest working set decides it by exact costs.
"""

import sys
from typing import NamedTuple

import numpy as np

from klados.distance.kernels.products import compute_float32_error
from klados.methods.prototypes.kernels.bounds import (
    allocate_right_factor,
    compute_right_factor,
    compute_upper_bounds,
    fill_panel_bounds,
)
from klados.methods.prototypes.kernels.lloyd import MAX_COST_INCREASE, PANELS_PER_INTERRUPT_CHECK
from klados.methods.prototypes.kernels.move_queue import (
    MoveQueue,
    flush_changes,
    get_part_queue,
    move_queued_rows,
    queue_rows,
)
from klados.methods.prototypes.kernels.points import HALF_PANEL_SIZE, PANEL_SIZE, UNASSIGNED, PartitionState, Points
from klados.runtime.arrays import Array, allocate_aligned, unsigned
from klados.runtime.jit import inline
from klados.runtime.jobs import Progress, advance_progress
from klados.runtime.simd import (
    Lanes,
    broadcast_scalar,
    load,
    maximum,
    minimum,
    pack_mask,
    reduce_max,
    sqrt,
    store,
    where,
)

_MIN_REMAINING_FRACTION = 1e-30  # replaces (W − w) / W = 0 for a singleton cluster
_MEMBER_BOUND, _WEIGHT_RATIO = range(2)  # the rows of `panel_bounds` that follow those of the k clusters


class BoundedPass(NamedTuple):
    """The inputs and the buffers of a pass.

    Attributes:
        right_factor: That of the centres.
        inverse_weights: 1 / W for each cluster's weight W before the pass.
        panel_bounds: For each part, the bounds of the current panel.
        queues: The moved rows of each part, with a first axis for the part.
    """

    right_factor: Array
    inverse_weights: Array
    panel_bounds: Array
    queues: MoveQueue

    @classmethod
    def create_empty(cls, means: Array, part_count: int) -> BoundedPass:
        return cls(
            allocate_right_factor(means),
            np.empty(len(means)),
            allocate_aligned((part_count, len(means) + 2, PANEL_SIZE), np.float32),
            MoveQueue.create_for_parts(part_count, *means.shape),
        )

    def set_centers(self, means: Array, cluster_weights: Array) -> None:
        """Prepare a pass at `means`."""
        compute_right_factor(means, self.right_factor)
        np.divide(1, np.maximum(cluster_weights, sys.float_info.min), out=self.inverse_weights)


@inline
def assign_rows_by_bounds(
    points: Points,
    part: int,
    bounded: BoundedPass,
    state: PartitionState,
    leave_one_out: bool,
    slacks: Array,
    progress: Progress,
) -> int:
    """Do what `assign_rows` and `bound_transfers` do, and return the number of moved rows. The costs are estimates."""
    right_factor, inverse_weights = bounded.right_factor, bounded.inverse_weights
    panel_bounds, queue = bounded.panel_bounds[part], get_part_queue(bounded.queues, part)
    moved_count = queued_count = 0
    for panel in range(len(points.codes)):
        if (panel + 1) % PANELS_PER_INTERRUPT_CHECK == 0 and advance_progress(progress):
            break
        fill_panel_bounds(points.left_factor, panel, right_factor, len(right_factor), panel_bounds)
        _extract_member_bounds(points, panel, state.labels, inverse_weights, panel_bounds)
        for lane in range(0, PANEL_SIZE, HALF_PANEL_SIZE):
            nearest, has_moved = _compare_bounds(
                points, panel, lane, panel_bounds, inverse_weights, leave_one_out, state.costs, slacks
            )
            if pack_mask(has_moved):
                first_row = panel * PANEL_SIZE + lane
                queued_count = queue_rows(points, first_row, has_moved, state.labels, queue, queued_count)
                labels = _find_labels(panel_bounds, lane, len(right_factor), nearest)
                store(state.labels, first_row, where(has_moved, labels, load(state.labels, first_row, HALF_PANEL_SIZE)))
        if queued_count >= PANEL_SIZE or panel == len(points.codes) - 1:
            move_queued_rows(points, queue, queued_count, state.labels)
            moved_count, queued_count = moved_count + queued_count, 0
    flush_changes(queue, state.statistics)
    return moved_count


@inline
def _extract_member_bounds(points: Points, panel: int, labels: Array, inverse_weights: Array, bounds: Array) -> None:
    """Fill the last two rows of `bounds`, and replace each row's bound in its own cluster with infinity."""
    k, row_weights = len(inverse_weights), points.row_weights
    member_index, ratio_index = unsigned(k + _MEMBER_BOUND), unsigned(k + _WEIGHT_RATIO)
    for lane in range(PANEL_SIZE):
        row = unsigned(panel * PANEL_SIZE + lane)
        if labels[row] == UNASSIGNED:
            bounds[member_index, lane], bounds[ratio_index, lane] = np.inf, 0.0
        else:
            cluster = unsigned(labels[row])
            bounds[member_index, lane] = bounds[cluster, lane]
            bounds[ratio_index, lane] = row_weights[row] * inverse_weights[cluster]
            bounds[cluster, lane] = np.inf


@inline
def _compare_bounds(
    points: Points,
    panel: int,
    lane: int,
    panel_bounds: Array,
    inverse_weights: Array,
    leave_one_out: bool,
    costs: Array,
    slacks: Array,
) -> tuple[Lanes, Lanes]:
    """Fill `costs` and `slacks` for half a panel. Return the lowest bounds in other clusters, and which rows move."""
    k, column_count, first_row = len(inverse_weights), points.numbers.shape[1], panel * PANEL_SIZE + lane
    relative_error = compute_float32_error(column_count)
    max_row_weight = reduce_max(load(points.row_weights, first_row, HALF_PANEL_SIZE))
    nearest, insertion_cost = _find_minima(panel_bounds, lane, inverse_weights, max_row_weight)
    norms = load(points.left_factor, (panel, column_count, lane), HALF_PANEL_SIZE)
    member = load(panel_bounds, (k + _MEMBER_BOUND, lane), HALF_PANEL_SIZE)
    weight_ratio = load(panel_bounds, (k + _WEIGHT_RATIO, lane), HALF_PANEL_SIZE)

    remaining_fraction = maximum(1 - weight_ratio * (1 + relative_error), _MIN_REMAINING_FRACTION)
    removal_gain = compute_upper_bounds(member, norms, relative_error) / remaining_fraction
    store(slacks, first_row, sqrt(insertion_cost) - sqrt(removal_gain))
    store(costs, first_row, minimum(member, nearest) + norms * (2 * relative_error))
    if leave_one_out:
        member = member * (minimum(weight_ratio * 2, MAX_COST_INCREASE) + 1)
    return nearest, (compute_upper_bounds(nearest, norms, relative_error) < member) | (member == np.inf)


@inline
def _find_minima(panel_bounds: Array, lane: int, inverse_weights: Array, max_row_weight: float) -> tuple[Lanes, Lanes]:
    """Return the lowest bound on a cost and on an insertion cost, for the half panel that starts at `lane`."""
    nearest = insertion_cost = broadcast_scalar(np.float32(np.inf), HALF_PANEL_SIZE)
    for cluster in range(len(inverse_weights)):
        bounds = load(panel_bounds, (cluster, unsigned(lane)), HALF_PANEL_SIZE)
        nearest = minimum(nearest, bounds)
        insertion_factor = np.float32(1 / (1 + max_row_weight * inverse_weights[cluster]))
        insertion_cost = minimum(insertion_cost, bounds * insertion_factor)
    return nearest, insertion_cost


@inline
def _find_labels(panel_bounds: Array, lane: int, k: int, nearest: Lanes) -> Lanes:
    """Return a cluster whose bound is `nearest`, for the half panel that starts at `lane`."""
    labels = broadcast_scalar(np.int32(0), HALF_PANEL_SIZE)
    for cluster in range(k):
        labels = where(load(panel_bounds, (cluster, unsigned(lane)), HALF_PANEL_SIZE) == nearest, cluster, labels)
    return labels
