"""Correlations between rows with missing values: each pair is compared over the columns that both have.

For Spearman's, the ranks are recomputed among those columns, as R's `cor(use="pairwise.complete.obs")` does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from klados.distance.kernels.formulas import Totals
from klados.distance.spaces.base import FormulaSpace, Space
from klados.runtime.arrays import Array, as_contiguous, as_readonly
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.simd import Lanes, maximum, minimum, sqrt, where

_NEGLIGIBLE_WEIGHT = 1e-300
_UNDEFINED_MESSAGE = "have no correlation: one is constant in the columns that both have, if any. Drop one of them."


class Pearson(NamedTuple):
    """The formula for 1 minus the correlation over the shared columns, which is NaN if either row is constant there.

    Each row is shifted by its first shared value, which limits cancellation and makes a constant row's sums exactly 0.
    """

    weights: Array

    def start_totals(self, zero: Lanes) -> Totals:
        return zero, zero, zero, zero, zero, zero, zero, zero

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        first_x, first_y, total_weight, sum_x, sum_y, sum_xx, sum_yy, sum_xy = totals
        first_x, first_y = where(total_weight > 0, first_x, x), where(total_weight > 0, first_y, y)
        is_present_in_both = x - y == x - y
        u, v = where(is_present_in_both, x - first_x, 0.0), where(is_present_in_both, y - first_y, 0.0)
        weight = self.weights[column]
        total_weight = where(is_present_in_both, total_weight + weight, total_weight)
        sum_x, sum_y = sum_x + u * weight, sum_y + v * weight
        sum_xx, sum_yy, sum_xy = sum_xx + u * u * weight, sum_yy + v * v * weight, sum_xy + u * v * weight
        return first_x, first_y, total_weight, sum_x, sum_y, sum_xx, sum_yy, sum_xy

    def finish_distance(self, totals: Totals) -> Lanes:
        _, _, total_weight, sum_x, sum_y, sum_xx, sum_yy, sum_xy = totals
        variance_product = (total_weight * sum_xx - sum_x * sum_x) * (total_weight * sum_yy - sum_y * sum_y)
        dissimilarity = 1.0 - (total_weight * sum_xy - sum_x * sum_y) / sqrt(variance_product)
        return where(variance_product > 0, minimum(maximum(dissimilarity, 0.0), 2.0), np.nan)


class UnshiftedPearson(Pearson):
    """`Pearson` without the shift, so that each total is a sum over the columns. The rows must be centred."""

    def start_totals(self, zero: Lanes) -> Totals:
        return zero, zero, zero + _NEGLIGIBLE_WEIGHT, zero, zero, zero, zero, zero  # as if a column of zeros came first


class Spearman(NamedTuple):
    """A marker that selects `SpearmanSpace`. It is not a `Formula`, since ranking needs all columns at once."""

    weights: Array


def standardize_rows(values: Array, weights: Array) -> Array:
    """Return each row centred and scaled to unit norm, over its non-missing values."""
    present_weights = weights * ~np.isnan(values)
    centered = values - np.fmin.reduce(values, axis=1, keepdims=True)
    centered /= np.fmax.reduce(centered, axis=1, keepdims=True)  # so that no square overflows
    total_weights = present_weights.sum(axis=1, keepdims=True)
    centered -= np.nansum(present_weights * centered, axis=1, keepdims=True) / total_weights
    standardized: Array = centered / np.sqrt(np.nansum(present_weights * centered**2, axis=1, keepdims=True))
    return standardized


def compute_midranks(values: Array, weights: Array) -> Array:
    """Return each value's rank in its row, with ties at their mean rank. A column of weight w counts as w columns."""
    dense_ranks, is_present = _compute_dense_ranks(values), ~np.isnan(values)
    flat_indices = dense_ranks + np.arange(len(values))[:, None] * len(weights)
    tie_weights = np.bincount(flat_indices.ravel(), (weights * is_present).ravel(), values.size).reshape(values.shape)
    return np.where(is_present, (np.cumsum(tie_weights, axis=1) - tie_weights / 2).ravel()[flat_indices], np.nan)


