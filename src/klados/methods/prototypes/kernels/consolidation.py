"""Consolidation: improve an existing partition, such as the cut of a tree, by Hartigan's (1975) k-means."""

import numpy as np

from klados.distance.kernels.tiles import to_panels
from klados.methods.prototypes.kernels.hartigan import ClusterMargins, run_transfer_pass
from klados.methods.prototypes.kernels.lloyd import initialize_from_labels, move_centers, run_assignment_pass
from klados.methods.prototypes.kernels.points import (
    PANEL_SIZE,
    Centers,
    PartitionState,
    Points,
    pad_weights,
    quantize_weights,
)
from klados.runtime.arrays import Array
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import Job, Progress

_MAX_PASSES = 10_000
_ESTIMATED_PASSES = 10  # only to size the job


def consolidate_partition(coordinates: Array, weights: Array | None, labels: Array) -> Array:
    """Assign each row to the nearest centre of the clusters in `labels`, then transfer rows while the cost falls."""
    row_count, k = len(labels), int(labels.max()) + 1
    points = _build_numeric_points(coordinates, weights)
    centers = Centers.create_empty(points, k)
    state = PartitionState.create_unassigned(points, k)
    state.labels[:row_count] = labels
    job = Job("Consolidating", points.value_count * k * _ESTIMATED_PASSES)

    job.run(initialize_from_labels, points, centers, state)
    job.run(transfer_rows, points, centers, state, _MAX_PASSES, job.progress)
    new_labels = state.labels[:row_count].astype(np.int64)
    # Coincident centres can leave a cluster empty. Then there was no improvement to make, so keep `labels`.
    return new_labels if len(np.unique(new_labels)) == k else labels


def transfer_rows(points: Points, centers: Centers, state: PartitionState, max_passes: int, progress: Progress) -> None:
    """Make one batch pass and then up to `max_passes` passes of transfers, updating `centers` and `state`."""
    run_assignment_pass(points, centers, state)
    move_centers(points, state.statistics, centers)
    _run_transfer_passes(points, centers, state, ClusterMargins.create_empty(centers), max_passes, progress)


def _build_numeric_points(coordinates: Array, weights: Array | None) -> Points:
    numbers = to_panels(coordinates - coordinates.mean(axis=0), PANEL_SIZE)
    row_weights = np.ones(len(coordinates)) if weights is None else quantize_weights(weights, weights.sum())
    no_codes = np.empty((len(numbers), 0, PANEL_SIZE), np.uint8)
    return Points(no_codes, numbers, pad_weights(row_weights), np.zeros(1, np.uint8), 0.0, np.zeros(1, int))


@lean_kernel
def _run_transfer_passes(
    points: Points,
    centers: Centers,
    state: PartitionState,
    margins: ClusterMargins,
    max_passes: int,
    progress: Progress,
) -> None:
    for _ in range(max_passes):
        if run_transfer_pass(points, centers, state, margins, progress) == 0 or progress.stop_flag[0]:
            return
