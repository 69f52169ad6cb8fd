"""Per-row outputs, such as labels, that stay lazy if the data is a Dask collection."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike
lazy import dask
lazy import dask.array as da
lazy import pandas as pd

from klados.data.adapters.sources import Data
from klados.data.partitioned.partitions import is_dask
from klados.data.value_checks import bind_value_checks
from klados.runtime.arrays import Array


def map_labels(
    predict: Callable[[Data], Array], data: Data, *, elementwise: bool = False, dtype: DTypeLike = np.int64
) -> Data:
    """Return `predict(data)` or, for a Dask collection, a lazy array or series of `predict` on each partition.

    With `elementwise`, each element of an array gets a label, instead of each row.
    """
    if not is_dask(data):
        return predict(data)
    predict = bind_value_checks(predict)
    if hasattr(data, "map_partitions"):
        return data.map_partitions(partial(_label_frame, predict, dtype), meta=("cluster", dtype))
    if elementwise or data.ndim == 1:
        return data.map_blocks(
            partial(_label_block, predict, dtype, elementwise), meta=np.empty((0,) * data.ndim, dtype)
        )
    return data.rechunk({1: -1}).map_blocks(
        partial(_label_block, predict, dtype, False), drop_axis=1, meta=np.empty(0, dtype)
    )


def map_rows(compute: Callable[[Data], Array], data: Data, column_count: int) -> Data:
    """Return a lazy float array of `column_count` columns, from `compute` on each partition of a Dask collection."""
    is_array = not hasattr(data, "map_partitions")
    partitions = (data.rechunk({1: -1}) if is_array and data.ndim > 1 else data).to_delayed()
    row_counts = data.chunks[0] if is_array else [np.nan] * len(partitions)
    task = dask.delayed(partial(_compute_block, bind_value_checks(compute), column_count), traverse=False)
    blocks = zip(partitions.flat if is_array else partitions, row_counts)
    return da.concatenate(
        [da.from_delayed(task(partition), (row_count, column_count), float) for partition, row_count in blocks],
        allow_unknown_chunksizes=True,
    )


def _compute_block(compute: Callable[[Data], Array], column_count: int, block: Data) -> Array:
    return compute(block) if block.size else np.empty((0, column_count))


def _label_block(predict: Callable[[Data], Array], dtype: DTypeLike, elementwise: bool, block: Data) -> Array:
    return predict(block) if block.size else np.empty(block.shape if elementwise else len(block), dtype)


def _label_frame(predict: Callable[[Data], Array], dtype: DTypeLike, frame: Data) -> Data:
    return pd.Series(_label_block(predict, dtype, False, frame), frame.index, name="cluster")


def count_labels(labels: Data, k: int) -> Array:
    """Return the number of `labels` that equal each of 0, 1, ..., k − 1."""
    if not is_dask(labels):
        return np.bincount(np.asarray(labels).ravel() + 1, minlength=k + 1)[1:]
    partitions = labels.to_delayed()
    counts = [
        dask.delayed(count_labels)(partition, k)
        for partition in (partitions if isinstance(partitions, list) else partitions.flat)
    ]
    sizes: Array = np.sum(dask.compute(*counts), axis=0)
    return sizes
