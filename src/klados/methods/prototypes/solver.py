"""The `Solver` interface, which fits centres to an encoded table, and its in-memory implementation."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from klados.core.fit_parameters import FitParameters, copy_weights_to_store
from klados.data.adapters.sources import Data
from klados.data.column_statistics import ColumnStatistics
from klados.data.coverage import apply_coverage
from klados.data.deduplication import deduplicate_table
from klados.data.numeric_matrix import extract_numeric_matrix
from klados.data.partitioned.lazy_labels import count_labels
from klados.data.partitioned.partitions import SinglePartition
from klados.data.rows import RowIndex
from klados.data.schema import Schema
from klados.data.table import Table
from klados.data.weights import WeightKind, compute_frequency_factor
from klados.errors import InputError, TooFewRowsError, format_count
from klados.methods.prototypes import sampling
from klados.methods.prototypes.budgets import count_rows
from klados.methods.prototypes.cost import CostOptions, PrototypeCost
from klados.methods.prototypes.global_kmeans import iterate_costs_by_k
from klados.methods.prototypes.kernels.lloyd import assign_all_rows, build_single_cluster_state
from klados.methods.prototypes.kernels.points import Centers, Points, SufficientStatistics, quantize_weights
from klados.methods.prototypes.kernels.subsets import take_points
from klados.methods.prototypes.result import Prototypes
from klados.methods.prototypes.search import SearchOptions, SearchResult, fit_online, fit_points
from klados.model_selection.k_selection import KSelection
from klados.model_selection.suggestion import Suggestion, suggest_k_from_costs
from klados.runtime.arrays import Array
from klados.runtime.deferred import Deferred
from klados.runtime.reductions import sum_by_label, take_in_chunks

_MIN_ROWS_PER_CLUSTER = 3  # limits the k that are tried on a small table
_MIN_K_LIMIT = 10  # the lower bound of that limit
SCAN_SEED = 0  # the suggested k is a property of the table, so the seed of the search must not change it
_MAX_RETAINED_BYTES = 1 << 26  # a result may keep this much of the encoded table, until its separation test runs


class Assignment(NamedTuple):
    """The result of assigning every row to its nearest centre.

    Attributes:
        compute_labels: Maps a label for each centre to a label for each row. The result is lazy for a Dask table.
    """

    statistics: SufficientStatistics
    sizes: Array
    compute_labels: Callable[[Array], Array]


class Solver:
    """Fits any k to one encoded table, in memory or partitioned."""

    cost: PrototypeCost
    rows: RowIndex
    has_missing_numbers: bool
    stored_weights: Array | None = None  # for `FitParameters.weights`
    is_weighted: bool
    weight_kind: WeightKind | None
    low_coverage_count: int

    def solve(self, k: int, search_options: SearchOptions, fit_parameters: FitParameters) -> Prototypes:
        """Fit `k` clusters."""
        raise NotImplementedError

    def draw_sample(self, size: int | None, seed: int | None) -> Points:
        """Return about `size` distinct rows, weighted to represent the table. With None, the solver sets the size."""
        raise NotImplementedError

    @property
    def evaluation_sample(self) -> Points:
        """A sample of observations, for the separation test."""
        return self._deferred_sample.get()

    @cached_property
    def _deferred_sample(self) -> Deferred[Points]:
        points, point_of_row, weights = self._gather_evaluation_rows()
        sample = Deferred(partial(_sample_observations, self.cost, self.weight_kind, points, point_of_row, weights))
        if sum(array.nbytes for array in (points.codes, points.numbers, point_of_row, weights)) > _MAX_RETAINED_BYTES:
            sample.get()
        return sample

    def defer_separation_test(self, centers: Centers) -> Deferred[bool | None]:
        """Return `Partition.is_separated` for `centers`. It does not refer to the solver, which holds the table."""
        sample, schema = self._deferred_sample, self.cost.schema
        return Deferred(lambda: sampling.is_separated(sample.get(), schema, centers))

    def _gather_evaluation_rows(self) -> tuple[Points, Array, Array]:
        """Return distinct points, and the point index and the weight of each row that they represent."""
        raise NotImplementedError

    def assign_rows(self, centers: Centers) -> Assignment:
        """Assign each row to its nearest centre."""
        raise NotImplementedError

    def build_fit_parameters(self, method: str, options: Mapping[str, object], standardize: bool) -> FitParameters:
        """Return the record of a call to `method` on this table, from which it can be refitted."""
        metric_arguments = self.cost.get_metric_arguments(standardize, self.has_missing_numbers)
        weights = {name: value for name, value in metric_arguments.items() if name == "column_weights"}
        return FitParameters(
            method,
            {**options, **weights},
            metric_arguments,
            self.is_weighted,
            self.stored_weights,
            self.low_coverage_count,
        )

    def select_k_and_solve(
        self, max_k: int, search_options: SearchOptions, fit_parameters: FitParameters
    ) -> Prototypes:
        """Add centres one at a time, select k from their costs, and run the full search only for that k."""
        observation_count = int(np.count_nonzero(self.evaluation_sample.row_weights))
        k_limit = compute_k_limit(max_k, observation_count)
        costs, centers = zip(*iterate_costs_by_k(self.draw_sample(None, SCAN_SEED), k_limit + 1, SCAN_SEED))
        suggestion = suggest_k_from_costs(
            np.array(costs),
            lambda k: sampling.assign_labels(self.evaluation_sample, centers[k - 1]),
            sampling.embed_points(self.evaluation_sample, self.cost.schema),
            k_limit,
        )
        best = self.solve(suggestion.k, search_options, fit_parameters)
        if search_options.swaps and best.cost > costs[best.k - 1]:
            incremental = self.solve(best.k, replace(search_options, start=centers[best.k - 1]), fit_parameters)
            best = incremental if incremental.cost < best.cost else best
        return attach_k_selection(best, np.array(costs[:k_limit]), suggestion)


class TableSolver(Solver):
    """The base of the solvers for dense and sparse tables in memory."""

    weights: Array | None
    is_unknown: Array

    def _build_prototypes(
        self, fit: SearchResult, is_separated: Deferred[bool | None], fit_parameters: FitParameters
    ) -> Prototypes:
        """Return the result for `fit`, whose labels and costs are those of the table's rows."""
        k, labels, costs = len(fit.centers.modes), fit.state.labels, fit.state.costs
        labels[self.is_unknown] = k  # `renumber_by_size` maps k to −1
        sizes = sum_by_label(labels, None, k + 1)[:k]
        weighted_costs = costs if self.weights is None else costs * self.weights
        result = Prototypes(
            k=k,
            labels=labels,
            sizes=sizes,
            rows=self.rows,
            schema=self.cost.schema,
            fit_parameters=fit_parameters,
            is_separated=is_separated,
            model=self.cost,
            encoded_centers=fit.centers,
            statistics=fit.state.statistics,
            tie_break_order=np.arange(k),
            cluster_costs=sum_by_label(labels, weighted_costs, k + 1)[:k],
            stored_row_costs=costs,
            passes=fit.pass_count,
            converged=fit.converged,
        )
        return result.renumber_by_size(sizes)


