"""The size threshold that distinguishes a group from a few outliers."""

import numpy as np

from klados.runtime.arrays import Array

_MEAN_SIZE_FRACTION = 0.15
_SINGLETON_THRESHOLD = 1.5


def is_above_outlier_size(sizes: Array, row_count: float, k: Array | int) -> Array:
    """Return whether each of `sizes` is a group, in a partition of `row_count` rows into `k` clusters.

    A cluster is a set of outliers if it has one row, or is small both relative to the mean cluster size and in absolute
    terms (at most √row_count / 2).
    """
    threshold = np.minimum(_MEAN_SIZE_FRACTION * row_count / k, np.sqrt(row_count) / 2)
    is_above: Array = sizes > np.maximum(threshold, _SINGLETON_THRESHOLD)
    return is_above
