"""AU and BP from the fraction p of resamples that recover a merge at each scale r.

The model is −Φ⁻¹(p) = v √r + c / √r, where v is the signed distance from the data to the boundary of the region in
which the merge occurs, and c is that boundary's curvature. Then AU = 1 − Φ(v − c), and BP = 1 − Φ(v + c).
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr, ndtri

from klados.runtime.arrays import Array

_MIN_FRACTION = 0.001  # a fraction within this of 0 or 1 has no reliable quantile
_MIN_SCALE_COUNT = 3


class MultiscaleFit(NamedTuple):
    """The estimates for each merge. `au_se` is the Monte Carlo standard error of `au`."""

    au: Array
    bp: Array
    au_se: Array


def fit_multiscale(counts: Array, resample_counts: Array, scales: Array) -> MultiscaleFit:
    """Fit by weighted least squares. `counts` has a row for each merge and a column for each of `scales`.

    With under three usable fractions, AU and BP are both 0 or both 1, whichever is nearer to the mean fraction.
    """
    fractions = counts / resample_counts
    is_usable = (fractions > _MIN_FRACTION) & (fractions < 1 - _MIN_FRACTION)
    is_fitted = is_usable.sum(axis=1) >= _MIN_SCALE_COUNT
    au = (fractions.mean(axis=1) >= 0.5).astype(np.float64)
    bp, au_se = au.copy(), np.zeros(len(au))

    fractions = np.where(is_usable, fractions, 0.5)[is_fitted]
    quantiles, design = -ndtri(fractions), np.column_stack([scales**0.5, scales**-0.5])
    weights = is_usable[is_fitted] * resample_counts * _compute_density(quantiles) ** 2 / (fractions * (1 - fractions))
    covariances = np.linalg.inv(np.einsum("ms,sa,sb->mab", weights, design, design))
    distance, curvature = np.einsum("mab,sb,ms->am", covariances, design, weights * quantiles)
    au[is_fitted], bp[is_fitted] = ndtr(curvature - distance), ndtr(-curvature - distance)
    variances = covariances[:, 0, 0] + covariances[:, 1, 1] - 2 * covariances[:, 0, 1]
    au_se[is_fitted] = _compute_density(distance - curvature) * np.sqrt(variances)
    return MultiscaleFit(au, bp, au_se)


def _compute_density(quantiles: Array) -> Array:
    density: Array = np.exp(-(quantiles**2) / 2) / np.sqrt(2 * np.pi)
    return density
