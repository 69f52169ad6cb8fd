"""Enter answers in scoring workbooks, recalculate them in LibreOffice, and compare the results with `predict`."""

import datetime as dt
import re
import shutil
import subprocess
import warnings
import zipfile
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import klados as kl
from klados.data.codebook import Codebook
from klados.evaluation.typing_tool.scorecard import Term
from klados.io.frames import attach_codebook

SPECIAL_LEVELS = [
    *("*", "a*", "a?", "ab", "~*", "~", ".*", "[ab]", "=1+1", "{=A1}", "+1", "-x", "@x", ">5", "<>", "#N/A", "#"),
    *('say "hi"', "it's", "'quoted", "yes", "Yes", "YES", "yes ", "007", "7", "7.0", "1e3", "1-2", "50%", "true"),
    *("é", "日本語", "two\nlines", "<r>&</r>", "(blank)", "http://example.com", "x" * 300, "x" * 299 + "y"),
]
SPECIAL_NAMES = ["=2+2", 'The "core"', "*", "007", "seg", "SEG"]
HEADER_ROW = 4


class Case(NamedTuple):
    tool: kl.TypingTool
    rows: list[dict]


def fit_all_columns(table, labels, **options):
    return kl.fit_typing_tool(table, labels, min_columns=8, folds=2, **options)


def sample_rows(rng, values_by_column, row_count):
    """Return rows in which each value occurs, if there are enough rows."""
    columns = {
        name: [values[index % len(values)] for index in rng.permutation(row_count)]
        for name, values in values_by_column.items()
    }
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def create_special_text_case(rng):
    levels = SPECIAL_LEVELS * 6
    labels = [SPECIAL_NAMES[index % len(SPECIAL_LEVELS) % 6] for index in range(len(levels))]
    tool = fit_all_columns({"=q": [*levels, "rare"]}, [*labels, "seg"], types="nominal")
    others = [None, " ", "rare", "a", "AB", "yES", "07", "TRUE", "e\u0301", 7, 1000, 8, True, False, "x" * 301]
    return Case(tool, [{"=q": value} for value in [*SPECIAL_LEVELS, *others]])


def create_mixed_case(rng):
    dates = [dt.datetime(2020, 1, 1) + dt.timedelta(days=40 * index) for index in range(20)]
    values = {
        "income": [*np.exp(rng.normal(8, 1.5, 60)).round(2).tolist(), None, None],
        "rating": [1, 2, 3, 4, 5, 99, None],
        "code": [1, 2, 2.5, 0, None],
        "scale": ["low", "mid", "high", "refused", None],
        "flag": [True, False, None],
        "joined": [*dates, None],
        "box": ["x", None],
        "modes": ["Bus", "bus;Car", "Car;T*", "T*", "Bus;Car;T*", None],
    }
    table = pl.DataFrame(sample_rows(rng, values, 240)).with_columns(
        pl.col("rating").replace(99, None), pl.col("scale").replace("refused", None)
    )
    table = attach_codebook(table, Codebook(missing_codes={"rating": (99,), "scale": ("refused",)}))
    types = {"code": "nominal", "scale": ["low", "mid", "high"], "modes": "multiple", "joined": "numeric"}
    tool = fit_all_columns(table, rng.integers(1, 5, 240), types=types)
    kinds = tool.schema.get_input_kinds()
    assert (len(kinds), kinds["box"], tool.scorecard.terms[0].log_offset) == (8, "tick box", 100)
    values["income"] += [-500, 0, 1e9, "1234.5"]
    values["code"] += [9, "2.50", "other", True]
    values["flag"] += ["TRUE", "false", 1, 0, "maybe"]
    values["box"] += ["No", " off ", 0, 1, True, False, "Yes"]
    values["modes"] += [" Car ; Bus ", "Tram", "Busy;Car", "BUS"]
    return Case(tool, [*sample_rows(rng, values, 70), dict.fromkeys(values), dict.fromkeys(values) | {"code": 9}])


