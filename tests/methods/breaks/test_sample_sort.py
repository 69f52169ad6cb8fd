import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl
from klados.methods.breaks import sample_sort

DISTRIBUTIONS = {
    "normal": lambda rng, count: rng.normal(size=count),
    "ties": lambda rng, count: rng.integers(3, size=count) * 1.0,
    "non-finite": lambda rng, count: rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-310, 1e308], count),
    "missing": lambda rng, count: np.full(count, np.nan),
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_buckets_sort_valid_values_with_their_weights(distribution, rng, monkeypatch):
    monkeypatch.setattr(sample_sort, "_MIN_PARALLEL_COUNT", 1)
    monkeypatch.setattr(sample_sort, "_MIN_VALUES_PER_PART", 600)
    values, weights = DISTRIBUTIONS[distribution](rng, 1500), rng.integers(4, size=1500) * rng.random(1500)
    assert_array_equal(sample_sort.sort_valid_values(values, None)[0], np.sort(values[values == values]))
    is_valid = (values == values) & (weights > 0)
    sorted_values, sorted_weights = sample_sort.sort_valid_values(values, weights)
    assert_array_equal(sorted_values, np.sort(values[is_valid]))
    assert sorted(zip(sorted_values, sorted_weights)) == sorted(zip(values[is_valid], weights[is_valid]))


@pytest.mark.large
def test_large_input_matches_weighted_distinct_values_on_any_thread_count(rng, monkeypatch):
    values, weights = np.round(rng.lognormal(size=600_001), 3), rng.random(600_001)
    distinct_values, inverse = np.unique(values, return_inverse=True)
    expected = kl.fisher(distinct_values, 9, weights=np.bincount(inverse, weights))
    results = []
    for thread_count in "1", "3":
        monkeypatch.setenv("KLADOS_THREADS", thread_count)
        results.append(kl.fisher(values, 9, weights=weights))
    assert_array_equal(results[0].blocks, results[1].blocks)
    assert_array_equal(results[0].labels, expected.labels[inverse])
    assert_allclose(
        results[0].blocks["squares"] * results[0].weight_unit, expected.blocks["squares"] * expected.weight_unit
    )
