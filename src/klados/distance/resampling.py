"""The rows of a table under bootstrap resamples of its columns.

A resample is a count for each input column, which multiplies that column's weight. Column statistics, such as
variances, ranges and imputed values, stay as they were fitted. Row statistics, such as norms and ranks, are recomputed.

`build_space` handles every metric. `compute_matrices` handles a batch of resamples by one matrix product, for the
metrics that are functions of sums over the columns.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from klados.data.rows import RowIndex
from klados.distance.fitted_metric import Metric
from klados.distance.kernels.column_sums import count_totals, sum_column_terms
from klados.distance.kernels.formulas import Formula, Squares, WeightedSquares, finish_distance
from klados.distance.metrics import mixed
from klados.distance.metrics.checks import find_constant_rows, find_short_rows, find_zero_rows
from klados.distance.spaces.base import FormulaSpace, Space
from klados.distance.spaces.correlation import Pearson, UnshiftedPearson, standardize_rows
from klados.runtime.arrays import Array, as_contiguous

_EMBEDDING_METRICS = (mixed.NAME, "mahalanobis")  # Euclidean on coordinates that differ from the columns
_SUM_METRICS = (
    *_EMBEDDING_METRICS,
    *("euclidean", "sqeuclidean", "standardized", "manhattan", "canberra", "bray_curtis", "gower", "matching"),
)
_ANGLE_METRICS = ("cosine", "correlation")
_MAX_BATCH_SIZE, _MIN_PRODUCT_BATCH_SIZE = 250, 8
_VALUES_PER_BATCH = 1 << 22
# If an angle metric times the ratio of the smallest to the largest row variance is below this, it has under 7 digits.
_MIN_SCALED_ANGLE_DISTANCE = 1e-8


@dataclass(frozen=True, eq=False)
class ColumnResampler:
    """A fitted metric and its rows, to be measured under column counts.

    Attributes:
        values: The rows as `metric.extract_values` returns them or, for an embedding metric, their coordinates.
        sources: For each column of `values`, the index of its count. All columns of weight 0 share the last index.
        source_count: The number of input columns to draw from.
    """

    metric: Metric
    values: Array
    rows: RowIndex
    sources: Array
    source_count: int

    @classmethod
    def from_values(cls, metric: Metric, values: Array, rows: RowIndex) -> ColumnResampler:
        """The indicators of one categorical or multi-select column are drawn together."""
        names = metric.schema.roles.get_source_names(metric.schema.names)
        used_names = dict.fromkeys(name for name, weight in zip(names, metric.encoder.weights) if weight)
        index_by_name = {name: index for index, name in enumerate(used_names)}
        sources = np.array([index_by_name.get(name, len(used_names)) for name in names])
        if metric.one_hot is not None:
            values, sources = metric.transform_rows(values), sources[metric.one_hot.column]
        elif metric.name_or_function in _EMBEDDING_METRICS:
            values = _align_with_columns(metric.transform_rows(values), values)
        return cls(metric, values, rows, sources, len(used_names))

    def take_rows(self, indices: Array) -> ColumnResampler:
        return replace(self, values=self.values[indices], rows=self.rows.take(indices))

    def draw_counts(self, rng: np.random.Generator, draw_count: int) -> Array:
        """Draw `draw_count` input columns with replacement, and return the count of each column of `values`."""
        draws = rng.integers(self.source_count, size=draw_count)
        counts: Array = np.bincount(draws, minlength=self.source_count + 1)[self.sources]
        return counts

    def find_undefined_rows(self, counts: Array) -> Array:
        """Return a mask of the rows on which the metric is undefined in the drawn columns."""
        definition = self.metric.definition
        if not definition.has_undefined_rows:
            return np.zeros(self.rows.count, bool)
        if self.metric.is_sparse:
            return np.asarray(abs(self.values) @ counts == 0)
        values = self.values.compress(counts > 0, axis=1)
        if not definition.skips_missing:
            return find_zero_rows(values)
        is_undefined: Array = find_constant_rows(values) | find_short_rows(values) | np.isnan(values).all(axis=1)
        return is_undefined

    def build_space(self, counts: Array) -> Space:
        """Return the space of the rows under `counts`. No row may be undefined."""
        metric, columns = self.metric, np.flatnonzero(counts)
        if metric.name_or_function in _EMBEDDING_METRICS:
            formula = WeightedSquares(as_contiguous(counts))
            return FormulaSpace(self.values, np.arange(self.rows.count), self.rows.format_row, formula)
        if callable(metric.name_or_function):  # a function takes no weights
            return metric.wrap_points(metric.transform_rows(self.values).repeat(counts.astype(int), axis=1), self.rows)
        kernel = metric.build_weighted_kernel(columns, counts[columns])
        if metric.is_sparse:
            values = self.values[:, columns]
        else:
            values = as_contiguous(self.values.take(columns, axis=1), bool if self.values.dtype == bool else float)
        return metric.wrap_points(kernel.transform(values), self.rows, formula=kernel.formula)

    @cached_property
    def batch_size(self) -> int:
        """The number of resamples for one call of `compute_matrices`. It does not depend on the thread count."""
        return self._product_batch_size or max(1, min(_MIN_PRODUCT_BATCH_SIZE, _VALUES_PER_BATCH // len(self.sources)))

    @cached_property
    def _product_batch_size(self) -> int:
        """`batch_size`, or 0 if matrix products do not apply, or too few matrices fit in a batch."""
        name = self.metric.name_or_function
        if self.metric.is_sparse or self.rows.count < 2 or name not in (*_SUM_METRICS, *_ANGLE_METRICS):
            return 0
        total_count = count_totals(self.metric.kernel.formula) * self.rows.count * (self.rows.count - 1) // 2
        size = min(_MAX_BATCH_SIZE, _VALUES_PER_BATCH // max(total_count, len(self.sources)))
        return size if size >= _MIN_PRODUCT_BATCH_SIZE else 0

    def compute_matrices(self, counts: Array) -> Iterator[Array | None]:
        """Yield the condensed matrix for each row of `counts`, or None for a resample that needs `build_space`."""
        if not self._product_batch_size:
            return iter([None] * len(counts))
        pairs = np.triu_indices(self.rows.count, 1)
        if isinstance(self.metric.kernel.formula, Pearson):
            return self._compute_incomplete_correlations(pairs, counts)
        if self.metric.name_or_function in _ANGLE_METRICS:
            return self._compute_angle_matrices(pairs, counts)
        return self._compute_sum_matrices(pairs, counts)

    def _compute_sum_matrices(self, pairs: tuple[Array, Array], counts: Array) -> Iterator[Array | None]:
        metric, formula = self.metric, self.metric.kernel.formula
        points = self.values if metric.name_or_function in _EMBEDDING_METRICS else metric.transform_rows(self.values)
        totals = sum_column_terms(formula, points, pairs, counts)
        for index, resample_counts in enumerate(counts):
            matrix = _finish_matrix(formula, tuple(totals[:, index]))
            yield matrix if np.isfinite(matrix).all() and not self.find_undefined_rows(resample_counts).any() else None

    def _compute_incomplete_correlations(self, pairs: tuple[Array, Array], counts: Array) -> Iterator[Array | None]:
        """With missing values, each pair has its own row sums, over the columns that both rows have."""
        formula = UnshiftedPearson(as_contiguous(self.metric.encoder.weights))
        totals = sum_column_terms(formula, self.metric.transform_rows(self.values), pairs, counts)
        for index, resample_counts in enumerate(counts):
            matrix = _finish_matrix(formula, tuple(totals[:, index]))
            total_weights, sums, squares = totals[2, index], totals[3:5, index], totals[5:7, index]
            is_precise = _is_precise(matrix, squares - sums**2 / total_weights, squares)
            yield matrix if is_precise and not self.find_undefined_rows(resample_counts).any() else None

    def _compute_angle_matrices(self, pairs: tuple[Array, Array], counts: Array) -> Iterator[Array | None]:
        """Get the totals of `Pearson` from squared differences and row sums. Cosine is the case with no centring."""
        values, column_weights = self.values.astype(np.float64), self.metric.encoder.weights
        is_centered, (first, second) = self.metric.name == "correlation", pairs
        points = standardize_rows(values, column_weights) if is_centered else values / abs(values).max(1, keepdims=True)
        weights = counts * column_weights
        weights /= weights.sum(axis=1, keepdims=True)
        (squared_differences,) = sum_column_terms(Squares(), points, pairs, weights)
        row_sums, row_squares, one = weights @ points.T * is_centered, weights @ (points**2).T, np.ones(1)
        for differences, sums, squares in zip(squared_differences, row_sums, row_squares):
            sum_xx, sum_yy = squares.take(first), squares.take(second)
            sum_xy = (sum_xx + sum_yy - differences) / 2
            totals = one, one, one, sums.take(first), sums.take(second), sum_xx, sum_yy, sum_xy
            matrix = _finish_matrix(Pearson(column_weights), totals)
            yield matrix if _is_precise(matrix, squares - sums**2, squares) else None


def _is_precise(matrix: Array, centered_squares: Array, squares: Array) -> bool:
    """Whether an angle metric's `matrix` survived cancellation, given the rows' centred and raw sums of squares."""
    return bool(matrix.min() * centered_squares.min() > _MIN_SCALED_ANGLE_DISTANCE * squares.max())


def _finish_matrix(formula: Formula, totals: tuple[Array, ...]) -> Array:
    with np.errstate(all="ignore"):
        return finish_distance(formula, totals)


def _align_with_columns(points: Array, values: Array) -> Array:
    """Rotate whitened `points` so that each coordinate is as correlated as possible with one column of `values`.

    No distance changes, and the coordinates no longer depend on the order of the columns.
    """
    centered = values - values.mean(axis=0)
    centered /= np.where(centered.any(axis=0), abs(centered).max(axis=0), 1)  # so that no square overflows
    scores = centered / np.where(centered.any(axis=0), centered.std(axis=0), 1)
    left, _, right = np.linalg.svd(points.T @ scores, full_matrices=False)
    aligned: Array = np.einsum("ij,jk->ik", points, left @ right)  # unlike BLAS, it keeps equal rows equal
    return aligned
