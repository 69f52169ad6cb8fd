"""Hierarchies on the edges of a density tree in another order, for the functions that read a tree by its levels."""

from dataclasses import replace

import numpy as np

from klados.methods.hierarchy.density.building import compute_frequencies
from klados.methods.hierarchy.density.genie import sort_edges_by_genie
from klados.methods.hierarchy.density.lumbermark import find_split_edges
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.methods.hierarchy.pruning import MAX_CLUSTER_COUNT
from klados.methods.hierarchy.structure import link_merge_pairs
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree


def get_frequencies(tree: Tree) -> Array:
    """Return the frequency of each leaf of `tree`."""
    return compute_frequencies(tree.weights, len(tree), tree.weight_kind)


def move_splits_to_top(tree: Tree, k: int = 1, min_size: int | None = None) -> Tree:
    """Return a tree whose top levels are the cuts of `tree` into up to `k` clusters, or as many as a file keeps.

    Any tree but a density tree is returned unchanged.
    """
    if tree.spanning_tree is None:
        return tree
    split_count = min(max(k, MAX_CLUSTER_COUNT), len(tree)) - 1
    return move_edges_to_top(tree, find_split_edges(tree.spanning_tree, get_frequencies(tree), split_count, min_size))


def move_clusters_to_top(tree: Tree, labels: Array) -> Tree:
    """Return the density tree `tree` with the edges between different `labels` as its last merges."""
    assert tree.spanning_tree is not None
    first, second = labels[tree.spanning_tree.pairs.T]
    return move_edges_to_top(tree, np.flatnonzero(first != second)[::-1])


def move_edges_to_top(tree: Tree, edges: Array) -> Tree:
    """Return the density tree `tree` with `edges` as its last merges, the first of them at the root."""
    assert tree.spanning_tree is not None
    order = np.append(np.delete(np.arange(len(tree) - 1), edges), edges[::-1])
    return _rebuild_tree(tree, tree.spanning_tree.take_edges(order))


def balance_tree(tree: Tree) -> Tree:
    """Return a density tree with the smallest cluster always merged first, and any other tree unchanged.

    Adjacent leaves are then near each other, whereas in a density tree outliers join one at a time from all sides.
    """
    if tree.spanning_tree is None:
        return tree
    return _rebuild_tree(tree, sort_edges_by_genie(tree.spanning_tree, get_frequencies(tree), 0.0))


def sort_subtree(tree: Tree, spanning_tree: SpanningTree) -> Tree:
    """Return the density tree of the leaves of `tree`, whose merges are the edges of `spanning_tree` in any order."""
    order = np.lexsort([spanning_tree.lengths, spanning_tree.compute_reachability()])
    return _rebuild_tree(tree, spanning_tree.take_edges(order))


def _rebuild_tree(tree: Tree, spanning_tree: SpanningTree) -> Tree:
    """Return the hierarchy on `spanning_tree`. Each left child is the one with the leftmost leaf in `tree`."""
    pairs, heights = spanning_tree.to_merges()
    children = link_merge_pairs(tree.layout.start[pairs], by_rows=True)
    is_leaf = children < len(tree)
    children[is_leaf] = tree.layout.order[children[is_leaf]]
    return replace(tree, children=children, heights=heights, spanning_tree=spanning_tree)
