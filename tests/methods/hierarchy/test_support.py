import re

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import klados as kl
from klados.distance.metrics.registry import METRICS
from klados.distance.resampling import ColumnResampler
from klados.methods.hierarchy.linkage.linkages import LINKAGES
from klados.methods.hierarchy.support.multiscale import fit_multiscale

METRIC_NAMES = sorted({definition.name for definition in METRICS.values()} - {"geographic"})  # it has two columns
LINKAGE_NAMES = sorted({linkage.name for linkage in LINKAGES.values()})


@pytest.fixture
def table(rng):
    return rng.normal(size=(9, 20)) + 0.7 * rng.normal(size=(3, 20)).repeat(3, axis=0)


def list_clusters(tree):
    return [frozenset(tree.node(level).members()) for level in range(1, len(tree))]


def compute_naive_support(data, n_resamples, **options):
    """Cluster a copy of the drawn columns for each resample, and compare sets of rows."""
    tree, column_count = kl.agglomerate(data, **options), data.shape[1]
    draw_counts, counts = column_count * np.arange(5, 15) // 10, np.zeros((len(tree) - 1, 10))
    for index in range(10 * n_resamples):
        columns = np.random.default_rng([0, index]).integers(column_count, size=draw_counts[index % 10])
        rebuilt = kl.agglomerate(data[:, columns], **options)
        rows, clusters = set(rebuilt.leaf_rows.tolist()), list_clusters(rebuilt)
        for merge, cluster in enumerate(list_clusters(tree)):
            has_children = all(rows & set(child.members()) for child in tree.node(merge + 1).children)
            counts[merge, index % 10] += has_children and cluster & rows in clusters
    counts[-1] = n_resamples
    return fit_multiscale(counts, np.full(10, n_resamples), draw_counts / column_count)


def assert_matches_naive_support(data, **options):
    support = kl.estimate_support(data, kl.agglomerate(data, **options), 3)
    np.testing.assert_allclose(
        support.select("au", "bp", "au_se").to_numpy().T, compute_naive_support(data, 3, **options)
    )


def estimate_by_cluster(data, **options):
    tree = kl.agglomerate(data, **options)
    return dict(zip(list_clusters(tree), kl.estimate_support(data, tree, 4)["au"]))


def assert_resample_distances(data, counts, expected, **options):
    metric = (tree := kl.agglomerate(data, "average", **options)).fitted_metric
    resampler = ColumnResampler.from_values(metric, metric.extract_values(metric.schema.conform(data)), tree.leaves)
    counts = counts[resampler.sources].astype(float)
    np.testing.assert_allclose(resampler.build_space(counts).compute_condensed(""), expected, 1e-9, 1e-12)
    if (matrix := next(resampler.compute_matrices(counts[None]))) is not None:
        np.testing.assert_allclose(matrix, expected, 1e-9, 1e-12)


def test_multiscale_fit_matches_pvclust(shared):
    reference = shared.read_reference("synthetic/pvclust")
    fit = fit_multiscale(*(np.array(reference[name]) for name in ("counts", "replicates", "scales")))
    np.testing.assert_allclose(fit, [reference[name] for name in ("au", "bp", "se_au")], atol=1e-9)


@pytest.mark.large
def test_support_matches_pvclust_within_sampling_error(shared):
    reference = shared.read_reference("synthetic/pvclust")
    data = shared.read_input("synthetic/variables").select(reference["names"]).to_numpy().T
    tree = kl.agglomerate(data, "average", metric="correlation")
    np.testing.assert_allclose(tree.heights, reference["height"])
    support = kl.estimate_support(data, tree, 1000)
    for name in "au", "bp":  # half the resamples gives the difference √3 times the reference's standard error
        tolerances = 3 * 3**0.5 * np.array(reference[f"se_{name}"]) + 0.01  # se_au is too small where AU is near 1
        assert (abs(support[name].to_numpy() - reference[name]) <= tolerances).all()


@pytest.mark.parametrize("name", [name for name in METRIC_NAMES if name != "mahalanobis"])
def test_resample_distances_match_repeated_columns(name, rng):
    data, counts = rng.random((5, 24)), rng.integers(4, size=24)
    data = data > 0.5 if METRICS[name].input_kind in ("binary", "categories") else data
    expected = kl.dissimilarity(data.repeat(counts, axis=1), metric=name).condensed
    assert_resample_distances(data, counts, expected, metric=name)


@pytest.mark.parametrize("name", ["gower", "correlation", "spearman"])
def test_resample_distances_skip_missing_values(name, rng):
    data, counts = rng.random((6, 24)), rng.integers(4, size=24)
    data[rng.random(data.shape) < 0.1] = np.nan
    expected = kl.dissimilarity(data.repeat(counts, axis=1), metric=name).condensed
    assert_resample_distances(data, counts, expected, metric=name)


