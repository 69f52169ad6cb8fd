"""The search for k centres on sparse rows: several starts, then swaps, then a final descent from the best.

A swap dissolves a cluster that is cheap to remove, and starts a new one at a row. Every start and swap has its own
random generator, and their numbers depend only on the table's shape and on k.
"""

import math
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from klados.errors import InputError
from klados.methods.prototypes import budgets
from klados.methods.prototypes.kernels.points import UNASSIGNED, Centers
from klados.methods.prototypes.search import SearchOptions
from klados.methods.prototypes.sparse.groups import GroupMoves
from klados.methods.prototypes.sparse.points import SparsePoints, find_nearest_centers
from klados.methods.prototypes.sparse.seeding import choose_next_row, get_seeder
from klados.methods.prototypes.sparse.transfers import Descent, count_pass_operations, create_descent_job, run_transfers
from klados.runtime.arrays import Array
from klados.runtime.jobs import check_interrupt
from klados.runtime.resources import check_memory, get_cpu_count

_TRIAL_TOLERANCE = 2e-3  # for a descent that only ranks a start or a swap
_OPERATION_BUDGET = 16_000_000  # for one pass of every start; the swaps, which are shorter, get twice as much
_MAX_ALTERNATIONS = 2  # of group moves with transfers
_MAX_GROUP_ROUNDS = 2  # in each of them
_SWAPS_PER_CLUSTER = 4
_SWAPS_PER_ROUND = 4  # tried in parallel from the same partition
_CHEAPEST_CLUSTER_PROBABILITY = 0.35  # of being dissolved; that of the others falls geometrically
_RESULT_COPY_COUNT = 10  # the arrays of k × columns that building the result needs
_get_cost = attrgetter("cost")


class SparseFit(NamedTuple):
    """The centres, in tie-breaking order, and each point's nearest one with its cost there."""

    centers: Array
    labels: Array
    costs: Array
    pass_count: int
    converged: bool


def fit_sparse_points(points: SparsePoints, k: int, options: SearchOptions) -> SparseFit:
    """Fit k clusters to at least k points."""
    if options.algorithm == "online":
        raise InputError("algorithm='online' does not apply to a sparse matrix. Leave it out, or use 'batch'.")
    _check_memory(points, k)
    trial_count = _OPERATION_BUDGET // count_pass_operations(points, k)
    start_count = min(options.start_count, options.n_init or max(trial_count, 1))
    start_rng, swap_rng = np.random.default_rng(options.seed).spawn(2)
    job = create_descent_job("Trying starts", points, k, start_count)

    def try_start(rng: np.random.Generator) -> Descent:
        labels = _create_initial_labels(points, k, options, rng)
        if options.algorithm == "batch":
            return _run_batch_passes(points, labels, k, options.max_iter)
        return _descend(points, labels, k, options.max_iter)

    descents = sorted(job.map_nested(try_start, start_rng.spawn(start_count)), key=_get_cost)
    best, do_starts_agree = descents[0], start_count > 1 and math.isclose(descents[0].cost, descents[-1].cost)
    if options.swaps and k > 1 and not do_starts_agree:
        best = _try_swaps(points, best, min(_SWAPS_PER_CLUSTER * k, 2 * trial_count), options.max_iter, swap_rng)
    if options.algorithm == "transfers":
        best = run_transfers(points, best.labels, k, options.max_iter, 0)
    centers = points.compute_centers(best.labels, k)
    return SparseFit(centers, *_assign_to_all_centers(points, centers), best.pass_count, best.converged)


def iterate_partitions_by_k(points: SparsePoints, max_k: int, seed: int) -> Iterator[Descent]:
    """Yield a partition for each k from 1 up, as `global_kmeans` does. A new cluster starts at a row or a group."""
    last_k, max_passes, rng = min(max_k, len(points)), budgets.PASSES_PER_ADDED_CENTER, np.random.default_rng(seed)
    _check_memory(points, last_k)
    job, starts = create_descent_job("Adding centres", points, last_k, last_k), [np.zeros(len(points), np.int64)]
    for k in range(1, last_k + 1):
        descend = partial(run_transfers, points, k=k, max_passes=max_passes, tolerance=_TRIAL_TOLERANCE)
        descent = min(job.map_nested(descend, starts), key=_get_cost)
        yield descent
        if k < last_k:
            row_start = _start_cluster(points, descent.labels, descent.row_costs, k, rng)
            group_start = GroupMoves.from_labels(points, descent.labels, k).split_best_group(descent.labels)
            starts = [row_start] if group_start is None else [row_start, group_start]