class InMemorySolver(TableSolver):
    """The solver for a dense table, whose rows are deduplicated and then encoded once."""

    def __init__(
        self, table: Table, options: CostOptions, sort: bool = True, weight_kind: WeightKind | None = None
    ) -> None:
        """With `sort`, the table is sorted by value, so that results do not depend on its row order."""
        self.is_weighted, self.weight_kind = table.weights is not None, weight_kind
        self.stored_weights = copy_weights_to_store(table.weights, table.roles)
        table = table.with_columns(table.columns.as_nominal(not options.keep_numbers)).drop_weightless_levels()
        table, coverage = apply_coverage(table, options.count_known_cells(table))
        self.table, self.rows, self.weights = table, table.rows, table.weights
        self.low_coverage_count = coverage.low_coverage_count
        rows_per_weight = 1.0 if table.weights is None else compute_frequency_factor(table.weights)
        self.has_missing_numbers = coverage.select_known_rows(table).columns.select_numeric().has_missing
        encoder = options.fit_encoder(SinglePartition(table), Schema.from_table(table), rows_per_weight)
        numbers = extract_numeric_matrix(encoder.apply_transforms(table))
        column_statistics = ColumnStatistics.from_matrix(numbers, table.weights)
        self.cost = PrototypeCost.from_statistics(encoder, column_statistics, rows_per_weight, options)
        self.is_unknown = self.cost.find_unknown_rows(table.columns)
        self.row_weights = compute_row_weights(table, self.is_unknown)
        self.points, self.point_of_row = encode_distinct_points(self.cost, table, self.row_weights, sort)
        check_distinct_count(self.points, 1)
        if options.balances_gamma and self.cost.is_mixed:
            self.cost = self.cost.fit_gamma(build_single_cluster_state(self.points).statistics)
            self.points = self.points._replace(gamma=self.cost.gamma)

    def solve(self, k: int, search_options: SearchOptions, fit_parameters: FitParameters) -> Prototypes:
        check_distinct_count(self.points, k)
        if search_options.algorithm != "online":
            return self._build_result(fit_points(self.points, k, search_options), self.point_of_row, fit_parameters)
        all_points = self.cost.encode_points(self.table, self.row_weights)
        fit = fit_online(all_points, self.points, self.point_of_row, k, search_options)
        return self._build_result(fit, np.arange(self.rows.count), fit_parameters)

    def draw_sample(self, size: int | None, seed: int | None) -> Points:
        if size is None:
            return self.points
        rows, row_weights = sampling.draw_sample(self.points.row_weights, size, np.random.default_rng(seed))
        return take_points(self.points, rows, row_weights)

    def _gather_evaluation_rows(self) -> tuple[Points, Array, Array]:
        return self.points, self.point_of_row, self.row_weights

    def assign_rows(self, centers: Centers) -> Assignment:
        state = assign_all_rows(self.points, centers)
        labels = np.where(self.is_unknown, -1, state.labels[self.point_of_row])
        sizes = count_labels(labels, len(centers.modes))
        return Assignment(state.statistics, sizes, partial(_map_labels, labels))

    def _build_result(self, fit: SearchResult, point_of_row: Array, fit_parameters: FitParameters) -> Prototypes:
        labels, costs = take_in_chunks(fit.state.labels, point_of_row), take_in_chunks(fit.state.costs, point_of_row)
        row_fit = fit._replace(state=fit.state._replace(labels=labels, costs=costs))
        return self._build_prototypes(row_fit, self.defer_separation_test(fit.centers), fit_parameters)


