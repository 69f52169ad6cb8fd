"""Encoded rows, cluster centres, and the sufficient statistics from which the centres are computed.

The cost is that of k-prototypes (Huang, 1998): a row's squared distance from a centre over the numeric columns, plus
gamma times the weight of the categorical columns in which they differ. With only numbers that is k-means, and with
only codes k-modes. As an extension, a row's missing value, which is code 0 or NaN, has cost 0.

Rows are stored in panels of 64, column by column, so that one vector operation compares a column of 64 rows with a
centre. Row r is lane r % 64 of panel r // 64.
"""

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array, allocate_aligned, signed, unsigned
from klados.runtime.jit import inline, step
from klados.runtime.simd import broadcast_scalar, load, maximum, multiply_add, store, to_float64, where

_LANE_BITS = 6
PANEL_SIZE = 64  # which is 2 ** _LANE_BITS
HALF_PANEL_SIZE = 32  # this many float64 sums fit in the registers of AVX2
QUARTER_PANEL_SIZE = 16  # and so do two values for each of this many rows
_COLUMN_BLOCK_SIZE = 32  # this many numeric columns of a panel fit in the L1 cache
MISSING = 0  # the code of a missing value
UNASSIGNED = -1  # the label of a row that is in no cluster yet
WEIGHT, SUM, SQUARES = range(3)  # the last axis of `SufficientStatistics.moments`
_NO_LEFT_FACTOR = np.empty((0, 0, PANEL_SIZE), np.float32)


class Points(NamedTuple):
    """Encoded rows, with the parameters of the cost function.

    Attributes:
        codes: The categorical columns, by panel, column and lane.
        numbers: The numeric columns, likewise.
        row_weights: Each row's weight, which is 0 for the padding of the last panel, and for rows to label only.
        column_weights: The weight of each categorical column, followed by a 0. They are uint8 if their sum fits, and
            then mismatches are summed as uint8 too.
        gamma: The cost of a mismatch of weight 1.
        level_offsets: The start of each categorical column in `SufficientStatistics.level_weights`, and then the end
            of the last one.
        may_have_nan: If False, `numbers` has no missing value, and costs are computed faster.
        left_factor: The float32 rows of `bounds`, which only a search adds.
        bound_error: The error of those bounds, as a weighted sum over the rows. Infinite without a `left_factor`.
    """

    codes: Array
    numbers: Array
    row_weights: Array
    column_weights: Array
    gamma: float
    level_offsets: Array
    may_have_nan: bool = True
    left_factor: Array = _NO_LEFT_FACTOR
    bound_error: float = math.inf

    @property
    def value_count(self) -> int:
        """Rows × columns, padding included."""
        return self.codes.size + self.numbers.size

    def drop_left_factor(self) -> Points:
        return self._replace(left_factor=_NO_LEFT_FACTOR, bound_error=math.inf)


class Centers(NamedTuple):
    """The centres of k clusters.

    Attributes:
        modes: Codes by cluster and categorical column. Where none of a cluster's rows has a value, it is `MISSING`.
        means: Numbers by cluster and numeric column. Where none of a cluster's rows has a value, it is 0.
    """

    modes: Array
    means: Array

    @classmethod
    def create_empty(cls, points: Points, k: int) -> Centers:
        """Return `k` centres with no value in any column."""
        return cls(np.zeros((k, points.codes.shape[1]), points.codes.dtype), np.zeros((k, points.numbers.shape[1])))

    @classmethod
    def from_rows(cls, points: Points, rows: Array) -> Centers:
        """Return one centre at each of `rows`."""
        panels, lanes = np.divmod(rows, PANEL_SIZE)
        means = points.numbers[panels, :, lanes].copy()
        means[np.isnan(means)] = 0
        return cls(points.codes[panels, :, lanes].copy(), means)

    def copy(self) -> Centers:
        return Centers(self.modes.copy(), self.means.copy())


