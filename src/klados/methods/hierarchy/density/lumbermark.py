"""Split a spanning tree at long edges that leave no tiny cluster, after Lumbermark (Gagolewski, 2026).

To reach j clusters, remove the edge of highest score among those that leave a minimum size on both sides, within their
cluster. That minimum is a fraction of the mean size of j clusters. Sizes exclude the spanning tree's leaves, which are
often outliers. Nothing depends on the final number of clusters, so the partitions are nested.

Lumbermark's score is the reachability. Here it is multiplied by a penalty if the smaller side has under half the mean
size, which allows a lower minimum. The penalty is a power of that ratio. Its exponent is the standard deviation of
the log reachabilities, since distances vary less in more dimensions.
"""

import math
from typing import NamedTuple

import numpy as np

from klados.methods.hierarchy.linkage.core_distances import compute_weight_threshold
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.methods.hierarchy.structure import find_root
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Job, Progress, advance_progress

_MIN_SIZE_FRACTION = 0.1  # of the mean cluster size
_FULL_SIZE_FRACTION = 0.5  # from which there is no penalty
_BASE_MIN_SIZE = 10.0
_NO_EDGE = -1


class RootedTree(NamedTuple):
    """A spanning tree whose nodes are numbered so that each precedes its parent. The last node is the root."""

    rows: Array  # the row of each node
    parent: Array
    edge: Array  # the index of the edge to the parent


def root_spanning_tree(pairs: Array) -> RootedTree:
    """Return the rooted form of the tree with the edges `pairs`."""
    row_count = len(pairs) + 1
    rows, edges = np.zeros(row_count, np.int64), np.zeros(row_count, np.int64)
    _remove_leaves(pairs, np.bincount(pairs.ravel(), minlength=row_count), edges, rows)
    nodes = np.empty(row_count, np.int64)
    nodes[rows] = np.arange(row_count)
    edges = edges[rows[:-1]]
    return RootedTree(rows, nodes[pairs[edges, 0] + pairs[edges, 1] - rows[:-1]], edges)


@lean_kernel
def _remove_leaves(pairs: Array, degree: Array, edges: Array, rows: Array) -> None:
    """Write the rows to `rows` as they become leaves, up to row 0. `edges` is the XOR of each row's remaining edges."""
    for edge in range(len(pairs)):
        edges[pairs[edge, 0]] ^= edge
        edges[pairs[edge, 1]] ^= edge
    removed_count = 0
    for start in range(len(rows)):
        row = start
        while row and degree[row] == 1:
            rows[removed_count], degree[row] = row, 0
            removed_count += 1
            edge = edges[row]
            row = pairs[edge, 0] + pairs[edge, 1] - row
            edges[row] ^= edge
            degree[row] -= 1


def discount_leaves(tree: SpanningTree, frequencies: Array) -> Array:
    """Return `frequencies` less one row for each leaf. Rows joined by edges of length 0 are one vertex."""
    vertices = np.arange(len(frequencies))
    _contract_edges(tree.pairs[tree.lengths == 0], vertices)
    sizes = np.bincount(vertices, frequencies, len(vertices))
    is_leaf = np.bincount(vertices[tree.pairs[tree.lengths > 0].ravel()], minlength=len(vertices)) == 1
    discounted: Array = np.maximum(sizes - is_leaf, 0)
    return discounted


@lean_kernel
def _contract_edges(pairs: Array, vertices: Array) -> None:
    for edge in range(len(pairs)):
        vertices[find_root(vertices, pairs[edge, 1])] = find_root(vertices, pairs[edge, 0])
    for row in range(len(vertices)):
        vertices[row] = find_root(vertices, row)


class SplitState(NamedTuple):
    """The clusters so far, by node of a `RootedTree`."""

    parent: Array
    edge: Array
    score: Array  # the log reachability of the edge, or −inf if it may not be removed
    is_root: Array  # of a cluster
    subtree_size: Array  # within the node's cluster
    cluster_size: Array


