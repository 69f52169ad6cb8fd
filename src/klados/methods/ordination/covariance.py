"""The weighted means and covariances of a table's features, from sums that add up over chunks and partitions.

Numbers are summed as deviations from an origin near their mean, so that a large offset loses no precision. The origin
is estimated from a sample. If it proves inaccurate, or imputation needs the exact mean, the sums are recomputed.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from klados.data.encoder import compute_slot_offsets
from klados.data.moments import Moments
from klados.data.numeric_matrix import MAX_MAGNITUDE, check_numeric_range
from klados.data.partitioned.partitions import Partitions
from klados.data.table import Table
from klados.errors import InputError
from klados.methods.ordination.column_pairs import ColumnPairs
from klados.methods.ordination.design import DesignBlock, get_row_weights, split_rows
from klados.runtime.arrays import Array, as_contiguous, select_evenly_spaced, unsigned
from klados.runtime.blas import limit_blas_threads
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import Job, split_into_slices

_ORIGIN_SAMPLE_SIZE = 256
_ROW_BATCH_SIZE = 2048  # keeps a batch's deviations in the CPU cache
_BLAS_TILE_WIDTH = 4  # a product is faster if its columns are padded to a multiple of this
_MAX_TASKS = 16  # each task allocates separate sums, so it must read many cells for each sum
_MIN_CELLS_PER_SUM = 200
_RELATIVE_TOLERANCE = 8 * np.finfo(float).eps


class Covariance(NamedTuple):
    """The moments of features.

    Attributes:
        mean: The mean of each feature. That of an indicator is its level's relative frequency.
        unit: The divisor of each feature in `matrix`, so that no square overflows or underflows.
        matrix: The covariances. A constant feature has a variance of exactly 0.
        missing_count: The number of missing numbers, which are imputed by their column's mean.
    """

    mean: Array
    unit: Array
    matrix: Array
    missing_count: int


class _Sums(NamedTuple):
    """Weighted sums over some rows. The numbers are deviations, followed by a constant 1."""

    numbers: Array  # number by number
    mixed: Array  # slot by number
    burt: Array  # slot by slot: Burt's (1950) table
    missing_weight: Array  # by numeric column
    missing_count: Array  # one element

    @classmethod
    def create_zeros(cls, numeric_count: int, slot_count: int) -> _Sums:
        width = numeric_count + 1
        shapes = (width, width), (slot_count, width), (slot_count, slot_count), (numeric_count,), (1,)
        return cls(*(np.zeros(shape) for shape in shapes))

    def add(self, other: _Sums) -> _Sums:
        return _Sums(*map(np.add, self, other))


def compute_covariance(tables: Partitions[Table]) -> Covariance:
    """Return the moments of the features of tables with the same columns and codes."""
    estimate = Moments.from_partitions(tables.collect(_estimate_moments))
    origin = estimate.mean
    unit = np.ldexp(1.0, np.frexp(np.maximum(estimate.deviation, _RELATIVE_TOLERANCE * abs(origin)))[1])
    sums = reduce(_Sums.add, tables.collect(_compute_sums, origin, unit))
    total_weight = sums.numbers[-1, -1]
    if not total_weight > 0:
        raise InputError("Every row has weight 0. Give at least one a positive weight.")
    shift = sums.numbers[-1, :-1] / np.maximum(total_weight - sums.missing_weight, _RELATIVE_TOLERANCE * total_weight)
    is_origin_inaccurate = shift * shift > 0.99 * sums.numbers.diagonal()[:-1] / total_weight
    if sums.missing_count[0] or is_origin_inaccurate.any():
        origin = origin + shift * unit
        sums = reduce(_Sums.add, tables.collect(_compute_sums, origin, unit))

    numeric_count = len(origin)
    counts, mixed = sums.mixed[:, -1], sums.mixed[:, :-1]
    means = np.append(sums.numbers[-1, :-1], counts) / total_weight
    matrix = np.block([[sums.numbers[:-1, :-1], mixed.T], [mixed, sums.burt]]) / total_weight - np.outer(means, means)
    means[:numeric_count] = origin + means[:numeric_count] * unit
    units = np.append(unit, np.ones(len(counts)))
    np.fill_diagonal(
        matrix, np.where(find_varying_features(matrix.diagonal(), means, units, numeric_count), matrix.diagonal(), 0)
    )
    return Covariance(means, units, matrix, int(sums.missing_count[0]))


def find_varying_features(variance: Array, mean: Array, unit: Array, numeric_count: int) -> Array:
    """Return a mask of the features whose variance exceeds rounding error. The first `numeric_count` are numbers."""
    number_varies = np.sqrt(np.maximum(variance, 0)) > _RELATIVE_TOLERANCE * abs(mean / unit)
    indicator_varies = (mean > 0) & (mean < 1 - 1e-12)
    return np.append(number_varies[:numeric_count], indicator_varies[numeric_count:])


def _estimate_moments(table: Table) -> Moments:
    rows = select_evenly_spaced(table.rows.count, _ORIGIN_SAMPLE_SIZE)
    numeric = table.columns.select_numeric()
    numbers = numeric.take(rows).to_float64_matrix() if len(numeric) else np.empty((len(rows), 0))
    if (abs(numbers) > MAX_MAGNITUDE).any():
        check_numeric_range(table)
    return Moments.from_matrix(numbers, None if table.weights is None else table.weights[rows])


def _compute_sums(table: Table, origin: Array, unit: Array) -> _Sums:
    offsets = compute_slot_offsets(table.columns.levels)
    weights, chunks = get_row_weights(table), split_rows(table)
    inverse_unit, pairs = 1 / unit, ColumnPairs.from_offsets(offsets, table.rows.count)
    width = len(origin) + 1
    slot_count = (offsets if pairs is None else pairs.offsets)[-1]

    def sum_chunks(chunk_range: slice) -> _Sums:
        sums = _Sums.create_zeros(len(origin), slot_count)
        scratch = np.zeros((min(_ROW_BATCH_SIZE, table.rows.count), width + -width % _BLAS_TILE_WIDTH))
        for chunk in chunks[chunk_range]:
            block = DesignBlock.from_columns(table.columns, offsets, chunk)
            chunk_weights = as_contiguous(weights[chunk])
            block = block if pairs is None else pairs.merge_codes(block)
            for rows in split_into_slices(len(chunk_weights), _ROW_BATCH_SIZE):
                deviations = scratch[: rows.stop - rows.start]
                _write_deviations(block.numbers[rows], chunk_weights[rows], origin, inverse_unit, deviations, sums)
                sums.numbers[:] += (deviations.T @ deviations)[:width, :width]
                _add_by_slot(block, rows.start, deviations, sums.mixed)
            _add_pairs(block, chunk_weights, sums.burt)
            job.raise_if_stopped(None)
        return sums

    job = Job("Summing products", table.rows.count * len(table.names) * (1 + len(offsets) // 2))
    task_count = max(2, min(_MAX_TASKS, job.size // (_MIN_CELLS_PER_SUM * (len(origin) + slot_count) ** 2)))
    with limit_blas_threads(job.size), np.errstate(over="ignore", invalid="ignore"):
        total = reduce(
            _Sums.add, job.map(sum_chunks, split_into_slices(len(chunks), -(-len(chunks) // int(task_count))))
        )
        total = total._replace(burt=total.burt + total.burt.T + np.diag(total.mixed[:, -1]))
        if pairs is not None:
            total = total._replace(
                mixed=pairs.membership.T @ total.mixed, burt=pairs.membership.T @ total.burt @ pairs.membership
            )
    if not np.isfinite(total.numbers).all():
        check_numeric_range(table)
        raise InputError("A column spans too many orders of magnitude. Rescale it, or mark its outliers as missing.")
    return total


@lean_kernel
def _write_deviations(
    numbers: Array, weights: Array, origin: Array, inverse_unit: Array, out: Array, sums: _Sums
) -> None:
    """Write each row's deviations and a 1, times the square root of its weight. A missing number has deviation 0."""
    width = len(origin)
    for row in range(len(weights)):
        sqrt_weight = np.sqrt(weights[row])
        missing_count = 0
        for column in range(width):
            deviation = (numbers[row, column] - origin[column]) * inverse_unit[column]
            missing_count += deviation != deviation
            out[row, column] = deviation * sqrt_weight if deviation == deviation else 0.0
        out[row, width] = sqrt_weight
        if missing_count:
            sums.missing_count[0] += missing_count
            for column in range(width):
                sums.missing_weight[column] += weights[row] if np.isnan(numbers[row, column]) else 0.0


@lean_kernel
def _add_by_slot(block: DesignBlock, start: int, deviations: Array, mixed: Array) -> None:
    """Add each row's weighted deviations, and its weight, to each of its slots."""
    width = mixed.shape[1]
    for categorical_index in range(len(block.codes)):
        codes, offset = block.codes[categorical_index, start:], block.offsets[categorical_index]
        for row in range(len(deviations)):
            slot, sqrt_weight = unsigned(offset + codes[row]), deviations[row, width - 1]
            for column in range(width):
                mixed[slot, column] += deviations[row, column] * sqrt_weight


@lean_kernel
def _add_pairs(block: DesignBlock, weights: Array, burt: Array) -> None:
    """Add each row's weight to every pair of its slots, above the diagonal. One cross-tabulation stays in cache."""
    codes, offsets = block.codes, block.offsets
    for a in range(len(codes)):
        for b in range(a + 1, len(codes)):
            offset_a, offset_b = unsigned(offsets[a]), unsigned(offsets[b])
            for row in range(len(weights)):
                burt[offset_a + codes[a, row], offset_b + codes[b, row]] += weights[row]
