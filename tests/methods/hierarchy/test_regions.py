"""Regions with a minimum total, the consolidation of connected cuts, and rook contiguity."""

import pickle
import re

import geopandas as gpd
import libpysal
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import klados as kl
from klados.estimators import Agglomerative
from klados.methods.hierarchy.regions import recombination
from klados.report.reproduction_script import build_reproduction_script

FEATURES = ["x", "y"]


@pytest.fixture(autouse=True)
def limit_passes(request, monkeypatch):
    """Shorten the search, since small inputs may be interpreted."""
    if not request.node.get_closest_marker("large"):
        monkeypatch.setattr(recombination, "_MAX_PASSES", 10)


@pytest.fixture
def areas(rng):
    squares = [shapely.box(x, y, x + 1, y + 1) for y in range(5) for x in range(6)]
    columns = {"x": rng.random(30), "y": rng.random(30), "people": rng.integers(0, 100, 30)}
    return gpd.GeoDataFrame(columns, geometry=squares, crs=3857)


@pytest.fixture
def tree(areas):
    return kl.agglomerate(areas, connectivity="rook", columns=FEATURES, metric="euclidean")


def is_feasible(labels, edges, sizes, min_size):
    labels, sizes = np.ravel(labels), np.ravel(sizes)
    inner_edges = edges[labels[edges[:, 0]] == labels[edges[:, 1]]]
    graph = sparse.coo_array((np.ones(len(inner_edges)), inner_edges.T), (len(labels), len(labels)))
    components = connected_components(graph, directed=False)[1][labels >= 0]
    totals = np.bincount(labels[labels >= 0], sizes[labels >= 0])
    return len(set(components)) == len(totals) and totals.min() >= min_size


def compute_sum_of_squares(points, weights, labels):
    total = 0
    for is_member in labels == np.unique(labels)[:, None]:
        mean = np.average(points[is_member], axis=0, weights=weights[is_member])
        total += weights[is_member] @ ((points[is_member] - mean) ** 2).sum(axis=1)
    return total


def test_regions_are_feasible_for_every_k_up_to_maximum(areas, tree):
    finest = tree.cut(min_size=200, size_weights="people")
    assert finest.k >= areas.people.sum() // 200 - 1
    for k in range(1, finest.k + 1):
        cut = tree.cut(k=k, min_size=200, size_weights=areas.people)
        assert cut.k == k
        assert is_feasible(cut.labels, tree.edges, areas.people, 200)
        assert_array_equal(cut.totals, np.bincount(cut.labels, areas.people))
    assert_array_equal(cut.labels, finest.labels)


def test_infeasible_k_names_arguments_that_work(tree):
    with pytest.raises(kl.InputError, match="The best found") as error_info:
        tree.cut(k=9, min_size=300, size_weights="people")
    max_k, min_size = map(int, re.search(r"at most (\d+), or give min_size=(\d+)", str(error_info.value)).groups())
    assert tree.cut(k=max_k, min_size=300, size_weights="people").k == max_k
    assert tree.cut(k=9, min_size=min_size, size_weights="people").totals.min() >= min_size


@pytest.mark.parametrize("min_size", [None, 120])
def test_regions_are_locally_optimal_under_single_transfers(areas, min_size, rng):
    points, weights = areas[FEATURES].to_numpy(), rng.integers(1, 5, 30)
    tree = kl.agglomerate(areas, "single", connectivity="rook", columns=FEATURES, metric="euclidean", weights=weights)
    cut = tree.cut(k=5) if min_size is None else tree.cut(k=5, min_size=min_size, size_weights="people")
    consolidated = cut.consolidate()
    cost = compute_sum_of_squares(points, weights, consolidated.labels)
    assert consolidated.moved == np.count_nonzero(consolidated.labels != cut.labels)
    assert (cost < compute_sum_of_squares(points, weights, cut.labels)) == (min_size is None)
    assert is_feasible(consolidated.labels, tree.edges, areas.people, min_size or 0)
    for row, neighbor in np.vstack([tree.edges, tree.edges[:, ::-1]]):
        labels = consolidated.labels.copy()
        labels[row] = labels[neighbor]
        if len(set(labels)) == 5 and is_feasible(labels, tree.edges, areas.people, min_size or 0):
            assert compute_sum_of_squares(points, weights, labels) >= cost - 1e-9


