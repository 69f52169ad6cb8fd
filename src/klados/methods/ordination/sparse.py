"""The principal axes of sparse rows. Centring would make them dense, so it is applied within each product.

The eigenproblem is that of the shorter side of the design matrix: its covariance, or the products between its rows.
"""

from typing import NamedTuple

import numpy as np

from klados.data.adapters.sparse import Sparse, replace_values, split_by_entry_count
from klados.distance.spaces.sparse import CompressedMatrix
from klados.methods.ordination.eigen import Spectrum, compute_operator_spectrum
from klados.runtime.arrays import Array, allocate_aligned, as_contiguous, signed, unsigned
from klados.runtime.bits import prefetch
from klados.runtime.blas import limit_blas_threads
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import Job, reuse_workers, split_into_slices
from klados.runtime.simd import load, store

_LANES = 4  # also the width of a Lanczos block
_PREFETCH_DISTANCE = 16  # entries
_IDENTITY_BLOCK_WIDTH = 32
_MAX_ROUNDING_DEVIATION = 2.0**-48  # relative to the mean


def compute_sparse_moments(matrix: Sparse, shares: Array) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation under the row weights `shares`, which add up to 1."""
    mean, pattern = shares @ matrix, replace_values(matrix, np.ones(matrix.nnz))
    squares = shares @ replace_values(matrix, np.square(matrix.data - mean[matrix.indices]))
    has_zeros = np.sign(shares) @ pattern < np.count_nonzero(shares)  # exact, unlike a sum of shares
    zero_shares = has_zeros * np.maximum(1 - shares @ pattern, 0)
    deviation = np.sqrt(squares + zero_shares * np.square(mean))
    return mean, np.where(deviation > _MAX_ROUNDING_DEVIATION * abs(mean), deviation, 0)


def compute_sparse_spectrum(matrix: Sparse, shares: Array, mean: Array, scale: Array, n_axes: int | None) -> Spectrum:
    """Return the eigenpairs of the covariance of `matrix` × `scale`, whose vectors have a row for each column."""
    roots, columns = np.sqrt(shares), np.flatnonzero(scale)
    scaled = replace_values(matrix, matrix.data * roots.repeat(np.diff(matrix.indptr)) * scale[matrix.indices])
    scaled, center = scaled[:, columns], (mean * scale)[columns]
    design = _CenteredMatrix(CompressedMatrix.from_sparse(scaled), roots, center)
    transposed = _CenteredMatrix(CompressedMatrix.from_sparse(scaled.tocsc()), center, roots)
    if len(roots) >= len(columns):
        values, active_vectors = _compute_product_spectrum(transposed, design, n_axes)
    else:
        values, row_vectors = spectrum = _compute_product_spectrum(design, transposed, n_axes)
        active_vectors = transposed.multiply(row_vectors) / np.sqrt(spectrum.kept_values)
    vectors = np.zeros((len(scale), active_vectors.shape[1]))
    vectors[columns] = active_vectors
    return Spectrum(values, vectors)


class _CenteredMatrix(NamedTuple):
    """A sparse matrix minus the outer product of `left` and `right`."""

    rows: CompressedMatrix
    left: Array
    right: Array

    def multiply(self, block: Array) -> Array:
        width, row_count, entry_count = block.shape[1], len(self.left), len(self.rows.indices)
        block = as_contiguous(np.pad(block, ((0, 0), (0, -width % _LANES))) if width % _LANES else block)
        product, offsets = allocate_aligned((row_count, block.shape[1])), -(self.right @ block)
        parts = split_by_entry_count(row_count, entry_count)
        job = Job("Finding the axes", entry_count * width)
        job.map(lambda part: _multiply_rows(self, part.start, part.stop, block, offsets, product), parts)
        return product[:, :width]


@lean_kernel
def _multiply_rows(matrix: _CenteredMatrix, start: int, stop: int, block: Array, offsets: Array, out: Array) -> None:
    starts, indices, values = matrix.rows
    last_entry = unsigned(len(indices) - 1)
    for row in range(start, stop):
        for first in range(0, len(offsets), _LANES):
            sums = load(offsets, first, _LANES) * matrix.left[row]
            for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
                upcoming_entry = min(entry + unsigned(_PREFETCH_DISTANCE), last_entry)
                prefetch(block, signed(indices[upcoming_entry]) * len(offsets) + first)
                sums += load(block, (unsigned(indices[entry]), first), _LANES) * values[entry]
            store(out, (row, first), sums)


@reuse_workers()
def _compute_product_spectrum(transposed: _CenteredMatrix, matrix: _CenteredMatrix, n_axes: int | None) -> Spectrum:
    """Return the eigenpairs of the product of `transposed` and `matrix`."""
    order = len(matrix.right)

    def multiply_block(block: Array) -> Array:
        return transposed.multiply(matrix.multiply(block))

    def build_product() -> Array:
        product = np.eye(order)
        for columns in split_into_slices(order, _IDENTITY_BLOCK_WIDTH):
            product[:, columns] = multiply_block(product[:, columns])
        return product

    with limit_blas_threads(len(matrix.rows.indices) * _LANES):  # its idle threads would spin during each product
        return compute_operator_spectrum(multiply_block, build_product, order, n_axes, block_width=_LANES)
