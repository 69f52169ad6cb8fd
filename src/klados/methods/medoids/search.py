"""The k-medoids search: multi-start and iterated local search, then swaps until no point reduces the cost.

Scoring every point as a candidate computes all pairwise distances, so it is deferred. First, local searches from random
starts run on a small sample. Then each of a few generations perturbs the best medoids and repeats the local search,
with the central points of their clusters as candidates. Full scans come last, until one confirms a local optimum over
all points. The local searches (*trials*) of a generation run in parallel, so they are many and of equal length.
"""

import threading

import numpy as np

from klados.distance.spaces.base import Space
from klados.methods.medoids.candidates import select_candidates, select_central_points
from klados.methods.medoids.fasterpam import (
    MIN_RELATIVE_GAIN,
    PANEL_SIZE,
    CandidatePool,
    MedoidAssignment,
    iterate_pools,
)
from klados.methods.medoids.full_scan import score_all_swaps
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, reuse_workers, split_into_slices
from klados.runtime.resources import check_memory

_MAX_COMPLETE_POOL_SIZE = 1600  # up to this many points, all are candidates
_START_SAMPLE_SIZE, _START_CANDIDATES = 1000, 400
_TRIAL_SAMPLE_SIZE = 20_000  # points
_TRIAL_POOL_PAIRS = _MAX_COMPLETE_POOL_SIZE**2
_MIN_TRIAL_CANDIDATES, _MAX_TRIAL_CANDIDATES = 256, 800
_TRIAL_CANDIDATES_PER_MEDOID = 5
_MIN_TRIALS, _MAX_TRIALS = 4, 16
_MAX_TRIAL_DISTANCES = 1 << 25  # 256 MiB, for the assignments of all trials of a generation
_PERTURBATION_FACTORS = 3, 2, 1.5  # each generation replaces its factor times √k medoids
_MAX_POOL_PAIRS = 1 << 23  # 64 MiB
_CANDIDATE_FRACTION = 0.03
_MIN_CANDIDATES_PER_MEDOID = 12
_MIN_GAIN_WITHOUT_SCAN = 0.01  # relative to the cost


