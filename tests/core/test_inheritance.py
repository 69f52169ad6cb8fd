"""A call that takes a clustering treats missing codes and missing values as its fit did."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import klados as kl
from klados.plot.map_axes import compute_map_axes

GROUPS = np.arange(60) % 2
FIT_FUNCTIONS = {
    "tree": lambda data: kl.agglomerate(data).cut(k=2),
    "kmodes": lambda data: kl.kmodes(data, 2, ignore=["x"]),
    "kprototypes": lambda data: kl.kprototypes(data, 2),
    "scores": lambda data: kl.kprototypes(kl.ordinate(data), 2),
    "fisher": lambda data: kl.fisher(data, 2, column="x"),
}


@pytest.fixture
def coded_file(tmp_path, rng):
    frame = pd.DataFrame({name: 1 + 3 * GROUPS + rng.integers(2, size=60) for name in "xyz"})
    frame["color"] = np.array(["red", "blue"])[GROUPS]
    frame["z"] = frame["z"].astype(str)
    frame.loc[:4, "x"], frame.loc[5:9, "y"], frame.loc[10:12, "z"], frame.loc[13:15, "color"] = -1, -1, "skip", "skip"
    frame.to_csv(tmp_path / "coded.csv", index=False)
    return tmp_path / "coded.csv"


@pytest.mark.parametrize("method_name", FIT_FUNCTIONS)
def test_missing_codes_of_fit_apply_to_raw_data(method_name, coded_file):
    masked, raw = kl.read(coded_file, na=[-1, "skip"]), pl.read_csv(coded_file)
    result = FIT_FUNCTIONS[method_name](masked)
    assert_allclose(kl.silhouette(raw, result), kl.silhouette(masked, result))
    assert kl.stability(raw, result, resamples=2).equals(kl.stability(masked, result, resamples=2))
    assert str(kl.describe(raw, result)) == str(kl.describe(masked, result))
    if method_name != "fisher":  # its map has other columns, whose codes the fit does not record
        assert_allclose(compute_map_axes(raw, result).coordinates, compute_map_axes(masked, result).coordinates)


@pytest.mark.parametrize("options", [[], ["--drop-missing"]])
def test_stability_command_applies_missing_codes_of_model(cli, coded_file, options):
    na_options = "--na", "-1", "--na", "skip"
    cli("tree", coded_file, *na_options, *options, "-k", 2, "--save", "model.json")
    arguments = "stability", coded_file, "--model", "model.json", "--resamples", 2, "--json"
    assert cli(*arguments).json == cli(*arguments, *na_options).json


def test_missing_codes_of_fit_apply_to_dask_frame(coded_file):
    dask_frame = pytest.importorskip("dask.dataframe").from_pandas(pd.read_csv(coded_file), npartitions=2)
    masked = kl.read(coded_file, na=[-1, "skip"])
    result = kl.kprototypes(masked, 2)
    assert_allclose(kl.describe(dask_frame, result).numbers["mean"], kl.describe(masked, result).numbers["mean"])
    assert compute_map_axes(dask_frame, result).missing_count == 13


@pytest.mark.parametrize("method_name", ["tree", "kmodes"])
def test_first_map_axis_separates_clusters_and_not_incomplete_rows(method_name, rng):
    answers = np.where(rng.random((60, 9)) < 0.1, 1 - GROUPS[:, None], GROUPS[:, None])
    cells = np.array(["yes", "no"], object)[answers]
    cells[:4, 3:], cells[4:8, 1:] = None, None
    cells[8:14, :5] = None
    frame = pl.DataFrame(dict(zip("abcdefghx", cells.T.tolist())))
    axes = compute_map_axes(frame, FIT_FUNCTIONS[method_name](frame))
    assert abs(np.corrcoef(axes.coordinates[:, 0], GROUPS)[0, 1]) > 0.85
    variables = axes.projection.variables
    assert not variables.contributions[variables.level == "(missing)"].any()
    assert not axes.masses[4:8].any()


def test_report_on_bare_vector_measures_stability(tmp_path, rng):
    values = 20 * GROUPS + rng.normal(size=60)
    kl.fisher(values, 2).report(tmp_path / "report.html", values, resamples=2)
    assert "All the groups are stable" in (tmp_path / "report.html").read_text("utf-8")
