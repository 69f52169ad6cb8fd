"""Core distances from neighbour lists. `spanning_tree` defines them."""

import numpy as np

from klados.distance.kernels.neighbors import NeighborLists
from klados.distance.spaces.base import PairRows, compute_distance
from klados.methods.hierarchy.linkage.core_distances import compute_weight_threshold, select_core_distances
from klados.runtime.arrays import Array, signed
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import Job, split_into_slices

_VALUES_PER_PART = 1 << 16


def read_core_distances(
    rows: PairRows, lists: NeighborLists, weights: Array, min_samples: int, operations_per_distance: int
) -> Array:
    """Return each point's core distance, or NaN if it is beyond the radius. The listed distances become exact."""
    shortfalls = compute_weight_threshold(min_samples) - weights
    core_distances = np.empty(len(weights))

    def read_part(part: slice) -> None:
        _measure_lists(rows, lists, part.start, part.stop)
        order = lists.distance[part].argsort(axis=1)
        distances, neighbors = (
            np.take_along_axis(values[part], order, 1) for values in (lists.distance, lists.neighbor)
        )
        is_short = weights[neighbors].cumsum(axis=1) < shortfalls[part, None]
        radii = distances[np.arange(len(order)), is_short[:, :-1].sum(axis=1)]
        is_known = (radii <= lists.radius[part]) & (radii < np.inf)
        core_distances[part] = np.where(shortfalls[part] > 0, np.where(is_known, radii, np.nan), 0)

    parts = split_into_slices(len(weights), _VALUES_PER_PART // lists.neighbor.shape[1] + 1)
    Job("Measuring the density", lists.neighbor.size * operations_per_distance).map(read_part, parts)
    return core_distances


def complete_core_distances(
    core_distances: Array, rows: PairRows, weights: Array, min_samples: int, operations_per_distance: int
) -> None:
    """Replace each NaN in `core_distances`, by measuring its point against all."""
    points, threshold = np.flatnonzero(np.isnan(core_distances)), compute_weight_threshold(min_samples)

    def scan_part(part: slice) -> None:
        block = np.empty((part.stop - part.start, len(weights)))
        _measure_all(rows, points[part], block)
        core_distances[points[part]] = select_core_distances(block, weights, threshold)

    parts = split_into_slices(len(points), _VALUES_PER_PART // len(weights) + 1)
    Job("Measuring the density", len(points) * len(weights) * operations_per_distance).map(scan_part, parts)


@lean_kernel
def _measure_lists(rows: PairRows, lists: NeighborLists, start: int, stop: int) -> None:
    """Make the distances of the lists in [start, stop) exact, and those of their unused entries infinite."""
    for a in range(start, stop):
        for index in range(lists.length[a]):
            b = signed(lists.neighbor[a, index])
            lists.distance[a, index] = compute_distance(rows, min(a, b), max(a, b))
        for index in range(lists.length[a], lists.neighbor.shape[1]):
            lists.neighbor[a, index], lists.distance[a, index] = a, np.inf


@lean_kernel
def _measure_all(rows: PairRows, points: Array, block: Array) -> None:
    for index in range(len(points)):
        a = points[index]
        for b in range(block.shape[1]):
            block[index, b] = 0.0 if a == b else compute_distance(rows, min(a, b), max(a, b))
