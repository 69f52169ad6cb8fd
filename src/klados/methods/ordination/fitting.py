"""Fit a `Projection` to typed tables: the input that each method accepts, and how it scales the features."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from klados.data.adapters.sparse import SparseBlock
from klados.data.column import Column
from klados.data.coverage import count_known_cells
from klados.data.encoder import Encoder, compute_slot_offsets
from klados.data.inference.selection import normalize_names
from klados.data.moments import Moments
from klados.data.name_patterns import expand_keys
from klados.data.numeric_matrix import check_numeric_range
from klados.data.partitioned.partitions import Partitions, SinglePartition
from klados.data.schema import Schema
from klados.data.table import Table
from klados.distance.fitted_metric import Metric
from klados.distance.spaces.base import Axes, MatrixSpace, Space
from klados.errors import InputError, create_unknown_name_error, is_real
from klados.methods.ordination.design import MAX_LEVELS
from klados.methods.ordination.factorial import compute_factorial_axes
from klados.methods.ordination.loadings import RowCoordinates
from klados.methods.ordination.placement import MISSING, VariableCoordinates
from klados.methods.ordination.principal_coordinates import compute_principal_coordinates
from klados.methods.ordination.projection import TITLES, Projection, compute_row_profiles, wrap_in_table
from klados.runtime.arrays import Array

_COORDINATE_BITS = 42


class OrdinationOptions(NamedTuple):
    """The arguments of `ordinate` that affect the axes of a table."""

    n_axes: int | None
    standardize: bool
    skips_missing: bool
    exclude: Mapping[Hashable, object] | None
    rare: float
    column_weights: object

    def get_arguments(self) -> dict[str, object]:
        """Return the arguments of `ordinate` that the other fields of `Projection` do not record."""
        exclude = {
            name: [None] if levels is None else list(normalize_names(levels))
            for name, levels in (self.exclude or {}).items()
        }
        missing = "skip" if self.skips_missing else "level"
        return {"standardize": self.standardize, "missing": missing, "exclude": exclude or None, "rare": self.rare}


def select_method(schema: Schema) -> str:
    """Return PCA for numbers, MCA for categories, FAMD for both, and CA for cover."""
    if schema.is_cover_table:
        return "ca"
    numeric_count = len(schema.list_numeric_names())
    return "pca" if numeric_count == len(schema.names) else "famd" if numeric_count else "mca"


def convert_for_method(table: Table, method: str | None) -> Table:
    """Return `table` with every column converted to categories for MCA, or to numbers for PCA and CA."""
    if method == "mca":
        return table.with_columns(table.columns.as_nominal(include_numeric=True))
    if method in ("pca", "ca") and len(table.columns.select_categorical()):
        return table.with_columns([_convert_to_numeric(column, method) for column in table.columns])
    return table


def count_cells_for_method(table: Table, method: str | None, options: OrdinationOptions) -> Array:
    """Count each row's known values in a table from `convert_for_method`. Zeros are none in CA and in sparse rows."""
    excludes_zero_rows = method == "ca" or isinstance(table.columns, SparseBlock)
    return count_known_cells(table, Encoder.from_table(table, options.column_weights), excludes_zero_rows)


def _convert_to_numeric(column: Column, method: str) -> Column:
    if not all(is_real(level) for level in column.levels or ()):
        raise InputError(
            f"{TITLES[method]} takes numbers, but {column.title} holds categories. "
            "Leave the column out, name it as illustrative, or use FAMD."
        )
    return column.as_kind("numeric")


def check_level_counts(schema: Schema) -> None:
    for name, levels in zip(schema.names, schema.levels):
        if len(levels or ()) > MAX_LEVELS:
            raise InputError(
                f"Column {name!r} has {len(levels or ()):,} levels, and an ordination takes up to {MAX_LEVELS:,}. "
                "Rare levels would dominate the axes. Leave the column out, or group its levels."
            )


def fit_factorial(
    tables: Partitions[Table], schema: Schema, method: str, options: OrdinationOptions
) -> tuple[Projection, int]:
    """Fit PCA, CA, MCA or FAMD. Return the projection and the number of missing numbers."""
    check_level_counts(schema)
    if len(schema.list_numeric_names()) == len(schema.names) and (options.rare or options.skips_missing):
        raise InputError(f"rare and missing apply to levels, and {TITLES[method]} has none. Leave them out.")
    is_sparse = isinstance(tables, SinglePartition) and isinstance(tables.value.columns, SparseBlock)
    standardizes = options.standardize and not is_sparse  # sparse columns share a unit
    if method in ("ca", "mca") and not options.standardize:
        raise InputError(f"{TITLES[method]} has its own scaling, so standardize=False has no effect. Leave it out.")
    encoder, missing_count = Encoder(schema, schema.resolve_column_weights(options.column_weights)), 0
    if method == "ca":
        encoder, missing_count = (encoder, 0) if is_sparse else fit_fill_values(encoder, tables)
        tables = tables.map(encoder.fill_missing).map(compute_row_profiles)
    offsets = compute_slot_offsets(schema.levels)
    is_numeric = ~encoder.is_categorical
    numeric_count = int(is_numeric.sum())
    weights = np.append(encoder.weights[is_numeric], encoder.weights[~is_numeric].repeat(np.diff(offsets)))
    if method == "mca":
        weights /= encoder.weights.sum()
    weights[numeric_count + _find_excluded_slots(schema, offsets, options)] = 0

    def compute_scales(mean: Array, deviation: Array) -> Array:
        divisors = np.sqrt(mean)  # the chi-square metric, for counts and for indicators
        if method != "ca":
            divisors[:numeric_count] = deviation[:numeric_count] if standardizes else 1
        is_rare = (np.arange(len(mean)) >= numeric_count) & (mean < options.rare)
        return np.where(is_rare, 0, np.sqrt(weights) / divisors)

    axes = compute_factorial_axes(tables, numeric_count, offsets, compute_scales, options.n_axes)
    variables = VariableCoordinates.from_correlations(
        schema, axes.correlations, axes.eigenvalues[: axes.loadings.n_axes], method, axes.contributions, axes.is_used
    )
    if method == "pca" and not standardizes:
        variables = variables._replace(coordinates=variables.coordinates * axes.correlations.deviation[:, None])
    projection = Projection(method, axes.eigenvalues, axes.total_inertia, axes.loadings, variables, False, encoder)
    return replace(projection, options=options.get_arguments(), is_sparse=is_sparse), missing_count + axes.missing_count


