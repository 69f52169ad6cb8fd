"""For every registered method, k, `is_clear` and the labels depend only on the observations, and noise is not clear."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import klados as kl
from klados.methods.registry import METHODS, get_method

UNORDERED_METHODS = [method for method in METHODS if method.name != "segment"]
CATEGORICAL_METHODS = [get_method(name) for name in ("agglomerate", "kmodes", "kprototypes", "kmedoids", "mixture")]


def parametrize_methods(methods=METHODS):
    """A mixture needs thousands of iterations to select k, which is too slow without the compiler."""
    marks = {"fit_mixture": pytest.mark.large}
    return pytest.mark.parametrize(
        "method", [pytest.param(method, id=method.name, marks=marks.get(method.name, ())) for method in methods]
    )


def fit(method, data, **options):
    """Fit with a selected k. A low `max_k` keeps the tests quick."""
    if method.is_univariate and not isinstance(data, kl.Ordination):
        options["column"] = "x"
    if method.builds_tree:
        return method.function(data, **options).cut()
    return method.function(data, max_k=10, **options)


def create_table(values):
    return pd.DataFrame(values, columns=list("xyzuvw")[: values.shape[1]])


def create_numbers(rng, row_count, separation=0):
    """Return normal rows in three consecutive groups, whose means are `separation` apart in each column."""
    return create_table(rng.normal(size=(row_count, 2)) + separation * (np.arange(row_count) * 3 // row_count)[:, None])


def create_categories(rng, row_count, column_count):
    return create_table(rng.choice(list("abc"), (row_count, column_count), p=[0.6, 0.35, 0.05]))


def repeat_rows(table, counts):
    return table.loc[table.index.repeat(counts)].reset_index(drop=True)


def assert_same_result(result, expected, rows=slice(None)):
    """Assert that `result` equals `expected` at `rows`."""
    assert (result.k, result.is_clear) == (expected.k, expected.is_clear)
    assert kl.adjusted_rand(np.asarray(result.labels), np.asarray(expected.labels)[rows]) == 1


def assert_no_groups(result, row_count):
    assert not result.is_clear
    assert 2 <= result.k <= min(7, (row_count - 1) // 2)


@parametrize_methods(UNORDERED_METHODS)
@pytest.mark.parametrize(
    "row_count", [60, pytest.param(1500, marks=pytest.mark.large), pytest.param(21_000, marks=pytest.mark.large)]
)
def test_result_is_invariant_to_row_order_and_units(method, row_count, rng):
    # The medoids and the mixture of a large table of noise take long to converge.
    separation = 9 if method.name in ("kmedoids", "fit_mixture") and row_count > 2000 else 0
    table, rows = create_numbers(rng, row_count, separation), rng.permutation(row_count)
    options = {"centers": 100} if method.name == "approximate_ward" else {}
    assert_same_result(fit(method, table.iloc[rows] * [1000, 0.03], **options), fit(method, table, **options), rows)


@pytest.mark.parametrize("name", ["agglomerate", "kmedoids"])
@pytest.mark.parametrize("is_precomputed", [False, True])
def test_landmark_embedding_is_invariant_to_row_order(name, is_precomputed, rng):
    values, rows = rng.lognormal(size=(100, 4)), rng.permutation(100)

    def fit_bray_curtis(values):
        if is_precomputed:
            return fit(get_method(name), kl.Dissimilarity.from_condensed(pdist(values, "braycurtis")))
        return fit(get_method(name), values, metric="bray_curtis")

    result, expected = fit_bray_curtis(values[rows]), fit_bray_curtis(values)
    assert result.suggestion == expected.suggestion
    assert_same_result(result, expected, rows)


@parametrize_methods()
@pytest.mark.parametrize("separation", [0, 9])
def test_copies_equal_integer_weights(method, separation, rng):
    table, counts = create_numbers(rng, 60, separation), rng.integers(1, 6, 60)
    weighted = fit(method, table, weights=counts)
    assert_same_result(fit(method, repeat_rows(table, counts)), weighted, np.arange(60).repeat(counts))
    assert weighted.is_clear == (separation > 0)


@parametrize_methods(UNORDERED_METHODS)
def test_table_of_counts_equals_its_rows(method, rng):
    table = create_numbers(rng, 900, 7).round()
    distinct, inverse, counts = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    options = {"types": "numeric"} if method.name != "kmodes" else {}
    counted = fit(method, create_table(distinct), weights=counts, **options)
    assert_same_result(fit(method, table, **options), counted, inverse)
    assert method.name == "kmodes" or (counted.k, counted.is_clear) == (3, True)


@parametrize_methods([method for method in METHODS if "dask" in method.input_kinds])
def test_suggestion_on_dask_equals_that_in_memory(method, rng):
    table = create_numbers(rng, 60).assign(weight=rng.integers(1, 6, 60))
    expected = fit(method, table, weights="weight").suggestion
    assert fit(method, dd.from_pandas(table, 2), weights="weight").suggestion == expected


@parametrize_methods()
def test_noise_has_no_groups(method, rng):
    table = create_numbers(rng, 40)
    assert_no_groups(fit(method, table[:5]), 5)
    assert_no_groups(fit(method, repeat_rows(table[:8], 5)), 8)
    assert_no_groups(fit(method, repeat_rows(table, 5)), 40)
    assert_no_groups(fit(method, table, weights=rng.integers(500, 5000, 40)), 40)
    assert_no_groups(fit(method, table, weights=rng.lognormal(size=40)), 40)


@parametrize_methods(CATEGORICAL_METHODS)
def test_copies_and_survey_weights_do_not_make_independent_categories_clear(method, rng):
    table = create_categories(rng, 80, 4)
    assert_no_groups(fit(method, repeat_rows(table, 5)), 80)
    assert_no_groups(fit(method, table, weights=rng.integers(500, 5000, 80)), 80)


@parametrize_methods([get_method(name) for name in ("fisher", "agglomerate", "approximate_ward", "kprototypes")])
def test_weight_kind_sets_the_evidence(method):
    values = np.arange(21)
    counts = np.rint(300 * np.exp(-((values - 5) ** 2) / 12) + 300 * np.exp(-((values - 15) ** 2) / 12))
    table = pd.DataFrame({"x": values + 0.5})
    assert fit(method, table, weights=counts).is_clear
    assert not fit(method, table, weights=counts, weight_kind="survey").is_clear
    # Each value is listed twice with a large weight, so the weights are frequencies only if declared so.
    table, counts = repeat_rows(table, 2), counts.repeat(2)
    assert not fit(method, table, weights=counts).is_clear
    result = fit(method, table, weights=counts, weight_kind="frequency")
    assert result.is_clear and result.fit_parameters.options["weight_kind"] == "frequency"
    with pytest.raises(kl.InputError, match="weight_kind"):
        fit(method, table, weights=counts, weight_kind="analytic")


@pytest.mark.parametrize("command", [["breaks"], ["tree"], ["tree", "--approximate", 50], ["medoids"], ["segment"]])
def test_command_passes_weight_kind(command, cli):
    pd.DataFrame({"x": [0.5, 40.5], "count": [30, 20]}).to_csv("counts.csv", index=False)
    arguments = *command, "counts.csv", "--weights", "count", "--json"
    assert cli(*arguments).json["is_clear"]
    assert not cli(*arguments, "--weight-kind", "survey").json["is_clear"]


def test_principal_coordinates_of_copies_have_no_groups(rng):
    axes = kl.ordinate(repeat_rows(create_numbers(rng, 30), 5), metric="manhattan")
    assert_no_groups(kl.agglomerate(axes).cut(), 30)


def test_independent_ratings_with_missing_values_have_no_groups(rng):
    table = create_table(rng.integers(1, 6, (300, 2))).mask(rng.random((300, 2)) < [0.15, 0])
    assert_no_groups(kl.agglomerate(table).cut(), 300)


def create_noise_axes(kind, rng):
    ratings = create_table(rng.integers(1, 6, (200, 2)))
    categories = create_categories(rng, 200, 2)
    return {
        "pca": lambda: kl.ordinate(ratings),
        "pcoa": lambda: kl.ordinate(ratings, metric="manhattan"),
        "precomputed": lambda: kl.ordinate(kl.Dissimilarity.from_condensed(pdist(ratings))),
        "famd": lambda: kl.ordinate(categories.assign(z=rng.normal(size=200))),
        "mca": lambda: kl.ordinate(categories),
        "dask": lambda: kl.ordinate(dd.from_pandas(categories, 2)),
    }[kind]()


@pytest.mark.parametrize("kind", ["pca", "pcoa", "precomputed", "famd", "mca", "dask"])
def test_axes_of_independent_discrete_columns_have_no_groups(kind, rng):
    axes = create_noise_axes(kind, rng)
    for name in ["approximate_ward"] if kind == "dask" else ["agglomerate", "approximate_ward", "fisher"]:
        assert_no_groups(fit(get_method(name), axes), 200)


def test_axes_keep_numeric_groups_beside_independent_categories(rng):
    table = create_numbers(rng, 150, 9).assign(z=rng.choice(["a", "b"], 150))
    result = kl.agglomerate(kl.ordinate(table, 1)).cut()
    assert (result.k, result.is_clear) == (3, True)
