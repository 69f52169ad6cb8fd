"""Hierarchical clustering. The compared output is the 20 largest heights, except where ties may change them."""

from functools import partial
from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.distances import generate_mixed_table
from benchmarks.harness import Case, get_shared_table_path


def generate_mixture(rng, row_count, column_count):
    return (
        rng.normal(size=(row_count, column_count))
        + 3 * rng.normal(size=(10, column_count))[rng.integers(10, size=row_count)]
    )


DISTRIBUTIONS = {
    "mixture": generate_mixture,
    "uniform": lambda rng, row_count, column_count: rng.random((row_count, column_count)),
}


def get_top_heights(heights):
    return np.sort(heights)[-20:]


def create_klados_contender(linkage, compare_heights=True, **options):
    def prepare_call(x):
        def build_tree():
            return kl.agglomerate(kl.Dissimilarity.from_condensed(x) if np.ndim(x) == 1 else x, linkage, **options)

        return build_tree, lambda tree: get_top_heights(tree.heights) if compare_heights else None

    return prepare_call


def create_peer_contender(module, function, linkage, **options):
    return lambda x: (
        lambda: getattr(import_module(module), function)(x, linkage, **options),
        lambda z: get_top_heights(z[:, 2]),
    )


def create_peer_contenders(linkage, row_count, column_count=None):
    contenders = {}
    if column_count is None or row_count <= 2000 or column_count > 20 or linkage in ("average", "complete"):
        contenders["fastcluster"] = create_peer_contender("fastcluster", "linkage", linkage)
    if row_count <= 2000 or (column_count is None and linkage == "single"):
        contenders["scipy"] = create_peer_contender("scipy.cluster.hierarchy", "linkage", linkage)
    if (
        column_count
        and linkage in ("ward", "centroid", "median", "single")
        and (linkage != "single" or row_count < 50_000)
    ):
        contenders["linkage_vector"] = create_peer_contender("fastcluster", "linkage_vector", linkage)
    if column_count and linkage == "single":
        contenders["quitefastmst"] = lambda x: (
            lambda: import_module("quitefastmst").mst_euclid(x),
            lambda tree: get_top_heights(tree[0]),
        )
    return contenders


def create_matrix_generator(distribution, row_count):
    return lambda rng: np.array(kl.dissimilarity(DISTRIBUTIONS[distribution](rng, row_count, 10)))


def update_average_distance(ca, cb, cc, dab, dac, dbc, fa, fb, fc):
    """Return the distance from the union of a and b to c: average linkage, written as a custom linkage."""
    return (ca * dac + cb * dbc) / (ca + cb)


for distribution, row_count in ("uniform", 10_000), ("mixture", 20_000):
    for linkage in "complete", "average", "weighted", "ward", "single", "centroid", "median":
        target = 2 if linkage in ("single", "centroid", "median") else 3
        Case(
            f"tree matrix {row_count:,} {distribution} {linkage}",
            create_matrix_generator(distribution, row_count),
            {"klados": create_klados_contender(linkage)} | create_peer_contenders(linkage, row_count),
            target,
        )
for linkage in (
    "gravity_center",
    "inertia_increase",
    "variance_increase",
    "joint_inertia",
    "joint_variance",
    update_average_distance,
):
    linkage_name = linkage if isinstance(linkage, str) else "own_average"
    contenders = {
        "klados": create_klados_contender(linkage, False),
        "its centroid": create_peer_contender("fastcluster", "linkage", "centroid"),
    }
    Case(f"tree matrix 10,000 mixture {linkage_name}", create_matrix_generator("mixture", 10_000), contenders, 2)

for row_count in 100, 500, 2000:
    for linkage in "average", "single":
        Case(
            f"tree small matrix {row_count:,} {linkage}",
            create_matrix_generator("mixture", row_count),
            {"klados": create_klados_contender(linkage)} | create_peer_contenders(linkage, row_count),
            1,
            3e-4,
        )
    for linkage, column_count in ("ward", 2), ("ward", 10), ("single", 2), ("centroid", 10):
        contenders = {"klados": create_klados_contender(linkage)} | create_peer_contenders(
            linkage, row_count, column_count
        )
        Case(
            f"tree small {row_count:,}x{column_count} {linkage}",
            lambda rng, row_count=row_count, column_count=column_count: rng.random((row_count, column_count)),
            contenders,
            1,
            3e-4,
        )

