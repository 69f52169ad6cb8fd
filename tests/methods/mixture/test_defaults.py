"""Default models of columns that a normal density does not suit, and the search behind the suggested k."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import klados as kl


@pytest.fixture
def purchases(rng):
    probabilities = np.repeat([[0.8] * 3 + [0.1] * 3, [0.1] * 3 + [0.8] * 3], 60, axis=0)
    return pd.DataFrame((rng.random((120, 6)) < probabilities).astype(int), columns=list("abcdef"))


def test_binary_columns_are_categories(purchases):
    expected = kl.fit_mixture(purchases, 2, types="nominal", n_init=2)
    model = kl.fit_mixture(purchases, 2, n_init=2)
    assert model.log_likelihood == expected.log_likelihood
    assert_array_equal(model.predict(purchases), expected.labels)
    partitioned = kl.fit_mixture(dd.from_pandas(purchases + 1, npartitions=2), 2, n_init=2)
    assert partitioned.log_likelihood == pytest.approx(expected.log_likelihood)
    assert kl.fit_mixture(purchases, 2, n_init=1, transforms=None).covariances.shape == (2, 6, 6)


@pytest.mark.parametrize("is_partitioned", [False, True])
@pytest.mark.parametrize(("types", "numeric_count"), [({"a": "numeric"}, 1), ("numeric", 6)])
def test_binary_column_declared_numeric_stays_numeric(purchases, types, numeric_count, is_partitioned):
    data = dd.from_pandas(purchases, npartitions=2) if is_partitioned else purchases
    model = kl.fit_mixture(data, 2, n_init=1, types=types, covariance="diagonal")
    assert model.covariances.shape == (2, numeric_count, numeric_count)


def test_collinear_columns_get_diagonal_covariance(rng):
    values = rng.normal(size=(60, 4)) + np.repeat([0, 4], 30)[:, None]
    model = kl.fit_mixture(np.column_stack([values, values.sum(axis=1).round(3)]), 2, n_init=2)
    assert (model.covariance, model.sizes.tolist()) == ("diagonal", [30, 30])


def test_suggested_k_has_lower_bic_than_fits_of_its_neighbors(purchases):
    model = kl.fit_mixture(purchases)
    assert model.bic == kl.fit_mixture(purchases, model.k).bic < kl.fit_mixture(purchases, model.k + 1).bic
