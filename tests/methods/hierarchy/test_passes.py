"""Matrix-free trees on tables that defeat neighbour lists. The tree must not depend on the lists."""

import pytest
from hard_tables import GENERATORS, LINKAGE_METRIC_PAIRS
from naive import trees as naive
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist, squareform

import klados as kl
from klados.distance.kernels import products
from klados.methods.hierarchy.linkage import center_passes, dispatch, list_rounds, spanning_passes


@pytest.mark.parametrize(("linkage", "metric"), LINKAGE_METRIC_PAIRS)
@pytest.mark.parametrize("kind", GENERATORS)
def test_tree_does_not_depend_on_lists(kind, linkage, metric, monkeypatch, rng):
    table, weights, trees = GENERATORS[kind](rng, 48, 22), rng.integers(1, 3, 48), []
    monkeypatch.setattr(dispatch, "_PASS_ROW_THRESHOLD", 10)
    monkeypatch.setattr(center_passes, "_MAX_UNLISTED_COUNT", 4)
    monkeypatch.setattr(center_passes, "_LIST_GROWTH", 2)
    monkeypatch.setattr(list_rounds, "_MIN_PARALLEL_COUNT", 8)
    for neighbor_count, block_size in (2, 48), (3, 17):
        monkeypatch.setattr(products, "_MIN_BLOCK_SIZE", block_size)
        for module in center_passes, spanning_passes:
            monkeypatch.setattr(module, "_NEIGHBOR_COUNT", neighbor_count)
        trees.append(kl.agglomerate(table, linkage, metric=metric, weights=weights).to_scipy())
    assert_array_equal(*trees)
    if metric == "euclidean":
        naive.assert_valid_merges(trees[0], squareform(pdist(table)), linkage, weights)
