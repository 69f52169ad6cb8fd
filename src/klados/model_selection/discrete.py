"""Correct the separation test for discrete columns, which have valleys between their values even without clusters.

A rounded number represents an interval, so it is smoothed over its step. *Coded* columns (categories and rating scales)
form clusters only if they are associated, so they are tested against the null hypothesis of independence.
"""

import math
from typing import NamedTuple

import numpy as np

from klados.data.embedding import NUMERIC, Embedding, compute_effective_size, sample_rows
from klados.runtime.arrays import Array

_SAMPLE_SIZE = 2000
_MAX_DISTINCT_FRACTION = 0.6  # a column with fewer distinct values per row counts as rounded
_MAX_RATING_STEPS = 10.5  # a scale from 0 to 10 is the longest in common use
_LATTICE_TOLERANCE = 1e-4
_FREQUENT_VALUE_SHARE = 0.75
_MIN_DEPENDENCE_Z_SCORE = 3.0
_MIN_ASSOCIATION = 0.1  # a sum of squared correlations; a weaker one may be significant, but forms no groups
_MIN_DUPLICATE_SURPRISAL = 4.0  # negative log-probability under independence
_MIN_UNEVEN_SPACING_RATIO = 1.5


class Discreteness(NamedTuple):
    """The resolution of each coordinate of an embedding.

    Attributes:
        steps: The median spacing of adjacent distinct values, or 0 for a continuous coordinate.
        is_coded: Whether the coordinate is an indicator, or a number with as few steps as a rating scale.
    """

    steps: Array
    is_coded: Array


def measure_discreteness(embedding: Embedding) -> Discreteness:
    """Estimate the step of each coordinate as the median spacing of its distinct values."""
    rows = sample_rows(np.flatnonzero(embedding.weights), _SAMPLE_SIZE)
    spacings = np.diff(np.sort(embedding.values[rows], axis=0), axis=0, prepend=np.nan)
    spacings[0] = 0
    ranges = spacings.sum(axis=0)
    spacing_counts = np.count_nonzero(spacings, axis=0)
    lower_median = len(rows) - 1 - spacing_counts // 2
    steps = np.sort(spacings, axis=0)[lower_median, np.arange(len(ranges))]
    is_rounded = spacing_counts < _MAX_DISTINCT_FRACTION * len(rows)
    is_indicator = embedding.source_columns != NUMERIC
    for column in np.flatnonzero(is_rounded & ~is_indicator & (steps > 0)):
        steps[column] = _correct_step(embedding.values[rows, column], steps[column])
    is_coded = is_indicator | (is_rounded & (ranges <= _MAX_RATING_STEPS * steps))
    # A change of category changes two indicators of its column.
    return Discreteness(np.where(is_indicator, np.sqrt(2) * ranges, steps * is_rounded), is_coded)


def _correct_step(values: Array, step: float) -> float:
    """Return `step` if `values` lie on its lattice, or else the step of the frequent ones, which are not imputed."""
    distinct, counts = np.unique(values, return_counts=True)
    multiples = np.diff(distinct) / step
    if np.abs(multiples - np.rint(multiples)).max() < _LATTICE_TOLERANCE:
        return step
    descending_counts = np.sort(counts)[::-1]
    last_index = int(np.searchsorted(np.cumsum(descending_counts), _FREQUENT_VALUE_SHARE * len(values)))
    return float(np.median(np.diff(distinct[counts >= descending_counts[max(last_index, 1)]])))


def has_dependent_columns(embedding: Embedding, discreteness: Discreteness, rows: Array) -> bool:
    """Test whether, within `rows`, the coded columns are associated with each other or with the other columns.

    The statistic is the sum of the squared covariances between blocks of coordinates. Each coded column is a block,
    and all the other coordinates are one more. Under independence the sum is close to a scaled chi-square of known
    mean and variance, which the cube root of Wilson and Hilferty (1931) makes normal.
    """
    rows = sample_rows(rows, _SAMPLE_SIZE)
    normalized_weights = embedding.weights[rows] / embedding.weights[rows].sum()
    values = embedding.values[rows] - embedding.values[rows[0]]  # so that a constant column is exactly 0
    centered = (values - normalized_weights @ values) * np.sqrt(normalized_weights)[:, None]
    column_ids = np.where(discreteness.is_coded, _assign_column_ids(embedding), -1)
    blocks = [centered[:, column_ids == column] for column in np.unique(column_ids)]
    variances = np.array([np.square(block).sum() for block in blocks])
    squared_norms = np.array([sum_squared_covariances(block) for block in blocks])
    degrees_of_freedom = compute_effective_size(normalized_weights) - 1
    if np.count_nonzero(squared_norms) < 2 or degrees_of_freedom <= 0:
        return False
    observed = max(sum_squared_covariances(centered) - squared_norms.sum(), 0) / 2
    mean = _sum_pairwise_products(variances) / degrees_of_freedom
    variance = 2 * _sum_pairwise_products(squared_norms) / degrees_of_freedom**2
    root_variance = variance / (9 * mean**2)
    z = (np.cbrt(observed / mean) - 1 + root_variance) / np.sqrt(root_variance)
    norms = np.sqrt(squared_norms[squared_norms > 0])
    perfect_association = _sum_pairwise_products(norms) / math.comb(len(norms), 2)  # of an average pair of blocks
    return bool(z > _MIN_DEPENDENCE_Z_SCORE and observed - mean > _MIN_ASSOCIATION * perfect_association)


def has_separate_points(points: Array, sizes: Array, source_columns: Array) -> bool:
    """Return True if a table of `points`, repeated `sizes` times, is more than a grid of possible values.

    With several columns, independent columns must have been likely to produce other points too. With one column, the
    points must be numbers that are not evenly spaced.
    """
    is_varying = np.ptp(points, axis=0) > 0
    points = points[:, is_varying]
    column_ids = _assign_column_ids(Embedding(points, sizes, source_columns[is_varying]))
    if len(np.unique(column_ids)) == 1:
        spacings = np.diff(np.sort(points[:, 0]))
        is_uneven = len(points) == 2 or spacings.max() > _MIN_UNEVEN_SPACING_RATIO * spacings.min()
        return bool(is_uneven and source_columns[is_varying][0] == NUMERIC)
    probabilities = np.ones(len(points))
    for column in np.unique(column_ids):
        column_values = points[:, column_ids == column]
        probabilities *= (column_values[:, None] == column_values).all(axis=2) @ sizes / sizes.sum()
    duplicate_count = sizes.sum() - len(points)
    return bool(probabilities.sum() < np.exp(-_MIN_DUPLICATE_SURPRISAL / duplicate_count))


def _assign_column_ids(embedding: Embedding) -> Array:
    """Return an ID for each coordinate. Only the indicators of one categorical column share an ID."""
    numeric_ids = embedding.source_columns.max(initial=0) + 1 + np.arange(len(embedding.source_columns))
    return np.where(embedding.source_columns == NUMERIC, numeric_ids, embedding.source_columns)


def sum_squared_covariances(centered: Array) -> float:
    """Return the squared Frobenius norm of the covariance matrix, from the smaller of the two Gram matrices."""
    tall = centered if len(centered) >= centered.shape[1] else centered.T
    return float(np.square(tall.T @ tall).sum())


def _sum_pairwise_products(terms: Array) -> float:
    """Return the sum of `terms[i] * terms[j]` over all i < j."""
    return float(terms[1:] @ np.cumsum(terms[:-1]))
