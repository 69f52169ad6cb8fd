"""The advice on row transforms for the commands that have no metric, whose summary would hold it."""

from klados.data.partitioned.partitions import SinglePartition
from klados.data.schema import Schema
from klados.data.table import Table
from klados.data.transform_selection import find_default_row_transform, find_named_row_transform
from klados.distance.metric_options import MetricOptions
from klados.distance.metrics.counts import get_transform_hint


def has_row_transform(table: Table, options: MetricOptions) -> bool:
    """Whether `options` names a row transform, or `table` gets one by default."""
    schema = Schema.from_table(table.drop_value_limits())
    return bool(
        find_named_row_transform(options.transforms)
        or find_default_row_transform(SinglePartition(table), schema, options.transforms, options.column_weights)
    )


def list_transform_hints(table: Table, options: MetricOptions) -> tuple[str, ...]:
    hint = None if has_row_transform(table, options) else get_transform_hint(table)
    return () if hint is None else (hint,)
