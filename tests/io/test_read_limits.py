"""Every reader rejects, before allocating, a small file that would expand beyond the memory limit."""

import gzip
import sqlite3
import sys
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from file_builders import create_layer, write_workbook

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

SCRIPT = """
import resource, psutil, polars, pyarrow.parquet, pyogrio, pyreadstat, python_calamine
import klados as kl
from klados.io import reading
limit = psutil.Process().memory_info().vms + (200 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
try:
    kl.read({path!r})
except kl.TooLargeError as error:
    print(error)
"""
TEXT = b"x,y\n" + b"0,0\n" * 5_000_000


def write_archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_parquet(path):
    table = pa.table({"x": np.zeros(1_000_000), "y": np.zeros(1_000_000)})
    pq.write_table(pa.concat_tables([table] * 20), path)


def write_xlsx(path):
    path.write_bytes(write_workbook(("Data", [["x"], [1]])))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    rows = (b"<row>" + b"<c><v>1</v></c>" * 50 + b"</row>") * 50_000
    members["xl/worksheets/sheet1.xml"] = members["xl/worksheets/sheet1.xml"].replace(
        b"</sheetData>", rows + b"</sheetData>"
    )
    write_archive(path, members)


def write_ods(path):
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    content = (
        f'<office:document-content xmlns:office="{prefix}:office:1.0" xmlns:table="{prefix}:table:1.0">'
        '<table:table table:name="Data"><table:table-row table:number-rows-repeated="1000000">'
        '<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="50"/>'
        "</table:table-row></table:table></office:document-content>"
    )
    write_archive(path, {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "content.xml": content})


def write_geopackage(path):
    create_layer(**{f"v{index}": np.nan for index in range(200)}).to_file(path, layer="wide", SPATIAL_INDEX="NO")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executemany("INSERT INTO wide (x) VALUES (?)", [(1,)] * 100_000)


def write_shapefile(path):
    create_layer().to_file(path)
    with path.with_suffix(".dbf").open("r+b") as file:
        file.truncate(100 << 20)


def create_zeros():
    return pd.DataFrame(np.zeros((30_000, 100), np.int8)).add_prefix("v")


WRITERS = {
    "in.csv": lambda path: path.write_bytes(TEXT),
    "in.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT, 1)),
    "in.zip": lambda path: write_archive(path, {"in.csv": TEXT}),
    "in.parquet": write_parquet,
    "in.xlsx": write_xlsx,
    "in.ods": write_ods,
    "in.zsav": lambda path: pyreadstat.write_sav(create_zeros(), path, compress=True),
    "in.dta": lambda path: create_zeros().to_stata(path),
    "in.arff": lambda path: path.write_text(
        "@relation r\n" + "@attribute v real\n" * 1000 + "@data\n" + "{}\n" * 20_000
    ),
    "in.gpkg": write_geopackage,
    "in.shp": write_shapefile,
}


@pytest.mark.parametrize("name", WRITERS)
def test_reader_rejects_file_above_memory_limit(name, python, tmp_path):
    WRITERS[name](tmp_path / name)
    assert python(SCRIPT.format(path=str(tmp_path / name))).startswith("Reading the file needs")
