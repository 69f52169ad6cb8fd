"""Find the distinct rows of a table, so that each is clustered once with the total weight of its duplicates.

Rows are sorted by a hash, and those with equal hashes are then compared, so the result is exact. Sorting the distinct
rows by value gives an order in which tie-breaking is independent of the table's row order. That sort starts with a
prefix of each row, and reads whole rows only where prefixes tie. NaN equals NaN and sorts last, and −0 equals 0.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from klados.data.adapters.sparse import Sparse, is_sparse
from klados.data.columns import Columns
from klados.data.table import Table
from klados.runtime.arrays import Array, select_evenly_spaced, take_rows
from klados.runtime.jobs import reuse_workers
from klados.runtime.reductions import map_row_chunks
from klados.runtime.sorting import (
    argsort_byte_rows,
    argsort_float_prefixes,
    argsort_words,
    convert_to_words,
    sort_floats,
)

_MULTIPLIER = 0x9E3779B97F4A7C15  # odd, and near 2⁶⁴ over the golden ratio, which scatters the high bits well
_WORD_BITS = 64
_MAX_SORTED_ROWS, _MAX_SORTED_CELLS = 250_000, 1 << 24  # distinct ones; above either, sorting would slow the fit
_MAX_COMPACTED_FRACTION = 0.8  # with a larger fraction of distinct rows, copying them is not worth the time
_LEADING_COLUMN_COUNT = 3
_MAX_PREFIX_FLOATS, _MIN_TIE_COUNT = 8, 1000  # with fewer ties, one sort of whole rows is faster than another column
_SAMPLE_SIZE, _MIN_DISTINCT_FRACTION = 100, 0.9  # of a sample of measurements
_SAMPLE_ROWS_PER_ROOT = 8  # times the square root of the row count, as in the birthday problem
_PASS_COUNT = 8  # the approximate number of NumPy operations on each cell that is hashed or compared


class DistinctRows(NamedTuple):
    """The distinct rows of a table.

    Attributes:
        rows: The first row of each set of equal rows.
        inverse: For each row of the table, the index of its set in `rows`.
    """

    rows: Array
    inverse: Array

    @classmethod
    def from_originals(cls, rows: Array, originals: Array) -> DistinctRows:
        """Number the sets in the order of `rows`, given the first row of each row's set."""
        rank = np.empty(len(originals), np.int64)
        rank[rows] = np.arange(len(rows))
        return cls(rows, rank if len(rows) == len(originals) else rank.take(originals))

    def sum_weights(self, weights: Array | None) -> Array:
        """Return the total weight of each set."""
        return np.bincount(self.inverse, weights, len(self.rows)).astype(np.float64, copy=False)


class DeduplicatedRows(NamedTuple):
    """The weighted points that represent the rows of a matrix.

    Attributes:
        rows: The row index of each point.
        weights: The weight of each point, or None if all are 1.
        duplicate_pairs: Pairs of indices of equal rows, which link the rows of each point in a chain.
    """

    rows: Array
    weights: Array | None
    duplicate_pairs: Array


def deduplicate_matrix(values: Array, weights: Array | None, merge_duplicates: bool) -> DeduplicatedRows:
    """Return the rows as points, sorted by value. Without `merge_duplicates`, equal rows stay separate points."""
    distinct, row_count = find_sorted_distinct_rows(values), values.shape[0]
    no_duplicates = np.empty((0, 2), np.int64)
    if len(distinct.rows) == row_count:
        return DeduplicatedRows(distinct.rows, None if weights is None else weights[distinct.rows], no_duplicates)
    # Sort equal rows by weight, so that the rounding of their sum is independent of row order.
    if weights is None:
        order = np.sort(distinct.inverse * row_count + np.arange(row_count)) % row_count  # a faster stable argsort
    else:
        order = np.lexsort([weights, distinct.inverse])
    if not merge_duplicates:
        return DeduplicatedRows(order, None if weights is None else weights[order], no_duplicates)
    point_indices = distinct.inverse[order]
    repeats = np.flatnonzero(point_indices[1:] == point_indices[:-1]) + 1
    point_weights = np.bincount(point_indices, None if weights is None else weights[order]).astype(np.float64)
    first_rows = order[np.flatnonzero(np.diff(point_indices, prepend=-1))]
    return DeduplicatedRows(first_rows, point_weights, np.column_stack([order[repeats - 1], order[repeats]]))


