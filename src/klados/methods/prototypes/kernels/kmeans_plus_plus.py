"""Greedy k-means++ (Arthur and Vassilvitskii, 2007): choose rows for new centres, one after another.

For each centre a few candidates are drawn, with probability proportional to a row's weight times its cost at the
nearest centre so far. The candidate that gives the lowest total cost is chosen. A row that is a centre already has
cost 0, and so is not drawn again. As a change from the paper, the last two candidates are rows of maximum cost, which
are better on data with no cluster structure.

Each centre takes one pass over all rows. That pass records every candidate's cost by panel, so the next draws need to
read only the panels that they hit. If the points have a left factor, its bounds serve as costs, unless they prove too
imprecise at the end.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from klados.methods.prototypes.kernels.bounds import (
    allocate_right_factor,
    compute_right_factor,
    fill_panel_bounds,
    fill_right_factor,
    has_precise_bounds,
)
from klados.methods.prototypes.kernels.parts import count_parts, create_pass_job, split_into_calls
from klados.methods.prototypes.kernels.points import (
    PANEL_SIZE,
    Centers,
    Points,
    allocate_panel_costs,
    fill_panel_costs,
    set_center_to_row,
)
from klados.runtime.arrays import Array
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, Progress, advance_progress
from klados.runtime.simd import load, minimum, pack_mask, reduce_max, reduce_sum, store, where

_MAX_COST_CANDIDATE_COUNT = 2
_NO_ROW = -1


class _Seeding(NamedTuple):
    """The state of k-means++. *Slot* 0 is the centre that was chosen last, and the other slots are the candidates.

    Attributes:
        chosen_rows: The result. Step i chooses `chosen_rows[i]`, except that step 0 only evaluates slot 0.
        uniforms: Random numbers in [0, 1), by step and candidate for the following step.
        row_costs: Each row's cost at its nearest centre, or 0 if its weight is 0. It may not include slot 0 yet.
        slot_rows: The row of each candidate, by slot.
        centers: The centre of each slot.
        right_factor: Their factor for `bounds`.
        panel_totals: By slot and panel, the sum of weight × cost if that slot is chosen.
        panel_maxima: Likewise, the maximum cost.
    """

    chosen_rows: Array
    uniforms: Array
    row_costs: Array
    slot_rows: Array
    centers: Centers
    right_factor: Array
    panel_totals: Array
    panel_maxima: Array


def choose_rows(points: Points, uniforms: Array) -> Array:
    """Return the rows for all centres.

    Args:
        points: Deduplicated points, so that the rows with positive weight are distinct.
        uniforms: Random numbers in [0, 1), by centre and candidate. Their shape says how many there are of each.
    """
    panel_weights = np.einsum("ij->i", points.row_weights.reshape(-1, PANEL_SIZE)).cumsum()
    target = uniforms[0, 0] * panel_weights[-1]
    panel = int(panel_weights.searchsorted(target, "right"))
    row_weights = points.row_weights[panel * PANEL_SIZE : (panel + 1) * PANEL_SIZE].cumsum()
    row = panel * PANEL_SIZE + int((row_weights + (panel_weights[panel] - row_weights[-1]) > target).argmax())
    first_center = Centers.from_rows(points, np.array([row]))
    return _run_seeding(points, row, first_center, np.inf, uniforms[1:])


def choose_next_row(points: Points, centers: Centers, costs: Array, uniforms: Array) -> Array:
    """Return one row to add to `centers`, at which the rows have `costs`. For the rest, see `choose_rows`."""
    if not len(centers.modes):
        return choose_rows(points, uniforms)
    return _run_seeding(points, _NO_ROW, centers, costs, uniforms)[1:]


def _run_seeding(points: Points, first_row: int, centers: Centers, costs: Array | float, uniforms: Array) -> Array:
    """Return `first_row`, followed by a chosen row for each of `uniforms`. The last of `centers` starts in slot 0."""
    step_count, slot_count = len(uniforms) + 1, uniforms.shape[1] + 1
    slots = Centers.create_empty(points, slot_count)
    slots.modes[0], slots.means[0] = centers.modes[-1], centers.means[-1]
    seeding = _Seeding(
        np.full(step_count, first_row),
        uniforms,
        np.full(len(points.row_weights), costs),
        np.full(slot_count, first_row),
        slots,
        allocate_right_factor(slots.means),
        *np.zeros((2, slot_count, len(points.codes))),
    )
    if len(points.left_factor):
        compute_right_factor(slots.means, seeding.right_factor)
    job = Job("Trying starts", points.value_count * step_count * slot_count)
    parts = [
        (panels.start, panels.stop) for panels in split_into_calls(len(points.codes), count_parts(points, slot_count))
    ]

    def run_steps(steps: tuple[int, int], finishes_steps: bool, panels: tuple[int, int]) -> None:
        _run_steps(points, seeding, steps, finishes_steps, panels, allocate_panel_costs(slot_count), job.progress)

    if len(parts) == 1:
        job.run(run_steps, (0, step_count), True, (0, len(points.codes)))
    else:
        pass_job = create_pass_job(job.stage, points, slot_count)
        for steps in pairwise(range(step_count + 1)):
            pass_job.map(partial(run_steps, steps, False), parts)
            run_steps(steps, True, (0, 0))
    if len(points.left_factor) and not has_precise_bounds(points, seeding.panel_totals[1:].sum(axis=1).min()):
        return _run_seeding(points.drop_left_factor(), first_row, centers, costs, uniforms)
    return seeding.chosen_rows


@lean_kernel
def _run_steps(
    points: Points,
    seeding: _Seeding,
    steps: tuple[int, int],
    finishes_steps: bool,
    panels: tuple[int, int],
    panel_costs: Array,
    progress: Progress,
) -> None:
    """Evaluate `range(*panels)` for each of `range(*steps)`. A step can finish only once all panels are evaluated."""
    for step_index in range(steps[0], steps[1]):
        _evaluate_slots(points, seeding, step_index, panels[0], panels[1], panel_costs)
        if advance_progress(progress):
            return
        if finishes_steps:
            _finish_step(points, seeding, step_index, panel_costs)


@inline
def _evaluate_slots(
    points: Points, seeding: _Seeding, step_index: int, start_panel: int, stop_panel: int, panel_costs: Array
) -> None:
    """Fill `seeding.panel_totals` and `seeding.panel_maxima` for `range(start_panel, stop_panel)`."""
    first_slot, slot_count = (1, len(panel_costs)) if step_index > 0 else (0, 1)
    has_next_step = step_index < len(seeding.uniforms)
    for panel in range(start_panel, stop_panel):
        _update_row_costs(points, seeding, panel, slot_count, panel_costs)
        for slot in range(first_slot, slot_count):
            row_costs = load(seeding.row_costs, panel * PANEL_SIZE, PANEL_SIZE)
            costs = minimum(row_costs, load(panel_costs, (slot, 0), PANEL_SIZE))
            row_weights = load(points.row_weights, panel * PANEL_SIZE, PANEL_SIZE)
            seeding.panel_totals[slot, panel] = reduce_sum(costs * row_weights)
            if has_next_step:
                seeding.panel_maxima[slot, panel] = reduce_max(costs)


@inline
def _update_row_costs(points: Points, seeding: _Seeding, panel: int, slot_count: int, panel_costs: Array) -> None:
    """Fill `panel_costs` for the first `slot_count` slots, and include slot 0 in the row costs of `panel`."""
    if len(points.left_factor):
        fill_panel_bounds(points.left_factor, panel, seeding.right_factor, slot_count, panel_costs)
    else:
        fill_panel_costs(points, panel, seeding.centers, 0, slot_count, panel_costs)
    first_row = panel * PANEL_SIZE
    costs = minimum(load(seeding.row_costs, first_row, PANEL_SIZE), load(panel_costs, (0, 0), PANEL_SIZE))
    store(seeding.row_costs, first_row, where(load(points.row_weights, first_row, PANEL_SIZE) > 0, costs, 0.0))


@inline
def _finish_step(points: Points, seeding: _Seeding, step_index: int, panel_costs: Array) -> None:
    """Move the best candidate to slot 0, and draw the candidates of the next step, if there is one."""
    chosen_rows, uniforms, row_costs, slot_rows, _, _, panel_totals, panel_maxima = seeding
    best_slot = 0
    if step_index > 0:
        best_slot = _select_best_slot(panel_totals)
        chosen_rows[step_index] = slot_rows[best_slot]
        _set_slot(points, slot_rows[best_slot], seeding, 0)
    if step_index == len(uniforms):
        return
    total_cost = max_cost = 0.0
    for panel in range(len(points.codes)):  # slot 0 receives the cumulative totals
        total_cost += panel_totals[best_slot, panel]
        panel_totals[0, panel] = total_cost
        max_cost = max(max_cost, panel_maxima[best_slot, panel])
    for slot in range(1, len(slot_rows)):
        target = uniforms[step_index, slot - 1] * total_cost
        takes_max_cost = slot >= len(slot_rows) - _MAX_COST_CANDIDATE_COUNT
        panel = _find_target_panel(panel_totals, target)
        while takes_max_cost and panel_maxima[best_slot, panel] < max_cost:  # the random start breaks ties at random
            panel = (panel + 1) % len(points.codes)
        _update_row_costs(points, seeding, panel, 1, panel_costs)
        row = _draw_row(points, seeding, panel, target)
        if row == _NO_ROW:
            row = _find_unchosen_row(points, chosen_rows, step_index + 1)
        elif takes_max_cost:
            has_max_cost = load(row_costs, panel * PANEL_SIZE, PANEL_SIZE) == max_cost
            row = panel * PANEL_SIZE + find_lowest_bit(pack_mask(has_max_cost))
        slot_rows[slot] = row
        _set_slot(points, row, seeding, slot)


@step
def _set_slot(points: Points, row: int, seeding: _Seeding, slot: int) -> None:
    set_center_to_row(points, row, seeding.centers, slot)
    fill_right_factor(seeding.centers.means[slot : slot + 1], seeding.right_factor[slot : slot + 1])


@inline
def _select_best_slot(panel_totals: Array) -> int:
    """Return the slot of the candidate with the lowest total cost. Ties go to the first."""
    best_slot, best_cost = 1, np.inf
    for slot in range(1, len(panel_totals)):
        cost = 0.0
        for panel in range(panel_totals.shape[1]):
            cost += panel_totals[slot, panel]
        if cost < best_cost:
            best_slot, best_cost = slot, cost
    return best_slot


@inline
def _find_target_panel(panel_totals: Array, target: float) -> int:
    """Return the first panel whose cumulative total, in slot 0, exceeds `target`, or else the last panel."""
    panel = 0
    while panel < panel_totals.shape[1] - 1 and panel_totals[0, panel] <= target:
        panel += 1
    return panel


@inline
def _draw_row(points: Points, seeding: _Seeding, panel: int, target: float) -> int:
    """Return the row of `panel` at which the cumulative cost exceeds `target`, or `_NO_ROW` if its costs are all 0."""
    row_costs, row_weights = seeding.row_costs, points.row_weights
    cumulative_cost = seeding.panel_totals[0, panel - 1] if panel > 0 else 0.0
    drawn_row = _NO_ROW
    for row in range(panel * PANEL_SIZE, (panel + 1) * PANEL_SIZE):
        weighted_cost = row_costs[row] * row_weights[row]
        if weighted_cost > 0:
            drawn_row = row
            cumulative_cost += weighted_cost
            if cumulative_cost > target:
                break
    return drawn_row


@inline
def _find_unchosen_row(points: Points, rows: Array, chosen_count: int) -> int:
    """Return the first row with positive weight that is not in `rows[:chosen_count]`."""
    for row in range(len(points.row_weights)):
        is_unchosen = points.row_weights[row] > 0
        for earlier in range(chosen_count):
            if rows[earlier] == row:
                is_unchosen = False
        if is_unchosen:
            return row
    return 0
