"""Lower bounds in float32 on the costs of complete numeric rows, which take a quarter of the time of exact costs.

A bound is the product of a row's left factor [x, |x|²] and a centre's right factor [−2c, |c|²], with the error ε N that
`distance.kernels.products` derives. Since N = |x|² + |c|² is at most 3 |x|² + 2 × cost, a cost is at most
(bound + 6 ε |x|²) / (1 − 4 ε). So a distant centre does not loosen the bounds of the other centres.
"""

import math

import numpy as np

from klados.distance.kernels.products import UNDERFLOW_BOUND, compute_float32_error
from klados.methods.prototypes.kernels.points import HALF_PANEL_SIZE, PANEL_SIZE, Points
from klados.runtime.arrays import Array, allocate_aligned, unsigned
from klados.runtime.bits import prefetch
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, split_for_threads
from klados.runtime.simd import Lanes, broadcast_scalar, load, maximum, multiply_add, reduce_max, reduce_sum, store

_MAX_SQUARED_NORM = 2.0**100  # far from overflow
_MAX_RELATIVE_ERROR = 0.01  # of one product, and of the total cost
_MIN_VALUES_PER_PART = 1 << 18
_VALUES_PER_CACHE_LINE = 16


def add_left_factor(points: Points) -> Points:
    """Return `points` with a left factor, unless they have codes, missing values or numbers beyond float32's range."""
    panel_count, column_count, _ = points.numbers.shape
    relative_error = compute_float32_error(column_count)
    if points.codes.shape[1] or relative_error > _MAX_RELATIVE_ERROR:
        return points
    left_factor = allocate_aligned((panel_count, column_count + 1, PANEL_SIZE), np.float32)
    norm_totals = np.empty(panel_count)
    Job("Copying rows", left_factor.size).map(
        lambda part: _fill_left_factor(points, part.start, part.stop, left_factor, norm_totals),
        split_for_threads(panel_count, _MIN_VALUES_PER_PART // left_factor[0].size + 1),
    )
    total_error = 2 * relative_error * float(norm_totals.sum())
    return points._replace(left_factor=left_factor, bound_error=total_error) if math.isfinite(total_error) else points


@lean_kernel
def _fill_left_factor(points: Points, start_panel: int, stop_panel: int, out: Array, norm_totals: Array) -> None:
    """Fill `out`, and each panel's weighted sum of squared norms, which is not finite if a number is out of range."""
    numbers, column_count = points.numbers, points.numbers.shape[1]
    relative_error = compute_float32_error(column_count)
    for panel in range(start_panel, stop_panel):
        norms = broadcast_scalar(0.0, PANEL_SIZE)
        for column in range(column_count):
            values = load(numbers, (panel, column, 0), PANEL_SIZE)
            store(out, (panel, column, 0), values)
            norms = multiply_add(values, values, norms)
        store(out, (panel, column_count, 0), norms * (1 - relative_error) - UNDERFLOW_BOUND)
        row_weights = load(points.row_weights, panel * PANEL_SIZE, PANEL_SIZE)
        total = reduce_sum((norms + UNDERFLOW_BOUND / relative_error) * row_weights)
        norm_totals[panel] = total if reduce_max(norms) < _MAX_SQUARED_NORM else np.inf


def has_precise_bounds(points: Points, total_cost: float) -> bool:
    """Return True if `points` have a left factor, and its error is small beside `total_cost`."""
    return points.bound_error < _MAX_RELATIVE_ERROR * total_cost < np.inf


def allocate_right_factor(means: Array) -> Array:
    """Return a buffer for the right factor of each of `means`."""
    return np.zeros((len(means), means.shape[1] + 1), np.float32)


@step
def fill_right_factor(means: Array, out: Array) -> None:
    """Set `out` to the right factor of each of `means`."""
    column_count = means.shape[1]
    for cluster in range(len(means)):
        norm = 0.0
        for column in range(column_count):
            out[cluster, column] = -2 * means[cluster, column]
            norm += means[cluster, column] * means[cluster, column]
        out[cluster, column_count] = norm * (1 - compute_float32_error(column_count))


@lean_kernel
def compute_right_factor(means: Array, out: Array) -> None:
    """Python's entry to `fill_right_factor`."""
    fill_right_factor(means, out)


@step
def fill_panel_bounds(left_factor: Array, panel: int, right_factor: Array, count: int, out: Array) -> None:
    """Set `out[cluster, lane]` to the lower bound for each row of `panel` at each of the first `count` centres."""
    panel_index, column_count = unsigned(panel), left_factor.shape[1] - 1
    # The next panel is loaded in step with the arithmetic, so that neither waits for the other.
    prefetch_index = (panel + 1) * left_factor.shape[1] * PANEL_SIZE
    prefetch_stride = min(PANEL_SIZE // count + 1, _VALUES_PER_CACHE_LINE)
    for pair_start in range(0, count, 2):
        first, second = unsigned(pair_start), unsigned(min(pair_start + 1, count - 1))
        for lane in range(0, PANEL_SIZE, HALF_PANEL_SIZE):
            norms = load(left_factor, (panel_index, unsigned(column_count), unsigned(lane)), HALF_PANEL_SIZE)
            first_bounds = norms + right_factor[first, unsigned(column_count)]
            second_bounds = norms + right_factor[second, unsigned(column_count)]
            for column in range(unsigned(column_count)):
                prefetch(left_factor, prefetch_index)
                prefetch_index += prefetch_stride
                values = load(left_factor, (panel_index, column, unsigned(lane)), HALF_PANEL_SIZE)
                first_bounds = multiply_add(values, right_factor[first, column], first_bounds)
                second_bounds = multiply_add(values, right_factor[second, column], second_bounds)
            store(out, (first, unsigned(lane)), maximum(first_bounds, 0.0))
            store(out, (second, unsigned(lane)), maximum(second_bounds, 0.0))


@inline
def compute_upper_bounds(lower_bounds: Lanes, norms: Lanes, relative_error: float) -> Lanes:
    """Return upper bounds on costs. They exceed the module's formula, to allow for a few more roundings."""
    return (lower_bounds + norms * (7 * relative_error) + 4 * UNDERFLOW_BOUND) * (1 + 5 * relative_error)