def deduplicate_table(table: Table, weights: Array, sort: bool) -> tuple[Table, Array, Array]:
    """Return a table of points, their weights, and the index of the point that represents each row.

    One point carries the weight of each set of equal rows. If duplicates are few they remain, with weight 0.
    With `sort`, any but a very large table is sorted by value, which makes results independent of its row order.
    """
    max_sorted_count = min(_MAX_SORTED_ROWS, _MAX_SORTED_CELLS // len(table.names)) if sort else 0
    if len(weights) <= max_sorted_count:
        distinct = find_sorted_distinct_rows(_build_sort_matrix(table.columns))
    else:
        originals, is_first = _mark_first_rows(table.columns.build_row_keys())
        if is_first.all():
            return table, weights.copy(), originals
        if np.count_nonzero(is_first) > max(_MAX_COMPACTED_FRACTION * len(weights), max_sorted_count):
            duplicates, point_weights = np.flatnonzero(~is_first), weights * is_first
            np.add.at(point_weights, originals[duplicates], weights[duplicates])
            return table, point_weights, originals
        distinct = DistinctRows.from_originals(np.flatnonzero(is_first), originals)
        if len(distinct.rows) <= max_sorted_count:
            order, rank = find_sorted_distinct_rows(_build_sort_matrix(table.columns.take(distinct.rows)))
            distinct = DistinctRows(distinct.rows[order], rank.take(distinct.inverse))
    return table.take(distinct.rows), distinct.sum_weights(weights), distinct.inverse


def _build_sort_matrix(columns: Columns) -> Array:
    """Return a matrix that sorts as the rows of `columns` do."""
    if "numeric" in columns.kinds:
        return columns.to_float_matrix()
    codes = columns.to_code_matrix(slice(None))
    if codes.all():
        return codes
    missing_code = int(codes.max()) + 1  # missing values sort last
    return np.where(codes == 0, missing_code, codes.astype(np.min_scalar_type(missing_code), copy=False))


def find_sorted_distinct_rows(values: Array) -> DistinctRows:
    """Return the distinct rows of a matrix of floats, booleans, codes or packed bits, sorted by their values."""
    if is_sparse(values):
        return find_distinct_sparse_rows(values)
    if values.dtype == bool:
        values = np.packbits(values, axis=1)
    elif values.dtype == np.uint64:  # packed bits, whose first columns are in the lowest byte
        values = np.ascontiguousarray(values).view(np.uint8)
    with reuse_workers():
        order, is_tie = _sort_by_prefix(values)
        originals = np.arange(len(values))
        if not np.count_nonzero(is_tie):
            return DistinctRows.from_originals(order, originals)
        has_tie = _mark_tied_rows(is_tie)
        tied_rows = np.flatnonzero(np.bincount(order[has_tie]))  # ascending
        originals[tied_rows] = _find_originals([values], tied_rows)
        is_first = originals.take(order) == order
        order, has_tie = order[is_first], has_tie[is_first]
        order[has_tie] = _sort_by_all_columns(values, order[has_tie])
    return DistinctRows.from_originals(order, originals)


def _sort_by_prefix(values: Array) -> tuple[Array, Array]:
    """Return the result of `argsort_words` for the first floats of each row, or for as many codes as fit a word."""
    if values.dtype.kind == "f":
        order, is_tie = argsort_float_prefixes(values[:, 0])
        for column in range(1, min(values.shape[1], _MAX_PREFIX_FLOATS)):
            if not _break_ties(values, column, order, is_tie):
                break
        return order, is_tie
    code_bits = int(values.max(initial=1)).bit_length()
    prefixes = values[:, : (_WORD_BITS - len(values).bit_length()) // code_bits]
    powers = 1 << (_WORD_BITS - code_bits * np.arange(1, prefixes.shape[1] + 1)).astype(np.uint64)
    return argsort_words(lambda rows: prefixes[rows].astype(np.uint64) @ powers, len(values))


def _break_ties(values: Array, column: int, order: Array, is_tie: Array) -> bool:
    """Sort each run of ties by the high bits of `column`, in place. Return False if they need a sort by all columns."""
    if np.count_nonzero(is_tie) < _MIN_TIE_COUNT:
        return False
    positions = np.flatnonzero(_mark_tied_rows(is_tie))
    rows, is_same_run = order.take(positions), is_tie.take(positions[:-1])
    previous_words = convert_to_words(values[rows, column - 1])
    if (is_same_run & (previous_words[1:] != previous_words[:-1])).any():  # the low bits of that column come first
        return False
    run_indices = np.append(False, ~is_same_run).cumsum(dtype=np.uint64)
    run_bits = int(run_indices[-1] + 1).bit_length()
    words = (run_indices << (_WORD_BITS - run_bits)) | (convert_to_words(values[rows, column]) >> run_bits)
    word_order, is_tie[positions[:-1]] = argsort_words(words.__getitem__, len(words))
    order[positions] = rows.take(word_order)
    return True


def _mark_tied_rows(is_tie: Array) -> Array:
    """Return whether each position ties with either neighbour."""
    has_tie: Array = np.append(is_tie, False) | np.append(False, is_tie)
    return has_tie


def _sort_by_all_columns(values: Array, rows: Array) -> Array:
    """Return `rows`, sorted by their values. One sort of byte strings is faster than one for each column."""
    is_float = values.dtype.kind == "f"
    big_endian = np.dtype(np.uint64 if is_float else values.dtype).newbyteorder(">")

    def convert_to_bytes(chunk: slice) -> Array:
        return convert_to_words(take_rows(values, rows[chunk])).astype(big_endian, order="C").view(np.uint8)

    return rows[argsort_byte_rows(convert_to_bytes, len(rows), big_endian.itemsize * values.shape[1])]


def find_distinct_rows(keys: Sequence[Array]) -> DistinctRows:
    """Return the distinct rows, in order of first occurrence. Each key is a column or a matrix of numbers."""
    originals, is_first = _mark_first_rows(keys)
    return DistinctRows.from_originals(np.flatnonzero(is_first), originals)


def _mark_first_rows(keys: Sequence[Array]) -> tuple[Array, Array]:
    """Return the first row that equals each row, and whether that is the row itself."""
    all_rows = np.arange(len(keys[0]))
    with reuse_workers():
        if _has_distinct_floats(keys[0][:, 0] if keys[0].ndim > 1 else keys[0]):
            return all_rows, np.ones(len(all_rows), bool)
        originals = _find_originals(keys, all_rows)
    return originals, originals == all_rows


def find_shuffled_sparse_rows(matrix: Sparse) -> DistinctRows:
    """As `find_distinct_sparse_rows`, but faster, and in the order of a hash, so similar rows are not consecutive."""
    products = matrix @ np.random.default_rng(0).uniform(1, 2, matrix.shape[1])
    hashes = products.view(np.uint64) * np.uint64(_MULTIPLIER)
    _, hash_ranks, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    tied_rows, keys = np.flatnonzero(counts[hash_ranks] > 1), hash_ranks * len(hashes)
    keys[tied_rows] += find_distinct_sparse_rows(matrix[tied_rows]).inverse
    return DistinctRows(*np.unique(keys, return_index=True, return_inverse=True)[1:])


def _has_distinct_floats(column: Array) -> bool:
    """Return True if `column` holds floats that all differ. Most that do not are rejected by a sample."""
    if column.dtype.kind != "f":
        return False
    sample = column[select_evenly_spaced(len(column), _SAMPLE_ROWS_PER_ROOT * math.isqrt(len(column)))]
    return all((values[:-1] < values[1:]).all() for values in map(sort_floats, (sample, column)))


def find_distinct_sparse_rows(matrix: Sparse) -> DistinctRows:
    """Return the distinct rows of a sparse matrix, in an order that depends only on their values."""
    row_bytes = [
        matrix.indices[start:stop].tobytes() + matrix.data[start:stop].tobytes()
        for start, stop in pairwise(matrix.indptr.tolist())
    ]
    _, rows, inverse = np.unique(np.array(row_bytes, object), return_index=True, return_inverse=True)
    return DistinctRows(rows, inverse)


def _find_originals(keys: Sequence[Array], rows: Array) -> Array:
    """Return, for each of the ascending `rows`, the first of them that is equal to it."""
    originals, pending = _match_hashes(keys, _select_hashed_keys(keys, rows), rows, _MULTIPLIER)
    multiplier = _MULTIPLIER
    while len(pending):  # the rows that differ from the first row with their hash
        multiplier += 2
        originals[pending], collisions = _match_hashes(keys, keys, rows[pending], multiplier)
        pending = pending[collisions]
    return originals


def _select_hashed_keys(keys: Sequence[Array], rows: Array) -> Sequence[Array]:
    """Return a few columns if they hold measurements, which nearly always distinguish the rows, or else all `keys`."""
    leading_keys = [key[:, :_LEADING_COLUMN_COUNT] if key.ndim > 1 else key for key in keys[:_LEADING_COLUMN_COUNT]]
    sample = rows[select_evenly_spaced(len(rows), _SAMPLE_SIZE)]
    has_measurements = any(
        key.dtype.kind == "f" and np.unique(key[sample]).size > _MIN_DISTINCT_FRACTION * key[sample].size
        for key in leading_keys
    )
    return leading_keys if has_measurements else keys


def _match_hashes(
    keys: Sequence[Array], hashed_keys: Sequence[Array], rows: Array, multiplier: int
) -> tuple[Array, Array]:
    """Return for each of `rows` the first with its hash, and the indices in `rows` where the two differ in `keys`."""

    def hash_chunk(chunk: slice) -> Array:
        chunk_rows = chunk if len(rows) == len(keys[0]) else rows[chunk]
        return _compute_hashes([take_rows(key, chunk_rows) for key in hashed_keys], np.uint64(multiplier))

    hashes = np.concatenate(map_row_chunks(hash_chunk, len(rows), _count_columns(hashed_keys), _PASS_COUNT))
    order, is_tie = argsort_words(hashes.__getitem__, len(rows))
    ties = np.flatnonzero(is_tie)  # each is the position before a repeated hash
    run_starts = np.maximum.accumulate(ties * (np.diff(ties, prepend=-2) > 1))
    originals = rows.copy()
    originals[order.take(ties + 1)] = rows.take(order.take(run_starts))
    duplicates = np.flatnonzero(originals != rows)

    def find_collisions(chunk: slice) -> Array:
        indices = duplicates[chunk]
        return indices[_compare_rows(keys, rows.take(indices), originals.take(indices))]

    return originals, np.concatenate(
        map_row_chunks(find_collisions, len(duplicates), _count_columns(keys), _PASS_COUNT)
    )


def _count_columns(keys: Sequence[Array]) -> int:
    return sum(key[:1].size for key in keys)


def _compute_hashes(keys: Sequence[Array], multiplier: np.uint64) -> Array:
    hashes = np.zeros(len(keys[0]), np.uint64)
    for key in keys:
        words = convert_to_words(key).astype(np.uint64)
        if key.dtype.kind == "f" or key.itemsize == words.itemsize:
            words ^= words >> 32  # multiplication only carries upwards, and floats differ most in their high bits
        hashes += words if key.ndim == 1 else words @ np.full(key.shape[1], multiplier).cumprod()
        hashes *= multiplier
    hashes ^= hashes >> 32
    hashes *= multiplier
    return hashes


def _compare_rows(keys: Sequence[Array], rows: Array, other_rows: Array) -> Array:
    """Return whether each of `rows` differs from its counterpart in `other_rows`."""
    is_different = np.zeros(len(rows), bool)
    for key in keys:
        values, other_values = take_rows(key, rows), take_rows(key, other_rows)
        if (mismatches := values != other_values).any():
            mismatches &= (values == values) | (other_values == other_values)  # two NaNs match
            is_different |= mismatches.reshape(len(rows), -1).any(axis=1)
    return is_different
