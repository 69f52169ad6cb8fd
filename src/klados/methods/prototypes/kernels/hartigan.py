"""Transfers: move one row at a time to the cluster that reduces the total cost most, given that both centres move.

The method is Hartigan's (1975) for means, and that of Dorman and Maitra (2020) for modes. Many such transfers remain
after batch passes have converged. A transfer reduces the cost if the row's *insertion cost* in the target cluster is
below its *removal gain* in the source cluster. For a row of weight w and a cluster of weight W:

- A numeric column in which the row is d from the mean has insertion cost w d² W / (W + w), and removal gain
  w d² W / (W − w).
- A categorical column in which the row's level has b less weight than the mode has insertion cost min(w, b), and
  removal gain w. If the row has the mode, the gain is max(0, w − margin), with the mode's margin over the runner-up.

We add row weights, missing values and a filter. If no centre moved, both quantities would equal the row's cost at the
centre. A moving mean changes that by a known factor, and a mode can change it only where its margin is below w. That
bounds all the transfers of a panel at once, and only the few candidates are evaluated exactly. A transfer makes the
bounds of its panel stale, so only a pass that moves no row proves convergence.
"""

import math
from typing import NamedTuple

import numpy as np

from klados.methods.prototypes.kernels.points import (
    MISSING,
    PANEL_SIZE,
    WEIGHT,
    Centers,
    PartitionState,
    Points,
    SufficientStatistics,
    accumulate_row,
    compute_mean,
    fill_panel_costs,
    find_mode,
    locate_row,
)
from klados.runtime.arrays import Array, signed, unsigned
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline, lean_kernel, step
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
    to_float64,
    where,
)

MAX_COST_RATIO = 1 - 1e-12  # insertion cost / removal gain must be below this, or rounding could undo a transfer
_MIN_REMAINING_FRACTION = 1e-100  # replaces (W − w) / W = 0 for a singleton cluster, to avoid division by zero
_PANELS_PER_INTERRUPT_CHECK = 16


class ClusterMargins(NamedTuple):
    """The weights that limit how far one transfer can move each centre.

    Attributes:
        mode_weight: The weight of the mode, by cluster and categorical column.
        runner_up_weight: The weight of the runner-up, likewise. With it, a transfer seldom scans all the levels.
        min_margin: By cluster, the minimum margin of its modes.
        min_present_weight: By cluster, the minimum weight of the non-missing values in a numeric column.
    """

    mode_weight: Array
    runner_up_weight: Array
    min_margin: Array
    min_present_weight: Array

    @classmethod
    def create_empty(cls, centers: Centers) -> ClusterMargins:
        """Return the margins of empty clusters."""
        return cls(*np.zeros((2, *centers.modes.shape)), *np.zeros((2, len(centers.modes))))


@step
def run_transfer_pass(
    points: Points, centers: Centers, state: PartitionState, margins: ClusterMargins, progress: Progress
) -> int:
    """Try to transfer each row, and return the number of transfers. `centers` must match `state.statistics`."""
    statistics = state.statistics
    _compute_margins(points, statistics, margins)
    transfer_count = 0
    for panel in range(len(points.codes)):
        if (panel + 1) % _PANELS_PER_INTERRUPT_CHECK == 0 and advance_progress(progress):
            break
        fill_panel_costs(points, panel, centers, 0, len(centers.modes), state.panel_costs)
        candidate_mask = pack_mask(bound_transfers(points, panel, state, margins) < 0)
        while candidate_mask:
            row = panel * PANEL_SIZE + find_lowest_bit(candidate_mask)
            candidate_mask &= candidate_mask - 1
            source = signed(state.labels[row])
            weight = points.row_weights[row]
            target = _find_best_cluster(points, row, centers, state, margins, source)
            is_singleton = statistics.cluster_weights[source] <= weight
            if target != source and not is_singleton:
                update_cluster(points, row, centers, statistics, margins, source, -weight)
                update_cluster(points, row, centers, statistics, margins, target, weight)
                _update_minima(statistics, margins, source)
                _update_minima(statistics, margins, target)
                state.labels[row] = target
                transfer_count += 1
    return transfer_count


