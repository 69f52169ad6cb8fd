"""Names, levels and titles stay text in terminals, pages, plots, workbooks and CSV files."""

import csv
import io
import re
from pathlib import Path
from xml.dom import minidom

import numpy as np
import openpyxl
import polars as pl
import pytest
from scipy.sparse import csr_array

import klados as kl

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")

TEXTS = [
    "=INJECTED(1)",
    "</script><img src=x>",
    r"$\bad{$ [/]",
    "\x1b[2J\x07\ufffe",
    "{=INJECTED(2)}",
    "<r></r></is></c><c><f>INJECTED(3)</f><is><r></r>",
    "日本語 \u202eمرحبا",
    "@" + "long" * 100,
]
LABELS = np.array(TEXTS)[np.arange(48) % 4]
COUNTS = np.random.default_rng(0).poisson(0.2 + 8 * np.eye(4)[np.arange(48) % 4].repeat(2, axis=1)).astype(float)
SPECIES = pl.DataFrame(COUNTS, TEXTS)
SURVEY = SPECIES.with_columns(
    pl.Series(name, np.array(TEXTS)[(SPECIES[name].to_numpy() // 2).astype(int) % 8]) for name in TEXTS[::2]
)

RESULTS = {
    "mixture": lambda: kl.fit_mixture(SURVEY, 2, n_init=1, max_iter=3).named(TEXTS[:2]),
    "typing_tool": lambda: kl.fit_typing_tool(SURVEY, LABELS, min_columns=8, folds=2),
    "banner": lambda: kl.describe(SURVEY, LABELS, types={TEXTS[0]: {"rating": TEXTS}}),
    "synoptic": lambda: kl.describe(SPECIES, LABELS, types="cover").synoptic,
    "terms": lambda: kl.describe(csr_array(COUNTS), LABELS, feature_names=TEXTS),
    "environment": lambda: kl.ordinate(SPECIES, 2).fit_environment(SURVEY, permutations=9),
}


def assert_no_control_characters(text):
    assert not re.search("[\x07\x1b\u202e]", text)


def assert_no_injected_formula(path):
    cells = [cell for sheet in openpyxl.load_workbook(path) for row in sheet for cell in row]
    assert any("INJECTED" in cell.value for cell in cells if cell.data_type == "s")
    formulas = [getattr(cell.value, "text", cell.value) for cell in cells if cell.data_type == "f"]
    assert [formula for formula in formulas if formula.startswith("=INJECTED")] == []


@pytest.mark.parametrize("name", RESULTS)
def test_result_outputs_escape_text(name, tmp_path):
    result = RESULTS[name]()
    assert "INJECTED" in str(result)
    assert_no_control_characters(str(result))
    assert "<img src=x" not in result._repr_html_()
    if hasattr(result, "to_xlsx"):
        result.to_xlsx(tmp_path / "out.xlsx", **({"respondents": 2} if name == "typing_tool" else {}))
        assert_no_injected_formula(tmp_path / "out.xlsx")
    if name in ("mixture", "terms"):
        result.plot().figure.savefig(svg := io.StringIO(), format="svg")
        assert minidom.parseString(svg.getvalue()).documentElement.tagName == "svg"


@pytest.mark.parametrize(
    "arguments",
    [
        ("mixture", "survey.parquet", "-k", 2, "--n-init", 1, "--max-iter", 3, "--probabilities", "-o"),
        ("describe", "survey.parquet", "--by", TEXTS[0], "-o"),
        ("indval", "plots.parquet", "--by", "group", "--permutations", 9, "-o"),
        ("axes", "species.parquet", "--environment", "survey.parquet", "--permutations", 9, "--environment-output"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_command_outputs_escape_text(arguments, cli):
    SURVEY.write_parquet("survey.parquet")
    SPECIES.write_parquet("species.parquet")
    SPECIES.with_columns(group=LABELS).write_parquet("plots.parquet")
    result = cli(*arguments, "out.csv")
    assert result.code == 0, result.err
    assert_no_control_characters(result.out + result.err)
    cells = [cell for row in csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines()) for cell in row]
    assert any("INJECTED" in cell for cell in cells)
    assert [cell for cell in cells if cell.startswith(("=", "@"))] == []


def test_very_long_text_does_not_enlarge_profile_plot():
    long_text = "word " * 8000
    table = {long_text: [f"{long_text}a", "b"] * 10, "x": range(20)}
    assert kl.describe(table, [long_text, "other"] * 10).plot().figure.get_size_inches().max() < 20
