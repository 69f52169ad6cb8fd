"""Near-optimal classes of one variable for every k, by Fisher's (1958) dynamic program on a few hundred bins.

The bin edges are at the widest spacings between sorted values, where separated clusters have their breaks, and at
evenly spaced quantiles.
"""

from typing import NamedTuple

import numpy as np

from klados.data.embedding import Embedding, sum_by_label
from klados.runtime.arrays import Array

_SPACING_EDGE_COUNT = 150
_QUANTILE_EDGE_COUNT = 100


class BinnedPartitions(NamedTuple):
    """The optimal partitions of the bins into k = 1, 2, ... classes.

    Attributes:
        costs: The within-class sum of squares for each k, minus the within-bin part, which is constant.
        last_starts: At [k - 1, b], the first bin of the last class when bins 0 to b form k classes.
        row_bins: The bin index of each row.
    """

    costs: Array
    last_starts: Array
    row_bins: Array

    def compute_labels(self, k: int) -> Array:
        """Return the class of each row in the partition into `k` classes."""
        bin_labels = np.zeros(self.last_starts.shape[1], np.intp)
        end = len(bin_labels)
        for label in range(k - 1, 0, -1):
            start = self.last_starts[label, end - 1]
            bin_labels[start:end] = label
            end = start
        labels: Array = bin_labels[self.row_bins]
        return labels


def find_binned_partitions(embedding: Embedding, max_k: int) -> BinnedPartitions:
    """Solve for each k up to `max_k` or the number of bins. `embedding` must be in standard form."""
    values = embedding.values[:, 0]
    edges = _compute_bin_edges(np.sort(values[embedding.weights > 0]))
    row_bins = np.searchsorted(edges, values, side="right")
    bin_weights, sums = sum_by_label(embedding, row_bins, len(edges) + 1)
    class_costs = _compute_class_costs(sums[:, 0] / bin_weights, bin_weights)
    bins = np.arange(len(bin_weights))
    layer_costs = class_costs[:, 0]
    costs = [layer_costs[-1]]
    last_starts = [np.zeros_like(bins)]
    totals = np.empty(class_costs.shape)
    for _ in range(1, min(max_k, len(bins))):
        np.add(class_costs, np.append(np.inf, layer_costs[:-1]), out=totals)
        last_starts.append(totals.argmin(axis=1))
        layer_costs = totals[bins, last_starts[-1]]
        costs.append(layer_costs[-1])
    return BinnedPartitions(np.array(costs), np.array(last_starts), row_bins)


def _compute_bin_edges(sorted_values: Array) -> Array:
    """Return the minimum value of each bin except the first."""
    spacings = np.diff(sorted_values)
    spacing_edges = sorted_values[1:][np.argsort(spacings, kind="stable")[-_SPACING_EDGE_COUNT:]]
    quantiles = sorted_values[np.arange(_QUANTILE_EDGE_COUNT) * len(sorted_values) // _QUANTILE_EDGE_COUNT]
    edges = np.union1d(spacing_edges, quantiles)
    inner_edges: Array = edges[edges > sorted_values[0]]
    return inner_edges


def _compute_class_costs(means: Array, bin_weights: Array) -> Array:
    """Return the between-bin sum of squares of bins `first` to `last` at [last, first]; infinite if first > last."""
    is_class = np.tri(len(means), dtype=bool)
    class_weights = bin_weights[:, None] * is_class
    offsets = means[:, None] - means  # relative to the first bin of the class, to avoid cancellation
    totals = np.where(is_class, np.cumsum(class_weights, axis=0), 1)
    costs = np.cumsum(class_weights * offsets**2, axis=0) - np.cumsum(class_weights * offsets, axis=0) ** 2 / totals
    return np.where(is_class, np.maximum(costs, 0), np.inf)