def _create_initial_labels(points: SparsePoints, k: int, options: SearchOptions, rng: np.random.Generator) -> Array:
    """Return labels that give each cluster a point. Without initial centres, the other points are `UNASSIGNED`."""
    if isinstance(options.start, Centers):
        return _assign_to_all_centers(points, options.start.means.copy())[0]
    labels = np.full(len(points), UNASSIGNED)
    labels[get_seeder(options.start)(points, k, rng)] = np.arange(k)
    return labels


def _assign_to_all_centers(points: SparsePoints, centers: Array) -> tuple[Array, Array]:
    """Return each point's nearest centre and its cost. A centre without a point is moved to the costliest one."""
    for _ in range(len(centers)):
        labels, costs = find_nearest_centers(points.matrix, centers)
        if not len(empty_clusters := np.flatnonzero(np.bincount(labels, minlength=len(centers)) == 0)):
            return labels, costs
        costliest_rows = np.argsort(-costs, kind="stable")[: len(empty_clusters)]
        centers[empty_clusters] = points.matrix[costliest_rows].toarray()
    raise InputError(f"The rows differ only by rounding error, and do not form k={len(centers)} clusters. Lower k.")


def _run_batch_passes(points: SparsePoints, labels: Array, k: int, max_passes: int) -> Descent:
    """Descend by Lloyd's algorithm."""
    assigned_rows = np.flatnonzero(labels != UNASSIGNED)
    assigned = SparsePoints(points.matrix[assigned_rows], points.weights[assigned_rows], points.is_spherical)
    centers, pass_count, converged = assigned.compute_centers(labels[assigned_rows], k), 0, False
    while pass_count < max_passes and not converged:
        check_interrupt()
        previous_labels, (labels, costs) = labels, _assign_to_all_centers(points, centers)
        centers, converged = points.compute_centers(labels, k), np.array_equal(labels, previous_labels)
        pass_count += 1
    return Descent(labels, costs, np.zeros(k), float((points.weights * costs).sum()), pass_count, converged)


def _descend(points: SparsePoints, labels: Array, k: int, max_passes: int) -> Descent:
    """Alternate transfers with moves of groups, only as far as is needed to rank a start or a swap."""
    descent = run_transfers(points, labels, k, max_passes, _TRIAL_TOLERANCE)
    for _ in range(_MAX_ALTERNATIONS):
        if (moved_labels := _move_groups(points, descent.labels, k)) is descent.labels:
            break
        descent = run_transfers(points, moved_labels, k, max_passes, _TRIAL_TOLERANCE)
    return descent


def _move_groups(points: SparsePoints, labels: Array, k: int) -> Array:
    """Return the labels after several rounds of moves, or `labels` itself if no group moves."""
    for _ in range(_MAX_GROUP_ROUNDS):
        if (moved_labels := GroupMoves.from_labels(points, labels, k).move_groups(labels)) is None:
            break
        labels = moved_labels
    return labels


def _try_swaps(
    points: SparsePoints, best: Descent, swap_count: int, max_passes: int, rng: np.random.Generator
) -> Descent:
    k = len(best.removal_costs)
    job = create_descent_job("Swapping centres", points, k, _SWAPS_PER_ROUND)

    def try_swap(swap_rng: np.random.Generator) -> Descent:
        rank = (swap_rng.geometric(_CHEAPEST_CLUSTER_PROBABILITY) - 1) % k
        cluster = int(np.argsort(best.removal_costs, kind="stable")[rank])
        labels = np.where(best.labels == cluster, UNASSIGNED, best.labels)
        labels = _start_cluster(points, labels, best.row_costs, cluster, swap_rng)
        return _descend(points, labels, k, max_passes)

    for _ in range(swap_count // _SWAPS_PER_ROUND):
        best = min(best, *job.map_nested(try_swap, rng.spawn(_SWAPS_PER_ROUND)), key=_get_cost)
    return best


def _start_cluster(points: SparsePoints, labels: Array, costs: Array, cluster: int, rng: np.random.Generator) -> Array:
    """Return `labels` with one point moved to the empty `cluster`. It is not the only point of another cluster."""
    is_available = (labels == UNASSIGNED) | (np.bincount(labels + 1)[labels + 1] > 1)
    row, _ = choose_next_row(points, costs, is_available, rng)
    return np.where(np.arange(len(labels)) == row, cluster, labels)


def _check_memory(points: SparsePoints, k: int) -> None:
    copy_count = max(_RESULT_COPY_COUNT, min(get_cpu_count(), budgets.DEFAULT_START_COUNT))
    hint = "Leave out the rarest columns, or lower k or max_k."
    check_memory(8 * copy_count * k * points.matrix.shape[1], f"Fitting {k:,} clusters", hint)