@pytest.mark.parametrize(
    "options",
    [{"metric": "minkowski", "p": 3}, {"metric": "standardized", "V": np.arange(1, 21)}, {"metric": "correlation"}],
)
def test_resample_counts_multiply_column_weights(options, table, rng):
    weights, counts = rng.random(20) + 0.1, rng.integers(1, 4, size=20)
    expected = kl.dissimilarity(table, column_weights=weights * counts, **options).condensed
    assert_resample_distances(table, counts, expected, column_weights=weights, **options)


def test_mahalanobis_resamples_do_not_depend_on_column_order(rng):
    data = rng.normal(size=(14, 10))
    metrics = [kl.agglomerate(values, metric="mahalanobis").fitted_metric for values in (data, data[:, ::-1])]
    forward, backward = map(ColumnResampler.from_values, metrics, (data, data[:, ::-1]), [None, None])
    np.testing.assert_allclose(forward.values, backward.values[:, ::-1], atol=1e-9)
    assert_resample_distances(
        data, np.ones(10), kl.dissimilarity(data, metric="mahalanobis").condensed, metric="mahalanobis"
    )


@pytest.mark.parametrize("linkage", [*LINKAGE_NAMES, lambda ca, cb, cc, dab, dac, dbc, fa, fb, fc: max(dac, dbc)])
def test_support_matches_naive_loop_for_each_linkage(linkage, table):
    assert_matches_naive_support(table, linkage=linkage)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": np.arange(1, 10)},
        {"connectivity": "sequence"},
        {"linkage": "flexible", "beta": -0.6},
        {"linkage": "density", "min_samples": 2},
        {"metric": lambda x, y: abs(x - y).sum()},
    ],
)
def test_support_matches_naive_loop_with_tree_options(options, table):
    assert_matches_naive_support(table, **options)


@pytest.mark.parametrize("name", ["cosine", "hellinger", "bray_curtis", "correlation"])
def test_resamples_exclude_undefined_rows(name, table):
    data = abs(table)
    data[4, 2:] = 0
    assert_matches_naive_support(data, linkage="average", metric=name)


@pytest.mark.parametrize(
    ("name", "offset", "scale"), [("cosine", 1e8, 1), ("euclidean", 0, 1e200), ("correlation", 0, 1e-200)]
)
def test_support_keeps_precision_at_extreme_scales(name, offset, scale, table):
    assert_matches_naive_support(offset + scale * table, linkage="average", metric=name)


@pytest.mark.parametrize("name", ["euclidean", "standardized", "cosine", "chi_square"])
def test_sparse_rows_match_dense_rows(name, table):
    data = np.maximum(table, 0)
    assert estimate_by_cluster(sparse.csr_array(data), metric=name) == estimate_by_cluster(data, metric=name)


def test_duplicate_rows_match_integer_weights(table):
    repeated = estimate_by_cluster(table[[*range(9), 0, 0]])
    weighted = estimate_by_cluster(table, weights=[3] + [1] * 8)
    assert {cluster - {9, 10}: au for cluster, au in repeated.items()} == weighted | {frozenset([0]): 1}


def test_weightless_and_empty_rows_change_no_other_merge(table):
    data = np.vstack([table, table[0] + 0.1, np.full(20, np.nan)])
    support = estimate_by_cluster(data, metric="gower", weights=[1] * 9 + [0, 1])
    expected = estimate_by_cluster(table, metric="gower") | {frozenset([0]): None}
    assert {cluster - {9}: au for cluster, au in support.items()} == expected


def test_joins_of_graph_components_have_no_support(table):
    tree = kl.agglomerate(table, connectivity=[(row, row + 1) for row in range(8) if row != 4])
    assert kl.estimate_support(table, tree, 2)["au"].is_null().to_list() == [False] * 7 + [True]


def test_categorical_column_is_drawn_as_one_column(rng):
    data = pl.DataFrame({f"q{index}": rng.choice(["a", "b", "c"], 12) for index in range(10)})
    data[3, "q1"] = None
    assert kl.estimate_support(data, kl.agglomerate(data), 2)["au"].is_between(0, 1).all()
    with pytest.raises(kl.InputError, match="at least 10, but the tree was built on 9"):
        kl.estimate_support(data, kl.agglomerate(data, ignore="q0"))


def test_support_matches_naive_loop_with_missing_values(table):
    table[[0, 3, 3, 7], [1, 2, 9, 9]] = np.nan
    assert_matches_naive_support(table, linkage="average", metric="correlation")


def test_raster_matches_table_of_its_cells(rng):
    image = rng.normal(size=(11, 1, 10))
    image[3] = np.nan
    support = kl.estimate_support(image, tree := kl.agglomerate(image, connectivity="grid"), 4)
    cells = image[:, 0]
    assert support.equals(kl.estimate_support(cells, kl.agglomerate(cells, connectivity=tree.edges), 4))


