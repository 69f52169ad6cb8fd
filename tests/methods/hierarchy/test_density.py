"""The density and Genie linkages, and the cuts of a density tree."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from naive import density as naive
from naive import is_same_partition
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_blobs, make_circles

import klados as kl
from klados.estimators import Agglomerative
from klados.report.reproduction_script import build_reproduction_script


@pytest.fixture(scope="module")
def rings():
    """Two concentric rings and three far outliers, with the rings' labels."""
    table, labels = make_circles(240, noise=0.03, factor=0.4, random_state=0)
    return np.vstack([table, [[4, 4], [-5, 3], [0, -6]]]), labels


@pytest.fixture(scope="module")
def ring_tree(rings):
    return kl.agglomerate(rings[0], "density")


@pytest.mark.parametrize("gini_threshold", [0, 0.31, 1])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_genie_matches_definition(gini_threshold, is_weighted, rng):
    table, weights = rng.standard_t(2, (50, 2)), rng.uniform(0.1, 3, 50) if is_weighted else np.ones(50)
    tree = kl.agglomerate(table, "genie", gini_threshold=gini_threshold, weights=weights)
    edges = naive.find_spanning_edges(squareform(pdist(table)), np.zeros(50))
    assert_allclose(np.sort(tree.heights), [edge[0] for edge in edges])
    for level, expected in enumerate(naive.compute_genie_partitions(edges, weights, gini_threshold), 1):
        assert is_same_partition(tree.cut(level=level).labels, expected)


@pytest.mark.parametrize(("min_samples", "min_size"), [(1, 4), (2, 2), (2, 9), (5, 25)])
def test_cut_density_matches_scikit_learn(min_samples, min_size):
    table = make_blobs(200, centers=4, cluster_std=[0.3, 0.5, 1, 1.5], random_state=3)[0]
    expected = HDBSCAN(min_size, min_samples=min_samples, copy=True).fit(table).labels_
    cut = kl.agglomerate(table, "density", min_samples=min_samples).cut_density(min_size)
    assert_array_equal(cut.labels < 0, expected < 0)
    assert is_same_partition(cut.labels, expected)
    assert_array_equal(cut.sizes, np.sort(cut.sizes)[::-1])


@pytest.mark.parametrize("linkage", ["density", "genie"])
def test_cut_by_k_separates_rings_without_outlier_clusters(linkage, rings):
    tree = kl.agglomerate(rings[0], linkage)
    assert is_same_partition(tree.cut(k=2).labels[:240], rings[1])
    assert tree.suggestion[:2] == (2, True)
    assert tree.cut().is_clear


def test_cuts_by_k_are_nested_and_label_every_row(ring_tree):
    coarser = ring_tree.cut(k=1)
    for k in 2, 3, 7, 100, 243:
        cut = ring_tree.cut(k=k)
        assert cut.k == len(np.unique(cut.labels * 243 + coarser.labels)) == k
        assert cut.labels.min() == 0
        assert cut.sizes.min() >= (10 if k <= 7 else 1)
        coarser = cut


def test_cut_by_k_honors_min_size(ring_tree):
    assert ring_tree.cut(k=4, min_size=30).sizes.min() >= 30
    assert ring_tree.cut(min_size=200).k == 1
    with pytest.raises(kl.InputError, match="Ask for at most 2"):
        ring_tree.cut(k=3, min_size=100)


def test_unclustered_rows_are_not_clear(rng):
    for linkage in "density", "genie":
        assert not kl.agglomerate(rng.normal(size=(200, 2)), linkage).suggestion.is_clear


@pytest.mark.parametrize("linkage", ["density", "genie"])
def test_integer_weights_match_shuffled_repeated_rows(linkage, rng):
    table, weights = np.round(rng.normal(size=(70, 2)) * 4) + 30 * rng.integers(0, 2, (70, 1)), rng.integers(0, 5, 70)
    weights[0], rows = 30, rng.permutation(70)
    rows = rng.permutation(rows.repeat(weights[rows]))
    weighted, repeated = kl.agglomerate(table, linkage, weights=weights), kl.agglomerate(table[rows], linkage)
    for k in 2, 3, 6:
        assert is_same_partition(weighted.cut(k=k).labels[rows], repeated.cut(k=k).labels)
    assert weighted.suggest_k() == repeated.suggest_k()
    for min_size in (3, 12) if linkage == "density" else ():
        assert is_same_partition(weighted.cut_density(min_size).labels[rows], repeated.cut_density(min_size).labels)


