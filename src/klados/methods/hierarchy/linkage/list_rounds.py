"""Rounds of reciprocal nearest neighbours on neighbour lists: all the merges that one pass proves correct.

A round searches from the queued clusters in parallel, pairs those that are each other's nearest, merges the pairs in
parallel, and queues the unions. A cluster whose nearest neighbour has merged is *stale*. It is queued once another
cluster's search finds it, as in the nearest-neighbour chain (Benzécri, 1982), or when the round is large enough to
amortize searching from all stale clusters. So a hub that absorbs one cluster at a time costs two searches a merge.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from klados.methods.hierarchy.linkage.cluster_distance import reserve_union
from klados.methods.hierarchy.linkage.clusters import order_by_weight
from klados.methods.hierarchy.linkage.list_search import (
    UNRESOLVED,
    ListSearch,
    SearchScratch,
    find_nearest,
    merge_clusters,
)
from klados.methods.hierarchy.linkage.members import END
from klados.methods.hierarchy.linkage.merges import Merges, record_merge
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, Progress, split_into_slices

_QUEUED, _SEARCHED, _STALE, _ABSORBED = range(4)  # cluster states
_MIN_PARALLEL_COUNT = 96  # a smaller round runs in one kernel call with the rounds after it
_MAX_PART_COUNT, _RUNS_PER_PART = 16, 64
_MIN_SEARCHES_PER_PART, _MIN_MERGES_PER_PART = 24, 256  # a part must amortize its time under the GIL
_MAX_STALE_PER_QUERY = 16  # with more stale clusters for each queued one, they are not all queued


class _Stack(NamedTuple):
    items: Array
    size: Array  # one element

    @classmethod
    def from_capacity(cls, capacity: int) -> _Stack:
        return cls(np.empty(capacity, np.int64), np.zeros(1, np.int64))


@inline
def _push_item(stack: _Stack, item: int) -> None:
    stack.items[stack.size[0]] = item
    stack.size[0] += 1


class _Rounds(NamedTuple):
    """The state between rounds. The followers of a cluster are those whose nearest neighbour it is."""

    state: Array
    nearest: Array
    criterion: Array  # to `nearest`
    first_follower: Array  # the head of a linked list
    next_follower: Array
    queue: _Stack
    next_queue: _Stack
    stale: _Stack  # may also hold clusters that have been queued since
    is_in_stale: Array
    merges: Merges
    merge_range: Array  # the start and the stop of this round's merges

    @classmethod
    def from_size(cls, size: int) -> _Rounds:
        return cls(
            state=np.full(size, _QUEUED, np.int8),
            nearest=np.full(size, UNRESOLVED),
            criterion=np.empty(size),
            first_follower=np.full(size, END),
            next_follower=np.full(size, END),
            queue=_Stack(np.arange(size), np.array([size])),
            next_queue=_Stack.from_capacity(size),
            stale=_Stack.from_capacity(size),
            is_in_stale=np.zeros(size, bool),
            merges=Merges.from_capacity(size),
            merge_range=np.zeros(2, np.int64),
        )


def merge_from_lists(search: ListSearch, operations_per_distance: int, scan_round_count: float = 0) -> Merges:
    """Make all merges that the neighbour lists prove correct, and return them as pairs of leaves, children first.

    In the first `scan_round_count` rounds, a search that the lists cannot resolve measures every cluster. That count
    is 0, 1 or infinite.
    """
    size = len(search.weight)
    rounds, idle_scratches = _Rounds.from_size(size), list[SearchScratch]()
    candidate_count = size if scan_round_count else search.leaves.lists.neighbor.shape[1]
    job = Job("Merging neighbours", size * candidate_count * operations_per_distance, size)

    def search_part(may_scan_all: bool, part_count: int, part: int) -> None:
        scratch = _acquire_scratch(idle_scratches, size)
        _search_part(search, rounds, scratch, may_scan_all, part, part_count, job.progress)
        idle_scratches.append(scratch)

    while query_count := rounds.queue.size[0]:
        part_count = min(-(-int(query_count) // _MIN_SEARCHES_PER_PART), _MAX_PART_COUNT)
        job.map(partial(search_part, scan_round_count > 0, part_count), range(part_count))
        scan_round_count -= 1
        scratch = _acquire_scratch(idle_scratches, size)
        job.run(_run_small_rounds, search, rounds, scratch, scan_round_count > 0, job.progress)
        idle_scratches.append(scratch)
        merge_parts = _split_range(rounds.merge_range[0], rounds.merge_range[1], _MIN_MERGES_PER_PART)
        job.map(lambda part: _merge_part(search, rounds.merges, part.start, part.stop), merge_parts)
    return rounds.merges.take_first(rounds.merge_range[1])


def _acquire_scratch(idle_scratches: list[SearchScratch], size: int) -> SearchScratch:
    """Reuse a scratch that no thread holds, since each is as long as the list of leaves."""
    try:
        return idle_scratches.pop()
    except IndexError:
        return SearchScratch.from_size(size)


def _split_range(start: int, stop: int, min_length: int) -> list[slice]:
    parts = split_into_slices(int(stop - start), max((stop - start) // _MAX_PART_COUNT + 1, min_length))
    return [slice(int(start + part.start), int(start + part.stop)) for part in parts]


@lean_kernel
def _search_part(
    search: ListSearch,
    rounds: _Rounds,
    scratch: SearchScratch,
    may_scan_all: bool,
    part: int,
    part_count: int,
    progress: Progress,
) -> None:
    _search_queued(search, rounds, scratch, may_scan_all, part, part_count, progress)


@lean_kernel
def _merge_part(search: ListSearch, merges: Merges, start: int, stop: int) -> None:
    _apply_merges(search, merges, start, stop)


@lean_kernel
def _run_small_rounds(
    search: ListSearch, rounds: _Rounds, scratch: SearchScratch, may_scan_all: bool, progress: Progress
) -> None:
    """Pair the searched clusters, and go on until a round is large or empty. Leave its pairs to the caller to merge."""
    while not progress.stop_flag[0]:
        _pair_clusters(search, rounds)
        progress.completed_steps[0] = rounds.merge_range[1]
        if not 0 < rounds.queue.size[0] < _MIN_PARALLEL_COUNT:
            return
        _apply_merges(search, rounds.merges, rounds.merge_range[0], rounds.merge_range[1])
        _search_queued(search, rounds, scratch, may_scan_all, 0, 1, progress)


@inline
def _search_queued(
    search: ListSearch,
    rounds: _Rounds,
    scratch: SearchScratch,
    may_scan_all: bool,
    part: int,
    part_count: int,
    progress: Progress,
) -> None:
    """Search from one part of the queue. The parts take runs of it in turn, which balances their costs."""
    query_count = rounds.queue.size[0]
    run_length = query_count // (part_count * _RUNS_PER_PART) + 1
    for start in range(part * run_length, query_count, part_count * run_length):
        for index in range(start, min(start + run_length, query_count)):
            if progress.stop_flag[0]:
                return
            a = rounds.queue.items[index]
            rounds.criterion[a], rounds.nearest[a] = find_nearest(search, scratch, a, may_scan_all)
            rounds.state[a] = _SEARCHED


@inline
def _apply_merges(search: ListSearch, merges: Merges, start: int, stop: int) -> None:
    for merge in range(start, stop):
        merge_clusters(search, merges.pairs[merge, 0], merges.pairs[merge, 1], merges.heights[merge])


@step
def _pair_clusters(search: ListSearch, rounds: _Rounds) -> None:
    """Record the reciprocal pairs that the searches from `rounds.queue` found, and refill the queue."""
    state, nearest, queue = rounds.state, rounds.nearest, rounds.queue
    start = stop = rounds.merge_range[1]
    for index in range(queue.size[0]):
        a = queue.items[index]
        b = nearest[a]
        if b == UNRESOLVED or state[a] != _SEARCHED:
            continue
        if state[b] == _SEARCHED and nearest[b] == a:
            union, absorbed = order_by_weight(search.weight, min(a, b), max(a, b))
            record_merge(rounds.merges, stop, union, absorbed, rounds.criterion[a])
            reserve_union(
                search.cluster_distance, search.leaves.representative[union], search.leaves.representative[absorbed]
            )
            stop += 1
            state[absorbed] = _ABSORBED
            _enqueue_cluster(rounds, union)
        else:
            rounds.next_follower[a], rounds.first_follower[b] = rounds.first_follower[b], a
            if state[b] == _STALE:
                _enqueue_cluster(rounds, b)
    for merge in range(start, stop):
        _mark_followers_stale(rounds, rounds.merges.pairs[merge, 0])
        _mark_followers_stale(rounds, rounds.merges.pairs[merge, 1])
    rounds.merge_range[0], rounds.merge_range[1] = start, stop
    _refill_queue(rounds)


@inline
def _enqueue_cluster(rounds: _Rounds, cluster: int) -> None:
    rounds.state[cluster] = _QUEUED
    _push_item(rounds.next_queue, cluster)


@inline
def _mark_followers_stale(rounds: _Rounds, cluster: int) -> None:
    follower = rounds.first_follower[cluster]
    rounds.first_follower[cluster] = END
    while follower != END:
        if rounds.state[follower] == _SEARCHED:  # and not the partner of `cluster`
            rounds.state[follower] = _STALE
            if not rounds.is_in_stale[follower]:
                rounds.is_in_stale[follower] = True
                _push_item(rounds.stale, follower)
        follower = rounds.next_follower[follower]


@inline
def _refill_queue(rounds: _Rounds) -> None:
    """Move `next_queue` to `queue`, with all stale clusters if it is empty or long enough to amortize them."""
    queue, next_queue, stale = rounds.queue, rounds.next_queue, rounds.stale
    if not 0 < next_queue.size[0] * _MAX_STALE_PER_QUERY < stale.size[0]:
        for index in range(stale.size[0]):
            cluster = stale.items[index]
            rounds.is_in_stale[cluster] = False
            if rounds.state[cluster] == _STALE:
                _enqueue_cluster(rounds, cluster)
        stale.size[0] = 0
    for index in range(next_queue.size[0]):
        queue.items[index] = next_queue.items[index]
    queue.size[0], next_queue.size[0] = next_queue.size[0], 0
