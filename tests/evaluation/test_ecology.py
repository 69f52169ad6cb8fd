"""Counts, indicator species, correlations with missing values, tree comparison and cluster maps."""

import io

import numpy as np
import pandas as pd
import pytest
from fixture_files import load_r_reference, read_reference_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

import klados as kl


def test_indval_matches_labdsv():
    expected, labels = load_r_reference("indval"), read_reference_table("counts_labels")["cluster"]
    result = kl.indval(read_reference_table("counts"), labels, permutations=4000).to_pandas()
    for column, reference_key in (
        ("indval", "indval"),
        ("specificity", "relative_abundance"),
        ("fidelity", "relative_frequency"),
    ):
        table = result.pivot_table(column, "species", "cluster").loc[expected["species"]]
        assert_allclose(table, expected[reference_key], atol=1e-11)
    best = result[result["is_best"]].set_index("species").loc[expected["species"]]
    assert_array_equal(best["cluster"], expected["best_cluster"])
    assert_allclose(best["p_value"], expected["p_value"], atol=0.015)


def test_indval_supports_sparse_and_weighted_rows(rng):
    counts, labels, weights = rng.poisson(0.7, (30, 6)), np.arange(30) % 4 - 1, rng.integers(3, size=30)
    counts[:, 0] = 0
    assert_allclose(kl.indval(csr_array(counts), labels)["p_value"], kl.indval(counts, labels)["p_value"])
    repeated = kl.indval(counts.repeat(weights, axis=0), labels.repeat(weights), permutations=0)
    assert_allclose(kl.indval(counts, labels, weights=weights, permutations=0)["indval"], repeated["indval"])
    with pytest.raises(kl.InputError, match="Row 1 of column 0 is negative"):
        kl.indval([[1, 2], [-1, 2]], [0, 1])


@pytest.mark.parametrize("metric", ["jaccard", "dice", "russell_rao"])
def test_binary_metrics_treat_positive_counts_as_present(metric, rng, tmp_path):
    counts = rng.poisson(1, (30, 8))
    assert_array_equal(kl.dissimilarity(counts, metric).condensed, kl.dissimilarity(counts > 0, metric).condensed)
    result = kl.kmedoids(counts, 3, metric=metric)
    result.save(tmp_path / "m.json")
    assert "above 0" in str(result)
    assert_array_equal(kl.load(tmp_path / "m.json").predict(9 * counts[:1]), result.predict(counts[:1] > 0))


@pytest.mark.parametrize("codes", [[1, 2], [0, 1, 9]])
def test_category_codes_are_not_treated_as_counts(codes, rng):
    table = rng.choice(codes, (20, 4))
    with pytest.raises(kl.InputError, match="not binary"):
        kl.dissimilarity(table, "jaccard")
    expected = pdist(table > 0, "jaccard")
    assert_allclose(kl.dissimilarity(table, "jaccard", present="above 0").condensed, expected)


@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
@pytest.mark.parametrize("metric", ["pearson", "spearman"])
def test_correlations_use_pairwise_complete_columns(metric, scale, rng):
    table = np.where(rng.random((25, 20)) < 0.2, np.nan, rng.integers(8, size=(25, 20)))
    expected = 1 - pd.DataFrame(table.T).corr(metric).to_numpy()
    assert_allclose(kl.dissimilarity(table * scale, metric).square(), expected, atol=1e-13)
    weights = rng.integers(1, 4, 20)
    repeated = kl.dissimilarity(table.repeat(weights, axis=1), metric).condensed
    assert_allclose(kl.dissimilarity(table, metric, column_weights=weights).condensed, repeated, atol=1e-13)


@pytest.mark.parametrize("metric", ["correlation", "spearman"])
def test_correlation_tree_supports_missing_values(metric, rng, tmp_path):
    table = np.tile(rng.normal(size=(3, 30)), (20, 1)) + 0.3 * rng.normal(size=(60, 30))
    table[rng.random(table.shape) < 0.1] = np.nan
    cut = kl.agglomerate(table, "average", metric=metric).cut()
    cut.save(tmp_path / "cut.json")
    assert (cut.k, cut.is_clear, cut.consolidate().moved) == (3, True, 0)
    assert_array_equal(kl.load(tmp_path / "cut.json").predict(table), cut.labels)
    with pytest.raises(kl.InputError, match="Rows 0 and 1 have no correlation"):
        kl.dissimilarity([[1, 1, 2], [3, 4, np.nan]], metric)


