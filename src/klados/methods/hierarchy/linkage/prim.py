"""The minimum spanning tree under any dissimilarity, by Prim's (1957) algorithm. It allocates no matrix.

The tree grows from one point, by repeatedly adding the first edge to an outside point, in the edge order of
`spanning_tree`. Invariant: each outside point stores its first edge to the tree. Only the most recently added point can
replace that, so each step computes distances from it alone.

The outside points are kept contiguous at the front of an array, so that a step processes full SIMD vectors. An added
point is swapped with the last outside point.
"""

from typing import NamedTuple, Protocol

import numpy as np

from klados.distance.kernels.formulas import Formula
from klados.distance.kernels.tiles import LANES, compute_panel_distances, to_panels
from klados.distance.spaces.base import Space
from klados.methods.hierarchy.linkage.merges import Merges, record_merge
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree, create_edge_key
from klados.runtime.arrays import Array, allocate_aligned
from klados.runtime.bits import find_lowest_bit
from klados.runtime.jit import inline, lean_kernel, method
from klados.runtime.jobs import Job, Progress, advance_progress
from klados.runtime.simd import broadcast_scalar, load, maximum, minimum, pack_mask, reduce_min, store, where

_ALL_LANES = (1 << LANES) - 1
_IN_TREE = -np.inf  # the reachability of a point that is in the tree


class Frontier(NamedTuple):
    """Parallel arrays over the points. The first `outside_count` are outside, and the last added point is next."""

    points: Array  # their indices in the space
    core_distance: Array
    reachability: Array  # of the point's first edge to the tree
    length: Array  # of that edge
    parent: Array  # its end in the tree, as a float so that SIMD code can select it with distances
    new_distance: Array  # the distance to the most recently added point


class DistanceSource(Protocol):
    """A named tuple that computes distances. It also defines `move_point` if it stores data in frontier order."""

    def compute_new_distances(self, frontier: Frontier, outside_count: int, /) -> None: ...


@method
def compute_new_distances(source: DistanceSource, frontier: Frontier, outside_count: int) -> None:
    """Set `frontier.new_distance` for the first `outside_count` points."""
    raise NotImplementedError


@method
def move_point(source: DistanceSource, index: int, target_index: int) -> None:
    """Update `source` after the point at `index` of the frontier has moved to `target_index`."""


