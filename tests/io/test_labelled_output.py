"""`-o` and `write` give SPSS and Stata files that keep the input's dictionary, and add a labelled cluster variable."""

import datetime as dt
import struct

import pandas as pd
import polars as pl
import pyreadstat
import pytest

import klados as kl

DICTIONARY_FIELDS = (
    "column_names_to_labels",
    "variable_value_labels",
    "missing_ranges",
    "missing_user_values",
    "variable_measure",
    "original_variable_types",
    "variable_display_width",
)
SCORES = [1.0, 2.0, 3.0, 20.0, 21.0, 22.0]


def read_back(path, **options):
    read_file = pyreadstat.read_sav if path.suffix == ".sav" else pyreadstat.read_dta
    return read_file(path, user_missing=True, output_format="dict", **options)


@pytest.fixture
def spss_path(tmp_path):
    columns = {
        "score": SCORES,
        "trust": [1.0, 5.0, 98.0, None, -1.0, 97.0],
        "country": ["AT   ", "BE", "ZZ", "", "AT", "BE"],
        "born": [dt.date(1950 + year, 2, 3) for year in range(6)],
    }
    pyreadstat.write_sav(
        pl.DataFrame(columns),
        tmp_path / "in.sav",
        "Wave 1",
        {"score": "Score", "trust": "Confiance à la police"},
        note=["Cleaned"],
        variable_value_labels={
            "trust": {1: "Full", 5: "None", 98: "Refused", 99: "Unused"},
            "country": {"AT": "Austria"},
        },
        missing_ranges={"trust": [{"lo": 97, "hi": 99}, -1], "country": ["ZZ"]},
        variable_display_width={"trust": 13},
        variable_measure={"score": "scale", "trust": "ordinal", "country": "nominal"},
        variable_format={"score": "DOLLAR10.2", "trust": "F2.0", "born": "EDATE10"},
    )
    return tmp_path / "in.sav"


@pytest.fixture
def stata_path(tmp_path):
    columns = {
        "score": SCORES,
        "trust": pl.Series([1, 5, "a", None, "c", -300], dtype=pl.Object),
        "born": [dt.date(1950 + year, 2, 3) for year in range(6)],
    }
    pyreadstat.write_dta(
        pl.DataFrame(columns),
        tmp_path / "in.dta",
        "Wave 1",
        {"trust": "Trust"},
        variable_value_labels={"trust": {1: "Full", "a": "Refused", "d": "Unused"}},
        missing_user_values={"trust": ["a", "c", "d"]},
        variable_format={"score": "%9.2f"},
    )
    return tmp_path / "in.dta"


@pytest.mark.parametrize("fixture", ["spss_path", "stata_path"])
@pytest.mark.parametrize("command", ["breaks", "tree", "medoids", "modes", "segment", "mixture"])
def test_same_format_keeps_cells_and_dictionary(cli, request, fixture, command):
    source = request.getfixturevalue(fixture)
    target = source.with_stem("out")
    labels = cli(command, source, "--columns", "score", "-k", 2, "--names", "A,B", "-o", target, "--json").json[
        "labels"
    ]
    (expected_cells, expected), (cells, actual) = read_back(source), read_back(target)
    assert cells == expected_cells | {"cluster": labels}
    assert actual.variable_value_labels["cluster"] == {0: "A", 1: "B"}
    assert (actual.file_label, actual.notes) == (expected.file_label, expected.notes)
    for field in DICTIONARY_FIELDS:
        assert {name: item for name, item in getattr(actual, field).items() if name != "cluster"} == getattr(
            expected, field
        )


def test_predict_labels_clusters_that_no_new_row_has(cli, tmp_path):
    kl.fisher(pl.DataFrame({"score": SCORES}), 2).save(tmp_path / "model.json")
    (tmp_path / "new.csv").write_text("id,score\na,30\nb,\n")
    assert cli("predict", "model.json", "new.csv", "-o", "out.sav").code == 0
    cells, metadata = read_back(tmp_path / "out.sav")
    assert cells["cluster"] == [1, None]
    assert metadata.variable_value_labels == {"cluster": {0: "Cluster 0", 1: "Cluster 1"}}


def test_sort_moves_extended_missing_values_with_their_rows(cli, tmp_path):
    frame = pl.DataFrame({"score": SCORES[::-1], "trust": pl.Series([1, 2, 3, 4, "a", None], dtype=pl.Object)})
    pyreadstat.write_dta(frame, tmp_path / "in.dta", missing_user_values={"trust": ["a"]})
    assert cli("breaks", "in.dta", "--columns", "score", "-k", 2, "--sort", "-o", "out.dta").code == 0
    assert read_back(tmp_path / "out.dta")[0]["trust"] == [None, "a", 4, 3, 2, 1]


