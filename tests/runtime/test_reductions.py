import numpy as np
import pytest

from klados.runtime.reductions import (
    compute_column_magnitudes,
    compute_max_magnitude,
    compute_value_range,
    reduce_rows,
    sum_by_label,
)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 1), (513, 1), (1000, 7), (70_001, 5), (600, 1000)])
def test_reductions_match_numpy(shape, order):
    values = np.asarray(np.random.default_rng(0).normal(size=shape), order=order)
    assert compute_max_magnitude(values) == abs(values).max()
    np.testing.assert_array_equal(compute_column_magnitudes(values), abs(values).max(axis=0))

    values[-1, -1] = np.nan
    assert np.isnan(compute_max_magnitude(values))
    for reduction in np.minimum, np.fmax:
        np.testing.assert_array_equal(reduce_rows(reduction, values), reduction.reduce(values, axis=0))


@pytest.mark.parametrize("row_count", [0, 3, 5000])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_value_range_of_strided_matrix_includes_zero(dtype, row_count):
    values = np.random.default_rng(0).integers(1, 200, (row_count, 6)).astype(dtype)[:, ::2]
    assert compute_value_range(values) == (0, values.max(initial=0))
    assert compute_value_range(-1.0 * values) == (-float(values.max(initial=0)), 0)


@pytest.mark.parametrize("length", [0, 50, 700_000])
def test_sums_by_label_match_bincount(length, rng):
    labels, values = rng.integers(4, size=length, dtype=np.int32), rng.integers(9, size=length) / 8
    assert sum_by_label(labels, None, 6).tolist() == np.bincount(labels, None, 6).tolist()
    assert sum_by_label(labels, values, 6).tolist() == np.bincount(labels, values, 6).tolist()
