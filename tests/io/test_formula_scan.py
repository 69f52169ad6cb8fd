"""The byte scan that decides whether a file's lines may be copied without formula escaping."""

import csv
import io

import numpy as np
import polars as pl
import pytest

from klados.io.text.formula_escaping import escape_cells
from klados.io.text.formula_scan import has_possible_formula


def scan_rows(rows, sep):
    stream = io.StringIO()
    csv.writer(stream, delimiter=sep).writerows(rows)
    return has_possible_formula(np.frombuffer(stream.getvalue().encode(), np.uint8), sep)


@pytest.mark.parametrize("sep", [",", ";", "\t"])
def test_scan_finds_every_cell_that_is_escaped(sep):
    rng, alphabet = np.random.default_rng(0), list("---11.,;eE+=@'\" \t\u00a0x")
    cells = pl.Series(["".join(rng.choice(alphabet, rng.integers(1, 7))) for _ in range(600)] + ["-1,x", "-1e"])
    formulas = cells.filter(escape_cells(cells) != cells)
    assert len(formulas) > 100
    assert [cell for cell in formulas if not scan_rows([["a", cell]], sep)] == []


@pytest.mark.parametrize("sep", [",", ";", "\t"])
def test_scan_accepts_numbers_dates_and_words(sep):
    cells = ["-1", " -2.5", "-1e-05", "-", "", "2024-05-13", "a-b", "me@example.org", "très bien", "1+1"]
    assert not scan_rows([cells, cells[::-1], ["-1,5" if sep != "," else "a,b"]], sep)
