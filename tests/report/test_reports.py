"""Cluster names, reports, crosstabs and the evaluation commands."""

import html
import re
from pathlib import Path

import dask.array as da
import numpy as np
import openpyxl
import polars as pl
import pytest
import xarray as xr
from fixture_files import ROOT, read_reference_table
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl

NAMES = ["=1+1", 'Old, "settled"', "<b>$x^$"]
METHODS = {
    "breaks": lambda table: kl.fisher(table, 3, column="income"),
    "cut": lambda table: kl.agglomerate(table, "average", ignore="cable").cut(k=3).consolidate(),
    "minimum size": lambda table: kl.agglomerate(table, connectivity="sequence").cut(k=3, min_size=4),
    "modes": lambda table: kl.kmodes(table, 3, seed=4, weights="televisions"),
    "prototypes": lambda table: kl.kprototypes(table, 3, types={"cars": "nominal"}, column_weights={"income": 3}),
    "medoids": lambda table: kl.kmedoids(table, 3, metric="minkowski", p=3, columns=["income", "cars"]),
    "from rows": lambda table: kl.kmedoids(
        table, init=[0, 1, 2], metric="minkowski", p=np.inf, columns=["income", "cars"]
    ),
    "runs": lambda table: kl.segment(table, 3, columns=["income", "cars"], min_size=2),
    "axes": lambda table: kl.agglomerate(kl.ordinate(table, 3, rare=0.1, weights="televisions")).cut(k=3),
    "approximate": lambda table: kl.approximate_ward(table, 12, columns=["income", "cars"]).cut(k=3),
}


def read_report_text(path):
    return html.unescape(re.sub("<[^>]*>", " ", Path(path).read_text("utf-8").partition("<body>")[2]))


