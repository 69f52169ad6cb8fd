"""The scalar intrinsics, interpreted and compiled."""

import ctypes
import math

import numpy as np
import pytest
from jit_helpers import compile_function

from klados.runtime import bits


@pytest.fixture(params=["python", pytest.param("compiled", marks=pytest.mark.large)])
def prepare_function(request):
    return compile_function if request.param == "compiled" else lambda function: function


def test_lowest_and_highest_set_bit(prepare_function):
    find_bits = prepare_function(lambda word: (bits.find_lowest_bit(word), bits.find_highest_bit(word)))
    for high in range(64):
        for low in range(high + 1):
            assert find_bits(np.uint64(1 << high | 1 << low)) == (low, high)


def test_lowest_set_bit_of_negative_word(prepare_function):
    find_bit = prepare_function(lambda word: bits.find_lowest_bit(word))
    assert [find_bit(word) for word in (-1, -8, -(2**63))] == [0, 3, 63]


def test_prefetch_accepts_index_out_of_bounds(prepare_function):
    array = np.arange(4.0)
    prepare_function(lambda array, index: bits.prefetch(array, index))(array, 1000)
    assert array.tolist() == [0, 1, 2, 3]


def test_call_address_returns_result_or_nan_on_error_status(prepare_function):
    @bits.create_callback_type(2)
    def subtract(result, error, left, right):
        result[0] = left - right
        return int(left < right)

    address = ctypes.cast(subtract, ctypes.c_void_p).value
    call = prepare_function(lambda address, left, right: bits.call_address(address, (left, right)))
    assert call(address, 5.0, 2.0) == 3
    assert math.isnan(call(address, 2.0, 5.0))
