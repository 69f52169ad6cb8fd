"""A call that receives a clustering inherits the columns, types, missing codes, weights and metric of its fit."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from klados.core.dataset import Dataset, prepare_dataset
from klados.core.dissimilarity import Dissimilarity
from klados.core.partition import Partition
from klados.data.adapters.sources import Data, is_frame, open_source
from klados.data.adapters.sparse import is_sparse
from klados.data.column_selection import DEFAULT_SELECTION, ColumnSelection
from klados.data.derived_columns import Bins
from klados.data.inference.selection import normalize_names
from klados.data.name_patterns import expand_keys, expand_names
from klados.data.partitioned.partitions import is_dask
from klados.data.roles import WEIGHTS
from klados.data.schema import Schema
from klados.data.table import Table, prepare_table
from klados.data.transform import Transform, TransformedData
from klados.distance.metric_options import MetricOptions
from klados.errors import InputError


def split_arguments(arguments: Mapping[str, Any]) -> tuple[ColumnSelection, dict[str, Any]]:
    """Return the selection among a call's keyword `arguments`, and the other arguments."""
    other_arguments = dict(arguments)
    selection_arguments = {name: other_arguments.pop(name, None) for name in DEFAULT_SELECTION.to_arguments()}
    center_ratings = other_arguments.pop("center_ratings", False)
    return ColumnSelection(**selection_arguments, center_ratings=center_ratings), other_arguments


def prepare_dataset_like(data: Data, result: object, selection: ColumnSelection, options: MetricOptions) -> Dataset:
    """Prepare `data` with the selection of `result` and, for a clustering of scores, on the same axes.

    If the caller sets a metric or columns, `data` is not projected onto the axes.
    """
    is_raw = options.metric is not None or selection.columns is not None
    if not is_raw and (source := prepare_transform_source(data, result, selection)):
        transform, table = source
        return prepare_dataset(transform.project(table))
    return prepare_dataset(data, inherit_selection(data, result, selection))


def prepare_transform_source(
    data: Data, result: object, selection: ColumnSelection = DEFAULT_SELECTION
) -> tuple[Transform, Table] | None:
    """Return a result's transform and `data` as its input, or None unless `data` is the raw table behind its scores."""
    if not isinstance(result, Partition) or isinstance(data, TransformedData):
        return None
    if (transform := _get_transform(result)) is None or not has_fitted_columns(data, result):
        return None
    table = prepare_table(data, inherit_selection(data, result, selection))
    return transform, replace(transform.conform(data), rows=table.rows, weights=table.weights)


def inherit_selection(
    data: Data, result: object, selection: ColumnSelection = DEFAULT_SELECTION, keeps_bins: bool = True
) -> ColumnSelection:
    """Fill the unset fields of `selection` from `result`.

    Args:
        result: A clustering, or any other labels, from which nothing is inherited.
        selection: The caller's selection. `weights=False` means no weights.
        keeps_bins: Whether the fit's bins, and its centring and labelling of ratings, are applied again.
    """
    if isinstance(result, Partition) and not isinstance(data, TransformedData):
        column_names, user_columns = _list_column_names(data), normalize_names(selection.columns)
        if selection.weights is None:
            selection = replace(selection, weights=_inherit_weights(result, column_names))
        if (schema := result.source_schema) is not None:
            if has_fitted_columns(data, result) and not is_sparse(data):
                selection = _inherit_columns(schema, _expand_types(selection, column_names), keeps_bins)
            # The fit's weights are never a variable, whichever weights this call uses.
            weight_columns = [name for name in _list_weight_columns(schema) if name in column_names]
            selection = selection.add_ignored([name for name in weight_columns if name not in user_columns])
    return replace(selection, weights=None) if selection.weights is False else selection


def inherit_metric_options(
    data: Data, result: object, selection: ColumnSelection, options: MetricOptions
) -> MetricOptions:
    """Fill the unset `options` from `result`, unless the caller sets a metric or columns, or `data` has other ones."""
    is_overridden = options.metric is not None or selection.columns is not None
    if is_overridden or not isinstance(result, Partition) or not has_fitted_columns(data, result):
        return options
    inherited = dict(result.fit_parameters.metric_arguments)
    if weights := inherited.get("column_weights"):
        ignored_names = expand_names(normalize_names(selection.ignore), _list_column_names(data))
        inherited["column_weights"] = {name: weight for name, weight in weights.items() if name not in ignored_names}
    return MetricOptions.from_arguments(inherited | options.to_arguments())


