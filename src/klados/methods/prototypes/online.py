"""The online k-modes of Clavijo and Granada (2016): centres are updated after every row.

The first pass assigns each row, in order, to its nearest centre. Later passes move a row only to a strictly nearer one,
until none moves. Ties are broken randomly, and a mode stays until another level is strictly more frequent. After every
move, each centre is at the modes of its rows.

We add means, weights and missing values. The costs of a whole panel are computed at once, and again for a centre
whenever it moves.
"""

import numpy as np

from klados.methods.prototypes.kernels.hartigan import ClusterMargins, update_cluster
from klados.methods.prototypes.kernels.points import (
    PANEL_SIZE,
    UNASSIGNED,
    Centers,
    PartitionState,
    Points,
    fill_panel_costs,
)
from klados.runtime.arrays import Array, signed, unsigned
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Progress, advance_progress

# Ties are broken by a linear congruential generator modulo 2⁶⁴, with Knuth's constants. Only high bits are used.
_MULTIPLIER = np.uint64(6364136223846793005)
_INCREMENT = np.uint64(1442695040888963407)
_RANDOM_BITS = 31
_DROPPED_BITS = np.uint64(64 - _RANDOM_BITS)


@lean_kernel
def run_online(
    points: Points,
    first_rows: Array,
    centers: Centers,
    state: PartitionState,
    margins: ClusterMargins,
    max_passes: int,
    random_state: np.uint64,
    progress: Progress,
) -> tuple[int, bool]:
    """Run from a state with no row assigned. Return the pass count, and whether the last pass moved no row.

    `first_rows` holds the initial row of each cluster. It is empty if the centres are not rows of the table.
    """
    labels, statistics = state.labels, state.statistics
    for cluster in range(len(first_rows)):
        row = signed(first_rows[cluster])
        labels[row] = cluster
        update_cluster(points, row, centers, statistics, margins, cluster, points.row_weights[row])
    for pass_index in range(max_passes):
        has_moved = False
        for row in range(len(labels)):
            panel, lane = divmod(row, PANEL_SIZE)
            if lane == 0:
                if advance_progress(progress):
                    return pass_index, False
                fill_panel_costs(points, panel, centers, 0, len(centers.modes), state.panel_costs)
            source = signed(labels[row])
            weight = points.row_weights[row]
            if weight == 0 or (pass_index == 0 and source != UNASSIGNED):
                continue
            target, random_state = _select_nearest(state.panel_costs, lane, source, random_state)
            if target != source:
                labels[row] = target
                has_moved = True
                for cluster, delta in (source, -weight), (target, weight):
                    if cluster != UNASSIGNED and update_cluster(
                        points, row, centers, statistics, margins, cluster, delta
                    ):
                        fill_panel_costs(points, panel, centers, cluster, cluster + 1, state.panel_costs)
        if pass_index > 0 and not has_moved:
            return pass_index + 1, True
    return max_passes, False


@inline
def _select_nearest(panel_costs: Array, lane: int, source: int, random_state: np.uint64) -> tuple[int, np.uint64]:
    """Return a row's nearest cluster and the new `random_state`. `source` wins a tie; other ties are random."""
    lane_index = unsigned(lane)
    min_cost = np.inf
    for cluster in range(len(panel_costs)):
        min_cost = min(min_cost, panel_costs[cluster, lane_index])
    if source != UNASSIGNED and panel_costs[source, lane_index] == min_cost:
        return source, random_state
    nearest = tie_count = 0
    for cluster in range(len(panel_costs)):
        if panel_costs[cluster, lane_index] == min_cost:
            # Reservoir sampling: the n-th tie is selected with probability 1/n, so all are equally likely.
            tie_count += 1
            random_state = random_state * _MULTIPLIER + _INCREMENT
            if signed(random_state >> _DROPPED_BITS) * tie_count < 1 << _RANDOM_BITS:
                nearest = cluster
    return nearest, random_state