class SufficientStatistics(NamedTuple):
    """Weighted sums over each cluster's rows. For the same centres, they are additive across the parts of a table.

    Attributes:
        cluster_weights: The weight of each cluster.
        level_weights: The weight of each level, by cluster and `Points.level_offsets[column] + code`.
        moments: By cluster and numeric column, three sums over the rows with weight w and a value x there: `WEIGHT` is
            Σ w, `SUM` is Σ w x, and `SQUARES` is Σ w (x − centre)². Squares about a common origin would lose all
            precision when clusters are far apart. They stay 0 during a search, until `lloyd.add_squares`.
    """

    cluster_weights: Array
    level_weights: Array
    moments: Array

    @classmethod
    def create_empty(cls, points: Points, k: int) -> SufficientStatistics:
        """Return the statistics of `k` empty clusters."""
        return cls(np.zeros(k), np.zeros((k, points.level_offsets[-1])), np.zeros((k, points.numbers.shape[1], 3)))

    @classmethod
    def from_parts(cls, parts: Iterable[SufficientStatistics]) -> SufficientStatistics:
        """Return the sum of the statistics of the parts of a table, added in order."""
        return cls(*(reduce(np.add, sums) for sums in zip(*parts)))


class PartitionState(NamedTuple):
    """A partition of the rows.

    Attributes:
        labels: Each row's cluster, or `UNASSIGNED`.
        costs: Each row's cost at its centre, as of the last batch pass.
        statistics: The sums over each cluster's rows, which are kept consistent with `labels`.
        panel_costs: A buffer for a cost, or a bound on one, by cluster and lane of the current panel.
    """

    labels: Array
    costs: Array
    statistics: SufficientStatistics
    panel_costs: Array

    @classmethod
    def create_unassigned(cls, points: Points, k: int) -> PartitionState:
        """Return the state in which all `k` clusters are empty."""
        return cls(
            np.full(len(points.row_weights), UNASSIGNED, np.int32),
            np.zeros(len(points.row_weights)),
            SufficientStatistics.create_empty(points, k),
            allocate_panel_costs(k),
        )


def allocate_panel_costs(k: int) -> Array:
    """Return a buffer for the costs of a panel's rows at `k` centres."""
    return allocate_aligned((k, PANEL_SIZE))


def quantize_weights(row_weights: Array, total_weight: float) -> Array:
    """Round `row_weights` so that every sum up to `total_weight` is exact, and so independent of the order."""
    unit = math.ldexp(1.0, math.frexp(total_weight)[1] - np.finfo(float).nmant)
    return np.where(row_weights > 0, np.maximum(np.rint(row_weights / unit), 1) * unit, 0)


def pad_weights(row_weights: Array) -> Array:
    """Append zeros to `row_weights` up to a multiple of `PANEL_SIZE`."""
    return np.append(row_weights, np.zeros(-len(row_weights) % PANEL_SIZE))


# These functions unpack tuples before their loops, since attribute access is slow when they run uncompiled.


@step
def fill_panel_costs(points: Points, panel: int, centers: Centers, start: int, stop: int, out: Array) -> None:
    """Set `out[cluster, lane]` to the cost of each row of `panel` at each centre in `range(start, stop)`."""
    panel_index, numeric_count = unsigned(panel), points.numbers.shape[1]
    if points.codes.shape[1] or not numeric_count:
        for first in range(start, stop, 2):
            second = min(first + 1, stop - 1)
            _store_mismatch_costs(points, panel_index, centers.modes, unsigned(first), unsigned(second), out)
    for first_column in range(0, numeric_count, _COLUMN_BLOCK_SIZE):
        columns = unsigned(first_column), unsigned(min(first_column + _COLUMN_BLOCK_SIZE, numeric_count))
        for cluster in range(unsigned(start), unsigned(stop)):
            for lane in range(0, PANEL_SIZE, HALF_PANEL_SIZE):
                _add_squared_differences(points, panel_index, unsigned(lane), columns, centers.means, cluster, out)


@inline
def _store_mismatch_costs(points: Points, panel: int, modes: Array, first: int, second: int, out: Array) -> None:
    """Set `out` for the clusters `first` and `second`, which share the loads and the test for missing values."""
    codes, column_weights = points.codes, points.column_weights
    zero = column_weights[codes.shape[1]]  # in the dtype of the column weights
    first_mismatches = second_mismatches = broadcast_scalar(zero, PANEL_SIZE)
    for column in range(codes.shape[1]):
        values = load(codes, (panel, column, 0), PANEL_SIZE)
        weights = where(values != MISSING, broadcast_scalar(column_weights[column], PANEL_SIZE), zero)
        first_mismatches = first_mismatches + where(values != modes[first, column], weights, zero)
        second_mismatches = second_mismatches + where(values != modes[second, column], weights, zero)
    store(out, (first, 0), to_float64(first_mismatches) * points.gamma)
    store(out, (second, 0), to_float64(second_mismatches) * points.gamma)


