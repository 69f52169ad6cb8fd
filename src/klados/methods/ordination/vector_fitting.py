"""The fit of an outside variable to the rows' coordinates, and its permutation test, as in vegan's envfit.

A number is regressed on the coordinates, and r² is the share of its variance that they explain. For a category, r² is
the share of the coordinates' variance that lies between the centroids of its levels. Both use the rows' masses, and
only the rows in which the variable is known.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, split_into_slices

_TIE_TOLERANCE = 1e-10
_RANK_TOLERANCE = 1e-10
_BATCH_CELL_COUNT = 1 << 17


@dataclass(frozen=True, eq=False)
class VariableFit:
    """The rows in which one variable is known.

    Attributes:
        values: Numbers, or level indices from 0. They are not all equal.
        masses: Positive, with a sum of 1.
    """

    values: Array
    points: Array
    masses: Array

    @cached_property
    def centered_points(self) -> Array:
        centered: Array = self.points - self.masses @ self.points
        return centered

    @cached_property
    def r2(self) -> float:
        return min(float(self.compute_r2(np.arange(len(self.values))[None])[0]), 1.0)

    def compute_r2(self, orders: Array) -> Array:
        """Return r² for each row of `orders`, which is a permutation of `values`."""
        raise NotImplementedError


class VectorFit(VariableFit):
    """The fit of a numeric variable."""

    @cached_property
    def _scaled_values(self) -> Array:
        values = self.values / abs(self.values).max()  # so that no square overflows
        values = values - self.masses @ values
        scaled: Array = values / abs(values).max()
        return scaled

    @cached_property
    def _svd(self) -> tuple[Array, Array, Array]:
        """The SVD of the weighted coordinates, without the directions in which they are constant."""
        left, singular_values, right = np.linalg.svd(np.sqrt(self.masses)[:, None] * self.centered_points, False)
        is_kept = singular_values > _RANK_TOLERANCE * abs(self.points).max()
        return np.sqrt(self.masses)[:, None] * left[:, is_kept], singular_values[is_kept], right[is_kept]

    @property
    def direction(self) -> Array:
        """The unit vector along which the variable increases fastest."""
        basis, singular_values, right = self._svd
        slopes = (self._scaled_values @ basis / singular_values) @ right
        direction: Array = slopes / (np.linalg.norm(slopes) or 1)
        return direction

    def compute_r2(self, orders: Array) -> Array:
        values = self._scaled_values[orders]
        values -= (values @ self.masses)[:, None]
        r2: Array = np.square(values @ self._svd[0]).sum(axis=1) / (np.square(values) @ self.masses)
        return r2


class FactorFit(VariableFit):
    """The fit of a categorical variable, each of whose levels occurs."""

    @property
    def centroids(self) -> Array:
        sums = np.column_stack([np.bincount(self.values, self.masses * axis) for axis in self.points.T])
        centroids: Array = sums / np.bincount(self.values, self.masses)[:, None]
        return centroids

    def compute_r2(self, orders: Array) -> Array:
        cells = (self.values[orders] + (self.values.max() + 1) * np.arange(len(orders))[:, None]).ravel()

        def sum_by_level(terms: Array) -> Array:
            return np.bincount(cells, np.tile(terms, len(orders))).reshape(len(orders), -1)

        squared_sums = sum(np.square(sum_by_level(self.masses * axis)) for axis in self.centered_points.T)
        inertia = self.masses @ np.square(self.centered_points).sum(axis=1)
        r2: Array = (squared_sums / sum_by_level(self.masses)).sum(axis=1) / (inertia or 1)
        return r2


def compute_p_values(fits: Sequence[VariableFit], row_count: int, permutations: int, seed: int) -> Array:
    """Return for each of `fits` the fraction of permutations, counting the observed one, with at least its r²."""
    thresholds = [fit.r2 - _TIE_TOLERANCE for fit in fits]

    def count_exceedances(batch: slice) -> Array:
        generators = (np.random.default_rng([seed, index]) for index in range(permutations)[batch])
        orders = np.array([generator.permutation(row_count) for generator in generators])
        r2 = (fit.compute_r2(_restrict_orders(orders, len(fit.values))) for fit in fits)
        return np.array([np.count_nonzero(values >= threshold) for values, threshold in zip(r2, thresholds)])

    job = Job("Permuting the rows", permutations * row_count * len(fits))
    batches = split_into_slices(permutations, _BATCH_CELL_COUNT // row_count + 1)
    return sum(job.map(count_exceedances, batches), np.ones(len(fits))) / (1 + permutations)


def _restrict_orders(orders: Array, count: int) -> Array:
    """Return permutations of `count` items. Removing items from a uniform permutation leaves it uniform."""
    return orders if count == orders.shape[1] else orders[orders < count].reshape(len(orders), count)
