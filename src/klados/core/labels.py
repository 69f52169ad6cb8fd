"""The `labels` argument of public functions, and its conversion to a categorical column."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from klados.core.partition import Partition
from klados.data.adapters.cells import as_array, encode_column
from klados.data.adapters.sources import Data, is_frame
from klados.data.column import Column, Level
from klados.data.column_selection import ColumnSelection
from klados.data.partitioned.partitions import is_dask
from klados.data.rows import RowIndex
from klados.data.spatial.rasters import is_xarray
from klados.data.table import extract_column
from klados.errors import InputError, create_unknown_name_error

type Labels = Any  # a user's labels: a clustering, an array, a list, a series or a column name


def resolve_label_column(data: Data, labels: Labels, selection: ColumnSelection) -> tuple[Labels, ColumnSelection]:
    """If `labels` names a column of `data`, return that column, and `selection` without it."""
    if not isinstance(labels, str):
        return labels, selection
    if is_dask(data) and labels not in data.columns:
        raise create_unknown_name_error("column", labels, data.columns)
    return data[labels] if is_dask(data) else extract_column(data, labels).order_as_declared(), selection.add_ignored(
        labels
    )


def encode_labels(labels: Labels, rows: RowIndex | None = None) -> Column:
    """Return `labels` as a categorical column, after checking that they correspond to `rows`.

    A missing label or −1 gets code 0. The levels are the non-empty clusters.
    """
    if rows is not None:
        _check_row_order(labels, rows)
    titles = labels.titles if isinstance(labels, Partition) else None
    column = _convert_to_column(labels).to_categorical()
    if rows is not None and len(column.values) != rows.count:
        raise InputError(f"There are {len(column.values):,} labels for {rows.count:,} rows. Give one for each.")
    levels: tuple[Level, ...] = (None, *(column.levels or ()))
    is_cluster = np.array([level not in (None, -1) for level in levels])
    is_used = (np.bincount(column.values, minlength=len(levels)) > 0) & is_cluster
    codes = column.values
    if not is_used[1:].all():
        codes = (np.cumsum(is_used) * is_used).astype(codes.dtype)[codes]
    clusters = list(compress(levels, is_used))
    return replace(
        column, values=codes, levels=tuple(clusters if titles is None else (titles[label] for label in clusters))
    )


def _check_row_order(labels: Labels, rows: RowIndex) -> None:
    rows.check_index_order(getattr(labels.rows if isinstance(labels, Partition) else labels, "index", None), "labels")
    if isinstance(labels, Partition):
        rows.check_same_names(labels.rows)


def _convert_to_column(labels: Labels) -> Column:
    labels = labels.labels if isinstance(labels, Partition) else labels
    labels = np.asarray(labels) if is_xarray(labels) else labels
    labels = labels.compute() if hasattr(labels, "dask") else labels
    if isinstance(labels, Column):
        return labels
    column = encode_column("labels", labels if is_frame(labels) else as_array(labels).ravel())
    metadata = labels.dtype.metadata if isinstance(labels, np.ndarray) else None
    return column.recode_levels(metadata["cluster_names"]) if metadata and "cluster_names" in metadata else column
