"""Vectorized powers, against NumPy's."""

import numpy as np
import pytest
from jit_helpers import assert_identical, compile_function

from klados.runtime.power import power
from klados.runtime.simd import load, store

# Multiples of 0.5 up to 16 use multiplication, and the others use the series.
EXPONENTS = [0.5, 1.0, 1.5, 2.0, 3.0, 15.5, 16.0, 0.01, 1 / 3, 1.7, 16.5, 40.0]
EXTREME_BASES = np.array([0.0, 1.0, 1e-300, 1e300])


def compute_powers(bases, exponent):
    powers = np.empty_like(bases)
    for start in range(0, len(bases), 4):
        store(powers, start, power(load(bases, start, 4), exponent))
    return powers


@pytest.mark.parametrize("exponent", EXPONENTS)
def test_power_matches_numpy(exponent, rng):
    bases = 10 ** rng.uniform(-3, 3, 200)
    # The rounding error of the logarithm is proportional to its magnitude.
    tolerances = 4 * np.finfo(float).eps * (1 + exponent + np.abs(exponent * np.log2(bases)))
    assert (np.abs(compute_powers(bases, exponent) / bases**exponent - 1) <= tolerances).all()


@pytest.mark.parametrize("exponent", [1.7, 2.0, 2.5, 40.0])
def test_power_handles_zero_one_underflow_and_overflow(exponent):
    with np.errstate(all="ignore"):
        assert compute_powers(EXTREME_BASES, exponent).tolist() == [0, 1, 0, np.inf]


@pytest.mark.large
def test_compiled_power_matches_python(rng):
    bases, compiled = np.append(EXTREME_BASES, 10 ** rng.uniform(-30, 30, 60)), compile_function(compute_powers)
    for exponent in EXPONENTS:
        with np.errstate(all="ignore"):
            assert_identical(compiled(bases, exponent), compute_powers(bases, exponent))
