"""`approximate_ward`: an approximate Ward tree, for tables too large for the exact one."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from klados.core.dataset import prepare_dataset
from klados.data.adapters.sources import Data, open_source
from klados.data.column_selection import ColumnSelection
from klados.data.inference.selection import Names, Types
from klados.data.table import build_raw_table
from klados.data.transform_selection import Transforms
from klados.data.weights import Weights, record_weight_kind, resolve_weight_kind
from klados.distance.spaces.base import MIN_PRODUCT_COLUMNS
from klados.errors import InputError, resolve_option, validate_integer
from klados.methods.hierarchy.agglomerate import agglomerate
from klados.methods.hierarchy.approximate_result import ApproximateTree
from klados.methods.hierarchy.tree import Tree
from klados.methods.prototypes import sampling
from klados.methods.prototypes.cost import CostOptions
from klados.methods.prototypes.kernels.points import Centers, Points
from klados.methods.prototypes.kmodes import create_solver
from klados.runtime.arrays import Array
from klados.runtime.deferred import Deferred

_METRICS = {name: name for name in ("euclidean", "standardized", "cosine")}
_SAMPLE_ROWS_PER_CENTER = 20
_WIDE_SAMPLE_ROWS_PER_CENTER = 4  # with many columns, the exact tree takes time quadratic in the sample size


def approximate_ward(
    data: Data,
    centers: int = 2000,
    *,
    metric: str | None = None,
    transforms: Transforms = "auto",
    weights: Weights = None,
    weight_kind: str | None = None,
    seed: int | None = 0,
    column_weights: Weights = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
    center_ratings: bool = False,
) -> ApproximateTree:
    """Reduce the rows to weighted centres, and build the exact Ward tree of those.

    The Ward clusters of a sample seed the centres. One pass then assigns every row to its nearest seed.

    Args:
        data: A numeric table or an `Ordination`, in memory or in Dask. A missing value is skipped.
        centers: The maximum number of centres. More are slower and closer to the exact tree.
        metric: `"euclidean"`, the default for a bare array; `"standardized"`, the default for named columns; or
            `"cosine"`, which first scales each row to length 1.
        transforms: `"auto"` takes the logarithm of a strongly skewed column, pulls in far outliers, and weighs a rare
            flag as a category. It needs column names and the default metric. Or None, `"log"`, `"log1p"`,
            `"rank"`, or a mapping from column names to these.
        weights: Row weights, or the name of their column.
        weight_kind: `"frequency"` or `"survey"`, for the selection of k and `is_clear`. By default it is inferred.
        seed: The random seed of the sample.
        column_weights: A weight for each column, or a mapping from column names to weights.
        columns: The columns to use. By default, all except identifier and metadata columns.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.

    Returns:
        The tree of the centres, whose `cut` labels every row.

    Examples:
        >>> kl.approximate_ward([0, 1, 2, 50, 51, 52], centers=4).cut(k=2).sizes
        array([3, 3])
    """
    dataset = prepare_dataset(data, ColumnSelection(columns, ignore, id, types, weights, center_ratings=center_ratings))
    allows_auto = metric is None
    metric = resolve_option("metric", metric or ("standardized" if dataset.has_column_names else "euclidean"), _METRICS)
    standardize = metric == "standardized"
    max_centers = validate_integer("centers", centers, 2)
    cost_options = CostOptions(
        True, "skip", column_weights, 1.0, standardize, metric == "cosine", transforms, allows_auto
    )
    kind = resolve_weight_kind(weight_kind)
    solver = create_solver(dataset, cost_options, weight_kind=kind)
    if solver.cost.levels:
        name = solver.cost.schema.names[int(solver.cost.is_categorical.argmax())]
        raise InputError(f"approximate_ward needs numbers, but column {name!r} holds categories. Use ordinate first.")
    rows_per_center = (
        _WIDE_SAMPLE_ROWS_PER_CENTER
        if len(solver.cost.is_categorical) >= MIN_PRODUCT_COLUMNS
        else _SAMPLE_ROWS_PER_CENTER
    )
    seeds, seed_sizes = _compute_seeds(solver.draw_sample(rows_per_center * max_centers, seed), max_centers)
    assignment = solver.assign_rows(seeds)
    value_weights, sums, squares = np.moveaxis(assignment.statistics.moments, -1, 0)
    means = np.where(value_weights > 0, sums / np.where(value_weights > 0, value_weights, 1), seeds.means)
    tree = _build_ward_tree(means, assignment.statistics.cluster_weights)
    # `squares` is centred on the seeds, so recentre it on the means.
    within_squares = np.maximum(squares - value_weights * (means - seeds.means) ** 2, 0)
    arguments = {
        "centers": max_centers,
        "metric": metric,
        "seed": seed,
        **solver.cost.encoder.get_transform_arguments(),
    }
    fit_parameters = solver.build_fit_parameters("approximate_ward", arguments | record_weight_kind(kind), standardize)
    evaluation_sample = Deferred(
        partial(sampling.embed_and_assign, solver.evaluation_sample, solver.cost.schema, seeds)
    )
    return ApproximateTree(
        tree=replace(tree, embedding_source=evaluation_sample),
        rows=solver.rows,
        fit_parameters=fit_parameters,
        model=solver.cost,
        seeds=seeds,
        seed_labels=assignment.compute_labels(np.arange(len(tree))),
        seed_row_counts=assignment.sizes,
        seed_sizes=seed_sizes,
        within_centers=float(within_squares.sum()),
        evaluation_sample=evaluation_sample,
    )


def _build_ward_tree(points: Array, weights: Array) -> Tree:
    table = replace(build_raw_table(open_source(points)), weights=weights)
    return agglomerate(table, "ward", metric="euclidean")


def _compute_seeds(sample: Points, max_centers: int) -> tuple[Centers, Array]:
    """Return at most `max_centers` seeds, and the number of sampled rows that each is the mean of."""
    rows = np.flatnonzero(sample.row_weights)
    points, weights = Centers.from_rows(sample, rows).means, sample.row_weights[rows]
    labels = np.arange(len(rows))
    if len(rows) > max_centers:
        labels = _build_ward_tree(points, weights).cut(k=max_centers).labels
        points = np.column_stack([np.bincount(labels, weights * x) / np.bincount(labels, weights) for x in points.T])
    return Centers(np.empty((len(points), 0), np.uint8), points), np.bincount(labels)