# Each is (linkage, row_count, column_count, target).
ROW_CASES = [
    ("ward", 100_000, 2, 50),
    ("ward", 20_000, 10, 5),
    ("ward", 10_000, 128, 5),
    ("ward", 15_000, 128, 2),
    ("average", 20_000, 10, 4),
    ("complete", 20_000, 10, 4),
    ("centroid", 20_000, 10, 2),
    ("median", 20_000, 10, 2),
    ("single", 250_000, 2, 2),
    ("single", 20_000, 10, 2),
    ("single", 10_000, 128, 4),
]
for linkage, row_count, column_count, target in ROW_CASES:
    for distribution, generate_input in DISTRIBUTIONS.items():
        contenders = {"klados": create_klados_contender(linkage)} | create_peer_contenders(
            linkage, row_count, column_count
        )
        Case(
            f"tree rows {row_count:,}x{column_count} {distribution} {linkage}",
            partial(generate_input, row_count=row_count, column_count=column_count),
            contenders,
            target,
        )
    if (row_count, column_count) == (20_000, 10) and (path := get_shared_table_path("letter")):
        contenders = {"klados": create_klados_contender(linkage, linkage == "single")} | create_peer_contenders(
            linkage, row_count, 16
        )
        Case(
            f"tree rows letter {linkage}",
            lambda rng: kl.read(path)[:, 1:17].to_numpy(order="c").astype(float),
            contenders,
            target,
        )


def run_gower_linkage(frame):
    square = import_module("gower_exp").gower_matrix(frame.to_numpy(), cat_features=np.arange(20) >= 10)
    return import_module("fastcluster").linkage(
        import_module("scipy.spatial.distance").squareform(square, checks=False), "average"
    )


Case(
    "tree categorical 20,000x20 average",
    lambda rng: np.where(
        rng.random((20_000, 20)) < 0.5,
        rng.integers(5, size=(20_000, 20)),
        rng.integers(5, size=(8, 20))[rng.integers(8, size=20_000)],
    ),
    {
        "klados": create_klados_contender("average", False, metric="matching"),
        "fastcluster": create_peer_contender("fastcluster", "linkage", "average", metric="hamming"),
    },
    5,
)
Case(
    "tree mixed 20,000x20 average",
    lambda rng: generate_mixed_table(rng, 20_000),
    {
        "klados": create_klados_contender("average", False),
        "gower-exp, fastcluster": lambda x: lambda: run_gower_linkage(x),
    },
    5,
)

DEGENERATE_INPUTS = {
    "evenly spaced": lambda rng: np.arange(20_000.0),
    "geometric": lambda rng: 1.01 ** np.arange(20_000.0),
    "mostly duplicates": lambda rng: np.where(rng.random(20_000) < 0.9, 0, rng.random(20_000)),
}
for linkage in "ward", "single":
    for row_count in 100_000, 1_000_000:
        Case(
            f"tree scale {row_count:,}x3 {linkage}",
            lambda rng, row_count=row_count: generate_mixture(rng, row_count, 3),
            {"klados": create_klados_contender(linkage)},
        )
for linkage in "average", "complete":
    Case(
        f"tree scale 100,000x10 {linkage}",
        lambda rng: rng.random((100_000, 10)),
        {"klados": create_klados_contender(linkage)},
    )
for distribution, generate_input in DEGENERATE_INPUTS.items():
    for linkage in "ward", "centroid", "single", "average", "variance_increase":
        Case(
            f"tree awkward 20,000 {distribution} {linkage}",
            lambda rng, generate_input=generate_input: generate_input(rng)[:, None],
            {"klados": create_klados_contender(linkage)},
        )
