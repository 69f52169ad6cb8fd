"""Detect constant columns. They separate no rows, but a metric can amplify their rounding errors or their level."""

from collections.abc import Sequence

import numpy as np

from klados.data.adapters.sources import Source
from klados.data.column import ABSENT_WORDS, PRESENT_WORDS, Column
from klados.runtime.arrays import Array

_MIN_ROW_COUNT = 4  # in fewer rows, an ordinary column is often constant by chance
_PROBE_ROWS = 8
_MAX_ROUNDING_ERROR = 8  # in multiples of the dtype's machine epsilon, relative to the value


def find_constant_columns(source: Source, indices: Sequence[int]) -> list[int]:
    """Return those of `indices` whose column has one value, up to rounding error.

    A table of presences and absences has none, since the binary metrics count shared ones. Nor has a triangular
    matrix, which must keep its shape to be recognized as distances.
    """
    if source.row_count < _MIN_ROW_COUNT or _is_triangular(source, indices):
        return []
    block = source.get_block(indices) if len(indices) > 2 else None
    if block is None:
        constant_indices = [index for index in indices if _is_constant_column(source, index)]
        is_binary = bool(constant_indices) and all(_is_binary(source.get_column_head(index)) for index in indices)
        return [] if is_binary else constant_indices
    candidates = np.flatnonzero(~_mark_varying_columns(block.values[:_PROBE_ROWS]))
    if not len(candidates) or block.values.dtype == bool or _has_binary_numbers(block.values):
        return []
    values = block.values[:, candidates]
    is_constant = ~_mark_varying_columns(values) & ~_mark_checkbox_candidates(values)
    return [indices[position] for position in candidates[is_constant].tolist()]


def _is_triangular(source: Source, indices: Sequence[int]) -> bool:
    """Whether the columns are numbers in a square, whose first or last row has at most one nonzero value."""
    if abs(source.row_count - len(indices)) > 1:
        return False
    columns = [source.get_column(index) for index in indices]
    if any(column.levels is not None for column in columns):
        return False
    end_rows = np.array([column.to_floats()[[0, -1]] for column in columns])
    return bool(np.count_nonzero(abs(end_rows) > 0, axis=0).min() <= 1)


def _is_constant_column(source: Source, index: int) -> bool:
    head = source.get_column_head(index)
    if _is_varying(head.take(slice(_PROBE_ROWS))) or _is_varying(head):
        return False
    column = source.get_column(index)
    if column.levels is not None:  # beside one level, a missing value may be a second answer
        return not _is_varying(column) and bool(column.values[0])
    return not _is_varying(column) and not _mark_checkbox_candidates(column.values)


def _is_varying(column: Column) -> bool:
    return bool(_mark_varying_columns(column.values))


def _mark_varying_columns(values: Array) -> Array:
    """Return, along axis 0, whether the non-missing `values` differ by more than rounding error."""
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    is_varying: Array = high > low
    if values.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            width = high - low
        # Large integers are exact, so a difference of 1 is never a rounding error.
        is_varying &= (width > _MAX_ROUNDING_ERROR * np.finfo(values.dtype).eps * abs(high)) | (width >= 1)
    return is_varying


def _mark_checkbox_candidates(values: Array) -> Array:
    """Return, along axis 0, whether `values` has missing values beside a positive integer, which may be a tick."""
    if values.dtype.kind != "f":
        return np.zeros(values.shape[1:], bool)
    high = np.fmax.reduce(values, axis=0)
    is_candidate: Array = np.isnan(values).any(axis=0) & (high > 0) & (high == np.floor(high))
    return is_candidate


def _is_binary(column: Column) -> bool:
    if column.levels is None:
        return column.values.dtype.kind in "iuf" and _has_binary_numbers(column.values)
    return all(str(level).strip().lower() in PRESENT_WORDS | ABSENT_WORDS for level in column.levels)


def _has_binary_numbers(values: Array) -> bool:
    return all(((rows == 0) | (rows == 1) | (rows != rows)).all() for rows in (values[:_PROBE_ROWS], values))
