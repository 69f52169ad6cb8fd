"""One file for each rule of dialect, layout and type inference, with the expected table or error message."""

import datetime as dt
import io
import zipfile

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_builders import write_workbook

import klados as kl
from klados.io.text import delimited

AGES = [34, 27, 61, 45, 18, 52, 73, 29]
AMOUNTS = [f"{202 + 37 * n:05}" for n in range(100)]


@pytest.fixture(params=["small", "large"])
def read_columns(request, monkeypatch):
    """Return a reader that uses the general parser ("small") or the fast path for large files ("large")."""
    if request.param == "large":
        monkeypatch.setattr(delimited, "LARGE_FILE_BYTES", 0)

    def parse_content(content, **options):
        data = content.encode() if isinstance(content, str) else content
        return kl.read(io.BytesIO(data), **options).to_dict(as_series=False)

    return parse_content


def format_column_csv(name, cells):
    """Return CSV text whose second column, `name`, contains `cells`."""
    return f"site,{name}\n" + "".join(f'{"ab"[row % 2]},"{cell}"\n' for row, cell in enumerate(cells))


VALID_FILES = {
    "Unicode minus": ("site,t\nA,−4.7\nB,0.9\n", {"site": ["A", "B"], "t": [-4.7, 0.9]}),
    "symbols in UTF-8": ("a,b\n✓,1\n≥,2\n€,3\n", {"a": ["✓", "≥", "€"], "b": [1, 2, 3]}),
    "time stamps first": (
        "time;x;y\n2024-05-13 10:00;1;2\n2024-05-14 10:00;3;4",
        {"time": [dt.datetime(2024, 5, 13, 10), dt.datetime(2024, 5, 14, 10)], "x": [1, 3], "y": [2, 4]},
    ),
    "commas in a tabbed cell": (
        "a,b\\c\t2019 \t2020 \nA,X\t1 \t2 p\nA,Y\t: \t4 \n",
        {"a,b\\c": ["A,X", "A,Y"], "2019": [1, None], "2020": [2, 4]},
    ),
    "spaces and decimal commas": ("x y\n1,5 2,25\n3,5 4\n", {"x": [1.5, 3.5], "y": [2.25, 4]}),
    "a header like zlib": ("x^2,y\n1,2\n", {"x^2": [1], "y": [2]}),
    "a header like Parquet": ("PAR1,y\n1,2\n", {"PAR1": [1], "y": [2]}),
    "a long cell": (f"a,b\n{'x' * 200_000},1\n", {"a": ["x" * 200_000], "b": [1]}),
    "lists do not determine the decimal mark": (
        'kg,picks\n1.125,"1,2"\n2,3\n2.375,"2,4"\n',
        {"kg": [1.125, 2, 2.375], "picks": ["1,2", "3", "2,4"]},
    ),
    "longer lists": ('a,b\nx,"1,2,4"\ny,"1,3"\nx,2\n', {"a": list("xyx"), "b": ["1,2,4", "1,3", "2"]}),
    "an unambiguous decimal comma": ('a,b\n"1,125","0,5"\n2,3\n', {"a": [1.125, 2], "b": [0.5, 3]}),
    "key-value preamble": (
        '"Data Source","WDI",\n\n"Last Updated Date","2024-01-25",\n\n'
        '"Name","Code","2019","2020",\n"A","AA","1.5","2",\n"B","BB","3","",\n',
        {"Name": ["A", "B"], "Code": ["AA", "BB"], "2019": [1.5, 3], "2020": [2, None]},
    ),
    "key-value preamble without a blank line": (
        "Source,ONS,,\nYear,2020,,\na,b,c,d\nx,1,2,3\ny,4,5,6\n",
        {"a": ["x", "y"], "b": [1, 4], "c": [2, 5], "d": [3, 6]},
    ),
    "a year as a name": (
        "country,2020\nA,3.5\nB,4.1\nC,7.9\nD,8.2\n",
        {"country": list("ABCD"), "2020": [3.5, 4.1, 7.9, 8.2]},
    ),
    "descending years": ("land,2021,2020\nA,5,6\nB,7,9\n", {"land": ["A", "B"], "2021": [5, 7], "2020": [6, 9]}),
    "wavelengths": (
        "s,400,450,500\nA,0.1,0.2,0.5\nB,0.3,0.1,0.2\n",
        {"s": ["A", "B"], "400": [0.1, 0.3], "450": [0.2, 0.1], "500": [0.5, 0.2]},
    ),
    "a year as data": ("A,2020\nB,2019\nC,2021\n", {"column_1": list("ABC"), "column_2": [2020, 2019, 2021]}),
    "units": ("site,t,rain\n,°C,mm\nA,4,10\nB,5,20\n", {"site": ["A", "B"], "t": [4, 5], "rain": [10, 20]}),
    "dashes for units": ("site,t\n,-\nA,4\nB,5\n", {"site": ["A", "B"], "t": [4, 5]}),
    "names under groups": ("Who,Size,\nsite,lo,hi\nA,1,2\nB,3,4\n", {"site": ["A", "B"], "lo": [1, 3], "hi": [2, 4]}),
    "infinity is no total": (
        "a,x\nA,inf\nB,1\nC,2\nD,3\nE,4\nF,5\n",
        {"a": list("ABCDEF"), "x": [float("inf"), 1, 2, 3, 4, 5]},
    ),
    "tick boxes": (
        "Bus,Tram,sex\nBus,,F\n,Tram,M\n",
        {"Bus": ["Bus", None], "Tram": [None, "Tram"], "sex": ["F", "M"]},
    ),
    "hours as names": (
        "g,0,2,8\nA,0.5,0.2,0.3\nB,0.7,0.9,0.1\n",
        {"g": ["A", "B"], "0": [0.5, 0.7], "2": [0.2, 0.9], "8": [0.3, 0.1]},
    ),
    "data logger header": (
        "t,a,b\nTS,degC,%\n,Avg,Smp\nx,1,2\ny,3,4\nz,5,6\n",
        {"t": list("xyz"), "a": [1, 3, 5], "b": [2, 4, 6]},
    ),
    "names of two words": (
        "species name\nPoa annua\nBellis perennis\n",
        {"species name": ["Poa annua", "Bellis perennis"]},
    ),
    "small sums by chance": ("a,b\n1,0\n0,1\n0,0\n1,0\n2,1\n", {"a": [1, 0, 0, 1, 2], "b": [0, 1, 0, 0, 1]}),
    "one unit": ("site,t\n-,(deg)\nA,4\nB,5\n", {"site": ["A", "B"], "t": [4, 5]}),
    "questions": ("q1,q2\nDo you ride?,Why?\nYes,Fun\nNo,Cost\n", {"q1": ["Yes", "No"], "q2": ["Fun", "Cost"]}),
    "merged names": (
        "site,Weight,\n,min,max\nA,1,2\nB,3,4\n",
        {"site": ["A", "B"], "Weight: min": [1, 3], "Weight: max": [2, 4]},
    ),
    "merged over years": (
        ",GDP,\nland,2019,2020\nA,1.5,2\nB,3,4\n",
        {"land": ["A", "B"], "2019": [1.5, 3], "2020": [2, 4]},
    ),
    "notes after a blank row": (
        "a,b,c\nx,1,2\ny,3,4\n,,\nSource: ONS,,\n",
        {"a": ["x", "y"], "b": [1, 3], "c": [2, 4]},
    ),
    "a last row without numbers": (
        "a,b,c\nx,1,2\ny,3,4\nZimbabwe,,\n",
        {"a": ["x", "y", "Zimbabwe"], "b": [1, 3, None], "c": [2, 4, None]},
    ),
    "a sum by chance": ("x\n1\n2\n3\n6\n", {"x": [1, 2, 3, 6]}),
    "a named empty column": ("a,b,\n1,,\n2,,\n", {"a": [1, 2], "b": [None, None]}),
    "Namibia": ("iso,x\nFR,1\nNA,2\nDE,NA\n", {"iso": ["FR", "NA", "DE"], "x": [1, 2, None]}),
    "NA among repeated codes": ("s,x\nNY,1\nNA,2\nNY,3\nCA,4\n", {"s": ["NY", None, "NY", "CA"], "x": [1, 2, 3, 4]}),
}


