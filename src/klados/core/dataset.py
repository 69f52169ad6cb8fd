"""`Dataset`: a user's input, prepared once. Every multivariate method starts with `prepare_dataset`.

| class                | input                                                         |
| -------------------- | ------------------------------------------------------------- |
| `TableDataset`       | an array, a frame, a sparse matrix or ordination scores       |
| `PrecomputedDataset` | a `Dissimilarity`                                             |
| `PartitionedDataset` | a Dask collection, or the ordination scores of one            |

A method asks a dataset for what it needs: a table, a metric space, distinct rows or partitions. A dataset that cannot
supply it raises the InputError, so no method tests the type of its input to reject it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple, cast

import numpy as np

from klados.core.dissimilarity import Dissimilarity
from klados.data.adapters.sources import Data
from klados.data.column_selection import DEFAULT_SELECTION, ColumnSelection
from klados.data.coverage import RowCoverage, count_known_cells, select_covered_rows
from klados.data.deduplication import DeduplicatedRows
from klados.data.encoder import Encoder
from klados.data.partitioned.partitions import Partitions, is_dask
from klados.data.rows import RowIndex
from klados.data.table import Table, check_no_selection, prepare_table
from klados.data.transform import Transform, TransformedData
from klados.data.weights import validate_weights
from klados.distance.deduplication import fit_deduplicated
from klados.distance.fitted_metric import Metric
from klados.distance.metric_options import MetricOptions
from klados.distance.metric_selection import (
    accepts_missing_levels,
    find_undefined_rows,
    fit_space,
    may_have_undefined_rows,
    resolve_metric,
)
from klados.distance.precomputed import check_not_distance_matrix
from klados.distance.spaces.base import Space
from klados.errors import InputError
from klados.runtime.arrays import Array, allocate_filled
lazy from klados.data.partitioned.tables import prepare_partition_tables

type InputKind = Literal["table", "scores", "sparse", "precomputed", "dask"]


class MetricSpace(NamedTuple):
    """All rows under a fitted metric.

    Attributes:
        metric: None for dissimilarities that were computed elsewhere.
        points: The rows as `metric` transformed them, from which a result measures new rows.
    """

    metric: Metric | None
    space: Space
    points: Array | None


class DistinctSpace(NamedTuple):
    """The distinct rows under a fitted metric. The spaces are built on request, since each may copy the table."""

    metric: Metric | None
    distinct: DeduplicatedRows
    create_distinct_space: Callable[[], Space]
    create_metric_space: Callable[[], MetricSpace]


class Dataset:
    """The rows to cluster, with their columns selected and their weights validated."""

    @property
    def kind(self) -> InputKind:
        raise NotImplementedError

    @property
    def table(self) -> Table:
        """The columns, in memory."""
        raise NotImplementedError

    @property
    def rows(self) -> RowIndex:
        return self.table.rows

    @property
    def weights(self) -> Array | None:
        """The row weights, or None if all are 1."""
        return self.table.weights

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    @property
    def transform(self) -> Transform | None:
        """The transform that computed the columns, if any. Such columns share a unit, and are never rescaled."""
        return None

    @property
    def has_column_names(self) -> bool:
        """False for a bare array, whose columns are assumed to share a unit."""
        return self.table.has_column_names

    def count_known_cells(self, options: MetricOptions) -> Array:
        """Return each row's number of known values, or 0 if the metric of `options` is undefined on it."""
        counts = count_known_cells(self.table, Encoder.from_table(self.table, options.column_weights))
        return np.where(find_undefined_rows(self.table, options), 0, counts)

    def select_known_rows(self, options: MetricOptions) -> tuple[Dataset, RowCoverage]:
        """Return the dataset without its empty rows and with weight 0 for its low-coverage ones, and the coverage."""
        dataset = TableDataset(self.table.drop_weightless_levels()) if accepts_missing_levels(options) else self
        table = dataset.table
        if table.known_counts is None and not (table.columns.has_missing or may_have_undefined_rows(table, options)):
            return dataset._select_all_rows()
        table, coverage = select_covered_rows(table, dataset.count_known_cells(options))
        return TableDataset(table), coverage

    def fit_metric(self, options: MetricOptions, row_indices: Array | None = None) -> MetricSpace:
        """Fit a metric on all rows, or on `row_indices`, and return their space."""
        table = self._get_table_for(options)
        table = table if row_indices is None else table.take(row_indices)
        metric, space = fit_space(table, options)
        return MetricSpace(metric, space, space.points)

    def deduplicate(self, options: MetricOptions, merges_copies: bool = True) -> DistinctSpace:
        """Fit a metric on the distinct rows, in an order that does not depend on the order of the table."""
        table = self._get_table_for(options)
        metric, values = resolve_metric(table, options)
        metric, distinct = fit_deduplicated(metric, values, table.weights, merges_copies)

        def create_metric_space() -> MetricSpace:
            space = metric.build_space(values, table.rows)
            return MetricSpace(metric, space, space.points)

        create_distinct_space = partial(metric.build_space, values, table.rows, distinct.rows)
        return DistinctSpace(metric, distinct, create_distinct_space, create_metric_space)

    def copy_weights(self) -> Array | None:
        """Return weights for a result to keep, as a copy that is independent of the user's array."""
        return None if self.weights is None else self.weights.copy()

    def replace_weights(self, weights: Array) -> Dataset:
        return TableDataset(replace(self.table, weights=weights))

    def _select_all_rows(self) -> tuple[Dataset, RowCoverage]:
        return self, RowCoverage(allocate_filled(self.rows.count, True), 0, self.copy_weights())

    def _get_table_for(self, options: MetricOptions) -> Table:
        if options.metric is None:
            check_not_distance_matrix(self.table)
        return self.table


