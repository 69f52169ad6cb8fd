import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from naive import is_same_partition, modes
from naive import trees as naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import klados as kl


def test_centroid_inversions_are_preserved():
    tree = kl.agglomerate([[0, 0], [10, 0], [5, 9]], "centroid")
    assert_allclose(tree.heights, [10, 9])
    assert is_same_partition(tree.cut(k=2).labels, [0, 0, 1])
    assert tree.cut(height=9.5).k == 3
    assert_allclose(tree.cophenetic().condensed, [10, 9, 9])


def test_heights_match_known_values():
    assert_allclose(kl.agglomerate([0, 2, 10], "ward").heights, [2, 108**0.5])
    assert_allclose(kl.agglomerate([0, 2, 10], "inertia_increase").heights, [2 / 3, 18])
    assert kl.agglomerate([0, 1, 41, 80], "joint_variance").heights[1] == pytest.approx(364.667, abs=1e-3)
    assert kl.agglomerate([0, 2, 7], "single").cut(height=2).k == 2


def test_cuts_are_exact_and_nested():
    tree = kl.agglomerate([4, 4, 4, 9, 9, 9])
    cuts = [tree.cut(k=k).labels for k in range(1, 7)]
    assert [len(set(labels)) for labels in cuts] == [1, 2, 3, 4, 5, 6]
    assert all(len(set(zip(coarse, fine))) == len(set(fine)) for coarse, fine in pairwise(cuts))
    assert all(np.all(np.diff(labels[tree.order]) >= 0) for labels in cuts)
    assert_array_equal(tree.cut(level=4).labels, cuts[1])
    for invalid_options in {"k": 0}, {"k": 7}, {"level": 6}, {"k": 2, "height": 1}, {"height": np.nan}:
        with pytest.raises(kl.InputError):
            tree.cut(**invalid_options)


def test_single_row_is_accepted_and_empty_table_raises():
    tree = kl.agglomerate([[1, 2]])
    assert (len(tree.heights), tree.cut().labels.tolist(), tree.to_newick(), tree.jumps()) == (0, [0], "0;", [])
    assert "1 row" in str(tree.cut())
    with pytest.raises(kl.InputError, match="no rows"):
        kl.agglomerate(np.empty((0, 2)))


def test_nodes_jumps_and_rotation():
    tree = kl.agglomerate(pd.Series([0, 1, 4, 8, 20], index=list("abcde")), "single")
    assert tree.jumps() == [(1, 2), (3, 8)]
    node = tree.node(2)
    assert (node.height, node.size, node.members(), [c.level for c in node.children]) == (3, 3, ["c", "a", "b"], [0, 1])
    assert tree.rotate(2).node(2).members() == ["a", "b", "c"]
    assert tree.sorted("size", descending=True).root.members() == list("abcde")
    assert tree.cut(k=3).members() == [["e"], ["d"], ["c", "a", "b"]]


def test_subtrees_match_trees_fitted_on_their_rows(rng):
    table = rng.normal(size=(40, 2))
    tree = kl.agglomerate(table, "average").rotate(30)
    for subtree, members in zip(tree.subtrees(k=5), tree.cut(k=5).members(), strict=True):
        assert subtree.root.members() == members
        assert_allclose(
            subtree.cophenetic().condensed, kl.agglomerate(table[sorted(members)], "average").cophenetic().condensed
        )


