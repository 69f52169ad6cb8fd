"""The cut at chosen nodes, whose clusters are branches of any heights."""

from collections.abc import Iterable

import numpy as np

from klados.errors import InputError, format_count, validate_integer
from klados.methods.hierarchy import structure
from klados.methods.hierarchy.cut import Cut
from klados.methods.hierarchy.density.reordering import move_splits_to_top
from klados.methods.hierarchy.node import Node
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree

_DENSITY_CLUSTER_COUNT = 200  # the node ids of a density tree depend on it, so users' scripts do too


def get_node_tree(tree: Tree) -> Tree:
    """Return the hierarchy that node ids refer to: `tree`, or for a density tree the one that `cut(k=...)` follows."""
    tree.require_level(0)
    return move_splits_to_top(tree, _DENSITY_CLUSTER_COUNT)


def cut_at_nodes(tree: Tree, nodes: Iterable[Node | int]) -> Cut:
    """Return the cut whose cluster i is the branch of `nodes[i]`. It is a plain cut if they are a level's, in order."""
    node_tree, ids = get_node_tree(tree), _resolve_node_ids(tree, nodes)
    layout, level = node_tree.layout, len(tree) - len(ids)
    order = np.argsort(layout.start[ids], kind="stable")
    _validate_partition(node_tree, ids[order])
    labels = np.repeat(order, layout.size[ids[order]])[layout.start[: len(tree)]]
    if np.array_equal(ids, structure.find_cluster_roots(node_tree.children, layout, level)):
        return Cut.from_labels(tree, labels, rule=None if tree.spanning_tree is None else {})
    return Cut.from_labels(tree, labels, rule={"nodes": ids.tolist()})


def _resolve_node_ids(tree: Tree, nodes: Iterable[Node | int]) -> Array:
    if isinstance(nodes, Node | str) or not isinstance(nodes, Iterable):
        raise InputError(f"nodes must be a list of nodes or of their ids, not {nodes!r}.")
    ids = []
    for node in nodes:
        if isinstance(node, Node) and tree.spanning_tree is not None:
            raise InputError(
                "A density tree is not cut at its own merges. Give the node ids that its explorer exports."
            )
        ids.append(validate_integer("A node id", node.id if isinstance(node, Node) else node, 0, tree.root.id))
    return np.array(ids, np.int64)


def _validate_partition(tree: Tree, ids: Array) -> None:
    """Raise InputError unless the nodes `ids`, in leaf order, hold each leaf once and join no islands."""
    starts, sizes = tree.layout.start[ids], tree.layout.size[ids]
    if len(overlaps := np.flatnonzero(starts[1:] < (starts + sizes)[:-1])):
        first, second = ids[overlaps[0] :][:2]
        raise InputError(f"The nodes {first} and {second} share rows. Leave one of them out.")
    if omitted_count := len(tree) - int(sizes.sum()):
        raise InputError(
            f"The nodes omit {format_count(omitted_count, 'row')} of the tree's {len(tree):,}. "
            "Add the other branches, and check that the tree has the data and options that the nodes were chosen for."
        )
    if ids.max() > tree.root.id - tree.islands + 1:
        raise InputError(f"The node {ids.max()} joins islands of the graph. Give its children instead.")
