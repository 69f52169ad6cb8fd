"""The nearest-centre classifier with which medoids, runs and cuts label new rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from klados.data.adapters.sources import Data
from klados.data.adapters.sparse import is_sparse
from klados.data.one_hot import OneHotEmbedding
from klados.data.rows import RowIndex
from klados.distance.fitted_metric import Metric
from klados.distance.kernels.formulas import Squares
from klados.distance.spaces.base import FormulaSpace, Space
from klados.distance.spaces.sparse import SparseSpace
from klados.errors import check_invariant
from klados.runtime.arrays import Array, has_shape


@dataclass(frozen=True, eq=False)
class NearestCenterClassifier:
    """Assigns a row to the cluster of its nearest centre, or of the first centre among ties.

    Attributes:
        centers: Points of the metric or, given `indicators`, of their one-hot embedding.
        clusters: Each centre's cluster. A cluster may have several centres.
        agreement: The share of the fitted rows that are predicted in their fitted cluster, if it is known.
    """

    centers: Array
    clusters: Array
    indicators: OneHotEmbedding | None = None
    agreement: float | None = None

    def label_table(self, metric: Metric, table: Data) -> Array:
        """Return the cluster of each row of an in-memory `table`, or −1 for a row with no known value."""
        return metric.label_rows(table, partial(self.label_queries, metric))

    def label_queries(self, metric: Metric, queries: Space) -> Array:
        """Return the cluster of each of `queries`, which are points of `metric`."""
        labels: Array = self.clusters[self.find_nearest(metric, self._embed_queries(queries))]
        return labels

    def compute_distances(self, metric: Metric, table: Data) -> Array:
        """Return the dissimilarity from each row of `table` to each cluster's nearest centre, or NaN if it is empty."""
        queries, coverage = metric.encode_known_rows(table)
        if queries is None:
            return np.full((len(coverage.is_known), len(np.unique(self.clusters))), np.nan)
        return coverage.expand_values(self._compute_query_distances(metric, queries), np.nan)

    def _compute_query_distances(self, metric: Metric, queries: Space) -> Array:
        centers, queries = self._align_spaces(metric, self._embed_queries(queries))
        order = np.argsort(self.clusters, kind="stable")
        starts = np.flatnonzero(np.diff(self.clusters[order], prepend=-1))
        if len(starts) == len(order):
            return centers.take(order).compute_all_pairs(queries)

        def reduce_by_cluster(_: slice, block: Array) -> Array:
            return np.minimum.reduceat(block, starts, axis=1)

        return np.concatenate(centers.take(order).map_blocks("Measuring dissimilarities", queries, reduce_by_cluster))

    def find_nearest(self, metric: Metric, queries: Space) -> Array:
        """Return the index of the nearest centre to each of `queries`, which are embedded as the centres are."""
        centers, queries = self._align_spaces(metric, queries)
        return centers.find_nearest(queries)

    def _embed_queries(self, queries: Space) -> Space:
        return (
            queries if self.indicators is None else build_euclidean_space(self.indicators.embed_points(queries.points))
        )

    def _align_spaces(self, metric: Metric, queries: Space) -> tuple[Space, Space]:
        """Return the centres and the embedded `queries` as spaces with the same formula."""
        if self.indicators is not None:
            return build_euclidean_space(self.centers), queries
        if metric.is_sparse and self.agreement is not None:  # the centres are means, which need squared distances
            return build_euclidean_space(self.centers), build_euclidean_space(queries.points)
        return metric.wrap_points(self.centers, RowIndex(len(self.clusters))), queries

    def validate_against(self, metric: Metric, k: int) -> None:
        """Raise ValueError unless the centres are points of `metric`, and `clusters` are in [0, k)."""
        center_count = len(self.clusters)
        check_invariant(has_shape(self.clusters, np.int64, center_count))
        check_invariant(0 <= self.clusters.min() <= self.clusters.max() < k)
        if metric.is_sparse and self.centers.dtype == np.float64:
            check_invariant(is_sparse(self.centers))
            check_invariant(self.indicators is None and self.centers.shape == (center_count, len(metric.schema.names)))
        elif self.indicators is None:
            metric.check_points(self.centers, center_count)
        else:
            check_invariant(has_shape(self.centers, np.float64, center_count, len(self.indicators.column)))


def build_euclidean_space(points: Array) -> Space:
    """Return the Euclidean space of dense or sparse `points`."""
    if is_sparse(points):
        return SparseSpace(points.astype(np.float64), np.arange(points.shape[0]), str, Squares())
    return FormulaSpace(points, np.arange(len(points)), str, Squares())