def create_tie_case(rng):
    tool = fit_all_columns({"a": rng.random(30), "b": rng.random(30)}, np.arange(30) % 3)
    # In floating point 0.1 + 0.2 exceeds 0.3, so the scores of clusters 1 and 2 tie only within the tolerance.
    terms = [Term(np.array([[0, 0, 0], slopes], float), 0.0) for slopes in ([0, 0.3, 0.1], [0, 0, 0.2])]
    tool = replace(tool, scorecard=replace(tool.scorecard, terms=terms, intercepts=np.zeros(3)))
    rows = [{"a": a, "b": b} for a, b in [(1, 1), (0, 0), (1, 1.001), (-1, -1), (0, None), (3, 3)]]
    assert tool.predict(pd.DataFrame(rows)).tolist() == [1, 0, 2, 0, 0, 1]
    return Case(tool, rows)


def create_checkbox_case(rng):
    values = {"tea": ["x", None], "coffee": ["x", None]}
    table = pd.DataFrame(sample_rows(rng, values, 40))
    return Case(fit_all_columns(table, 2 * table["tea"].isna() + table["coffee"].isna()), sample_rows(rng, values, 12))


def create_invalid_case(rng):
    table = pd.DataFrame(sample_rows(rng, {"rating": [1, 2, 3, 4, 5], "scale": ["low", "mid", "high"]}, 60))
    tool = fit_all_columns(table, table["rating"] > 2, types={"scale": ["low", "mid", "high"]})
    rows = [(1, "low"), ("many", "low"), (1, "LOW"), (6, "low"), (None, "low"), (None, None)]
    return Case(tool, [{"rating": rating, "scale": scale} for rating, scale in rows])


def create_scored_case(rng):
    values = {
        "agree": ["Agree", "Disagree", "Neutral", "Strongly agree", "Don't know", None],
        "score": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 99],
        "oak": ["+", "r", "1", "2a", "2", "5", ".", None],
    }
    types = {"score": "rating", "oak": "cover"}
    tool = fit_all_columns(pl.DataFrame(sample_rows(rng, values, 96)), rng.integers(3, size=96), types=types)
    values["agree"] += ["STRONGLY DISAGREE ", "Refused", 4, 9]
    values["oak"] += [3, 0, "2B"]
    return Case(tool, sample_rows(rng, values, 24))


CASES = {
    "scored": create_scored_case,
    "special_text": create_special_text_case,
    "mixed": create_mixed_case,
    "ties": create_tie_case,
    "checkboxes": create_checkbox_case,
    "invalid": create_invalid_case,
}


def write_answers(case, path):
    case.tool.to_xlsx(path, respondents=len(case.rows) + 1)
    workbook = openpyxl.load_workbook(path)
    for number, row in enumerate(case.rows, 1):
        for column, value in enumerate([number, *map(row.get, case.tool.columns)], 1):
            cell = workbook["Score"].cell(HEADER_ROW + number, column, value)
            if isinstance(value, str):
                cell.data_type = "s"
            elif isinstance(value, bool):
                cell.number_format = "General"  # in LibreOffice, a boolean in another format is a number
    workbook.save(path)


@pytest.fixture(scope="module")
def recalculated(tmp_path_factory):
    """For each name in `CASES`, the case and the result cells of its rows, followed by those of an unused row."""
    if shutil.which("soffice") is None:
        pytest.skip("LibreOffice (soffice) is not installed.")
    directory = tmp_path_factory.mktemp("workbooks")
    cases = {name: create_case(np.random.default_rng(0)) for name, create_case in CASES.items()}
    for name, case in cases.items():
        write_answers(case, directory / f"{name}.xlsx")
    command = ["soffice", f"-env:UserInstallation={(directory / 'profile').as_uri()}", "--headless", "--convert-to"]
    paths = [f"{name}.xlsx" for name in cases]
    subprocess.run([*command, "xlsx", "--outdir", "out", *paths], cwd=directory, check=True, timeout=300)
    results = {}
    for name, case in cases.items():
        sheet = openpyxl.load_workbook(directory / "out" / f"{name}.xlsx", data_only=True)["Score"]
        results[name] = (
            case,
            list(sheet.iter_rows(HEADER_ROW + 1, min_col=len(case.tool.columns) + 2, values_only=True)),
        )
    return results


