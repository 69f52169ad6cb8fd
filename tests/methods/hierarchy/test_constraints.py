"""Connectivity constraints, segmentation, minimum cluster sizes and geospatial data."""

import dask.array as da
import geopandas as gpd
import libpysal
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
import xarray as xr
from fixture_files import ROOT, load_r_reference, read_reference_table
from naive import constraints as naive
from naive import is_same_partition
from naive import trees as naive_trees
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import AgglomerativeClustering
from sklearn.neighbors import kneighbors_graph

import klados as kl
from klados.estimators import Agglomerative
from klados.methods.hierarchy.linkage.linkages import LINKAGES

LINKAGE_NAMES = sorted(
    {linkage.name for linkage in LINKAGES.values() if not linkage.needs_spanning_tree} - {"flexible"}
)
MAP_OPTIONS = {"columns": ["v1", "v2", "v3"], "metric": "euclidean"}
SEQUENCE_OPTIONS = {"ignore": ["depth", "weight"], "metric": "euclidean"}


def assert_tree_matches_r(tree, expected):
    assert_allclose(tree.heights[: len(expected["height"])], expected["height"], 1e-9)
    for k, labels in expected["cutree"].items():
        assert is_same_partition(tree.cut(k=int(k)).labels, labels)


def has_connected_clusters(labels, edges):
    internal_edges = edges[labels[edges[:, 0]] == labels[edges[:, 1]]]
    graph = sparse.coo_array((np.ones(len(internal_edges)), internal_edges.T), (len(labels), len(labels)))
    return connected_components(graph, directed=False)[0] == labels.max() + 1


@pytest.mark.parametrize("linkage", ["ward", "average", "complete", "single", "ward_weighted"])
@pytest.mark.parametrize("name", ["graph", "sequence"])
def test_constrained_tree_matches_adespatial(name, linkage):
    reference = load_r_reference(f"constrained_{name}")
    table, options = (
        (read_reference_table("map"), MAP_OPTIONS)
        if name == "graph"
        else (read_reference_table("sequence"), SEQUENCE_OPTIONS)
    )
    graph = read_reference_table("map_edges") if name == "graph" else "sequence"
    weights = table["weight"].to_numpy() if linkage == "ward_weighted" else None
    tree = kl.agglomerate(table, linkage.removesuffix("_weighted"), connectivity=graph, weights=weights, **options)
    assert_tree_matches_r(tree, reference.get(linkage) or reference["all_pairs"][linkage])


def test_disconnected_graph_limits_cuts(tmp_path):
    tree = kl.agglomerate(
        read_reference_table("map"), connectivity=read_reference_table("map_edges_islands"), **MAP_OPTIONS
    )
    assert_tree_matches_r(tree, load_r_reference("constrained_graph")["ward_islands"])
    tree.save(tmp_path / "tree.json", rows=True)
    tree = kl.load(tmp_path / "tree.json")
    assert "3 islands" in str(tree)
    assert tree.cut(height=1e9).k == 3 <= tree.cut().k
    for cut_options in {"k": 2}, {"level": 68}:
        with pytest.raises(kl.InputError, match="3 islands"):
            tree.cut(**cut_options)
    with pytest.raises(kl.InputError, match="island has only 1 row"):
        tree.cut(k=4, min_size=2)


@pytest.mark.parametrize("case", ["squared_euclidean", "euclidean", "bray"])
def test_cumulative_tree_matches_coniss(case):
    metric = {"squared_euclidean": "sqeuclidean", "bray": "bray_curtis"}.get(case, case)
    distances = kl.dissimilarity(read_reference_table("sequence"), **SEQUENCE_OPTIONS | {"metric": metric})
    tree = kl.agglomerate(
        kl.Dissimilarity.from_condensed(distances.condensed**0.5), connectivity="sequence"
    ).cumulative()
    assert_tree_matches_r(tree, load_r_reference("coniss")["cases"][case])
    assert_array_equal(tree.order, np.arange(60))


