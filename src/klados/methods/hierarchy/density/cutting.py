"""The two cuts of a density tree: into k clusters of all rows, and into HDBSCAN's clusters and noise."""

from collections.abc import Mapping

import numpy as np

from klados.core.disclosure import require_saved
from klados.errors import InputError, validate_integer
from klados.methods.hierarchy.density.condensed import CondensedTree
from klados.methods.hierarchy.density.lumbermark import find_split_edges
from klados.methods.hierarchy.density.reordering import get_frequencies, move_edges_to_top
from klados.methods.hierarchy.min_size import create_infeasible_error
from klados.methods.hierarchy.structure import compute_level_labels
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree

DEFAULT_MIN_SIZE = 20


def has_noise_rule(rule: Mapping[str, object] | None) -> bool:
    """Return True if `rule` is that of a cut from `Tree.cut_density`."""
    return rule is not None and "noise" in rule


def compute_split_labels(
    tree: Tree, k: int, min_size: int | None = None, is_k_required: bool = True, sizes: Array | None = None
) -> Array:
    """Return each leaf's cluster among `k`, or among fewer if `min_size` prevents `k` and it is not required.

    `sizes` replaces the frequencies of the leaves.
    """
    assert tree.spanning_tree is not None
    frequencies = get_frequencies(tree) if sizes is None else sizes
    if min_size is not None and min_size > frequencies.sum().round():
        raise InputError(f"min_size={min_size} exceeds the tree's {frequencies.sum():,.0f} rows. Lower min_size.")
    edges = find_split_edges(tree.spanning_tree, frequencies, k - 1, min_size)
    if is_k_required and len(edges) < k - 1:
        raise create_infeasible_error(k, len(edges) + 1, f"of {min_size:,} rows or more")
    return compute_level_labels(move_edges_to_top(tree, edges).layout, len(tree) - 1 - len(edges))


def condense_tree(tree: Tree, min_size: int) -> CondensedTree:
    """Return the condensed tree. Raise InputError unless `tree` is a whole density tree."""
    min_size = validate_integer("min_size", min_size, 2)
    if tree.linkage != "density":
        raise InputError(
            f"cut_density and plot_condensed require linkage='density', got linkage={tree.linkage!r}. "
            "Build the tree with that linkage."
        )
    spanning_tree = require_saved(tree.spanning_tree, "the spanning tree of the rows")
    return CondensedTree.from_merges(tree.children, spanning_tree, get_frequencies(tree), min_size)


def compute_density_labels(tree: Tree, min_size: int) -> Array:
    """Return each leaf's cluster under HDBSCAN, or −1 for noise."""
    condensed = condense_tree(tree, min_size)
    return np.take(condensed.select_clusters(), condensed.row_branch)
