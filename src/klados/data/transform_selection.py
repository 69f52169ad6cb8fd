"""Resolve the `transforms` argument to a fitted transform for each numeric column that needs one.

Z-scores let a few rows decide a clustering if a column is skewed, has outliers, or marks a rare case. `"auto"` finds
the candidates from their moments in one pass, and reads the distributions of only those.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from klados.data.column_transforms import (
    ColumnTransform,
    FlagTransform,
    Log1pTransform,
    LogTransform,
    RankTransform,
    TailTransform,
)
from klados.data.distribution import Distribution, Shapes
from klados.data.name_patterns import expand_keys
from klados.data.numeric_matrix import split_into_chunks
from klados.data.partitioned.partitions import Partitions
from klados.data.row_transform_selection import ROW_TRANSFORM_TYPES, detect_row_transform
from klados.data.row_transforms import HellingerTransform, RowTransform
from klados.data.schema import Schema
from klados.data.table import Table
from klados.errors import InputError, create_unknown_name_error, resolve_option
from klados.runtime.jobs import Job

type Transforms = str | Mapping[Any, str | None] | None  # a user's: one name for all columns, or a name by column

AUTO = "auto"
_TRANSFORM_TYPES: dict[str, type[ColumnTransform]] = {
    transform.name: transform
    for transform in (LogTransform, Log1pTransform, RankTransform, TailTransform, FlagTransform)
}
_NAMES = {name: name for name in (AUTO, *_TRANSFORM_TYPES)} | {"none": None}
_MIN_ROW_COUNT = 20  # below which a column's shape is mostly chance
_MIN_SKEWNESS = 2.0
_MIN_BULK_SKEWNESS = 1.0  # with the tails pulled in; less means that only outliers caused the skew
_MIN_KURTOSIS = 5.0
_MAX_BULK_VARIANCE_SHARE = 0.8
# Neither share is a ratio of small counts, so that the rounding of weights cannot decide.
_MIN_FLAG_MODE_SHARE, _MIN_FLAG_PAIR_SHARE = 0.900001, 0.980001
_MAX_RATING_COUNT = 7
_MIN_LOG_COLUMN_COUNT = 5


def find_named_row_transform(transforms: Transforms) -> type[RowTransform] | None:
    """Return the row transform that `transforms` names, if it names one."""
    if transforms in (None, AUTO) or isinstance(transforms, Mapping):
        return None
    return resolve_option("transform", transforms, dict.fromkeys(_NAMES) | ROW_TRANSFORM_TYPES)


def find_default_row_transform(
    tables: Partitions[Table], schema: Schema, transforms: Transforms, column_weights: object
) -> type[RowTransform] | None:
    """Return the row transform that suits the table. Except for cover, there is none if either argument is set."""
    if schema.is_cover_table:
        return HellingerTransform
    return detect_row_transform(tables, schema) if transforms == AUTO and column_weights is None else None


def fit_transforms(
    tables: Partitions[Table], schema: Schema, transforms: Transforms, allows_auto: bool, rows_per_weight: float
) -> dict[Hashable, ColumnTransform]:
    """Return the transforms by column name, in column order.

    Args:
        tables: The rows, with the columns of `schema`.
        allows_auto: Whether `"auto"` selects anything. It also needs column names, and never applies to scores.
    """
    allows_auto = allows_auto and schema.has_column_names and schema.transform is None
    if (transforms == AUTO and not allows_auto) or find_named_row_transform(transforms):
        return {}
    requests = _resolve_requests(schema, transforms)
    scored_names = {*schema.rating_scales, *schema.cover_names}  # the items of a scale must stay comparable
    names = [name for name, request in requests.items() if request == AUTO and allows_auto and name not in scored_names]
    candidates = _find_candidates(tables, names, rows_per_weight) if names else set()
    requests = {name: request for name, request in requests.items() if request != AUTO or name in candidates}
    if not requests:
        return {}
    distributions = _collect_distributions(tables, list(requests))
    fitted = {
        name: _select_transform(distribution) if request == AUTO else _fit_request(name, request, distribution)
        for (name, request), distribution in zip(requests.items(), distributions)
        if len(distribution.values) > (request != Log1pTransform.name)  # the others need two values to be fitted
    }
    fitted |= _extend_logarithms(tables, {name: fitted.get(name) for name in names})
    return {name: transform for name in schema.names if (transform := fitted.get(name)) is not None}


def _extend_logarithms(
    tables: Partitions[Table], selected: Mapping[Hashable, ColumnTransform | None]
) -> dict[Hashable, ColumnTransform]:
    """If most of `selected` are logarithms, return one for each other skewed column, so that they stay comparable."""
    log_count = sum(isinstance(transform, LogTransform) for transform in selected.values())
    names = [name for name, transform in selected.items() if not isinstance(transform, LogTransform | FlagTransform)]
    if not names or log_count < max(_MIN_LOG_COLUMN_COUNT, len(selected) / 2):
        return {}
    return {
        name: LogTransform.from_distribution(distribution)
        for name, distribution in zip(names, _collect_distributions(tables, names))
        if len(distribution.values) > _MAX_RATING_COUNT
        and distribution.values[0] >= 0
        and distribution.compute_skewness() > _MIN_BULK_SKEWNESS
    }


def _collect_distributions(tables: Partitions[Table], names: Sequence[Hashable]) -> Iterator[Distribution]:
    return map(Distribution.from_partitions, zip(*tables.collect(_compute_distributions, names)))


def _resolve_requests(schema: Schema, transforms: Transforms) -> dict[Hashable, str]:
    """Return the name of the transform, or `AUTO`, for each column of plain numbers that may get one."""
    names = [name for name, dtype in zip(schema.names, schema.dtypes) if dtype and np.dtype(dtype).kind in "iuf"]
    if not isinstance(transforms, Mapping):
        request = _resolve_name(transforms)
        return {} if request is None else dict.fromkeys(names, request)
    transforms = expand_keys(transforms, names, "numeric column")
    for name in transforms:
        if name not in names:
            raise create_unknown_name_error("numeric column to transform", name, names)
    return {name: request for name in names if (request := _resolve_name(transforms.get(name, AUTO)))}


def _resolve_name(name: str | None) -> str | None:
    return None if name is None else resolve_option("transform", name, _NAMES)


def _find_candidates(tables: Partitions[Table], names: Sequence[Hashable], rows_per_weight: float) -> set[Hashable]:
    """Return the columns with heavy tails or two values. A skewness of 2 implies a kurtosis of 5 or more."""
    moments, skewness, kurtosis = Shapes.from_partitions(tables.collect(_compute_shapes, names))
    has_two_values = abs(kurtosis - skewness**2 - 1) < 1e-6  # Pearson's inequality is tight only for two values
    has_enough_rows = moments.weight * rows_per_weight > _MIN_ROW_COUNT - 0.5
    return set(compress(names, has_enough_rows & (has_two_values | (kurtosis > _MIN_KURTOSIS))))


def _compute_shapes(table: Table, names: Sequence[Hashable]) -> Shapes:
    if len(names) < len(table.names):
        selected_names = set(names)
        table = table.with_columns([column for column in table.columns if column.name in selected_names])
    values, weights = table.columns.to_float_matrix(), table.weights
    if not len(values):
        return Shapes.from_matrix(np.zeros((1, len(names))), np.zeros(1))

    def compute_chunk(rows: slice) -> Shapes:
        return Shapes.from_matrix(
            values[rows].astype(np.float64, copy=False), None if weights is None else weights[rows]
        )

    chunks = split_into_chunks(len(values), len(names), row_multiple=64)
    return Shapes.from_partitions(Job("Encoding columns", values.size * (len(chunks) > 1)).map(compute_chunk, chunks))


def _compute_distributions(table: Table, names: Sequence[Hashable]) -> list[Distribution]:
    column_by_name = dict(zip(table.names, table.columns))
    return Job("Encoding columns", table.rows.count * len(names)).map(
        lambda name: Distribution.from_values(column_by_name[name].to_floats(), table.weights), names
    )


def _select_transform(distribution: Distribution) -> ColumnTransform | None:
    """Return the automatic transform of a candidate column, if it needs one."""
    values, weights = distribution
    second_share, mode_share = np.sort(weights)[-2:] / weights.sum()
    if mode_share > _MIN_FLAG_MODE_SHARE or mode_share + second_share > _MIN_FLAG_PAIR_SHARE:
        return FlagTransform.from_distribution(distribution)
    if len(values) <= _MAX_RATING_COUNT and np.allclose(np.diff(values) / (values[1] - values[0]), 1):
        return None  # the items of a rating scale must stay comparable
    tails = TailTransform.from_distribution(distribution)
    bulk = Distribution(tails.apply(values), weights)
    if (
        values[0] >= 0
        and distribution.compute_skewness() > _MIN_SKEWNESS
        and bulk.compute_skewness() > _MIN_BULK_SKEWNESS
    ):
        return LogTransform.from_distribution(distribution)
    deviation_ratio = bulk.compute_mean_and_deviation()[1] / distribution.compute_mean_and_deviation()[1]
    return tails if deviation_ratio**2 < _MAX_BULK_VARIANCE_SHARE else None


def _fit_request(column_name: Hashable, request: str, distribution: Distribution) -> ColumnTransform:
    transform_type = _TRANSFORM_TYPES[request]
    if issubclass(transform_type, LogTransform) and distribution.values[0] < 0:
        raise InputError(
            f"Column {column_name!r} holds {distribution.values[0]:g}, which has no logarithm. "
            "Give it the transform 'rank' or 'none'."
        )
    return transform_type.from_distribution(distribution)
