"""k-means with many clusters on large tables with many numeric columns, such as embeddings, by matrix products.

Lower bounds in float32 exclude nearly every centre for a row, and the remaining distances are computed exactly. So the
decisions are those of float64. Initialization is greedy k-means++, with its candidates drawn in batches. A descent uses
only Hartigan's (1975) transfers: threads propose them in parallel, and each is then rechecked against the updated
centres. It ends when no transfer reduces the cost, which implies that every row is at its nearest centre.
"""

import math
from typing import NamedTuple

import numpy as np

from klados.distance.kernels.products import Vectors, compute_squared_distance
from klados.methods.prototypes.kernels.hartigan import MAX_COST_RATIO
from klados.methods.prototypes.kernels.points import UNASSIGNED, Points
from klados.runtime.arrays import Array, unsigned
from klados.runtime.blas import limit_blas_threads
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Job, split_into_slices

_MIN_COLUMNS = 48
_MIN_CLUSTERS = 128  # with fewer, `working_set` is faster
_MIN_OPERATIONS = 1e8  # rows × columns × centres
_ROW_BATCH_SIZE = 2048
_MAX_CANDIDATE_BATCH_SIZE = 256
_TOTAL_CANDIDATES = 500  # over all centres, for a small k


def is_wide(points: Points, k: int) -> bool:
    """Return True if `points` are large, and have many columns, all numeric and without missing values."""
    if points.codes.shape[1] or points.numbers.shape[1] < _MIN_COLUMNS or points.value_count * k <= _MIN_OPERATIONS:
        return False
    return not (points.may_have_nan and np.isnan(points.numbers.max()))


def uses_products(points: Points, k: int) -> bool:
    """Return True if `WideRows` is the fastest way to find the nearest of `k` centres."""
    return k >= _MIN_CLUSTERS and is_wide(points, k)


