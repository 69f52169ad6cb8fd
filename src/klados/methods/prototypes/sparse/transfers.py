"""Hartigan's method (1975) on sparse rows: move one row at a time to the cluster where it adds least to the cost.

A cluster of weight W and sum S has the cost Σ w |x|² − |S|² / W or, in spherical k-means, 2 W − 2 |S|. So the effect
of a move follows from the products x·S, and the move changes only the row's own columns of two sums. Batch passes
would stop almost at once, since a row's own terms make its centre the nearest.

A pass first measures all rows on threads. Only the rows that should move are then measured again and moved, in turn.
"""

import math
from typing import NamedTuple

import numpy as np

from klados.data.adapters.sparse import split_by_entry_count
from klados.methods.prototypes.kernels.points import UNASSIGNED
from klados.methods.prototypes.sparse.points import SparsePoints
from klados.runtime.arrays import Array, allocate_aligned, signed, unsigned
from klados.runtime.bits import prefetch
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Job
from klados.runtime.simd import (
    LANE_INDICES,
    Lanes,
    broadcast_scalar,
    load,
    maximum,
    minimum,
    multiply_add,
    reduce_min,
    sqrt,
    store,
    where,
)

_LANES = 8
_MIN_LENGTH = 1e-100  # of S, since opposite rows can cancel
_ROUNDING_RATIO = 1e-13  # of |x|²; a smaller gain may be rounding error, and could make a descent cycle
_WORKING_SET_FRACTION = 0.15
_MAX_WORKING_SET_PASSES = 8
_TYPICAL_PASS_COUNT = 10  # only used to estimate job sizes


class Descent(NamedTuple):
    """The outcome of a descent.

    Attributes:
        row_costs: Each point's squared distance from its mean, when it was last visited.
        removal_costs: For each cluster, an estimate of the rise in cost if its points went to other clusters.
        pass_count: The number of passes over all points.
    """

    labels: Array
    row_costs: Array
    removal_costs: Array
    cost: float
    pass_count: int
    converged: bool


class _Rows(NamedTuple):
    """The points in CSR form, with their state. A row's slack is the rise in cost, per weight, of its best move."""

    starts: Array
    columns: Array
    values: Array
    weights: Array
    squared_norms: Array
    labels: Array
    costs: Array
    slacks: Array


class _Clusters(NamedTuple):
    """The last axis of each array is the cluster, padded to a multiple of `_LANES`.

    Attributes:
        sums: S, by column.
        squared_norms: |S|².
        divisors: What S is divided by to give the centre: W, or |S| if `is_spherical`.
        exclusions: Infinity for padding, and else 0.
        products: x·S for the current row.
        rises: What the current row would add to each cluster, per unit of its weight.
    """

    is_spherical: bool
    sums: Array
    weights: Array
    squared_norms: Array
    divisors: Array
    exclusions: Array
    products: Array
    rises: Array


def count_pass_operations(points: SparsePoints, k: int) -> int:
    """Estimate the operation count of one pass over all rows."""
    operation_count: int = (points.matrix.nnz + sum(points.matrix.shape)) * (k + 8)
    return operation_count


def create_descent_job(stage: str, points: SparsePoints, k: int, descent_count: int) -> Job:
    """Return a job with the size of `descent_count` typical descents."""
    return Job(stage, count_pass_operations(points, k) * _TYPICAL_PASS_COUNT * descent_count)


def run_transfers(points: SparsePoints, labels: Array, k: int, max_passes: int, tolerance: float) -> Descent:
    """Descend from `labels`, in which each of `k` clusters has a point, and other points may be `UNASSIGNED`.

    Stop when a pass lowers the cost by at most `tolerance` times the between-cluster sum of squares.
    """
    matrix, count, width = points.matrix, len(points), k + -k % _LANES
    csr_arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
    rows = _Rows(*csr_arrays, points.weights, points.squared_norms, labels.copy(), np.zeros(count), np.zeros(count))
    clusters = _Clusters(points.is_spherical, allocate_aligned((matrix.shape[1], width), fill=0), *np.zeros((6, width)))
    clusters.weights[k:], clusters.divisors[k:], clusters.exclusions[k:] = 1, 1, np.inf
    job = create_descent_job("Moving single rows", points, k, 1)
    job.run(_add_assigned_rows, rows, clusters)

    def compute_cost() -> float:
        return points.compute_cost(clusters.squared_norms[:k], clusters.weights[:k])

    for pass_count in range(1, max_passes + 1):  # noqa: B007
        gain = _run_pass(rows, clusters, job)
        min_gain = tolerance * max(points.total_cost - compute_cost(), 0)
        if gain <= min_gain:
            break
        if np.isfinite(gain):  # later moves are mostly those of the rows near a boundary
            rank = int(_WORKING_SET_FRACTION * count)
            working_set = np.flatnonzero(rows.slacks <= np.partition(rows.slacks, rank)[rank])
            for _ in range(_MAX_WORKING_SET_PASSES):
                if job.run(_transfer_rows, rows, clusters, working_set, True) <= min_gain:
                    break
    removal_costs = np.bincount(rows.labels, points.weights * rows.slacks, k)
    return Descent(rows.labels, rows.costs, removal_costs, compute_cost(), pass_count, gain == 0)


def _run_pass(rows: _Rows, clusters: _Clusters, job: Job) -> float:
    """Find on threads the rows that a move would improve, then transfer those in turn. Return the gain."""
    is_unassigned = rows.labels == UNASSIGNED
    assigned_rows = np.flatnonzero(~is_unassigned)

    def measure_rows(part: slice) -> None:
        products, rises = np.empty((2, len(clusters.weights)))
        _transfer_rows(rows, clusters._replace(products=products, rises=rises), assigned_rows[part], False)

    job.map(measure_rows, split_by_entry_count(len(assigned_rows), len(rows.values)))
    return job.run(_transfer_rows, rows, clusters, np.flatnonzero(is_unassigned | (rows.slacks < 0)), True)


