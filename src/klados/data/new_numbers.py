"""Check the numbers of new rows against the `ValueLimits` of a fit: for missing codes, and for a changed scale."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from klados.data.column import Column
from klados.data.columns import Columns
from klados.data.inference import missing_codes
from klados.data.value_checks import OVERRIDE_HINT, are_unusual_values_allowed
from klados.data.value_limits import (
    ValueLimits,
    compute_extremes,
    mark_small_values,
    read_sample,
    select_plain_numbers,
)
from klados.errors import InputError, format_count
from klados.runtime.arrays import Array, find_first_true

type CellFormatter = Callable[[int, Column], str]  # names the cell at a row index of a column

_ALL_CODES = missing_codes.CODES | missing_codes.SCALE_CODES
_CODE_FIELDS = "min_code", "max_code", "min_rating", "max_rating"
_MIN_FITTED_COUNT = 10  # fewer nonzero values do not establish a scale
_MIN_RESCALED_COUNT = 5  # fewer new values beyond a limit may be true outliers
_MAX_SEPARATE_COLUMNS = 100  # among more columns, such as genes, a single one may truly change by orders of magnitude


class _NewNumbers(NamedTuple):
    """Columns of new rows, with the fitted name and the record of limits of each."""

    columns: Columns
    names: Sequence[Hashable]
    records: Array


def check_new_numbers(
    limits: ValueLimits | None, columns: Columns, names: Sequence[Hashable], format_cell: CellFormatter
) -> None:
    """Raise InputError if `columns`, whose fitted names are `names`, hold a missing code or have another scale."""
    if limits is None or are_unusual_values_allowed() or not len(limits.names):
        return
    numbers = _match_limits(limits, columns, names)
    if len(numbers.columns):
        _check_missing_codes(limits, numbers, format_cell)
        _check_scales(numbers)


def _match_limits(limits: ValueLimits, columns: Columns, names: Sequence[Hashable]) -> _NewNumbers:
    """Return the columns that hold plain numbers both in the fit and in the new rows."""
    numbers = select_plain_numbers(columns)
    if len(numbers) == len(names) and list(names) == list(limits.names):
        return _NewNumbers(numbers, names, limits.records.get())
    fitted_name = dict(zip(columns.names, names))
    if [fitted_name[name] for name in numbers.names] == list(limits.names):
        return _NewNumbers(numbers, limits.names, limits.records.get())
    numbers = Columns([column for column in numbers if fitted_name[column.name] in limits.index_by_name])
    names = [fitted_name[name] for name in numbers.names]
    return _NewNumbers(numbers, names, limits.records.get()[[limits.index_by_name[name] for name in names]])


def _check_missing_codes(limits: ValueLimits, numbers: _NewNumbers, format_cell: CellFormatter) -> None:
    records, (low, high) = numbers.records, compute_extremes(numbers.columns)
    if _ALL_CODES.isdisjoint(low.tolist()) and _ALL_CODES.isdisjoint(high.tolist()):
        return
    is_rating = np.isfinite(records["min_rating"])
    is_outside = (low < np.where(is_rating, records["min_rating"], records["min_code"])) | (
        high > np.where(is_rating, records["max_rating"], records["max_code"])
    )
    is_candidate = is_outside & (records["sampled_count"] >= missing_codes.MIN_OTHER_COUNT)
    candidates = [
        missing_codes.NewColumn(numbers.columns[index], *(records[field][index] for field in _CODE_FIELDS))
        for index in np.flatnonzero(is_candidate).tolist()
        if not _ALL_CODES.isdisjoint((low[index], high[index])) and numbers.names[index] not in limits.declared_names
    ]
    if not (suspects := missing_codes.find_new_codes(candidates, limits.has_column_names)):
        return
    column, codes, _, _ = suspects[0]
    row = find_first_true(np.isin(column.values, codes))
    hint = "replace it with NaN"
    if isinstance(column.name, str):
        hint = f"give {missing_codes.format_na_options(suspects)} (na= in read), or {hint}"
    raise InputError(
        f"{format_cell(row, column)} holds {missing_codes.format_code(column.values[row].item())}, far from the fitted "
        f"values, so it may be a code for a missing value. If it is, {hint}. If it is a real value, {OVERRIDE_HINT}."
    )


def _check_scales(numbers: _NewNumbers) -> None:
    if numbers.columns.row_count < _MIN_RESCALED_COUNT:
        return
    records, magnitudes = numbers.records, abs(read_sample(numbers.columns))
    small_counts = mark_small_values(magnitudes, records["min_magnitude"][:, None]).sum(axis=1)
    large_counts = (magnitudes > records["max_magnitude"][:, None]).sum(axis=1)
    nonzero_counts = (magnitudes > 0).sum(axis=1)
    is_testable = (records["nonzero_count"] >= _MIN_FITTED_COUNT) & (nonzero_counts > 0)
    is_suspect = is_testable & (2 * np.maximum(small_counts, large_counts) > nonzero_counts)
    if len(records) > _MAX_SEPARATE_COLUMNS and 2 * is_suspect.sum() <= is_testable.sum():
        return
    for index in np.flatnonzero(is_suspect).tolist():
        _check_scale(numbers.columns[index], records[index], large_counts[index] > small_counts[index])


def _check_scale(column: Column, record: Array, is_larger: bool) -> None:
    """Raise InputError if most nonzero values are beyond one limit, and are too many to be fitted values."""
    magnitudes = abs(column.to_floats())
    if is_larger:
        limit, fitted_count = record["max_magnitude"], int(record["large_count"])
        beyond_limit = magnitudes[magnitudes > limit]
    else:
        limit, fitted_count = record["min_magnitude"], int(record["small_count"])
        beyond_limit = magnitudes[mark_small_values(magnitudes, limit)]
    nonzero_count = int(np.count_nonzero(magnitudes > 0))
    is_majority = len(beyond_limit) >= _MIN_RESCALED_COUNT and 2 * len(beyond_limit) > nonzero_count
    if is_majority and len(np.unique(beyond_limit)) > fitted_count:  # a resample may repeat a fitted value
        raise InputError(
            f"The scale of {'the values' if column.name is None else column.title} has changed: "
            f"{len(beyond_limit):,} of {format_count(nonzero_count, 'nonzero value')} are "
            f"{'above' if is_larger else 'below'} {limit:,.10g} in magnitude, against {fitted_count:,} in the fit. "
            f"Convert them to the fitted unit. If the values are real, {OVERRIDE_HINT}."
        )
