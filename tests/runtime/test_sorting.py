"""Sorting on threads, against NumPy's stable sort."""

import numpy as np
import pytest

from klados.runtime.sorting import argsort_float_prefixes, argsort_floats, sort_floats

VALUES = {
    "distinct": lambda rng, count: rng.normal(size=count),
    "tied": lambda rng, count: rng.choice([np.nan, -np.nan, 0.0, -0.0, 1.0, -np.inf, np.inf, -5e-324], count),
    "differing in low bits": lambda rng, count: 1 + rng.integers(10**6, size=count) * 2.0**-52,
    "descending": lambda rng, count: -np.arange(float(count)),
}


@pytest.mark.parametrize("count", [0, 10, 2048, 70_001])
@pytest.mark.parametrize("name", VALUES)
def test_argsort_floats_matches_stable_argsort(name, count):
    values = VALUES[name](np.random.default_rng(0), count)
    np.testing.assert_array_equal(argsort_floats(values), np.argsort(values, kind="stable"))


@pytest.mark.parametrize("count", [1, 200, 2048])
@pytest.mark.parametrize("name", VALUES)
def test_prefix_order_is_exact_between_runs_of_ties(name, count):
    values = VALUES[name](np.random.default_rng(0), count)
    order, is_tie = argsort_float_prefixes(values)
    runs = [np.sort(run) for run in np.split(order, np.flatnonzero(~is_tie) + 1)]
    refined_order = np.concatenate([run[values[run].argsort(kind="stable")] for run in runs])
    np.testing.assert_array_equal(refined_order, np.argsort(values, kind="stable"))


@pytest.mark.parametrize("length", [0, 50, 200_000])
def test_sorted_floats_match_numpy_and_leave_input_unchanged(length, rng):
    values = np.where(rng.random(length) < 0.5, rng.normal(size=length), rng.choice([0.0, np.nan, np.inf], length))
    original = values.copy()
    np.testing.assert_array_equal(sort_floats(values), np.sort(values))
    np.testing.assert_array_equal(values, original)
