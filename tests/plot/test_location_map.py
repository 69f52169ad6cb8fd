"""Plots of rows that were clustered by their coordinates."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import klados as kl


def list_points(ax):
    return np.unique(np.vstack([collection.get_offsets() for collection in ax.collections]), axis=0)


@pytest.mark.parametrize("center", [20, 180])
def test_degrees_are_drawn_with_north_up_and_across_the_antimeridian(rng, center):
    points = rng.uniform(-3, 3, (40, 2)) + np.array([center, 60])
    table = pl.DataFrame({"latitude": points[:, 1], "longitude": (points[:, 0] + 180) % 360 - 180})
    ax = kl.agglomerate(table).cut(k=2).named(["East", "West"]).plot_map(table, hulls=True)
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.patches)) == ("longitude", "latitude", 2)
    assert_allclose(list_points(ax), np.unique(points, axis=0))
    assert ax.get_aspect() == pytest.approx(2, abs=0.05)
    assert {"East", "West"} <= {text.get_text() for text in ax.texts}


def test_projected_coordinates_are_not_rotated(rng, tmp_path):
    points = rng.normal(size=(40, 2)) @ [[3, 2], [0, 1]]
    table = pl.DataFrame(points, ["easting", "northing"])
    cut = kl.agglomerate(table, metric="euclidean").cut(k=2)
    assert_allclose(list_points(cut.plot_map(table)), np.unique(points, axis=0))
    cut.report(tmp_path / "report.html", table, resamples=0)
    assert "The rows by easting and northing." in (tmp_path / "report.html").read_text("utf-8")


def test_condensed_tree_labels_clusters_whose_colors_repeat(rng):
    points = 100.0 * np.arange(14).repeat(8)[:, None] + rng.random((112, 2))
    ax = kl.agglomerate(points, "density", min_samples=3).cut_density(min_size=6).plot()
    assert {text.get_text() for text in ax.texts} >= set(map(str, range(14)))