@pytest.mark.parametrize("rule", VALID_FILES)
def test_read_infers_dialect_and_layout(rule, read_columns):
    content, expected = VALID_FILES[rule]
    assert read_columns(content) == expected


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("v", ["35", "6 p", ":", "17 e", ": c"], [35, 6, None, 17, None]),
        ("v", ["(4.7)", "2.5", "($1,200.50)"], [-4.7, 2.5, -1200.5]),
        ("v", ["4.7-", "3.1", "9"], [-4.7, 3.1, 9]),
        ("v", ["₹51.26", "₹1,23,456.5", "7"], [51.26, 123456.5, 7]),
        ("v", ["12 kg", "7.5 kg"], [12, 7.5]),
        ("v", ["50%", "0", "7.5 %"], [50, 0, 7.5]),
        ("v", ["±1,200", "(X)", "*****", "±35"], [1200, None, None, 35]),
        ("v", [f"{age} months" for age in AGES] + ["1 month"], [*AGES, 1]),
        ("v", ["1 star", "2 stars", "5 stars"], ["1 star", "2 stars", "5 stars"]),
        ("v", [f"${age}.5K" for age in AGES] + ["$2M", "$7"], [1000 * age + 500 for age in AGES] + [2e6, 7]),
        ("v", ["0.23**", "0.1"], [0.23, 0.1]),
        ("v", ["2:41:07", "4:35"], [dt.timedelta(seconds=9667), dt.timedelta(hours=4, minutes=35)]),
        ("age", [*AGES, "05"], [*AGES, 5]),
        ("amount", AMOUNTS, list(map(int, AMOUNTS))),
        ("zip", AMOUNTS, AMOUNTS),
        ("region", ["01", "02", "11"] * 3, ["01", "02", "11"] * 3),
        ("contact", ["+447900000001", "+447900000002"], ["+447900000001", "+447900000002"]),
        ("v", ["1 - Never", "2", "3", "4 - Always"], ["1 - Never", "2", "3", "4 - Always"]),
        ("born", ["25/03/55", "13/05/85"], [dt.date(1955, 3, 25), dt.date(1985, 5, 13)]),
        ("born", ["25/03/55", "13/05/58"], [dt.date(1955, 3, 25), dt.date(1958, 5, 13)]),
        ("due", ["25/03/21", "13/05/30"], [dt.date(2021, 3, 25), dt.date(2030, 5, 13)]),
    ],
)
def test_read_parses_cell_formats(name, cells, expected, read_columns):
    assert read_columns(format_column_csv(name, cells))[name] == expected


