"""The synoptic table against its definitions, and in a workbook and a report."""

import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from python_calamine import CalamineWorkbook
from scipy.stats import fisher_exact

import klados as kl

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

LABELS = np.repeat(["fen", "heath", "wood"], [6, 10, 20])


@pytest.fixture
def plots(rng):
    """Return the covers of 12 species, of which every fourth is indifferent to the clusters."""
    is_preferred = np.unique(LABELS, return_inverse=True)[1][:, None] == np.arange(12) % 4
    covers = (rng.random((36, 12)) < np.where(is_preferred, 0.85, 0.15)) * rng.integers(1, 60, (36, 12))
    covers[:, 11] = rng.integers(1, 9, 36)
    return pl.DataFrame(covers, [f"species {index}" for index in range(12)])


def get_synoptic(plots, labels=LABELS, **options):
    return kl.describe(plots, labels, types="cover", **options).synoptic


def test_statistics_match_definitions(plots):
    equalizing_weights = np.repeat([1 / 6, 1 / 10, 1 / 20], [6, 10, 20])
    table = get_synoptic(plots).to_frame()
    assert len(table) == 36
    for species, cluster, constancy, phi, p_value, is_diagnostic in table.rows():
        is_present, is_member = plots[species].to_numpy() > 0, cluster == LABELS
        covariance = np.cov(is_present, is_member, aweights=equalizing_weights)
        expected_phi = 0 if is_present.all() else covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
        counts = [[np.sum(rows & cells) for cells in (is_present, ~is_present)] for rows in (is_member, ~is_member)]
        expected_p = fisher_exact(counts, "greater").pvalue
        assert_allclose([constancy, phi, p_value], [is_present[is_member].mean(), expected_phi, expected_p], atol=1e-12)
        assert is_diagnostic == (expected_phi >= 0.25 and expected_p < 0.05)


def test_species_are_sorted_by_indicated_cluster_and_phi(plots):
    synoptic = get_synoptic(plots.with_columns(absent=0))
    table = synoptic.to_frame()
    best = table.filter("is_diagnostic").sort("phi", descending=True).unique("species", keep="first")
    expected = best.sort("cluster", "phi", descending=[False, True])["species"].to_list()
    species = table["species"].unique(maintain_order=True).to_list()
    assert species[: len(expected) + 1] == [*expected, "species 11"]
    assert "absent" not in species
    strict = synoptic.with_thresholds(min_phi=0.7, alpha=0.001).to_frame()
    assert strict["is_diagnostic"].equals((strict["phi"] >= 0.7) & (strict["p_value"] < 0.001))
    with pytest.raises(kl.InputError, match="min_phi"):
        synoptic.with_thresholds(min_phi=25)


def test_frequency_weights_equal_copies_and_survey_weights_have_no_scale(plots, rng):
    weights = rng.integers(0, 4, 36)
    rows = np.arange(36).repeat(weights)

    def get_statistics(*arguments, **options):
        return get_synoptic(*arguments, **options).to_frame().sort("species", "cluster")[:, 2:5]

    assert_allclose(
        get_statistics(plots, weights=weights, weight_kind="frequency"),
        get_statistics(plots[rows], LABELS[rows]),
        atol=1e-12,
    )
    assert_allclose(get_statistics(plots, weights=np.full(36, 1000.0)), get_statistics(plots), atol=1e-12)


def test_mostly_absent_species_give_the_same_results(plots):
    padded = plots.with_columns(**{f"absent {index}": 0 for index in range(120)})
    dense, sparse = get_synoptic(plots), get_synoptic(padded)
    assert sparse.to_frame().equals(dense.to_frame())
    assert [row.p_value for row in sparse.list_indicators(0)] == [row.p_value for row in dense.list_indicators(0)]


def test_only_covers_and_ecological_metrics_have_a_synoptic_table(plots):
    for data, options in (plots, {"metric": "Bray-Curtis"}), (kl.ordinate(plots, metric="hellinger"), {}):
        cut = kl.agglomerate(data, "average", **options).cut(k=3)
        assert kl.describe(plots, cut).synoptic.to_frame().equals(get_synoptic(plots, cut.labels).to_frame())
    with pytest.raises(kl.InputError, match="types='cover'"):
        _ = kl.describe(plots, LABELS).synoptic


