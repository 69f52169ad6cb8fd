"""Test whether the clusters of a partition are separated in the data.

A partition passes if there is a valley (see `bimodality`) between every cluster and its nearest neighbour. A unimodal
distribution of any shape has none, and nor do two halves of one true cluster. Outlier clusters are excluded, and at
least two clusters, the *groups*, must remain.

If two clusters differ mostly in coded columns (see `discrete`), those columns must also be dependent. Two other kinds
of evidence replace the valleys: a large height ratio in a single-linkage tree, and a table that consists of duplicates
of a few separate points.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from klados.data.embedding import Embedding, normalize_embedding
from klados.model_selection.bimodality import CenteredCluster, build_centered_cluster, compute_valley_deviances
from klados.model_selection.discrete import (
    Discreteness,
    has_dependent_columns,
    has_separate_points,
    measure_discreteness,
)
from klados.model_selection.outliers import is_above_outlier_size
from klados.model_selection.splits import compute_height_ratios, find_top_splits
from klados.runtime.arrays import Array

# Deviance thresholds, calibrated on the unclustered tables of benchmarks/model_selection.py.
_MIN_PAIR_DEVIANCE = 1.5
_MIN_MEAN_DEVIANCE = 3.0
_TOTAL_DEVIANCE_MARGIN = 2.0  # added to the threshold on the sum, since few pairs give more false positives
_MIN_STRONG_DEVIANCE = 5.0
_MIN_CODED_PAIR_DEVIANCE = 0.1  # the dependence test already controls false positives

_MIN_FRACTION_IN_GROUPS = 0.8
_MIN_HEIGHT_RATIO = 1.2
_HEIGHT_RATIO_MARGIN = 6.0
_MIN_DUPLICATE_WEIGHT = 2.5
_MAX_TIED_DISTANCES = 3
_TIED_DISTANCE_RATIO = 1.001
_MAX_IMPUTED_STEP_FRACTION = 0.6
_ZERO_TOLERANCE = 1e-24  # for squared distances at unit scale


class _NearestPairs(NamedTuple):
    """The distinct pairs of a group and its nearest neighbour."""

    first: Array  # the lower group index of each pair
    second: Array  # the higher group index of each pair
    group_pairs: Array  # for each group, the index of the pair with its nearest neighbour
    squared_differences: Array  # between the two centres, by pair and coordinate


class SeparationResult(NamedTuple):
    """The result of the separation test for one partition.

    Attributes:
        group_count: The number of clusters that are not outlier clusters.
        separated_count: The number of groups with a valley between them and their nearest neighbour.
        is_clear: Whether all groups have such a valley, and the valleys are jointly significant.
        strong_count: The number of groups whose valley is significant individually.
    """

    group_count: int
    separated_count: int = 0
    is_clear: bool = False
    strong_count: int = 0

    @property
    def is_strong(self) -> bool:
        """Whether the partition is clear, and each valley is significant individually."""
        return self.is_clear and self.strong_count == self.group_count

    @classmethod
    def from_outcome(cls, group_count: int, has_passed: bool) -> SeparationResult:
        """Return a result in which either all groups or none are separated."""
        return cls(group_count, group_count, True, group_count) if has_passed else cls(group_count)


def has_separated_clusters(embedding: Embedding, labels: Array, height_ratio: float | None = None) -> bool:
    """Return True if the clusters in `labels` are separated. One cluster, or parts of one true cluster, never are.

    Args:
        embedding: The rows.
        labels: The cluster of each row, from 0, or -1 for an excluded row.
        height_ratio: For single linkage, the result of `compute_cut_height_ratio`, which detects non-convex clusters.
    """
    return SeparationTest(embedding).evaluate_partition(labels, height_ratio).is_clear


def compute_cut_height_ratio(
    children: Array, heights: Array, weights: Array, k: int, observation_count: int | None = None
) -> float:
    """Return the lowest merge height above the cut into `k` clusters, divided by the highest below it.

    Merges of outliers are ignored. The ratio is 1 if all merges above the cut are of outliers.
    """
    splits = find_top_splits(children, heights, weights, k, observation_count)
    group_splits = np.flatnonzero(splits.is_group_split[: k - 1])
    return float(compute_height_ratios(splits)[group_splits[-1]]) if len(group_splits) else 1.0


def is_significant_height_ratio(
    height_ratio: float, min_group_size: float, min_ratio: float = _MIN_HEIGHT_RATIO
) -> bool:
    """Return True if `height_ratio` exceeds `min_ratio` by a margin that grows as `min_group_size` shrinks."""
    return bool(height_ratio > min_ratio + _HEIGHT_RATIO_MARGIN / np.sqrt(min_group_size))


class SeparationTest:
    """Tests partitions of one embedding, and caches the statistics that do not depend on the labels."""

    def __init__(self, embedding: Embedding) -> None:
        self.embedding = normalize_embedding(embedding)

    @cached_property
    def _discreteness(self) -> Discreteness:
        return measure_discreteness(self.embedding)

    @cached_property
    def _has_dependent_columns(self) -> bool:
        return has_dependent_columns(self.embedding, self._discreteness, np.flatnonzero(self.embedding.weights))

    def evaluate_partition(self, labels: Array, height_ratio: float | None = None) -> SeparationResult:
        """Test one partition. The arguments are those of `has_separated_clusters`."""
        rows, group_rows = self._find_group_rows(labels)
        group_count = len(group_rows)
        sizes = np.array([self.embedding.weights[group].sum() for group in group_rows])
        if group_count < 2 or sizes.sum() < _MIN_FRACTION_IN_GROUPS * self.embedding.weights[rows].sum():
            return SeparationResult(group_count)

        clusters = [build_centered_cluster(self.embedding, group) for group in group_rows]
        pairs = _find_nearest_pairs(clusters)
        squared_differences = pairs.squared_differences
        squared_distances = squared_differences.sum(axis=1)
        if squared_distances.min() < _ZERO_TOLERANCE:
            return SeparationResult(group_count)
        is_all_duplicates = sum(map(len, group_rows)) == len(rows) and all(map(_is_duplicated_point, clusters))
        if is_all_duplicates and not _is_grid(squared_distances) and not self._has_imputed_point(squared_differences):
            points = self.embedding.values[[group[0] for group in group_rows]]
            return SeparationResult.from_outcome(
                group_count, has_separate_points(points, sizes, self.embedding.source_columns)
            )

        is_coded_pair = self._is_coded_pair(squared_differences)
        if is_coded_pair.any() and not self._has_dependent_columns:
            return SeparationResult(group_count)
        if (
            height_ratio is not None
            and np.isfinite(height_ratio)
            and is_significant_height_ratio(height_ratio, sizes.min())
        ):
            return SeparationResult.from_outcome(group_count, True)
        return self._evaluate_valleys(clusters, group_rows, pairs, is_coded_pair)

    def evaluate_clusters(self, labels: Array, candidates: Array) -> Array:
        """Return whether each cluster in `candidates` has a significant valley on the way to its nearest neighbour."""
        _, group_rows = self._find_group_rows(labels)
        if len(group_rows) < 2:
            return np.zeros(len(candidates), bool)
        clusters = [build_centered_cluster(self.embedding, group) for group in group_rows]
        pairs = _find_nearest_pairs(clusters)
        is_coded_pair = self._is_coded_pair(pairs.squared_differences)
        min_deviance = _MIN_STRONG_DEVIANCE + 2 * np.log(len(pairs.first))  # Bonferroni's correction
        has_valley = self._compute_deviances(clusters, pairs) >= min_deviance
        if (has_valley & is_coded_pair).any() and not self._has_dependent_columns:
            has_valley &= ~is_coded_pair
        group_labels = labels[[group[0] for group in group_rows]]
        return np.isin(candidates, group_labels[has_valley[pairs.group_pairs]])

    def _evaluate_valleys(
        self, clusters: list[CenteredCluster], group_rows: list[Array], pairs: _NearestPairs, is_coded_pair: Array
    ) -> SeparationResult:
        """Test for a valley between the two groups of each of `pairs`."""
        deviances = self._compute_deviances(clusters, pairs)
        has_valley = deviances >= np.where(is_coded_pair, _MIN_CODED_PAIR_DEVIANCE, _MIN_PAIR_DEVIANCE)
        is_weak = deviances < _MIN_STRONG_DEVIANCE
        # Rows of one true cluster can share rare categories by chance, so weak pairs must show dependence themselves.
        weak_pair_rows = (
            np.append(group_rows[pairs.first[pair]], group_rows[pairs.second[pair]])
            for pair in np.flatnonzero(is_weak & is_coded_pair)
        )
        is_clear = (
            bool(has_valley.all())
            and _is_jointly_significant(deviances[~is_coded_pair])
            and all(has_dependent_columns(self.embedding, self._discreteness, rows) for rows in weak_pair_rows)
        )
        separated_count = int(has_valley[pairs.group_pairs].sum())
        return SeparationResult(len(clusters), separated_count, is_clear, int((~is_weak)[pairs.group_pairs].sum()))

    def _compute_deviances(self, clusters: list[CenteredCluster], pairs: _NearestPairs) -> Array:
        cluster_pairs = [(clusters[a], clusters[b]) for a, b in zip(pairs.first, pairs.second)]
        return compute_valley_deviances(cluster_pairs, self._discreteness.steps)

    def _find_group_rows(self, labels: Array) -> tuple[Array, list[Array]]:
        """Return the labelled rows of positive weight, and those of each cluster that is not an outlier cluster."""
        rows = np.flatnonzero((labels >= 0) & (self.embedding.weights > 0))
        labels = labels[rows]
        counts = np.bincount(labels, minlength=1)
        sizes = np.bincount(labels, self.embedding.weights[rows], minlength=1)
        group_rows = np.split(rows[np.argsort(labels, kind="stable")], np.cumsum(counts[:-1]))
        is_group = is_above_outlier_size(sizes, sizes.sum(), len(sizes)) & (counts > 1)
        return rows, [group_rows[label] for label in np.flatnonzero(is_group)]

    def _has_imputed_point(self, squared_differences: Array) -> bool:
        """Return True if a pair is less than a step apart in all of several columns, as only imputation makes it."""
        is_within_step = squared_differences <= np.square(_MAX_IMPUTED_STEP_FRACTION * self._discreteness.steps)
        return squared_differences.shape[1] > 1 and bool(is_within_step.all(axis=1).any())

    def _is_coded_pair(self, squared_differences: Array) -> Array:
        """Return, for each pair, whether coded columns contribute most of its squared distance.

        The result is False if there is only one coordinate, since dependence is then undefined.
        """
        is_mostly_coded: Array = squared_differences @ self._discreteness.is_coded > squared_differences.sum(axis=1) / 2
        return is_mostly_coded if squared_differences.shape[1] > 1 else np.zeros_like(is_mostly_coded)


def _find_nearest_pairs(clusters: list[CenteredCluster]) -> _NearestPairs:
    """Pair each of `clusters` with the one whose centre is nearest."""
    centers, center_count = np.array([cluster.center for cluster in clusters]), len(clusters)
    nearest = np.empty(center_count, np.intp)
    for index, center in enumerate(centers):
        squared_distances = np.square(centers - center).sum(axis=1)
        squared_distances[index] = np.inf
        nearest[index] = squared_distances.argmin()
    indices = np.arange(center_count)
    pairs, center_pairs = np.unique(
        np.minimum(indices, nearest) * center_count + np.maximum(indices, nearest), return_inverse=True
    )
    first, second = np.divmod(pairs, center_count)
    return _NearestPairs(first, second, center_pairs, np.square(centers[first] - centers[second]))


def _is_duplicated_point(cluster: CenteredCluster) -> bool:
    return bool(cluster.squared_norms.max() < _ZERO_TOLERANCE and cluster.weights.sum() > _MIN_DUPLICATE_WEIGHT)


def _is_grid(squared_distances: Array) -> bool:
    """Return True if so many pairs tie for the minimum distance that the points are probably rounded values."""
    tie_count = np.count_nonzero(squared_distances < squared_distances.min() * _TIED_DISTANCE_RATIO)
    return bool(tie_count > _MAX_TIED_DISTANCES)


def _is_jointly_significant(deviances: Array) -> bool:
    """Return True if `deviances` is empty, or its sum exceeds the joint threshold."""
    return not len(deviances) or bool(deviances.sum() >= _MIN_MEAN_DEVIANCE * len(deviances) + _TOTAL_DEVIANCE_MARGIN)
