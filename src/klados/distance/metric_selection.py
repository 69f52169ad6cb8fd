"""Resolve a user's `MetricOptions` to a `Metric` for one table: the default, its parameters and its transforms."""

from collections.abc import Hashable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from klados.data.column_transforms import ColumnTransform
from klados.data.encoder import Encoder
from klados.data.omitted_levels import find_unique_levels
from klados.data.partitioned.partitions import SinglePartition
from klados.data.row_transform_selection import fit_row_transform
from klados.data.row_transforms import RowTransform
from klados.data.schema import Schema
from klados.data.table import Table
from klados.data.transform_selection import (
    AUTO,
    Transforms,
    find_default_row_transform,
    find_named_row_transform,
    fit_transforms,
)
from klados.data.weights import as_frequencies, compute_frequency_factor
from klados.distance.fitted_metric import Metric
from klados.distance.metric_options import MetricOptions
from klados.distance.metrics import counts, mixed
from klados.distance.metrics.definition import MetricDefinition
from klados.distance.metrics.registry import METRICS
from klados.distance.spaces.base import Space
from klados.errors import InputError, create_unknown_name_error, resolve_option
from klados.runtime.arrays import Array

_COVER_METRIC = "hellinger"  # it ignores shared absences, and is Euclidean as Ward's method needs


def _exceeds_float_precision(values: Array) -> bool:
    """Return True if `values` has integers, such as long codes, that float64 cannot represent exactly."""
    return values.dtype.kind in "iu" and values.itemsize == 8 and max(-int(values.min()), int(values.max())) > 2**53


def _is_cover_table(table: Table) -> bool:
    return bool(table.roles.derivations) and Schema.from_table(table.drop_value_limits()).is_cover_table


def select_default_metric(table: Table, has_flags: bool) -> str:
    """Return the name of the default metric. Each is Euclidean, and `standardized` is a special case of `mixed`."""
    if _is_cover_table(table):
        return _COVER_METRIC
    is_numeric = set(table.columns.kinds) == {"numeric"}
    if is_numeric and not table.has_column_names:
        return "euclidean"
    if not is_numeric or table.columns.has_missing or (has_flags and len(table.names) > 1):
        return mixed.NAME
    return "standardized" if len(table.names) > 1 else "euclidean"


def _find_special_metric(table: Table, schema: Schema, options: MetricOptions) -> str | None:
    """Return the default metric of coordinates or species abundances, which z-scores would distort."""
    if options.parameters or table.columns.has_missing:
        return None
    if find_named_row_transform(options.transforms):
        return "euclidean"
    row_type = find_default_row_transform(SinglePartition(table), schema, options.transforms, options.column_weights)
    return None if row_type is None else row_type.metric


def resolve_metric(table: Table, options: MetricOptions) -> tuple[Metric, Array]:
    """Return a metric whose transforms alone are fitted, and the table's values in the form that it accepts."""
    metric, table = _select_metric(table, options)
    return metric, metric.extract_values(table)


def accepts_missing_levels(options: MetricOptions) -> bool:
    """Return True if the metric of `options` is defined on categorical columns with missing values."""
    if isinstance(options.metric, str):
        return _resolve_definition(options.metric).input_kind in ("categories", "anything")
    return options.metric is None


def may_have_undefined_rows(table: Table, options: MetricOptions) -> bool:
    """Return True if the metric of `options` is undefined on some rows, such as those of zeros."""
    name = _COVER_METRIC if options.metric is None and _is_cover_table(table) else options.metric
    return isinstance(name, str) and _resolve_definition(name).has_undefined_rows


def find_undefined_rows(table: Table, options: MetricOptions) -> Array:
    """Return a mask of the rows on which the metric of `options` is undefined."""
    if not may_have_undefined_rows(table, options):
        return np.zeros(table.rows.count, bool)
    metric, table = _select_metric(table, options)
    return metric.find_undefined_rows(table)


