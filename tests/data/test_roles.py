"""Column roles and types, as inferred through the library, Dask, the estimators and the command line."""

import datetime as dt
import uuid
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import klados as kl
from klados.estimators import Agglomerative, KModes, KPrototypes

ROWS = range(12)
VARIABLES = {"x": [n * n / 2 for n in ROWS], "q": ["ab"[n % 2] for n in ROWS]}
CHECKBOX_TABLE = {
    "Bus": ["Bus", None, "Bus", None, None, "Bus"],
    "Tram": [None, "Tram", None, "Tram", "Tram", None],
    "sex": list("FFMMFM"),
}
MULTI_SELECT_TABLE = {"q": ["Bus;Tram", "Bus", None, "Car; Tram"], "sex": list("FFMM")}


@pytest.mark.parametrize(
    ("name", "cells", "is_first", "reason"),
    [
        ("id", [None, *range(2, 13)], True, "identifier"),
        ("n", [*range(1, 6), *range(7, 14)], True, "identifier"),
        ("respondent", list(range(1001, 1013)), False, "identifier"),
        ("userid", [n * n + 40 for n in ROWS], False, "identifier"),
        ("iso", [None, *(f"A{chr(65 + n)}" for n in range(11))], False, "identifier"),
        ("fips", [1001 + 2 * n for n in ROWS], False, "identifier"),
        ("sent", [dt.datetime(2024, 5, 1, 9, n) for n in ROWS], False, "time stamp"),
        ("sent", [f"5/6/2024 9:{n:02} PST" for n in ROWS], True, "time stamp"),
        ("contact", [f"p{n % 3}@example.org" for n in ROWS], True, "address"),
        ("shape", [f"POINT ({n % 3} 1)" for n in ROWS], False, "geometry"),
        ("geometry", [bytes([n + 40, 1]) for n in ROWS], False, "geometry"),
        ("why", [f"it is line {n} again" if n % 2 else "no" for n in ROWS], False, "free text"),
        ("later", [None] * 12, False, "empty"),
        ("year", list(range(2001, 2013)), True, None),
        ("age", list(range(18, 30)), True, None),
        ("EmployeeNumber", [n * n for n in ROWS], False, "identifier"),
        ("depth_cm", list(ROWS), True, None),
        ("lines of code", [n * n for n in ROWS], False, None),
        ("acid", [n * n for n in ROWS], False, None),
        ("party_id", [n % 7 for n in ROWS], False, None),
        ("day", [dt.date(2024, 5, 1 + n) for n in ROWS], False, None),
    ],
)
def test_metadata_columns_are_excluded_by_every_interface(name, cells, is_first, reason, cli):
    table = pl.DataFrame({name: cells} | VARIABLES if is_first else VARIABLES | {name: cells})
    table.write_parquet("in.parquet")
    expected = {name: reason} if reason else {}
    assert cli("tree", "in.parquet", "--json", "--save", "model.json").json["left_out"] == expected
    assert "example.org" not in Path("model.json").read_text()
    frame = table.to_pandas()
    for result in (
        kl.kprototypes(table, 2),
        kl.kprototypes(dd.from_pandas(frame, 3), 2),
        KPrototypes(2).fit(frame).model_,
    ):
        assert result.schema.roles.exclusion_reasons == expected
        assert not reason or f"{reason.capitalize()}, not clustered on: {name}" in str(result)
    if not isinstance(cells[0], bytes):  # binary geometries are never clustered on
        assert name in kl.kmodes(table, 2, columns=[name, "q"]).schema.names


def test_column_with_mistyped_number_is_not_identifier(cli):
    incomes = [f"{n}0.5" for n in range(1, 12)] + ["5o.1"]
    pl.DataFrame({"income": incomes} | VARIABLES).write_csv("in.csv")
    assert "'5o.1' among numbers" in cli("tree", "in.csv").err
    with pytest.raises(kl.InputError, match=r"Row 11 of column 'income' holds '5o\.1'"):
        kl.agglomerate({"income": incomes} | VARIABLES)


