"""The `Space` interface, and its implementations for a formula and for a stored matrix.

Algorithms test a space's capabilities, and never its class.

- Every space provides blocks of dissimilarities (`compute_block`, `map_blocks`, `compute_all_pairs`, `prepare_tiles`),
  `find_nearest`, and a matrix (`compute_condensed`, `to_matrix_space`). A subclass needs only `_fill_distances`.
- If `is_euclidean`, it provides `compute_coordinates`.
- If `is_stored`, it reads its dissimilarities from a matrix, which `get_stored_matrix` may return without a copy.
- `get_pair_rows` lets a kernel compute any single pair, and `get_formula_rows` 16 pairs at once.
- `create_vectors` succeeds for (squared) Euclidean distances over many columns, where matrix products are fastest.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
lazy from scipy.spatial import KDTree

from klados.distance.kernels import condensed
from klados.distance.kernels.formulas import Formula, Squares, WeightedSquares
from klados.distance.kernels.products import Vectors
from klados.distance.kernels.sparse_products import center_on_modes, compute_sparse_tile
from klados.distance.kernels.tiles import LANES, fill_distances, to_panels
from klados.distance.spaces.pairs import FormulaRows, MatrixRows
from klados.distance.spaces.pairs import PairRows as PairRows
from klados.distance.spaces.pairs import compute_distance as compute_distance
from klados.distance.spaces.scaling import Scale, SquaredMatrix
from klados.errors import InputError
from klados.runtime.arrays import Array, allocate_filled, as_readonly, find_first_true, take_rows
from klados.runtime.jobs import Job, split_into_slices

_PAIRS_PER_BLOCK = 1 << 18
_QUERIES_PER_TILE = 4  # as in `tiles.fill_distances`
_MIN_TILE_SIZE, _MAX_TILE_SIZE = 512, 1024  # the side of a tile from `prepare_tiles`
_TARGET_BLOCK_COUNT = 36  # enough for the tiles of 16 threads to share no block
_KD_TREE_THRESHOLD = 10_000  # a k-d tree is faster above this many points and queries
MIN_PRODUCT_COLUMNS = 21  # matrix products are faster from this many columns
_NARROW_COLUMN_THRESHOLD = 8
_NON_METRIC_MARGIN = 2.0**40  # the factor by which an entry of a matrix may exceed those of its first row


class TileSource(NamedTuple):
    """A function that returns the dissimilarities between two slices of points, and the fastest slice length."""

    compute_tile: Callable[[slice, slice], Array]
    block_size: int


class Axes(NamedTuple):
    """In a Euclidean space, a distance is `unit * sqrt(sum(weights * (x - y) ** 2))` for two of its points."""

    weights: Array | None  # of the columns; None if all are 1
    unit: float

    @classmethod
    def from_formula(cls, formula: Formula) -> Axes | None:
        """Return None unless `formula` is a Euclidean distance."""
        match formula:
            case Squares(root=True, factor=unit):
                return cls(None, unit)
            case WeightedSquares(root=True, factor=unit, weights=weights):
                return cls(weights, unit)
        return None


@dataclass(frozen=True, eq=False)
class Space:
    """Points, and the dissimilarities between them.

    Attributes:
        points: One entry for each point, in the form that `_fill_distances` reads.
        row_numbers: The points' rows in the caller's table.
        format_row_name: Returns the name of one of those rows, for error messages.
    """

    points: Array
    row_numbers: Array
    format_row_name: Callable[[int], str]

    def __len__(self) -> int:
        return len(self.row_numbers)

    def take(self, indices: Array | slice) -> Self:
        """Return the space of the points at `indices`, in that order."""
        return replace(self, points=self.points[indices], row_numbers=self.row_numbers[indices])

    # Blocks of dissimilarities

    @property
    def operations_per_pair(self) -> int:
        """The estimated operation count of one dissimilarity, where comparing one column counts as 1."""
        return 1

    def _fill_distances(self, queries: Array, origins: Array, starts: Array, stop: int, out: Array) -> bool:
        """Set `out[origins[q] + j]` to the dissimilarity from query q to point j, for `starts[q] <= j < stop`.

        Return True if any of them may be negative or not finite.
        """
        raise NotImplementedError

    def compute_block(
        self, queries: Space, rows: slice, columns: slice | None = None, out: Array | None = None
    ) -> Array:
        """Return the dissimilarities from `rows` of `queries` (under the same metric) to `columns`, or to all."""
        start, stop = (0, len(self)) if columns is None else (columns.start, columns.stop)
        points = queries.points[rows]
        query_count = points.shape[0]
        out = np.empty((query_count, stop - start)) if out is None else out
        origins = np.arange(-start, query_count * (stop - start) - start, stop - start)
        if self._fill_distances(points, origins, allocate_filled(query_count, start), stop, out.ravel()):
            for row, distances in enumerate(out, rows.start):
                self.check_distances(distances, queries, row, start)
        return out

    def map_blocks[R](self, stage: str, queries: Space, task: Callable[[slice, Array], R]) -> list[R]:
        """Return the results of `task` on each slice of `queries` and its dissimilarities to all of these points."""
        return self._map_query_slices(stage, queries, lambda part: task(part, self.compute_block(queries, part)))

    def compute_all_pairs(self, queries: Space, dtype: DTypeLike = np.float64) -> Array:
        """Return the dissimilarities from each query to each of these points."""
        out = np.empty((len(queries), len(self)), dtype)
        self._map_query_slices(
            "Measuring dissimilarities", queries, lambda part: self.compute_block(queries, part, out=out[part])
        )
        return out

    def prepare_tiles(self, order: Array) -> TileSource:
        """Return a source of tiles for the points in `order`. Rounding may differ from that of `compute_block`."""
        if (vectors := self.create_vectors()) is None:
            reordered = self.take(order)
            return TileSource(partial(reordered.compute_block, reordered), _choose_tile_size(len(order)))
        sparse_vectors, compute_squares = center_on_modes(vectors), vectors.prepare_squares(order)

        def compute_tile(rows: slice, columns: slice) -> Array:
            if sparse_vectors is not None:
                return compute_sparse_tile(sparse_vectors, order[rows], order[columns])
            return vectors.convert_squares(compute_squares(rows, columns))

        return TileSource(compute_tile, vectors.choose_block_size(len(order)))

    def _map_query_slices[R](self, stage: str, queries: Space, task: Callable[[slice], R]) -> list[R]:
        batch_size = max(1, _PAIRS_PER_BLOCK // len(self) // _QUERIES_PER_TILE) * _QUERIES_PER_TILE
        return Job(stage, len(queries) * len(self) * self.operations_per_pair).map(
            task, split_into_slices(len(queries), batch_size)
        )

    def check_distances(self, distances: Array, queries: Space, row: int, start: int) -> None:
        """Raise InputError unless `distances`, from query `row` to the points from `start` on, are finite and >= 0."""
        is_invalid = ~((distances >= 0) & (distances < np.inf))
        if not is_invalid.any():
            return
        index = find_first_true(is_invalid)
        query, point = queries.row_numbers[row], self.row_numbers[start + index]
        if queries.format_row_name == self.format_row_name:
            names = f"{self.format_row_name(min(query, point))} and {self.format_row_name(max(query, point))}"
        else:
            names = f"{queries.format_row_name(query)} and a centre"
        raise InputError(f"Rows {names} {self._describe_invalid_distance(distances[index])}")

    def _describe_invalid_distance(self, distance: float) -> str:
        """Return the end of the error message for two rows with an invalid `distance`: its cause and a remedy."""
        if np.isnan(distance):
            return "share no column in which both have a value. Drop one of them, or fill in a value."
        return "have a dissimilarity that overflows float64. Rescale the columns."

    # Neighbours

    def find_nearest(self, queries: Space) -> Array:
        """Return the index of the nearest of these points to each query. Ties go to the lowest index."""
        return np.concatenate(self.map_blocks("Finding the nearest", queries, lambda _, block: block.argmin(axis=1)))

    # A matrix

    @property
    def is_stored(self) -> bool:
        """Whether the dissimilarities come from a matrix, and so are fastest to read in the points' current order."""
        return False

    def get_stored_matrix(self) -> Array | None:
        """Return the condensed matrix of exactly these points if it exists already. The caller must not modify it."""
        return None

    def compute_condensed(self, hint: str, copies: float = 1) -> Array:
        """Return a new condensed matrix. Raise an error with `hint` unless `copies` of it fit in memory."""
        point_count = len(self)
        out = condensed.allocate_matrix(point_count, hint, copies)
        origins = condensed.compute_origins(point_count)
        starts = np.arange(1, point_count + 1)

        def fill_rows(rows: slice) -> None:
            if self._fill_distances(self.points[rows], origins[rows], starts[rows], point_count, out):
                for row in range(rows.start, rows.stop):
                    self.check_distances(out[origins[row] + row + 1 : origins[row] + point_count], self, row, row + 1)

        job = Job("Measuring dissimilarities", len(out) * self.operations_per_pair)
        job.map(fill_rows, condensed.split_rows(point_count, self.operations_per_pair))
        return out

    def to_matrix_space(self, hint: str) -> MatrixSpace:
        """Return the same space backed by a condensed matrix, which is computed unless it is stored already."""
        matrix = self.get_stored_matrix()
        if matrix is None:
            matrix = self.compute_condensed(hint)
        return MatrixSpace(np.arange(len(self)), self.row_numbers, self.format_row_name, matrix)

    # A formula

    def get_formula_rows(self) -> FormulaRows | None:
        """Return the formula and the rows that it reads, if the dissimilarities come from one."""
        return None

    @property
    def has_pair_rows(self) -> bool:
        """Whether `get_pair_rows` can compute single pairs without a stored matrix."""
        return self.get_formula_rows() is not None

    @property
    def has_slow_single_pairs(self) -> bool:
        """Whether a single pair takes far longer than a pair within a block."""
        return False

    def get_pair_rows(self) -> PairRows | None:
        """Return the fastest representation from which a kernel can compute single pairs, or None if there is none."""
        return self.create_vectors() or self.get_formula_rows()

    def create_vectors(self, total_weight: float = 1.0) -> Vectors | None:
        """Return the points for matrix products, or None unless those are applicable and faster.

        The points are scaled so that a squared distance times `total_weight` does not overflow.
        """
        return None

    def choose_squaring_scale(self, total_weight: float) -> Scale:
        """Return a scale at which a squared dissimilarity times `total_weight` stays in range."""
        # Under a metric, no distance exceeds twice the maximum from one point. The margin is for non-metrics.
        return Scale.from_extent(float(self.compute_block(self, slice(0, 1)).max()) * _NON_METRIC_MARGIN, total_weight)

    # Coordinates

    @property
    def axes(self) -> Axes | None:
        """How the columns of `points` give a Euclidean distance, or None if they do not."""
        return None

    @property
    def is_euclidean(self) -> bool:
        """Whether the space can give coordinates."""
        return self.axes is not None

    def compute_coordinates(self) -> Array:
        """Return new points whose plain Euclidean distances are this space's, in the unit of its `axes`."""
        assert self.axes is not None
        centered: Array = self.points - _choose_exact_origin(self.points)
        if self.axes.weights is not None:
            centered *= np.sqrt(self.axes.weights)
        return centered

    def compute_scaled_coordinates(self, total_weight: float) -> tuple[Array, Scale]:
        """Return coordinates whose squared distances times `total_weight` stay in range, and their scale."""
        assert self.axes is not None
        coordinates = self.compute_coordinates()
        extent = max(coordinates.max(), -coordinates.min()) * coordinates.shape[1]
        scale = Scale.from_extent(extent, total_weight, self.axes.unit)
        coordinates *= scale.multiplier
        return coordinates, scale