def inherit_missing(result: object) -> str:
    """Return "skip" if the fit of `result` ignored missing categories, and otherwise "level"."""
    if not isinstance(result, Partition):
        return "level"
    transform = _get_transform(result)
    return "skip" if (result.skips_missing if transform is None else transform.skips_missing) else "level"


def has_fitted_columns(data: Data, result: Partition) -> bool:
    """Whether `data` has the columns that `result` was fitted on."""
    if isinstance(data, TransformedData):
        return _get_transform(result) is not None
    schema = result.source_schema
    if schema is None:
        return False
    if is_sparse(data):  # a vocabulary includes the column indices of any narrower array, such as embeddings
        return list(schema.input_names) == list(_list_column_names(data))
    if _is_unnamed_variable(schema):
        return not is_frame(data) and len(_list_column_names(data)) == 1
    return set(schema.input_names) <= set(_list_column_names(data))


def _is_unnamed_variable(schema: Schema) -> bool:
    """Whether `schema` is that of a univariate fit to a bare array, whose one column is named None."""
    return len(schema.names) == 1 and schema.names[0] is None


def _expand_types(selection: ColumnSelection, column_names: Sequence[Hashable]) -> ColumnSelection:
    """Replace the patterns in `types` by their matches, which then override the inherited types."""
    if not isinstance(selection.types, Mapping):
        return selection
    return replace(selection, types=expand_keys(selection.types, column_names))


def _inherit_columns(schema: Schema, selection: ColumnSelection, keeps_bins: bool) -> ColumnSelection:
    selection = replace(selection, missing_codes=schema.roles.missing_codes or None)
    if keeps_bins and selection.columns is None:
        center_ratings = selection.center_ratings or schema.roles.centers_ratings
        selection = replace(selection, center_ratings=center_ratings, labels_ratings=schema.roles.labels_ratings)
    if selection.types in ("rating", "cover") and selection.columns is None:  # the fitted columns have that type
        selection = replace(selection, types=dict.fromkeys(schema.input_names, selection.types))
    if isinstance(selection.types, str) or _is_unnamed_variable(schema):
        return selection
    types = {name: kind for name, kind in schema.get_column_types().items() if keeps_bins or not isinstance(kind, Bins)}
    # The type "numeric" skips the search for missing codes, but would split a bare array into columns.
    types = {name: kind for name, kind in types.items() if schema.has_column_names or kind != "numeric"}
    columns = list(schema.input_names) if selection.columns is None else selection.columns
    return replace(selection, columns=columns, types={**types, **(selection.types or {})})


def _inherit_weights(result: Partition, column_names: Sequence[Hashable]) -> object:
    schema, transform = result.source_schema, _get_transform(result)
    for name in [] if schema is None else _list_weight_columns(schema):
        if name in column_names:
            return name
    is_weighted, weights = result.fit_parameters.is_weighted, result.fit_parameters.weights
    if transform is not None and transform.rescales_weights:
        is_weighted, weights = transform.is_weighted, None
    if is_weighted and weights is None:
        raise InputError(
            "The clustering was fitted with weights, but does not store them. Pass them as weights, or weights=False."
        )
    return weights


def _list_weight_columns(schema: Schema) -> list[Hashable]:
    return [name for name, reason in schema.roles.exclusion_reasons.items() if reason == WEIGHTS]


def _list_column_names(data: Data) -> Sequence[Hashable]:
    if isinstance(data, Dissimilarity):
        return []
    if is_dask(data) and hasattr(data, "columns"):
        return list(data.columns)
    if is_sparse(data) or is_dask(data):
        return range(data.shape[1] if data.ndim == 2 else 1)
    return open_source(data).names


def _get_transform(result: Partition) -> Transform | None:
    return None if result.schema is None else result.schema.transform
