"""Batch passes: assign every row to its nearest centre, then move every centre to the means and modes of its rows.

This is the k-means of Lloyd (1982), with the modes and the cost of Huang (1998). Neither step can raise the cost.
Ties between centres go to the lowest index, both in fitting and in prediction.

The sufficient statistics persist between passes, and are updated only for the rows that change cluster. So late passes
cost little more than reading the panels.
"""

import numpy as np

from klados.methods.prototypes.kernels.parts import PartBuffers, Parts, get_part
from klados.methods.prototypes.kernels.points import (
    MISSING,
    PANEL_SIZE,
    QUARTER_PANEL_SIZE,
    SQUARES,
    SUM,
    UNASSIGNED,
    WEIGHT,
    Centers,
    PartitionState,
    Points,
    SufficientStatistics,
    accumulate_row,
    allocate_panel_costs,
    compute_mean,
    fill_panel_costs,
    find_mode,
    set_center_to_row,
)
from klados.methods.prototypes.kernels.wide import WideRows, uses_products
from klados.runtime.arrays import Array, signed, unsigned
from klados.runtime.bits import find_lowest_bit, prefetch
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, Progress, advance_progress
from klados.runtime.simd import (
    broadcast_scalar,
    extract_lane,
    load,
    maximum,
    minimum,
    multiply_add,
    pack_mask,
    reduce_sum,
    store,
    where,
)

PANELS_PER_INTERRUPT_CHECK = 128
_OPERATIONS_PER_SQUARE = 4
_NUMBERS_PER_CACHE_LINE = 8
_COLUMN_BLOCK_SIZE = 2 * _NUMBERS_PER_CACHE_LINE
MAX_COST_INCREASE = 0.01  # for `leave_one_out`; with more, all rows of a small cluster could leave it at once


@step
def assign_rows(
    points: Points, centers: Centers, first_cluster: int, state: PartitionState, leave_one_out: bool, progress: Progress
) -> None:
    """Assign every row to its nearest centre. For `first_cluster` and `leave_one_out`, see `assign_panel`."""
    for panel in range(len(points.codes)):
        if (panel + 1) % PANELS_PER_INTERRUPT_CHECK == 0 and advance_progress(progress):
            break
        assign_panel(points, panel, centers, first_cluster, state, leave_one_out, state.statistics.cluster_weights)


@step
def assign_panel(
    points: Points,
    panel: int,
    centers: Centers,
    first_cluster: int,
    state: PartitionState,
    leave_one_out: bool,
    cluster_weights: Array,
) -> int:
    """Assign the rows of `panel`, and return how many changed cluster. Their costs stay in `state.panel_costs`.

    The centres before `first_cluster` are skipped. If there are any, `state` must have each row at the nearest of them.

    With `leave_one_out`, a row's cost in its current cluster is raised to about what it would be if the mean did not
    include the row. That makes, all at once, nearly the moves that transfers would make in turn.
    """
    fill_panel_costs(points, panel, centers, first_cluster, len(centers.modes), state.panel_costs)
    if leave_one_out:
        _raise_member_costs(points, panel, state, cluster_weights)
    moved_count = 0
    for lane in range(0, PANEL_SIZE, QUARTER_PANEL_SIZE):
        moved_count += _assign_lanes(points, panel * PANEL_SIZE + lane, lane, first_cluster, state, leave_one_out)
    return moved_count


@inline
def _raise_member_costs(points: Points, panel: int, state: PartitionState, cluster_weights: Array) -> None:
    """Multiply each row's cost in its cluster by 1 + 2 w / W, and keep the true cost in `state.costs`."""
    labels, costs, _, panel_costs = state
    for lane in range(PANEL_SIZE):
        row = unsigned(panel * PANEL_SIZE + lane)
        if labels[row] != UNASSIGNED:
            cluster = unsigned(labels[row])
            costs[row] = panel_costs[cluster, lane]
            increase = minimum(MAX_COST_INCREASE, 2 * points.row_weights[row] / cluster_weights[cluster])
            panel_costs[cluster, lane] = costs[row] * (1 + increase)


@inline
def _assign_lanes(
    points: Points, first_row: int, first_lane: int, first_cluster: int, state: PartitionState, leave_one_out: bool
) -> int:
    """Assign the rows of a quarter of a panel by `state.panel_costs`, and return how many changed cluster."""
    panel_costs = state.panel_costs
    labels = broadcast_scalar(np.int64(0), QUARTER_PANEL_SIZE)  # as wide as the costs, so that masks need no packing
    min_costs = broadcast_scalar(np.inf, QUARTER_PANEL_SIZE)
    if first_cluster:
        labels = labels + load(state.labels, first_row, QUARTER_PANEL_SIZE)
        min_costs = load(state.costs, first_row, QUARTER_PANEL_SIZE)
    for cluster in range(first_cluster, len(panel_costs)):
        costs = load(panel_costs, (cluster, first_lane), QUARTER_PANEL_SIZE)
        labels = where(costs < min_costs, cluster, labels)
        min_costs = minimum(min_costs, costs)
    has_weight = load(points.row_weights, first_row, QUARTER_PANEL_SIZE) > 0
    has_moved = labels != load(state.labels, first_row, QUARTER_PANEL_SIZE)
    if leave_one_out:
        min_costs = where(has_moved, min_costs, load(state.costs, first_row, QUARTER_PANEL_SIZE))
    moved_mask, moved_count = pack_mask(has_moved & has_weight), 0
    while moved_mask:
        offset = find_lowest_bit(moved_mask)
        moved_mask &= moved_mask - 1
        moved_count += 1
        _move_row_statistics(points, first_row + offset, state, signed(extract_lane(labels, offset)))
    store(state.labels, first_row, labels)
    store(state.costs, first_row, min_costs)
    return moved_count


