"""Preconditions of metrics on a table. Each check raises InputError for the first cell or row that fails it."""

import numpy as np

from klados.data.table import Table
from klados.errors import InputError
from klados.runtime.arrays import Array, find_first_true

_MIN_COLUMNS_FOR_ROW_CHECK = 8


def check_cells(is_invalid: Array, table: Table, problem: str) -> None:
    """Raise InputError for the first cell where `is_invalid` is True. `problem` completes the message."""
    if is_invalid.any():
        raise InputError(f"{table.format_cell(*divmod(find_first_true(is_invalid), is_invalid.shape[1]))} {problem}")


def check_rows(
    is_invalid: Array, table: Table, problem: str, metric: str, hint: str = "Drop the row or change metric."
) -> None:
    """Raise InputError for the first row where `is_invalid` is True. `problem` says why `metric` is undefined."""
    if is_invalid.any():
        row = table.rows.format_row(find_first_true(is_invalid))
        count_note = f", like {other_count:,} more" if (other_count := int(is_invalid.sum()) - 1) else ""
        raise InputError(f"The metric {metric} is undefined because row {row} {problem}{count_note}. {hint}")


def check_non_negative(values: Array, table: Table, metric: str) -> None:
    check_cells(values < 0, table, f"is negative, but {metric} takes counts or abundances. Choose another metric.")


def check_no_zero_rows(values: Array, table: Table, metric: str) -> None:
    check_rows(find_zero_rows(values), table, "is all zeros", metric)


def check_no_constant_rows(values: Array, table: Table, metric: str) -> None:
    check_rows(find_constant_rows(values), table, "is constant", metric)


def find_zero_rows(values: Array) -> Array:
    is_zero: Array = values[:, 0] == 0  # in a dense table, this leaves few rows to read
    is_zero[is_zero] = ~values[is_zero].any(axis=1)
    return is_zero


def find_constant_rows(values: Array) -> Array:
    is_constant: Array = ~((values[:, 0] < values[:, -1]) | (values[:, 0] > values[:, -1]))
    candidates = values[is_constant]
    is_constant[is_constant] = np.fmin.reduce(candidates, axis=1) == np.fmax.reduce(candidates, axis=1)
    return is_constant


def find_short_rows(values: Array) -> Array:
    """Return a mask of the rows of a wide table that have under 3 values, and so a correlation of ±1."""
    if values.shape[1] < _MIN_COLUMNS_FOR_ROW_CHECK:
        return np.zeros(len(values), bool)
    return np.asarray(np.count_nonzero(values == values, axis=1) < 3)
