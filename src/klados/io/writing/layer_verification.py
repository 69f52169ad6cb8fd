"""Compare a field with what GDAL reads back, across the changes of type that lose nothing."""

import numpy as np
import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from klados.io.formats.layers.layer import DATETIME_METADATA

_RELATIVE_TOLERANCE = 1e-9  # a shapefile stores a float as text with 15 decimals


def prepare_fields(table: pa.Table) -> pa.Table:
    """Return `table` with timestamps as ISO text, which GDAL stores without shifting it to UTC, and no dictionaries."""
    for index, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(index, field.name, table[index].cast(field.type.value_type))
        elif pa.types.is_timestamp(field.type):
            text = pc.strftime(table[index], "%Y-%m-%dT%H:%M:%S" + ("%Ez" if field.type.tz else ""))
            text = pc.replace_substring_regex(text, r"\+00:00$", "Z")
            table = table.set_column(index, pa.field(field.name, pa.string(), metadata=DATETIME_METADATA), text)
    return table


def find_changed_row(expected_cells: pa.ChunkedArray, actual_cells: pa.ChunkedArray) -> int | None:
    """Return the index of the first cell that differs, or None."""
    expected, actual = _normalize_cells(pl.Series(expected_cells)), _normalize_cells(pl.Series(actual_cells))
    if len(expected) != len(actual):
        return min(len(expected), len(actual))
    if expected.dtype.is_float() and actual.dtype.is_numeric():
        is_equal = np.isclose(actual.cast(pl.Float64), expected, _RELATIVE_TOLERANCE, 0, equal_nan=True)
    elif expected.dtype.is_nested():
        is_equal = np.array([first == second for first, second in zip(expected.to_list(), actual.to_list())])
    else:
        is_equal = expected.eq_missing(actual.cast(expected.dtype, strict=False)).to_numpy()
    return None if is_equal.all() else int(is_equal.argmin())


def _normalize_cells(cells: pl.Series) -> pl.Series:
    """A shapefile pads text with spaces, and GDAL chooses how many decimals a time's seconds have."""
    if cells.dtype == pl.String:
        without_zeros = cells.str.replace(r"(T\d\d:\d\d:\d\d)(?:\.0+|(\.\d*[1-9])0*)($|[Z+-])", "$1$2$3")
        return without_zeros.str.strip_chars(" ").replace("", None)
    return cells.cast(pl.Float64) if cells.dtype.is_float() or cells.dtype.is_decimal() else cells