@inline
def _move_row_statistics(points: Points, row: int, state: PartitionState, target: int) -> None:
    """Move the contribution of `row` to the statistics from its current cluster to `target`."""
    source = signed(state.labels[unsigned(row)])
    weight = points.row_weights[unsigned(row)]
    if source != UNASSIGNED:
        accumulate_row(points, row, state.statistics, source, -weight)
    accumulate_row(points, row, state.statistics, target, weight)


@step
def update_centers(points: Points, statistics: SufficientStatistics, centers: Centers, keep_tied_modes: bool) -> bool:
    """Move the centre of each non-empty cluster to its modes and means, and return True if any centre moved.

    Among tied levels the lowest code becomes the mode, unless `keep_tied_modes` is set and the old mode is among them.
    """
    modes, means = centers
    has_moved = False
    for cluster in range(len(modes)):
        if statistics.cluster_weights[cluster] > 0:
            for column in range(modes.shape[1]):
                old_mode = signed(modes[cluster, column])
                mode, _, _ = find_mode(points, statistics, cluster, column, old_mode if keep_tied_modes else MISSING)
                modes[cluster, column] = mode
                has_moved |= mode != old_mode
            for column in range(means.shape[1]):
                mean = compute_mean(statistics, cluster, column)
                has_moved |= mean != float(means[cluster, column])
                means[cluster, column] = mean
    return has_moved


@inline
def relocate_empty_cluster(points: Points, centers: Centers, state: PartitionState) -> bool:
    """Move the first empty cluster's centre to the row of maximum cost. Return False if none is empty or that is 0."""
    for cluster in range(len(centers.modes)):
        if state.statistics.cluster_weights[cluster] == 0:
            for column in range(centers.means.shape[1]):  # discard the rounding errors of the rows that left
                state.statistics.moments[cluster, column, SUM] = 0.0
            max_cost_row, max_cost = 0, 0.0
            for row in range(len(points.row_weights)):
                if state.costs[row] > max_cost and points.row_weights[row] > 0:
                    max_cost_row, max_cost = row, state.costs[row]
            if max_cost > 0:
                set_center_to_row(points, max_cost_row, centers, cluster)
            return max_cost > 0
    return False


@step
def sum_costs(points: Points, state: PartitionState) -> float:
    """Return the weighted sum of `state.costs`."""
    cost_by_lane = broadcast_scalar(0.0, PANEL_SIZE)
    for first_row in range(0, len(state.costs), PANEL_SIZE):
        costs, row_weights = load(state.costs, first_row, PANEL_SIZE), load(points.row_weights, first_row, PANEL_SIZE)
        cost_by_lane = multiply_add(costs, row_weights, cost_by_lane)
    return float(reduce_sum(cost_by_lane))


@lean_kernel
def compute_total_cost(points: Points, state: PartitionState) -> float:
    """Python's entry to `sum_costs`."""
    return sum_costs(points, state)


@lean_kernel
def _assign_parts(
    points: Points,
    state: PartitionState,
    buffers: PartBuffers,
    start_part: int,
    stop_part: int,
    centers: Centers,
    first_cluster: int,
    progress: Progress,
) -> None:
    for part in range(start_part, stop_part):
        part_points, part_state = get_part(points, state, buffers, part)
        assign_rows(part_points, centers, first_cluster, part_state, False, progress)


def run_assignment_pass(points: Points, centers: Centers, state: PartitionState, first_cluster: int = 0) -> None:
    """Assign every row to its nearest centre, in parallel. For `first_cluster`, see `assign_panel`."""
    job = Job("Labelling", points.value_count * len(centers.modes))
    Parts(points, state).run_kernel(job, _assign_parts, centers, first_cluster, job.progress)


@lean_kernel
def move_centers(points: Points, statistics: SufficientStatistics, centers: Centers) -> bool:
    """Move the centres to the modes and means of `statistics`, and return True if any centre moved."""
    return update_centers(points, statistics, centers, False)