AMBIGUOUS_FILES = {
    "two currencies": (format_column_csv("v", ["$100", "¥100"]), "different units", {"types": {"v": "nominal"}}),
    "per cent or not": (format_column_csv("v", ["50%", "0.5"]), "different units", {"types": {"v": "nominal"}}),
    "letters on every number": (
        format_column_csv("v", ["5 b", "5 c", "6 c"]),
        "different units",
        {"types": {"v": "nominal"}},
    ),
    "text in the first row": (
        "s,a,b\nS1,too low,not sampled\nS2,1,2\nS3,3,4\nS4,5,5\n",
        "'too low'",
        {"na": ["too low", "not sampled"]},
    ),
    "doses as names": ("c,0.1,1,10\nA,5.5,2.1,3.3\nB,7.1,9.2,1.5\n", "--header", {"header": True}),
    "preamble as wide as the table": ("Station,Oslo\nLat,59.9\n\nday,t\na,2.5\nb,3\nc,4\n", "--skip 3", {"skip": 3}),
    "a total with a remainder": ("a,x\nA,1\nB,2\nC,4\nTotal,9\n", "labelled 'Total'", {"footer": 1}),
    "a subtotal": ("a,x\nA,1\nB,2\nSubtotal,3\nC,4\nD,4\nE,9\nF,2\n", "Line 4 is a subtotal", {"footer": 0}),
    "both decimal marks": (format_column_csv("v", ["1,5", "2.5"]), "both '2.5' and '1,5'", {"columns": "site"}),
    "a bound": (format_column_csv("v", ["<0.1", "<0.1", "<0.5", "2.5"]), "--bounds", {"bounds": True}),
    "a top code": (format_column_csv("v", [*AGES, "250,000+"]), "--bounds", {"bounds": True}),
    "a bottom code": (format_column_csv("v", ["2,500-", "40,000"]), "--bounds", {"bounds": True}),
    "codes or numbers": (format_column_csv("v", AMOUNTS * 3), "code or a number", {"types": {"v": "numeric"}}),
    "lists or decimals": (format_column_csv("v", ["1,2", "3", "2,4"]), "list of answers", {"decimal": ","}),
    "thousands by a list": ("kg;picks\n1.125;1,2\n2.375;2,4\n", "--decimal", {"decimal": "."}),
    "thousands beside a 2": ("kg;share\n1.125;0,5\n2;0,25\n", "--decimal", {"decimal": ","}),
    "day or month": (format_column_csv("v", ["01/02/20", "03/04/21"]), "%d/%m/%y", {"date_format": "%d/%m/%y"}),
    "invalid first value": ("a,x\nA,oops\nB,2\nC,3\nD,5\n", "'oops' among numbers", {"na": "oops"}),
    "unknown units": ("a,x\nname,fathoms\nB,2\nC,3\nD,5\n", "--header-rows 2", {"header_rows": 2}),
    "a year or a value": ("country,2020\nA,1500\nB,3200\nC,900\n", "--header", {"header": True}),
    "numbered columns": ("site,1,2,3\nA,0,5,1\nB,7,0,2\n", "--header", {"header": True}),
    "a total with no label": ("a,x\nA,1\nB,2\nC,4\n,7\n", "Line 5 is a total.*--footer 1", {"footer": 1}),
    "a total in an all-numeric table": ("x,y\n1,5\n2,6\n4,1\n3,3\n10,15\n", "Line 6 is a total", {"footer": 0}),
    "a total first": ("a,x\nTotal,7\nA,1\nB,2\nC,4\n", "Line 2 is a total.*--header-rows 2", {"header_rows": 2}),
    "a world total first": ("a,x\nWorld,210\n" + "".join(f"c{n},{n}0\n" for n in range(1, 7)), "Line 2", {"footer": 0}),
    "a total and an average": ("a,x\nA,1\nB,2\nC,6\nTotal,9\nAverage,3\n", "Line 5.*--footer 2", {"footer": 2}),
    "an average": ("a,x\nA,1\nB,2\nC,6\nMean,3\n", "Line 5 is an average", {"footer": 1}),
    "a note": ("a,b,c\nx,1,2\ny,3,4\nSource: ONS,,\n,,\n", "Line 4 looks like a note.*--footer 1", {"footer": 1}),
}


