"""The mean dissimilarity of unassigned rows to clusters, by which the size-constrained and dynamic cuts assign them."""

import numpy as np

from klados.distance.spaces.base import Space
from klados.runtime.arrays import Array


def compute_mean_dissimilarities(
    space: Space, weights: Array | None, labels: Array, rows: Array, clusters: Array
) -> Array:
    """Return the weighted mean dissimilarity from each of `rows` to each of `clusters`, which must be ascending."""
    members = np.flatnonzero(np.isin(labels, clusters))
    members = members[np.argsort(labels[members], kind="stable")]
    starts = np.searchsorted(labels[members], clusters)
    member_weights = np.ones(len(members)) if weights is None else np.maximum(weights[members], np.finfo(float).tiny)
    shares = member_weights / np.add.reduceat(member_weights, starts).repeat(np.diff(starts, append=len(members)))

    def average_block(_: slice, block: Array) -> Array:
        block *= shares
        return np.add.reduceat(block, starts, axis=1)

    return np.concatenate(space.take(members).map_blocks("Assigning the other rows", space.take(rows), average_block))