def test_survey_weights_are_scaled_to_mean_one(rings, ring_tree):
    for options in {"weights": np.full(243, 0.3)}, {"weights": np.full(243, 1500), "weight_kind": "survey"}:
        tree = kl.agglomerate(rings[0], "density", **options)
        assert_array_equal(tree.heights, ring_tree.heights)
        assert_array_equal(tree.cut_density().labels, ring_tree.cut_density().labels)
    assert 'weight_kind="survey"' in str(kl.agglomerate(rings[0], "density", weights=np.full(243, 1500)))


def test_heavy_duplicates_stay_in_one_cluster():
    tree = kl.agglomerate([[0], [0], [5], [9]], "density", weights=[30, 30, 30, 1])
    assert tree.cut_density(20).members() == [[0, 1], [2, 3]]
    assert kl.agglomerate(np.repeat([0, 1, 5], 20), "density").suggestion[:2] == (3, True)


@pytest.mark.parametrize("linkage", ["density", "genie"])
@pytest.mark.parametrize("table", [[[1.0]], [[1.0]] * 30, [[0.0], [1.0]], [[0.0], [1.0], [1.0]]])
def test_degenerate_tables_cut_and_save(linkage, table, tmp_path):
    tree = kl.agglomerate(table, linkage)
    assert tree.cut(k=len(table)).k == len(table)
    tree.cut().save(tmp_path / "cut.json")
    assert kl.load(tmp_path / "cut.json").k == tree.suggest_k()
    if linkage == "density":
        assert tree.cut_density().k == 0
        tree.plot_condensed()


@pytest.mark.parametrize("linkage", ["density", "genie"])
def test_precomputed_and_sparse_inputs_match_table(linkage, rng):
    table = rng.random((60, 30)) * (rng.random((60, 30)) < 0.4)
    expected = kl.agglomerate(table, linkage, metric="cosine")
    for data, options in (kl.dissimilarity(table, "cosine"), {}), (csr_array(table), {"metric": "cosine"}):
        actual = kl.agglomerate(data, linkage, **options)
        assert_allclose(actual.heights, expected.heights)
        assert is_same_partition(actual.cut(k=3).labels, expected.cut(k=3).labels)


def test_cuts_are_invariant_to_extreme_scales(rings, ring_tree):
    for scale in 2.0**-900, 2.0**900:
        tree = kl.agglomerate(rings[0] * scale, "density")
        assert_array_equal(tree.cut_density().labels, ring_tree.cut_density().labels)
        assert_array_equal(tree.cut(k=3).labels, ring_tree.cut(k=3).labels)


@pytest.mark.parametrize("rows", [False, True])
@pytest.mark.parametrize("has_noise", [False, True])
def test_cuts_predict_plot_and_save(has_noise, rows, rings, ring_tree, tmp_path):
    cut = ring_tree.cut_density() if has_noise else ring_tree.cut(k=2)
    cut.save(tmp_path / "cut.json", rows=rows)
    for result in cut, kl.load(tmp_path / "cut.json"):
        assert_array_equal(result.predict(rings[0][:240]), cut.labels[:240])
        assert result.is_clear
        if has_noise and not rows and result is not cut:
            with pytest.raises(kl.InputError, match="rows=True"):
                result.plot()
        else:
            assert len(result.plot(title="Rings").get_legend().get_texts()) == 2
    assert ("core_distances" in (tmp_path / "cut.json").read_text()) == rows


