"""`Projection`: the fitted model of an ordination. It maps raw rows to the axes, and clusterings of them keep it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from klados.core.summary import format_percentages
from klados.data.adapters.sources import Data, Source, open_source
from klados.data.adapters.sparse import SparseBlock, is_sparse, replace_values
from klados.data.columns import Block
from klados.data.coverage import RowCoverage, count_known_cells
from klados.data.embedding import Embedding
from klados.data.encoder import Encoder, compute_slot_offsets
from klados.data.numeric_matrix import check_sparse_entries, extract_sparse_matrix
from klados.data.ratings import RatingScale
from klados.data.rows import RowIndex
from klados.data.schema import Schema
from klados.data.table import Table, build_raw_table
from klados.data.transform import TransformedData
from klados.distance.fitted_metric import Metric
from klados.distance.metrics.checks import check_cells
from klados.errors import InputError, check_invariant, format_count
from klados.methods.ordination.design import DesignBlock, get_row_weights
from klados.methods.ordination.loadings import Loadings, RowCoordinates
from klados.methods.ordination.placement import VariableCoordinates
from klados.methods.ordination.redaction import redact_projection
from klados.runtime.arrays import Array, as_contiguous, has_shape
from klados.runtime.deferred import Deferred

METHODS = {name: name for name in ("pca", "ca", "mca", "famd", "pcoa")}
TITLES = {"pca": "PCA", "ca": "CA", "mca": "MCA", "famd": "FAMD", "pcoa": "PCoA"}
_NEGATIVE_COUNT_PROBLEM = "is negative, but CA takes counts. Correct it, or use PCA."


class Jitter(NamedTuple):
    """How discrete the raw rows are, as `ordination.jitter` measures it.

    Attributes:
        scale: For each axis, the jitter in standard deviations. None if no raw column is discrete.
        is_independent: Whether all raw columns are categories or ratings, and are statistically independent.
        mean_observation_count: The mean number of observations for each distinct raw row.
    """

    scale: Array | None = None
    is_independent: bool = False
    mean_observation_count: float | None = None


@dataclass(frozen=True, eq=False)
class Projection:
    """The fitted axes.

    Attributes:
        method: One of `METHODS`.
        eigenvalues: In descending order.
        total_inertia: The sum of the positive eigenvalues or, if a large problem lists only the first, of all.
        variables: The coordinates of the columns and levels.
        is_weighted: Whether the rows had weights.
        encoder: That of the raw columns, or None for precomputed dissimilarities. It has a `fill` statistic if
            `loadings` does not impute missing numbers itself.
        metric: For PCoA of a table.
        reference_points: For PCoA under a non-Euclidean metric: the metric's points of all the fitted rows.
        reference_names: For PCoA of precomputed dissimilarities: the fitted rows' names, as text, if they have any.
        jitter: What the separation test must know about the raw rows. Until it is read, it holds a sample of them.
        options: The arguments of `ordinate` that affected the axes.
        is_sparse: Whether the fitted rows were sparse, so that a row of zeros is empty.
        illustrative_titles: The question texts or variable labels of the illustrative columns.
        illustrative_scales: The scales of the illustrative columns that are ratings.
    """

    method: str
    eigenvalues: Array
    total_inertia: float
    loadings: Loadings
    variables: VariableCoordinates
    is_weighted: bool
    encoder: Encoder | None
    metric: Metric | None = None
    reference_points: Array | None = None
    reference_names: list[str] | None = None
    jitter: Deferred[Jitter] = field(default_factory=lambda: Deferred(Jitter))
    options: Mapping[str, object] = field(default_factory=dict)
    is_sparse: bool = False
    illustrative_titles: Mapping[Hashable, str] = field(default_factory=dict)
    illustrative_scales: Mapping[Hashable, RatingScale] = field(default_factory=dict)

    @property
    def mean_observation_count(self) -> float | None:
        return self.jitter.get().mean_observation_count

    @property
    def n_axes(self) -> int:
        return self.loadings.n_axes

    @property
    def names(self) -> list[Hashable]:
        """The column names of the axes."""
        return [f"axis_{number}" for number in range(1, self.n_axes + 1)]

    @property
    def skips_missing(self) -> bool:
        return self.options.get("missing") == "skip"

    @property
    def rescales_weights(self) -> bool:
        """In correspondence analysis, a row's mass is its weight times its total count."""
        return self.method == "ca"

    @property
    def is_from_matrix(self) -> bool:
        """Whether the axes are those of a matrix of dissimilarities, which may have negative eigenvalues."""
        return self.encoder is None or self.reference_points is not None

    @property
    def source(self) -> Schema | None:
        """The schema of the raw columns."""
        return None if self.encoder is None else self.encoder.schema

    def format_notes(self) -> list[str]:
        """Return lines for the summary of a clustering on the axes."""
        (share,) = format_percentages([self.eigenvalues[: self.n_axes].sum() / self.total_inertia])
        axes = "axis" if self.n_axes == 1 else f"{self.n_axes} axes"
        note = f"On the first {axes} of {TITLES[self.method]}, with {share} of the inertia"
        return [
            note,
            *self.variables.format_rare_level_notes(),
            *([] if self.source is None else self.source.format_notes()),
        ]

    def conform(self, data: Data) -> Table:
        """Return new rows with the raw columns or, for precomputed dissimilarities, a column for each fitted row."""
        if self.encoder is not None:
            return self.encoder.conform_table(data)
        source, fitted_count = open_source(data), len(self.loadings.origin)
        name_by_text = {str(name): name for name in source.names}
        matches_by_name = (
            source.has_column_names
            and self.reference_names is not None
            and name_by_text.keys() >= set(self.reference_names)
        )
        table = build_raw_table(
            source, [name_by_text[name] for name in self.reference_names or ()] if matches_by_name else None
        )
        if len(table.names) != fitted_count or len(table.columns.select_numeric()) != fitted_count:
            raise InputError(
                f"The axes come from precomputed dissimilarities, so give each new row as its dissimilarities to the "
                f"{format_count(fitted_count, 'fitted row')}."
            )
        check_cells(
            ~(table.columns.to_float64_matrix() >= 0), table, "is not a dissimilarity. Give a number of 0 or more."
        )
        return table

    def compute_coordinates(self, table: Table) -> RowCoordinates:
        """Project a table that `conform` returned. An empty row gets NaN."""
        coverage = RowCoverage(self.count_known_cells(table) > 0)
        known = (
            self._project_known_rows(coverage.select_known_rows(table))
            if coverage.is_known.any()
            else RowCoordinates(np.empty((0, self.n_axes)), np.empty(0))
        )
        return RowCoordinates(*(coverage.expand_values(values, np.nan) for values in known))

    def count_known_cells(self, table: Table) -> Array:
        """Return the number of known values in each row of a table that `conform` returned, or 0 if it is empty."""
        if self.encoder is None or not (self.encoder.excludes_empty_rows or self.method == "ca"):
            return np.ones(table.rows.count, np.int32)
        counts = count_known_cells(table, self.encoder, excludes_zero_rows=self.method == "ca" or self.is_sparse)
        return counts if self.metric is None else np.where(self.metric.find_undefined_rows(table), 0, counts)

    def _project_known_rows(self, table: Table) -> RowCoordinates:
        if self.encoder is None:
            return self._project_dissimilarities(table.columns.to_float64_matrix())
        table = self.encoder.fill_missing(table)
        if self.metric is None:
            return self.loadings.project_table(compute_row_profiles(table) if self.method == "ca" else table)
        space = self.metric.build_space(self.metric.extract_values(table), table.rows)
        if self.reference_points is None:
            return self.loadings.project_table(wrap_in_table(space.points, table))
        anchors = self.metric.wrap_points(self.reference_points, RowIndex(self.reference_points.shape[0]))
        parts = anchors.map_blocks("Placing the rows", space, lambda _, block: self._project_dissimilarities(block))
        return RowCoordinates(*map(np.concatenate, zip(*parts)))

    def _project_dissimilarities(self, distances: Array) -> RowCoordinates:
        no_codes = as_contiguous(np.empty((0, len(distances))), np.uint16)
        coordinates, _ = self.loadings.project_block(
            DesignBlock(as_contiguous(distances**2), no_codes, self.loadings.offsets)
        )
        return RowCoordinates(coordinates, np.full(len(distances), np.nan))

    def compute_row_weights(self, table: Table) -> Array | None:
        """Return the weights of raw rows on the axes. In CA, each is multiplied by the row's total count."""
        if self.method != "ca" or self.encoder is None:
            return table.weights
        return compute_row_profiles(self.encoder.fill_missing(table)).weights

    def build_coordinate_table(self, coordinates: Array, rows: RowIndex, weights: Array | None = None) -> Table:
        """Return coordinates as a table to cluster. It is unnamed, like a bare array, so that no method rescales it."""
        return Table(Block(self.names, coordinates), rows, weights, has_column_names=False, transform=self)

    def project(self, table: Table) -> Table:
        """Return the table of coordinates, with weights, for a table that `conform` returned."""
        coordinates, weights = self.compute_coordinates(table).coordinates, self.compute_row_weights(table)
        axes = self.build_coordinate_table(coordinates, table.rows, weights)
        return replace(axes, known_counts=self.count_known_cells(table))

    def transform_rows(self, data: Data) -> Table:
        """Return the table of coordinates for raw rows, with NaN for a row that has no known value.

        This ordination's result is returned unchanged. So are coordinates that cannot be mistaken for the raw columns.
        """
        if isinstance(data, TransformedData):
            axes = data.as_table()
            if not isinstance(axes.transform, Projection) or not np.array_equal(
                axes.transform.eigenvalues, self.eigenvalues
            ):
                raise InputError("These are not the axes that were clustered. Give the raw rows instead.")
            return axes
        if not is_sparse(data) and self._has_coordinate_columns(source := open_source(data)):
            table = build_raw_table(source, self.names if source.has_column_names else None)
            return self.build_coordinate_table(table.columns.to_float64_matrix(), table.rows)
        table = self.conform(data)
        coordinates = self.compute_coordinates(table).coordinates
        if self.encoder is not None:
            coordinates[self.encoder.find_unknown_rows(table.columns)] = np.nan
        return self.build_coordinate_table(coordinates, table.rows)

    def _has_coordinate_columns(self, source: Source) -> bool:
        raw_schema = self.source
        if source.has_column_names:
            return set(source.names) == set(self.names) and (
                raw_schema is None or set(raw_schema.input_names) != set(self.names)
            )
        return (
            raw_schema is not None
            and raw_schema.has_column_names
            and len(source.names) == self.n_axes != len(raw_schema.input_names)
        )

    def add_jitter(self, embedding: Embedding, names: Sequence[Hashable]) -> Embedding:
        """Return `embedding`, of the axes `names`, with the Gaussian jitter that `ordination.jitter` measured."""
        scale, is_independent, _ = self.jitter.get()
        if scale is None:
            return embedding
        values = embedding.values
        noise = np.random.default_rng(0).normal(size=values.shape) * np.hypot.reduce(values - values.mean(axis=0))
        noise /= np.sqrt(len(values))
        if is_independent:
            return embedding._replace(values=values.mean(axis=0) + noise)
        # Under a non-Euclidean metric, the embedding may have more coordinates than there are axes.
        scales = np.resize(scale[[self.names.index(name) for name in names]], values.shape[1])
        return embedding._replace(values=values + noise * scales)

    def redact(self, row_count: int) -> Projection:
        """Return the projection redacted for saving, given the number of fitted rows."""
        return redact_projection(self, row_count)

    def check_saving(self, rows: bool) -> None:
        """Raise if the projection cannot be saved, or would store training rows although `rows` is False."""
        if self.metric is not None:
            self.metric.check_saving()
        if (self.reference_points is not None or self.reference_names is not None) and not rows:
            raise InputError(
                "PCoA projects a new row by its dissimilarities to all the fitted rows, so the file would hold their "
                "names or values. To allow that, save with rows=True (--save-rows on the command line)."
            )

    def validate_fields(self) -> None:
        check_invariant(isinstance(self.jitter, Deferred) and isinstance(self.jitter.get(), Jitter))
        loadings, scale = self.loadings, self.jitter.get().scale
        check_invariant(
            self.method in METHODS and isinstance(loadings, Loadings) and isinstance(self.total_inertia, float)
        )
        check_invariant(
            has_shape(self.eigenvalues, np.float64, len(self.eigenvalues)) and len(self.eigenvalues) >= self.n_axes
        )
        check_invariant(isinstance(self.variables, VariableCoordinates) and self.variables.cos2.shape[1] == self.n_axes)
        check_invariant(scale is None or has_shape(scale, np.float64, self.n_axes))
        check_invariant(all(isinstance(title, str) for title in self.illustrative_titles.values()))
        check_invariant(all(isinstance(rating, RatingScale) for rating in self.illustrative_scales.values()))
        check_invariant(self.mean_observation_count is None or self.mean_observation_count >= 1)
        levels = [] if self.source is None or self.metric is not None else self.source.levels
        check_invariant(np.array_equal(loadings.offsets, compute_slot_offsets(levels)))
        if self.metric is not None:
            width = len(loadings.origin)
            if self.reference_points is None:
                no_points = np.empty((0, width))
                self.metric.check_points(csr_array(no_points) if self.metric.is_sparse else no_points, 0)
            else:
                self.metric.check_points(self.reference_points, width)
        elif self.source is not None:
            check_invariant(len(loadings.origin) == len(self.source.list_numeric_names()))
        if self.encoder is not None and "fill" in self.encoder.statistics:
            check_invariant(has_shape(self.encoder.statistics["fill"], np.float64, len(self.encoder.schema.names)))


