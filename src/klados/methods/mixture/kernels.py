"""The E-step for a tile of rows, fused with the sums of the M-step, so that no posterior outlives its tile.

Numeric columns are vectorized over the rows of a tile, and categorical columns over the classes.

A missing number is replaced by its conditional mean in each class (Ghahramani and Jordan, 1994). The marginal density
of the observed numbers is the joint density there, divided by the conditional density at its mean. The conditional
covariance is the inverse of the precision matrix's block for the missing columns, and is added to the second moments.
"""

import math
from typing import NamedTuple

import numpy as np

from klados.methods.prototypes.kernels.points import locate_row
from klados.runtime.arrays import Array, allocate_aligned, signed, unsigned
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Progress, advance_progress
from klados.runtime.power import compute_exp2, compute_log2
from klados.runtime.simd import Lanes, broadcast_scalar, load, maximum, minimum, pack_mask, reduce_sum, store, where

CLASS_LANES = 8  # arrays by slot have their class axis padded to a multiple of this
_TILE_SIZE = 32  # rows of a panel that are processed together, so that a vector of them stays in registers
_ROWS_PER_INTERRUPT_CHECK = 4096
LOG_TWO_PI = math.log(2 * math.pi)
_LOG_TWO = math.log(2)
_MIN_LOG_RATIO = -200.0  # a lower posterior is 0, so that no product with it is subnormal and slow
_MAX_SQUARED_DISTANCE = 1e300


class Panels(NamedTuple):
    """Encoded rows, laid out as in `Points`."""

    codes: Array
    numbers: Array
    row_weights: Array
    level_offsets: Array


class DensityTerms(NamedTuple):
    """The parameters of a batch, in the form that the E-step reads. Each array is indexed by run first.

    Attributes:
        log_constants: By class, the logarithm of its share times the normalizing constant of its normal density.
        level_logs: By slot and padded class, the log-probability of the level, or 0 for a missing value.
        means: By class and numeric column.
        whitening: By class, the inverse of the covariance's Cholesky factor.
        precisions: By class, the inverse of the covariance.
        missing_logs: By class and numeric column, what a missing value adds to a diagonal log-density.
    """

    log_constants: Array
    level_logs: Array
    means: Array
    whitening: Array
    precisions: Array
    missing_logs: Array


class PosteriorSums(NamedTuple):
    """The sufficient statistics of a batch. Rows have their weight times their posterior, and the sums are additive.

    Attributes:
        log_likelihoods: By run.
        class_weights: By run and class.
        level_weights: By run, slot and padded class.
        deviations: The sum of x − mean, by run, class and numeric column.
        products: The sums of the products of two deviations, in the lower triangle of a covariance's shape.
    """

    log_likelihoods: Array
    class_weights: Array
    level_weights: Array
    deviations: Array
    products: Array

    @classmethod
    def create_zeros(cls, terms: DensityTerms) -> PosteriorSums:
        shapes = (array.shape for array in (terms.log_constants, terms.level_logs, terms.means, terms.whitening))
        return cls(np.zeros(len(terms.means)), *map(np.zeros, shapes))


class RowPosteriors(NamedTuple):
    """For each row, its probability of each class, its log-likelihood and the entropy of its probabilities."""

    probabilities: Array
    log_likelihoods: Array
    entropies: Array


class Workspace(NamedTuple):
    """The buffers of one thread.

    Attributes:
        by_class: The log-densities, and later the posteriors, by class and lane.
        by_lane: The same by lane and padded class.
        deviations: x − mean for one class, by numeric column and lane.
        missing_columns: The indices of one row's missing numbers.
        conditional: Their conditional covariance, and in the last column the gradient from the observed numbers.
    """

    by_class: Array
    by_lane: Array
    deviations: Array
    missing_columns: Array
    conditional: Array

    @classmethod
    def allocate(cls, terms: DensityTerms) -> Workspace:
        _, k, numeric_count, width = terms.whitening.shape
        return cls(
            allocate_aligned((k, _TILE_SIZE)),
            allocate_aligned((_TILE_SIZE, terms.level_logs.shape[2]), fill=0),
            allocate_aligned((numeric_count, _TILE_SIZE)),
            np.empty(width, np.int64),
            np.empty((width, width + 1)),
        )