@inline
def _add_squared_differences(
    points: Points, panel: int, lane: int, columns: tuple[int, int], means: Array, cluster: int, out: Array
) -> None:
    """Add the squares in `range(*columns)` to `out[cluster]`, for the half of `panel` that starts at `lane`."""
    numbers = points.numbers
    costs = broadcast_scalar(0.0, HALF_PANEL_SIZE)
    if columns[0] or points.codes.shape[1]:  # otherwise `out` holds no partial costs yet
        costs = load(out, (cluster, lane), HALF_PANEL_SIZE)
    if points.may_have_nan:
        for column in range(columns[0], columns[1]):
            difference = means[cluster, column] - load(numbers, (panel, column, lane), HALF_PANEL_SIZE)
            costs = maximum(costs, multiply_add(difference, difference, costs))  # which skips NaN
    else:
        for column in range(columns[0], columns[1]):
            difference = means[cluster, column] - load(numbers, (panel, column, lane), HALF_PANEL_SIZE)
            costs = multiply_add(difference, difference, costs)
    store(out, (cluster, lane), costs)


@inline
def locate_row(row: int) -> tuple[int, int]:
    """Return the panel and the lane of `row`. Unlike // and %, bit operations need no correction for the sign."""
    return unsigned(row >> _LANE_BITS), unsigned(row & (PANEL_SIZE - 1))


@inline
def accumulate_row(points: Points, row: int, statistics: SufficientStatistics, cluster: int, weight: float) -> None:
    """Add `row` to the statistics of `cluster`, or remove it if `weight` is the negated row weight."""
    codes, numbers, offsets = points.codes, points.numbers, points.level_offsets
    level_weights, moments = statistics.level_weights, statistics.moments
    panel, lane = locate_row(row)
    cluster_index = unsigned(cluster)
    statistics.cluster_weights[cluster_index] += weight
    for column in range(codes.shape[1]):
        level_weights[cluster_index, unsigned(offsets[column] + signed(codes[panel, column, lane]))] += weight
    for column in range(numbers.shape[1]):
        x = numbers[panel, column, lane]
        if not math.isnan(x):
            moments[cluster_index, column, WEIGHT] += weight
            moments[cluster_index, column, SUM] += weight * x


@step
def set_center_to_row(points: Points, row: int, centers: Centers, cluster: int) -> None:
    """Copy the values of `row` to the centre of `cluster`."""
    panel, lane = locate_row(row)
    for column in range(points.codes.shape[1]):
        centers.modes[cluster, column] = points.codes[panel, column, lane]
    for column in range(points.numbers.shape[1]):
        x = points.numbers[panel, column, lane]
        centers.means[cluster, column] = 0.0 if math.isnan(x) else x


@inline
def find_mode(
    points: Points, statistics: SufficientStatistics, cluster: int, column: int, preferred: int
) -> tuple[int, float, float]:
    """Return the mode of `cluster` in `column`, the mode's weight, and the runner-up's weight.

    Ties go to the code `preferred`, and otherwise to the lowest code. Pass `MISSING` for no preference.
    """
    level_weights, cluster_index = statistics.level_weights, unsigned(cluster)
    start = signed(points.level_offsets[column])
    mode = MISSING
    mode_weight = runner_up_weight = 0.0
    for code in range(1, points.level_offsets[column + 1] - start):
        weight = level_weights[cluster_index, unsigned(start + code)]
        smaller = weight if weight < mode_weight else mode_weight
        runner_up_weight = smaller if smaller > runner_up_weight else runner_up_weight
        if weight > mode_weight or (code == preferred and weight == mode_weight > 0):
            mode, mode_weight = code, weight
    return mode, mode_weight, runner_up_weight


@inline
def compute_mean(statistics: SufficientStatistics, cluster: int, column: int) -> float:
    """Compute a cluster's mean in a column, or 0 if it has no value there."""
    weight = statistics.moments[cluster, column, WEIGHT]
    return float(statistics.moments[cluster, column, SUM] / weight) if weight > 0 else 0.0
