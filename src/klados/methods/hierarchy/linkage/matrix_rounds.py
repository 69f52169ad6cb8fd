"""Shrink a large matrix in rounds of reciprocal nearest neighbours, for a reducible linkage.

A round streams through the condensed matrix in parallel. It writes the smaller matrix of the remaining clusters, and
finds their nearest neighbours while each new row is still in the CPU cache. A union takes the position of its earlier
child, so the clusters keep their order. When a round merges too few clusters, the generic algorithm finishes.

*Earlier* and *later* refer to indices in the matrix, not to creation steps.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from klados.distance.kernels import condensed
from klados.distance.kernels.tiles import LANES
from klados.distance.spaces.scaling import MatrixReader, PlainMatrix, read_distance, read_lanes
from klados.methods.hierarchy.linkage.argmin import create_minima, find_first_minimum, update_minima
from klados.methods.hierarchy.linkage.clusters import Clusters
from klados.methods.hierarchy.linkage.linkages import MergePair, Recurrence, compute_criterion, update_distance
from klados.methods.hierarchy.linkage.matrix_store import merge_matrix
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.linkage.reciprocal import find_reciprocal_pairs
from klados.runtime.arrays import Array, as_readonly, signed, unsigned
from klados.runtime.bits import prefetch
from klados.runtime.jit import inline, kernel, lean_kernel, step
from klados.runtime.jobs import Job, Progress, advance_progress
from klados.runtime.simd import load, minimum, store

_ROUND_CLUSTER_THRESHOLD = 2500  # rounds start above this cluster count, and continue down to half of it
# Rounds stop once one would merge under 5% of the clusters. On a large matrix, whose columns the generic algorithm
# reads slowly, they go on down to 2.5%. Beyond either limit, it is faster on one thread than rounds are on two.
_MIN_MERGED_FRACTION, _MIN_LARGE_MERGED_FRACTION = 0.05, 0.025
_LARGE_CLUSTER_THRESHOLD = 6000
_PREFETCH_DISTANCE = 64  # rows, when reading down a column


class RoundState(NamedTuple):
    """The clusters between two rounds, and their distances."""

    matrix: MatrixReader
    origins: Array  # the pair (i, j), with i < j, is at `origins[i] + j`
    clusters: Clusters

    @classmethod
    def from_matrix(cls, matrix: MatrixReader, clusters: Clusters) -> RoundState:
        return cls(matrix, condensed.compute_origins(len(clusters.weight)), clusters)

    def make_readonly(self) -> RoundState:
        """Return a read-only view, so that every round runs the same compiled code."""
        return self._replace(matrix=self.matrix._replace(values=as_readonly(self.matrix.values)))


class RoundNeighbors(NamedTuple):
    """The result of a scan of all rows. A row holds only a cluster's distances to later clusters."""

    later: Array  # each cluster's nearest among those after it
    to_later: Array  # the criterion to that one
    to_earlier: Array  # by row range and cluster: the minimum criterion from the rows in that range


class RowRange(NamedTuple):
    """A range of rows for one thread."""

    range_index: int
    start: int
    stop: int


class RoundPlan(NamedTuple):
    """The mapping from the clusters after a round (new) to those before it (old)."""

    heavier: Array  # for each new cluster, its heavier child
    lighter: Array  # its lighter child; equal to `heavier` for a cluster that does not merge
    unions: Array  # the new clusters that have two children, in ascending order


