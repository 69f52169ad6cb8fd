"""A large neighbourhood search over feasible partitions, for the max-p-regions problem (Duque, Anselin and Rey, 2012).

Each iteration selects a *group* of a few adjacent regions, and partitions its rows again. New regions grow one at a
time from the group's periphery, each until it reaches a target total, and the remaining rows join an adjacent region.
The result replaces the group if it has more regions, or as many and a score that is lower by at most a threshold, which
falls to 0 (Dueck and Scheuer, 1990). The score is the between-region sum of squares or, in the search for more regions,
the sum of the squared totals. That concentrates the surplus in a few regions, until one of them can be split.

An iteration takes time linear in the group's rows. A *pass* is as many iterations as visit n rows in total. Within the
kernels, a region's label is the index of one of its rows, so new regions need no allocation of labels.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.hierarchy.min_size import SizeConstraint
from klados.methods.hierarchy.regions.problem import Graph, RegionPoints, get_edge_slice, sum_squared_differences
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, Progress, advance_progress

_UNASSIGNED, _ENCLAVE, _OUTSIDE_GROUP, _IN_FRONTIER = -1, -2, -3, -4  # an enclave is too small to be a region
_MAX_GROUP_REGIONS = 8
_MAX_GROUP_REGIONS_AT_FIXED_COUNT = 3
_WINDOW_LENGTH = 12  # only the oldest rows of a frontier are candidates, which keeps a region compact
_MAX_OVERSHOOT_TOLERANCE = 0.2  # as a fraction of `min_size`, like the next three
_PRIORITY_NOISE = 0.05
_DEGREE_FACTOR = 0.03  # a row with few unassigned neighbours joins first, before it becomes an enclave
_MAX_DISTANCE_FACTOR = 0.5
_SURPLUS_THRESHOLD = 0.1  # times the square of `min_size`
_MEAN_SQUARE_THRESHOLD = 6.0  # times the initial mean squared distance from a row to its region's mean
_MIN_PASSES, _MAX_PASSES, _ROW_VISIT_BUDGET = 10, 1000, 5_000_000
_MAX_PASSES_PER_ROW = 10  # a small graph has few partitions
_LEHMER_MULTIPLIER, _LEHMER_MODULUS = 48271, 2**31 - 1


class _GroupWorkspace(NamedTuple):
    """Scratch arrays. All but `random_state` have an entry for each row."""

    new_labels: Array  # `_OUTSIDE_GROUP` between iterations
    group_rows: Array
    is_in_group: Array  # by label
    queue: Array
    priorities: Array
    sums: Array  # by label and column
    region_weights: Array  # by label
    random_state: Array

    @classmethod
    def from_shape(cls, row_count: int, column_count: int) -> _GroupWorkspace:
        return cls(
            new_labels=np.full(row_count, _OUTSIDE_GROUP),
            group_rows=np.empty(row_count, np.int64),
            is_in_group=np.zeros(row_count, bool),
            queue=np.empty(row_count, np.int64),
            priorities=np.empty(row_count),
            sums=np.zeros((row_count, column_count)),
            region_weights=np.zeros(row_count),
            random_state=np.ones(1, np.int64),
        )


class _Schedule(NamedTuple):
    """The goal and the length of a search."""

    target_count: int  # the region count at which to stop, or 0 to keep the count and lower the sum of squares
    initial_threshold: float
    pass_count: int


def maximize_region_count(graph: Graph, constraint: SizeConstraint, islands: Array) -> Array:
    """Return the labels of as many feasible regions as the search finds. Each of `islands` must be feasible."""
    no_columns = RegionPoints(np.empty((len(islands), 0)), np.ones(len(islands)))
    upper_bound = int((np.bincount(islands, constraint.sizes) // constraint.min_size).sum())
    schedule = _Schedule(upper_bound, _SURPLUS_THRESHOLD, _choose_pass_count(len(islands)))
    return _run_search("Finding regions", graph, constraint, no_columns, islands, schedule)


def recombine_regions(graph: Graph, constraint: SizeConstraint, points: RegionPoints, labels: Array) -> Array:
    """Return the labels of as many feasible regions as `labels` has, usually with a lower sum of squares."""
    threshold = _MEAN_SQUARE_THRESHOLD * points.compute_mean_square(labels)
    schedule = _Schedule(0, threshold, _choose_pass_count(len(labels)))
    return _run_search("Recombining regions", graph, constraint, points, labels, schedule)


def _choose_pass_count(row_count: int) -> int:
    return min(max(_ROW_VISIT_BUDGET // row_count, _MIN_PASSES), _MAX_PASSES, _MAX_PASSES_PER_ROW * row_count)


def _run_search(
    stage: str, graph: Graph, constraint: SizeConstraint, points: RegionPoints, labels: Array, schedule: _Schedule
) -> Array:
    first_rows = np.unique(labels, return_index=True)[1]
    labels, workspace = first_rows[labels], _GroupWorkspace.from_shape(*points.coordinates.shape)
    job = Job(stage, schedule.pass_count * (len(graph.neighbors) + points.coordinates.size), schedule.pass_count)
    job.run(_search_groups, graph, constraint, points, labels, first_rows, schedule, workspace, job.progress)
    return np.unique(labels, return_inverse=True)[1]


@lean_kernel
def _search_groups(
    graph: Graph,
    constraint: SizeConstraint,
    points: RegionPoints,
    labels: Array,
    first_rows: Array,
    schedule: _Schedule,
    workspace: _GroupWorkspace,
    progress: Progress,
) -> None:
    keeps_count, region_count = schedule.target_count == 0, len(first_rows)
    max_group_regions = _MAX_GROUP_REGIONS_AT_FIXED_COUNT if keeps_count else _MAX_GROUP_REGIONS
    iteration, visit_count, max_visits = 0, 0, schedule.pass_count * len(labels)
    while visit_count < max_visits and region_count != schedule.target_count:
        # The first groups are the islands. From the end of a sequence, one such iteration is optimal.
        if iteration < len(first_rows) and not keeps_count:
            start_row, group_limit = first_rows[iteration], 1
        else:
            start_row = int(_draw_uniform(workspace) * len(labels))
            group_limit = 2 + int(_draw_uniform(workspace) * (max_group_regions - 1))
        row_count, old_count = _collect_group(graph, labels, start_row, group_limit, workspace)
        rows = workspace.group_rows[:row_count]
        new_count = _partition_group(graph, constraint, points, rows, old_count if keeps_count else 0, workspace)
        is_accepted = new_count > old_count
        if new_count == old_count:
            threshold = _draw_uniform(workspace) * schedule.initial_threshold * (1 - visit_count / max_visits)
            old_score = _compute_score(constraint, points, labels, rows, workspace)
            is_accepted = (
                _compute_score(constraint, points, workspace.new_labels, rows, workspace) > old_score - threshold
            )
        for row in rows:
            labels[row] = workspace.new_labels[row] if is_accepted else labels[row]
            workspace.new_labels[row], workspace.is_in_group[row] = _OUTSIDE_GROUP, False
        region_count += max(new_count - old_count, 0)
        iteration += 1
        visit_count += row_count
        if visit_count % len(labels) < row_count and advance_progress(progress):
            return


@inline
def _draw_uniform(workspace: _GroupWorkspace) -> float:
    """Return the next number in (0, 1) from the Lehmer generator of Park and Miller (1993)."""
    workspace.random_state[0] = workspace.random_state[0] * _LEHMER_MULTIPLIER % _LEHMER_MODULUS
    return float(workspace.random_state[0] / _LEHMER_MODULUS)


@step
def _collect_group(
    graph: Graph, labels: Array, start_row: int, group_limit: int, workspace: _GroupWorkspace
) -> tuple[int, int]:
    """Fill `group_rows` breadth-first with the first `group_limit` regions. Return the row and region counts."""
    rows, new_labels, is_in_group = workspace.group_rows, workspace.new_labels, workspace.is_in_group
    rows[0], new_labels[start_row], is_in_group[labels[start_row]] = start_row, _UNASSIGNED, True
    head, row_count, region_count = 0, 1, 1
    while head < row_count:
        for neighbor in graph.neighbors[get_edge_slice(graph, rows[head])]:
            if region_count < group_limit and not is_in_group[labels[neighbor]]:
                is_in_group[labels[neighbor]] = True
                region_count += 1
            if is_in_group[labels[neighbor]] and new_labels[neighbor] == _OUTSIDE_GROUP:
                rows[row_count], new_labels[neighbor] = neighbor, _UNASSIGNED
                row_count += 1
        head += 1
    return row_count, region_count


@step
def _partition_group(
    graph: Graph,
    constraint: SizeConstraint,
    points: RegionPoints,
    rows: Array,
    fixed_count: int,
    workspace: _GroupWorkspace,
) -> int:
    """Write a partition of `rows` to `new_labels`. Return its region count, at most `fixed_count` unless that is 0."""
    target_total, region_count = constraint.min_size, 0
    if fixed_count:
        group_total = 0.0
        for row in rows:
            group_total += constraint.sizes[row]
        target_total += _draw_uniform(workspace) * (group_total / fixed_count - constraint.min_size)
    for seed in rows[::-1]:
        if workspace.new_labels[seed] == _UNASSIGNED and not 0 < fixed_count == region_count:
            region_count += _grow_region(graph, constraint, points, seed, target_total, workspace)
    _extend_regions(graph, workspace.new_labels, rows, workspace.queue)
    return region_count


@step
def _grow_region(
    graph: Graph,
    constraint: SizeConstraint,
    points: RegionPoints,
    seed: int,
    target_total: float,
    workspace: _GroupWorkspace,
) -> int:
    """Grow a region over unassigned rows. Return 1 if it is feasible, or else mark its rows as enclaves and return 0.

    The region is `queue[:head]`, and its frontier is `queue[head:tail]`.
    """
    new_labels, queue, coordinates = workspace.new_labels, workspace.queue, points.coordinates
    tolerance = _draw_uniform(workspace) * _MAX_OVERSHOOT_TOLERANCE
    distance_factor = _draw_uniform(workspace) * _MAX_DISTANCE_FACTOR
    queue[0], workspace.priorities[seed] = seed, 0.0
    head, tail, total = 0, 1, 0.0
    while head < tail and total < target_total:
        window = queue[head : min(head + _WINDOW_LENGTH, tail)]
        index = _select_candidate(constraint, window, workspace.priorities, target_total - total, tolerance)
        row = window[index]
        window[index], window[0] = window[0], row
        new_labels[row] = seed
        total += constraint.sizes[row]
        head += 1
        for neighbor in graph.neighbors[get_edge_slice(graph, row)]:
            if new_labels[neighbor] == _UNASSIGNED:
                distance = sum_squared_differences(coordinates[neighbor], coordinates[seed])
                degree = _count_unassigned_neighbors(graph, new_labels, neighbor)
                noise = _PRIORITY_NOISE * _draw_uniform(workspace)
                workspace.priorities[neighbor] = distance_factor * distance + _DEGREE_FACTOR * degree + noise
                queue[tail], new_labels[neighbor] = neighbor, _IN_FRONTIER
                tail += 1
    for row in queue[head:tail]:
        new_labels[row] = _UNASSIGNED
    if total >= constraint.min_size:
        return 1
    for row in queue[:head]:
        new_labels[row] = _ENCLAVE
    return 0


@inline
def _count_unassigned_neighbors(graph: Graph, labels: Array, row: int) -> int:
    count = 0
    for neighbor in graph.neighbors[get_edge_slice(graph, row)]:
        count += int(labels[neighbor] == _UNASSIGNED)
    return count


@inline
def _select_candidate(
    constraint: SizeConstraint, window: Array, priorities: Array, deficit: float, tolerance: float
) -> int:
    """Return the index in `window` of the next row. A row that fills `deficit` to within `tolerance` is preferred."""
    best_index, best_score = 0, np.inf
    for index in range(len(window)):
        overshoot = (constraint.sizes[window[index]] - deficit) / constraint.min_size
        score = priorities[window[index]] + (overshoot - tolerance if overshoot >= 0 else 0.0)
        if score < best_score:
            best_index, best_score = index, score
    return best_index


def assign_remaining_rows(graph: Graph, labels: Array) -> Array:
    """Return `labels` with each −1 replaced by the label of the region that is the fewest edges away."""
    labels = labels.copy()
    _assign_remaining_rows(graph, labels, np.arange(len(labels)), np.empty(len(labels), np.int64))
    return labels


@lean_kernel
def _assign_remaining_rows(graph: Graph, labels: Array, rows: Array, queue: Array) -> None:
    _extend_regions(graph, labels, rows, queue)


@step
def _extend_regions(graph: Graph, labels: Array, rows: Array, queue: Array) -> None:
    """Extend the regions among `rows` breadth-first over the unassigned rows and the enclaves."""
    head = tail = 0
    for row in rows:
        if labels[row] >= 0:
            queue[tail] = row
            tail += 1
    while head < tail < len(rows):
        for neighbor in graph.neighbors[get_edge_slice(graph, queue[head])]:
            if _OUTSIDE_GROUP < labels[neighbor] < 0:
                queue[tail], labels[neighbor] = neighbor, labels[queue[head]]
                tail += 1
        head += 1


@step
def _compute_score(
    constraint: SizeConstraint, points: RegionPoints, labels: Array, rows: Array, workspace: _GroupWorkspace
) -> float:
    """Return the score of a group's partition. The search for more regions passes `points` without columns."""
    if points.coordinates.shape[1]:
        return _compute_between_sum(points, labels, rows, workspace)
    totals, score = workspace.region_weights, 0.0
    for row in rows:
        totals[labels[row]] += constraint.sizes[row] / constraint.min_size
    for row in rows:
        score += totals[row] * totals[row]
        totals[row] = 0.0
    return score


@step
def _compute_between_sum(points: RegionPoints, labels: Array, rows: Array, workspace: _GroupWorkspace) -> float:
    """Return the sum of squares of the regions' means about the first row. It rises as that within them falls."""
    coordinates, sums, region_weights = points.coordinates, workspace.sums, workspace.region_weights
    for row in rows:
        region_weights[labels[row]] += points.weights[row]
        for column in range(coordinates.shape[1]):
            sums[labels[row], column] += points.weights[row] * (coordinates[row, column] - coordinates[rows[0], column])
    total = 0.0
    for row in rows:
        if labels[row] == row:
            for column in range(coordinates.shape[1]):
                total += sums[row, column] * sums[row, column] / region_weights[row]
                sums[row, column] = 0.0
            region_weights[row] = 0.0
    return total
