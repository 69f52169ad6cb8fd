"""The condensed tree, and HDBSCAN's selection of clusters from it (Campello, Moulavi and Sander, 2013).

From the root down, a merge *splits* a branch if both its sides have `min_size` rows. Otherwise the rows of a smaller
side *exit* the branch at that height. With λ = 1 / height, a branch's *stability* is the sum over its rows of λ at
their exit or at its split, less λ at its birth.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.hierarchy.linkage.core_distances import compute_weight_threshold
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.runtime.arrays import Array, as_readonly
from klados.runtime.jit import kernel, lean_kernel

ROOT_BRANCH = 0
NOISE = -1


class CondensedTree(NamedTuple):
    """The branches of a tree. After the root, they come in pairs of siblings, each after its parent."""

    parent: Array  # by branch; the root is its own parent
    birth_height: Array  # by branch
    size: Array  # by branch, at its birth
    row_branch: Array  # by row: the last branch that holds it
    exit_height: Array  # by row
    frequencies: Array  # by row

    @classmethod
    def from_merges(cls, children: Array, tree: SpanningTree, frequencies: Array, min_size: int) -> CondensedTree:
        """Condense the hierarchy `children`, whose merges are the edges of `tree`."""
        row_count, heights = len(frequencies), np.append(tree.core_distances, tree.compute_reachability())
        size = np.append(frequencies, np.zeros(row_count - 1))
        branch, exit_height = np.zeros(len(size), np.int64), heights.copy()
        is_split = tree.lengths > 0  # duplicates are never separated
        _condense_tree(as_readonly(children), compute_weight_threshold(min_size), size, is_split, branch, exit_height)
        splits = np.flatnonzero(is_split)[::-1]
        return cls(
            parent=np.append(ROOT_BRANCH, branch[row_count + splits].repeat(2)),
            birth_height=np.append(heights[-1], heights[row_count + splits].repeat(2)),
            size=np.append(size[-1], size[children[splits]]),
            row_branch=branch[:row_count],
            exit_height=exit_height[:row_count],
            frequencies=frequencies,
        )

    def compute_stabilities(self) -> Array:
        """Return each branch's stability, in units of λ at the root. A row with core distance 0 makes it infinite."""
        rows = np.flatnonzero(self.frequencies)
        branches = np.append(self.row_branch[rows], self.parent[1:])
        heights = np.append(self.exit_height[rows], self.birth_height[1:])
        sizes = np.append(self.frequencies[rows], self.size[1:])
        unit = self.birth_height[ROOT_BRANCH]
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            lifetimes = unit / heights - unit / self.birth_height[branches]
            return np.bincount(branches, sizes * lifetimes, len(self.parent))

    def select_clusters(self) -> Array:
        """Return each branch's cluster or `NOISE`. The clusters have the greatest total stability, largest first."""
        selected = np.full(len(self.parent), NOISE)
        _select_branches(self.parent, self.compute_stabilities(), selected)
        branches = np.unique(selected[selected != NOISE])
        clusters = np.full(len(selected) + 1, NOISE)
        clusters[branches[np.argsort(-self.size[branches], kind="stable")]] = np.arange(len(branches))
        return np.take(clusters, selected)


@kernel
def _condense_tree(
    children: Array, min_size: float, size: Array, is_split: Array, branch: Array, exit_height: Array
) -> None:
    """Fill `size` and `branch` by node, and clear `is_split` for other merges. `exit_height` starts as the height."""
    row_count = len(children) + 1
    for merge in range(len(children)):
        size[row_count + merge] = size[children[merge, 0]] + size[children[merge, 1]]
    branch_count = 1
    for merge in range(len(children) - 1, -1, -1):
        node = row_count + merge
        is_split[merge] &= min(size[children[merge, 0]], size[children[merge, 1]]) >= min_size
        for side in range(2):
            child = children[merge, side]
            branch[child] = branch_count + side if is_split[merge] else branch[node]
            if size[child] < min_size:
                exit_height[child] = exit_height[node]
        branch_count += 2 * is_split[merge]


@lean_kernel
def _select_branches(parent: Array, stability: Array, selected: Array) -> None:
    """Set `selected` to each branch's selected ancestor, or to itself. A parent wins a tie with its descendants."""
    for branch in range(len(parent)):
        selected[branch] = branch
    for left in range(len(parent) - 2, ROOT_BRANCH, -2):
        if stability[left] + stability[left + 1] > stability[parent[left]]:
            stability[parent[left]] = stability[left] + stability[left + 1]
            selected[parent[left]] = NOISE
    selected[ROOT_BRANCH] = NOISE
    for branch in range(len(parent)):
        if selected[parent[branch]] != NOISE:
            selected[branch] = selected[parent[branch]]
