"""Each reader follows its format's own metadata, and reports the options and encodings that need checking."""

import datetime as dt
import io
import re
import shlex
import unicodedata
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
from file_builders import create_layer, write_workbook

import klados as kl

WORDS_BY_ENCODING = {
    "cp932": ["都市", "東京", "大阪", "パン"],
    "gbk": ["城市", "北京", "上海", "面包"],
    "cp949": ["도시", "서울", "부산", "인구"],
    "big5": ["縣市", "臺北市", "高雄", "人口"],
    "cp1252": ["città", "très bien", "Zürich", "Málaga"],
}


def read_text(text, **options):
    return kl.read(io.StringIO(text), **options)


@pytest.mark.parametrize("encoding", WORDS_BY_ENCODING)
@pytest.mark.parametrize("row_count", [3, 60_000])
def test_code_page_is_detected_and_reported(encoding, row_count, cli):
    name, *words = WORDS_BY_ENCODING[encoding]
    text = f"{name},x\n" + "".join(f"{words[row % 3]},{row % 7}.25\n" for row in range(row_count))
    Path("in.csv").write_bytes(text.encode(encoding))
    with pytest.warns(kl.ReadWarning, match=f"{name}.*--encoding"):
        assert kl.read("in.csv")[name][:3].to_list() == words
    result = cli("breaks", "in.csv", "-c", "x", "-k", 2, "-o", "-")
    assert "--encoding" in result.err
    assert [line.rpartition(",")[0] for line in result.out.splitlines()] == text.splitlines()


def test_ambiguous_code_pages_raise_or_warn_about_encoding():
    cyrillic, polish = "город,x\nМосква,1\nКазань,2\n".encode("cp1251"), "miasto,x\nŁódź,1\n".encode("cp1250")
    with pytest.raises(kl.InputError, match=r"--encoding.*cp1251"):
        kl.read(io.BytesIO(cyrillic))
    assert kl.read(io.BytesIO(cyrillic), encoding="cp1251")["город"].to_list() == ["Москва", "Казань"]
    with pytest.warns(kl.ReadWarning, match=r"--encoding.*cp1250"):
        kl.read(io.BytesIO(polish))


@pytest.mark.filterwarnings("ignore::klados.ReadWarning")
@pytest.mark.parametrize("encoding", ["cp1252", "cp932", "utf-8"])
def test_shapefile_without_cpg_is_decoded(encoding, cli):
    words = WORDS_BY_ENCODING.get(encoding, ["Αθήνα", "Москва", "東京", "é"])
    create_layer(town=words).to_file("in.shp", encoding=encoding.upper())
    Path("in.cpg").unlink()
    assert kl.read("in.shp")["town"].to_list() == words
    assert cli("tree", "in.shp", "-o", "out.shp").err == ""
    assert kl.read("out.shp")["town"].to_list() == words


def test_full_width_digits_are_numbers():
    table = read_text("県,２０２０,率\n東京,１２３,１．５\n大阪,45,－２\n")
    assert table.rows() == [("東京", 123, 1.5), ("大阪", 45, -2)]


def test_parquet_timestamp_keeps_fixed_utc_offset(cli):
    times = pa.array([0, 3600], pa.timestamp("ms", "+05:30"))
    pq.write_table(pa.table({"x": [1.5, 9], "seen": times}), "in.parquet")
    assert kl.read("in.parquet")["seen"][0] == dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
    for target in "out.csv", "out.xlsx", "out.parquet":
        assert cli("tree", "in.parquet", "-o", target).err == ""
    assert pq.read_table("out.parquet")["seen"].chunk(0) == times


def test_read_accepts_stata_label_for_unused_missing_code(tmp_path):
    frame = pd.DataFrame({"q": [1, 2, "a", 1]}, dtype=object)
    labels = {"q": {1: "yes", 2: "no", "a": "Refused", "b": "Not asked"}}
    pyreadstat.write_dta(
        frame, tmp_path / "in.dta", variable_value_labels=labels, missing_user_values={"q": ["a", "b"]}
    )
    assert kl.read(tmp_path / "in.dta")["q"].to_list() == ["yes", "no", None, "yes"]


