"""Every workbook rejects a text that exceeds the cell limit of xlsx, instead of truncating it."""

import numpy as np
import polars as pl
import pytest
from openpyxl import load_workbook
from scipy.sparse import csr_array

import klados as kl

MAX_TEXT_LENGTH = 32_767
LABELS = np.repeat([0, 1], 20)
COUNTS = np.column_stack([LABELS * 3, 2 - 2 * LABELS])


def write_banner(path, text):
    kl.describe({"answer": ["no"] * 20 + [text] * 20}, LABELS, types="nominal").to_xlsx(path)


def write_synoptic_table(path, text):
    kl.describe(pl.DataFrame(COUNTS, ["oak", text]), LABELS, types="cover").synoptic.to_xlsx(path)


def write_top_terms(path, text):
    kl.describe(csr_array(COUNTS), LABELS, feature_names=["cat", text]).to_xlsx(path)


def write_typing_tool(path, text):
    tool = kl.fit_typing_tool({"answer": ["no"] * 20 + ["yes"] * 20}, LABELS)
    tool.to_xlsx(path, title=text, respondents=1)


@pytest.mark.parametrize("write", [write_banner, write_synoptic_table, write_top_terms, write_typing_tool])
def test_text_is_written_whole_or_rejected(write, tmp_path):
    path, text = tmp_path / "out.xlsx", "x" * MAX_TEXT_LENGTH
    write(path, text)
    content = path.read_bytes()
    assert any(text in row for row in load_workbook(path).worksheets[0].values)
    with pytest.raises(kl.InputError, match=r"starts 'xxx.* 32,768 characters.* Shorten it"):
        write(path, text + "x")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == content
