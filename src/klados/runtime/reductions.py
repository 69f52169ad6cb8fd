"""NumPy passes over a matrix, in chunks of rows that stay in the CPU cache, on threads."""

from collections.abc import Callable

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, split_into_slices

_CHUNK_CELL_COUNT = 1 << 18
_MIN_THREADED_CELLS = 1 << 21  # a pass over fewer cells takes about as long as starting the threads
_MAX_ARGMIN_CELLS = 1 << 13  # up to this size, the fixed cost of a ufunc reduction exceeds that of its loop
_FOLDED_WIDTH = 512
_SCATTER_COST = 4  # an addition at a random index takes about as long as this many sequential reads
_GATHER_COST = 12  # a random read takes about as long as this many sequential ones


def map_row_chunks[R](task: Callable[[slice], R], row_count: int, column_count: int, cost: int = 1) -> list[R]:
    """Return `task(rows)` for consecutive slices of rows. `cost` is the task's number of passes over its cells."""
    cell_count = row_count * column_count
    if cell_count <= _CHUNK_CELL_COUNT:
        return [task(slice(0, row_count))]
    chunks = split_into_slices(row_count, _CHUNK_CELL_COUNT // column_count + 1)
    return Job("Encoding columns", cell_count if cost * cell_count >= _MIN_THREADED_CELLS else 0).map(task, chunks)


def take_in_chunks(values: Array, indices: Array) -> Array:
    """Return `values[indices]` for valid `indices`, on threads if there are many."""
    out = np.empty(indices.shape + values.shape[1:], values.dtype)
    # Any mode but "raise" writes to `out` without a buffer, and only "wrap" counts a negative index from the end.
    map_row_chunks(lambda rows: values.take(indices[rows], 0, out[rows], "wrap"), len(indices), _GATHER_COST)
    return out


def sum_by_label(labels: Array, values: Array | None, label_count: int) -> Array:
    """Return `np.bincount(labels, values, label_count)` for `labels` below `label_count`, on threads if many."""

    def sum_chunk(rows: slice) -> Array:
        return np.bincount(labels[rows], None if values is None else values[rows], label_count)

    sums: Array = np.add.reduce(map_row_chunks(sum_chunk, len(labels), _SCATTER_COST))
    return sums


def compute_value_range(values: Array) -> tuple[float, float]:
    """Return the minimum and the maximum of 0 and the cells of a matrix. Both are NaN if a cell is."""
    if 0 < values.size <= _MAX_ARGMIN_CELLS:
        return min(float(values.item(values.argmin())), 0.0), max(float(values.item(values.argmax())), 0.0)
    values = values.T if values.flags.f_contiguous else values

    def compute_chunk(rows: slice) -> tuple[float, float]:
        chunk = values[rows]
        return float(np.minimum.reduce(chunk, None, initial=0)), float(np.maximum.reduce(chunk, None, initial=0))

    ranges = map_row_chunks(compute_chunk, *values.shape)
    return ranges[0] if len(ranges) == 1 else (float(np.min(ranges)), float(np.max(ranges)))


def compute_max_magnitude(values: Array) -> float:
    """Return the largest magnitude in a matrix, NaN if it holds one, or 0 if it is empty."""
    low, high = compute_value_range(values)
    return max(high, -low)


def reduce_rows(reduction: np.ufunc, values: Array) -> Array:
    """Return `reduction.reduce(values, axis=0)`, for a reduction that is exact in any order, such as a maximum."""
    fold_count = _FOLDED_WIDTH // max(values.shape[1], 1)
    if fold_count > 2 and len(values) > _FOLDED_WIDTH and values.flags.c_contiguous:
        # NumPy has an overhead for each row, so several short rows are reduced as one long row.
        folded, remainder = np.split(values, [len(values) - len(values) % fold_count])
        partial_results = reduction.reduce(folded.reshape(-1, fold_count * values.shape[1]), axis=0)
        values = np.concatenate([partial_results.reshape(fold_count, -1), remainder])
    reduced: Array = reduction.reduce(values, axis=0)
    return reduced


def compute_column_magnitudes(values: Array) -> Array:
    """Return the largest magnitude in each column, or NaN if it holds one."""
    magnitudes: Array = np.maximum(reduce_rows(np.maximum, values), -reduce_rows(np.minimum, values))
    return magnitudes