def test_read_parses_spss_durations_and_missing_dates(cli):
    day = (dt.date(2020, 1, 2) - dt.date(1582, 10, 14)).days * 86_400.0
    frame = pl.DataFrame({"spent": [100_000.0, 60], "seen": [day, day + 86_400]})
    formats = {"spent": "DTIME14", "seen": "EDATE10"}
    pyreadstat.write_sav(frame, "in.sav", variable_format=formats, missing_ranges={"seen": [day + 86_400]})
    expected = [(dt.timedelta(seconds=100_000), dt.date(2020, 1, 2)), (dt.timedelta(seconds=60), None)]
    assert kl.read("in.sav").rows() == expected
    assert cli("breaks", "in.sav", "-c", "spent", "-k", 2, "-o", "out.csv").err == ""
    assert Path("out.csv").read_text().split() == [
        "spent,seen,cluster",
        "27:46:40,2020-01-02,1",
        "0:01:00,2020-01-03,0",
    ]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ([40, 35, -1, 20, -2, 38], {-1: "Don't know", -2: "Refused"}),
        ([40, 35, -1, 20, -2, 38], {-1: "Не знаю", -2: "Отказ"}),
        ([18, 35, 99, 62, 80], {99: "Refused"}),
    ],
)
@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_labelled_non_response_codes_are_not_read_as_values_by_default(cells, labels, write, cli):
    write(pl.DataFrame({"q": cells}), "in", variable_value_labels={"q": labels})
    is_missing = [cell in (-1, -2, 9, 99) for cell in cells]
    missing_option, real_option = re.findall(r"--na '[^']*'", cli("breaks", "in").err)
    for options in missing_option, "--types q=numeric":
        assert [
            label < 0 for label in cli("breaks", "in", *shlex.split(options), "--json").json["labels"]
        ] == is_missing
    assert min(cli("breaks", "in", *shlex.split(real_option), "--json").json["labels"]) == 0


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ([1, 2, 9, 3, 4, 5, 6, 7, 8], {1: "Low", 8: "High", 9: "Don't know/Refused"}),
        ([1, 2, 9, 3, 4, 5], {1: "Низко", 5: "Высоко", 9: "Не знаю"}),
    ],
)
@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_non_response_codes_beside_labelled_scale_are_missing(cells, labels, write, cli):
    write(pl.DataFrame({"q": cells}), "in", variable_value_labels={"q": labels})
    assert [label < 0 for label in cli("breaks", "in", "--json").json["labels"]] == [cell == 9 for cell in cells]
    assert min(cli("breaks", "in", "--na", "q=", "--json").json["labels"]) == 0


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (range(-3, 4), {-3: "Left", 3: "Right"}),
        (range(1, 10), {1: "Low", 9: "High"}),
        ([1, 2, 3, 4, 5, 9], {1: "Low", 9: "High"}),
        ([0, 2, 3, 5, 6, 7, 8], {0: "None", 8: "Eight or more"}),
    ],
)
def test_labelled_ends_of_a_scale_are_values(cells, labels, tmp_path):
    pyreadstat.write_sav(pl.DataFrame({"q": list(cells)}), tmp_path / "in.sav", variable_value_labels={"q": labels})
    assert kl.read(tmp_path / "in.sav")["q"].to_list() == list(cells)


