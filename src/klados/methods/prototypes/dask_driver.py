"""k-modes and k-prototypes on partitions: encode once, then sum the sufficient statistics of each batch pass.

Starts are searched in memory, on a weighted sample. The passes that follow see every row, and from the
same centres they take the same steps as `algorithm="batch"` does in memory.
"""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from klados.core.fit_parameters import FitParameters
from klados.data.adapters.sources import Data
from klados.data.column_statistics import ColumnStatistics
from klados.data.coverage import CoverageHistogram, mask_partitions
from klados.data.deduplication import find_distinct_rows, find_sorted_distinct_rows
from klados.data.numeric_matrix import extract_numeric_matrix
from klados.data.partitioned.dask_partitions import DaskPartitions, create_row_index
from klados.data.partitioned.lazy_labels import map_labels
from klados.data.partitioned.partitions import Partitions
from klados.data.partitioned.tables import merge_schemas
from klados.data.schema import Schema
from klados.data.table import Table
from klados.data.weights import WeightKind, has_integer_weights
from klados.errors import InputError
from klados.methods.prototypes import initialization, sampling
from klados.methods.prototypes.cost import CostOptions, PrototypeCost
from klados.methods.prototypes.kernels.lloyd import assign_all_rows, build_single_cluster_state, move_centers
from klados.methods.prototypes.kernels.points import Centers, Points, SufficientStatistics, quantize_weights
from klados.methods.prototypes.result import Prototypes, label_rows
from klados.methods.prototypes.search import SearchOptions, fit_points
from klados.methods.prototypes.solver import Assignment, Solver, check_distinct_count, compute_row_weights
from klados.runtime.arrays import Array, select_evenly_spaced
from klados.runtime.jobs import report_progress

_SAMPLE_SIZE = 50_000
_MAX_EVALUATION_ROWS = 100_000


class PartitionStatistics(NamedTuple):
    """The result of the first pass over one partition."""

    schema: Schema
    column_statistics: dict[Hashable, ColumnStatistics]  # of each numeric column
    has_missing_numbers: bool
    row_count: int
    positive_weight_count: int
    total_weight: float
    has_integer_weights: bool
    coverage: CoverageHistogram


class EncodedPartition(NamedTuple):
    """The rows of one partition, as points."""

    points: Points
    is_known: Array  # for each row, whether it has a value that a centre could match


class PassResult(NamedTuple):
    """The totals by cluster of one batch pass, and the row of maximum cost, which can reseed an empty cluster."""

    statistics: SufficientStatistics
    sizes: Array
    costs: Array
    max_row_cost: float
    farthest: Centers