@pytest.mark.parametrize("method", METHODS)
def test_cluster_names_appear_in_every_output(method, students, tmp_path):
    unnamed = METHODS[method](students)
    named = unnamed.named(NAMES)
    named.save(tmp_path / "model.json")
    assert_array_equal(named.labels, unnamed.labels)
    assert kl.load(tmp_path / "model.json").predict(students).tolist() == [NAMES[c] for c in unnamed.predict(students)]
    assert named.to_frame()["cluster"].to_list() == [NAMES[cluster] for cluster in unnamed.labels]
    assert list(kl.describe(students, named).clusters) == NAMES
    assert all(name in str(named) for name in NAMES)
    figure = named.plot().figure
    figure.canvas.draw()
    assert any("=1+1" in text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text")))


@pytest.mark.parametrize("method", METHODS)
def test_report_contains_script_that_reproduces_result(method, students, tmp_path):
    result = METHODS[method](students).named(NAMES)
    result.report(tmp_path / "r.html", students, illustrative="cable", resamples=2)
    page, namespace = (tmp_path / "r.html").read_text("utf-8"), {"data": students}
    exec(html.unescape(re.search("<pre>(.*)</pre>", page, re.S)[1]), namespace)
    assert namespace["result"].to_frame().equals(result.to_frame())
    assert "<b>" not in page
    headings = [heading for heading in re.findall("<h2>(.*)</h2>", page) if heading != "Pictures"]
    assert headings == ["What was found", "The groups", "Method", "The groups side by side"]
    assert page.index("<img") < page.index("<table")
    assert "The 35 rows fall into 3 groups" in page
    assert "2 times" in page


def test_describe_rejects_rows_that_differ_from_fitted_rows(students):
    cut = kl.agglomerate(students).cut(k=3)
    for other in students.reverse(), students.with_columns(pl.col("student") + 1000):
        with pytest.raises(kl.InputError, match="when clustered"):
            kl.describe(other, cut)
    assert cut.predict(students.row(4, named=True)).tolist() == [cut.labels[4]]


def test_predict_returns_cluster_names_for_dask_and_xarray():
    breaks = kl.fisher([1, 9], 2).named({1: "high"})
    assert breaks.predict(da.from_array(np.array([0, np.nan, 8]), 2)).compute().tolist() == ["0", None, "high"]
    assert breaks.predict(xr.DataArray([[8.0]], dims=("y", "x"))).sel(y=0, x=0).item() == "high"


@pytest.mark.parametrize("names", [["a"], {"x": "y"}, "ab", ["a", "a"], ["a", " "], {2: "c"}])
def test_named_rejects_invalid_names(names):
    with pytest.raises(kl.InputError, match=r"name|no cluster"):
        kl.fisher([1, 9], 2).named(names)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_cluster_names_are_written_as_text(suffix, cli, students_file):
    name_options = [argument for name in NAMES for argument in ("--names", name)]
    result = cli("modes", students_file, "-k", 3, *name_options, "-o", f"a.{suffix}", "--save", "m.json", "--json").json
    cli("predict", "m.json", students_file, "-o", f"b.{suffix}")
    for name in "ab":
        assert kl.read(f"{name}.{suffix}")["cluster"].to_list() == [
            result["cluster_names"][c] for c in result["labels"]
        ]
    if suffix == "csv":
        assert ",=1+1" not in Path("a.csv").read_text()


def test_labelled_missing_code_applies_to_new_file(recwarn):
    first_wave, second_wave = (ROOT / "examples" / f"wave{number}.sav" for number in (1, 2))
    result = kl.kmodes(kl.read(first_wave, na=[8]), 3, ignore=["age", "weight"], missing="level")
    assert_array_equal(result.predict(kl.read(second_wave)), result.predict(kl.read(second_wave, na=[8])))
    assert not recwarn


def test_crosstab_matches_weighted_means_and_exports_to_xlsx(rng, tmp_path):
    group, weights = rng.integers(2, size=3000), rng.lognormal(size=3000)
    responses = np.where(rng.random(3000) < 0.1 + 0.8 * group, "=yes", "no")
    table = pl.DataFrame({"q": responses, "year": 2000 + 10 * group + rng.integers(5, size=3000)})
    description = kl.describe(table, group, weights=weights)
    rows_by_key = {row[:2]: row[3:6] for row in description.crosstab.rows()}
    for key, values in {("q", "=yes"): 100.0 * (responses == "=yes"), ("year", None): table["year"].to_numpy()}.items():
        assert_allclose(
            rows_by_key[key], [np.average(values, weights=weights * mask) for mask in (1 - group, group, 1)]
        )
    description.to_xlsx(tmp_path / "t.xlsx")
    (column_cell, *_), (level_cell, total, low, _, high) = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A7:E8"]
    assert (column_cell.value, level_cell.value, level_cell.data_type) == ("q", "=yes", "s")
    assert_allclose([100 * cell.value for cell in (low, high, total)], rows_by_key["q", "=yes"])
    assert len({cell.fill.fgColor.rgb for cell in (low, high, total)}) == 3
    assert "2007" in str(description)
    assert "<0.001" in str(description)
    assert description.eta_squared["p_value"].min() > 0


def test_report_separates_active_and_illustrative_columns(tmp_path):
    table = pl.DataFrame(
        {"name": [f"person {row}" for row in range(200)], "x": np.arange(200) // 100 * 50 + np.arange(200) % 7}
    )
    table = table.with_columns(kind=pl.when(pl.col("x") > 20).then(pl.lit("far")).otherwise(pl.lit("near")))
    kl.kmedoids(table, 2, columns="x").report(tmp_path / "r.html", table, illustrative="kind")
    text = read_report_text(tmp_path / "r.html")
    assert re.search(
        r"defines it\s+x:\s+\w+\s+mean \d+, against 28 overall\s+Also, among the illustrative columns\s+kind", text
    )
    assert "All the groups are stable" in text
    assert "person" not in text


def test_report_accepts_raster(tmp_path):
    image = np.load(ROOT / "examples" / "image.npy")[0]
    for result in kl.fisher(image, 3), kl.agglomerate(image, connectivity="grid").cut(k=3):
        result.report(tmp_path / "r.html", image)
        assert "fall into 3 groups" in read_report_text(tmp_path / "r.html")


def test_report_accepts_dissimilarity_matrix(tmp_path):
    counts = read_reference_table("counts")
    matrix = kl.Dissimilarity.from_condensed(kl.dissimilarity(counts, "bray_curtis").condensed)
    cut = kl.agglomerate(matrix).cut(k=3)
    cut.report(tmp_path / "a.html", matrix)
    cut.report(tmp_path / "b.html", counts)
    assert "20 times" in read_report_text(tmp_path / "a.html")
    assert "stability was not measured" in read_report_text(tmp_path / "b.html")  # the fit did not use `counts`


def test_profile_plot_shows_values_and_untruncated_labels():
    question = "How often in the last twelve months have you been to the cinema, the theatre or a concert?"
    ax = kl.describe({question: ["often"] * 3 + ["never"] * 5}, [0] * 4 + [1] * 4).plot()
    assert ax.get_yticklabels()[0].get_text().replace("\n", " ") == f"{question}: often"
    assert [text.get_text() for text in ax.texts] == ["75%", "0%", "38%"]


@pytest.mark.parametrize("missing", ["skip", "level"])
def test_prototypes_plot_matches_description_plot(missing):
    table = read_reference_table("mixed_missing")
    result = kl.kprototypes(table, 3, missing=missing)
    actual, expected = result.plot(), kl.describe(table, result, missing=missing).plot()
    assert [text.get_text() for text in actual.texts] == [text.get_text() for text in expected.texts]


def test_compare_k_and_stability_commands_report_scores(cli, students, students_file):
    scores = cli("compare-k", students_file, "--method", "medoids", "--ks", "2-3,5", "--json").json
    assert scores == kl.compare_k(students, "medoids", ks=[2, 3, 5]).to_dict(as_series=False)
    cli("tree", students_file, "--axes", 3, "--names", "a, b", "-k", 2, "--save", "m.json", "--crosstab", "t.xlsx")
    by_model = cli("stability", students_file, "--model", "m.json", "--resamples", 3, "--json").json
    by_options = cli("stability", students_file, "--axes", 3, "-k", 2, "--resamples", 3, "--json").json
    assert by_model["cluster"] == ["a", "b"]
    assert_allclose(by_model["jaccard"], by_options["jaccard"])
    assert "--ks takes" in cli("compare-k", students_file, "--ks", "two").err


def test_report_omits_directories_from_command_line(cli, students_file):
    cli("tree", students_file, "--title", "A/B.c", f"--report={Path.cwd() / 'r.html'}")
    assert "klados tree students.csv --title A/B.c --report=r.html" in read_report_text("r.html")


def test_script_names_the_initial_centers(rng, tmp_path):
    rows = rng.normal(size=(40, 2))
    kl.kprototypes(rows, init=rows[:2]).report(tmp_path / "report.html", rows, resamples=2)
    assert "init=initial_centers" in (tmp_path / "report.html").read_text("utf-8")
