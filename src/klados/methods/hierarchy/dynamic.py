"""The hybrid dynamic cut (Langfelder, Zhang and Horvath, 2008): clusters at different heights of a tree.

Going up the tree, a *basic* branch has no clusters inside it. Its *core* is its earliest rows, its *scatter* is their
mean dissimilarity, and its *gap* is the height at which it ends minus its scatter. When two branches merge, one with
too few rows, too large a scatter or too small a gap is absorbed by the other. If both pass, they close as clusters
under a *composite* branch. Rows that then join a composite branch are unlabeled, and at the end each goes to the
nearest cluster under that branch, if it is near enough.

The labels are those of R's dynamicTreeCut. Only cores and unlabeled rows are measured, so no matrix is needed.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from klados.distance.spaces.base import Space
from klados.methods.hierarchy.joining import compute_mean_dissimilarities
from klados.methods.hierarchy.structure import count_merges_up_to
from klados.runtime.arrays import Array

MAX_SCATTERS = 0.64, 0.73, 0.82, 0.91, 0.95  # by `deep_split`, as fractions of the height range
# The height range starts at this quantile of the heights, and covers this fraction of the rest.
_FLOOR_QUANTILE, _TOP_FRACTION = 0.05, 0.99
_MIN_GAP_FRACTION = 0.75  # of the height range above the maximum scatter


@dataclass(eq=False, slots=True)
class _Branch:
    """A basic branch lists its rows in merge order. A composite one lists its unlabeled rows, and has children."""

    node: int
    rows: list[int]
    size: int
    children: tuple[_Branch, ...] = ()
    end_height: float | None = None  # the height at which it closed or was absorbed
    is_absorbed: bool = False
    absorbed: list[_Branch] = field(default_factory=list)  # the basic branches whose rows it took


class _ClusterCriteria:
    """The thresholds that a basic branch must meet to be a cluster."""

    def __init__(self, heights: Array, space: Space, min_size: int, deep_split: int) -> None:
        self.space, self.min_size = space, min_size
        self.min_height = float(np.sort(heights)[max(round(_FLOOR_QUANTILE * len(heights)), 1) - 1])
        self.max_height = self.min_height + _TOP_FRACTION * (float(heights.max()) - self.min_height)
        self.max_scatter = self.min_height + MAX_SCATTERS[deep_split] * (self.max_height - self.min_height)
        self.min_gap = _MIN_GAP_FRACTION * (1 - MAX_SCATTERS[deep_split]) * (self.max_height - self.min_height)
        self._scatters: dict[tuple[int, int], float] = {}

    def compute_scatter(self, branch: _Branch) -> float:
        base_size = self.min_size / 2 + 1
        core_size = int(base_size + math.sqrt(branch.size - base_size)) if branch.size > base_size else branch.size
        if (branch.node, core_size) not in self._scatters:
            core = self.space.take(np.array(branch.rows[:core_size]))
            self._scatters[branch.node, core_size] = _compute_mean_distances(core).mean()
        return self._scatters[branch.node, core_size]

    def is_distinct(self, branch: _Branch, height: float) -> bool:
        """Return True if `branch` has at most `max_scatter`, and a gap of at least `min_gap` below `height`."""
        return (
            self.compute_scatter(branch) <= self.max_scatter and height - self.compute_scatter(branch) >= self.min_gap
        )

    def is_absorbable(self, branch: _Branch, height: float) -> bool:
        is_too_small_or_low = branch.size < self.min_size or height < self.min_height
        return not branch.children and (is_too_small_or_low or not self.is_distinct(branch, height))

    def is_cluster(self, branch: _Branch) -> bool:
        if branch.size < self.min_size:
            return False
        gap = (self.max_height if branch.end_height is None else branch.end_height) - self.compute_scatter(branch)
        return self.compute_scatter(branch) < self.max_scatter and gap > self.min_gap


def _compute_mean_distances(space: Space) -> Array:
    """Return each point's mean dissimilarity to the other points."""

    def sum_block(rows: slice, block: Array) -> Array:
        np.fill_diagonal(block[:, rows], 0)
        return np.asarray(block.sum(axis=1))

    totals: Array = np.concatenate(space.map_blocks("Measuring the branches", space, sum_block))
    return totals / max(len(space) - 1, 1)