@pytest.mark.parametrize("case", AMBIGUOUS_FILES)
def test_read_rejects_ambiguous_files_until_option_is_passed(case, read_columns):
    content, message, options = AMBIGUOUS_FILES[case]
    with pytest.raises(kl.InputError, match=message):
        read_columns(content)
    assert read_columns(content, **options)


def test_bounds_option_parses_censored_values_as_their_limits(read_columns):
    assert read_columns(format_column_csv("v", ["<0.1", "2,500-", "250,000+", "7.5"]), bounds=True)["v"] == [
        0.1,
        2500,
        250_000,
        7.5,
    ]


@pytest.mark.parametrize(
    ("na", "expected"),
    [
        ([99], {"t": [1, None, None, 98], "age": [None, 40, -666666666, 3], "s": [None, "x", "y", "x"]}),
        ({"t": [98, 99]}, {"t": [1, None, None, None], "age": [99, 40, -666666666, 3], "s": [None, "x", "y", "x"]}),
        (
            {"age": "-666666666", "s": ["", "y"]},
            {"t": [1, 99, None, 98], "age": [99, 40, None, 3], "s": ["NA", "x", None, "x"]},
        ),
    ],
)
def test_missing_codes_match_by_value_in_every_format(na, expected, read_columns):
    assert read_columns("t,age,s\n1,99,NA\n99,40,x\nNA,-666666666.0,y\n98,3,x\n", na=na) == expected
    rows = [[1, 99, "NA"], [99, 40, "x"], [None, -666666666.0, "y"], [98, 3, "x"]]
    assert read_columns(write_workbook(("Data", [list(expected), *rows])), na=na) == expected
    buffer = io.BytesIO()
    pl.DataFrame([row[:2] for row in rows], {"t": pl.Int8, "age": pl.Float64}, orient="row").write_parquet(buffer)
    numeric_codes = {name: codes for name, codes in na.items() if name != "s"} if isinstance(na, dict) else na
    assert read_columns(buffer.getvalue(), na=numeric_codes) == {"t": expected["t"], "age": expected["age"]}


