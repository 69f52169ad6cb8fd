"""`agglomerate`: agglomerative hierarchical clustering."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from klados.core.dataset import Dataset, DistinctSpace, PrecomputedDataset, prepare_dataset
from klados.core.dissimilarity import Dissimilarity
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.coverage import RowCoverage
from klados.data.embedding import Embedding
from klados.data.inference.selection import Names, Types
from klados.data.rows import RowIndex
from klados.data.spatial.graphs import Connectivity, convert_connectivity, restrict_edges
from klados.data.spatial.rasters import Raster, flatten_raster
from klados.data.transform_selection import Transforms
from klados.data.weights import WeightKind, Weights, record_weight_kind, resolve_weight_kind
from klados.distance.embedding import Landmarks, sample_space
from klados.distance.metric_options import MetricArgument, MetricOptions
from klados.distance.spaces.base import Space
from klados.errors import InputError, format_list
from klados.methods.hierarchy.density.building import build_merge_edges
from klados.methods.hierarchy.linkage.building import ResolvedLinkage, merge_rows, resolve_linkage
from klados.methods.hierarchy.linkage.constrained import merge_neighbors
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.size_weights import create_input_reference
from klados.methods.hierarchy.structure import link_merge_pairs
from klados.methods.hierarchy.tree import Tree
from klados.runtime.arrays import Array
from klados.runtime.deferred import Deferred
from klados.runtime.jobs import reuse_workers

EDGE_LINKAGES = ("single", "complete", "average")  # those that `edges_only` applies to


def agglomerate(
    data: Data,
    linkage: str | Callable[..., float] = "ward",
    *,
    metric: MetricArgument | None = None,
    transforms: Transforms = "auto",
    weights: Weights = None,
    weight_kind: str | None = None,
    connectivity: Connectivity = None,
    edges_only: bool = False,
    beta: float | None = None,
    min_samples: int | None = None,
    gini_threshold: float | None = None,
    column_weights: Weights = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
    center_ratings: bool = False,
    **metric_parameters: object,
) -> Tree:
    """Repeatedly merge the two closest clusters, from single rows up to one cluster.

    Args:
        data: An array, nested lists, a pandas, polars or Arrow table, a sparse matrix, a `Dissimilarity` or an
            `Ordination`.
        linkage: A name, or a custom function of `(ca, cb, cc, dab, dac, dbc, fa, fb, fc)`.
        metric: A name, or a custom function of two rows. By default, Euclidean: for a bare array on its numbers, and
            for a table on z-scores and an indicator for each level, with missing values imputed.
        transforms: `"auto"` takes the logarithm of a strongly skewed column, pulls in far outliers, and weighs a rare
            flag as a category. It needs column names and the default metric. Or None, `"log"`, `"log1p"`,
            `"rank"`, or a mapping from column names to these.
        weights: Row weights, or the name of their column. An integer weight is equivalent to repeating its row.
        weight_kind: `"frequency"` or `"survey"`, for the selection of k and `is_clear`, and for the sizes in a density
            or Genie tree, where survey weights are scaled to a mean of 1. By default it is inferred.
        connectivity: Restricts merges to neighbours, so that every cluster is connected. Pass `"sequence"` for the
            row order, `"geometry"` or `"queen"` for shapes that touch, `"rook"` for shapes that share a side,
            `"grid"` for a raster, a square matrix (sparse or not), pairs of rows, or a libpysal graph.
        edges_only: With `connectivity`, measure single, complete or average linkage over the graph's edges, as
            scikit-learn does, and not over all pairs of rows.
        beta: The parameter of the flexible linkage; −0.25 by default.
        min_samples: For `"density"` and `"genie"`: the rows within a row's core distance, itself included. By default,
            5 for `"density"` and 1 for `"genie"`.
        gini_threshold: For `"genie"`: the Gini index of the cluster sizes above which the smallest cluster merges
            first; 0.3 by default.
        column_weights: A weight for each column, or a mapping from column names to weights.
        columns: The columns to use. By default, all except identifier and metadata columns.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.
        **metric_parameters: Parameters of the metric, such as `p` (Minkowski), `ddof` or `present` (binary labels).

    Returns:
        The tree, which `cut` turns into clusters. A row with no usable values is not a leaf, and gets the label −1.

    Examples:
        >>> kl.agglomerate([0, 2, 7], "single").heights
        array([2., 5.])
    """
    method = resolve_linkage(linkage, beta, min_samples, gini_threshold)
    parameters = {"beta": beta, "min_samples": min_samples, "gini_threshold": gini_threshold}
    options: dict[str, object] = {name: value for name, value in parameters.items() if value is not None}
    if callable(linkage):
        options["linkage"] = linkage
    if method.linkage.needs_spanning_tree and connectivity is not None:
        raise InputError(f"linkage={linkage!r} does not accept connectivity. Omit it, or use linkage='single'.")
    if edges_only:
        _validate_edges_only(method, connectivity)
        options["edges_only"] = True
    metric_options = MetricOptions(metric, column_weights, metric_parameters, transforms)
    kind, raster = resolve_weight_kind(weight_kind), None
    if isinstance(connectivity, str) and connectivity == "grid" and not isinstance(data, Dissimilarity):
        data, raster = flatten_raster(data)
        weights = None if weights is None else raster.gather_cell_values(weights)
    dataset = prepare_dataset(data, ColumnSelection(columns, ignore, id, types, weights, center_ratings=center_ratings))
    leaves, coverage = dataset.select_known_rows(metric_options)
    rows, input_coverage = _map_leaves_to_rows(dataset.rows, coverage, raster)
    create_tree = partial(
        Tree,
        rows=rows,
        linkage=method.linkage.name,
        weights=leaves.copy_weights(),
        options=options | record_weight_kind(kind),
        embedding_source=_select_landmarks(dataset, kind),
        raster=raster,
        coverage=input_coverage,
        input_reference=create_input_reference(data),
    )
    if connectivity is None:
        return _build_tree(leaves, metric_options, method, kind, create_tree)
    edges = convert_connectivity(connectivity, data, dataset.rows) if raster is None else raster.find_adjacent_pairs()
    edges = restrict_edges(edges, coverage.is_known)
    fitted_metric, space, points = leaves.fit_metric(metric_options)
    children, heights, islands = _merge_along_edges(
        space, leaves.copy_weights(), method, edges, coverage.low_coverage_count > 0, bool(edges_only)
    )
    edges = edges if input_coverage is None else input_coverage.known_rows[edges]
    return create_tree(children, heights, fitted_metric=fitted_metric, points=points, edges=edges, islands=islands)


def _validate_edges_only(method: ResolvedLinkage, connectivity: Connectivity) -> None:
    if connectivity is None or method.linkage.name not in EDGE_LINKAGES:
        raise InputError(
            f"edges_only=True requires connectivity and one of the linkages {format_list(EDGE_LINKAGES)}. Omit it."
        )


def _map_leaves_to_rows(
    rows: RowIndex, coverage: RowCoverage, raster: Raster | None
) -> tuple[RowIndex, RowCoverage | None]:
    """Return `Tree.rows`, which for a raster are all its cells, and `Tree.coverage`."""
    if raster is not None:
        rows, coverage = RowIndex(raster.mask.size), coverage.expand_to(raster.mask.ravel())
    is_complete = np.count_nonzero(coverage.is_known) == rows.count and not coverage.low_coverage_count
    return rows, None if is_complete else coverage


def _build_tree(
    dataset: Dataset,
    metric_options: MetricOptions,
    method: ResolvedLinkage,
    weight_kind: WeightKind | None,
    create_tree: partial[Tree],
) -> Tree:
    linkage = method.linkage
    with reuse_workers():
        deduplicated = dataset.deduplicate(metric_options, linkage.allows_deduplication)
        if linkage.needs_spanning_tree:
            edges = build_merge_edges(deduplicated, linkage, dataset.copy_weights(), weight_kind)
            pairs, heights = edges.to_merges()
        else:
            pairs, heights = merge_distinct_rows(deduplicated, method)
        metric, _, points = deduplicated.create_metric_space()
    spanning_tree = edges if linkage.name == "density" else None
    children = link_merge_pairs(pairs)
    return create_tree(children, heights, fitted_metric=metric, points=points, spanning_tree=spanning_tree)


def merge_distinct_rows(deduplicated: DistinctSpace, method: ResolvedLinkage) -> Merges:
    """Merge the duplicates of each row at height 0, and then the distinct rows."""
    distinct = deduplicated.distinct
    merges = merge_rows(deduplicated.create_distinct_space(), distinct.weights, method)
    if not len(distinct.duplicate_pairs):
        return merges
    return Merges.from_batches([Merges(distinct.duplicate_pairs, np.zeros(len(distinct.duplicate_pairs))), merges])


def resolve_tree_linkage(tree: Tree) -> ResolvedLinkage:
    """Return the linkage that `tree` was built with."""
    options = tree.fit_parameters.options
    return resolve_linkage(options["linkage"], *map(options.get, ("beta", "min_samples", "gini_threshold")))


def rebuild_constrained_tree(tree: Tree, space: Space, leaf_edges: Array) -> Tree:
    """Return the tree that the arguments of `tree` give on another graph. `space` holds its leaves."""
    method = resolve_tree_linkage(tree)
    has_low_coverage, edges_only = tree.get_coverage().low_coverage_count > 0, "edges_only" in tree.options
    children, heights, islands = _merge_along_edges(
        space, tree.weights, method, leaf_edges, has_low_coverage, edges_only
    )
    rebuilt = replace(tree, children=children, heights=heights, edges=tree.leaf_rows[leaf_edges], islands=islands)
    rebuilt = replace(rebuilt, linkage=method.linkage.name, saved_suggestion=None)
    return rebuilt if rebuilt.linkage == tree.linkage else rebuilt.cumulative()


def _merge_along_edges(
    space: Space, weights: Array | None, method: ResolvedLinkage, edges: Array, has_low_coverage: bool, edges_only: bool
) -> tuple[Array, Array, int]:
    """Return the children, the heights and the number of islands, which are joined at the top to give one root."""
    if weights is not None and has_low_coverage and not method.linkage.is_ward:
        space = move_weightless_rows(space, weights, edges)
    with method.open_linkage(len(space)) as linkage:
        merges = merge_neighbors(space, weights, linkage, edges, edges_only)
    is_absorbed = np.zeros(len(space), bool)
    is_absorbed[merges.pairs[:, 1]] = True
    roots = np.flatnonzero(~is_absorbed)
    top_heights = np.full(len(roots) - 1, merges.heights.max(initial=0))
    pairs, heights = Merges.from_batches([merges, Merges(np.column_stack([roots[:-1], roots[1:]]), top_heights)])
    return link_merge_pairs(pairs, by_rows=True), heights, len(roots)


def move_weightless_rows(space: Space, weights: Array, edges: Array) -> Space:
    """Give each row of weight 0 the point of its nearest neighbour, breadth-first, so that the two merge first.

    Ward's criterion needs no such step, since it is proportional to the smaller weight.
    """
    sources, has_point = np.arange(len(space)), weights > 0
    arcs = np.vstack([edges, edges[:, ::-1]])
    arcs = arcs[np.argsort(arcs[:, 0], kind="stable")]
    while len(frontier := (arcs := arcs[~has_point[arcs[:, 0]]])[has_point[arcs[:, 1]]]):
        rows, starts = np.unique(frontier[:, 0], return_index=True)
        for row, candidates in zip(rows, np.split(sources[frontier[:, 1]], starts[1:])):
            sources[row] = candidates[space.take(candidates).find_nearest(space.take(slice(row, row + 1)))[0]]
        has_point[rows] = True
    return space.take(sources)


def _select_landmarks(dataset: Dataset, weight_kind: WeightKind | None) -> Deferred[tuple[Embedding, Array]] | None:
    """Read distances to landmarks for the selection of k, since a tree does not keep a precomputed matrix."""
    if not isinstance(dataset, PrecomputedDataset) or not dataset.needs_landmarks or dataset.matrix.points is not None:
        return None
    space = dataset.matrix.build_space()
    weights = np.ones(len(space)) if dataset.weights is None else dataset.weights
    return Deferred(Landmarks.from_sample(space, sample_space(None, space, weights, weight_kind)).compute_embedding)