def test_spss_to_stata_translates_missing_codes_and_dates(cli, spss_path, tmp_path):
    result = cli("breaks", spss_path, "--columns", "score", "-k", 2, "-o", "out.dta")
    assert "Value labels shortened or left out in the Stata output: country" in result.out
    cells, metadata = read_back(tmp_path / "out.dta")
    assert cells["trust"] == [1, 5, "c", None, "a", "b"]
    assert metadata.variable_value_labels["trust"] == {
        1: "Full",
        5: "None",
        "a": "-1",
        "b": "97",
        "c": "Refused",
        "d": "Unused",
    }
    assert cells["born"] == read_back(spss_path)[0]["born"]
    assert pd.read_stata(tmp_path / "out.dta")["cluster"].tolist() == 3 * ["Cluster 0"] + 3 * ["Cluster 1"]


def test_stata_to_spss_declares_codes_below_every_value(stata_path, tmp_path):
    kl.write(tmp_path / "out.sav", stata_path, labels=[0, 0, 0, 1, 1, -1])
    cells, metadata = read_back(tmp_path / "out.sav")
    assert cells["trust"] == [1, 5, -1001, None, -1003, -300]
    assert metadata.missing_ranges["trust"] == [{"lo": -1004, "hi": -1001}]
    assert metadata.variable_value_labels["trust"] == {1: "Full", -1001: "Refused", -1003: ".c", -1004: "Unused"}
    assert cells["born"] == read_back(stata_path)[0]["born"]


@pytest.mark.parametrize(
    ("suffix", "expected_names"),
    [
        (".sav", ["Age_years_2", "Age_years", "v1st", "with_", "größe", "Cluster", "day", "cluster_2"]),
        (".dta", ["Age_years_2", "Age_years", "v1st", "with_", "größe", "Cluster", "day", "cluster"]),
    ],
)
def test_csv_gets_legal_names_and_typed_columns(cli, tmp_path, suffix, expected_names):
    rows = [f"{row};{row},50;00{row};a b;1234567890123456789{row};x;2020-01-0{row}" for row in range(1, 5)]
    (tmp_path / "in.csv").write_text("\n".join(["Age (years);Age_years;1st;with;größe;Cluster;day", *rows]), "utf-8")
    assert cli("breaks", "in.csv", "--columns", "Age (years)", "-k", 2, "-o", f"out{suffix}").code == 0
    cells, metadata = read_back(tmp_path / f"out{suffix}")
    assert list(cells) == expected_names
    assert metadata.column_labels[:4] == ["Age (years)", None, "1st", "with"]
    expected_row = [1, 1.5, "001", "a b", "12345678901234567891", "x", dt.date(2020, 1, 1), 0]
    assert [column[0] for column in cells.values()] == expected_row


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_frame_types_read_back(tmp_path, suffix):
    frame = pl.DataFrame(
        {
            "size": pl.Series(["large", None], dtype=pl.Enum(["small", "large"])),
            "town": pl.Series(["b", "a"], dtype=pl.Categorical),
            "flag": [True, None],
            "time": [dt.datetime(2020, 1, 2, 3, 4, 5), None],
            "large": [2**60 + 1, 1],
            "text": ["é" * 1500, None],
            "empty": [None, None],
            "number": [float("nan"), 0.25],
        }
    )
    kl.write(tmp_path / f"out{suffix}", frame, labels=["late", None], name="segment")
    cells, metadata = read_back(tmp_path / f"out{suffix}")
    assert cells == {
        "size": [2, None],
        "town": [2, 1],
        "flag": [1, None],
        "time": frame["time"].to_list(),
        "large": [str(2**60 + 1), "1"],
        "text": ["é" * 1500, ""],
        "empty": ["", ""],
        "number": [None, 0.25],
        "segment": [0, None],
    }
    assert metadata.variable_value_labels["size"] == {1: "small", 2: "large"}
    assert metadata.variable_value_labels["segment"] == {0: "late"}


def test_long_variable_label_is_cut_at_its_end_with_a_warning(tmp_path):
    pyreadstat.write_sav(pl.DataFrame({"q": [1.0]}), tmp_path / "in.sav", column_labels=["é" * 100])
    with pytest.warns(UserWarning, match="Variable labels shortened in the Stata output: q"):
        kl.write(tmp_path / "out.dta", tmp_path / "in.sav", labels=[0])
    assert read_back(tmp_path / "out.dta")[1].column_labels[0] == "é" * 80


@pytest.mark.parametrize("command", ["breaks", "tree", "medoids", "modes", "segment", "mixture"])
def test_unwritable_cell_is_reported_before_the_fit(cli, tmp_path, command):
    pl.DataFrame({"score": SCORES, "ratio": [1, 2, float("inf"), 4, 5, 6.0]}, strict=False).write_parquet("in.parquet")
    (tmp_path / "out.sav").write_text("earlier")
    result = cli(command, "in.parquet", "--columns", "score", "-k", 99, "-o", "out.sav")  # the fit would fail too
    assert "Row 2 of column 'ratio'" in result.err
    assert (tmp_path / "out.sav").read_text() == "earlier"


