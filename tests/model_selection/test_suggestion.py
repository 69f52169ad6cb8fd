"""Selection of k and the separation test, on SciPy's trees and scikit-learn's partitions."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import KMeans
from sklearn.datasets import make_circles

import klados as kl
from klados.data.embedding import Embedding, embed_from_landmarks
from klados.model_selection.segments import find_binned_partitions
from klados.model_selection.separation_test import compute_cut_height_ratio, has_separated_clusters
from klados.model_selection.splits import compute_split_gains, find_top_splits
from klados.model_selection.suggestion import suggest_class_count, suggest_k_for_tree, suggest_k_from_costs

LINKAGES = ["ward", "average", "complete", "single", "centroid"]


def embed_numeric(values, weights=None):
    values = np.asarray(values, float).reshape(len(values), -1)
    return Embedding(values, np.ones(len(values)) if weights is None else weights, np.full(values.shape[1], -1))


def embed_categorical(codes):
    blocks = [column[:, None] == np.unique(column) for column in codes.T]
    source_columns = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return Embedding(np.hstack(blocks).astype(float), np.ones(len(codes)), source_columns)


def compute_merges(values, method):
    matrix = linkage(values, method)
    return matrix[:, :2].astype(int), matrix[:, 2]


def suggest_k(embedding, method="ward", max_k=100):
    rows = np.arange(len(embedding.weights))
    return suggest_k_for_tree(
        *compute_merges(embedding.values, method), embedding.weights, method, embedding, rows, max_k
    )


def compute_tree_labels(values, k, method="ward"):
    return cut_tree(linkage(values, method), k).ravel()


def generate_blobs(rng, k, size, columns=2):
    """Return `k` unit-variance Gaussian clusters of `size` rows, centered near the nodes of a grid with spacing 14."""
    side = int(np.ceil(np.sqrt(k)))
    centers = 14 * np.column_stack(np.divmod(np.arange(k), side)) + rng.uniform(-1, 1, (k, 2))
    values = rng.normal(size=(k * size, columns))
    values[:, :2] += np.repeat(centers, size, axis=0)
    return values


def create_label_function(embedding, calls):
    def compute_labels(k):
        calls.append(k)
        return find_binned_partitions(embedding, k).compute_labels(k)  # exact, with under 150 distinct values

    return compute_labels


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize(("k", "size"), [(2, 40), (3, 8), (7, 30), (40, 15), (100, 12)])
def test_tree_suggestion_finds_separated_clusters(method, k, size, rng):
    result = suggest_k(embed_numeric(generate_blobs(rng, k, size)), method)
    assert result[:2] == (k, True)
    assert k not in result.others and len(result.others) <= 3


@pytest.mark.parametrize(("name", "k"), [("a1", 20), ("d31", 31), ("r15", 15)])
def test_tree_suggestion_matches_benchmark_datasets(shared, name, k):
    values = np.loadtxt(shared.get_path(f"groups_{name}"), delimiter=",", skiprows=1)[:, :2]
    assert suggest_k(embed_numeric(values))[:2] == (k, True)


def test_suggestion_for_soybean_is_four(shared):
    codes = np.loadtxt(shared.get_path("soybean"), delimiter=",", skiprows=1, usecols=range(35))
    assert suggest_k(embed_categorical(codes)).k == 4


def test_ward_suggestion_matches_hcpc_without_separated_clusters(shared):
    table = np.genfromtxt(shared.directory / "reference" / "numeric.csv", delimiter=",", skip_header=1)
    values = table[:, ~np.isnan(table).all(axis=0)]
    assert suggest_k(embed_numeric(values / values.std(axis=0)))[:2] == (
        shared.read_reference("hcpc")["suggested_k"],
        False,
    )


@pytest.mark.parametrize("method", ["ward", "average", "single"])
@pytest.mark.parametrize("distribution", ["normal", "uniform", "exponential", "lognormal"])
def test_unimodal_data_is_rarely_separated(method, distribution, rng):
    shapes = itertools.product([20, 50, 150, 600], [1, 2, 3, 10, 200])
    results = [suggest_k(embed_numeric(getattr(rng, distribution)(size=shape)), method) for shape in shapes]
    assert sum(result.is_clear for result in results) <= 1
    assert min(result.k for result in results) >= 2


@pytest.mark.parametrize("encode", [embed_categorical, embed_numeric])
def test_independent_categorical_columns_are_not_separated(encode, rng):
    for rows, columns, levels in itertools.product([30, 600], [3, 6, 30], [2, 5]):
        assert not suggest_k(encode(rng.integers(levels, size=(rows, columns)))).is_clear


def test_correlated_categorical_columns_are_separated(rng):
    codes = np.repeat(rng.integers(3, size=(5, 15)), 40, axis=0)
    codes = np.where(rng.random(codes.shape) < 0.1, rng.integers(3, size=codes.shape), codes)
    assert suggest_k(embed_categorical(codes))[:2] == (5, True)


def test_rounded_unimodal_data_is_not_separated(rng):
    values = np.round(rng.normal(size=(3000, 1)) * 3)
    assert not has_separated_clusters(embed_numeric(values), (values[:, 0] > 0).astype(int))


def test_overfitted_labels_in_high_dimensions_are_not_separated(rng):
    embedding = embed_numeric(rng.normal(size=(60, 1000)))
    assert not has_separated_clusters(embedding, KMeans(2, random_state=0).fit(embedding.values).labels_)


def test_only_true_partition_is_separated(rng):
    values = generate_blobs(rng, 3, 60)
    assert [has_separated_clusters(embed_numeric(values), compute_tree_labels(values, k)) for k in (1, 3, 4, 6)] == [
        False,
        True,
        False,
        False,
    ]
    labels = compute_tree_labels(values, 3)
    labels[::5] = -1
    assert has_separated_clusters(embed_numeric(values), labels)
    assert not has_separated_clusters(embed_numeric(values), np.full(len(values), -1))


@pytest.mark.parametrize("method", LINKAGES)
def test_suggestion_does_not_split_off_only_outliers(method, rng):
    values = np.vstack([generate_blobs(rng, 3, 30), [[400, 400], [-300, 100]]])
    assert suggest_k(embed_numeric(values), method)[:2] == (5, True)
    values = np.vstack([rng.normal(size=(49, 2)), [[50, 50]]])
    result = suggest_k(embed_numeric(values), method)
    assert result.k > 2 and not result.is_clear


@pytest.mark.parametrize("points", [[4, 9], [0, 20, 40, 1000], [[0, 0], [5, 5], [10, 0]]])
def test_duplicates_of_few_points_are_separated(points):
    assert suggest_k(embed_numeric(np.repeat(points, 6, axis=0)))[:2] == (len(points), True)


def test_suggestion_for_degenerate_tables():
    assert suggest_k(embed_numeric([5, 5, 5])) == (1, False, ())
    assert suggest_k(embed_numeric([1, 2])) == (2, False, ())
    assert suggest_k_for_tree(np.empty((0, 2), int), np.empty(0), np.ones(1), "ward", None, np.arange(1), 100).k == 1
    assert suggest_class_count(embed_numeric([5, 5]), None, 100) == (1, False, ())


def test_suggestion_respects_max_k(rng):
    embedding = embed_numeric(generate_blobs(rng, 9, 20))
    assert [suggest_k(embedding, max_k=max_k).k <= max_k for max_k in (1, 2, 5)] == [True] * 3


def test_single_linkage_separates_rings_by_height_ratio():
    values, labels = make_circles(500, noise=0.03, factor=0.4, random_state=0)
    assert suggest_k(embed_numeric(values), "single")[:2] == (2, True)
    assert not has_separated_clusters(embed_numeric(values), labels)
    assert has_separated_clusters(
        embed_numeric(values), labels, compute_cut_height_ratio(*compute_merges(values, "single"), np.ones(500), 2)
    )


def test_cut_height_ratio_ignores_outliers():
    values = np.array([0, 1, 3, 4, 14, 15, 16, 17, 100.0])[:, None]
    assert [compute_cut_height_ratio(*compute_merges(values, "single"), np.ones(9), k) for k in (1, 2, 3)] == [1, 1, 5]


@pytest.mark.parametrize("scale", [1e-150, 1e150])
@pytest.mark.parametrize("method", ["ward", "average"])
def test_suggestion_is_scale_invariant(scale, method, rng):
    embedding = embed_numeric(generate_blobs(rng, 5, 20))
    children, heights = compute_merges(embedding.values, method)
    scaled = embed_numeric(embedding.values * scale, embedding.weights * scale)
    result = suggest_k_for_tree(children, heights * scale, scaled.weights, method, scaled, np.arange(100), 100)
    assert result == suggest_k(embedding, method)


def test_zero_weight_rows_do_not_form_a_cluster(rng):
    embedding = embed_numeric(generate_blobs(rng, 4, 30), np.repeat([0.0, 1, 1, 1], 30))
    labels = np.repeat(np.arange(4), 30)
    assert has_separated_clusters(embedding, labels)
    assert not has_separated_clusters(embedding, np.minimum(labels, 1))


def test_tree_suggestion_accepts_sampled_or_absent_embedding(rng):
    values = generate_blobs(rng, 6, 100)
    tree, rows = (*compute_merges(values, "average"), np.ones(600)), np.arange(0, 600, 3)
    assert suggest_k_for_tree(*tree, "average", embed_numeric(values[rows]), rows, 100)[:2] == (6, True)
    assert suggest_k_for_tree(*tree, None, None, rows, 100).k == 6


def test_split_gains_and_labels_match_scipy(rng):
    embedding, rows = embed_numeric(rng.normal(size=(300, 3))), np.arange(300)
    children, heights = compute_merges(embedding.values, "ward")
    splits = find_top_splits(children, heights, embedding.weights, 10)
    assert_allclose(compute_split_gains(splits, embedding, rows), heights[::-1][:110] ** 2 / 2)
    assert len(set(zip(splits.compute_labels(7, rows), compute_tree_labels(embedding.values, 7)))) == 7


def test_landmarks_recover_euclidean_distances(rng):
    values, landmarks = rng.normal(size=(100, 3)), np.arange(0, 100, 5)
    coordinates = embed_from_landmarks(cdist(values, values[landmarks]) * 1e150, landmarks, np.ones(100)).values
    assert_allclose(pdist(coordinates) / pdist(coordinates).max(), pdist(values) / pdist(values).max())
    assert not embed_from_landmarks(np.zeros((5, 2)), np.arange(2), np.ones(5)).values.any()


def test_distance_matrix_of_independent_categories_is_not_separated(rng):
    mismatches, landmarks = pdist(rng.integers(2, size=(320, 3)), "hamming"), np.arange(0, 320, 5)
    embedding = embed_from_landmarks(squareform(mismatches)[:, landmarks], landmarks, np.ones(320))
    result = suggest_k_for_tree(
        *compute_merges(mismatches, "average"), np.ones(320), "average", embedding, np.arange(320), 100
    )
    assert not result.is_clear


def test_cost_suggestion_computes_labels_for_few_k(rng):
    embedding, calls = embed_numeric(generate_blobs(rng, 12, 20)), []
    fits = [KMeans(k, n_init=3, random_state=0).fit(embedding.values) for k in range(1, 32)]

    def compute_labels(k):
        calls.append(k)
        return fits[k - 1].labels_

    assert suggest_k_from_costs(np.array([fit.inertia_ for fit in fits]), compute_labels, embedding, 30)[:2] == (
        12,
        True,
    )
    assert len(set(calls)) == len(calls) <= 12


def test_segments_are_optimal(rng):
    values = np.sort(rng.normal(size=12))
    partitions = (np.split(values, breaks) for breaks in itertools.combinations(range(1, 12), 2))
    min_cost = min(sum(part.var() * len(part) for part in parts) for parts in partitions)
    segments = find_binned_partitions(embed_numeric(values), 3)
    assert_allclose(segments.costs[2], min_cost)
    assert_allclose(
        sum(part.var() * len(part) for part in (values[segments.compute_labels(3) == c] for c in range(3))), min_cost
    )


@pytest.mark.parametrize("centers", [[0, 20, 40, 1000], [0, 20, 40, 1e9], 20 * np.arange(24)])
def test_class_count_suggestion_finds_univariate_clusters(centers, rng):
    embedding, calls = embed_numeric(np.repeat(centers, 6) + rng.uniform(-1, 1, 6 * len(centers))), []
    assert suggest_class_count(embedding, create_label_function(embedding, calls), 100)[:2] == (len(centers), True)
    assert calls == [len(centers)]


@pytest.mark.parametrize("name", ["olympics", "students"])
def test_espinoza_examples_are_not_separated(name, students_file):
    embedding = embed_numeric(np.loadtxt(students_file.with_stem(name), delimiter=",", skiprows=1, usecols=1))
    assert not suggest_class_count(embedding, create_label_function(embedding, []), 100).is_clear


def test_wide_panel_is_not_split_into_its_entities(rng):
    entities = rng.normal(size=(120, 3)) @ rng.normal(size=(3, 24))
    table = entities.repeat(8, axis=0) + rng.normal(scale=0.4, size=(960, 24))
    assert kl.agglomerate(table).cut().k <= 7
