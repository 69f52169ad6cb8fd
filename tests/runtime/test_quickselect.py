"""Quickselect on a range of keys."""

import numpy as np
import pytest
from jit_helpers import compile_function

from klados.runtime.selection import quickselect

KEYS = {
    "shuffled": np.random.default_rng(0).permutation(40).astype(float),
    "ascending": np.arange(40.0),
    "descending": -np.arange(40.0),
    "constant": np.ones(40),
    "tied": np.arange(40.0) % 3,
    "infinite": np.tile([np.inf, 0, -np.inf, 1], 10),
}


def run_selection(select, original_keys, start, stop, middle):
    keys, order = original_keys.copy(), np.arange(len(original_keys))
    select(keys, order, start, stop, middle)
    return keys, order


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize(("start", "stop"), [(0, 40), (7, 31), (5, 6), (5, 5)])
def test_quickselect_partitions_only_its_range(name, start, stop):
    for middle in range(start, stop + 1):
        keys, order = run_selection(quickselect, KEYS[name], start, stop, middle)
        assert keys[start:middle].max(initial=-np.inf) <= keys[middle:stop].min(initial=np.inf)
        assert np.array_equal(keys, KEYS[name][order])
        assert [*order[:start], *sorted(order[start:stop]), *order[stop:]] == list(range(40))


@pytest.mark.large
def test_compiled_quickselect_matches_python():
    compiled = compile_function(quickselect)
    for keys in KEYS.values():
        for middle in range(3, 38):
            expected = run_selection(quickselect, keys, 3, 37, middle)
            assert np.array_equal(run_selection(compiled, keys, 3, 37, middle), expected)
