"""`SpanningForest`: the state of Borůvka's algorithm, and its rounds on edges that are already listed.

Every unlisted edge out of a component is at least as long as the component's *radius*, the minimum list radius of its
points. So its first listed edge is its first outgoing edge if its reachability is below that radius.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.hierarchy.linkage.merges import Merges, record_merge
from klados.methods.hierarchy.linkage.spanning_tree import EdgeKey, create_edge_key
from klados.methods.hierarchy.structure import find_root
from klados.runtime.arrays import Array, signed, unsigned
from klados.runtime.jit import inline, kernel
from klados.runtime.simd import maximum, minimum

_NO_EDGE = -1


class SpanningForest(NamedTuple):
    """The current components. Arrays are indexed by the points' slots in the k-d tree, and distances are squared."""

    order: Array  # the point in each slot
    core_distance: Array
    list_radius: Array  # every shorter edge from the point to another component is listed
    component: Array  # each point's component, identified by its lowest slot
    edges: Merges  # by slot: the edge by which its component joined one with a lower slot, and its length


class ListedEdges(NamedTuple):
    """Directed edges between slots. An edge counts only for the component of its source."""

    source: Array
    target: Array
    length: Array


@inline
def get_edge_key(forest: SpanningForest, a: int, b: int, length: float) -> EdgeKey:
    """Return the key of the edge between slots `a` and `b`, which compares in edge order."""
    return create_edge_key(compute_reachability(forest, a, b, length), length, forest.order[a], forest.order[b])


@inline
def compute_reachability(forest: SpanningForest, a: int, b: int, length: float) -> float:
    reachability: float = maximum(maximum(length, forest.core_distance[unsigned(a)]), forest.core_distance[unsigned(b)])
    return reachability


@inline
def join_components(forest: SpanningForest, a: int, b: int, length: float) -> None:
    """Add the edge between slots `a` and `b`, unless it was already added from its other end."""
    root, other_root = find_root(forest.component, signed(a)), find_root(forest.component, signed(b))
    if root != other_root:
        forest.component[max(root, other_root)] = min(root, other_root)
        record_merge(forest.edges, max(root, other_root), forest.order[a], forest.order[b], length)


@kernel
def add_listed_edges(forest: SpanningForest, edges: ListedEdges, start: int, stop: int, min_join_count: int) -> int:
    """Run rounds on the components in slots [start, stop), until one adds fewer than `min_join_count` edges.

    Other threads may meanwhile write to other ranges. That cannot change the tree: their components never equal those
    of this range, and a core distance that is still 0 only postpones an edge.

    Returns:
        The number of `edges` that may still be needed, which are moved to the front.
    """
    component, size = forest.component, stop - start
    radius, bound, first_edge = np.full(size, np.inf), np.empty(size), np.empty(size, np.int64)  # by root − start
    roots, root_count = np.empty(size, np.int64), 0  # each less `start`
    for index in range(size):
        root = unsigned(component[unsigned(start + index)] - start)
        radius[root] = min(radius[root], forest.list_radius[unsigned(start + index)])
        roots[unsigned(root_count)] = index
        root_count += root == unsigned(index)
    edge_count, join_count = len(edges.source), min_join_count
    while join_count >= min_join_count:
        for index in roots[:root_count]:
            bound[unsigned(index)], first_edge[unsigned(index)] = radius[unsigned(index)], _NO_EDGE
        _select_first_edges(forest, edges, edge_count, start, first_edge, bound)
        for index in roots[:root_count]:
            edge = first_edge[unsigned(index)]
            if edge != _NO_EDGE and start <= edges.target[edge] < stop:
                join_components(forest, edges.source[edge], edges.target[edge], edges.length[edge])
        compress_paths(component, start, stop)
        join_count = root_count - _merge_radii(component, roots[:root_count], start, radius)
        root_count -= join_count
        edge_count = _remove_inner_edges(component, edges, edge_count)
    return edge_count


@inline
def compress_paths(component: Array, start: int, stop: int) -> None:
    """Point each slot in [start, stop) at its root. Its parent is a lower slot, so is already compressed."""
    for slot in range(unsigned(start), unsigned(stop)):
        component[slot] = component[unsigned(component[slot])]


@inline
def _merge_radii(component: Array, roots: Array, start: int, radius: Array) -> int:
    """Pass each radius to the new root, and return the count of remaining `roots`, which are moved to the front."""
    kept_count = 0
    for root in roots:
        new_root = unsigned(component[unsigned(start + root)] - start)
        radius[new_root] = min(radius[new_root], radius[unsigned(root)])
        roots[unsigned(kept_count)] = root
        kept_count += new_root == unsigned(root)
    return kept_count


@inline
def _remove_inner_edges(component: Array, edges: ListedEdges, edge_count: int) -> int:
    """Keep the edges between different components, and return their count. Always copying avoids a branch."""
    kept_count = unsigned(0)
    for edge in range(unsigned(0), unsigned(edge_count)):
        a, b, length = edges.source[edge], edges.target[edge], edges.length[edge]
        edges.source[kept_count], edges.target[kept_count], edges.length[kept_count] = a, b, length
        kept_count += unsigned(component[unsigned(a)] != component[unsigned(b)])
    return signed(kept_count)


@inline
def _select_first_edges(
    forest: SpanningForest, edges: ListedEdges, edge_count: int, start: int, first_edge: Array, bound: Array
) -> None:
    """Set `first_edge[root - start]` to each component's first edge of reachability below `bound[root - start]`."""
    source, target, length, order = edges.source, edges.target, edges.length, forest.order
    for edge in range(unsigned(0), unsigned(edge_count)):
        root = unsigned(forest.component[unsigned(source[edge])] - start)
        reachability = compute_reachability(forest, source[edge], target[edge], length[edge])
        rival = first_edge[root]
        is_first = reachability < bound[root]
        if reachability == bound[root] and rival != _NO_EDGE:
            # The reachabilities are not computed again, since another thread may have just set a core distance.
            key = create_edge_key(0.0, length[edge], order[source[edge]], order[target[edge]])
            is_first = key < create_edge_key(0.0, length[rival], order[source[rival]], order[target[rival]])
        bound[root] = minimum(bound[root], reachability)
        first_edge[root] = rival + (signed(edge) - rival) * is_first  # a branch would be unpredictable
