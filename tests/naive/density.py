"""Mutual reachability, its spanning tree and the hierarchies on it, from their definitions."""

from itertools import combinations

import numpy as np


def compute_core_distances(distances, weights, min_samples):
    if min_samples == 1:
        return np.zeros(len(distances))
    return np.array([
        min((radius for radius in row if weights[row <= radius].sum() >= min_samples - 1e-9), default=row.max())
        for row in distances
    ])  # fmt: skip


def find_spanning_edges(distances, core_distances):
    """Return (reachability, length, lower point, higher point) for each edge that Kruskal's algorithm takes."""
    components, edges = np.arange(len(distances)), []
    for edge in sorted(
        (max(distances[a, b], core_distances[a], core_distances[b]), distances[a, b], a, b)
        for a, b in combinations(range(len(distances)), 2)
    ):
        a, b = components[list(edge[2:])]
        if a != b:
            components[components == a] = b
            edges.append(edge)
    return edges


def compute_genie_partitions(edges, weights, gini_threshold):
    """Return the labels after each merge, given the sorted `edges` of `find_spanning_edges`."""
    labels, pairs, partitions = np.arange(len(weights)), [list(edge[2:]) for edge in edges], []
    while pairs:
        sizes = np.bincount(labels, weights)
        nonzero_sizes = sizes[sizes > 0]
        difference_sum = abs(nonzero_sizes[:, None] - nonzero_sizes).sum() / 2
        pair = pairs[0]
        if difference_sum > gini_threshold * (len(nonzero_sizes) - 1) * weights.sum():
            pair = next(pair for pair in pairs if sizes[labels[pair]].min() == nonzero_sizes.min())
        pairs.remove(pair)
        labels = np.where(labels == labels[pair[0]], labels[pair[1]], labels)
        partitions.append(labels)
    return partitions
