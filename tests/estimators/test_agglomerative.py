"""`Agglomerative` against the installed scikit-learn's `AgglomerativeClustering`."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.neighbors import kneighbors_graph

import klados as kl
from klados.estimators import Agglomerative, trees

ROWS = np.random.default_rng(0).normal(size=(36, 3))
GRAPH = kneighbors_graph(np.random.default_rng(1).normal(size=(36, 2)), 5)
ISLANDS = block_diag(*(np.eye(size, k=1) for size in (15, 1, 12, 8)))
GRAPHS = {"unconstrained": None, "connected": GRAPH, "islands": ISLANDS}
LINKAGES = ["ward", "complete", "average", "single"]


def assert_same_fit(rows, **options):
    with warnings.catch_warnings(action="ignore"):
        actual, expected = (cls(**options).fit(rows) for cls in (Agglomerative, AgglomerativeClustering))
    for name in "n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_":
        assert getattr(actual, name) == getattr(expected, name)
    assert hasattr(actual, "distances_") == hasattr(expected, "distances_")
    if hasattr(expected, "distances_"):
        assert_allclose(actual.distances_, expected.distances_)
    assert_array_equal(actual.children_, np.sort(expected.children_))
    if options.get("linkage") == "single":  # scikit-learn orders each pair of children as its spanning tree does
        assert kl.adjusted_rand(actual.labels_, expected.labels_) == 1
    else:
        assert_array_equal(actual.labels_, expected.labels_)
    assert_array_equal(actual.cut_.labels, actual.labels_)
    return actual


def test_parameters_include_those_of_scikit_learn():
    expected = AgglomerativeClustering().get_params() | {"metric": None}
    assert expected.items() <= Agglomerative().get_params().items()


@pytest.mark.parametrize("graph_name", GRAPHS)
@pytest.mark.parametrize("linkage", LINKAGES)
def test_fit_matches_scikit_learn(linkage, graph_name):
    options = {"linkage": linkage, "connectivity": GRAPHS[graph_name]}
    heights = assert_same_fit(ROWS, n_clusters=7, compute_distances=True, **options).distances_
    assert_same_fit(ROWS, n_clusters=None, distance_threshold=np.sort(heights)[20:22].mean(), **options)


def test_distance_threshold_counts_low_merges_after_an_inversion():
    rows, graph = [[0], [10], [0.5], [30]], np.eye(4, k=1)
    estimator = assert_same_fit(rows, n_clusters=None, distance_threshold=8, connectivity=graph)
    assert estimator.distances_[0] > 8 > estimator.distances_[1]
    assert estimator.n_clusters_ == 3


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_partial_tree_matches_scikit_learn(linkage):
    options = {"linkage": linkage, "connectivity": GRAPH, "compute_full_tree": False, "compute_distances": True}
    assert len(assert_same_fit(ROWS, n_clusters=9, **options).children_) == len(ROWS) - 9


def test_auto_reports_partial_tree_from_100_clusters(rng):
    rows, graph = rng.normal(size=(104, 1)), np.eye(104, k=1)
    assert [len(assert_same_fit(rows, n_clusters=k, connectivity=graph).children_) for k in (99, 100)] == [103, 4]


@pytest.mark.parametrize("metric", ["l1", "l2", "cosine", "braycurtis", "seuclidean", manhattan_distances])
def test_metric_matches_scikit_learn(metric):
    assert_same_fit(abs(ROWS), n_clusters=4, linkage="average", metric=metric, compute_distances=True)


def test_haversine_matches_scikit_learn():
    assert_same_fit(ROWS[:, :2] / 3, n_clusters=4, linkage="single", metric="haversine", compute_distances=True)


def test_matrix_metric_predicts_and_scores():
    estimator = Agglomerative(3, linkage="average", metric=manhattan_distances).fit(ROWS)
    assert_array_equal(estimator.predict(ROWS[:5]), estimator.labels_[:5])
    assert_allclose(estimator.score(ROWS), silhouette_score(ROWS, estimator.labels_, metric="manhattan"))


def test_precomputed_islands_are_linked_with_a_warning():
    options = {"linkage": "complete", "metric": "precomputed", "connectivity": ISLANDS}
    assert_same_fit(manhattan_distances(ROWS), **options)
    with pytest.warns(UserWarning, match="connected components of connectivity is 4"):
        Agglomerative(**options).fit(manhattan_distances(ROWS))


def test_empty_row_is_not_a_leaf():
    frame = pd.DataFrame(ROWS, columns=list("xyz"))
    frame.iloc[3] = np.nan
    with pytest.warns(UserWarning, match="connected components"):
        estimator = Agglomerative(3, connectivity=ISLANDS).fit(frame)
    assert (estimator.labels_[3], estimator.n_leaves_, estimator.children_.shape) == (-1, 35, (34, 2))


def test_memory_reuses_the_tree_for_another_cut(tmp_path, monkeypatch):
    expected = Agglomerative(5).fit_predict(ROWS)
    estimator = Agglomerative(2, memory=str(tmp_path)).fit(ROWS)
    monkeypatch.setattr(trees, "agglomerate", None)
    assert_array_equal(estimator.set_params(n_clusters=5).fit_predict(ROWS), expected)


def test_refit_removes_stale_distances():
    estimator = Agglomerative(compute_distances=True).fit(ROWS)
    assert not hasattr(estimator.set_params(compute_distances=False).fit(ROWS), "distances_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distance_threshold": 1}, "Exactly one of n_clusters=2 and distance_threshold=1"),
        ({"n_clusters": None, "distance_threshold": -1}, "distance_threshold must be"),
        ({"n_clusters": None, "distance_threshold": 1, "compute_full_tree": False}, "compute_full_tree must be True"),
        ({"compute_full_tree": "yes"}, "compute_full_tree must be 'auto'"),
        ({"metric": "precomputed"}, r"should be square, got matrix of shape \(36, 3\)"),
    ],
)
def test_invalid_parameters_raise(options, message):
    with pytest.raises(ValueError, match=message):
        Agglomerative(**options).fit(ROWS)


def test_edges_only_is_recorded_for_refits():
    tree = kl.agglomerate(ROWS, "average", connectivity=GRAPH, edges_only=True)
    assert_array_equal(kl.agglomerate(ROWS, **tree.fit_parameters.options).heights, tree.heights)


@pytest.mark.parametrize("options", [{"linkage": "ward", "connectivity": GRAPH}, {"linkage": "average"}])
def test_edges_only_requires_a_graph_and_an_edge_linkage(options):
    with pytest.raises(ValueError, match="edges_only=True requires"):
        kl.agglomerate(ROWS, edges_only=True, **options)
