"""The plain-Python SIMD operations, and the equality of their compiled results."""

import itertools

import numpy as np
import pytest
from jit_helpers import assert_identical, compile_function

from klados.runtime import simd

WIDTH = 8
SPECIAL_FLOATS = [0.0, -0.0, 1.0, -2.5, 5e-324, 1e308, np.inf, -np.inf, np.nan, 0.1, 1e-30, 3.0]


def test_load_returns_copy_of_consecutive_elements():
    matrix = np.arange(12.0).reshape(2, 6)
    lanes = simd.load(matrix, (1, 2), 4)
    assert lanes.tolist() == [8, 9, 10, 11]
    assert not np.shares_memory(lanes, matrix)


def test_load_past_end_raises_index_error():
    with pytest.raises(IndexError, match="4 lanes at 3"):
        simd.load(np.zeros(6), 3, 4)


def test_store_writes_only_its_lanes():
    array = np.zeros(6)
    simd.store(array, 1, simd.broadcast_scalar(7.0, 4))
    assert array.tolist() == [0, 7, 7, 7, 7, 0]


def test_mask_has_lane_zero_in_lowest_bit():
    assert simd.pack_mask(np.isin(np.arange(16), [0, 2, 9])) == 0b10_0000_0101


@pytest.mark.parametrize("function", [simd.minimum, simd.maximum])
def test_extremum_returns_left_operand_if_either_is_nan(function):
    assert_identical(function(np.array([np.nan, 1.0]), np.array([1.0, np.nan])), np.array([np.nan, 1.0]))


def test_multiply_add_rounds_once():
    epsilon = 2.0**-30
    assert simd.multiply_add(np.array([1 + epsilon]), 1 - epsilon, -1.0)[0] == -(epsilon**2)


def test_sum_combines_halves():
    assert simd.reduce_sum(np.array([1e16, 1.0, -1e16, 1.0])) == 2  # a sequential sum gives 1


def apply_float_operations(left, right, output):
    for start in range(0, len(left), WIDTH):
        x, y = simd.load(left, start, WIDTH), simd.load(right, start, WIDTH)
        simd.store(output, (0, start), x + y)
        simd.store(output, (1, start), x - y)
        simd.store(output, (2, start), x * y)
        simd.store(output, (3, start), x / y)
        simd.store(output, (4, start), 2 - x * 0.5)
        simd.store(output, (5, start), x * y + x)  # must not be fused
        simd.store(output, (6, start), abs(x))
        simd.store(output, (7, start), simd.sqrt(x))
        simd.store(output, (8, start), simd.minimum(x, y))
        simd.store(output, (9, start), simd.maximum(x, y))
        simd.store(output, (10, start), simd.multiply_add(simd.to_float64(x), simd.to_float64(y), 0.1))
        simd.store(output, (11, start), simd.where(x < y, x, 3.0))
        simd.store(output, (12, start), simd.where(x == y, 1.0, 0.0))
        simd.store(output, (13, start), simd.broadcast_scalar(simd.extract_lane(x, 5), WIDTH))
        x += y
        x *= y
        x -= y
        simd.store(output, (14, start), x)


def apply_integer_operations(left, right, output):
    for start in range(0, len(left), WIDTH):
        x, y = simd.load(left, start, WIDTH), simd.load(right, start, WIDTH)
        simd.store(output, (0, start), x + y)
        simd.store(output, (1, start), x - y)
        simd.store(output, (2, start), x * y)
        simd.store(output, (3, start), x & y)
        simd.store(output, (4, start), x | y)
        simd.store(output, (5, start), x << 3)
        simd.store(output, (6, start), x >> 3)
        simd.store(output, (7, start), simd.popcount(x))
        simd.store(output, (8, start), simd.minimum(x, y))
        simd.store(output, (9, start), simd.maximum(x, y))
        simd.store(output, (10, start), simd.where(x > y, x, y))
        simd.store(output, (11, start), simd.reinterpret_bits(simd.to_float64(x)))


def apply_comparisons(left, right, output):
    for start in range(0, len(left), WIDTH):
        x, y = simd.load(left, start, WIDTH), simd.load(right, start, WIDTH)
        for index, mask in enumerate((x < y, x <= y, x > y, x >= y, x == y, x != y)):
            output[index, start] = simd.pack_mask(mask)


def apply_reductions(left, right, output):
    for start in range(0, len(left), WIDTH):
        x = simd.load(right, start, WIDTH)
        output[0, start] = simd.reduce_sum(x)
        output[1, start] = simd.reduce_min(x)
        output[2, start] = simd.reduce_max(x)


def create_operands(dtype, rng):
    """Return all pairs of special values, followed by random pairs."""
    if np.dtype(dtype).kind == "u":
        maximum = np.iinfo(dtype).max
        special_values, random_values = [0, 1, maximum // 2 + 1, maximum], rng.integers(0, maximum, (64, 2), dtype)
    else:
        special_values, random_values = SPECIAL_FLOATS, rng.normal(size=(64, 2)).astype(dtype)
    pairs = np.vstack([np.array(list(itertools.product(special_values, repeat=2)), dtype), random_values])
    return pairs.T.copy()


@pytest.mark.large
@pytest.mark.parametrize(
    ("function", "dtype", "output_dtype"),
    [
        (apply_float_operations, "float64", "float64"),
        (apply_float_operations, "float32", "float32"),
        (apply_integer_operations, "uint64", "uint64"),
        (apply_integer_operations, "uint8", "uint64"),
        (apply_comparisons, "float64", "int64"),
        (apply_comparisons, "uint8", "int64"),
        (apply_reductions, "float64", "float64"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_compiled_operations_match_python(function, dtype, output_dtype, rng):
    with np.errstate(all="ignore"):
        left, right = create_operands(dtype, rng)
        expected, actual = np.zeros((2, 15, len(left)), output_dtype)
        function(left, right, expected)
    compile_function(function)(left, right, actual)
    assert_identical(actual, expected)


@pytest.mark.large
def test_compiled_load_checks_last_lane_under_boundscheck():
    load_sum = compile_function(lambda array, start: simd.reduce_sum(simd.load(array, start, 4)), boundscheck=True)
    assert load_sum(np.ones(6), 2) == 4
    with pytest.raises(IndexError):
        load_sum(np.ones(6), 3)