@lean_kernel
def refresh_margins(points: Points, statistics: SufficientStatistics, margins: ClusterMargins) -> None:
    """Compute `margins` from `statistics`."""
    _compute_margins(points, statistics, margins)


@step
def _compute_margins(points: Points, statistics: SufficientStatistics, margins: ClusterMargins) -> None:
    for cluster in range(len(statistics.cluster_weights)):
        for column in range(points.codes.shape[1]):
            _, mode_weight, runner_up_weight = find_mode(points, statistics, cluster, column, MISSING)
            margins.mode_weight[cluster, column] = mode_weight
            margins.runner_up_weight[cluster, column] = runner_up_weight
        _update_minima(statistics, margins, cluster)


@step
def _update_minima(statistics: SufficientStatistics, margins: ClusterMargins, cluster: int) -> None:
    """Set the minima of `cluster` in `margins`. A minimum over no column is infinite."""
    mode_weight, runner_up_weight, moments = margins.mode_weight, margins.runner_up_weight, statistics.moments
    cluster_index, min_margin, min_weight = unsigned(cluster), np.inf, np.inf
    for column in range(mode_weight.shape[1]):
        min_margin = min(min_margin, mode_weight[cluster_index, column] - runner_up_weight[cluster_index, column])
    for column in range(moments.shape[1]):
        min_weight = min(min_weight, moments[cluster_index, column, WEIGHT])
    margins.min_margin[cluster_index], margins.min_present_weight[cluster_index] = min_margin, min_weight


@inline
def bound_transfers(points: Points, panel: int, state: PartitionState, margins: ClusterMargins) -> Lanes:
    """Return the *slack* of each row of `panel`. It is negative if a transfer of the row may reduce the cost.

    The slack is √(insertion cost) − √(removal gain), from a lower bound on the first and an upper bound on the second,
    per unit of row weight. The costs in `state.panel_costs` are replaced with the bounds on the insertion costs.
    """
    panel_costs = state.panel_costs
    row_weights = load(points.row_weights, panel * PANEL_SIZE, PANEL_SIZE)
    labels = to_float64(load(state.labels, panel * PANEL_SIZE, PANEL_SIZE))  # so that masks need no widening
    max_row_weight = reduce_max(row_weights)
    max_removal_gain = broadcast_scalar(0.0, PANEL_SIZE)
    min_insertion_cost = broadcast_scalar(np.inf, PANEL_SIZE)
    for cluster in range(len(panel_costs)):
        costs = load(panel_costs, (cluster, 0), PANEL_SIZE)
        mode_effect = _bound_mode_effect(points, margins, cluster, max_row_weight)
        weight_ratio = max_row_weight / margins.min_present_weight[cluster]  # the maximum w / W
        insertion_cost = costs * (1 / (1 + weight_ratio)) - mode_effect
        removal_gain = costs * (1 / max(1 - weight_ratio, _MIN_REMAINING_FRACTION)) + mode_effect
        store(panel_costs, (cluster, 0), insertion_cost)
        is_member = labels == cluster
        max_removal_gain = where(is_member, removal_gain, max_removal_gain)
        min_insertion_cost = where(is_member, min_insertion_cost, minimum(min_insertion_cost, insertion_cost))
    return where(row_weights > 0, sqrt(maximum(min_insertion_cost, 0.0)) - sqrt(max_removal_gain), np.inf)


@inline
def _bound_mode_effect(points: Points, margins: ClusterMargins, cluster: int, max_row_weight: float) -> float:
    """Return a bound, per unit of row weight, on how much a change of modes can alter the cost of a row."""
    mode_weight, runner_up_weight, cluster_index = margins.mode_weight, margins.runner_up_weight, unsigned(cluster)
    mode_effect = 0.0
    if margins.min_margin[cluster_index] >= max_row_weight:
        return mode_effect
    for column in range(mode_weight.shape[1]):
        margin = mode_weight[cluster_index, column] - runner_up_weight[cluster_index, column]
        if margin < max_row_weight:
            mode_effect += points.gamma * float(points.column_weights[column]) * (1 - margin / max_row_weight)
    return mode_effect


