"""Sorting on threads, by regular sampling (Shi and Schaeffer, 1992).

Each chunk of keys is sorted, and then split at the same splitters. The pieces between two splitters form a bucket,
which is sorted in turn. Each key ends with its index, so all keys differ, and the order is stable on any processor.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, reuse_workers, split_into_slices

_MIN_CHUNK_COUNT, _MAX_CHUNK_COUNT = 4, 16
_SAMPLES_PER_PIECE = 4
_MIN_CHUNK_BYTES = 1 << 17  # a smaller chunk sorts in about the time that its thread needs to start
_MIN_WORD_SORT_LENGTH = 2000
_WORD_BYTES = 8
_INDEX_DTYPE = np.dtype(">i8")  # big-endian, so that its bytes sort as its values do


def sort_floats(values: Array) -> Array:
    """Return a sorted copy of `values`."""
    return np.concatenate(_sort_into_buckets(lambda chunk: values[chunk].copy(), len(values), _WORD_BYTES, "quicksort"))


def argsort_floats(values: Array) -> Array:
    """Return the same result as a stable `argsort`, several times faster on many unsorted `values`."""
    if len(values) < _MIN_WORD_SORT_LENGTH:
        return values.argsort(kind="stable")
    order, is_tie = argsort_float_prefixes(values)
    tied = np.flatnonzero(np.append(is_tie, False) | np.append(False, is_tie))  # sorted except for their low bits
    order[tied] = order[tied[values[order[tied]].argsort(kind="stable")]]
    return order


def argsort_float_prefixes(values: Array) -> tuple[Array, Array]:
    """Return an order and its ties as `argsort_words` does. The order is exact except within runs of ties."""
    if len(values) >= _MIN_WORD_SORT_LENGTH:
        return argsort_words(lambda chunk: convert_to_words(values[chunk]), len(values))
    order = values.argsort()
    sorted_values = values.take(order)
    return order, ~(sorted_values[1:] > sorted_values[:-1])


def convert_to_words(values: Array) -> Array:
    """Return integers that compare as `values` do, except that all NaNs are equal and come last."""
    if values.dtype.kind != "f":
        return values
    floats = np.add(values, 0.0, dtype=np.float64)  # turns −0 into 0
    floats[np.isnan(floats)] = np.nan
    words = floats.view(np.int64)
    words ^= (words >> 63) | np.int64(-(2**63))  # negative numbers come first, and in reverse
    return words.view(np.uint64)


def argsort_words(compute_words: Callable[[slice], Array], count: int) -> tuple[Array, Array]:
    """Sort `count` uint64 words by their high bits: all but the `count.bit_length()` lowest.

    Args:
        compute_words: Returns the words at a slice of indices.

    Returns:
        The stable order, and for each position after the first, whether its high bits equal the previous ones.
    """
    index_mask = np.uint64((1 << count.bit_length()) - 1)

    def compute_keys(chunk: slice) -> Array:
        keys = np.arange(chunk.start, chunk.stop, dtype=np.uint64)
        keys |= compute_words(chunk) & ~index_mask
        return keys

    keys = np.concatenate(_sort_into_buckets(compute_keys, count, _WORD_BYTES, "quicksort"))
    is_tie = (keys[1:] ^ keys[:-1]) <= index_mask
    keys &= index_mask
    return keys.view(np.int64), is_tie


def argsort_byte_rows(compute_rows: Callable[[slice], Array], count: int, row_bytes: int) -> Array:
    """Return the stable lexicographic order of the rows of a uint8 matrix, of which `compute_rows` returns a slice."""
    key_bytes = row_bytes + _INDEX_DTYPE.itemsize

    def compute_keys(chunk: slice) -> Array:
        indices = np.arange(chunk.start, chunk.stop).astype(_INDEX_DTYPE)[:, None].view(np.uint8)
        return np.hstack([compute_rows(chunk), indices]).view(f"S{key_bytes}").ravel()

    # The stable sort of strings merges the sorted pieces of a bucket, where a quicksort would start again.
    buckets = _sort_into_buckets(compute_keys, count, key_bytes, "stable")
    index_field = np.dtype([("row", f"V{row_bytes}"), ("index", _INDEX_DTYPE)])
    return np.concatenate([bucket.view(index_field)["index"] for bucket in buckets], dtype=np.int64)


def _sort_into_buckets(
    compute_keys: Callable[[slice], Array], count: int, bytes_per_key: int, kind: Literal["quicksort", "stable"]
) -> list[Array]:
    """Return arrays whose concatenation is the sorted keys."""

    def sort_keys(keys: Array) -> Array:
        keys.sort(kind=kind)
        return keys

    chunk_count = min(count * bytes_per_key // _MIN_CHUNK_BYTES, count, _MAX_CHUNK_COUNT)
    if chunk_count < _MIN_CHUNK_COUNT:
        return [sort_keys(compute_keys(slice(0, count)))]
    job = Job("Sorting", count * bytes_per_key)
    with reuse_workers():
        runs = job.map(lambda chunk: sort_keys(compute_keys(chunk)), split_into_slices(count, -(-count // chunk_count)))
        samples = np.concatenate([run[:: len(run) // (_SAMPLES_PER_PIECE * chunk_count) + 1] for run in runs])
        splitters = sort_keys(samples)[np.arange(1, chunk_count) * len(samples) // chunk_count]
        pieces = [
            [run[start:stop] for start, stop in pairwise([0, *run.searchsorted(splitters).tolist(), len(run)])]
            for run in runs
        ]
        return job.map(lambda bucket: sort_keys(np.concatenate(bucket)), list(zip(*pieces)))
