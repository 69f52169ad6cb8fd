"""`ColumnStatistics`: the statistics of each numeric column that scaling is fitted on."""

import math
from typing import NamedTuple

import numpy as np

from klados.data.moments import Moments
from klados.data.numeric_matrix import split_into_chunks
from klados.runtime.arrays import Array, as_contiguous, unsigned
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Job
from klados.runtime.simd import Lanes, load, maximum, minimum, store, where

_CHUNK_ROW_MULTIPLE = 64  # chunk boundaries determine the rounding of the moments, so changing this changes results
_LANES = 8
_ROW_BLOCK_SIZE = 16  # the rows for which the sums stay in registers
_MAX_EXPONENT = 1023


class ColumnStatistics(NamedTuple):
    """The moments of each numeric column, and its smallest nonzero magnitude."""

    moments: Moments
    min_magnitude: Array

    @classmethod
    def from_matrix(cls, values: Array, weights: Array | None) -> ColumnStatistics:
        if not values.size:
            return cls.from_columns([])
        chunks = split_into_chunks(len(values), values.shape[1], _CHUNK_ROW_MULTIPLE)
        parts = Job("Encoding columns", len(values) * (values.shape[1] + _LANES)).map(
            lambda rows: _compute_statistics(values[rows], None if weights is None else weights[rows]), chunks
        )
        return parts[0] if len(parts) == 1 else cls.from_partitions(parts)

    @classmethod
    def from_partitions(cls, partitions: list[ColumnStatistics]) -> ColumnStatistics:
        """Combine the statistics of disjoint sets of rows."""
        moments, min_magnitudes = zip(*partitions)
        return cls(Moments.from_partitions(moments), np.min(min_magnitudes, axis=0))

    @classmethod
    def from_columns(cls, columns: list[ColumnStatistics]) -> ColumnStatistics:
        """Concatenate the statistics of separate columns."""
        fields = np.hstack([np.empty((5, 0)), *([*column.moments, column.min_magnitude] for column in columns)])
        return cls(Moments(*fields[:4]), fields[4])


class _Cells(NamedTuple):
    """A flattened matrix with its row weights. `tail` is a padded copy of its last vector, for loads past the end."""

    values: Array
    tail: Array
    weights: Array
    column_count: int

    @classmethod
    def from_matrix(cls, values: Array, weights: Array | None) -> _Cells:
        cells, row_weights = as_contiguous(values).ravel(), np.ones(len(values)) if weights is None else weights
        tail = np.concatenate([cells[-_LANES:], np.zeros(_LANES)])
        return cls(cells, tail, as_contiguous(row_weights), values.shape[1])


def _compute_statistics(values: Array, weights: Array | None) -> ColumnStatistics:
    column_count = values.shape[1]
    *moments, min_magnitude, scales = fields = np.zeros((6, column_count + _LANES))
    min_magnitude.fill(np.inf)
    _fill_statistics(_Cells.from_matrix(values, weights), ColumnStatistics(Moments(*moments), min_magnitude), scales)
    return ColumnStatistics(Moments(*fields[:4, :column_count]), min_magnitude[:column_count])