class DaskSolver(Solver):
    """The solver for a Dask table, whose partitions are encoded once and kept on the workers."""

    def __init__(
        self,
        data: Data,
        tables: DaskPartitions,
        is_weighted: bool,
        options: CostOptions,
        weight_kind: WeightKind | None,
    ) -> None:
        """`tables` holds a table for each partition of `data`."""
        summaries = tables.collect(_summarize_partition, options)
        schema = merge_schemas([summary.schema for summary in summaries])
        coverage = CoverageHistogram.from_partitions([summary.coverage for summary in summaries])
        self.low_coverage_count = coverage.low_coverage_count
        if self.low_coverage_count or (is_weighted and coverage.empty_count):
            masked = mask_partitions(cast(Partitions[Table], tables), options.count_known_cells, coverage)
            tables = cast(DaskPartitions, masked)
            summaries = tables.collect(_summarize_partition, options)
        total_weight = sum(summary.total_weight for summary in summaries)
        are_frequencies = all(summary.has_integer_weights for summary in summaries)
        rows_per_weight = (
            1.0 if are_frequencies else sum(summary.positive_weight_count for summary in summaries) / total_weight
        )
        encoder = options.fit_encoder(cast(Partitions[Table], tables.map(schema.recode)), schema, rows_per_weight)
        if encoder.has_transforms:
            summaries = tables.map(schema.recode).map(encoder.apply_transforms).collect(_summarize_partition, options)
        # A column with no value in some partition may not be inferred as numeric there.
        by_column = [
            ColumnStatistics.from_partitions(
                [summary.column_statistics[name] for summary in summaries if name in summary.column_statistics]
            )
            for name in schema.list_numeric_names()
        ]

        self.data, self.rows = data, create_row_index(data, sum(summary.row_count for summary in summaries))
        self.is_weighted, self.weight_kind = is_weighted, weight_kind
        self.has_missing_numbers = any(summary.has_missing_numbers for summary in summaries)
        self.cost = PrototypeCost.from_statistics(
            encoder, ColumnStatistics.from_columns(by_column), rows_per_weight, options
        )
        self.partitions = tables.map(_encode_partition, self.cost, total_weight).persist()
        if options.balances_gamma and self.cost.is_mixed:
            self.cost = self.cost.fit_gamma(
                SufficientStatistics.from_parts(
                    self.partitions.collect(lambda partition: build_single_cluster_state(partition.points).statistics)
                )
            )
        self._samples: dict[tuple[int, int | None, bool], Points] = {}

    def draw_sample(self, size: int | None, seed: int | None, min_rows: int = 1, take_first: bool = False) -> Points:
        size = size or _SAMPLE_SIZE
        rows_per_partition = max(-(-size // len(self.partitions.delayed_values)), min_rows, min(size, 100))
        if (key := (rows_per_partition, seed, take_first)) not in self._samples:
            codes, numbers, weights = map(
                np.concatenate, zip(*self.partitions.collect(_sample_partition, rows_per_partition, seed, take_first))
            )
            weights = quantize_weights(weights, weights.sum())
            self._samples[key] = self._deduplicate_rows(codes, numbers, weights, sort=not take_first)[0]
        return self._samples[key]

    def _gather_evaluation_rows(self) -> tuple[Points, Array, Array]:
        fraction = _MAX_EVALUATION_ROWS / self.rows.count
        codes, numbers, weights = map(np.concatenate, zip(*self.partitions.collect(_select_spaced_rows, fraction)))
        return *self._deduplicate_rows(codes, numbers, weights, sort=True), weights

    def _deduplicate_rows(self, codes: Array, numbers: Array, weights: Array, sort: bool) -> tuple[Points, Array]:
        """Return the distinct points and each row's point index. With `sort`, their order is as in memory."""
        points = sampling.build_points(self._create_empty_points(), codes, numbers, weights)
        values = sampling.gather_values(points, self.cost.is_categorical, np.arange(len(weights)))
        distinct = find_sorted_distinct_rows(values) if sort else find_distinct_rows([values])
        rows, totals = distinct.rows, distinct.sum_weights(weights)
        return sampling.build_points(points, codes[rows], numbers[rows], totals), distinct.inverse

    def assign_rows(self, centers: Centers) -> Assignment:
        last_pass = self._run_pass(centers)
        return Assignment(
            last_pass.statistics, last_pass.sizes, partial(_compute_lazy_labels, self.data, self.cost, centers)
        )

    def solve(self, k: int, search_options: SearchOptions, fit_parameters: FitParameters) -> Prototypes:
        if search_options.algorithm == "online":
            raise InputError(
                "algorithm='online' is sequential and does not support a Dask table. Use algorithm='batch'."
            )
        centers, passes, converged = self._find_initial_centers(k, search_options), 0, False
        while passes < search_options.max_iter and not converged:
            report_progress("Passing over the partitions")
            last_pass, new_centers = self._run_pass(centers), centers.copy()
            changed = move_centers(self._create_empty_points(), last_pass.statistics, new_centers)
            if not last_pass.statistics.cluster_weights.all() and last_pass.max_row_cost > 0:
                changed, empty = True, last_pass.statistics.cluster_weights.argmin()
                new_centers.modes[[empty]], new_centers.means[[empty]] = last_pass.farthest
            centers, passes, converged = new_centers, passes + 1, not changed
        last_pass = last_pass if converged else self._run_pass(centers)
        if not last_pass.statistics.cluster_weights.all():
            nonempty_count = np.count_nonzero(last_pass.statistics.cluster_weights)
            raise InputError(f"k is {k:,}, but the distinct rows fill only {nonempty_count:,} clusters. Lower k.")
        result = Prototypes(
            k=k,
            labels=np.empty(0, int),
            sizes=last_pass.sizes,
            rows=self.rows,
            schema=self.cost.schema,
            fit_parameters=fit_parameters,
            is_separated=self.defer_separation_test(centers),
            model=self.cost,
            encoded_centers=centers,
            statistics=last_pass.statistics,
            tie_break_order=np.arange(k),
            cluster_costs=last_pass.costs,
            stored_row_costs=np.empty(0),
            passes=passes,
            converged=converged,
        ).renumber_by_size(last_pass.sizes)
        return replace(result, labels=result.predict(self.data), stored_row_costs=result.costs_of(self.data))

    def _find_initial_centers(self, k: int, search_options: SearchOptions) -> Centers:
        if isinstance(search_options.start, Centers):
            return search_options.start
        sample = self.draw_sample(
            _SAMPLE_SIZE, search_options.seed, k, search_options.start is initialization.initialize_first
        )
        check_distinct_count(sample, k)
        if search_options.start is initialization.initialize_first:
            return Centers.from_rows(sample, np.flatnonzero(sample.row_weights)[:k])
        return fit_points(sample, k, replace(search_options, algorithm="batch")).centers

    def _create_empty_points(self) -> Points:
        """Return points with this table's cost parameters and no rows."""
        categorical_count = len(self.cost.levels)
        codes = np.empty((0, categorical_count, 0), self.cost.code_dtype)
        return self.cost.wrap_panels(
            codes, np.empty((0, len(self.cost.is_categorical) - categorical_count, 0)), np.empty(0)
        )

    def _run_pass(self, centers: Centers) -> PassResult:
        passes = self.partitions.collect(_assign_partition, centers, self.cost.gamma)
        statistics, sizes, costs, _, _ = zip(*passes)
        max_cost_pass = max(passes, key=lambda result: result.max_row_cost)
        return max_cost_pass._replace(
            statistics=SufficientStatistics.from_parts(statistics),
            sizes=np.sum(sizes, axis=0),
            costs=np.sum(costs, axis=0),
        )


def _compute_lazy_labels(data: Data, cost: PrototypeCost, centers: Centers, center_labels: Array) -> Array:
    labels: Array = map_labels(partial(label_rows, cost, centers, center_labels), data)
    return labels


def _summarize_partition(partition: Table, options: CostOptions) -> PartitionStatistics:
    table = partition.with_columns(partition.columns.as_nominal(not options.keep_numbers))
    known_counts = options.count_known_cells(table)
    schema, numbers = Schema.from_table(table).resolve_limits(), extract_numeric_matrix(table)
    weights = np.ones(table.rows.count) if table.weights is None else table.weights
    column_statistics = {
        name: ColumnStatistics.from_matrix(numbers[:, [j]], table.weights)
        for j, name in enumerate(schema.list_numeric_names())
    }
    counts = table.rows.count, int(np.count_nonzero(weights)), weights.sum()
    has_missing_numbers = bool(np.isnan(numbers)[known_counts > 0].any())
    coverage = CoverageHistogram.from_counts(known_counts, table.weights)
    return PartitionStatistics(
        schema, column_statistics, has_missing_numbers, *counts, has_integer_weights(weights), coverage
    )


def _encode_partition(partition: Table, cost: PrototypeCost, total_weight: float) -> EncodedPartition:
    table = cost.schema.recode(partition)
    is_unknown = cost.find_unknown_rows(table.columns)
    return EncodedPartition(
        cost.encode_points(table, compute_row_weights(table, is_unknown, total_weight)), ~is_unknown
    )


def _sample_partition(
    partition: EncodedPartition, rows_per_partition: int, seed: int | None, take_first: bool
) -> tuple[Array, Array, Array]:
    """Return the codes, numbers and weights of a sample of a partition's distinct rows."""
    codes, numbers = sampling.gather_rows(partition.points, np.arange(len(partition.is_known)))
    distinct = find_distinct_rows([*codes.T, *numbers.T])
    weights = distinct.sum_weights(partition.points.row_weights[: len(partition.is_known)])
    sample_indices, weights = sampling.draw_sample(
        weights, rows_per_partition, None if take_first else np.random.default_rng(seed)
    )
    return codes[distinct.rows[sample_indices]], numbers[distinct.rows[sample_indices]], weights


def _select_spaced_rows(partition: EncodedPartition, fraction: float) -> tuple[Array, Array, Array]:
    rows = select_evenly_spaced(len(partition.is_known), math.ceil(fraction * len(partition.is_known)))
    return *sampling.gather_rows(partition.points, rows), partition.points.row_weights[rows]


def _assign_partition(partition: EncodedPartition, centers: Centers, gamma: float) -> PassResult:
    points, k = partition.points._replace(gamma=gamma), len(centers.modes)
    labels, costs, statistics, _ = assign_all_rows(points, centers)
    sizes = np.bincount(labels[: len(partition.is_known)], partition.is_known, k).astype(np.int64)
    costs *= points.row_weights > 0
    farthest = np.array([costs.argmax()])
    return PassResult(
        statistics,
        sizes,
        np.bincount(labels, costs * points.row_weights, k),
        float(costs[farthest[0]]),
        Centers.from_rows(points, farthest),
    )