def find_split_edges(tree: SpanningTree, frequencies: Array, split_count: int, min_size: int | None = None) -> Array:
    """Return the indices of the first `split_count` edges to remove from the sorted `tree`, in that order.

    A given `min_size` counts the leaves too, and is never relaxed, so fewer edges may be returned.
    """
    sizes = discount_leaves(tree, frequencies) if min_size is None else frequencies
    mean_sizes = sizes.sum() / np.arange(2, split_count + 2)
    full_sizes = _FULL_SIZE_FRACTION * mean_sizes
    if min_size is None:
        min_sizes = np.clip(_BASE_MIN_SIZE, _MIN_SIZE_FRACTION * mean_sizes, full_sizes)
    else:
        min_sizes = np.full(split_count, compute_weight_threshold(min_size))
    is_removable = tree.lengths > 0  # the others would separate duplicates
    scores = np.log(tree.compute_reachability(), out=np.full(len(is_removable), -np.inf), where=is_removable)
    exponent = float(scores[is_removable].std()) if is_removable.any() else 0.0
    rows, parent, edge = root_spanning_tree(tree.pairs)
    state = SplitState(parent, edge, scores[edge], rows == 0, sizes[rows], np.empty(len(rows)))
    edges: Array = np.full(split_count, _NO_EDGE)
    job = Job("Cutting the tree", 4 * split_count * len(sizes), split_count)
    job.run(_split_tree, state, min_sizes, full_sizes, exponent, min_size is None, edges, job.progress)
    edges = np.extract(edges != _NO_EDGE, edges)
    if min_size is not None or len(edges) == split_count:
        return edges
    other_edges = np.setdiff1d(edge, edges)
    other_edges = other_edges[np.argsort(is_removable[other_edges], kind="stable")]
    return np.append(edges, other_edges[::-1][: split_count - len(edges)])


@lean_kernel
def _split_tree(
    state: SplitState,
    min_sizes: Array,
    full_sizes: Array,
    exponent: float,
    may_relax: bool,
    edges: Array,
    progress: Progress,
) -> None:
    """Fill `edges` until no edge qualifies. With `may_relax`, the minimum size is halved until one does."""
    parent, is_root, subtree_size = state.parent, state.is_root, state.subtree_size
    for node in range(len(parent)):
        subtree_size[parent[node]] += subtree_size[node]
    for split in range(len(edges)):
        min_size = min_sizes[split]
        node = _find_best_node(state, min_size, full_sizes[split], exponent)
        while node == _NO_EDGE and may_relax and min_size > 1:
            min_size /= 2
            node = _find_best_node(state, min_size, full_sizes[split], exponent)
        if node == _NO_EDGE:
            return
        edges[split], ancestor = state.edge[node], node
        while not is_root[ancestor]:
            ancestor = parent[ancestor]
            subtree_size[ancestor] -= subtree_size[node]
        is_root[node] = True
        if advance_progress(progress):
            return


@inline
def _find_best_node(state: SplitState, min_size: float, full_size: float, exponent: float) -> int:
    """Return the node whose edge has the highest score, or `_NO_EDGE`. The later edge wins a tie."""
    parent, edge, score, is_root, subtree_size, cluster_size = state
    best_node, best_score = _NO_EDGE, -math.inf
    cluster_size[len(parent)] = subtree_size[len(parent)]
    for node in range(len(parent) - 1, -1, -1):
        cluster_size[node] = subtree_size[node] if is_root[node] else cluster_size[parent[node]]
        size = min(subtree_size[node], cluster_size[node] - subtree_size[node])
        if (score[node] >= best_score) & (size >= min_size) & (size > 0):
            penalized = score[node] + exponent * math.log(min(size / full_size, 1.0))
            if penalized > best_score or (penalized == best_score > -math.inf and edge[node] > edge[best_node]):
                best_node, best_score = node, penalized
    return best_node