@pytest.mark.parametrize("linkage", LINKAGE_NAMES)
@pytest.mark.parametrize("metric", ["euclidean", "matrix"])
def test_constrained_merges_match_definitions(linkage, metric, rng):
    table, weights = rng.integers(0, 4, (40, 2)) + 1e6, rng.integers(1, 4, 40)
    edges = np.vstack(
        [np.column_stack([np.arange(1, 40), rng.integers(np.arange(1, 40))]), rng.integers(40, size=(30, 2))]
    )
    matrix = kl.dissimilarity(table)
    tree = kl.agglomerate(matrix if metric == "matrix" else table, linkage, weights=weights, connectivity=edges)
    naive_trees.assert_valid_merges(tree.to_scipy(), matrix.square(), linkage, weights, edges)
    assert all(has_connected_clusters(tree.cut(k=k).labels, edges) for k in range(1, 41))


def test_recurrence_on_complete_graph_matches_unconstrained(rng):
    table = rng.normal(size=(30, 3))
    for linkage in "flexible", lambda ca, cb, cc, dab, dac, dbc, fa, fb, fc: (dac + dbc) / 2:
        tree = kl.agglomerate(table, linkage, connectivity=np.ones((30, 30)))
        assert_allclose(tree.heights, kl.agglomerate(table, linkage).heights)


def test_constrained_ward_estimator_matches_scikit_learn(rng):
    table = rng.normal(size=(80, 3))
    options = {"n_clusters": 5, "connectivity": lambda x: kneighbors_graph(x[:, :2], 6)}
    assert is_same_partition(
        Agglomerative(**options).fit_predict(table), AgglomerativeClustering(**options).fit_predict(table)
    )


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (sparse.eye(4), "4 × 4, but the table has 3 rows"),
        ([(0, 1), (1, 3)], r"Edge 1 of connectivity, \(1, 3\)"),
        ([("a", "b")], "leads to no row"),
        ([0, 1, 2], "shape"),
        ("sequense", "one of: sequence"),
        ("geometry", "no shapes"),
    ],
)
def test_invalid_connectivity_raises_input_error(graph, message):
    with pytest.raises(kl.InputError, match=message):
        kl.agglomerate([1, 2, 4], connectivity=graph)


def test_grid_connectivity_supports_bands_and_masked_cells(rng, tmp_path):
    true_labels = (np.arange(12)[:, None] > 4) + 2 * (np.arange(9) > 5)
    image = rng.normal(size=(12, 9, 3)) + 30 * true_labels[:, :, None]
    image[2, 3, 1] = np.nan
    cut = kl.agglomerate(image, connectivity="grid").cut(k=4)
    assert cut.labels[2, 3] == -1
    assert kl.adjusted_rand(cut.labels, true_labels) == 1
    bands = xr.DataArray(np.moveaxis(image, 2, 0), {"y": np.arange(12.0), "x": np.arange(9.0)}, ("band", "y", "x"))
    from_xarray = kl.agglomerate(bands, connectivity="grid").cut(k=4)
    assert from_xarray.labels.dims == ("y", "x")
    assert_array_equal(from_xarray.labels, cut.labels)
    assert "4 clusters" in str(from_xarray)
    assert sorted(from_xarray.members()[0]) == np.flatnonzero(cut.labels == 0).tolist()
    from_xarray.save(tmp_path / "cut.json")
    assert_array_equal(kl.load(tmp_path / "cut.json").predict(image), cut.labels)


@pytest.mark.parametrize("case", ["plain", "at_least_11", "weighted"])
def test_segment_matches_r(case):
    table = read_reference_table("sequence")
    options = {"min_size": 11} if case == "at_least_11" else {"weights": table["weight"]} if case == "weighted" else {}
    for k, expected in load_r_reference("runs")["cases"][case].items():
        runs = kl.segment(table, int(k), **SEQUENCE_OPTIONS, **options)
        assert runs.ends.tolist() == expected["ends"]
        assert_allclose(runs.within, expected["within_ss"])


