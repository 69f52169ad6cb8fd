"""Build the spanning tree of all rows from that of the distinct rows."""

import numpy as np

from klados.core.dataset import DistinctSpace
from klados.data.weights import WeightKind, compute_frequency_factor
from klados.methods.hierarchy.density.genie import sort_edges_by_genie
from klados.methods.hierarchy.linkage.building import attach_weightless_rows
from klados.methods.hierarchy.linkage.dispatch import find_spanning_tree
from klados.methods.hierarchy.linkage.linkages import Linkage
from klados.methods.hierarchy.linkage.spanning_tree import SpanningTree
from klados.runtime.arrays import Array


def _compute_frequency_scale(weights: Array | None, weight_kind: WeightKind | None) -> float:
    """Return the factor from weights to frequencies. Survey weights, as non-integers are by default, get mean 1."""
    if weights is None or weight_kind == "frequency":
        return 1.0
    if weight_kind == "survey":
        return float(np.count_nonzero(weights) / np.sort(weights).sum())
    return compute_frequency_factor(weights)


def compute_frequencies(weights: Array | None, row_count: int, weight_kind: WeightKind | None) -> Array:
    """Return how many times each row counts."""
    return np.ones(row_count) if weights is None else weights * _compute_frequency_scale(weights, weight_kind)


def build_merge_edges(
    deduplicated: DistinctSpace, linkage: Linkage, weights: Array | None, weight_kind: WeightKind | None
) -> SpanningTree:
    """Return the spanning tree of all rows, with its edges in the order in which `linkage` merges them."""
    tree = _build_row_spanning_tree(deduplicated, linkage, _compute_frequency_scale(weights, weight_kind))
    if linkage.gini_threshold is None:
        return tree
    frequencies = compute_frequencies(weights, len(tree.core_distances), weight_kind)
    return sort_edges_by_genie(tree, frequencies, linkage.gini_threshold)


def _build_row_spanning_tree(deduplicated: DistinctSpace, linkage: Linkage, frequency_scale: float) -> SpanningTree:
    """Return the spanning tree of all rows, by ascending reachability.

    A duplicate has an edge of length 0 and the core distance of its original, as a separate point would.
    """
    space, (_, weights, duplicate_pairs) = deduplicated.create_distinct_space(), deduplicated.distinct
    core_distances = np.zeros(len(space) + len(duplicate_pairs))
    weights = np.ones(len(space)) if weights is None else weights * frequency_scale
    space, weightless_pairs = attach_weightless_rows(space, weights)
    points = find_spanning_tree(space, weights[weights > 0], linkage)
    core_distances[space.row_numbers] = points.core_distances
    core_distances[weightless_pairs[:, 1]] = core_distances[weightless_pairs[:, 0]]
    pairs, attached_count = space.row_numbers.take(points.pairs), len(duplicate_pairs) + len(weightless_pairs)
    if not attached_count:
        return SpanningTree(pairs, points.lengths, core_distances)
    is_chain_start = np.diff(np.append(-1, duplicate_pairs.ravel()))[::2] != 0
    originals = duplicate_pairs[is_chain_start, 0][is_chain_start.cumsum() - 1]
    core_distances[duplicate_pairs[:, 1]] = core_distances[originals]
    pairs = np.concatenate([duplicate_pairs, weightless_pairs, pairs])
    tree = SpanningTree(pairs, np.append(np.zeros(attached_count), points.lengths), core_distances)
    return tree.take_edges(np.argsort(tree.compute_reachability(), kind="stable"))
