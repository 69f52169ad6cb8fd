"""Replay a tree's merges against the definitions of the linkages. Any tie-breaking order is accepted."""

from itertools import combinations, product

import numpy as np


class Cluster:
    def __init__(self, rows, dyadic_fractions, weights, squared_distances):
        self.rows = rows
        self.dyadic_fractions = dyadic_fractions  # row weights if every merge weights its two children equally
        self.weight = weights[rows].sum()
        self.fractions = weights[rows] / self.weight
        self.variance = self.fractions @ squared_distances[np.ix_(rows, rows)] @ self.fractions / 2


def _compute_squared_center_distance(a, b, d, u, v):
    """Return the squared distance between the `u`-weighted mean of `a` and the `v`-weighted mean of `b`, from `d`."""
    variances = (w @ d[np.ix_(c.rows, c.rows)] ** 2 @ w / 2 for c, w in ((a, u), (b, v)))
    return max(u @ d[np.ix_(a.rows, b.rows)] ** 2 @ v - sum(variances), 0)


def compute_height(linkage, a, b, d, total_weight):
    block, weight = d[np.ix_(a.rows, b.rows)], a.weight + b.weight
    squared = _compute_squared_center_distance(a, b, d, a.fractions, b.fractions)
    gain = a.weight * b.weight / weight * squared
    inertia = a.weight * a.variance + b.weight * b.variance + gain
    return {
        "single": block.min,
        "complete": block.max,
        "average": lambda: a.fractions @ block @ b.fractions,
        "weighted": lambda: a.dyadic_fractions @ block @ b.dyadic_fractions,
        "median": lambda: _compute_squared_center_distance(a, b, d, a.dyadic_fractions, b.dyadic_fractions) ** 0.5,
        "centroid": lambda: squared**0.5,
        "ward": lambda: (2 * gain) ** 0.5,
        "gravity_center": lambda: squared,
        "inertia_increase": lambda: gain / total_weight,
        "variance_increase": lambda: gain / weight,
        "joint_inertia": lambda: inertia / total_weight,
        "joint_variance": lambda: inertia / weight,
    }[linkage]()


def assert_valid_merges(matrix, distances, linkage, weights=None, edges=None):
    """Assert that each row of the SciPy linkage `matrix` merges a closest pair of clusters at the correct height.

    If `edges` is not None, only clusters that share an edge are candidates.
    """
    size, squared_distances = len(distances), distances**2
    weights = np.ones(size) if weights is None else np.asarray(weights, float)
    active = {row: Cluster([row], np.ones(1), weights, squared_distances) for row in range(size)}
    pairs = {
        pair: compute_height(linkage, active[pair[0]], active[pair[1]], distances, weights.sum())
        for pair in combinations(active, 2)
    }
    tolerance = 1e-7 * max(pairs.values())
    for node, (i, j, actual_height, count) in enumerate(matrix, size):
        i, j = sorted((int(i), int(j)))
        assert abs(actual_height - pairs[i, j]) <= tolerance + 1e-9 * actual_height, (
            f"merge {node - size} has the wrong height"
        )
        node_by_row = {row: cluster_id for cluster_id, members in active.items() for row in members.rows}
        candidates = (
            pairs
            if edges is None
            else {tuple(sorted((node_by_row[u], node_by_row[v]))) for u, v in edges} & pairs.keys()
        )
        assert (i, j) in candidates, f"merge {node - size} joins non-adjacent clusters"
        assert pairs[i, j] <= min(map(pairs.get, candidates)) * (1 + 1e-9) + tolerance, (
            f"merge {node - size} is not a closest pair"
        )
        a, b = active.pop(i), active.pop(j)
        union = Cluster(
            a.rows + b.rows, np.append(a.dyadic_fractions, b.dyadic_fractions) / 2, weights, squared_distances
        )
        assert count == len(union.rows)
        pairs = {pair: value for pair, value in pairs.items() if i not in pair and j not in pair}
        pairs |= {
            (other, node): compute_height(linkage, active[other], union, distances, weights.sum()) for other in active
        }
        active[node] = union
    assert len(active) == 1


def compute_recurrence_heights(distances, update, weights=None):
    """Return the merge heights under `update(ca, cb, cc, dab, dac, dbc, fa, fb, fc)`. `distances` must have no ties."""
    size = len(distances)
    d = {frozenset(pair): distances[pair] for pair in combinations(range(size), 2)}
    active = {row: (1.0 if weights is None else weights[row], 0.0) for row in range(size)}
    heights = []
    for node in range(size, 2 * size - 1):
        a, b = pair = min(d, key=d.get)
        (ca, fa), (cb, fb), dab = active.pop(a), active.pop(b), d.pop(pair)
        for c, (cc, fc) in active.items():
            dac, dbc = d.pop(frozenset((a, c))), d.pop(frozenset((b, c)))
            d[frozenset((node, c))] = update(ca, cb, cc, dab, dac, dbc, fa, fb, fc)
        active[node] = ca + cb, dab
        heights.append(dab)
    return heights


def compute_shortest_leaf_path(matrix, distances):
    orders = {row: [[row]] for row in range(len(distances))}
    for node, (i, j, *_) in enumerate(matrix, len(distances)):
        joined = [a + b for a, b in product(orders[int(i)], orders[int(j)])]
        orders[node] = joined + [order[::-1] for order in joined]
    return min(distances[order[:-1], order[1:]].sum() for order in orders[2 * len(distances) - 2])