@lean_kernel
def accumulate_sums(
    panels: Panels, terms: DensityTerms, runs: tuple[int, int], sums: PosteriorSums, work: Workspace, progress: Progress
) -> None:
    """Add the rows of `panels` to `sums`, for the runs in the half-open range `runs`."""
    offsets = panels.level_offsets
    for run in range(runs[0], runs[1]):
        for first_row in range(0, len(panels.row_weights), _TILE_SIZE):
            if first_row % _ROWS_PER_INTERRUPT_CHECK == 0 and advance_progress(progress):
                return
            weights, (codes, numbers) = load(panels.row_weights, first_row, _TILE_SIZE), _get_tile(panels, first_row)
            _compute_log_densities(codes, numbers, offsets, terms, run, work)
            sums.log_likelihoods[run] += reduce_sum(weights * _normalize_posteriors(work.by_class, weights))
            for component in range(len(work.by_class)):
                sums.class_weights[run, component] += reduce_sum(load(work.by_class, (component, 0), _TILE_SIZE))
                _add_moments(numbers, terms, run, component, sums, work)
            if len(codes):
                _add_level_weights(codes, offsets, sums.level_weights[run], work)


@lean_kernel
def write_posteriors(panels: Panels, terms: DensityTerms, output: RowPosteriors, work: Workspace) -> None:
    """Fill `output` for the rows of `panels`, padding included, under the first run's parameters."""
    by_class = work.by_class
    for first_row in range(0, len(panels.row_weights), _TILE_SIZE):
        codes, numbers = _get_tile(panels, first_row)
        _compute_log_densities(codes, numbers, panels.level_offsets, terms, signed(0), work)
        store(output.log_likelihoods, first_row, _normalize_posteriors(by_class, broadcast_scalar(1.0, _TILE_SIZE)))
        entropies = broadcast_scalar(0.0, _TILE_SIZE)
        for component in range(len(by_class)):
            probabilities = load(by_class, (component, 0), _TILE_SIZE)
            entropies = entropies - probabilities * compute_log2(probabilities) * _LOG_TWO  # finite at 0
            for lane in range(_TILE_SIZE):
                output.probabilities[first_row + lane, component] = by_class[component, lane]
        store(output.entropies, first_row, entropies)


@inline
def _get_tile(panels: Panels, first_row: int) -> tuple[Array, Array]:
    """Return the codes and the numbers of the rows from `first_row` on, by column and lane."""
    panel, lane = locate_row(first_row)
    return panels.codes[panel, :, lane:], panels.numbers[panel, :, lane:]


@step
def _compute_log_densities(
    codes: Array, numbers: Array, offsets: Array, terms: DensityTerms, run: int, work: Workspace
) -> None:
    """Set `work.by_class` to the logarithm of each class's share times its density at each row."""
    by_class, by_lane, has_categories = work.by_class, work.by_lane, len(codes) > 0
    if has_categories:
        _sum_level_logs(codes, offsets, terms.level_logs[run], by_lane)
    for component in range(len(by_class)):
        if terms.whitening.shape[3] == 1:
            logs = _compute_diagonal_logs(numbers, terms, run, component)
        else:
            logs = _compute_correlated_logs(numbers, terms, run, component, work)
        store(by_class, (component, 0), logs + terms.log_constants[run, component])
        if has_categories:
            for lane in range(_TILE_SIZE):
                by_class[component, lane] += by_lane[lane, component]