class WideRows(NamedTuple):
    """Rows and centres as one set of vectors, in which centre c has the index `len(row_weights) + c`.

    Attributes:
        means: The centres, as a writable view of `vectors.points`.
        left_factor: The rows' float32 factor of the matrix product that gives lower bounds.
    """

    vectors: Vectors
    means: Array
    left_factor: Array
    row_weights: Array

    @classmethod
    def from_points(cls, points: Points, means: Array) -> WideRows:
        row_count, (_, width, lanes) = len(points.row_weights), points.numbers.shape
        rows_and_centers = np.empty((row_count + len(means), width))
        left_factor = np.empty((row_count, width + 2), np.float32)
        by_panel = rows_and_centers[:row_count].reshape(-1, lanes, width)
        job = Job("Encoding columns", rows_and_centers.size)
        job.map(
            lambda part: np.copyto(by_panel[part], points.numbers[part].transpose(0, 2, 1)),
            split_into_slices(len(by_panel), 32),
        )
        rows_and_centers[row_count:] = means
        vectors = Vectors.from_points(rows_and_centers, None, 1.0, False)
        job.map(
            lambda part: np.copyto(left_factor[part], vectors.build_left_factor(np.arange(row_count)[part])),
            split_into_slices(row_count, _ROW_BATCH_SIZE),
        )
        return cls(vectors, rows_and_centers[row_count:], left_factor, points.row_weights)

    def find_nearest_centers(self) -> Array:
        """Return each row's nearest centre. Ties go to the lowest index."""
        labels = np.full(len(self.row_weights), UNASSIGNED, np.int32)
        return self._propose_targets(labels, np.full(len(self.means), np.inf), np.ones(len(self.means), bool))

    def compute_costs(self, labels: Array) -> Array:
        """Return each row's squared distance from its centre."""
        costs = np.empty(len(labels))
        parts = split_into_slices(len(labels), _ROW_BATCH_SIZE)
        Job("Labelling", self.left_factor.size).map(
            lambda part: _fill_costs(self.vectors, labels, part.start, part.stop, costs), parts
        )
        return self.vectors.convert_squares(costs)

    def initialize_centers(self, rng: np.random.Generator) -> None:
        """Initialize `means` to rows. Each is the best of several candidates, drawn in proportion to weight × cost."""
        k, costs = len(self.means), np.full(len(self.row_weights), np.inf, np.float32)
        trial_count = max(2 + int(math.log(k)), _TOTAL_CANDIDATES // k)  # candidates for each centre
        relative_weights = (self.row_weights / self.row_weights.max()).astype(np.float32)
        seed_rows: list[int] = []
        while len(seed_rows) < k:
            # The costs are stale within a batch, so a batch is never more than half of the centres so far.
            batch_size = max(1, min(k - len(seed_rows), len(seed_rows) // 2, _MAX_CANDIDATE_BATCH_SIZE // trial_count))
            probabilities = self.row_weights * (np.maximum(costs, 1e-30) if seed_rows else 1.0)
            probabilities[seed_rows] = 0
            shape = batch_size, trial_count if seed_rows else 1
            candidates = rng.choice(len(probabilities), shape, p=probabilities / probabilities.sum())
            bounds = (self.vectors.build_right_factor(candidates.ravel()) @ self.left_factor.T).reshape(
                *candidates.shape, -1
            )
            for rows, candidate_costs in zip(candidates, bounds):
                np.minimum(candidate_costs, costs, out=candidate_costs)
                best = np.einsum("ij,j->i", candidate_costs, relative_weights).argmin()
                if rows[best] not in seed_rows:
                    seed_rows.append(rows[best])
                    costs = candidate_costs[best]
        self.means[:] = self.vectors.points[seed_rows]

    def run_descent(self, max_passes: int) -> tuple[Array, int, bool]:
        """Transfer rows until no transfer reduces the cost. Return the labels, pass count and convergence flag."""
        labels, k = self.find_nearest_centers(), len(self.means)
        cluster_weights = np.bincount(labels, self.row_weights, k)
        self._recompute_means(labels, cluster_weights)
        has_changed = np.ones(k, bool)
        for passes in range(1, max_passes):
            targets = self._propose_targets(labels, cluster_weights, has_changed)
            has_changed = np.zeros(k, bool)
            _apply_transfers(self.vectors, self.means, self.row_weights, targets, labels, cluster_weights, has_changed)
            if not has_changed.any():
                self._recompute_means(labels, cluster_weights)
                return labels, passes, True
        return labels, max_passes, False

    def compute_sums(self, labels: Array) -> tuple[Array, Array]:
        """Return by cluster and column the weighted sums of the rows, and of their squares about the centres."""
        sums, squares = np.zeros((2, *self.means.shape))
        _accumulate_rows(self.vectors.points, self.row_weights, labels, self.means, sums, squares)
        return sums, squares

    def _recompute_means(self, labels: Array, cluster_weights: Array) -> None:
        np.divide(
            self.compute_sums(labels)[0], cluster_weights[:, None], out=self.means, where=cluster_weights[:, None] > 0
        )

    def _propose_targets(self, labels: Array, cluster_weights: Array, has_changed: Array) -> Array:
        """Return each row's best cluster. If a row's cluster is unchanged, only the changed clusters are searched."""
        row_count, targets = len(labels), labels.copy()
        all_clusters, changed = np.arange(len(cluster_weights)), np.flatnonzero(has_changed)
        right_factor = self.vectors.build_right_factor(row_count + all_clusters)
        searches = (True, all_clusters, right_factor.T), (False, changed, right_factor[changed].T)
        unit, max_error = self.vectors.float32_unit, self.vectors.compute_max_error(self.left_factor, right_factor)

        def propose_part(part: slice) -> None:
            for has_source_changed, clusters, factor in searches:
                rows = part.start + np.flatnonzero(has_changed[labels[part]] == has_source_changed)
                if len(rows):
                    bounds = self.left_factor[part if len(rows) == part.stop - part.start else rows] @ factor
                    scales = unit, max_error if has_source_changed else np.inf
                    _find_targets(
                        self.vectors,
                        bounds,
                        *scales,
                        rows,
                        clusters,
                        self.row_weights,
                        labels,
                        cluster_weights,
                        targets,
                    )

        job = Job("Moving single rows", self.left_factor.size * len(cluster_weights))
        with limit_blas_threads(job.size):
            job.map(propose_part, split_into_slices(row_count, _ROW_BATCH_SIZE))
        return targets


@inline
def _compute_cost_factor(cluster_weight: float, weight: float) -> float:
    """Return W / (W + w): the factor on a row's cost when it joins a cluster or, for a negated `weight`, leaves it."""
    return 1 / (1 + weight / cluster_weight) if cluster_weight > max(-weight, 0) else 0.0


@inline
def _compute_bound_threshold(best_cost: float, unit: float, min_cluster_weight: float, weight: float) -> float:
    """Return the lower bound, in `unit`, from which no cluster has an insertion cost below `best_cost`."""
    return best_cost / (unit * _compute_cost_factor(min_cluster_weight, weight)) if min_cluster_weight > 0 else np.inf


@lean_kernel
def _find_targets(
    vectors: Vectors,
    bounds: Array,
    unit: float,
    max_error: float,
    rows: Array,
    clusters: Array,
    row_weights: Array,
    labels: Array,
    cluster_weights: Array,
    targets: Array,
) -> None:
    """Set `targets[row]`, for each of `rows`, to the best of `clusters` if a transfer there reduces the cost.

    `bounds[index, column] * unit` is a lower bound on the squared distance from `rows[index]` to `clusters[column]`.
    `max_error` must be infinite unless `clusters` lists every cluster, so that `bounds` covers a row's current one.

    `best_cost` is the insertion cost to beat. It starts as an upper bound, and the exact removal gain is computed only
    once some cluster's lower bound is below `bound_threshold`.
    """
    first_center, min_cluster_weight = len(labels), np.inf
    for cluster in range(len(cluster_weights)):
        min_cluster_weight = min(min_cluster_weight, cluster_weights[cluster])
    for index in range(len(rows)):
        row, row_bounds = rows[index], bounds[index]
        source, weight = labels[row], row_weights[row]
        removal_factor = 0.0
        if source == UNASSIGNED:
            min_bound = np.inf
            for column in range(len(clusters)):
                min_bound = min(min_bound, row_bounds[column])
            best_cost = np.nextafter((min_bound + max_error) * unit, np.inf)
        else:
            removal_factor = _compute_cost_factor(cluster_weights[source], -weight) * MAX_COST_RATIO
            best_cost = (row_bounds[source] + max_error) * unit * removal_factor if max_error < np.inf else np.inf
        is_upper_bound = source != UNASSIGNED
        bound_threshold = _compute_bound_threshold(best_cost, unit, min_cluster_weight, weight)
        for column in range(len(clusters)):
            cluster = unsigned(clusters[column])
            if row_bounds[column] < bound_threshold and cluster != source:
                if is_upper_bound:
                    best_cost = compute_squared_distance(vectors, row, first_center + source) * removal_factor
                    bound_threshold = _compute_bound_threshold(best_cost, unit, min_cluster_weight, weight)
                    is_upper_bound = False
                insertion_factor = _compute_cost_factor(cluster_weights[cluster], weight)
                if row_bounds[column] * unit * insertion_factor < best_cost:
                    insertion_cost = (
                        compute_squared_distance(vectors, row, first_center + clusters[column]) * insertion_factor
                    )
                    if insertion_cost < best_cost:
                        best_cost, targets[row] = insertion_cost, cluster


@lean_kernel
def _apply_transfers(
    vectors: Vectors,
    means: Array,
    row_weights: Array,
    targets: Array,
    labels: Array,
    cluster_weights: Array,
    has_changed: Array,
) -> None:
    """Apply each proposed transfer that still reduces the cost, and update both centres."""
    for row in range(len(labels)):
        source, target, weight = labels[row], targets[row], row_weights[row]
        if source == target:
            continue
        removal_factor = _compute_cost_factor(cluster_weights[source], -weight)
        removal_gain = compute_squared_distance(vectors, row, len(labels) + source) * removal_factor
        insertion_factor = _compute_cost_factor(cluster_weights[target], weight)
        has_changed[source] = True  # so that the next pass searches every cluster for this row, even if it stays
        if (
            compute_squared_distance(vectors, row, len(labels) + target) * insertion_factor
            < removal_gain * MAX_COST_RATIO
        ):
            labels[row], has_changed[target] = target, True
            for cluster, weight_change in (source, -weight), (target, weight):
                cluster_weights[cluster] += weight_change
                step_size = weight_change / cluster_weights[cluster] if weight_change else 0.0
                mean, point = means[cluster], vectors.points[row]
                for column in range(len(mean)):
                    mean[column] += step_size * (point[column] - mean[column])


@lean_kernel
def _accumulate_rows(
    points: Array, row_weights: Array, labels: Array, means: Array, sums: Array, squares: Array
) -> None:
    for row in range(len(labels)):
        point, weight = points[row], row_weights[row]
        mean, cluster_sums, cluster_squares = means[labels[row]], sums[labels[row]], squares[labels[row]]
        for column in range(len(point)):
            cluster_sums[column] += weight * point[column]
            cluster_squares[column] += weight * (point[column] - mean[column]) ** 2


@lean_kernel
def _fill_costs(vectors: Vectors, labels: Array, start: int, stop: int, costs: Array) -> None:
    for row in range(start, stop):
        costs[row] = compute_squared_distance(vectors, row, len(labels) + labels[row])
