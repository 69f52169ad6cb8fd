"""Each point's nearest neighbours, and a radius within which it has no others, from one pass over all pairs.

A point's list accepts every neighbour inside its radius. When the list is full, the farther half is dropped, and the
radius shrinks to the smallest dropped distance.

The distance of a pair (i, j) with dissimilarity d is (d + shift[i] + shift[j]) / (half[i] + half[j]), so `half` is a
point's term of the denominator. With `shift` 0 and `half` ½, that is d itself. With `half` 1 / weight, and d the
squared distance between two centres, it is Ward's criterion.
"""

from typing import NamedTuple

import numpy as np

from klados.distance.kernels.tiles import LANES
from klados.runtime.arrays import Array, signed, unsigned
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.selection import quickselect
from klados.runtime.simd import load, maximum, pack_mask, to_float64


class NeighborLists(NamedTuple):
    """A bounded list of neighbours for each point."""

    length: Array  # of each point's list
    radius: Array  # by point: a lower bound on the distance to every point that is not in its list
    neighbor: Array  # by point and index in its list, unsorted
    distance: Array  # to each of those neighbours

    @classmethod
    def create_empty(cls, point_count: int, neighbor_count: int) -> NeighborLists:
        """Allocate lists that keep between `neighbor_count` and twice as many neighbours of each point."""
        shape = (point_count, 2 * neighbor_count)
        return cls(
            np.zeros(point_count, np.int64), np.full(point_count, np.inf), np.empty(shape, np.int32), np.zeros(shape)
        )

    def offer_tile(self, tile: Array, rows: slice, columns: slice, shift: Array, half: Array) -> None:
        """Offer each pair of `tile` to the lists of both its points. If `rows == columns`, each pair counts once."""
        _offer_tile(self, tile, rows.start, columns.start, shift, half)

    def scale_lists(self, points: slice, unit: float) -> None:
        """After the last tile, multiply the radii and distances of `points` by `unit`, clamped at 0."""
        for values in self.radius[points], self.distance[points]:
            np.multiply(np.maximum(values, 0, out=values), unit, out=values)

    def cap_radii(self) -> None:
        """Lower the infinite radius of each list that was never truncated to its largest distance."""
        complete_lists = np.flatnonzero(self.radius == np.inf)
        self.radius[complete_lists] = self.distance[complete_lists].max(axis=1, initial=0)


@lean_kernel
def _offer_tile(
    lists: NeighborLists, tile: Array, first_row: int, first_column: int, shift: Array, half: Array
) -> None:
    radius, width = lists.radius, tile.shape[1]
    for tile_row in range(len(tile)):
        row = first_row + tile_row
        start = tile_row + 1 if first_row == first_column else 0
        tail_start = width - (width - start) % LANES
        row_shift, row_half = shift[row], half[row]
        for vector_start in range(start, tail_start, LANES):
            first_point = first_column + vector_start
            shifted = to_float64(load(tile, (tile_row, vector_start), LANES)) + (
                load(shift, first_point, LANES) + row_shift
            )
            max_radius = maximum(load(radius, first_point, LANES), radius[unsigned(row)])
            candidate_mask = pack_mask(shifted < max_radius * (load(half, first_point, LANES) + row_half))
            while candidate_mask:
                lane = find_lowest_bit(candidate_mask)
                candidate_mask &= candidate_mask - 1
                _offer_pair(lists, row, first_point + lane, tile[tile_row, unsigned(vector_start + lane)], shift, half)
        for column in range(tail_start, width):
            _offer_pair(lists, row, first_column + column, tile[tile_row, column], shift, half)


@inline
def _offer_pair(lists: NeighborLists, a: int, b: int, dissimilarity: float, shift: Array, half: Array) -> None:
    i, j = unsigned(a), unsigned(b)
    distance = (np.float64(dissimilarity) + (shift[j] + shift[i])) / (half[j] + half[i])
    if distance < lists.radius[i]:
        _append_neighbor(lists, i, b, distance)
    if distance < lists.radius[j]:
        _append_neighbor(lists, j, a, distance)


@inline
def _append_neighbor(lists: NeighborLists, point: int, neighbor: int, distance: float) -> None:
    length = unsigned(lists.length[point])
    lists.neighbor[point, length] = neighbor
    lists.distance[point, length] = distance
    lists.length[point] += 1
    if lists.length[point] == lists.neighbor.shape[1]:
        _drop_farther_half(lists, signed(point))


@step
def _drop_farther_half(lists: NeighborLists, point: int) -> None:
    """Keep the nearer half of a full list, and shrink the radius to the smallest dropped distance."""
    distances, capacity = lists.distance[point], lists.neighbor.shape[1]
    kept_count = capacity // 2
    quickselect(distances, lists.neighbor[point], 0, capacity, kept_count)
    for index in range(kept_count, capacity):
        lists.radius[point] = min(lists.radius[point], distances[index])
    lists.length[point] = kept_count
