"""Suggest a number of clusters for a density or Genie tree, and test whether the clusters of a cut are separated.

Both use a *contrast*: the log ratio of the reachability at which a cluster joins another to the median reachability
within it. That holds for any shape. Distances vary less in more dimensions, so the contrast is then scaled up.
A split's *gain* is the excess of its contrast over a minimum, and the suggested k has the greatest total gain.
"""

import numpy as np

from klados.methods.hierarchy.density.lumbermark import find_split_edges
from klados.methods.hierarchy.density.reordering import get_frequencies, move_edges_to_top
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree

# Tuned on every other set of Gagolewski's suite: see benchmarks/density_quality.py.
_MIN_CONTRAST = 0.4
_MIN_LENGTH_CONTRAST = 1.0  # plain lengths vary more than reachabilities
_SPLIT_SIZE_MARGIN, _CLUSTER_SIZE_MARGIN = 1.0, 1.5  # divided by the square root of a size, and added to the minimum
STRONG_GAIN = 0.3  # the cap on a gain, so that one strong split does not justify many weak ones before it
_MIN_MEAN_SIZE = 5
_MAX_POINT_MASSES = 7  # up to this many distinct rows, each may be a cluster
_PLANAR_VARIATION, _MIN_VARIATION = 0.18, 0.02  # the mean absolute log ratio of the core distances at an edge's ends


def compute_density_gains(tree: Tree, max_k: int) -> Array:
    """Return the gain of each split of a density tree, up to `max_k` clusters."""
    spanning_tree = tree.spanning_tree
    assert spanning_tree is not None
    split_count = _count_splits(tree, spanning_tree.lengths, max_k)
    nested = move_edges_to_top(tree, find_split_edges(spanning_tree, get_frequencies(tree), split_count))
    assert nested.spanning_tree is not None
    heights = np.where(nested.spanning_tree.lengths > 0, nested.heights, 0)
    return _compute_gains(nested, heights, split_count, _compute_contrast_scale(spanning_tree), _MIN_CONTRAST)


def compute_genie_gains(tree: Tree, max_k: int) -> Array:
    """Return the gain of each split of a Genie tree, up to `max_k` clusters."""
    min_contrast = _MIN_LENGTH_CONTRAST if tree.options.get("min_samples", 1) == 1 else _MIN_CONTRAST
    return _compute_gains(tree, tree.heights, _count_splits(tree, tree.heights, max_k), 1.0, min_contrast)


def rank_cluster_counts(gains: Array) -> list[int]:
    """Return each k from 2 on, by descending total gain of the splits that give it, or only 1 if there is no split."""
    counts: list[int] = (2 + np.argsort(-np.cumsum(np.minimum(gains, STRONG_GAIN)), kind="stable")).tolist()
    return counts or [1]


def _count_splits(tree: Tree, lengths: Array, max_k: int) -> int:
    max_k_for_size = max(int(get_frequencies(tree).sum() / _MIN_MEAN_SIZE), 2)
    return min(max_k - 1, max_k_for_size - 1, int(np.count_nonzero(lengths)))


def _compute_gains(tree: Tree, heights: Array, split_count: int, scale: float, min_contrast: float) -> Array:
    """Return by how much the mean contrast of each top merge's two sides exceeds the minimum, from the root down."""
    layout, frequencies, point_count = tree.layout, get_frequencies(tree), 1 + int(np.count_nonzero(heights))
    left_heights = np.zeros(len(tree))  # by position: where each leaf joins its left neighbour
    left_heights[layout.split] = heights
    gains = []
    for height, children in zip(heights[::-1][:split_count], tree.children[::-1]):
        sides = [slice(layout.start[node], layout.start[node] + layout.size[node]) for node in children]
        contrasts = [_compute_contrast(height, left_heights[side][1:], point_count) for side in sides]
        size = max(min(frequencies[layout.order[side]].sum() for side in sides), 1)
        gains.append(scale * sum(contrasts) / 2 - min_contrast - _SPLIT_SIZE_MARGIN / np.sqrt(size))
    return np.array(gains)


def has_contrasting_clusters(tree: Tree, labels: Array) -> bool:
    """Return True if each cluster in `labels` has a significant contrast."""
    spanning_tree = tree.spanning_tree
    assert spanning_tree is not None
    sizes, scale = np.bincount(labels + 1, get_frequencies(tree))[1:], _compute_contrast_scale(spanning_tree)
    heights = np.where(spanning_tree.lengths > 0, tree.heights, 0)
    first, second = labels[spanning_tree.pairs.T]
    point_count = 1 + int(np.count_nonzero(heights))
    for cluster, size in enumerate(sizes):
        has_first, has_second = first == cluster, second == cluster
        contrast = _compute_contrast(
            heights[has_first != has_second].min(), heights[has_first & has_second], point_count
        )
        if size < _MIN_MEAN_SIZE or scale * contrast < _MIN_CONTRAST + _CLUSTER_SIZE_MARGIN / np.sqrt(size):
            return False
    return True


def _compute_contrast(height: float, inner_heights: Array, point_count: int) -> float:
    """Return the contrast of a cluster that ends at `height`. Duplicates have a height of 0, and are ignored."""
    if not height:
        return 0.0
    if not inner_heights.any():
        return np.inf if len(inner_heights) and point_count <= _MAX_POINT_MASSES else 0.0
    return float(np.log(height) - np.log(np.median(inner_heights[inner_heights > 0])))


def _compute_contrast_scale(tree: SpanningTree) -> float:
    """Return the factor that converts a contrast to its equivalent in a plane, which is at least 1."""
    ends = tree.core_distances[tree.pairs[tree.lengths > 0]]
    log_ratios = np.diff(np.log(ends[ends.all(axis=1)]))
    if not log_ratios.any():
        return 1.0
    return float(_PLANAR_VARIATION / np.clip(abs(log_ratios).mean(), _MIN_VARIATION, _PLANAR_VARIATION))
