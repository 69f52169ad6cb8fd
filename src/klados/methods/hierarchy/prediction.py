"""Fit the classifier of a cut, whose centres are the means of subclusters.

One centre for each cluster suffices only for spherical, separated clusters. So the clusters are split along the leaves
wherever their rows would be mislabelled, until few are or each subcluster has about five rows. The centres are then
adjusted to correct the remaining errors, as in learning vector quantization (Kohonen, 1990). No centre is a row.
"""

from dataclasses import replace
from itertools import pairwise
from typing import cast

import numpy as np

from klados.core.disclosure import MIN_GROUP_SIZE
from klados.core.nearest_center import NearestCenterClassifier, build_euclidean_space
from klados.data.adapters.sparse import Sparse, is_sparse
from klados.data.rows import RowIndex
from klados.distance.fitted_metric import Metric
from klados.distance.indicators import fit_one_hot, needs_indicators
from klados.distance.spaces.base import Space
from klados.runtime.arrays import Array

_TARGET_AGREEMENT = 0.975  # the share of the fitted rows that are predicted in their cluster
_FULL_AGREEMENT_MAX_ROWS = 5000  # up to this many rows, the target agreement is 1
_MAX_SUBCLUSTERS = 5000
_MAX_ITERATIONS = 100
_DISTANCE_BUDGET = 2e9  # distance computations, over all iterations
_LEARNING_RATE = 0.3
_MIN_WEIGHT = 1e-100  # gives a mean to a cluster whose rows all have weight 0


def fit_classifier(
    metric: Metric, points: Array, labels: Array, order: Array, merge_levels: Array, weights: Array | None
) -> NearestCenterClassifier:
    """Return the classifier of the cut with `labels`.

    Args:
        points: The metric's points of the fitted rows.
        order: The rows by cluster, and within each along the leaves.
        merge_levels: For each row of that order, the level at which it joins the one before.
        weights: The weights of the fitted rows, if any.
    """
    indicators = None
    if needs_indicators(metric):
        indicators = fit_one_hot(metric, points if weights is None else points[weights > 0])
    points, labels = points[order], labels[order]
    weights = None if weights is None else np.maximum(weights[order], _MIN_WEIGHT)
    space = (
        metric.wrap_points(points, RowIndex(len(labels)))
        if indicators is None
        else build_euclidean_space(indicators.embed_points(points))
    )
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    target_agreement = 1.0 if len(labels) <= _FULL_AGREEMENT_MAX_ROWS else _TARGET_AGREEMENT
    best = None
    while True:
        classifier = NearestCenterClassifier(
            _compute_means(space.points, starts, weights), labels[starts], indicators, agreement=0.0
        )
        nearest = classifier.find_nearest(metric, space)
        is_wrong = classifier.clusters[nearest] != labels
        subclusters = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(labels)))
        agreement = float(1 - is_wrong.mean())
        if agreement >= _TARGET_AGREEMENT and (best is None or agreement > (best.agreement or 0)):
            best = replace(classifier, agreement=agreement)
        # Both the subcluster of a mislabelled row and the one that attracts it are too coarse.
        finer_starts = _split_subclusters(starts, merge_levels, np.union1d(subclusters[is_wrong], nearest[is_wrong]))
        if agreement >= target_agreement or len(finer_starts) == len(starts) or len(starts) >= _MAX_SUBCLUSTERS:
            if metric.is_sparse:  # adjusting a centre would make it dense
                return best or replace(classifier, agreement=agreement)
            return best or _adjust_centers(classifier, metric, space, subclusters)
        starts = finer_starts


def _compute_means(points: Array, starts: Array, weights: Array | None) -> Array:
    """Return the mean of each slice of `points` from `starts`, relative to its first point to keep precision."""
    sizes = np.diff(starts, append=points.shape[0])
    totals = sizes if weights is None else np.add.reduceat(weights, starts)
    if is_sparse(points):
        return _compute_sparse_means(points, starts, (1 if weights is None else weights) / totals.repeat(sizes))
    offsets = points - points[starts].repeat(sizes, axis=0)
    offsets = offsets if weights is None else offsets * weights[:, None]
    means: Array = points[starts] + np.add.reduceat(offsets, starts) / totals[:, None]
    return means


def _compute_sparse_means(points: Sparse, starts: Array, shares: Array) -> Array:
    row_count = points.shape[0]
    means: Sparse = type(points)((shares, np.arange(row_count), np.append(starts, row_count))) @ points
    means.sort_indices()
    return cast(Array, means)


def _split_subclusters(starts: Array, merge_levels: Array, coarse_subclusters: Array) -> Array:
    """Return `starts` with each of `coarse_subclusters` split at its highest merge that is not near an end."""
    bounds, splits = list(pairwise([*starts.tolist(), len(merge_levels)])), []
    for start, stop in (bounds[subcluster] for subcluster in coarse_subclusters.tolist()):
        margin = max(MIN_GROUP_SIZE, (stop - start) // 5)
        if stop - start >= 2 * margin:
            splits.append(start + margin + int(merge_levels[start + margin : stop - margin + 1].argmax()))
    return np.union1d(starts, splits).astype(np.int64)


def _adjust_centers(
    classifier: NearestCenterClassifier, metric: Metric, space: Space, subclusters: Array
) -> NearestCenterClassifier:
    """Move each mislabelled row's centre towards it and the nearest one away, and return the best iterate."""
    points, sizes, best = space.points, np.bincount(subclusters)[:, None], replace(classifier, agreement=0.0)
    low, high = points.min(axis=0), points.max(axis=0)
    for _ in range(int(np.clip(_DISTANCE_BUDGET / len(points) / len(sizes), 5, _MAX_ITERATIONS))):
        nearest = classifier.find_nearest(metric, space)
        mislabeled_rows = np.flatnonzero(classifier.clusters[nearest] != classifier.clusters[subclusters])
        agreement = 1 - len(mislabeled_rows) / len(points)
        if agreement > (best.agreement or 0):
            best = replace(classifier, agreement=agreement)
        if agreement >= _TARGET_AGREEMENT:
            break
        gradients = np.zeros(classifier.centers.shape)
        for update, centers in (np.add, subclusters[mislabeled_rows]), (np.subtract, nearest[mislabeled_rows]):
            update.at(gradients, centers, points[mislabeled_rows] - classifier.centers[centers])
        new_centers = classifier.centers + _LEARNING_RATE * gradients / np.maximum(sizes, MIN_GROUP_SIZE)
        classifier = replace(classifier, centers=np.clip(new_centers, low, high))
    return best
