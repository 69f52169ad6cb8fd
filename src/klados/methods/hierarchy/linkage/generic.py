"""The generic algorithm (Müllner, 2011): repeatedly merge the closest two clusters, under any linkage.

Each cluster stores a nearest-neighbour candidate, and a priority queue orders the clusters by the criterion to that
candidate, their *key*. A merge makes some candidates stale. They are recomputed lazily, at the top of the queue.

Invariant: a cluster's key never exceeds its criterion to any older cluster. It holds because a new union is searched
immediately, and older clusters can only be removed. Every pair has a newer member, so the minimum key never exceeds the
minimum criterion over all pairs. If that key's candidate is not stale, the two are therefore the closest pair.

Müllner assigns each pair to its lower index. We assign it to its newer cluster, so a merge never decreases another
cluster's key. The queue is a tournament tree instead of a heap, and the distances may come from any `Store`.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.hierarchy.linkage.clusters import INACTIVE, Clusters, order_by_weight
from klados.methods.hierarchy.linkage.linkages import Recurrence
from klados.methods.hierarchy.linkage.merges import Merges, record_merge
from klados.methods.hierarchy.linkage.reciprocal import find_reciprocal_pairs
from klados.methods.hierarchy.linkage.store import (
    SCRATCH_SHAPE,
    Store,
    Workload,
    find_nearest,
    merge_slots,
    refit_bounds,
    search_batch,
)
from klados.methods.hierarchy.linkage.tournament import ROOT, TournamentTree, build_winners, set_key
from klados.runtime.arrays import Array, allocate_filled
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, Progress, advance_progress, split_into_slices

_MIN_MERGED_FRACTION = 0.01  # rounds stop once one removes no more than this fraction of the clusters
_PAIRS_PER_PART = 4096


class NeighborCandidates(NamedTuple):
    """Each slot's nearest neighbour, as of its last search."""

    neighbor: Array  # the neighbour's slot
    search_step: Array  # the merge count at that search; a neighbour with a greater creation step is stale
    queue: TournamentTree  # its keys are the criteria to the neighbours


def merge_closest(
    store: Store,
    recurrence: Recurrence,
    clusters: Clusters,
    target_count: int,
    workload: Workload,
    use_rounds: bool = False,
) -> Merges:
    """Make `target_count` merges of slots. After a non-finite distance, the remaining heights are NaN.

    Args:
        use_rounds: Whether to start with rounds of reciprocal nearest neighbours, whose searches run in parallel. This
            requires a reducible linkage and a store that also searches newer clusters. The merges are then unsorted.
    """
    size = len(clusters.weight)
    initial_steps = allocate_filled(size, -size)  # below every creation step, so all candidates start stale
    candidates = NeighborCandidates(np.arange(size), initial_steps, TournamentTree.from_size(size))
    merges = Merges.from_capacity(target_count)
    merge_count = 0
    _refresh_candidates(store, recurrence, clusters, candidates, merge_count, workload)
    while use_rounds:
        keys = candidates.queue.keys
        pairs = find_reciprocal_pairs(candidates.neighbor, keys, keys, clusters.weight)
        pairs = pairs.take_first(target_count - merge_count)
        _merge_round(store, recurrence, clusters, keys, pairs, merges, merge_count, workload)
        use_rounds = len(pairs.heights) > _MIN_MERGED_FRACTION * (size - merge_count)
        merge_count += len(pairs.heights)
        if merge_count == target_count:
            return merges
        _refresh_candidates(store, recurrence, clusters, candidates, merge_count, workload)
    job = Job("Merging", (target_count - merge_count) * workload.operations_per_merge, target_count - merge_count)
    scratch = np.empty(SCRATCH_SHAPE)
    merge_count = job.run(
        _merge_sequentially, store, recurrence, clusters, candidates, merges, merge_count, scratch, job.progress
    )
    merges.heights[merge_count:] = np.nan
    return merges


def _merge_round(
    store: Store,
    recurrence: Recurrence,
    clusters: Clusters,
    keys: Array,
    pairs: Merges,
    merges: Merges,
    merge_count: int,
    workload: Workload,
) -> None:
    """Merge the disjoint `pairs` in parallel. They share only the store's bounds, which are then recomputed."""

    def merge_part(part: slice) -> None:
        _merge_pairs(store, recurrence, clusters, keys, pairs, merges, merge_count, part.start, part.stop)

    job = Job("Merging neighbours", len(keys) * workload.operations_per_slot)
    job.map(merge_part, split_into_slices(len(pairs.heights), _PAIRS_PER_PART))
    job.run(_refit_store, store)


