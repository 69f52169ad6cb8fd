"""Measures of agreement between two partitions of the same rows."""

import numpy as np

from klados.core.labels import Labels, encode_labels
from klados.data.rows import RowIndex
from klados.runtime.arrays import Array


def _count_overlaps(labels: Array, other: Array) -> tuple[Array, Array, Array]:
    """Return the non-zero cells of the contingency table, as (cluster in `labels`, cluster in `other`, row count)."""
    width = int(other.max(initial=0)) + 1
    codes = labels.astype(np.int64) * width + other
    if codes.max(initial=0) < len(codes):
        counts = np.bincount(codes)
        pairs, counts = np.flatnonzero(counts), counts[counts > 0]
    else:
        pairs, counts = np.unique(codes, return_counts=True)
    return pairs // width, pairs % width, counts


def _count_pairs(sizes: Array) -> int:
    """Return the number of ordered pairs within groups of `sizes`, as a Python int, whose products cannot overflow."""
    return sum(size * (size - 1) for size in sizes.astype(np.int64).tolist())


# The threshold on a cluster's mean Jaccard similarity over resamples, after Hennig (2007).
MIN_STABLE_JACCARD = 0.75


def adjusted_rand(labels: Labels, other: Labels) -> float:
    """Measure how far two partitions of the same rows agree (Hubert and Arabie, 1985).

    Args:
        labels: A clustering, or a label for each row. Rows with −1 or no label are ignored.
        other: A second clustering of the same rows.

    Returns:
        1 for the same partition, and about 0 for agreement by chance.

    Examples:
        >>> kl.adjusted_rand([0, 0, 1], ["b", "b", "a"])
        1.0
    """
    first_codes = encode_labels(labels).values
    second_codes = encode_labels(other, RowIndex(len(first_codes))).values
    rows, columns, overlaps = _count_overlaps(first_codes, second_codes)
    overlaps = overlaps * ((rows > 0) & (columns > 0))
    shared_pairs, pairs = _count_pairs(overlaps), _count_pairs(overlaps.sum(keepdims=True))
    first_pairs, second_pairs = (_count_pairs(np.bincount(side, overlaps)) for side in (rows, columns))
    denominator = (first_pairs + second_pairs) * pairs - 2 * first_pairs * second_pairs
    return float(2 * (shared_pairs * pairs - first_pairs * second_pairs) / denominator) if denominator else 1.0


def compute_max_jaccards(labels: Array, other: Array, k: int) -> Array:
    """Return the maximum Jaccard similarity of each of `k` clusters to a cluster of `other`, or NaN if it is empty."""
    clusters, other_clusters, overlaps = _count_overlaps(labels, other)
    max_similarities = np.full(k, np.nan)
    np.fmax.at(
        max_similarities,
        clusters,
        overlaps / (np.bincount(labels)[clusters] + np.bincount(other)[other_clusters] - overlaps),
    )
    return max_similarities
