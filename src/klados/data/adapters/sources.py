"""A uniform view of arrays, lists, mappings and pandas, polars and Arrow frames as named columns."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from klados.data.adapters.cells import Cell, NativeColumn, as_array, encode_column, get_library, list_cells
from klados.data.codebook import EMPTY_CODEBOOK, Codebook, get_codebook
from klados.data.column import Column
from klados.data.columns import Block
from klados.data.rows import PandasIndex
from klados.data.spatial.geometry import find_geometry_columns
from klados.errors import InputError, create_unknown_name_error
from klados.runtime.arrays import Array, as_readonly

type Data = Any  # a user's table: an array, nested lists, a mapping of columns, or a frame of any library

_BLOCK_DTYPE_KINDS = "biuf"
_POLARS_BLOCK_DTYPES = re.compile(r"(U?Int|Float)(8|16|32|64)|Boolean")
# Up to this length, copying a frame into one array costs less than the overhead of encoding each column.
_MAX_BLOCK_COPY_ROWS = 20_000
HEAD_ROWS = 10_000


@dataclass
class Source:
    """A user's table, whose columns are encoded on first access and then cached.

    Attributes:
        get_native_column: Returns the column at an index, in its native library.
        has_column_names: False for a bare array, whose columns are identified by index.
        index: The pandas index, if there is one.
        extract_block: Returns the columns at some indices as one numeric array, or None if that is not possible.
        total_row_count: The row count of the full table. It exceeds `row_count` if this is a digest of a larger one.
        geometry_names: The names of the geometry columns, which are not among `names`.
        masked_codes: By column, the codes that encoding replaces with missing values.
    """

    names: Sequence[Hashable]
    row_count: int
    get_native_column: Callable[[int], NativeColumn]
    has_column_names: bool = True
    library: str = "polars"
    index: PandasIndex = None
    extract_block: Callable[[Sequence[int]], Array | None] = lambda _: None
    codebook: Codebook = EMPTY_CODEBOOK
    total_row_count: int = 0
    geometry_names: Sequence[Hashable] = ()
    masked_codes: Mapping[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.total_row_count = self.total_row_count or self.row_count
        self._columns: dict[int, Column] = {}
        self._heads: dict[int, Column] = {}
        self._last_block: tuple[Sequence[int], Block | None] = (), None

    @cached_property
    def index_by_name(self) -> dict[Hashable, int]:
        return {name: index for index, name in enumerate(self.names)}

    def find_column_index(self, name: object) -> int:
        """Return the index of the column `name`, which may also be an index."""
        if (type(name) is str or isinstance(name, Hashable)) and name in self.index_by_name:
            return self.index_by_name[name]
        if isinstance(name, int | np.integer) and 0 <= name < len(self.names):
            return int(name)
        raise create_unknown_name_error("column", name, self.names)

    def mask_missing_codes(self, codes: Mapping[Hashable, tuple[Hashable, ...]] | None) -> Source:
        """Return the source as if it had been read with the missing `codes` of each column."""
        declared_codes, ambiguities = self.codebook.missing_codes, self.codebook.ambiguities
        new_codes = {name: values for name, values in (codes or {}).items() if values != declared_codes.get(name)}
        if not new_codes:
            return self
        codebook = replace(
            self.codebook,
            missing_codes={**declared_codes, **new_codes},
            ambiguities={name: reason for name, reason in ambiguities.items() if name not in new_codes},
        )
        return replace(self, extract_block=lambda _: None, codebook=codebook, masked_codes=new_codes)

    def _encode_column(self, index: int, values: NativeColumn) -> Column:
        column = encode_column(self.names[index], values)
        return column.mask_missing_codes(codes) if (codes := self.masked_codes.get(column.name)) else column

    def get_column(self, index: int) -> Column:
        if index not in self._columns:
            self._columns[index] = self._encode_column(index, self.get_native_column(index))
        return self._columns[index]

    def get_column_head(self, index: int) -> Column:
        """Return the first `HEAD_ROWS` rows of a column. Encoding a long column of unique text costs much more."""
        if self.row_count <= HEAD_ROWS:
            return self.get_column(index)
        if index not in self._heads:
            values = self.get_native_column(index)
            indexer = values.iloc if hasattr(values, "iloc") else values
            self._heads[index] = self._encode_column(index, indexer[:HEAD_ROWS])
        return self._heads[index]

    def copy_values(self, index: int) -> Array:
        """Return a copy of the decoded values of a column."""
        values = self.get_native_column(index)
        if get_library(values) == "polars" and str(values.dtype) == "String":
            cells: Array = values.to_numpy()
            return cells
        return self.get_column(index).decode_values().copy()

    def get_block(self, indices: Sequence[int]) -> Block | None:
        """Return the columns at `indices`, if `extract_block` makes them one array. The last result is cached."""
        if indices != self._last_block[0]:
            values = self.extract_block(indices)
            names = self.names if isinstance(indices, range) else [self.names[index] for index in indices]
            self._last_block = indices, None if values is None else Block(names, values)
        return self._last_block[1]

    def list_cells(self, indices: Sequence[int]) -> list[list[Cell]] | None:
        """Return the cells of each column at `indices`, or None if they must be encoded to be read."""
        columns = [cells for index in indices if (cells := list_cells(self.get_native_column(index))) is not None]
        return None if self.masked_codes or len(columns) < len(indices) else columns

    def is_unsupported(self, index: int) -> bool:
        """Return True if a column holds values that cannot be clustered, such as lists."""
        try:
            self.get_column_head(index)
        except InputError:
            return True
        return False


def is_frame(data: object) -> bool:
    """Return True for a frame, a series, a mapping of columns or a list of records, and False for a bare array."""
    return type(data) is not np.ndarray and (_is_mapping(data) or is_record_list(data) or get_library(data) in _OPENERS)


def is_record_list(data: object) -> bool:
    """Return True for a list of rows that map column names to values."""
    return isinstance(data, list | tuple) and len(data) > 0 and _is_mapping(data[0])


def transpose_records(records: Sequence[object]) -> dict[Hashable, list[object]]:
    """Return the columns of a list of records. A key that a record lacks is a missing value."""
    rows = [record for record in records if isinstance(record, Mapping)]
    if len(rows) < len(records):
        row = next(index for index, record in enumerate(records) if not isinstance(record, Mapping))
        raise InputError(f"Row {row} is not a mapping, as row 0 is. Give every row as a mapping from names to values.")
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))}


def wrap_single_row(data: Data, column_names: Sequence[Hashable]) -> Data:
    """Return a pandas series that is one row of `column_names` as a list of one record, and other data unchanged."""
    if get_library(data) != "pandas" or data.ndim != 1 or not hasattr(data, "index"):
        return data
    if len(column_names) == 1:  # the series may be that column, whose index could hold an integer name by chance
        is_row = isinstance(name := column_names[0], str) and name != data.name and name in data.index
    elif isinstance(column_names, range):  # the columns of a bare array
        is_row = len(data) == len(column_names)
    else:
        is_row = any(name in data.index for name in column_names)
    return [data.to_dict()] if is_row else data


def _is_mapping(data: object) -> bool:
    return isinstance(data, Mapping) and not hasattr(data, "toarray")  # one kind of sparse matrix is a dict


def open_source(data: Data) -> Source:
    if isinstance(data, Source):
        return data
    data = transpose_records(data) if is_record_list(data) else data
    opener: Callable[[Data], Source] = _open_mapping if _is_mapping(data) else _open_array
    opener = _OPENERS.get(get_library(data), opener)
    source = opener(data)
    if source.has_column_names and len(set(source.names)) < len(source.names):
        name = Counter(source.names).most_common(1)[0][0]
        raise InputError(f"Several columns are named {name!r}. Rename them.")
    if not source.row_count or not len(source.names):
        raise InputError(f"The table has no {'columns' if source.row_count else 'rows'}. Give it at least one.")
    return source


def _open_pandas(data: Data) -> Source:
    if data.ndim == 1:
        series = data if hasattr(data, "index") else sys.modules["pandas"].Series(data)
        return Source(
            [0 if series.name is None else series.name], len(series), lambda _: series, True, "pandas", series.index
        )
    if shapes := find_geometry_columns(data):
        data = data.drop(columns=shapes)

    def extract_block(indices: Sequence[int]) -> Array | None:
        if not indices or len(data) > _MAX_BLOCK_COPY_ROWS:
            return None
        dtype = _get_pandas_column(data, indices[0]).dtype
        is_numeric = isinstance(dtype, np.dtype) and dtype.kind in _BLOCK_DTYPE_KINDS
        if not is_numeric or _get_pandas_column(data, indices[-1]).dtype != dtype:  # avoids the slower `dtypes`
            return None
        if len(set(data.dtypes.to_numpy()[indices])) > 1:
            return None
        array: Array = (data if isinstance(indices, range) else data.iloc[:, indices]).to_numpy()
        return array

    names = list_cells(data.columns)
    return Source(
        data.columns.tolist() if names is None or None in names else names,  # Arrow lists the name NaN as None
        len(data),
        partial(_get_pandas_column, data),
        True,
        "pandas",
        data.index,
        extract_block,
        geometry_names=shapes,
    )


def _get_pandas_column(frame: Data, index: int) -> NativeColumn:
    """Return the NumPy or pandas array of a column. Building a series, the public way, takes 50 times as long."""
    if not hasattr(frame, "_get_column_array"):
        return frame.iloc[:, index]
    array = frame._get_column_array(index)
    if not isinstance(array, np.ndarray):
        return array
    return sys.modules["pandas"].arrays.NumpyExtensionArray(array) if array.dtype == object else as_readonly(array)


def _open_polars(data: Data) -> Source:
    cls = type(data)  # a frame's `__getattr__` is slow
    frame = data.to_frame() if hasattr(cls, "to_frame") else data.collect() if hasattr(cls, "collect") else data
    if shapes := find_geometry_columns(frame):
        frame = frame.drop(shapes)
    series = frame.get_columns()

    def extract_block(indices: Sequence[int]) -> Array | None:
        if not indices or frame.height > _MAX_BLOCK_COPY_ROWS:
            return None
        columns = [series[index] for index in indices]
        dtype = columns[0].dtype
        if not _POLARS_BLOCK_DTYPES.fullmatch(str(dtype)) or any(column.dtype != dtype for column in reversed(columns)):
            return None
        if any(column.has_nulls() for column in columns):
            return None
        return np.array([column.to_numpy() for column in columns]).T

    return Source(
        frame.columns,
        frame.height,
        series.__getitem__,
        extract_block=extract_block,
        codebook=get_codebook(data),
        geometry_names=shapes,
    )


def _open_arrow(data: Data) -> Source:
    if not hasattr(data, "column_names"):
        return Source([0], len(data), lambda _: data, False, "pyarrow")
    return Source(data.column_names, data.num_rows, data.column, True, "pyarrow")


def _open_dask(data: Data) -> Source:
    raise InputError("This function needs its table in memory. Call .compute() on it first.")


def _open_mapping(data: Mapping[Hashable, NativeColumn]) -> Source:
    if any(isinstance(cell, str) or not hasattr(cell, "__len__") for cell in data.values()):  # one row, as a record
        data = {
            name: [cell] if isinstance(cell, str | int | float) or not np.ndim(cell) else cell
            for name, cell in data.items()
        }
    columns = list(data.values())
    for name, column in data.items():
        if len(column) != len(columns[0]):
            raise InputError(f"Column {name!r} has {len(column)} rows, not {len(columns[0])}. Make them equal.")
    return Source(list(data), len(columns[0]) if columns else 0, columns.__getitem__)


def _open_array(data: Data) -> Source:
    array = as_array(data)
    if array.dtype.names:
        return _open_mapping({name: array[name] for name in array.dtype.names})
    if array.ndim not in (1, 2):
        raise InputError(f"Expected rows and columns, not {array.ndim} dimensions. Reshape the data to two.")
    if array.dtype == object and array.ndim == 1 and len(array) and isinstance(array[0], list | tuple):
        row = next(index for index, cells in enumerate(array) if np.shape(cells) != np.shape(array[0]))
        raise InputError(f"Row {row} does not have {len(array[0])} values as row 0 does. Use None for missing values.")
    matrix = array[:, None] if array.ndim == 1 else array

    def extract_block(indices: Sequence[int]) -> Array | None:
        return (
            None
            if matrix.dtype.kind not in _BLOCK_DTYPE_KINDS
            else matrix
            if isinstance(indices, range)
            else matrix[:, indices]
        )

    return Source(
        range(matrix.shape[1]),
        len(matrix),
        lambda index: matrix[:, index],
        has_column_names=False,
        extract_block=extract_block,
    )


_OPENERS: dict[str, Callable[[Data], Source]] = {
    "pandas": _open_pandas,
    "polars": _open_polars,
    "pyarrow": _open_arrow,
    "dask": _open_dask,
}
