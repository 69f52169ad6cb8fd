"""Outputs are one transaction, never overwrite an input, and either preserve every cell or fail."""

import datetime as dt
import errno
import sqlite3
import struct
import tempfile
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyogrio
import pyreadstat
import pytest
from file_builders import VALUES, create_layer, write_workbook

import klados as kl
from klados.io.writing import layers
from klados.runtime.files import FileTransaction

BREAKS_OPTIONS = "-c", "x", "-k", 2


def read_directory(path="."):
    return {file.name: file.is_file() and file.read_bytes() for file in Path(path).iterdir()}


def raise_disk_full(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("failing_index", [*range(6), None])
def test_transaction_rolls_back_when_any_rename_fails(failing_index, tmp_path, monkeypatch):
    for name in "a", "a.side", "stale":
        (tmp_path / name).write_text("old")
    before, replace, calls = read_directory(tmp_path), Path.replace, iter(range(100))
    monkeypatch.setattr(
        Path, "replace", lambda *paths: (raise_disk_full if next(calls) == failing_index else replace)(*paths)
    )
    with pytest.raises(OSError, match="No space"), FileTransaction() as transaction:
        with transaction.stage(tmp_path / "a") as path:
            path.write_text("new")
            path.with_name("a.side").write_text("new")
        with transaction.stage(tmp_path / "b") as path:
            path.write_text("new")
        transaction.remove([tmp_path / "stale"])
        transaction.update_in_place(raise_disk_full)
    assert read_directory(tmp_path) == before


def test_open_geopackage_keeps_edits_in_its_write_ahead_log(cli):
    create_layer().to_file("in.gpkg", layer="result")
    create_layer().to_file("project.gpkg", layer="roads")
    with closing(sqlite3.connect("project.gpkg")) as editor:
        editor.executescript("PRAGMA journal_mode=WAL; CREATE TABLE edits (a); INSERT INTO edits VALUES (7);")
        assert Path("project.gpkg-wal").stat().st_size > 0
        assert cli("breaks", "in.gpkg", *BREAKS_OPTIONS, "-o", "project.gpkg").err == ""
        assert editor.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert editor.execute("SELECT a FROM edits").fetchall() == [(7,)]
    assert gpd.read_file("project.gpkg", layer="result")["cluster"].tolist() == [1, 0, 1, 0]
    assert len(gpd.read_file("project.gpkg", layer="roads")) == 4


def test_locked_geopackage_fails_the_whole_command(cli, monkeypatch):
    monkeypatch.setattr(layers, "_LOCK_TIMEOUT_SECONDS", 0.01)
    create_layer().to_file("in.gpkg")
    create_layer().to_file("project.gpkg")
    before = read_directory()
    with closing(sqlite3.connect("project.gpkg")) as editor:
        editor.execute("BEGIN IMMEDIATE")
        assert "locked" in cli("breaks", "in.gpkg", *BREAKS_OPTIONS, "-o", "project.gpkg", "--save", "model.json").err
    assert read_directory() == before


def test_existing_non_geopackage_file_is_preserved(cli):
    create_layer().to_file("in.gpkg")
    Path("notes.gpkg").write_text("not a database" * 20)
    assert "notes.gpkg" in cli("breaks", "in.gpkg", *BREAKS_OPTIONS, "-o", "notes.gpkg").err
    assert Path("notes.gpkg").read_text() == "not a database" * 20


@pytest.mark.parametrize("target", ["out.shp", "out.gpkg"])
def test_failed_report_leaves_existing_layer_unchanged(target, cli, monkeypatch):
    create_layer().to_file("in.gpkg")
    create_layer("EPSG:3857", old=list("abcd")).to_file(target)
    before = read_directory()
    monkeypatch.setattr("klados.cli.command_result.render_page", raise_disk_full)
    assert "r.html: No space" in cli("breaks", "in.gpkg", *BREAKS_OPTIONS, "-o", target, "--report", "r.html").err
    assert read_directory() == before


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("target", ["out.shp", "out.SHP"])
def test_shapefile_replaces_stale_sidecars(target, cli):
    create_layer(None).to_file("in.shp")
    create_layer("EPSG:3857").to_file("out.shp", SPATIAL_INDEX="YES")
    assert cli("breaks", "in.shp", *BREAKS_OPTIONS, "-o", target).err == ""
    assert {path.name for path in Path().glob("out.*")} == {target, "out.shx", "out.dbf", "out.cpg"}
    assert gpd.read_file(target)["cluster"].tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("outputs", [("-o", "a.SHP"), ("--save", "a.dbf"), ("--save", "a.PRJ"), ("-o", "link.shp")])
def test_no_output_overwrites_part_of_an_input_shapefile(outputs, cli):
    create_layer().to_file("a.shp")
    Path("link.dbf").hardlink_to("a.dbf")
    before = read_directory()
    assert "overwrite the input" in cli("tree", "a.shp", *outputs).err
    assert read_directory() == before


def test_two_outputs_cannot_share_a_sidecar(cli):
    create_layer().to_file("a.shp")
    assert "two outputs" in cli("tree", "a.shp", "-o", "b.shp", "--save", "b.prj").err


@pytest.mark.parametrize("index", [pd.RangeIndex(101, 105), pd.RangeIndex(4), pd.RangeIndex(0, 8, 2, name="plot")])
def test_range_index_is_sorted_with_its_rows(index, cli):
    frame = pd.DataFrame({"x": VALUES}, index)
    frame.to_parquet("in.parquet")
    assert cli("breaks", "in.parquet", *BREAKS_OPTIONS, "--sort", "-o", "out.parquet").err == ""
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[["x"]], frame.sort_values("x"))


