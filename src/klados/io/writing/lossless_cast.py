"""Convert text cells to numbers or dates for typed output formats, only where that loses no information."""

import datetime as dt
import math
from collections.abc import Iterator, Sequence

import polars as pl

from klados.io.formats.workbooks.cells import format_duration
from klados.io.options import mask_values
from klados.io.parsing import patterns

# Only digits, a minus and separators. A unit, a flag, a bracket, a leading plus or zero, or a time zone would be lost.
_BARE_NUMBER = rf"^\s*[−-]?([1-9][0-9.,{patterns.GROUPING}]*|0([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?\s*$"
_TOO_MANY_DIGITS = r"^[^0-9]*([0-9][^0-9.,]*){16}"
_TIME_ZONE = r":.*[+Z-]"


def cast_exact_literals(cells: pl.Series) -> pl.Series:
    """For an unused column: return `cells` as values if all format back to the same text, and else all nulls."""
    for values in _iterate_casts(cells):
        if not values.count():
            continue
        formatted = values.cast(pl.String)
        is_round_trip = formatted == cells
        if values.dtype.is_float():
            is_round_trip = (is_round_trip | (formatted == cells + ".0")) & (values > -math.inf) & (values < math.inf)
        if is_round_trip.any() and is_complete(cells, exact_values := mask_values(values, ~is_round_trip)):
            return exact_values
    return cells.clear(len(cells))


def _iterate_casts(cells: pl.Series) -> Iterator[pl.Series]:
    yield cells.cast(pl.Int64, strict=False)
    yield cells.cast(pl.Float64, strict=False)
    yield cells == "true"
    yield cells.str.to_date("%Y-%m-%d", strict=False)


def keep_lossless_values(cells: pl.Series, values: pl.Series) -> pl.Series:
    """For a used column: return its parsed `values`, with null where `cells` held more than the value."""
    if values.dtype == pl.String:
        return cells.clear(len(cells))
    if not values.dtype.is_numeric():
        return mask_values(values, cells.str.contains(_TIME_ZONE))
    is_lossy = ~cells.str.contains(_BARE_NUMBER)
    if values.dtype.is_float():
        is_lossy |= cells.str.contains(_TOO_MANY_DIGITS)
    lossless_values = mask_values(values, is_lossy)
    if not values.has_nulls():
        return lossless_values
    # A code that was declared missing is still a number in the file.
    codes = cast_exact_literals(
        mask_values(cells, values.is_not_null() | cells.cast(pl.Float64, strict=False).is_null())
    )
    if not codes.count() or not codes.dtype.is_numeric():
        return lossless_values
    return pl.select(pl.coalesce(lossless_values, codes)).to_series()


def cast_native_cells(name: str, cells: Sequence[object]) -> pl.Series:
    """Return a workbook column's non-text `cells` if they share one type, with null for the others."""
    values = [None if isinstance(cell, str) else cell for cell in cells]
    cell_types = set(map(type, values)) - {type(None)}
    if cell_types == {dt.date, dt.datetime}:
        values = [dt.datetime.combine(day, dt.time()) if type(day) is dt.date else day for day in values]
    elif len(cell_types) > 1 and cell_types != {int, float}:
        return pl.Series(name, [None] * len(values))
    return pl.Series(name, values, strict=False)


def is_complete(cells: pl.Series, values: pl.Series) -> bool:
    """Whether `values` has a non-null entry, and each null is a blank or a missing-value marker in `cells`."""
    if not values.count() or not values.has_nulls():
        return values.count() > 0
    unparsed_cells = cells.filter(values.is_null())
    return not unparsed_cells.count() or unparsed_cells.is_in(patterns.MISSING).all()


def fill_with_text(values: pl.Series, cells: pl.Series) -> list[object]:
    """Return `values` as Python objects, with the text of `cells` for each null."""
    return [cell if value is None else value for value, cell in zip(values.to_list(), cells.to_list())]


def convert_for_workbook(column: pl.Series) -> list[object]:
    """Return a typed column's cells as Python objects, or as text where those would drop nanoseconds."""
    if column.dtype == pl.Duration:
        return column.to_list()
    has_nanoseconds = column.dtype in (pl.Datetime, pl.Time) and (column.dt.nanosecond() % 1000 > 0).any()
    return (column.dt.to_string("iso") if has_nanoseconds else flatten_column(column)).to_list()


def flatten_column(column: pl.Series) -> pl.Series:
    """Return `column` in a type that CSV and workbooks can hold. Lists, bytes and the like become text."""
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype.base_type() in (pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return column
    if column.dtype == pl.Duration:
        return pl.Series(column.name, [None if cell is None else format_duration(cell) for cell in column], pl.String)
    texts = [cell.hex() if isinstance(cell, bytes) else cell and str(cell) for cell in column.to_list()]
    return pl.Series(column.name, [None if cell is None else str(cell) for cell in texts], pl.String)
