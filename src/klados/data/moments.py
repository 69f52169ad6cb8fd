"""Weighted means and standard deviations that keep their precision under large offsets and extreme scales.

Each group is shifted by one of its values, and summed in two passes (Chan, Golub and LeVeque, 1983).
"""

from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.reductions import compute_column_magnitudes

_MAX_ROUNDING_DEVIATION = 2.0**-51  # relative to the mean: two machine epsilons


class Moments(NamedTuple):
    """Arrays of one shape, indexed by group and then by column. All are 0 where a group has no value.

    Attributes:
        weight: The total weight of the non-missing values.
        origin: One of those values.
        offset: Their mean minus `origin`.
        deviation: Their population standard deviation.
    """

    weight: Array
    origin: Array
    offset: Array
    deviation: Array

    @classmethod
    def from_matrix(
        cls, values: Array, weights: Array | None = None, groups: Array | None = None, k: int = 1
    ) -> Moments:
        """Return the moments of each column of `values`, skipping NaN.

        Args:
            weights: One for each row, or for each cell.
            groups: Each row's group, from 0 to k − 1. If None, the result is indexed by column only.
        """
        is_missing = np.isnan(values)
        has_missing = is_missing.any()
        is_weighted = weights is not None or has_missing
        cell_weights = np.ones((len(values), 1)) if weights is None else weights.reshape(len(values), -1)
        cell_weights = cell_weights * ~is_missing if has_missing else cell_weights
        grouping = _SingleGroup() if groups is None else _ByGroup(groups, k)

        total_weight = grouping.sum_rows(cell_weights) + np.zeros(values.shape[1])
        divisor = np.where(total_weight > 0, total_weight, 1)
        origin = np.where(total_weight > 0, grouping.select_origins(values, cell_weights), 0)
        offsets = values - grouping.broadcast_to_rows(origin)
        if not cell_weights.all():
            offsets[np.broadcast_to(cell_weights == 0, offsets.shape)] = 0
        # Division by a power of two is exact, and keeps the squares in range.
        unit = np.ldexp(1.0, np.frexp(compute_column_magnitudes(offsets))[1] - 1)
        offsets /= unit
        offset = grouping.sum_rows(cell_weights * offsets if is_weighted else offsets) / divisor
        offsets -= grouping.broadcast_to_rows(offset)
        offsets *= offsets
        if is_weighted:
            offsets *= cell_weights
        return cls(total_weight, origin, offset * unit, np.sqrt(grouping.sum_rows(offsets) / divisor) * unit)

    @property
    def mean(self) -> Array:
        mean: Array = self.origin + self.offset
        return mean

    @property
    def significant_deviation(self) -> Array:
        """`deviation`, or 0 where it is only the rounding error of a constant, which scaling must not amplify."""
        return np.where(self.deviation > _MAX_ROUNDING_DEVIATION * abs(self.mean), self.deviation, 0.0)

    @property
    def sum_of_squares(self) -> Array:
        """The weighted sum of squares about the mean."""
        squares: Array = self.weight * self.deviation**2
        return squares

    def compute_sample_deviation(self, rows_per_weight: float = 1.0) -> Array:
        """Return `significant_deviation` with Bessel's correction, where a unit of weight is `rows_per_weight` rows."""
        row_counts = np.maximum(self.weight * rows_per_weight, 2)
        deviation: Array = self.significant_deviation * np.sqrt(row_counts / (row_counts - 1))
        return deviation

    def combine_groups(self) -> Moments:
        """Return the moments of the union of the groups along the first axis."""
        shape = self.weight.shape[1:]
        total_weight, origin, offset, deviation = (field.reshape(len(field), -1) for field in self)
        common_origin = origin[total_weight.argmax(axis=0), np.arange(total_weight.shape[1])]
        between = Moments.from_matrix((origin - common_origin) + offset, total_weight)
        unit = np.maximum(deviation.max(axis=0), np.finfo(float).tiny)
        within = np.sqrt(
            (total_weight * (deviation / unit) ** 2).sum(axis=0) / np.where(between.weight > 0, between.weight, 1)
        )
        combined = between.weight, common_origin, between.mean, np.hypot(between.deviation, within * unit)
        return Moments(*(field.reshape(shape) for field in combined))

    @classmethod
    def from_partitions(cls, partitions: list[Moments] | tuple[Moments, ...]) -> Moments:
        """Combine the moments of disjoint sets of rows."""
        return cls(*map(np.array, zip(*partitions))).combine_groups()

    def subtract_mean(self, other: Moments) -> Array:
        """Return these means minus those of `other`, without cancellation error."""
        difference: Array = (self.origin - other.origin) + (self.offset - other.offset)
        return difference


class _SingleGroup:
    """Reductions that treat all rows as one group."""

    def sum_rows(self, terms: Array) -> Array:
        sums: Array = np.einsum("ij->j", terms)  # faster than `sum` on few columns, and avoids BLAS threads
        return sums

    def select_origins(self, values: Array, cell_weights: Array) -> Array:
        """Return a value of positive weight from each column."""
        origins: Array = values[cell_weights.argmax(axis=0), np.arange(values.shape[1])]
        return origins

    def broadcast_to_rows(self, group_values: Array) -> Array:
        return group_values


class _ByGroup(_SingleGroup):
    def __init__(self, groups: Array, k: int) -> None:
        self.groups, self.k = groups, k

    def sum_rows(self, terms: Array) -> Array:
        return np.column_stack([np.bincount(self.groups, column, self.k) for column in terms.T])

    def select_origins(self, values: Array, cell_weights: Array) -> Array:
        origins = np.zeros((values.shape[1], self.k))
        for column_origins, column, has_weight in zip(
            origins, values.T, np.broadcast_to(cell_weights > 0, values.shape).T
        ):
            rows = slice(None) if has_weight.all() else has_weight
            column_origins[self.groups[rows]] = column[rows]
        return origins.T

    def broadcast_to_rows(self, group_values: Array) -> Array:
        return group_values.take(self.groups, axis=0)
