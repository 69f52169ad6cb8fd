"""The colours, legends and labels of choropleth maps."""

import geopandas as gpd
import numpy as np
import polars as pl
import pytest
import shapely
from matplotlib.colors import to_hex

import klados as kl


@pytest.fixture
def grid(rng):
    squares = [shapely.box(x, y, x + 1, y + 1) for x in range(12) for y in range(12)]
    return gpd.GeoDataFrame({"value": rng.normal(size=144)}, geometry=squares)


def list_fill_colors(ax):
    return [to_hex(color) for color in ax.collections[0].get_facecolors()]


@pytest.mark.parametrize("cmap", [None, "Set2", ["red", "blue"]])
@pytest.mark.parametrize("connectivity", ["queen", "rook", None])
def test_adjacent_clusters_differ_in_color(grid, connectivity, cmap):
    cut = kl.agglomerate(grid, connectivity=connectivity).cut(k=30)
    ax = cut.plot_choropleth(grid, cmap=cmap)
    colors = np.array(list_fill_colors(ax))
    first, second = grid.sindex.query(grid.geometry, "touches")
    assert np.array_equal(colors[first] == colors[second], cut.labels[first] == cut.labels[second])
    if connectivity == "queen" and cmap is None:
        assert colors.tolist() == [cut.colors[label] for label in cut.labels]
        for text in ax.texts:
            is_under_text = grid.intersects(shapely.Point(text.get_position()))
            assert set(cut.labels[is_under_text]) == {int(text.get_text())}
        assert len(ax.texts) == 30


def test_adjacent_raster_regions_differ_in_color(rng):
    cut = kl.agglomerate(rng.normal(size=(12, 12)), connectivity="grid").cut(k=40)
    image, labels = np.asarray(cut.plot_choropleth(cmap=["red", "blue"]).images[0].get_array()), cut.labels
    assert np.array_equal((image[1:] == image[:-1]).all(axis=2), labels[1:] == labels[:-1])
    assert np.array_equal((image[:, 1:] == image[:, :-1]).all(axis=2), labels[:, 1:] == labels[:, :-1])


def test_legend_colors_are_distinct(grid):
    legend = kl.agglomerate(grid).cut(k=16).plot_choropleth(grid).get_legend()
    assert len({patch.get_facecolor() for patch in legend.get_patches()}) == 16


def test_aspect_is_bounded_for_shapes_without_crs_above_90(grid):
    shapes = pl.DataFrame({"geometry": grid.scale(0.25, 0.25, origin=(0, 0)).translate(0, 93).to_wkb().to_list()})
    assert 1 <= kl.fisher(grid, 3).plot_choropleth(shapes).get_aspect() < 6


def test_breaks_take_a_colormap(grid):
    breaks = kl.fisher(grid, 3)
    colors = list_fill_colors(breaks.plot_choropleth(grid, cmap=["#ff0000", "#00ff00", "#0000ff"]))
    assert colors == [("#ff0000", "#00ff00", "#0000ff")[label] for label in breaks.labels]
    greys = [patch.get_facecolor()[0] for patch in breaks.plot(cmap="Greys").get_legend().get_patches()]
    assert greys[0] > greys[1] > greys[2]
    for cmap in "unknown", [], ["no colour"], 3:
        with pytest.raises(kl.InputError, match="cmap must be"):
            breaks.plot_choropleth(grid, cmap=cmap)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 0, 0, 4.123, 4.567, 8.912, 9.55414], ["0", "> 0 – 5", "> 5"]),
        ([1.2345, 1.3, 14.123, 14.567, 28.912, 29.55414], ["≤ 10", "> 10 – 20", "> 20"]),
    ],
)
def test_legend_with_round_edges_has_only_round_numbers(values, expected):
    assert kl.fisher(values, 3, round_edges=True).legend() == expected
