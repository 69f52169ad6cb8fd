"""FasterPAM (Schubert and Rousseeuw, 2021): swap a medoid with a non-medoid point while that reduces the cost.

One pass over the points scores a candidate against all k medoids. Let a point be at distance d from the candidate, and
at d₁ and d₂ from its two nearest medoids. Its cost decreases by the *gain* max(d₁ − d, 0), whichever medoid is removed.
If its nearest medoid is removed, its cost also increases by the *loss* clamp(d, d₁, d₂) − d₁.

The paper starts from the loss of removing each medoid, and corrects it. We sum only the terms above. That is
branch-free, so a *panel* of 16 candidates is scored in SIMD lanes, and distant clusters cause no cancellation error.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from klados.distance.spaces.base import Space
from klados.runtime.arrays import Array, allocate_aligned, unsigned
from klados.runtime.blas import limit_blas_threads
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, Progress, advance_progress, split_into_slices
from klados.runtime.pages import prefault_pages
from klados.runtime.simd import broadcast_scalar, load, minimum, store

PANEL_SIZE = 16  # candidates
MIN_RELATIVE_GAIN = 1e-12  # a smaller gain relative to the cost may be rounding error, and could make swaps cycle
_PAIRS_PER_CHUNK = 1 << 18
_PAIRS_PER_ASSIGNMENT_CHUNK = 1 << 16
_SCORING_CHUNK_COUNT = 16
_MIN_CHUNK_POINTS_PER_MEDOID = 8
_UNLIMITED_VISITS = 1 << 62
_TRIAL_PASSES = 3
_NO_SWAPS = np.empty((0, 2), np.int64)


class MedoidAssignment(NamedTuple):
    """A set of medoids, and each point's distances to its two nearest.

    Attributes:
        weights: The weights of the points. They sum to 1, so that no sum overflows.
        medoids: The point index of each medoid.
        distances: Indexed by medoid and point.
        nearest: Each point's nearest medoid, from 0 to k − 1.
        nearest_distance: Each point's distance to its nearest medoid.
        second_distance: Each point's distance to its second-nearest medoid, or infinity if k is 1.
    """

    weights: Array
    medoids: Array
    distances: Array
    nearest: Array
    nearest_distance: Array
    second_distance: Array

    @classmethod
    def allocate(cls, weights: Array, k: int) -> MedoidAssignment:
        """Return an assignment whose medoids are all −1, and at an infinite distance."""
        size = len(weights)
        distances = np.full((k + 2, size), np.inf)
        return cls(weights, np.full(k, -1), distances[:k], np.zeros(size, np.int64), *distances[k:])

    @classmethod
    def from_medoids(cls, space: Space, weights: Array, medoids: Array) -> MedoidAssignment:
        k, size, medoid_space = len(medoids), len(space), space.take(medoids)
        assignment = cls(
            weights, np.array(medoids), np.empty((k, size)), np.empty(size, np.int64), *np.empty((2, size))
        )
        Job("Finding the nearest", k * size * space.operations_per_pair).map(
            lambda points: _assign_block(assignment, points.start, medoid_space.compute_block(space, points)),
            split_into_slices(size, _PAIRS_PER_ASSIGNMENT_CHUNK // k + PANEL_SIZE),
        )
        return assignment

    def copy(self) -> MedoidAssignment:
        return MedoidAssignment(self.weights, *(array.copy() for array in self[1:]))

    @property
    def cost(self) -> float:
        return float(np.einsum("i,i", self.weights, self.nearest_distance))


class CandidatePool(NamedTuple):
    """Swap candidates and their precomputed distances, indexed by panel, point and lane."""

    candidates: Array
    distances: Array

    @classmethod
    def from_candidates(cls, space: Space, candidates: Array) -> CandidatePool:
        return next(iterate_pools(space, [candidates]))

    def apply_swaps(self, assignment: MedoidAssignment) -> int:
        """Update `assignment` by swaps until no candidate reduces its cost, and return the number of swaps."""
        return self._visit_panels(assignment, _NO_SWAPS, np.arange(len(self.distances)), _UNLIMITED_VISITS)

    def run_trial(self, assignment: MedoidAssignment, forced_swaps: Array) -> None:
        """Apply `forced_swaps`, which are rows of a medoid and an index in `candidates`, and then improving swaps.

        The number of passes is limited: later ones gain little, and parallel trials would wait for the longest.
        """
        panels = np.arange(len(self.distances))
        self._visit_panels(assignment, forced_swaps, panels, _TRIAL_PASSES * len(panels) + len(forced_swaps))

    def apply_swaps_on_threads(self, assignment: MedoidAssignment) -> int:
        """As `apply_swaps`, for an assignment near a local optimum. Only panels with an improving swap are serial."""
        swap_count = 0
        while len(panels := self._find_improving_panels(assignment)):
            if not (new_swap_count := self._visit_panels(assignment, _NO_SWAPS, panels, len(panels))):
                break  # the improvement was rounding error
            swap_count += new_swap_count
        return swap_count

    def _visit_panels(self, assignment: MedoidAssignment, forced_swaps: Array, panels: Array, max_visits: int) -> int:
        job, changes = Job("Swapping medoids", self.distances.size), allocate_changes(assignment, 1)[0]
        return job.run(_swap_eagerly, self, forced_swaps, panels, max_visits, assignment, changes, job.progress)

    def _find_improving_panels(self, assignment: MedoidAssignment) -> Array:
        """Return the panels that have a swap which reduces the cost, the largest reduction first."""

        def score_chunk(points: slice) -> Array:
            changes = allocate_changes(assignment, len(self.distances))
            _score_panels(self, points.start, points.stop, assignment, changes)
            return changes

        point_count = len(assignment.weights)
        min_length = _MIN_CHUNK_POINTS_PER_MEDOID * len(assignment.medoids)  # each chunk has its own `changes`
        chunks = split_into_slices(point_count, max(-(-point_count // _SCORING_CHUNK_COUNT), min_length))
        changes = reduce(iadd, Job("Scoring swaps", self.distances.size).map(score_chunk, chunks))
        min_changes = compute_best_changes(changes).min(axis=1)
        order = np.argsort(min_changes, kind="stable")
        panels: Array = order[min_changes[order] < -MIN_RELATIVE_GAIN * assignment.cost]
        return panels


def iterate_pools(space: Space, candidate_groups: list[Array]) -> Iterator[CandidatePool]:
    """Yield a pool for each array in `candidate_groups`. The points are prepared for tiles only once."""
    groups = [pad_to_panels(candidates) for candidates in candidate_groups]
    compute_tile = space.prepare_tiles(np.concatenate([np.arange(len(space)), *groups])).compute_tile
    start = len(space)
    for candidates in groups:
        yield _build_pool(space, candidates, compute_tile, slice(start, start + len(candidates)))
        start += len(candidates)


def _build_pool(
    space: Space, candidates: Array, compute_tile: Callable[[slice, slice], Array], columns: slice
) -> CandidatePool:
    """Return the pool of `candidates`, which are at `columns` in the order of `compute_tile`."""
    distances = prefault_pages(allocate_aligned((len(candidates) // PANEL_SIZE, len(space), PANEL_SIZE)))
    chunks = split_into_slices(len(space), _PAIRS_PER_CHUNK // len(candidates) + PANEL_SIZE)
    job = Job("Measuring candidates", distances.size * space.operations_per_pair)
    with limit_blas_threads(job.size):
        job.map(lambda points: _copy_to_panels(compute_tile(points, columns), points.start, distances), chunks)
    panel, lane = np.divmod(np.arange(len(candidates)), PANEL_SIZE)
    distances[panel, candidates, lane] = 0  # some metrics have a nonzero self-distance
    return CandidatePool(candidates, distances)


def pad_to_panels(indices: Array) -> Array:
    """Repeat the last of `indices` until they fill whole panels."""
    return np.append(indices, np.full(-len(indices) % PANEL_SIZE, indices[-1]))


def allocate_changes(assignment: MedoidAssignment, panel_count: int) -> Array:
    """Return an array indexed by panel, medoid and lane. Each panel has one more row, for the gains."""
    return allocate_aligned((panel_count, len(assignment.medoids) + 1, PANEL_SIZE))


def find_nearest_medoids(space: Space, medoids: Array) -> tuple[Array, Array, Array]:
    """Return each point's nearest medoid, and its distances to the nearest two. A medoid is assigned to itself."""
    assignment = MedoidAssignment.from_medoids(space, np.empty(len(space)), medoids)
    assignment.nearest[medoids] = np.arange(len(medoids))
    return assignment.nearest, assignment.nearest_distance, assignment.second_distance


