"""Dissimilarities of 5,000 rows. The compared output is the distances from row 0 to the next 50."""

from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case

ROW_COUNT = 5000
# Each metric's name in SciPy and scikit-learn, and in the SIMD libraries if they have it.
NUMERIC_METRICS = {
    "euclidean": "euclidean",
    "sqeuclidean": "sqeuclidean",
    "cosine": "cosine",
    **dict.fromkeys(
        ["seuclidean", "mahalanobis", "cityblock", "chebyshev", "minkowski", "canberra", "braycurtis", "correlation"]
    ),
}


def get_first_distances(result):
    result = np.asarray(result)
    return result[:50] if result.ndim == 1 else result[0, 1:51]


def is_close(klados_output, peer_output):
    return np.allclose(klados_output, peer_output, rtol=1e-4)


def create_klados_contender(metric, **options):
    return lambda x: (lambda: kl.dissimilarity(x, metric, **options), get_first_distances)


def create_scipy_contender(metric, **options):
    return lambda x: (lambda: import_module("scipy.spatial.distance").pdist(x, metric, **options), get_first_distances)


def create_sklearn_contender(metric, **options):
    return lambda x: (
        lambda: import_module("sklearn.metrics").pairwise_distances(x, metric=metric, **options),
        get_first_distances,
    )


def create_simd_contender(library, metric, **options):
    name = "angular" if (library, metric) == ("numkong", "cosine") else metric
    return lambda x: (lambda: import_module(library).cdist(x, x, name, threads=0, **options), get_first_distances)


for metric, simd_metric in NUMERIC_METRICS.items():
    options = {"p": 3} if metric == "minkowski" else {}
    klados_contenders, scipy_contenders = (
        {"klados": create_klados_contender(metric, **options)},
        {"pdist": create_scipy_contender(metric, **options)},
    )
    other_contenders = {"sklearn": create_sklearn_contender(metric, **options)} | {
        name: create_simd_contender(name, simd_metric) for name in ("simsimd", "numkong") if simd_metric
    }
    for column_count, peers, target, name_suffix in (
        (50, scipy_contenders, 3, " (SciPy)"),
        (50, other_contenders, 2, " (others)"),
        (3, scipy_contenders | other_contenders, 1.5, ""),
    ):
        Case(
            f"distances {metric} x{column_count}{name_suffix}",
            lambda rng, column_count=column_count: rng.random((ROW_COUNT, column_count)),
            klados_contenders | peers,
            target,
            is_acceptable=is_close,
        )
    if simd_metric:
        Case(
            f"distances {metric} x1000",
            lambda rng: rng.random((ROW_COUNT, 1000)),
            klados_contenders | other_contenders,
            1,
            is_acceptable=is_close,
        )
Case(
    "distances cityblock x1000",
    lambda rng: rng.random((ROW_COUNT, 1000)),
    {
        "klados": create_klados_contender("cityblock"),
        "sklearn": create_sklearn_contender("cityblock"),
        "pdist": create_scipy_contender("cityblock"),
    },
    1,
)


def create_bit_packed_contender(library, metric):
    return lambda x: create_simd_contender(library, metric, dtype="bin8" if library == "simsimd" else "uint1")(
        np.packbits(x, axis=1)
    )


def generate_booleans(rng):
    return rng.random((ROW_COUNT, 256)) < 0.3


for metric in "jaccard", "dice", "hamming", "rogerstanimoto", "russellrao", "sokalsneath", "yule":
    Case(
        f"distances {metric} x256 (SciPy)",
        generate_booleans,
        {"klados": create_klados_contender(metric), "pdist": create_scipy_contender(metric)},
        50,
    )
Case(
    "distances jaccard x256 (packed)",
    generate_booleans,
    {"klados": create_klados_contender("jaccard")}
    | {name: create_bit_packed_contender(name, "jaccard") for name in ("simsimd", "numkong")},
    3,
    is_acceptable=is_close,
)


def generate_mixed_table(rng, row_count=ROW_COUNT):
    categories = np.array(list("abcde"), object)
    columns = {f"x{index}": rng.random(row_count) for index in range(10)} | {
        f"q{index}": categories[rng.integers(5, size=row_count)] for index in range(10)
    }
    return import_module("pandas").DataFrame(columns)


def create_gower_contender(library):
    return lambda x: (
        lambda: import_module(library).gower_matrix(x.to_numpy(), cat_features=np.arange(20) >= 10),
        get_first_distances,
    )


Case(
    "distances gower 10+10",
    generate_mixed_table,
    {
        "klados": create_klados_contender("gower"),
        "gower": create_gower_contender("gower"),
        "gower-exp": create_gower_contender("gower_exp"),
    },
    15,
    is_acceptable=is_close,
)
for metric in "euclidean", "seuclidean", "cosine":
    Case(
        f"distances {metric} 100 rows",
        lambda rng: rng.random((100, 10)),
        {"klados": create_klados_contender(metric), "pdist": create_scipy_contender(metric)},
        1,
        2e-4,
    )
