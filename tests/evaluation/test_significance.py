"""Weighted tests reject about 5% of the time when the clusters have no effect."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import klados as kl

ROW_COUNT = 300


def create_table(rng, column_count, is_oversampled):
    """Return numbers and answers with missing values. Both have another distribution in the oversampled rows."""
    shape, is_oversampled = (ROW_COUNT, column_count), is_oversampled[:, None]
    numbers = pd.DataFrame(rng.normal(size=shape) * np.where(is_oversampled, 1, 3))
    answers = pd.DataFrame(np.where(rng.random(shape) < np.where(is_oversampled, 0.1, 0.6), "yes", "no"))
    table = pd.concat([numbers.add_prefix("x"), answers.add_prefix("q")], axis=1)
    return table.mask(rng.random(table.shape) < 0.3)


def list_p_values(description):
    tables = description.levels, description.numbers, description.chi_square, description.eta_squared
    return [np.asarray(table["p_value"]) for table in tables]


@pytest.mark.parametrize("design", ["independent", "by_cluster", "by_value"])
def test_survey_weighted_tests_have_nominal_level(design, rng):
    labels, is_oversampled = rng.integers(3, size=ROW_COUNT), np.arange(ROW_COUNT) >= ROW_COUNT / 5
    weights = {
        "independent": rng.lognormal(size=ROW_COUNT),
        "by_cluster": np.where(labels == 0, 5 * rng.lognormal(size=ROW_COUNT), 1),
        "by_value": np.where(is_oversampled, 1, 6),
    }[design]
    table = create_table(rng, 200, is_oversampled | (design != "by_value"))
    for p_values in list_p_values(kl.describe(table, labels, weights=weights, missing="skip")):
        assert 0.01 <= np.mean(p_values < 0.05) <= 0.09


def test_equal_survey_weights_match_unweighted_tests(rng):
    table, labels = create_table(rng, 2, np.ones(ROW_COUNT, bool)), rng.integers(3, size=ROW_COUNT)
    weighted, expected = kl.describe(table, labels, weights=np.full(ROW_COUNT, 0.3)), kl.describe(table, labels)
    assert_allclose(np.concatenate(list_p_values(weighted)), np.concatenate(list_p_values(expected)))


def test_dask_and_crosstab_match_weighted_tests_in_memory(rng):
    table = create_table(rng, 1, np.ones(ROW_COUNT, bool))
    table = table.assign(label=rng.integers(3, size=ROW_COUNT), weight=rng.lognormal(size=ROW_COUNT))
    expected, actual = (kl.describe(data, "label", weights="weight") for data in (table, dd.from_pandas(table, 3)))
    assert_allclose(np.concatenate(list_p_values(actual)), np.concatenate(list_p_values(expected)))
    v_tests = np.concatenate([row.v_tests for row in actual.crosstab_data.rows])
    assert_allclose(np.sort(v_tests), np.sort([*expected.levels["v_test"], *expected.numbers["v_test"]]))


def test_describe_inherits_weight_kind(rng):
    values, weights = rng.normal(size=20), rng.integers(1, 9, 20)
    result = kl.fisher(values, 2, weights=weights, weight_kind="frequency")
    expected = kl.describe(values, result.labels, weights=weights, weight_kind="frequency")
    assert_allclose(kl.describe(values, result).numbers["v_test"], expected.numbers["v_test"])


def test_indval_has_nominal_level_with_a_heavily_weighted_cluster(rng):
    labels = np.arange(90) % 3
    weights = rng.lognormal(0, 0.5, 90) * np.where(labels == 0, 8, 1)
    table = kl.indval(rng.poisson(1, (90, 300)), labels, weights=weights, permutations=99)
    assert 0.02 <= (table.filter("is_best")["p_value"] <= 0.05).mean() <= 0.09