def _refresh_candidates(
    store: Store,
    recurrence: Recurrence,
    clusters: Clusters,
    candidates: NeighborCandidates,
    merge_count: int,
    workload: Workload,
) -> None:
    """Recompute all stale candidates, in parallel."""
    size = len(clusters.weight)
    search_count = (size - merge_count) // 2 if merge_count else size  # at most about half are stale

    def search_chunk(chunk: slice) -> None:
        slots = np.arange(chunk.start, chunk.stop)
        _search_stale(store, recurrence, clusters, candidates, merge_count, slots, np.empty(SCRATCH_SHAPE))

    job = Job("Finding neighbours", search_count * workload.operations_per_search)
    job.map(search_chunk, split_into_slices(size, workload.chunk_size))


@lean_kernel
def _search_stale(
    store: Store,
    recurrence: Recurrence,
    clusters: Clusters,
    candidates: NeighborCandidates,
    merge_count: int,
    slots: Array,
    scratch: Array,
) -> None:
    """Recompute the stale candidates among `slots`. The stale slots are moved to the front of `slots`."""
    neighbor, search_step, queue = candidates
    stale_count = 0
    for index in range(len(slots)):
        slot = slots[index]
        creation_step = clusters.creation_step[slot]
        if creation_step < INACTIVE and (
            creation_step > search_step[slot] or clusters.creation_step[neighbor[slot]] > search_step[slot]
        ):
            search_step[slot] = merge_count
            slots[stale_count] = slot
            stale_count += 1
    if not search_batch(store, recurrence, slots[:stale_count], queue.keys, neighbor):
        for index in range(stale_count):
            slot = slots[index]
            queue.keys[slot], neighbor[slot] = _find_nearest_step(store, recurrence, clusters, slot, scratch)


@lean_kernel
def _merge_pairs(
    store: Store,
    recurrence: Recurrence,
    clusters: Clusters,
    keys: Array,
    pairs: Merges,
    merges: Merges,
    merge_count: int,
    start: int,
    stop: int,
) -> None:
    for index in range(start, stop):
        a, b = pairs.pairs[index, 0], pairs.pairs[index, 1]
        _merge_pair(store, recurrence, clusters, a, b, pairs.heights[index], merges, merge_count + index)
        keys[b] = np.inf


@lean_kernel
def _refit_store(store: Store) -> None:
    refit_bounds(store)


@lean_kernel
def _merge_sequentially(
    store: Store,
    recurrence: Recurrence,
    clusters: Clusters,
    candidates: NeighborCandidates,
    merges: Merges,
    merge_count: int,
    scratch: Array,
    progress: Progress,
) -> int:
    """Fill `merges` from index `merge_count`, and return the new count. It stops early at a non-finite distance."""
    neighbor, search_step, queue = candidates
    build_winners(queue)
    while merge_count < len(merges.heights):
        a = queue.winners[ROOT]
        b, height = neighbor[a], queue.keys[a]
        if height == np.inf:
            break
        is_stale = clusters.creation_step[b] > search_step[a]  # slot b is now inactive, or holds a newer union
        if not is_stale:
            a, b = order_by_weight(clusters.weight, a, b)
            is_finite = _merge_pair(store, recurrence, clusters, a, b, height, merges, merge_count)
            if not is_finite or advance_progress(progress):
                break
            merge_count += 1
            set_key(queue, b, np.inf)
        # Slot a now holds either a new union or a cluster whose candidate is stale.
        min_criterion, neighbor[a] = _find_nearest_step(store, recurrence, clusters, a, scratch)
        search_step[a] = merge_count
        set_key(queue, a, min_criterion)
    return merge_count


@inline
def _merge_pair(
    store: Store,
    recurrence: Recurrence,
    clusters: Clusters,
    a: int,
    b: int,
    height: float,
    merges: Merges,
    merge_count: int,
) -> bool:
    """Merge slot `b` into slot `a`, and return whether the union's distances are finite."""
    is_finite = merge_slots(store, recurrence, clusters, a, b, height)
    record_merge(merges, merge_count, a, b, height)
    clusters.weight[a] += clusters.weight[b]
    clusters.height[a] = height
    clusters.creation_step[a] = merge_count + 1
    clusters.creation_step[b] = INACTIVE
    return is_finite


@step
def _find_nearest_step(
    store: Store, recurrence: Recurrence, clusters: Clusters, slot: int, scratch: Array
) -> tuple[float, int]:
    """Call `find_nearest`. A `@method` is inlined into each caller, but this step is compiled once for both kernels."""
    return find_nearest(store, recurrence, clusters, slot, scratch)
