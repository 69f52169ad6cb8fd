"""The numeric columns of a table as one matrix, and its range check."""

import numpy as np

from klados.data.adapters.sparse import Sparse, compute_row_indices, to_sparse_matrix
from klados.data.columns import Block
from klados.data.table import Table
from klados.errors import InputError
from klados.runtime.arrays import Array, find_first_true
from klados.runtime.jobs import split_into_slices

MAX_MAGNITUDE = 1e100  # keeps weighted sums of squares finite
_CHUNK_CELL_COUNT = 1 << 18


def extract_numeric_matrix(table: Table) -> Array:
    """Return the numeric columns as a matrix, with NaN for missing values. Raise if any exceeds `MAX_MAGNITUDE`."""
    return extract_numeric_block(table).values


def extract_numeric_block(table: Table) -> Block:
    """Return the matrix of `extract_numeric_matrix` as a block, whose `has_missing` needs no further pass."""
    if not len(numbers := table.columns.select_numeric()):
        return Block([], np.empty((table.rows.count, 0)))
    values = numbers.to_float_matrix()
    block = numbers if isinstance(numbers, Block) and numbers.values is values else Block(numbers.names, values)
    if not block.is_complete_and_bounded(values, MAX_MAGNITUDE):
        check_magnitudes(values, table.with_columns(numbers), MAX_MAGNITUDE)
    return block


def check_numeric_range(table: Table) -> None:
    """Raise if a number exceeds `MAX_MAGNITUDE`. This reads every cell, so call it only after detecting overflow."""
    extract_numeric_matrix(table)


def extract_sparse_matrix(table: Table) -> Sparse:
    """Return the numbers of `table` in CSR form. Raise if one is missing, or exceeds `MAX_MAGNITUDE`."""
    matrix = to_sparse_matrix(table.columns)
    problem = f"is missing or beyond ±{MAX_MAGNITUDE:g}. A sparse matrix needs numbers."
    check_sparse_entries(matrix, ~(abs(matrix.data) <= MAX_MAGNITUDE), table, problem)
    return matrix


def check_sparse_entries(matrix: Sparse, is_invalid: Array, table: Table, problem: str) -> None:
    """Raise for the first stored value of `matrix`, the matrix of `table`, that `is_invalid`."""
    if is_invalid.any():
        entry = find_first_true(is_invalid)
        raise InputError(f"{table.format_cell(compute_row_indices(matrix)[entry], matrix.indices[entry])} {problem}")


def check_magnitudes(values: Array, table: Table, limit: float) -> None:
    """Raise for the first cell of `values`, the matrix of `table`, whose magnitude exceeds `limit`."""
    if (is_extreme := abs(values) > np.float64(limit)).any():
        cell = table.format_cell(*divmod(find_first_true(is_extreme), values.shape[1]))
        raise InputError(f"{cell} is beyond ±{limit:g}. Replace it, or mark it as missing.")


def split_into_chunks(row_count: int, column_count: int, row_multiple: int) -> list[slice]:
    """Return row slices of about `_CHUNK_CELL_COUNT` cells, each starting at a multiple of `row_multiple`."""
    return split_into_slices(row_count, (_CHUNK_CELL_COUNT // column_count // row_multiple + 1) * row_multiple)
