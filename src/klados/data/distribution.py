"""The distribution of one numeric column, and the skewness and kurtosis of many. Both combine across partitions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from klados.data.moments import Moments
from klados.runtime.arrays import Array

_RANK_TOLERANCE = 1e-9  # so that the rounding of weights does not move a quantile to the next value


class Distribution(NamedTuple):
    """The distinct values of a column in increasing order, and their positive weights. Row order cannot affect it."""

    values: Array
    weights: Array

    @classmethod
    def from_values(cls, values: Array, weights: Array | None) -> Distribution:
        is_counted = np.isfinite(values) if weights is None else np.isfinite(values) & (weights > 0)
        if weights is None:
            distinct, counts = np.unique(values[is_counted], return_counts=True)
            return cls(distinct, counts.astype(np.float64))
        distinct, inverse = np.unique(values[is_counted], return_inverse=True)
        return cls(distinct, np.bincount(inverse, weights[is_counted]))

    @classmethod
    def from_partitions(cls, partitions: Sequence[Distribution]) -> Distribution:
        return partitions[0] if len(partitions) == 1 else cls.from_values(*map(np.concatenate, zip(*partitions)))

    def compute_mean_and_deviation(self) -> tuple[float, float]:
        moments = Moments.from_matrix(self.values[:, None], self.weights)
        return float(moments.mean[0]), float(moments.deviation[0])

    def compute_skewness(self) -> float:
        return float(Shapes.from_matrix(self.values[:, None], self.weights).skewness[0])

    def find_central_range(self, tail_share: float) -> tuple[float, float]:
        """Return the quantiles that leave at most `tail_share` of the weight on each side."""
        limit = (tail_share + _RANK_TOLERANCE) * self.weights.sum()
        low, high = (np.searchsorted(np.cumsum(weights), limit) for weights in (self.weights, self.weights[::-1]))
        return float(self.values[low]), float(self.values[-1 - high])


class Shapes(NamedTuple):
    """The moments of each column up to the fourth. Skewness and kurtosis are 0 for a constant column."""

    moments: Moments
    skewness: Array
    kurtosis: Array

    @classmethod
    def from_matrix(cls, values: Array, weights: Array | None) -> Shapes:
        with np.errstate(all="ignore"):  # an infinity is rejected later, with its row
            moments = Moments.from_matrix(values, weights)
            scores = values - moments.mean
            scores /= np.where(moments.deviation > 0, moments.deviation, np.inf)
            scores[np.isnan(scores)] = 0
            if weights is not None:
                scores[weights == 0] = 0
            squares = scores * scores
            weighted = squares if weights is None else squares * weights[:, None]
            sums = (np.einsum("ij,ij->j", weighted, factor) for factor in (scores, squares))
            return cls(moments, *(total / np.where(moments.weight > 0, moments.weight, 1) for total in sums))

    @classmethod
    def from_partitions(cls, partitions: Sequence[Shapes]) -> Shapes:
        """Combine the shapes of disjoint sets of rows, by expanding the powers about the overall mean."""
        if len(partitions) == 1:
            return partitions[0]
        with np.errstate(all="ignore"):
            overall = Moments.from_partitions([partition.moments for partition in partitions])
            unit = np.where(overall.deviation > 0, overall.deviation, np.inf)
            skewness, kurtosis = np.zeros((2, len(unit)))
            for moments, third, fourth in partitions:
                share = moments.weight / np.where(overall.weight > 0, overall.weight, 1)
                s, d = moments.deviation / unit, np.where(share > 0, moments.subtract_mean(overall) / unit, 0)
                skewness += share * (third * s**3 + 3 * s**2 * d + d**3)
                kurtosis += share * (fourth * s**4 + 4 * third * s**3 * d + 6 * (s * d) ** 2 + d**4)
        return cls(overall, skewness, kurtosis)
