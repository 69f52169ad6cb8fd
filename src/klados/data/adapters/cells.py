"""Encode one column of any library, or a list of values, as a `Column`.

A library is never imported merely to recognise its objects.
"""

import datetime as dt
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from itertools import count
from numbers import Real
from operator import methodcaller
from os import PathLike
from typing import Any
from uuid import UUID

import numpy as np
lazy import polars as pl
lazy import pyarrow as pa

from klados.data.adapters.texts import factorize_strings
from klados.data.categories import get_declared_levels
from klados.data.column import Column, get_code_dtype, is_normalized_level, translate_codes
from klados.data.spatial.cf_decoding import decode_array
from klados.errors import InputError
from klados.runtime.arrays import Array

type NativeColumn = Any  # a user's series, array or list, of any library
type Cell = Any  # one value in it

DENSE_REQUIRED_MESSAGE = "This function does not accept sparse data. Call .toarray() first."
_MAX_SHORT_ROWS = 2_000  # up to this length, polars's overhead per call exceeds the cost of encoding in Python
_MAX_SHORT_PANDAS_ROWS = 200  # the same for pandas
_MIN_KERNEL_ROWS = 100_000  # from this length, a text column justifies a compiled kernel
_FILL_ATTRIBUTES = ("_FillValue", "missing_value", "nodata")


def get_library(data: object) -> str:
    """Return the top-level package of the class of `data`, or of its base class in a frame library."""
    return _get_class_library(type(data))  # type: ignore[arg-type]


@lru_cache
def _get_class_library(data_class: type) -> str:
    packages = [base.__module__.partition(".")[0] for base in data_class.__mro__]
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "dask")), packages[0])


def as_array(data: NativeColumn) -> Array:
    """Convert `data` to an array without coercing values to text. Masks and fill values become missing values."""
    if type(data) is np.ndarray:
        return data
    if isinstance(data, str | bytes | PathLike):
        raise InputError(f"Expected data, not the text {data!r}. Open a file with klados.read(path).")
    if hasattr(data, "toarray"):
        raise InputError(DENSE_REQUIRED_MESSAGE)
    if hasattr(data, "mask") and isinstance(data, np.ma.MaskedArray):
        is_numeric = data.dtype.kind in "iuf"
        return np.where(np.ma.getmaskarray(data), np.nan if is_numeric else np.array(None), data.data)
    if get_library(data) == "xarray" and hasattr(data, "dtype"):
        data = decode_array(data)
    try:
        array = np.asarray(data)
    except ValueError:
        return np.fromiter(data, object)
    if array.dtype.kind in "iuf" and isinstance(attributes := getattr(data, "attrs", None), Mapping):
        return _mask_fill_values(array, attributes)
    return np.array(data, object) if array.dtype.kind in "US" else array


def _mask_fill_values(array: Array, attributes: Mapping[str, NativeColumn]) -> Array:
    fill_values = [np.ravel(attributes[name]) for name in _FILL_ATTRIBUTES if attributes.get(name) is not None]
    if not fill_values:
        return array
    is_fill = np.isin(array, np.concatenate(fill_values).astype(np.result_type(array, "f4")))
    return np.where(is_fill, np.nan, array) if is_fill.any() else array


def encode_column(name: Hashable, values: NativeColumn) -> Column:
    """Return a series, an array or a list of any library as a `Column`."""
    if encode := _ENCODERS.get(get_library(values)):
        return encode(name, values)
    if type(values) is list and values and type(values[0]) is str:  # NumPy would first pad them to equal lengths
        return _encode_objects(name, values)
    array = as_array(values)
    if array.ndim != 1 or array.dtype.kind == "c":
        raise _create_unsupported_error(name, "Complex data" if array.ndim == 1 else "nested values")
    if array.dtype.kind in "iufmM":
        return Column(name, "numeric", array)
    if array.dtype.kind == "b":
        return Column.from_booleans(name, array)
    return _encode_objects(name, array.tolist())


def list_cells(values: NativeColumn) -> list[Cell] | None:
    """Return a column's cells as Python objects, or None if `encode_column` would read them differently."""
    if type(values) is np.ndarray:
        return None if values.dtype.kind in "mM" else values.tolist()  # nanoseconds would become integers
    if type(values) is list:
        return values
    lister = _CELL_LISTERS.get(get_library(values))
    return None if lister is None else lister(values)


def _create_unsupported_error(name: Hashable, content: object) -> InputError:
    return InputError(f"{content} not supported, in column {name!r}. Leave it out, or give numbers or text.")


