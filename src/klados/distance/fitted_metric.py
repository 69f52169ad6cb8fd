"""A metric fitted to a table, so that it applies identically to new rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np

from klados.data.adapters.sources import Data
from klados.data.adapters.sparse import is_sparse
from klados.data.column import Column, Kind
from klados.data.coverage import RowCoverage
from klados.data.encoder import Encoder
from klados.data.hashed_levels import LevelMasks
from klados.data.numeric_matrix import check_magnitudes
from klados.data.one_hot import OneHotEmbedding
from klados.data.rows import RowIndex
from klados.data.schema import Schema
from klados.data.table import Table
from klados.distance.kernels.formulas import Formula, Gower, Matching
from klados.distance.metric_options import MetricArgument
from klados.distance.metrics import counts, custom, gower, mixed
from klados.distance.metrics.checks import check_cells, check_rows, find_constant_rows, find_short_rows, find_zero_rows
from klados.distance.metrics.definition import (
    HAS_MISSING_VALUES,
    InputKind,
    MetricDefinition,
    MetricFitContext,
    MetricKernel,
)
from klados.distance.metrics.registry import METRICS as METRICS
from klados.distance.metrics.sparse import fit_sparse_metric, validate_sparse_rows
from klados.distance.spaces.base import FormulaSpace, Space
from klados.distance.spaces.correlation import Pearson, PearsonSpace, Spearman, SpearmanSpace
from klados.distance.spaces.matching import MatchingSpace
from klados.distance.spaces.sparse import SparseSpace
from klados.errors import InputError, check_invariant, format_count
from klados.runtime.arrays import Array, as_contiguous, has_shape, take_rows
from klados.runtime.reductions import map_row_chunks
from klados.runtime.resources import check_memory

_MAX_MAGNITUDE = 1e300
_SPACE_BY_FORMULA: dict[type, Callable[..., Space]] = {
    custom.CustomFunction: custom.FunctionSpace,
    Matching: MatchingSpace,
    Gower: gower.GowerSpace,
    Pearson: PearsonSpace,
    Spearman: SpearmanSpace,
}


@dataclass(frozen=True, eq=False)
class Metric:
    """A fitted metric. It holds only data, so that it can be saved: the formula is rebuilt from the encoder.

    Attributes:
        name_or_function: The metric's name, or a user's function.
        parameters: The metric's arguments, such as `p`.
        is_sparse: Whether its values and points are sparse matrices.
        hint: Advice for a summary, if the metric was the default and may not suit the table.
        fills_missing: Whether a new row's missing number gets the fitted mean, although the metric takes none.
        unique_levels: Masks of the levels that at most one fitted row has. It is None in older files.
    """

    name_or_function: MetricArgument
    parameters: Mapping[str, object]
    encoder: Encoder
    is_sparse: bool = False
    hint: str | None = None
    fills_missing: bool = False
    unique_levels: LevelMasks | None = None

    @cached_property
    def definition(self) -> MetricDefinition:
        return (
            METRICS[self.name_or_function]
            if isinstance(self.name_or_function, str)
            else custom.define_metric(self.name_or_function)
        )

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def schema(self) -> Schema:
        return self.encoder.schema

    def format_notes(self) -> list[str]:
        """Return lines for a summary."""
        presence = f", with any value {counts.ABOVE_ZERO} present" if self._is_presence_above_zero else ""
        imputation = ", with missing values imputed" if self.encoder.statistics.get(mixed.HAS_IMPUTED_VALUES) else ""
        return [f"Metric: {self.name}{presence}{imputation}", *filter(None, [self.hint]), *self.encoder.format_notes()]

    @property
    def _is_presence_above_zero(self) -> bool:
        return isinstance(present := self.parameters.get("present"), str) and present == counts.ABOVE_ZERO

    def get_arguments(self) -> dict[str, object]:
        """Return the arguments of `dissimilarity` that select this metric."""
        column_arguments = self.encoder.get_weight_arguments() | self.encoder.get_transform_arguments()
        return {"metric": self.name_or_function, **self.parameters, **column_arguments}

    @property
    def one_hot(self) -> OneHotEmbedding | None:
        """The embedding whose coordinates are the points, if the metric is `mixed`."""
        return mixed.get_embedding(self.encoder.statistics) if self.name_or_function == mixed.NAME else None

    @cached_property
    def kernel(self) -> MetricKernel:
        return self._build_kernel(self._build_context(np.empty((0, len(self.schema.names)))))

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def fit(self, values: Array, weights: Array | None, row_indices: Array | None = None) -> Metric:
        """Return the metric fitted to `values`, a result of `extract_values`, or to its rows at `row_indices`.

        `weights` holds the frequency weight of each fitted row.
        """
        has_missing = self.definition.skips_missing and np.isnan(values).any()  # rows of weight 0 are measured too
        if weights is not None and weights.min() == 0:
            row_indices = np.flatnonzero(weights) if row_indices is None else row_indices[weights > 0]
            weights = weights[weights > 0]
        context = self._build_context(values, row_indices, weights)
        if has_missing:
            context.statistics[HAS_MISSING_VALUES] = np.asarray(True)
        self._build_kernel(context)  # stores the statistics that the metric needs in `context.statistics`
        if self.fills_missing:
            context.statistics["fill"] = context.moments.mean * context.units
        if not self.encoder.excludes_empty_rows:  # a strict metric rejects two rows that share no column
            context.statistics.pop(gower.FALLBACK, None)
        return replace(self, encoder=replace(self.encoder, statistics=context.statistics))

    def _build_context(
        self, values: Array, row_indices: Array | None = None, weights: Array | None = None
    ) -> MetricFitContext:
        schema, encoder = self.schema, self.encoder
        return MetricFitContext(
            schema.names, schema.kinds, encoder.column_weights, values, row_indices, weights, dict(encoder.statistics)
        )

    def build_weighted_kernel(self, columns: Array, counts: Array) -> MetricKernel:
        """Return the kernel for `columns` alone, with their weights multiplied by `counts`.

        Each array among the statistics must have one entry for each column.
        """
        statistics = {name: value[columns] if value.ndim else value for name, value in self.encoder.statistics.items()}
        parameters = {} if (variances := self.parameters.get("V")) is None else {"V": np.asarray(variances)[columns]}
        kinds = list(map(self.schema.kinds.__getitem__, columns.tolist()))
        weights, no_rows = self.encoder.weights[columns] * counts, np.empty((0, len(columns)))
        context = MetricFitContext(range(len(columns)), kinds, weights, no_rows, statistics=statistics)
        return self._build_kernel(context, parameters)

    def _build_kernel(self, context: MetricFitContext, overrides: Mapping[str, object] = frozendict()) -> MetricKernel:
        parameters = {name: value for name, value in {**self.parameters, **overrides}.items() if name != "present"}
        fit = partial(self.definition.fit, **parameters)
        return fit_sparse_metric(self.definition, context, fit) if self.is_sparse else fit(context)

    @cached_property
    def _empty_points(self) -> Array:
        width = len(self.schema.names)
        return self.kernel.transform(np.empty((0, width), bool if self.definition.input_kind == "binary" else float))

    def validate_fields(self) -> None:
        """Require each array in the formula to have one entry for each column of the points."""
        width = len(self.schema.names) if self.is_sparse else self._empty_points.shape[1]
        check_invariant(all(field.shape == (width,) for field in self.kernel.formula if isinstance(field, np.ndarray)))
        levels_by_name = dict(zip(self.schema.names, self.schema.levels))
        for name, mask in (self.unique_levels or {}).items():
            check_invariant(has_shape(mask, bool, len(levels_by_name[name] or ())))

    def check_saving(self) -> None:
        """Raise if the metric cannot be saved."""
        if not isinstance(self.name_or_function, str):
            raise InputError(f"metric={self.name} is a function, which a saved model cannot hold. Use pickle instead.")
        if self.schema.transform is not None:
            self.schema.transform.check_saving(rows=True)

    def check_points(self, points: Array, row_count: int) -> None:
        if self.is_sparse:
            dtype = np.uint64 if self.definition.input_kind == "binary" else np.float64
            check_invariant(
                is_sparse(points) and points.shape == (row_count, len(self.schema.names)) and points.dtype == dtype
            )
            return
        template = self._empty_points
        check_invariant(has_shape(points, template.dtype, row_count, template.shape[1]))

    def build_space(self, values: Array, rows: RowIndex, row_indices: Array | None = None) -> Space:
        """Return the space of `values`, a result of `extract_values`, or only of the rows at `row_indices`."""
        return self.wrap_points(self.transform_rows(values, row_indices), rows, row_indices)

    def transform_rows(self, values: Array, row_indices: Array | None = None) -> Array:
        """Return a new array of the transformed rows at `row_indices`, by default all. Temporaries are chunk-sized."""
        if self.is_sparse:
            return self.kernel.transform(values[np.arange(values.shape[0]) if row_indices is None else row_indices])
        template, row_count = self._empty_points, len(values if row_indices is None else row_indices)
        check_memory(row_count * template.shape[1] * template.itemsize, "Encoding the rows", "Use fewer at once.")
        points = np.empty((row_count, template.shape[1]), template.dtype)

        def transform_chunk(rows: slice) -> None:
            chunk = take_rows(values, rows if row_indices is None else row_indices[rows])
            dtype = np.float64 if chunk.dtype == np.float32 else chunk.dtype
            points[rows] = self.kernel.transform(as_contiguous(chunk, dtype))

        map_row_chunks(transform_chunk, row_count, max(template.shape[1], values.shape[1]), cost=4)
        return points

    def wrap_points(
        self, points: Array, rows: RowIndex, row_indices: Array | None = None, formula: Formula | None = None
    ) -> Space:
        """Return the space of rows that are already transformed. `formula` replaces that of `kernel`."""
        formula = self.kernel.formula if formula is None else formula
        space_type = SparseSpace if self.is_sparse else _SPACE_BY_FORMULA.get(type(formula), FormulaSpace)
        row_indices = np.arange(points.shape[0]) if row_indices is None else row_indices
        space: Space = space_type(points, row_indices, rows.format_row, formula)
        return space

    def encode_space(self, data: Data) -> Space:
        """Return the space of new rows, encoded as the fitted rows were."""
        table = self.encoder.conform_table(data)
        return self.build_space(self.extract_values(table), table.rows)

    def encode_known_rows(self, data: Data) -> tuple[Space | None, RowCoverage]:
        """Return the space of the new rows that are not empty, or None if all are, and which rows those are."""
        table = self.encoder.conform_table(data)
        coverage = RowCoverage(~(self.encoder.find_unknown_rows(table.columns) | self.find_undefined_rows(table)))
        if not coverage.is_known.any():
            return None, coverage
        table = coverage.select_known_rows(table)
        return self.build_space(self.extract_values(table), table.rows), coverage

    def label_rows(self, data: Data, classify: Callable[[Space], Array]) -> Array:
        """Label new rows by applying `classify` to their space. An empty row gets −1."""
        space, coverage = self.encode_known_rows(data)
        return coverage.expand_values(np.empty(0, np.int64) if space is None else classify(space), -1)

    def find_undefined_rows(self, table: Table) -> Array:
        """Return a mask of the rows on which the metric is undefined: zero or, for a correlation, constant rows."""
        definition = self.definition
        if not (definition.has_undefined_rows if self.encoder.excludes_empty_rows else definition.rejects_zero_rows):
            return np.zeros(table.rows.count, bool)
        if table.columns.is_sparse:
            return np.asarray(abs(table.columns.arrays[0]) @ self.encoder.weights == 0)
        values = table.columns.to_float64_matrix() if self.is_sparse else self._convert_values(table)
        return (
            find_constant_rows(values) | find_short_rows(values) if definition.skips_missing else find_zero_rows(values)
        )

    def extract_values(self, table: Table) -> Array:
        """Return `table` as a validated matrix: booleans for a binary metric, and floats otherwise."""
        is_input_sparse = table.columns.is_sparse
        if self.is_sparse:
            matrix = table.columns.arrays[0] if is_input_sparse else table.columns.to_float64_matrix()
            rows: Array = validate_sparse_rows(matrix, self.definition, table)
            return rows
        if is_input_sparse:
            raise InputError("The new rows are sparse, but the model was fitted on dense rows. Call .toarray().")
        values = self._convert_values(table)
        if values.dtype != bool:
            self._validate_values(values, table)
        return values.astype(bool, copy=False) if self.definition.input_kind == "binary" else values

    def _convert_values(self, table: Table) -> Array:
        """Return a dense `table` as a matrix: booleans if both it and the metric are binary, or else floats."""
        table = self.encoder.fill_missing(self.encoder.apply_transforms(table))
        input_kind, kinds = self.definition.input_kind, set(table.columns.kinds)
        needs_flags = input_kind == "binary" or (input_kind == "numbers" and kinds == {"nominal"})
        if needs_flags and (flags := table.columns.to_boolean_matrix()) is not None:
            return flags if input_kind == "binary" else flags.astype(np.float64)
        if _needs_conversion(input_kind, kinds):
            table = table.with_columns([self._convert_column(column) for column in table.columns])
        return table.columns.to_float_matrix() if input_kind == "numbers" else table.columns.to_float64_matrix()

    def _validate_values(self, values: Array, table: Table) -> None:
        """Raise if the metric is undefined on `values`, the matrix of `table`."""
        if not table.columns.is_complete_and_bounded(values, _MAX_MAGNITUDE):
            check_magnitudes(values, table, _MAX_MAGNITUDE)
            self._check_missing_values(values, table)
        for check in self.definition.checks:
            check(values, table, self.name)

    def _check_missing_values(self, values: Array, table: Table) -> None:
        is_missing = np.isnan(values)
        incomplete = f"the {format_count(int(is_missing.any(axis=1).sum()), 'incomplete row')} of {len(values):,}"
        drop_hint = f"Drop {incomplete} (--drop-missing on the command line)"
        if self.definition.skips_missing:
            if self.encoder.statistics and not self.encoder.statistics.get(HAS_MISSING_VALUES):
                check_cells(is_missing, table, f"is missing, and no value was when fitting. Drop {incomplete}.")
            check_rows(find_short_rows(values), table, "has under 3 values", self.name)
        elif self.definition.input_kind in ("numbers", "binary"):
            hint = f"{drop_hint}, or use the metric mixed, which imputes missing values, or gower, which skips them."
            check_cells(is_missing, table, f"is missing, which {self.name} cannot take. {hint}")
        check_rows(is_missing.all(axis=1), table, "has no values", self.name, "Drop such rows.")

    def _convert_column(self, column: Column) -> Column:
        input_kind = self.definition.input_kind
        if input_kind == "binary" or column.kind == "asymmetric_binary":
            present = self.parameters.get("present")
            present = present.get(column.name) if isinstance(present, Mapping) else present
            if present == counts.ABOVE_ZERO and column.levels is None:
                return Column(column.name, "numeric", counts.convert_to_presence(column))
            return Column(column.name, "numeric", column.to_presence(None if present == counts.ABOVE_ZERO else present))
        if input_kind != "numbers" or column.levels is None:
            return column
        are_numbers = all(isinstance(level, int | float) for level in column.levels)
        if not are_numbers or (column.kind == "nominal" and not column.is_boolean):
            raise InputError(
                f"The metric {self.name} takes numbers, but {column.title} holds categories. "
                "Leave the column out, or use the default metric or gower."
            )
        return column.as_kind("numeric")


def _needs_conversion(input_kind: InputKind, column_kinds: set[Kind]) -> bool:
    """Return True if a metric that accepts `input_kind` cannot read columns of these kinds as they are."""
    match input_kind:
        case "binary":
            return True
        case "numbers":
            return column_kinds != {"numeric"}
        case "anything":
            return not column_kinds <= {"numeric", "nominal"}
        case "categories":
            return False