def _compute_dense_ranks(values: Array) -> Array:
    """Return each value's index among the sorted distinct values of its row."""
    order = np.argsort(values, axis=1)
    sorted_values = np.take_along_axis(values, order, axis=1)
    dense_ranks = np.empty(values.shape, np.int64)
    np.put_along_axis(
        dense_ranks, order, np.cumsum(np.diff(sorted_values, prepend=sorted_values[:, :1]) > 0, axis=1), axis=1
    )
    return dense_ranks


@dataclass(frozen=True, eq=False)
class PearsonSpace(FormulaSpace):
    """A space under `Pearson`."""

    def _describe_invalid_distance(self, distance: float) -> str:
        return _UNDEFINED_MESSAGE


@dataclass(frozen=True, eq=False)
class SpearmanSpace(Space):
    """A space of rows with NaN for missing values, whose dissimilarity is 1 minus the correlation of their ranks."""

    formula: Spearman

    @property
    def operations_per_pair(self) -> int:
        return int(self.points.shape[1])

    @cached_property
    def _dense_ranks(self) -> Array:
        return _rank_present_values(self.points)

    def _fill_distances(self, queries: Array, origins: Array, starts: Array, stop: int, out: Array) -> bool:
        layout = as_readonly(origins), as_readonly(starts), stop
        midrank_buffer = np.empty((2, self.points.shape[1] + 1))
        _correlate_ranks(
            self.formula.weights, _rank_present_values(queries), self._dense_ranks, *layout, out, midrank_buffer
        )
        return True

    def _describe_invalid_distance(self, distance: float) -> str:
        return _UNDEFINED_MESSAGE


def _rank_present_values(points: Array) -> Array:
    """Return dense ranks that start at 1, with 0 for a missing value."""
    return as_contiguous(np.where(np.isnan(points), 0, _compute_dense_ranks(points) + 1), np.uint32)


@lean_kernel
def _correlate_ranks(
    weights: Array,
    queries: Array,
    points: Array,
    origins: Array,
    starts: Array,
    stop: int,
    out: Array,
    midrank_buffer: Array,
) -> None:
    x_midranks, y_midranks = midrank_buffer[0], midrank_buffer[1]
    for query in range(len(queries)):
        for point in range(starts[query], stop):
            x, y = queries[query], points[point]
            _center_ranks(x, y, weights, x_midranks, y_midranks)
            sum_xx = sum_yy = sum_xy = 0.0
            for column in range(len(weights)):
                u, v = x_midranks[x[column]], y_midranks[y[column]]
                weight = weights[column] * (min(x[column], y[column]) > 0)
                sum_xx, sum_yy, sum_xy = sum_xx + u * u * weight, sum_yy + v * v * weight, sum_xy + u * v * weight
            out[origins[query] + point] = np.nan
            if sum_xx * sum_yy > 0:
                out[origins[query] + point] = min(max(1 - sum_xy / np.sqrt(sum_xx * sum_yy), 0.0), 2.0)


@inline
def _center_ranks(x: Array, y: Array, weights: Array, x_midranks: Array, y_midranks: Array) -> None:
    """For each dense rank in `x` and `y`, store its midrank among the shared columns minus the mean rank."""
    for dense_rank in range(len(x_midranks)):
        x_midranks[dense_rank] = y_midranks[dense_rank] = 0
    total_weight = 0.0
    for column in range(len(weights)):
        weight = weights[column] * (min(x[column], y[column]) > 0)
        x_midranks[x[column]] += weight
        y_midranks[y[column]] += weight
        total_weight += weight
    below_x = below_y = -total_weight / 2
    for dense_rank in range(len(x_midranks)):
        below_x, x_midranks[dense_rank] = below_x + x_midranks[dense_rank], below_x + x_midranks[dense_rank] / 2
        below_y, y_midranks[dense_rank] = below_y + y_midranks[dense_rank], below_y + y_midranks[dense_rank] / 2
