"""Validate precomputed dissimilarities, and detect a distance matrix that was passed as a table of rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from klados.data.adapters.cells import as_array, encode_column
from klados.data.adapters.sources import is_frame, open_source
from klados.data.rows import RowIndex
from klados.data.table import Table, build_raw_table
from klados.distance.kernels import condensed
from klados.errors import InputError, format_count
from klados.runtime.arrays import Array, as_contiguous, find_first_true, signed, unsigned
from klados.runtime.jit import inline, kernel
from klados.runtime.jobs import Job, split_into_slices

_STAGE = "Checking dissimilarities"
_HINT = "Dissimilarities must be finite and not negative."
_CHUNK_CELL_COUNT = 1 << 22
_TILE_SIZE = 64  # rows and columns, so that a tile and its transpose both stay in the cache
_TOLERANCE_ULPS = 8  # units in the last place of the largest entry
_ALL_VALID = -1


def _convert_to_floats(array: Array) -> Array:
    """Return contiguous floats. float32 is kept, since widening would double the memory."""
    if array.dtype.kind not in "biuf":
        array = encode_column("dissimilarities", array.ravel()).as_kind("numeric").to_floats().reshape(array.shape)
    return as_contiguous(array, np.float32 if array.dtype == np.float32 else np.float64)


def _compute_zero_tolerance(values: Array) -> float:
    """Return the largest magnitude that counts as a rounded 0."""
    max_value = np.fmax.reduce(values, axis=None, where=values < np.inf, initial=0)
    return _TOLERANCE_ULPS * float(np.finfo(values.dtype).eps) * float(max_value)


def validate_condensed(vector: object) -> Array:
    """Return a user's condensed matrix as floats. Entries that are negative only by rounding become 0."""
    array = as_array(vector)
    row_count = condensed.compute_row_count(array.size)
    if array.ndim != 1 or row_count * (row_count - 1) // 2 != array.size:
        raise InputError(
            f"A condensed vector has n(n − 1)/2 entries in one dimension, not shape {array.shape}. "
            "For a square matrix use Dissimilarity.from_square."
        )
    values = _convert_to_floats(array)
    if _is_finite_and_non_negative(values):
        return values
    is_invalid = ~((values >= -_compute_zero_tolerance(values)) & (values < np.inf))
    if is_invalid.any():
        pair = condensed.find_pair(find_first_true(is_invalid), row_count)
        raise InputError(f"The dissimilarity of the pair {pair} is {values[find_first_true(is_invalid)]}. {_HINT}")
    return abs(np.maximum(values, 0))


def _is_finite_and_non_negative(values: Array) -> bool:
    """Check in one pass: viewed as unsigned integers, negative numbers and NaN all exceed infinity."""
    integer_dtype = f"u{values.itemsize}"
    raw = values.view(integer_dtype)
    infinity = np.array(np.inf, values.dtype).view(integer_dtype)
    maxima = Job(_STAGE, len(raw)).map(lambda chunk: raw[chunk].max(), split_into_slices(len(raw), _CHUNK_CELL_COUNT))
    return bool(max(maxima, default=0) < infinity)


def parse_square_matrix(matrix: object) -> tuple[Array, RowIndex]:
    """Return a user's square matrix as floats, with its columns in the order of its rows, and its row index."""
    if not is_frame(matrix):
        square = as_array(matrix)
        _require_square(square)
        return _convert_to_floats(square), RowIndex(len(square))
    source = open_source(matrix)
    has_label_column = len(source.names) == source.row_count + 1
    table = build_raw_table(source, id_index=0 if has_label_column else None)
    square = np.array([column.as_kind("numeric").values for column in table.columns]).T
    _require_square(square)
    header = list(table.names)
    rows = table.rows
    if rows.names is not None:
        square = _align_columns(square, list(map(str, rows.names.tolist())), list(map(str, header)))
    elif header != list(range(len(header))):
        rows = replace(rows, names=np.array(header))
    return _convert_to_floats(square), rows


def _require_square(array: Array) -> None:
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise InputError(f"A square matrix has as many columns as rows, not shape {array.shape}. Check its labels.")


def _align_columns(square: Array, row_names: list[str], column_names: list[str]) -> Array:
    """Reorder the columns if their names are a permutation of the row names."""
    are_distinct = len(set(row_names)) == len(row_names)
    if row_names == column_names or not are_distinct or sorted(row_names) != sorted(column_names):
        return square
    index_by_name = {name: j for j, name in enumerate(column_names)}
    return square[:, [index_by_name[name] for name in row_names]]


class _Tolerance(NamedTuple):
    """The allowed rounding error of an entry. As np.float64, these also widen float32 in uncompiled code."""

    absolute: np.float64  # from 0, or from the transposed entry
    relative: np.float64  # from the transposed entry, as a fraction of the entry


