"""Distinct rows and their order, against a dictionary and Python's sort."""

import numpy as np
import pytest

from klados.data import deduplication
from klados.data.deduplication import find_distinct_rows, find_sorted_distinct_rows
from klados.runtime import reductions, sorting

ROW_COUNT = 600
SPECIAL_VALUES = [np.nan, -np.nan, 0.0, -0.0, 5e-324, -1e300, 1e300, 1.0, np.nextafter(1.0, 2), -1.0, np.inf]


def repeat_rows(rng, values):
    return values[rng.integers(ROW_COUNT, size=ROW_COUNT)]


def generate_late_differences(rng):
    values = repeat_rows(rng, rng.random((ROW_COUNT, 8)))
    values[:, -1] = rng.integers(2, size=ROW_COUNT)
    return values


MATRICES = {
    "measurements": lambda rng: rng.normal(size=(ROW_COUNT, 4)),
    "float32 duplicates": lambda rng: np.asfortranarray(repeat_rows(rng, rng.random((ROW_COUNT, 5), np.float32))),
    "late differences": generate_late_differences,
    "special values": lambda rng: rng.choice(SPECIAL_VALUES, (ROW_COUNT, 3)),
    "close values": lambda rng: 1e15 + rng.integers(50, size=(ROW_COUNT, 2)),
    "long codes": lambda rng: (rng.random((ROW_COUNT, 90)) < 0.01).astype(np.uint8),
    "wide codes": lambda rng: rng.choice(np.array([1, 255, 256, 70_000], np.int32), (ROW_COUNT, 5)),
    "booleans": lambda rng: rng.random((ROW_COUNT, 11)) < 0.2,
    "constant": lambda rng: np.ones((ROW_COUNT, 2)),
    "one row": lambda rng: np.ones((1, 2)),
}


def list_sort_keys(values):
    return [tuple((True, 0) if value != value else (False, value) for value in row) for row in values.tolist()]


def assert_distinct_rows(values):
    keys, first_rows = list_sort_keys(values), {}
    originals = [first_rows.setdefault(key, row) for row, key in enumerate(keys)]
    for distinct, expected_rows in [
        (find_distinct_rows([values]), list(first_rows.values())),
        (find_distinct_rows(list(values.T)), list(first_rows.values())),
        (find_sorted_distinct_rows(values), [first_rows[key] for key in sorted(first_rows)]),
    ]:
        assert distinct.rows.tolist() == expected_rows
        assert distinct.rows[distinct.inverse].tolist() == originals


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("name", MATRICES)
def test_distinct_rows_match_naive_search(name, is_chunked, monkeypatch):
    if is_chunked:
        monkeypatch.setattr(sorting, "_MIN_CHUNK_BYTES", 16)
        monkeypatch.setattr(reductions, "_CHUNK_CELL_COUNT", 500)
    assert_distinct_rows(MATRICES[name](np.random.default_rng(0)))


def test_hash_collisions_do_not_merge_different_rows(monkeypatch):
    compute_hashes = deduplication._compute_hashes
    monkeypatch.setattr(deduplication, "_compute_hashes", lambda *arguments: compute_hashes(*arguments) >> 60 << 60)
    assert_distinct_rows(MATRICES["special values"](np.random.default_rng(0)))


@pytest.mark.parametrize("low_bits_column", [None, 0, 2])
def test_tied_floats_sort_lexicographically(low_bits_column, rng):
    values = rng.choice([-1e300, -0.0, 0.0, 0.1, np.nan], (6000, 10), p=[0.1, 0.3, 0.3, 0.2, 0.1])
    if low_bits_column is not None:
        values[:, low_bits_column] = 1 + rng.integers(3, size=len(values)) * 2.0**-52
    _, rows, inverse = np.unique(np.nan_to_num(values + 0.0, nan=1e9), axis=0, return_index=True, return_inverse=True)
    distinct = find_sorted_distinct_rows(values)
    assert distinct.rows.tolist() == rows.tolist()
    assert distinct.inverse.tolist() == inverse.tolist()


@pytest.mark.parametrize("repeated_values", [(0.5, 0.5), (0.0, -0.0), (np.nan, np.nan)])
def test_single_duplicate_among_distinct_floats_is_found(repeated_values, rng):
    column = rng.random(5000)
    assert len(find_distinct_rows([column]).rows) == 5000
    column[[1, 4001]] = repeated_values
    assert find_distinct_rows([column]).inverse[4001] == 1