@pytest.mark.parametrize("name", ["special_text", "mixed", "ties", "checkboxes", "scored"])
def test_recalculated_workbook_matches_predict(recalculated, name):
    (tool, rows), results = recalculated[name]
    assert set(results[len(rows)]) == {None}
    for row, (label, _, *probabilities) in zip(rows, results):
        new = {column: [value] for column, value in row.items()}
        with kl.allow_unusual_values(), warnings.catch_warnings(action="ignore", category=kl.UnseenLevelsWarning):
            expected, expected_probabilities = tool.predict(new).tolist()[0], tool.predict_proba(new)[0]
        assert label == (None if expected == -1 else expected), row
        assert_allclose(np.array(probabilities, float), expected_probabilities, atol=1e-9, err_msg=str(row))


def test_workbook_distinguishes_every_special_level(recalculated):
    labels = [result[0] for result in recalculated["special_text"][1][: len(SPECIAL_LEVELS)]]
    assert labels == [SPECIAL_NAMES[index % 6] for index in range(len(SPECIAL_LEVELS))]


def test_workbook_flags_invalid_answers(recalculated):
    results = recalculated["invalid"][1][:6]
    expected_statuses = ["OK", "Check rating", "Check scale", "Check rating", "1 blank", "No answers"]
    assert [result[1] for result in results] == expected_statuses
    assert [result[0] is not None for result in results] == [True, False, False, True, True, False]


def test_user_text_stays_text_and_formulas_use_ordinary_functions(rng, tmp_path):
    functions = set()
    for case in create_special_text_case(rng), create_mixed_case(rng):
        case.tool.to_xlsx(tmp_path / "tool.xlsx", title="=title", respondents=1)
        for sheet in openpyxl.load_workbook(tmp_path / "tool.xlsx"):
            for cell in (cell for row in sheet for cell in row if cell.data_type == "f" or cell.hyperlink):
                assert sheet.title in ("Score", "Workings") and cell.row > HEADER_ROW
                functions |= set(re.findall(r"([\w.]+)\(", cell.value))
    assert functions <= {
        *("AND", "COLUMN", "EXACT", "EXP", "FIND", "IF", "IFERROR", "INDEX", "ISLOGICAL", "ISNUMBER", "ISTEXT", "LEN"),
        *("LN", "LOWER", "MAX", "MID", "NOT", "OR", "ROW", "SUBSTITUTE", "SUM", "SUMIF", "SUMPRODUCT", "TRIM", "VALUE"),
    }


def test_saved_tool_and_workbook_hold_no_single_row(rng, tmp_path):
    table = pd.DataFrame(
        {
            "job": ["secret job", *["cook", "nurse"] * 30],
            "note": ["secret note", *["none", None] * 30],
            "modes": ["Bus;secret mode", *["Bus", "Car", "Bus;Car"] * 20],
            "income": [987654.25, *rng.uniform(1e4, 9e4, 60)],
        },
        index=[f"secret name {index}" for index in range(61)],
    )
    tool = fit_all_columns(table, np.arange(61) % 2, types={"modes": "multiple", "note": "nominal"})
    assert len(tool.columns) == 4
    tool.save(tmp_path / "tool.json")
    tool.to_xlsx(tmp_path / "tool.xlsx", respondents=1)
    with zipfile.ZipFile(tmp_path / "tool.xlsx") as archive:
        text = "".join(archive.read(name).decode() for name in archive.namelist())
    text += (tmp_path / "tool.json").read_text()
    assert "secret" not in text and "nurse" in text
    assert not any(str(int(income)) in text for income in table["income"].nlargest(3))
    assert kl.load(tmp_path / "tool.json").predict(table).tolist() == tool.predict(table).tolist()  # with no warning