def test_resamples_with_undefined_correlations_are_discarded(table):
    table[0, 12:], table[1, :9] = np.nan, np.nan
    with pytest.warns(UserWarning, match="resamples were discarded"):
        kl.estimate_support(table, kl.agglomerate(table, "average", metric="correlation"), 10)


@pytest.mark.large
def test_support_depends_on_seed_but_not_thread_count(rng, monkeypatch):
    table, results = rng.normal(size=(30, 600)), []
    for thread_count, seed in (1, 0), (3, 0), (3, 1):
        monkeypatch.setenv("KLADOS_THREADS", str(thread_count))
        results.append(kl.estimate_support(table, kl.agglomerate(table), 30, seed=seed))
    assert results[0].equals(results[1])
    assert not results[0].equals(results[2])


def test_saved_and_reordered_trees_keep_their_support(table, tmp_path):
    tree = kl.agglomerate(table)
    tree.save(tmp_path / "tree.json", rows=True)
    for other in kl.load(tmp_path / "tree.json"), tree.optimal_order(), tree.cumulative():
        assert kl.estimate_support(table, other, 2).equals(kl.estimate_support(table, tree, 2))


def test_invalid_input_raises(table):
    tree, matrix = kl.agglomerate(table), kl.dissimilarity(table)
    for data, other_tree, message in [
        (matrix, tree, "data is a Dissimilarity"),
        (table, kl.Tree.from_scipy(tree.to_scipy()), "precomputed matrix"),
        (table, kl.agglomerate(kl.ordinate(table, 3)), "ordination axes"),
        (table, tree.cut(k=2), "tree must be a Tree"),
        (table[::-1], tree, "row 0 has other values"),
        (table[1:], tree, "8 rows, not 9"),
        (table[:, 1:], tree, "data does not match tree"),
    ]:
        with pytest.raises(kl.InputError, match=message):
            kl.estimate_support(data, other_tree)
    with pytest.raises(kl.InputError, match="n_resamples"):
        kl.estimate_support(table, tree, 0)
    with pytest.raises(kl.InputError, match="columns au and bp"):
        tree.plot(support=True)
    with pytest.raises(kl.InputError, match="do not match"):
        tree.to_newick(kl.estimate_support(table, tree, 2).reverse())


def test_newick_and_dendrogram_show_support():
    tree, support = kl.agglomerate([0, 2, 7], "single"), pl.DataFrame({"au": [0.964, 1], "bp": [0.8, 1]})
    assert tree.to_newick(support=support) == "(2:5.0,(0:2.0,1:2.0)96/80:3.0)100/100;"
    for orientation in "top", "left":
        assert [text.get_text() for text in tree.plot(support=support, orientation=orientation).texts] == ["96/80"]


@pytest.mark.parametrize(("bp", "expected_fill"), [(0.8, "#c1121f"), (0.01, "white")])
def test_support_dot_is_open_for_low_bp(bp, expected_fill):
    ax = kl.agglomerate([0, 2, 7], "single").plot(support=pl.DataFrame({"au": [0.97, 1], "bp": [bp, 1]}))
    dots = [line for line in ax.lines if line.get_marker() == "o" and len(line.get_xdata())]
    assert [dot.get_markerfacecolor() for dot in dots] == [expected_fill]


@pytest.mark.large
def test_clustermap_shows_support(table, monkeypatch):
    monkeypatch.setattr(
        "klados.plot.clustermap.estimate_support", lambda data, tree: kl.estimate_support(data, tree, 3)
    )
    result = kl.clustermap(table, "rows", support=True)
    assert (len(result.row_support), result.column_support) == (8, None)
    assert any(re.fullmatch(r"\d+/\d+", text.get_text()) for ax in result.figure.axes for text in ax.texts)
    with pytest.raises(kl.InputError, match="support=estimate_support"):
        kl.clustermap(table, row_tree=result.row_tree, support=True)


def test_tree_command_matches_estimate_support(cli, table, tmp_path):
    (data := pl.DataFrame(table, [f"gene_{letter}" for letter in "abcdefghijklmnopqrst"])).write_csv(
        tmp_path / "data.csv"
    )
    support = kl.estimate_support(data, tree := kl.agglomerate(data), 3)
    arguments = "tree", "data.csv", "-k", 3, "--support-resamples", 3
    assert cli(*arguments, "--json", "--newick", "tree.nwk").json["au"] == support["au"].to_list()
    assert (tmp_path / "tree.nwk").read_text() == tree.to_newick(support) + "\n"
    assert "Branch support" in cli(*arguments).out
    assert "takes no --support" in cli("tree", "data.csv", "--support", "--approximate", 4).err