def test_default_file_keeps_cuts_by_k(ring_tree, tmp_path):
    ring_tree.save(tmp_path / "tree.json")
    loaded = kl.load(tmp_path / "tree.json")
    for k in None, 3, 6:
        assert_array_equal(loaded.cut(k=k).labels, ring_tree.cut(k=k).labels)
    for cut in loaded.cut_density, lambda: loaded.cut(height=1):
        with pytest.raises(kl.InputError, match="rows=True"):
            cut()


def test_load_rejects_edges_that_do_not_span(ring_tree, tmp_path):
    edges = ring_tree.spanning_tree
    damaged = replace(
        ring_tree, spanning_tree=edges._replace(pairs=edges.pairs // 2), saved_suggestion=ring_tree.suggestion
    )
    damaged.save(tmp_path / "tree.json", rows=True)
    with pytest.raises(kl.InputError):
        kl.load(tmp_path / "tree.json")


def test_density_subtrees_match_clusters(ring_tree):
    cut = ring_tree.cut(k=3)
    for subtree, members in zip(ring_tree.subtrees(k=3), cut.members(), strict=True):
        assert subtree.names == sorted(members)
        assert (np.diff(subtree.heights) >= 0).all()
        assert subtree.cut(k=2).sizes.min() > 1


def test_condensed_plot_widths_are_branch_sizes(ring_tree):
    outlines = ring_tree.plot_condensed(80).collections[0].get_paths()
    assert sorted(round(np.ptp(outline.vertices[:, 0])) for outline in outlines) == [120, 120, 243]


def test_density_cut_is_described_refitted_and_reproduced(rings, ring_tree, tmp_path):
    cut = ring_tree.cut_density(30)
    assert "3 rows left as noise" in str(cut)
    assert kl.stability(rings[0], cut, resamples=2)["jaccard"].min() > 0.4
    variables = {"data": rings[0]}
    exec(build_reproduction_script(cut, rings[0]), variables)
    assert_array_equal(variables["result"].labels, cut.labels)
    with pytest.raises(kl.InputError, match="selects its own k"):
        kl.compare_k(rings[0], cut)
    cut.report(tmp_path / "report.html", rings[0])
    assert "condensed tree" in (tmp_path / "report.html").read_text()


def test_estimator_and_command_match_function(rings, tmp_path, cli):
    table = pd.DataFrame(rings[0], columns=["x", "y"])
    table.to_csv(tmp_path / "rings.csv", index=False)
    density = kl.agglomerate(table, "density", min_samples=4, metric="euclidean")
    genie = kl.agglomerate(table, "genie", gini_threshold=0.1, metric="euclidean")
    for expected, parameters, arguments in [
        (density.cut(k=3), {"n_clusters": 3, "min_samples": 4}, "-k 3 --min-samples 4"),
        (
            density.cut_density(30),
            {"n_clusters": None, "min_samples": 4, "min_cluster_size": 30},
            "--noise --min-size 30 --min-samples 4",
        ),
        (genie.cut(k=3), {"n_clusters": 3, "gini_threshold": 0.1}, "-k 3 --gini-threshold 0.1"),
    ]:
        linkage = expected.tree.linkage
        assert is_same_partition(Agglomerative(linkage=linkage, **parameters).fit_predict(table), expected.labels)
        output = cli(
            "tree", tmp_path / "rings.csv", "--metric", "euclidean", "--linkage", linkage, "--json", *arguments.split()
        )
        assert output.json["labels"] == expected.labels.tolist()


@pytest.mark.parametrize(
    ("linkage", "options", "message"),
    [
        ("ward", {"min_samples": 5}, "requires linkage='density'"),
        ("density", {"min_samples": 0}, "min_samples must be"),
        ("density", {"gini_threshold": 0.3}, "requires linkage='genie'"),
        ("genie", {"gini_threshold": 2}, r"in \[0, 1\]"),
        ("density", {"connectivity": "sequence"}, "does not accept connectivity"),
        ("ward", {}, "require linkage='density'"),
    ],
)
def test_invalid_arguments_raise(linkage, options, message):
    with pytest.raises(kl.InputError, match=message):
        kl.agglomerate([0, 1, 5], linkage, **options).cut_density()