def attach_k_selection(result: Prototypes, curve: Array, suggestion: Suggestion) -> Prototypes:
    """Return `result` with its selection. Its cost and `is_clear` replace those of the scan, as if k were given."""
    curve[result.k - 1] = result.cost
    selection = KSelection.from_costs(curve, suggestion._replace(is_clear=result.is_clear))
    return replace(result, k_selection=Deferred.from_value(selection))


def compute_k_limit(max_k: int, observation_count: int) -> int:
    """Return the largest k that may be suggested."""
    return min(max_k, max(observation_count // _MIN_ROWS_PER_CLUSTER, _MIN_K_LIMIT))


def _sample_observations(
    cost: PrototypeCost, weight_kind: WeightKind | None, points: Points, point_of_row: Array, weights: Array
) -> Points:
    sample = cost.schema.create_sampler(weight_kind).sample_distinct_rows(
        point_of_row, weights, partial(sampling.gather_values, points, cost.is_categorical)
    )
    return take_points(points, sample.indices, sample.weights)


def _map_labels(labels: Array, center_labels: Array) -> Array:
    mapped: Array = np.append(center_labels, -1)[labels]
    return mapped


def compute_row_weights(table: Table, is_unknown: Array, total_weight: float | None = None) -> Array:
    """Return the row weights, rounded so that sums up to `total_weight` are exact, and 0 where `is_unknown`."""
    weights = table.weights
    row_weights = (
        np.ones(table.rows.count) if weights is None else quantize_weights(weights, total_weight or weights.sum())
    )
    row_weights[is_unknown] = 0
    return row_weights


def encode_distinct_points(
    cost: PrototypeCost, table: Table, row_weights: Array, sort: bool = False
) -> tuple[Points, Array]:
    """Return points of which one carries the weight of each set of equal rows, and each row's point index."""
    table, row_weights, point_of_row = deduplicate_table(table, row_weights, sort)
    return cost.encode_points(table, row_weights), point_of_row


def check_distinct_count(points: Points, k: int) -> None:
    """Raise an error unless at least `k` of the deduplicated `points` have positive weight."""
    if not (distinct_count := count_rows(points)):
        raise InputError("There is nothing to cluster: every row is blank or has weight 0.")
    if k > distinct_count:
        raise TooFewRowsError(k, distinct_count)


def encode_initial_centers(cost: PrototypeCost, centers: Data, k: int | None) -> Centers:
    """Encode the table of centres that was passed as `init`."""
    table = cost.schema.conform(centers)
    if k is not None and table.rows.count != k:
        raise InputError(f"init has {format_count(table.rows.count, 'centre')}, but k is {k}. Omit k, or change init.")
    return cost.encode_centers(table)
