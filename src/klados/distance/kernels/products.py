"""Squared distances between rows with many columns, by matrix products: |x|² + |y|² − 2 x·y is several times as fast.

That formula suffers cancellation for nearby rows, so it is never trusted there. Let u be the unit roundoff, d the
number of columns, and N = |x|² + |y|² for rows centred on their mean. We multiply the *left factor* [x, |x|², 1] by the
*right factor* [−2y, 1, |y|²]. The magnitudes of the d + 2 terms add up to at most 2N, since 2|x||y| ≤ N. Summed in any
order, their error is at most (d + 2) u × 2N to first order (Higham, 2002, section 3.1). Rounding the rows and their
norms adds at most 8 u N. So the error is below ε N, where ε = (2d + 16) u × 1.1, as long as d u < 0.04.

- `prepare_lower_bounds` works in float32, with the squared norms multiplied by 1 − ε. No result exceeds the true
  squared distance.
- `prepare_squares` works in float64, and recomputes any result below N / 1024 from differences. So the relative error
  is below 1024 ε, which is 1e-10 at 384 columns, and is usually a thousandth of that.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from klados.distance.spaces.scaling import Scale
from klados.runtime.arrays import Array, as_readonly, unsigned
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, split_into_slices
from klados.runtime.simd import Lanes, broadcast_scalar, load, multiply_add, reduce_sum

_LANES = 8
_TARGET_BLOCK_COUNT = 24
_MIN_BLOCK_SIZE = 384
_MAX_BLOCK_SIZE = 1280
CANCELLATION_THRESHOLD = 1 / 1024  # a squared distance below this fraction of N is recomputed from differences
_FLOAT32_EXTENT = 2.0**40  # far from both overflow and underflow
UNDERFLOW_BOUND = 2.0**-60  # exceeds the total error from float32 underflow at that extent
_MAX_CACHED_COLUMNS = 64  # for wider rows, building the factors is a negligible part of a tile

type TileFunction = Callable[[slice, slice], Array]


@inline
def compute_float32_error(width: int) -> float:
    """Return ε for float32 rows of `width` columns."""
    return 1.1 * (2 * width + 16) * 2.0**-24


class Vectors(NamedTuple):
    """Points under a Euclidean or squared Euclidean metric. Point p is at `points[p] + offsets[slot[p]]`.

    A point that moves, such as a cluster's centre, keeps its initial coordinates and stores only an offset from them.
    So it loses no precision far from the origin.

    Attributes:
        scale: The factor of each column. It includes the column's weight, and keeps squared distances in range.
        origin: A rounded point near the mean.
        slot: Each point's row in `offsets`, which is 0 until the point moves.
        offsets: The displacements of the points that have moved. Row 0 is zeros.
        extent: An upper bound on the distance of a scaled point from `origin`.
        multiplier: The power of two that is part of `scale`.
        factor: The dissimilarity is `factor` times the distance or, if `root` is False, the squared distance.
    """

    points: Array
    scale: Array
    origin: Array
    slot: Array
    offsets: Array
    extent: float
    multiplier: float
    factor: float
    root: bool

    @classmethod
    def from_points(
        cls, points: Array, weights: Array | None, factor: float, root: bool, total_weight: float = 1
    ) -> Vectors:
        point_count, width = points.shape
        root_weights = np.ones(width) if weights is None else np.sqrt(weights)
        low, high, mean = _compute_min_max_mean(points)
        # Round the origin to a multiple of a power of two, so that products of integer data stay exact.
        grid = np.ldexp(1.0, np.maximum(np.frexp(high - low)[1] - 6, -1000))
        origin = np.clip(np.rint(mean / grid) * grid, low, high)
        extent = float(((high - low) * root_weights).max()) * width**0.5
        multiplier = min(Scale.from_extent(4 * extent, total_weight).multiplier, 2.0**900 / max(root_weights.max(), 1))
        scale = root_weights * multiplier
        slots, offsets = np.zeros(point_count, np.int64), np.zeros((1, width))
        return cls(as_readonly(points), scale, origin, slots, offsets, extent * multiplier, multiplier, factor, root)

    def compute_distance(self, a: int, b: int) -> float:
        squares = compute_squared_distance(self, a, b)
        if self.root:
            return math.sqrt(squares) / self.multiplier * self.factor
        return squares / self.multiplier / self.multiplier * self.factor

    def convert_squares(self, squares: Array) -> Array:
        """Convert scaled squared distances to the metric's dissimilarities, in place."""
        if self.root:
            np.sqrt(squares, out=squares)
        else:
            squares *= 1 / self.multiplier
        squares *= 1 / self.multiplier
        if self.factor != 1:
            squares *= self.factor
        return squares

    def compute_coordinates(self, indices: Array) -> Array:
        """Return the points at `indices`, centred on `origin` and scaled."""
        out = np.empty((len(indices), len(self.scale)))
        _gather_points(self, indices, 1.0, out)
        return out

    def choose_block_size(self, point_count: int) -> int:
        """Return a block size that amortizes copying the points, yet leaves enough blocks for all threads."""
        return min(max(point_count // _TARGET_BLOCK_COUNT // 16 * 16, _MIN_BLOCK_SIZE), _MAX_BLOCK_SIZE)

    @property
    def float32_unit(self) -> float:
        """The factor that converts a result of `prepare_lower_bounds` to a scaled squared distance."""
        return float((2.0 ** math.frexp(self.extent / _FLOAT32_EXTENT)[1]) ** 2)

    def prepare_lower_bounds(self, points: Array) -> TileFunction:
        """Return the lower bounds, in `float32_unit`, on the scaled squared distances between slices of `points`."""
        get_left = self._cache_blocks(lambda block: self.build_left_factor(points[block]))
        get_right = self._cache_blocks(lambda block: self.build_right_factor(points[block]).T)
        return lambda rows, columns: get_left(rows) @ get_right(columns)

    def _cache_blocks[T](self, build_factor: Callable[[slice], T]) -> Callable[[slice], T]:
        """Keep each block's factor if rows are short, since building it for each tile would hold the GIL too long."""
        return cache(build_factor) if len(self.scale) <= _MAX_CACHED_COLUMNS else build_factor

    def build_left_factor(self, indices: Array) -> Array:
        """Return the float32 rows [x, |x|², 1] of `prepare_lower_bounds`."""
        left = np.empty((len(indices), len(self.scale) + 2), np.float32)
        left[:, -1] = 1
        squared_norms = _gather_points(self, indices, self.float32_unit**-0.5, left)
        left[:, -2] = squared_norms * (1 - self._relative_error) - UNDERFLOW_BOUND
        return left

    def build_right_factor(self, indices: Array) -> Array:
        """Return the float32 rows [−2y, 1, |y|²] of `prepare_lower_bounds`."""
        right = np.empty((len(indices), len(self.scale) + 2), np.float32)
        right[:, -2] = 1
        squared_norms = _gather_points(self, indices, -2 * self.float32_unit**-0.5, right)  # of −2y
        right[:, -1] = squared_norms * (1 - self._relative_error) / 4 - UNDERFLOW_BOUND
        return right

    def compute_max_error(self, left: Array, right: Array) -> float:
        """Return the maximum by which a squared distance can exceed its lower bound from `left` and `right`."""
        return self._compute_margin(float(left[:, -2].max())) + self._compute_margin(float(right[:, -1].max()))

    def compute_margins(self) -> Array:
        """Return a value for each point, such that a squared distance exceeds its lower bound by at most two."""
        parts = split_into_slices(len(self.points), _MAX_BLOCK_SIZE)
        norms = Job("Encoding columns", self.points.size).map(
            lambda part: self.build_left_factor(np.arange(part.start, part.stop))[:, -2].copy(), parts
        )
        return self._compute_margin(np.concatenate(norms))

    def _compute_margin[T: (float, Array)](self, squared_norm: T) -> T:
        return 3 * self._relative_error * squared_norm + 2 * UNDERFLOW_BOUND

    @property
    def _relative_error(self) -> float:
        return compute_float32_error(len(self.scale))

    @property
    def squares_tolerance(self) -> float:
        """A bound on the relative error of `prepare_squares`."""
        return self._relative_error * 2.0**-29 / CANCELLATION_THRESHOLD

    def prepare_squares(self, points: Array) -> TileFunction:
        """Return the scaled squared distances between slices of `points`."""
        get_left = self._cache_blocks(lambda block: self._build_exact_factor(points[block], is_left=True))
        get_right = self._cache_blocks(lambda block: self._build_exact_factor(points[block], is_left=False))

        def compute_tile(rows: slice, columns: slice) -> Array:
            left, right = get_left(rows), get_right(columns)
            squares: Array = left.matrix @ right.matrix.T
            _recompute_near_pairs(self, left.points, right.points, left.thresholds, right.thresholds, squares)
            return squares

        return compute_tile

    def _build_exact_factor(self, indices: Array, is_left: bool) -> _ExactFactor:
        """Return the float64 rows [x, |x|², 1] if `is_left`, and otherwise [−2y, 1, |y|²]."""
        matrix, multiplier = np.empty((len(indices), len(self.scale) + 2)), 1.0 if is_left else -2.0
        squared_norms = _gather_points(self, indices, multiplier, matrix) / multiplier**2
        matrix[:, -2], matrix[:, -1] = (squared_norms, 1) if is_left else (1, squared_norms)
        return _ExactFactor(as_readonly(indices), matrix, squared_norms * CANCELLATION_THRESHOLD)


class _ExactFactor(NamedTuple):
    points: Array
    matrix: Array
    thresholds: Array  # a squared distance below the sum of its points' thresholds is recomputed


class SquaredVectors(NamedTuple):
    """The `PairRows` that give scaled squared distances, which are in the order of the dissimilarities."""

    vectors: Vectors

    def compute_distance(self, a: int, b: int) -> float:
        return compute_squared_distance(self.vectors, a, b)


def _compute_min_max_mean(points: Array) -> tuple[Array, Array, Array]:
    def summarize_part(rows: slice) -> tuple[Array, Array, Array]:
        return points[rows].min(axis=0), points[rows].max(axis=0), points[rows].sum(axis=0) / len(points)

    job = Job("Encoding columns", points.size)
    low, high, partial_means = zip(*job.map(summarize_part, split_into_slices(len(points), _MIN_BLOCK_SIZE)))
    return np.min(low, axis=0), np.max(high, axis=0), np.sum(partial_means, axis=0)


def _gather_points(vectors: Vectors, indices: Array, factor: float, out: Array) -> Array:
    """Copy the points at `indices` to `out`, centred, scaled and multiplied by `factor`. Return their squared norms."""
    squared_norms = np.empty(len(indices))
    _copy_points(
        vectors, as_readonly(indices), vectors.scale * factor, out, squared_norms, np.empty(len(vectors.scale))
    )
    return squared_norms


@lean_kernel
def _copy_points(
    vectors: Vectors, indices: Array, scale: Array, out: Array, squared_norms: Array, scratch: Array
) -> None:
    for row in range(len(indices)):
        point, offset = vectors.points[indices[row]], vectors.offsets[vectors.slot[indices[row]]]
        for column in range(len(scale)):
            scratch[column] = ((point[column] - vectors.origin[column]) + offset[column]) * scale[column]
        for column in range(len(scale)):
            out[row, column] = scratch[column]
        squared_norms[row] = compute_squared_norm(scratch)


@lean_kernel
def _recompute_near_pairs(
    vectors: Vectors, rows: Array, columns: Array, row_thresholds: Array, column_thresholds: Array, out: Array
) -> None:
    """Recompute from differences each `out[i, j]` that is at most `row_thresholds[i] + column_thresholds[j]`."""
    for i in range(len(rows)):
        near_count = 0
        for j in range(len(columns)):
            near_count += out[i, j] <= row_thresholds[i] + column_thresholds[j]
        for j in range(len(columns) if near_count else 0):
            if out[i, j] <= row_thresholds[i] + column_thresholds[j]:
                out[i, j] = compute_squared_distance(vectors, rows[i], columns[j])


@inline
def compute_squared_norm(row: Array) -> float:
    """Return the sum of a row's squares."""
    tail_start = len(row) - len(row) % _LANES
    squares = broadcast_scalar(0.0, _LANES)
    for column in range(0, tail_start, _LANES):
        values = load(row, column, _LANES)
        squares = multiply_add(values, values, squares)
    result = reduce_sum(squares)
    for column in range(unsigned(tail_start), unsigned(len(row))):
        result += row[column] * row[column]
    return result


@step
def compute_squared_distance(vectors: Vectors, a: int, b: int) -> float:
    """Return the scaled squared distance between points `a` and `b`, from their differences."""
    width = len(vectors.scale)
    tail_start = width - width % _LANES
    has_offset = vectors.slot[a] + vectors.slot[b] > 0
    squares = broadcast_scalar(0.0, _LANES)
    for column in range(0, tail_start, _LANES):
        difference = _subtract_rows(vectors.points, a, b, column)
        if has_offset:
            difference += _subtract_rows(vectors.offsets, vectors.slot[a], vectors.slot[b], column)
        difference *= load(vectors.scale, column, _LANES)
        squares = multiply_add(difference, difference, squares)
    result = reduce_sum(squares)
    for column in range(tail_start, width):
        tail_difference = compute_column_difference(vectors, a, b, column) * vectors.scale[column]
        result += tail_difference * tail_difference
    return result


@inline
def _subtract_rows(rows: Array, a: int, b: int, column: int) -> Lanes:
    difference: Lanes = load(rows, (a, column), _LANES) - load(rows, (b, column), _LANES)
    return difference


@inline
def compute_column_difference(vectors: Vectors, a: int, b: int, column: int) -> float:
    """Return point `a` minus point `b` in `column`, unscaled."""
    slot_a, slot_b, index = unsigned(vectors.slot[a]), unsigned(vectors.slot[b]), unsigned(column)
    point_difference = vectors.points[unsigned(a), index] - vectors.points[unsigned(b), index]
    return float(point_difference + (vectors.offsets[slot_a, index] - vectors.offsets[slot_b, index]))
