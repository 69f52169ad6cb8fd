"""Transposed files with several leading columns of labels."""

import polars as pl
import pytest

import klados as kl

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_transpose_builds_names_and_titles_from_label_columns(suffix, tmp_path):
    labels = {"code": ["pice", "pice", "oxal"], "layer": ["tl", "hl", "hl"], "taxon": ["Picea", "Picea", "Oxalis"]}
    frame = pl.DataFrame({**labels, "53": [40, 1, 0], "7": [0, 2, 5], "12": [10, 0, 3]})
    path = tmp_path / f"table.{suffix}"
    (frame.write_csv if suffix == "csv" else frame.write_excel)(path)
    plots = kl.read(path, transpose=True)
    assert plots.columns == ["code", "pice (tl)", "pice (hl)", "oxal (hl)"]
    assert plots.rows()[0][1:] == (40, 1, 0)
    assert list(map(str, kl.agglomerate(plots).names)) == ["53", "7", "12"]
    labels = kl.describe(plots, [0, 1, 0], types="cover").synoptic.species_labels
    assert labels == ["Picea (tl)", "Picea (hl)", "Oxalis (hl)"]


def test_columns_of_categories_stay_rows(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("question,ann,bob,cy\npet,cat,dog,cat\ntown,Graz,Linz,Wien\nage,30,41,52\n")
    assert kl.read(path, transpose=True).shape == (3, 4)
