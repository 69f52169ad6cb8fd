"""The steps that process many cells or columns at once, each against a naive oracle or a known table."""

import csv
import datetime as dt
import io
import random
import re
import subprocess
import sys

import numpy as np
import openpyxl
import polars as pl
import pyreadstat
import pytest
from xlsxwriter.utility import xl_col_to_name

import klados as kl
from klados.io import frames
from klados.io.contents import Contents
from klados.io.formats.workbooks.cells import ErrorCell, format_cell
from klados.io.formats.workbooks.columns import convert_columns
from klados.io.formats.workbooks.xlsx_xml import _build_column_pattern
from klados.io.options import ReadOptions
from klados.io.parsing import tabulation
from klados.io.parsing.decimals import DecimalEvidence
from klados.io.parsing.numbers import detect_number_formats
from klados.io.reading import read_table
from klados.io.text import fast_csv
from klados.io.text.dialect import Dialect, iterate_lines


def generate_texts(characters, count=3000):
    rng = random.Random(0)
    return ["".join(rng.choices(characters, k=rng.randrange(14))) for _ in range(count)]


def test_iterate_lines_splits_at_every_terminator():
    for text in generate_texts("a\r\n"):
        assert list(iterate_lines(text)) == re.findall(r"[^\r\n]*(?:\r\r\n|\r\n?|\n)|[^\r\n]+", text), text


@pytest.mark.parametrize("is_padded", [False, True])
def test_parse_records_matches_csv_module(is_padded):
    for text in generate_texts(["a", ",", ",", '"', '"b"', " ", "\n", "\r\n"]):
        *expected, last_row = csv.reader([*iterate_lines(text), "END,END"], skipinitialspace=is_padded)
        records = Dialect(",", is_padded).parse_records(text)
        if last_row == ["END", "END"]:
            assert [record.cells for record in records] == expected, text
        else:
            with pytest.raises(kl.InputError, match="never closed"):
                list(records)


@pytest.mark.parametrize(
    ("cells", "sep", "other_cell", "expected"),
    [
        (["1", "", "NA", "-20"], ",", "", ""),
        (["", "NA"], ",", "", None),
        (["1", "07"], ",", "", None),
        (["1e5"], ",", "", None),
        (["1\n2"], ",", "", None),
        (["1.125", "2.5"], ";", "", "."),
        (["1,25", "3"], ";", "", ","),
        (["1,2", "3"], ";", "", None),
        (["1,25", "1.5"], ";", "", None),
        (["1.125"], ",", "", "."),
        (["1.125"], ";", "", None),
        (["1.125"], ";", "0.5 kg", "."),
        (["1.125"], "\t", "0,5", None),
        (["1.125"], "\t", "1.234.567", None),
    ],
)
def test_detect_number_formats(cells, sep, other_cell, expected):
    evidence = DecimalEvidence(sep, [[cell, other_cell] for cell in cells])
    assert detect_number_formats([["x"], cells], evidence) == [None, expected]


def test_values_that_start_with_a_letter_are_parsed():
    text = 'a,b,c,d,e\nUSD 5,"May 5, 2024",item 1,Rs. 2,n.a.\nUSD 6,"June 1, 2024",item 2,Rs. 3,n.d.\n'
    table = kl.read(io.StringIO(text), header=True)
    assert table.row(0) == (5, dt.date(2024, 5, 5), "item 1", 2, "n.a.")


def test_worksheet_texts_match_format_cell():
    rng = random.Random(0)
    numbers = [0.0, -0.0, 3.0, 7, 0.1, -1e-4, 9e-5, 1e-300, 1e15 + 0.5, 2.0**53 - 1, 2.0**53, -1e17, 1e300]
    others = ["", "a", True, ErrorCell("#REF!"), dt.date(2024, 1, 2), dt.time(3, 4), dt.timedelta(hours=30)]
    rows = [[rng.choice(numbers), rng.choice(numbers[:4]), rng.choice(numbers + others)] for _ in range(300)]
    columns = list(convert_columns(rows))
    for column, cells in zip(columns, zip(*rows)):
        assert column.texts.to_list() == [format_cell(cell) or None for cell in cells]
        assert column.native_values.to_list() == [cell if type(cell) in (int, float) else None for cell in cells]
    assert [column.native_values.dtype for column in columns] == [pl.Float64, pl.Int64, pl.Float64]


def test_long_worksheet_keeps_the_rows_between_head_and_tail():
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    rows = [[f"g{index}", index + 0.5] for index in range(400)]
    for row in [["Title"], [], ["group", "x"], *rows, [], ["Source: survey 2020"]]:
        workbook.active.append(row)
    workbook.active.merge_cells("A304:A305")
    workbook.save(buffer)
    rows[301][0] = "g300"
    assert kl.read(io.BytesIO(buffer.getvalue())).rows() == list(map(tuple, rows))


