"""Measure the evidence for a valley, a density minimum, between two clusters.

The rows of both clusters are projected on the line through their centres. Under any unimodal distribution, no interval
of that line has a lower density than the intervals on both sides of it. The test counts the rows in a window between
the centres and in a window at each centre, and takes the binomial deviance of the weaker of the two contrasts. This is
the idea of Hartigan and Hartigan's (1985) dip test, with known modes and a few fixed windows.

The clusters were fitted to the same rows, which creates a spurious valley in high dimensions. Each row is therefore
projected on a leave-one-out line, and the histogram is smoothed in proportion to the standard error of the line.
"""

from typing import NamedTuple

import numpy as np

from klados.data.embedding import Embedding, compute_effective_size, sample_rows
from klados.model_selection.discrete import sum_squared_covariances
from klados.runtime.arrays import Array, take_rows

# Positions are in bins: 0 at one centre and _SPAN at the other. The histogram extends _SPAN bins beyond each centre.
_SPAN = 64
_BIN_COUNT = 3 * _SPAN
_LOG_TRANSFER = np.cos(np.linspace(0, np.pi, _BIN_COUNT // 2 + 1)) - 1  # of the discrete Gaussian of bandwidth 1
_PEAK_RADII = np.array([1, 2, 4, 8, 12, 16, 22])
_CENTRAL_VALLEYS = [(start, _SPAN - start) for start in (2, 4, 8, 12, 16, 22, 26)]
# Between a tight cluster and a wide one, the valley lies nearer the tight one.
_NEAR_VALLEYS = [(4, 32), (8, 24), (8, 44), (16, 32), (22, 34)]
_FAR_VALLEYS = [(_SPAN - end, _SPAN - start) for start, end in _NEAR_VALLEYS]
_VALLEY_STARTS, _VALLEY_ENDS = np.array(_CENTRAL_VALLEYS + _NEAR_VALLEYS + _FAR_VALLEYS).T

_MAX_DENSITY_RATIO = 0.8  # valley density / peak density; without it, any small dip is significant in a large table
BANDWIDTH_PER_STEP = 0.4  # the minimum that removes the valley between two adjacent discrete values
_BANDWIDTH_PER_STANDARD_ERROR = 0.7
_RESIDUAL_SAMPLE_SIZE = 200


class CenteredCluster(NamedTuple):
    """The rows of one cluster, relative to its centre.

    Attributes:
        center: The weighted mean of the rows.
        residuals: Each row minus `center`.
        squared_norms: The squared length of each residual.
        weights: The weight of each row.
        leverage: The weight of each row, over that of the others.
        noise_variance: The variance of the dot product of one residual with the estimation error of `center`.
    """

    center: Array
    residuals: Array
    squared_norms: Array
    weights: Array
    leverage: Array
    noise_variance: float


def build_centered_cluster(embedding: Embedding, rows: Array) -> CenteredCluster:
    """Centre the cluster of `rows`, which must be at least two row indices with positive weight."""
    weights = embedding.weights[rows]
    residuals, total_weight = take_rows(embedding.values, rows), weights.sum()
    center = weights @ residuals / total_weight
    residuals -= center
    sample = sample_rows(residuals, _RESIDUAL_SAMPLE_SIZE)
    # The squared dot products between different rows are all of them, less those of each row with itself.
    cross_squares = sum_squared_covariances(sample) - np.square(np.einsum("ij,ij->i", sample, sample)).sum()
    noise_variance = max(cross_squares, 0) / len(sample) ** 2 / compute_effective_size(weights)
    leverage = weights / np.maximum(total_weight - weights, weights / _SPAN)
    squared_norms = np.einsum("ij,ij->i", residuals, residuals)
    return CenteredCluster(center, residuals, squared_norms, weights, leverage, float(noise_variance))


def compute_valley_deviances(pairs: list[tuple[CenteredCluster, CenteredCluster]], steps: Array) -> Array:
    """Return the maximum valley deviance of each pair. `steps` is `Discreteness.steps`."""
    histograms = _smooth_counts(*map(np.array, zip(*(_compute_histogram(*pair, steps) for pair in pairs))))
    cumulative_counts = np.cumsum(histograms, axis=1) - histograms

    def count_rows(starts: Array, ends: Array) -> Array:
        counts: Array = np.maximum(cumulative_counts[:, _SPAN + ends] - cumulative_counts[:, _SPAN + starts], 0)
        return counts

    valley_counts = count_rows(_VALLEY_STARTS, _VALLEY_ENDS)
    first_deviances = _compute_deviances(count_rows(-_PEAK_RADII, _PEAK_RADII), valley_counts, _VALLEY_STARTS)
    second_deviances = _compute_deviances(
        count_rows(_SPAN - _PEAK_RADII, _SPAN + _PEAK_RADII), valley_counts, _SPAN - _VALLEY_ENDS
    )
    deviances: Array = np.minimum(first_deviances, second_deviances).max(axis=1)
    return deviances


def _compute_histogram(first: CenteredCluster, second: CenteredCluster, steps: Array) -> tuple[Array, float]:
    """Return the row counts along the line between the centres (zeros if the means coincide), and their bandwidth."""
    direction = second.center - first.center
    squared_length = direction @ direction
    if squared_length == 0:
        return np.zeros(_BIN_COUNT), 0.0
    first_positions = _project_leave_one_out(first, direction)
    second_positions = 1 - _project_leave_one_out(second, -direction)
    start = first_positions @ first.weights / first.weights.sum()
    end = second_positions @ second.weights / second.weights.sum()
    if (end - start) * _SPAN < 1:
        return np.zeros(_BIN_COUNT), 0.0
    bins_per_unit = _SPAN / (end - start)
    bins = np.clip(
        _SPAN + (np.concatenate([first_positions, second_positions]) - start) * bins_per_unit, 0, _BIN_COUNT - 1
    )
    weights = np.concatenate([first.weights, second.weights])
    counts = np.bincount(bins.astype(np.intp), weights, _BIN_COUNT) * (compute_effective_size(weights) / weights.sum())
    counts[[0, -1]] = 0  # drop the rows that were clipped to the end bins
    rounding_variance = BANDWIDTH_PER_STEP**2 * np.square(steps * direction).sum()
    error_variance = _BANDWIDTH_PER_STANDARD_ERROR**2 * (first.noise_variance + second.noise_variance)
    return counts, np.sqrt(rounding_variance + error_variance) / squared_length * bins_per_unit


def _project_leave_one_out(cluster: CenteredCluster, direction: Array) -> Array:
    """Return each row's position along `direction`, from 0 to 1, with the centre recomputed without that row."""
    leverage, projections = cluster.leverage, cluster.residuals.dot(direction)  # `@` is slow for one column
    squared_lengths = direction @ direction + 2 * leverage * projections + leverage**2 * cluster.squared_norms
    products = (1 + leverage) * (projections + leverage * cluster.squared_norms)
    positions: Array = np.divide(products, squared_lengths, out=np.zeros(len(leverage)), where=squared_lengths > 0)
    return positions


def _smooth_counts(counts: Array, bandwidths: Array) -> Array:
    """Convolve each row with the discrete Gaussian kernel (Lindeberg, 1990), which is positive at any bandwidth."""
    return np.fft.irfft(np.fft.rfft(counts) * np.exp(bandwidths[:, None] ** 2 * _LOG_TRANSFER))


def _compute_deviances(peak_counts: Array, valley_counts: Array, max_radii: Array) -> Array:
    """Return, by pair and valley window, the maximum deviance against the peak windows at one centre.

    `max_radii` is the distance from that centre to each valley window. Wider peak windows would overlap it.
    """
    peak = np.maximum(peak_counts - 1, 0)[:, None, :]  # subtract one row, since the window was centred on the data
    valley = valley_counts[:, :, None]
    valley_widths = _MAX_DENSITY_RATIO * (_VALLEY_ENDS - _VALLEY_STARTS)[:, None]
    total = peak + valley
    expected = total * valley_widths / (valley_widths + 2 * _PEAK_RADII)
    deviance = 2 * (
        _compute_log_likelihood_ratio(valley, expected) + _compute_log_likelihood_ratio(peak, total - expected)
    )
    is_valley = (valley < expected) & (max_radii[:, None] >= _PEAK_RADII)
    max_deviances: Array = np.where(is_valley, deviance, 0).max(axis=2)
    return max_deviances


def _compute_log_likelihood_ratio(observed: Array, expected: Array) -> Array:
    epsilon = 1e-12  # keeps the logarithm finite for an empty window
    terms: Array = observed * np.log((observed + epsilon) / (expected + epsilon))
    return terms
