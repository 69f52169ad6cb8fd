"""The shape of a tree, apart from its heights.

As in SciPy, the n rows are nodes 0 to n − 1, which are the leaves, and merge m (from 0) makes node n + m.
`children[m]` holds that node's left and right child. *Level* l is the partition after the first l merges.
A leaf's *position* is its index from left to right.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array, as_readonly
from klados.runtime.bits import prefetch
from klados.runtime.jit import inline, kernel, lean_kernel

_PREFETCH_DISTANCE = 16  # merges


class TreeLayout(NamedTuple):
    """Where the nodes lie from left to right. A node's leaves are `order[start[node]:][:size[node]]`."""

    size: Array  # for each node, how many leaves it has
    start: Array  # for each node, the position of its first leaf
    order: Array  # for each position, the row that is there
    split: Array  # for each merge, the position of its right child's first leaf


@inline
def find_root(parent: Array, node: int) -> int:
    """Return the root of a node in a union-find forest, halving the path to it (Tarjan and van Leeuwen, 1984)."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def link_merge_pairs(pairs: Array, by_rows: bool = False) -> Array:
    """Return each merge's children, the lower node first, given any one row from each of the two clusters it joins.

    This is the step that Müllner (2011) calls LABEL. With `by_rows`, the child with the lowest row comes first, so that
    the leaves of a sequence keep its order.
    """
    children = np.empty_like(pairs)
    _link_pairs(pairs, np.arange(len(pairs) + 1), np.arange(len(pairs) + 1), by_rows, children)
    return children


@lean_kernel
def _link_pairs(pairs: Array, parent: Array, node: Array, by_rows: bool, children: Array) -> None:
    """`parent` is a union-find forest of the rows, and `node` holds the tree node of each of its roots."""
    leaf_count = len(pairs) + 1
    for merge in range(len(pairs)):
        upcoming = min(merge + _PREFETCH_DISTANCE, len(pairs) - 1)
        for side in range(2):
            prefetch(parent, pairs[upcoming, side])
            prefetch(node, pairs[upcoming, side])
        a = find_root(parent, pairs[merge, 0])
        b = find_root(parent, pairs[merge, 1])
        first, second = (a, b) if (a < b if by_rows else node[a] < node[b]) else (b, a)
        children[merge, 0], children[merge, 1] = node[first], node[second]
        root = first if by_rows else second  # the lowest row, or else the newer cluster, which is usually larger
        parent[a] = parent[b] = root
        node[root] = leaf_count + merge


def compute_layout(children: Array) -> TreeLayout:
    """Return the layout in which each merge's first child is on the left."""
    leaf_count = len(children) + 1
    size = np.ones(2 * leaf_count - 1, np.int64)
    start = np.zeros(2 * leaf_count - 1, np.int64)
    _fill_layout(as_readonly(children), size, start)
    order = np.empty(leaf_count, np.int64)
    order[start[:leaf_count]] = np.arange(leaf_count)
    return TreeLayout(as_readonly(size), as_readonly(start), as_readonly(order), as_readonly(start[children[:, 1]]))


@kernel
def _fill_layout(children: Array, size: Array, start: Array) -> None:
    """Accumulate `size` bottom-up, then propagate `start` top-down."""
    leaf_count = len(children) + 1
    for merge in range(leaf_count - 1):
        size[leaf_count + merge] = size[children[merge, 0]] + size[children[merge, 1]]
    for merge in range(leaf_count - 2, -1, -1):
        left, right = children[merge, 0], children[merge, 1]
        parent_start = start[leaf_count + merge]
        start[left] = parent_start
        start[right] = parent_start + size[left]


def compute_merges_by_position(layout: TreeLayout) -> Array:
    """Return, for each position, the merge that joins its leaf to the one on its left. The first position gets 0."""
    merges = np.zeros(len(layout.order), np.int64)
    merges[layout.split] = np.arange(len(layout.split))
    return merges


def count_merges_up_to(heights: Array, max_height: float) -> int:
    """Return the number of merges before the first one above `max_height`. Later ones are lower only by inversion."""
    return int(np.searchsorted(np.maximum.accumulate(heights), max_height, "right"))


def find_cluster_roots(children: Array, layout: TreeLayout, level: int) -> Array:
    """Return the nodes that are the clusters at a level, from left to right."""
    leaf_count = len(children) + 1
    if level >= len(children):
        return np.array([2 * leaf_count - 2])  # the root
    merged_later = children[level:].ravel()
    nodes = merged_later[merged_later < leaf_count + level]  # those that exist by then
    sorted_nodes: Array = nodes[np.argsort(layout.start[nodes])]
    return sorted_nodes


def compute_level_labels(layout: TreeLayout, level: int) -> Array:
    """Return each row's cluster at a level. Clusters are numbered from left to right."""
    leaf_count = len(layout.order)
    is_cluster_start = np.zeros(leaf_count, np.int64)
    is_cluster_start[layout.split[level:]] = 1
    labels: Array = np.cumsum(is_cluster_start)[layout.start[:leaf_count]]
    return labels


def split_into_subtrees(children: Array, layout: TreeLayout, level: int) -> Iterator[tuple[Array, Array, Array]]:
    """Yield for each cluster at a level its rows, its merges, and their children numbered as in a tree of its own."""
    leaf_count = len(layout.order)
    cluster_of_row = compute_level_labels(layout, level)
    cluster_of_merge = cluster_of_row[layout.order[layout.split[:level]]]
    cluster_of_node = np.append(cluster_of_row, cluster_of_merge)
    nodes_by_cluster = np.argsort(cluster_of_node, kind="stable")
    cluster_ends = np.cumsum(np.bincount(cluster_of_node))
    new_index = np.empty(len(cluster_of_node), np.int64)
    for nodes in np.split(nodes_by_cluster, cluster_ends[:-1]):
        new_index[nodes] = np.arange(len(nodes))
        row_count = (len(nodes) + 1) // 2  # r rows come first, and then their r − 1 merges
        merges = nodes[row_count:] - leaf_count
        yield nodes[:row_count], merges, new_index[children[merges]]
