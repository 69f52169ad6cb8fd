"""`TreeTop`: the nodes of a tree that the explorer holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klados.core.partition import Partition
from klados.errors import InputError
from klados.methods.hierarchy.cut import Cut
from klados.methods.hierarchy.node_cut import get_node_tree
from klados.methods.hierarchy.tree import Tree
from klados.runtime.arrays import Array

MAX_TIP_COUNT = 200
_MAX_DEPTH = 40  # each depth costs one pass over the table


@dataclass(frozen=True, eq=False)
class TreeTop:
    """The top of `tree`. Its nodes are indexed from the last merge down, and then along the tips from left to right.

    Attributes:
        node_tree: The hierarchy that `ids` refer to.
        ids: The id of each node.
        depths: The number of splits above each node, without those that join islands.
    """

    tree: Tree
    node_tree: Tree
    ids: Array
    depths: Array

    @classmethod
    def from_tree(cls, tree: Tree, min_split_size: int) -> TreeTop:
        """Return the top that has those of the last merges whose nodes have at least `min_split_size` rows."""
        node_tree, root, leaf_count = get_node_tree(tree), tree.root.id, len(tree)
        if tree.islands > MAX_TIP_COUNT:
            raise InputError(
                f"The graph has {tree.islands:,} islands, and the explorer shows up to {MAX_TIP_COUNT} clusters. "
                "Link the islands."
            )
        depth_by_id, splits = {root: 0}, []
        for rank, node in enumerate(range(root, max(root - MAX_TIP_COUNT + 1, leaf_count - 1), -1)):
            joins_islands, depth = rank < tree.islands - 1, depth_by_id.get(node, _MAX_DEPTH)
            if joins_islands or (depth < _MAX_DEPTH and node_tree.layout.size[node] >= min_split_size):
                splits.append(node)
                children = node_tree.children[node - leaf_count].tolist()
                depth_by_id |= dict.fromkeys(children, 0 if joins_islands else depth + 1)
        ids = [*splits, *sorted(depth_by_id.keys() - splits, key=node_tree.layout.start.item)]
        return cls(tree, node_tree, np.array(ids), np.array([depth_by_id[node] for node in ids]))

    @property
    def split_count(self) -> int:
        return len(self.ids) // 2

    @cached_property
    def children(self) -> list[list[int]]:
        """The indices of each split's left and right child."""
        index_by_id = {node: index for index, node in enumerate(self.ids.tolist())}
        child_ids = self.node_tree.children[self.ids[: self.split_count] - len(self.tree)]
        return [[index_by_id[node] for node in pair] for pair in child_ids.tolist()]

    @property
    def sizes(self) -> Array:
        """The number of rows in each node."""
        sizes: Array = self.node_tree.layout.size[self.ids]
        return sizes

    @property
    def heights(self) -> Array:
        """The height of each split."""
        heights: Array = self.node_tree.heights[self.ids[: self.split_count] - len(self.tree)]
        return heights

    @property
    def max_k(self) -> int:
        """The largest k whose cut is within the top."""
        return 1 + int(np.count_nonzero(self.ids[: self.split_count] == self.ids[0] - np.arange(self.split_count)))

    @cached_property
    def tip_cut(self) -> Cut:
        """The finest cut, whose labels are the rows' tips."""
        return self.cut_nodes(range(self.split_count, len(self.ids)))

    @cached_property
    def row_tips(self) -> Array:
        """The tip of each of the input's rows, from 0, or −1 for a row that is not in the tree."""
        return np.asarray(self.tip_cut.labels).ravel()

    def cut_nodes(self, nodes: Sequence[int]) -> Cut:
        """Return the cut whose clusters are the nodes with the indices `nodes`."""
        return self.tree.cut_nodes(self.ids[list(nodes)].tolist())

    def iterate_depth_cuts(self) -> Iterator[list[int]]:
        """Yield the nodes of the cut at each depth. Every node that can be a cluster is in at least one."""
        indices = np.arange(self.tree.islands - 1, len(self.ids))
        indices = indices[np.argsort(self.node_tree.layout.start[self.ids[indices]], kind="stable")]
        depths = self.depths[indices]
        for depth in range(depths.max() + 1):
            yield indices[(depths == depth) | ((depths < depth) & (indices >= self.split_count))].tolist()

    def sum_by_node(self, tip_values: Array) -> Array:
        """Return for each node the sum of `tip_values`, whose first axis is the tips."""
        sums = np.concatenate([np.zeros_like(tip_values[1:]), tip_values])
        for split in reversed(range(self.split_count)):
            sums[split] = sums[self.children[split]].sum(axis=0)
        return sums

    def list_level_nodes(self, k: int) -> list[int]:
        """Return the nodes of the cut into `k` clusters, from left to right. `k` is at most `max_k`."""
        nodes = {0, *(child for pair in self.children[: k - 1] for child in pair)} - set(range(k - 1))
        return sorted(nodes, key=lambda node: self.node_tree.layout.start[self.ids[node]])

    def find_cluster_nodes(self, result: Partition) -> list[int]:
        """Return the node of each cluster of `result`. Raise InputError unless each is a node of the top."""
        labels, layout = np.asarray(result.labels).ravel(), self.node_tree.layout
        if not np.array_equal(labels < 0, self.row_tips < 0):
            raise InputError("The clusters must hold exactly the rows of the explorer's tree. Give a cut of that tree.")
        labels = labels[self.tree.leaf_rows[layout.order]]
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        node_by_range = {key: node for node, key in enumerate(zip(layout.start[self.ids], self.sizes))}
        nodes = [node_by_range.get(key, -1) for key in zip(starts, np.diff(starts, append=len(labels)))]
        if len(nodes) != result.k or min(nodes) < self.tree.islands - 1:
            raise InputError(
                "Each cluster must be a branch in the top of the tree that the explorer holds. "
                f"Cut the tree at a k from {self.tree.islands} to {self.max_k}, with no other rule. "
                "Only row_names=True (--row-names) divides branches of under five rows."
            )
        return [nodes[index] for index in np.argsort(labels[starts])]