def test_unnamed_index_is_written_to_csv_and_dask_outputs(cli):
    pd.DataFrame({"x": VALUES}, pd.RangeIndex(101, 105)).to_parquet("in.parquet")
    assert cli("breaks", "in.parquet", *BREAKS_OPTIONS, "--sort", "-o", "out.csv").err == ""
    assert pd.read_csv("out.csv")["__index_level_0__"].tolist() == [102, 104, 103, 101]
    for name, index in ("listed", [7, 3, 5, 1]), ("range", pd.RangeIndex(101, 105)):
        Path(name).mkdir()
        pd.DataFrame({"x": VALUES}, index).to_parquet(f"{name}/part.parquet")
        assert cli("breaks", name, *BREAKS_OPTIONS, "-o", f"{name}_out").err == ""
        assert pd.read_parquet(f"{name}_out").index.tolist() == list(index)


@pytest.mark.parametrize("fids", [[1, 2, 3, 4], [10, 20, 30, 40]])
def test_feature_ids_stay_with_their_rows(fids, cli):
    create_layer(fid=fids).to_file("in.gpkg")
    assert cli("breaks", "in.gpkg", *BREAKS_OPTIONS, "-o", "same.gpkg").err == ""
    assert gpd.read_file("same.gpkg", fid_as_index=True).index.tolist() == fids
    assert cli("breaks", "in.gpkg", *BREAKS_OPTIONS, "--sort", "-o", "sorted.gpkg").err == ""
    written = gpd.read_file("sorted.gpkg")
    assert list(zip(written["x"], written["fid"])) == sorted(zip(VALUES, fids))


def test_geopackage_times_keep_their_offsets(cli):
    times = ["2020-01-01T10:00:00", "2020-01-01T10:00:00.250+02:00", "2020-01-01T10:00:00Z", None]
    field = pa.field("seen", pa.string(), metadata={"GDAL:OGR:type": "DateTime"})
    table = pa.table(create_layer().to_arrow()).append_column(field, [times])
    pyogrio.write_arrow(table, "in.gpkg", geometry_type="Polygon", crs="EPSG:4326")
    assert kl.read("in.gpkg")["seen"][1] == dt.datetime(2020, 1, 1, 8, 0, 0, 250_000)
    for target in "out.gpkg", "out.shp", "out.csv", "out.parquet":
        assert cli("breaks", "in.gpkg", *BREAKS_OPTIONS, "-o", target).err == ""
    assert pyogrio.read_arrow("out.gpkg", datetime_as_string=True)[1]["seen"].to_pylist() == times
    assert pyogrio.read_info("out.gpkg")["ogr_types"][1] == "OFTDateTime"
    assert (
        pl.read_csv("out.csv")["seen"].to_list()
        == pd.read_parquet("out.parquet")["seen"].astype(object).replace(np.nan, None).tolist()
        == times
    )


@pytest.mark.parametrize("zone", [None, dt.timezone(dt.timedelta(hours=2))])
def test_times_round_trip_between_geoparquet_and_geopackage(zone, cli):
    layer = create_layer(seen=pd.date_range("2020-01-01 10:00", periods=4, tz=zone))
    layer.to_parquet("in.parquet")
    assert cli("breaks", "in.parquet", *BREAKS_OPTIONS, "-o", "out.gpkg").err == ""
    assert cli("breaks", "out.gpkg", *BREAKS_OPTIONS, "-o", "out.parquet").err == ""
    assert list(map(str, gpd.read_parquet("out.parquet")["seen"])) == list(map(str, layer["seen"]))


@pytest.mark.parametrize("cells", [["a", "é" * 150, "b", "c"], [1.0, 1e-20, 2, 3], [1.0, 1.2345678e30, 2, 3]])
def test_shapefile_output_rejects_unrepresentable_value(cells, cli):
    create_layer(field=cells).to_file("in.gpkg")
    assert "row 1 of column 'field'" in cli("breaks", "in.gpkg", *BREAKS_OPTIONS, "-o", "out.shp").err
    assert list(read_directory()) == ["in.gpkg"]
    assert cli("breaks", "in.gpkg", *BREAKS_OPTIONS, "-o", "out.gpkg").err == ""
    assert gpd.read_file("out.gpkg")["field"].tolist() == cells