def test_read_rejects_missing_code_for_unknown_column(read_columns):
    with pytest.raises(kl.InputError, match="Did you mean 'trust'"):
        read_columns("trust,x\n1,2\n", na={"trsut": 9})


def test_read_preserves_workbook_cell_types(read_columns):
    timestamp = dt.datetime(2024, 5, 13, 10, 30, 15)
    rows = [["kg", "share", "at", "mixed"], [1.125, "0,5", timestamp, 1], [2.375, "0,25", dt.date(2024, 1, 2), "2.5"]]
    assert read_columns(write_workbook(("Data", rows))) == {
        "kg": [1.125, 2.375],
        "share": [0.5, 0.25],
        "at": [timestamp, dt.datetime(2024, 1, 2)],
        "mixed": [1, 2.5],
    }
    with pytest.raises(kl.InputError, match=r"line 4\) of column 'x' holds 'oops'"):
        read_columns(write_workbook(("Data", [["x"], [1], [2], ["oops"], [4]])))


def test_read_defaults_to_active_visible_sheet(read_columns, cli, tmp_path):
    old_sheet, new_sheet = ("Old", [["x"], [1], [2]]), ("New", [["x"], [7], [9]])
    assert (
        read_columns(write_workbook(old_sheet, new_sheet, active=1))
        == read_columns(write_workbook(old_sheet, new_sheet, active=1, hidden=["Old"]))
        == {"x": [7, 9]}
    )
    (tmp_path / "in.xlsx").write_bytes(write_workbook(old_sheet, new_sheet, active=1))
    assert "Sheet: New" in cli("breaks", "in.xlsx").out
    workbook_with_cover = write_workbook(("Cover", [["Rain survey"], ["Contact", "the office"]]), new_sheet)
    with pytest.raises(kl.InputError, match="--sheet, from: 'New'"):
        read_columns(workbook_with_cover)
    assert read_columns(workbook_with_cover, sheet="New") == {"x": [7, 9]}


def test_read_transposes_every_format(read_columns):
    expected = {"gene": ["s1", "s2"], "g1": [1, 2], "g2": [3.5, 4], "sex": ["F", "M"]}
    assert read_columns("gene,s1,s2\ng1,1,2\ng2,3.5,4\nsex,F,M\n", transpose=True) == expected
    rows = [["gene", "s1", "s2"], ["g1", 1, 2], ["g2", 3.5, 4], ["sex", "F", "M"]]
    assert read_columns(write_workbook(("Data", rows)), transpose=True) == expected
    buffer = io.BytesIO()
    pl.DataFrame({"gene": ["g1", "g2"], "s1": [1.0, 3.5], "s2": [2, 4]}).write_parquet(buffer)
    assert read_columns(buffer.getvalue(), transpose=True) == {"row_names": ["s1", "s2"], "g1": [1, 2], "g2": [3.5, 4]}


