"""SIMD operations. A `Lanes` value is a vector register, and each of its elements is a lane.

A formula written with `+ - * /`, comparisons, `abs` and the functions here works on lanes as it does on scalars, and
a scalar operand is broadcast to every lane. In plain Python, lanes are short NumPy arrays, and the definitions
below specify each operation. `lowering` compiles them to bit-identical results: every lane adds in
program order, and nothing is fused or reordered unless the formula says so. Integer lanes are unsigned.
"""

import ctypes
import math
import sys
from collections.abc import Callable
from typing import overload

import numpy as np

from klados.runtime.arrays import Array

type Lanes = Array
type Index = int | tuple[int, ...]

LANE_INDICES = np.arange(64.0)  # load from this array to get each lane's index


def _get_vector_slice(index: Index, count: int) -> tuple[int | slice, ...]:
    if isinstance(index, tuple):
        return (*index[:-1], slice(index[-1], index[-1] + count))
    return (slice(index, index + count),)


def load(array: Array, index: Index, count: int) -> Lanes:
    """Return `count` consecutive elements from `array[index]` on. `count` must be a compile-time constant."""
    lanes = array[_get_vector_slice(index, count)].copy()
    if len(lanes) < count:
        raise IndexError(f"{count} lanes at {index} lie outside an array of shape {array.shape}")
    return lanes


def store(array: Array, index: Index, lanes: Lanes) -> None:
    """Write lanes to consecutive elements, starting at `array[index]`."""
    array[_get_vector_slice(index, len(lanes))] = lanes


def extract_lane(lanes: Lanes, index: int) -> float:
    """Return the lane at `index` as a scalar."""
    value: float = lanes[index]
    return value


def broadcast_scalar(value: object, count: int) -> Lanes:
    """Return `value` in each of `count` lanes. `count` must be a compile-time constant."""
    return np.array([value]).repeat(count)


def to_float64(lanes: Lanes) -> Lanes:
    """Convert lanes of any type to float64."""
    return lanes.astype(np.float64)


def reinterpret_bits(lanes: Lanes) -> Lanes:
    """Reinterpret the bits of float64 lanes as uint64, or the reverse."""
    return lanes.view(np.uint64 if lanes.dtype == np.float64 else np.float64)


def popcount(lanes: Lanes) -> Lanes:
    """Return the number of set bits in each lane."""
    counts: Lanes = np.bitwise_count(lanes).astype(lanes.dtype)
    return counts


def pack_mask(mask: Lanes) -> int:
    """Return an integer whose bit i is lane i of `mask`. With 64 lanes, the compiled result may be negative."""
    return int.from_bytes(np.packbits(mask, bitorder="little"), "little")


def where(condition: Lanes, if_true: Lanes | float, if_false: Lanes | float) -> Lanes:
    """Select `if_true` or `if_false` in each lane, without branching."""
    return np.where(condition, if_true, if_false)


@overload
def minimum(left: Lanes, right: Lanes | float) -> Lanes: ...
@overload
def minimum(left: float, right: float) -> float: ...
def minimum(left: Lanes | float, right: Lanes | float) -> Lanes | float:
    """`min` for lanes or scalars. As with the built-in, the result is `left` if either is NaN."""
    return np.where(right < left, right, left)[()]


@overload
def maximum(left: Lanes, right: Lanes | float) -> Lanes: ...
@overload
def maximum(left: float, right: float) -> float: ...
def maximum(left: Lanes | float, right: Lanes | float) -> Lanes | float:
    """`max` for lanes or scalars. As with the built-in, the result is `left` if either is NaN."""
    return np.where(right > left, right, left)[()]


def sqrt(lanes: Lanes) -> Lanes:
    roots: Lanes = np.sqrt(lanes)
    return roots


def _load_fma(name: str, c_type: type[ctypes.c_double | ctypes.c_float]) -> np.ufunc:
    """Return the C library's function `name`, since `math.fma` raises on overflow and has no float32 form."""
    function = getattr(ctypes.cdll.ucrtbase if sys.platform == "win32" else ctypes.CDLL(None), name)
    function.argtypes, function.restype = [c_type] * 3, c_type
    ufunc: np.ufunc = np.frompyfunc(function, 3, 1)
    return ufunc


_FMA, _FMA32 = _load_fma("fma", ctypes.c_double), _load_fma("fmaf", ctypes.c_float)


def multiply_add(left: Lanes, right: Lanes | float, addend: Lanes | float) -> Lanes:
    """Return `left * right + addend` with a single rounding (fused multiply-add), in the precision of `left`."""
    is_float32 = np.result_type(left) == np.float32
    fma, dtype = (_FMA32, np.float32) if is_float32 else (_FMA, np.float64)
    result: Lanes = np.asarray(fma(left, right, addend), dtype)
    return result


def _reduce_pairwise(lanes: Lanes, combine: Callable[[Lanes, Lanes], Lanes]) -> float:
    """Combine the two halves repeatedly. The fixed order gives the same rounding on every processor."""
    while half := len(lanes) // 2:
        lanes = combine(lanes[:half], lanes[half:])
    return extract_lane(lanes, 0)


def reduce_sum(lanes: Lanes) -> float:
    """Return the sum of the lanes."""
    return _reduce_pairwise(lanes, np.add)


def reduce_min(lanes: Lanes) -> float:
    """Return the minimum of the lanes."""
    min_value: float = lanes.min()
    return _reduce_pairwise(lanes, minimum) if math.isnan(min_value) else min_value


def reduce_max(lanes: Lanes) -> float:
    """Return the maximum of the lanes."""
    max_value: float = lanes.max()
    return _reduce_pairwise(lanes, maximum) if math.isnan(max_value) else max_value
