"""Layouts and markers that publishers of statistics use."""

import datetime as dt
import io

import pandas as pd
import polars as pl
import pyreadstat
import pytest

import klados as kl

COUNTRIES = ["Brazil", "China", "France", "South Africa", "American Samoa", "Central African Republic", "Réunion"]


def read_text(text, **options):
    return kl.read(io.StringIO(text), **options)


def test_stata_file_is_read_whatever_its_unused_header_byte(tmp_path):
    path = tmp_path / "old.dta"
    pd.DataFrame({"x": [1.5, 2.5]}).to_stata(path, version=114, write_index=False)
    data = path.read_bytes()
    path.write_bytes(data[:3] + b"w" + data[4:])
    assert kl.read(path)["x"].to_list() == [1.5, 2.5]


def test_spss_text_na_is_missing_except_among_country_codes(tmp_path):
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(pd.DataFrame({"hand": ["Left", "NA", "Right"], "iso": ["FR", "NA", "DE"]}), path)
    assert kl.read(path).rows() == [("Left", "FR"), (None, "NA"), ("Right", "DE")]
    assert kl.read(path, na=[""])["hand"][1] == "NA"


def test_unknown_is_missing_only_among_values():
    table = read_text("age,seen,type\n31,2020-01-05,a\nUnknown,not known,Unknown\n45,2020-02-05,b\n")
    assert table.row(1) == (None, None, "Unknown")


@pytest.mark.parametrize("answer", ["More than 4", "5 or more", "5+"])
def test_few_numbers_with_open_range_are_categories(answer):
    cells = [*"1234" * 10, answer]
    assert read_text("cups,x\n" + "".join(f"{cell},a\n" for cell in cells))["cups"].to_list() == cells


def test_country_groups_are_left_out():
    names = [*COUNTRIES, "World", "High income", "Sub-Saharan Africa", "Euro area"]
    text = "country,rate\n" + "".join(f"{name},{1.5 + index / 7:.3f}\n" for index, name in enumerate(names))
    with pytest.warns(kl.ReadWarning, match="Left out 4 totals"):
        assert read_text(text)["country"].to_list() == COUNTRIES
    assert read_text(text, footer=0).height == len(names)


@pytest.mark.parametrize("country", ["Republic of South Africa", "S. Africa", "The United States of America"])
def test_country_named_after_continent_is_kept(country):
    names = [*COUNTRIES, country, "World"]
    text = "country,rate\n" + "".join(f"{name},{1.5 + index / 7:.3f}\n" for index, name in enumerate(names))
    with pytest.warns(kl.ReadWarning, match="Left out 1 total"):
        assert read_text(text)["country"].to_list() == names[:-1]


def test_regions_without_countries_are_kept():
    assert read_text("section,share\nWorld,0.31\nEurope,0.17\nAsia,0.41\nSport,0.23\n").height == 4


def test_ranked_table_has_names_from_third_header_row_and_no_notes():
    rows = [f"{rank},Land {rank},{90 - rank}.5,{'a' * (rank % 5 == 0)},{rank % 7}.25,0.{rank}" for rank in range(1, 25)]
    header = [",,Health,,Education,", ",,Life expectancy,,Schooling,Index", "Rank,Country,(years),,(years),Value"]
    notes = [",,,,,", ",Notes,,,,", ",a. Data refer to 2022 or the most recent year that is available.,,,,"]
    table = read_text("\n".join([*header, *rows, ",Other land,70.5,,3.25,0.5", *notes]))
    assert (table.columns[:2], table.height) == (["Rank", "Country"], 25)
    assert "Flag, not clustered on: column_4" in str(kl.agglomerate(table).cut(k=2))


def test_date_columns_each_have_their_own_format():
    table = read_text("a,b,c,d\n2020-01-05,13/01/2020,01/13/2020,5.1.2020\n,05/01/2020,01/05/2020,NA\n")
    assert table.dtypes == [pl.Date] * 4
    early, late = dt.date(2020, 1, 5), dt.date(2020, 1, 13)
    assert table.rows() == [(early, late, late, early), (None, early, early, None)]
    with pytest.raises(kl.InputError, match="day or month first"):
        read_text("x,a,b\n1,13/01/2020,01/02/2020\n1,05/01/2020,03/04/2020\n")