def _select_metric(table: Table, options: MetricOptions) -> tuple[Metric, Table]:
    """Return a metric whose transforms alone are fitted, and `table` with the columns of its schema."""
    metric_argument, column_weights, parameters = options.metric, options.column_weights, options.parameters
    schema = Schema.from_table(table)
    weights = schema.resolve_column_weights(column_weights)
    is_input_sparse = table.columns.is_sparse
    # A rating of weight 0 still counts in the mean that centres a new row.
    if weights is not None and weights.min() == 0 and not (is_input_sparse or table.roles.centers_ratings):
        table = table.with_columns([column for column, weight in zip(table.columns, weights) if weight])
        schema, weights = Schema.from_table(table), weights[weights > 0]
    is_default = metric_argument is None
    hint = None
    if is_default:
        metric_argument = _find_special_metric(table, schema, options)
        if metric_argument == _COVER_METRIC:
            hint = None if schema.is_cover_table else counts.HELLINGER_NOTE
        elif not find_named_row_transform(options.transforms):
            hint = counts.get_transform_hint(table)
    hint = hint or counts.get_blanks_hint(table)
    transforms, row_transform = _fit_transforms(table, schema, options.transforms, allows_auto=metric_argument is None)
    encoder = Encoder(schema, weights, {}, transforms, not options.is_strict, row_transform)
    has_flags = bool(encoder.transforms) and bool(encoder.flag_deviations.any())
    if callable(metric_argument):
        if column_weights is not None:
            raise InputError(
                f"column_weights does not apply to metric={metric_argument!r}, which is a function. "
                "Apply the weights inside it."
            )
        encoder = replace(encoder, column_weights=None)
    else:
        definition = _resolve_definition(
            select_default_metric(table, has_flags) if metric_argument is None else metric_argument
        )
        metric_argument, parameters = definition.name, _copy_parameters(definition, parameters)
        if definition.input_kind == "binary" and "present" not in parameters and counts.is_abundance_table(table):
            parameters["present"] = counts.ABOVE_ZERO
        if definition.input_kind == "categories":
            table = _encode_large_integers(table)
            encoder = replace(encoder, schema=Schema.from_table(table))
        if definition.name == mixed.NAME and has_flags:
            encoder = encoder.add_statistics(**{mixed.FLAG_DEVIATIONS: encoder.flag_deviations})
    fills_missing = is_default and metric_argument in ("standardized", _COVER_METRIC) and not schema.is_cover_table
    unique_levels = find_unique_levels(encoder.schema, table.columns)
    return Metric(metric_argument, parameters, encoder, is_input_sparse, hint, fills_missing, unique_levels), table


def _fit_transforms(
    table: Table, schema: Schema, transforms: Transforms, allows_auto: bool
) -> tuple[dict[Hashable, ColumnTransform], RowTransform | None]:
    """Return the fitted transforms of the columns, and that of the rows."""
    if table.columns.is_sparse:
        if transforms not in (AUTO, None):
            raise InputError(
                f"transforms={transforms!r} does not apply to a sparse matrix. Transform it before you pass it."
            )
        return {}, None
    tables = SinglePartition(table)
    if row_type := find_named_row_transform(transforms):
        return {}, fit_row_transform(tables, schema, row_type)
    rows_per_weight = 1.0 if table.weights is None else compute_frequency_factor(table.weights)
    return fit_transforms(tables, schema, transforms, allows_auto, rows_per_weight), None


def _resolve_definition(name: str) -> MetricDefinition:
    if name == "precomputed":
        raise InputError(
            "metric='precomputed' is not supported. Pass Dissimilarity.from_square(matrix) as data, and no metric."
        )
    return resolve_option("metric", name, METRICS)


def _encode_large_integers(table: Table) -> Table:
    """Return `table` with each integer column that float64 would round converted to categories."""
    if not any(map(_exceeds_float_precision, table.columns.arrays)):
        return table
    return table.with_columns(
        [column.to_categorical() if _exceeds_float_precision(column.values) else column for column in table.columns]
    )


def _copy_parameters(definition: MetricDefinition, parameters: Mapping[str, Any]) -> dict[str, object]:
    """Check the names of `parameters`, and return a deep copy that the caller cannot mutate."""
    for name in parameters:
        if not definition.parameters:
            raise InputError(f"The metric {definition.name} takes no parameter {name!r}. Leave it out.")
        if name not in definition.parameters:
            raise create_unknown_name_error(f"{definition.name} parameter", name, definition.parameters)
    return {name: np.array(value) if np.ndim(value) else deepcopy(value) for name, value in parameters.items()}


def fit_space(table: Table, options: MetricOptions) -> tuple[Metric, Space]:
    """Return a metric fitted to `table`, and the space of the table's rows."""
    metric, values = resolve_metric(table, options)
    metric = metric.fit(values, None if table.weights is None else as_frequencies(table.weights))
    return metric, metric.build_space(values, table.rows)