def condense_matrix(square: Array, rows: RowIndex) -> Array:
    """Return the upper triangle of a square matrix, which must be symmetric with a diagonal of 0, up to rounding."""
    row_count = len(square)
    out = np.empty(row_count * (row_count - 1) // 2, square.dtype)
    origins = condensed.compute_origins(row_count)
    relative = float(np.finfo(square.dtype).eps) ** 0.5

    def copy_and_find_invalid(absolute: float) -> list[int]:
        tolerance = _Tolerance(np.float64(absolute), np.float64(relative))
        indices = Job(_STAGE, square.size).map(
            lambda chunk: _copy_rows(square, chunk.start, chunk.stop, tolerance, origins, out),
            split_into_slices(row_count, _TILE_SIZE),
        )
        return [index for index in indices if index != _ALL_VALID]

    # Computing the absolute tolerance takes an extra pass, which an exact matrix does not need.
    if copy_and_find_invalid(0.0) and (invalid_indices := copy_and_find_invalid(_compute_zero_tolerance(square))):
        raise InputError(_describe_invalid_cell(square, rows, *divmod(invalid_indices[0], row_count)))
    return out


def _describe_invalid_cell(square: Array, rows: RowIndex, i: int, j: int) -> str:
    cell = f"The cell ({rows.format_row(i)}, {rows.format_row(j)}) is {square[i, j]!s}"
    if i == j:
        return f"{cell}, but the diagonal must be 0. Convert similarities to dissimilarities."
    if not 0 <= square[i, j] < np.inf:
        return f"{cell}. {_HINT}"
    transposed = f"({rows.format_row(j)}, {rows.format_row(i)})"
    return f"{cell}, but the cell {transposed} is {square[j, i]!s}. Make the matrix symmetric."


@kernel
def _copy_rows(square: Array, start: int, stop: int, tolerance: _Tolerance, origins: Array, out: Array) -> int:
    """Copy rows of the upper triangle, tile by tile. Return the flat index of an invalid cell, or `_ALL_VALID`."""
    row_count = len(square)
    for tile in range(start, row_count, _TILE_SIZE):
        tile_stop = min(tile + _TILE_SIZE, row_count)
        for i in range(start, stop):
            row = unsigned(i)
            origin = unsigned(origins[i])
            if tile == start and not abs(square[row, row]) <= tolerance.absolute:
                return i * row_count + i
            for j in range(unsigned(max(tile, i + 1)), unsigned(tile_stop)):
                value = square[row, j]
                if not _is_valid_entry(value, square[j, row], tolerance):
                    return i * row_count + signed(j)
                out[origin + j] = value if value > 0 else 0
    return _ALL_VALID


@inline
def _is_valid_entry(value: float, transposed: float, tolerance: _Tolerance) -> bool:
    """Return True if `value` is finite, non-negative and equal to `transposed`, within `tolerance`."""
    if not -tolerance.absolute <= value < np.inf:
        return False
    return bool(abs(value - transposed) <= tolerance.absolute + tolerance.relative * abs(value))


def check_not_distance_matrix(table: Table) -> None:
    """Raise for a square table that is symmetric or triangular, which is almost certainly a distance matrix."""
    height, width = table.rows.count, len(table.names)
    if table.columns.is_sparse:
        return
    if width > 1 and abs(height - width) <= 1 and set(table.columns.kinds) == {"numeric"}:
        cells = table.columns.to_float64_matrix()
        square = cells[:, width - height :]  # the first column may number the rows
        if _has_missing_triangle(cells) or (height <= width and _is_hollow_matrix(square)):
            raise InputError(
                f"This table of {format_count(height, 'row')} looks like a matrix of distances. If it is, use "
                "Dissimilarity.read or Dissimilarity.from_square (--matrix on the command line). "
                "If it is data, name a metric."
            )


def _has_missing_triangle(cells: Array) -> bool:
    """Return True if exactly the cells on one side of a diagonal are missing."""
    is_missing = np.isnan(cells)
    if is_missing.sum() <= 2:  # too few to form a pattern
        return False
    # The diagonal may be blank or not, and an empty first row or last column may have been left out.
    lower_masks = (np.tri(len(cells), cells.shape[1], diagonal, dtype=bool) for diagonal in (-2, -1, 0, 1))
    return any(np.array_equal(is_missing, lower) or np.array_equal(is_missing, ~lower) for lower in lower_masks)


def _is_hollow_matrix(square: Array) -> bool:
    """Return True if the diagonal is 0, and the matrix is symmetric, or one triangle is 0 and the other positive."""
    tolerance = 1e-8 * square.max()
    if not (abs(square.diagonal()).max() < tolerance and square.min() > -tolerance):
        return False
    below_diagonal = np.tril_indices(len(square), -1)
    lower = square[below_diagonal]
    upper = square.T[below_diagonal]
    has_empty_half = not (lower.any() and upper.any())
    is_triangle = len(square) > 2 and has_empty_half and np.ptp(lower + upper) > 0
    return bool(is_triangle or np.allclose(lower, upper, atol=0))