@lean_kernel
def _fill_statistics(cells: _Cells, statistics: ColumnStatistics, scales: Array) -> None:
    """Fill `statistics` as `Moments.from_matrix` would, but with no temporary matrix. `scales` is a buffer of zeros.

    Each lane is a column. The arrays by column are padded to whole vectors, and the padding receives arbitrary values.
    """
    total_weights, origins, offsets, deviations = statistics.moments
    row_count, column_count = len(cells.weights), cells.column_count
    max_weight = 0.0
    for row in range(row_count):
        max_weight = maximum(max_weight, cells.weights[row])
    for column in range(column_count):
        origins[column] = _select_origin(cells, column, max_weight)
    for start in range(0, row_count, _ROW_BLOCK_SIZE):
        for column in range(0, column_count, _LANES):
            _update_extremes(cells, start, column, statistics, scales)
    for column in range(column_count):  # multiplication by a power of two is exact, and keeps the squares in range
        scales[column] = math.ldexp(1.0, min(1 - math.frexp(scales[column])[1], _MAX_EXPONENT))
    for start in range(0, row_count, _ROW_BLOCK_SIZE):
        for column in range(0, column_count, _LANES):
            _add_offsets(cells, start, column, statistics.moments, scales)
    for column in range(column_count):
        offsets[column] /= total_weights[column] if total_weights[column] > 0 else 1.0
    for start in range(0, row_count, _ROW_BLOCK_SIZE):
        for column in range(0, column_count, _LANES):
            _add_squares(cells, start, column, statistics.moments, scales)
    for column in range(column_count):
        variance = deviations[column] / total_weights[column] if total_weights[column] > 0 else 0.0
        deviations[column] = math.sqrt(variance) / scales[column]
        offsets[column] /= scales[column]


@inline
def _load_cells(cells: _Cells, row: int, column: int) -> Lanes:
    index, tail_start = row * cells.column_count + column, max(len(cells.values) - _LANES, 0)
    return load(cells.values, index, _LANES) if index < tail_start else load(cells.tail, index - tail_start, _LANES)


@inline
def _update_extremes(cells: _Cells, start: int, column: int, statistics: ColumnStatistics, ranges: Array) -> None:
    """Update the minimum nonzero magnitudes, and in `ranges` the maximum distances from the origins."""
    origins = load(statistics.moments.origin, column, _LANES)
    min_magnitudes, max_distances = load(statistics.min_magnitude, column, _LANES), load(ranges, column, _LANES)
    for row in range(start, min(start + _ROW_BLOCK_SIZE, len(cells.weights))):
        values = _load_cells(cells, row, column)
        min_magnitudes = minimum(min_magnitudes, where(values == 0, np.inf, abs(values)))
        if cells.weights[unsigned(row)] > 0:
            max_distances = maximum(max_distances, abs(values - origins))
    store(statistics.min_magnitude, column, min_magnitudes)
    store(ranges, column, max_distances)


@inline
def _add_offsets(cells: _Cells, start: int, column: int, moments: Moments, scales: Array) -> None:
    origins, scale = load(moments.origin, column, _LANES), load(scales, column, _LANES)
    total_weights, totals = load(moments.weight, column, _LANES), load(moments.offset, column, _LANES)
    for row in range(start, min(start + _ROW_BLOCK_SIZE, len(cells.weights))):
        weight = cells.weights[unsigned(row)]
        if weight > 0:
            offsets = (_load_cells(cells, row, column) - origins) * scale
            total_weights = total_weights + where(offsets == offsets, weight, 0.0)
            totals = totals + where(offsets == offsets, offsets * weight, 0.0)
    store(moments.weight, column, total_weights)
    store(moments.offset, column, totals)


@inline
def _add_squares(cells: _Cells, start: int, column: int, moments: Moments, scales: Array) -> None:
    origins, scale = load(moments.origin, column, _LANES), load(scales, column, _LANES)
    mean_offsets, totals = load(moments.offset, column, _LANES), load(moments.deviation, column, _LANES)
    for row in range(start, min(start + _ROW_BLOCK_SIZE, len(cells.weights))):
        weight = cells.weights[unsigned(row)]
        if weight > 0:
            offsets = (_load_cells(cells, row, column) - origins) * scale - mean_offsets
            totals = totals + where(offsets == offsets, offsets * offsets * weight, 0.0)
    store(moments.deviation, column, totals)


@inline
def _select_origin(cells: _Cells, column: int, max_weight: float) -> float:
    """Return the first non-missing value of the largest weight in `column`, or 0 if none has positive weight."""
    origin = origin_weight = 0.0
    for row in range(len(cells.weights)):
        value, weight = cells.values[row * cells.column_count + column], cells.weights[row]
        if weight > origin_weight and not math.isnan(value):
            origin, origin_weight = value, weight
            if origin_weight == max_weight:
                break
    return origin