def compute_dynamic_labels(
    children: Array, heights: Array, space: Space, min_size: int, deep_split: int, assigns_unlabeled: bool
) -> Array:
    """Return each row's cluster, numbered by descending size, or −1 for a row in none."""
    labels = np.full(len(space), -1)
    if not len(heights):
        return labels
    criteria = _ClusterCriteria(heights, space, min_size, deep_split)
    branches = _grow_branches(children, heights, criteria)
    clusters = [
        branch for branch in branches if not branch.children and not branch.is_absorbed and criteria.is_cluster(branch)
    ]
    for label, cluster in enumerate(clusters):
        labels[cluster.rows] = label
    if assigns_unlabeled and clusters:
        labels = _assign_unlabeled_rows(labels, branches, criteria)
    by_size = np.argsort(-np.bincount(labels + 1)[1:], kind="stable")
    sorted_labels: Array = np.append(np.argsort(by_size), -1)[labels]
    return sorted_labels


def _grow_branches(children: Array, heights: Array, criteria: _ClusterCriteria) -> list[_Branch]:
    """Replay the merges up to `max_height`, and return every branch in order of creation."""
    leaf_count, branches = len(heights) + 1, []
    branch_by_node: dict[int, _Branch] = {}
    pairs = np.sort(children[: count_merges_up_to(heights, criteria.max_height)]).tolist()
    for node, ((first, second), height) in enumerate(zip(pairs, heights.tolist()), leaf_count):
        if second < leaf_count:
            branch = _Branch(node, [first, second], 2)
            branches.append(branch)
        elif first < leaf_count:
            branch = branch_by_node.pop(second)
            branch.rows.append(first)
            branch.size += 1
        else:
            smaller, larger = branch_by_node.pop(first), branch_by_node.pop(second)
            if larger.size < smaller.size:
                smaller, larger = larger, smaller
            if criteria.is_absorbable(smaller, height):
                branch = _absorb_branch(larger, smaller, height)
            elif criteria.is_absorbable(larger, height):
                branch = _absorb_branch(smaller, larger, height)
            else:
                smaller.end_height = larger.end_height = height
                branch = _Branch(node, [], smaller.size + larger.size, (smaller, larger))
                branches.append(branch)
        branch_by_node[node] = branch
    return branches


def _absorb_branch(branch: _Branch, failed: _Branch, height: float) -> _Branch:
    failed.is_absorbed, failed.end_height = True, height
    branch.rows += failed.rows
    branch.size += failed.size
    branch.absorbed.append(failed)
    return branch


def _assign_unlabeled_rows(initial_labels: Array, branches: list[_Branch], criteria: _ClusterCriteria) -> Array:
    labels, clusters_by_branch = initial_labels.copy(), dict[_Branch, list[int]]()

    @cache
    def compute_diameter(cluster: int) -> float:
        return float(_compute_mean_distances(criteria.space.take(np.flatnonzero(initial_labels == cluster))).max())

    for branch in branches:
        if branch.is_absorbed:
            continue
        candidates = (
            [initial_labels[branch.rows[0]]]
            if not branch.children
            else clusters_by_branch[branch.children[0]] + clusters_by_branch[branch.children[1]]
        )
        clusters_by_branch[branch] = [cluster for cluster in candidates if cluster >= 0]
        if not (branch.children and branch.rows and clusters_by_branch[branch]):
            continue
        clusters = np.sort(clusters_by_branch[branch])
        means = compute_mean_dissimilarities(criteria.space, None, initial_labels, np.array(branch.rows), clusters)
        for group in _group_unlabeled_rows(branch, criteria):
            to_clusters = means[group].mean(axis=0)
            nearest, distance = clusters[to_clusters.argmin()], to_clusters.min()
            if distance < criteria.max_height or distance < compute_diameter(nearest):
                labels[np.take(branch.rows, group)] = nearest
    return labels


def _group_unlabeled_rows(composite: _Branch, criteria: _ClusterCriteria) -> list[list[int]]:
    """Group the indices into `composite.rows`. A branch that failed only on its size is assigned as a whole."""
    failed = list(composite.absorbed)
    for branch in failed:
        failed += branch.absorbed
    group_by_row = {row: -1 - row for row in composite.rows}
    for branch in sorted(failed, key=lambda branch: branch.node):  # a later branch takes its rows from an earlier one
        if criteria.is_distinct(branch, branch.end_height or 0.0):
            group_by_row.update(dict.fromkeys(branch.rows, branch.node))
    groups = defaultdict(list)
    for index, row in enumerate(composite.rows):
        groups[group_by_row[row]].append(index)
    return list(groups.values())
