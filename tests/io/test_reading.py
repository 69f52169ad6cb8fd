import datetime as dt
import gzip
import io

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import klados as kl

HEADER = ["town", "people", "rain", "day"]
ROWS = [
    ["San José", "1200", "3.5", "2020-01-31"],
    ["Limón", "15", "", "2020-02-01"],
    ["Grecia", "2500000", "-0.25", "2021-12-13"],
    ["Cañas", "7", "12", "2019-05-06"],
]
EXPECTED_TABLE = pl.DataFrame(
    {
        "town": [row[0] for row in ROWS],
        "people": [1200, 15, 2_500_000, 7],
        "rain": [3.5, None, -0.25, 12],
        "day": [dt.date.fromisoformat(row[3]) for row in ROWS],
    }
)


def format_text(sep=",", end="\n", cell=lambda value: value, header=HEADER):
    return "".join(sep.join(row) + end for row in [header, *([cell(value) for value in row] for row in ROWS)])


def read_content(content, **options):
    return kl.read(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def write_workbook(rows, sheet="Data"):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    worksheet = workbook.create_sheet(sheet)
    for row in rows:
        worksheet.append(row)
    workbook.save(file)
    return file.getvalue()


def format_day_first(value):
    return "/".join(reversed(value.split("-"))) if value.count("-") == 2 else value


FILE_VARIANTS = {
    "clean": format_text(),
    "semicolons and decimal commas": format_text(";", cell=lambda v: v.replace(".", ",")),
    "tabs": format_text("\t"),
    "pipes": format_text("|"),
    "runs of spaces": format_text("   ", cell=lambda v: f'"{v}"' if " " in v else v or "NA"),
    "quoted decimal commas": format_text(cell=lambda v: '"' + v.replace(".", ",") + '"'),
    "thousands": format_text(cell=lambda v: f'"{int(v):,}"' if v.isdecimal() else v),
    "thousands with points": format_text(
        ";", cell=lambda v: f"{int(v):,}".replace(",", ".") if v.isdecimal() else v.replace(".", ",")
    ),
    "thousands with spaces": format_text(
        ";", cell=lambda v: f"{int(v):,}".replace(",", "\u202f") if v.isdecimal() else v
    ),
    "byte order mark": format_text().encode("utf-8-sig"),
    "utf-16": format_text("\t", "\r\n").encode("utf-16"),
    "windows": format_text(end="\r\n").encode("cp1252"),
    "carriage returns": format_text(end="\r"),
    "title": "Rain survey, 2021\n\n" + format_text(),
    "padded title": "Rain survey;;;\nSource: the towns;;;\n;;;\n" + format_text(";"),
    "declared separator": "sep=;\n" + format_text(";"),
    "empty rows": format_text(end="\n\n") + ",,,\n,,,\n",
    "empty columns": format_text(",,", ",\n"),
    "padded cells": format_text(" , "),
    "padded quotes": format_text(", ", cell=lambda v: f'"{v}"'),
    "n/a for missing values": format_text(cell=lambda v: v or "n/a"),
    "dashes for missing values": format_text(cell=lambda v: v or "-"),
    "days first": format_text(cell=format_day_first),
    "gzip": gzip.compress(format_text().encode()),
    "xlsx": write_workbook([["A title"], [], HEADER, *EXPECTED_TABLE.rows()]),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_read_as_same_table(variant):
    assert_frame_equal(read_content(FILE_VARIANTS[variant]), EXPECTED_TABLE)


@pytest.mark.parametrize(
    "variant", ["clean", "semicolons and decimal commas", "thousands", "empty rows", "padded quotes"]
)
def test_large_file_variants_read_as_same_table(variant):
    header, body = FILE_VARIANTS[variant].split("\n", 1)
    assert_frame_equal(read_content(f"{header}\n{body * 6000}"), pl.concat([EXPECTED_TABLE] * 6000))


@pytest.mark.parametrize("trailer", ["", "\n", "\n\n\n", "\n,\n", "\n" * 2000])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_large_files_keep_first_and_last_rows(trailer, line_end):
    content = '"Café, 2020"\n\nx,y\n' + "\n".join(f"{row},{-row}" for row in range(60_000)) + trailer
    assert_frame_equal(
        read_content(content.replace("\n", line_end)), pl.DataFrame({"x": range(60_000), "y": range(0, -60_000, -1)})
    )


def test_skip_omits_long_preamble():
    assert read_content("a remark\n" * 500 + "x,y\n1,2\n", skip=500).rows() == [(1, 2)]
    assert read_content('"two\nlines"\nx,y\n1,2\n', skip=2).to_dicts() == [{"x": 1, "y": 2}]


def test_read_parses_quotes_late_in_large_file():
    body = "x,y\n" + "1.5,wa\n" * 90_000
    assert read_content(body + '2.5, "wa"\n')["y"].unique().to_list() == ["wa"]
    with pytest.raises(kl.InputError, match="line 90004"):
        read_content(body + '2.5,"two\nlines"\nmany,wa\n')


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x\n1,5\n2,25\n", {}, {"x": [1.5, 2.25]}),
        ("1,5\n2\n3,25\n", {}, {"column_1": [1.5, 2, 3.25]}),
        ("1,5\n2,25\n", {"decimal": ","}, {"column_1": [1.5, 2.25]}),
        ("x,y\n1,5\n2,25\n", {}, {"x": [1, 2], "y": [5, 25]}),
        ("1 2.5\n 3   4\n", {}, {"column_1": [1, 3], "column_2": [2.5, 4]}),
        ("a,b\nx,1\ny,2\nTotal,3\nA note\n", {"footer": 2}, {"a": ["x", "y"], "b": [1, 2]}),
        ("x\n1\n\n3\n\n", {}, {"x": [1, None, 3]}),
        ("city\nNew York\nLa Paz\n", {}, {"city": ["New York", "La Paz"]}),
        ('"x" "y"\n"a" 1 2\n"b" 3 4\n', {}, {"row_names": ["a", "b"], "x": [1, 3], "y": [2, 4]}),
        ("land,2000,2001\na,1,2\nb,3,4\n", {}, {"land": ["a", "b"], "2000": [1, 3], "2001": [2, 4]}),
        ("a,x,u\na,y,u\nb,x,v\n", {}, {"column_1": list("aab"), "column_2": list("xyx"), "column_3": list("uuv")}),
        ("code,code\n007,TRUE\n120,false\n", {}, {"code": ["007", "120"], "code_2": [True, False]}),
        ("a,b\nNone,$1.50\nSome,$2\n", {}, {"a": ["None", "Some"], "b": [1.5, 2]}),
        ("a,b\nNA,1\nFR,-99\n", {"na": ["-99", ""]}, {"a": ["NA", "FR"], "b": [1, None]}),
        ("a;b\n1.234;0,5\n", {}, {"a": [1234], "b": [0.5]}),
        ('a,b\n"x\ny",5\'10"\nz,6\'\n', {}, {"a": ["x\ny", "z"], "b": ["5'10\"", "6'"]}),
        ("n,m\n1,a\n2,a\n5+,b\n", {"types": {"n": "nominal"}}, {"n": ["1", "2", "5+"], "m": list("aab")}),
        ("d,n\n01/02/2020,1\n", {"date_format": "%m/%d/%Y"}, {"d": [dt.date(2020, 1, 2)], "n": [1]}),
        ("d,n\n2020-01-02T03:04:05+01:00,1\n", {}, {"d": [dt.datetime(2020, 1, 2, 2, 4, 5)], "n": [1]}),
        ("a,b\nŁódź,1\n".encode("cp1250"), {"encoding": "cp1250"}, {"a": ["Łódź"], "b": [1]}),
        (write_workbook([["x"], [0.1 + 0.2]], "Two"), {"sheet": "Two"}, {"x": [pytest.approx(0.1 + 0.2, rel=1e-15)]}),
    ],
)
def test_read_parses_edge_cases(content, options, expected):
    assert read_content(content, **options).to_dict(as_series=False) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n3,4\n5,oops\n7,8\n", r"Row 2 \(line 4\) of column 'y' holds 'oops'"),
        ("1,5\n2,25\n", "--decimal"),
        ("a;b\n1,234;5\n2,500;6\n", "--decimal"),
        ("d,n\n01/02/2020,1\n03/04/2020,2\n", "--date-format"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n1,2,3\n", "Line 4 has 2 cells"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", "Line 4 has 3 cells"),
        pytest.param("a,b,c\n" + "1,2,3\n" * 100_000 + "4,5", "Line 100002 has 2 cells", id="truncated"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 opens a quotation"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "Line 4 is a total"),
        ("x,y\n1.5,a\n2.5,a\n3,a\n<0.1,a\n<0.1,a\n8,a\n9,a\n", "'<0.1' among numbers"),
        ("", "no table"),
        ("a,b\n", "no rows"),
        (b"\x89PNG\0\0\x01\x02", "not text"),
        (gzip.compress(format_text().encode())[:-9], "gzip"),
        (b"PAR1 and no more", "Parquet"),
        (FILE_VARIANTS["xlsx"][:500], "workbook"),
    ],
)
def test_read_rejects_ambiguous_or_invalid_files(content, message):
    with pytest.raises(kl.InputError, match=message):
        read_content(content)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("adult", (32_561, 15)),
        ("diamonds", (53_940, 10)),
        ("hdv2003", (2000, 21)),
        ("letter", (20_000, 18)),
        ("penguins", (344, 8)),
    ],
)
def test_real_tables_are_read_without_options(name, shape, shared):
    assert shared.read_table(name).shape == shape


def test_corrupted_files_return_table_or_raise_input_error(rng):
    parquet = io.BytesIO()
    EXPECTED_TABLE.write_parquet(parquet)
    outcomes = set()
    for content in [*FILE_VARIANTS.values(), parquet.getvalue()]:
        for _ in range(25):
            data = bytearray(content.encode() if isinstance(content, str) else content)
            for offset in rng.integers(len(data), size=rng.integers(1, 6)):
                data[offset : offset + rng.integers(4)] = bytes(
                    rng.choice(list(b',;"\n\r \t0.-e/:\0\xe9'), rng.integers(3)).tolist()
                )
            try:
                outcomes.add(type(read_content(bytes(data))))
            except kl.InputError as error:
                outcomes.add(type(error))
    assert outcomes == {pl.DataFrame, kl.InputError}
