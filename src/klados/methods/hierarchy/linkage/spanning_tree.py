"""`SpanningTree`: the minimum spanning tree under mutual reachability (Campello, Moulavi and Sander, 2013).

A point's *core distance* is the smallest radius around it that holds a weight of `min_samples`, its own included. The
*reachability* of an edge is the maximum of its *length* (the plain distance) and the core distances of its two ends.
Single linkage is the case in which every core distance is 0.

Many edges tie in reachability. So every algorithm ranks edges by (reachability, length, lower point, higher point).
That *edge order* is strict, which makes the minimum spanning tree unique.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from klados.errors import check_invariant
from klados.methods.hierarchy.linkage.merges import Merges
from klados.runtime.arrays import Array, has_shape
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Job, split_into_slices
from klados.runtime.reductions import take_in_chunks
from klados.runtime.sorting import argsort_words

type EdgeKey = tuple[float, float, int, int]

_OPERATIONS_PER_TIE = 30
_RUNS_PER_CHUNK = 4096


class SpanningTree(NamedTuple):
    """The edges of a spanning tree, and the core distance of each point."""

    pairs: Array
    lengths: Array
    core_distances: Array

    def compute_reachability(self) -> Array:
        """Return the reachability of each edge."""
        if not self.core_distances.any():
            return self.lengths
        first, second = take_in_chunks(self.core_distances, self.pairs).T
        reachability: Array = np.maximum(self.lengths, np.maximum(first, second))
        return reachability

    def take_edges(self, indices: Array) -> SpanningTree:
        """Return the tree with the edges at `indices`, in that order."""
        return SpanningTree(
            take_in_chunks(self.pairs, indices), take_in_chunks(self.lengths, indices), self.core_distances
        )

    def take_subtree(self, points: Array, edges: Array) -> SpanningTree:
        """Return the tree of the ascending `points`, which the edges at the indices `edges` connect."""
        return SpanningTree(
            np.searchsorted(points, self.pairs[edges]), self.lengths[edges], self.core_distances[points]
        )

    def sort_edges(self) -> SpanningTree:
        """Return the tree with its edges in edge order."""
        reachability = self.compute_reachability() + 0.0  # whose bits sort as its values do, since −0 becomes 0
        order, is_tie = argsort_words(reachability.view(np.uint64).__getitem__, len(reachability))
        runs = np.flatnonzero(np.diff(is_tie, prepend=False, append=False)).reshape(-1, 2) + np.array([0, 1])

        def sort_runs(chunk: slice) -> None:
            _sort_runs(self.pairs, self.lengths, reachability, runs[chunk], order)

        job = Job("Sorting", int(np.count_nonzero(is_tie)) * _OPERATIONS_PER_TIE)
        job.map(sort_runs, split_into_slices(len(runs), _RUNS_PER_CHUNK))
        return self.take_edges(order)

    def to_merges(self) -> Merges:
        """Return a merge for each edge, at its reachability. In edge order, these are single linkage."""
        return Merges(self.pairs, self.compute_reachability())

    def validate_fields(self) -> None:
        size = len(self.core_distances)
        check_invariant(has_shape(self.pairs, np.int64, size - 1, 2) and has_shape(self.lengths, np.float64, size - 1))
        distances = np.append(self.lengths, self.core_distances)
        check_invariant(
            has_shape(self.core_distances, np.float64, size) and ((distances >= 0) & (distances < np.inf)).all()
        )
        graph = coo_array((np.ones(size - 1), tuple(self.pairs.T)), (size, size))
        check_invariant(connected_components(graph, directed=False)[0] == 1)


@inline
def create_edge_key(reachability: float, length: float, a: int, b: int) -> EdgeKey:
    """Return a tuple that compares in edge order."""
    return reachability, length, min(a, b), max(a, b)


@lean_kernel
def _sort_runs(pairs: Array, lengths: Array, reachability: Array, runs: Array, order: Array) -> None:
    """Put each [start, stop) range of `order` in edge order, by Shell's (1959) sort. Most ranges are very short."""
    for run in range(len(runs)):
        start, stop = runs[run, 0], runs[run, 1]
        stride = stop - start
        while stride > 1:
            stride = stride * 3 // 7 | 1
            for index in range(start + stride, stop):
                edge, target = order[index], index
                key = create_edge_key(reachability[edge], lengths[edge], pairs[edge, 0], pairs[edge, 1])
                while target - stride >= start:
                    other = order[target - stride]
                    if create_edge_key(reachability[other], lengths[other], pairs[other, 0], pairs[other, 1]) < key:
                        break
                    order[target] = other
                    target -= stride
                order[target] = edge
