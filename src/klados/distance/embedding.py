"""A Euclidean embedding of rows under any metric, for `model_selection`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from klados.data.deduplication import find_sorted_distinct_rows
from klados.data.embedding import MAX_EMBEDDED_ROWS, NUMERIC, Embedding, embed_from_landmarks, scale_to_unit
from klados.data.observations import Observations, ObservationSampler
from klados.data.one_hot import unpack_bits
from klados.data.weights import WeightKind
from klados.distance.fitted_metric import Metric
from klados.distance.indicators import fit_one_hot, needs_indicators
from klados.distance.kernels import formulas
from klados.distance.kernels.triangle import for_each_tile
from klados.distance.spaces.base import Space
from klados.runtime.arrays import Array, select_evenly_spaced
from klados.runtime.jobs import split_into_slices

_MAX_DISCRETE_VALUES = 10  # a numeric column with so few values acts as a category, and keeps its range scaling
_LANDMARK_COUNT = 64
_ROW_SUM_DECIMALS = 10  # relative to the largest sum; later digits depend on the order of summation


class Landmarks(NamedTuple):
    """A sample of rows, and their dissimilarities to a few of them. A tree keeps only this of a precomputed matrix.

    Attributes:
        landmark_indices: The indices of the landmarks in `sample`.
        distances: Indexed by observation and landmark.
    """

    sample: Observations
    landmark_indices: Array
    distances: Array

    @classmethod
    def from_sample(cls, space: Space, sample: Observations) -> Landmarks:
        positions = select_evenly_spaced(len(sample.indices), _LANDMARK_COUNT)
        return cls(sample, positions, _compute_distances(space, sample.indices, sample.indices[positions]))

    def compute_embedding(self) -> tuple[Embedding, Array]:
        """Return the landmark MDS embedding of the sample, and its row indices."""
        return embed_from_landmarks(self.distances, self.landmark_indices, self.sample.weights), self.sample.indices


def embed_space(
    metric: Metric | None, space: Space, weights: Array, weight_kind: WeightKind | None = None
) -> tuple[Embedding, Array]:
    """Return a Euclidean embedding of a sample of the observations in `space`, and their row indices."""
    sample = sample_space(metric, space, weights, weight_kind)
    return embed_observations(metric, space, sample), sample.indices


def sample_space(
    metric: Metric | None,
    space: Space,
    weights: Array,
    weight_kind: WeightKind | None,
    max_count: int = MAX_EMBEDDED_ROWS,
) -> Observations:
    """Sample the observations in `space`. Its points are those of `metric`, or it is precomputed if that is None."""
    if metric is None:
        return ObservationSampler(weight_kind, max_count=max_count).sample_matrix(
            _compute_anchor_distances(space, weights), weights
        )
    distinct = find_sorted_distinct_rows(space.points)

    def get_values(indices: Array) -> Array:
        values = unpack_bits(space.points[distinct.rows[indices]])
        if metric.one_hot is None:
            return values
        # Combine the indicators of each column into one number, which differs between levels.
        column_starts = np.unique(metric.one_hot.column, return_index=True)[1]
        return np.add.reduceat(values * np.arange(1, values.shape[1] + 1), column_starts, axis=1)

    sampler = replace(metric.schema.create_sampler(weight_kind), max_count=max_count)
    return sampler.sample_rows(distinct, weights, None if metric.is_sparse else get_values)


def embed_observations(metric: Metric | None, space: Space, sample: Observations) -> Embedding:
    """Return a Euclidean embedding of the rows of `sample`."""
    if metric is None:
        return Landmarks.from_sample(space, sample).compute_embedding()[0]
    points = space.points[sample.indices]
    if (coordinates := compute_euclidean_coordinates(metric, points)) is not None:
        sources = np.full(coordinates.shape[1], NUMERIC) if metric.one_hot is None else metric.one_hot.source_columns
        embedding = Embedding(coordinates, sample.weights, sources)
    elif needs_indicators(metric) and isinstance(metric.name_or_function, str):
        one_hot = fit_one_hot(metric, points)
        values = _rescale_continuous(one_hot.embed_points(points), one_hot.source_columns)
        embedding = Embedding(values, sample.weights, one_hot.source_columns)
    else:
        embedding = embed_observations(None, space, sample)
    return metric.schema.add_jitter(embedding)


def _compute_distances(space: Space, rows: Array, landmarks: Array) -> Array:
    return space.take(landmarks).compute_all_pairs(space.take(rows))


def _compute_anchor_distances(space: Space, weights: Array) -> Array:
    """Return each row's dissimilarities to the rows at evenly spaced quantiles of the mean dissimilarity.

    These stand in for the values of a precomputed row: they are equal for equal rows, in any row order.
    """
    shares = weights / weights.sum()
    means = _compute_mean_distances(space, shares)
    order = np.argsort(scale_to_unit(means).round(_ROW_SUM_DECIMALS), kind="stable")
    quantiles = (np.arange(_LANDMARK_COUNT) + 1 / np.pi) / _LANDMARK_COUNT  # irrational, so never at a row boundary
    anchors = order[np.searchsorted(np.cumsum(shares[order]), quantiles)]
    return _compute_distances(space, np.arange(len(space)), anchors)


def _compute_mean_distances(space: Space, shares: Array) -> Array:
    """Return each row's mean dissimilarity, weighted by `shares`. Each pair is read once, for both of its rows."""
    compute_tile, tile_size = space.prepare_tiles(np.arange(len(space)))
    means = np.zeros(len(space))

    def add_tile(rows: slice, columns: slice) -> None:
        tile = compute_tile(rows, columns)
        means[rows] += tile @ shares[columns]
        if rows != columns:
            means[columns] += shares[rows] @ tile

    operation_count = len(space) ** 2 / 2 * space.operations_per_pair
    for_each_tile("Ordering the rows", operation_count, split_into_slices(len(space), tile_size), add_tile)
    return means


def _rescale_continuous(coordinates: Array, source_columns: Array) -> Array:
    """Beside categories, rescale continuous columns by standard deviation. Range scaling would hide their clusters."""
    if (source_columns == NUMERIC).all():
        return coordinates
    for values in (coordinates[:, index] for index in np.flatnonzero(source_columns == NUMERIC)):
        if len(np.unique(values)) > _MAX_DISCRETE_VALUES:
            values *= np.ptp(values) / values.std()
    return coordinates


def compute_euclidean_coordinates(metric: Metric, points: Array) -> Array | None:
    """Return coordinates whose Euclidean distance is monotonic in the metric, if it sums squared differences."""
    formula = metric.kernel.formula
    if metric.is_sparse:
        return None
    if isinstance(formula, formulas.WeightedSquares):
        weighted: Array = (points - points[0]) * np.sqrt(formula.weights)
        return weighted
    return points if isinstance(formula, formulas.Squares) else None