@inline
def _sum_level_logs(codes: Array, offsets: Array, level_logs: Array, by_lane: Array) -> None:
    """Set `by_lane`. Four rows are summed together, since one sum would wait for each of its additions."""
    for first_class in range(0, by_lane.shape[1], CLASS_LANES):
        for lane in range(0, _TILE_SIZE, 4):
            a = b = c = d = broadcast_scalar(0.0, CLASS_LANES)
            for column in range(len(codes)):
                offset = offsets[column]
                a = a + load(level_logs, (offset + codes[column, unsigned(lane)], first_class), CLASS_LANES)
                b = b + load(level_logs, (offset + codes[column, unsigned(lane + 1)], first_class), CLASS_LANES)
                c = c + load(level_logs, (offset + codes[column, unsigned(lane + 2)], first_class), CLASS_LANES)
                d = d + load(level_logs, (offset + codes[column, unsigned(lane + 3)], first_class), CLASS_LANES)
            store(by_lane, (lane, first_class), a)
            store(by_lane, (lane + 1, first_class), b)
            store(by_lane, (lane + 2, first_class), c)
            store(by_lane, (lane + 3, first_class), d)


@inline
def _compute_diagonal_logs(numbers: Array, terms: DensityTerms, run: int, component: int) -> Lanes:
    logs = broadcast_scalar(0.0, _TILE_SIZE)
    for column in range(len(numbers)):
        deviations = load(numbers, (column, 0), _TILE_SIZE) - terms.means[run, component, column]
        squares = deviations * deviations * (-0.5 * terms.precisions[run, component, column, 0])
        logs = logs + where(deviations == deviations, squares, terms.missing_logs[run, component, column])
    return maximum(logs, -_MAX_SQUARED_DISTANCE)


@inline
def _compute_correlated_logs(numbers: Array, terms: DensityTerms, run: int, component: int, work: Workspace) -> Lanes:
    deviations, whitening = work.deviations, terms.whitening[run, component]
    store(work.by_class, (component, 0), broadcast_scalar(0.0, _TILE_SIZE))
    incomplete_lanes = _center_tile(numbers, terms.means[run, component], deviations)
    while incomplete_lanes:
        lane = find_lowest_bit(incomplete_lanes)
        incomplete_lanes &= incomplete_lanes - 1
        work.by_class[component, lane] = _impute_row(terms.precisions[run, component], lane, work)[1]
    squares = broadcast_scalar(0.0, _TILE_SIZE)
    for row in range(len(deviations)):
        whitened = load(deviations, (row, 0), _TILE_SIZE) * whitening[row, row]
        for column in range(row):
            whitened = whitened + load(deviations, (column, 0), _TILE_SIZE) * whitening[row, unsigned(column)]
        squares = squares + whitened * whitened
    logs: Lanes = load(work.by_class, (component, 0), _TILE_SIZE) - minimum(squares, _MAX_SQUARED_DISTANCE) * 0.5
    return logs


@step
def _center_tile(numbers: Array, means: Array, deviations: Array) -> int:
    """Set `deviations` to `numbers` minus `means`, and return the bit mask of the lanes that have a NaN."""
    totals = broadcast_scalar(0.0, _TILE_SIZE)
    for column in range(len(means)):
        differences = load(numbers, (column, 0), _TILE_SIZE) - means[column]
        store(deviations, (column, 0), differences)
        totals = totals + differences
    return pack_mask(totals != totals)


@step
def _impute_row(precision: Array, lane: int, work: Workspace) -> tuple[int, float]:
    """Replace the NaN deviations of `lane` by their conditional means, and set `work.conditional`.

    Returns:
        Their number, and what the marginal log-density exceeds the joint one by.
    """
    deviations, columns, conditional = work.deviations, work.missing_columns, work.conditional
    missing_count = 0
    for column in range(len(deviations)):
        if math.isnan(deviations[column, lane]):
            deviations[column, lane], columns[missing_count] = 0.0, column
            missing_count += 1
    for i in range(missing_count):
        gradient = 0.0
        for column in range(len(deviations)):
            gradient -= precision[columns[i], column] * deviations[column, lane]
        conditional[i, -1] = gradient
        for j in range(missing_count):
            conditional[i, j] = precision[columns[i], columns[j]]
    log_determinant = _invert_in_place(conditional, missing_count)
    for i in range(missing_count):
        for j in range(missing_count):
            deviations[columns[i], lane] += conditional[i, j] * conditional[j, -1]
    return missing_count, 0.5 * (missing_count * LOG_TWO_PI - log_determinant)


