"""Link islands to the nearest land, so that a cut need not make a region of each.

An *island* is a connected component of a tree's graph. Distances are those between the rows' shapes, or between a
raster's cells. A tree with neither has no locations, so its islands cannot be linked.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
lazy import shapely
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.spatial import KDTree

from klados.core.dissimilarity import Dissimilarity
from klados.data.spatial.geometry import extract_shapes, has_shapes
from klados.data.spatial.graph_ids import normalize_edges
from klados.errors import InputError, format_count, format_list
from klados.methods.hierarchy.min_size import SizeConstraint, format_size
from klados.methods.hierarchy.regions.search import get_leaf_edges, label_islands
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.agglomerate import rebuild_constrained_tree
lazy from klados.methods.hierarchy.tree import Tree

# From source and target leaves to pairs of each source and its nearest target, and their distances.
type NearestSearch = Callable[[Array, Array], tuple[Array, Array]]


def can_link_islands(tree: Tree) -> bool:
    """Whether `tree` has several islands, and the locations of its rows."""
    if tree.islands == 1 or tree.pruned_level:
        return False
    return tree.raster is not None or (tree.input_reference is not None and has_shapes(tree.input_reference.frame))


def link_islands(tree: Tree, k: int | None, constraint: SizeConstraint, dissimilarity: Dissimilarity | None) -> Tree:
    """Return `tree`, rebuilt with links for its islands below `constraint`, or for all if they still outnumber `k`."""
    if not can_link_islands(tree):
        return tree
    islands, links, find_nearest = label_islands(tree), [], _create_nearest_search(tree)
    links_all = False
    while islands.max():
        is_source = np.bincount(islands, constraint.sizes) < constraint.min_size
        links_all |= not is_source.any() and k is not None and k < len(is_source)
        if links_all:
            is_source = np.arange(len(is_source)) != np.bincount(islands).argmax()
        if not (is_source.any() and len(new_links := _find_shortest_links(islands, is_source, find_nearest))):
            break  # no island needs a link, or those that do have no shapes
        links.append(new_links)
        graph = coo_array((np.ones(len(new_links)), tuple(islands[new_links].T)), shape=(len(is_source),) * 2)
        islands = connected_components(graph, directed=False)[1][islands]
    if not links:
        return tree
    edges = normalize_edges(np.vstack([get_leaf_edges(tree), *links]), len(tree))
    linked = rebuild_constrained_tree(tree, tree.get_space(dissimilarity), edges)
    return replace(linked, linked_island_count=tree.linked_island_count + tree.islands - linked.islands)


def link_small_islands(tree: Tree, k: int | None, dissimilarity: Dissimilarity | None) -> Tree:
    """Return `tree` with links for the islands that have under half the mean rows of `k` clusters."""
    if not can_link_islands(tree):
        return tree
    min_row_count = ceil(len(tree) / (2 * (k or tree.suggest_k())))
    return link_islands(tree, k, SizeConstraint.from_sizes(np.ones(len(tree)), min_row_count), dissimilarity)


def validate_island_sizes(tree: Tree, constraint: SizeConstraint, sizes: Array) -> None:
    """Raise InputError unless every island meets `constraint`. `sizes` are the leaves', in the caller's unit."""
    islands = label_islands(tree)
    if tree.islands == 1 or constraint.is_met_by(islands):
        return
    small_islands = np.flatnonzero(np.bincount(islands, constraint.sizes) < constraint.min_size)
    rows = np.flatnonzero(np.isin(islands, small_islands))
    total = format_count(len(rows), "row") if (sizes == 1).all() else f"a total of {format_size(sizes[rows].sum())}"
    subject = "An island has" if len(small_islands) == 1 else f"{len(small_islands):,} islands have"
    raise InputError(
        f"{subject} only {total}: {format_list(tree.leaves.get_names_or_indices(rows), 20)}. Without shapes, the "
        "nearest neighbour is unknown. Lower min_size, drop those rows, or add links to the tree's edges."
    )


def _find_shortest_links(islands: Array, is_source: Array, find_nearest: NearestSearch) -> Array:
    """Return the shortest link from each source island to any other island.

    Two islands differ in some bit of their numbers, so two searches per bit replace one search per island.
    """
    results = [
        find_nearest(np.flatnonzero(is_source[islands] & is_on_side), np.flatnonzero(~is_on_side))
        for bit in range(int(islands.max()).bit_length())
        for is_on_side in ((islands >> bit) % 2 == 0, (islands >> bit) % 2 == 1)
    ]
    pairs, distances = map(np.concatenate, zip(*results))
    pairs = pairs[np.lexsort([pairs[:, 1], pairs[:, 0], distances])]
    links: Array = pairs[np.unique(islands[pairs[:, 0]], return_index=True)[1]]
    return links


def _create_nearest_search(tree: Tree) -> NearestSearch:
    if tree.raster is not None:
        cells = np.column_stack(np.unravel_index(tree.leaf_rows, tree.raster.mask.shape))
        return partial(_find_nearest_cells, cells)
    assert tree.input_reference is not None
    return partial(_find_nearest_shapes, extract_shapes(tree.input_reference.frame)[tree.leaf_rows])


def _find_nearest_cells(cells: Array, sources: Array, targets: Array) -> tuple[Array, Array]:
    distances, nearest = KDTree(cells[targets]).query(cells[sources])
    return np.column_stack([sources, targets[nearest]]), distances


def _find_nearest_shapes(shapes: Array, sources: Array, targets: Array) -> tuple[Array, Array]:
    indices, distances = shapely.STRtree(shapes[targets]).query_nearest(shapes[sources], return_distance=True)
    return np.column_stack([sources[indices[0]], targets[indices[1]]]), distances
