"""Dissimilarities as folds over the columns of two rows, x and y.

`start_totals` returns the running totals, `add_column` updates them, and `finish_distance` converts them to the
dissimilarity. Each value is a SIMD vector (`Lanes`), with one pair of rows in each lane. Differences are taken before
any scaling or squaring, so nearby rows far from the origin keep their precision. In every formula, `weights` holds a
weight w for each column.
"""

import math
from typing import NamedTuple, Protocol

from klados.runtime.arrays import Array
from klados.runtime.jit import method
from klados.runtime.power import power
from klados.runtime.simd import Lanes, maximum, minimum, multiply_add, sqrt, where

type Totals = tuple[Lanes, ...]

_NEGLIGIBLE_WEIGHT = 1e-300


class Formula(Protocol):
    """A named tuple of parameters with an `add_column` method. It may override this module's other `@method`s."""

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int, /) -> Totals: ...


@method
def start_totals(formula: Formula, zero: Lanes) -> Totals:
    """Return the totals before any column. By default there is one, which is 0."""
    return (zero,)


@method
def add_column(formula: Formula, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
    """Return the totals after one more column, in which the rows have the values x and y."""
    raise NotImplementedError


@method
def finish_distance(formula: Formula, totals: Totals) -> Lanes:
    """Return the dissimilarity from the totals over all columns. By default it is the first total."""
    return totals[0]


@method
def get_difference_sum(formula: Formula, totals: Totals) -> Lanes:
    """For sparse rows: return the sum, within `totals`, that grows with the differences between the rows."""
    return totals[0]


@method
def rebuild_totals(formula: Formula, difference_sum: Lanes, x_sum: Lanes, y_sum: Lanes) -> Totals:
    """For sparse rows: return the totals from the difference sum of x and y, and that of each with a zero row."""
    return (difference_sum,)


class Squares(NamedTuple):
    """The Euclidean distance is √Σ (x − y)². The root is taken only if `root`, and then multiplied by `factor`."""

    factor: float = 1.0
    root: bool = True

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        difference = x - y
        return (multiply_add(difference, difference, totals[0]),)

    def finish_distance(self, totals: Totals) -> Lanes:
        return (sqrt(totals[0]) if self.root else totals[0]) * self.factor


class WeightedSquares(NamedTuple):
    """The weighted Euclidean distance is √Σ w (x − y)², with `factor` and `root` as in `Squares`."""

    weights: Array
    factor: float = 1.0
    root: bool = True

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        difference = x - y
        return (multiply_add(difference * difference, self.weights[column], totals[0]),)

    def finish_distance(self, totals: Totals) -> Lanes:
        return (sqrt(totals[0]) if self.root else totals[0]) * self.factor


class Manhattan(NamedTuple):
    """The Manhattan distance is Σ w |x − y|."""

    weights: Array

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        return (multiply_add(abs(x - y), self.weights[column], totals[0]),)


class Chebyshev(NamedTuple):
    """The Chebyshev distance is max |x − y|."""

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        return (maximum(totals[0], abs(x - y)),)


class Minkowski(NamedTuple):
    """The Minkowski distance is (Σ w |x − y|^p)^(1/p).

    Differences are divided by their running maximum, so that no power overflows or underflows.
    """

    weights: Array
    p: float

    def start_totals(self, zero: Lanes) -> Totals:
        return zero, zero

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        power_sum, max_difference = totals
        difference = abs(x - y)
        weight = self.weights[column]
        larger = maximum(max_difference, difference)
        smaller = minimum(max_difference, difference)
        ratio = power(where(larger > 0, smaller / larger, 0.0), self.p)
        if_new_maximum = multiply_add(power_sum, ratio, weight)
        if_same_maximum = multiply_add(ratio, weight, power_sum)
        return where(difference > max_difference, if_new_maximum, if_same_maximum), larger

    def finish_distance(self, totals: Totals) -> Lanes:
        power_sum, max_difference = totals
        return power(power_sum, 1 / self.p) * max_difference


class Canberra(NamedTuple):
    """The Canberra distance is Σ w |x − y| / (|x| + |y|), where 0 / 0 counts as 0."""

    weights: Array

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        magnitude = abs(x) + abs(y)
        relative_difference = where(magnitude > 0, abs(x - y) / magnitude, 0.0)
        return (multiply_add(relative_difference, self.weights[column], totals[0]),)


class BrayCurtis(NamedTuple):
    """The dissimilarity of Bray and Curtis (1957) is Σ w |x − y| / Σ w (x + y), and 0 between two zero rows."""

    weights: Array

    def start_totals(self, zero: Lanes) -> Totals:
        return zero, zero

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        differences, sums = totals
        weight = self.weights[column]
        return multiply_add(abs(x - y), weight, differences), multiply_add(x + y, weight, sums)

    def finish_distance(self, totals: Totals) -> Lanes:
        differences, sums = totals
        return where(sums > 0, differences / sums, 0.0)

    def rebuild_totals(self, difference_sum: Lanes, x_sum: Lanes, y_sum: Lanes) -> Totals:
        return difference_sum, x_sum + y_sum


class Gower(NamedTuple):
    """Gower's (1971) dissimilarity is the mean difference, scaled to 0..1, over the columns that both rows have.

    Codes of different levels are at least 1 apart, so capping the difference at 1 also matches categories.
    """

    weights: Array
    scales: Array  # 1 over the range of a numeric or ordinal column, and 1 for the others
    absences: Array  # x + y when both lack an asymmetric trait; NaN for other columns
    fallback: float = math.nan  # the result for rows that share no column. The caller reports NaN as an error.

    def start_totals(self, zero: Lanes) -> Totals:
        return zero, zero

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        differences, compared_weight = totals
        difference = minimum(abs(x - y) * self.scales[column], 1.0)
        # Gower skips a shared absence. A negligible weight instead gives 0, not NaN, if the rows share nothing else.
        weight = where(x + y == self.absences[column], _NEGLIGIBLE_WEIGHT, self.weights[column])
        is_present_in_both = difference == difference
        differences = where(is_present_in_both, multiply_add(difference, weight, differences), differences)
        compared_weight = where(is_present_in_both, compared_weight + weight, compared_weight)
        return differences, compared_weight

    def finish_distance(self, totals: Totals) -> Lanes:
        differences, compared_weight = totals
        return where(compared_weight > 0, differences / compared_weight, self.fallback)


class CompleteGower(NamedTuple):
    """Gower's dissimilarity when no column is skipped. It gives identical results in half the operations."""

    weights: Array
    scales: Array
    total_weight: float

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        return (multiply_add(minimum(abs(x - y) * self.scales[column], 1.0), self.weights[column], totals[0]),)

    def finish_distance(self, totals: Totals) -> Lanes:
        return totals[0] / self.total_weight


class Matching(NamedTuple):
    """Simple matching is the weighted fraction of mismatches among the columns that both rows have."""

    weights: Array
    fallback: float = math.nan  # as in `Gower`

    def start_totals(self, zero: Lanes) -> Totals:
        return zero, zero

    def add_column(self, totals: Totals, x: Lanes, y: Lanes, column: int) -> Totals:
        mismatch_weight, compared_weight = totals
        weight = self.weights[column]
        is_mismatch = (x < y) | (x > y)  # unlike !=, this is false if either is NaN
        is_present_in_both = x - y == x - y
        return mismatch_weight + where(is_mismatch, weight, 0.0), compared_weight + where(
            is_present_in_both, weight, 0.0
        )

    def finish_distance(self, totals: Totals) -> Lanes:
        mismatch_weight, compared_weight = totals
        return where(compared_weight > 0, mismatch_weight / compared_weight, self.fallback)
