"""The minimum spanning tree of a condensed matrix, by Borůvka's (1926) algorithm.

Each round adds the first outgoing edge of every component, in the edge order of `spanning_tree`. It reads the whole
matrix, but in storage order and in parallel, so all rounds together are faster than Prim's reads of columns.

A scan meets the edges of a point in ascending order of their other end. So of two edges with the same reachability and
length, the one that it meets first is also the first in edge order.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from klados.distance.kernels import condensed
from klados.distance.kernels.tiles import LANES
from klados.methods.hierarchy.linkage.merges import Merges
from klados.methods.hierarchy.linkage.spanning_forest import (
    ListedEdges,
    SpanningForest,
    add_listed_edges,
    compute_reachability,
)
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.runtime.arrays import Array, as_readonly, unsigned
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Job
from klados.runtime.simd import load, maximum, minimum, pack_mask, store, to_float64, where


class FirstEdges(NamedTuple):
    """Each point's first edge in edge order to another component, among those in one range of rows."""

    reachability: Array  # initially a finite upper bound
    length: Array  # infinite if no edge is within that bound
    target: Array  # its other end, as a float so that SIMD code can select it with distances


def build_matrix_tree(matrix: Array, core_distances: Array) -> SpanningTree:
    """Return the minimum spanning tree, with its edges unsorted. A missing edge has an infinite length."""
    size = len(core_distances)
    matrix, origins = as_readonly(matrix), condensed.compute_origins(size)
    points, radii = np.arange(size), np.full(size, np.inf)
    forest = SpanningForest(points, core_distances, radii, points.copy(), Merges.from_capacity(size))

    def list_first_edges(bounds: Array, rows: slice) -> ListedEdges:
        first = FirstEdges(bounds.copy(), *np.full((2, size), np.inf))
        _scan_rows(matrix, origins, forest, forest.component.astype(float), rows.start, rows.stop, first)
        sources = np.flatnonzero(first.length < np.inf)
        return ListedEdges(sources.astype(np.int32), first.target[sources].astype(np.int32), first.length[sources])

    job, row_ranges = Job("Growing the spanning tree", len(matrix)), condensed.split_into_equal_areas(size)
    edges = ListedEdges(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
    forest.edges.heights.fill(np.inf)
    for _ in range(size.bit_length()):  # a round at least halves the components
        new_edges = job.map(partial(list_first_edges, _compute_bounds(forest, edges)), row_ranges)
        edges = ListedEdges(*map(np.concatenate, zip(edges, *new_edges)))
        # The kernel stops after a round with fewer than `size` joins, so it runs exactly one.
        edge_count = job.run(add_listed_edges, forest, edges, 0, size, size)
        edges = ListedEdges(*(array[:edge_count] for array in edges))
        if not forest.component.any():
            break
    return SpanningTree(forest.edges.pairs[1:], forest.edges.heights[1:], core_distances)  # point 0 is the root


def _compute_bounds(forest: SpanningForest, edges: ListedEdges) -> Array:
    """Return, by point, the minimum reachability of the `edges` out of its component. A scan skips higher edges."""
    source_cores, target_cores = forest.core_distance.take(edges.source), forest.core_distance.take(edges.target)
    bounds = np.full(len(forest.component), np.finfo(np.float64).max)
    np.minimum.at(
        bounds, forest.component.take(edges.source), np.maximum(edges.length, np.maximum(source_cores, target_cores))
    )
    return bounds.take(forest.component)


@lean_kernel
def _scan_rows(
    matrix: Array, origins: Array, forest: SpanningForest, component: Array, start: int, stop: int, first: FirstEdges
) -> None:
    """Offer each edge in rows [start, stop) to both its ends. `component` is that of `forest`, as floats."""
    size, core_distance = len(origins), forest.core_distance
    for row in range(start, stop):
        origin, row_component, row_core_distance = origins[row], component[row], core_distance[row]
        tail_start = size - (size - row - 1) % LANES
        for column in range(row + 1, tail_start, LANES):
            length = to_float64(load(matrix, origin + column, LANES))
            length = where(load(component, column, LANES) == row_component, np.inf, length)
            old, row_reachability = load(first.reachability, column, LANES), first.reachability[unsigned(row)]
            if not pack_mask(length <= maximum(old, row_reachability)):
                continue
            reachability = maximum(maximum(length, row_core_distance), load(core_distance, column, LANES))
            old_length = load(first.length, column, LANES)
            is_replaced = (reachability < old) | ((reachability == old) & (length < old_length))
            store(first.reachability, column, minimum(old, reachability))
            store(first.length, column, where(is_replaced, length, old_length))
            store(first.target, column, where(is_replaced, float(row), load(first.target, column, LANES)))
            is_shorter = (reachability == row_reachability) & (length < first.length[unsigned(row)])
            lanes = pack_mask((reachability < row_reachability) | is_shorter)
            while lanes:
                other = column + find_lowest_bit(lanes)
                lanes &= lanes - 1
                _offer_edge(forest, first, row, other, np.float64(matrix[origin + other]))
        for other in range(tail_start, size):
            _offer_edge(forest, first, row, other, np.float64(matrix[origin + other]))
            _offer_edge(forest, first, other, row, np.float64(matrix[origin + other]))


@inline
def _offer_edge(forest: SpanningForest, first: FirstEdges, source: int, target: int, length: float) -> None:
    point = unsigned(source)
    if length <= first.reachability[point] and forest.component[point] != forest.component[unsigned(target)]:
        reachability = compute_reachability(forest, source, target, length)
        if (reachability, length) < (first.reachability[point], first.length[point]):
            first.reachability[point], first.length[point], first.target[point] = reachability, length, target
