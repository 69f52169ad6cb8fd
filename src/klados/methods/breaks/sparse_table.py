"""The weight, mean and cost of any range of sorted weighted points, in constant time and without cancellation.

The cost of a range is its weighted sum of squares about its mean. The usual method subtracts prefix sums, which loses
all precision next to a distant outlier. A disjoint sparse table only adds: at level l the points form groups of
2^(l + 1) with a pivot in the middle, and each point stores the moments of the range from itself to its pivot. Any two
points lie on opposite sides of one pivot, at the level of the highest bit in which their indices differ, so the range
between them is the union of two stored ranges.
"""

from typing import NamedTuple

from klados.runtime.arrays import Array, unsigned
from klados.runtime.bits import find_highest_bit
from klados.runtime.jit import inline, step

# Offsets of the moments of the range from a point to its pivot, which are contiguous in the table.
MOMENT_COUNT = 4
_WEIGHT = 0
_TO_POINT = 1  # distance from the mean of the range to the point
_TO_PIVOT = 2  # distance from the mean to the last point before the pivot
_COST = 3


class WeightedPoints(NamedTuple):
    """Weighted points in ascending order, stored as spacings so that a large offset loses no precision."""

    weights: Array
    spacings: Array  # distance from the previous point
    table: Array  # one row per level, with MOMENT_COUNT entries per point


@inline
def get_table_shape(point_count: int) -> tuple[int, int]:
    """Return the shape of the table for `point_count` ≥ 2 points."""
    return find_highest_bit(point_count - 1) + 1, MOMENT_COUNT * point_count


@step
def fill_table(points: WeightedPoints) -> None:
    """Compute `points.table` from the weights and spacings."""
    point_count = len(points.weights)
    for level in range(len(points.table)):
        half = 1 << level
        for pivot in range(half, point_count, 2 * half):  # the pivot lies immediately before the point at this index
            _accumulate_from_pivot(points, level, pivot - 1, pivot - half - 1, -1, 0.0)
            _accumulate_from_pivot(points, level, pivot, min(pivot + half, point_count), 1, points.spacings[pivot])


@inline
def _accumulate_from_pivot(
    points: WeightedPoints, level: int, start: int, stop: int, direction: int, to_pivot: float
) -> None:
    """Extend a range one point at a time by West's (1979) weighted update, and store its moments at each point."""
    weight = to_point = cost = 0.0
    for i in range(start, stop, direction):
        if i != start:
            to_point += points.spacings[i if direction > 0 else i + 1]
        point_weight = points.weights[i]
        inverse_weight = 1 / (weight + point_weight)
        mean_shift = to_point * (point_weight * inverse_weight)
        cost += (to_point * weight) * mean_shift
        to_pivot += mean_shift
        to_point *= weight * inverse_weight
        weight += point_weight
        points.table[level, unsigned(MOMENT_COUNT * i + _WEIGHT)] = weight
        points.table[level, unsigned(MOMENT_COUNT * i + _TO_POINT)] = to_point
        points.table[level, unsigned(MOMENT_COUNT * i + _TO_PIVOT)] = to_pivot
        points.table[level, unsigned(MOMENT_COUNT * i + _COST)] = cost


@inline
def _load_moments(points: WeightedPoints, level: int, i: int) -> tuple[float, float, float, float]:
    table = points.table
    offset = MOMENT_COUNT * i
    return (
        table[level, unsigned(offset + _WEIGHT)],
        table[level, unsigned(offset + _TO_POINT)],
        table[level, unsigned(offset + _TO_PIVOT)],
        table[level, unsigned(offset + _COST)],
    )


@inline
def compute_range_moments(points: WeightedPoints, i: int, j: int) -> tuple[float, float, float]:
    """Return the weight of the points from `i` to `j`, the distance from point `i` to their mean, and their cost.

    Both ends are inclusive, and may be in either order.
    """
    if i == j:
        return points.weights[unsigned(i)], 0.0, 0.0
    level = unsigned(find_highest_bit(i ^ j))
    near_weight, near_to_point, near_to_pivot, near_cost = _load_moments(points, level, i)
    far_weight, _, far_to_pivot, far_cost = _load_moments(points, level, j)
    weight = near_weight + far_weight
    mean_distance = near_to_pivot + far_to_pivot
    mean_shift = mean_distance * (far_weight / weight)
    return weight, near_to_point + mean_shift, near_cost + far_cost + (mean_distance * near_weight) * mean_shift


@inline
def compute_range_cost(points: WeightedPoints, i: int, j: int) -> float:
    """Return the weighted sum of squares about the mean of the points from `i` to `j`, inclusive."""
    _, _, cost = compute_range_moments(points, i, j)
    return cost
