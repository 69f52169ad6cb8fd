"""Aggregate a Dask table for `describe` in three passes: for the levels, the sums by cluster, and the typical rows."""

from dataclasses import replace

import numpy as np

from klados.core.dataset import PartitionedDataset
from klados.core.labels import Labels, encode_labels
from klados.core.partition import Partition
from klados.data.columns import Levels
from klados.data.level_order import sort_by_meaning
from klados.data.partitioned.dask_partitions import create_row_index
from klados.data.partitioned.tables import build_aligned_tables, merge_schemas
from klados.data.schema import Schema
from klados.data.table import Table
from klados.errors import InputError
from klados.evaluation.description import ClusterAggregates
from klados.evaluation.sums import ClusterSums
from klados.evaluation.typical import TypicalRow, find_typical_rows, select_most_typical
from klados.runtime.arrays import Array


def aggregate_partitions(dataset: PartitionedDataset, labels: Labels, is_survey: bool) -> ClusterAggregates:
    if dataset.transform is not None:
        raise InputError("The scores of a Dask table cannot be described. Pass the table itself as data.")
    if isinstance(labels, Partition):
        aggregates = aggregate_partitions(dataset, labels.labels, is_survey)
        return aggregates._replace(
            clusters=labels.map_labels_to_names(np.array(aggregates.clusters, np.int64)).tolist()
        )
    data = dataset.data
    partitions, selection = build_aligned_tables(data, dataset.selection, labels)
    schemas, clusters, row_counts = zip(*partitions.collect(_scan_partition))
    schema, clusters = merge_schemas(schemas), merge_schemas(clusters).levels[0] or ()
    schema = _order_nominal_levels(schema)
    partitions = partitions.map(_recode_partition, schema, clusters, selection.id_index is not None)
    sums = ClusterSums.from_parts(
        partitions.collect(
            lambda partition: ClusterSums.from_table(partition[0], partition[1], len(clusters), is_survey)
        )
    )
    typical_rows = [
        row._replace(name=row.name + start) if is_unnamed else row
        for (is_unnamed, rows), start in zip(
            partitions.collect(_find_partition_typical_rows, sums), (np.cumsum(row_counts) - row_counts).tolist()
        )
        for row in rows
    ]
    return ClusterAggregates(
        clusters, schema, sums, select_most_typical(typical_rows), create_row_index(data, 1).library
    )


def _order_nominal_levels(schema: Schema) -> Schema:
    """Return `schema` with scales and bands in the order of their text, as in memory."""
    levels = [
        (kind == "nominal" and sort_by_meaning(levels or ())) or levels
        for kind, levels in zip(schema.kinds, schema.levels)
    ]
    return replace(schema, levels=levels)


def _scan_partition(partition: tuple[Table, Labels]) -> tuple[Schema, Schema, int]:
    """Return the schema of the table, a one-column schema whose levels are the labels, and the row count."""
    table, labels = partition[0], encode_labels(partition[1], partition[0].rows)
    clusters = Schema([0], ["nominal"], [labels.levels], [None], False)
    return Schema.from_table(table.drop_value_limits()), clusters, table.rows.count


def _recode_partition(
    partition: tuple[Table, Labels], schema: Schema, clusters: Levels, has_names: bool
) -> tuple[Table, Array]:
    table = schema.recode(partition[0])
    # Each partition may restart its index, so rows are named by the id column or else by their global row index.
    rows = table.rows if has_names else replace(table.rows, names=None)
    return replace(table, rows=rows), encode_labels(partition[1]).recode_levels(clusters).values


def _find_partition_typical_rows(partition: tuple[Table, Array], sums: ClusterSums) -> tuple[bool, list[TypicalRow]]:
    """Return whether the rows are named by their index in the partition, and the partition's typical rows."""
    return partition[0].rows.names is None, find_typical_rows(*partition, sums)