def test_write_rejects_other_rows_and_its_own_source(tmp_path):
    frame = pl.DataFrame({"id": list("abcdef"), "score": SCORES})
    frame.write_csv(tmp_path / "in.csv")
    with pytest.raises(kl.InputError, match="5 labels for 6 rows"):
        kl.write(tmp_path / "out.sav", tmp_path / "in.csv", labels=[0] * 5)
    with pytest.raises(kl.InputError, match="same rows in the same order"):
        kl.write(tmp_path / "out.sav", tmp_path / "in.csv", labels=kl.kmedoids(frame.reverse(), 2))
    with pytest.raises(kl.InputError, match="would overwrite source"):
        kl.write(tmp_path / "in.csv", tmp_path / "in.csv", labels=[0] * 6)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def write_weighted_sav(path):
    """Write a file whose weight is in slot 5: after 3 slots of text, and one labelled variable with missing codes."""
    frame = pl.DataFrame({"note": ["x" * 20] * 6, "score": SCORES, "w": [1.5] * 6})
    pyreadstat.write_sav(
        frame, path, column_labels={"score": "Score"}, missing_ranges={"score": [{"lo": 98, "hi": 99}]}
    )
    data = bytearray(path.read_bytes())
    struct.pack_into("=i", data, 76, 5)
    path.write_bytes(data)


def test_weight_setting_is_copied_to_spss_and_reported_for_stata(tmp_path):
    write_weighted_sav(source := tmp_path / "in.sav")
    assert "--weights w " in str(kl.kprototypes(kl.read(source), 2))
    kl.write(tmp_path / "out.sav", source, labels=[0, 0, 0, 1, 1, 1])
    assert struct.unpack_from("=i", (tmp_path / "out.sav").read_bytes(), 76) == (5,)
    assert read_back(tmp_path / "out.sav")[0]["score"] == SCORES
    with pytest.warns(UserWarning, match="Settings left out in the Stata output: WEIGHT BY w"):
        kl.write(tmp_path / "out.dta", source, labels=[0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize(("attribute", "note_count"), [(b"$@Role", 0), (b"Source", 1)])
def test_custom_attributes_are_reported(attribute, note_count, tmp_path, recwarn):
    write_weighted_sav(source := tmp_path / "in.sav")
    text, dictionary_end = b"note:$@Role('0'\n)/score:" + attribute + b"('0'\n)", struct.pack("=2i", 999, 0)
    record = struct.pack("=4i", 7, 18, 1, len(text)) + text
    source.write_bytes(source.read_bytes().replace(dictionary_end, record + dictionary_end))
    kl.write(tmp_path / "out.sav", source, labels=[0, 0, 0, 1, 1, 1])
    assert sum("custom attributes" in str(warning.message) for warning in recwarn) == note_count


def test_stata_characteristics_are_reported(tmp_path):
    pyreadstat.write_dta(pl.DataFrame({"score": SCORES}), source := tmp_path / "in.dta")
    entry = b"_dta".ljust(129, b"\0") + b"_svy_wvar".ljust(129, b"\0") + b"w\0"
    section = b"<characteristics><ch>" + struct.pack("=i", len(entry)) + entry + b"</ch>"
    data = bytearray(source.read_bytes().replace(b"<characteristics>", section))
    map_offset = data.index(b"<map>") + len(b"<map>")
    offsets = struct.unpack_from("=14q", data, map_offset)
    growth = len(section) - len(b"<characteristics>")
    struct.pack_into("=14q", data, map_offset, *offsets[:9], *(offset + growth for offset in offsets[9:]))
    source.write_bytes(data)
    with pytest.warns(UserWarning, match="characteristics"):
        kl.write(tmp_path / "out.dta", source, labels=[0, 0, 0, 1, 1, 1])


def test_written_clusters_are_described_in_their_order(tmp_path):
    data = pl.DataFrame({"score": SCORES})
    result = kl.kprototypes(data, 2).named(["Zealous", "Apathetic"])
    kl.write(tmp_path / "out.sav", data, labels=result)
    assert kl.describe(kl.read(tmp_path / "out.sav"), "cluster").crosstab.columns[3:5] == ["Zealous", "Apathetic"]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_bytes_lost_during_write_preserve_existing_file(suffix, monkeypatch, tmp_path):
    """pyreadstat continues after a failed write, so a disk that is full only briefly leaves a gap."""
    write_file, target = getattr(pyreadstat, f"write_{suffix}"), tmp_path / f"out.{suffix}"

    def write_with_gap(frame, path, *arguments, **options):
        write_file(frame, path, *arguments, **options)
        content = path.read_bytes()
        path.write_bytes(content[:-1000] + content[-904:])

    monkeypatch.setattr(pyreadstat, f"write_{suffix}", write_with_gap)
    target.write_text("old")
    with pytest.raises(kl.InputError, match="cannot be written"):
        kl.write(target, pl.DataFrame({"x": [row / 7 for row in range(300)]}), labels=[0, 1] * 150)
    assert target.read_text() == "old"
