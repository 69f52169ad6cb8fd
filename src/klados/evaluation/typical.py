"""The most typical rows of each cluster: those nearest to its centroid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from klados.data.rows import RowIndex
from klados.data.table import Table
from klados.evaluation.sums import ClusterSums
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, split_into_slices

_ROWS_PER_CLUSTER = 5


class TypicalRow(NamedTuple):
    cluster: int
    distance: float
    name: object


def find_typical_rows(table: Table, clusters: Array, sums: ClusterSums) -> list[TypicalRow]:
    """Return the `_ROWS_PER_CLUSTER` rows nearest to each centroid.

    Numeric columns are standardized, and categorical columns are one-hot encoded. A missing number has a z-score of 1.
    """
    level_distances = {j: _compute_level_distances(counts) for j, counts in sums.counts.items()}
    deviations = {j: numbers.overall.deviation or np.inf for j, numbers in sums.numbers.items()}

    def compute_squared_distances(rows: slice) -> Array:
        labels = clusters[rows].astype(np.intp) - 1
        total = np.zeros(len(labels))
        for j, by_code in level_distances.items():
            total += by_code.take(labels * by_code.shape[1] + table.columns[j].values[rows])
        for j, numbers in sums.numbers.items():
            moments = numbers.moments
            scores = table.columns[j].take(rows).to_floats() - moments.origin.take(labels)
            scores -= moments.offset.take(labels)
            scores /= deviations[j]
            scores[np.isnan(scores)] = 1
            total += scores * scores
        return total

    job = Job("Finding typical rows", len(clusters) * len(table.names))
    distances = np.sqrt(np.concatenate(job.map(compute_squared_distances, split_into_slices(len(clusters), 1 << 15))))
    return select_nearest_rows(distances, clusters, table.rows)


def select_nearest_rows(distances: Array, clusters: Array, row_index: RowIndex) -> list[TypicalRow]:
    """Return the rows with the lowest `distances` in each of `clusters`, which are numbered from 1."""
    order, nearest_rows = np.argsort(clusters, kind="stable"), []
    for cluster, rows in enumerate(np.split(order, np.cumsum(np.bincount(clusters))[:-1])[1:]):
        rows = (
            rows[distances[rows] <= np.partition(distances[rows], _ROWS_PER_CLUSTER)[_ROWS_PER_CLUSTER]]
            if len(rows) > _ROWS_PER_CLUSTER
            else rows
        )
        nearest = rows[np.argsort(distances[rows], kind="stable")[:_ROWS_PER_CLUSTER]]
        nearest_rows += [
            TypicalRow(cluster, *pair)
            for pair in zip(distances[nearest].tolist(), row_index.get_names_or_indices(nearest))
        ]
    return nearest_rows


def _compute_level_distances(counts: Array) -> Array:
    """Return, by (cluster, code), the squared distance from a one-hot vector to the cluster's level shares."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    squares: Array = np.maximum(1 - 2 * shares + np.square(shares).sum(axis=1, keepdims=True), 0)
    return squares


def select_most_typical(candidates: Sequence[TypicalRow]) -> list[TypicalRow]:
    """Return the `_ROWS_PER_CLUSTER` nearest of `candidates` in each cluster."""
    ranked = sorted(candidates, key=lambda row: row[:2])
    return [
        row
        for index, row in enumerate(ranked)
        if index < _ROWS_PER_CLUSTER or ranked[index - _ROWS_PER_CLUSTER].cluster != row.cluster
    ]
