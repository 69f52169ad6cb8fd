"""Increasing maps that a numeric column goes through before it is scaled. `transform_selection` chooses them.

Each is fitted on the column's `Distribution`, and is invertible, so that centres can be shown in the data's units.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from klados.data.distribution import Distribution
from klados.errors import check_invariant
from klados.runtime.arrays import Array, has_shape

_MAX_LOG_DEVIATIONS = 8  # how far below the mean of the logarithms a value can lie, so that a new 0 stays finite
_TAIL_SHARE = 0.025  # of the weight, on each side
_TAIL_SCALE = 0.05  # of the range between the tails
_MIN_ROWS_PER_KNOT = 5
_MAX_SAVED_KNOTS = 1000


@dataclass(frozen=True, eq=False)
class ColumnTransform:
    """The base class, whose map is the identity.

    Attributes:
        name: The value of `transforms` that selects it.
        heading: The start of its line in a summary.
    """

    name: ClassVar[str]
    heading: ClassVar[str]

    @classmethod
    def from_distribution(cls, distribution: Distribution) -> Self:
        raise NotImplementedError

    def apply(self, values: Array) -> Array:
        return values

    def invert(self, values: Array) -> Array:
        return values

    def redact(self, row_count: int) -> Self:
        """Return the transform as a default saved file holds it."""
        return self


@dataclass(frozen=True, eq=False)
class LogTransform(ColumnTransform):
    """log(x + `shift`), bounded below by log(`floor`). `shift` is 0 unless the column has zeros.

    Both are multiples of the column's unit, so standardized logarithms do not depend on it.
    """

    name: ClassVar[str] = "log"
    heading: ClassVar[str] = "Logarithm"
    shift: float
    floor: float

    @classmethod
    def from_distribution(cls, distribution: Distribution) -> Self:
        is_positive = distribution.values > 0
        logs = Distribution(np.log(distribution.values[is_positive]), distribution.weights[is_positive])
        mean, deviation = logs.compute_mean_and_deviation()
        if is_positive.all():
            return cls(0.0, max(float(np.exp(mean - _MAX_LOG_DEVIATIONS * deviation)), np.finfo(float).tiny))
        shift = float(max(np.exp(mean - deviation), distribution.values[1]))  # a typical small value: 1 for counts
        return cls(shift, shift)

    def apply(self, values: Array) -> Array:
        logs: Array = np.log(np.maximum(values + self.shift, self.floor))
        return logs

    def invert(self, values: Array) -> Array:
        inverse: Array = np.exp(values) - self.shift
        return np.where(inverse < 1e-12 * self.shift, 0, inverse)  # only cancellation error remains

    def validate_fields(self) -> None:
        check_invariant(self.shift >= 0 and self.floor > 0)


@dataclass(frozen=True, eq=False)
class Log1pTransform(LogTransform):
    """log(1 + x), which is the same for all columns and keeps 0, as metrics for abundances need."""

    name: ClassVar[str] = "log1p"
    heading: ClassVar[str] = "Logarithm of 1 + x"

    @classmethod
    def from_distribution(cls, distribution: Distribution) -> Self:
        return cls(1.0, 1.0)


@dataclass(frozen=True, eq=False)
class TailTransform(ColumnTransform):
    """The identity from `low` to `high`, and logarithmic beyond, so that outliers stay outside but near."""

    name: ClassVar[str] = "log_tails"
    heading: ClassVar[str] = "Outliers pulled in"
    low: float
    high: float

    @classmethod
    def from_distribution(cls, distribution: Distribution) -> Self:
        low, high = distribution.find_central_range(_TAIL_SHARE)
        if low == high:
            low, high = distribution.values[[0, -1]]
        margin = _TAIL_SCALE * (high - low)
        return cls(float(low - margin), float(high + margin))

    @property
    def _scale(self) -> float:
        return _TAIL_SCALE * (self.high - self.low)

    def apply(self, values: Array) -> Array:
        return self._map_excess(values, np.log1p)

    def invert(self, values: Array) -> Array:
        return self._map_excess(values, np.expm1)

    def _map_excess(self, values: Array, function: np.ufunc) -> Array:
        clipped = np.clip(values, self.low, self.high)
        excess = values - clipped
        mapped: Array = clipped + np.copysign(self._scale * function(abs(excess) / self._scale), excess)
        return mapped

    def validate_fields(self) -> None:
        check_invariant(self.low < self.high)


@dataclass(frozen=True, eq=False)
class RankTransform(ColumnTransform):
    """The mid-rank as a share of the total weight, interpolated linearly between the fitted values."""

    name: ClassVar[str] = "rank"
    heading: ClassVar[str] = "Ranks"
    knots: Array
    ranks: Array

    @classmethod
    def from_distribution(cls, distribution: Distribution) -> Self:
        shares = distribution.weights / distribution.weights.sum()
        return cls(distribution.values, np.cumsum(shares) - shares / 2)

    def apply(self, values: Array) -> Array:
        return np.interp(values, self.knots, self.ranks)

    def invert(self, values: Array) -> Array:
        return np.interp(values, self.ranks, self.knots)

    def redact(self, row_count: int) -> Self:
        """The knots are the column's values, so average those that fewer than five rows have with their neighbours."""
        bin_count = int(np.clip(row_count // _MIN_ROWS_PER_KNOT, 1, _MAX_SAVED_KNOTS))
        _, bins, counts = np.unique((self.ranks * bin_count).astype(np.int64), return_inverse=True, return_counts=True)
        return type(self)(np.bincount(bins, self.knots) / counts, np.bincount(bins, self.ranks) / counts)

    def validate_fields(self) -> None:
        knot_count = len(self.knots)
        check_invariant(knot_count > 0 and all(has_shape(a, np.float64, knot_count) for a in (self.knots, self.ranks)))


@dataclass(frozen=True, eq=False)
class FlagTransform(ColumnTransform):
    """The identity, for a column that marks some rows: it is scaled as a category, and not by its deviation.

    Attributes:
        step: The root mean square difference of the other values from the most frequent one.
    """

    name: ClassVar[str] = "flag"
    heading: ClassVar[str] = "Weighed as a category"
    step: float

    @classmethod
    def from_distribution(cls, distribution: Distribution) -> Self:
        mode = distribution.weights.argmax()
        differences = np.delete(distribution.values, mode) - distribution.values[mode]
        others = Distribution(differences, np.delete(distribution.weights, mode))
        return cls(float(np.hypot(*others.compute_mean_and_deviation())))

    @property
    def deviation(self) -> float:
        """The divisor that makes a step as long as the mean distance between two z-scores, which is √2."""
        return float(self.step / np.sqrt(2))

    def validate_fields(self) -> None:
        check_invariant(self.step > 0)