def merge_in_rounds(matrix: MatrixReader, recurrence: Recurrence, clusters: Clusters, may_overwrite: bool) -> Merges:
    """Return all merges of `clusters`, in order, given their distances in `matrix`."""
    if len(clusters.weight) <= _ROUND_CLUSTER_THRESHOLD:
        return merge_matrix(matrix, recurrence, clusters)
    state = RoundState.from_matrix(matrix, clusters).make_readonly()
    representatives = np.arange(len(clusters.weight))  # one input cluster of each current cluster
    neighbors = _run_over_rows(len(representatives), partial(_search_rows, state, recurrence))
    # Double buffering: each round reads one buffer and writes the other.
    # The input matrix is used as a buffer only if `may_overwrite`.
    current_buffer = matrix.values if may_overwrite else None
    spare_buffer = None
    rounds = []
    while len(representatives) > _ROUND_CLUSTER_THRESHOLD / 2:
        to_nearest = np.minimum(neighbors.to_later, neighbors.to_earlier.min(axis=0))
        merges = find_reciprocal_pairs(neighbors.later, neighbors.to_later, to_nearest, state.clusters.weight)
        is_large = len(representatives) > _LARGE_CLUSTER_THRESHOLD
        min_fraction = _MIN_LARGE_MERGED_FRACTION if is_large else _MIN_MERGED_FRACTION
        if len(merges.heights) < min_fraction * len(representatives):
            break
        rounds.append(merges.map_indices(representatives))
        plan, clusters = _plan_round(state.clusters, merges)
        representatives = representatives[plan.heavier]
        pair_count = len(representatives) * (len(representatives) - 1) // 2
        out = np.empty(pair_count) if spare_buffer is None else spare_buffer[:pair_count]
        next_state = RoundState.from_matrix(PlainMatrix(out), clusters)
        neighbors = _run_over_rows(len(representatives), partial(_shrink_rows, state, plan, next_state, recurrence))
        state = next_state.make_readonly()
        spare_buffer, current_buffer = current_buffer, out
    del spare_buffer
    remaining_merges = merge_matrix(state.matrix, recurrence, state.clusters).map_indices(representatives)
    return Merges.from_batches([*rounds, remaining_merges]).sort_by_height()


def _plan_round(old: Clusters, merges: Merges) -> tuple[RoundPlan, Clusters]:
    """Return the plan and the clusters after `merges`, which must be sorted by their earlier child."""
    a, b = merges.pairs.T
    remaining = np.delete(np.arange(len(old.weight)), np.maximum(a, b))
    plan = RoundPlan(remaining.copy(), remaining.copy(), np.searchsorted(remaining, np.minimum(a, b)))
    plan.heavier[plan.unions] = a
    plan.lighter[plan.unions] = b
    new = Clusters.from_weights(old.weight[remaining], old.height[remaining])
    new.weight[plan.unions] = old.weight[a] + old.weight[b]
    new.height[plan.unions] = merges.heights
    return plan, new


