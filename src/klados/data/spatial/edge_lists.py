"""Convert a list or a table of id pairs to edges."""

from collections.abc import Mapping
from itertools import chain

import numpy as np

from klados.data.adapters.sources import Data, Source
from klados.data.rows import RowIndex
from klados.data.spatial.graph_ids import (
    ROW_NUMBERS,
    get_row_keys,
    match_ids,
    normalize_edges,
    normalize_ids,
    resolve_edges,
)
from klados.errors import InputError
from klados.runtime.arrays import Array

# The names that readers give to an index column that was exported without a header.
_INDEX_COLUMN_NAMES = "", "row_names", "Unnamed: 0"
_ROW_NUMBER_HEADER = ["from_row", "to_row"]
_LABEL_HEADER = ["from_id", "to_id"]
_HEADER_HINT = "Name the two columns from_row,to_row for row numbers from 0, or from_id,to_id for the rows' ids."


def convert_edge_array(pairs: Array, data: Data, rows: RowIndex) -> Array:
    """Return the edges of an array of pairs. Numbers are row numbers if all can be, as in `Tree.edges`."""
    if pairs.size == 0:
        return np.empty((0, 2), np.int64)
    _validate_shape(pairs, rows)
    is_numeric = pairs.dtype.kind in "iuf"
    if is_numeric and ((pairs >= 0) & (pairs < rows.count) & (pairs % 1 == 0)).all():
        return normalize_edges(pairs, rows.count)
    row_keys = get_row_keys(rows)
    if not is_numeric and any(isinstance(value, str) for value in pairs.flat):
        del row_keys[ROW_NUMBERS]
    return _match_pairs(pairs, row_keys, data, rows)


def convert_edge_table(table: Source, data: Data, rows: RowIndex) -> Array:
    """Return the edges of a table with two columns of ids and an optional column of weights."""
    has_index_column = len(table.names) > 2 and table.names[0] in _INDEX_COLUMN_NAMES
    column_indices = range(has_index_column, len(table.names))
    header = [table.names[index] for index in column_indices[:2]]
    pairs = np.column_stack([table.copy_values(index).astype(object) for index in column_indices])
    if pairs.shape[1] == 3:
        weights = pairs[:, 2]
        pairs = pairs[(weights != 0) & (weights != "0"), :2]
    _validate_shape(pairs, rows)
    row_keys = get_row_keys(rows)
    if header == _ROW_NUMBER_HEADER:
        row_keys = {ROW_NUMBERS: row_keys[ROW_NUMBERS]}
    elif header == _LABEL_HEADER and len(row_keys) > 1:
        del row_keys[ROW_NUMBERS]
    edges = _match_pairs(pairs, row_keys, data, rows)
    if all(isinstance(name, str) for name in header):
        _validate_header(normalize_ids(header), normalize_ids(pairs.flat), row_keys, edges)
    return edges


def is_header(first_pair: list[object], other_ids: list[object], rows: RowIndex) -> bool:
    """Return True if `first_pair`, the first line of an edge file, holds no id of the kind in `other_ids`."""
    row_keys = get_row_keys(rows)
    interpretations = match_ids(normalize_ids(other_ids), row_keys) or row_keys
    valid_ids = set(chain.from_iterable(row_keys[name] for name in interpretations))
    # A number that matches no row is an invalid edge, unless the line is pandas's default header.
    ids = normalize_ids(first_pair)
    is_numeric = all(value.lstrip("-").isdecimal() for value in ids) and ids != ["0", "1"]
    return valid_ids.isdisjoint(ids) and not is_numeric


def _validate_shape(pairs: Array, rows: RowIndex) -> None:
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError(
            f"connectivity has shape {pairs.shape}. Give a pair of rows for each edge, or a square matrix with a row "
            f"for each of the table's {rows.count:,}."
        )


def _validate_header(header: list[str], ids: list[str], row_keys: Mapping[str, list[str]], edges: Array) -> None:
    """Raise InputError if `header` may be an edge that a reader consumed as the column names."""
    for indices in match_ids(header + ids, row_keys).values():
        if not (edges == np.sort(indices[:2])).all(axis=1).any():
            raise InputError(
                f"The column names of connectivity, {tuple(header)}, are also a pair of rows. If that is an edge, "
                "read the file with klados.read(path, header=False). Otherwise rename the columns to from,to."
            )


def _match_pairs(pairs: Array, row_keys: Mapping[str, list[str]], data: Data, rows: RowIndex) -> Array:
    ids = normalize_ids(pairs.ravel().tolist())
    candidates = {name: indices.reshape(-1, 2) for name, indices in match_ids(ids, row_keys).items()}
    if candidates:
        hint = _HEADER_HINT if ROW_NUMBERS in candidates else "Call reset_index(drop=True) on the table, or omit id=."
        return resolve_edges(candidates, data, rows.count, hint)
    # Report the first failure under the interpretation that matches the most ids.
    masks = [_mark_unique_matches(ids, keys) for keys in row_keys.values()]
    edge_index = int(np.argmin(max(masks, key=np.count_nonzero))) // 2 if masks else 0
    raise InputError(
        f"Edge {edge_index} of connectivity, {tuple(pairs[edge_index].tolist())}, leads to no row, or to several. "
        f"Give unique row names, whose column id= or --id selects, or row numbers from 0 to {rows.count - 1:,}."
    )


def _mark_unique_matches(ids: list[str], keys: list[str]) -> Array:
    distinct_keys, counts = np.unique(keys, return_counts=True)
    return np.isin(ids, distinct_keys[counts == 1])
