"""Tables on which neighbour lists fail in different ways. Each function takes a generator, rows and columns."""

import numpy as np


def generate_blobs(rng, row_count, column_count):
    return rng.normal(size=(row_count, column_count)) + 4 * rng.normal(size=(9, column_count))[np.arange(row_count) % 9]


def generate_ties(rng, row_count, column_count):
    """Few values, so that most nearest neighbours are tied and some rows are duplicates."""
    return (rng.random((row_count, column_count)) < 4 / (column_count + 4)) + np.eye(1, column_count)


def generate_one_hot(rng, row_count, column_count):
    """Two categorical columns, so that more neighbours are tied than a list holds."""
    indicators = np.eye(column_count // 2)[rng.integers(column_count // 2, size=(row_count, 2))]
    return indicators.reshape(row_count, -1)


def generate_near_duplicates(rng, row_count, column_count):
    """Groups whose rows differ by far less than float32, or float64 products, can resolve."""
    groups = np.arange(row_count) % 4
    noise = rng.normal(size=(row_count, column_count)) * np.array([1e-3, 1e-6, 1e-9, 1e-11])[groups, None]
    return rng.normal(size=(4, column_count))[groups] + noise


def generate_outliers(rng, row_count, column_count):
    return 1e6 + rng.normal(size=(row_count, column_count)) * rng.lognormal(0, 2, (row_count, 1))


def generate_chain(rng, row_count, column_count):
    """Points on a line with growing gaps, so that a round finds one reciprocal pair."""
    return 1 + np.arange(row_count)[:, None] ** 2 * rng.random(column_count) / row_count**2


GENERATORS = {
    name.removeprefix("generate_"): function for name, function in dict(vars()).items() if name.startswith("generate_")
}
LINKAGE_METRIC_PAIRS = [("ward", "euclidean"), ("average", "cosine"), ("single", "euclidean"), ("density", "cosine")]
