"""Reduce a tile to the pairs that may join two components of a spanning forest.

Of all pairs across two components, only the closest can be in a minimum spanning tree. A tile holds approximations, so
every pair within their error of the closest is kept. The others become infinite, and so enter no neighbour list.
"""

from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.jit import inline, lean_kernel

TOLERANCE = 2.0**-20  # exceeds the relative error of a float64 tile, and of a sum or a floor in float32


class Components(NamedTuple):
    """Points that are sorted by component. `floor` and `margin` have the unit and the dtype of the tiles."""

    component: Array  # of each point, numbered consecutively from 0
    floor: Array  # a pair's value is raised to the floors of both its points
    margin: Array  # a pair's distance exceeds its value by at most the sum of its points' margins

    def is_internal(self, rows: slice, columns: slice) -> bool:
        """Whether all pairs of `rows` and the later `columns` lie in one component."""
        return bool(self.component[rows.start] == self.component[columns.stop - 1])

    def take_points(self, points: slice) -> Components:
        return Components(self.component[points], self.floor[points], self.margin[points])

    def filter_tile(self, tile: Array, rows: slice, columns: slice) -> None:
        """Apply the floors to `tile`, and set each pair that cannot be the closest of its components to infinity."""
        _filter_tile(tile, self.take_points(rows), self.take_points(columns), np.empty(tile.shape[1], tile.dtype))


@lean_kernel
def _filter_tile(tile: Array, rows: Components, columns: Components, limits: Array) -> None:
    start, infinity = 0, tile.dtype.type(np.inf)
    while start < len(tile):
        stop = _find_component_end(rows, start)
        for column in range(len(limits)):
            limits[column] = infinity
        for row in range(start, stop):
            values, floor, margin = tile[row], rows.floor[row], rows.margin[row]
            for column in range(len(limits)):
                value = max(values[column], floor, columns.floor[column])
                values[column], limits[column] = value, min(limits[column], value + margin)
        _reduce_limits(columns, rows.component[start], limits)
        for row in range(start, stop):
            values = tile[row]
            for column in range(len(limits)):
                values[column] = values[column] if values[column] <= limits[column] else infinity
        start = stop


@inline
def _reduce_limits(columns: Components, row_component: int, limits: Array) -> None:
    """Replace each of `limits` with an upper bound on the closest pair of `row_component` and its own component."""
    start = 0
    while start < len(limits):
        stop, limit = _find_component_end(columns, start), np.inf
        for column in range(start, stop):
            limit = min(limit, limits[column] + columns.margin[column])
        limit = -np.inf if columns.component[start] == row_component else limit * (1 + TOLERANCE)
        for column in range(start, stop):
            limits[column] = limit
        start = stop


@inline
def _find_component_end(points: Components, start: int) -> int:
    stop = start + 1
    while stop < len(points.component) and points.component[stop] == points.component[start]:
        stop += 1
    return stop