@lean_kernel
def _add_assigned_rows(rows: _Rows, clusters: _Clusters) -> None:
    for row in range(len(rows.labels)):
        if rows.labels[row] != UNASSIGNED:
            _add_row(rows, row, clusters, rows.labels[row], rows.weights[row])


@lean_kernel
def _transfer_rows(rows: _Rows, clusters: _Clusters, visited_rows: Array, allows_moves: bool) -> float:
    """Move each of `visited_rows` if that lowers the cost. Return the gain, which is infinite for an unassigned row.

    Without `allows_moves`, only the costs and the slacks change. A row that should move gets a negative slack.
    """
    gain = 0.0
    for row in visited_rows:
        source, weight = rows.labels[row], rows.weights[row]
        _multiply_row(rows, row, clusters)
        saving = np.inf if source == UNASSIGNED else _compute_saving(rows, row, clusters, source)
        rise, target = _compute_rises(rows, row, clusters, source), source
        if rise < saving and allows_moves:
            target = 0
            while clusters.rises[target] != rise:
                target += 1
        rows.costs[row] = _get_distance(rows, row, clusters, target)
        rows.slacks[row] = rise - saving if target == source else saving - rise
        if target != source:
            if source != UNASSIGNED:
                _add_row(rows, row, clusters, source, -weight)
            _add_row(rows, row, clusters, target, weight)
            rows.labels[row] = target
            gain += weight * (saving - rise)
    return gain


@inline
def _multiply_row(rows: _Rows, row: int, clusters: _Clusters) -> None:
    """Fill `clusters.products`."""
    width = len(clusters.weights)
    for first in range(0, width, _LANES):
        products = broadcast_scalar(0.0, _LANES)
        for entry in range(unsigned(rows.starts[row]), unsigned(rows.starts[row + 1])):
            column = signed(rows.columns[entry])
            prefetch(clusters.sums, column * width + first + _LANES)  # the next lanes, since `sums` exceeds the cache
            products = multiply_add(
                load(clusters.sums, (unsigned(column), first), _LANES), rows.values[entry], products
            )
        store(clusters.products, first, products)


@inline
def _compute_distance[T: (float, Lanes)](squared_norm: float, product: T, squared_sum: T, divisor: T) -> T:
    """Return the squared distance from x to the centre S / `divisor`."""
    reciprocal = 1 / divisor
    distance: T = (squared_sum * reciprocal - 2 * product) * reciprocal + squared_norm
    return distance


@inline
def _get_distance(rows: _Rows, row: int, clusters: _Clusters, cluster: int) -> float:
    product, squared_sum = clusters.products[cluster], clusters.squared_norms[cluster]
    distance: float = _compute_distance(rows.squared_norms[row], product, squared_sum, clusters.divisors[cluster])
    return distance


@inline
def _compute_saving(rows: _Rows, row: int, clusters: _Clusters, source: int) -> float:
    """Return the fall in the cost of `source` without `row`, per unit of its weight, or −∞ if it is the only row."""
    weight, cluster_weight = rows.weights[row], clusters.weights[source]
    if cluster_weight <= weight:
        return -np.inf
    if clusters.is_spherical:
        change = 2 * clusters.products[source] - weight
        length = math.sqrt(max(clusters.squared_norms[source] - weight * change, 0.0))
        saving = 2 - 2 * change / (clusters.divisors[source] + length)
    else:
        saving = _get_distance(rows, row, clusters, source) * cluster_weight / (cluster_weight - weight)
    certain_saving: float = saving - _ROUNDING_RATIO * rows.squared_norms[row]
    return certain_saving


@inline
def _compute_rises(rows: _Rows, row: int, clusters: _Clusters, source: int) -> float:
    """Fill `clusters.rises`, with infinity for `source`, and return their minimum."""
    weight, lowest = rows.weights[row], broadcast_scalar(np.inf, _LANES)
    for first in range(0, len(clusters.weights), _LANES):
        products, squared_sums = load(clusters.products, first, _LANES), load(clusters.squared_norms, first, _LANES)
        divisors = load(clusters.divisors, first, _LANES)
        if clusters.is_spherical:
            changes = 2 * products + weight
            rises = 2 - 2 * changes / (divisors + sqrt(maximum(squared_sums + changes * weight, 0.0)))
        else:
            distances = _compute_distance(rows.squared_norms[row], products, squared_sums, divisors)
            rises = distances * divisors / (divisors + weight)
        indices = load(LANE_INDICES, 0, _LANES) + float(first)
        rises = where(indices == float(source), np.inf, rises + load(clusters.exclusions, first, _LANES))
        store(clusters.rises, first, rises)
        lowest = minimum(lowest, rises)
    return reduce_min(lowest)


@inline
def _add_row(rows: _Rows, row: int, clusters: _Clusters, cluster: int, weight: float) -> None:
    """Add `row` to `cluster` with `weight`, which is negative to remove it."""
    change = 0.0
    for entry in range(unsigned(rows.starts[row]), unsigned(rows.starts[row + 1])):
        column, term = unsigned(rows.columns[entry]), weight * rows.values[entry]
        change += term * (2 * clusters.sums[column, cluster] + term)
        clusters.sums[column, cluster] += term
    clusters.squared_norms[cluster] += change
    clusters.weights[cluster] += weight
    length = max(math.sqrt(max(clusters.squared_norms[cluster], 0.0)), _MIN_LENGTH)
    clusters.divisors[cluster] = length if clusters.is_spherical else clusters.weights[cluster]
