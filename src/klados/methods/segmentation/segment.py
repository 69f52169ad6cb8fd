"""`segment`: the optimal partition of ordered rows into contiguous segments."""

from collections.abc import Hashable
from functools import partial

import numpy as np

from klados.core.dataset import prepare_dataset
from klados.core.fit_parameters import FitParameters, copy_weights_to_store
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.inference.selection import Names, Types
from klados.data.moments import Moments
from klados.data.table import Table
from klados.data.weights import Weights, as_frequencies, record_weight_kind, resolve_weight_kind
from klados.distance.metric_options import MetricOptions
from klados.distance.metric_selection import resolve_metric
from klados.errors import InputError, format_count, validate_integer
from klados.methods.segmentation.dynamic_program import SegmentationTables, solve_segmentation
from klados.methods.segmentation.result import Runs
from klados.model_selection.k_selection import KSelection
from klados.model_selection.segmentation_rule import suggest_segment_count
from klados.model_selection.suggestion import Suggestion
from klados.runtime.arrays import Array, as_contiguous
from klados.runtime.deferred import Deferred

_EXTRA_SEGMENT_COUNT = 3  # solved beyond `max_k`, to detect that the cost has stopped decreasing


def segment(
    data: Data,
    k: int | None = None,
    *,
    min_size: int = 1,
    max_k: int = 30,
    metric: str | None = None,
    weights: Weights = None,
    weight_kind: str | None = None,
    column_weights: Weights = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
    center_ratings: bool = False,
) -> Runs:
    """Split the rows, in their order, into the k segments with exactly the minimum sum of squares (Fisher, 1958).

    Args:
        data: Numbers ordered by time, depth or position: an array, a table, or an `Ordination`.
        k: The number of segments. If None, it is selected automatically.
        min_size: The minimum number of rows in a segment.
        max_k: The largest k to suggest.
        metric: A Euclidean metric, such as `"hellinger"` for counts. By default, `"euclidean"` for a bare array or one
            column, and `"standardized"` for several named columns.
        weights: Row weights, or the name of their column.
        weight_kind: `"frequency"` or `"survey"`, for the selection of k and `is_clear`. By default it is inferred.
        column_weights: A weight for each column, or a mapping from column names to weights.
        columns: The columns to use. By default, all except identifier and metadata columns.
        ignore: Columns to exclude, such as the one that gives the order.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.

    Returns:
        The segments, in the order of the rows.

    Examples:
        >>> kl.segment([1, 2, 9, 8, 2, 1], 3).labels
        array([0, 0, 1, 1, 2, 2])
    """
    dataset = prepare_dataset(data, ColumnSelection(columns, ignore, id, types, weights, center_ratings=center_ratings))
    input_table = dataset.table
    if dataset.kind == "sparse":
        raise InputError("segment needs a dense table, but data is a sparse matrix. Call .toarray() on it first.")
    metric_name = metric or ("standardized" if dataset.has_column_names and len(input_table.names) > 1 else "euclidean")
    metric_options = MetricOptions(metric_name, column_weights)
    known_dataset, coverage = dataset.select_known_rows(metric_options)
    table, is_placeholder = _replace_incomplete_rows(known_dataset.table)
    row_count, is_weighted = table.rows.count, dataset.is_weighted
    min_size, max_k = validate_integer("min_size", min_size), validate_integer("max_k", max_k)
    max_feasible_k = row_count // min_size
    k, kind = None if k is None else validate_integer("k", k), resolve_weight_kind(weight_kind)
    if (k or 1) > max_feasible_k:
        hint = f"Ask for at most {max_feasible_k:,}, or lower min_size." if max_feasible_k else "Lower min_size."
        raise InputError(
            f"{format_count(row_count, 'row')} cannot make {format_count(k or 1, 'run')} "
            f"of {min_size:,} or more. {hint}"
        )
    _check_complete_numeric(table)
    fitted_metric, values = resolve_metric(table, metric_options)
    fitted_metric = fitted_metric.fit(values, None if table.weights is None else as_frequencies(table.weights))
    space = fitted_metric.build_space(values, table.rows)
    if not space.is_euclidean:
        raise InputError(
            f"segment needs a Euclidean metric, but metric={fitted_metric.name!r} defines no means. "
            "Use agglomerate with connectivity='sequence'."
        )
    row_weights = as_contiguous(np.ones(row_count) if table.weights is None else table.weights.copy())
    points, scale = space.compute_scaled_coordinates(row_weights.sum())

    def trace_sizes(tables: SegmentationTables, segment_count: int) -> Array:
        return np.diff(tables.trace_segment_ends(segment_count, row_count), prepend=0)

    def suggest_k(tables: SegmentationTables) -> tuple[Array, Suggestion]:
        costs = tables.cost[1:, row_count]
        suggestion = suggest_segment_count(
            costs[: max_k + _EXTRA_SEGMENT_COUNT],
            partial(trace_sizes, tables),
            points,
            row_weights,
            fitted_metric.schema.create_sampler(kind),
        )
        return scale.unscale_values(costs, 2), suggestion if suggestion.k <= max_k else Suggestion(max_k, False, ())

    def compute_tables(max_count: int) -> SegmentationTables:
        return solve_segmentation(points, row_weights, min(max_count, max_feasible_k), min_size)

    if k is None:
        tables = compute_tables(max_k + _EXTRA_SEGMENT_COUNT)
        costs_and_suggestion = Deferred.from_value(suggest_k(tables))
    else:
        tables = compute_tables(k)
        costs_and_suggestion = Deferred(lambda: suggest_k(compute_tables(max(k, max_k) + _EXTRA_SEGMENT_COUNT)))
    selected_k = k or costs_and_suggestion.get()[1].k
    sizes = trace_sizes(tables, selected_k)
    labels = np.arange(selected_k).repeat(sizes)
    positive_weights = np.maximum(row_weights, np.finfo(float).tiny)  # a segment of weight 0 still has a mean
    options = {"min_size": min_size, **fitted_metric.get_arguments(), **record_weight_kind(kind)}
    k_selection = Deferred(lambda: KSelection.from_sums_of_squares(*costs_and_suggestion.get()))
    if k is None:
        k_selection.get()  # the costs are known, so the summary can show them

    def is_suggested_and_clear() -> bool:
        _, suggestion = costs_and_suggestion.get()
        return suggestion.k == selected_k and bool(suggestion.is_clear)

    return Runs(
        k=selected_k,
        labels=coverage.expand_values(labels, -1),
        sizes=sizes,
        rows=dataset.rows,
        schema=fitted_metric.schema,
        fit_parameters=FitParameters(
            "segment",
            options,
            fitted_metric.get_arguments(),
            is_weighted,
            copy_weights_to_store(dataset.weights, table.roles),
            coverage.low_coverage_count,
        ),
        is_separated=Deferred(is_suggested_and_clear),
        fitted_metric=fitted_metric,
        within=float(scale.unscale_values(tables.cost[selected_k, row_count], 2)),
        mean_matrix=Moments.from_matrix(values.astype(float), positive_weights, labels, selected_k).mean,
        points=Moments.from_matrix(space.points, positive_weights, labels, selected_k).mean,
        cluster_weights=np.bincount(labels, row_weights) if is_weighted else None,
        k_selection=k_selection,
        values=coverage.expand_values(np.where(is_placeholder[:, None], np.nan, values.astype(float)), np.nan),
    )


def _replace_incomplete_rows(table: Table) -> tuple[Table, Array]:
    """Return `table` with a placeholder for each incomplete row of weight 0, whose values cost nothing, and a mask."""
    if table.weights is None or not table.columns.has_missing:
        return table, np.zeros(table.rows.count, bool)
    is_incomplete = np.isnan(table.columns.to_float64_matrix()).any(axis=1)
    is_placeholder = is_incomplete & (table.weights == 0)
    indices = np.where(is_placeholder, is_incomplete.argmin(), np.arange(table.rows.count))
    return table.with_columns(table.columns.take(indices)), is_placeholder


def _check_complete_numeric(table: Table) -> None:
    hint = "Drop it, or pass the result of ordinate, which takes categories and missing values."
    for column in table.columns.select_categorical():
        if not column.is_boolean:
            raise InputError(f"segment needs numbers, but {column.title} holds categories. {hint}")
    if table.columns.has_missing:
        row, column = np.argwhere(np.isnan(table.columns.to_float64_matrix()))[0]
        raise InputError(f"{table.format_cell(row, column)} is missing. {hint}")