def wrap_in_table(numbers: Array, template: Table) -> Table:
    """Return `numbers` as a table with the rows and weights of `template`."""
    return replace(
        template, columns=SparseBlock(numbers) if is_sparse(numbers) else Block(range(numbers.shape[1]), numbers)
    )


def compute_row_profiles(table: Table) -> Table:
    """Return the row profiles of CA: counts divided by the row total, by which the row's weight is multiplied."""
    if isinstance(table.columns, SparseBlock):
        return _compute_sparse_profiles(table)
    counts = table.columns.to_float64_matrix()
    check_cells(~(counts >= 0), table, _NEGATIVE_COUNT_PROBLEM)
    check_cells(counts == np.inf, table, "is infinite. Replace it, or mark it as missing.")
    totals = np.einsum("ij->i", counts)
    profiles = counts / np.where(totals > 0, totals, 1)[:, None]  # a row of zeros gets weight 0
    return replace(table, columns=Block(table.names, profiles), weights=get_row_weights(table) * totals)


def _compute_sparse_profiles(table: Table) -> Table:
    counts = extract_sparse_matrix(table)
    check_sparse_entries(counts, counts.data < 0, table, _NEGATIVE_COUNT_PROBLEM)
    totals = counts.sum(axis=1)
    profiles = replace_values(counts, counts.data / totals.repeat(np.diff(counts.indptr)))
    return replace(table, columns=SparseBlock(profiles), weights=get_row_weights(table) * totals)