@reuse_workers()
def find_medoids(space: Space, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """Return the point indices of `k` medoids. `weights` must be positive."""
    check_memory(4 * 8 * k * len(space), f"{k:,} medoids of {len(space):,} rows", "Lower k.")
    weights = weights / weights.sum()
    if len(space) <= _MAX_COMPLETE_POOL_SIZE:
        pool = CandidatePool.from_candidates(space, np.arange(len(space)))
        best = MedoidAssignment.allocate(weights, k)
        for swap_count in k, *_list_swap_counts(k):
            best = _run_generation(pool, best, swap_count, rng)
        return best.medoids
    sample_indices, sample, sample_weights = _sample_points(space, weights, max(_TRIAL_SAMPLE_SIZE, 4 * k), rng)
    best = MedoidAssignment.from_medoids(sample, sample_weights, _select_start(sample, sample_weights, k, rng))
    for swap_count in _list_swap_counts(k):
        best = _run_generation(_build_central_pool(sample, best), best, swap_count, rng)
    if len(sample) == len(space):
        return _scan_until_optimal(space, best)
    return swap_until_optimal(space, weights, sample_indices[best.medoids])


def _list_swap_counts(k: int) -> list[int]:
    """Return the size of the perturbations in each generation."""
    return [min(round(factor * k**0.5), k) for factor in _PERTURBATION_FACTORS]


def _sample_points(space: Space, weights: Array, size: int, rng: np.random.Generator) -> tuple[Array, Space, Array]:
    """Return the ascending indices of at most `size` random points, their space, and their normalized weights."""
    indices = np.sort(rng.permutation(len(space))[:size])
    return indices, space.take(indices), weights[indices] / weights[indices].sum()


def _select_start(space: Space, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """Return the best medoids from random starts on a small sample, since the generations replace most of them."""
    indices, sample, sample_weights = _sample_points(space, weights, max(_START_SAMPLE_SIZE, 4 * k), rng)
    pool = CandidatePool.from_candidates(sample, rng.permutation(len(sample))[: max(_START_CANDIDATES, k)])
    start: Array = indices[_run_generation(pool, MedoidAssignment.allocate(sample_weights, k), k, rng).medoids]
    return start


def _build_central_pool(space: Space, assignment: MedoidAssignment) -> CandidatePool:
    """Return a pool of the central points of the clusters, and of the medoids, so that a trial can undo its swaps."""
    medoids = assignment.medoids
    min_count = min(max(_TRIAL_CANDIDATES_PER_MEDOID * len(medoids), _MIN_TRIAL_CANDIDATES), _MAX_TRIAL_CANDIDATES)
    candidates = select_central_points(space, assignment, max(_TRIAL_POOL_PAIRS // len(space), min_count))
    candidates = np.union1d(candidates, medoids)
    # A panel applies only its best swap, so it should hold the candidates that compete for the same medoid.
    return CandidatePool.from_candidates(space, candidates[np.argsort(assignment.nearest[candidates], kind="stable")])


def _run_generation(
    pool: CandidatePool, base: MedoidAssignment, swap_count: int, rng: np.random.Generator
) -> MedoidAssignment:
    """Run parallel trials from `base`, each after `swap_count` random swaps. Return a local optimum from the best."""
    trial_count = min(max(_MAX_TRIAL_DISTANCES // base.distances.size, _MIN_TRIALS), _MAX_TRIALS)
    candidates, indices = np.unique(pool.candidates, return_index=True)  # the padding repeats one
    unused_indices = indices[~np.isin(candidates, base.medoids)]
    forced_swaps = [_draw_swaps(len(base.medoids), unused_indices, swap_count, rng) for _ in range(trial_count)]
    if base.medoids[0] >= 0:  # one trial keeps the medoids of `base`, so that the cost cannot rise
        forced_swaps[0] = forced_swaps[0][:0]
    best, best_key, lock = base, (np.inf, trial_count), threading.Lock()

    def run_trial(index: int) -> None:
        nonlocal best, best_key
        assignment = base.copy()
        pool.run_trial(assignment, forced_swaps[index])
        key = assignment.cost, index
        with lock:
            if key < best_key:
                best, best_key = assignment, key

    Job("Trying starts", trial_count * pool.distances.size).map(run_trial, range(trial_count))
    pool.apply_swaps_on_threads(best)
    return best


def _draw_swaps(k: int, candidate_indices: Array, count: int, rng: np.random.Generator) -> Array:
    """Return at most `count` rows, each with a different medoid and a different one of `candidate_indices`."""
    replacements = rng.permutation(candidate_indices)[:count]
    return np.column_stack([rng.permutation(k)[: len(replacements)], replacements])


@reuse_workers()
def swap_until_optimal(space: Space, weights: Array, medoids: Array) -> Array:
    """Swap from `medoids` until no single swap reduces the cost. A new medoid takes the index of the replaced one."""
    assignment = MedoidAssignment.from_medoids(space, weights / weights.sum(), medoids)
    _swap_central_points(space, assignment)
    return _scan_until_optimal(space, assignment)


def _swap_central_points(space: Space, assignment: MedoidAssignment) -> None:
    """Try the central points of each cluster as candidates, while that gains enough to save a full scan."""
    previous_cost = np.inf
    while assignment.cost < previous_cost * (1 - _MIN_GAIN_WITHOUT_SCAN):
        previous_cost = assignment.cost
        _try_candidates(space, assignment, select_central_points(space, assignment, _count_candidates(assignment)))


def _scan_until_optimal(space: Space, assignment: MedoidAssignment) -> Array:
    """Score every point as a candidate and try the best, until none reduces the cost. Return the medoids."""
    while (changes := score_all_swaps(space, assignment)).min() < -MIN_RELATIVE_GAIN * assignment.cost:
        candidates = select_candidates(changes, assignment, _count_candidates(assignment))
        if not _try_candidates(space, assignment, candidates):
            break  # the improvement was rounding error
    return assignment.medoids


def _count_candidates(assignment: MedoidAssignment) -> int:
    k, point_count = assignment.distances.shape
    return max(int(_CANDIDATE_FRACTION * point_count), _MIN_CANDIDATES_PER_MEDOID * k)


def _try_candidates(space: Space, assignment: MedoidAssignment, candidates: Array) -> bool:
    """Apply the swaps with `candidates` that reduce the cost, and return whether there were any."""
    max_pool_size = max(_MAX_POOL_PAIRS // len(space) // PANEL_SIZE, 1) * PANEL_SIZE
    groups = [np.sort(candidates[group]) for group in split_into_slices(len(candidates), max_pool_size)]
    return sum(pool.apply_swaps_on_threads(assignment) for pool in iterate_pools(space, groups)) > 0


def find_cluster_medoids(space: Space, weights: Array, labels: Array) -> Array:
    """Return the point index of the medoid of each non-empty cluster. Points with label −1 are ignored."""
    members = (np.flatnonzero(labels == label) for label in np.unique(labels[labels >= 0]))
    return np.array(
        [rows[find_medoid_index(space.take(rows), weights[rows] / weights.sum())] for rows in members], np.int64
    )


def find_medoid_index(space: Space, weights: Array) -> int:
    """Return the index of the point with the minimum weighted sum of dissimilarities to the others."""
    totals = space.map_blocks("Finding the centres", space, lambda _, block: np.einsum("ij,j->i", block, weights))
    return int(np.argmin(np.concatenate(totals)))