def test_row_count_constraint_is_repaired_and_survives_consolidation():
    tree = kl.agglomerate(2.0 ** np.arange(12), "single", connectivity="sequence")
    assert tree.cut(k=3, min_size=4).consolidate().sizes.tolist() == [4, 4, 4]


@pytest.mark.parametrize("scale", [1, 1e-90, 1e90])
def test_sequence_region_count_is_maximal(scale, rng):
    sizes, expected_count, total = rng.integers(0, 9, 40), 0, 0
    for size in sizes:
        expected_count, total = (expected_count + 1, 0) if total + size >= 13 else (expected_count, total + size)
    tree = kl.agglomerate(rng.integers(0, 2, 40) * scale, connectivity="sequence")
    cut = tree.cut(min_size=12.5 * scale, size_weights=sizes * scale)
    assert cut.k == expected_count
    assert (np.diff(cut.labels) >= 0).all()


def test_totals_tolerate_rounding_error():
    tree = kl.agglomerate([1, 1, 1, 1], connectivity="sequence")
    assert tree.cut(min_size=0.8, size_weights=[0.7, 0.1, 0.1, 0.7]).k == 2


def test_each_island_is_divided_separately():
    tree = kl.agglomerate([0, 1, 5, 6, 0, 1], connectivity=[(0, 1), (1, 2), (2, 3), (4, 5)])
    assert tree.cut(min_size=2, size_weights=1).labels.tolist() == [0, 0, 1, 1, 2, 2]
    assert tree.cut(k=2, min_size=2, size_weights=1).labels.tolist() == [0, 0, 0, 0, 1, 1]
    with pytest.raises(kl.InputError, match="island has only a total of 3: 4, 5"):
        tree.cut(min_size=4, size_weights=[9, 9, 9, 9, 1, 2])


@pytest.mark.parametrize("metric", ["manhattan", "gower", "cosine", "precomputed", lambda a, b: abs(a - b).max()])
def test_regions_recover_groups_under_any_metric(metric, rng):
    points = np.repeat([[1, 9], [9, 1]], [7, 5], axis=0) + rng.random((12, 2))
    matrix = kl.Dissimilarity.from_condensed(kl.dissimilarity(points).condensed) if metric == "precomputed" else None
    options = {"linkage": "average", "connectivity": "sequence"}
    tree = kl.agglomerate(points, metric=metric, **options) if matrix is None else kl.agglomerate(matrix, **options)
    for min_size, expected_sizes in (3, [7, 5]), (6, [6, 6]):
        assert tree.cut(k=2, min_size=min_size, size_weights=1, dissimilarity=matrix).sizes.tolist() == expected_sizes


def test_raster_regions_ignore_sizes_of_masked_cells(rng):
    image, sizes = rng.random((5, 6)), rng.random((5, 6))
    image[2, 2] = sizes[2, 2] = np.nan
    tree = kl.agglomerate(image, connectivity="grid", weights=rng.integers(0, 2, (5, 6)))
    cut = tree.cut(min_size=1, size_weights=sizes)
    assert cut.labels[2, 2] == -1
    assert is_feasible(cut.labels, tree.edges, sizes, 1)
    assert len(cut.plot_choropleth().collections) == 1  # the boundaries


@pytest.mark.parametrize("options", [{"linkage": "average"}, {"linkage": "density", "min_samples": 2}])
def test_size_weights_apply_without_connectivity(options):
    tree = kl.agglomerate([0, 1, 2, 10, 11, 12, 40], **options)
    assert sorted(tree.cut(k=2, min_size=5, size_weights=[2, 2, 2, 2, 2, 2, 1]).totals) == [6, 7]
    assert sorted(tree.cut(k=2, min_size=5, size_weights=[2, 2, 2, 2, 2, 2, 5]).totals) == [5, 12]
    with pytest.raises(kl.InputError, match=r"total of 5 or more\. Ask for at most"):
        tree.cut(k=4, min_size=5, size_weights=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size_weights": [1, 2]}, "2 values for 30 rows"),
        ({"size_weights": [1] * 29 + [None]}, "missing in row 29"),
        ({"size_weights": -1}, "-1.0 in row 0"),
        ({"size_weights": "peoples"}, "Did you mean 'people'"),
        ({"size_weights": pd.Series(range(30))[::-1]}, "another order"),
        ({"size_weights": 1, "min_size": 0}, "positive number"),
        ({"size_weights": 1, "min_size": 31}, "which is 30"),
    ],
)
def test_invalid_sizes_raise(tree, arguments, message):
    with pytest.raises(kl.InputError, match=message):
        tree.cut(k=2, **arguments)


