"""k-means beside scikit-learn's `KMeans`. The compared output is the cost, which must not exceed the peer's."""

from functools import partial
from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case, get_shared_table_path
from benchmarks.wide import generate_topic_embeddings

_FLOAT32_COST_ERROR = 1e-6  # scikit-learn sums the cost of float32 rows in float32


def generate_blobs(rng, row_count, column_count, k):
    centers = rng.uniform(-10, 10, (k, column_count))
    return centers[rng.integers(k, size=row_count)] + rng.normal(size=(row_count, column_count))


def generate_overlapping_blobs(rng, row_count, column_count, k):
    """Return blobs of unit variance whose centres are about 3.5 apart."""
    centers = rng.normal(size=(k, column_count)) * 2.5 / column_count**0.5
    return centers[rng.integers(k, size=row_count)] + rng.normal(size=(row_count, column_count))


def generate_noise(rng, row_count, column_count, k):
    return rng.random((row_count, column_count))


def generate_unit_embeddings(rng, row_count, column_count, k):
    table = generate_topic_embeddings(rng, row_count, column_count)
    return table / np.linalg.norm(table, axis=1, keepdims=True)


def read_standardized_numbers(name, rng):
    table = kl.read(get_shared_table_path(name))
    values = np.column_stack([column for column in table if column.dtype.is_numeric() and column.is_duplicated().any()])
    return (values - values.mean(axis=0)) / values.std(axis=0)


def register_case(name, generate_input, k, n_init, peer_n_init):
    Case(
        f"kmeans {name} k={k}, {'one start' if n_init == 1 else 'defaults'}",
        generate_input,
        {
            "klados": lambda x: (
                lambda: kl.kprototypes(x, k, standardize=False, n_init=n_init),
                lambda result: result.cost,
            ),
            "sklearn": lambda x: (
                lambda: import_module("sklearn.cluster").KMeans(k, n_init=peer_n_init, random_state=0).fit(x),
                lambda model: model.inertia_,
            ),
        },
        2,
        is_acceptable=lambda cost, peer_cost: cost <= peer_cost * (1 + _FLOAT32_COST_ERROR),
    )


GENERATORS = {
    "blobs": generate_blobs,
    "overlapping": generate_overlapping_blobs,
    "noise": generate_noise,
    "embeddings": generate_unit_embeddings,
}
for kind, row_count, column_count, k, n_init in [
    ("blobs", 10_000, 4, 5, 1),
    ("blobs", 500_000, 12, 10, 1),
    ("blobs", 100_000, 64, 40, 1),
    ("overlapping", 10_000, 16, 10, 1),
    ("overlapping", 500_000, 12, 10, 1),
    ("overlapping", 50_000, 64, 40, 1),
    ("noise", 200_000, 4, 20, 1),
    ("noise", 100_000, 32, 10, 1),
    ("embeddings", 50_000, 384, 20, 1),
    ("blobs", 500_000, 12, 10, None),
    ("overlapping", 500_000, 12, 10, None),
]:
    generate_input = partial(GENERATORS[kind], row_count=row_count, column_count=column_count, k=k)
    register_case(f"{kind} {row_count:,}x{column_count}", generate_input, k, n_init, n_init or 10)
for name, k in ("letter", 26), ("diamonds", 8):
    if get_shared_table_path(name):
        register_case(name, partial(read_standardized_numbers, name), k, 1, 1)
