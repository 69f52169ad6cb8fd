"""A minimum spanning tree without a matrix, from a few passes over all pairs.

The first pass lists each point's nearest neighbours, which give the core distances and most edges. Each later pass
lists only the closest pairs of the remaining components. As in `center_passes`, rows with many columns are listed by
float32 lower bounds until a pass stalls, and every edge is decided by exact distances.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klados.distance.kernels.components import Components
from klados.distance.kernels.neighbors import NeighborLists
from klados.distance.kernels.products import SquaredVectors, Vectors
from klados.distance.spaces.base import PairRows, Space
from klados.methods.hierarchy.linkage.list_boruvka import ListedForest, join_components
from klados.methods.hierarchy.linkage.list_core_distances import complete_core_distances, read_core_distances
from klados.methods.hierarchy.linkage.listing import list_neighbors
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.methods.hierarchy.linkage.tilings import tile_points, tile_vectors
from klados.runtime.arrays import Array

_NEIGHBOR_COUNT = 16
_MAX_REMAINING_FRACTION = 0.6  # of the components; a pass that resolves all of them leaves at most half
_MAX_SCANNED_FRACTION = 1 / 32  # with more unknown core distances, a float64 pass is faster than scanning for each
_FLOOR_FACTOR = 1 - 2.0**-23  # so that rounding to float32 does not raise a floor


@dataclass(frozen=True)
class _Lister:
    """The passes over a space. If it has `vectors`, all distances here are their scaled squares."""

    space: Space
    vectors: Vectors | None

    @cached_property
    def rows(self) -> PairRows:
        rows = self.space.get_pair_rows() if self.vectors is None else SquaredVectors(self.vectors)
        assert rows is not None
        return rows

    @cached_property
    def _margins(self) -> Array:
        assert self.vectors is not None
        return self.vectors.compute_margins()

    def list_points(
        self, points: Array, neighbor_count: int, as_bounds: bool, components: Components | None = None
    ) -> NeighborLists:
        tiling = (
            tile_points(self.space, points) if self.vectors is None else tile_vectors(self.vectors, points, as_bounds)
        )
        return list_neighbors(tiling, np.full(len(points), 0.5), neighbor_count, components)

    def list_closest_pairs(self, forest_points: Array, numbers: Array, cores: Array, as_bounds: bool) -> NeighborLists:
        """List the closest pairs across components, for points sorted by the `numbers` of their components."""
        if as_bounds and self.vectors is not None:
            floors = (cores / self.vectors.float32_unit * _FLOOR_FACTOR).astype(np.float32)
            components = Components(numbers, floors, self._margins[forest_points])
        else:
            components = Components(numbers, cores, np.zeros(len(cores)))
        return self.list_points(forest_points, 2 * _NEIGHBOR_COUNT, as_bounds, components)


def run_spanning_passes(space: Space, weights: Array, min_samples: int) -> SpanningTree:
    """Return the minimum spanning tree under mutual reachability, unsorted."""
    lister = _Lister(space, space.create_vectors())
    points, component = np.arange(len(space)), np.arange(len(space))
    lists, core_distances, as_bounds = _run_first_pass(lister, weights, min_samples)
    edge_batches, component_count, may_scan_all = [], len(space), False
    while True:
        forest = ListedForest(lister.rows, points, core_distances[points], component, lists, lister.vectors is None)
        edge_batches.append(join_components(forest, space.operations_per_pair, may_scan_all))
        previous_count, component_count = component_count, component_count - len(edge_batches[-1].heights)
        if component_count == 1:
            break
        as_bounds = as_bounds and component_count <= _MAX_REMAINING_FRACTION * previous_count
        may_scan_all = not as_bounds
        order = np.argsort(component, kind="stable")
        is_first = np.append(True, np.diff(component[order]) > 0)
        points, numbers = points[order], np.cumsum(is_first) - 1
        component = np.flatnonzero(is_first)[numbers]
        del forest, lists
        lists = lister.list_closest_pairs(points, numbers, core_distances[points], as_bounds)
    pairs, lengths = Merges.from_batches(edge_batches)
    if lister.vectors is None:
        return SpanningTree(pairs, lengths, core_distances)
    return SpanningTree(pairs, lister.vectors.convert_squares(lengths), lister.vectors.convert_squares(core_distances))


def _run_first_pass(lister: _Lister, weights: Array, min_samples: int) -> tuple[NeighborLists, Array, bool]:
    """Return each point's neighbour list, its core distance, and whether float32 bounds were precise enough."""
    points, as_bounds = np.arange(len(weights)), lister.vectors is not None
    if min_samples == 1:
        return lister.list_points(points, _NEIGHBOR_COUNT, as_bounds), np.zeros(len(points)), as_bounds
    neighbor_count = _NEIGHBOR_COUNT + math.ceil(min(min_samples / np.median(weights), len(points)))
    operation_count = lister.space.operations_per_pair
    while True:
        lists = lister.list_points(points, neighbor_count, as_bounds)
        core_distances = read_core_distances(lister.rows, lists, weights, min_samples, operation_count)
        if not as_bounds or np.isnan(core_distances).mean() <= _MAX_SCANNED_FRACTION:
            complete_core_distances(core_distances, lister.rows, weights, min_samples, operation_count)
            return lists, core_distances, as_bounds
        as_bounds = False
