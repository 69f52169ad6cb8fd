"""The costs for k = 1, 2, 3 and so on, by adding one centre at a time.

This is the fast global k-means of Likas, Vlassis and Verbeek (2003): keep the centres of k − 1 clusters, add the row
that would lower the cost most, and descend. Neither step can raise the cost, so it never rises with k.

They try every row and descend to convergence. We try a few rows, drawn as in greedy k-means++, and make only a few
batch passes, since the later steps go on improving the same centres.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from klados.methods.prototypes import budgets
from klados.methods.prototypes.kernels.bounds import add_left_factor
from klados.methods.prototypes.kernels.kmeans_plus_plus import choose_next_row
from klados.methods.prototypes.kernels.lloyd import compute_total_cost, run_assignment_pass
from klados.methods.prototypes.kernels.local_search import DescentOptions, finish_batch_pass
from klados.methods.prototypes.kernels.momentum import Drift
from klados.methods.prototypes.kernels.parts import count_parts
from klados.methods.prototypes.kernels.points import (
    Centers,
    PartitionState,
    Points,
    SufficientStatistics,
    allocate_panel_costs,
)
from klados.methods.prototypes.kernels.working_set import run_descent
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job

_DESCENT = DescentOptions(budgets.PASSES_PER_ADDED_CENTER - 1, use_transfers=False)  # follows the first pass


def iterate_costs_by_k(points: Points, max_k: int, seed: int | None) -> Iterator[tuple[float, Centers]]:
    """Lazily yield the total cost and the centres for each k from 1 up.

    Args:
        points: Deduplicated points, so that the rows of positive weight are distinct.
        max_k: The last k, unless there are fewer distinct rows.
        seed: The seed for drawing candidates. The results for smaller k do not depend on `max_k`.
    """
    rng = np.random.default_rng(seed)
    distinct_count = int(np.count_nonzero(points.row_weights))
    last_k = min(max_k, distinct_count)
    candidate_count = budgets.count_global_candidates(distinct_count)
    # Size every step as the last one, so that a long curve runs compiled from k = 1.
    job = Job("Adding centres", points.value_count * (candidate_count + last_k * budgets.PASSES_PER_ADDED_CENTER))
    points = add_left_factor(points) if budgets.allows_bounds(points, last_k) else points  # for the candidates
    centers, state = Centers.create_empty(points, 0), PartitionState.create_unassigned(points, 0)
    min_cost = np.inf
    for _ in range(last_k):
        state = _append_empty_cluster(points, state)
        add_center = partial(_add_center, points, centers, state, rng.random((1, candidate_count)), job)
        cost, centers = add_center() if count_parts(points, len(state.panel_costs)) > 1 else job.run(add_center)
        min_cost = min(min_cost, cost)  # only rounding can make a cost rise
        yield min_cost, centers.copy()


def _append_empty_cluster(points: Points, state: PartitionState) -> PartitionState:
    statistics = SufficientStatistics(
        *(np.concatenate(sums) for sums in zip(state.statistics, SufficientStatistics.create_empty(points, 1)))
    )
    return state._replace(statistics=statistics, panel_costs=allocate_panel_costs(len(state.panel_costs) + 1))


def _add_center(
    points: Points, centers: Centers, state: PartitionState, uniforms: Array, job: Job
) -> tuple[float, Centers]:
    """Add a centre and make a few batch passes. Before and after, `state` has every row at its nearest centre."""
    added = Centers.from_rows(points, choose_next_row(points, centers, state.costs, uniforms))
    start = Centers(np.vstack([centers.modes, added.modes]), np.vstack([centers.means, added.means]))
    run_assignment_pass(points, start, state, first_cluster=len(centers.modes))  # only the new centre can attract rows
    if not finish_batch_pass(points, start, state, Drift.create_empty(start), _DESCENT, 1):
        return compute_total_cost(points, state), start
    outcome = run_descent(points, start, state, _DESCENT, job)
    if not outcome.converged:
        run_assignment_pass(points, outcome.centers, state)
    return compute_total_cost(points, state), outcome.centers