def test_pickled_tree_omits_its_input_table(tree):
    with pytest.raises(kl.InputError, match="Pass the column's values"):
        pickle.loads(pickle.dumps(tree)).cut(min_size=200, size_weights="people")


def test_regions_save_report_and_refit(areas, tree, tmp_path):
    cut = tree.cut(min_size=70, size_weights="people")
    cut.save(tmp_path / "default.json")
    cut.save(tmp_path / "rows.json", rows=True)
    default, with_rows = kl.load(tmp_path / "default.json"), kl.load(tmp_path / "rows.json")
    assert default.size_weights is None
    assert_array_equal(default.totals, np.where(cut.sizes > 1, cut.totals, np.nan))
    assert_array_equal(default.predict(areas), cut.predict(areas))
    assert_array_equal(with_rows.consolidate().totals, cut.totals)
    assert "people totals at least 70" in str(default)
    assert len(kl.stability(areas, with_rows, resamples=2)) == cut.k
    assert len(cut.plot_choropleth(areas).collections) == 4
    variables = {"data": areas, "graph": tree.edges}
    exec(build_reproduction_script(cut, areas), variables)
    assert_array_equal(variables["result"].labels, cut.labels)
    tree.cut(k=2, min_size=500, size_weights="people").report(tmp_path / "report.html", areas, resamples=0)
    assert "<th>Total people</th>" in (tmp_path / "report.html").read_text("utf-8")


def test_command_and_estimator_match_function(areas, tree, cli):
    expected = tree.cut(min_size=199.5, size_weights="people")
    areas.to_file("areas.gpkg")
    arguments = "tree", "areas.gpkg", "--connectivity", "rook", "--metric", "euclidean", "--size-weights", "people"
    for selection in (), ("--columns", "x,y"):
        assert_allclose(cli(*arguments, *selection, "--min-size", 199.5, "--json").json["totals"], expected.totals)
    assert "requires --min-size" in cli(*arguments).err
    estimator = Agglomerative(None, connectivity="rook", min_size=199.5, size_weights="people").fit(areas)
    assert estimator.n_clusters_ == expected.k
    assert list(estimator.cut_.schema.names) == FEATURES
    assert is_feasible(estimator.labels_, tree.edges, areas.people, 199.5)
    assert -1 <= estimator.score(areas) <= 1


@pytest.mark.parametrize("angle", [0, 17])
def test_rook_excludes_corners_and_keeps_t_junctions(angle):
    boxes = [(0, 0, 3, 1), (1, 1, 2, 2), (2, 2, 3, 3), (2.5, 2.5, 4, 4)]
    shapes = gpd.GeoSeries([shapely.box(*box) for box in boxes]).rotate(angle, (0.3, 0.7))
    layer = gpd.GeoDataFrame({"x": [1.0, 2.5, 3.0, 7.0]}, geometry=shapes)
    assert kl.agglomerate(layer, connectivity="rook").edges.tolist() == [[0, 1], [2, 3]]
    assert kl.agglomerate(layer, connectivity="queen").edges.tolist() == [[0, 1], [1, 2], [2, 3]]


@pytest.mark.large
def test_max_p_finds_more_regions_than_spopt():
    counties = gpd.read_file(libpysal.examples.get_path("sids2.shp"))
    tree = kl.agglomerate(counties, connectivity="queen", columns=["SIDR74", "NWR74"])
    cut = tree.cut(min_size=10_999, size_weights="BIR74")
    assert cut.k >= 26  # spopt 0.8 finds 23, and no partition has more than 27
    assert is_feasible(cut.labels, tree.edges, counties.BIR74, 10_999)
