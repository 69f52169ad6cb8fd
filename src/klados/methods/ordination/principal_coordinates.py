"""Principal coordinates analysis (Gower, 1966): axes whose distances come closest to given dissimilarities.

With D² the squared dissimilarities and H the weighted centring, −½ H D² H would hold the inner products between the
rows if they lay in a Euclidean space. Its eigenvectors give the coordinates. A negative eigenvalue shows that they
do not. A large matrix is only ever multiplied, straight from its condensed form.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from klados.data.encoder import compute_slot_offsets
from klados.data.numeric_matrix import MAX_MAGNITUDE
from klados.distance.kernels import condensed
from klados.distance.spaces.base import MatrixSpace
from klados.errors import InputError
from klados.methods.ordination.eigen import BLOCK_WIDTH, compute_operator_spectrum, compute_signs, create_random_block
from klados.methods.ordination.loadings import Loadings, RowCoordinates
from klados.runtime.arrays import Array, as_readonly, unsigned
from klados.runtime.blas import limit_blas_threads
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Job, Progress, advance_progress
from klados.runtime.simd import Lanes, broadcast_scalar, load, multiply_add, store

_STRIPE_COUNT = 8
_ROW_GROUP_SIZE = 4


class PrincipalCoordinates(NamedTuple):
    """The result of PCoA. `loadings` applies to a row's squared dissimilarities to the fitted rows (Gower, 1968)."""

    eigenvalues: Array
    total_inertia: float
    loadings: Loadings
    row_coordinates: RowCoordinates


def compute_principal_coordinates(space: MatrixSpace, weights: Array, n_axes: int | None) -> PrincipalCoordinates:
    """Return the principal coordinates of the points of a dissimilarity matrix."""
    shares = weights / weights.sum()
    sqrt_shares = np.sqrt(shares)[:, None]
    # The pass for the mean squares has spare SIMD lanes, which compute better initial vectors for the solver.
    probes = sqrt_shares * create_random_block(len(space), BLOCK_WIDTH)
    probes -= np.outer(shares, probes.sum(axis=0))
    probes[:, 0] = shares
    probe_products = _multiply_squares(space, probes)
    mean_squares = probe_products[:, 0].copy()  # of each row's dissimilarities
    total = float(shares @ mean_squares) / 2
    if not total < MAX_MAGNITUDE**2:
        raise InputError(f"The dissimilarities are beyond {MAX_MAGNITUDE:g}. Rescale them.")

    def multiply_gram(vectors: Array) -> Array:
        """Return −½ H D² Hᵀ times `vectors`."""
        images = _multiply_squares(space, vectors - np.outer(shares, vectors.sum(axis=0)))
        products: Array = (shares @ images - images) / 2
        return products

    def build_matrix() -> Array:
        squares = np.square(space.compute_all_pairs(space))
        matrix: Array = (mean_squares[:, None] + mean_squares - 2 * total - squares) / 2 * sqrt_shares * sqrt_shares.T
        return matrix

    with limit_blas_threads(len(space.matrix)):  # BLAS's idle threads would spin while ours multiply
        initial_vectors = sqrt_shares * (probe_products - shares @ probe_products)
        spectrum = compute_operator_spectrum(
            lambda block: sqrt_shares * multiply_gram(sqrt_shares * block),
            build_matrix,
            len(space),
            n_axes,
            initial_vectors,
        )
        scaled_vectors = sqrt_shares * spectrum.vectors / np.sqrt(spectrum.kept_values)
        # Dividing by `sqrt_shares` is inaccurate for rows of little or no weight.
        coordinates = (
            multiply_gram(scaled_vectors)
            if np.ptp(shares)
            else spectrum.vectors / sqrt_shares * np.sqrt(spectrum.kept_values)
        )
    signs = compute_signs(coordinates * sqrt_shares)
    loadings = Loadings.from_eigenvectors(
        mean_squares, np.ones(len(space)), -scaled_vectors * signs / 2, compute_slot_offsets([])
    )
    return PrincipalCoordinates(
        spectrum.values, total, loadings, RowCoordinates(coordinates * signs, mean_squares - total)
    )