@inline
def _find_best_cluster(
    points: Points, row: int, centers: Centers, state: PartitionState, margins: ClusterMargins, source: int
) -> int:
    """Return the cluster with the lowest insertion cost for `row`, or `source` if none is below the removal gain."""
    statistics, weight = state.statistics, float(points.row_weights[row])
    _, lane = locate_row(row)
    best_cluster = source
    best_cost = _compute_cost_change(points, row, centers, statistics, margins, source, -weight) * MAX_COST_RATIO
    for cluster in range(len(centers.modes)):
        if cluster != source and state.panel_costs[cluster, lane] < best_cost:
            insertion_cost = _compute_cost_change(points, row, centers, statistics, margins, cluster, weight)
            if insertion_cost < best_cost:
                best_cluster, best_cost = cluster, insertion_cost
    return best_cluster


@step
def _compute_cost_change(
    points: Points,
    row: int,
    centers: Centers,
    statistics: SufficientStatistics,
    margins: ClusterMargins,
    cluster: int,
    weight: float,
) -> float:
    """Return the insertion cost of `row` in `cluster`, or its removal gain if `weight` is negated, per unit weight."""
    codes, numbers, offsets, column_weights = points.codes, points.numbers, points.level_offsets, points.column_weights
    level_weights, cluster_index = statistics.level_weights, unsigned(cluster)
    panel, lane = locate_row(row)
    mismatches = 0.0
    for column in range(codes.shape[1]):
        code = signed(codes[panel, column, lane])
        mode_weight = margins.mode_weight[cluster_index, column]
        deficit = mode_weight - level_weights[cluster_index, unsigned(offsets[column] + code)]
        if weight > 0:
            mismatch = deficit if deficit < weight else weight
        else:
            margin = mode_weight - margins.runner_up_weight[cluster_index, column] if deficit == 0 else 0.0
            mismatch = -weight - margin if margin < -weight else 0.0
        mismatches += mismatch * float(column_weights[column]) if code != MISSING else 0.0
    change = mismatches / abs(weight) * points.gamma
    for column in range(numbers.shape[1]):
        difference = numbers[panel, column, lane] - centers.means[cluster_index, column]
        present_weight = statistics.moments[cluster_index, column, WEIGHT]
        if not math.isnan(difference) and present_weight + weight > 0:
            change += difference * difference * (present_weight / (present_weight + weight))
    return change


@step
def update_cluster(
    points: Points,
    row: int,
    centers: Centers,
    statistics: SufficientStatistics,
    margins: ClusterMargins,
    cluster: int,
    weight: float,
) -> bool:
    """Add `row` to `cluster`, or remove it if `weight` is negated. Return True if the centre may have moved.

    This updates `statistics`, `centers` and `margins`. A mode changes only when another level has strictly more weight.
    """
    accumulate_row(points, row, statistics, cluster, weight)
    codes, modes = points.codes, centers.modes
    panel, lane = locate_row(row)
    has_moved = points.numbers.shape[1] > 0
    for column in range(codes.shape[1]):
        code = signed(codes[panel, column, lane])
        if code == MISSING:
            continue
        old_mode = mode = signed(modes[cluster, column])
        mode_weight, runner_up_weight = margins.mode_weight[cluster, column], margins.runner_up_weight[cluster, column]
        level_weight = statistics.level_weights[cluster, points.level_offsets[column] + code]
        if code == mode and level_weight >= runner_up_weight and level_weight > 0:  # the mode is unchanged
            mode_weight = level_weight
        elif weight > 0 and level_weight > mode_weight:  # the level becomes the mode
            runner_up_weight = mode_weight
            mode, mode_weight = code, level_weight
        elif weight > 0:  # the level may become the runner-up
            runner_up_weight = max(runner_up_weight, level_weight)
        elif level_weight - weight >= runner_up_weight:  # the mode or the runner-up lost weight, so rescan the levels
            mode, mode_weight, runner_up_weight = find_mode(points, statistics, cluster, column, old_mode)
        modes[cluster, column] = mode
        margins.mode_weight[cluster, column], margins.runner_up_weight[cluster, column] = mode_weight, runner_up_weight
        has_moved |= mode != old_mode
    for column in range(points.numbers.shape[1]):
        centers.means[cluster, column] = compute_mean(statistics, cluster, column)
    return bool(has_moved)
