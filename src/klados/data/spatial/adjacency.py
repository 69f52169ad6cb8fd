"""Convert an adjacency matrix, with or without ids, to edges."""

from itertools import chain

import numpy as np

from klados.data.adapters.sources import Data, Source
from klados.data.adapters.sparse import Sparse, is_sparse
from klados.data.rows import RowIndex
from klados.data.spatial.graph_ids import (
    ROW_NUMBERS,
    get_row_keys,
    match_ids,
    normalize_edges,
    normalize_ids,
    resolve_edges,
)
from klados.errors import InputError, format_count, format_list
from klados.runtime.arrays import Array

_MAX_EDGE_TABLE_WIDTH = 3


def convert_matrix(matrix: Array | Sparse, rows: RowIndex) -> Array:
    """Return the edges of a matrix whose rows and columns are in the order of `rows`."""
    return normalize_edges(_find_links(matrix, rows), rows.count)


def convert_labelled_matrix(
    matrix: Array | Sparse, ids: list[str], data: Data, rows: RowIndex, unlabelled_expression: str
) -> Array:
    """Return the edges of a matrix whose rows and columns are `ids`.

    Args:
        unlabelled_expression: For error messages, the expression that gives the matrix without its ids.
    """
    pairs = _find_links(matrix, rows)
    row_keys = get_row_keys(rows)
    # Ids 0, 1, 2, ... may be defaults. Any other sequence that equals the table's was copied from the table.
    if ids != row_keys[ROW_NUMBERS] and ids in row_keys.values():
        return normalize_edges(pairs, rows.count)
    hint = f"If the graph is in the table's current row order, pass {unlabelled_expression}."
    candidates = {name: indices[pairs] for name, indices in match_ids(ids, row_keys).items()}
    if not candidates or len(set(ids)) < len(ids):
        raise InputError(
            f"The graph's ids, such as {ids[0]!r}, are not the table's, or not unique. "
            f"Name their column with id=. {hint}"
        )
    return resolve_edges(candidates, data, rows.count, f"{hint} Otherwise sort the table by those ids.")


def is_adjacency_table(table: Source, rows: RowIndex) -> bool:
    """Return True if `table` has a row and a column for each of `rows`, after an optional first column of ids."""
    width = len(table.names)
    if table.row_count != rows.count or width - rows.count not in (0, 1):
        return False
    if width > _MAX_EDGE_TABLE_WIDTH:
        return True
    # A list of two or three edges has this shape too.
    is_labelled = bool(match_ids(normalize_ids(table.names[-rows.count :]), get_row_keys(rows)))
    cells = np.column_stack([table.copy_values(index).astype(object) for index in range(width)])
    return rows.count == _MAX_EDGE_TABLE_WIDTH and (is_labelled or np.array_equal(cells, cells.T))


def convert_adjacency_table(table: Source, data: Data, rows: RowIndex) -> Array:
    """Return the edges of an adjacency frame, whose row and column labels may each be in any order."""
    id_column_count = len(table.names) - rows.count
    column_indices = range(id_column_count, len(table.names))
    matrix = np.column_stack([_to_floats(table.copy_values(index)) for index in column_indices])
    default_ids = normalize_ids(range(rows.count))
    column_ids = normalize_ids(table.names[id_column_count:])
    row_labels = table.copy_values(0) if id_column_count else table.index
    row_ids = default_ids if row_labels is None else normalize_ids(row_labels)
    # Default labels on one axis of a symmetric matrix stand for the labels of the other axis.
    has_one_labelled_axis = default_ids in (row_ids, column_ids) and _is_symmetric(matrix)
    column_order = match_ids(row_ids, {"columns": column_ids}).get("columns")
    if column_order is not None and not has_one_labelled_axis:
        matrix = matrix[:, column_order]
    elif row_ids == default_ids:
        if set(column_ids).isdisjoint(chain.from_iterable(get_row_keys(rows).values())):
            return convert_matrix(matrix, rows)  # generated column names, such as column_1
        row_ids = column_ids
    elif column_ids not in (default_ids, row_ids) and not set(column_ids).isdisjoint(row_ids):
        raise InputError(
            f"The rows and columns of connectivity have different ids: the rows have {format_list(row_ids, 4)}, "
            f"and the columns {format_list(column_ids, 4)}. Give both the same unique ids."
        )
    return convert_labelled_matrix(matrix, row_ids, data, rows, "its values as a NumPy array")


def _is_symmetric(matrix: Array) -> bool:
    is_link = _mark_links(matrix)
    return np.array_equal(is_link, is_link.T)


def _mark_links(matrix: Array) -> Array:
    """Return True for each entry that is neither 0 nor missing."""
    numbers = matrix if matrix.dtype.kind in "biuf" else _to_floats(matrix)
    is_link: Array = (numbers != 0) & ~np.isnan(numbers)
    return is_link


def _to_floats(values: Array) -> Array:
    try:
        return values.astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(f"An adjacency matrix must hold numbers ({error}). Use 1 for a link and 0 for none.") from None


def _find_links(matrix: Array | Sparse, rows: RowIndex) -> Array:
    """Return the row and column index of each link."""
    if matrix.shape != (rows.count, rows.count):
        shape = " × ".join(f"{length:,}" for length in matrix.shape)
        raise InputError(f"The graph is {shape}, but the table has {format_count(rows.count, 'row')}. Make them agree.")
    return np.column_stack((matrix if is_sparse(matrix) else _mark_links(matrix)).nonzero())