class FormulaSource(NamedTuple):
    formula: Formula
    rows: Array  # of the points, in the space's order
    panels: Array  # the same rows, in frontier order

    def compute_new_distances(self, frontier: Frontier, outside_count: int) -> None:
        newest = frontier.points[outside_count]
        for index in range(0, outside_count, LANES):
            store(
                frontier.new_distance,
                index,
                compute_panel_distances(self.formula, self.rows, newest, self.panels, index // LANES),
            )

    def move_point(self, index: int, target_index: int) -> None:
        for column in range(self.panels.shape[1]):
            self.panels[target_index // LANES, column, target_index % LANES] = self.panels[
                index // LANES, column, index % LANES
            ]


class ExternalSource(NamedTuple):
    """A no-op source: the Python caller sets `frontier.new_distance` before each step."""

    def compute_new_distances(self, frontier: Frontier, outside_count: int) -> None:
        pass


def build_prim_tree(space: Space, core_distances: Array) -> SpanningTree:
    """Return the minimum spanning tree, with its edges unsorted."""
    size = len(space)
    edges = Merges.from_capacity(size - 1)
    frontier = _create_frontier(core_distances)
    job = Job("Growing the spanning tree", size * size // 2 * space.operations_per_pair, size)
    source = _create_source(space)
    if source is None:
        job.run(_grow_by_blocks, space, frontier, edges, job.progress)
    elif outside := job.run(_grow_tree, source, frontier, edges, size - 1, 0, job.progress):
        space.take(frontier.points[:outside]).check_distances(
            frontier.new_distance[:outside], space, frontier.points[outside], 0
        )
    return SpanningTree(*edges, core_distances)


def _create_frontier(core_distances: Array) -> Frontier:
    """Start with only the last point in the tree."""
    size = len(core_distances)
    frontier = Frontier(np.arange(size), *allocate_aligned((5, (size // LANES + 1) * LANES), fill=0))
    frontier.core_distance[:size] = core_distances
    frontier.reachability[: size - 1] = np.inf
    frontier.reachability[size - 1 :] = _IN_TREE
    return frontier


def _create_source(space: Space) -> DistanceSource | None:
    """Return a source through which a kernel can compute the distances of `space`, or None if there is none."""
    if (formula_rows := space.get_formula_rows()) is not None:
        return FormulaSource(formula_rows.formula, formula_rows.rows, to_panels(formula_rows.rows))
    return None


def _grow_by_blocks(space: Space, frontier: Frontier, edges: Merges, progress: Progress) -> None:
    """Grow the tree one point per kernel call, with distances computed in Python by `space.compute_block`."""
    for outside_count in range(len(space) - 1, 0, -1):
        newest = space.take(frontier.points[outside_count : outside_count + 1])
        outside = space.take(frontier.points[:outside_count])
        frontier.new_distance[:outside_count] = outside.compute_block(newest, slice(0, 1))[0]
        if _grow_tree(ExternalSource(), frontier, edges, outside_count, outside_count - 1, progress) == outside_count:
            return


@lean_kernel
def _grow_tree(
    source: DistanceSource, frontier: Frontier, edges: Merges, start: int, stop: int, progress: Progress
) -> int:
    """Add points until the outside count falls from `start` to `stop`, and return that count.

    It returns early, with a count above `stop`, if a distance is not finite.
    """
    points, core_distance, reachability, length, parent, _ = frontier
    for outside_count in range(start, stop, -1):
        compute_new_distances(source, frontier, outside_count)
        min_reachability, are_finite = _relax_edges(frontier, outside_count)
        if not are_finite or advance_progress(progress):
            return outside_count
        nearest, last = _find_first_edge(frontier, outside_count, min_reachability), outside_count - 1
        record_merge(edges, last, points[nearest], int(parent[nearest]), length[nearest])
        points[nearest], points[last] = points[last], points[nearest]
        core_distance[nearest], core_distance[last] = core_distance[last], core_distance[nearest]
        reachability[nearest], length[nearest], parent[nearest] = reachability[last], length[last], parent[last]
        reachability[last] = _IN_TREE
        move_point(source, last, nearest)
    return stop


@inline
def _relax_edges(frontier: Frontier, outside_count: int) -> tuple[float, bool]:
    """Replace each outside point's edge by the one to the most recently added point, if that precedes it.

    Returns:
        The minimum reachability, and whether all of `new_distance` is finite.
    """
    points, core_distance, reachability, length, parent, new_distance = frontier
    newest, newest_core_distance = float(points[outside_count]), core_distance[outside_count]
    minima = broadcast_scalar(np.inf, LANES)
    finite_lanes = _ALL_LANES
    for index in range(0, outside_count, LANES):
        old, new_length = load(reachability, index, LANES), load(new_distance, index, LANES)
        new = maximum(maximum(new_length, newest_core_distance), load(core_distance, index, LANES))
        is_inside = old < 0  # the last vector extends past the outside points
        finite_lanes &= pack_mask((new_length < np.inf) | is_inside)
        minima = minimum(minima, where(is_inside, np.inf, minimum(old, new)))
        if pack_mask(new <= old):
            old_length, old_parent = load(length, index, LANES), load(parent, index, LANES)
            wins_tie = (new_length < old_length) | ((new_length == old_length) & (old_parent > newest))
            is_replaced = (new < old) | ((new == old) & wins_tie)
            store(reachability, index, minimum(old, new))
            store(length, index, where(is_replaced, new_length, old_length))
            store(parent, index, where(is_replaced, newest, old_parent))
    return reduce_min(minima), finite_lanes == _ALL_LANES


@inline
def _find_first_edge(frontier: Frontier, outside_count: int, min_reachability: float) -> int:
    """Return the index in `frontier` of the first edge in edge order, which has `min_reachability`."""
    points, _, reachability, length, parent, _ = frontier
    first_key, first_index = create_edge_key(np.inf, np.inf, 0, 0), 0
    for start in range(0, outside_count, LANES):
        tied_lanes = pack_mask(load(reachability, start, LANES) == min_reachability)
        while tied_lanes:
            index = start + find_lowest_bit(tied_lanes)
            tied_lanes &= tied_lanes - 1
            key = create_edge_key(min_reachability, length[index], points[index], int(parent[index]))
            if key < first_key:
                first_key, first_index = key, index
    return first_index
