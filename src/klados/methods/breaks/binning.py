"""Bin continuous columns by natural breaks, for a method that accepts only categorical columns."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from klados.core.dataset import Dataset, PartitionedDataset, TableDataset
from klados.data.adapters.sources import HEAD_ROWS
from klados.data.column import Column
from klados.data.derived_columns import Bins
from klados.data.inference.selection import Types
from klados.data.name_patterns import get_matching_value
from klados.data.table import Table, prepare_table
from klados.errors import TooFewRowsError
from klados.methods.breaks.fisher import fisher
from klados.methods.breaks.result import Breaks
from klados.runtime.arrays import Array
lazy from klados.data.partitioned.digest import compute_head

_MAX_DISCRETE_VALUES = 20  # a column with at most this many distinct values is not binned


def fit_column_breaks(column: Column, table: Table, k: int | None, **options: Any) -> Breaks:
    """Return the natural breaks of a column of `table`, with fewer than `k` classes if it has too few values."""
    try:
        return fisher(column.as_kind("numeric").values, k, weights=table.weights, types="numeric", **options)
    except TooFewRowsError as error:
        return fit_column_breaks(column, table, error.distinct_count, **options)


def fit_continuous_breaks(
    table: Table, n_bins: int | None, types: Types, includes_integers: bool = False
) -> dict[int, Breaks]:
    """Return the breaks of each continuous column, by column index."""
    indices = _find_continuous_columns(table, n_bins, types, includes_integers)
    return {index: fit_column_breaks(table.columns[index], table, n_bins) for index in indices}


def apply_breaks(table: Table, breaks_by_index: Mapping[int, Breaks]) -> Table:
    """Return `table` with each column in `breaks_by_index` replaced by its classes."""
    return table.apply_derivations(
        {table.names[index]: _create_bins(breaks) for index, breaks in breaks_by_index.items()}
    )


def bin_continuous_columns(
    dataset: Dataset, n_bins: int | None, types: Types, includes_integers: bool = False
) -> Dataset:
    """Return `dataset` with each continuous column binned into `n_bins` classes."""
    if not isinstance(dataset, PartitionedDataset):
        breaks_by_index = fit_continuous_breaks(dataset.table, n_bins, types, includes_integers)
        return TableDataset(apply_breaks(dataset.table, breaks_by_index))
    data, selection = dataset.data, dataset.selection
    weight_columns = [selection.weights] if isinstance(selection.weights, str | int) else []
    head = prepare_table(compute_head(data), replace(selection, weights=None).add_ignored(weight_columns))
    bins: dict[Hashable, Bins] = {}
    for index in _find_continuous_columns(head, n_bins, types, includes_integers):
        name = head.names[index]
        values = data if head.has_column_names or data.ndim == 1 else data[:, name]
        breaks = fisher(values, n_bins, weights=selection.weights, column=name if head.has_column_names else None)
        bins[name] = _create_bins(breaks)
    if not bins or isinstance(types, str):
        return dataset
    return replace(dataset, selection=replace(selection, types={**(types or {}), **bins}))


def _find_continuous_columns(table: Table, n_bins: int | None, types: Types, includes_integers: bool) -> list[int]:
    """Return the indices of the numeric columns that have no entry in `types`, and whose first rows are continuous."""
    kinds = "fiu" if includes_integers else "f"
    if n_bins is None or isinstance(types, str) or all(array.dtype.kind not in kinds for array in table.columns.arrays):
        return []
    head = slice(HEAD_ROWS) if table.weights is None else np.flatnonzero(table.weights)[:HEAD_ROWS]
    return [
        index
        for index, column in enumerate(table.columns)
        if column.levels is None
        and column.name not in table.roles.derivations
        and get_matching_value(types or {}, column.name) is None
        and column.values.dtype.kind in kinds
        and _is_continuous(column.values[head], includes_integers)
    ]


def _is_continuous(values: Array, includes_integers: bool) -> bool:
    """Whether `values` has many distinct values and, unless `includes_integers`, a fractional one."""
    is_eligible = includes_integers or bool(np.any(values > np.floor(values)))
    return is_eligible and len(np.unique(values)) > _MAX_DISCRETE_VALUES


def _create_bins(breaks: Breaks) -> Bins:
    return Bins(tuple(breaks.edges[1:-1].tolist()), tuple(breaks.legend()))
