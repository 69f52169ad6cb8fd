"""The optimal partition of weighted points with a penalty per class: the concave least-weight subsequence problem.

Node i is the position after i points, so a partition is a path from node 0 to the last node, with one edge per class.
The last class of the shortest path to a node begins at an earlier node, its *start*. Sums of squares satisfy the
quadrangle inequality, so once a later start is as good as an earlier one, it remains so for every later end node.
Hirschberg and Larmore (1987) therefore keep a queue of candidate starts, each with the first end node for which it is
optimal. Both increase along the queue, so the front is always the optimal start, and a new start is compared only with
the back. This takes O(n log n) time.

Two changes improve precision. Costs and class counts are stored separately, so that a large penalty does not absorb a
small cost. Two starts are compared by the cost reduction from a break between them, so that their large common cost is
never subtracted.
"""

from typing import NamedTuple

from klados.methods.breaks.sparse_table import WeightedPoints, compute_range_cost, compute_range_moments
from klados.runtime.arrays import Array, signed
from klados.runtime.jit import inline, step

FORWARD, BACKWARD = 1, -1


class ShortestPaths(NamedTuple):
    """For each node, the optimal penalized partition of the points before it."""

    costs: Array  # sum of squares, without penalties
    class_counts: Array
    predecessors: Array  # the node at which the last class starts


class CandidateQueue(NamedTuple):
    """Storage for the double-ended queue of candidate starts, with one slot per node."""

    starts: Array  # a node that may be the optimal start of a last class
    first_ends: Array  # the first end node for which that start is optimal


class _CandidateBreak(NamedTuple):
    """A candidate break at a new node, which would end the class that extends to it from an earlier start."""

    next_point: int  # index of the point immediately after the break
    direction: int  # FORWARD or BACKWARD
    previous_weight: float  # weight of the class that the break would end
    to_previous_mean: float  # distance from next_point to the mean of that class
    added_cost: float  # penalized cost of the shortest path to the new node, minus that of the path with that class


@step
def find_shortest_paths(
    points: WeightedPoints, penalty: float, direction: int, paths: ShortestPaths, queue: CandidateQueue
) -> None:
    """Fill `paths` for every node. If `direction` is `BACKWARD`, node 0 is above the highest point."""
    point_count = len(points.weights)
    paths.costs[0] = 0.0
    paths.class_counts[0] = 0
    queue.starts[0] = 0
    queue.first_ends[0] = 0
    front = back = 0
    for node in range(1, point_count + 1):
        if front < back and queue.first_ends[front + 1] <= node:
            front += 1
        start = signed(queue.starts[front])
        last_class_cost = compute_range_cost(
            points, _get_point_index(points, node - 1, direction), _get_point_index(points, start, direction)
        )
        paths.costs[node] = paths.costs[start] + last_class_cost
        paths.class_counts[node] = paths.class_counts[start] + 1
        paths.predecessors[node] = start
        if node < point_count:
            back = _enqueue_start(points, penalty, direction, paths, queue, front, back, node)


@inline
def _get_point_index(points: WeightedPoints, node: int, direction: int) -> int:
    """Return the index in `points` of the point that follows `node` in `direction`."""
    origin = 0 if direction == FORWARD else len(points.weights) - 1
    return origin + direction * node


@inline
def _enqueue_start(
    points: WeightedPoints,
    penalty: float,
    direction: int,
    paths: ShortestPaths,
    queue: CandidateQueue,
    front: int,
    back: int,
    node: int,
) -> int:
    """Pop the starts that `node` dominates, and push `node` if it is optimal for any end. Return the new `back`."""
    point_count = len(points.weights)
    first_end = node + 1
    while back >= front:
        new_break = _create_candidate_break(points, penalty, direction, paths, signed(queue.starts[back]), node)
        length = max(signed(queue.first_ends[back]) - node, 1)  # shortest class for which that start is optimal
        if not _is_beneficial(points, new_break, length):
            first_end = node + _find_min_beneficial_length(points, new_break, length, point_count - node)
            break
        back -= 1
    if first_end <= point_count:
        back += 1
        queue.starts[back] = node
        queue.first_ends[back] = first_end
    return back


@inline
def _create_candidate_break(
    points: WeightedPoints, penalty: float, direction: int, paths: ShortestPaths, start: int, node: int
) -> _CandidateBreak:
    """Return the terms that compare starting a class at `node` with continuing the class that begins at `start`."""
    last_point = _get_point_index(points, node - 1, direction)
    next_point = last_point + direction
    weight, to_mean, cost = compute_range_moments(points, last_point, _get_point_index(points, start, direction))
    spacing = points.spacings[max(last_point, next_point)]
    extra_cost = paths.costs[node] - paths.costs[start] - cost
    extra_class_count = signed(paths.class_counts[node]) - signed(paths.class_counts[start])
    return _CandidateBreak(next_point, direction, weight, to_mean + spacing, extra_cost + penalty * extra_class_count)


@inline
def _is_beneficial(points: WeightedPoints, new_break: _CandidateBreak, length: int) -> bool:
    """Return True if `new_break` saves at least its `added_cost` when the last class has `length` points.

    The saving is the cost of merging the two ranges: Ward's w₁ w₂ d² / (w₁ + w₂) for weights w and mean distance d.
    """
    next_point, direction, previous_weight, to_previous_mean, added_cost = new_break
    weight, to_mean, _ = compute_range_moments(points, next_point, next_point + direction * (length - 1))
    mean_distance = to_previous_mean + to_mean
    return (mean_distance * previous_weight) * (mean_distance * weight) >= added_cost * (previous_weight + weight)


@inline
def _find_min_beneficial_length(
    points: WeightedPoints, new_break: _CandidateBreak, too_short: int, max_length: int
) -> int:
    """Return the minimum length in (`too_short`, `max_length`] at which `new_break` is beneficial, or `max_length + 1`.

    The result is usually close to `too_short`, so this uses exponential search followed by bisection.
    """
    stride = 1
    while too_short + stride <= max_length and not _is_beneficial(points, new_break, too_short + stride):
        too_short += stride
        stride *= 2
    long_enough = min(too_short + stride, max_length + 1)
    while long_enough - too_short > 1:
        middle = (too_short + long_enough) >> 1
        if _is_beneficial(points, new_break, middle):
            long_enough = middle
        else:
            too_short = middle
    return long_enough
