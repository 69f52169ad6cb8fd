"""The digest of a Dask table: a few rows on which column inference gives the same result as on the whole table.

The inference rules read the first rows. Beyond those, they depend only on a column's extremes, its missing values and,
if it has few distinct values, which ones. The digest is the first rows plus, from each partition, the *witness rows*
that contain those values.
"""

import re
from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np
lazy import pandas as pd

from klados.data.adapters.cells import encode_column
from klados.data.adapters.sources import HEAD_ROWS, Data, Source, open_source
from klados.data.column import Column
from klados.data.column_selection import ColumnSelection
from klados.data.inference.missing_codes import CODES
from klados.data.inference.selection import Selection, resolve_indices, select_columns
from klados.data.level_order import sort_by_meaning
from klados.data.name_patterns import expand_keys
from klados.data.partitioned.dask_partitions import DaskPartitions
from klados.errors import InputError
from klados.runtime.arrays import Array

_MAX_DISTINCT_VALUES = 32  # per column and partition
_PROBE_ROWS = 1000  # a column with more distinct values than that in these first rows is not scanned in full


def compute_head(data: Data) -> Data:
    """Compute the first `HEAD_ROWS` rows of a frame, or the first non-empty partition of an array."""
    if not hasattr(data, "map_partitions"):
        return DaskPartitions.from_collection(data).compute_first(lambda group: group[0])
    heads, remaining_count = [], HEAD_ROWS
    for partition in data.partitions:
        heads.append(partition.head(remaining_count, compute=False).compute())
        remaining_count -= len(heads[-1])
        if not remaining_count:
            break
    return pd.concat([head for head in heads if len(head)] or heads)


def infer_selection(data: Data, selection: ColumnSelection) -> tuple[Source, Selection]:
    """Return the digest of a Dask table, and the result of `select_columns` on it."""
    head = compute_head(data)
    source = open_source(head)
    if hasattr(data, "map_partitions") and data.ndim == 2 and source.row_count == HEAD_ROWS:
        source = _build_digest(data, head, selection)
    source = source.mask_missing_codes(selection.missing_codes)
    try:
        return source, select_columns(source, **selection.to_arguments(), keeps_context=selection.keeps_context)
    except InputError as error:  # beyond HEAD_ROWS, a row index in the digest is not an index in `data`
        raise InputError(re.sub(r"^Row \d{5,} of", "A row of", str(error))) from None


def _build_digest(data: Data, head: Data, selection: ColumnSelection) -> Source:
    source, types = open_source(head), selection.types
    kinds = dict.fromkeys(source.names, types) if isinstance(types, str) else expand_keys(types or {}, source.names)
    multi_select_names = {name for name, kind in kinds.items() if kind == "multiple"}
    scored_names = {name for name, kind in kinds.items() if kind in ("rating", "cover")}
    names = _list_columns_to_scan(source, selection, multi_select_names | scored_names)
    if not names:
        return source
    frames, row_counts = zip(
        *DaskPartitions.from_collection(data[names]).collect(_select_witness_rows, multi_select_names)
    )
    witness_rows = pd.concat(frames, ignore_index=True)
    tail = head.iloc[np.zeros(len(witness_rows), int)].reset_index(drop=True)  # other columns repeat the first row
    tail[names] = witness_rows
    head = head.copy()
    for name in multi_select_names.intersection(names):  # a row of the head must not count again as a witness
        head[name] = head[name].mask(np.ones(len(head), bool))
    return replace(open_source(pd.concat([head, tail], ignore_index=True)), total_row_count=sum(row_counts))


def _list_columns_to_scan(
    head: Source, selection: ColumnSelection, derived_names: Collection[Hashable]
) -> list[Hashable]:
    """Return the selected columns whose inferred type may depend on the rows after `head`."""
    indices = set(resolve_indices(head, selection.columns)) or range(len(head.names))
    return [
        name
        for index, name in enumerate(head.names)
        if index in indices and (name in derived_names or not _is_settled(head.get_column(index)))
    ]


def _is_settled(column: Column) -> bool:
    """Whether two levels occur and they have no order, so that the column is no checkbox, constant or rating."""
    if column.levels is None or sort_by_meaning(column.levels):
        return False
    return len(np.unique(column.values[column.values > 0])) > 1


def _select_witness_rows(group: tuple[Data], multi_select_names: Collection[Hashable]) -> tuple[Data, int]:
    """Return the witness rows of one partition, and its row count."""
    frame = group[0]
    indices = [_find_witness_indices(name, frame[name], name in multi_select_names) for name in frame.columns]
    return frame.iloc[np.unique(np.concatenate(indices))], len(frame)


def _find_witness_indices(name: Hashable, series: Data, needs_every_value: bool) -> Array:
    """Return the indices of a missing value, the extremes with and without missing codes, and distinct values."""
    column = encode_column(name, series)
    values, is_missing = column.values, column.is_missing()
    indices = [int(is_missing.argmax())]
    if column.levels is None and values.dtype.kind in "iuf" and not is_missing.all():
        indices += [int(np.nanargmin(values)), int(np.nanargmax(values))]
        if not CODES.isdisjoint(values[indices].tolist()):
            valid = np.flatnonzero(~is_missing & ~np.isin(values, list(CODES)))
            indices += valid[[values[valid].argmin(), values[valid].argmax()]].tolist() if len(valid) else []
    first_indices = np.unique(values[:_PROBE_ROWS], return_index=True)[1]
    if needs_every_value or len(first_indices) <= _MAX_DISTINCT_VALUES:
        first_indices = np.unique(values, return_index=True)[1]
    if not needs_every_value:
        return np.append(indices, first_indices[:_MAX_DISTINCT_VALUES])
    last_indices = len(values) - 1 - np.unique(values[::-1], return_index=True)[1]  # to tell one row from several
    return np.concatenate([indices, first_indices, last_indices])
