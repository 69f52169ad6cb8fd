"""A Dask collection as a list of partitions, each of which the in-memory code can read."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
lazy import dask
lazy import dask.array as da
lazy from dask.delayed import Delayed

from klados.data.adapters.cells import get_library
from klados.data.adapters.sources import Data
from klados.data.rows import RowIndex
from klados.data.weights import allow_all_zero_weights
from klados.errors import InputError
from klados.runtime.jobs import disable_threads


class DaskPartitions:
    """A delayed value for each partition. The value of an empty partition is None at every stage."""

    def __init__(self, pieces: Sequence[Delayed]) -> None:
        self.delayed_values = pieces

    @classmethod
    def from_collection(cls, data: Data, *auxiliary_inputs: Data, elementwise: bool = False) -> DaskPartitions:
        """Return a tuple for each partition: its rows of `data`, then the same rows of each of `auxiliary_inputs`.

        An auxiliary input that is a column name or None is passed unchanged. With `elementwise`, each chunk of an array
        is a partition, and an auxiliary input has the shape of `data`.
        """
        if isinstance(data, da.Array) and data.ndim > 1 and not elementwise:
            data = data.rechunk({1: -1})
        # Graph optimization may fuse the partitions of two collections differently.
        partitions = _list_partitions(
            data, optimize=all(get_library(auxiliary) != "dask" for auxiliary in auxiliary_inputs)
        )
        aligned = [_align_auxiliary_input(auxiliary, data, partitions, elementwise) for auxiliary in auxiliary_inputs]
        return cls([dask.delayed(_pack_nonempty)(*group) for group in zip(partitions, *aligned)])

    def map(self, task: Callable[..., object], *arguments: object) -> DaskPartitions:
        """Return the delayed result of `task` for each partition."""
        delayed_task = dask.delayed(partial(_run_task, task, arguments), traverse=False)
        return DaskPartitions([delayed_task(value, index) for index, value in enumerate(self.delayed_values)])

    def collect[R](self, task: Callable[..., R], *arguments: object) -> list[R]:
        """Compute the result of `task` for each non-empty partition, in order, in one pass."""
        results = [result for result in dask.compute(*self.map(task, *arguments).delayed_values) if result is not None]
        if not results:
            raise InputError("The table has no rows. Give it at least one.")
        return results

    def zip_with(self, other: DaskPartitions) -> DaskPartitions:
        """Pair each value with the value of the same partition in `other`."""
        return DaskPartitions(
            [dask.delayed(_pack_nonempty_pair)(*pair) for pair in zip(self.delayed_values, other.delayed_values)]
        )

    def compute_first[R](self, task: Callable[..., R], *arguments: object) -> R:
        """Compute the result of `task` for the first non-empty partition."""
        for value in self.map(task, *arguments).delayed_values:
            if (result := value.compute()) is not None:
                return result  # type: ignore[no-any-return]
        raise InputError("The table has no rows. Give it at least one.")

    def persist(self) -> DaskPartitions:
        return DaskPartitions(dask.persist(*self.delayed_values))


def _list_partitions(collection: Data, optimize: bool = False) -> list[Delayed]:
    partitions = collection.to_delayed(optimize_graph=optimize)
    return partitions if isinstance(partitions, list) else list(partitions.flat)


def _align_auxiliary_input(auxiliary: Data, data: Data, partitions: list[Delayed], elementwise: bool) -> list[Data]:
    """Return `auxiliary` split at the same boundaries as the `partitions` of `data`."""
    if auxiliary is None or isinstance(auxiliary, str | int):
        return [auxiliary] * len(partitions)
    if get_library(auxiliary) != "dask":
        auxiliary = da.from_array(np.asarray(auxiliary))
    elif (
        auxiliary.npartitions == len(partitions)
        and not _has_known_chunks(auxiliary)
        and _has_equal_partition_lengths(data, auxiliary)
    ):
        return _list_partitions(auxiliary)
    chunks = data.chunks if _has_known_chunks(data) else (dask.compute(*map(dask.delayed(len), partitions)),)
    chunks = chunks if elementwise else chunks[:1]
    array = auxiliary if isinstance(auxiliary, da.Array) else auxiliary.to_dask_array(lengths=True)
    array = array if _has_known_chunks(array) else array.compute_chunk_sizes()
    if array.shape != tuple(map(sum, chunks)):
        raise InputError(f"Weights or labels of shape {array.shape} do not fit {sum(chunks[0]):,} rows. Give one each.")
    return _list_partitions(array.rechunk(chunks))


def _has_equal_partition_lengths(data: Data, auxiliary: Data) -> bool:
    """Whether two collections are aligned. Their divisions may be unknown, so this computes the lengths."""
    lengths = [
        [dask.delayed(len)(partition) for partition in _list_partitions(collection)] for collection in (data, auxiliary)
    ]
    data_lengths, auxiliary_lengths = dask.compute(*lengths)
    return bool(data_lengths == auxiliary_lengths)


def _has_known_chunks(collection: Data) -> bool:
    return isinstance(collection, da.Array) and not np.isnan(collection.size)


def _pack_nonempty(partition: Data, *auxiliary_inputs: Data) -> tuple[Data, ...] | None:
    return (partition, *auxiliary_inputs) if partition.size else None


def _pack_nonempty_pair[T, U](first: T | None, second: U) -> tuple[T, U] | None:
    return None if first is None else (first, second)


def _run_task[R](task: Callable[..., R], arguments: tuple[object, ...], value: object, index: int) -> R | None:
    if value is None:
        return None
    try:
        with allow_all_zero_weights(), disable_threads():
            return task(value, *arguments)
    except InputError as error:
        raise InputError(f"In partition {index}: {error}") from None


def create_row_index(data: Data, row_count: int) -> RowIndex:
    """Return the unnamed rows of a Dask collection, whose result frames use polars for an array, or else pandas."""
    return RowIndex(row_count, library="polars" if isinstance(data, da.Array) else "pandas")