def _encode_objects(name: Hashable, cells: list[Cell]) -> Column:
    if cells and type(cells[0]) in (int, float) and cells[0] == cells[0] and len(set(map(type, cells))) == 1:
        numbers = np.array(cells)
        if numbers.dtype.kind in "if":  # and else an integer exceeds 64 bits
            return Column(name, "numeric", numbers)
    try:
        distinct = list(dict.fromkeys(cells))
    except TypeError:
        raise _create_unsupported_error(name, "nested values") from None
    if _are_normalized_texts(distinct):
        return Column(name, "nominal", *_encode_texts(cells, distinct))
    index_by_cell = dict(zip(distinct, count()))
    return _encode_distinct(name, np.fromiter(map(index_by_cell.__getitem__, cells), np.intp, len(cells)), distinct)


def _are_normalized_texts(cells: list[Cell]) -> bool:
    return all(type(cell) is str and is_normalized_level(cell) for cell in cells)


def _encode_texts(cells: list[str], distinct: list[str]) -> tuple[Array, tuple[str, ...]]:
    """Return the codes of `cells` into the sorted `distinct` texts, and those levels."""
    code_by_level = dict(zip(sorted(distinct), count(1)))
    codes = np.fromiter(map(code_by_level.__getitem__, cells), get_code_dtype(len(distinct)), len(cells))
    return codes, tuple(code_by_level)


def _encode_distinct(name: Hashable, inverse: Array, distinct: list[Cell]) -> Column:
    """Return the column `distinct[inverse]`, with its kind inferred from the Python objects in `distinct`."""
    if _are_normalized_texts(distinct):
        lookup, texts = _encode_texts(distinct, distinct)
        return Column(name, "nominal", translate_codes(inverse, lookup), texts)
    is_missing = [_is_missing(cell) for cell in distinct]
    levels = [_to_builtin(cell) for cell, is_skipped in zip(distinct, is_missing) if not is_skipped]
    codes = np.where(is_missing, 0, np.cumsum(np.logical_not(is_missing)))
    if dtype := _infer_numeric_dtype(levels, has_missing=any(is_missing)):
        try:
            values = np.array([0 if dtype == "i8" else None, *map(_to_naive_utc, levels)], dtype)
        except OverflowError:
            raise _create_unsupported_error(name, "Integers beyond ±1.8e308 are") from None
        return Column(name, "numeric", values[codes][inverse])
    return Column.from_codes(name, codes, levels).take(inverse)


def _infer_numeric_dtype(levels: list[Cell], has_missing: bool) -> str | None:
    """Return the dtype for `levels` if they are all numbers, all dates or all durations, or else None."""
    for classes, dtype in ((Real, Decimal), "f8"), (dt.date, "M8[us]"), (dt.timedelta, "m8[us]"):
        if levels and all(isinstance(level, classes) and not isinstance(level, bool) for level in levels):
            is_integer = not has_missing and all(isinstance(level, int) and abs(level) < 2**63 for level in levels)
            return "i8" if is_integer else dtype
    return None


def _to_builtin(cell: Cell) -> Cell:
    if isinstance(cell, UUID):
        return str(cell)
    return cell.item() if isinstance(cell, np.generic) else cell


def _to_naive_utc(cell: Cell) -> Cell:
    return cell.astimezone(dt.UTC).replace(tzinfo=None) if getattr(cell, "tzinfo", None) else cell


def _is_missing(cell: Cell) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def _encode_pandas(name: Hashable, series: NativeColumn) -> Column:
    """Encode a series, an index or a pandas array."""
    dtype = series.dtype
    if dtype.name == "category":
        categorical = _get_pandas_array(series)
        codes = categorical.codes.astype(np.int32) + 1
        return Column.from_codes(name, codes, categorical.categories.tolist(), categorical.ordered)
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "ordered"):
        return _encode_arrow(name, pa.array(series))
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return encode_column(name, series.to_numpy())
    if dtype.kind in "iuf":
        is_integer = dtype.kind != "f" and not series.isna().any()
        return encode_column(
            name, series.to_numpy(f"{dtype.kind}8") if is_integer else series.to_numpy("f8", na_value=np.nan)
        )
    if dtype.kind == "M" and getattr(dtype, "tz", None):
        return encode_column(name, series.to_numpy(f"M8[{dtype.unit}]"))
    return _factorize_pandas(name, series)


def _get_pandas_array(values: NativeColumn) -> NativeColumn:
    """Return the array inside a series or an index, or `values` if it is already a pandas array."""
    return values.array if hasattr(values, "array") else values


