"""Match the rows of a second table to fitted rows: by name if it holds their names, and else by position."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from klados.data.adapters.sources import Data, open_source
from klados.data.column_selection import ColumnSelection
from klados.data.invalid_numbers import mask_invalid_numbers
from klados.data.name_patterns import expand_keys
from klados.data.rows import RowIndex
from klados.data.table import Table, build_raw_table, prepare_table
from klados.errors import InputError
from klados.runtime.arrays import Array


class MatchedTable(NamedTuple):
    """A second table, and for each fitted row its index in that table, or −1 if the table lacks it.

    Attributes:
        invalid_counts: By numeric column, the number of cells that are not numbers and were taken as missing.
    """

    table: Table
    indices: Array
    is_matched_by_name: bool
    invalid_counts: Mapping[Hashable, int]


def match_table(data: Data, selection: ColumnSelection, rows: RowIndex, parameter: str) -> MatchedTable:
    """Prepare `data`, and find each of `rows` in it. `parameter` is the argument that `data` was passed as."""
    row_keys = [] if rows.names is None else _format_keys(rows.names.tolist())
    if row_keys and selection.id is None:
        selection = replace(selection, id=_find_key_column(data, set(row_keys)))
    table, invalid_counts = _prepare_variables(data, selection)
    if row_keys and table.rows.names is not None:
        keys = _format_keys(table.rows.names.tolist())
        return MatchedTable(table, _find_keys(row_keys, keys, parameter), True, invalid_counts)
    if table.rows.count != rows.count:
        raise InputError(
            f"{parameter} has {table.rows.count:,} rows, but {rows.count:,} were fitted. "
            "Give both tables a column of row names, or the same rows in the same order."
        )
    return MatchedTable(table, np.arange(rows.count), False, invalid_counts)


def _prepare_variables(data: Data, selection: ColumnSelection) -> tuple[Table, dict[Hashable, int]]:
    """Return the selected columns, and their counts of invalid numbers. The id and typed columns are read as usual."""
    source, types = open_source(data), selection.types
    if isinstance(types, str):
        return prepare_table(data, selection), {}
    source, invalid_counts = mask_invalid_numbers(source, {selection.id, *expand_keys(types or {}, source.names)})
    table = prepare_table(source, selection)
    return table, {name: count for name, count in invalid_counts.items() if name in table.names}


def _format_keys(names: Sequence[object]) -> list[str]:
    """Return `names` as text, since the same identifier may be 7, 7.0 or "7" in different files."""
    return [str(int(name) if isinstance(name, float) and name.is_integer() else name).strip() for name in names]


def _find_key_column(data: Data, row_keys: set[str]) -> Hashable | None:
    """Return the column that holds over half of `row_keys` or else, so that a mismatch is reported, any of names."""
    table = build_raw_table(open_source(data))
    if table.rows.names is not None and row_keys <= set(_format_keys(table.rows.names.tolist())):
        return None

    def count_matches() -> Iterator[int]:
        for index, column in enumerate(table.columns):
            keys = _format_keys(column.decode_values().tolist())
            match_count = len(row_keys.intersection(keys))
            # A measurement in integers may hold many of the names 1 to n by chance.
            is_measurement = column.levels is None and (len(set(keys)) < len(keys) or index > 0)
            yield 0 if is_measurement and match_count < len(row_keys) else match_count

    match_counts = list(count_matches())
    if 2 * max(match_counts) > len(row_keys):
        return table.names[int(np.argmax(match_counts))]
    return next((column.name for column in table.columns if len(column.levels or ()) == table.rows.count), None)


def _find_keys(row_keys: list[str], keys: list[str], parameter: str) -> Array:
    if row_keys == keys:
        return np.arange(len(keys))
    key_counts = Counter(keys)
    if duplicates := [key for key in row_keys if key_counts[key] > 1]:
        raise InputError(f"{parameter} has more than one row named {duplicates[0]!r}. Keep one of them.")
    index_by_key = {key: index for index, key in enumerate(keys)}
    indices = np.array([index_by_key.get(key, -1) for key in row_keys])
    if 2 * np.count_nonzero(indices >= 0) <= len(row_keys):
        raise InputError(
            f"{parameter} lacks most of the fitted rows, such as {row_keys[int(np.argmin(indices))]!r}: its own are "
            f"named like {keys[0]!r}. Correct the names, or remove them to match the rows by position."
        )
    return indices