def test_input_fields_with_reserved_names_are_preserved(cli):
    layer = create_layer(CLUSTER=list("abab"), fid=list("wxyz")).rename_geometry("outline")
    layer.assign(geometry=list("ppqq")).to_file("in.shp")
    for target in "out.gpkg", "out.shp":
        assert cli("tree", "in.shp", "--connectivity", "geometry", "-k", 2, "-o", target).err == ""
        fields = pyogrio.read_dataframe(target, read_geometry=False).to_dict("list")
        assert list(fields) == ["x", "CLUSTER", "fid", "geometry", "cluster_2"]
        assert [fields["CLUSTER"], fields["fid"], fields["geometry"]] == [list("abab"), list("wxyz"), list("ppqq")]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_curved_geometries_are_read_and_written_unchanged(cli):
    def create_circle(x):
        return struct.pack("<BII", 1, 10, 1) + struct.pack(
            "<BII10d", 1, 8, 5, x, 0, x + 1, 1, x + 2, 0, x + 1, -1, x, 0
        )

    circles = [create_circle(x) for x in (0, 1.5, 3, 4.5)]
    table = pa.table({"x": VALUES, "geom": circles})
    pyogrio.write_arrow(table, "in.gpkg", geometry_name="geom", geometry_type="Unknown", crs="EPSG:3857")
    assert cli("tree", "in.gpkg", "--connectivity", "geometry", "-o", "out.gpkg", "--choropleth", "m.png").err == ""
    assert pyogrio.read_arrow("out.gpkg")[1]["geom"].to_pylist() == circles
    assert "curved" in cli("tree", "in.gpkg", "-o", "out.shp").err


@pytest.mark.parametrize("options", [{"geometry_encoding": "geoarrow"}, {"write_covering_bbox": True}])
@pytest.mark.parametrize("name", ["geometry", "outline"])
def test_geoparquet_variants_preserve_geometries(options, name, cli):
    layer = create_layer()
    (layer if name == "geometry" else layer.rename_geometry(name)).to_parquet("in.parquet", **options)
    assert kl.agglomerate(kl.read("in.parquet"), connectivity="geometry").edges.tolist() == [[0, 1], [1, 2], [2, 3]]
    for target, read in ("out.gpkg", gpd.read_file), ("out.parquet", gpd.read_parquet):
        assert cli("tree", "in.parquet", "--columns", "x", "--connectivity", "geometry", "-o", target).err == ""
        assert read(target).geometry.geom_equals(layer.geometry).all()


def test_workbook_error_cells_and_uncomputed_formulas_are_written_back(cli):
    rows = [
        ("x", "ratio", "twice"),
        *((x, "#DIV/0!" if x < 2 else x, f"=2*A{line}") for line, x in enumerate(VALUES, 2)),
    ]
    Path("in.xlsx").write_bytes(write_workbook(("Data", rows)))
    assert cli("breaks", "in.xlsx", *BREAKS_OPTIONS, "-o", "out.xlsx").err == ""
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [row[:-1] for row in sheet.values] == rows
    assert (sheet["B3"].data_type, sheet["C3"].data_type) == ("e", "f")
    for options in ("-o", "lost.csv"), ("-o", "-", "--save", "lost.json"), ("--sort", "-o", "lost.xlsx"):
        assert "without its value" in cli("breaks", "in.xlsx", *BREAKS_OPTIONS, *options).err
    assert sorted(read_directory()) == ["in.xlsx", "out.xlsx"]
    assert "without their values" in cli("tree", "in.xlsx").err


def test_submillisecond_times_are_written_to_xlsx_as_text(cli):
    nanoseconds = pl.Series([1, 2, 3, 4]).cast(pl.Datetime("ns"))
    pl.DataFrame({"x": VALUES, "ns": nanoseconds, "us": pl.Series([1, 2, 3, 4]).cast(pl.Datetime("us"))}).write_parquet(
        "in.parquet"
    )
    assert cli("breaks", "in.parquet", *BREAKS_OPTIONS, "-o", "out.xlsx").err == ""
    first_row = list(openpyxl.load_workbook("out.xlsx").active.values)[1]
    assert first_row[1:3] == ("1970-01-01 00:00:00.000000001", "1970-01-01 00:00:00.000001")


def test_codes_that_share_a_label_stay_distinct(cli):
    frame = pl.DataFrame({"x": VALUES, "q": [1.0, 2, 3, 9]})
    labels = {"q": {1: "Other", 2: "Bus", 3: "Other", 9: "Other"}}
    pyreadstat.write_sav(frame, "in.sav", variable_value_labels=labels, missing_ranges={"q": [9]})
    assert cli("breaks", "in.sav", *BREAKS_OPTIONS, "-o", "out.csv").err == ""
    assert pl.read_csv("out.csv")["q"].to_list() == ["Other (1)", "Bus", "Other (3)", "Other (9)"]


def test_failed_workbook_leaves_no_temporary_file(cli, monkeypatch, tmp_path):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr("xlsxwriter.workbook.ZipFile", raise_disk_full)
    pl.DataFrame({"x": VALUES}).write_csv("in.csv")
    assert "No space" in cli("breaks", "in.csv", "-o", "out.xlsx").err
    assert (sorted(read_directory()), read_directory("temporary")) == (["in.csv", "temporary"], {})
