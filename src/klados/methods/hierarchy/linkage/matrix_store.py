"""A store for the generic algorithm over a read-only condensed matrix.

The textbook algorithm overwrites a row and a column of the matrix at each merge, and strided column writes are slow.
Here each union instead gets a separate full row, with its distance to every cluster that is active at its creation.
Invariant: the distance between two clusters is in the row of the newer one. For two leaves that is a row of the input
matrix, since `Clusters` treats the leaf in the lower slot as newer.

A merge of A and B has three steps. It completes the rows of A and B, by gathering their distances to newer clusters
from those clusters' rows. It combines the two rows by the linkage's recurrence. And it frees the row of B.

A row's entries never change afterwards, and only become inactive. So the minimum criterion of a block of entries
remains a lower bound for that block, and a later search scans only the blocks with the lowest bounds.
"""

from typing import NamedTuple

import numpy as np

from klados.distance.kernels import condensed
from klados.distance.kernels.tiles import LANES
from klados.distance.spaces.scaling import MatrixReader, read_distance, read_lanes
from klados.methods.hierarchy.linkage.argmin import LaneMinima, create_minima, find_first_minimum, update_minima
from klados.methods.hierarchy.linkage.clusters import INACTIVE, Clusters
from klados.methods.hierarchy.linkage.generic import merge_closest
from klados.methods.hierarchy.linkage.linkages import (
    MergePair,
    Recurrence,
    compute_criterion,
    is_arithmetic,
    update_distance,
)
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.linkage.slot_list import (
    PREFETCH_DISTANCE,
    SlotList,
    count_newer_slots,
    prepend_slot,
    remove_slot,
)
from klados.methods.hierarchy.linkage.store import Workload
from klados.runtime.arrays import Array, allocate_aligned, allocate_filled, as_readonly, unsigned
from klados.runtime.bits import prefetch
from klados.runtime.jit import inline, step
from klados.runtime.simd import load, reduce_min, where

_BLOCK_SIZE = 128  # slots that share a lower bound
_CHUNK_SIZE = 4 * _BLOCK_SIZE  # slots that are updated, and then scanned while they are still in the CPU cache
_FLOATS_PER_CACHE_LINE = 8
_OPERATIONS_PER_TASK = 3_000_000


class ClusterRow(NamedTuple):
    """The values needed to convert a cluster's row of distances to criteria."""

    origin: int  # where its row starts
    weight: float
    height: float
    creation_step: float  # only older clusters have an entry in its row


class MatrixStore(NamedTuple):
    matrix: MatrixReader  # between the leaves
    union_rows: Array  # the rows of the unions, concatenated
    origin: Array  # by slot: its distance to slot c is at `origin + c`, in `matrix` for a leaf and else in `union_rows`
    bounds: Array  # by slot and block: a lower bound on the criterion; NaN in padding, and until a leaf's first search
    leaves: SlotList  # the active leaves
    unions: SlotList  # the active unions
    free_rows: Array  # a stack of the origins of the unused rows of `union_rows`
    free_count: Array  # the size of that stack, as a one-element array

    def find_nearest(self, recurrence: Recurrence, clusters: Clusters, slot: int, scratch: Array) -> tuple[float, int]:
        """Repeatedly scan the block with the lowest bound, until a block's minimum equals its bound."""
        row = ClusterRow(self.origin[slot], clusters.weight[slot], clusters.height[slot], clusters.creation_step[slot])
        bounds = self.bounds[slot]
        if np.isnan(bounds[0]):
            _set_bounds(self, recurrence, clusters, row, slot, 0, len(self.origin))
        while True:
            bound, block = _find_min_bound(bounds)
            bounds[block], neighbor = find_first_minimum(_scan_block(self, recurrence, clusters, row, block))
            if bounds[block] <= bound:
                return bounds[block], neighbor

    def merge_slots(self, recurrence: Recurrence, clusters: Clusters, a: int, b: int, height: float) -> bool:
        """Write the union's row over the completed row of A, set its bounds, and free the row of B."""
        weight, creation_step = clusters.weight, clusters.creation_step
        pair = MergePair(
            weight[a], weight[b], _get_distance(self, creation_step, a, b), clusters.height[a], clusters.height[b]
        )
        for slot in a, b:
            remove_slot(self.unions if creation_step[slot] > 0 else self.leaves, slot)
        origin_a = _complete_row(self, creation_step, a)
        origin_b = _complete_row(self, creation_step, b)
        creation_step[a] = creation_step[b] = INACTIVE  # neither has an entry in the new row

        union = ClusterRow(origin_a, pair.a + pair.b, height, np.inf)
        to_a, to_b = self.union_rows[origin_a:], self.union_rows[origin_b:]
        non_finite_count = 0
        for start in range(0, len(weight), _CHUNK_SIZE):
            stop = min(start + _CHUNK_SIZE, len(weight))
            non_finite_count += _update_row(recurrence, clusters, pair, to_a, to_b, start, stop)
            _set_bounds(self, recurrence, clusters, union, a, start, stop)

        self.origin[a] = origin_a
        prepend_slot(self.unions, a)
        self.free_rows[self.free_count[0]] = origin_b
        self.free_count[0] += 1
        return non_finite_count == 0


