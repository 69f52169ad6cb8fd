"""Weighted sums of sparse rows, against dense products."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from klados.data.adapters.sparse_sums import sum_rows, sum_rows_by_label

ROWS = np.random.default_rng(0).poisson(0.3, (30, 12)).astype(float)


@pytest.mark.parametrize("sum_count", [0, 1, 7])
def test_sum_rows_matches_dense_product(sum_count):
    coefficients = np.random.default_rng(1).integers(-1, 2, (sum_count, len(ROWS))).astype(float)
    assert_array_equal(sum_rows(csr_array(coefficients), csr_array(ROWS)), coefficients @ ROWS)


def test_sum_rows_by_label_gives_zeros_for_unused_label():
    labels, weights = np.arange(len(ROWS)) % 2 * 2, np.arange(len(ROWS), dtype=float)
    expected = [weights[labels == label] @ ROWS[labels == label] for label in range(4)]
    assert_array_equal(sum_rows_by_label(csr_array(ROWS), labels, 4, weights), expected)