def _list_pandas_cells(values: NativeColumn) -> list[Cell]:
    """Return the cells of a series, an index or a pandas array. For Arrow storage, `tolist` is 10 times slower."""
    is_arrow = getattr(values.dtype, "storage", None) == "pyarrow"
    cells: list[Cell] = _get_pandas_array(values).__arrow_array__().to_pylist() if is_arrow else values.tolist()
    return cells


def _factorize_pandas(name: Hashable, series: NativeColumn) -> Column:
    """Encode a series of text, Python objects or any extension dtype that has no direct conversion."""
    dtype, array = series.dtype, _get_pandas_array(series)
    is_arrow = getattr(dtype, "storage", None) == "pyarrow"
    if is_arrow and len(array) <= _MAX_SHORT_PANDAS_ROWS and dtype.name in ("str", "string"):
        return _encode_objects(name, _list_pandas_cells(array))
    if is_arrow and len(array) >= _MIN_KERNEL_ROWS and (factorized := factorize_strings(pa.array(array))):
        return _encode_distinct(name, *factorized)
    try:
        inverse, distinct = array.factorize()
    except TypeError, NotImplementedError:
        if hasattr(dtype, "pyarrow_dtype"):
            return _encode_arrow(name, pa.array(series))
        raise _create_unsupported_error(name, "nested values") from None
    return _encode_distinct(name, inverse, [*distinct.tolist(), *([None] if inverse.min() < 0 else [])])


def _encode_arrow(name: Hashable, array: NativeColumn) -> Column:
    combined = array.combine_chunks() if hasattr(array, "chunks") else array
    if hasattr(array.type, "ordered"):
        codes = combined.indices.cast("int64").fill_null(-1).to_numpy() + 1
        return Column.from_codes(name, codes, combined.dictionary.to_pylist(), array.type.ordered)
    if array.type.num_fields:
        raise _create_unsupported_error(name, "nested values")
    if hasattr(array.type, "extension_name"):
        return _encode_objects(name, [cell if cell is None else str(cell) for cell in combined.to_pylist()])
    return _encode_polars(name, pl.Series(array))


def _encode_polars(name: Hashable, series: NativeColumn) -> Column:
    dtype = series.dtype
    if type(dtype) in (pl.Float64, pl.Int64):  # the common types come first, since each test takes a microsecond
        return Column(name, "numeric", series.to_numpy())
    if type(dtype) is pl.String:
        return _encode_polars_text(name, series)
    if dtype.is_nested():
        raise _create_unsupported_error(name, "nested values")
    if declared_levels := get_declared_levels(dtype):
        return replace(_encode_polars(name, series.cast(pl.String)), declared_levels=declared_levels)
    if dtype.base_type() is pl.Categorical:
        return _encode_polars_text(name, series)
    if dtype == pl.Enum:
        levels = dtype.categories
        return Column.from_codes(name, _to_one_based_codes(series.to_physical(), len(levels)), levels.to_list(), True)
    if str(dtype).endswith("Int128") or dtype in (pl.Binary, pl.Null):
        return _encode_objects(name, series.to_list())
    if dtype == pl.Boolean:
        return Column(name, "nominal", _to_one_based_codes(series.cast(pl.UInt8), 2), (False, True))
    return encode_column(name, series.cast(pl.Float64).to_numpy() if dtype.is_decimal() else series.to_numpy())


def _encode_polars_text(name: Hashable, series: NativeColumn) -> Column:
    if len(series) <= _MAX_SHORT_ROWS:
        return _encode_objects(name, series.to_list())
    # A sample usually contains every level, which saves a pass.
    for rows in series.gather_every(len(series) // 2000 + 1), series:
        levels = rows.unique().drop_nulls().cast(pl.String).sort()
        codes = series.cast(pl.Enum(levels), strict=False).to_physical()
        if codes.null_count() == series.null_count():
            break
    return Column.from_codes(name, _to_one_based_codes(codes, len(levels)), levels.to_list())


def _to_one_based_codes(codes: NativeColumn, level_count: int) -> Array:
    """Convert 0-based polars `codes` to 1-based NumPy codes, with 0 for null."""
    widened = codes if level_count < 255 else codes.cast(pl.UInt32)
    shifted: Array = (widened + 1).fill_null(0).to_numpy()
    return shifted


_ENCODERS: dict[str, Callable[[Hashable, NativeColumn], Column]] = {
    "pandas": _encode_pandas,
    "polars": _encode_polars,
    "pyarrow": _encode_arrow,
}
_CELL_LISTERS: dict[str, Callable[[NativeColumn], list[Cell]]] = {
    "pandas": _list_pandas_cells,
    "polars": methodcaller("to_list"),
    "pyarrow": methodcaller("to_pylist"),
}
