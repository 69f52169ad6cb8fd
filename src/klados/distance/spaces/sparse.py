"""The space of sparse rows, under any formula to which a column of two zeros contributes nothing.

A single pair is computed by merging the sorted column indices of both rows. A block is computed through an inverted
index, which visits only the columns that two rows share. For a formula that is a sum S over the columns,

    S(x, y) = S(x, 0) + S(y, 0) − a correction for each shared column.

Where that subtraction suffers cancellation, the pair is recomputed by merging.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from klados.data.adapters.sparse import Sparse
from klados.distance.kernels.formulas import (
    Chebyshev,
    Formula,
    Minkowski,
    add_column,
    finish_distance,
    get_difference_sum,
    rebuild_totals,
    start_totals,
)
from klados.distance.spaces.base import Space, TileSource
from klados.runtime.arrays import Array, as_contiguous, as_readonly, unsigned
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.simd import Lanes, broadcast_scalar, extract_lane, load

_CANCELLATION_THRESHOLD = 1 / 1024  # below this fraction of S(x, 0) + S(y, 0), S(x, y) is too imprecise
_TILE_BLOCK_SIZE = 1536  # points, enough to amortize building their inverted index
_OPERATIONS_PER_PAIR = 16


class CompressedMatrix(NamedTuple):
    """A CSR or CSC matrix for a kernel. Row (or column) i has the entries from `starts[i]` up to `starts[i + 1]`."""

    starts: Array
    indices: Array  # ascending within each row (or column)
    values: Array  # followed by one 0, which is read for an entry that is not stored

    @classmethod
    def from_sparse(cls, matrix: Sparse) -> CompressedMatrix:
        values = np.append(matrix.data, np.zeros(1, matrix.dtype))
        return cls(as_contiguous(matrix.indptr, np.int64), as_contiguous(matrix.indices, np.int32), as_readonly(values))


class SparseRows(NamedTuple):
    """The `PairRows` of a sparse space."""

    formula: Formula
    rows: CompressedMatrix

    def compute_distance(self, a: int, b: int) -> float:
        return _merge_rows(self.formula, self.rows, a, self.rows, b)


class _ZeroRowSums(NamedTuple):
    """S(x, 0) for each row x, and the term that each stored entry contributes to it."""

    by_entry: Array
    by_row: Array


@dataclass(frozen=True, eq=False)
class SparseSpace(Space):
    """A space whose points are the rows of a sparse matrix."""

    points: Sparse
    formula: Formula

    @property
    def operations_per_pair(self) -> int:
        return _OPERATIONS_PER_PAIR

    @property
    def has_pair_rows(self) -> bool:
        return True

    @property
    def has_slow_single_pairs(self) -> bool:
        return True

    def get_pair_rows(self) -> SparseRows:
        return SparseRows(self.formula, self._rows)

    @cached_property
    def _rows(self) -> CompressedMatrix:
        return CompressedMatrix.from_sparse(self.points)

    @cached_property
    def _inverted_index(self) -> tuple[CompressedMatrix, _ZeroRowSums]:
        """The points in CSC form, and their sums, with `by_entry` in the same order."""
        columns = CompressedMatrix.from_sparse(self.points.tocsc())
        sums = _ZeroRowSums(np.empty(len(columns.indices)), np.zeros(len(self)))
        _sum_columns(self.formula, columns, sums)
        return columns, sums

    def _fill_distances(self, queries: Sparse, origins: Array, starts: Array, stop: int, out: Array) -> bool:
        query_rows = CompressedMatrix.from_sparse(queries)
        arguments = self.formula, query_rows, self._rows, as_readonly(origins), as_readonly(starts), stop, out
        if isinstance(self.formula, Chebyshev | Minkowski):
            return _fill_by_merging(*arguments)
        return _fill_by_index(*arguments, *self._inverted_index)

    def prepare_tiles(self, order: Array) -> TileSource:
        def compute_tile(rows: slice, columns: slice) -> Array:
            return self.take(order[columns]).compute_block(self.take(order[rows]), slice(0, rows.stop - rows.start))

        return TileSource(compute_tile, _TILE_BLOCK_SIZE)


@inline
def _load_value(matrix: CompressedMatrix, entry: int, is_stored: bool) -> Lanes:
    return load(matrix.values, entry if is_stored else len(matrix.indices), 1)


@inline
def _compute_term(formula: Formula, x: Lanes, y: Lanes, column: int) -> float:
    """Return the contribution of one column, with values `x` and `y`, to the sum S."""
    totals = add_column(formula, start_totals(formula, broadcast_scalar(0.0, 1)), x, y, column)
    return extract_lane(get_difference_sum(formula, totals), 0)


@inline
def _merge_rows(formula: Formula, x_rows: CompressedMatrix, a: int, y_rows: CompressedMatrix, b: int) -> float:
    """Return the dissimilarity of `x_rows[a]` and `y_rows[b]`, over the columns in which either has an entry."""
    i, j, end_sentinel = x_rows.starts[a], y_rows.starts[b], 1 << 31
    totals = start_totals(formula, broadcast_scalar(0.0, 1))
    while i < x_rows.starts[a + 1] or j < y_rows.starts[b + 1]:
        x_column = x_rows.indices[unsigned(i)] if i < x_rows.starts[a + 1] else end_sentinel
        y_column = y_rows.indices[unsigned(j)] if j < y_rows.starts[b + 1] else end_sentinel
        column = unsigned(min(x_column, y_column))
        x, y = _load_value(x_rows, i, x_column <= y_column), _load_value(y_rows, j, y_column <= x_column)
        totals = add_column(formula, totals, x, y, column)
        i += x_column <= y_column
        j += y_column <= x_column
    return extract_lane(finish_distance(formula, totals), 0)


@lean_kernel
def _sum_columns(formula: Formula, columns: CompressedMatrix, sums: _ZeroRowSums) -> None:
    for column in range(len(columns.starts) - 1):
        for entry in range(columns.starts[column], columns.starts[column + 1]):
            x, zero = _load_value(columns, entry, True), _load_value(columns, 0, False)
            sums.by_entry[entry] = _compute_term(formula, x, zero, column)
            sums.by_row[columns.indices[entry]] += sums.by_entry[entry]


@lean_kernel
def _fill_by_merging(
    formula: Formula,
    queries: CompressedMatrix,
    rows: CompressedMatrix,
    origins: Array,
    starts: Array,
    stop: int,
    out: Array,
) -> bool:
    has_invalid = False
    for query in range(len(origins)):
        for row in range(starts[query], stop):
            out[origins[query] + row] = _merge_rows(formula, queries, query, rows, row)
            has_invalid |= not out[origins[query] + row] < np.inf
    return has_invalid


@lean_kernel
def _fill_by_index(
    formula: Formula,
    queries: CompressedMatrix,
    rows: CompressedMatrix,
    origins: Array,
    starts: Array,
    stop: int,
    out: Array,
    columns: CompressedMatrix,
    sums: _ZeroRowSums,
) -> bool:
    """Fill `out` through the inverted index `columns`. Each entry holds its corrections, then its distance."""
    has_invalid = False
    for query in range(len(origins)):
        start = starts[query]
        corrections = out[origins[query] + start : origins[query] + stop]
        for index in range(len(corrections)):
            corrections[index] = 0.0
        query_sum = 0.0
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            x, column = _load_value(queries, entry, True), unsigned(queries.indices[entry])
            query_term = _compute_term(formula, x, _load_value(queries, 0, False), column)
            query_sum += query_term
            for shared_entry in range(unsigned(columns.starts[column]), unsigned(columns.starts[column + unsigned(1)])):
                if start <= columns.indices[shared_entry] < stop:
                    pair_term = _compute_term(formula, x, load(columns.values, shared_entry, 1), column)
                    correction = (query_term + sums.by_entry[shared_entry]) - pair_term
                    corrections[unsigned(columns.indices[shared_entry] - start)] += correction
        row_sums = sums.by_row[start:stop]
        for index in range(len(corrections)):
            difference_sum = (query_sum + row_sums[index]) - corrections[index]
            if difference_sum > _CANCELLATION_THRESHOLD * (query_sum + row_sums[index]):
                totals = rebuild_totals(
                    formula,
                    broadcast_scalar(difference_sum, 1),
                    broadcast_scalar(query_sum, 1),
                    broadcast_scalar(row_sums[index], 1),
                )
                corrections[index] = extract_lane(finish_distance(formula, totals), 0)
            else:
                corrections[index] = _merge_rows(formula, queries, query, rows, start + index)
            has_invalid |= not corrections[index] < np.inf
    return has_invalid
