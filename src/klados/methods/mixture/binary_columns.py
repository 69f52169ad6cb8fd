"""Model columns of 0 and 1, or of 1 and 2, as categories.

Under a normal density, a class that is constant in such a column has a far higher likelihood than any real class.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from klados.core.dataset import Dataset, PartitionedDataset, TableDataset
from klados.data.partitioned.partitions import SinglePartition
from klados.data.partitioned.tables import merge_schemas
from klados.data.schema import Schema
from klados.data.table import Table
from klados.data.transform_selection import AUTO, Transforms, find_default_row_transform

_CODE_PAIRS = (0, 1), (1, 2)
_PROBE_ROW_COUNT = 32


def encode_binary_columns(dataset: Dataset, transforms: Transforms) -> Dataset:
    """Return `dataset` with its binary numeric columns as nominal, where `transforms` is automatic."""
    is_automatic = transforms == AUTO or isinstance(transforms, Mapping)
    if not is_automatic or dataset.kind not in ("table", "dask") or not dataset.has_column_names:
        return dataset
    transformed_names = transforms.keys() if isinstance(transforms, Mapping) else set()
    if isinstance(dataset, PartitionedDataset):
        types = dataset.selection.types or {}
        codes = set.intersection(*dataset.partitions.collect(_find_binary_codes))
        if isinstance(types, str) or not (names := {name for name, _ in codes} - transformed_names):
            return dataset
        schema = merge_schemas(dataset.partitions.collect(Schema.from_table))
        if find_default_row_transform(dataset.partitions.map(schema.recode), schema, transforms, None):
            return dataset
        return replace(
            dataset, selection=replace(dataset.selection, types={**types, **dict.fromkeys(names, "nominal")})
        )
    table = dataset.table
    if not (names := {name for name, _ in _find_binary_codes(table)} - transformed_names):
        return dataset
    if find_default_row_transform(SinglePartition(table), Schema.from_table(table), transforms, None):
        return dataset  # they are rare species
    return TableDataset(
        table.with_columns([column.to_categorical() if column.name in names else column for column in table.columns])
    )


def _find_binary_codes(table: Table) -> set[tuple[Hashable, tuple[int, int]]]:
    """Return the name of each undeclared numeric column, with each of `_CODE_PAIRS` that covers its values."""
    declared_names = table.input_columns.declared_names if table.input_columns else ()
    return {
        (column.name, pair)
        for column in table.columns.select_numeric()
        if column.values.dtype.kind in "iuf" and column.name not in table.roles.derivations
        if column.name not in declared_names
        for pair in _CODE_PAIRS
        if all(np.isin(part[part == part], pair).all() for part in (column.values[:_PROBE_ROW_COUNT], column.values))
    }
