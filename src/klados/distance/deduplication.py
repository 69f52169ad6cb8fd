"""Fit a metric to the distinct rows of a table, in an order that depends only on their values.

Each distinct row is then clustered once, and tie-breaking is independent of the table's row order.
"""

from klados.data.deduplication import DeduplicatedRows, deduplicate_matrix
from klados.data.weights import compute_frequency_factor
from klados.distance.fitted_metric import Metric
from klados.runtime.arrays import Array


def fit_deduplicated(
    metric: Metric, values: Array, weights: Array | None, merge_duplicates: bool = True
) -> tuple[Metric, DeduplicatedRows]:
    """Return the fitted metric and the points. `merge_duplicates` applies only if equal rows have dissimilarity 0."""
    points = deduplicate_matrix(values, weights, merge_duplicates and metric.definition.equal_rows_at_zero)
    frequencies = points.weights
    if weights is not None and points.weights is not None:
        frequencies = points.weights * compute_frequency_factor(weights)
    return metric.fit(values, frequencies, points.rows), points
