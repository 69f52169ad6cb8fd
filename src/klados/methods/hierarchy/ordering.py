"""Optimal leaf ordering: the minimum sum of distances between neighbours (Bar-Joseph, Gifford and Jaakkola, 2001).

`best[u, w]` is the minimum such sum for the smallest subtree that holds leaves u and w, with those two at its ends.
If u is in the left child and w in the right, the order runs u … m, k … w, for the children's inner ends m and k:

    best[u, w] = min over m and k of best[u, m] + distance[m, k] + best[k, w]

Taking the minimum over m first, for each k, makes this O(n³) in all. `best` is filled from the leaves up. We keep no
record of the choices, which would double the memory, but find them again from the root down.

Leaves are numbered by their current positions, so every subtree is a range, and the inner loops are over
contiguous memory. A node's *range* is (start, split, stop): its left child's leaves are [start, split), and its right
child's are [split, stop). A leaf's split is its start.
"""

import numpy as np

from klados.distance.spaces.base import Space
from klados.methods.hierarchy.structure import TreeLayout
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, kernel
from klados.runtime.jobs import Job, Progress, advance_progress, split_into_slices
from klados.runtime.resources import check_memory

_START, _SPLIT, _STOP = range(3)
_LEAF_BATCH_SIZE = 16  # the leaves of a batch reuse each row that is read


def find_optimal_swaps(children: Array, layout: TreeLayout, space: Space) -> Array:
    """Return, for each merge, whether its children change sides in the optimal order."""
    leaf_count = len(space)
    required_bytes = 2 * 8 * leaf_count**2  # two square float64 matrices
    check_memory(required_bytes, f"The optimal order of {leaf_count:,} leaves", "Use `sorted`, or order a subtree.")
    space = space.take(layout.order)
    distances = space.compute_all_pairs(space)
    best = np.zeros((leaf_count, leaf_count))
    ranges = np.column_stack(
        [layout.start, np.append(layout.start[:leaf_count], layout.split), layout.start + layout.size]
    )
    for (left, right), operation_count in zip(children.tolist(), _count_operations(children, ranges).tolist()):
        _fill_merge(ranges[left], ranges[right], distances, best, Job("Ordering the leaves", operation_count))
    return _backtrack_swaps(children, ranges, distances, best)


def _count_operations(children: Array, ranges: Array) -> Array:
    """Return, for each merge, how many sums it compares: one child's pairs of ends by the other's leaves."""
    start, split, stop = ranges.T
    sizes = stop - start
    pairs_of_ends = np.maximum(2 * (split - start) * (stop - split), 1)
    left, right = children.T
    operation_counts: Array = pairs_of_ends[left] * sizes[right] + pairs_of_ends[right] * sizes[left]
    return operation_counts


def _fill_merge(left: Array, right: Array, distances: Array, best: Array, job: Job) -> None:
    """Fill in `best` between the leaves of two children, given as ranges."""
    start, split, stop = left.tolist()
    batches = [
        (half_start + batch.start, half_start + batch.stop)
        for half_start, half_stop in ((start, split), (split, stop))
        for batch in split_into_slices(half_stop - half_start, _LEAF_BATCH_SIZE)
    ]
    job.map(lambda batch: _fill_rows(*batch, left, right, distances, best, job.progress), batches)


@inline
def _get_opposite_ends(leaf_range: Array, end: int) -> tuple[int, int]:
    """Return the range of leaves that can be a subtree's other end: those of its other child, or a lone leaf itself."""
    is_leaf = leaf_range[_START] == leaf_range[_SPLIT]
    if is_leaf or end < leaf_range[_SPLIT]:
        return leaf_range[_SPLIT], leaf_range[_STOP]
    return leaf_range[_START], leaf_range[_SPLIT]


@inline
def _update_minima(minima: Array, offset: float, costs: Array) -> None:
    """Lower each entry of `minima` to `offset` plus the matching cost, where that is less."""
    for i in range(len(minima)):
        minima[i] = min(minima[i], offset + costs[i])


@kernel
def _fill_rows(
    u_start: int, u_stop: int, left: Array, right: Array, distances: Array, best: Array, progress: Progress
) -> None:
    """Fill in `best[u, w]` for every w in the right child, and some u that are all in one half of the left child."""
    start, stop = right[_START], right[_STOP]
    u_to_k = np.full((u_stop - u_start, stop - start), np.inf)  # the minimum best[u, m] + distance[m, k]
    for m in range(*_get_opposite_ends(left, u_start)):
        for u in range(u_start, u_stop):
            _update_minima(u_to_k[u - u_start], best[u, m], distances[m, start:stop])
    if advance_progress(progress):
        return
    best[u_start:u_stop, start:stop] = np.inf
    for k in range(start, stop):
        w_start, w_stop = _get_opposite_ends(right, k)
        for u in range(u_start, u_stop):
            _update_minima(best[u, w_start:w_stop], u_to_k[u - u_start, k - start], best[k, w_start:w_stop])
    for w in range(start, stop):
        for u in range(u_start, u_stop):
            best[w, u] = best[u, w]


@kernel
def _backtrack_swaps(children: Array, ranges: Array, distances: Array, best: Array) -> Array:
    """Choose each node's first and last leaf from the root down, and return which merges swap their children."""
    leaf_count = len(best)
    first_leaf = np.zeros(len(ranges), np.int64)
    last_leaf = np.zeros(len(ranges), np.int64)
    is_swapped = np.zeros(leaf_count - 1, np.bool_)
    root = len(ranges) - 1
    first_leaf[root], last_leaf[root] = _find_outer_ends(ranges[root], best)
    for merge in range(leaf_count - 2, -1, -1):
        u = first_leaf[leaf_count + merge]
        w = last_leaf[leaf_count + merge]
        first_child, last_child = children[merge, 0], children[merge, 1]
        if u > w:
            is_swapped[merge] = True
            first_child, last_child = last_child, first_child
        m, k = _find_inner_ends(ranges[first_child], ranges[last_child], u, w, distances, best)
        first_leaf[first_child], last_leaf[first_child] = u, m
        first_leaf[last_child], last_leaf[last_child] = k, w
    return is_swapped


@inline
def _find_outer_ends(leaf_range: Array, best: Array) -> tuple[int, int]:
    """Return the two ends, u and w, of a subtree's best order."""
    min_cost = np.inf
    ends = leaf_range[_START], leaf_range[_STOP] - 1
    for u in range(leaf_range[_START], leaf_range[_SPLIT]):
        for w in range(leaf_range[_SPLIT], leaf_range[_STOP]):
            if best[u, w] < min_cost:
                min_cost = best[u, w]
                ends = u, w
    return ends


@inline
def _find_inner_ends(first: Array, last: Array, u: int, w: int, distances: Array, best: Array) -> tuple[int, int]:
    """Return the leaves m and k at which two children meet in the best order from u to w."""
    m_start, m_stop = _get_opposite_ends(first, u)
    k_start, k_stop = _get_opposite_ends(last, w)
    min_cost = np.inf
    ends = m_start, k_start
    for m in range(m_start, m_stop):
        for k in range(k_start, k_stop):
            cost = best[u, m] + distances[m, k] + best[k, w]
            if cost < min_cost:
                min_cost = cost
                ends = m, k
    return ends
