"""A report names no row unless `row_names=True` or `--row-names` is given."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.text import Text

import klados as kl
from klados.cli.commands import app
from klados.report import figures

ROW_NAME = re.compile(r"Zed\d\d")
FITS = {
    "cut": lambda table: kl.agglomerate(table).cut(k=3),
    "cut_of_duplicates": lambda table: kl.agglomerate(table).cut(k=43),
    "cut_of_axes": lambda table: kl.agglomerate(kl.ordinate(table, 2)).cut(k=3),
    "medoids": lambda table: kl.kmedoids(table, 3),
    "prototypes": lambda table: kl.kprototypes(table, 3),
    "approximate_cut": lambda table: kl.approximate_ward(table).cut(k=3),
    "runs": lambda table: kl.segment(table, 3),
    "breaks": lambda table: kl.fisher(table, 3, column="x"),
}


@pytest.fixture
def table(rng):
    values = rng.normal(size=(48, 2)) + 6 * (np.arange(48) // 16)[:, None]
    return pd.DataFrame({"name": [f"Zed{row:02}" for row in range(48)], "x": values[:, 0], "y": values[:, 1]})


@pytest.fixture
def read_names(monkeypatch):
    """Return a function that finds the row names in a report's HTML, and in the text of the figures drawn for it."""
    figure_texts, save_plot = [], figures.save_plot

    def record_figure_text(ax, *arguments):
        save_plot(ax, *arguments)
        figure_texts.append(" ".join(text.get_text() for text in ax.figure.findobj(Text)))

    def read_names(path):
        html = re.sub(r"base64,[^\"']+", "", path.read_text())
        assert len(figure_texts) == path.read_text().count("<img") > 0
        names = set(ROW_NAME.findall(" ".join([html, *figure_texts])))
        figure_texts.clear()
        return names

    monkeypatch.setattr(figures, "save_plot", record_figure_text)
    return read_names


@pytest.mark.parametrize("kind", FITS)
def test_report_names_rows_only_on_request(kind, table, read_names, tmp_path):
    result, path = FITS[kind](table), tmp_path / "report.html"
    result.report(path, table, illustrative="all", resamples=0)
    assert not read_names(path)
    result.report(path, table, resamples=0, row_names=True)
    assert bool(read_names(path)) == (kind != "breaks")  # a histogram has no single rows


def test_report_on_dissimilarities_names_rows_only_on_request(table, read_names, tmp_path):
    matrix, path = kl.dissimilarity(table), tmp_path / "report.html"
    for row_names in False, True:
        kl.agglomerate(matrix, "average").cut(k=3).report(path, matrix, resamples=0, row_names=row_names)
        assert len(read_names(path)) == 48 * row_names


@pytest.mark.parametrize("command", ["tree", "tree --axes 2", "medoids", "modes", "segment", "breaks --column x"])
def test_command_names_rows_only_on_request(command, table, read_names, tmp_path):
    table.to_csv(tmp_path / "table.csv", index=False)
    report, crosstab = tmp_path / "report.html", tmp_path / "crosstab.xlsx"
    name, *options = command.split()
    arguments = [name, str(tmp_path / "table.csv"), *options, "-k", "3", "--resamples", "0", "--report", str(report)]
    assert CliRunner().invoke(app, [*arguments, "--illustrative", "all", "--crosstab", str(crosstab)]).exit_code == 0
    assert not read_names(report)
    with zipfile.ZipFile(crosstab) as workbook:
        assert not any(ROW_NAME.search(workbook.read(part).decode()) for part in workbook.namelist())
    assert CliRunner().invoke(app, [*arguments, "--row-names"]).exit_code == 0
    assert bool(read_names(report)) == (name != "breaks")


def test_illustrative_name_column_requires_row_names(table, read_names, tmp_path):
    result, path = kl.kmedoids(table, 3), tmp_path / "report.html"
    with pytest.raises(kl.InputError, match="row_names=True"):
        result.report(path, table, illustrative="name", resamples=0)
    result.report(path, table, illustrative="name", resamples=0, row_names=True)
    assert len(read_names(path)) == 48
    table.to_csv(tmp_path / "table.csv", index=False)
    arguments = [
        "medoids",
        str(tmp_path / "table.csv"),
        "--illustrative",
        "name",
        "--crosstab",
        str(tmp_path / "x.xlsx"),
    ]
    assert "--row-names" in str(CliRunner().invoke(app, arguments).exception)
    assert CliRunner().invoke(app, [*arguments, "--row-names"]).exit_code == 0


def test_dendrogram_has_no_leaf_labels_after_dropping_row_names(table):
    _, draw = FITS["cut"](table).drop_row_names().list_figures()[0]
    assert not draw().get_xticklabels()