@lean_kernel
def initialize_from_labels(points: Points, centers: Centers, state: PartitionState) -> None:
    """Compute the statistics, which must start at zero, the centres and the costs from the labels. Tied modes stay."""
    for row in range(len(points.row_weights)):
        if points.row_weights[row] > 0:
            accumulate_row(points, row, state.statistics, signed(state.labels[row]), points.row_weights[row])
    update_centers(points, state.statistics, centers, True)
    for panel in range(len(points.codes)):
        labels = load(state.labels, panel * PANEL_SIZE, PANEL_SIZE)
        costs = broadcast_scalar(0.0, PANEL_SIZE)
        for cluster in range(len(centers.modes)):
            if pack_mask(labels == cluster):
                fill_panel_costs(points, panel, centers, cluster, cluster + 1, state.panel_costs)
                costs = where(labels == cluster, load(state.panel_costs, (cluster, 0), PANEL_SIZE), costs)
        store(state.costs, panel * PANEL_SIZE, costs)


def add_squares(points: Points, centers: Centers, state: PartitionState) -> None:
    """Add each cluster's sums of squares about its centre to the statistics. Call it once, on a final state.

    If `points` have a left factor, this also replaces the estimates in `state.costs` with the exact costs.
    """
    if points.numbers.size and np.count_nonzero(state.statistics.cluster_weights):
        job = Job("Labelling", _OPERATIONS_PER_SQUARE * points.numbers.size)
        Parts(points, state).run_kernel(job, _add_part_squares, centers.means)


@lean_kernel
def _add_part_squares(
    points: Points, state: PartitionState, buffers: PartBuffers, start_part: int, stop_part: int, means: Array
) -> None:
    for part in range(start_part, stop_part):
        part_points, part_state = get_part(points, state, buffers, part)
        for panel in range(len(part_points.codes)):
            _add_panel_squares(part_points, panel, means, part_state)


@inline
def _add_panel_squares(points: Points, panel: int, means: Array, state: PartitionState) -> None:
    """Visit a block of columns row by row, so that consecutive additions to the statistics are independent."""
    numbers, row_weights, column_count = points.numbers, points.row_weights, points.numbers.shape[1]
    labels, moments, costs = state.labels, state.statistics.moments, state.panel_costs
    store(costs, (0, 0), broadcast_scalar(0.0, PANEL_SIZE))
    for start in range(0, column_count, _COLUMN_BLOCK_SIZE):
        stop = min(start + _COLUMN_BLOCK_SIZE, column_count)
        next_block_index = (panel * column_count + stop) * PANEL_SIZE
        for lane in range(PANEL_SIZE):
            prefetch(numbers, next_block_index + lane * (stop - start))
            prefetch(numbers, next_block_index + lane * (stop - start) + _NUMBERS_PER_CACHE_LINE)
            row = unsigned(panel * PANEL_SIZE + lane)
            cluster, weight = unsigned(labels[row]), row_weights[row]
            cost = load(costs, (0, lane), 1)  # one lane, since `multiply_add` takes no scalars
            for column in range(unsigned(start), unsigned(stop)):
                difference = load(numbers, (unsigned(panel), column, lane), 1) - means[cluster, column]
                cost = multiply_add(difference, difference, cost)
                square = extract_lane(difference * weight * difference, 0)
                moments[cluster, column, SQUARES] += maximum(0.0, square)  # which skips NaN
            store(costs, (0, lane), cost)
    if len(points.left_factor):
        store(state.costs, panel * PANEL_SIZE, load(costs, (0, 0), PANEL_SIZE))


def assign_all_rows(points: Points, centers: Centers) -> PartitionState:
    """Assign every row to its nearest centre, in parallel. The sums of squares are about `centers`."""
    k = len(centers.modes)
    if uses_products(points, k):
        rows = WideRows.from_points(points, centers.means)
        return build_wide_state(points, centers, rows, rows.find_nearest_centers())
    state = PartitionState.create_unassigned(points, k)
    run_assignment_pass(points, centers, state)
    add_squares(points, centers, state)
    return state


def build_wide_state(points: Points, centers: Centers, rows: WideRows, labels: Array) -> PartitionState:
    """Return the state of `rows` under `labels`, including the sums of squares."""
    statistics = SufficientStatistics.create_empty(points, len(centers.means))
    statistics.cluster_weights[:] = np.bincount(labels, points.row_weights, len(statistics.cluster_weights))
    statistics.moments[:, :, WEIGHT] = statistics.cluster_weights[:, None]
    statistics.moments[:, :, SUM], statistics.moments[:, :, SQUARES] = rows.compute_sums(labels)
    return PartitionState(labels, rows.compute_costs(labels), statistics, allocate_panel_costs(len(centers.means)))


def find_nearest_centers(points: Points, centers: Centers) -> tuple[Array, Array]:
    """Find each row's nearest centre, and its cost there."""
    # Rows of weight 0 are not accumulated, so the statistics need no storage for levels.
    unweighted = points._replace(
        row_weights=np.zeros(len(points.row_weights)), level_offsets=np.zeros_like(points.level_offsets)
    )
    state = assign_all_rows(unweighted, centers)
    return state.labels, state.costs


def build_single_cluster_state(points: Points) -> PartitionState:
    """Return the state with all rows in one cluster, whose centre is the origin.

    Numbers are encoded with a mean of 0, so the squares are about the whole table's mean even in a part of it.
    """
    return assign_all_rows(points, Centers.create_empty(points, 1))
