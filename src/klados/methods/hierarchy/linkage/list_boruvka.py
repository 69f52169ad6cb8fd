"""Borůvka's (1926) algorithm on neighbour lists: the spanning-tree edges that one pass proves correct.

A point's first outgoing edge, in edge order, is known if it lies within the radius of its list. Otherwise the point is
*unresolved*, and the radius is a lower bound on its outgoing edges. A component's first outgoing edge is in the tree,
and it is known if it is below the bounds of all its unresolved points. Each round adds every such edge.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from klados.distance.kernels.neighbors import NeighborLists
from klados.distance.spaces.base import PairRows, compute_distance
from klados.methods.hierarchy.linkage.merges import Merges, record_merge
from klados.methods.hierarchy.linkage.spanning_tree import EdgeKey, create_edge_key
from klados.methods.hierarchy.structure import find_root
from klados.runtime.arrays import Array, signed
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.jobs import Job, Progress, split_into_slices

_UNRESOLVED, _UNSEARCHED = -1, -2  # in place of the other end of an edge
_TIE_TOLERANCE = 1e-12  # relative; a tile and a single pair may round differently
_CHUNK_SIZE = 1024


class ListedForest(NamedTuple):
    """A spanning forest, with the lists of one pass. All arrays are indexed by the points' positions in that pass.

    Attributes:
        points: The index of each position in `rows`.
        component: The lowest position in its component. `join_components` updates it.
        lists: Lower bounds on the reachability.
        accepts_radius_ties: Whether an edge on the radius is accepted, though an unlisted one may win the tie.
    """

    rows: PairRows
    points: Array
    core_distances: Array
    component: Array
    lists: NeighborLists
    accepts_radius_ties: bool


class _FirstEdges(NamedTuple):
    """Each position's first outgoing edge."""

    target: Array
    reachability: Array  # a lower bound if the position is unresolved
    length: Array


def join_components(forest: ListedForest, operations_per_distance: int, may_scan_all: bool) -> Merges:
    """Add the edges that the lists prove correct, and return them as pairs of points with their lengths.

    If `may_scan_all`, a point whose list cannot resolve the first round measures all points, so that every component
    gains an edge.
    """
    size = len(forest.points)
    first_edges = _FirstEdges(np.full(size, _UNSEARCHED), np.empty(size), np.empty(size))
    edges, scratch = Merges.from_capacity(size), (np.empty(size, np.int64), np.empty(size))
    job = Job("Merging neighbours", forest.lists.neighbor.size * operations_per_distance)
    parts = split_into_slices(size, _CHUNK_SIZE)

    def search_part(may_scan_all: bool, part: slice) -> None:
        _find_first_edges(forest, first_edges, may_scan_all, part.start, part.stop, job.progress)

    previous_count, edge_count = -1, 0
    while edge_count > previous_count:
        job.map(partial(search_part, may_scan_all and previous_count < 0), parts)
        previous_count, edge_count = edge_count, job.run(_add_edges, forest, first_edges, *scratch, edges, edge_count)
    return edges.take_first(edge_count)


@lean_kernel
def _find_first_edges(
    forest: ListedForest, first_edges: _FirstEdges, may_scan_all: bool, start: int, stop: int, progress: Progress
) -> None:
    """Search from the positions in [start, stop) whose edge is unknown, or now lies inside their component."""
    component, target = forest.component, first_edges.target
    for a in range(start, stop):
        if target[a] == _UNSEARCHED or (target[a] >= 0 and component[target[a]] == component[a]):
            _search_list(forest, first_edges, a)
        if may_scan_all and target[a] == _UNRESOLVED and forest.lists.radius[a] < np.inf and not progress.stop_flag[0]:
            first_edges.reachability[a] = np.inf
            for b in range(len(component)):
                _offer_edge(forest, first_edges, a, b, 0.0)


@inline
def _search_list(forest: ListedForest, first_edges: _FirstEdges, a: int) -> None:
    lists, component = forest.lists, forest.component
    radius = lists.radius[a]
    first_edges.target[a] = _UNRESOLVED
    first_edges.reachability[a] = (
        np.nextafter(radius * (1 + _TIE_TOLERANCE), np.inf) if forest.accepts_radius_ties else radius
    )
    min_index, min_bound = -1, np.inf
    for index in range(lists.length[a]):
        if lists.distance[a, index] < min_bound and component[lists.neighbor[a, index]] != component[a]:
            min_index, min_bound = index, lists.distance[a, index]
    if min_index >= 0:
        _offer_edge(forest, first_edges, a, signed(lists.neighbor[a, min_index]), min_bound)  # it prunes most others
        for index in range(lists.length[a]):
            if index != min_index and lists.distance[a, index] <= first_edges.reachability[a]:
                _offer_edge(forest, first_edges, a, signed(lists.neighbor[a, index]), lists.distance[a, index])


@step
def _offer_edge(forest: ListedForest, first_edges: _FirstEdges, a: int, b: int, bound: float) -> None:
    """Make (a, b), whose reachability is at least `bound`, the first edge of `a` if it precedes the current one."""
    core_distance = max(forest.core_distances[a], forest.core_distances[b])
    if forest.component[a] == forest.component[b] or max(bound, core_distance) > first_edges.reachability[a]:
        return
    point_a, point_b = forest.points[a], forest.points[b]
    length = compute_distance(forest.rows, min(point_a, point_b), max(point_a, point_b))
    reachability = max(length, core_distance)
    if reachability < first_edges.reachability[a] or (
        first_edges.target[a] >= 0
        and create_edge_key(reachability, length, point_a, point_b) < _get_edge_key(forest, first_edges, a)
    ):
        first_edges.target[a], first_edges.reachability[a], first_edges.length[a] = b, reachability, length


@inline
def _get_edge_key(forest: ListedForest, first_edges: _FirstEdges, a: int) -> EdgeKey:
    ends = forest.points[a], forest.points[first_edges.target[a]]
    return create_edge_key(first_edges.reachability[a], first_edges.length[a], ends[0], ends[1])


@lean_kernel
def _add_edges(
    forest: ListedForest, first_edges: _FirstEdges, sources: Array, bounds: Array, edges: Merges, edge_count: int
) -> int:
    """Append each component's first edge to `edges` if it is known, and return the new `edge_count`."""
    component, (target, reachability, length) = forest.component, first_edges
    for a in range(len(component)):
        sources[a], bounds[a] = _UNRESOLVED, np.inf
        root = component[a]  # at most `a`, so its entries are initialized
        if target[a] == _UNRESOLVED:
            bounds[root] = min(bounds[root], reachability[a])
        elif sources[root] < 0 or _get_edge_key(forest, first_edges, a) < _get_edge_key(
            forest, first_edges, sources[root]
        ):
            sources[root] = a
    for root in range(len(component)):
        a = sources[root]
        if a >= 0 and reachability[a] < bounds[root]:
            first, second = find_root(component, a), find_root(component, target[a])
            if first != second:  # both components may have chosen this edge
                component[max(first, second)] = min(first, second)
                point_a, point_b = forest.points[a], forest.points[target[a]]
                record_merge(edges, edge_count, min(point_a, point_b), max(point_a, point_b), length[a])
                edge_count += 1
    for a in range(len(component)):
        component[a] = component[component[a]]  # its parent is a lower position, so is already compressed
    return edge_count
