"""`ordinate`: the axes of a table or of dissimilarities."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from klados.core.dataset import (
    Dataset,
    PartitionedDataset,
    PrecomputedDataset,
    check_no_options,
    prepare_dataset,
)
from klados.core.dissimilarity import Dissimilarity
from klados.data.adapters.sources import Data
from klados.data.adapters.sparse import is_sparse
from klados.data.column_selection import ColumnSelection
from klados.data.coverage import RowCoverage, mask_partitions, select_covered_rows
from klados.data.encoder import Encoder
from klados.data.feature_names import FeatureNames, check_no_feature_names, resolve_feature_names
from klados.data.inference.selection import Names, Types, normalize_names
from klados.data.partitioned.partitions import Partitions, SinglePartition
from klados.data.schema import Schema
from klados.data.table import Table, prepare_table
from klados.data.weights import Weights
from klados.distance.fitted_metric import METRICS, Metric
from klados.distance.metric_options import MetricArgument, MetricOptions
from klados.distance.metric_selection import fit_space
from klados.distance.precomputed import check_not_distance_matrix
from klados.distance.spaces.base import Space
from klados.errors import InputError, is_real, resolve_option, validate_integer
from klados.methods.breaks.binning import bin_continuous_columns
from klados.methods.ordination import fitting
from klados.methods.ordination.design import MAX_LEVELS
from klados.methods.ordination.fitting import OrdinationOptions
from klados.methods.ordination.jitter import fit_matrix_jitter, fit_table_jitter
from klados.methods.ordination.loadings import RowCoordinates
from klados.methods.ordination.placement import VariableCoordinates, project_supplementary_columns
from klados.methods.ordination.projection import METHODS, Projection
from klados.methods.ordination.result import Ordination, compute_coordinates
from klados.runtime.arrays import Array
lazy from klados.methods.ordination.dask_driver import prepare_partitions

_MCA_BIN_COUNT = 3  # for each continuous column
_MATRIX_MEMORY_HINT = "PCA, MCA and FAMD need no matrix, nor does PCoA under a metric such as hellinger or chord."


def ordinate(
    data: Data,
    n_axes: int | None = None,
    *,
    method: str | None = None,
    metric: MetricArgument | None = None,
    weights: Weights = None,
    illustrative: Names = None,
    feature_names: FeatureNames = None,
    standardize: bool = True,
    missing: str = "level",
    exclude: Mapping[Any, object] | None = None,
    rare: float = 0.0,
    column_weights: Weights = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
    center_ratings: bool = False,
    **metric_parameters: object,
) -> Ordination:
    """Find the few axes along which the rows differ most, for plotting or clustering.

    Args:
        data: An array, nested lists, a pandas, polars, Arrow or Dask table, a sparse matrix, or a `Dissimilarity`.
        n_axes: The number of axes to keep. By default 5, or all axes if there are fewer.
        method: By default `"pca"` for numbers, `"mca"` for categories, `"famd"` for both, and `"pcoa"` for a
            `Dissimilarity` or a `metric`. `"ca"` is for counts, and the default for cover. Ratings are numbers,
            unless `"mca"`, `missing`, `exclude` or `rare` asks for their levels.
        metric: For PCoA: a name, or a custom function of two rows.
        weights: Row weights, or the name of their column.
        illustrative: Supplementary columns, which are projected onto the axes but do not affect them.
        feature_names: For a sparse matrix, the name of each column, or a mapping from names to column indices.
        standardize: Divide each number by its column's standard deviation, in PCA and FAMD. The columns of a
            sparse matrix share a unit, and are never divided.
        missing: `"skip"` excludes a missing category from the axes, and `"level"` treats it as a separate level. A
            missing number is replaced by its column's mean.
        exclude: Maps a column to the levels to exclude from the axes, as in specific MCA.
        rare: Also exclude each level that has less than this fraction of the total row weight.
        column_weights: A weight for each column, or a mapping from column names to weights.
        columns: The columns to use. By default, all except identifier and metadata columns.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.
        **metric_parameters: Parameters of the metric, such as `p` (Minkowski), `ddof` or `present` (binary labels).

    Returns:
        The axes, which `agglomerate`, `kprototypes` and the other methods accept as `data`.

    Examples:
        >>> kl.ordinate([[1, 2], [2, 1], [3, 4], [4, 3]]).eigenvalues.round(2)
        array([1.6, 0.4])
    """
    if not (is_real(rare) and 0 <= rare < 1):
        raise InputError(f"rare must be a fraction in [0, 1), such as 0.05, not {rare!r}.")
    n_axes = None if n_axes is None else validate_integer("n_axes", n_axes)
    skips_missing = resolve_option("way to treat missing values", missing, {"level": False, "skip": True})
    options = OrdinationOptions(n_axes, bool(standardize), skips_missing, exclude, rare, column_weights)
    method = _resolve_method(method, metric is not None or isinstance(data, Dissimilarity), options, metric_parameters)
    metric_options = MetricOptions(metric, column_weights, metric_parameters)
    labels_ratings = method == "mca" or (method is None and bool(skips_missing or exclude or rare))
    selection = ColumnSelection(
        columns, ignore, id, types, weights, center_ratings=center_ratings, labels_ratings=labels_ratings
    )
    if illustrative is not None and is_sparse(data):
        raise InputError(f"illustrative={illustrative!r} does not apply to a sparse matrix. Use fit_environment.")
    dataset = prepare_dataset(
        data, selection if isinstance(data, Dissimilarity) else selection.add_ignored(illustrative)
    )
    if dataset.kind == "sparse":
        return _ordinate_sparse_rows(dataset, method, options, metric_options, feature_names)
    check_no_feature_names(feature_names)
    if isinstance(dataset, PrecomputedDataset):
        check_no_options([*metric_options.to_arguments(), *([] if illustrative is None else ["illustrative"])])
        return _ordinate_matrix(dataset.matrix, n_axes)
    if method == "mca":
        dataset = bin_continuous_columns(dataset, _MCA_BIN_COUNT, types, includes_integers=True)
    names = normalize_names(illustrative)
    supplementary = ColumnSelection(names, id=False, types=selection.get_illustrative_types()) if names else None
    if isinstance(dataset, PartitionedDataset):
        return _ordinate_partitions(dataset, method, options, supplementary)
    if method is None and Schema.from_table(dataset.table.drop_value_limits()).is_cover_table:
        method = "ca"  # in which a plot with no species is an empty row
    if metric is None:
        check_not_distance_matrix(dataset.table)
    supplementary_table = None if supplementary is None else prepare_table(data, supplementary)
    return _ordinate_known_rows(dataset, method, options, metric_options, supplementary_table)


def _ordinate_sparse_rows(
    dataset: Dataset,
    method: str | None,
    options: OrdinationOptions,
    metric_options: MetricOptions,
    feature_names: FeatureNames,
) -> Ordination:
    """Fit the axes to the rows that have a non-zero value, and give each other row NaN."""
    if method in ("mca", "famd"):
        raise InputError(f"method={method!r} needs categories, and a sparse matrix has none. Use 'pca' or 'ca'.")
    table, names = dataset.table, resolve_feature_names(feature_names, dataset.table)
    known_counts = dataset.count_known_cells(metric_options) * table.columns.find_nonzero_rows()
    known_table, coverage = select_covered_rows(table, known_counts)
    if method == "pcoa":
        metric, space = fit_space(known_table, metric_options)
        axes = _ordinate_space(known_table, Encoder(metric.schema), metric, space, options.n_axes)
    else:
        schema = Schema.from_table(known_table)
        projection, _ = fitting.fit_factorial(SinglePartition(known_table), schema, method or "pca", options)
        axes = Ordination.from_projection(projection, known_table)
    variables = axes.projection.variables
    variables = variables._replace(column=names[variables.column.astype(int)])
    projection = replace(axes.projection, variables=variables, is_weighted=dataset.is_weighted, is_sparse=True)
    return _restore_empty_rows(replace(axes, projection=projection), table, coverage, known_counts)


def _ordinate_known_rows(
    dataset: Dataset,
    method: str | None,
    options: OrdinationOptions,
    metric_options: MetricOptions,
    supplementary: Table | None,
) -> Ordination:
    """Fit the axes to the known rows of a table in memory, and give each empty row NaN."""
    table = fitting.convert_for_method(dataset.table, method)
    if method == "pcoa":
        known_counts = dataset.count_known_cells(metric_options)
    else:
        known_counts = fitting.count_cells_for_method(table, method, options)
    known_table, coverage = select_covered_rows(table, known_counts)
    axes = (
        _ordinate_with_metric(known_table, metric_options, options.n_axes)
        if method == "pcoa"
        else _ordinate_table(known_table, method, options)
    )
    projection = replace(axes.projection, is_weighted=dataset.is_weighted)
    if supplementary is not None:
        tables = SinglePartition(coverage.select_known_rows(supplementary)), SinglePartition(axes.as_table())
        projection = _add_supplementary_columns(projection, Schema.from_table(supplementary), *tables)
    return _restore_empty_rows(replace(axes, projection=projection), table, coverage, known_counts)


def _restore_empty_rows(axes: Ordination, table: Table, coverage: RowCoverage, known_counts: Array) -> Ordination:
    """Return the ordination of all rows of `table`, given the `axes` of its known rows."""
    assert axes.inertias is not None
    coordinates = RowCoordinates(*(coverage.expand_values(part, np.nan) for part in (axes.coordinates, axes.inertias)))
    ordination = Ordination.from_coordinates(axes.projection, table, coordinates, known_counts)
    return replace(ordination, missing_count=axes.missing_count)


def _resolve_method(
    method: str | None, has_metric: bool, options: OrdinationOptions, parameters: Mapping[str, object]
) -> str | None:
    """Validate `method` against the other arguments. Return it, or None if the column kinds determine it."""
    resolved = None if method is None else resolve_option("method", method, METHODS)
    if has_metric and resolved not in (None, "pcoa"):
        raise InputError(f"method={resolved!r} takes a table and no metric. Omit method to use PCoA.")
    if has_metric or resolved == "pcoa":
        if options.exclude or options.rare or options.skips_missing or not options.standardize:
            raise InputError(
                "standardize, missing, exclude and rare do not apply to PCoA, which uses only the metric. Omit them."
            )
        return "pcoa"
    if parameters:
        raise InputError(f"ordinate takes no {next(iter(parameters))!r}, unless it is a parameter of a given metric.")
    return resolved


def _ordinate_table(table: Table, method: str | None, options: OrdinationOptions) -> Ordination:
    schema = Schema.from_table(table)
    projection, missing_count = fitting.fit_factorial(
        SinglePartition(table), schema, method or fitting.select_method(schema), options
    )
    return replace(_add_jitter(Ordination.from_projection(projection, table), table), missing_count=missing_count)


def _add_jitter(axes: Ordination, table: Table) -> Ordination:
    """Return `axes` with the jitter for `table`, which holds their raw rows."""
    projection = fit_table_jitter(axes.projection, SinglePartition(table), len(axes), axes.coordinates)
    return replace(axes, projection=projection)


def _ordinate_partitions(
    dataset: PartitionedDataset, method: str | None, options: OrdinationOptions, supplementary: ColumnSelection | None
) -> Ordination:
    if method == "pcoa":
        raise InputError("PCoA needs its table in memory. Call .compute() on it first, or use PCA, MCA or FAMD.")
    data = dataset.data
    count_cells = partial(fitting.count_cells_for_method, method=method, options=options)
    tables, schema, rows, coverage = prepare_partitions(dataset, method, count_cells)
    masked = mask_partitions(tables, count_cells, coverage)
    projection, missing_count = fitting.fit_factorial(masked, schema, method or fitting.select_method(schema), options)
    missing_count = max(missing_count - coverage.empty_count * len(schema.list_numeric_names()), 0)
    projection = replace(projection, is_weighted=dataset.is_weighted)
    projection = fit_table_jitter(projection, masked, rows.count)
    if supplementary is not None:
        supplementary_data, supplementary_schema, *_ = prepare_partitions(PartitionedDataset(data, supplementary), None)
        projection = _add_supplementary_columns(
            projection, supplementary_schema, supplementary_data, masked.map(projection.project)
        )
    lazy_inputs = data, tables.map(projection.project)
    coordinates = compute_coordinates(projection, data)
    return Ordination(projection, rows, coordinates, None, None, missing_count, lazy_inputs).add_coverage(coverage)


def _ordinate_with_metric(table: Table, options: MetricOptions, n_axes: int | None) -> Ordination:
    imputer, missing_count = Encoder.from_table(table), 0
    if isinstance(options.metric, str) and resolve_option("metric", options.metric, METRICS).input_kind == "numbers":
        imputer, missing_count = fitting.fit_fill_values(imputer, SinglePartition(table))
    imputed = imputer.fill_missing(table)
    metric, space = fit_space(imputed, MetricOptions.from_arguments({"transforms": None} | options.to_arguments()))
    used_indices = [table.names.index(name) for name in metric.schema.names]  # a column of weight 0 is dropped
    encoder = Encoder(metric.schema, None, {name: values[used_indices] for name, values in imputer.statistics.items()})
    table = (
        imputed
        if len(used_indices) == len(table.names)
        else imputed.with_columns([imputed.columns[j] for j in used_indices])
    )
    axes = _add_jitter(_ordinate_space(table, encoder, metric, space, n_axes), table)
    # PCoA has no loadings for the columns, so project them as supplementary ones to make the axes interpretable.
    supplementary_table = table.with_columns(
        [column for column in table.columns if len(column.levels or ()) <= MAX_LEVELS]
    )
    projection = _add_supplementary_columns(
        axes.projection,
        Schema.from_table(supplementary_table),
        SinglePartition(supplementary_table),
        SinglePartition(axes.as_table()),
    )
    return replace(axes, projection=projection, missing_count=missing_count)


def _ordinate_space(table: Table, encoder: Encoder, metric: Metric, space: Space, n_axes: int | None) -> Ordination:
    if fitting.get_euclidean_geometry(metric, space) is not None:
        projection = fitting.fit_euclidean(table, encoder, metric, space, n_axes)
        return Ordination.from_projection(projection, table)
    projection, row_coordinates = fitting.fit_dissimilarities(
        space.to_matrix_space(_MATRIX_MEMORY_HINT), table.weights, n_axes
    )
    projection = replace(projection, encoder=encoder, metric=metric, reference_points=space.points)
    return Ordination(projection, table.rows, *row_coordinates, None if table.weights is None else table.weights.copy())


def _ordinate_matrix(matrix: Dissimilarity, n_axes: int | None) -> Ordination:
    weights = matrix.weights
    projection, row_coordinates = fitting.fit_dissimilarities(matrix.build_space(), weights, n_axes)
    projection = fit_matrix_jitter(projection, matrix, row_coordinates.coordinates)
    projection = replace(projection, is_weighted=weights is not None)
    if matrix.fitted_metric is not None:
        projection = replace(
            projection,
            encoder=matrix.fitted_metric.encoder,
            metric=matrix.fitted_metric,
            reference_points=matrix.points,
        )
    elif matrix.names is not None:
        projection = replace(projection, reference_names=list(map(str, matrix.names)))
    return Ordination(projection, matrix.rows, *row_coordinates, weights)


def _add_supplementary_columns(
    projection: Projection, schema: Schema, tables: Partitions[Table], axes: Partitions[Table]
) -> Projection:
    """Return `projection` with the coordinates of the columns of `tables`, computed from the row coordinates `axes`."""
    fitting.check_level_counts(schema)
    variables = project_supplementary_columns(
        schema, tables, axes, projection.eigenvalues[: projection.n_axes], projection.method
    )
    return replace(
        projection,
        variables=VariableCoordinates.from_parts([projection.variables, variables], projection.n_axes),
        illustrative_titles={**projection.illustrative_titles, **schema.roles.titles},
        illustrative_scales={**projection.illustrative_scales, **schema.rating_scales},
    )
