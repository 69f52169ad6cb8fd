"""Embeddings, sparse rows and large mixed tables.

A *pass* is the time that NumPy takes to multiply half of all pairs in float32, so a ratio of 0.25 means four passes.
"""

from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.distances import generate_mixed_table
from benchmarks.harness import Case, get_shared_table_path, is_no_worse

_BLOCK_SIZE = 2048


def generate_topic_embeddings(rng, row_count, column_count):
    """Return rows clustered in subtopics within topics, with decaying column variances, randomly rotated."""
    topic_centers = rng.standard_normal((20, column_count), np.float32)
    subtopic_centers = topic_centers[rng.integers(20, size=400)] + 0.7 * rng.standard_normal(
        (400, column_count), np.float32
    )
    table = subtopic_centers[rng.integers(400, size=row_count)] + rng.standard_normal(
        (row_count, column_count), np.float32
    )
    table *= np.arange(1, column_count + 1, dtype=np.float32) ** -0.4
    return table @ np.linalg.qr(rng.standard_normal((column_count, column_count), np.float32))[0]


def generate_uniform(rng, row_count, column_count):
    return rng.random((row_count, column_count), np.float32)


def normalize_rows(table):
    return table / np.linalg.norm(table, axis=1, keepdims=True)


def generate_tfidf_matrix(rng, row_count, vocabulary_size):
    """Return the TF-IDF matrix of documents of about 100 words.

    Half of each document follows a global Zipf distribution, and half follows that of one of 200 topics.
    """
    ranks = (vocabulary_size ** rng.random((row_count, 120))).astype(int) - 1
    ranks[:, 60:] = (
        ranks[:, 60:] + rng.integers(vocabulary_size, size=200)[rng.integers(200, size=(row_count, 1))]
    ) % vocabulary_size
    coordinates = np.arange(row_count).repeat(120), ranks.ravel()
    counts = import_module("scipy.sparse").csr_array((np.ones(ranks.size), coordinates), (row_count, vocabulary_size))
    return import_module("sklearn.feature_extraction.text").TfidfTransformer().fit_transform(counts)


def prepare_product_pass(x):
    def multiply_blocks():
        for start in range(0, x.shape[0], _BLOCK_SIZE):
            for other_start in range(start, x.shape[0], _BLOCK_SIZE):
                x[start : start + _BLOCK_SIZE].copy() @ x[other_start : other_start + _BLOCK_SIZE].T

    return multiply_blocks


def create_tree_contender(linkage="ward", metric=None):
    return lambda x: lambda: kl.agglomerate(x, linkage, metric=metric)


LINKAGE_METRIC_PAIRS = [
    ("ward", "euclidean"),
    *((linkage, metric) for linkage in ("average", "complete", "single") for metric in ("cosine", "euclidean")),
]
for distribution, generate_input in ("topics", generate_topic_embeddings), ("uniform", generate_uniform):
    for linkage, metric in LINKAGE_METRIC_PAIRS:
        Case(
            f"wide {distribution} 40,000x384 {linkage} {metric}",
            lambda rng, generate_input=generate_input: generate_input(rng, 40_000, 384),
            {"klados": create_tree_contender(linkage, metric), "a pass": prepare_product_pass},
            0.25,
            generate_warm_up_input=lambda rng, generate_input=generate_input: generate_input(rng, 4_000, 384),
        )
for linkage, metric in LINKAGE_METRIC_PAIRS[:2]:
    Case(
        f"wide topics 100,000x768 {linkage} {metric}",
        lambda rng: generate_topic_embeddings(rng, 100_000, 768),
        {"klados": create_tree_contender(linkage, metric), "a pass": prepare_product_pass},
        0.25,
    )
for metric in "euclidean", "cosine":
    Case(
        f"wide approximate Ward 50,000x384 {metric}",
        lambda rng: generate_topic_embeddings(rng, 50_000, 384),
        {
            "klados": lambda x, metric=metric: lambda: kl.approximate_ward(x, metric=metric).cut(k=20),
            "exact": create_tree_contender("ward", "chord" if metric == "cosine" else metric),
        },
        5,
    )
for k in 40, 1000:
    for name_suffix, transform in ("", np.asarray), (", unit rows", normalize_rows):
        Case(
            f"wide k-means 50,000x384 k={k:,}{name_suffix}",
            lambda rng, transform=transform: transform(generate_topic_embeddings(rng, 50_000, 384)),
            {
                "klados": lambda x, k=k: (lambda: kl.kprototypes(x, k, standardize=False), lambda result: result.cost),
                "sklearn": lambda x, k=k: (
                    lambda: import_module("sklearn.cluster").KMeans(k, random_state=0).fit(x),
                    lambda model: model.inertia_,
                ),
            },
            2,
            is_acceptable=is_no_worse,
        )
Case(
    "wide TF-IDF 30,000x100,000 average cosine",
    lambda rng: generate_tfidf_matrix(rng, 30_000, 100_000),
    {"klados": create_tree_contender("average", "cosine"), "SciPy's product": prepare_product_pass},
    0.5,
)
Case(
    "wide silhouette 40,000x384",
    lambda rng: (generate_topic_embeddings(rng, 40_000, 384), rng.integers(20, size=40_000)),
    {
        "klados": lambda data: lambda: kl.silhouette(*data),
        "sklearn": lambda data: lambda: import_module("sklearn.metrics").silhouette_samples(*data),
    },
    2,
)
Case(
    "wide default tree, mixed 100,000x20",
    lambda rng: generate_mixed_table(rng, 100_000),
    {"klados": create_tree_contender()},
)
if get_shared_table_path("diamonds"):
    Case(
        "wide default tree, diamonds",
        lambda rng: kl.read(get_shared_table_path("diamonds")),
        {"klados": create_tree_contender()},
    )
