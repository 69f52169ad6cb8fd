"""End-to-end defaults: selection of k, prediction, and evaluation that inherits a fit's parameters."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl

LEISURE_COLUMNS = ["hard.rock", "lecture.bd", "peche.chasse", "cuisine", "bricol", "cinema", "sport"]
YES_NO_TABLE = pl.DataFrame({"a": ["Oui"] * 10 + ["Non"] * 10, "b": ["Non"] * 10 + ["Oui"] * 10})
FITS = {"tree": lambda table: kl.agglomerate(table).cut(k=2), "modes": lambda table: kl.kmodes(table, 2)}


@pytest.fixture(scope="module")
def survey(shared):
    return shared.read_table("hdv2003")


@pytest.fixture(scope="module")
def leisure_cut(survey):
    return kl.agglomerate(survey, columns=LEISURE_COLUMNS, weights="poids").cut(k=3)


@pytest.mark.large
@pytest.mark.parametrize(("name", "expected_k"), [("a1", 20), ("d31", 31), ("r15", 15)])
def test_default_k_recovers_many_clusters(name, expected_k, shared):
    points = shared.read_table(f"groups_{name}")[:, :2]
    assert kl.agglomerate(points).cut().k == kl.kprototypes(points).k == expected_k


@pytest.mark.parametrize("linkage", ["average", "single", "complete", "ward"])
def test_default_cut_does_not_split_off_only_an_outlier(linkage, rng):
    points = np.vstack([rng.normal(size=(25, 2)), rng.normal(size=(24, 2)) + 12, [[90, -90]]])
    assert sorted(kl.agglomerate(points, linkage).cut().sizes) == [1, 24, 25]


@pytest.mark.parametrize("fit", [lambda x: kl.agglomerate(x).cut(), kl.kprototypes, lambda x: kl.fisher(x[:, 0])])
def test_single_gaussian_is_reported_as_unclear(fit, rng):
    result = fit(rng.normal(size=(200, 2)))
    assert not result.is_clear
    assert "for convenience" in str(result)


def test_fisher_finds_more_than_ten_groups(rng):
    result = kl.fisher(np.arange(40).repeat(20) * 20 + rng.normal(size=800))
    assert (result.k, result.is_clear) == (40, True)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize("recoding", [{"Oui": "OUI", "Non": "NON"}, {"Oui": 1, "Non": 2}])
def test_predict_rejects_recoded_levels(fit, recoding):
    with pytest.raises(kl.InputError, match="column 'a'"):
        fit(YES_NO_TABLE).predict(YES_NO_TABLE.select(pl.all().replace_strict(recoding)))


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_predict_warns_with_count_of_rare_unseen_levels(fit):
    result = fit(YES_NO_TABLE)
    new_table = pl.concat([YES_NO_TABLE, pl.DataFrame({"a": ["?!", "?!"], "b": ["Oui", None]})])
    with pytest.warns(kl.UnseenLevelsWarning, match="2"):
        assert result.predict(new_table).tolist() == [*result.labels, result.labels[-1], -1]


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_predict_rejects_respelled_level_and_warns_of_empty_column(fit):
    result, new_table = fit(YES_NO_TABLE), pl.concat([YES_NO_TABLE, YES_NO_TABLE.tail(10)])
    with pytest.raises(kl.InputError, match="'OUI'"):
        result.predict(new_table.with_columns(pl.col("a").replace("Oui", "OUI")))
    with pytest.warns(UserWarning, match="No row has a value for a,"):
        result.predict(new_table.with_columns(a=None))


def test_breaks_predict_rejects_different_column_or_dtype():
    with pytest.raises(kl.InputError, match="income"):
        kl.fisher(pl.DataFrame({"income": [1, 2, 8, 9]}), 2).predict(pl.DataFrame({"age": [30, 40]}))
    with pytest.raises(kl.InputError, match="date"):
        kl.fisher(np.array(["2020-01-01", "2020-01-02", "2024-01-01"], "M8[D]"), 2).predict([43831, 45292])


@pytest.mark.large
def test_evaluation_inherits_fitted_columns_and_weights(survey, leisure_cut):
    options = {"columns": LEISURE_COLUMNS, "weights": "poids"}
    assert_allclose(kl.silhouette(survey, leisure_cut), kl.silhouette(survey, leisure_cut.labels, **options))
    assert kl.calinski_harabasz(survey, leisure_cut) == kl.calinski_harabasz(survey, leisure_cut.labels, **options)
    assert kl.describe(survey, leisure_cut).levels.equals(kl.describe(survey, leisure_cut.labels, **options).levels)
    assert "poids" not in kl.describe(survey, leisure_cut, illustrative="all").numbers["column"]
    assert "Weighted by poids" in str(leisure_cut)


def test_evaluation_inherits_fitted_metric(rng):
    counts = rng.poisson(rng.uniform(1, 30, (40, 1)) * [1, 2, 3]) + 1
    cut = kl.agglomerate(counts, "average", metric="hellinger").cut(k=3)
    assert_allclose(kl.silhouette(counts, cut), kl.silhouette(counts, cut.labels, metric="hellinger"))
    assert set(kl.compare_k(counts, cut, ks=[2, 3])["metric"]) == {"hellinger"}
    expected = kl.stability(counts, "tree", k=3, linkage="average", metric="hellinger", resamples=5)
    assert_array_equal(kl.stability(counts, cut, resamples=5)["jaccard"], expected["jaccard"])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "gower", "cosine", "chebyshev"])
def test_consolidation_reassigns_rows_of_chained_cut(metric):
    angles = np.array([0, 0.02, 0.04, 0.2, 0.36, 0.52, 0.68, 0.86, 0.88, 0.9])
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    cut = kl.agglomerate(points, "single", metric=metric).cut(k=2)
    consolidated = cut.consolidate()
    assert consolidated.moved > 0
    assert_array_equal(consolidated.predict(points, by="centers"), consolidated.labels)


def test_labels_equal_predictions_with_missing_values():
    table = np.array([[2, np.nan], [2, 2], [0, np.nan], [np.nan, 2]])
    result = kl.kmodes(table, 3)
    assert_array_equal(result.predict(table), result.labels)


def test_large_outlier_does_not_reduce_precision_of_other_means():
    values = np.array([[1e20], [19], [21], [29], [31]])
    assert kl.describe(values, [0, 1, 1, 2, 2]).numbers.sort("cluster")["mean"].to_list() == [1e20, 20, 30]
    assert sorted(kl.kprototypes(values, 3).sizes) == [1, 2, 2]


@pytest.mark.parametrize(
    ("fit", "expected_text"),
    [
        (lambda: kl.agglomerate([0, 0, 0, 5]).cut(k=3), "identical rows"),
        (lambda: kl.agglomerate([0, 1, 5, 6]).cut(k=3), "tied merges"),
        (lambda: kl.agglomerate([[0, 0], [1, 0], [0.5, 0.9]], "centroid").cut(k=2), "inversion"),
        (lambda: kl.fisher([1, 2, 8, 9], 2), "belongs to the class below"),
        (lambda: kl.kmodes(pl.DataFrame({"a": ["oui", "Oui", "non", "non"]}), 2), "'Oui'"),
    ],
)
def test_summary_reports_warning_notes(fit, expected_text):
    assert expected_text in str(fit())


def test_fit_copies_column_weights(rng):
    table, column_weights = rng.normal(size=(40, 2)), np.array([1.0, 9.0])
    fits = [kl.agglomerate(table, column_weights=column_weights).cut(k=3)]
    fits.append(kl.kprototypes(table, 3, column_weights=column_weights))
    expected = [fit.predict(table) for fit in pickle.loads(pickle.dumps(fits))]
    column_weights[:] = [100, 0]
    assert_array_equal([fit.predict(table) for fit in fits], expected)