@pytest.mark.parametrize("min_index", [0, 1, 25, 26, 51, 400, 701, 702, 730, 16_383, 10**6])
def test_column_pattern_matches_from_min_index(min_index):
    pattern = re.compile(_build_column_pattern(min_index))
    for index in [*range(800), 16_382, 16_383]:
        assert bool(pattern.search(f'<c r="{xl_col_to_name(index)}12">'.encode())) == (index >= min_index)


def test_labelled_codes_map_to_levels(tmp_path):
    codes = np.random.default_rng(0).choice([-0.0, 0.0, 1.0, 2.0, 9.0, np.nan], 200)
    labels = {0: "none", 1: "some", 2: "all", 9: "Refused"}
    frame = pl.DataFrame({"q": codes}).to_pandas()
    pyreadstat.write_sav(frame, tmp_path / "q.sav", variable_value_labels={"q": labels}, missing_ranges={"q": [9]})
    assert kl.read(tmp_path / "q.sav")["q"].to_list() == [labels[code] if code < 9 else None for code in codes]


@pytest.mark.parametrize("row_count", [0, 2, 9])
def test_map_text_cells_across_batches(monkeypatch, row_count):
    monkeypatch.setattr(frames, "_BATCH_CELL_COUNT", 5)
    columns = {name: [f"{name}{row}" if row != 1 else None for row in range(9)] for name in "abcde"}
    frame = pl.DataFrame(columns).insert_column(2, pl.Series("n", range(9))).head(row_count)
    result = frames.map_text_cells(frame, lambda cells: cells.str.to_uppercase())
    assert result.equals(frame.with_columns(pl.col(pl.String).str.to_uppercase()))


def test_breaks_of_a_csv_imports_no_other_reader_or_metric(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "KLADOS_COMPILE", "0"
    )  # as for a user; Numba imports coverage, and so sqlite3, if it is installed
    (tmp_path / "in.csv").write_text("x\n1\n2\n8\n9\n")
    script = (
        "import sys; from klados.cli.commands import app; "
        "app('breaks in.csv -k 2 -o out.csv'.split(), standalone_mode=False); print(*sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    modules = process.stdout.splitlines()[-1].split()
    assert {"pyarrow", "pydantic", "sqlite3", "klados.io.formats.labelled", "klados.distance.fitted_metric"}.isdisjoint(
        modules
    )


@pytest.mark.parametrize("max_batch_height", [0, 5000])
def test_columns_that_share_a_vocabulary_keep_their_own_types(monkeypatch, max_batch_height):
    monkeypatch.setattr(tabulation, "_MAX_BATCH_HEIGHT", max_batch_height)
    columns = {  # the cells, and their values or the text of the ambiguity
        "day_first": (["1/2/2020", "13/2/2020", ""], [dt.date(2020, 2, 1), dt.date(2020, 2, 13), None]),
        "month_first": (["1/2/2020", "2/13/2020", "."], [dt.date(2020, 1, 2), dt.date(2020, 2, 13), None]),
        "either": (["1/2/2020", "3/2/2020", ""], "day or month first"),
        "integers": (["5%", "6%", "NA"], [5, 6, None]),
        "floats": (["5%", "6.5%", "."], [5.0, 6.5, None]),
        "units": (["5%", "$6", "5%"], "different units"),
        "countries": (["NA", "DE", "FR"], ["NA", "DE", "FR"]),
        "words": (["NA", "DE", "."], [None, "DE", "."]),
        "flags": (["true", "FALSE", "."], [True, False, None]),
    }
    text = pl.DataFrame({name: cells for name, (cells, _) in columns.items()}).write_csv()
    parsed = read_table(io.StringIO(text), ReadOptions(header_rows=1, footer=0))
    for name, (_, expected) in columns.items():
        if isinstance(expected, str):
            assert expected in parsed.codebook.ambiguities[name]
        else:
            assert repr(parsed.table[name].to_list()) == repr(expected)
    assert set(parsed.codebook.ambiguities) == {"either", "units"}


@pytest.mark.parametrize(
    ("cells", "expected"), [(['" ""A"" b"'], ['"A" b']), (['" ""A"" b"', ' "c"'], None), ([' "c"'], None)]
)
def test_only_unquoted_space_before_quotation_mark_needs_general_parser(cells, expected):
    text = "x,title\n" + "1,word\n" * 1000 + "".join(f"2,{cell}\n" for cell in cells)
    arguments = Contents(text.encode()), ReadOptions()
    if expected is None:
        with pytest.raises(fast_csv.IrregularCsvError):
            fast_csv.read_regular_csv(*arguments)
    else:
        assert fast_csv.read_regular_csv(*arguments).table["title"][1000:].to_list() == expected


def test_spellings_of_infinity_are_not_free_text():
    table = kl.read(io.StringIO("name,x\na,inf\nb,-inf\nc,Inf\nd,$1.5\n"))
    assert table["x"].to_list() == [float("inf"), float("-inf"), float("inf"), 1.5]
