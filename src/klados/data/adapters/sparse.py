"""A SciPy sparse matrix as the columns of a table. It is never converted to a dense array."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from klados.data.adapters.cells import DENSE_REQUIRED_MESSAGE
from klados.data.column import Column
from klados.data.columns import Block, Columns
from klados.errors import InputError
from klados.runtime.arrays import Array
from klados.runtime.jobs import split_for_threads

type Sparse = Any  # a `csr_array`; SciPy has no static types

_MIN_PART_ENTRY_COUNT = 1 << 17


def is_sparse(data: object) -> bool:
    return hasattr(type(data), "toarray")  # a frame would search its column names


def to_canonical_csr(matrix: Sparse) -> Sparse:
    """Return a float64 CSR copy with sorted indices, and without explicit zeros or duplicate entries."""
    if matrix.ndim != 2 or not all(matrix.shape) or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"A sparse matrix needs rows and columns of real numbers, not shape {matrix.shape} of {matrix.dtype}."
        )
    csr = csr_array(matrix, dtype=np.float64, copy=True)
    csr.sum_duplicates()
    csr.eliminate_zeros()
    if max(csr.nnz, *csr.shape) < 2**31:  # kernels take 32-bit indices, and would otherwise convert them in each call
        csr.indices, csr.indptr = csr.indices.astype(np.int32, copy=False), csr.indptr.astype(np.int32, copy=False)
    return csr


def compute_row_indices(matrix: Sparse) -> Array:
    """Return the row index of each stored value."""
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))


def split_by_entry_count(row_count: int, entry_count: int) -> list[slice]:
    """Return the slices of rows for threads, given the number of stored values that all rows read."""
    return split_for_threads(row_count, row_count * _MIN_PART_ENTRY_COUNT // (entry_count + 1) + 1)


def replace_values(matrix: Sparse, values: Array) -> Sparse:
    """Return a matrix that has `values` where `matrix` has its stored values."""
    return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)


def compute_squared_norms(matrix: Sparse) -> Array:
    """Return the squared Euclidean norm of each row."""
    norms: Array = replace_values(matrix, np.square(matrix.data)) @ np.ones(matrix.shape[1])
    return norms


def scale_to_unit_length(matrix: Sparse) -> Sparse:
    """Return `matrix` with each row divided by its Euclidean norm."""
    entry_counts = np.diff(matrix.indptr)
    sums = abs(matrix) @ np.ones(matrix.shape[1])  # dividing by these first keeps the squares in range
    matrix = replace_values(matrix, matrix.data / np.where(sums > 0, sums, 1).repeat(entry_counts))
    norms = np.sqrt(compute_squared_norms(matrix))
    return replace_values(matrix, matrix.data / np.where(norms > 0, norms, 1).repeat(entry_counts))


class SparseBlock(Block):
    """The columns of a matrix from `to_canonical_csr`. Access to individual columns raises InputError."""

    values: Sparse
    is_sparse = True

    def __init__(self, values: Sparse) -> None:
        names: Sequence[Hashable] = range(values.shape[1])
        super().__init__(names, values)

    @property
    def _columns(self) -> Sequence[Column]:  # type: ignore[override]
        raise InputError(DENSE_REQUIRED_MESSAGE)

    @property
    def has_missing(self) -> bool:
        return False

    def find_nonzero_rows(self) -> Array:
        return np.asarray(np.diff(self.values.indptr) > 0)

    def take(self, rows: Array | slice) -> Columns:
        return SparseBlock(self.values[rows])

    def to_float64_matrix(self) -> Array:
        raise InputError(DENSE_REQUIRED_MESSAGE)

    def as_nominal(self, include_numeric: bool) -> Columns:
        raise InputError(DENSE_REQUIRED_MESSAGE)


def to_sparse_matrix(columns: Columns) -> Sparse:
    """Return numeric `columns`, sparse or not, as a canonical CSR matrix."""
    return columns.values if isinstance(columns, SparseBlock) else csr_array(columns.to_float64_matrix())
