"""The partitions of a Dask table, converted to a common schema for an ordination."""

import numpy as np

from klados.core.dataset import PartitionedDataset
from klados.data.coverage import CellCounter, CoverageHistogram
from klados.data.partitioned.dask_partitions import create_row_index
from klados.data.partitioned.partitions import Partitions
from klados.data.partitioned.tables import merge_schemas
from klados.data.rows import RowIndex
from klados.data.schema import Schema
from klados.data.table import Table
from klados.methods.ordination.fitting import convert_for_method
from klados.runtime.arrays import Array


def _count_rows_as_known(table: Table) -> Array:
    return np.ones(table.rows.count, np.int32)


def prepare_partitions(
    dataset: PartitionedDataset, method: str | None, count_cells: CellCounter = _count_rows_as_known
) -> tuple[Partitions[Table], Schema, RowIndex, CoverageHistogram]:
    """Return the tables, their common schema, their row index and their coverage, which together take one pass."""
    tables = dataset.partitions.map(convert_for_method, method)
    schemas, histograms = zip(*tables.collect(_summarize_partition, count_cells))
    schema, coverage = merge_schemas(schemas), CoverageHistogram.from_partitions(histograms)
    return tables.map(schema.recode), schema, create_row_index(dataset.data, int(coverage.row_counts.sum())), coverage


def _summarize_partition(table: Table, count_cells: CellCounter) -> tuple[Schema, CoverageHistogram]:
    schema = Schema.from_table(table).resolve_limits()
    return schema, CoverageHistogram.from_counts(count_cells(table), table.weights)
