"""Local search: descend from one set of centres after another, and keep the best.

A *descent* runs Lloyd's batch passes until no centre moves, then Hartigan's transfers until no row moves, and repeats
both until neither changes anything. So it ends with every row at its nearest centre (the first, in a tie), and every
centre at the means and modes of its rows.

A *trial* replaces some of the best centres so far with rows, and descends. Replacing all is a restart. Replacing
one is the random swap of Fränti (2018), except that we descend to convergence and not for two passes. Many trials run
in one kernel, since on a small table a descent takes less time than a call from Python.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.prototypes.kernels.hartigan import ClusterMargins, run_transfer_pass
from klados.methods.prototypes.kernels.lloyd import assign_rows, relocate_empty_cluster, sum_costs, update_centers
from klados.methods.prototypes.kernels.momentum import Drift, extrapolate_means, reset_drift
from klados.methods.prototypes.kernels.points import (
    SUM,
    UNASSIGNED,
    WEIGHT,
    Centers,
    PartitionState,
    Points,
    set_center_to_row,
)
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Progress, advance_progress

MAX_MOMENTUM_PASSES = 300  # momentum can raise the cost, so only plain passes are sure to converge
KEEP_CENTER = -1  # in a trial, instead of a row index: leave this centre unchanged


class DescentOptions(NamedTuple):
    """The options of a descent.

    Attributes:
        max_passes: The limit on passes over the rows, of both kinds together.
        use_transfers: Whether transfers follow the batch passes.
        momentum: The fraction of their last step by which the means are extrapolated, or 0.
        tolerance: The descent stops, unconverged, once a batch pass changes the cost by less than this fraction.
        leave_one_out: See `lloyd.assign_panel`. Such passes need not converge.
    """

    max_passes: int
    use_transfers: bool
    momentum: float = 0.0
    tolerance: float = 0.0
    leave_one_out: bool = False


class DescentResult(NamedTuple):
    """The result of a descent.

    Attributes:
        cost: The total cost in its last batch pass.
        passes: How many passes it made. A pass of transfers that moves no row is not counted.
        converged: Whether its last batch pass moved no centre, and any transfers that followed moved no row.
        centers: The final centres.
    """

    cost: float
    passes: int
    converged: bool
    centers: Centers


def run_trials(
    points: Points,
    initial_centers: Centers,
    state: PartitionState,
    options: DescentOptions,
    trials: Array,
    drift: Drift,
    progress: Progress,
) -> DescentResult:
    """Run trials in turn, and return the best outcome.

    `trials[t, c]` is the row for centre c in trial t, or `KEEP_CENTER`.
    """
    best_centers = initial_centers.copy()
    cost, passes, converged = _run_trials(
        points,
        initial_centers.copy(),
        best_centers,
        state,
        ClusterMargins.create_empty(initial_centers),
        options,
        trials,
        drift,
        progress,
    )
    return DescentResult(cost, passes, converged, best_centers)


@lean_kernel
def _run_trials(
    points: Points,
    centers: Centers,
    best_centers: Centers,
    state: PartitionState,
    margins: ClusterMargins,
    options: DescentOptions,
    trials: Array,
    drift: Drift,
    progress: Progress,
) -> tuple[float, int, bool]:
    """Store the best centres in `best_centers`, and return their cost, pass count and convergence flag.

    Each trial starts with `centers` equal to `best_centers`. `state` is not restored after a rejected trial, since the
    next batch pass corrects it. So it ends as the last trial's partition, which may not be the best.
    """
    best_cost, best_passes, best_converged = np.inf, 0, False
    for trial in range(len(trials)):
        is_restart = True
        for cluster in range(trials.shape[1]):
            if trials[trial, cluster] == KEEP_CENTER:
                is_restart = False
            else:
                set_center_to_row(points, trials[trial, cluster], centers, cluster)
                reset_drift(drift)
        if is_restart and trial > 0:  # recomputing the statistics is faster than moving nearly every row
            _clear_clusters(state)
        cost, passes, converged = _run_descent(points, centers, state, margins, drift, options, progress)
        if cost <= best_cost:  # equal costs too, which lets the swaps cross a plateau
            best_cost, best_passes, best_converged = cost, passes, converged
            _copy_centers(centers, best_centers)
        else:
            _copy_centers(best_centers, centers)
    return best_cost, best_passes, best_converged


@inline
def _run_descent(
    points: Points,
    centers: Centers,
    state: PartitionState,
    margins: ClusterMargins,
    drift: Drift,
    options: DescentOptions,
    progress: Progress,
) -> tuple[float, int, bool]:
    cost, passes = np.inf, 0
    while passes < options.max_passes and not advance_progress(progress):
        assign_rows(points, centers, 0, state, options.leave_one_out, progress)
        previous_cost, cost = cost, sum_costs(points, state)
        passes += 1
        if _advance_centers(points, centers, state, drift, options, passes):
            if abs(previous_cost - cost) < options.tolerance * cost:
                break
            continue
        passes_before_transfers = passes
        while options.use_transfers and passes < options.max_passes:
            if run_transfer_pass(points, centers, state, margins, progress) == 0:
                break
            passes += 1
        if passes == passes_before_transfers:
            return cost, passes, not options.use_transfers or passes < options.max_passes
    return cost, passes, False


@step
def _advance_centers(
    points: Points, centers: Centers, state: PartitionState, drift: Drift, options: DescentOptions, passes: int
) -> bool:
    """Move the centres after batch pass number `passes`, and return True if any moved."""
    has_moved = update_centers(points, state.statistics, centers, False)
    has_relocated = relocate_empty_cluster(points, centers, state)
    if options.momentum > 0 and has_moved and not has_relocated and passes < MAX_MOMENTUM_PASSES:
        extrapolate_means(centers.means, state.statistics.cluster_weights, drift, options.momentum)
    else:
        reset_drift(drift)
    return has_moved or has_relocated


@lean_kernel
def finish_batch_pass(
    points: Points, centers: Centers, state: PartitionState, drift: Drift, options: DescentOptions, passes: int
) -> bool:
    """Python's entry to `_advance_centers`."""
    return _advance_centers(points, centers, state, drift, options, passes)


@step
def _copy_centers(source: Centers, target: Centers) -> None:
    for cluster in range(len(source.modes)):
        for column in range(source.modes.shape[1]):
            target.modes[cluster, column] = source.modes[cluster, column]
        for column in range(source.means.shape[1]):
            target.means[cluster, column] = source.means[cluster, column]


@inline
def _clear_clusters(state: PartitionState) -> None:
    """Unassign every row, and reset the statistics to zero."""
    labels = state.labels
    cluster_weights, level_weights, moments = state.statistics
    for row in range(len(labels)):
        labels[row] = UNASSIGNED
    for cluster in range(len(cluster_weights)):
        cluster_weights[cluster] = 0.0
        for code in range(level_weights.shape[1]):
            level_weights[cluster, code] = 0.0
        for column in range(moments.shape[1]):
            moments[cluster, column, WEIGHT] = 0.0
            moments[cluster, column, SUM] = 0.0
