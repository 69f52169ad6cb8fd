"""Impute missing coordinates by their conditional mean under probabilistic PCA (Tipping and Bishop, 1999).

Imputing the overall mean would pull incomplete rows together. The conditional mean moves each towards the rows that
resemble it on its known coordinates, and equals the overall mean where columns are uncorrelated.
"""

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.blas import limit_blas_threads

_MAX_RANK = 10
_MIN_ROWS_PER_COMPONENT = 10  # so that the loadings are averages, which neither overfit nor reveal a row
_MIN_NOISE_SHARE = 0.02  # of the mean variance; bounds the extrapolation from collinear columns
_OVERSAMPLING, _POWER_ITERATIONS = 10, 6
_MAX_GRAM_WIDTH = 400  # up to it, one Gram matrix takes fewer operations than the iterations on the rows


def fit_loadings(points: Array, weights: Array) -> Array:
    """Return the loadings divided by the noise deviation, by coordinate and component.

    Args:
        points: Centred coordinates, with NaN for a missing one.
        weights: The frequency weight of each row.
    """
    is_known, shares = ~np.isnan(points), weights / weights.sum()
    rank = int(min(_MAX_RANK, points.shape[1] - 1, weights.sum() // _MIN_ROWS_PER_COMPONENT))
    # Zeros in place of missing values shrink a variance by the known share, and a covariance by about its square.
    known_shares = np.einsum("i,ij->j", shares, is_known)
    scaled = points * np.sqrt(shares)[:, None]
    scaled /= np.sqrt(known_shares)
    scaled[~is_known] = 0
    if rank < 1 or not scaled.any():
        return np.zeros((points.shape[1], 0))
    variances, axes = _compute_principal_axes(scaled, rank)
    total_variance = np.einsum("ij,ij->", scaled, scaled)
    noise = max(
        (total_variance - variances.sum()) / (len(axes) - len(variances)), _MIN_NOISE_SHARE * total_variance / len(axes)
    )
    loadings: Array = axes * np.sqrt(np.maximum(variances / noise - 1, 0))
    return loadings


def _compute_principal_axes(rows: Array, rank: int) -> tuple[Array, Array]:
    """Return the leading eigenvalues and eigenvectors of rowsᵀ rows, by subspace iteration if there are many."""
    basis = np.eye(rows.shape[1]) if rows.shape[1] <= rank + _OVERSAMPLING else None
    with limit_blas_threads(np.inf):  # the rounding must not depend on the number of threads
        is_gram_faster = rows.shape[1] <= min(len(rows), _MAX_GRAM_WIDTH)
        gram = rows.T @ rows if is_gram_faster else None

        def multiply_by_gram(vectors: Array) -> Array:
            product: Array = rows.T @ (rows @ vectors) if gram is None else gram @ vectors
            return product

        if basis is None:
            basis = np.random.default_rng(0).normal(size=(rows.shape[1], rank + _OVERSAMPLING))
            for _ in range(_POWER_ITERATIONS):
                basis = np.linalg.qr(multiply_by_gram(basis)).Q
        variances, rotation = np.linalg.eigh(basis.T @ multiply_by_gram(basis))
        return variances[-rank:], basis @ rotation[:, -rank:]


def impute_missing(points: Array, loadings: Array) -> Array:
    """Replace each NaN in the centred `points` in place, and return them."""
    if not np.isnan(points).any():
        return points
    rows = np.flatnonzero(np.isnan(points).any(axis=1))
    incomplete = points[rows]
    is_missing = np.isnan(incomplete)
    incomplete[is_missing] = 0
    if loadings.shape[1]:
        # Unlike BLAS, einsum gives equal rows identical results at any row index.
        outer_products = np.einsum("ja,jb->jab", loadings, loadings)
        precisions = np.einsum("ij,jab->iab", 1.0 - is_missing, outer_products) + np.eye(loadings.shape[1])
        scores = np.linalg.solve(precisions, np.einsum("ij,ja->ia", incomplete, loadings)[..., None])[..., 0]
        incomplete = np.where(is_missing, np.einsum("ia,ja->ij", scores, loadings), incomplete)
    points[rows] = incomplete
    return points
