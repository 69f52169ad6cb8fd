"""A matrix-free store for the generic algorithm, for Ward and the other centre-based linkages.

Under these linkages a cluster is fully described by its centroid, weight and height (Anderberg, 1973). So each cluster
is a point in a k-d tree, and a tree search finds its nearest neighbour. A merge moves the heavier child's point to the
union's centre, and sets the lighter child's point to NaN.

Merges leave the bounding boxes loose and the leaves half empty. So the work is split into stages: each rebuilds the
tree, and merges until half its clusters remain. Under a reducible linkage such as Ward, a stage starts with rounds of
`reciprocal` nearest neighbours, so the merges are sorted at the end. The last stage is small, and merges one pair at a
time.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.hierarchy.linkage import kdtree
from klados.methods.hierarchy.linkage.batch_search import search_tree_in_batch
from klados.methods.hierarchy.linkage.clusters import INACTIVE, Clusters
from klados.methods.hierarchy.linkage.generic import merge_closest
from klados.methods.hierarchy.linkage.kdtree import (
    HEIGHT_FROM_END,
    WEIGHT_FROM_END,
    KdTree,
    expand_boxes,
    fit_boxes,
    get_value,
    set_value,
)
from klados.methods.hierarchy.linkage.kdtree_search import choose_chunk_size, estimate_search_operations, search_tree
from klados.methods.hierarchy.linkage.linkages import Recurrence, compute_fraction
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.linkage.store import Workload
from klados.runtime.arrays import Array

_MAX_LAST_STAGE_SIZE = 400  # a stage with at most this many clusters merges them all
_MIN_BATCH_COLUMNS = 10  # searches are batched from this column count
_SEARCHES_PER_MERGE = 3  # one from the union, and about two from clusters whose neighbour was merged


class CenterStore(NamedTuple):
    tree: KdTree  # of the clusters' centres, by slot

    def find_nearest(self, recurrence: Recurrence, clusters: Clusters, slot: int, scratch: Array) -> tuple[float, int]:
        return search_tree(self.tree, recurrence, slot, np.inf, scratch)

    def merge_slots(self, recurrence: Recurrence, clusters: Clusters, a: int, b: int, height: float) -> bool:
        tree = self.tree
        column_count = tree.leaves.shape[1]
        fraction_b = compute_fraction(recurrence, clusters.weight[a], clusters.weight[b])
        for column in range(column_count - WEIGHT_FROM_END):
            x = get_value(tree, a, column)
            set_value(tree, a, column, x + fraction_b * (get_value(tree, b, column) - x))
        set_value(tree, a, column_count - WEIGHT_FROM_END, clusters.weight[a] + clusters.weight[b])
        set_value(tree, a, column_count - HEIGHT_FROM_END, height)
        for column in range(column_count):
            set_value(tree, b, column, np.nan)
        expand_boxes(tree, a)
        return True

    def refit_bounds(self) -> None:
        fit_boxes(self.tree, 0, self.tree.leaves.shape[1])


class WideCenterStore(CenterStore):
    """The store for high-dimensional centres, where batched searches are faster."""

    def search_batch(self, recurrence: Recurrence, slots: Array, min_criteria: Array, neighbor: Array) -> bool:
        search_tree_in_batch(self.tree, recurrence, slots, min_criteria, neighbor)
        return True


def merge_centers(centers: Array, recurrence: Recurrence, weights: Array, reducible: bool) -> Merges:
    """Return all merges of the weighted `centers`, in order. The heights are criteria."""
    representatives = np.arange(len(weights))  # one input point of each cluster
    heights = np.zeros(len(weights))
    stages = []
    while (size := len(representatives)) > 1:
        order = kdtree.compute_point_order(centers)
        representatives = representatives[order]
        clusters = Clusters.from_weights(weights[order], heights[order])
        tree = kdtree.build_tree(centers, order, clusters.weight, clusters.height)
        store = WideCenterStore(tree) if centers.shape[1] >= _MIN_BATCH_COLUMNS else CenterStore(tree)
        is_last_stage = size <= _MAX_LAST_STAGE_SIZE
        merge_count = size - 1 if is_last_stage else size // 2
        workload = _estimate_workload(*centers.shape)
        use_rounds = reducible and not is_last_stage
        merges = merge_closest(store, recurrence, clusters, merge_count, workload, use_rounds)
        stages.append(merges.map_indices(representatives))

        active_slots = np.flatnonzero(clusters.creation_step < INACTIVE)
        centers = kdtree.get_coordinates(tree, active_slots)
        representatives = representatives[active_slots]
        weights, heights = clusters.weight[active_slots], clusters.height[active_slots]
    had_rounds = reducible and len(stages) > 1
    return Merges.from_batches(stages).sort_by_height() if had_rounds else Merges.from_batches(stages)


def _estimate_workload(size: int, column_count: int) -> Workload:
    operation_count = estimate_search_operations(size, column_count)
    chunk_size = choose_chunk_size(size, column_count)
    return Workload(column_count, operation_count, _SEARCHES_PER_MERGE * operation_count, chunk_size)
