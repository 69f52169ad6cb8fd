"""Each metric as a function of two rows and the whole table."""

from math import sqrt

import numpy as np
from scipy.stats import spearmanr


def _create_binary_metric(similarity, undefined=None):
    def compute_distance(x, y, table):
        a, b, c, d = (int(np.sum((x == i) & (y == j))) for i, j in ((1, 1), (1, 0), (0, 1), (0, 0)))
        try:
            return 1 - similarity(a, b, c, d)
        except ZeroDivisionError:
            return float(b + c > 0) if undefined is None else undefined

    return compute_distance


def _compute_norm(x):
    return sqrt(np.sum(x * x))


def _compute_cosine(x, y, table):
    return 1 - x @ y / _compute_norm(x) / _compute_norm(y)


def _compute_gower(x, y, table):
    return np.mean(abs(x - y) / np.ptp(table, axis=0))


METRICS = {
    "jaccard": _create_binary_metric(lambda a, b, c, d: a / (a + b + c)),
    "dice": _create_binary_metric(lambda a, b, c, d: 2 * a / (2 * a + b + c)),
    "sokal_michener": _create_binary_metric(lambda a, b, c, d: (a + d) / (a + b + c + d)),
    "russell_rao": _create_binary_metric(lambda a, b, c, d: a / (a + b + c + d)),
    "kulczynski": _create_binary_metric(lambda a, b, c, d: (a / (a + b) + a / (a + c)) / 2),
    "ochiai": _create_binary_metric(lambda a, b, c, d: a / sqrt((a + b) * (a + c))),
    "sokal_sneath_1": _create_binary_metric(lambda a, b, c, d: 2 * (a + d) / (2 * (a + d) + b + c)),
    "sokal_sneath_2": _create_binary_metric(lambda a, b, c, d: a / (a + 2 * (b + c))),
    "yule_abs": _create_binary_metric(lambda a, b, c, d: abs(a * d - b * c) / (a * d + b * c)),
    "yule": _create_binary_metric(lambda a, b, c, d: (a * d - b * c) / (a * d + b * c), undefined=0.0),
    "angular": _create_binary_metric(
        lambda a, b, c, d: abs(a * d - b * c) / sqrt((a + b) * (c + d) * (a + c) * (b + d))
    ),
    "rogers_tanimoto": _create_binary_metric(lambda a, b, c, d: (a + d) / (a + d + 2 * (b + c))),
    "euclidean": lambda x, y, table: _compute_norm(x - y),
    "sqeuclidean": lambda x, y, table: _compute_norm(x - y) ** 2,
    "standardized": lambda x, y, table: _compute_norm((x - y) / table.std(axis=0, ddof=1)),
    "mixed": lambda x, y, table: _compute_norm((x - y) / table.std(axis=0, ddof=1)),
    "mahalanobis": lambda x, y, table: sqrt((x - y) @ np.linalg.solve(np.cov(table.T), x - y)),
    "manhattan": lambda x, y, table: np.sum(abs(x - y)),
    "chebyshev": lambda x, y, table: np.max(abs(x - y)),
    "minkowski": lambda x, y, table, p=2: np.sum(abs(x - y) ** p) ** (1 / p),
    "canberra": lambda x, y, table: sum(abs(u - v) / (abs(u) + abs(v)) for u, v in zip(x, y) if u or v),
    "bray_curtis": lambda x, y, table: np.sum(abs(x - y)) / np.sum(x + y),
    "cosine": _compute_cosine,
    "correlation": lambda x, y, table: _compute_cosine(x - x.mean(), y - y.mean(), table),
    "spearman": lambda x, y, table: 1 - spearmanr(x, y).statistic,
    "chord": lambda x, y, table: _compute_norm(x / _compute_norm(x) - y / _compute_norm(y)),
    "hellinger": lambda x, y, table: _compute_norm(np.sqrt(x / x.sum()) - np.sqrt(y / y.sum())),
    "chi_square": lambda x, y, table: _compute_norm(
        (x / x.sum() - y / y.sum()) / np.sqrt(table.sum(axis=0) / table.sum())
    ),
    "gower": _compute_gower,
    "matching": lambda x, y, table: np.mean(x != y),
}


def compute_condensed(table, name, **parameters):
    table = np.asarray(table, float)
    pairs = zip(*np.triu_indices(len(table), 1))
    return np.array([METRICS[name](table[i], table[j], table, **parameters) for i, j in pairs])
