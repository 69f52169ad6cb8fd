"""Estimate how many independent observations each distinct row represents, and sample those observations.

Equal rows are separate observations if they could be equal by chance, as ratings and rounded values can. Equal rows of
continuous values are copies of one observation, and add no evidence. The estimate reads only the distinct rows and
their total weights, so it is the same for any row order, and for copies in place of frequency weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from klados.data.deduplication import DistinctRows, find_sorted_distinct_rows
from klados.data.embedding import MAX_EMBEDDED_ROWS
from klados.data.weights import WeightKind, has_integer_weights
from klados.runtime.arrays import Array, select_evenly_spaced

# Maps indices of distinct rows to their values, with one column for each variable.
type ValueGetter = Callable[[Array], Array]

_SAMPLE_SIZE = 2000
_MAX_EXACT_INTEGER = 2.0**53
_MAX_MEAN_FREQUENCY = 50  # above it, the integer weights of repeated rows are taken as expansion weights
_MAX_POINT_MASSES = 7  # so few distinct rows may be groups of zero variance
_MIN_POINT_MASS_COUNT = 6
_MIN_POINT_MASS_SHARE = 0.1
_MIN_CONTINUOUS_FRACTION = 0.6  # of distinct values among distinct rows
_MIN_LATTICE_FRACTION = 0.3  # of spacings that equal the smallest
_TYPICAL_QUANTILE = 0.75
_MIN_RARE_FRACTION = 0.02  # of distinct rows that occur once or twice, in a sparse table of true frequencies
_MAX_COPY_FACTOR = 4
_KISH_ROUNDING = 0.4  # two unequal weights have an effective size just below 2


class Observations(NamedTuple):
    """A sample of observations, in an order that depends only on their values.

    Attributes:
        indices: The row index of each observation. An index repeats if its row represents several.
        weights: The weight of each observation.
        mean_count: The mean number of observations for each distinct row of the table.
    """

    indices: Array
    weights: Array
    mean_count: float


@dataclass(frozen=True)
class ObservationSampler:
    """Samples at most `max_count` observations of a table.

    Attributes:
        weight_kind: By default, integer weights are frequencies, unless they are large and equal rows are listed
            separately, as they would not be in a table of counts.
        mean_count: `Observations.mean_count`, if it is known from the columns that these were computed from.
        is_sequence: Whether the distinct rows are runs of consecutive equal rows, which are not sorted.
    """

    weight_kind: WeightKind | None = None
    mean_count: float | None = None
    max_count: int = MAX_EMBEDDED_ROWS
    is_sequence: bool = False

    def sample_matrix(self, values: Array, weights: Array) -> Observations:
        """Sample the rows of `values`, which has one column for each variable."""
        distinct = find_sorted_distinct_rows(values)
        return self.sample_rows(distinct, weights, lambda indices: values[distinct.rows[indices]])

    def sample_rows(self, distinct: DistinctRows, weights: Array, get_values: ValueGetter | None) -> Observations:
        """Sample rows of positive weight, given their sorted distinct rows."""
        sample = self.sample_distinct_rows(distinct.inverse, weights, get_values)
        # Use different rows of each set, since a constraint can put equal rows in different clusters.
        rows = np.flatnonzero(weights)
        rows = rows[np.argsort(distinct.inverse[rows], kind="stable")]
        starts, stops = (np.searchsorted(distinct.inverse[rows], sample.indices, side) for side in ("left", "right"))
        firsts, lasts = (np.searchsorted(sample.indices, sample.indices, side) for side in ("left", "right"))
        offsets = (np.arange(len(firsts)) - firsts) * (stops - starts) // (lasts - firsts)
        return sample._replace(indices=rows[starts + offsets])

    def sample_distinct_rows(self, inverse: Array, weights: Array, get_values: ValueGetter | None) -> Observations:
        """Return indices of distinct rows. `inverse` holds that index for each row, and `weights` its weight."""
        totals, counts = np.bincount(inverse, weights), self.count_observations(inverse, weights, get_values)
        ends = np.cumsum(counts)
        sample_size = int(min(ends[-1], self.max_count))
        indices = np.searchsorted(ends, np.arange(sample_size) * (ends[-1] / max(sample_size, 1)), "right")
        return Observations(
            indices, totals[indices] / counts[indices], float(ends[-1] / max(np.count_nonzero(counts), 1))
        )

    def count_observations(self, inverse: Array, weights: Array, get_values: ValueGetter | None) -> Array:
        """Return the number of observations of each distinct row, which is 0 only if its weight is."""
        totals = np.bincount(inverse, weights)
        if weights.max(initial=0) <= 1 and np.count_nonzero(totals) == np.count_nonzero(weights):
            return np.sign(totals, dtype=np.float64)  # no row has a copy
        indices = np.flatnonzero(totals)
        if self._are_frequencies(weights, len(indices)):
            frequencies = max_counts = np.maximum(np.rint(totals[indices]), 1)
        else:
            frequencies = np.bincount(inverse, weights > 0)[indices]
            shares = np.divide(weights, totals[inverse], out=np.zeros(len(weights)), where=weights > 0)
            max_counts = np.floor(1 / np.bincount(inverse, shares**2)[indices] + _KISH_ROUNDING)
        factor = self._estimate_copy_factor(frequencies, get_values and (lambda rows: get_values(indices[rows])))
        counts = np.zeros(len(totals))
        counts[indices] = np.clip(np.rint(frequencies / factor), 1, max_counts)
        return counts

    def _are_frequencies(self, weights: Array, distinct_count: int) -> bool:
        total, row_count = weights.sum(), np.count_nonzero(weights)
        if self.weight_kind == "survey" or total >= _MAX_EXACT_INTEGER:
            return False
        are_expansions = distinct_count < row_count < total / _MAX_MEAN_FREQUENCY
        return self.weight_kind == "frequency" or (not are_expansions and has_integer_weights(weights))

    def _estimate_copy_factor(self, frequencies: Array, get_values: ValueGetter | None) -> Array | float:
        """Return the number of copies of each observation, for all distinct rows or for each. It may be infinite."""
        if frequencies.max(initial=1) == 1 or self.mean_count == 1:
            return np.inf
        if self.mean_count is not None:
            return float(frequencies.mean() / self.mean_count)
        divisor = float(np.gcd.reduce(frequencies.astype(np.int64)))
        if len(frequencies) <= _MAX_POINT_MASSES:
            return float(np.clip(frequencies.min() / _MIN_POINT_MASS_COUNT, 1, divisor))
        counts = frequencies / divisor
        if get_values is None:
            return divisor * _estimate_sparse_factor(counts)
        selected = select_evenly_spaced(len(counts), _SAMPLE_SIZE)
        values = get_values(selected)
        if values.shape[1] == 1 and not self.is_sequence:
            return divisor * _estimate_univariate_factor(get_values(np.arange(len(counts)))[:, 0], counts)
        if any(map(_is_continuous, values.T)):
            return divisor * _compute_continuous_factors(counts)
        coverage = 0 if self.is_sequence else _compute_coverage(values, counts[selected]) * len(counts) / len(selected)
        return divisor if coverage > 1 / 2 else divisor * _estimate_sparse_factor(counts)


def _is_continuous(values: Array) -> bool:
    """Return True if most of `values` are distinct, and they do not fill a lattice."""
    spacings = np.diff(np.unique(values[~np.isnan(values)]))
    if len(spacings) < _MIN_CONTINUOUS_FRACTION * len(values):
        return False
    return bool(np.mean(spacings < 1.001 * spacings.min()) < _MIN_LATTICE_FRACTION)


def _compute_continuous_factors(counts: Array) -> Array:
    """Count each row once, except a point mass among otherwise unique rows, such as the zeros of an amount."""
    is_point_mass = counts >= max(_MIN_POINT_MASS_SHARE * counts.sum(), _MIN_POINT_MASS_COUNT)
    return np.where(is_point_mass & (np.quantile(counts, _TYPICAL_QUANTILE) == 1), 1, np.inf)


def _compute_coverage(values: Array, counts: Array) -> float:
    """Return the probability that independent columns would produce one of the distinct rows `values`."""
    probabilities = np.ones(len(values))
    for column in values.T:
        codes = np.unique(column, return_inverse=True)[1]
        probabilities *= np.bincount(codes, counts)[codes] / counts.sum()
    return float(probabilities.sum())


def _estimate_sparse_factor(counts: Array) -> float:
    """Return the copy factor of a table that lacks most possible rows, in which a typical row would be unique."""
    if np.mean(counts <= 2) < _MIN_RARE_FRACTION:
        return np.inf
    return min(float(np.quantile(counts, _TYPICAL_QUANTILE, method="lower")), _MAX_COPY_FACTOR)


def _estimate_univariate_factor(values: Array, counts: Array) -> Array | float:
    """Return the overdispersion of `counts` about the adjacent lattice values, which is 1 for Poisson counts."""
    if _is_continuous(values):
        return _compute_continuous_factors(counts)
    spacings = np.diff(values)
    is_adjacent = spacings < 1.5 * np.fmin.reduce(spacings)
    neighbors = np.append(counts[1:] * is_adjacent, 0) + np.append(0, counts[:-1] * is_adjacent)
    dispersions = (neighbors - 2 * counts) ** 2 / (neighbors + 4 * counts)
    return max(float(np.floor(np.quantile(dispersions, _TYPICAL_QUANTILE, method="lower"))), 1.0)
