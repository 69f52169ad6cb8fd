"""Years, locations and fieldwork columns are not clustered by default."""

import geopandas
import numpy as np
import pandas as pd
import pyreadstat
import pytest

import klados as kl

ROW_COUNT = 120


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.normal(size=(ROW_COUNT, 5)), columns=list("abcde"))


def get_clustered_names(data, **options):
    return list(kl.dissimilarity(data, **options).fitted_metric.schema.names)


def test_panel_is_clustered_without_its_year_and_country(table):
    table["country"] = np.repeat([f"land {index}" for index in range(60)], 2)
    table["Year"] = table["year_built"] = np.tile([2000, 2010], 60)
    assert get_clustered_names(table) == [*"abcde", "year_built"]
    assert get_clustered_names(table, columns=["a", "Year"]) == ["a", "Year"]
    assert get_clustered_names(table[["Year"]]) == ["Year"]
    assert "Year" in kl.describe(table, np.arange(ROW_COUNT) % 2).schema.names


def test_coordinates_are_left_out_beside_many_attributes(table, rng):
    table["Latitude"], table["Longitude"] = rng.uniform(0, 60, (2, ROW_COUNT))
    assert get_clustered_names(table) == [*"abcde"]
    assert get_clustered_names(table[["a", "Latitude", "Longitude"]]) == ["a", "Latitude", "Longitude"]


def test_layer_is_clustered_without_columns_derived_from_geometry(table):
    table = table.set_axis(["X", "Y", "Shape_Area", "PERIMETER", "price"], axis=1)
    layer = geopandas.GeoDataFrame(table, geometry=geopandas.points_from_xy(table["X"], table["Y"]))
    assert get_clustered_names(layer) == ["price"]
    assert get_clustered_names(table) == list(table)


def test_variable_labels_identify_fieldwork_columns(table, rng, tmp_path):
    table["rid"], table["day"], table["weight"] = rng.integers(1, 90, (3, ROW_COUNT))
    table["party"] = rng.integers(1, 4, ROW_COUNT)
    labels = {"rid": "Respondent identification", "day": "Date of interview", "weight": "Final weight"}
    pyreadstat.write_sav(table, tmp_path / "poll.sav", column_labels=labels | {"party": "Party identification"})
    assert get_clustered_names(kl.read(tmp_path / "poll.sav")) == [*"abcde", "party"]


def test_keys_and_write_in_answers_are_left_out(table, rng):
    table["Row Id."] = rng.choice(5000, ROW_COUNT, replace=False)
    table["brew_other"] = [f"method{index % 30}" for index in range(ROW_COUNT)]
    assert get_clustered_names(table) == [*"abcde"]


def test_table_of_identifiers_is_rejected():
    names = {"code": [f"c{index}" for index in range(30)], "capital": [f"town{index}" for index in range(30)]}
    with pytest.raises(kl.InputError, match="only identify the rows: code, capital"):
        kl.agglomerate(names)
