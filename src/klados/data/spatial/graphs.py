"""Convert a user's `connectivity` argument to a validated array of edges."""

from typing import Any

import numpy as np

from klados.data.adapters.cells import as_array
from klados.data.adapters.sources import Data, is_frame, open_source
from klados.data.adapters.sparse import is_sparse
from klados.data.rows import RowIndex
from klados.data.spatial.adjacency import (
    convert_adjacency_table,
    convert_labelled_matrix,
    convert_matrix,
    is_adjacency_table,
)
from klados.data.spatial.edge_lists import convert_edge_array, convert_edge_table
from klados.data.spatial.geometry import CONTIGUITY_RULES, extract_shapes
from klados.data.spatial.graph_ids import normalize_edges, normalize_ids
from klados.errors import InputError, format_list
from klados.runtime.arrays import Array

type Connectivity = Any  # a user's: a name, a square matrix, pairs of rows, or a graph of libpysal's

_CONNECTIVITY_NAMES = "sequence", *CONTIGUITY_RULES, "grid"


def convert_connectivity(connectivity: Connectivity, data: Data, rows: RowIndex) -> Array:
    """Return each pair of neighbouring rows once, with the lower row first, in ascending order."""
    if isinstance(connectivity, str):
        if connectivity not in _CONNECTIVITY_NAMES:
            raise InputError(
                f"There is no connectivity {connectivity!r}. "
                f"Give a graph, or one of: {format_list(_CONNECTIVITY_NAMES)}."
            )
        if connectivity == "sequence":
            return build_sequence_edges(rows.count)
        return normalize_edges(CONTIGUITY_RULES[connectivity](extract_shapes(data)), rows.count)
    if is_sparse(connectivity):
        return convert_matrix(connectivity, rows)
    if is_frame(connectivity):
        table = open_source(connectivity)
        convert_table = convert_adjacency_table if is_adjacency_table(table, rows) else convert_edge_table
        return convert_table(table, data, rows)
    if is_sparse(getattr(connectivity, "sparse", None)):
        # libpysal's Graph has `unique_ids`, and its W has `id_order`. Both are in the order of `sparse`.
        ids = connectivity.unique_ids if hasattr(connectivity, "unique_ids") else connectivity.id_order
        return convert_labelled_matrix(connectivity.sparse, normalize_ids(ids), data, rows, "graph.sparse")
    array = as_array(connectivity)
    if array.shape == (rows.count, rows.count) != (2, 2):
        return convert_matrix(array, rows)
    return convert_edge_array(array, data, rows)


def restrict_edges(edges: Array, is_kept: Array) -> Array:
    """Return the edges between the kept rows, renumbered. A sequence stays connected across the other rows."""
    if is_kept.all():
        return edges
    if np.array_equal(edges, build_sequence_edges(len(is_kept))):
        return build_sequence_edges(int(np.count_nonzero(is_kept)))
    renumbered: Array = (np.cumsum(is_kept) - 1)[edges[is_kept[edges].all(axis=1)]]
    return renumbered


def build_sequence_edges(row_count: int) -> Array:
    """Return the edges from each row to the next."""
    return np.arange(row_count - 1)[:, None] + np.arange(2)
