"""The centre of each cluster, and consolidation around the centres.

A centre minimizes the total dissimilarity, or squared distance, to its rows: the mean under a metric built on squares,
the median or mode of each column under Manhattan's, Gower's and matching, and otherwise the medoid.
"""

import numpy as np

from klados.data.rows import RowIndex
from klados.distance.embedding import compute_euclidean_coordinates
from klados.distance.fitted_metric import Metric
from klados.distance.kernels import formulas
from klados.distance.spaces.base import Space
from klados.errors import InputError
from klados.methods.medoids.fasterpam import find_nearest_medoids
from klados.methods.medoids.search import find_cluster_medoids, find_medoid_index, swap_until_optimal
from klados.methods.prototypes.kernels.consolidation import consolidate_partition
from klados.runtime.arrays import Array

_MAX_PASSES = 100
_MEAN_FORMULAS = formulas.Squares | formulas.WeightedSquares
_COLUMNWISE_FORMULAS = formulas.Manhattan | formulas.Gower | formulas.Matching


def has_centers(metric: Metric | None) -> bool:
    """Return True if a cluster under `metric` has a centre other than its medoid."""
    return (
        metric is not None
        and not metric.is_sparse
        and isinstance(metric.kernel.formula, _MEAN_FORMULAS | _COLUMNWISE_FORMULAS)
    )


def consolidate_around_medoids(space: Space, labels: Array, weights: Array | None) -> Array:
    """Return the labels after medoid swaps converge, starting from the medoids of the clusters in `labels`."""
    row_weights = np.ones(len(space)) if weights is None else weights
    rows = np.flatnonzero(row_weights)
    points = space.take(rows)
    initial_medoids = find_cluster_medoids(points, row_weights[rows], labels[rows])
    return find_nearest_medoids(space, rows[swap_until_optimal(points, row_weights[rows], initial_medoids)])[0]


def consolidate_around_centers(metric: Metric, space: Space, labels: Array, weights: Array | None) -> Array:
    """Return labels of lower cost: by Hartigan's transfers for means, and otherwise by Lloyd's iterations."""
    if (coordinates := compute_euclidean_coordinates(metric, space.points)) is not None:
        return consolidate_partition(coordinates, weights, labels)
    k = int(labels.max()) + 1
    for _ in range(_MAX_PASSES):
        centers = metric.wrap_points(compute_cluster_centers(metric, space, labels, weights), RowIndex(k))
        distances = centers.compute_all_pairs(space)
        is_nearer = distances.min(axis=1) < distances[np.arange(len(labels)), labels]
        new_labels = np.where(is_nearer, distances.argmin(axis=1), labels)
        if not is_nearer.any() or len(np.unique(new_labels)) < k:
            break
        labels = new_labels
    return labels


def compute_cluster_centers(metric: Metric, space: Space, labels: Array, weights: Array | None) -> Array:
    """Return the centre of each cluster, as a point of `metric`."""
    if metric.is_sparse:
        raise InputError("Sparse rows have no centres. Predict by 'classes' or 'rows', or call .toarray() on the data.")
    order, ends = np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))
    centers = []
    for rows in np.split(order, ends[:-1]):
        row_weights = np.ones(len(rows)) if weights is None or not weights[rows].any() else weights[rows]
        centers.append(_compute_center(metric, space.take(rows), row_weights / row_weights.sum()))
    return np.array(centers)


def _compute_center(metric: Metric, space: Space, shares: Array) -> Array:
    formula, points = metric.kernel.formula, space.points
    if isinstance(formula, _MEAN_FORMULAS):
        mean: Array = points[0] + np.einsum("i,ij->j", shares, points - points[0])
        return mean
    if isinstance(formula, _COLUMNWISE_FORMULAS):
        ordered_flags = [kind in ("numeric", "ordinal") and metric.name != "matching" for kind in metric.schema.kinds]
        return np.array(
            [_compute_median_or_mode(column, shares, is_ordered) for column, is_ordered in zip(points.T, ordered_flags)]
        )
    medoid: Array = points[find_medoid_index(space, shares)]
    return medoid


def _compute_median_or_mode(values: Array, shares: Array, is_ordered: bool) -> float:
    is_present = ~np.isnan(values)
    if not is_present.any():
        return np.nan
    distinct, inverse = np.unique(values[is_present], return_inverse=True)
    value_weights = np.bincount(inverse, shares[is_present])
    if is_ordered:
        return float(distinct[np.searchsorted(np.cumsum(value_weights), value_weights.sum() / 2)])
    return float(distinct[value_weights.argmax()])