@inline
def _invert_in_place(matrix: Array, size: int) -> float:
    """Invert the positive definite `matrix[:size, :size]` by Gauss-Jordan steps, and return its log-determinant."""
    log_determinant = 0.0
    for pivot in range(size):
        log_determinant += math.log(matrix[pivot, pivot])
        reciprocal, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for j in range(size):
            matrix[pivot, j] *= reciprocal
        for i in range(size):
            if i != pivot:
                factor, matrix[i, pivot] = matrix[i, pivot], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[pivot, j]
    return log_determinant


@step
def _normalize_posteriors(by_class: Array, weights: Lanes) -> Lanes:
    """Replace the log-densities in `by_class` by `weights` times the posteriors, and return the log-likelihoods."""
    max_logs = load(by_class, (0, 0), _TILE_SIZE)
    for component in range(1, len(by_class)):
        max_logs = maximum(max_logs, load(by_class, (component, 0), _TILE_SIZE))
    totals = broadcast_scalar(0.0, _TILE_SIZE)
    for component in range(len(by_class)):
        log_ratios = maximum(load(by_class, (component, 0), _TILE_SIZE) - max_logs, _MIN_LOG_RATIO)
        ratios = where(log_ratios > _MIN_LOG_RATIO, compute_exp2(log_ratios * (1 / _LOG_TWO)), 0.0)
        store(by_class, (component, 0), ratios)
        totals = totals + ratios
    factors = weights / totals
    for component in range(len(by_class)):
        store(by_class, (component, 0), load(by_class, (component, 0), _TILE_SIZE) * factors)
    log_likelihoods: Lanes = max_logs + compute_log2(totals) * _LOG_TWO
    return log_likelihoods


@inline
def _add_moments(
    numbers: Array, terms: DensityTerms, run: int, component: int, sums: PosteriorSums, work: Workspace
) -> None:
    means, precision = terms.means[run, component], terms.precisions[run, component]
    totals, products = sums.deviations[run, component], sums.products[run, component]
    weights, deviations = load(work.by_class, (component, 0), _TILE_SIZE), work.deviations
    if products.shape[1] == 1:
        for column in range(len(means)):
            differences = load(numbers, (column, 0), _TILE_SIZE) - means[column]
            is_present, weighted = differences == differences, weights * differences
            totals[column] += reduce_sum(where(is_present, weighted, 0.0))
            missing_variances = weights * (1 / precision[column, 0])
            products[column, 0] += reduce_sum(where(is_present, weighted * differences, missing_variances))
        return
    incomplete_lanes = _center_tile(numbers, means, deviations)
    while incomplete_lanes:
        lane = find_lowest_bit(incomplete_lanes)
        incomplete_lanes &= incomplete_lanes - 1
        columns = work.missing_columns
        for i in range(_impute_row(precision, lane, work)[0]):
            for j in range(i + 1):
                products[columns[i], columns[j]] += work.by_class[component, lane] * work.conditional[i, j]
    for row in range(len(means)):
        weighted = weights * load(deviations, (row, 0), _TILE_SIZE)
        totals[row] += reduce_sum(weighted)
        for column in range(row + 1):
            products[row, unsigned(column)] += reduce_sum(weighted * load(deviations, (column, 0), _TILE_SIZE))


@inline
def _add_level_weights(codes: Array, offsets: Array, level_weights: Array, work: Workspace) -> None:
    by_class, by_lane = work.by_class, work.by_lane
    for component in range(len(by_class)):
        for lane in range(_TILE_SIZE):
            by_lane[lane, component] = by_class[component, lane]
    for first_class in range(0, by_lane.shape[1], CLASS_LANES):
        for lane in range(_TILE_SIZE):
            weights = load(by_lane, (lane, first_class), CLASS_LANES)
            for column in range(len(codes)):
                index = (offsets[column] + codes[column, lane], first_class)
                store(level_weights, index, load(level_weights, index, CLASS_LANES) + weights)