def test_read_selects_table_in_zip_archive(read_columns):
    def create_archive(*names):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for index, name in enumerate(names):
                archive.writestr(name, f"x,y\n{index},5\n")
        return buffer.getvalue()

    assert read_columns(create_archive("Metadata_Country.csv", "API_GDP.csv"))["x"] == [1]
    with pytest.raises(kl.InputError, match=r"a\.csv, b\.csv\. Name one with --sheet"):
        read_columns(create_archive("a.csv", "b.csv"))
    assert read_columns(create_archive("a.csv", "b.csv"), sheet="b.csv")["x"] == [1]


@pytest.mark.parametrize(
    ("signature", "format_name"),
    [
        (b"SQLite format 3\0", "SQLite"),
        (b"RDX3\nX\n", "R data"),
        (b"ARROW1\0\0", "Feather"),
        (b"\x89HDF\r\n", "NetCDF"),
        (b'[["NAME","B01"],\n["A","1"]]', "JSON"),
        (b"<html><table>", "HTML"),
        (b"\0" * 12 + b"\xc2\xea\x81\x60", "SAS"),
        (b"BZh91AY&SY", "bzip2"),
    ],
)
def test_read_rejects_unsupported_formats_by_name(signature, format_name, read_columns):
    with pytest.raises(kl.InputError, match=format_name):
        read_columns(signature)


@pytest.fixture
def typed_frame(rng):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(rng.choice(["small", "mid", "large"], 40), ["small", "mid", "large"], True),
            "ward": pd.Categorical(rng.choice([2, 10, 30], 40)),
            "month": pd.PeriodIndex(rng.choice(["2020-01", "2020-02"], 40), freq="M"),
            "x": rng.normal(size=40),
        }
    )
    return frame[frame["x"] > -1]


@pytest.mark.parametrize("index_name", [None, "plot"])
def test_parquet_file_matches_source_frame(index_name, typed_frame, tmp_path):
    frame = typed_frame.rename_axis(index_name)
    frame.to_parquet(tmp_path / "in.parquet")
    actual, expected = kl.dissimilarity(kl.read(tmp_path / "in.parquet")), kl.dissimilarity(frame)
    assert actual.condensed.tolist() == expected.condensed.tolist()
    assert actual.names == expected.names


def test_named_range_index_provides_row_names(tmp_path):
    pd.DataFrame({"x": [1.5, 2]}, pd.RangeIndex(2020, 2022, name="year")).to_parquet(tmp_path / "in.parquet")
    assert kl.dissimilarity(kl.read(tmp_path / "in.parquet")).names == [2020, 2021]


def test_arrow_backed_categories_keep_their_order(typed_frame):
    sizes = typed_frame[["size", "ward"]]
    arrow = pa.Table.from_pandas(sizes, preserve_index=False)
    for data in arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype):
        assert kl.dissimilarity(data).condensed.tolist() == kl.dissimilarity(sizes).condensed.tolist()


def test_cli_preserves_parquet_metadata(typed_frame, cli):
    table = pa.Table.from_pandas(typed_frame)
    pq.write_table(table.replace_schema_metadata(table.schema.metadata | {b"geo": b"{}"}), "in.parquet")
    for name in "out.parquet", "out.csv", "out.xlsx":
        assert cli("breaks", "in.parquet", "-c", "x", "-k", 2, "-o", name).code == 0
    assert pq.read_schema("out.parquet").metadata[b"geo"] == b"{}"
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").drop(columns="cluster"), pd.read_parquet("in.parquet"))
    assert pd.read_csv("out.csv")["month"].tolist() == typed_frame["month"].astype(str).tolist()