def _run_over_rows(size: int, task: Callable[[RoundNeighbors, RowRange, Progress], None]) -> RoundNeighbors:
    """Run `task` in parallel over ranges of rows that cover equal areas of the triangular matrix."""
    row_ranges = [RowRange(i, rows.start, rows.stop) for i, rows in enumerate(condensed.split_into_equal_areas(size))]
    neighbors = RoundNeighbors(np.zeros(size, np.int64), np.empty(size), np.empty((len(row_ranges), size)))

    def run_range(row_range: RowRange) -> None:
        neighbors.to_earlier[row_range.range_index].fill(np.inf)
        task(neighbors, row_range, job.progress)

    job = Job("Merging neighbours", size * size // 2, size)
    job.map(run_range, row_ranges)
    return neighbors


@lean_kernel
def _search_rows(
    state: RoundState, recurrence: Recurrence, neighbors: RoundNeighbors, row_range: RowRange, progress: Progress
) -> None:
    """Find the neighbours for the first round."""
    for row in range(row_range.start, row_range.stop):
        _search_row(state, recurrence, neighbors, row_range.range_index, row)
        if advance_progress(progress):
            return


@step
def _search_row(
    state: RoundState, recurrence: Recurrence, neighbors: RoundNeighbors, range_index: int, row: int
) -> None:
    """Find the nearest later neighbour of `row`, and update `to_earlier` for every later cluster."""
    weight, height, _ = state.clusters
    row_weight, row_height = weight[row], height[row]
    origin = state.origins[row]
    vector_stop = len(weight) - (len(weight) - row - 1) % LANES  # the end of the last full SIMD vector
    minima = create_minima()
    for column in range(row + 1, vector_stop, LANES):
        distances = read_lanes(state.matrix, origin + column)
        criteria = compute_criterion(
            recurrence, distances, row_weight, load(weight, column, LANES), row_height, load(height, column, LANES)
        )
        store(
            neighbors.to_earlier,
            (range_index, column),
            minimum(load(neighbors.to_earlier, (range_index, column), LANES), criteria),
        )
        minima = update_minima(minima, criteria, column)
    min_criterion, nearest_column = find_first_minimum(minima)
    for column in range(vector_stop, len(weight)):
        value = compute_criterion(
            recurrence,
            read_distance(state.matrix, origin + column),
            row_weight,
            weight[column],
            row_height,
            height[column],
        )
        neighbors.to_earlier[range_index, column] = min(neighbors.to_earlier[range_index, column], value)
        if value < min_criterion:
            min_criterion, nearest_column = value, column
    neighbors.to_later[row] = min_criterion
    neighbors.later[row] = nearest_column


@kernel
def _shrink_rows(
    old: RoundState,
    plan: RoundPlan,
    new: RoundState,
    recurrence: Recurrence,
    neighbors: RoundNeighbors,
    row_range: RowRange,
    progress: Progress,
) -> None:
    """Write `row_range` of the new matrix, and find the neighbours for the next round."""
    weight, height, _ = old.clusters
    to_old = np.empty(len(weight))  # from the new row's cluster to the old clusters
    to_lighter = np.empty(len(weight))
    child_distances = np.empty(len(plan.unions))
    _read_child_distances(old, plan, child_distances)
    union = 0  # the index in `plan.unions` of the first union at or after `row`
    while union < len(plan.unions) and plan.unions[union] < row_range.start:
        union += 1
    for row in range(row_range.start, row_range.stop):
        a, b = plan.heavier[row], plan.lighter[row]
        first_column = min(a, b) + 1  # no later cluster has a child before this index
        _read_row(old, a, first_column, to_old)
        if a != b:
            _read_row(old, b, first_column, to_lighter)
            pair = _get_merge_pair(old, plan, child_distances, union)
            for c in range(unsigned(first_column), unsigned(len(weight))):
                to_old[c] = update_distance(recurrence, pair, to_old[c], to_lighter[c], weight[c], height[c])
            union += 1
        _write_row(old, plan, child_distances, new, recurrence, row, union, to_old)
        _search_row(new, recurrence, neighbors, row_range.range_index, row)
        if advance_progress(progress):
            return


@inline
def _read_child_distances(old: RoundState, plan: RoundPlan, out: Array) -> None:
    """Write the distance between the two children of each union to `out`."""
    for union in range(len(plan.unions)):
        a, b = plan.heavier[plan.unions[union]], plan.lighter[plan.unions[union]]
        out[union] = read_distance(old.matrix, old.origins[min(a, b)] + max(a, b))


@inline
def _get_merge_pair(old: RoundState, plan: RoundPlan, child_distances: Array, union: int) -> MergePair:
    weight, height, _ = old.clusters
    cluster = unsigned(plan.unions[unsigned(union)])
    a, b = unsigned(plan.heavier[cluster]), unsigned(plan.lighter[cluster])
    return MergePair(weight[a], weight[b], child_distances[unsigned(union)], height[a], height[b])


@step
def _read_row(state: RoundState, row: int, first_column: int, out: Array) -> None:
    """Set `out[c]` to the distance from cluster `row` to cluster c, for every c >= `first_column`."""
    for earlier in range(first_column, row):
        prefetch(state.matrix.values, state.origins[unsigned(min(earlier + _PREFETCH_DISTANCE, row))] + row)
        out[unsigned(earlier)] = read_distance(state.matrix, unsigned(state.origins[unsigned(earlier)] + row))
    out[row] = 0.0
    origin = unsigned(state.origins[row])
    for later in range(unsigned(row + 1), unsigned(len(out))):
        out[later] = read_distance(state.matrix, origin + later)


@inline
def _write_row(
    old: RoundState,
    plan: RoundPlan,
    child_distances: Array,
    new: RoundState,
    recurrence: Recurrence,
    row: int,
    union: int,
    to_old: Array,
) -> None:
    """Write `row` of the new matrix from its distances `to_old`. `plan.unions[union:]` are the later unions."""
    origin = new.origins[row]
    out, heavier = new.matrix.values[origin + row + 1 :], plan.heavier[row + 1 :]
    for column in range(len(heavier)):
        out[column] = to_old[unsigned(heavier[column])]
    # The copied values are final for unmerged clusters. The columns of unions need the recurrence.
    row_weight, row_height = new.clusters.weight[row], new.clusters.height[row]
    for later in range(union, len(plan.unions)):
        cluster = unsigned(plan.unions[unsigned(later)])
        dac, dbc = to_old[unsigned(plan.heavier[cluster])], to_old[unsigned(plan.lighter[cluster])]
        pair = _get_merge_pair(old, plan, child_distances, later)
        new.matrix.values[origin + signed(cluster)] = update_distance(
            recurrence, pair, dac, dbc, row_weight, row_height
        )
