"""Match the ids of a graph to the rows of a table, by pandas index, row name or row number."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce

import numpy as np

from klados.data.adapters.sources import Data
from klados.data.rows import RowIndex
from klados.data.spatial.geometry import extract_shapes, find_shortest_edge_set, has_shapes
from klados.errors import InputError
from klados.runtime.arrays import Array

ROW_NUMBERS = "row numbers"


def normalize_ids(ids: Iterable[object]) -> list[str]:
    """Return `ids` as text, so that 7, 7.0 and "7" are equal."""
    return [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in ids]


def get_row_keys(rows: RowIndex) -> dict[str, list[str]]:
    """Return the id of each row under each interpretation that `rows` allows."""
    # A default index only repeats the row numbers.
    has_index = rows.index is not None and rows.index.tolist() != list(range(rows.count))
    keys = {"index labels": rows.index if has_index else None, "row names": rows.names, ROW_NUMBERS: range(rows.count)}
    return {name: normalize_ids(values) for name, values in keys.items() if values is not None}


def match_ids(ids: list[str], row_keys: Mapping[str, list[str]]) -> dict[str, Array]:
    """Return the row index of each id, for each interpretation under which every id identifies exactly one row."""
    matches = {}
    for interpretation, keys in row_keys.items():
        counts = Counter(keys)
        index_by_key = {key: index for index, key in enumerate(keys) if counts[key] == 1}
        if index_by_key.keys() >= set(ids):
            matches[interpretation] = np.array([index_by_key[key] for key in ids], np.int64)
    return matches


def normalize_edges(pairs: Array, row_count: int) -> Array:
    """Return the distinct pairs, sorted, with the lower index first and without self-loops."""
    lower, higher = np.minimum(*pairs.T).astype(np.int64), np.maximum(*pairs.T).astype(np.int64)
    keys = np.sort((lower * row_count + higher)[lower < higher])
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], row_count))


def resolve_edges(candidates: Mapping[str, Array], data: Data, row_count: int, hint: str) -> Array:
    """Return the edges that all `candidates` agree on, or that the shapes of `data` support.

    Args:
        candidates: Pairs of row indices, by interpretation of the ids.
        hint: The advice in the InputError that is raised if the ids remain ambiguous.
    """
    distinct: dict[str, Array] = {}
    for interpretation, pairs in candidates.items():
        edges = normalize_edges(pairs, row_count)
        if not any(np.array_equal(edges, other) for other in distinct.values()):
            distinct[interpretation] = edges
    edge_sets = list(distinct.values())
    if len(edge_sets) == 1:
        return edge_sets[0]
    if has_shapes(data):
        index = find_shortest_edge_set(extract_shapes(data), _remove_common_edges(edge_sets, row_count))
        if index is not None:
            return edge_sets[index]
    raise InputError(f"The ids in connectivity can be {' or '.join(distinct)}, which give different edges. {hint}")


def _remove_common_edges(edge_sets: list[Array], row_count: int) -> list[Array]:
    """Edges that every set contains are no evidence for any of them."""
    keys = [edges[:, 0] * row_count + edges[:, 1] for edges in edge_sets]
    common_keys = reduce(np.intersect1d, keys)
    return [edges[~np.isin(edge_keys, common_keys)] for edges, edge_keys in zip(edge_sets, keys)]
