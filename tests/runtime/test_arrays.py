"""Array layouts, index helpers and integer casts."""

import numpy as np
import pytest
from jit_helpers import compile_function

from klados.runtime import arrays


def test_readonly_view_leaves_original_writable():
    array = np.zeros(3)
    view = arrays.as_readonly(array)
    array[0] = 1
    assert (view[0], view.flags.writeable) == (1, False)


def test_kernel_layout_is_contiguous_readonly_float64():
    matrix = np.arange(6).reshape(2, 3).T
    converted = arrays.as_contiguous(matrix)
    assert (converted.dtype, converted.flags.c_contiguous, converted.flags.writeable) == (np.float64, True, False)
    assert np.array_equal(converted, matrix)


@pytest.mark.parametrize("shape", [(1,), (3, 5), (1000,)])
def test_aligned_array_starts_on_cache_line(shape):
    array = arrays.allocate_aligned(shape, np.float32, fill=2)
    assert array.ctypes.data % 64 == 0
    np.testing.assert_array_equal(array, np.full(shape, 2, np.float32), strict=True)


@pytest.mark.parametrize(("column_count", "word_count"), [(1, 1), (64, 1), (65, 2)])
def test_packed_words_are_padded_with_zeros(column_count, word_count):
    words = arrays.pack_into_words(np.ones((2, column_count), bool))
    assert words.shape == (2, word_count)
    assert np.bitwise_count(words).sum(axis=1).tolist() == [column_count] * 2


def test_evenly_spaced_indices_are_capped_at_length():
    assert arrays.select_evenly_spaced(10, 4).tolist() == [0, 2, 5, 7]
    assert arrays.select_evenly_spaced(3, 4).tolist() == [0, 1, 2]


@pytest.mark.large
def test_compiled_casts_widen_to_64_bits():
    cast = compile_function(lambda value: (arrays.signed(value) - 256, arrays.unsigned(value) << arrays.unsigned(56)))
    assert cast(np.uint8(255)) == (-1, 255 << 56)