def test_nominal_answers_stay_nominal_through_frame_operations(rng, tmp_path):
    frame = pl.DataFrame({name: rng.integers(1, 5, 80) for name in "abcd"})
    labels = {name: {1: "West", 2: "East", 3: "South", 4: "North"} for name in "abcd"}
    pyreadstat.write_sav(frame, tmp_path / "in.sav", variable_value_labels=labels, variable_measure={"d": "ordinal"})
    table = kl.read(tmp_path / "in.sav")
    for copy in pl.concat([table[:30], kl.read(tmp_path / "in.sav")[30:]]), table.lazy().collect(), table.to_pandas():
        assert kl.agglomerate(copy).heights.tolist() == kl.agglomerate(table).heights.tolist()
        assert kl.kmodes(copy, 3).labels.tolist() == kl.kmodes(table, 3).labels.tolist()
    assert kl.agglomerate(table).fitted_metric.schema.kinds == ["nominal"] * 3 + ["ordinal"]
    assert kl.describe(table, np.arange(80) % 2).schema.levels[0] == ("West", "East", "South", "North")


def test_read_parses_arff_dates_escapes_and_weights():
    header = '@relation r\n@attribute x real\n@attribute day date "yy/MM/dd"\n@attribute s string\n@data\n'
    table = read_text(header + "1,20/01/02,'a\\nb\\\\n',{5}\n2,20/01/02,c\n{0 3, 2 c}, {0.5}\n")
    assert table.rows() == [
        (1, dt.date(2020, 1, 2), "a\nb\\n", 5),
        (2, dt.date(2020, 1, 2), "c", 1),
        (3, None, "c", 0.5),
    ]
    assert "--weights instance_weight" in str(kl.kprototypes(table, 2))


def test_missing_codes_apply_to_nominal_arff_attributes():
    table = read_text("@relation r\n@attribute q {yes,no,unsure}\n@data\nyes\nunsure\n", na="unsure")
    assert table["q"].to_list() == ["yes", None]


def test_merged_body_cells_apply_to_each_row():
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for row in ["region", "x", "y"], ["North", 1, 5], [None, 2, None], ["South", 3, None], [None, 4, 6]:
        workbook.active.append(row)
    for cells in "A2:A3", "A4:A5", "B4:C4":
        workbook.active.merge_cells(cells)
    workbook.save(file)
    assert kl.read(io.BytesIO(file.getvalue())).rows() == [
        ("North", 1, 5),
        ("North", 2, None),
        ("South", 3, 3),
        ("South", 4, 6),
    ]


@pytest.mark.parametrize(("cells", "expected"), [([1, "#REF!", 1], [1, None, 1]), ([1, "#REF!", ""], [1, None, 0])])
def test_error_cell_is_missing_and_not_unchecked(cells, expected):
    rows = [["x", "bus", "town"], *zip([1.5, 2, 9], cells, ["a", "#NAME?", "a"])]
    for content in write_workbook(("Data", rows)), "\n".join(",".join(map(str, row)) for row in rows).encode():
        with pytest.warns(kl.ReadWarning, match=r"bus \(1\), town \(1\)"):
            table = kl.read(io.BytesIO(content))
        assert table["bus"].to_list() == expected
        assert "tick box" not in kl.kprototypes(table, 2).schema.get_input_kinds().values()


