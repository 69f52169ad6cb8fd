"""The eigenpairs of a symmetric matrix: all of a small one's, and the first few of a large one's.

The large case is the block Lanczos method (Golub and Underwood, 1977), with full reorthogonalization. It runs until
the pairs are exact to rounding, so they do not depend on its fixed initial block.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from klados.errors import InputError
from klados.runtime.arrays import Array
from klados.runtime.blas import limit_blas_threads
from klados.runtime.jobs import Job, split_for_threads
from klados.runtime.resources import check_memory

BLOCK_WIDTH = 8  # products take a multiple of this many vectors
_MAX_DENSE_ORDER = 1_000  # rows of the matrix
DEFAULT_AXIS_COUNT = 5
_MAX_RESIDUAL = 1e-10  # convergence tolerance, relative to the largest eigenvalue
_MIN_EIGENVALUE_RATIO = 1e-13  # relative to the largest eigenvalue; a smaller one is a rounded 0
_TIE_RATIO = 1 - 1e-9
_DISTINCT_RATIO = 1 - 1e-6  # closer eigenvalues may be copies of one
_TEST_SIZE_RATIO = 1.1  # by which the basis grows between tests of convergence
_DENSE_COPY_COUNT = 5  # the matrix, LAPACK's copy and workspace, and the vectors
_MIN_INDEPENDENT_SHARE = 1e-3  # of a block's sum of squares, in its weakest direction
_MIN_PART_CELL_COUNT = 1 << 18  # of the basis


class Spectrum(NamedTuple):
    """Eigenpairs.

    Attributes:
        values: In descending order, without zeros. For a large matrix, only those of `vectors`.
        vectors: A column for each axis that is kept.
    """

    values: Array
    vectors: Array

    @property
    def kept_values(self) -> Array:
        """The eigenvalues of the kept axes."""
        return self.values[: self.vectors.shape[1]]


def compute_spectrum(matrix: Array, n_axes: int | None) -> Spectrum:
    """Return the eigenvalues of `matrix` and its first `n_axes` vectors, by default up to `DEFAULT_AXIS_COUNT`."""
    if _is_lanczos_faster(len(matrix), n_axes):
        return compute_operator_spectrum(lambda block: matrix @ block, lambda: matrix, len(matrix), n_axes)
    values, vectors = np.linalg.eigh(matrix)
    return _truncate_spectrum(values[::-1], vectors[:, ::-1], n_axes)


def compute_operator_spectrum(
    multiply: Callable[[Array], Array],
    build_matrix: Callable[[], Array],
    order: int,
    n_axes: int | None,
    initial_vectors: Array | None = None,
    block_width: int | None = None,
) -> Spectrum:
    """As `compute_spectrum`, but call `build_matrix` only if `order` is small. Otherwise use `multiply`.

    `initial_vectors` approximate the first eigenvectors, and replace random columns in the initial block. A small
    `block_width`, of 2 or more, needs fewer products in all, and suits a `multiply` whose time is linear in the width.
    """
    if _is_lanczos_faster(order, n_axes):
        pairs = _find_leading_pairs(multiply, order, n_axes or DEFAULT_AXIS_COUNT, initial_vectors, block_width)
        return _truncate_spectrum(*pairs, n_axes)
    _check_memory(_DENSE_COPY_COUNT * order, order, n_axes or DEFAULT_AXIS_COUNT)
    return compute_spectrum(build_matrix(), n_axes)


def create_random_block(order: int, width: int) -> Array:
    """Return reproducible random columns, which are almost surely not orthogonal to any eigenvector."""
    return np.random.default_rng(0).standard_normal((order, width))


def compute_signs(vectors: Array) -> Array:
    """Return for each column the sign that makes its largest entry positive. The first wins a tie."""
    magnitudes = abs(vectors)
    largest_rows = (magnitudes >= _TIE_RATIO * magnitudes.max(axis=0)).argmax(axis=0)
    signs: Array = np.sign(vectors[largest_rows, np.arange(vectors.shape[1])])
    return signs


def format_axis_count(count: int) -> str:
    return "1 axis" if count == 1 else f"{count:,} axes"


def _is_lanczos_faster(order: int, n_axes: int | None) -> bool:
    return order > max(_MAX_DENSE_ORDER, 40 * (n_axes or DEFAULT_AXIS_COUNT))


def _check_memory(vector_count: int, order: int, n_axes: int) -> None:
    check_memory(8 * vector_count * order, f"Finding {n_axes:,} axes", "Lower n_axes.")


def _truncate_spectrum(values: Array, vectors: Array, n_axes: int | None) -> Spectrum:
    values = values[abs(values) > _MIN_EIGENVALUE_RATIO * abs(values).max(initial=0)]
    available_count = int(np.count_nonzero(values > 0))
    if not available_count:
        raise InputError("The rows do not differ, so there are no axes. Give rows or columns that vary.")
    if n_axes is not None and n_axes > available_count:
        axes = format_axis_count(available_count)
        raise InputError(f"n_axes={n_axes}, but these data have only {axes}. Ask for at most {available_count:,}.")
    return Spectrum(values, np.ascontiguousarray(vectors[:, : n_axes or min(available_count, DEFAULT_AXIS_COUNT)]))


def _find_leading_pairs(
    multiply: Callable[[Array], Array], order: int, n_axes: int, initial_vectors: Array | None, width: int | None
) -> tuple[Array, Array]:
    """Return the first `n_axes` eigenpairs. A block of `width` vectors finds at most that many copies of a value."""
    if width is not None and width < n_axes:
        values, vectors = _run_block_lanczos(multiply, order, n_axes, width)
        if (values[width - 1 :] < _DISTINCT_RATIO * values[: 1 - width]).all():
            return values, vectors
    return _run_block_lanczos(multiply, order, n_axes, -(-n_axes // BLOCK_WIDTH) * BLOCK_WIDTH, initial_vectors)


def _run_block_lanczos(
    multiply: Callable[[Array], Array], order: int, n_axes: int, width: int, initial_vectors: Array | None = None
) -> tuple[Array, Array]:
    """Extend a block Krylov basis until the first `n_axes` Ritz pairs converge."""
    storage, size, next_test_size = np.empty((0, order)), 0, n_axes  # the basis is the first `size` rows
    reduced = np.empty((0, 0))  # the lower triangle of the matrix projected onto the basis
    block = create_random_block(order, width).T
    if initial_vectors is not None:
        block[: initial_vectors.shape[1]] = initial_vectors.T
    while True:
        block = _orthonormalize(block[: order - size], storage[:size])
        if size + len(block) > len(storage):
            capacity = min(2 * size + 4 * n_axes + 8 * width, order)
            _check_memory(capacity, order, n_axes)
            storage, previous_storage = np.empty((capacity, order)), storage
            storage[:size] = previous_storage[:size]
        start, size = max(size - width, 0), size + len(block)
        storage[size - len(block) : size] = block
        block = multiply(np.ascontiguousarray(block.T)).T.copy()  # only the newest block maps outside the basis
        reduced = np.pad(reduced, (0, len(block)))
        reduced[-len(block) :, start:] = _subtract_projection(block, storage[start:size])  # earlier products are 0
        if size < min(next_test_size, order):
            continue
        values, ritz_vectors = np.linalg.eigh(reduced)
        leading, next_test_size = ritz_vectors[:, ::-1][:, :n_axes], int(_TEST_SIZE_RATIO * size)
        residuals = np.linalg.qr(block.T / (abs(values).max() or 1), "r") @ leading[-len(block) :]
        if np.linalg.norm(residuals, axis=0).max() <= _MAX_RESIDUAL or size == order:
            return values[::-1][:n_axes], storage[:size].T @ leading


def _orthonormalize(block: Array, basis: Array) -> Array:
    """Orthonormalize `block` against `basis`. One pass leaves a nearly dependent vector inaccurate, so it gets more."""
    block = block / (abs(block).max() or 1)  # keeps the squares in range
    squared_norm = np.einsum("ij,ij->", block, block)
    _subtract_projection(block, basis)
    values, vectors = np.linalg.eigh(block @ block.T)
    if values[0] > _MIN_INDEPENDENT_SHARE * squared_norm:
        return np.asarray((vectors / np.sqrt(values)).T @ block)
    block = np.linalg.qr(block.T)[0].T
    _subtract_projection(block, basis)
    return np.linalg.qr(block.T)[0].T


def _subtract_projection(block: Array, basis: Array) -> Array:
    """Subtract `block @ basis.T @ basis` from `block`, and return `block @ basis.T`. Threads split the columns."""
    parts = split_for_threads(block.shape[1], _MIN_PART_CELL_COUNT // (len(basis) + 1) + 1)
    job = Job("Finding the axes", basis.size * len(block) if len(parts) > 1 else 0)

    def subtract_part(columns: slice) -> None:
        block[:, columns] -= coefficients @ basis[:, columns]

    with limit_blas_threads(job.size):
        coefficients: Array = np.sum(job.map(lambda columns: block[:, columns] @ basis[:, columns].T, parts), axis=0)
        job.map(subtract_part, parts)
    return coefficients
