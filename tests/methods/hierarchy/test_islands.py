"""Cuts of a map with islands."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from python_calamine import CalamineWorkbook

import klados as kl

# A mainland of six squares in a row, one island off each end, and two that are nearest to each other.
CORNERS = [*((x, 0) for x in range(6)), (-3, 0), (8, 0), (2, 20), (2, 23)]


@pytest.fixture
def layer():
    columns = {"x": [0.0, 1, 2, 10, 11, 12, 12.5, 0.5, 5, 6], "people": [5.0] * 6 + [1, 1, 4, 4]}
    return gpd.GeoDataFrame(columns, geometry=[shapely.box(x, y, x + 1, y + 1) for x, y in CORNERS])


def list_members(cut):
    return sorted(map(sorted, cut.members()))


@pytest.mark.parametrize("options", [{"min_size": 2}, {"min_size": 8, "size_weights": "people"}])
@pytest.mark.parametrize("linkage", ["ward", "average", "flexible"])
def test_small_islands_link_to_nearest_shape(layer, linkage, options, tmp_path):
    tree = kl.agglomerate(layer, linkage, connectivity="geometry", columns="x")
    cut = tree.cut(k=3, **options)
    assert list_members(cut) == [[0, 1, 2, 6], [3, 4, 5, 7], [8, 9]]
    assert set(map(tuple, cut.tree.edges)) - set(map(tuple, tree.edges)) == {(0, 6), (5, 7), (8, 9)}
    cut.save(tmp_path / "cut.json")
    for result in cut, cut.consolidate(), kl.load(tmp_path / "cut.json"):
        assert "Linked to the nearest land: 3 islands" in str(result)
    assert tree.islands == 5


def test_all_islands_are_linked_if_they_outnumber_k(layer):
    tree = kl.agglomerate(layer, connectivity="geometry", columns="x").cumulative()
    cut = tree.cut(k=2)
    assert (cut.k, cut.tree.islands, cut.tree.linked_island_count, cut.tree.linkage) == (2, 1, 4, tree.linkage)
    assert list_members(tree.cut(k=5)) == [[0, 1, 2, 3, 4, 5], [6], [7], [8], [9]]
    assert "--min-size" in str(tree.cut(k=5))


def test_raster_islands_link_to_nearest_cell():
    image = np.array([[9, np.nan, 0, 0, 9, 9, np.nan, np.nan, 0]])
    cut = kl.agglomerate(image, connectivity="grid").cut(k=2, min_size=3)
    assert list_members(cut) == [[0, 2, 3], [4, 5, 8]]


def test_small_islands_without_shapes_are_listed_in_error(layer):
    layer.loc[[6, 7], "geometry"] = None
    with pytest.raises(kl.InputError, match="2 islands have only 2 rows: 6, 7"):
        kl.agglomerate(layer, connectivity="geometry", columns="x").cut(min_size=2)


def test_missing_sizes_are_named_and_can_be_dropped(layer, cli):
    layer.loc[[6, 7], "people"] = np.nan
    layer.set_crs(4326).to_file("in.gpkg")
    arguments = "tree", "in.gpkg", "--connectivity", "queen", "--size-weights", "people", "--min-size", 8
    assert "size_weights (column 'people') is missing in rows 6, 7" in cli(*arguments).err
    labels = cli(*arguments, "--drop-missing", "--json").json["labels"]
    assert [row for row, label in enumerate(labels) if label < 0] == [6, 7]


def test_plain_cut_links_islands_below_half_the_mean_cluster_size():
    corners = [*((x, 0) for x in range(12)), (-3, 0), (14, 0)]
    values = [*np.repeat([0.0, 10, 20], 4) + np.arange(12) / 100, 0.2, 20.2]
    layer = gpd.GeoDataFrame({"value": values}, geometry=[shapely.box(x, y, x + 1, y + 1) for x, y in corners])
    tree = kl.agglomerate(layer, connectivity="geometry", columns="value")
    expected = [[0, 1, 2, 3, 12], [4, 5, 6, 7], [8, 9, 10, 11, 13]]
    assert list_members(tree.cut(k=3)) == list_members(tree.cut()) == expected
    assert list_members(tree.cut(level=11)) == [list(range(12)), [12], [13]]


def test_workbook_has_the_total_of_each_region(layer, tmp_path):
    cut = kl.agglomerate(layer, connectivity="geometry", columns="x").cut(k=3, min_size=8, size_weights="people")
    kl.describe(layer, cut).to_xlsx(tmp_path / "regions.xlsx")
    sheet = CalamineWorkbook.from_path(tmp_path / "regions.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    [row] = [row for row in sheet.to_python() if row[0] == "Total people"]
    assert [row[1], *row[2::2]] == [40, *np.bincount(cut.labels, layer["people"])]
