from collections import defaultdict
from fractions import Fraction
from itertools import accumulate

import numpy as np


def compute_exact_cost(values, weights, labels):
    groups = defaultdict(list)
    for value, weight, label in zip(values, weights, labels):
        groups[label].append((Fraction(float(value)), Fraction(float(weight))))
    total = 0
    for group in groups.values():
        if group_weight := sum(w for _, w in group):
            total += sum(w * x * x for x, w in group) - sum(w * x for x, w in group) ** 2 / group_weight
    return total


def compute_exact_optimum(values, weights, k):
    weight_by_value = defaultdict(Fraction)
    for value, weight in zip(values, weights):
        if weight:
            weight_by_value[Fraction(float(value))] += Fraction(float(weight))
    points = sorted(weight_by_value.items())
    weight_sums, value_sums, square_sums = ([0, *accumulate(w * x**power for x, w in points)] for power in range(3))
    size = len(points)
    cost = {
        (i, j): square_sums[j]
        - square_sums[i]
        - (value_sums[j] - value_sums[i]) ** 2 / (weight_sums[j] - weight_sums[i])
        for j in range(size + 1)
        for i in range(j)
    }
    best = {j: cost[0, j] for j in range(1, size + 1)}
    for class_count in range(2, k + 1):
        best = {j: min(best[i] + cost[i, j] for i in range(class_count - 1, j)) for j in range(class_count, size + 1)}
    return best[size]


def compute_dp_optimum(values, weights, k):
    """Return the minimum cost by O(k n²) dynamic programming. Sums are relative to each class's largest value."""
    order = np.argsort(values)
    x, w = values[order], weights[order]
    best = np.full((k + 1, len(x) + 1), np.inf)
    best[0, 0] = 0
    for j in range(1, len(x) + 1):
        offsets, reversed_weights = x[j - 1] - x[:j][::-1], w[:j][::-1]
        costs = np.cumsum(reversed_weights * offsets**2) - np.cumsum(reversed_weights * offsets) ** 2 / np.cumsum(
            reversed_weights
        )
        best[1:, j] = (best[:-1, :j] + costs[::-1]).min(axis=1)
    return best[k, -1]
