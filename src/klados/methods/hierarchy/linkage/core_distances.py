"""Core distances under any dissimilarity, from blocks of distances. `spanning_tree` defines them."""

import math

import numpy as np

from klados.distance.spaces.base import Space
from klados.runtime.arrays import Array

_WEIGHT_TOLERANCE = 1e-9  # relative; rescaled weights may sum to slightly less than an integer


def compute_weight_threshold(min_weight: float) -> float:
    """Return the value that a computed sum of weights must reach to count as `min_weight`."""
    return min_weight - min(min_weight * _WEIGHT_TOLERANCE, 0.25)


def compute_core_distances(space: Space, weights: Array, min_samples: int) -> Array:
    """Return each point's core distance. If `weights` sum to under `min_samples`, that is to its farthest point."""
    if min_samples == 1:
        return np.zeros(len(space))
    threshold = compute_weight_threshold(min_samples)

    def select_distances(rows: slice, block: Array) -> Array:
        np.fill_diagonal(block[:, rows], 0)  # not every metric puts a row at 0 from itself
        return select_core_distances(block, weights, threshold)

    return np.concatenate(space.map_blocks("Measuring the density", space, select_distances))


def select_core_distances(block: Array, weights: Array, threshold: float) -> Array:
    """Return the core distance of each row of `block`, which holds its distances to all points."""
    core_distances, pending = np.empty(len(block)), np.arange(len(block))
    neighbor_count = min(math.ceil(threshold), len(weights))
    while len(pending):  # repeats only if weights are below 1
        nearest = np.argpartition(block, neighbor_count - 1)[:, :neighbor_count]
        nearest = np.take_along_axis(nearest, np.take_along_axis(block, nearest, 1).argsort(), 1)
        is_short = weights[nearest].cumsum(axis=1) < threshold
        indices = np.arange(len(block))
        core_distances[pending] = block[indices, nearest[indices, is_short[:, :-1].sum(axis=1)]]
        is_pending = is_short[:, -1] & (neighbor_count < len(weights))
        block, pending, neighbor_count = block[is_pending], pending[is_pending], min(4 * neighbor_count, len(weights))
    return core_distances