def test_workbook_has_the_synoptic_table_and_the_indicators_of_indval(plots, tmp_path):
    plots = plots.rename({"species 0": "=1+1"})
    description = kl.describe(plots, LABELS, types="cover")
    description.to_xlsx(tmp_path / "table.xlsx")
    workbook = CalamineWorkbook.from_path(tmp_path / "table.xlsx")
    assert workbook.sheet_names[:2] == ["Synoptic table", "Indicator species"]
    synoptic, indicators = (
        [
            row
            for row in workbook.get_sheet_by_index(index, load_merged_cells=False).to_python()
            if row[0] in plots.columns
        ]
        for index in (0, 1)
    )
    table = description.synoptic.to_frame()
    assert [row[0] for row in synoptic] == table["species"][::3].to_list()
    assert_allclose([cell for row in synoptic for cell in row[1:7:2]], 100 * table["constancy"])
    assert_allclose(
        [cell for row in synoptic for cell in row[2:7:2] if cell], 100 * table.filter("is_diagnostic")["phi"]
    )
    expected = kl.indval(plots, LABELS).filter("is_best", pl.col("p_value") < 0.05)
    assert [row[0] for row in indicators] == expected["species"].to_list()
    assert_allclose([row[1:5] for row in indicators], expected.select("indval", "specificity", "fidelity", "p_value"))


def test_report_leads_with_species_and_hides_row_names(plots, rng, tmp_path):
    names = pl.Series("plot", [f"secret{index}" for index in range(36)])
    plots = plots.rename({"species 0": "<b>reed"}).insert_column(0, names)
    environment = pl.DataFrame({"plot": names, "pH": rng.normal(size=36)})
    cut = kl.agglomerate(plots, metric="hellinger").cut(k=3)
    cut.report(tmp_path / "report.html", plots, environment=environment, resamples=0)
    page = (tmp_path / "report.html").read_text()
    assert re.findall("<h2>(.*?)</h2>", page)[1:4] == ["Indicator species", "Synoptic table", "Environment"]
    assert ["&lt;b&gt;reed" in page, "<b>reed" in page, "secret" in page] == [True, False, False]


def test_cli_synoptic_table_takes_thresholds(cli, plots):
    plots.with_columns(pl.all().replace(0, None), type=LABELS).write_csv("plots.csv")
    cli("indval", "plots.csv", "--by", "type", "--types", "cover", "--synoptic", "table.xlsx", "--min-phi", 0.7)
    rows = CalamineWorkbook.from_path("table.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    expected = get_synoptic(plots).with_thresholds(min_phi=0.7).to_frame().filter("is_diagnostic")["phi"]
    assert_allclose([cell for row in rows if row[0] in plots.columns for cell in row[2:7:2] if cell], 100 * expected)


def test_workbook_has_weighted_mean_covers_and_a_banner_of_only_other_columns(plots, rng):
    weights = rng.uniform(0.5, 2, 36)
    kl.describe(plots, LABELS, types="cover", weights=weights).to_xlsx("species.xlsx")
    workbook = CalamineWorkbook.from_path("species.xlsx")
    assert workbook.sheet_names == ["Synoptic table", "Indicator species", "Mean cover"]
    means = {row[0]: row[1:5] for row in workbook.get_sheet_by_index(2, load_merged_cells=False).to_python()}
    masks = [*(name == LABELS for name in ("fen", "heath", "wood")), np.ones(36, bool)]
    for column in plots:
        assert_allclose(means[column.name], [np.average(column, weights=weights * mask) for mask in masks])

    kl.describe(plots.with_columns(pH=weights), LABELS, types={"species *": "cover"}).to_xlsx("sites.xlsx")
    rows = CalamineWorkbook.from_path("sites.xlsx").get_sheet_by_name("Clusters", load_merged_cells=False).to_python()
    assert [row[0] for row in rows if "(mean)" in row[0]] == ["pH (mean)"]
