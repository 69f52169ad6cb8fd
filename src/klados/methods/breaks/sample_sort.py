"""Sort values on threads, by sample sort (Frazer and McKellar, 1970).

Quantiles of a sample split the values into buckets. Each chunk of the input is classified, and copied to its own range
of each bucket. The buckets are then sorted independently, in the CPU cache, so the total work is that of one sort.
"""

import numpy as np

from klados.methods.breaks.classify import VALUES_PER_CHUNK, search_chunk
from klados.runtime.arrays import Array, as_contiguous, unsigned
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import Job, split_for_threads
from klados.runtime.pages import prefault_pages

_MIN_PARALLEL_COUNT = 1 << 19
_DEPTH = 5  # of the binary search for a value's bucket
_BUCKET_COUNT = 1 << _DEPTH  # one more bucket holds the NaNs
_SAMPLES_PER_BUCKET = 256
_MIN_VALUES_PER_PART = 1 << 16


def sort_valid_values(values: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Return the valid values (not missing, and of positive weight) in ascending order, and their weights."""
    if weights is not None and not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    if len(values) >= _MIN_PARALLEL_COUNT:
        return _sort_in_buckets(as_contiguous(values), None if weights is None else as_contiguous(weights))
    values, weights = values.copy(), None if weights is None else weights.copy()
    _sort_in_place(values, weights)
    if len(values) and values[-1] != values[-1]:  # NaN sorts last
        valid_count = np.searchsorted(values, np.nan)
        return values[:valid_count], None if weights is None else weights[:valid_count]
    return values, weights


def _sort_in_place(values: Array, weights: Array | None) -> None:
    if weights is None:
        values.sort()
    else:
        order = values.argsort()
        values[:], weights[:] = values.take(order), weights.take(order)


def _sort_in_buckets(values: Array, weights: Array | None) -> tuple[Array, Array | None]:
    job, chunks = Job("Sorting", len(values)), split_for_threads(len(values), _MIN_VALUES_PER_PART)
    splitters, buckets = _select_splitters(values), np.empty(len(values), np.uint8)

    def classify_chunk(chunk: slice) -> Array:
        counts = np.zeros(_BUCKET_COUNT + 1, np.int64)
        _assign_buckets(values[chunk], splitters, buckets[chunk], counts, np.empty(VALUES_PER_CHUNK, np.int64))
        return counts

    counts = np.array(job.map(classify_chunk, chunks)).T  # by bucket and chunk
    starts = counts.cumsum().reshape(counts.shape) - counts

    def distribute_array(array: Array) -> Array:
        out = prefault_pages(np.empty(len(array)))
        job.map(
            lambda index: _scatter_values(array[chunks[index]], buckets[chunks[index]], starts[:, index].copy(), out),
            range(len(chunks)),
        )
        return out[: starts[_BUCKET_COUNT, 0]]

    sorted_values, sorted_weights = distribute_array(values), None if weights is None else distribute_array(weights)
    job.map(
        lambda part: _sort_in_place(sorted_values[part], None if sorted_weights is None else sorted_weights[part]),
        list(map(slice, starts[:-1, 0], starts[1:, 0])),
    )
    return sorted_values, sorted_weights


def _select_splitters(values: Array) -> Array:
    """Return the ascending upper limits of the buckets. The sample is random, since `values` may be periodic."""
    sample = values[np.random.default_rng(0).integers(len(values), size=_SAMPLES_PER_BUCKET * _BUCKET_COUNT)]
    sample = np.append(np.sort(sample[sample == sample]), np.inf)
    splitters: Array = sample[np.arange(1, _BUCKET_COUNT + 1) * (len(sample) - 1) // _BUCKET_COUNT]
    return splitters


@lean_kernel
def _assign_buckets(values: Array, splitters: Array, buckets: Array, counts: Array, labels: Array) -> None:
    """Fill `buckets` with the bucket of each value, and add their sizes to `counts`. `labels` is scratch space."""
    for start in range(0, len(values), VALUES_PER_CHUNK):
        chunk = values[start : start + VALUES_PER_CHUNK]
        search_chunk(chunk, splitters, _DEPTH, labels)
        for index in range(len(chunk)):
            bucket = unsigned(_BUCKET_COUNT if labels[index] < 0 else labels[index])
            buckets[unsigned(start + index)] = bucket
            counts[bucket] += 1


@lean_kernel
def _scatter_values(values: Array, buckets: Array, next_indices: Array, out: Array) -> None:
    """Append each of `values` to its bucket in `out`. `next_indices` holds the next free index of each bucket."""
    for index in range(len(values)):
        bucket = buckets[index]
        out[unsigned(next_indices[bucket])] = values[index]
        next_indices[bucket] += 1
