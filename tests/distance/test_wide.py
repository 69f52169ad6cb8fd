"""Sparse rows, embeddings and duplicates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_samples

import klados as kl
from klados.compat import linkage
from klados.estimators import Agglomerative
from klados.methods.prototypes.kernels import wide

NUMERIC_METRICS = (
    *("euclidean", "sqeuclidean", "standardized", "manhattan", "chebyshev", "minkowski", "canberra"),
    *("bray_curtis", "cosine", "chord", "hellinger", "chi_square"),
)
BINARY_METRICS = "jaccard", "dice", "kulczynski", "ochiai", "sokal_sneath_2"


def generate_counts(rng, rows=60, columns=40):
    table = rng.poisson(3, (rows, columns)) * (rng.random((rows, columns)) < 0.2) * rng.uniform(1, 2, (rows, columns))
    table[:, 0] += table.sum(axis=1) == 0
    table[:, -1] = 0
    return table


@pytest.mark.parametrize("metric", NUMERIC_METRICS + BINARY_METRICS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_sparse_distances_match_dense(metric, is_weighted, rng):
    table = generate_counts(rng)
    table[1], table[3] = table[0], table[2] * (1 + 1e-6 * rng.random(40))
    table = table > 0 if metric in BINARY_METRICS else table
    options = {"weights": rng.integers(1, 4, 60), "column_weights": rng.uniform(1, 2, 40)} if is_weighted else {}
    options |= {"p": 3} if metric == "minkowski" else {}
    actual, expected = (kl.dissimilarity(data, metric, **options) for data in (sparse.coo_matrix(table), table))
    assert_allclose(actual.condensed, expected.condensed, 1e-8)
    assert_allclose(actual.measure(table[:5]), expected.measure(table[:5]), 1e-8)


@pytest.mark.large
@pytest.mark.parametrize(
    ("method", "metric"),
    [("average", "cosine"), ("ward", "euclidean"), ("single", "cosine"), ("complete", "cityblock")],
)
def test_sparse_linkage_matches_scipy(method, metric, rng):
    table = generate_counts(rng, 3300, 60)
    expected = hierarchy.linkage(pdist(table, metric), method)
    assert_allclose(hierarchy.cophenet(linkage(sparse.csr_array(table), method, metric)), hierarchy.cophenet(expected))


@pytest.mark.parametrize("metric", ["cosine", "jaccard"])
def test_sparse_cut_supports_predict_save_and_silhouette(metric, rng, tmp_path):
    true_labels = np.arange(90) % 3
    table = generate_counts(rng, 90, 60) + (np.arange(60) // 20 == true_labels[:, None]) * rng.integers(0, 9, (90, 60))
    rows = sparse.csc_array(table)
    cut = kl.agglomerate(rows, "average", metric=metric).cut()
    assert kl.adjusted_rand(cut, true_labels) == 1
    assert "3 clusters" in str(cut)
    cut.save(tmp_path / "cut.json")
    cut.tree.save(tmp_path / "tree.json")
    for model in cut, kl.load(tmp_path / "cut.json"), kl.load(tmp_path / "tree.json").cut(k=3):
        assert_array_equal(model.predict(rows), cut.labels)
    assert_array_equal(cut.predict(table, by="rows"), cut.labels)
    dense = table > 0 if metric == "jaccard" else table
    assert_allclose(kl.silhouette(rows, cut), silhouette_samples(dense, true_labels, metric=metric))
    assert (
        kl.adjusted_rand(Agglomerative(3, linkage="average", metric=metric).fit(rows).predict(rows), true_labels) == 1
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: kl.agglomerate(x, metric="correlation"), "correlation depends on the zeros"),
        (lambda x: kl.dissimilarity(x, "gower"), "gower depends on the zeros"),
        (lambda x: kl.dissimilarity(x, "cosine"), "row 1 is all zeros"),
        (lambda x: kl.dissimilarity(-x, "bray_curtis"), "Row 0 of column 0 is negative"),
        (lambda x: kl.dissimilarity(x * np.nan), "Row 0 of column 0 is missing"),
        (lambda x: kl.kmodes(x, 2), "toarray"),
        (lambda x: kl.fit_mixture(x, 2), "toarray"),
        (lambda x: kl.agglomerate(x).cut(k=2).predict(x, by="centers"), "no centres"),
        (lambda x: kl.agglomerate(x).cut(k=2).predict(x[:, :1]), "have 1 columns"),
    ],
)
def test_unsupported_sparse_input_raises_input_error(call, message):
    with pytest.raises(kl.InputError, match=message):
        call(sparse.csr_array([[1.0, 0], [0, 0], [2, 5]]))


def test_height_cut_groups_near_duplicates(rng):
    table = rng.normal(size=(100, 30))
    table[[40, 7, 90]] = table[40] + np.array([[0], [0.01], [-0.01]])
    table[61] = table[60]
    cut = kl.agglomerate(table, "average", metric="cosine").cut(height=0.05)
    assert str(cut).startswith("2 groups of more than one row, and 95 rows alone")
    assert sorted(set(range(100)) - set(cut.representatives)) == [7, 61, 90]
    assert_array_equal(cut.labels[cut.representatives], np.arange(97))


@pytest.mark.large
@pytest.mark.parametrize(("columns", "metric"), [(3, "manhattan"), (40, "euclidean"), (40, "cosine")])
def test_tiled_silhouette_matches_scikit_learn(columns, metric, rng):
    table, labels = rng.normal(size=(4100, columns)), rng.integers(7, size=4100)
    assert_allclose(kl.silhouette(table, labels, metric=metric), silhouette_samples(table, labels, metric=metric), 1e-8)


@pytest.mark.large
def test_float32_input_matches_float64_exactly(rng):
    table = rng.normal(size=(3500, 200)).astype(np.float32)
    table[5] = table[9]
    for metric in "euclidean", "cosine", "standardized":
        actual, expected = (kl.agglomerate(data, metric=metric) for data in (table, table.astype(float)))
        assert_array_equal(actual.to_scipy(), expected.to_scipy())


@pytest.mark.large
@pytest.mark.parametrize("noise_scale", [1, 1e-6])
def test_wide_kmeans_converges_to_local_optimum(noise_scale, monkeypatch, rng):
    monkeypatch.setattr(wide, "_MIN_OPERATIONS", 0)
    monkeypatch.setattr(wide, "_MIN_CLUSTERS", 0)
    table = rng.normal(size=(8, 50))[rng.integers(8, size=3000)] + noise_scale * rng.normal(size=(3000, 50))
    weights = rng.integers(0, 4, 3000)
    result = kl.kprototypes(table, 20, standardize=False, weights=weights)
    cluster_weights = np.bincount(result.labels, weights)
    means = np.array([np.average(table, 0, weights * (result.labels == cluster)) for cluster in range(20)])
    costs, assigned_index = cdist(table, means, "sqeuclidean"), (np.arange(3000), result.labels)
    assert result.converged
    assert_allclose(result.cost, costs[assigned_index] @ weights, 1e-6)
    assert_array_equal(result.predict(table), result.labels)
    removal_gains = (
        costs[assigned_index]
        * cluster_weights[result.labels]
        / np.maximum(cluster_weights[result.labels] - weights, 1e-9)
    )
    insertion_costs = costs * cluster_weights / (cluster_weights + weights[:, None])
    insertion_costs[assigned_index] = np.inf
    assert (insertion_costs.min(axis=1) >= removal_gains * (1 - 1e-6)).all()
    assert result.cost <= KMeans(20, random_state=0).fit(table, sample_weight=weights).inertia_ * 1.01 + 1e-7


def test_approximate_ward_with_cosine_predicts_scaled_rows(rng, tmp_path):
    true_labels = np.arange(600) % 3
    table = (np.eye(30)[true_labels] + 0.05 * rng.normal(size=(600, 30))) * rng.lognormal(0, 2, (600, 1))
    kl.approximate_ward(table, 50, metric="cosine").cut(k=3).save(tmp_path / "cut.json")
    assert kl.adjusted_rand(kl.load(tmp_path / "cut.json").predict(7 * table), true_labels) == 1
