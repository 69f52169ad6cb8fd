"""Find connected regions that meet `min_size`, and lower their sum of squares.

The first attempt cuts the tree into its k largest branches, and repairs them by transfers. If that fails, the partition
with the most regions is merged down to k, which keeps it feasible. That partition depends only on the graph and the
sizes, so every k up to its count can be met, also in a bootstrap sample.
"""

from functools import cache, partial

import numpy as np

from klados.data.weights import has_integer_weights
from klados.distance.spaces.base import Space
from klados.errors import InputError, format_count
from klados.methods.hierarchy.min_size import SizeConstraint, format_size, label_largest_branches
from klados.methods.hierarchy.regions.problem import Graph, RegionPoints
from klados.methods.hierarchy.regions.recombination import (
    assign_remaining_rows,
    maximize_region_count,
    recombine_regions,
)
from klados.methods.hierarchy.regions.transfers import repair_regions, transfer_rows
from klados.methods.hierarchy.structure import compute_level_labels
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.agglomerate import agglomerate
lazy from klados.methods.hierarchy.tree import Tree

_BISECTION_STEPS = 7
_SUGGESTED_SIZE_DIGITS = 3


def find_regions(tree: Tree, space: Space, k: int | None, sizes: Array, min_size: float) -> Array:
    """Return each leaf's region among `k`, or among as many as are found. Every island must meet `min_size`."""
    edges, constraint = get_leaf_edges(tree), SizeConstraint.from_sizes(sizes, min_size)
    graph, islands = Graph.from_edges(edges, len(tree)), label_islands(tree)
    get_finest_labels = cache(partial(maximize_region_count, graph, constraint, islands))
    k = k or int(get_finest_labels().max()) + 1
    points = RegionPoints.from_space(space, tree.weights)
    branches = assign_remaining_rows(graph, label_largest_branches(tree.children, tree.layout, k, constraint))
    labels = repair_regions(graph, constraint, points, branches)
    if labels is None:
        if (max_k := int(get_finest_labels().max()) + 1) < k:
            smaller_size = _find_feasible_min_size(graph, sizes, islands, k, min_size)
            hint = "lower min_size" if smaller_size is None else f"give min_size={format_size(smaller_size, '_')}"
            raise InputError(
                f"Could not find {format_count(k, 'connected region')} with min_size={format_size(min_size, '_')}. "
                f"The best found has {format_count(max_k, 'region')}. Ask for at most {max_k:,}, or {hint}."
            )
        labels = _merge_regions(edges, points, get_finest_labels(), k)
    labels = transfer_rows(graph, constraint, points, labels)
    if 1 < k < len(tree):
        recombined = transfer_rows(graph, constraint, points, recombine_regions(graph, constraint, points, labels))
        labels = min(labels, recombined, key=points.compute_mean_square)
    first_positions = np.unique(labels[tree.layout.order], return_index=True)[1]
    return np.argsort(np.argsort(first_positions))[labels]


def consolidate_regions(tree: Tree, space: Space, labels: Array, constraint: SizeConstraint) -> Array:
    """Return `labels` after the transfers that keep each region connected, and within `constraint`."""
    graph = Graph.from_edges(get_leaf_edges(tree), len(tree))
    return transfer_rows(graph, constraint, RegionPoints.from_space(space, tree.weights), labels)


def label_islands(tree: Tree) -> Array:
    """Return the connected component of each leaf."""
    return compute_level_labels(tree.layout, len(tree) - tree.islands)


def get_leaf_edges(tree: Tree) -> Array:
    """Return the edges of a tree that has connectivity."""
    edges = tree.leaf_edges
    assert edges is not None
    return edges


def _merge_regions(edges: Array, points: RegionPoints, labels: Array, k: int) -> Array:
    """Return `labels` after merging adjacent regions by Ward's criterion until `k` remain."""
    if labels.max() + 1 == k:
        return labels
    means, weights = points.compute_means(labels)
    region_edges = {"from_row": labels[edges[:, 0]], "to_row": labels[edges[:, 1]]}
    layout = agglomerate(means, weights=weights, connectivity=region_edges).layout
    merged_labels: Array = compute_level_labels(layout, len(means) - k)[labels]
    return merged_labels


def _find_feasible_min_size(graph: Graph, sizes: Array, islands: Array, k: int, min_size: float) -> float | None:
    """Return a round value below `min_size` for which `k` regions are found, by bisection, or else None."""
    low, high = 0.0, min(min_size, float(sizes.sum()) / k)
    for _ in range(_BISECTION_STEPS):
        middle = float(f"{(low + high) / 2:.{_SUGGESTED_SIZE_DIGITS}g}")
        middle = float(np.ceil(middle)) if has_integer_weights(sizes) else middle
        if not low < middle < min_size:
            break
        is_feasible = maximize_region_count(graph, SizeConstraint.from_sizes(sizes, middle), islands).max() + 1 >= k
        low, high = (middle, high) if is_feasible else (low, middle)
    return low or None
