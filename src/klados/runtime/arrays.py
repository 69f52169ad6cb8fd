"""The array type, the memory layouts that kernels expect, and integer casts for kernels."""

import ctypes
import math
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]


def signed(value: SupportsInt) -> int:
    """Cast `value` to int64. In a compiled kernel, `int` would keep a narrow type."""
    return int(value)


def unsigned(value: SupportsInt) -> int:
    """Cast a non-negative index to uint64, so that compiled code omits the check for negative indexing."""
    return int(value)


def as_readonly(array: Array) -> Array:
    """Return a read-only view. Numba specializes on writability, so shared inputs are always passed read-only."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_contiguous(array: Array, dtype: DTypeLike = np.float64) -> Array:
    """Return `array` in the layout that kernels are compiled for: C-contiguous and read-only."""
    return as_readonly(np.ascontiguousarray(array, dtype))


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64, fill: float | None = None) -> Array:
    """Allocate an array that starts on a cache line, so that no vector load spans two lines."""
    buffer = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))  # several times faster than `buffer.ctypes`
    array: Array = np.ndarray(shape, dtype, buffer, -address % 64)
    if fill is not None:
        array.fill(fill)
    return array


def allocate_filled(shape: int | tuple[int, ...], value: float) -> Array:
    """Return `np.full(shape, value)` with less time under the GIL, for code that every thread runs for each tile."""
    array: Array = np.empty(shape, type(value))
    array.fill(value)
    return array


def pack_into_words(flags: Array) -> Array:
    """Pack each row of booleans into 64-bit words, padding the last word with zeros."""
    packed_bytes = np.zeros((len(flags), -(-flags.shape[1] // 64) * 8), np.uint8)
    packed_bytes[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1)
    return packed_bytes.view(np.uint64)


def has_shape(value: object, dtype: DTypeLike, *shape: int) -> bool:
    """Return True if `value` is an array of exactly this `dtype` and `shape`."""
    return isinstance(value, np.ndarray) and value.dtype == dtype and value.shape == shape


def select_evenly_spaced(length: int, max_count: int) -> Array:
    """Return `min(length, max_count)` evenly spaced indices in `range(length)`."""
    return np.arange(length) if length <= max_count else np.arange(max_count) * length // max_count


def take_rows(values: Array, rows: Array | slice) -> Array:
    """Return `values[rows]`. `take` is faster for short rows, but would copy all of an array in another layout."""
    if isinstance(rows, slice) or rows.dtype == bool or not values.flags.c_contiguous:
        return values[rows]
    return values.take(rows, axis=0)


def find_first_true(mask: Array) -> int:
    """Return the flat index of the first true element of `mask`."""
    return int(mask.argmax())