@pytest.mark.parametrize(
    ("cells", "code"),
    [([1, 2, 99, 5, 3, 4], 99), ([170.5, 181, -9999, 165, 158, 190], -9999), ([34, 27, 999, 61, 45, 18], 999)],
)
def test_undeclared_missing_codes_are_rejected(cells, code, cli):
    table = pl.DataFrame({"v": cells, "w": [0, 1] * 3}, strict=False)
    for method in (
        kl.agglomerate,
        kl.kmodes,
        kl.kprototypes,
        lambda data, **options: kl.fisher(data, column="v", **options),
    ):
        with pytest.raises(kl.InputError, match=f"Row 2 of column 'v' holds {code}, far"):
            method(table)
        method(table, types={"v": "numeric"})
    table.write_csv("in.csv")
    assert f"--na 'v={code}'" in cli("breaks", "in.csv", "-c", "v").err
    assert cli("breaks", "in.csv", "-c", "v", "--na", f"v={code},98", "--json").json["labels"][2] == -1
    assert cli("breaks", "in.csv", "-c", "v", "--types", "v=numeric", "--json").json["labels"][2] >= 0
    assert cli("breaks", "in.csv", "-c", "w").code == 0


def test_raster_fill_value_is_missing():
    class Raster:
        attrs = {"_FillValue": np.int16(-9999)}  # noqa: RUF012

        def __array__(self, dtype=None, copy=None):
            return np.array([[1, 2, -9999], [50, 51, 52]], np.int16)

    assert kl.fisher(Raster(), 2).labels.tolist() == [[0, 0, -1], [1, 1, 1]]
    with pytest.raises(kl.InputError, match=r"Cell \(0, 2\) holds -9999"):
        kl.fisher(np.asarray(Raster()), 2)
    assert kl.fisher(np.asarray(Raster()), 2, types="numeric").sizes.tolist() == [1, 5]


def test_blank_checkbox_is_unchecked(tmp_path):
    boolean_table = {name: [cell is not None for cell in cells] for name, cells in CHECKBOX_TABLE.items()} | {
        "sex": CHECKBOX_TABLE["sex"]
    }
    assert_array_equal(kl.dissimilarity(CHECKBOX_TABLE).condensed, kl.dissimilarity(boolean_table).condensed)
    assert_array_equal(
        *(kl.dissimilarity(table, "jaccard", ignore="sex").condensed for table in (CHECKBOX_TABLE, boolean_table))
    )
    model = kl.kmodes(CHECKBOX_TABLE, 2)
    assert kl.adjusted_rand(model, boolean_table["Bus"]) == 1
    assert kl.kmodes(CHECKBOX_TABLE, init=model.centers).cost == model.cost
    model.save(tmp_path / "model.json")
    no_bus = {"Bus": [None], "Tram": ["Tram"], "sex": ["M"]}
    assert kl.load(tmp_path / "model.json").predict(no_bus).tolist() == [model.labels[1]]
    assert "Bus is more often ticked" in str(
        kl.describe({name: cells * 4 for name, cells in CHECKBOX_TABLE.items()}, [*model.labels] * 4)
    )


def test_checkbox_mark_is_case_insensitive():
    assert kl.kmodes({"Bus": ["x", None, "X"], "q": list("aab")}, 1).schema.get_input_kinds()["Bus"] == "tick box"


def test_constant_column_with_one_missing_value_is_not_checkbox():
    assert kl.kmodes({"land": ["FR", "FR", None], "q": list("aab")}, 1).schema.get_input_kinds()["land"] == "nominal"


