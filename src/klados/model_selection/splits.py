"""The top merges of a tree, in reverse order: split 0 undoes the last merge, and split j leaves j + 2 clusters."""

from typing import NamedTuple

import numpy as np

from klados.data.embedding import Embedding, normalize_weights, scale_to_unit, sum_by_label
from klados.model_selection.outliers import is_above_outlier_size
from klados.runtime.arrays import Array, find_first_true

_EXTRA_SPLIT_COUNT = 100  # splits below the lowest cut that are searched for the next group split


class TreeSplits(NamedTuple):
    """The highest splits of a tree. The subtrees below them are its *tips*, numbered from 0.

    Attributes:
        children: The two nodes that each split creates. Tips are numbered first, then internal nodes from the bottom
            up.
        heights: The height of each split, at unit scale.
        smaller_sizes: The weighted row count of the smaller child of each split.
        is_group_split: Whether a split separates two groups, rather than outliers or duplicate rows.
        row_tips: The tip that contains each row of the tree.
    """

    children: Array
    heights: Array
    smaller_sizes: Array
    is_group_split: Array
    row_tips: Array

    def compute_labels(self, k: int, rows: Array) -> Array:
        """Return the cluster labels of `rows` when the tree is cut into `k` clusters."""
        labels = np.zeros(2 * len(self.children) + 1, np.intp)
        for split, (first, second) in enumerate(self.children.tolist()):
            labels[first] = labels[-1 - split]
            labels[second] = split + 1 if split + 2 <= k else labels[first]
        row_labels: Array = labels[self.row_tips[rows]]
        return row_labels


def find_top_splits(
    children: Array, heights: Array, weights: Array, max_k: int, observation_count: int | None = None
) -> TreeSplits:
    """Return the splits down to `max_k` clusters and `_EXTRA_SPLIT_COUNT` more, from merges in SciPy's format.

    Sizes sum to `observation_count`, which by default is the number of rows of positive weight.
    """
    row_count = len(weights)
    duplicate_count = find_first_true(heights > 0)  # these merges are skipped, so that copies equal weights
    split_count = min(row_count - 1 - duplicate_count, max_k + _EXTRA_SPLIT_COUNT)
    lower_merge_count = row_count - 1 - split_count
    children = np.asarray(children, np.intp).reshape(-1, 2)
    nodes, split_children = np.unique(children[lower_merge_count:][::-1], return_inverse=True)
    split_children = split_children.reshape(-1, 2)
    row_tips = np.searchsorted(nodes, _find_roots(children[:lower_merge_count], row_count))
    tip_sizes = np.bincount(row_tips, normalize_weights(weights), split_count + 1)
    tip_sizes *= 1 if observation_count is None else observation_count / tip_sizes.sum()
    smaller_sizes = _sum_by_child(split_children, tip_sizes).min(axis=1)
    top_heights = scale_to_unit(heights[lower_merge_count:][::-1])
    is_group_split = is_above_outlier_size(smaller_sizes, tip_sizes.sum(), np.arange(split_count) + 2) & (
        top_heights > 0
    )
    return TreeSplits(split_children, top_heights, smaller_sizes, is_group_split, row_tips)


def compute_split_gains(splits: TreeSplits, embedding: Embedding, embedded_rows: Array) -> Array:
    """Return the reduction in the within-cluster sum of squares from each split."""
    tip_weights, tip_sums = sum_by_label(embedding, splits.row_tips[embedded_rows], len(splits.children) + 1)
    weights = _sum_by_child(splits.children, tip_weights)
    weights = np.maximum(weights, np.finfo(float).tiny)  # a child may contain no sampled row
    centers = _sum_by_child(splits.children, tip_sums) / weights[:, :, None]
    squared_distances = np.square(centers[:, 0] - centers[:, 1]).sum(axis=1)
    gains: Array = weights.prod(axis=1) / weights.sum(axis=1) * squared_distances
    return gains


def compute_height_ratios(splits: TreeSplits) -> Array:
    """Return the height of each split divided by that of the next group split."""
    return compute_drop_ratios(splits.heights, splits.is_group_split)


def compute_drop_ratios(values: Array, is_group_split: Array) -> Array:
    """Return each of `values` divided by the maximum over later group splits, or by the mean of all later values.

    The larger divisor is used, so the mean applies where only outlier splits remain. The ratio is infinite if all later
    values are 0.
    """
    later = np.append(values[1:], 0)[::-1]
    later_is_group_split = np.append(is_group_split[1:], False)[::-1]
    later_max = np.maximum.accumulate(later * later_is_group_split)
    later_mean = np.cumsum(later) / np.maximum(np.arange(len(later)), 1)
    divisors = np.maximum(later_max, later_mean)[::-1]
    with np.errstate(over="ignore"):
        ratios: Array = np.divide(values, divisors, out=np.where(values > 0, np.inf, 0), where=divisors > 0)
    return ratios


def _find_roots(children: Array, row_count: int) -> Array:
    """Return the root above each row after the merges in `children`, by pointer jumping."""
    ancestors = np.arange(row_count + len(children))
    ancestors[children] = row_count + np.arange(len(children))[:, None]
    while not np.array_equal(next_ancestors := ancestors[ancestors], ancestors):
        ancestors = next_ancestors
    return ancestors[:row_count]


def _sum_by_child(split_children: Array, tip_values: Array) -> Array:
    """Return the sum of `tip_values` under each child of each split."""
    sums = np.concatenate([tip_values, np.zeros_like(tip_values[1:])])
    for node, (first, second) in enumerate(split_children[::-1].tolist(), len(tip_values)):
        sums[node] = sums[first] + sums[second]
    child_sums: Array = sums[split_children]
    return child_sums
