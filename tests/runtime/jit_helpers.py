"""Compilation of test functions, bypassing the disk cache and the size threshold of `@kernel`."""

import numpy as np


def compile_function(function, **options):
    import numba

    from klados.runtime.compiler import register_pending_functions

    register_pending_functions()
    return numba.njit(error_model="numpy", **options)(function)


def assert_identical(actual, expected):
    """Compare arrays exactly, including the sign of zero. All NaNs are equal."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    is_zero = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))
