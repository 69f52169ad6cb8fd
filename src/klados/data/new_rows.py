"""Prepare new rows for a fitted model, and check their levels. `new_numbers` checks their numbers."""

import warnings
from collections.abc import Hashable

import numpy as np

from klados.data.adapters.sources import Data
from klados.data.column import Column, Level
from klados.data.columns import Levels
from klados.data.hashed_levels import resolve_digests
from klados.data.omitted_levels import count_omitted_levels
from klados.data.schema import Schema
from klados.data.table import Table
from klados.data.value_checks import OVERRIDE_HINT, are_unusual_values_allowed
from klados.data.value_limits import ValueLimits
from klados.errors import InputError, format_count, format_list, warn_unseen_levels
from klados.runtime.arrays import Array, find_first_true

_MIN_UNSEEN_COUNT = 3  # fewer unseen values may just be a rare new level
_MAX_UNSEEN_FRACTION = 0.5
_MAX_VARIANT_FRACTION = 0.05  # of values that differ from a level only in case or spaces; more means a recoding
_MAX_ROWS_PER_OMITTED_LEVEL = 5
_MIN_ROWS_FOR_MISSING_WARNING = 30  # with fewer rows, a column may be all missing by chance
# With this many levels, most new rows may have an unseen one, so a recoding needs stronger evidence.
_HIGH_CARDINALITY_THRESHOLD = 100
_HIGH_CARDINALITY_MIN_UNSEEN_COUNT = 20
_HIGH_CARDINALITY_MAX_UNSEEN_FRACTION = 0.95


def conform_new_rows(schema: Schema, data: Data) -> Table:
    """Return `data` with the columns, kinds and codes of `schema`. Unseen levels get codes above the fitted ones.

    Raise InputError for an undeclared missing code, a changed scale, or a column whose values are mostly unseen. Warn
    of other unseen levels, and of all-missing columns.
    """
    table = schema.conform(data, checks_numbers=True)
    if table.rows.count >= _MIN_ROWS_FOR_MISSING_WARNING and table.columns.has_missing:
        _warn_all_missing([column.name for column in table.columns if column.is_missing().all()])
    if table.columns.levels == list(schema.levels):
        return table
    table = resolve_digests(schema, table)
    unseen_counts = {}
    for column, levels in zip(table.columns, schema.levels):
        if levels is not None and (is_unseen := column.values > len(levels)).any():
            _check_unseen_levels(column, levels, is_unseen, schema.value_limits)
            unseen_counts[column.name] = int(is_unseen.sum())
    if unseen_counts:
        warn_unseen_levels(unseen_counts)
    return table


def _warn_all_missing(names: list[Hashable]) -> None:
    if names:
        warnings.warn(f"No row has a value for {format_list(names)}, so the other columns alone decide.", stacklevel=2)


def _check_unseen_levels(column: Column, levels: Levels, is_unseen: Array, limits: ValueLimits | None) -> None:
    """Raise if the unseen levels are ordinal, or frequent enough to suggest that the column was recoded."""
    row = find_first_true(is_unseen)
    example = column.take(slice(row, row + 1)).decode_values()[0]
    if column.kind == "ordinal":
        raise InputError(
            f"Row {row} of {column.title} holds {example!r}, which is not among the fitted ordinal levels. "
            "Correct it, or fit again with that level."
        )
    if not levels or are_unusual_values_allowed() or _is_quantity(example, levels, column.name, limits):
        return
    if _may_be_omitted(column.values[is_unseen], levels):
        return
    unseen_count, observed_count = int(is_unseen.sum()), int(np.count_nonzero(column.values))
    if _is_recoded(example, levels, unseen_count, unseen_count / observed_count, limits is not None):
        raise InputError(
            f"Of {format_count(observed_count, 'value')} in {column.title}, the model has never seen "
            f"{unseen_count:,}, such as {example!r}. It knows {format_list(map(repr, levels))}. "
            f"Recode the column as it was when fitted. If the levels are new, {OVERRIDE_HINT}."
        )


def _may_be_omitted(unseen_codes: Array, levels: Levels) -> bool:
    """Whether the unseen levels are few and rare enough to be those that a saved file omitted from `levels`."""
    distinct_count = len(np.unique(unseen_codes))
    is_rare = len(unseen_codes) <= _MAX_ROWS_PER_OMITTED_LEVEL * distinct_count
    return is_rare and distinct_count <= count_omitted_levels(levels)


def _is_quantity(example: Level, levels: Levels, name: Hashable, limits: ValueLimits | None) -> bool:
    """Whether the levels are numbers that rarely repeat, such as incomes under k-modes, so that new ones are usual."""
    if limits is None or name not in limits.index_by_name or not isinstance(example, int | float):
        return False
    return 2 * len(levels) > limits.row_count >= _HIGH_CARDINALITY_MIN_UNSEEN_COUNT


def _is_recoded(example: Level, levels: Levels, count: int, fraction: float, checks_high_cardinality: bool) -> bool:
    """Whether `count` unseen values like `example`, which are `fraction` of a column, indicate another coding.

    Args:
        checks_high_cardinality: False for a model of file format 1 or 2.
    """
    if str(example).strip().casefold() in {str(level).strip().casefold() for level in levels}:
        return fraction > (_MAX_VARIANT_FRACTION if count >= _MIN_UNSEEN_COUNT else _MAX_UNSEEN_FRACTION)
    if all(isinstance(level, str) != isinstance(example, str) for level in levels):
        return fraction > _MAX_UNSEEN_FRACTION
    if len(levels) < _HIGH_CARDINALITY_THRESHOLD:
        return count >= _MIN_UNSEEN_COUNT and fraction > _MAX_UNSEEN_FRACTION
    is_conclusive = count >= _HIGH_CARDINALITY_MIN_UNSEEN_COUNT and fraction > _HIGH_CARDINALITY_MAX_UNSEEN_FRACTION
    return checks_high_cardinality and is_conclusive
