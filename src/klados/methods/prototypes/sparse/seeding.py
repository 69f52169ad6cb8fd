"""The choice of rows for new centres, by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

from collections.abc import Callable

import numpy as np

from klados.errors import InputError
from klados.methods.prototypes import initialization
from klados.methods.prototypes.sparse.points import SparsePoints
from klados.runtime.arrays import Array
from klados.runtime.jobs import check_interrupt

type Seeder = Callable[[SparsePoints, int, np.random.Generator], Array]

_CANDIDATE_COUNT = 6  # more do not lower the final cost, since moves of groups repair a poor start


def choose_next_row(
    points: SparsePoints, costs: Array, is_available: Array, rng: np.random.Generator
) -> tuple[int, Array]:
    """Draw available points in proportion to `costs`. Return the one that lowers them most, and the lowered costs."""
    priorities = points.weights * np.maximum(costs, 0) * is_available
    cumulative = np.cumsum(priorities if priorities.any() else is_available)
    candidates = np.searchsorted(cumulative, (1 - rng.random(_CANDIDATE_COUNT)) * cumulative[-1])
    lowered = points.compute_distances_from(candidates)
    np.minimum(lowered, costs, out=lowered)
    best = np.einsum("ij,j->i", lowered, points.weights).argmin()
    return int(candidates[best]), lowered[best]


def _seed_kmeans_plus_plus(points: SparsePoints, k: int, rng: np.random.Generator) -> Array:
    rows = [_seed_random(points, 1, rng)[0]]
    costs, is_available = points.compute_distances_from(np.array(rows))[0], np.ones(len(points), bool)
    while len(rows) < k:
        check_interrupt()
        is_available[rows[-1]] = False
        row, costs = choose_next_row(points, costs, is_available, rng)
        rows.append(row)
    return np.array(rows)


def _seed_random(points: SparsePoints, k: int, rng: np.random.Generator) -> Array:
    return rng.choice(len(points), k, replace=False, p=points.weights / points.weights.sum())


def _seed_first(points: SparsePoints, k: int, rng: np.random.Generator) -> Array:
    return np.arange(k)


_SEEDERS: dict[initialization.Initializer, Seeder] = {
    initialization.initialize_kmeans_plus_plus: _seed_kmeans_plus_plus,
    initialization.initialize_random: _seed_random,
    initialization.initialize_first: _seed_first,
}


def get_seeder(initializer: initialization.Initializer) -> Seeder:
    """Return the counterpart of `initializer` for sparse rows."""
    if initializer not in _SEEDERS:
        raise InputError("On sparse rows, init must be 'k-means++', 'random', 'first' or a table of centres.")
    return _SEEDERS[initializer]
