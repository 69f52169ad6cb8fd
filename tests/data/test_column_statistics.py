import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klados.data.column_statistics import ColumnStatistics
from klados.data.moments import Moments


@pytest.mark.parametrize("row_count", [40, pytest.param(60_000, marks=pytest.mark.large)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_column_statistics_match_moments(row_count, is_weighted, rng):
    values = rng.normal(size=(row_count, 6)) * [1, 1e-200, 1e90, 1, 0, np.nan] + [0, 0, 0, 1e12, 0, 0]
    values[rng.random(values.shape) < 0.2] = np.nan
    weights = rng.integers(4, size=row_count) * 0.3 if is_weighted else None
    statistics, expected = ColumnStatistics.from_matrix(values, weights), Moments.from_matrix(values, weights)
    for name in "weight", "mean", "deviation":
        assert_allclose(getattr(statistics.moments, name), getattr(expected, name), rtol=1e-9)
    assert_array_equal(statistics.min_magnitude, np.where(abs(values) > 0, abs(values), np.inf).min(axis=0))


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (17, 1), (33, 8), (5, 9), (20, 17)])
def test_columns_of_any_count_are_independent(shape, rng):
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-50, 50, shape[1])
    statistics = ColumnStatistics.from_matrix(values, None)
    assert_allclose(statistics.moments.mean, values.mean(axis=0))
    assert_allclose(statistics.moments.deviation, values.std(axis=0))
    assert_array_equal(statistics.min_magnitude, abs(values).min(axis=0))


def test_subnormal_numbers_keep_their_deviation():
    moments = ColumnStatistics.from_matrix(np.array([[0.0], [4e-320]]), None).moments
    assert (moments.mean[0], moments.deviation[0]) == (2e-320, 2e-320)
