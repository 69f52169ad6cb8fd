"""The solver for sparse rows, which are deduplicated and then encoded once."""

from functools import partial

import numpy as np

from klados.core.fit_parameters import FitParameters, copy_weights_to_store
from klados.core.nearest_center import build_euclidean_space
from klados.data.adapters.sparse import Sparse, replace_values
from klados.data.adapters.sparse_sums import sum_rows_by_label
from klados.data.deduplication import find_shuffled_sparse_rows
from klados.data.embedding import Embedding
from klados.data.observations import Observations
from klados.data.table import Table
from klados.data.weights import WeightKind
from klados.distance.embedding import embed_observations
from klados.errors import InputError, TooFewRowsError
from klados.methods.prototypes.cost import CostOptions
from klados.methods.prototypes.kernels.points import SQUARES, SUM, WEIGHT, PartitionState, SufficientStatistics
from klados.methods.prototypes.result import Prototypes
from klados.methods.prototypes.search import SearchOptions, SearchResult
from klados.methods.prototypes.solver import (
    SCAN_SEED,
    TableSolver,
    attach_k_selection,
    compute_k_limit,
    compute_row_weights,
)
from klados.methods.prototypes.sparse.cost import SparseCost
from klados.methods.prototypes.sparse.points import SparsePoints, find_nearest_centers
from klados.methods.prototypes.sparse.search import SparseFit, fit_sparse_points, iterate_partitions_by_k
from klados.model_selection.separation_test import has_separated_clusters
from klados.model_selection.suggestion import suggest_k_for_sparse_rows
from klados.runtime.deferred import Deferred


class SparseSolver(TableSolver):
    """Fits k-means to a sparse table. Its rows are not `Points`, so it cannot start another method."""

    cost: SparseCost
    has_missing_numbers, low_coverage_count = False, 0

    def __init__(self, table: Table, options: CostOptions, sort: bool, weight_kind: WeightKind | None) -> None:
        """With `sort`, the order of the points depends only on their values. Otherwise it is that of `table`."""
        self.rows, self.weights, self.is_weighted = table.rows, table.weights, table.weights is not None
        self.stored_weights = copy_weights_to_store(table.weights, table.roles)
        self.cost = SparseCost.from_table(table, options)
        self.matrix, self.is_unknown = self.cost.encode_rows(table), self.cost.find_unknown_rows(table.columns)
        row_weights = compute_row_weights(table, self.is_unknown)
        if not len(fitted_rows := np.flatnonzero(row_weights)):
            raise InputError("There is nothing to cluster: every row is all zeros or has weight 0.")
        first_rows, inverse = find_shuffled_sparse_rows(self.matrix[fitted_rows])
        if not sort:
            first_rows, inverse = np.unique(first_rows[inverse], return_inverse=True)
        self.point_of_row = np.full(self.rows.count, -1)
        self.point_of_row[fitted_rows] = inverse
        weights = row_weights[fitted_rows]
        self.points = SparsePoints(
            self.matrix[fitted_rows[first_rows]], np.bincount(inverse, weights), self.cost.normalize_rows
        )
        self.sample = self.cost.schema.create_sampler(weight_kind).sample_distinct_rows(inverse, weights, None)
        self.embedding = Deferred(partial(_embed_rows, self.points.matrix[self.sample.indices], self.sample))

    def solve(self, k: int, search_options: SearchOptions, fit_parameters: FitParameters) -> Prototypes:
        if k > len(self.points):
            raise TooFewRowsError(k, len(self.points))
        return self._build_result(fit_sparse_points(self.points, k, search_options), fit_parameters)

    def select_k_and_solve(
        self, max_k: int, search_options: SearchOptions, fit_parameters: FitParameters
    ) -> Prototypes:
        k_limit = compute_k_limit(max_k, len(self.sample.indices))
        descents = iterate_partitions_by_k(self.points, k_limit + 1, SCAN_SEED)
        costs, labels = zip(*((descent.cost, descent.labels[self.sample.indices]) for descent in descents))
        curve = np.minimum.accumulate(costs)  # only rounding can make a cost rise
        suggestion = suggest_k_for_sparse_rows(curve, lambda k: labels[k - 1], self.embedding.get(), k_limit)
        return attach_k_selection(self.solve(suggestion.k, search_options, fit_parameters), curve[:k_limit], suggestion)

    def _build_result(self, fit: SparseFit, fit_parameters: FitParameters) -> Prototypes:
        labels, costs = fit.labels[self.point_of_row], fit.costs[self.point_of_row]
        if len(unfitted_rows := np.flatnonzero(self.point_of_row < 0)):
            labels[unfitted_rows], costs[unfitted_rows] = find_nearest_centers(self.matrix[unfitted_rows], fit.centers)
        costs[self.is_unknown] = 0
        state = PartitionState(labels, costs, _compute_statistics(self.points, fit), panel_costs=np.empty(0))
        row_fit = SearchResult(self.cost.wrap_centers(fit.centers), state, fit.pass_count, fit.converged)
        embedding, sample_labels = self.embedding, fit.labels[self.sample.indices]
        return self._build_prototypes(
            row_fit, Deferred(lambda: has_separated_clusters(embedding.get(), sample_labels)), fit_parameters
        )


def _embed_rows(matrix: Sparse, sample: Observations) -> Embedding:
    """Return the embedding of `sample`, whose rows are those of `matrix`."""
    return embed_observations(None, build_euclidean_space(matrix), sample._replace(indices=np.arange(matrix.shape[0])))


def _compute_statistics(points: SparsePoints, fit: SparseFit) -> SufficientStatistics:
    (k, column_count), matrix = fit.centers.shape, points.matrix
    cluster_weights, moments = np.bincount(fit.labels, points.weights, k), np.empty((k, column_count, 3))
    sums = sum_rows_by_label(matrix, fit.labels, k, points.weights)
    squares = sum_rows_by_label(replace_values(matrix, np.square(matrix.data)), fit.labels, k, points.weights)
    squares += fit.centers * (cluster_weights[:, None] * fit.centers - 2 * sums)
    moments[..., WEIGHT], moments[..., SUM], moments[..., SQUARES] = cluster_weights[:, None], sums, squares.clip(0)
    return SufficientStatistics(cluster_weights, np.empty((k, 0)), moments)
