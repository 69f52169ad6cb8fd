"""Remove the lower merges of a tree, whose shape and heights determine the values of its rows.

A pruned tree keeps its n leaves, so that levels and sizes keep their meaning. Its merges up to the pruned level are
placeholders of height 0, which depend only on the sizes of the clusters at that level and on the rows' labels.
"""

import numpy as np

from klados.core.disclosure import MIN_GROUP_SIZE
from klados.methods.hierarchy import structure
from klados.runtime.arrays import Array

MAX_CLUSTER_COUNT = 24  # as many as a dendrogram shows


def find_pruned_level(children: Array, layout: structure.TreeLayout, min_cluster_count: int) -> int:
    """Return the lowest level whose clusters have MIN_GROUP_SIZE rows, or else that of `min_cluster_count` clusters."""
    leaf_count = len(layout.order)
    small_merges = np.flatnonzero(layout.size[children].min(axis=1) < MIN_GROUP_SIZE)
    safe_level = max(int(small_merges.max(initial=-1)) + 1, leaf_count - MAX_CLUSTER_COUNT)
    return min(safe_level, leaf_count - min_cluster_count)


def order_by_label(layout: structure.TreeLayout, level: int, labels: Array) -> Array:
    """Return a leaf order that keeps the label counts of each cluster at `level`, and no other fact about a row."""
    clusters = structure.compute_level_labels(layout, level)
    labels_by_position = labels[np.lexsort([labels, clusters])]
    order = np.empty(len(labels), np.int64)
    order[np.argsort(labels_by_position, kind="stable")] = np.argsort(labels, kind="stable")
    return order


def prune_children(layout: structure.TreeLayout, children: Array, level: int, order: Array) -> Array:
    """Return children with the same merges above `level`, a chain within each cluster, and the leaves in `order`."""
    leaf_count = len(order)
    roots = structure.find_cluster_roots(children, layout, level)
    is_first = np.zeros(leaf_count, bool)
    is_first[layout.start[roots]] = True
    # For each position, the node that holds the leaves from the start of its cluster up to that position.
    prefix_nodes = np.where(is_first, order, leaf_count + np.cumsum(~is_first) - 1)
    positions = np.flatnonzero(~is_first)
    chains = np.column_stack([prefix_nodes[positions - 1], order[positions]])
    new_nodes = np.arange(2 * leaf_count - 1)
    new_nodes[roots] = prefix_nodes[layout.start[roots] + layout.size[roots] - 1]
    return np.concatenate([chains, new_nodes[children[level:]]])


def group_leaves(layout: structure.TreeLayout, level: int, leaf_sizes: Array) -> Array:
    """Return the first positions of ranges of leaves that each stand for at least MIN_GROUP_SIZE rows.

    Each cluster at `level` is split recursively, at its highest merge that leaves enough rows on both sides.
    """
    leaf_count = len(layout.order)
    merge_by_position = structure.compute_merges_by_position(layout)
    rows_before = np.append(0, np.cumsum(leaf_sizes[layout.order]))
    starts = [0, *np.sort(layout.split[level:]).tolist()]
    stack = list(zip(starts, [*starts[1:], leaf_count]))
    while stack:
        start, stop = stack.pop()
        low = int(np.searchsorted(rows_before, rows_before[start] + MIN_GROUP_SIZE))
        high = int(np.searchsorted(rows_before, rows_before[stop] - MIN_GROUP_SIZE, "right"))
        if low < high:
            split = low + int(merge_by_position[low:high].argmax())
            starts.append(split)
            stack += [(start, split), (split, stop)]
    return np.sort(starts)
