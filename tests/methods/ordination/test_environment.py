"""`Ordination.fit_environment` against least squares and exhaustive permutation."""

import json
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from xlsxwriter import Workbook

import klados as kl


@pytest.fixture
def tables(rng):
    """Return a table to ordinate, and a second one about its rows."""
    values, names = rng.normal(size=(30, 4)), [f"P{index}" for index in range(30)]
    plots = pl.DataFrame({"plot": names, **dict(zip("abcd", values.T)), "w": rng.uniform(0.5, 3, 30)})
    environment = pl.DataFrame(
        {
            "depth": np.where(np.arange(30) % 7, values[:, 0] + rng.normal(size=30), np.nan),
            "soil": np.where(values[:, 1] > 0.5, "sand", np.where(values[:, 2] > 0, "clay", "peat")),
            "noise": rng.normal(size=30),
            "site": names,
        }
    )
    return plots, environment


def regress(points, values, weights):
    design, roots = np.column_stack([np.ones(len(points)), points]), np.sqrt(weights)
    slopes = np.linalg.lstsq(design * roots[:, None], values * roots)[0]
    total = weights @ (values - np.average(values, weights=weights)) ** 2
    return slopes[1:] / np.hypot(*slopes[1:]), 1 - weights @ (values - design @ slopes) ** 2 / total


def compute_centroids(points, levels, weights):
    centroids = {level: np.average(points[levels == level], 0, weights[levels == level]) for level in np.unique(levels)}
    within = weights @ ((points - [centroids[level] for level in levels]) ** 2).sum(axis=1)
    return centroids, 1 - within / (weights @ ((points - np.average(points, 0, weights)) ** 2).sum(axis=1))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_weighted_fit_with_missing_values_matches_least_squares(tables, scale):
    plots, environment = tables
    axes = kl.ordinate(plots, 3, weights="w")
    scaled = environment.with_columns(pl.col("depth") * scale)
    table = axes.fit_environment(scaled, axes=(3, 1), permutations=9).to_frame()
    points, weights, depths = axes.coordinates[:, [2, 0]], plots["w"].to_numpy(), environment["depth"].to_numpy()
    is_known = ~np.isnan(depths)
    direction, r2 = regress(points[is_known], depths[is_known], weights[is_known])
    assert_allclose(table.filter(column="depth").select("axis_3", "axis_1", "r2", "count").row(0), [*direction, r2, 25])
    centroids, r2 = compute_centroids(points, environment["soil"].to_numpy(), weights)
    soil = table.filter(column="soil")
    assert soil["level"].to_list() == list(centroids)
    assert_allclose(soil.select("axis_3", "axis_1"), list(centroids.values()))
    assert_allclose(soil["r2"], r2)


def test_p_values_approach_those_of_all_permutations(rng):
    axes = kl.ordinate(rng.normal(size=(6, 3)))
    points, ones = axes.coordinates[:, :2], np.ones(6)
    numbers, levels = np.append(rng.normal(size=5), np.nan), np.array(list("aabbbb"))
    number_r2 = [regress(points[:5], np.array(order), ones[:5])[1] for order in permutations(numbers[:5])]
    level_r2 = [compute_centroids(points, np.array(order), ones)[1] for order in permutations(levels)]
    fit = axes.fit_environment({"x": numbers, "kind": levels}, permutations=3000)
    p_values = dict(fit.to_frame().select("column", "p_value").rows())
    expected = [np.mean(np.array(r2) >= r2[0] - 1e-12) for r2 in (number_r2, level_r2)]
    assert_allclose([p_values["x"], p_values["kind"]], expected, atol=0.03)


def test_rows_are_matched_by_name_and_results_are_seeded(tables):
    plots, environment = tables
    axes = kl.ordinate(plots, ignore="w")
    expected = axes.fit_environment(environment.drop("site"), permutations=99).to_frame()
    extra_row = environment[:1].with_columns(site=pl.lit("other"))
    assert axes.fit_environment(pl.concat([environment, extra_row])[::-1], permutations=99).to_frame().equals(expected)
    assert not axes.fit_environment(environment, permutations=99, seed=1).to_frame().equals(expected)
    assert "lacks 2 rows" in str(axes.fit_environment(environment[2:], permutations=0))


def test_unmatched_tables_are_rejected(tables):
    plots, environment = tables
    axes = kl.ordinate(plots, ignore="w")
    with pytest.raises(kl.InputError, match="more than one row named 'P0'"):
        axes.fit_environment(pl.concat([environment, environment[:1]]))
    with pytest.raises(kl.InputError, match="lacks most of the fitted rows"):
        axes.fit_environment(environment.with_columns(pl.col("site").str.to_lowercase()))
    with pytest.raises(kl.InputError, match="has 29 rows, but 30"):
        axes.fit_environment(environment.drop("site")[1:])
    with pytest.raises(kl.InputError, match=r"fitted to axes=\(1, 2\)"):
        axes.plot(axes=(1, 3), environment=axes.fit_environment(environment, permutations=0))


def test_cli_environment_matches_api(cli, tables):
    plots, environment = tables
    plots.drop("w").write_csv("plots.csv")
    environment.fill_nan(None)[::-1].write_csv("sites.csv")
    options = "--environment", "sites.csv", "--environment-columns", "depth,soil"
    output = cli("axes", "plots.csv", *options, "--seed", 3, "--environment-output", "fit.csv", "--json").out
    expected = kl.ordinate(plots, ignore="w").fit_environment(environment, ignore="noise", seed=3).to_frame()
    assert_allclose([row["r2"] for row in json.loads(output)["environment"]], expected["r2"])
    assert_allclose(pl.read_csv("fit.csv")["p_value"], expected["p_value"])
    assert "2 variables fitted" in cli("tree", "plots.csv", "-k", 3, *options, "--hulls", "--map", "map.svg").out


def test_cells_that_are_not_numbers_are_missing(cli, tables):
    plots, environment = tables
    plots, environment = plots.drop("w"), environment.fill_nan(None).with_columns(grade=np.resize(["1", "2", "2a"], 30))
    expected = kl.ordinate(plots).fit_environment(environment).to_frame()
    texts = environment["depth"].cast(str).str.replace(".", ",", literal=True).fill_null("4.07?").scatter(0, "19 - 21")
    environment = environment.with_columns(texts)
    fit = kl.ordinate(plots).fit_environment(environment)
    assert fit.to_frame().equals(expected)
    assert "not numbers, taken as missing: depth (5)" in str(fit)
    assert expected.filter(column="grade")["level"].to_list() == ["1", "2", "2a"]
    with Workbook("data.xlsx") as workbook:
        plots.write_excel(workbook, "plots")
        environment.write_excel(workbook, "sites")
    result = cli("axes", "data.xlsx", "--environment", "data.xlsx", "--environment-sheet", "sites", "--json")
    assert_allclose([row["r2"] for row in result.json["environment"]], expected["r2"])
