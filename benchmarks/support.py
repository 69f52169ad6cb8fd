"""Branch support, against a loop over SciPy. The compared output is the mean BP of the merges."""

from collections import Counter
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import linkage

import klados as kl
from benchmarks.harness import Case

RESAMPLE_COUNT = 100  # at each of ten scales


def generate_expression(rng, row_count=100, column_count=5000):
    factors = rng.normal(size=(row_count, 6)) @ rng.normal(size=(6, column_count))
    return 0.2 * factors + rng.normal(size=(row_count, column_count))


def list_clusters(matrix):
    clusters = [1 << row for row in range(len(matrix) + 1)]
    for left, right in matrix[:, :2].astype(int).tolist():
        clusters.append(clusters[left] | clusters[right])
    return clusters[len(matrix) + 1 :]


def prepare_klados_call(metric, table):
    return (
        lambda: kl.estimate_support(table, kl.agglomerate(table, "average", metric=metric), RESAMPLE_COUNT),
        lambda support: support["bp"].mean(),
    )


def prepare_scipy_call(metric, table):
    def count_recoveries():
        rng, column_count = np.random.default_rng(0), table.shape[1]
        clusters, counts = list_clusters(linkage(table, "average", metric)), Counter()
        for tenths in range(5, 15):
            for _ in range(RESAMPLE_COUNT):
                resample = table.take(rng.integers(column_count, size=column_count * tenths // 10), axis=1)
                counts.update(list_clusters(linkage(resample, "average", metric)))
        return np.array([counts[cluster] for cluster in clusters]) / (10 * RESAMPLE_COUNT)

    return count_recoveries, np.mean


for metric in "euclidean", "correlation":
    Case(
        f"support {metric} 100x5,000",
        generate_expression,
        {"klados": partial(prepare_klados_call, metric), "scipy": partial(prepare_scipy_call, metric)},
        10,
        is_acceptable=partial(np.isclose, atol=0.05),
        generate_warm_up_input=partial(generate_expression, row_count=20, column_count=50),
    )
