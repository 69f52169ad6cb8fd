"""The rules that cut a tree: at one level, with a minimum cluster size, or dynamically."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from klados.core.dissimilarity import Dissimilarity
from klados.data.weights import Weights
from klados.errors import InputError, TooFewRowsError, format_count, is_real, validate_integer
from klados.methods.hierarchy import dynamic, structure
from klados.methods.hierarchy.cut import Cut, CutRule
from klados.methods.hierarchy.density.cutting import compute_split_labels
from klados.methods.hierarchy.min_size import (
    SizeConstraint,
    assign_unlabeled_rows,
    compute_max_k,
    compute_min_size_labels,
    create_infeasible_error,
    format_size,
)
from klados.methods.hierarchy.regions.islands import link_islands, link_small_islands, validate_island_sizes
from klados.methods.hierarchy.regions.search import find_regions
from klados.methods.hierarchy.size_weights import resolve_size_weights
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree


class CutTarget(NamedTuple):
    """Where to cut a tree. At most one field is set. With none, the cut is at the suggested k."""

    k: int | None
    height: float | None
    level: int | None

    @property
    def is_by_k(self) -> bool:
        return self.height is None and self.level is None

    def validate_k(self) -> int | None:
        return None if self.k is None else validate_integer("k", self.k)

    def resolve_level(self, tree: Tree) -> int:
        """Return the number of merges to make."""
        k, height, level = self
        if sum(value is not None for value in self) > 1:
            raise InputError(f"Give only one of k, height and level, not {k=}, {height=} and {level=}.")
        if height is not None:
            return _find_level_at_height(tree, height)
        if level is not None:
            return validate_integer("level", level, 0, len(tree) - 1)
        k = self.validate_k() or tree.suggest_k()
        if k > len(tree):
            raise TooFewRowsError(k, len(tree), "row")
        _validate_k_for_islands(tree, k)
        return len(tree) - k


def _find_level_at_height(tree: Tree, height: float) -> int:
    if not is_real(height) or height != height:
        raise InputError(f"height must be a number, not {height!r}.")
    merge_count = structure.count_merges_up_to(tree.heights, height)
    if tree.pruned_level:  # a pruned merge may be higher than `height`, unless a kept merge is not
        tree.require_level(merge_count - 1)
    return min(merge_count, len(tree) - tree.islands)


def _validate_k_for_islands(tree: Tree, k: int) -> None:
    if k < tree.islands:
        raise InputError(
            f"The graph has {tree.islands:,} islands, so it has no {format_count(k, 'connected cluster')}. "
            f"Ask for at least {tree.islands:,}, or link the islands."
        )


def cut_at_level(tree: Tree, target: CutTarget, min_size: float, dissimilarity: Dissimilarity | None) -> Cut:
    """Return the cut at `target` whose clusters have at least `min_size` rows."""
    min_size, sizes = validate_integer("min_size", min_size), np.ones(len(tree))
    constraint = SizeConstraint.from_sizes(sizes, min_size)
    if min_size == 1 and target.is_by_k:
        tree = link_small_islands(tree, target.validate_k(), dissimilarity)
    else:
        tree = link_islands(tree, target.validate_k(), constraint, dissimilarity)
    merge_count = target.resolve_level(tree)
    rule: CutRule = {} if min_size == 1 else {"min_size": min_size}
    if tree.spanning_tree is not None and target.is_by_k:
        labels = compute_split_labels(tree, len(tree) - merge_count, min_size if rule else None, target.k is not None)
        return Cut.from_labels(tree, labels, rule=rule)
    if tree.linkage == "density" and not target.is_by_k:
        tree.require_level(0)  # a default file keeps the cuts by k instead of the levels
    _validate_k_for_islands(tree, len(tree) - merge_count)
    tree.require_cut_level(merge_count)
    if min_size == 1:
        return Cut.from_labels(tree, structure.compute_level_labels(tree.layout, merge_count))
    tree.require_level(0)
    validate_island_sizes(tree, constraint, sizes)
    k = _resolve_k(tree, target, constraint)
    if (branch_labels := _label_by_branches(tree, k, constraint, dissimilarity)) is not None:
        return Cut.from_labels(tree, branch_labels, rule=rule)
    if tree.edges is None or min_size > len(tree):
        max_k = compute_max_k(tree.children, tree.layout, constraint)
        raise create_infeasible_error(k, max_k, f"of {min_size:,} rows or more")
    return Cut.from_labels(tree, find_regions(tree, tree.get_space(dissimilarity), k, sizes, min_size), rule=rule)


def cut_by_totals(
    tree: Tree, target: CutTarget, min_size: float, size_weights: Weights, dissimilarity: Dissimilarity | None
) -> Cut:
    """Return a cut whose clusters each have a total of `size_weights` of at least `min_size`."""
    tree.require_level(0)
    if not (is_real(min_size) and 0 < min_size < np.inf):
        raise InputError(f"With size_weights, min_size must be a positive number, got {min_size!r}.")
    row_sizes, min_size = resolve_size_weights(tree, size_weights), np.asarray(min_size).item()
    sizes = row_sizes[tree.leaf_rows]
    constraint = SizeConstraint.from_sizes(sizes, min_size)
    if constraint.sizes.sum() < constraint.min_size:
        raise InputError(
            f"min_size={format_size(min_size, '_')} exceeds the total of size_weights, "
            f"which is {format_size(sizes.sum())}. Lower min_size."
        )
    tree = link_islands(tree, target.validate_k(), constraint, dissimilarity)
    validate_island_sizes(tree, constraint, sizes)
    condition = f"with a total of {format_size(min_size)} or more"
    if tree.edges is not None:
        k = None if target.k is None and target.is_by_k else _resolve_k(tree, target, constraint)
        labels = find_regions(tree, tree.get_space(dissimilarity), k, sizes, min_size)
    elif tree.spanning_tree is not None and target.is_by_k:
        k = len(tree) - target.resolve_level(tree)
        labels = compute_split_labels(tree, k, int(constraint.min_size), False, constraint.sizes)
        if target.k is not None and labels.max() + 1 < k:
            raise create_infeasible_error(k, labels.max() + 1, condition)
    else:
        k = _resolve_k(tree, target, constraint)
        if (branch_labels := _label_by_branches(tree, k, constraint, dissimilarity)) is None:
            raise create_infeasible_error(k, compute_max_k(tree.children, tree.layout, constraint), condition)
        labels = branch_labels
    rule: CutRule = {"min_size": min_size, "size_weights": size_weights if isinstance(size_weights, str) else None}
    return Cut.from_labels(tree, labels, rule=rule, size_weights=row_sizes)


def _resolve_k(tree: Tree, target: CutTarget, constraint: SizeConstraint) -> int:
    """Return `target.k`, or the number of clusters that meet `constraint` at its level, or else a feasible k."""
    merge_count = target.resolve_level(tree)
    if not target.is_by_k:
        totals = np.bincount(structure.compute_level_labels(tree.layout, merge_count), constraint.sizes)
        return max(int(np.count_nonzero(totals >= constraint.min_size)), tree.islands)
    max_k = compute_max_k(tree.children, tree.layout, constraint) if target.k is None else len(tree)
    return max(min(len(tree) - merge_count, max_k), tree.islands)


def _label_by_branches(
    tree: Tree, k: int, constraint: SizeConstraint, dissimilarity: Dissimilarity | None
) -> Array | None:
    get_space = cache(partial(tree.get_space, dissimilarity))
    assign_rows = partial(assign_unlabeled_rows, get_space=get_space, weights=tree.weights, edges=tree.leaf_edges)
    return compute_min_size_labels(tree.children, tree.layout, k, constraint, assign_rows)


def cut_dynamically(tree: Tree, min_size: int, deep_split: int, join: bool, dissimilarity: Dissimilarity | None) -> Cut:
    """Return the cut that `Tree.cut_dynamic` documents."""
    cut = compute_dynamic_cut(tree, min_size, deep_split, join, dissimilarity)
    if cut.k:
        return cut
    hint = "No lower min_size (--min-size) that was tried gives one either, so cut the tree at a given k instead."
    smaller_size = min(min_size, len(tree))
    while (smaller_size := smaller_size // 2) > 0:
        if compute_dynamic_cut(tree, smaller_size, deep_split, False, dissimilarity).k:
            hint = f"Give min_size={smaller_size} (--min-size {smaller_size})."
            break
    raise InputError(
        f"The dynamic cut finds no cluster of {format_count(min_size, 'row')} or more among {len(tree):,}. {hint}"
    )


def compute_dynamic_cut(
    tree: Tree, min_size: int, deep_split: int, join: bool, dissimilarity: Dissimilarity | None = None
) -> Cut:
    """Return the dynamic cut, even if it has no cluster, as that of a resample may."""
    tree.require_level(0)
    rule: CutRule = {"min_size": validate_integer("min_size", min_size), "join": bool(join)}
    rule["deep_split"] = validate_integer("deep_split", deep_split, 0, len(dynamic.MAX_SCATTERS) - 1)
    if tree.edges is not None:
        raise InputError(f"A dynamic cut ignores connectivity. For connected clusters, use cut({min_size=}).")
    space = tree.get_space(dissimilarity)
    labels = dynamic.compute_dynamic_labels(tree.children, tree.heights, space, min_size, deep_split, join)
    return Cut.from_labels(tree, labels, rule=rule)
