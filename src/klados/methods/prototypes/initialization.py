"""Methods that select k rows as initial centres. Points are deduplicated, so rows of positive weight are distinct."""

from collections.abc import Callable

import numpy as np

from klados.methods.prototypes import budgets
from klados.methods.prototypes.kernels.kmeans_plus_plus import choose_rows
from klados.methods.prototypes.kernels.lloyd import build_single_cluster_state, find_nearest_centers
from klados.methods.prototypes.kernels.points import MISSING, PANEL_SIZE, Centers, Points
from klados.runtime.arrays import Array

type Initializer = Callable[[Points, int, np.random.Generator], Array]


def initialize_kmeans_plus_plus(points: Points, k: int, rng: np.random.Generator) -> Array:
    """Select rows that are far apart, by greedy k-means++."""
    return choose_rows(points, rng.random((k, budgets.count_start_candidates(k))))


def initialize_first(points: Points, k: int, rng: np.random.Generator) -> Array:
    """Select the first k rows of positive weight."""
    return np.flatnonzero(points.row_weights)[:k]


def initialize_random(points: Points, k: int, rng: np.random.Generator) -> Array:
    """Draw k rows in proportion to their weight."""
    return rng.choice(len(points.row_weights), k, replace=False, p=points.row_weights / points.row_weights.sum())


def initialize_huang(points: Points, k: int, rng: np.random.Generator) -> Array:
    """Draw each centre's values by their frequencies, and select the nearest unused row (Huang, 1998)."""
    categorical_count, numeric_count = points.codes.shape[1], points.numbers.shape[1]
    source_rows = rng.choice(
        len(points.row_weights), (k, categorical_count + numeric_count), p=points.row_weights / points.row_weights.sum()
    )
    modes = _gather_cells(points.codes, source_rows[:, :categorical_count])
    means = np.nan_to_num(_gather_cells(points.numbers, source_rows[:, categorical_count:]))
    is_available = points.row_weights > 0
    rows = np.empty(k, np.int64)
    for cluster in range(k):
        _, costs = find_nearest_centers(points, Centers(modes[[cluster]], means[[cluster]]))
        rows[cluster] = np.argmin(np.where(is_available, costs, np.inf))
        is_available[rows[cluster]] = False
    return rows


def _gather_cells(panels: Array, rows: Array) -> Array:
    """Read column j of row `rows[i, j]`, for every i and j."""
    cells: Array = panels[rows // PANEL_SIZE, np.arange(rows.shape[1]), rows % PANEL_SIZE]
    return np.ascontiguousarray(cells)


def initialize_cao(points: Points, k: int, rng: np.random.Generator) -> Array:
    """Select the densest row, then repeatedly the row that maximizes density × cost at its nearest centre.

    The method is that of Cao, Liang and Bai (2009). Numeric columns count in the cost, but not in the density.
    """
    density = _compute_density(points)
    is_available = points.row_weights > 0
    rows = np.empty(k, np.int64)
    scores = density
    for cluster in range(k):
        rows[cluster] = np.argmax(np.where(is_available, scores, -np.inf))
        is_available[rows[cluster]] = False
        _, costs = find_nearest_centers(points, Centers.from_rows(points, rows[[cluster]]))
        scores = density * costs if cluster == 0 else np.minimum(scores, density * costs)
    return rows


def _compute_density(points: Points) -> Array:
    """Return the sum of each row's level frequencies. Without categorical columns, all densities are 1."""
    frequencies = build_single_cluster_state(points).statistics.level_weights[0]
    frequencies[points.level_offsets[:-1] + MISSING] = 0
    density = np.zeros(len(points.row_weights))
    for column, offset in enumerate(points.level_offsets[:-1]):
        density += frequencies[offset:].take(points.codes[:, column]).ravel() * points.column_weights[column]
    return density if density.any() else np.ones(density.size)


INITIALIZERS: dict[str, Initializer] = {
    "k-means++": initialize_kmeans_plus_plus,
    "coreset": initialize_kmeans_plus_plus,  # see `SearchOptions.uses_coreset`
    "first": initialize_first,
    "random": initialize_random,
    "huang": initialize_huang,
    "cao": initialize_cao,
}
DETERMINISTIC = (initialize_first, initialize_cao)