def _multiply_squares(space: MatrixSpace, vectors: Array) -> Array:
    """Return D² times `vectors`. Each stripe of the triangle accumulates into a separate array."""
    row_count, width = vectors.shape
    matrix, origins = as_readonly(space.matrix), condensed.compute_origins(row_count)
    edges = (row_count * (1 - np.sqrt(np.linspace(1, 0, _STRIPE_COUNT + 1)))).astype(int).tolist()
    padded = np.ascontiguousarray(np.pad(vectors, ((0, 0), (0, -width % BLOCK_WIDTH))))

    def multiply(stripe: tuple[int, int]) -> Array:
        out = np.zeros(padded.shape)
        _multiply_stripe(matrix, origins, padded, *stripe, out, job.progress)
        return out

    job = Job("Finding the axes", len(matrix) * padded.shape[1], row_count // _ROW_GROUP_SIZE)
    products: Array = np.sum(job.map(multiply, list(pairwise(edges))), axis=0)
    return products[:, :width]


@lean_kernel
def _multiply_stripe(
    matrix: Array, origins: Array, vectors: Array, start: int, stop: int, out: Array, progress: Progress
) -> None:
    """Add each entry (i, j) to rows i and j of `out`. Groups of four rows share the loads of the later rows."""
    row_count = len(vectors)
    for a in range(start, stop, _ROW_GROUP_SIZE):
        is_full_group = a + _ROW_GROUP_SIZE <= stop
        for column in range(0, vectors.shape[1], BLOCK_WIDTH):
            for row in range(a, min(a + _ROW_GROUP_SIZE, stop)):
                for other_row in range(row + 1, a + _ROW_GROUP_SIZE if is_full_group else row_count):
                    square = _load_square(matrix, origins[row] + other_row)
                    _add_lanes(out, row, column, square * load(vectors, (other_row, column), BLOCK_WIDTH))
                    _add_lanes(out, other_row, column, square * load(vectors, (row, column), BLOCK_WIDTH))
            if is_full_group:
                _multiply_row_group(matrix, origins, vectors, a, column, out)
        if advance_progress(progress):
            return


@inline
def _multiply_row_group(matrix: Array, origins: Array, vectors: Array, a: int, column: int, out: Array) -> None:
    """Add the entries between four rows, from row `a` on, and all later rows."""
    origin_a, origin_b, origin_c, origin_d = origins[a], origins[a + 1], origins[a + 2], origins[a + 3]
    sum_a = sum_b = sum_c = sum_d = broadcast_scalar(0.0, BLOCK_WIDTH)
    for other_row in range(a + _ROW_GROUP_SIZE, len(vectors)):
        other_vector, other_sum = (
            load(vectors, (other_row, column), BLOCK_WIDTH),
            load(out, (other_row, column), BLOCK_WIDTH),
        )
        square = _load_square(matrix, origin_a + other_row)
        sum_a = multiply_add(square, other_vector, sum_a)
        other_sum = multiply_add(square, load(vectors, (a, column), BLOCK_WIDTH), other_sum)
        square = _load_square(matrix, origin_b + other_row)
        sum_b = multiply_add(square, other_vector, sum_b)
        other_sum = multiply_add(square, load(vectors, (a + 1, column), BLOCK_WIDTH), other_sum)
        square = _load_square(matrix, origin_c + other_row)
        sum_c = multiply_add(square, other_vector, sum_c)
        other_sum = multiply_add(square, load(vectors, (a + 2, column), BLOCK_WIDTH), other_sum)
        square = _load_square(matrix, origin_d + other_row)
        sum_d = multiply_add(square, other_vector, sum_d)
        store(out, (other_row, column), multiply_add(square, load(vectors, (a + 3, column), BLOCK_WIDTH), other_sum))
    _add_lanes(out, a, column, sum_a)
    _add_lanes(out, a + 1, column, sum_b)
    _add_lanes(out, a + 2, column, sum_c)
    _add_lanes(out, a + 3, column, sum_d)


@inline
def _add_lanes(out: Array, row: int, column: int, lanes: Lanes) -> None:
    store(out, (row, column), load(out, (row, column), BLOCK_WIDTH) + lanes)


@inline
def _load_square(matrix: Array, index: int) -> Lanes:
    entry = np.float64(matrix[unsigned(index)])
    return broadcast_scalar(entry * entry, BLOCK_WIDTH)
