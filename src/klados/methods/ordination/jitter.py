"""Measure how discrete the input of an ordination is, which its axes do not show.

Categories and rating scales allow few distinct rows, and on the axes each would look like a cluster. The separation
test therefore reads the axes with jitter on the scale of one step of those columns. Columns that are independent of all
others form no clusters, though the axes isolate their rare levels, so their jitter exceeds their whole spread.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from klados.core.dissimilarity import Dissimilarity
from klados.data.embedding import NUMERIC, Embedding, detect_grid_step, scale_to_unit
from klados.data.observations import ObservationSampler
from klados.data.one_hot import find_most_frequent
from klados.data.partitioned.partitions import Partitions
from klados.data.table import Table
from klados.distance.embedding import Landmarks, embed_observations, sample_space
from klados.distance.spaces.base import Space
from klados.methods.ordination.design import get_row_weights
from klados.methods.ordination.projection import Jitter, Projection
from klados.model_selection.bimodality import BANDWIDTH_PER_STEP
from klados.model_selection.discrete import has_dependent_columns, measure_discreteness
from klados.runtime.arrays import Array, select_evenly_spaced
from klados.runtime.deferred import Deferred

_MAX_SCANNED_ROWS, _MAX_SCANNED_CELLS = 30_000, 1_000_000
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE, _MAX_SAMPLED_CELLS = 200, 2000, 40_000
_MAX_INDICATORS_PER_COLUMN = 32
_MAX_PROBED_COLUMNS = 500
_INDEPENDENT_JITTER = 3.0  # in standard deviations
_CHANCE_MARGIN = 2.0  # by chance, each coordinate contributes about 1 / n to the axes of other columns


def fit_table_jitter(
    projection: Projection, tables: Partitions[Table], row_count: int, coordinates: Array | None = None
) -> Projection:
    """Return `projection` with the jitter for the raw rows `tables`. A table in memory may supply its `coordinates`."""
    assert projection.source is not None
    is_numeric = np.array([levels is None for levels in projection.source.levels])
    # Copies can be counted only if every row is scanned. Otherwise more rows than the sample needs gain nothing.
    max_rows = np.clip(_MAX_SCANNED_CELLS / len(is_numeric), _MIN_SAMPLE_SIZE, _MAX_SCANNED_ROWS)
    fraction = 1.0 if row_count <= max_rows else min(max_rows, 2 * _MAX_SAMPLE_SIZE) / row_count
    parts = tables.collect(_sample_partition, fraction, projection, coordinates)
    values, weights, sample_coordinates = map(np.concatenate, zip(*parts))  # copies, which the user cannot modify
    return replace(projection, jitter=Deferred(partial(_fit_sample, values, weights, sample_coordinates, is_numeric)))


def _fit_sample(values: Array, weights: Array, coordinates: Array, is_numeric: Array) -> Jitter:
    """Return the jitter for the raw rows `values`, which have `coordinates`."""
    if not weights.any():
        return Jitter()
    sample_size = int(np.clip(_MAX_SAMPLED_CELLS / len(is_numeric), _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE))
    sample = ObservationSampler(max_count=sample_size).sample_matrix(values, weights)

    def embed_columns(columns: Array | slice) -> Embedding:
        return _embed_values(values[:, columns][sample.indices], sample.weights, is_numeric[columns])

    is_continuous = _is_wide_and_continuous(len(is_numeric), embed_columns)
    jitter = Jitter() if is_continuous else _fit_jitter(embed_columns(slice(None)), coordinates[sample.indices])
    return jitter._replace(mean_observation_count=sample.mean_count)


def fit_matrix_jitter(projection: Projection, matrix: Dissimilarity, coordinates: Array) -> Projection:
    """Return `projection` with the jitter for the rows of `matrix`."""
    space: Space = matrix.build_space()
    metric = None
    weights = np.ones(len(matrix)) if matrix.weights is None else matrix.weights
    if matrix.fitted_metric is not None and matrix.points is not None:
        metric, space = matrix.fitted_metric, matrix.fitted_metric.wrap_points(matrix.points, matrix.rows)
    sample = sample_space(metric, space, weights, None)
    coordinates = coordinates[sample.indices]
    if metric is None:
        landmarks = Landmarks.from_sample(space, sample)
        step = detect_grid_step(landmarks.distances[landmarks.landmark_indices])
        jitter = Jitter(step / 2 / _compute_deviations(coordinates) if step else None)
    else:
        source = embed_observations(metric, space, sample)
        is_continuous = _is_wide_and_continuous(len(source.source_columns), partial(_select_coordinates, source))
        jitter = Jitter() if is_continuous else _fit_jitter(source, coordinates)
    return replace(projection, jitter=Deferred.from_value(jitter._replace(mean_observation_count=sample.mean_count)))


def _sample_partition(
    table: Table, fraction: float, projection: Projection, coordinates: Array | None
) -> tuple[Array, Array, Array]:
    """Return the values, weights and coordinates of evenly spaced rows."""
    rows = select_evenly_spaced(table.rows.count, math.ceil(fraction * table.rows.count))
    sample = table if len(rows) == table.rows.count else table.take(rows)
    coordinates = projection.compute_coordinates(sample).coordinates if coordinates is None else coordinates[rows]
    return sample.columns.to_float64_matrix(), get_row_weights(sample), coordinates


def _embed_values(values: Array, weights: Array, is_numeric: Array) -> Embedding:
    """Return the numbers, with the median for a missing one, and then an indicator for each frequent level."""
    numbers = values[:, is_numeric & ~np.isnan(values).all(axis=0)]
    if np.isnan(numbers).any():
        numbers = np.where(np.isnan(numbers), np.nanquantile(numbers, 0.5, axis=0, method="lower"), numbers)
    blocks = [numbers]
    for codes in np.nan_to_num(values[:, ~is_numeric]).astype(np.intp).T:
        blocks.append(codes[:, None] == 1 + find_most_frequent(np.bincount(codes)[1:], _MAX_INDICATORS_PER_COLUMN))
    source_columns = np.repeat([NUMERIC, *range(len(blocks) - 1)], [block.shape[1] for block in blocks])
    return Embedding(np.hstack(blocks), weights, source_columns)


def _fit_jitter(source: Embedding, coordinates: Array) -> Jitter:
    """Return the jitter for the rows `source`, which have `coordinates`."""
    is_varying = np.ptp(source.values, axis=0) > 0
    if not is_varying.any():
        return Jitter()
    values, source_columns = source.values[:, is_varying], source.source_columns[is_varying]
    values = (values - values.min(axis=0)) / np.ptp(values, axis=0)
    is_indicator = source_columns != NUMERIC
    values = (values - values.mean(axis=0)) / np.where(is_indicator, np.sqrt(values.mean(axis=0)), values.std(axis=0))
    source = Embedding(values, source.weights, source_columns)
    discreteness = measure_discreteness(source)
    if not discreteness.steps.any():
        return Jitter()
    # The loadings of a principal axis are proportional to its covariances, which also exist under any metric.
    loadings = values.T @ scale_to_unit(coordinates)
    loadings /= _compute_deviations(values @ loadings)
    contributions = values.var(axis=0)[:, None] * loadings**2
    categorical_count = len(np.unique(source_columns[is_indicator]))
    variances = np.square(BANDWIDTH_PER_STEP * discreteness.steps * ~is_indicator) @ loadings**2
    variances += is_indicator @ contributions / max(categorical_count, 1)
    is_independent = (
        discreteness.is_coded.any()
        and categorical_count + np.count_nonzero(~is_indicator) > 1
        and not has_dependent_columns(source, discreteness, np.arange(len(values)))
    )
    if is_independent:
        chance_share = _CHANCE_MARGIN * np.count_nonzero(discreteness.is_coded) / len(values)
        variances += _INDEPENDENT_JITTER**2 * np.maximum(discreteness.is_coded @ contributions - chance_share, 0)
    return Jitter(np.sqrt(variances), bool(is_independent and discreteness.is_coded.all()))


def _select_coordinates(source: Embedding, columns: Array) -> Embedding:
    return Embedding(source.values[:, columns], source.weights, source.source_columns[columns])


def _is_wide_and_continuous(column_count: int, embed_columns: Callable[[Array], Embedding]) -> bool:
    """Whether a sample of many columns has no discrete one. The few that it may miss hardly affect an axis."""
    if column_count <= _MAX_PROBED_COLUMNS:
        return False
    return not measure_discreteness(embed_columns(select_evenly_spaced(column_count, _MAX_PROBED_COLUMNS))).steps.any()


def _compute_deviations(values: Array) -> Array:
    """Return the standard deviation of each column, or infinity for a constant one."""
    deviations = np.hypot.reduce(values - values.mean(axis=0), axis=0) / np.sqrt(len(values))
    return np.where(deviations > 0, deviations, np.inf)