class TableDataset(Dataset):
    """A table in memory."""

    def __init__(self, table: Table) -> None:
        self._table = table

    @property
    def kind(self) -> InputKind:
        if self._table.columns.is_sparse:
            return "sparse"
        return "table" if self.transform is None else "scores"

    @property
    def table(self) -> Table:
        return self._table

    @property
    def transform(self) -> Transform | None:
        return self._table.transform


class StrictTableDataset(TableDataset):
    """A table whose rows are all clustered, for a caller that cannot report a label of −1. An empty row may raise."""

    def select_known_rows(self, options: MetricOptions) -> tuple[Dataset, RowCoverage]:
        return self._select_all_rows()


@dataclass(frozen=True, eq=False)
class PrecomputedDataset(Dataset):
    """Dissimilarities between rows that have no columns.

    Attributes:
        needs_landmarks: False if the caller never selects k, which reads the whole matrix once more.
    """

    matrix: Dissimilarity
    needs_landmarks: bool = True

    @property
    def kind(self) -> InputKind:
        return "precomputed"

    @property
    def table(self) -> Table:
        raise InputError("data is a Dissimilarity, but this function needs columns. Pass the table itself.")

    @property
    def rows(self) -> RowIndex:
        return self.matrix.rows

    @property
    def weights(self) -> Array | None:
        return self.matrix.weights

    def select_known_rows(self, options: MetricOptions) -> tuple[Dataset, RowCoverage]:
        return self._select_all_rows()

    def fit_metric(self, options: MetricOptions, row_indices: Array | None = None) -> MetricSpace:
        check_no_options([name for name, value in options.to_arguments().items() if value is not None])
        matrix = self.matrix
        if row_indices is None:
            return MetricSpace(matrix.fitted_metric, matrix.build_space(), matrix.points)
        return MetricSpace(matrix.fitted_metric, matrix.build_space().take(row_indices), None)

    def deduplicate(self, options: MetricOptions, merges_copies: bool = True) -> DistinctSpace:
        """Treat every row as distinct, since a matrix is not searched for duplicates."""
        metric_space = self.fit_metric(options)
        distinct = DeduplicatedRows(np.arange(self.rows.count), self.weights, np.empty((0, 2), np.int64))
        return DistinctSpace(metric_space.metric, distinct, self.matrix.build_space, lambda: metric_space)

    def replace_weights(self, weights: Array) -> Dataset:
        return PrecomputedDataset(replace(self.matrix, weights=weights))


@dataclass(frozen=True, eq=False)
class PartitionedDataset(Dataset):
    """A Dask collection, which a method's Dask driver reads through `partitions`.

    Attributes:
        data: The collection, to which lazy labels are aligned.
        scores: The ordination of `data`, if its scores are the columns to cluster.
    """

    data: Data
    selection: ColumnSelection
    scores: TransformedData | None = None

    @property
    def kind(self) -> InputKind:
        return "dask"

    @property
    def table(self) -> Table:
        raise InputError("This function needs its table in memory. Call .compute() on it first.")

    @cached_property
    def partitions(self) -> Partitions[Table]:
        """A table for each partition, all with the same columns selected."""
        lazy_scores = self.scores and self.scores.get_lazy_partitions()
        return (
            lazy_scores[1]
            if lazy_scores
            else cast(Partitions[Table], prepare_partition_tables(self.data, self.selection))
        )

    @property
    def is_weighted(self) -> bool:
        return self.selection.weights is not None if self.transform is None else self.transform.is_weighted

    @property
    def transform(self) -> Transform | None:
        return None if self.scores is None else self.scores.get_transform()

    @property
    def has_column_names(self) -> bool:
        return self.scores is None and not hasattr(self.data, "chunks")


def prepare_dataset(data: Data, selection: ColumnSelection = DEFAULT_SELECTION) -> Dataset:
    """Return the dataset for any input of a public function. Of a `Dataset`, only the ratings are converted."""
    if isinstance(data, TableDataset) and (table := prepare_table(data.table, selection)) is not data.table:
        return type(data)(table)
    if isinstance(data, Dataset):
        return data
    if isinstance(data, Dissimilarity):
        check_no_options(selection.list_set_fields("weights"))
        dataset = PrecomputedDataset(data)
        if selection.weights is None:
            return dataset
        return dataset.replace_weights(validate_weights(selection.weights, len(data)).copy())
    if isinstance(data, TransformedData) and (lazy_scores := data.get_lazy_partitions()):
        check_no_selection(selection)
        return PartitionedDataset(lazy_scores[0], selection, data)
    return PartitionedDataset(data, selection) if is_dask(data) else TableDataset(prepare_table(data, selection))


def check_no_options(option_names: list[str]) -> None:
    """Raise InputError if any option that selects columns or a metric was given with a `Dissimilarity`."""
    if option_names:
        raise InputError(f"data is a Dissimilarity, so {option_names[0]} has no effect. Leave it out.")
