"""Move single rows to adjacent regions, while every region stays connected and non-empty.

A transfer is made if it lowers the sum of squares, by Hartigan's criterion, plus `penalty` times the violation of
`min_size`. An infinite penalty keeps a feasible partition feasible. A penalty that rises gradually repairs an
infeasible one, and moves the cheapest rows first. The violation is convex in a region's deficit, so a region can take
rows from a neighbour that has no surplus, which in turn takes rows from its own neighbours.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.hierarchy.min_size import SizeConstraint
from klados.methods.hierarchy.regions.problem import (
    MIN_WEIGHT,
    Graph,
    RegionPoints,
    get_edge_slice,
    sum_squared_differences,
)
from klados.methods.hierarchy.structure import find_root
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job

_MAX_PASSES = 100
_MAX_VISITS_PER_ROW = 20  # in one pass, after which the means are recomputed
_RELATIVE_PENALTIES = (2.0 ** np.arange(-4, 24)).tolist()  # times the mean weight of a region
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-9, 1e-24  # a smaller gain may be rounding error
_SEARCH_BUDGET_PER_ROW, _MIN_SEARCH_BUDGET = 4, 200_000  # the rows that the connectivity tests of one pass may visit
_LOCAL_SEARCH_LENGTH = 32  # the rows that one test may visit after that
_UNVISITED = -1


class _Regions(NamedTuple):
    """The label of each row, and the statistics of each region."""

    labels: Array
    means: Array
    weights: Array
    totals: Array


class _TransferWorkspace(NamedTuple):
    """Scratch arrays. All but `search_budget` have an entry for each row."""

    pending_rows: Array  # a circular queue
    is_pending: Array
    search_budget: Array
    search_queue: Array
    search_ids: Array  # the breadth-first search that reached each row
    parents: Array  # a union-find forest of the searches
    frontier_sizes: Array  # by root of that forest

    @classmethod
    def from_size(cls, row_count: int) -> _TransferWorkspace:
        search_arrays = np.full((4, row_count), _UNVISITED)
        search_budget = np.array([max(_SEARCH_BUDGET_PER_ROW * row_count, _MIN_SEARCH_BUDGET)])
        return cls(np.arange(row_count), np.ones(row_count, bool), search_budget, *search_arrays)


def transfer_rows(graph: Graph, constraint: SizeConstraint, points: RegionPoints, labels: Array) -> Array:
    """Return feasible `labels` after the transfers that lower the sum of squares and keep them feasible."""
    labels = labels.copy()
    for _ in range(_MAX_PASSES):
        if not _run_pass(graph, constraint, points, labels, np.inf):
            break
    return labels


def repair_regions(graph: Graph, constraint: SizeConstraint, points: RegionPoints, labels: Array) -> Array | None:
    """Return `labels` after the transfers that make them feasible, or None if none are found."""
    labels, mean_weight = labels.copy(), float(points.weights.sum() / (labels.max() + 1))
    for relative_penalty in _RELATIVE_PENALTIES:
        if constraint.is_met_by(labels):
            break
        _run_pass(graph, constraint, points, labels, relative_penalty * mean_weight)
    return labels if constraint.is_met_by(labels) else None


def _run_pass(graph: Graph, constraint: SizeConstraint, points: RegionPoints, labels: Array, penalty: float) -> int:
    regions = _Regions(labels, *points.compute_means(labels), np.bincount(labels, constraint.sizes))
    job = Job("Moving rows between regions", _MAX_VISITS_PER_ROW * (len(graph.neighbors) + points.coordinates.size))
    return job.run(_visit_rows, graph, constraint, points, regions, penalty, _TransferWorkspace.from_size(len(labels)))


@lean_kernel
def _visit_rows(
    graph: Graph,
    constraint: SizeConstraint,
    points: RegionPoints,
    regions: _Regions,
    penalty: float,
    workspace: _TransferWorkspace,
) -> int:
    """Try to transfer each row, and again the neighbours of each transferred row. Return the number of transfers."""
    row_count = len(regions.labels)
    head, tail, transfer_count = 0, row_count, 0
    while head < min(tail, _MAX_VISITS_PER_ROW * row_count):
        row = workspace.pending_rows[head % row_count]
        workspace.is_pending[row] = False
        head += 1
        target = _select_target(graph, constraint, points, regions, penalty, row)
        if target == regions.labels[row] or not _is_removable(graph, regions.labels, row, workspace):
            continue
        _update_region(constraint, points, regions, row, -1.0)
        regions.labels[row] = target
        _update_region(constraint, points, regions, row, 1.0)
        transfer_count += 1
        for neighbor in graph.neighbors[get_edge_slice(graph, row)]:
            if not workspace.is_pending[neighbor]:
                workspace.pending_rows[tail % row_count], workspace.is_pending[neighbor] = neighbor, True
                tail += 1
    return transfer_count


@inline
def _select_target(
    graph: Graph, constraint: SizeConstraint, points: RegionPoints, regions: _Regions, penalty: float, row: int
) -> int:
    """Return the region in which `row` costs the least: its own, or an adjacent one."""
    source: int = regions.labels[row]
    best_target, best_cost = source, np.inf
    for neighbor in graph.neighbors[get_edge_slice(graph, row)]:
        target = regions.labels[neighbor]
        if target != source and target != best_target:
            cost = _compute_cost(constraint, points, regions, penalty, row, target)
            if cost < best_cost:
                best_target, best_cost = target, cost
    if best_target == source:
        return source
    gain = _compute_cost(constraint, points, regions, penalty, row, source) - best_cost
    return best_target if gain > _RELATIVE_TOLERANCE * abs(best_cost) + _ABSOLUTE_TOLERANCE else source


@step
def _compute_cost(
    constraint: SizeConstraint, points: RegionPoints, regions: _Regions, penalty: float, row: int, region: int
) -> float:
    """Return the objective of `region` with `row`, minus that without it."""
    weight, size, is_member = points.weights[row], constraint.sizes[row], regions.labels[row] == region
    new_weight = max(regions.weights[region] + (-weight if is_member else weight), MIN_WEIGHT)
    distance = sum_squared_differences(points.coordinates[row], regions.means[region])
    cost: float = weight * regions.weights[region] / new_weight * distance
    other_total = regions.totals[region] - (size if is_member else 0.0)
    relief = _compute_violation(constraint, other_total) - _compute_violation(constraint, other_total + size)
    return cost - penalty * relief if relief > 0 else cost


@inline
def _compute_violation(constraint: SizeConstraint, total: float) -> float:
    if total >= constraint.min_size:
        return 0.0
    deficit = (constraint.min_size - total) / constraint.min_size
    return deficit * (1 + deficit)


@step
def _update_region(constraint: SizeConstraint, points: RegionPoints, regions: _Regions, row: int, sign: float) -> None:
    """Add `row` to the statistics of its region if `sign` is 1, or remove it if `sign` is −1."""
    region, weight = regions.labels[row], sign * points.weights[row]
    regions.totals[region] += sign * constraint.sizes[row]
    regions.weights[region] = max(regions.weights[region] + weight, MIN_WEIGHT)
    mean, share = regions.means[region], weight / regions.weights[region]
    for column in range(len(mean)):
        mean[column] += share * (points.coordinates[row, column] - mean[column])


@step
def _is_removable(graph: Graph, labels: Array, row: int, workspace: _TransferWorkspace) -> bool:
    """Return True if the region of `row` is connected and non-empty without it.

    A breadth-first search starts from each of the row's neighbours in the region, and searches that meet are united.
    All advance together until one is left or one has no frontier, so only a small part of a large region is visited.
    A test that exceeds `search_budget` returns False, which keeps the time of a pass linear.
    """
    queue, search_ids = workspace.search_queue, workspace.search_ids
    parents, frontier_sizes = workspace.parents, workspace.frontier_sizes
    head = tail = 0
    for neighbor in graph.neighbors[get_edge_slice(graph, row)]:
        if labels[neighbor] == labels[row]:
            queue[tail], search_ids[neighbor], parents[tail], frontier_sizes[tail] = neighbor, tail, tail, 1
            tail += 1
    search_count = tail
    while search_count > 1 and head < max(workspace.search_budget[0], _LOCAL_SEARCH_LENGTH):
        root = find_root(parents, search_ids[queue[head]])
        for neighbor in graph.neighbors[get_edge_slice(graph, queue[head])]:
            if labels[neighbor] != labels[row] or neighbor == row:
                continue
            if search_ids[neighbor] == _UNVISITED:
                queue[tail], search_ids[neighbor] = neighbor, root
                frontier_sizes[root] += 1
                tail += 1
            other_root = find_root(parents, search_ids[neighbor])
            if other_root != root:
                parents[other_root] = root
                frontier_sizes[root] += frontier_sizes[other_root]
                search_count -= 1
        head += 1
        frontier_sizes[root] -= 1
        if frontier_sizes[root] == 0:
            break
    workspace.search_budget[0] -= max(head - _LOCAL_SEARCH_LENGTH, 0)
    for visited_row in queue[:tail]:
        search_ids[visited_row] = _UNVISITED
    return search_count == 1