def _choose_tile_size(point_count: int) -> int:
    """Return a side that is large enough to amortize a tile's time under the GIL, if enough blocks remain."""
    return min(max(point_count // _TARGET_BLOCK_COUNT // LANES * LANES, _MIN_TILE_SIZE), _MAX_TILE_SIZE)


def _choose_exact_origin(points: Array) -> Array:
    """Return an origin that is near the points in each column where subtracting it is exact, and 0 in the others."""
    # NumPy reduces slowly along short rows.
    columns = points.T.copy() if points.shape[1] < _NARROW_COLUMN_THRESHOLD else points.T
    low, high = columns.min(axis=1), columns.max(axis=1)
    is_exact = high - low <= np.minimum(abs(low), abs(high))  # Sterbenz's lemma
    return np.where(is_exact, low, 0.0)


@dataclass(frozen=True, eq=False)
class FormulaSpace(Space):
    """A space whose points are numeric rows, with `formula` as the dissimilarity between two of them."""

    formula: Formula

    def take(self, indices: Array | slice) -> Self:
        return replace(self, points=take_rows(self.points, indices), row_numbers=self.row_numbers[indices])

    @property
    def operations_per_pair(self) -> int:
        return int(self.points.shape[1])

    @cached_property
    def panels(self) -> Array:
        """The points, laid out for `tiles.fill_distances`."""
        return to_panels(self.points)

    def _fill_distances(self, queries: Array, origins: Array, starts: Array, stop: int, out: Array) -> bool:
        return fill_distances(self.formula, queries, self.panels, origins, starts, stop, out)

    def get_formula_rows(self) -> FormulaRows:
        return FormulaRows(self.formula, as_readonly(self.points))

    def find_nearest(self, queries: Space) -> Array:
        """Return the index of the nearest point to each query. If a k-d tree is used, ties break arbitrarily."""
        is_large = min(len(self), len(queries)) > _KD_TREE_THRESHOLD
        if not (is_large and self.is_euclidean and self.operations_per_pair < _NARROW_COLUMN_THRESHOLD):
            return super().find_nearest(queries)
        coordinates = replace(self, points=np.vstack([self.points, queries.points])).compute_scaled_coordinates(1.0)[0]
        tree = KDTree(coordinates[: len(self)])

        def query_tree(part: slice) -> Array:
            return np.asarray(tree.query(coordinates[len(self) :][part])[1])

        job = Job("Finding the nearest", coordinates.size * _KD_TREE_THRESHOLD)
        return np.concatenate(job.map(query_tree, split_into_slices(len(queries), _KD_TREE_THRESHOLD)))

    def create_vectors(self, total_weight: float = 1.0) -> Vectors | None:
        formula = self.formula
        if self.points.shape[1] < MIN_PRODUCT_COLUMNS or not isinstance(formula, Squares | WeightedSquares):
            return None
        weights = formula.weights if isinstance(formula, WeightedSquares) else None
        return Vectors.from_points(self.points, weights, formula.factor, formula.root, total_weight)

    @property
    def axes(self) -> Axes | None:
        return Axes.from_formula(self.formula)


@dataclass(frozen=True, eq=False)
class MatrixSpace(Space):
    """A space whose points are row indices into `matrix`, a precomputed condensed matrix."""

    matrix: Array

    @cached_property
    def _origins(self) -> Array:
        return condensed.compute_origins(condensed.compute_row_count(len(self.matrix)))

    def _fill_distances(self, queries: Array, origins: Array, starts: Array, stop: int, out: Array) -> bool:
        rows, columns = as_readonly(queries), as_readonly(self.points)
        condensed.copy_block(
            as_readonly(self.matrix), self._origins, rows, columns, as_readonly(origins), as_readonly(starts), stop, out
        )
        return False

    @property
    def is_stored(self) -> bool:
        return True

    def get_stored_matrix(self) -> Array | None:
        has_all_points = np.array_equal(self.points, np.arange(len(self._origins)))
        return self.matrix if has_all_points else None

    def get_pair_rows(self) -> MatrixRows:
        return MatrixRows(as_readonly(self.matrix), self._origins, as_readonly(self.points))

    def get_scaled_squares(self, total_weight: float) -> tuple[SquaredMatrix, Scale]:
        """Return a reader of squared entries that stay in range when multiplied by `total_weight`, and their scale."""
        # Under a metric, no entry exceeds twice the maximum of the first row. The margin is for non-metrics.
        max_distance = float(self.matrix[: len(self) - 1].max() or self.matrix.max())
        scale = Scale.from_extent(max_distance * _NON_METRIC_MARGIN, total_weight)
        return SquaredMatrix(self.matrix, scale.multiplier), scale
