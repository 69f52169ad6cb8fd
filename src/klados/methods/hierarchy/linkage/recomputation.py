"""Recompute the lowest heights of a centre-based linkage, where rounding of the centres has lost precision.

A centre's rounding error is proportional to its coordinates, which matters for clusters that are much closer to each
other than to the origin. Here each centre is instead represented as one of the cluster's points, which is exact, plus a
small offset. Searching in that form would be slow, so the merged pairs are kept, and only their heights change.
"""

import numpy as np

from klados.methods.hierarchy.linkage.clusters import Clusters
from klados.methods.hierarchy.linkage.linkages import Recurrence, compute_criterion, compute_fraction
from klados.methods.hierarchy.linkage.merges import Merges
from klados.runtime.arrays import Array
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import Job

_MIN_RELATIVE_DISTANCE = 1e-7  # times the largest coordinate; a smaller distance has under nine accurate digits


def recompute_low_heights(merges: Merges, points: Array, recurrence: Recurrence, weights: Array) -> None:
    """Correct `merges.heights` in place. The merges must be in order, with each union identified by `pairs[:, 0]`."""
    min_distance = _MIN_RELATIVE_DISTANCE * max(points.max(), -points.min())
    mean_weight = weights.mean()
    with np.errstate(all="ignore"):
        imprecise_indices = np.flatnonzero(
            merges.heights
            < compute_criterion(recurrence, min_distance * min_distance, mean_weight, mean_weight, 0.0, 0.0)
        )
    if len(imprecise_indices):
        low_merges = merges.take_first(imprecise_indices[-1] + 1)
        job = Job("Merging", 4 * len(low_merges.heights) * points.shape[1])  # two points and two offsets for each
        job.run(_replay_merges, low_merges, points, np.zeros(points.shape), recurrence, Clusters.from_weights(weights))


@lean_kernel
def _replay_merges(merges: Merges, points: Array, offsets: Array, recurrence: Recurrence, clusters: Clusters) -> None:
    weight, height, _ = clusters
    for merge in range(len(merges.heights)):
        a, b = merges.pairs[merge, 0], merges.pairs[merge, 1]
        fraction_b = compute_fraction(recurrence, weight[a], weight[b])
        squares = 0.0
        for column in range(points.shape[1]):
            difference = (points[b, column] - points[a, column]) + (offsets[b, column] - offsets[a, column])
            squares += difference * difference
            offsets[a, column] += fraction_b * difference
        height[a] = compute_criterion(recurrence, squares, weight[a], weight[b], height[a], height[b])
        weight[a] += weight[b]
        merges.heights[merge] = height[a]
