"""`Problem`: the encoded rows that a mixture is fitted on, with their sample size and the prior."""

import math
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np

from klados.data.embedding import MAX_EMBEDDED_ROWS
from klados.data.partitioned.partitions import Partitions, SinglePartition
from klados.data.row_transforms import HellingerTransform
from klados.data.weights import has_integer_weights
from klados.methods.mixture.kernels import DensityTerms, PosteriorSums
from klados.methods.mixture.parameters import Parameters, Prior, normalize_levels
from klados.methods.mixture.passes import add_sums, compute_posteriors, compute_sums
from klados.methods.prototypes import sampling
from klados.methods.prototypes.budgets import count_rows
from klados.methods.prototypes.kernels.points import Points
from klados.methods.prototypes.solver import InMemorySolver, Solver
from klados.runtime.arrays import Array
lazy from klados.methods.prototypes.dask_driver import DaskSolver

MAX_CORRELATED_COLUMNS = 100
_MIN_COLLINEAR_COLUMNS = 5  # fewer may be collinear because distant classes lie on a line
_MIN_EIGENVALUE = 1e-5  # of the correlation matrix


class Classification(NamedTuple):
    """The weight of the rows whose most probable class is each class, and the weighted sum of the rows' entropies."""

    class_weights: Array
    entropy: float


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows to fit.

    Attributes:
        row_count: The number of points of positive weight in `partitions`.
        total_weight: Their weight.
        sample_size: The n of the reported criteria: the total of frequency weights, or else the number of rows.
        observation_count: The number of independent observations, which copies of a row do not raise. It scales the
            prior, and the criteria that select k and the covariance.
        log_jacobian: What the log-likelihood gains if the numeric columns are unscaled.
        has_collinear_columns: Whether some numeric columns are linear combinations of others, up to rounding.
        is_sample: Whether `partitions` holds only a sample of a Dask table.
    """

    partitions: Partitions[Points]
    row_count: int
    total_weight: float
    sample_size: float
    observation_count: float
    log_jacobian: float
    prior: Prior
    has_collinear_columns: bool
    is_sample: bool = False

    @classmethod
    def from_solver(cls, solver: Solver, prior_strength: float) -> Problem:
        if isinstance(solver, InMemorySolver):
            partitions: Partitions[Points] = SinglePartition(solver.points)
            weight_summaries = [_summarize_weights(solver.row_weights)]
            row_count = count_rows(solver.points)
        else:
            partitions = cast(Partitions[Points], cast(DaskSolver, solver).partitions.map(attrgetter("points")))
            weight_summaries = partitions.map(attrgetter("row_weights")).collect(_summarize_weights)
            row_count = sum(count for _, count, _ in weight_summaries)
        totals, counts, integer_flags = zip(*weight_summaries)
        are_frequencies = all(integer_flags) if solver.weight_kind is None else solver.weight_kind == "frequency"
        total_weight = float(sum(totals))
        sample_size = total_weight if are_frequencies else float(sum(counts))
        sample = solver.evaluation_sample
        sample_rows = np.flatnonzero(sample.row_weights)
        observation_count = len(sample_rows) if len(sample_rows) < MAX_EMBEDDED_ROWS else sample_size

        level_weights, present_weights = (sum(arrays) for arrays in zip(*partitions.collect(_sum_known_weights)))
        columns = sampling.gather_rows(sample, sample_rows)[1].T
        variances = np.reshape(
            [_compute_variances(column, sample.row_weights[sample_rows]) for column in columns], (-1, 2)
        )
        if isinstance(solver.cost.encoder.row_transform, HellingerTransform):
            # The absence of a rare species would otherwise have so high a density that one rich row becomes a class.
            variances = np.maximum(variances, variances[:, 0].mean())
        prior_weight = prior_strength * total_weight / observation_count
        margins = normalize_levels(np.asarray(level_weights), sample.level_offsets)
        log_jacobian = float(np.sum(present_weights * np.log(solver.cost.encoder.statistics["scale"])))
        prior = Prior(prior_weight, sample.level_offsets, margins, *variances.T)
        is_collinear = _is_collinear(columns.T, sample.row_weights[sample_rows])
        return cls(
            partitions, row_count, total_weight, sample_size, observation_count, log_jacobian, prior, is_collinear
        )

    def replace_points(self, points: Points) -> Problem:
        """Return the problem on `points`, which are in memory and are weighted to represent the same table."""
        row_count, weight_ratio = count_rows(points), self.total_weight / points.row_weights.sum()
        if math.isclose(weight_ratio, 1):
            return replace(self, partitions=SinglePartition(points), row_count=row_count)
        # The weights of a sample only estimate the total, and its BIC must not count the other rows as evidence.
        return replace(
            self,
            partitions=SinglePartition(points._replace(row_weights=points.row_weights * weight_ratio)),
            row_count=row_count,
            observation_count=min(self.observation_count, row_count),
            is_sample=True,
        )

    def run_pass(self, parameters: Parameters) -> PosteriorSums:
        return add_sums(self.partitions.collect(compute_sums, parameters.build_terms()))

    def classify_rows(self, parameters: Parameters) -> Classification:
        class_weights, entropies = zip(*self.partitions.collect(_classify_points, parameters.build_terms()))
        return Classification(np.sum(class_weights, axis=0), sum(entropies))

    def compute_known_shares(self, parameters: Parameters) -> Array:
        """Return, by class and categorical column, the share of the class that has a value."""
        first_slots, k = self.prior.level_offsets[:-1], parameters.shares.shape[1]
        if not len(first_slots):
            return np.empty((k, 0))
        level_weights = self.run_pass(parameters).level_weights[0, :, :k].T
        totals = np.add.reduceat(level_weights, first_slots, axis=1)
        known_shares: Array = 1 - level_weights[:, first_slots] / np.where(totals > 0, totals, 1)
        return known_shares

    def rescale_log_likelihood(self, log_likelihood: float) -> float:
        """Return the log-likelihood of the encoded rows for unscaled columns, and weights that total `sample_size`."""
        return (log_likelihood + self.log_jacobian) * self.sample_size / self.total_weight

    def compute_criterion(self, log_likelihood: float, parameter_count: int) -> float:
        """Return the BIC of the encoded rows, for weights that total `observation_count`."""
        deviance = -2 * log_likelihood * self.observation_count / self.total_weight
        return float(deviance + parameter_count * np.log(self.observation_count))


def _is_collinear(numbers: Array, weights: Array) -> bool:
    """Whether some columns are computed from others, so that a covariance matrix would model their rounding errors."""
    is_complete = ~np.isnan(numbers).any(axis=1)
    numbers, weights = numbers[is_complete], weights[is_complete]
    numbers = numbers[:, (numbers != numbers[:1]).any(axis=0)]
    if not _MIN_COLLINEAR_COLUMNS <= numbers.shape[1] <= min(len(numbers) / 2, MAX_CORRELATED_COLUMNS):
        return False
    covariances = np.cov(numbers, rowvar=False, aweights=weights, ddof=0)
    deviations = np.sqrt(covariances.diagonal())
    return bool(np.linalg.eigvalsh(covariances / np.outer(deviations, deviations))[0] < _MIN_EIGENVALUE)


def _summarize_weights(weights: Array) -> tuple[float, int, bool]:
    return float(weights.sum()), int(np.count_nonzero(weights)), has_integer_weights(weights)


def _sum_known_weights(points: Points) -> tuple[Array, Array]:
    """Return the weight of each slot, and that of the non-missing values of each numeric column."""
    weights, offsets = points.row_weights, points.level_offsets
    level_weights = [
        np.bincount(codes.ravel(), weights, slot_count)
        for codes, slot_count in zip(points.codes.swapaxes(0, 1), np.diff(offsets))
    ]
    missing_weights = [weights[np.isnan(numbers).ravel()].sum() for numbers in points.numbers.swapaxes(0, 1)]
    return np.concatenate([[], *level_weights]), weights.sum() - np.array(missing_weights)


def _classify_points(points: Points, terms: DensityTerms) -> Classification:
    probabilities, _, entropies = compute_posteriors(points, terms)
    class_weights = np.bincount(probabilities.argmax(axis=1), points.row_weights, probabilities.shape[1])
    return Classification(class_weights, float((entropies * points.row_weights).sum()))


def _compute_variances(values: Array, weights: Array) -> tuple[float, float]:
    """Return the variance of a column, and the minimum for a class, which keeps it from collapsing on tied values.

    A value that a share s of the rows have is taken to stand for an interval that reaches the value s / 2 further in
    rank. That is one step of a rating scale, a typical small amount beside a spike of zeros, and negligible for
    continuous values. The minimum deviation is half the median interval among the pairs of tied rows.
    """
    is_present = ~np.isnan(values)
    distinct, inverse = np.unique(values[is_present], return_inverse=True)
    if len(distinct) < 2:
        return 1.0, 1.0
    shares = np.bincount(inverse, weights[is_present]) / weights[is_present].sum()
    ends, indices = np.cumsum(shares), np.arange(len(shares))
    rank_offsets = np.minimum(shares, 1 - shares) * 0.499  # not a ratio of small counts, which could tie
    above = np.clip(np.searchsorted(ends, ends + rank_offsets), indices + 1, None).clip(max=indices[-1])
    below = np.minimum(np.searchsorted(ends, ends - shares - rank_offsets), indices - 1).clip(min=0)
    distances = np.array([distinct[above] - distinct, distinct - distinct[below]])
    widths = distances.min(axis=0, where=distances > 0, initial=np.inf)
    width = np.quantile(widths, 0.499, weights=shares**2, method="inverted_cdf")
    variance = (shares * (distinct - (shares * distinct).sum()) ** 2).sum()
    return float(variance) or 1.0, float(width / 2) ** 2