def test_summaries_and_errors_include_hints(rng):
    counts = rng.poisson(3, (20, 9)) * (rng.random((20, 9)) < 0.4)
    assert "--transforms hellinger" in str(kl.agglomerate(counts))
    assert "hellinger" not in str(kl.agglomerate(counts, metric="euclidean")) + str(kl.agglomerate(counts + 1))
    with pytest.raises(kl.InputError, match="Did you mean 'bray_curtis'"):
        kl.agglomerate(counts, metric="bray")
    with pytest.raises(kl.InputError, match="does not square"):
        kl.agglomerate(counts, "ward.D")


def test_tree_comparison_aligns_rows_by_name(rng):
    table = pd.DataFrame(rng.normal(size=(30, 3)), [f"site {row}" for row in range(30)])
    ward_tree, single_tree = kl.agglomerate(table), kl.agglomerate(table, "single")
    expected = np.corrcoef([hierarchy.cophenet(tree.to_scipy()) for tree in (ward_tree, single_tree)])[0, 1]
    assert_allclose(ward_tree.cophenetic_correlation(kl.agglomerate(table[::-1], "single")), expected)
    lines = ward_tree.plot_tanglegram(kl.agglomerate(table[::-1]).sorted("size")).collections[0].get_segments()
    assert len(lines) == 30
    assert all(line[0, 1] == line[1, 1] for line in lines)  # identical trees have no crossings
    with pytest.raises(kl.InputError, match="'site 0' is in only one"):
        ward_tree.cophenetic_correlation(kl.agglomerate(table.rename({"site 0": "x"})))


@pytest.fixture
def genes(rng):
    return pd.DataFrame(rng.normal(size=(20, 6)), [f"$g^{row}" for row in range(20)], list("abcdef"))


@pytest.mark.parametrize("scale", ["rows", "columns", None])
def test_clustermap_draws_scaled_and_reordered_values(scale, genes):
    values, axis = genes.to_numpy(), int(scale == "rows")
    if scale:
        values = (values - values.mean(axis, keepdims=True)) / values.std(axis, keepdims=True)
    clustermap = kl.clustermap(genes, scale=scale, cmap="magma")
    assert_allclose(
        clustermap.ax.images[0].get_array(), values[np.ix_(clustermap.row_tree.order, clustermap.column_tree.order)]
    )
    assert_allclose(clustermap.row_tree.heights, hierarchy.ward(values)[:, 2])
    assert_allclose(clustermap.column_tree.heights, hierarchy.ward(values.T)[:, 2])
    assert [text.get_text() for text in clustermap.ax.get_yticklabels()] == list(genes.index[clustermap.row_tree.order])
    clustermap.figure.savefig(io.BytesIO())


def test_clustermap_accepts_booleans_and_rejects_empty_columns(genes):
    assert kl.clustermap(genes > 0).ax.images[0].get_array().sum() == (genes > 0).sum(axis=None)
    with pytest.raises(kl.InputError, match="Column 0 has no value"):
        kl.clustermap([[np.nan, 1, 2], [np.nan, 3, 5]])


def get_annotation_strips(clustermap):
    return [
        ax.images[0].get_array().squeeze() for ax in clustermap.figure.axes if ax.images and ax is not clustermap.ax
    ]


def test_clustermap_aligns_annotations_and_cuts_by_name(genes):
    samples = pd.DataFrame({"sample": list("zfedcba"), "kind": list("xxxxyyy")})
    cut = kl.agglomerate(genes[::-1]).cut(k=3)
    clustermap = kl.clustermap(genes.mask(genes > 2), row_tree=cut, column_tree=False, column_annotations=samples)
    row_color_codes, column_color_codes = (
        np.unique(strip, axis=0, return_inverse=True)[1] for strip in get_annotation_strips(clustermap)
    )
    assert kl.adjusted_rand(column_color_codes, list("yyyxxx")) == 1
    assert kl.adjusted_rand(row_color_codes, cut.labels[cut.tree.order]) == 1
    assert [text.get_text() for text in clustermap.ax.get_yticklabels()] == list(genes.index[::-1][cut.tree.order])
    with pytest.raises(kl.InputError, match="lack the column 'a'"):
        kl.clustermap(genes, column_annotations=samples[:-1])
    with pytest.raises(kl.InputError, match="not those of the columns"):
        kl.clustermap(genes, column_annotations=samples[1:].set_index("sample").rename(str.upper))


@pytest.mark.large
def test_downsampled_clustermap_includes_every_row(rng):
    table = rng.normal(size=(6000, 3))
    cells = kl.clustermap(table, linkage="single", column_tree=False).ax.images[0].get_array()
    assert_allclose(cells.mean(axis=0), table.mean(axis=0))


def test_dendrogram_colors_leaves_by_labels(students):
    ax = kl.agglomerate(students).plot(labels=students["cable"])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["no", "yes"]
    assert len({text.get_color() for text in ax.get_xticklabels()}) == 2
