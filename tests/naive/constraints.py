"""Optimal segmentation with a minimum segment size."""

from itertools import combinations, pairwise

import numpy as np


def compute_exhaustive_optimum(points, weights, k, min_size, is_valid_break=lambda index: True):
    """Return the minimum sum of squares over all partitions into `k` segments, or infinity if none is feasible."""
    size, best = len(points), np.inf
    cost = {
        (i, j): compute_sum_of_squares(points[i:j], weights[i:j])
        for i, j in combinations(range(size + 1), 2)
        if j - i >= min_size
    }
    for breaks in combinations(filter(is_valid_break, range(1, size)), k - 1):
        best = min(best, sum(cost.get(segment, np.inf) for segment in pairwise([0, *breaks, size])))
    return best


def compute_dp_optimum(points, k, min_size, is_valid_break=lambda index: True):
    """Return the same minimum for unweighted `points` by dynamic programming, which scales to more rows."""
    size = len(points)
    best = np.full((k + 1, size + 1), np.inf)
    best[0, 0] = 0
    for end in (end for end in range(min_size, size + 1) if end == size or is_valid_break(end)):
        offsets = points[:end][::-1] - points[end - 1]
        counts = np.arange(1, end + 1)
        costs = (np.cumsum(offsets**2, axis=0) - np.cumsum(offsets, axis=0) ** 2 / counts[:, None]).sum(axis=1)
        best[1:, end] = (best[:-1, : end - min_size + 1] + costs[::-1][: end - min_size + 1]).min(axis=1)
    return best[k, size]


def compute_sum_of_squares(points, weights):
    if not weights.sum():
        return 0.0
    offsets = points - points[weights.argmax()]
    return float(weights @ np.square(offsets - weights @ offsets / weights.sum()).sum(axis=1))