@pytest.mark.parametrize("scale", [1, 1e-150, 1e100])
def test_segment_matches_exhaustive_search(scale, rng):
    for _ in range(15):
        points, weights = rng.integers(0, 3, (12, 2)) + 1e8 * (rng.random((12, 1)) < 0.2), rng.integers(0, 3, 12) * 1.0
        weights[5], k, min_size = 1, rng.integers(1, 5), rng.integers(1, 4)
        runs = kl.segment(points * scale, k, min_size=min_size, weights=weights)
        assert_allclose(
            runs.within / scale**2, naive.compute_exhaustive_optimum(points, weights, k, min_size), 1e-6, 1e-9
        )


@pytest.mark.large
@pytest.mark.parametrize("min_size", [1, 70])
def test_segment_pruning_preserves_optimum(min_size, rng):
    noise = rng.normal(size=(2200, 3))
    steps = 0.3 * rng.normal(size=(4, 3)).repeat(550, axis=0)
    for points in noise, noise[:, :1], noise + steps, noise.cumsum(axis=0), rng.standard_cauchy((2200, 2)):
        assert_allclose(kl.segment(points, 7, min_size=min_size).within, naive.compute_dp_optimum(points, 7, min_size))


@pytest.mark.large
def test_rare_spikes_are_not_separated_segments(rng):
    assert not any(kl.segment(1.0 * (rng.random(200) < 0.02)).is_clear for _ in range(10))
    assert kl.segment(np.repeat([0, 1, 0], 20)).suggestion[:2] == (3, True)


def test_edge_list_accepts_weight_column():
    edges = pd.DataFrame({"focal": [0, 1, 2], "neighbor": [1, 2, 3], "weight": [0.5, 0, 1]})
    assert kl.agglomerate([0, 9, 9, 0], connectivity=edges).cut(k=2).labels.tolist() == [0, 0, 1, 1]


def test_segment_selects_k_and_round_trips(rng, tmp_path):
    means = np.array([[0, 0], [3, 0], [3, 3], [0, 0], [-2, 1]]).repeat([40, 25, 60, 30, 45], axis=0)
    runs = kl.segment(means + rng.normal(size=means.shape))
    assert (runs.k, runs.is_clear) == (5, True)
    assert not kl.segment(means + rng.normal(size=means.shape), 3).is_clear
    assert sum(kl.segment(rng.normal(size=(200, 3))).is_clear for _ in range(40)) <= 2
    assert not kl.segment(np.arange(300) + rng.normal(size=300)).is_clear
    runs.save(tmp_path / "runs.json")
    assert str(kl.load(tmp_path / "runs.json")) == str(runs)
    assert kl.load(tmp_path / "runs.json").predict([[3, 3]]).tolist() == [2]
    assert len(runs.plot().lines) == 2


@pytest.mark.parametrize("min_size", [1, 5, 10])
def test_breaks_with_min_size_match_r(min_size):
    case = "sorted_values" + (f"_at_least_{min_size}" if min_size > 1 else "")
    for k, expected in load_r_reference("runs")["cases"][case].items():
        breaks = kl.fisher(read_reference_table("values"), int(k), min_size=min_size)
        assert np.cumsum(breaks.sizes).tolist() == expected["ends"]
        assert_allclose(breaks.within, expected["within_ss"])


