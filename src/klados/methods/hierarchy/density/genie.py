"""The Genie linkage (Gagolewski, Bartoszuk and Cena, 2016), as an order of the spanning tree's edges.

Edges are taken from the shortest, as in single linkage. But while the Gini index of the cluster sizes is above a
threshold, the shortest edge that touches a smallest cluster is taken instead, so outliers do not stay alone.

The Gini index of k sizes is Σ |a − b| over their pairs, divided by (k − 1) times their sum. A merge updates it in
logarithmic time, for sizes of any real value.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.methods.hierarchy.linkage.tournament import ROOT, TournamentTree, build_winners, set_key
from klados.methods.hierarchy.structure import find_root
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, kernel, step
from klados.runtime.jobs import Job, Progress, advance_progress

_EMPTY = 0  # the index of a node whose counts stay 0
_TRIE_ROOT = 1
_HIGHEST_BIT = 62  # below the sign
_OPERATIONS_PER_MERGE = 100


class SizeTrie(NamedTuple):
    """A multiset of sizes, as a digital search tree on their bits, which sort as non-negative floats do."""

    children: Array  # by node and bit
    key: Array  # the size at each node
    key_bits: Array  # the same memory, as integers
    multiplicity: Array  # of that size
    subtree_count: Array
    subtree_sum: Array
    node_count: Array  # one element; that node is free, and holds the size being looked up


def sort_edges_by_genie(tree: SpanningTree, frequencies: Array, gini_threshold: float) -> SpanningTree:
    """Return the sorted `tree` with its edges in Genie's order. The edges of duplicates, of length 0, come first."""
    tree = tree.take_edges(np.argsort(tree.lengths > 0, kind="stable"))
    edge_count, capacity = len(tree.lengths), 2 * len(frequencies) + 3
    key = np.zeros(capacity)
    multiplicity, subtree_count, subtree_sum = np.zeros((3, capacity))
    children, node_count = np.zeros((capacity, 2), np.int64), np.array([_TRIE_ROOT + 1])
    trie = SizeTrie(children, key, key.view(np.int64), multiplicity, subtree_count, subtree_sum, node_count)
    order, zero_count = np.empty(edge_count, np.int64), edge_count - int(np.count_nonzero(tree.lengths))
    job = Job("Merging", edge_count * _OPERATIONS_PER_MERGE, edge_count)
    queue = TournamentTree.from_size(edge_count)
    job.run(_order_edges, tree.pairs, zero_count, frequencies.copy(), gini_threshold, trie, queue, order, job.progress)
    return tree.take_edges(order)


@kernel
def _order_edges(
    pairs: Array,
    zero_count: int,
    size: Array,
    gini_threshold: float,
    trie: SizeTrie,
    queue: TournamentTree,
    order: Array,
    progress: Progress,
) -> None:
    """Fill `order`. An unused edge's key in `queue` is a lower bound on the size of the smaller cluster at its ends."""
    parent = np.arange(len(size))
    queue.keys[: len(pairs)] = 0.0
    build_winners(queue)
    difference_sum = 0.0
    for row in range(len(size)):
        difference_sum += _update_sizes(trie, size[row], 1.0)
    total_size, shortest_edge = trie.subtree_sum[_TRIE_ROOT], 0
    for merge in range(len(pairs)):
        while queue.keys[shortest_edge] == np.inf:
            shortest_edge += 1
        is_unequal = merge >= zero_count and difference_sum > gini_threshold * (len(pairs) - merge) * total_size
        edge = order[merge] = _find_smallest_cluster_edge(pairs, parent, size, queue) if is_unequal else shortest_edge
        set_key(queue, edge, np.inf)
        a, b = find_root(parent, pairs[edge, 0]), find_root(parent, pairs[edge, 1])
        root, other_root = (a, b) if size[a] >= size[b] else (b, a)
        difference_sum -= _update_sizes(trie, size[a], -1.0) + _update_sizes(trie, size[b], -1.0)
        parent[other_root] = root
        size[root] += size[other_root]
        difference_sum += _update_sizes(trie, size[root], 1.0)
        if advance_progress(progress):
            return


@inline
def _find_smallest_cluster_edge(pairs: Array, parent: Array, size: Array, queue: TournamentTree) -> int:
    """Return the first unused edge that touches a smallest cluster, after updating the outdated keys before it."""
    while True:
        edge: int = queue.winners[ROOT]
        min_size = min(size[find_root(parent, pairs[edge, 0])], size[find_root(parent, pairs[edge, 1])])
        if min_size == queue.keys[edge]:
            return edge
        set_key(queue, edge, min_size)


@step
def _update_sizes(trie: SizeTrie, size: float, change: float) -> float:
    """Add `change` to the multiplicity of `size`, and return the sum of its absolute differences from all sizes."""
    free_node, node, bit_index = trie.node_count[0], _TRIE_ROOT, _HIGHEST_BIT
    trie.key[free_node] = size
    difference_sum = 0.0
    while True:
        trie.subtree_count[node] += change
        trie.subtree_sum[node] += change * size
        difference_sum += trie.multiplicity[node] * abs(trie.key[node] - size)
        if trie.key[node] == size:
            trie.multiplicity[node] += change
            break
        bit = trie.key_bits[free_node] >> bit_index & 1
        difference_sum += _sum_differences(trie, trie.children[node, 1 - bit], size)
        if trie.children[node, bit] == _EMPTY:
            trie.children[node, bit] = free_node
            trie.node_count[0] += 1
        node, bit_index = trie.children[node, bit], bit_index - 1
    while node != _EMPTY and bit_index >= 0:  # the sizes below that node
        bit = trie.key_bits[free_node] >> bit_index & 1
        difference_sum += _sum_differences(trie, trie.children[node, 1 - bit], size)
        node, bit_index = trie.children[node, bit], bit_index - 1
        difference_sum += trie.multiplicity[node] * abs(trie.key[node] - size)
    return float(difference_sum)


@inline
def _sum_differences(trie: SizeTrie, node: int, size: float) -> float:
    """Return Σ |x − size| over the subtree of `node`, whose sizes x are all on one side of `size`."""
    difference_sum: float = abs(trie.subtree_sum[node] - trie.subtree_count[node] * size)
    return difference_sum
