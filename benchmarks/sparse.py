"""k-means, principal axes and top terms of a sparse TF-IDF matrix."""

from functools import partial
from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case, is_no_worse
from benchmarks.wide import generate_tfidf_matrix


def generate_matrix(rng, row_count, vocabulary_size):
    """Return TF-IDF with the 32-bit indices that scikit-learn's KMeans requires."""
    matrix = generate_tfidf_matrix(rng, row_count, vocabulary_size)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix


def create_kmeans_contenders(k, start_count):
    """Klados makes its default search, under the same cost."""
    return {
        "klados": lambda x: (lambda: kl.kprototypes(x, k, spherical=False), lambda result: result.cost),
        "sklearn": lambda x: (
            lambda: import_module("sklearn.cluster").KMeans(k, n_init=start_count, random_state=0).fit(x),
            lambda model: model.inertia_,
        ),
    }


generate_small_matrix = partial(generate_matrix, row_count=3_000, vocabulary_size=5_000)
generate_medium_matrix = partial(generate_matrix, row_count=20_000, vocabulary_size=30_000)
generate_large_matrix = partial(generate_matrix, row_count=100_000, vocabulary_size=100_000)

for name, generate_input, contenders in (
    ("3,000x5,000 k=20, 10 starts", generate_small_matrix, create_kmeans_contenders(20, 10)),
    ("20,000x30,000 k=50", generate_medium_matrix, create_kmeans_contenders(50, 1)),
):
    Case(f"sparse k-means {name}", generate_input, contenders, 2, is_acceptable=is_no_worse)
Case(
    "sparse spherical k-means 100,000x100,000 k=20",
    generate_large_matrix,
    {"klados": lambda x: lambda: kl.kprototypes(x, 20)},
)
Case(
    "sparse PCA 20,000x30,000 10 axes",
    generate_medium_matrix,
    {
        "klados": lambda x: (lambda: kl.ordinate(x, 10), lambda axes: axes.shares[:10]),
        "sklearn": lambda x: (
            lambda: import_module("sklearn.decomposition").PCA(10, random_state=0).fit(x),
            lambda model: model.explained_variance_ratio_,
        ),
    },
    2,
)
Case(
    "sparse PCA 20,000x30,000 10 axes, beside the approximate TruncatedSVD",
    generate_medium_matrix,
    {
        "klados": lambda x: lambda: kl.ordinate(x, 10),
        "sklearn": lambda x: lambda: import_module("sklearn.decomposition").TruncatedSVD(10).fit_transform(x),
    },
)
Case(
    "sparse top terms 100,000x100,000 k=50",
    generate_large_matrix,
    {"klados": lambda x: lambda: kl.describe(x, np.arange(x.shape[0]) % 50).top_terms},
)
