"""The members that all results share: the selection of k, `predict`, and names with one meaning."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from fixture_files import ROOT
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl

SAVED_DIRECTORY = ROOT / "tests" / "saved"
NUMERIC_COLUMNS = ["income", "televisions", "cars"]
CURVES = {
    "breaks": (lambda table: kl.fisher(table, column="income"), ["k", "inertia", "gain", "ratio", "explained", "bic"]),
    "prototypes": (
        lambda table: kl.kprototypes(table, max_k=4, gamma="balanced", transforms=None),
        ["k", "cost", "gain"],
    ),
    "medoids": (lambda table: kl.kmedoids(table, max_k=4, metric="gower"), ["k", "cost", "gain"]),
    "runs": (lambda table: kl.segment(table, 3, columns=NUMERIC_COLUMNS), ["k", "within", "gain", "explained"]),
}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", CURVES)
def test_saved_k_selection_matches_new_fit(name, version, students):
    fit, expected_columns = CURVES[name]
    expected, loaded = fit(students), kl.load(SAVED_DIRECTORY / f"version_{version}" / f"{name}.json")
    assert list(loaded.curve.columns) == list(expected.curve.columns) == expected_columns
    assert_allclose(loaded.curve.to_numpy(), expected.curve.to_numpy())
    assert loaded.suggestion == expected.suggestion
    assert loaded.plot().has_data()
    assert loaded.list_figures()[-1][1]().get_xlabel() == "Number of clusters"


@pytest.mark.parametrize(("name", "expected_k_count"), [("breaks", 10), ("prototypes", 4)])
def test_format_1_keeps_curve_without_suggestion(name, expected_k_count):
    loaded = kl.load(SAVED_DIRECTORY / f"{name}.json")
    assert (list(loaded.curve.columns), len(loaded.curve)) == (CURVES[name][1], expected_k_count)
    assert loaded.suggestion is None
    assert "By number of" in str(loaded)
    assert loaded.plot().has_data()


def test_curve_raises_without_k_selection(students):
    with pytest.raises(kl.InputError, match="Fit again without k"):
        kl.kmedoids(students, 2).plot_curve()
    cut = kl.agglomerate(students).cut(k=2)
    assert cut.suggestion == cut.tree.suggestion
    with pytest.raises(kl.InputError, match="plot_heights"):
        cut.plot_curve()


POINTS = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0, 0], [9, 0], [0, 9]], 20, axis=0)
TABLE = pd.DataFrame(POINTS, columns=["x", "y"])
FITS = {
    "prototypes": lambda table: kl.kprototypes(table, 3),
    "medoids": lambda table: kl.kmedoids(table, 3),
    "runs": lambda table: kl.segment(table, 3),
    "cut": lambda table: kl.agglomerate(table).cut(k=3),
    "approximate_cut": lambda table: kl.approximate_ward(table, 12).cut(k=3),
}


@pytest.mark.parametrize("name", FITS)
def test_predict_labels_dask_collections_and_unknown_rows(name):
    result = FITS[name](TABLE)
    new = TABLE.copy()
    new.iloc[7] = np.nan
    expected = np.where(np.arange(len(new)) == 7, -1, result.labels)
    assert_array_equal(result.predict(new), expected)
    assert_array_equal(result.predict(da.from_array(new.to_numpy(), (25, 1))).compute(), expected)
    lazy_names = result.named(["a", "b", "c"]).predict(dd.from_pandas(new, 3))
    assert lazy_names.compute().fillna("none").tolist() == np.take(["a", "b", "c", "none"], expected).tolist()


@pytest.mark.parametrize("by", ["centers", "rows"])
def test_cut_predicts_dask_frame_by_other_centers(by):
    cut = FITS["cut"](TABLE)
    assert_array_equal(cut.predict(dd.from_pandas(TABLE, 3), by=by).compute(), cut.predict(TABLE, by=by))


def test_raster_cut_predicts_dask_frame_of_cells():
    cut = kl.agglomerate(POINTS.reshape(6, 10, 2), connectivity="grid").cut(k=3)
    assert_array_equal(cut.predict(dd.from_array(POINTS, 25)).compute(), cut.labels.ravel())


def test_pooled_breaks_predict_dask_frame():
    breaks = kl.fisher(TABLE, 2, column=["x", "y"])
    assert_array_equal(breaks.predict(dd.from_pandas(TABLE, 3)).compute(), breaks.labels)
    assert_array_equal(breaks.predict(dd.from_pandas(TABLE, 3)["y"]).compute(), breaks.labels[:, 1])


@pytest.mark.parametrize("name", ["prototypes", "medoids", "runs"])
def test_centers_are_frames_and_transform_agrees_with_predict(name):
    result = FITS[name](TABLE)
    assert isinstance(result.centers, pd.DataFrame)
    assert list(result.centers.columns) == ["x", "y"]
    assert_array_equal(result.predict(result.centers), [0, 1, 2])
    assert_array_equal(result.transform(TABLE).argmin(axis=1), result.predict(TABLE))


@pytest.mark.parametrize("rows", [False, True])
def test_saved_approximate_tree_gives_same_cuts(rows, tmp_path):
    tree = kl.approximate_ward(TABLE.reindex(range(61)), 30)  # the last row has no values
    tree.save(tmp_path / "tree.json", rows=rows)
    kl.load(tmp_path / "tree.json").save(tmp_path / "tree.json", rows=rows)
    loaded = kl.load(tmp_path / "tree.json")
    assert loaded.suggestion == tree.suggestion
    for k in 1, 2, None:
        actual, expected = loaded.cut(k=k), tree.cut(k=k)
        assert_array_equal(actual.labels, expected.labels)
        assert_array_equal(actual.sizes, expected.sizes)
        assert_array_equal(actual.predict(TABLE), expected.predict(TABLE))
        assert (actual.is_clear, actual.within) == (expected.is_clear, pytest.approx(expected.within))
    if rows:
        assert_array_equal(loaded.cut(k=28).labels, tree.cut(k=28).labels)
    else:
        assert len(np.unique(loaded.seed_labels[:-1])) == len(loaded.tree) - loaded.tree.pruned_level
        with pytest.raises(kl.InputError, match="rows=True"):
            loaded.cut(k=28)


def test_approximate_tree_from_dask_is_saved_without_labels(tmp_path):
    tree = kl.approximate_ward(dd.from_pandas(TABLE, 3), 12)
    tree.save(tmp_path / "tree.json")
    cut = kl.load(tmp_path / "tree.json").cut(k=3)
    assert (len(cut.labels), cut.sizes.tolist()) == (0, [20, 20, 20])
    assert_array_equal(cut.predict(TABLE), tree.cut(k=3).labels.compute())


def test_approximate_tree_of_format_3_opens_and_predicts(students):
    cut = kl.load(SAVED_DIRECTORY / "version_3" / "approximate_tree.json").cut()
    assert_array_equal(cut.labels, kl.approximate_ward(students, 12, columns=NUMERIC_COLUMNS).cut().labels)
    assert np.mean(cut.predict(students) == cut.labels) >= 0.9