def _find_excluded_slots(schema: Schema, offsets: Array, options: OrdinationOptions) -> Array:
    """Return the slots of the levels that `options` excludes, as in specific MCA (Le Roux and Rouanet, 2004)."""
    if not isinstance(options.exclude, Mapping | None):
        raise InputError(f"exclude must map columns to levels, as in {{'vote': ['other']}}, not {options.exclude!r}.")
    levels_by_name = {name: levels for name, levels in zip(schema.names, schema.levels) if levels is not None}
    offset_by_name = dict(zip(levels_by_name, offsets.tolist()))
    slots = list(offset_by_name.values()) if options.skips_missing else []
    for name, excluded in expand_keys(options.exclude or {}, levels_by_name, "categorical column").items():
        if name not in levels_by_name:
            raise create_unknown_name_error("categorical column", name, levels_by_name)
        labels = [MISSING, *map(str, levels_by_name[name])]
        for level in [None] if excluded is None else normalize_names(excluded):
            label = MISSING if level is None else str(level)
            if label not in labels:
                raise create_unknown_name_error(f"level of column {name!r} called", level, labels)
            slots.append(offset_by_name[name] + labels.index(label))
    return np.array(slots, int)


def fit_fill_values(encoder: Encoder, tables: Partitions[Table]) -> tuple[Encoder, int]:
    """Return `encoder` with the column means as its `fill` statistic, and the number of missing numbers."""
    moments, missing_counts = zip(*tables.collect(_summarize_partition))
    return encoder.add_statistics(fill=Moments.from_partitions(moments).mean), sum(missing_counts)


def _summarize_partition(table: Table) -> tuple[Moments, int]:
    numbers = table.columns.to_float64_matrix()
    if np.isinf(numbers).any():
        check_numeric_range(table)
    return Moments.from_matrix(numbers, table.weights), int(np.isnan(numbers).sum())


def get_euclidean_geometry(metric: Metric, space: Space) -> Axes | None:
    """Return `space.axes`, also for a sparse space, which withholds them from the callers that need dense points."""
    return Axes.from_formula(metric.kernel.formula) if metric.is_sparse else space.axes


def fit_euclidean(table: Table, encoder: Encoder, metric: Metric, space: Space, n_axes: int | None) -> Projection:
    """Fit PCoA under a Euclidean metric, as PCA of the metric's points, which needs no distance matrix."""
    geometry, numeric_count = get_euclidean_geometry(metric, space), space.points.shape[1]
    assert geometry is not None
    scale = geometry.unit * np.sqrt(np.ones(numeric_count) if geometry.weights is None else geometry.weights)
    axes = compute_factorial_axes(
        SinglePartition(wrap_in_table(space.points, table)),
        numeric_count,
        compute_slot_offsets([]),
        lambda *_: scale,
        n_axes,
    )
    variables = VariableCoordinates.from_parts([], axes.loadings.n_axes)
    if metric.is_sparse:  # its points have the columns of the table
        eigenvalues = axes.eigenvalues[: axes.loadings.n_axes]
        variables = VariableCoordinates.from_correlations(
            metric.schema, axes.correlations, eigenvalues, "pcoa", axes.contributions, axes.is_used
        )
    return Projection("pcoa", axes.eigenvalues, axes.total_inertia, axes.loadings, variables, False, encoder, metric)


def fit_dissimilarities(
    space: MatrixSpace, weights: Array | None, n_axes: int | None
) -> tuple[Projection, RowCoordinates]:
    """Fit PCoA to a dissimilarity matrix."""
    solution = compute_principal_coordinates(space, np.ones(len(space)) if weights is None else weights, n_axes)
    no_variables = VariableCoordinates.from_parts([], solution.loadings.n_axes)
    # The trace counts the negative eigenvalues too, so shares of it could add up to more than 1.
    total = max(solution.total_inertia, float(solution.eigenvalues[solution.eigenvalues > 0].sum()))
    projection = Projection("pcoa", solution.eigenvalues, total, solution.loadings, no_variables, False, None)
    # Equal rows differ by rounding error in the eigenvectors, and would then not be recognized as copies.
    coordinates = solution.row_coordinates.coordinates
    unit = np.ldexp(1.0, np.frexp(np.abs(coordinates).max(initial=0))[1] - _COORDINATE_BITS)
    return projection, solution.row_coordinates._replace(coordinates=np.rint(coordinates / unit) * unit)
