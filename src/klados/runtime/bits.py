"""Scalar intrinsics for kernels. These definitions specify them, and `lowering` compiles them."""

import ctypes
import math

from klados.runtime.arrays import Array


def find_lowest_bit(word: int) -> int:
    """Return the index of the lowest set bit of a nonzero `word`."""
    return (int(word) & -int(word)).bit_length() - 1


def find_highest_bit(word: int) -> int:
    """Return the index of the highest set bit of a positive `word`."""
    return int(word).bit_length() - 1


def prefetch(array: Array, index: int) -> None:
    """Start loading the element at the flat `index`, which may be out of bounds, into the CPU cache."""


def create_callback_type(arity: int) -> type[ctypes._CFunctionType]:
    """Return Numba's signature for a function of `arity` floats: a result pointer in, and a status code out."""
    return ctypes.CFUNCTYPE(
        ctypes.c_int32, ctypes.POINTER(ctypes.c_double), ctypes.c_void_p, *[ctypes.c_double] * arity
    )


def call_address(address: int, values: tuple[float, ...]) -> float:
    """Call the function at `address`, whose type is from `create_callback_type`. Return NaN if it raises."""
    result, error = ctypes.c_double(), ctypes.c_void_p()
    status = create_callback_type(len(values))(address)(ctypes.byref(result), ctypes.byref(error), *values)
    return math.nan if status else result.value
