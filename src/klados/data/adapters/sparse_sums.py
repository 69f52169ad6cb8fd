"""Weighted sums of sparse rows, as dense arrays. SciPy would build a sparse product first, in several times as long."""

import numpy as np
lazy from scipy.sparse import csc_array

from klados.data.adapters.sparse import Sparse, split_by_entry_count
from klados.runtime.arrays import Array, as_contiguous, unsigned
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import Job

type CsrArrays = tuple[Array, Array, Array]  # the row starts, column indices and values


def sum_rows(coefficients: Sparse, matrix: Sparse) -> Array:
    """Return the dense product `coefficients @ matrix` of two CSR matrices."""
    sums = np.zeros((coefficients.shape[0], matrix.shape[1]))
    entry_count = int((matrix.indptr[coefficients.indices + 1] - matrix.indptr[coefficients.indices]).sum())
    arrays = _get_arrays(coefficients), _get_arrays(matrix)
    parts = split_by_entry_count(len(sums), entry_count)
    Job("Summing rows", entry_count).map(lambda part: _add_rows(*arrays, part.start, part.stop, sums), parts)
    return sums


def sum_rows_by_label(matrix: Sparse, labels: Array, k: int, weights: Array) -> Array:
    """Return the weighted sum of the rows that have each label. `labels` must be in [0, k), which is not checked."""
    memberships = csc_array((weights, labels, np.arange(len(labels) + 1)), (k, len(labels)))
    return sum_rows(memberships.tocsr(), matrix)


def _get_arrays(matrix: Sparse) -> CsrArrays:
    return as_contiguous(matrix.indptr, np.int64), as_contiguous(matrix.indices, np.int32), as_contiguous(matrix.data)


@lean_kernel
def _add_rows(coefficients: CsrArrays, matrix: CsrArrays, start: int, stop: int, sums: Array) -> None:
    term_starts, rows, factors = coefficients
    starts, columns, values = matrix
    for index in range(start, stop):
        row_sums = sums[index]
        for term in range(term_starts[index], term_starts[index + 1]):
            row, factor = rows[term], factors[term]
            for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
                row_sums[unsigned(columns[entry])] += factor * values[entry]
