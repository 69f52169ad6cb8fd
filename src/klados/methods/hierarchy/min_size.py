"""Cut a tree into exactly k clusters with a total size of at least `min_size`. By default a row has size 1.

A merge is *eligible* if both its branches meet `min_size`. The highest k − 1 eligible merges are undone. That
leaves k large branches, and the small ones that joined between those merges, whose rows go to the nearest cluster.

With fewer than k − 1 eligible merges, smaller branches may still reach `min_size` once those rows have joined them. So
the cuts for lower minimum sizes are tried too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from klados.distance.spaces.base import Space
from klados.errors import InputError, format_count
from klados.methods.hierarchy.joining import compute_mean_dissimilarities
from klados.methods.hierarchy.structure import TreeLayout
from klados.runtime.arrays import Array

_EXACT_SUM_BITS = 51


class SizeConstraint(NamedTuple):
    """Each leaf's size and the minimum total of a cluster, as integers in a unit in which every sum is exact."""

    sizes: Array
    min_size: float

    @classmethod
    def from_sizes(cls, sizes: Array, min_size: float) -> SizeConstraint:
        """Round the sizes up and `min_size` down, so that 0.7 + 0.1 meets 0.8."""
        sizes = np.minimum(sizes, min_size)  # the excess is of no use to any cluster
        exponent = _EXACT_SUM_BITS - np.frexp(max(sizes.sum(), min_size))[1]
        return cls(np.ceil(np.ldexp(sizes, exponent)), float(np.floor(np.ldexp(float(min_size), exponent))))

    def is_met_by(self, labels: Array) -> bool:
        return bool(np.bincount(labels, self.sizes).min() >= self.min_size)


def format_size(size: float, separator: str = ",") -> str:
    """Return a total or a `min_size` with a thousands separator. With `"_"`, the text is a valid argument."""
    return f"{size:{separator}.12g}"


def create_infeasible_error(k: int, max_k: int, condition: str) -> InputError:
    """Return the error for a tree that has at most `max_k` clusters that meet `condition`, and not `k`."""
    hint = f"Ask for at most {max_k:,}, or lower min_size." if max_k else "Lower min_size."
    return InputError(f"This tree has no {format_count(k, 'cluster')} {condition}. {hint}")


def compute_max_k(children: Array, layout: TreeLayout, constraint: SizeConstraint) -> int:
    """Return the largest k for which the tree has branches that meet `constraint`."""
    if constraint.sizes.sum() < constraint.min_size:
        return 0
    return 1 + int(np.count_nonzero(_compute_smaller_totals(children, layout, constraint) >= constraint.min_size))


def _compute_smaller_totals(children: Array, layout: TreeLayout, constraint: SizeConstraint) -> Array:
    """Return the total of the smaller branch of each merge."""
    cumulative, starts = np.append(0, np.cumsum(constraint.sizes[layout.order])), layout.start[children]
    totals: Array = (cumulative[starts + layout.size[children]] - cumulative[starts]).min(axis=1)
    return totals


def label_largest_branches(children: Array, layout: TreeLayout, k: int, constraint: SizeConstraint) -> Array:
    """Return the labels of k branches, with −1 for other rows. They meet `constraint`, or else come nearest to it."""
    totals = _compute_smaller_totals(children, layout, constraint)
    threshold = np.sort(totals)[::-1][: k - 1].min(initial=constraint.min_size)
    merges = np.flatnonzero(totals >= threshold)
    return _label_branches(children, layout, merges[len(merges) - (k - 1) :])


def compute_min_size_labels(
    children: Array, layout: TreeLayout, k: int, constraint: SizeConstraint, assign_rows: Callable[[Array], Array]
) -> Array | None:
    """Return each row's cluster, or None. `assign_rows` replaces the labels of −1, as `assign_unlabeled_rows` does."""
    if k <= compute_max_k(children, layout, constraint):
        return assign_rows(label_largest_branches(children, layout, k, constraint))
    if k > 1 and k * constraint.min_size <= constraint.sizes.sum():
        for undone_merges in reversed(_list_merge_sets(_compute_smaller_totals(children, layout, constraint), k)):
            if constraint.is_met_by(labels := assign_rows(_label_branches(children, layout, undone_merges))):
                return labels
    return None


def _list_merge_sets(smaller_totals: Array, k: int) -> list[Array]:
    """Return each distinct set of k − 1 merges that some minimum size undoes, by ascending minimum size."""
    merge_sets, threshold = [], -1.0
    while len(merges := np.flatnonzero(smaller_totals > threshold)[1 - k :]) == k - 1:
        merge_sets.append(merges)
        threshold = smaller_totals[merges].min()
    return merge_sets


def _label_branches(children: Array, layout: TreeLayout, undone_merges: Array) -> Array:
    """Return each row's cluster, numbered in leaf order, or −1 for a row of a small branch."""
    leaf_count = len(layout.order)
    branches = children[undone_merges].ravel() if len(undone_merges) else np.array([2 * leaf_count - 2])
    starts, stops = layout.start[branches], layout.start[branches] + layout.size[branches]
    splits = np.sort(layout.split[undone_merges])
    is_unsplit = np.searchsorted(splits, starts, "right") == np.searchsorted(splits, stops)
    label_by_position = np.full(leaf_count, -1)
    for cluster, (start, stop) in enumerate(sorted(zip(starts[is_unsplit].tolist(), stops[is_unsplit].tolist()))):
        label_by_position[start:stop] = cluster
    labels: Array = label_by_position[layout.start[:leaf_count]]
    return labels


def assign_unlabeled_rows(
    labels: Array, get_space: Callable[[], Space], weights: Array | None, edges: Array | None
) -> Array:
    """Assign each row with label −1 to the cluster with the lowest mean dissimilarity to it.

    With `edges`, a row may only join an adjacent cluster, so the clusters grow breadth-first.
    """
    unlabeled_rows = np.flatnonzero(labels < 0)
    if not len(unlabeled_rows):
        return labels
    means = compute_mean_dissimilarities(get_space(), weights, labels, unlabeled_rows, np.arange(labels.max() + 1))
    labels = labels.copy()
    if edges is None:
        labels[unlabeled_rows] = means.argmin(axis=1)
        return labels
    arcs = np.vstack([edges, edges[:, ::-1]])
    while len(arcs := arcs[labels[arcs[:, 0]] < 0]):
        rows, neighbors = arcs[labels[arcs[:, 1]] >= 0].T
        neighbor_labels = labels[neighbors]
        farthest_first = np.argsort(-means[np.searchsorted(unlabeled_rows, rows), neighbor_labels], kind="stable")
        labels[rows[farthest_first]] = neighbor_labels[farthest_first]  # the last to be written is the nearest
    return labels
