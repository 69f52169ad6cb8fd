"""Assign values to classes by binary search among the class boundaries."""

import numpy as np

from klados.runtime.arrays import Array, allocate_filled, as_contiguous, unsigned
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Job, split_for_threads

_MIN_VALUES_PER_PART = 1 << 16
VALUES_PER_CHUNK = 512  # a chunk stays in the L1 cache for all steps of the search


def classify_values(values: Array, cuts: Array) -> Array:
    """Return the number of ascending `cuts` below each float in `values`, or −1 for NaN, in the shape of `values`."""
    flat_values = as_contiguous(values.ravel())
    labels = np.empty(len(flat_values), np.int64)
    depth = len(cuts).bit_length()
    padded_cuts = allocate_filled(1 << depth, np.inf)
    padded_cuts[: len(cuts)] = cuts
    job = Job("Labelling", len(flat_values) * max(depth, 1))
    job.map(
        lambda part: _search_cuts(flat_values[part], padded_cuts, depth, labels[part]),
        split_for_threads(len(flat_values), _MIN_VALUES_PER_PART),
    )
    return labels.reshape(values.shape)


@lean_kernel
def _search_cuts(values: Array, cuts: Array, depth: int, labels: Array) -> None:
    """Fill `labels` by binary search among 2^depth `cuts`."""
    for start in range(0, len(values), VALUES_PER_CHUNK):
        stop = start + VALUES_PER_CHUNK
        search_chunk(values[start:stop], cuts, depth, labels[start:stop])


@inline
def search_chunk(values: Array, cuts: Array, depth: int, labels: Array) -> None:
    """Apply each search step to all `values` before the next step, which compiles to branch-free SIMD code."""
    for i in range(len(values)):
        labels[i] = 0
    for level in range(depth - 1, -1, -1):
        stride = 1 << level
        for i in range(len(values)):
            is_above = values[i] > cuts[unsigned(labels[i] + stride - 1)]
            labels[i] += stride if is_above else 0
    for i in range(len(values)):
        is_nan = values[i] != values[i]  # NaN exceeds no cut, so its label is still 0
        labels[i] -= 1 if is_nan else 0