@pytest.mark.parametrize("size", [14, pytest.param(900, marks=pytest.mark.large)])
def test_breaks_with_min_size_are_optimal(size, rng):
    for trial in range(24):
        values = np.sort(rng.lognormal(0, 1 + trial % 3, size).round(trial % 4)) * rng.choice([-1, 1])
        values, k = np.sort(values), int(rng.integers(2, 6))
        min_size = int(rng.integers(2, size // k + 1))
        optimum = naive.compute_dp_optimum(
            values[:, None], k, min_size, lambda index, values=values: values[index] > values[index - 1]
        )
        if optimum == np.inf:
            with pytest.raises(kl.InputError, match="Ask for at most"):
                kl.fisher(values, k, min_size=min_size)
        else:
            breaks = kl.fisher(rng.permutation(values), k, min_size=min_size)
            assert breaks.sizes.min() >= min_size
            assert_allclose(breaks.within, optimum, 1e-9, 1e-9)
    assert kl.fisher(values, min_size=size // 3).sizes.min() >= size // 3


@pytest.mark.parametrize("linkage", ["average", "single", "ward"])
@pytest.mark.parametrize("is_constrained", [False, True])
def test_cut_respects_min_size(linkage, is_constrained):
    table = read_reference_table("map")
    tree = kl.agglomerate(
        table, linkage, connectivity=read_reference_table("map_edges") if is_constrained else None, **MAP_OPTIONS
    )
    with pytest.raises(kl.InputError, match=r"at most \d+") as error_info:
        tree.cut(k=30, min_size=4)
    max_k = int(str(error_info.value).split("at most ")[1].split(",")[0])
    for k in range(1, max_k + 1):
        cut = tree.cut(k=k, min_size=4)
        assert (cut.k, cut.sizes.sum()) == (k, 70)
        assert cut.sizes.min() >= 4
        assert not is_constrained or has_connected_clusters(cut.labels, tree.edges)
        if tree.cut(k=k).sizes.min() >= 4:
            assert_array_equal(cut.labels, tree.cut(k=k).labels)


@pytest.mark.parametrize("linkage", ["ward", "average", "complete"])
def test_dynamic_cut_matches_r(linkage):
    tree = kl.agglomerate(read_reference_table("nested"), linkage, metric="euclidean")
    for case in load_r_reference("dynamic_cut")["trees"][linkage]["cuts"]:
        cut = tree.cut_dynamic(case["min_size"], case["deep_split"], join=case["pam_stage"])
        assert_array_equal(cut.labels < 0, np.equal(case["labels"], 0))
        assert is_same_partition(cut.labels, case["labels"])


def test_dynamic_cut_supports_predict_stability_and_plot(tmp_path):
    table = read_reference_table("nested")
    tree = kl.agglomerate(table, "average", transforms=None)
    cut = tree.cut_dynamic(10, join=False)
    assert f"{(cut.labels < 0).sum()} rows in no cluster" in str(cut)
    cut.save(tmp_path / "cut.json")
    assert_array_equal(kl.load(tmp_path / "cut.json").predict(table)[cut.labels >= 0], cut.labels[cut.labels >= 0])
    assert len(kl.stability(table, cut, resamples=2)) == cut.k == len(cut.plot().get_legend().get_texts())


def test_empty_dynamic_cut_error_suggests_feasible_min_size(cli, rng):
    table = pd.DataFrame(rng.normal(size=(18, 2)) + 9 * (np.arange(18) % 2)[:, None], columns=["x", "y"])
    with pytest.raises(kl.InputError, match="min_size=9"):
        kl.agglomerate(table).cut_dynamic(500)
    table.to_csv("in.csv", index=False)
    assert "--min-size 9" in cli("tree", "in.csv", "--dynamic").err
    assert cli("tree", "in.csv", "--dynamic", "--min-size", 9, "--json").json["sizes"] == [9, 9]
    # A resample may have no cluster, which is not an error.
    assert len(kl.stability(table, kl.agglomerate(table).cut_dynamic(9), resamples=3)) == 2


def test_min_size_counts_reassigned_rows():
    tree = kl.agglomerate([9, 0, 1, 5, 6, 20], connectivity="sequence")
    assert tree.cut(k=2, min_size=3).labels.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("connectivity", [None, "sequence"])
def test_min_size_accepts_smallest_cluster_size_of_any_cut(connectivity, rng):
    for _ in range(10):
        tree = kl.agglomerate(rng.exponential(size=24), connectivity=connectivity)
        for k, min_size in (2, 1), (2, 3), (3, 2), (4, 2):
            smallest_size = int(tree.cut(k=k, min_size=min_size).sizes.min())
            cut = tree.cut(k=k, min_size=smallest_size)
            assert (cut.k, cut.sizes.min() >= smallest_size) == (k, True)


@pytest.fixture
def counties(rng):
    squares = [shapely.box(x, y, x + 1, y + 1) for y in range(5) for x in range(6)]
    years = {f"y{year}": rng.random(30) + 9 * (np.arange(30) % 6 > 2) for year in (2000, 2010)}
    columns = {"name": [f"c{row}" for row in range(30)], **years, "seats": pd.array([None, *range(29)], "Int64")}
    return gpd.GeoDataFrame(columns, geometry=squares, crs="EPSG:26917")


def test_geometry_connectivity_matches_libpysal(counties):
    geometry_tree = kl.agglomerate(counties, connectivity="geometry", ignore="seats")
    for graph in libpysal.graph.Graph.build_contiguity(counties, rook=False), libpysal.weights.lat2W(5, 6, False):
        assert_array_equal(kl.agglomerate(counties, connectivity=graph, ignore="seats").heights, geometry_tree.heights)
    assert len(geometry_tree.cut(k=3).plot_choropleth(counties).collections[0].get_paths()) == 30


def test_graph_and_choropleth_align_rows_by_id(counties):
    counties = counties.set_index("name").drop(columns="seats")
    graph, shuffled = (
        libpysal.graph.Graph.build_contiguity(counties, rook=False),
        counties.sample(frac=1, random_state=0),
    )
    expected = kl.agglomerate(shuffled, connectivity="geometry")
    names = shuffled.index.to_numpy(str)[expected.edges]
    for connectivity in graph, graph.to_W(), names, [*expected.edges]:
        assert_array_equal(kl.agglomerate(shuffled, connectivity=connectivity).edges, expected.edges)
    with pytest.raises(kl.InputError, match="not the table's"):
        kl.agglomerate(shuffled.reset_index(drop=True), connectivity=graph)
    with pytest.raises(kl.InputError, match="another order"):
        expected.cut(k=2).plot_choropleth(counties)


def test_geopackage_output_preserves_other_layers(counties, cli):
    counties.loc[0, "geometry"] = shapely.MultiPolygon([shapely.box(0, 0, 1, 1), shapely.box(-3, 0, -2, 1)])
    counties.to_file("in.shp")
    counties.to_file("project.gpkg", layer="roads")
    for _ in range(2):
        assert cli("breaks", "in.shp", "-c", "y2000", "-o", "project.gpkg").err == ""
    assert pyogrio.list_layers("project.gpkg").tolist() == [["roads", "MultiPolygon"], ["in", "Unknown"]]
    assert len(gpd.read_file("project.gpkg", layer="in")) == 30


def test_breaks_are_shared_across_columns(counties, tmp_path):
    years = ["y2000", "y2010"]
    breaks = kl.fisher(counties, 4, column=years)
    assert_array_equal(breaks.edges, kl.fisher(counties[years].to_numpy(), 4).edges)
    breaks.save(tmp_path / "breaks.json")
    for model in breaks, kl.load(tmp_path / "breaks.json"):
        assert_array_equal(model.predict(counties), breaks.labels)
        assert_array_equal(model.predict(counties["y2010"]), breaks.labels[:, 1])
    legend = breaks.plot_choropleth(counties, column="y2010", format="${:.0f}").get_legend()
    assert [text.get_text() for text in legend.get_texts()] == breaks.legend("${:.0f}")


def test_summary_reports_quantile_and_equal_interval_baselines():
    values = np.array([1.0, 2, 3, 4, 5, 6, 30, 100])
    summary = str(kl.fisher(values, 2))
    for name, split_index in ("quantiles", 4), ("equal intervals", 7):
        within = values[:split_index].var() * split_index + values[split_index:].var() * (8 - split_index)
        assert f"{name} would explain {1 - within / values.var() / 8:.1%}" in summary


@pytest.mark.parametrize("is_lazy", [False, True])
def test_xarray_input_returns_xarray_labels(is_lazy, rng):
    values = rng.random((6, 8))
    values[0, 0] = -9999
    array = xr.DataArray(da.from_array(values, 4) if is_lazy else values, {"x": np.arange(8)}, ("y", "x"))
    breaks = kl.fisher(array.assign_attrs(nodata=-9999), 3)
    for labels in breaks.labels, breaks.predict(array.assign_attrs(nodata=-9999)):
        assert isinstance(labels.data, da.Array) == is_lazy
        assert labels.coords.equals(array.coords)
        assert_array_equal(labels, kl.fisher(np.ma.masked_less(values, 0), 3).labels)
    assert "47 values" in str(breaks)


@pytest.mark.parametrize("source", ["gpkg", "shp", "parquet"])
@pytest.mark.parametrize("target", ["gpkg", "shp", "parquet"])
def test_cli_preserves_geometry_crs_and_columns(source, target, counties, cli):
    counties.to_parquet("in.parquet") if source == "parquet" else counties.to_file(f"in.{source}")
    result = cli(
        "tree", f"in.{source}", "--connectivity", "geometry", "--columns", "y2000", "-k", 2, "-o", f"out.{target}"
    )
    assert result.err == ""
    written = gpd.read_parquet("out.parquet") if target == "parquet" else gpd.read_file(f"out.{target}")
    assert written.crs == counties.crs
    assert written.geometry.geom_equals(counties.geometry).all()
    assert_allclose(written[["y2010", "seats"]].astype(float), counties[["y2010", "seats"]].astype(float))
    assert is_same_partition(written["cluster"], np.arange(30) % 6 > 2)


def test_geopackage_output_preserves_layer_name_and_metadata(counties, cli):
    counties.to_file("in.gpkg", layer="census", metadata={"source": "made up"})
    counties.to_file("in.gpkg", layer="other")
    assert "census, other" in cli("breaks", "in.gpkg").err
    arguments = "breaks", "in.gpkg", "--sheet", "census", "-c", "y2000", "-c", "y2010", "--pool", "--min-size", 9
    assert cli(*arguments, "-o", "out.gpkg", "--choropleth", "map.png", "--save", "b.json").err == ""
    info = pyogrio.read_info("out.gpkg", "census")
    assert info["layer_metadata"] == {"source": "made up"}
    assert list(info["fields"][-2:]) == ["y2000_cluster", "y2010_cluster"]
    assert "cut the names y2000_cluster" in cli(*arguments, "-o", "out.shp").err
    assert "y2010_cluster" in cli("predict", "b.json", "in.gpkg", "--sheet", "other").out


def test_cli_segment_and_constrained_tree(cli):
    reference_directory = ROOT / "tests" / "reference"
    sequence_arguments = reference_directory / "sequence.csv", "--ignore", "weight", "--metric", "euclidean"
    assert cli("segment", *sequence_arguments, "--along", "depth", "-k", 4, "--plot", "p.png", "--json").json[
        "ends"
    ] == [
        8,
        22,
        45,
        60,
    ]
    zones = cli(
        "tree", *sequence_arguments, "--connectivity", "sequence", "--cumulative", "-k", 4, "--min-size", 9, "--json"
    ).json
    assert zones["labels"] == sorted(zones["labels"])
    region_arguments = (
        "tree",
        reference_directory / "map.csv",
        "--connectivity",
        reference_directory / "map_edges_islands.csv",
    )
    assert "3 islands" in cli(*region_arguments, "-k", 2).err
    assert "Dynamic cut" in cli("tree", reference_directory / "nested.csv", "--dynamic", "--report", "r.html").out
