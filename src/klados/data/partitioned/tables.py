"""The partitions of a Dask collection as tables with the same column selection and types."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from operator import itemgetter

import numpy as np

from klados.data.adapters.sources import Data, open_source
from klados.data.column import Column, Level
from klados.data.column_selection import ColumnSelection
from klados.data.columns import Levels
from klados.data.inference.selection import Selection
from klados.data.partitioned.dask_partitions import DaskPartitions
from klados.data.partitioned.digest import infer_selection
from klados.data.schema import Schema
from klados.data.table import build_selected_table
from klados.data.value_limits import merge_limits
from klados.errors import InputError


def build_aligned_tables(
    data: Data, user_selection: ColumnSelection, *auxiliary_inputs: Data
) -> tuple[DaskPartitions, Selection]:
    """Return `(table, *auxiliary_inputs)` for each partition, and the resolved selection that all the tables share."""
    source, selection = infer_selection(data, user_selection)
    weights = user_selection.weights if selection.weight_index is None else None
    if hasattr(data, "columns") and data.ndim == 2:  # lets Dask skip reading the unused columns
        used_indices, selection = selection.drop_unused_columns()
        data = data[[source.names[index] for index in used_indices]]
    return DaskPartitions.from_collection(data, weights, *auxiliary_inputs).map(
        _build_partition_table, selection, user_selection.center_ratings, user_selection.labels_ratings
    ), selection


def prepare_partition_tables(data: Data, selection: ColumnSelection) -> DaskPartitions:
    """Return a `Table` for each partition."""
    return build_aligned_tables(data, selection)[0].map(itemgetter(0))


def _build_partition_table(
    group: tuple[Data, ...], selection: Selection, centers_ratings: bool, labels_ratings: bool
) -> tuple[Data, ...]:
    partition, weights, *auxiliary_inputs = group
    source = open_source(partition).mask_missing_codes(selection.roles.missing_codes)
    table = build_selected_table(source, selection, weights)
    return table.convert_ratings(centers_ratings, labels_ratings), *auxiliary_inputs


def merge_schemas(schemas: Sequence[Schema]) -> Schema:
    """Return one schema that covers the `schemas` of all partitions."""
    kinds, levels, dtypes = [], [], []
    for index, name in enumerate(schemas[0].names):
        # A column that is entirely missing in a partition has empty levels there, whatever its kind.
        nonempty = [schema for schema in schemas if schema.levels[index] != ()] or schemas
        kinds.append(nonempty[0].kinds[index])
        dtypes.append(next((schema.dtypes[index] for schema in nonempty if schema.dtypes[index]), None))
        levels.append(_merge_levels(name, [schema.levels[index] for schema in nonempty], kinds[-1] == "ordinal"))
    value_limits = merge_limits([schema.value_limits for schema in schemas])
    roles = schemas[0].roles
    if roles.straight_liner_count is not None:
        roles = replace(roles, straight_liner_count=sum(schema.roles.straight_liner_count or 0 for schema in schemas))
    return replace(schemas[0], roles=roles, kinds=kinds, levels=levels, dtypes=dtypes, value_limits=value_limits)


def _merge_levels(name: Hashable, partition_levels: Sequence[Levels | None], is_ordinal: bool) -> Levels | None:
    """Return the sorted union of `partition_levels`, or None if the column is numeric in any partition."""
    level_lists = [levels for levels in partition_levels if levels is not None]
    if len(level_lists) < len(partition_levels):
        return None
    if len(set(level_lists)) == 1:
        return level_lists[0]
    all_levels = list(dict.fromkeys(level for levels in level_lists for level in levels))
    if is_ordinal and any(isinstance(level, str) for level in all_levels):
        return _sort_topologically(name, all_levels, level_lists)
    return Column.from_codes(0, np.empty(0, int), all_levels).levels


def _sort_topologically(name: Hashable, all_levels: Sequence[Level], level_lists: Sequence[Levels]) -> Levels:
    """Return `all_levels` in an order that is consistent with each of `level_lists`."""
    sorter = TopologicalSorter(dict.fromkeys(all_levels, ()))
    for levels in level_lists:
        for lower, higher in pairwise(levels):
            sorter.add(higher, lower)
    try:
        return tuple(sorter.static_order())
    except CycleError:
        raise InputError(
            f"The partitions order the levels of column {name!r} differently. List them in types."
        ) from None
