"""Convert a worksheet's rows of Python objects to polars columns.

The objects lie in memory row by row, so the passes over them are row-major, which is several times faster.
Each polars conversion covers the whole worksheet, and a column only gathers its cells from the result.
"""

import datetime as dt
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from klados.io.formats.workbooks.cells import MAX_EXACT_INTEGER, Cell, ErrorCell, Grid, UncomputedFormula, format_cell
from klados.io.frames import gather_values
from klados.io.options import mask_values
from klados.runtime.arrays import Array

_TEXT, _NUMBER, _DATE, _DURATION, _FORMULA, _OTHER = range(6)
_KINDS: dict[type, int] = {
    str: _TEXT,
    int: _NUMBER,
    float: _NUMBER,
    dt.date: _DATE,
    dt.datetime: _DATE,
    dt.time: _DURATION,
    dt.timedelta: _DURATION,
    UncomputedFormula: _FORMULA,
    ErrorCell: _OTHER,
    bool: _OTHER,
}
_MIN_POSITIONAL_FLOAT = 1e-4  # Python writes a smaller one with an exponent


class WorksheetColumn(NamedTuple):
    """A column of cells.

    Attributes:
        texts: `format_cell` of each cell, with null for the empty ones.
        native_values: The cells of the most frequent non-text type, with null for the others. None if all are text.
    """

    texts: pl.Series
    native_values: pl.Series | None
    has_uncomputed_formulas: bool


def convert_columns(rows: Grid) -> Iterator[WorksheetColumn]:
    """Yield the columns of `rows`, which have equal lengths."""
    width = len(rows[0])
    cells = np.fromiter(chain.from_iterable(rows), object, len(rows) * width)
    kinds = np.frombuffer(bytes(map(_KINDS.__getitem__, map(type, chain.from_iterable(rows)))), np.uint8)
    is_number, is_date = kinds == _NUMBER, kinds == _DATE
    numbers = cells[is_number].astype(float) + 0.0  # without negative zeros
    is_integer = (numbers == np.rint(numbers)) & (abs(numbers) < MAX_EXACT_INTEGER)
    times = pl.Series(cells[is_date].tolist(), dtype=pl.Datetime("us"), strict=False)
    strings = cells[~is_number]
    strings[kinds[~is_number] > _NUMBER] = list(map(format_cell, cells[kinds > _NUMBER]))
    texts = pl.Series(strings.tolist(), dtype=pl.String)
    texts = pl.concat([mask_values(texts, texts == ""), _format_numbers(numbers, is_integer)], rechunk=True)
    text_indices = np.where(is_number, len(strings) + np.cumsum(is_number), np.cumsum(~is_number)) - 1
    typed_cells = {
        _NUMBER: _TypedCells(is_number, pl.Series(numbers), pl.Int64, is_integer),
        _DATE: _TypedCells(is_date, times, pl.Date, (times.dt.truncate("1d") == times).to_numpy()),
    }
    for index in range(width):
        column = slice(index, None, width)
        kind_counts = np.bincount(kinds[column], minlength=_OTHER)
        candidates = [typed.select_column(column) for kind, typed in typed_cells.items() if kind_counts[kind]]
        if kind_counts[_DURATION]:
            candidates.append(pl.Series(list(map(_convert_to_duration, cells[column]))))
        native_values = max(candidates, key=pl.Series.count, default=None)
        yield WorksheetColumn(gather_values(texts, text_indices[column]), native_values, bool(kind_counts[_FORMULA]))


class _TypedCells:
    """The `values` of the cells in `mask`. A column has `narrow_dtype` if `is_narrow` holds for all of its values."""

    def __init__(self, mask: Array, values: pl.Series, narrow_dtype: type[pl.DataType], is_narrow: Array) -> None:
        self._indices = np.cumsum(mask, dtype=np.uint32) * mask  # the other cells point to a leading null
        self._values = pl.concat([values.clear(1), values], rechunk=True)
        self._narrow_dtype, self._is_narrow = narrow_dtype, np.append(True, is_narrow)

    def select_column(self, column: slice) -> pl.Series:
        values = gather_values(self._values, self._indices[column])
        return values.cast(self._narrow_dtype) if self._is_narrow[self._indices[column]].all() else values


def _format_numbers(numbers: Array, is_integer: Array) -> pl.Series:
    """Return `format_cell` of each of `numbers`."""
    floats, mask = pl.Series(numbers), pl.Series(is_integer)
    integers = mask_values(floats, ~mask).cast(pl.Int64)
    texts = integers.cast(pl.String).zip_with(mask, mask_values(floats, mask).cast(pl.String))
    # Polars and Python differ in how they write an exponent.
    is_positional = is_integer | ((abs(numbers) >= _MIN_POSITIONAL_FLOAT) & (abs(numbers) < MAX_EXACT_INTEGER))
    rows = np.flatnonzero(~is_positional)
    return texts.scatter(rows, pl.Series(list(map(format_cell, numbers[rows].tolist())), dtype=pl.String))


def _convert_to_duration(cell: Cell) -> dt.timedelta | None:
    """Convert a time of day or a duration, which a spreadsheet distinguishes only by the cell format."""
    if isinstance(cell, dt.time):
        return dt.datetime.combine(dt.date.min, cell) - dt.datetime.min
    return cell if isinstance(cell, dt.timedelta) else None
