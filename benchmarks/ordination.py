"""Ordination: five axes and the row coordinates. The compared output is the eigenvalues, divided by the first."""

from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case
from benchmarks.modes import CATEGORIES, generate_codes
from benchmarks.trees import generate_mixture


def normalize_eigenvalues(eigenvalues):
    return np.asarray(eigenvalues)[:5] / np.asarray(eigenvalues)[0]


def is_close(klados_output, peer_output):
    """Compare with a loose tolerance, since the peers' solvers are randomized and approximate."""
    return np.allclose(klados_output, peer_output, rtol=0.05)


def prepare_klados(data):
    return lambda: kl.ordinate(data, 5), lambda axes: normalize_eigenvalues(axes.eigenvalues)


def generate_survey(rng, row_count, categorical_count, numeric_count=0):
    categorical_columns = {
        f"q{index}": np.array(CATEGORIES)[column]
        for index, column in enumerate(generate_codes(rng, row_count, categorical_count, 10).T)
    }
    numeric_columns = {
        f"v{index}": column for index, column in enumerate(generate_mixture(rng, row_count, numeric_count).T)
    }
    return import_module("pandas").DataFrame(categorical_columns | numeric_columns)


def create_prince_contender(class_name):
    def fit_and_project(frame):
        model = getattr(import_module("prince"), class_name)(n_components=5).fit(frame)
        model.row_coordinates(frame)
        return model

    return lambda frame: (lambda: fit_and_project(frame), lambda model: normalize_eigenvalues(model.eigenvalues_))


def prepare_sklearn_pca(x):
    """Omit standardization, which would slow scikit-learn. Its eigenvalues then differ, so they are not compared."""
    return lambda: import_module("sklearn.decomposition").PCA(5).fit_transform(x)


def generate_bray_curtis_matrix(rng, row_count):
    """Return the condensed Bray-Curtis matrix of counts of 60 species with different optima on two gradients."""
    sites, optima = rng.random((row_count, 1, 2)), rng.random((60, 2))
    counts = rng.poisson(20 * np.exp(-np.square(sites - optima).sum(axis=2) / 0.08))
    return kl.dissimilarity(counts, "bray_curtis").condensed


def prepare_skbio_pcoa(condensed):
    skbio = import_module("skbio")
    matrix = skbio.DistanceMatrix(condensed)
    return lambda: skbio.stats.ordination.pcoa(matrix, "fsvd", 5), lambda result: normalize_eigenvalues(result.eigvals)


def prepare_clustering_pipeline(frame):
    return lambda: kl.agglomerate(kl.ordinate(frame, 5)).cut(k=8).consolidate()


for name, generate_input, peers, target in [
    ("MCA 200,000x30", lambda rng: generate_survey(rng, 200_000, 30), {"prince": create_prince_contender("MCA")}, 60),
    (
        "FAMD 200,000x(10+10)",
        lambda rng: generate_survey(rng, 200_000, 10, 10),
        {"prince": create_prince_contender("FAMD")},
        30,
    ),
    ("PCA 1,000,000x50", lambda rng: generate_mixture(rng, 10**6, 50), {"sklearn": prepare_sklearn_pca}, 2),
    ("PCA 200x20,000", lambda rng: generate_mixture(rng, 200, 20_000), {"sklearn": prepare_sklearn_pca}, 1),
]:
    Case(f"axes {name}", generate_input, {"klados": prepare_klados, **peers}, target, is_acceptable=is_close)
Case(
    "axes PCoA 10,000",
    lambda rng: generate_bray_curtis_matrix(rng, 10_000),
    {
        "klados": lambda condensed: prepare_klados(kl.Dissimilarity.from_condensed(condensed)),
        "scikit-bio": prepare_skbio_pcoa,
    },
    2,
    is_acceptable=is_close,
)
Case(
    "axes MCA, Ward and consolidation 1,000,000x30",
    lambda rng: generate_survey(rng, 10**6, 30),
    {"klados": prepare_clustering_pipeline},
)


def prepare_environment_fit(values):
    axes = kl.ordinate(values[:, :10], 2)
    return lambda: axes.fit_environment(values[:, 10:])


def prepare_synoptic_table(covers):
    labels = np.arange(len(covers)) % 20
    return lambda: kl.describe(covers, labels, types="cover").synoptic.list_indicators(0)


Case("axes environment 10,000x20", lambda rng: generate_mixture(rng, 10_000, 30), {"klados": prepare_environment_fit})
Case(
    "synoptic table 5,000x1,000",
    lambda rng: rng.integers(1, 10, (5000, 1000)) * (rng.random((5000, 1000)) < 0.03),
    {"klados": prepare_synoptic_table},
)
