"""`Node`: a view of one node of a tree."""

from collections.abc import Hashable
from typing import NamedTuple

lazy from klados.methods.hierarchy.tree import Tree


class Node(NamedTuple):
    """A row, at level 0, or the cluster that the merge at a level made."""

    tree: Tree
    id: int

    @property
    def level(self) -> int:
        return max(self.id - len(self.tree) + 1, 0)

    @property
    def height(self) -> float:
        if self.level:
            self.tree.require_level(self.level - 1)
        return float(self.tree.heights[self.level - 1]) if self.level else 0.0

    @property
    def size(self) -> int:
        return int(self.tree.layout.size[self.id])

    @property
    def children(self) -> tuple[Node, ...]:
        """The left and right child, or an empty tuple for a row."""
        if self.level:
            self.tree.require_level(self.level - 1)
        return tuple(Node(self.tree, int(child)) for child in self.tree.children[self.level - 1 : self.level].flat)

    def members(self) -> list[Hashable]:
        """Return the names, or else the indices, of its rows from left to right."""
        self.tree.require_cut_level(self.level)
        return self.tree.leaves.get_names_or_indices(
            self.tree.layout.order[self.tree.layout.start[self.id] :][: self.size]
        )

    def __repr__(self) -> str:
        if 0 < self.level <= self.tree.pruned_level:
            return f"Node(pruned, size={self.size})"
        return f"Node(level={self.level}, height={self.height:g}, size={self.size})"
