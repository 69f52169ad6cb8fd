"""The condensed form of a matrix: its upper triangle row by row, as in SciPy and R."""

import math
from itertools import pairwise

import numpy as np

from klados.runtime.arrays import Array, unsigned
from klados.runtime.bits import find_highest_bit, prefetch
from klados.runtime.jit import inline, kernel
from klados.runtime.resources import check_memory, create_row_limit_hint

_TARGET_OPERATIONS_PER_PART = 4_000_000
_MAX_OPERATIONS_PER_PART = 2_000_000_000  # Ctrl-C waits for the end of a part
_MIN_ROWS_PER_PART = 64  # so that many rows share each read of the other points
_MAX_RANGE_COUNT, _MIN_ROWS_PER_RANGE = 32, 200
_ROWS_PER_PANEL = 16
_ENTRIES_PER_CACHE_LINE = 8
_PREFETCH_DISTANCE = 8  # in columns


def compute_origins(row_count: int) -> Array:
    """Return an offset for each row, such that the pair (i, j), with i < j, is at index `origins[i] + j`."""
    increments = np.arange(row_count - 1, -1, -1)
    increments[:1] = -1
    return np.add.accumulate(increments)


def compute_row_count(pair_count: int) -> int:
    """Return the number of rows of a condensed matrix with `pair_count` entries."""
    return (1 + math.isqrt(1 + 8 * pair_count)) // 2


def find_pair(index: int, row_count: int) -> tuple[int, int]:
    """Return the rows (i, j), with i < j, of the entry at `index`."""
    offsets = compute_origins(row_count)
    diagonal_indices = offsets + np.arange(row_count)
    row = int(np.searchsorted(diagonal_indices, index)) - 1
    return row, int(index - offsets[row])


def allocate_matrix(row_count: int, hint: str, copies: float = 1) -> Array:
    """Return an uninitialized condensed matrix. Raise an error with `hint` unless `copies` of it fit in memory."""
    pair_count = row_count * (row_count - 1) // 2
    purpose = f"A matrix of dissimilarities between {row_count:,} rows"
    check_memory(8 * pair_count * copies, purpose, create_row_limit_hint(row_count, hint))
    return np.empty(pair_count)


def split_rows(row_count: int, operations_per_pair: float = 1.0) -> list[slice]:
    """Split the rows into slices that each have about the same number of entries in the condensed matrix."""
    parts = []
    start = 0
    while start < row_count - 1:
        operations_per_row = operations_per_pair * (row_count - start)
        part_size = int(_TARGET_OPERATIONS_PER_PART / operations_per_row)
        part_size = max(part_size - part_size % _ROWS_PER_PANEL, _MIN_ROWS_PER_PART)
        part_size = min(part_size, int(_MAX_OPERATIONS_PER_PART / operations_per_row) + 1)
        parts.append(slice(start, min(start + part_size, row_count - 1)))
        start += part_size
    return parts


def split_into_equal_areas(row_count: int) -> list[slice]:
    """Split the rows as `split_rows` does, but into so few slices that each can have a result for every column."""
    range_count = min(1 << find_highest_bit(row_count // _MIN_ROWS_PER_RANGE + 1), _MAX_RANGE_COUNT)
    boundaries = [int(row_count * (1 - math.sqrt(1 - index / range_count))) for index in range(range_count + 1)]
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


@kernel
def copy_block(
    matrix: Array, offsets: Array, rows: Array, columns: Array, origins: Array, starts: Array, stop: int, out: Array
) -> None:
    """Set `out[origins[r] + c]` to the entry (`rows[r]`, `columns[c]`) of the square form, for `starts[r] <= c < stop`.

    This is the package's output layout. `offsets` are the origins of the rows of `matrix`.
    """
    _copy_above_diagonal(matrix, offsets, rows, columns, origins, starts, stop, out)
    _copy_below_diagonal(matrix, offsets, rows, columns, origins, starts, stop, out)


@inline
def _copy_above_diagonal(
    matrix: Array, offsets: Array, rows: Array, columns: Array, origins: Array, starts: Array, stop: int, out: Array
) -> None:
    """Copy the entries with j >= i row by row, which is their storage order."""
    are_consecutive = True
    for c in range(starts[0] + 1, stop):
        are_consecutive &= columns[c] == columns[c - 1] + 1
    for r in range(len(rows)):
        i = rows[r]
        offset = offsets[i]
        origin = unsigned(origins[r])
        if are_consecutive and starts[r] < stop and columns[starts[r]] > i:  # this loop compiles to SIMD
            source, target = unsigned(offset + columns[starts[r]]), unsigned(origins[r] + starts[r])
            for c in range(unsigned(stop - starts[r])):
                out[target + c] = matrix[source + c]
            continue
        for c in range(unsigned(starts[r]), unsigned(stop)):
            j = columns[c]
            if j >= i:
                out[origin + c] = matrix[unsigned(offset + j)] if j > i else 0


@inline
def _copy_below_diagonal(
    matrix: Array, offsets: Array, rows: Array, columns: Array, origins: Array, starts: Array, stop: int, out: Array
) -> None:
    """Copy the entries with j < i column by column: (i, j) is stored as (j, i), so nearby i are adjacent in row j."""
    last_row = 0
    for i in rows:
        last_row = max(last_row, i)
    for c in range(starts[0], stop):
        j = columns[c]
        if j >= last_row:
            continue
        prefetch_offset = offsets[columns[min(c + _PREFETCH_DISTANCE, stop - 1)]]
        for r in range(0, len(rows), _ENTRIES_PER_CACHE_LINE):
            prefetch(matrix, prefetch_offset + rows[r])
        for r in range(len(rows)):
            if j < rows[r] and c >= starts[r]:
                out[unsigned(origins[r] + c)] = matrix[unsigned(offsets[unsigned(j)] + rows[r])]
