"""Aggregate sparse rows by cluster, in memory that is linear in the non-zeros plus clusters × columns."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from klados.core.labels import Labels, encode_labels
from klados.data.adapters.sparse import Sparse, compute_row_indices, replace_values, scale_to_unit_length
from klados.data.adapters.sparse_sums import sum_rows_by_label
from klados.data.columns import Columns
from klados.data.feature_names import FeatureNames, resolve_feature_names
from klados.data.moments import Moments
from klados.data.numeric_matrix import extract_sparse_matrix
from klados.data.schema import Schema
from klados.data.table import Table
from klados.evaluation.description import ClusterAggregates
from klados.evaluation.sums import ClusterSums, NumericStatistics, split_columns
from klados.evaluation.terms.keyness import rank_terms
from klados.evaluation.typical import select_nearest_rows
from klados.runtime.arrays import Array
from klados.runtime.resources import check_memory

_MAX_FULLY_DESCRIBED_COLUMNS = 100
_MIN_ROW_COUNT = 2  # a term of one row describes that row, and would disclose it
_MAX_MAPPED_CLUSTERS = 40
_BYTES_PER_CELL = 40


class TopTerm(NamedTuple):
    """One of a cluster's top terms.

    Attributes:
        column_index: Its index in the schema of the description.
    """

    name: Hashable
    column_index: int
    keyness: float


class TermStatistics(NamedTuple):
    """What a description of sparse rows has beyond that of a table.

    Attributes:
        top_terms: Those of each cluster, by descending keyness.
        shares: By cluster and described column, the weighted share of the rows with a positive value.
        overall_shares: Likewise, for all clusters together.
        column_count: That of the matrix.
        cluster_distances: The chord distances between the mean directions of the first clusters, over all columns.
    """

    top_terms: list[list[TopTerm]]
    shares: Array
    overall_shares: Array
    column_count: int
    cluster_distances: Array


class _ClusteredRows(NamedTuple):
    """The rows that have a cluster, from 0 to k − 1."""

    matrix: Sparse
    labels: Array
    k: int
    weights: Array

    def sum_values(self, values: Array) -> Array:
        """Return the weighted sums, by cluster and column, of `values`, which replace the stored ones."""
        return sum_rows_by_label(replace_values(self.matrix, values), self.labels, self.k, self.weights)

    def compute_moments(self) -> Moments:
        matrix, cluster_weights = self.matrix, np.bincount(self.labels, self.weights, self.k)[:, None]
        divisors = np.where(cluster_weights > 0, cluster_weights, 1)
        means = self.sum_values(matrix.data) / divisors
        residuals = matrix.data - means[self.labels[compute_row_indices(matrix)], matrix.indices]
        zero_weights = np.maximum(cluster_weights - self.sum_values(np.ones(matrix.nnz)), 0)
        squares = self.sum_values(np.square(residuals)) + zero_weights * np.square(means)
        zeros = np.zeros(means.shape)
        return Moments(zeros + cluster_weights, means, zeros, np.sqrt(squares / divisors))

    def compare_directions(self) -> tuple[Array, Array]:
        """Return 1 minus each row's cosine to its cluster's mean direction, and `TermStatistics.cluster_distances`."""
        directions = scale_to_unit_length(self.matrix)
        centers, rows = self.sum_values(directions.data), compute_row_indices(directions)
        centers /= np.maximum(np.linalg.norm(centers, axis=1, keepdims=True), np.finfo(float).tiny)
        cosines = np.bincount(rows, directions.data * centers[self.labels[rows], directions.indices], len(self.labels))
        mapped = centers[:_MAX_MAPPED_CLUSTERS]
        return np.maximum(1 - cosines, 0), np.sqrt(np.maximum(2 - 2 * mapped @ mapped.T, 0))


def aggregate_sparse_rows(
    table: Table, labels: Labels, is_survey: bool, feature_names: FeatureNames, term_count: int
) -> tuple[ClusterAggregates, TermStatistics]:
    """Return the aggregates of the columns that are a top term of any cluster, or of all if they are few."""
    names, matrix = resolve_feature_names(feature_names, table), extract_sparse_matrix(table)
    clusters = encode_labels(labels, table.rows)
    k, row_indices = len(clusters.levels or ()), np.flatnonzero(clusters.values)
    check_memory(_BYTES_PER_CELL * k * len(names), f"Describing {k:,} clusters", "Leave out the rarest columns.")
    weights = np.ones(len(row_indices)) if table.weights is None else table.weights[row_indices]
    rows = _ClusteredRows(matrix[row_indices], clusters.values[row_indices].astype(np.intp) - 1, k, weights)
    sums = ClusterSums.from_table(table.with_columns(Columns([])), clusters.values, k, is_survey)

    rankings = _rank_terms(rows, sums.weights, is_survey, term_count)
    columns = np.array(list(dict.fromkeys(column for terms, _ in rankings for column in terms.tolist())), int)
    columns = np.arange(len(names)) if len(names) <= _MAX_FULLY_DESCRIBED_COLUMNS else columns
    described = rows._replace(matrix=rows.matrix[:, columns])
    index_by_column = {column: index for index, column in enumerate(columns.tolist())}
    top_terms = [
        [TopTerm(names[column], index_by_column[column], score) for column, score in zip(terms, keyness.tolist())]
        for terms, keyness in rankings
    ]
    present_weights = described.sum_values((described.matrix.data > 0).astype(float))
    with np.errstate(invalid="ignore"):
        shares = present_weights / sums.weights[:, None], present_weights.sum(axis=0) / sums.weights.sum()

    distances = np.zeros(table.rows.count)
    distances[row_indices], cluster_distances = rows.compare_directions()
    aggregates = ClusterAggregates(
        clusters.levels or (),
        _build_schema(table, names[columns].tolist()),
        sums._replace(numbers=_compute_statistics(described, is_survey, sums.weighted_row_count)),
        select_nearest_rows(distances, clusters.values, table.rows),
        table.rows.library,
    )
    return aggregates, TermStatistics(top_terms, *shares, len(names), cluster_distances)


def _rank_terms(rows: _ClusteredRows, weights: Array, is_survey: bool, term_count: int) -> list[tuple[Array, Array]]:
    """Rank the terms that several of a cluster's rows have, and whose mean is above the overall one."""
    values = rows.matrix.data
    totals = rows.sum_values(np.maximum(values, 0))
    counted_rows = rows._replace(weights=np.sign(rows.weights)) if is_survey else rows
    is_candidate = counted_rows.sum_values((values > 0).astype(float)) >= _MIN_ROW_COUNT
    is_candidate &= totals >= np.outer(weights / (weights.sum() or 1), totals.sum(axis=0))
    return rank_terms(totals, is_candidate, term_count)


def _compute_statistics(rows: _ClusteredRows, is_survey: bool, row_count: int) -> dict[int, NumericStatistics]:
    if not (row_count and rows.matrix.shape[1]):
        return {}
    moments = rows.compute_moments()
    variance_moments = rows._replace(weights=np.square(rows.weights)).compute_moments() if is_survey else moments
    columns = zip(*map(split_columns, (moments, variance_moments, moments.combine_groups())))
    return {
        index: NumericStatistics(by_cluster, by_variance, row_count, overall)
        for index, (by_cluster, by_variance, overall) in enumerate(columns)
    }


def _build_schema(table: Table, names: list[Hashable]) -> Schema:
    schema, count = Schema.from_table(table), len(names)
    return replace(schema, names=names, kinds=["numeric"] * count, levels=[None] * count, dtypes=["float64"] * count)
