"""Remove from a tree what reveals single rows, before it is saved with `rows=False`."""

from dataclasses import replace

import numpy as np

from klados.data.spatial.graphs import build_sequence_edges
from klados.distance.redaction import redact_metric
from klados.methods.hierarchy import pruning
from klados.methods.hierarchy.density.reordering import move_splits_to_top
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree


def redact_tree(tree: Tree) -> Tree:
    """Return the top of `tree`, with what its cuts need to label the fitted rows and to predict."""
    if tree.fitted_metric is not None and tree.fitted_metric.schema.transform is not None:
        tree.fitted_metric.schema.transform.check_saving(rows=False)
    if tree.pruned_level:
        return tree
    tree = move_splits_to_top(tree, tree.suggestion.k)
    level = find_saved_level(tree, tree.suggestion.k)
    finest = tree.cut(level=level)
    pruned = _prune_tree(tree, level, pruning.order_by_label(tree.layout, level, finest.leaf_labels))
    return replace(pruned, min_cut_level=level, classifier=finest.classifier.get())


def redact_cut_tree(tree: Tree, labels: Array, k: int, is_level_cut: bool) -> Tree:
    """Return the top of `tree` for a cut into `k` clusters. It reveals no more about a row than `labels` does.

    `is_level_cut` says whether the clusters are those of one level, and so determine the coarser cuts.
    """
    tree = move_splits_to_top(tree, k)
    level = find_saved_level(tree, k if is_level_cut else 1)
    pruned = _prune_tree(tree, level, pruning.order_by_label(tree.layout, level, labels))
    return replace(pruned, min_cut_level=len(tree) - (k if is_level_cut else 1))


def redact_seed_tree(tree: Tree, k: int, seeds: Array, seed_sizes: Array) -> tuple[Tree, Array]:
    """Return the top of a tree of `seeds`, and the seeds with each small one replaced by the mean of a larger group.

    Both are in leaf order, since the original order of the seeds may be that of the rows.
    """
    layout = tree.layout
    starts = pruning.group_leaves(layout, len(tree) - k, seed_sizes)
    seeds, sizes = seeds[layout.order], seed_sizes[layout.order, None]
    seed_counts = np.diff(starts, append=len(seeds))
    # Offsets from the first seed leave a group of one seed exactly as it is.
    offsets = seeds - seeds[starts].repeat(seed_counts, axis=0)
    means = seeds[starts] + np.add.reduceat(offsets * sizes, starts) / np.add.reduceat(sizes, starts)
    level = find_saved_level(tree, k)
    pruned = _prune_tree(tree, level, np.arange(len(tree)))
    return replace(pruned, min_cut_level=level), means.repeat(seed_counts, axis=0)


def find_saved_level(tree: Tree, min_cluster_count: int) -> int:
    """Return the lowest level that a redacted tree keeps, which has at least `min_cluster_count` clusters."""
    level = pruning.find_pruned_level(tree.children, tree.layout, max(min_cluster_count, tree.islands))
    return max(level, tree.pruned_level)


def _prune_tree(tree: Tree, level: int, order: Array) -> Tree:
    """Return `tree` pruned at `level`, with its leaves in `order` and without the data of any row."""
    fitted_metric = tree.fitted_metric
    if fitted_metric is not None and not tree.pruned_level:
        fitted_metric = redact_metric(fitted_metric, len(tree))
    # Any graph but a sequence reveals which rows are near each other.
    keeps_edges = tree.edges is None or np.array_equal(tree.edges, tree.leaf_rows[build_sequence_edges(len(tree))])
    return replace(
        tree,
        children=pruning.prune_children(tree.layout, tree.children, level, order),
        heights=np.append(np.zeros(level), tree.heights[level:]),
        rows=tree.rows.prepare_for_saving(names=False),
        weights=None,
        coverage=tree.coverage and tree.coverage._replace(weights=None),
        fitted_metric=fitted_metric,
        points=None,
        edges=tree.edges if keeps_edges else np.empty((0, 2), np.int64),
        pruned_level=level,
        classifier=None,
        spanning_tree=None,
    )