def merge_matrix(matrix: MatrixReader, recurrence: Recurrence, clusters: Clusters) -> Merges:
    """Return all merges of `clusters`, in order, given their distances in `matrix`."""
    size = len(clusters.weight)
    workload = Workload(
        operations_per_slot=size,
        operations_per_search=size // 2,
        operations_per_merge=2 * size,
        chunk_size=max(256, _OPERATIONS_PER_TASK // size),
    )
    clusters = clusters.pad_slots(LANES) if size < LANES else clusters
    return merge_closest(_create_store(matrix, size), recurrence, clusters, size - 1, workload)


def _create_store(matrix: MatrixReader, size: int) -> MatrixStore:
    values, origins = matrix.values, condensed.compute_origins(size)
    if size < 2 * LANES:  # a SIMD load could read past either end of a matrix this small
        values = np.concatenate([np.zeros(LANES), values, np.zeros(LANES)])
        origins += LANES
    row_count = size // 2 + 2  # a union holds at least two leaves, and a merge of two leaves borrows two rows
    cache_lines = -(-max(size, LANES) // _FLOATS_PER_CACHE_LINE) | 1  # an odd stride avoids cache set conflicts
    stride = cache_lines * _FLOATS_PER_CACHE_LINE
    block_count = -(-size // (_BLOCK_SIZE * LANES)) * LANES  # rounded up to a multiple of LANES
    return MatrixStore(
        matrix=matrix._replace(values=as_readonly(values)),
        union_rows=allocate_aligned((row_count * stride,)),  # pages of unused rows are never committed
        origin=origins,
        bounds=allocate_filled((size, block_count), np.nan),
        leaves=SlotList.from_slots(np.arange(size), size),
        unions=SlotList.from_slots(np.arange(0), size),
        free_rows=np.arange((row_count - 1) * stride, -1, -stride),
        free_count=np.array([row_count]),
    )


@inline
def _get_distance(store: MatrixStore, creation_step: Array, a: int, b: int) -> float:
    """Look up the distance between two clusters, in the row of the newer."""
    newer, older = (a, b) if creation_step[a] > creation_step[b] else (b, a)
    index = store.origin[newer] + older
    distance: float = store.union_rows[index] if creation_step[newer] > 0 else read_distance(store.matrix, index)
    return distance


@step
def _complete_row(store: MatrixStore, creation_step: Array, slot: int) -> int:
    """Gather the distances from `slot` to all other clusters into a row of `union_rows`, and return its origin.

    Reads from the rows of newer clusters are strided, so they are prefetched.
    """
    origin: int = store.origin[slot]
    is_leaf = creation_step[slot] <= 0
    if is_leaf:
        store.free_count[0] -= 1
        origin = store.free_rows[store.free_count[0]]
    out = store.union_rows[origin:]
    if is_leaf:
        leaf_origin = unsigned(store.origin[slot])
        for c in range(unsigned(slot + 1), unsigned(len(store.origin))):
            out[c] = read_distance(store.matrix, leaf_origin + c)
    leaves, unions = store.leaves.slots, store.unions.slots
    for index in range(count_newer_slots(store.leaves, creation_step, creation_step[slot])):
        prefetch(store.matrix.values, store.origin[unsigned(leaves[index + PREFETCH_DISTANCE])] + slot)
        c = unsigned(leaves[index])
        out[c] = read_distance(store.matrix, unsigned(store.origin[c] + slot))
    for index in range(count_newer_slots(store.unions, creation_step, creation_step[slot])):
        prefetch(store.union_rows, store.origin[unsigned(unions[index + PREFETCH_DISTANCE])] + slot)
        c = unsigned(unions[index])
        out[c] = store.union_rows[unsigned(store.origin[c] + slot)]
    return origin


@inline
def _update_row(
    recurrence: Recurrence, clusters: Clusters, pair: MergePair, to_a: Array, to_b: Array, start: int, stop: int
) -> int:
    """Overwrite `to_a[start:stop]` with the union's distances, and return how many are not finite."""
    weight, height, creation_step = clusters
    non_finite_count = 0
    for c in range(unsigned(start), unsigned(stop)):
        is_active = creation_step[c] < INACTIVE
        # Updating inactive slots too makes the loop branch-free, so that it vectorizes.
        if is_arithmetic(recurrence) or is_active:
            distance = update_distance(recurrence, pair, to_a[c], to_b[c], weight[c], height[c])
            distance = distance if is_active else 0.0
            to_a[c] = distance
            non_finite_count += not abs(distance) < np.inf
    return non_finite_count


@inline
def _set_bounds(
    store: MatrixStore, recurrence: Recurrence, clusters: Clusters, row: ClusterRow, slot: int, start: int, stop: int
) -> None:
    """Set the bounds of `slot` to the minimum criterion in each block of columns [start, stop)."""
    for block in range(start // _BLOCK_SIZE, -(-stop // _BLOCK_SIZE)):
        store.bounds[slot, block] = reduce_min(_scan_block(store, recurrence, clusters, row, block).value)


@inline
def _scan_block(
    store: MatrixStore, recurrence: Recurrence, clusters: Clusters, row: ClusterRow, block: int
) -> LaneMinima:
    """Return the lane-wise minimum criterion from `row` to the older clusters in `block`."""
    size = len(store.origin)
    is_leaf = row.creation_step <= 0
    first_slot = int(1 - row.creation_step) if is_leaf else 0  # a leaf's slot is -creation_step
    minima = create_minima()
    for start in range(max(first_slot, block * _BLOCK_SIZE), min(size, (block + 1) * _BLOCK_SIZE), LANES):
        index = max(min(start, size - LANES), 0)  # the last vector overlaps, to end with the row
        if is_leaf:
            distances = read_lanes(store.matrix, row.origin + index)
        else:
            distances = load(store.union_rows, row.origin + index, LANES)
        weights, heights = load(clusters.weight, index, LANES), load(clusters.height, index, LANES)
        criteria = compute_criterion(recurrence, distances, row.weight, weights, row.height, heights)
        is_older = load(clusters.creation_step, index, LANES) < row.creation_step
        minima = update_minima(minima, where(is_older, criteria, np.inf), index)
    return minima


@inline
def _find_min_bound(bounds: Array) -> tuple[float, int]:
    minima = create_minima()
    for index in range(0, len(bounds), LANES):
        minima = update_minima(minima, load(bounds, index, LANES), index)
    return find_first_minimum(minima)
