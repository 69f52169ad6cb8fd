"""Random tables in random dialects are read losslessly, and `-o` writes every cell back unchanged."""

import csv
import datetime as dt
import io
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import polars as pl
import pytest
from file_builders import write_workbook

import klados as kl
from klados.io.text import delimited

WORDS = [
    "yes",
    "no",
    "très bien",
    'a "b"',
    "x, y",
    "p; q",
    "two\nlines",
    "it's",
    "a|b",
    "tab\there",
    "€ off",
    "5 a day",
]


def generate_table(rng):
    """Return a mapping of random columns. The tests classify the first column, `x`."""
    row_count = int(rng.integers(6, 40))
    generators = [
        lambda: rng.integers(-(10 ** rng.integers(1, 9)), 10**8, row_count).tolist(),
        lambda: [
            0.25,
            *(rng.normal(size=row_count - 1) * 10.0 ** rng.integers(-2, 7)).round(rng.integers(1, 5)).tolist(),
        ],
        lambda: rng.choice(rng.choice(WORDS, 4), row_count).tolist(),
        lambda: [
            dt.date(1850, 3, 24) + dt.timedelta(int(days)) for days in [0, *rng.integers(0, 70_000, row_count - 1)]
        ],
        lambda: (rng.random(row_count) < 0.5).tolist(),
    ]
    table = {"x": generators[1]()}
    for index in range(rng.integers(1, 7)):
        values = generators[rng.integers(len(generators))]()
        is_missing = rng.random(row_count) < rng.choice([0, 0.2])
        table[f"{rng.choice(['v', 'né', 'a, b', 'c d'])}{index}"] = [values[0], *np.where(is_missing, None, values)[1:]]
    return table


def generate_file(rng, table):
    """Serialize `table` in a random dialect, and return the bytes, the separator and the rows of cells."""
    sep, missing = str(rng.choice([",", ";", "\t", "|"])), str(rng.choice(["", "NA", "N/A"]))
    decimal, date_format = (
        str(rng.choice([".", ","])),
        str(rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y", "%m/%d/%Y"])),
    )

    def format_value(value):
        if isinstance(value, float):
            return repr(value).replace(".", decimal)
        return missing if value is None else value.strftime(date_format) if isinstance(value, dt.date) else str(value)

    rows = [list(table), *([format_value(value) for value in row] for row in zip(*table.values()))]
    if rng.random() < 0.3:
        rows.insert(int(rng.integers(2, len(rows))), [""] * len(table))
    text, end = io.StringIO(), str(rng.choice(["\n", "\r\n"]))
    text.write(str(rng.choice(["", "", f"A survey of 2024{end}{end}"])))
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][rng.integers(2)]
    csv.writer(text, delimiter=sep, lineterminator=end, quoting=quoting).writerows(rows)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])), sep, rows


@pytest.mark.parametrize("use_fast_path", [False, True])
def test_random_tables_round_trip_in_random_dialects(use_fast_path, rng, cli, monkeypatch):
    if use_fast_path:
        monkeypatch.setattr(delimited, "LARGE_FILE_BYTES", 0)
    for _ in range(120):
        table = generate_table(rng)
        content, sep, rows = generate_file(rng, table)
        Path("in.txt").write_bytes(content)
        assert kl.read("in.txt").to_dict(as_series=False) == table, content
        labels = iter(cli("breaks", "in.txt", "-c", "x", "-k", 2, "-o", "out.csv", "--json").json["labels"])
        with Path("out.csv").open(newline="", encoding="utf-8") as file:
            actual = list(csv.reader(file, delimiter=";" if sep == ";" else ","))
        assert actual == [[*rows[0], "cluster"], *([*row, str(next(labels)) if any(row) else ""] for row in rows[1:])]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_random_tables_round_trip_through_typed_formats(suffix, rng, cli):
    for _ in range(25):
        table = generate_table(rng)
        pl.DataFrame(table).write_csv("in.csv")
        for source, target in ("in.csv", f"out.{suffix}"), (f"out.{suffix}", "again.xlsx"), ("again.xlsx", "again.csv"):
            assert cli("breaks", source, "-c", "x", "-k", 2, "-o", target).code == 0
            assert kl.read(target, columns=list(table)).to_dict(as_series=False) == table


def test_output_preserves_cells_of_unused_columns(cli):
    cells = ["+447900000001", "008.45", "1.10", "1E3", "1,10", "12345678901234567890"]
    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [[*"xabcdef", "day"], [1, *cells, "1850-03-04"], [""] * 8, [9, *cells, "2020-01-02"]]
        )
    for name in "out.xlsx", "out.parquet":
        assert cli("breaks", "in.csv", "-c", "x", "-k", 2, "-o", name).code == 0
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[1:] == [
        (1, *cells, "1850-03-04", 0),
        (None,) * 9,
        (9, *cells, dt.datetime(2020, 1, 2), 1),
    ]
    assert pl.read_parquet("out.parquet").rows() == [
        (1, *cells, dt.date(1850, 3, 4), 0),
        (None,) * 9,
        (9, *cells, dt.date(2020, 1, 2), 1),
    ]


def test_missing_codes_are_written_back(cli):
    Path("in.csv").write_text("x\n1\n99\n2\nNA\n5\n")
    assert cli("breaks", "in.csv", "--na", "98,99", "-k", 2, "-o", "out.parquet").code == 0
    assert pl.read_parquet("out.parquet").rows() == [(1, 0), (99, -1), (2, 0), (None, -1), (5, 1)]


def test_output_preserves_workbook_cell_types(cli):
    rows = [
        ("x", "at", "time", "mixed"),
        (1.5, dt.datetime(2024, 5, 13, 10, 30, 15), dt.time(9, 30), "007"),
        (9, dt.datetime(2024, 5, 14), dt.time(17), 7),
    ]
    Path("in.xlsx").write_bytes(write_workbook(("Data", rows)))
    assert cli("breaks", "in.xlsx", "-c", "x", "-k", 2, "-o", "out.xlsx").code == 0
    assert [row[:-1] for row in openpyxl.load_workbook("out.xlsx").active.values] == rows
    assert cli("breaks", "in.xlsx", "-c", "x", "-k", 2, "-o", "out.parquet").code == 0
    assert pl.read_parquet("out.parquet", columns=rows[0]).rows() == [rows[1], (*rows[2][:3], "7")]


@pytest.mark.parametrize("cell", ["=1+1", "-2*A1", "-e1", " @x", '"+cmd"', "-1-2"])
def test_formula_late_in_large_file_is_escaped(cell, cli):
    Path("in.csv").write_text("x,y\n" + "".join(f"-{n}.5,-1\n" for n in range(60_000)) + f"3,{cell}\n")
    assert cli("breaks", "in.csv", "-c", "x", "-k", 2, "-o", "out.csv").code == 0
    assert Path("out.csv").read_text().splitlines()[-1] == "3,'" + cell.strip('"') + ",1"


def test_overwrite_check_expands_home_directory(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("in.csv").write_text("x\n1\n2\n")
    for source, target in ("~/in.csv", "in.csv"), ("in.csv", "~/in.csv"):
        assert "overwrite the input" in cli("tree", source, "--save", target).err
    assert Path("in.csv").read_text() == "x\n1\n2\n"


def test_svg_is_well_formed_with_invalid_xml_characters_in_names(cli):
    Path("in.csv").write_text("id,x\na\uffff,1\nb\ufffe,2\nc,9\n", "utf-8")
    assert cli("tree", "in.csv", "--plot", "tree.svg").code == 0
    assert ElementTree.parse("tree.svg").getroot().tag.endswith("svg")