def compute_best_changes(changes: Array) -> Array:
    """Return the change in cost of each candidate's best swap, by panel and lane."""
    best_changes: Array = changes[:, :-1].min(axis=1) + changes[:, -1]
    return best_changes


@lean_kernel
def _copy_to_panels(tile: Array, start: int, distances: Array) -> None:
    """Copy `tile`, the distances from the points at `start` onwards to all candidates, to a pool's `distances`."""
    for panel in range(len(distances)):
        for row in range(len(tile)):
            store(distances, (panel, start + row, 0), load(tile, (row, panel * PANEL_SIZE), PANEL_SIZE))


@inline
def add_panel(distances: Array, start: int, assignment: MedoidAssignment, changes: Array) -> None:
    """Add each point's loss to its medoid's row of `changes`, and subtract its gain from the last row.

    Row i of `distances` belongs to point `start + i`.
    """
    gain_row = len(changes) - 1
    gains = load(changes, (gain_row, 0), PANEL_SIZE)
    for row in range(len(distances)):
        point = unsigned(start + row)
        weight, medoid = assignment.weights[point], assignment.nearest[point]
        candidate_distances = load(distances, (row, 0), PANEL_SIZE)
        if_kept = minimum(candidate_distances, assignment.nearest_distance[point])  # the point's new distance
        if_removed = minimum(candidate_distances, assignment.second_distance[point])
        store(changes, (medoid, 0), load(changes, (medoid, 0), PANEL_SIZE) + weight * (if_removed - if_kept))
        gains = gains + weight * (if_kept - assignment.nearest_distance[point])
    store(changes, (gain_row, 0), gains)


