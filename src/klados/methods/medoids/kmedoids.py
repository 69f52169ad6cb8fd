"""`kmedoids`: a partition around rows of the table itself, under any dissimilarity."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from klados.core.dataset import Dataset
from klados.core.fit_parameters import FitParameters, copy_weights_to_store
from klados.core.inheritance import inherit_metric_options, prepare_dataset_like
from klados.core.labels import encode_labels
from klados.core.partition import DEFAULT_MAX_K, Partition
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.coverage import RowCoverage
from klados.data.embedding import Embedding
from klados.data.inference.selection import Names, Types
from klados.data.rows import RowIndex
from klados.data.table import Table
from klados.data.transform_selection import Transforms
from klados.data.weights import WeightKind, Weights, record_weight_kind, resolve_weight_kind
from klados.distance.embedding import embed_space
from klados.distance.fitted_metric import Metric
from klados.distance.metric_options import MetricArgument, MetricOptions
from klados.distance.spaces.base import Space
from klados.errors import InputError, TooFewRowsError, validate_integer
from klados.methods.medoids.fasterpam import find_nearest_medoids
from klados.methods.medoids.result import Medoids
from klados.methods.medoids.search import find_cluster_medoids, find_medoids, swap_until_optimal
from klados.methods.medoids.select_k import select_medoid_count
from klados.model_selection.separation_test import has_separated_clusters
from klados.runtime.arrays import Array
from klados.runtime.deferred import Deferred


class _Problem(NamedTuple):
    """The known rows, and the points to search for medoids, which are the distinct ones of positive weight."""

    space: Space
    rows: RowIndex  # of the input
    coverage: RowCoverage
    weights: Array | None
    fitted_metric: Metric | None
    transformed_rows: Array | None  # every known row after the metric's transform
    point_rows: Array  # the index of each point among the known rows
    point_weights: Array

    @classmethod
    def from_dataset(cls, dataset: Dataset, options: MetricOptions) -> _Problem:
        known_dataset, coverage = dataset.select_known_rows(options)
        deduplicated = known_dataset.deduplicate(options)
        indices, weights, _ = deduplicated.distinct
        weights = np.ones(len(indices)) if weights is None else weights
        metric, space, points = deduplicated.create_metric_space()
        is_point = weights > 0
        point_rows, point_weights = indices[is_point], weights[is_point]
        return cls(space, dataset.rows, coverage, known_dataset.weights, metric, points, point_rows, point_weights)

    def embed_sample(self, weight_kind: WeightKind | None) -> tuple[Embedding, Array]:
        """Return the embedding of a sample of rows, for the selection of k, and the indices of those rows."""
        weights = np.ones(len(self.space)) if self.weights is None else self.weights
        space = self.space
        if self.fitted_metric is not None and self.transformed_rows is not None:
            space = self.fitted_metric.wrap_points(self.transformed_rows, self.rows, self.coverage.known_rows)
        return embed_space(self.fitted_metric, space, weights, weight_kind)


def kmedoids(
    data: Data,
    k: int | None = None,
    *,
    metric: MetricArgument | None = None,
    transforms: Transforms = "auto",
    weights: Weights = None,
    weight_kind: str | None = None,
    seed: int | None = 0,
    init: Partition | Sequence[int] | None = None,
    max_k: int = DEFAULT_MAX_K,
    column_weights: Weights = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
    center_ratings: bool = False,
    **metric_parameters: object,
) -> Medoids:
    """Find k rows, the medoids, that minimize the sum of dissimilarities from each row to its nearest medoid.

    No swap of one medoid for any other row improves the result. No matrix is built.

    Args:
        data: An array, nested lists, a pandas, polars or Arrow table, a sparse matrix, a `Dissimilarity` or an
            `Ordination`.
        k: The number of clusters. If None, it is selected automatically.
        metric: A name, or a custom function of two rows. The default is that of `agglomerate`.
        transforms: `"auto"` takes the logarithm of a strongly skewed column, pulls in far outliers, and weighs a rare
            flag as a category. It needs column names and the default metric. Or None, `"log"`, `"log1p"`,
            `"rank"`, or a mapping from column names to these.
        weights: Row weights, or the name of their column. An integer weight is equivalent to repeating its row.
        weight_kind: `"frequency"` or `"survey"`, for the selection of k and `is_clear`. By default it is inferred.
        seed: The same seed gives the same medoids. None uses a random seed.
        init: The only start of the search: a clustering of the same rows, such as a cut, or the indices of k rows. A
            clustering also supplies the defaults for `metric`, `columns`, `types` and `weights`.
        max_k: The largest k to suggest.
        column_weights: A weight for each column, or a mapping from column names to weights.
        columns: The columns to use. By default, all except identifier and metadata columns.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.
        **metric_parameters: Parameters of the metric, such as `p` (Minkowski), `ddof` or `present` (binary labels).

    Returns:
        The clusters, numbered by decreasing weight.

    Examples:
        >>> result = kl.kmedoids([0, 1, 3, 20, 21, 22, 23, 30], 2)
        >>> result.medoids, result.cost
        (array([5, 1]), 15.0)
    """
    k, max_k = None if k is None else validate_integer("k", k), validate_integer("max_k", max_k)
    rng = np.random.default_rng(None if seed is None else validate_integer("seed", seed, 0))
    selection = ColumnSelection(columns, ignore, id, types, weights, center_ratings=center_ratings)
    metric_options = MetricOptions(metric, column_weights, metric_parameters, transforms)
    dataset = prepare_dataset_like(data, init, selection, metric_options)
    problem = _Problem.from_dataset(dataset, inherit_metric_options(data, init, selection, metric_options))
    table = None if dataset.kind == "precomputed" else dataset.table

    kind = resolve_weight_kind(weight_kind)
    points, k_selection = problem.space.take(problem.point_rows), None
    embed_sample = cache(partial(problem.embed_sample, kind))
    options = {"seed": seed} | record_weight_kind(kind)
    if init is not None:
        start = _resolve_initial_medoids(init, k, problem, points)
        options["init"] = problem.coverage.known_rows[problem.point_rows[start]].tolist()
        medoid_indices = swap_until_optimal(points, problem.point_weights, start)
    else:
        if k is None:
            embedding, sample_rows = embed_sample()
            k, k_selection = select_medoid_count(
                problem.space.take(sample_rows), embedding, problem.point_weights.sum(), max_k
            )
        if k > len(points):
            raise TooFewRowsError(k, len(points))
        medoid_indices = find_medoids(points, problem.point_weights, k, rng)

    result = _build_result(problem, problem.point_rows[np.sort(medoid_indices)], options, table)

    def run_separation_test() -> bool | None:
        embedding, sample_rows = embed_sample()
        return has_separated_clusters(embedding, result.labels[problem.coverage.is_known][sample_rows])

    is_separated = Deferred(run_separation_test)
    if problem.space.is_stored:  # evaluate now, so that the result keeps no reference to the matrix
        is_separated = Deferred.from_value(is_separated.get())
    result = replace(result, is_separated=is_separated)
    if k_selection is None or k_selection.suggestion is None:
        return result
    suggestion = k_selection.suggestion._replace(is_clear=result.is_clear)  # that of the final partition
    return replace(result, k_selection=Deferred.from_value(replace(k_selection, suggestion=suggestion)))


def _resolve_initial_medoids(init: Partition | Sequence[int], k: int | None, problem: _Problem, points: Space) -> Array:
    """Return the indices in `points` of the medoids that `init` specifies."""
    known_rows = problem.coverage.known_rows
    if isinstance(init, Partition):
        codes = encode_labels(init, problem.rows).values[known_rows[problem.point_rows]].astype(np.int64)
        start, expected_count = find_cluster_medoids(points, problem.point_weights, codes - 1), init.k
    else:
        rows = np.array([validate_integer("A row of init", row, 0, problem.rows.count - 1) for row in init], np.int64)
        indices, expected_count = np.searchsorted(known_rows, rows[problem.coverage.is_known[rows]]), max(len(rows), 1)
        start = points.find_nearest(problem.space.take(indices)) if len(indices) else indices
    if k not in (None, expected_count):
        raise InputError(f"init has {expected_count:,} clusters, but k is {k:,}. Leave k out.")
    if len(np.unique(start)) < expected_count:
        raise InputError(
            "init must give each cluster a distinct row that has a weight and values, "
            f"but gives {len(np.unique(start)):,} for k={expected_count:,}. Change it, or leave it out."
        )
    return start


def _build_result(problem: _Problem, medoids: Array, options: dict[str, object], table: Table | None) -> Medoids:
    """Assign each known row to the nearest of `medoids`, which index the known rows. The earlier medoid wins a tie."""
    k, weights, fitted_metric, coverage = len(medoids), problem.weights, problem.fitted_metric, problem.coverage
    nearest, row_costs, second_distances = find_nearest_medoids(problem.space, medoids)
    order = np.argsort(-np.bincount(nearest, weights), kind="stable")
    tie_break_order = np.argsort(order)
    labels, medoid_rows = tie_break_order[nearest], coverage.known_rows[medoids[order]]
    margins = 1 - np.divide(row_costs, second_distances, out=np.ones(len(labels)), where=second_distances > 0)
    is_weighted = coverage.weights is not None
    metric_arguments = {} if fitted_metric is None else fitted_metric.get_arguments()
    stored_weights = weights if table is None else copy_weights_to_store(table.weights, table.roles)
    has_medoid_values = table is not None and fitted_metric is not None and not fitted_metric.is_sparse
    return Medoids(
        k=k,
        labels=coverage.expand_values(labels, -1),
        sizes=np.bincount(labels),
        rows=problem.rows,
        schema=None if fitted_metric is None else fitted_metric.schema,
        fit_parameters=FitParameters(
            "kmedoids",
            options | metric_arguments,
            metric_arguments,
            is_weighted,
            stored_weights,
            coverage.low_coverage_count,
        ),
        is_separated=Deferred.from_value(None),
        medoids=medoid_rows,
        cluster_costs=np.bincount(labels, row_costs if weights is None else row_costs * weights),
        stored_row_costs=coverage.expand_values(row_costs, np.nan),
        stored_margins=coverage.expand_values(margins, np.nan),
        cluster_weights=np.bincount(labels, weights) if is_weighted else None,
        tie_break_order=tie_break_order,
        fitted_metric=fitted_metric,
        points=None if problem.transformed_rows is None else problem.transformed_rows[medoids[order]],
        medoid_values={column.name: column.decode_values() for column in table.columns.take(medoid_rows)}
        if table and has_medoid_values
        else None,
    )
