"""The optimal k classes of weighted points by Lagrangian relaxation, in time and memory independent of k.

With a penalty per class instead of a fixed class count, one pass of `least_weight` finds the optimum. The minimum cost
is convex in the class count, so some penalty makes k classes optimal (Aggarwal, Schieber and Tokuyama, 1994; for sums
of squares, Grønlund and others, 2017).

The search keeps two optimal partitions: a coarser one with fewer than k classes and a finer one with more. Using the
slope of the chord between their costs as the penalty either yields an intermediate partition, which replaces one of
them, or proves that the intermediate costs lie on the chord. In that case the two are spliced. An estimated penalty is
tried before each chord, since for a smooth density the class count is proportional to penalty^(−1/3).

A partition is stored as its ascending boundary nodes, from 0 to the number of points.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.breaks.least_weight import FORWARD, CandidateQueue, ShortestPaths, find_shortest_paths
from klados.methods.breaks.sparse_table import WeightedPoints, compute_range_cost
from klados.runtime.arrays import Array, signed
from klados.runtime.jit import inline, step
from klados.runtime.jobs import Progress, advance_progress


class _Optimum(NamedTuple):
    """A partition that is optimal for `penalty`."""

    class_count: int
    cost: float  # sum of squares, without penalties
    penalty: float


@inline
def estimate_penalty(points: WeightedPoints, k: int) -> float:
    """Return the cost reduction from one more class at `k` classes, if the points were a smooth density f.

    The minimum cost would then be (∫ f^(1/3))³ / (12 k²) (Panter and Dite, 1951). This is its negated derivative in k.
    """
    integral = 0.0
    for i in range(1, len(points.weights)):
        interval_weight = 0.5 * (points.weights[i - 1] + points.weights[i])
        integral += (interval_weight * points.spacings[i] * points.spacings[i]) ** (1 / 3)
    integral_per_class = integral / k
    return integral_per_class * integral_per_class * integral_per_class / 6


@step
def find_partition(
    points: WeightedPoints,
    k: int,
    penalty: float,
    paths: ShortestPaths,
    queue: CandidateQueue,
    coarser: Array,
    finer: Array,
    progress: Progress,
) -> float:
    """Write the k + 1 nodes of the optimal partition to `finer`, and return a penalty for which it is optimal.

    `penalty` is tried first. On return, `paths` holds the paths for the returned penalty. `coarser` is scratch space.
    """
    point_count = len(points.weights)
    coarse = _Optimum(1, compute_range_cost(points, 0, point_count - 1), np.inf)
    coarser[0] = 0
    coarser[1] = point_count
    fine = _Optimum(point_count, 0.0, 0.0)
    for node in range(point_count + 1):
        finer[node] = node
    has_estimate = True
    while not advance_progress(progress):
        uses_chord = not (has_estimate and fine.penalty < penalty < coarse.penalty)
        if uses_chord:
            penalty = (coarse.cost - fine.cost) / (fine.class_count - coarse.class_count)
        find_shortest_paths(points, penalty, FORWARD, paths, queue)
        optimum = _Optimum(signed(paths.class_counts[point_count]), paths.costs[point_count], penalty)
        is_between = coarse.class_count < optimum.class_count < fine.class_count
        if is_between and optimum.class_count < k:
            coarse = optimum
            _trace_path(paths, point_count, coarser)
        elif is_between:
            fine = optimum
            _trace_path(paths, point_count, finer)
            if optimum.class_count == k:
                break
        elif uses_chord:
            _splice_partitions(coarser, coarse.class_count, finer, k)
            break
        has_estimate = is_between  # after a failed estimate use the chord, which always makes progress
        ratio = optimum.class_count / k
        penalty *= ratio * ratio * ratio  # the next estimate
    return penalty


@inline
def _trace_path(paths: ShortestPaths, node: int, partition: Array) -> None:
    """Write the nodes of the shortest path that ends at `node` to `partition`."""
    for break_index in range(paths.class_counts[node], -1, -1):
        partition[break_index] = node
        if break_index:
            node = signed(paths.predecessors[node])


@inline
def _splice_partitions(coarser: Array, coarse_class_count: int, finer: Array, k: int) -> None:
    """Overwrite `finer` with a partition into `k` classes: a prefix of `finer` followed by a suffix of `coarser`.

    Both are optimal for the same penalty. Where a class of `finer` lies within a class of `coarser`, they can exchange
    suffixes and stay optimal, by the quadrangle inequality. One such index gives exactly `k` classes.
    """
    extra_class_count = k - coarse_class_count
    splice_index = 1
    while finer[splice_index + extra_class_count] > coarser[splice_index]:
        splice_index += 1
    for break_index in range(splice_index, coarse_class_count + 1):
        finer[break_index + extra_class_count] = coarser[break_index]
