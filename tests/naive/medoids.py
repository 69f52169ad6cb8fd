"""k-medoids by its definition, on a square matrix."""

import numpy as np


def compute_cost(square, medoids, weights):
    return weights @ square[:, list(medoids)].min(axis=1)


def compute_best_swap_cost(square, medoids, weights):
    min_cost = np.inf
    for removed in medoids:
        remaining_distances = square[:, [medoid for medoid in medoids if medoid != removed]].min(axis=1, initial=np.inf)
        min_cost = min(min_cost, (weights @ np.minimum(square, remaining_distances[:, None]))[weights > 0].min())
    return min_cost
