"""Suggest a number of medoids, from approximate medoids for every k.

They are found on a sample: each k starts from the medoids of k − 1, plus the candidate that lowers the cost most.
"""

import numpy as np

from klados.data.embedding import Embedding, sample_rows
from klados.distance.spaces.base import Space
from klados.methods.medoids.fasterpam import CandidatePool, MedoidAssignment
from klados.model_selection.k_selection import KSelection
from klados.model_selection.suggestion import suggest_k_from_costs
from klados.runtime.arrays import Array

_MIN_SAMPLE_SIZE = 1200
_CANDIDATES_PER_K = 8


def select_medoid_count(
    evaluation_sample: Space, embedding: Embedding, total_weight: float, max_k: int
) -> tuple[int, KSelection]:
    """Return the suggested k up to `max_k`, and the selection with its cost curve.

    `evaluation_sample` holds the rows of `embedding`, and `total_weight` is that of the table.
    """
    sample_indices = np.sort(sample_rows(np.arange(len(evaluation_sample)), max(_MIN_SAMPLE_SIZE, 4 * max_k)))
    sample, weights = evaluation_sample.take(sample_indices), embedding.weights[sample_indices]
    medoids_by_k = _find_approximate_medoids(sample, weights / weights.sum(), max_k + 1)
    unique_medoids, medoid_indices = np.unique(np.concatenate(medoids_by_k), return_inverse=True)
    # These are indexed by medoid and row.
    distances = np.ascontiguousarray(sample.take(unique_medoids).compute_all_pairs(evaluation_sample).T)
    medoids_by_k = np.split(medoid_indices, np.cumsum([len(medoids) for medoids in medoids_by_k[:-1]]))
    min_distances = np.array([distances[medoids].min(axis=0) for medoids in medoids_by_k])
    shares = embedding.weights / embedding.weights.sum()
    # The rule for k expects squared distances, whose gains drop more sharply after the last group.
    squares = np.minimum.accumulate((min_distances / (min_distances.max() or 1)) ** 2 @ shares)
    suggestion = suggest_k_from_costs(
        squares, lambda k: distances[medoids_by_k[k - 1]].argmin(axis=0), embedding, max_k
    )
    return suggestion.k, KSelection.from_costs(np.minimum.accumulate(min_distances @ shares) * total_weight, suggestion)


def _find_approximate_medoids(sample: Space, weights: Array, max_k: int) -> list[Array]:
    """Return the medoids for k = 1, 2, ..., up to `max_k` or until the cost is 0."""
    pool, medoids_by_k = CandidatePool.from_candidates(sample, np.arange(len(sample))), list[Array]()
    medoids, rng = np.zeros(1, np.int64), np.random.default_rng(0)
    while True:
        assignment = MedoidAssignment.from_medoids(sample, weights, medoids)
        pool.apply_swaps(assignment)
        medoids_by_k.append(assignment.medoids)
        if len(medoids_by_k) == max_k or not assignment.cost:
            return medoids_by_k
        candidates = rng.choice(
            len(sample), _CANDIDATES_PER_K, p=weights * assignment.nearest_distance / assignment.cost
        )
        costs = weights @ np.minimum(
            sample.take(candidates).compute_all_pairs(sample), assignment.nearest_distance[:, None]
        )
        medoids = np.append(assignment.medoids, candidates[costs.argmin()])
