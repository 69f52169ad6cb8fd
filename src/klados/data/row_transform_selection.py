"""Recognize the tables that z-scores would distort, species abundances and locations, for every method."""

from typing import NamedTuple

import numpy as np

from klados.data.inference.context_columns import find_latitude_index
from klados.data.partitioned.partitions import Partitions
from klados.data.row_transforms import (
    AzimuthalTransform,
    HellingerTransform,
    RowTransform,
    RowZScoreTransform,
    mark_invalid_degrees,
    to_degrees,
    to_unit_vectors,
)
from klados.data.schema import Schema
from klados.data.table import Table
from klados.errors import InputError, format_list
from klados.runtime.arrays import Array

ROW_TRANSFORM_TYPES: dict[str, type[RowTransform]] = {
    transform.name: transform for transform in (HellingerTransform, RowZScoreTransform, AzimuthalTransform)
}
_MIN_SPECIES_COUNT = 20
_MIN_ZERO_FRACTION = 0.500001  # not a ratio of small counts, so that the rounding of weights cannot decide
_MAX_UBIQUITOUS_FRACTION = 0.05  # of the columns, which have no zero
_MAX_SPECIES_SHARE = 0.5  # of the mean row's total
_CELL_DEGREES, _ORIGIN_STEP_DEGREES = 2, 15


class _AbundanceSums(NamedTuple):
    """Weighted sums over the rows of a partition, and counts by column."""

    weight: Array
    zero_fraction: Array
    shares: Array
    zero_counts: Array
    amount_counts: Array  # of the values other than 0 and 1


def detect_row_transform(tables: Partitions[Table], schema: Schema) -> type[RowTransform] | None:
    """Return the row transform for plain numbers that are abundances, or a longitude and a latitude."""
    if not schema.has_column_names or schema.transform is not None or set(schema.kinds) != {"numeric"}:
        return None
    if (latitude_index := find_latitude_index(schema.names)) is not None:
        return AzimuthalTransform if all(tables.collect(_has_valid_degrees, latitude_index)) else None
    return HellingerTransform if len(schema.names) >= _MIN_SPECIES_COUNT and _is_community(tables) else None


def fit_row_transform(tables: Partitions[Table], schema: Schema, transform_type: type[RowTransform]) -> RowTransform:
    for name, kind in zip(schema.names, schema.kinds):
        if kind != "numeric":
            raise InputError(f"The transform {transform_type.name} needs numbers, but {name!r} is {kind}. Ignore it.")
    if transform_type is not AzimuthalTransform:
        return transform_type()
    if len(schema.names) != 2:
        raise InputError(
            f"The transform azimuthal takes a longitude and a latitude, not {format_list(schema.names)}. "
            "Choose those two columns."
        )
    latitude_index = 0 if find_latitude_index(schema.names) == 0 else 1
    cells = np.unique(np.concatenate(tables.collect(_list_occupied_cells, latitude_index)))
    longitude, latitude = _select_origin(np.column_stack([cells.real, cells.imag])).tolist()
    return AzimuthalTransform(longitude, latitude, latitude_index)


def _extract_known_rows(table: Table) -> tuple[Array, Array]:
    """Return the values and the weights of the rows that have any value."""
    values = table.columns.to_float_matrix()
    weights = np.ones(len(values)) if table.weights is None else table.weights
    if not table.columns.has_missing:
        return values, weights
    is_known = ~np.isnan(values).all(axis=1)
    return values[is_known], weights[is_known]


def _has_valid_degrees(table: Table, latitude_index: int) -> bool:
    values = _extract_known_rows(table)[0]
    return not (np.isnan(values) | mark_invalid_degrees(values, latitude_index)).any()


def _list_occupied_cells(table: Table, latitude_index: int) -> Array:
    """Return the grid cells that hold a row of positive weight, as longitude + i × latitude."""
    values, weights = _extract_known_rows(table)
    cells = _CELL_DEGREES * np.rint(values[(weights > 0) & np.isfinite(values).all(axis=1)] / _CELL_DEGREES)
    return np.unique(cells[:, 1 - latitude_index] + 1j * cells[:, latitude_index])


def _select_origin(cells: Array) -> Array:
    """Return the origin nearest to its farthest cell, since the projection stretches what lies near the antipode."""
    vectors = to_unit_vectors(cells)
    grid = np.mgrid[-180:180:_ORIGIN_STEP_DEGREES, -90:91:_ORIGIN_STEP_DEGREES].reshape(2, -1).T
    origins = np.vstack([np.rint(to_degrees(vectors.sum(axis=0, keepdims=True))), grid])
    min_cosines = np.einsum("ik,jk->ij", to_unit_vectors(origins), vectors).min(axis=1, initial=1)
    origin: Array = origins[min_cosines.argmax()]
    return origin


def _is_community(tables: Partitions[Table]) -> bool:
    """Whether the columns are amounts in one unit, mostly 0."""
    parts = tables.collect(_sum_abundances)
    if None in parts:
        return False
    sums = _AbundanceSums(*(np.sum(values, axis=0) for values in zip(*parts)))
    return bool(
        sums.zero_fraction > _MIN_ZERO_FRACTION * sums.weight
        # A measurement in another unit, such as a depth or an income, has no zeros or outweighs the counts.
        and np.mean(sums.zero_counts == 0) <= _MAX_UBIQUITOUS_FRACTION
        and sums.shares.max() < _MAX_SPECIES_SHARE * sums.weight
        and np.mean(sums.amount_counts > 0) > 0.5  # otherwise they are indicators
    )


def _sum_abundances(table: Table) -> _AbundanceSums | None:
    """Return None if a value is missing, negative or infinite, or a row is all 0."""
    values, weights = _extract_known_rows(table)
    if not values.min(initial=0) >= 0:
        return None
    totals = values.sum(axis=1, dtype=np.float64)
    if not (totals.all() and np.isfinite(totals).all()):
        return None
    is_zero = values == 0
    return _AbundanceSums(
        weights.sum(),
        (is_zero.mean(axis=1) * weights).sum(),
        np.einsum("i,ij->j", weights / totals, values),
        is_zero.sum(axis=0),
        (~is_zero & (values != 1)).sum(axis=0),
    )