def test_multi_select_column_has_weight_of_one_column(cli):
    types = {"q": "multiple"}
    assert_allclose(
        kl.dissimilarity(MULTI_SELECT_TABLE, "matching", types=types).square()[0],
        np.array([0, 1 / 3, 2 / 3 + 1, 2 / 3 + 1]) / 2,
    )
    assert_allclose(
        kl.dissimilarity(MULTI_SELECT_TABLE, "matching", types=types, column_weights={"q": 3}).square()[0, 1], 1 / 4
    )
    model = kl.kmodes(MULTI_SELECT_TABLE, 1, types=types)
    assert model.column_costs == pytest.approx({"q: Bus": 2 / 3, "q: Car": 1 / 3, "q: Tram": 2 / 3, "sex": 2})
    assert kl.kmodes(dd.from_pandas(pd.DataFrame(MULTI_SELECT_TABLE), 2), 1, types=types).cost == pytest.approx(
        model.cost
    )
    Path("in.csv").write_text("q;sex\n1,2;F\n1;F\n;M\n2,3;M\n")
    result = cli("modes", "in.csv", "-k", 2, "--types", "q=multiple", "--json", "--save", "model.json").json
    assert (result["columns"]["q"], list(result["centers"][0])) == ("multiple", ["q: 1", "q: 2", "q: 3", "sex"])
    assert cli("predict", "model.json", "in.csv", "--json").json["labels"] == result["labels"]


@pytest.mark.parametrize("partition_count", [None, 3])
def test_multi_select_options_exclude_write_ins(partition_count, tmp_path):
    cells = ["Bus;my boat", *["Bus;Tram", "Car"] * 6000, "Taxi", "Taxi", "Car;my horse"]
    table = pd.DataFrame({"q": cells})
    data = table if partition_count is None else dd.from_pandas(table, partition_count)
    model = kl.kmodes(data, 2, types={"q": "multiple"}, init="first")
    assert list(model.centers.columns) == ["q: Bus", "q: Car", "q: Taxi", "q: Tram"]
    model.save(tmp_path / "model.json")
    assert "my " not in (tmp_path / "model.json").read_text()


@pytest.mark.parametrize("variant", ["TRÈS BIEN", "très\u00a0bien"])
def test_summary_reports_near_duplicate_levels(variant):
    assert "spelt alike" in str(kl.kmodes({"q": ["très bien", variant, "mal"]}, 1))
    assert "spelt alike" not in str(kl.kmodes({"q": ["très bien", "bien", "mal"]}, 1))


def test_empty_text_is_missing():
    for create_table in dict, pd.DataFrame, pl.DataFrame, pa.table:
        assert kl.kmodes(create_table({"q": ["a", "", "b", " "] * 600}), 2).labels[:4].tolist() == [0, -1, 1, -1]


def test_uint64_and_uuid_are_accepted_and_nested_types_rejected():
    large = pd.Series([2**63 + 2**20, 1, 2**63], dtype="UInt64")
    assert kl.fisher(large, 2).labels.tolist() == [1, 0, 1]
    keys = pa.array([uuid.UUID(int=n).bytes for n in ROWS], pa.uuid())
    assert kl.kprototypes(pa.table({"key": keys} | VARIABLES), 2).names[1] == str(uuid.UUID(int=1))
    for nested in pa.array([[n] for n in ROWS]), pa.array([{"a": n} for n in ROWS]):
        table = pa.table({"nested": nested} | VARIABLES)
        for data in table, table.to_pandas(types_mapper=pd.ArrowDtype), pl.DataFrame(table):
            with pytest.raises(kl.InputError, match="column 'nested'"):
                kl.agglomerate(data)
            assert len(kl.agglomerate(data, columns=["x", "q"])) == 12
    assert set(kl.agglomerate({"a": [1, 2, 5], "b": [3, 1, 1]}, types="ordinal").fitted_metric.schema.kinds) == {
        "ordinal"
    }


