"""Assign rows to the clusters that a search left empty. At least k points must have positive weight."""

import numpy as np

from klados.methods.prototypes.kernels.lloyd import find_nearest_centers, initialize_from_labels, run_assignment_pass
from klados.methods.prototypes.kernels.points import MISSING, Centers, PartitionState, Points
from klados.runtime.arrays import Array

_MAX_ROUNDS = 20  # two or three are usual
_MEAN_RELATIVE_ERROR = 1e-14


def complete_partition(points: Points, centers: Centers, state: PartitionState) -> tuple[Centers, PartitionState]:
    """Move one row to each empty cluster, and recompute the centres, statistics and costs from the labels."""
    centers = centers.copy()
    state = _build_state_from_labels(points, centers, state.labels.copy())
    if not state.statistics.cluster_weights.all():
        _fill_empty_clusters(points, state)
        state = _build_state_from_labels(points, centers, state.labels)
    has_zero_weight = points.row_weights == 0
    if has_zero_weight.any():
        labels, costs = find_nearest_centers(points, centers)
        state.labels[has_zero_weight] = labels[has_zero_weight]
        state.costs[has_zero_weight] = costs[has_zero_weight]
    return centers, state


def _build_state_from_labels(points: Points, centers: Centers, labels: Array) -> PartitionState:
    """Return the state for `labels`, and update `centers` in place to match it."""
    state = PartitionState.create_unassigned(points, len(centers.modes))._replace(labels=labels)
    initialize_from_labels(points, centers, state)
    return state


def _fill_empty_clusters(points: Points, state: PartitionState) -> None:
    """Relabel a row for each empty cluster: the non-singleton of maximum cost, then with the most missing values."""
    labels = state.labels
    empty_clusters = list(np.flatnonzero(state.statistics.cluster_weights == 0))
    rows = np.flatnonzero(points.row_weights)
    sizes = np.bincount(labels[rows])
    missing_counts = ((points.codes == MISSING).sum(axis=1) + np.isnan(points.numbers).sum(axis=1)).ravel()
    for row in rows[np.lexsort((-missing_counts[rows], -state.costs[rows]))]:
        if sizes[labels[row]] > 1:
            sizes[labels[row]] -= 1
            labels[row] = empty_clusters.pop()
            if not empty_clusters:
                return


def has_zero_cost(points: Points, centers: Centers, state: PartitionState) -> bool:
    """Return True if every row with positive weight has cost 0, up to the rounding error of the means."""
    tolerances = np.square(centers.means * _MEAN_RELATIVE_ERROR).sum(axis=1)
    return bool(np.all((state.costs <= tolerances[state.labels]) | (points.row_weights == 0)))


def split_by_missing_values(points: Points, centers: Centers, state: PartitionState) -> tuple[Centers, PartitionState]:
    """Fill the empty clusters of a zero-cost partition, so that every label still equals the predicted label.

    Rows such as (a, missing) and (a, b) are distinct, yet both have cost 0 at the centre (a, b). Ties go to the first
    centre, so the centres with the most missing values are sorted first. Then centre (a, missing) keeps its row, and
    cannot attract (a, b), which has a mismatch there.

    No order helps where rows differ only in ways that have no cost: a column of weight 0, or a number that is missing
    in one and 0 in the other, since a missing mean is stored as 0. Such rows are split anyway.
    """
    for _ in range(_MAX_ROUNDS):
        centers, filled_state = complete_partition(points, centers, state)
        _make_means_exact(points, centers, filled_state.labels)
        missing_counts = (centers.modes == MISSING).sum(axis=1) + (centers.means == 0).sum(axis=1)
        order = np.argsort(-missing_counts, kind="stable")
        centers = Centers(centers.modes[order], centers.means[order])
        state = PartitionState.create_unassigned(points, len(order))
        run_assignment_pass(points, centers, state)
        is_unchanged = (order[state.labels] == filled_state.labels) | (points.row_weights == 0)
        if is_unchanged.all():
            return centers, state
    return complete_partition(points, centers, state)


def _make_means_exact(points: Points, centers: Centers, labels: Array) -> None:
    """Copy the means from zero-cost rows, since a sum divided by a weight may be rounded, and so change a tie."""
    for column in range(points.numbers.shape[1]):
        values = points.numbers[:, column].ravel()
        is_present = (points.row_weights > 0) & ~np.isnan(values)
        centers.means[labels[is_present], column] = values[is_present]