@step
def _score_panel(distances: Array, start: int, assignment: MedoidAssignment, changes: Array) -> None:
    """As `add_panel`, but overwrite `changes`."""
    for row in range(len(changes)):
        store(changes, (row, 0), broadcast_scalar(0.0, PANEL_SIZE))
    add_panel(distances, start, assignment, changes)


@lean_kernel
def _score_panels(pool: CandidatePool, start: int, stop: int, assignment: MedoidAssignment, changes: Array) -> None:
    for panel in range(len(changes)):
        _score_panel(pool.distances[panel][start:stop], start, assignment, changes[panel])


@lean_kernel
def _swap_eagerly(
    pool: CandidatePool,
    forced_swaps: Array,
    panels: Array,
    max_visits: int,
    assignment: MedoidAssignment,
    changes: Array,
    progress: Progress,
) -> int:
    """Apply `forced_swaps`, and then the best swap of each of `panels` until a cycle has none.

    Return the number of swaps, without the forced ones.
    """
    for index in range(len(forced_swaps)):
        _swap_medoid(assignment, forced_swaps[index, 0], pool, forced_swaps[index, 1])
    k, cost = len(assignment.medoids), _compute_cost(assignment)
    swap_count = panels_since_swap = 0
    for visit in range(max_visits):
        if panels_since_swap == len(panels) or advance_progress(progress):
            break
        panel = panels[visit % len(panels)]
        _score_panel(pool.distances[panel], 0, assignment, changes)
        min_change, replaced, best_lane = -MIN_RELATIVE_GAIN * cost, -1, 0
        for medoid in range(k):
            for lane in range(PANEL_SIZE):
                if changes[medoid, lane] + changes[k, lane] < min_change:
                    min_change, replaced, best_lane = changes[medoid, lane] + changes[k, lane], medoid, lane
        panels_since_swap += 1
        if replaced >= 0:
            _swap_medoid(assignment, replaced, pool, panel * PANEL_SIZE + best_lane)
            cost = _compute_cost(assignment)
            swap_count, panels_since_swap = swap_count + 1, 0
    return swap_count


@step
def _swap_medoid(assignment: MedoidAssignment, medoid: int, pool: CandidatePool, candidate_index: int) -> None:
    assignment.medoids[medoid] = pool.candidates[candidate_index]
    panel, lane = divmod(unsigned(candidate_index), unsigned(PANEL_SIZE))
    for point in range(len(assignment.weights)):
        old_distance, new_distance = assignment.distances[medoid, point], pool.distances[panel, point, lane]
        assignment.distances[medoid, point] = new_distance
        if min(old_distance, new_distance) <= assignment.second_distance[point]:
            _assign_point(assignment, point)


@step
def _assign_point(assignment: MedoidAssignment, point: int) -> None:
    nearest, nearest_distance, second_distance = 0, np.inf, np.inf
    for medoid in range(len(assignment.medoids)):
        distance = assignment.distances[medoid, point]
        nearest = medoid if distance < nearest_distance else nearest
        second_distance = min(second_distance, max(nearest_distance, distance))
        nearest_distance = min(nearest_distance, distance)
    assignment.nearest[point] = nearest
    assignment.nearest_distance[point] = nearest_distance
    assignment.second_distance[point] = second_distance


@lean_kernel
def _assign_block(assignment: MedoidAssignment, start: int, block: Array) -> None:
    """Store `block`, the distances from the points at `start` onwards to the medoids, and assign those points."""
    for row in range(len(block)):
        point = start + row
        for medoid in range(len(assignment.medoids)):
            is_medoid = assignment.medoids[medoid] == point  # some metrics have a nonzero self-distance
            assignment.distances[medoid, point] = 0.0 if is_medoid else block[row, medoid]
        _assign_point(assignment, point)


@step
def _compute_cost(assignment: MedoidAssignment) -> float:
    total = 0.0
    for point in range(len(assignment.weights)):
        total += assignment.weights[point] * assignment.nearest_distance[point]
    return total
