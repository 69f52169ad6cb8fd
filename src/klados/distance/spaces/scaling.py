"""Scaling that keeps squared distances from overflowing or underflowing, and matrix readers that apply it.

Distances are multiplied by a power of two before they are squared, which is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from klados.distance.kernels.tiles import LANES
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, method
from klados.runtime.simd import Lanes, load, to_float64

_SAFE_EXPONENT = 490  # twice this leaves a margin below 1024, where floats overflow
_MAX_EXPONENT = 1000


class Scale(NamedTuple):
    """How scaled distances differ from those of their space."""

    multiplier: float  # the power of two that they were multiplied by
    unit: float = 1.0  # the dissimilarity in the space that an unscaled distance of 1 represents

    @classmethod
    def from_extent(cls, extent: float, total_weight: float, unit: float = 1.0) -> Scale:
        """Return the largest scale at which `extent` squared, times `total_weight`, does not overflow."""
        weight_exponent = max(math.frexp(total_weight)[1], 0) // 2
        extent_exponent = math.frexp(min(extent, 1e308))[1]
        return cls(math.ldexp(1.0, min(_SAFE_EXPONENT - weight_exponent - extent_exponent, _MAX_EXPONENT)), unit)

    def unscale_values(self, values: Array, power: int = 1) -> Array:
        """Convert scaled distances raised to `power` back to the units of the space. They may overflow to infinity."""
        with np.errstate(over="ignore"):
            for _ in range(power):
                values = values / self.multiplier * self.unit
        return values


class PlainMatrix(NamedTuple):
    """A condensed matrix whose entries are read unchanged."""

    values: Array  # of float32 or float64


class SquaredMatrix(NamedTuple):
    """A condensed matrix whose entries are scaled and squared as they are read, so that it needs no copy."""

    values: Array  # of float32 or float64
    multiplier: float  # of its `Scale`

    def convert_entry(self, entry: Lanes) -> Lanes:
        scaled = entry * self.multiplier
        return scaled * scaled


type MatrixReader = PlainMatrix | SquaredMatrix


@method
def convert_entry[Number: (Lanes, float)](matrix: MatrixReader, entry: Number) -> Number:
    """Return the distance that an `entry` of `matrix.values` represents."""
    return entry


@inline
def read_distance(matrix: MatrixReader, index: int) -> float:
    """Return the distance at `index`."""
    return convert_entry(matrix, np.float64(matrix.values[index]))


@inline
def read_lanes(matrix: MatrixReader, index: int) -> Lanes:
    """Return `LANES` consecutive distances, starting at `index`."""
    return convert_entry(matrix, to_float64(load(matrix.values, index, LANES)))