@pytest.mark.parametrize("address", ["Z1048576", "CW1048576", "XFD2"])
@pytest.mark.parametrize("has_inline_strings", [False, True])
def test_blank_cell_outside_table_is_ignored(address, has_inline_strings, tmp_path, monkeypatch):
    monkeypatch.setattr("klados.runtime.resources.get_available_memory", lambda: 100 << 20)
    with xlsxwriter.Workbook(tmp_path / "in.xlsx", {"constant_memory": has_inline_strings}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        sheet.write_row(1, 0, [1.5, 2])
        sheet.write_string(address, " ")
    assert kl.read(tmp_path / "in.xlsx").to_dicts() == [{"x": 1.5, "y": 2}]


def test_value_outside_table_raises_error_with_cell_address(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["x", 1, 2])
        sheet.write("CW1048576", "oops")
    with pytest.raises(kl.InputError, match="Cell CW1048576"):
        kl.read(tmp_path / "in.xlsx")


def test_types_apply_to_each_listed_column(cli):
    Path("in.csv").write_text('a,b,"c,d",e\n1,2,3,4\n2,1,4,3\n1,1,3,3\n')
    record = cli("tree", "in.csv", "-k", 2, "--types", "a,b=numeric,e=ordinal", "--types", "c,d=numeric", "--json").json
    assert record["columns"] == {"a": "numeric", "b": "numeric", "c,d": "numeric", "e": "ordinal"}


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx", "in.parquet", "in.sav", "dataset"])
def test_missing_code_that_matches_no_cell_is_reported(name, cli):
    frame = pd.DataFrame({"x": [1.5, 2, 9, -5], "q": ["a", "Don't know", "b", "a"]})
    frame.to_csv("in.csv", index=False), frame.to_excel("in.xlsx", index=False), frame.to_parquet("in.parquet")
    pyreadstat.write_sav(frame, "in.sav")
    frame.to_parquet("dataset", partition_cols=[])
    codes = "--na", "don't know", "--na", "Don't know", "--na", "x=-5,77"
    notes = cli("modes", name, "-k", 2, *codes, "--json").json["notes"]
    assert [note for note in notes if "no cell" in note] == [
        'The missing code "don\'t know" matches no cell',
        "The missing code '77' matches no cell of x",
    ]


def test_options_that_cannot_apply_are_reported(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("wave1.csv", "x\n1\n2\n")
    with pytest.raises(kl.InputError, match=r"wave2\.csv.*wave1\.csv"):
        kl.read(tmp_path / "in.zip", sheet="wave2.csv")
    with pytest.raises(kl.InputError, match="single table"):
        read_text("x\n1\n2\n", sheet="wave2")
    pl.DataFrame({"x": [1, 2]}).write_parquet(tmp_path / "in.parquet")
    with pytest.warns(kl.ReadWarning, match="no effect on this format: footer, skip"):
        kl.read(tmp_path / "in.parquet", skip=1, footer=1)


@pytest.mark.parametrize(
    "create_table", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda data: pd.DataFrame(data, dtype="category")]
)
@pytest.mark.parametrize("repeat_count", [1, 1000])
def test_canonically_equivalent_text_is_one_level(create_table, repeat_count):
    data = create_table({"q": ["Café", unicodedata.normalize("NFD", "Café"), "Thé"] * repeat_count})
    result = kl.kmodes(data, 2)
    assert result.schema.levels == [("Café", "Thé")]
    assert result.predict(data)[:3].tolist() == [0, 0, 1]


def test_json_contains_every_note_with_accents(cli):
    Path("in.csv").write_text("Survey\n\nid,q,x\n1,Très,1\n2,très,\n3,Mal,2\n", "utf-8")
    text, notes = cli("modes", "in.csv", "-k", 2).out, cli("modes", "in.csv", "-k", 2, "--json").json["notes"]
    assert "In q, 'Très' and 'très' are different levels, though spelt alike" in notes
    reading_notes, summary = text.split("\n\n")[:2]
    assert notes == [*reading_notes.splitlines(), *summary.splitlines()[1:]]


def test_layer_text_field_of_quantities_is_read_as_numbers(tmp_path):
    prices = [str(7 * 3**power) for power in range(15)]
    fields = {"price": prices, "padded": [f"0{price}" for price in prices], "area": [*map(str, range(27100, 27115))]}
    gpd.GeoDataFrame(fields, geometry=gpd.points_from_xy(range(15), range(15)), crs=4326).to_file(tmp_path / "a.shp")
    table = kl.read(tmp_path / "a.shp").drop("geometry")
    assert table.to_dict(as_series=False) == fields | {"price": list(map(float, prices))}


def test_arff_integers_are_written_back_without_decimals(cli):
    Path("a.arff").write_text("@relation a\n@attribute x numeric\n@attribute y numeric\n@data\n55,1.5\n3,2\n?,4\n")
    assert cli("breaks", "a.arff", "-c", "y", "-k", 2, "-o", "out.csv").code == 0
    assert Path("out.csv").read_text().split() == ["x,y,cluster", "55,1.5,0", "3,2.0,0", ",4.0,1"]