def test_optimal_order_minimizes_leaf_path(rng):
    values = np.array([7, 0, 3, 1, 12])
    assert values[kl.agglomerate(values, "complete").optimal_order().order].tolist() in (
        [0, 1, 3, 7, 12],
        [12, 7, 3, 1, 0],
    )
    for size in 3, 8, 12, 13:
        distances = kl.Dissimilarity.from_condensed(rng.random(size * (size - 1) // 2))
        tree = kl.agglomerate(distances, "average")
        order = tree.optimal_order(distances).order
        assert distances.square()[order[:-1], order[1:]].sum() == pytest.approx(
            naive.compute_shortest_leaf_path(tree.to_scipy(), distances.square())
        )
    points = rng.random(300)
    assert len(set(np.sign(np.diff(points[kl.agglomerate(points).optimal_order().order])))) == 1


def test_scipy_linkage_round_trip(rng):
    table = rng.normal(size=(30, 3))
    matrix = hierarchy.linkage(table, "median")
    tree = kl.Tree.from_scipy(matrix)
    assert_array_equal(tree.to_scipy(), matrix)
    assert_array_equal(tree.order, hierarchy.leaves_list(matrix))
    correlation, distances = hierarchy.cophenet(matrix, pdist(table))
    assert_allclose(tree.cophenetic().condensed, distances)
    assert tree.cophenetic_correlation(kl.dissimilarity(table)) == pytest.approx(correlation)
    assert kl.Tree.from_scipy([[0, 1, 5, 2], [2, 3, 1, 2], [4, 5, 9, 4]]).cut(height=2).sizes.tolist() == [1, 1, 2]
    with pytest.raises(kl.InputError, match="Merge 0"):
        kl.Tree.from_scipy([[0, 1, 1, 2], [0, 3, 2, 3]])


def test_newick_quotes_names():
    distances = kl.Dissimilarity.from_condensed([1, 3, 3], ["it's (a)", "b_c", "d"])
    assert kl.agglomerate(distances, "single").to_newick() == "(d:3.0,('it''s (a)':1.0,'b_c':1.0):2.0);"


def test_deep_tree_supports_cut_export_plot_and_save(tmp_path):
    tree = kl.agglomerate(np.arange(5000.0) ** 2, "single")
    assert tree.cut(k=3).sizes.tolist() == [1, 1, 4998]
    assert tree.to_newick().count("(") == 4999
    assert len(tree.plot(level=0).lines) > 0
    assert len(tree.subtrees(k=2)[1]) == 4999
    tree.save(tmp_path / "tree.json", rows=True)
    for restored in pickle.loads(pickle.dumps(tree)), kl.load(tmp_path / "tree.json"):
        assert_array_equal(restored.to_scipy(), tree.to_scipy())


@pytest.mark.parametrize("metric", ["standardized", "manhattan", "gower", "canberra", "cosine"])
def test_cut_predicts_separated_clusters(metric, rng):
    centers = np.array([[10, 1, 1], [1, 10, 1], [1, 1, 10.0]])
    cut = kl.agglomerate(centers.repeat(15, axis=0) + rng.random((45, 3)), "average", metric=metric).cut(k=3)
    assert_array_equal(cut.predict(centers + 0.5), cut.labels[::15])


def test_predict_raises_for_precomputed_distances():
    with pytest.raises(kl.InputError, match="precomputed"):
        kl.agglomerate(kl.Dissimilarity.from_condensed([1, 2, 3])).cut(k=2).predict([[1]])


@pytest.mark.parametrize("linkage", ["ward", "average", "single"])
@pytest.mark.parametrize("cluster_count", [2, 3, 6])
def test_suggest_k_finds_separated_clusters(linkage, cluster_count, rng):
    table = 40 * np.eye(cluster_count).repeat(30, axis=0) + rng.normal(size=(30 * cluster_count, cluster_count))
    assert kl.agglomerate(table, linkage).suggest_k() == cluster_count


def test_consolidation_reaches_local_optimum(rng):
    table, weights = rng.normal(size=(50, 2)), rng.uniform(0.5, 3, 50)
    labels = kl.agglomerate(table, weights=weights).cut(k=4).consolidate().labels
    cost = modes.compute_cost(table, labels, weights, numeric=(0, 1))
    for row, cluster in np.ndindex(50, 4):
        assert (
            modes.compute_cost(table, np.where(np.arange(50) == row, cluster, labels), weights, (0, 1)) >= cost - 1e-9
        )


def test_distance_matrix_passed_as_table_raises():
    with pytest.raises(kl.InputError, match="from_square"):
        kl.agglomerate(squareform([2, 9, 7]))


def test_summary_has_no_negative_zero_for_tied_heights():
    assert "-0" not in str(kl.agglomerate([0, 1, 2, 3], "single"))


EXACT_RESULTS_SCRIPT = """
import numpy as np
import klados as kl
from scipy.cluster.hierarchy import linkage

rng = np.random.default_rng(1)
for table in rng.normal(size=(45, 2)), rng.integers(0, 4, (45, 2)):
    distances = kl.dissimilarity(table)
    tree = kl.Tree.from_scipy(linkage(distances.condensed, "average"))
    print(tree.order.tolist(), tree.optimal_order(distances).order.tolist())
    print(tree.cophenetic().condensed.tolist(), tree.cophenetic_correlation(distances))
"""


@pytest.mark.large
def test_compiled_and_uncompiled_orders_and_cophenetic_distances_are_identical(python):
    compiled = python(EXACT_RESULTS_SCRIPT, NUMBA_DISABLE_JIT="0", KLADOS_COMPILE="1").splitlines()
    assert len(compiled) == 4
    assert python(EXACT_RESULTS_SCRIPT, NUMBA_DISABLE_JIT="1").splitlines() == compiled


def test_cut_with_other_labels_does_not_inherit_is_clear(rng):
    tree = kl.agglomerate(rng.normal(size=(120, 2)) + np.repeat([0, 20, 40], 40)[:, None])
    assert tree.suggestion[:2] == (3, True)
    assert not kl.Cut.from_labels(tree, np.arange(120) % 3, 0).is_clear
