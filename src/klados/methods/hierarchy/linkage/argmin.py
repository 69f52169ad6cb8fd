"""A SIMD argmin: the minimum of a sequence and its first index, updated one vector at a time."""

from typing import NamedTuple

import numpy as np

from klados.distance.kernels.tiles import LANES
from klados.runtime.jit import inline
from klados.runtime.simd import LANE_INDICES, Lanes, broadcast_scalar, load, minimum, reduce_min, where


class LaneMinima(NamedTuple):
    """A running minimum for each lane."""

    value: Lanes  # the minimum so far in each lane
    start: Lanes  # the start index of the vector that contained it


@inline
def create_minima() -> LaneMinima:
    """Return the initial state, in which every minimum is infinite."""
    return LaneMinima(broadcast_scalar(np.inf, LANES), broadcast_scalar(0.0, LANES))


@inline
def update_minima(minima: LaneMinima, values: Lanes, start: int) -> LaneMinima:
    """Return `minima` updated with the vector `values`, which begins at index `start`. NaN is ignored."""
    return LaneMinima(minimum(minima.value, values), where(values < minima.value, float(start), minima.start))


@inline
def find_first_minimum(minima: LaneMinima) -> tuple[float, int]:
    """Return the minimum over all lanes, and the first index at which it occurred."""
    min_value = reduce_min(minima.value)
    indices = minima.start + load(LANE_INDICES, 0, LANES)
    return min_value, int(reduce_min(where(minima.value == min_value, indices, np.inf)))