def test_kmodes_bins_numeric_columns_in_every_interface(rng, tmp_path):
    values = rng.normal(size=(90, 3)) + 6 * (np.arange(90) % 3)[:, None]
    result = kl.kmodes(values, 3)
    assert kl.adjusted_rand(result, np.arange(90) % 3) == 1
    assert_array_equal(KModes(3).fit_predict(values), result.labels)
    assert_array_equal(kl.kmodes(dd.from_pandas(pd.DataFrame(values), 3), 3).labels.compute(), result.labels)
    result.save(tmp_path / "model.json")
    assert_array_equal(kl.load(tmp_path / "model.json").predict(values), result.labels)
    assert kl.kmodes(values, 1, n_bins=None).cost == 89 * 3


def test_pipeline_labels_match_for_array_and_frame_output(rng):
    values = rng.lognormal(size=(60, 3)) ** [1, 2, 3]
    pipelines = (
        make_pipeline(MinMaxScaler(), Agglomerative(4)).set_output(transform=kind) for kind in ("default", "pandas")
    )
    assert_array_equal(*(pipeline.fit_predict(values) for pipeline in pipelines))


@pytest.mark.large
def test_sorted_parquet_dataset_matches_single_file(rng, cli):
    row_count = 36_000
    frame = pd.DataFrame(
        {
            "n": np.arange(row_count),
            "built": 1990 + np.arange(row_count) // 1200,
            "size": pd.Categorical.from_codes(rng.integers(0, 3, row_count), ["small", "mid", "large"], True),
            "ward": pd.Categorical(rng.integers(0, 40, row_count)),
            "Bus": np.where(np.arange(row_count) > 30_000, "Bus", None),
            "trust": np.where(np.arange(row_count) == 33_000, 99, rng.integers(1, 6, row_count)),
        }
    )
    frame.to_parquet("one.parquet")
    dd.from_pandas(frame, 3).to_parquet("dataset", write_index=False)
    results = [cli("modes", name, "-k", 1, "--na", "trust=99", "--json").json for name in ("one.parquet", "dataset")]
    expected_kinds = {"built": "numeric", "size": "nominal", "ward": "nominal", "Bus": "tick box", "trust": "numeric"}
    assert [(result["columns"], result["left_out"]) for result in results] == [
        (expected_kinds, {"n": "identifier"})
    ] * 2
    assert results[0]["cost"] == pytest.approx(results[1]["cost"])
    assert "A row of column 'trust' holds 99" in cli("modes", "dataset", "-k", 1).err


def test_report_describes_only_requested_columns(cli):
    pl.DataFrame(VARIABLES | {"diagnosis": ["gout"] * 6 + ["mumps"] * 6}).write_csv("in.csv")

    def render_report(*options):
        assert cli("tree", "in.csv", "--columns", "x", "--report", "out.html", *options).code == 0
        return Path("out.html").read_text()

    assert "diagnosis" not in render_report()
    assert "diagnosis" in render_report("--illustrative", "diagnosis")
    assert "diagnosis" in render_report("--illustrative", "all")


def test_drop_missing_excludes_incomplete_rows(cli):
    Path("in.csv").write_text("x,y,z\n1,2,a\n,,a\n1,3,a\n9,,a\n8,9,a\n")
    result = cli("tree", "in.csv", "--drop-missing", "-k", 2, "--json", "-o", "out.csv").json
    assert [label < 0 for label in result["labels"]] == [False, True, False, True, False]
    assert kl.read("out.csv")["cluster"].to_list() == result["labels"]


@pytest.mark.parametrize(
    ("name", "unique_count", "is_excluded"),
    [("town", 70, True), ("town", 30, False), ("first_name", 30, True), ("species_name", 0, False)],
)
def test_column_with_many_unique_texts_is_an_identifier(name, unique_count, is_excluded, rng):
    texts = [f"u{index}" if index < unique_count else f"r{index % 10}" for index in range(100)]
    result = kl.kprototypes({"x": rng.normal(size=100), name: texts}, 2)
    assert (name not in result.centers) == is_excluded


def test_infinity_in_first_integer_column_raises_input_error():
    with pytest.raises(kl.InputError, match="beyond"):
        kl.agglomerate({"student": [np.inf, *range(2, 30)], "x": np.arange(29.0) % 7})
