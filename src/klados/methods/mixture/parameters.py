"""The parameters of a mixture, their prior, and the M-step. Every function takes a batch of runs."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from klados.methods.mixture.kernels import CLASS_LANES, LOG_TWO_PI, DensityTerms, PosteriorSums
from klados.runtime.arrays import Array, as_contiguous

type Covariance = Literal["diagonal", "tied", "full"]

_MIN_PROBABILITY = 1e-100  # keeps the logarithms finite without a prior
_MIN_WEIGHT = 1e-200
_RELATIVE_RIDGE = 1e-11  # of the mean squared deviation, whose rounding error it must exceed
_ABSOLUTE_RIDGE = 1e-24  # of the column's variance
_COLLAPSE_RIDGE_RATIO = 100  # a conditional variance within this factor of the ridge is 0
_EXTRA_COVARIANCE_ROWS = 5  # a covariance has this many pseudo-rows, plus one for each column


class Parameters(NamedTuple):
    """The parameters of a batch of runs, for the encoded columns. Each array is indexed by run and then by class.

    Attributes:
        shares: The prior probability of each class.
        level_probabilities: By slot. That of a missing value is 1.
    """

    shares: Array
    level_probabilities: Array
    means: Array
    covariances: Array

    @classmethod
    def from_batches(cls, batches: Iterable[Parameters]) -> Parameters:
        return cls(*map(np.concatenate, zip(*batches)))

    def take_runs(self, runs: Array | slice) -> Parameters:
        return Parameters(*(array[runs] for array in self))

    def take_classes(self, classes: Array) -> Parameters:
        return Parameters(*(array.take(classes, axis=1) for array in self))

    def build_terms(self) -> DensityTerms:
        """Return the parameters in the form that the E-step reads."""
        run_count, k, slot_count = self.level_probabilities.shape
        level_logs = np.zeros((run_count, slot_count, -(-k // CLASS_LANES) * CLASS_LANES))
        level_logs[:, :, :k] = np.log(self.level_probabilities).mT
        if is_diagonal(self.covariances):
            whitening, precisions = self.covariances**-0.5, 1 / self.covariances
        else:
            whitening = np.tril(np.linalg.inv(np.linalg.cholesky(self.covariances)))
            precisions = whitening.mT @ whitening
        missing_logs = LOG_TWO_PI / 2 - np.log(get_diagonals(whitening))
        terms = np.log(self.shares) - missing_logs.sum(axis=2), level_logs, self.means, whitening, precisions
        return DensityTerms(*map(as_contiguous, (*terms, missing_logs)))


class Prior(NamedTuple):
    """What keeps probabilities and variances above 0.

    Attributes:
        weight: The weight of the pseudo-row that the classes share, or 0 for maximum likelihood.
        level_offsets: The first slot of each categorical column, and then the slot count.
        margins: By slot, the level's share of its column's non-missing values.
        variances: The variance of each numeric column.
        min_variances: The lower bound of its variance in a class.
    """

    weight: float
    level_offsets: Array
    margins: Array
    variances: Array
    min_variances: Array


def is_diagonal(matrices: Array) -> bool:
    return bool(matrices.shape[-1] == 1)


def get_diagonals(matrices: Array) -> Array:
    """Return a writable view of the diagonals of `matrices`, which have a covariance's shape."""
    diagonals: Array = matrices[..., 0] if is_diagonal(matrices) else np.einsum("...ii->...i", matrices)
    return diagonals


def count_parameters(k: int, prior: Prior, covariance: Covariance) -> int:
    """Return the number of free parameters. A level that no row has is not one."""
    numeric_count = len(prior.variances)
    level_counts = np.add.reduceat(prior.margins > 0, prior.level_offsets[:-1])
    pair_count = numeric_count * (numeric_count + 1) // 2
    covariance_count = {"diagonal": k * numeric_count, "tied": pair_count, "full": k * pair_count}[covariance]
    return k - 1 + k * int(np.maximum(level_counts - 1, 0).sum() + numeric_count) + covariance_count


def normalize_levels(level_weights: Array, level_offsets: Array) -> Array:
    """Return `level_weights`, whose last axis is the slot, as shares of each column's non-missing values."""
    weights = level_weights.copy()
    weights[..., level_offsets[:-1]] = 0
    totals = np.add.reduceat(weights, level_offsets[:-1], axis=-1)
    shares: Array = weights / np.maximum(totals, _MIN_WEIGHT).repeat(np.diff(level_offsets), axis=-1)
    return shares


def estimate_parameters(
    sums: PosteriorSums, previous_means: Array, prior: Prior, covariance: Covariance
) -> tuple[Parameters, Array]:
    """Return the parameters that `sums` imply, and whether each run has a class whose covariance is singular."""
    k = sums.class_weights.shape[1]
    pseudo_weight = prior.weight / k + _MIN_WEIGHT
    class_weights = sums.class_weights + pseudo_weight
    probabilities = normalize_levels(
        sums.level_weights[:, :, :k].mT + pseudo_weight * prior.margins, prior.level_offsets
    )
    probabilities[..., prior.level_offsets[:-1]] = 1
    shifts = sums.deviations / np.maximum(sums.class_weights, _MIN_WEIGHT)[..., None]
    covariances, is_collapsed = _estimate_covariances(sums, shifts, prior, covariance)
    shares = class_weights / class_weights.sum(axis=1, keepdims=True)
    parameters = Parameters(
        np.maximum(shares, _MIN_PROBABILITY),
        np.maximum(probabilities, _MIN_PROBABILITY),
        previous_means + shifts,
        covariances,
    )
    return parameters, is_collapsed


def _estimate_covariances(
    sums: PosteriorSums, shifts: Array, prior: Prior, covariance: Covariance
) -> tuple[Array, Array]:
    """Shrink each class's covariance towards the pooled one, and the pooled correlations towards 0."""
    run_count, k, numeric_count = shifts.shape
    if not numeric_count:
        return sums.products, np.zeros(run_count, bool)
    class_weights = np.maximum(sums.class_weights, _MIN_WEIGHT)[..., None, None]
    total_weight = class_weights.sum(axis=1, keepdims=True)
    ridges = _RELATIVE_RIDGE * get_diagonals(sums.products) + _ABSOLUTE_RIDGE * prior.variances * class_weights[..., 0]
    if is_diagonal(sums.products):
        scatters = sums.products - (sums.deviations * shifts)[..., None]
    else:
        scatters = sums.products + np.tril(sums.products, -1).mT - sums.deviations[..., None] * shifts[..., None, :]
    get_diagonals(scatters)[...] += ridges
    pooled_scatter = scatters.sum(axis=1, keepdims=True)
    pseudo_weight = prior.weight * (numeric_count + _EXTRA_COVARIANCE_ROWS)
    pooled = pooled_scatter / (total_weight + pseudo_weight)
    get_diagonals(pooled)[...] = get_diagonals(pooled_scatter / total_weight)
    if covariance == "tied":
        covariances, ridges = pooled.repeat(k, axis=1), ridges.sum(axis=1, keepdims=True) / total_weight[..., 0]
    else:
        covariances = (scatters + pseudo_weight * pooled) / (class_weights + pseudo_weight)
        ridges = ridges / class_weights[..., 0]
    variances = get_diagonals(covariances)
    if prior.weight:
        np.maximum(variances, prior.min_variances, out=variances)
        return covariances, np.zeros(run_count, bool)
    conditional = variances if is_diagonal(covariances) else get_diagonals(np.linalg.cholesky(covariances)) ** 2
    return covariances, (conditional < _COLLAPSE_RIDGE_RATIO * ridges).any(axis=(1, 2))
