"""Every algorithm for the minimum spanning tree gives the one tree that the edge order defines."""

from dataclasses import replace

import numpy as np
import pytest
from naive import density as naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform

import klados as kl
from klados.core.nearest_center import build_euclidean_space
from klados.methods.hierarchy.linkage import dispatch, neighbor_edges
from klados.methods.hierarchy.linkage.linkages import LINKAGES

ALGORITHMS = ["run_prim", "run_matrix_boruvka", "run_boruvka"]


def find_tree(monkeypatch, algorithm, points, weights, min_samples):
    monkeypatch.setattr(dispatch, "choose_spanning_algorithm", lambda *_: getattr(dispatch, algorithm))
    linkage = replace(LINKAGES["density"], min_samples=min_samples)
    return dispatch.find_spanning_tree(build_euclidean_space(points), weights, linkage)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("min_samples", [1, 5, 40, 1000])
def test_spanning_tree_matches_kruskal_in_edge_order(algorithm, min_samples, monkeypatch, rng):
    monkeypatch.setattr(neighbor_edges, "choose_chunk_size", lambda *_: 32)
    separated = rng.normal(size=(70, 3)) + 30 * rng.integers(0, 3, (70, 1))
    for points, weights in [
        (separated, rng.choice([0.02, 0.3, 6], 70, p=[0.7, 0.2, 0.1])),
        (rng.integers(0, 9, (75, 2)) * 1.0, np.ones(75)),
    ]:
        tree, distances = find_tree(monkeypatch, algorithm, points, weights, min_samples), squareform(pdist(points))
        core_distances = naive.compute_core_distances(distances, weights, min_samples)
        expected = np.array(naive.find_spanning_edges(distances, core_distances))
        assert_allclose(tree.core_distances, core_distances, 1e-14)
        assert_array_equal(np.sort(tree.pairs), expected[:, 2:])
        assert_allclose(tree.compute_reachability(), expected[:, 0], 1e-14)


@pytest.mark.large
@pytest.mark.parametrize(("column_count", "min_samples"), [(1, 1), (2, 1), (2, 5), (3, 70), (8, 5)])
def test_boruvka_matches_prim_on_large_input(column_count, min_samples, monkeypatch, rng):
    shape = (9000, column_count)
    points = np.round(rng.standard_t(3, shape) * 20) + 400 * rng.integers(0, 2, shape)
    expected, actual = (
        find_tree(monkeypatch, algorithm, points, np.ones(9000), min_samples)
        for algorithm in ("run_prim", "run_boruvka")
    )
    assert_array_equal(actual.core_distances, expected.core_distances)
    assert_array_equal(np.sort(actual.pairs), np.sort(expected.pairs))


@pytest.mark.large
@pytest.mark.parametrize("min_samples", [1, 5])
def test_matrix_boruvka_matches_prim_with_ties_across_row_ranges(min_samples, monkeypatch, rng):
    points = rng.integers(0, 4, (1700, 6)) + 20.0 * rng.integers(0, 3, (1700, 1))
    expected, actual = (
        find_tree(monkeypatch, algorithm, points, np.ones(1700), min_samples)
        for algorithm in ("run_prim", "run_matrix_boruvka")
    )
    assert_array_equal(actual.lengths, expected.lengths)
    assert_array_equal(np.sort(actual.pairs), np.sort(expected.pairs))


def test_single_linkage_rejects_matrix_overwritten_with_nan():
    values = np.arange(1.0, 7)
    matrix = kl.Dissimilarity.from_condensed(values)
    values[:3] = np.nan
    with pytest.raises(kl.InputError, match="not a finite number"):
        kl.agglomerate(matrix, "single")


def test_density_heights_treat_duplicates_as_separate_points(rng):
    table = rng.integers(0, 6, (80, 2)) * 1.0
    distances = squareform(pdist(table))
    edges = naive.find_spanning_edges(distances, naive.compute_core_distances(distances, np.ones(80), 5))
    assert_allclose(kl.agglomerate(table, "density").heights, [edge[0] for edge in edges])
