"""The axes of PCA, CA, MCA and FAMD: the eigenvectors of the covariance of the scaled features.

A table with more features than rows is solved through the smaller matrix of products between its rows, which has the
same eigenvalues.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from klados.data.adapters.sparse import SparseBlock
from klados.data.moments import Moments
from klados.data.numeric_matrix import MAX_MAGNITUDE, check_numeric_range, extract_sparse_matrix
from klados.data.partitioned.partitions import Partitions, SinglePartition
from klados.data.table import Table
from klados.methods.ordination.covariance import compute_covariance, find_varying_features
from klados.methods.ordination.design import DesignBlock, get_row_weights
from klados.methods.ordination.eigen import Spectrum, compute_operator_spectrum, compute_signs, compute_spectrum
from klados.methods.ordination.loadings import Loadings
from klados.methods.ordination.placement import AxisCorrelations
from klados.methods.ordination.sparse import compute_sparse_moments, compute_sparse_spectrum
from klados.runtime.arrays import Array
from klados.runtime.blas import limit_blas_threads
from klados.runtime.resources import check_memory

# Maps the features' means and deviations to their scale factors. The result is ignored where a deviation is 0.
type Scaling = Callable[[Array, Array], Array]

_COVARIANCE_COPY_COUNT = 8
_THREADED_FEATURE_THRESHOLD = 500
_MEMORY_HINT = "Leave out some columns, or those with the most levels."


class FactorialAxes(NamedTuple):
    """The result of a factorial analysis.

    Attributes:
        total_inertia: The sum of all the eigenvalues.
        contributions: Indexed by feature and axis: the feature's share of the axis.
        is_used: A mask of the features with a nonzero scale.
        missing_count: The number of missing numbers.
    """

    eigenvalues: Array
    total_inertia: float
    loadings: Loadings
    correlations: AxisCorrelations
    contributions: Array
    is_used: Array
    missing_count: int


class _Solution(NamedTuple):
    spectrum: Spectrum  # whose vectors have a row for each feature
    scale: Array
    correlations: AxisCorrelations
    missing_count: int


def compute_factorial_axes(
    tables: Partitions[Table], numeric_count: int, offsets: Array, scaling: Scaling, n_axes: int | None
) -> FactorialAxes:
    """Return the axes of tables that have `numeric_count` numeric columns and the slot `offsets`."""
    feature_count = numeric_count + int(offsets[-1])
    if isinstance(tables, SinglePartition) and isinstance(tables.value.columns, SparseBlock):
        spectrum, scale, correlations, missing_count = _solve_sparse(tables.value, scaling, n_axes)
    elif isinstance(tables, SinglePartition) and tables.value.rows.count < feature_count:
        spectrum, scale, correlations, missing_count = _solve_by_gram_matrix(
            tables.value, numeric_count, offsets, scaling, n_axes
        )
    else:
        check_memory(
            8 * _COVARIANCE_COPY_COUNT * feature_count**2, f"The covariance of {feature_count:,} features", _MEMORY_HINT
        )
        # After a threaded call, BLAS's idle threads spin, and would slow the passes over the rows.
        with limit_blas_threads(np.inf if feature_count < _THREADED_FEATURE_THRESHOLD else 0):
            spectrum, scale, correlations, missing_count = _solve_by_covariance(tables, scaling, n_axes)
    signs = compute_signs(spectrum.vectors)
    loadings = Loadings.from_eigenvectors(correlations.mean, scale, spectrum.vectors * signs, offsets)
    total = float(np.square(scale * correlations.deviation).sum())
    correlations = correlations._replace(correlation=correlations.correlation * signs)
    return FactorialAxes(spectrum.values, total, loadings, correlations, spectrum.vectors**2, scale > 0, missing_count)


def _compute_scales(scaling: Scaling, mean: Array, deviation: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(deviation > 0, scaling(mean, deviation), 0.0)


def _solve_by_covariance(tables: Partitions[Table], scaling: Scaling, n_axes: int | None) -> _Solution:
    mean, unit, matrix, missing_count = compute_covariance(tables)
    unit_deviation = np.sqrt(matrix.diagonal())  # in multiples of `unit`
    scale = _compute_scales(scaling, mean, unit_deviation * unit)
    active_features = np.flatnonzero(scale)
    factors = (scale * unit)[active_features]
    active_covariances = matrix[:, active_features] * factors
    values, active_vectors = spectrum = compute_spectrum(active_covariances[active_features] * factors[:, None], n_axes)
    vectors = np.zeros((len(mean), active_vectors.shape[1]))
    vectors[active_features] = active_vectors
    axis_covariances = active_covariances @ active_vectors / np.sqrt(spectrum.kept_values)
    correlations = AxisCorrelations.from_covariances(mean, unit_deviation, unit, axis_covariances)
    return _Solution(Spectrum(values, vectors), scale, correlations, missing_count)


def _solve_by_gram_matrix(
    table: Table, numeric_count: int, offsets: Array, scaling: Scaling, n_axes: int | None
) -> _Solution:
    row_count = table.rows.count
    check_memory(24 * row_count * (numeric_count + offsets[-1]), f"The features of {row_count:,} rows", _MEMORY_HINT)
    values = DesignBlock.from_columns(table.columns, offsets, slice(0, row_count)).to_dense()
    weights = get_row_weights(table) / get_row_weights(table).sum()
    centered, mean, unit, missing_count = _center_values(values, weights, table)
    centered *= np.sqrt(weights)[:, None]
    variance = np.einsum("ij,ij->j", centered, centered)
    unit_deviation = np.sqrt(variance * find_varying_features(variance, mean, unit, numeric_count))
    scale = _compute_scales(scaling, mean, unit_deviation * unit)
    scaled = centered * (scale * unit)

    spectrum = compute_operator_spectrum(
        lambda block: scaled @ (scaled.T @ block), lambda: scaled @ scaled.T, row_count, n_axes
    )
    axis_covariances = (spectrum.vectors.T @ centered).T
    vectors = axis_covariances * (scale * unit)[:, None] / np.sqrt(spectrum.kept_values)
    correlations = AxisCorrelations.from_covariances(mean, unit_deviation, unit, axis_covariances)
    return _Solution(Spectrum(spectrum.values, vectors), scale, correlations, missing_count)


def _solve_sparse(table: Table, scaling: Scaling, n_axes: int | None) -> _Solution:
    matrix, shares = extract_sparse_matrix(table), get_row_weights(table) / get_row_weights(table).sum()
    mean, deviation = compute_sparse_moments(matrix, shares)
    scale = _compute_scales(scaling, mean, deviation)
    spectrum = compute_sparse_spectrum(matrix, shares, mean, scale, n_axes)
    scaled_vectors = spectrum.vectors * scale[:, None]
    scores = (matrix @ scaled_vectors - mean @ scaled_vectors) * shares[:, None] / np.sqrt(spectrum.kept_values)
    axis_covariances = matrix.T @ scores - np.outer(mean, scores.sum(axis=0))
    correlations = AxisCorrelations.from_covariances(mean, deviation, np.ones(len(mean)), axis_covariances)
    return _Solution(spectrum, scale, correlations, 0)


def _center_values(values: Array, weights: Array, table: Table) -> tuple[Array, Array, Array, int]:
    """Return the deviations divided by `unit` (0 where missing), the means, `unit`, and the missing count."""
    max_magnitudes = np.maximum(np.fmax.reduce(values, axis=0), -np.fmin.reduce(values, axis=0))
    if (max_magnitudes > MAX_MAGNITUDE).any():
        check_numeric_range(table)
    unit = np.ldexp(1.0, np.frexp(max_magnitudes)[1])
    is_missing = np.isnan(values)
    missing_count = int(np.count_nonzero(is_missing))
    origin = Moments.from_matrix(values, weights).mean if missing_count else values[weights.argmax()]
    centered = values - origin
    if missing_count:
        centered[is_missing] = 0
    shift = weights @ centered
    centered -= shift
    centered /= unit
    return centered, origin + shift, unit, missing_count
