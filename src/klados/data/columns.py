"""The columns of a table, with the operations that apply to all of them.

`Columns` stores a `Column` for each. `Block` and `CodedBlock` store one 2-D array, and operate on it without splitting.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, cached_property
from typing import cast, overload

import numpy as np

from klados.data.adapters.cells import encode_column
from klados.data.column import Column, Kind
from klados.runtime.arrays import Array, take_rows
from klados.runtime.reductions import compute_max_magnitude, compute_value_range, map_row_chunks

type Levels = tuple[Hashable, ...]

_MAX_RANGE_LENGTH = 32
_FLOAT32_COPY_THRESHOLD = 1 << 19  # elements
_MAX_CHUNKED_WIDTH = 128
_WORD_SIZE = 8  # bytes


class Columns(Sequence[Column]):
    """Columns of equal length."""

    is_sparse = False

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self.names: Sequence[Hashable] = [column.name for column in columns]

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Column]:
        return iter(self._columns)

    @overload
    def __getitem__(self, index: int) -> Column: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Column]: ...
    def __getitem__(self, index: int | slice) -> Column | Sequence[Column]:
        return self._columns[index]

    @property
    def row_count(self) -> int:
        row_count: int = self.arrays[0].shape[0]
        return row_count

    @property
    def kinds(self) -> list[Kind]:
        return [column.kind for column in self]

    @property
    def levels(self) -> list[Levels | None]:
        """Each column's levels, or None if it is numeric."""
        return [column.levels for column in self]

    @property
    def dtypes(self) -> list[str | None]:
        """The dtype name of each numeric column, which distinguishes numbers, dates and durations, or else None."""
        return [_get_dtype_name(column.values.dtype) if column.levels is None else None for column in self]

    @property
    def has_missing(self) -> bool:
        return any(column.is_missing().any() for column in self)

    @property
    def arrays(self) -> list[Array]:
        """The underlying arrays."""
        return [column.values for column in self]

    def find_nonzero_rows(self) -> Array:
        """Return a mask of the rows that have a value other than 0."""
        return np.asarray(self.to_float_matrix().any(axis=1))

    def take(self, rows: Array | slice) -> Columns:
        return Columns([column.take(rows) for column in self])

    def copy(self) -> Columns:
        """Return numeric columns that share no memory with these."""
        return self.take(np.arange(self.row_count))

    def select_numeric(self) -> Columns:
        """Return only the numeric columns."""
        return Columns([column for column in self if column.levels is None])

    def select_categorical(self) -> Columns:
        """Return only the columns that have levels."""
        return Columns([column for column in self if column.levels is not None])

    def to_float64_matrix(self) -> Array:
        """Return a matrix of the floats from `Column.to_floats`."""
        floats = [column.to_floats() for column in self]
        matrix = np.empty((len(floats[0]) if floats else 0, len(floats)))

        def fill_chunk(rows: slice) -> None:
            matrix[rows] = np.array([values[rows] for values in floats]).T

        # Each column costs a call for each chunk, so the chunks of a wide table have more cells.
        map_row_chunks(fill_chunk, len(matrix), min(len(floats), _MAX_CHUNKED_WIDTH), cost=4)
        return matrix

    def to_float_matrix(self) -> Array:
        """Return the same as `to_float64_matrix`, except that a large float32 array is returned without a copy."""
        return self.to_float64_matrix()

    def is_complete_and_bounded(self, matrix: Array, limit: float) -> bool:
        """Return True if `matrix`, which was computed from these columns, has no NaN and no magnitude above `limit`."""
        return compute_max_magnitude(matrix) <= limit

    def to_code_matrix(self, rows: slice) -> Array:
        """Return the matrix of codes for `rows`. Every column must have levels."""
        return np.array([column.values[rows] for column in self]).T

    def to_boolean_matrix(self) -> Array | None:
        """Return a boolean matrix if the columns are one array of only 0 and 1, or else None."""
        return None

    def build_row_keys(self) -> list[Array]:
        """Return columns or matrices with one row for each row. Two rows are equal if they are equal in all."""
        return [column.values if column.levels is not None else column.to_floats() for column in self]

    def as_nominal(self, include_numeric: bool) -> Columns:
        """Convert the categorical columns to nominal, and the numeric ones too if `include_numeric`."""
        return Columns(
            [_to_nominal(column) if include_numeric or column.levels is not None else column for column in self]
        )

    def recode_as_block(self, levels: Sequence[Levels | None]) -> Columns | None:
        """Return the columns coded by a model's `levels`, or None if they must be recoded one at a time."""
        return None


class Block(Columns):
    """The columns of one array of numbers or booleans."""

    def __init__(self, names: Sequence[Hashable], values: Array) -> None:
        self.names, self.values = names, values
        self._is_boolean = values.dtype.kind == "b"
        self.shared_levels: Levels | None = (False, True) if self._is_boolean else None

    @cached_property
    def _columns(self) -> Sequence[Column]:  # type: ignore[override]
        return [encode_column(name, values) for name, values in zip(self.names, self.values.T)]

    @property
    def kinds(self) -> list[Kind]:
        return ["numeric" if self.shared_levels is None else "nominal"] * len(self.names)

    @property
    def levels(self) -> list[Levels | None]:
        return [self.shared_levels] * len(self.names)

    @property
    def dtypes(self) -> list[str | None]:
        return [_get_dtype_name(self.values.dtype) if self.shared_levels is None else None] * len(self.names)

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The result of `compute_value_range`. The checks for fill values, NaN and overflow share this one pass."""
        return compute_value_range(self.values)

    @property
    def has_missing(self) -> bool:
        return self.values.dtype.kind == "f" and math.isnan(self.value_range[0])

    def is_complete_and_bounded(self, matrix: Array, limit: float) -> bool:
        if matrix is not self.values:
            return super().is_complete_and_bounded(matrix, limit)
        low, high = self.value_range
        return -limit <= low and high <= limit

    @property
    def arrays(self) -> list[Array]:
        return [self.values]

    def take(self, rows: Array | slice) -> Columns:
        return Block(self.names, take_rows(self.values, rows))

    def copy(self) -> Columns:
        return Block(self.names, self.values.copy())

    def select_numeric(self) -> Columns:
        return self if self.shared_levels is None else Columns([])

    def select_categorical(self) -> Columns:
        return Columns([]) if self.shared_levels is None else self

    def to_float64_matrix(self) -> Array:
        if self._is_boolean:
            codes: Array = np.add(self.values, 1.0, order="C")
            return codes
        return np.ascontiguousarray(self.values, np.float64)

    def to_float_matrix(self) -> Array:
        return (
            self.values
            if self.values.dtype == np.float32 and self.values.size > _FLOAT32_COPY_THRESHOLD
            else self.to_float64_matrix()
        )

    def to_boolean_matrix(self) -> Array | None:
        is_binary = self._is_boolean or ((self.values == 0) | (self.values == 1)).all()
        return self.values.astype(bool, copy=False) if is_binary else None

    def build_row_keys(self) -> list[Array]:
        return [self.to_float_matrix()]

    def as_nominal(self, include_numeric: bool) -> Columns:
        if self._is_boolean:
            return CodedBlock(self.names, self.values.view(np.uint8), (False, True))
        if not include_numeric:
            return self
        value_range = _find_small_range(self.values)
        return (
            CodedBlock(self.names, self.values, tuple(value_range))
            if value_range
            else super().as_nominal(include_numeric)
        )

    def recode_as_block(self, levels: Sequence[Levels | None]) -> Columns | None:
        shared_levels = levels[0] if len(set(levels)) == 1 else ()
        if shared_levels is None:
            return None if self._is_boolean else self
        if self._is_boolean:
            return self.as_nominal(True) if shared_levels == (False, True) else None
        value_range = (
            _find_small_range(self.values)
            if shared_levels and all(type(level) is int for level in shared_levels)
            else None
        )
        level_range = _find_small_range(np.array(shared_levels)) if value_range else None
        is_compatible = (
            value_range
            and level_range
            and tuple(level_range) == shared_levels
            and level_range.start <= value_range.start
            and value_range.stop <= level_range.stop
        )
        return CodedBlock(self.names, self.values, shared_levels) if is_compatible else None


class CodedBlock(Block):
    """An array of small integers, whose columns all have the consecutive integers `shared_levels` as levels."""

    shared_levels: Levels

    def __init__(self, names: Sequence[Hashable], values: Array, shared_levels: Levels) -> None:
        super().__init__(names, values)
        self.shared_levels = shared_levels

    @cached_property
    def _columns(self) -> Sequence[Column]:  # type: ignore[override]
        return [
            Column(name, "nominal", codes, self.shared_levels)
            for name, codes in zip(self.names, self.to_code_matrix(slice(None)).T)
        ]

    def take(self, rows: Array | slice) -> Columns:
        return CodedBlock(self.names, take_rows(self.values, rows), self.shared_levels)

    def to_float64_matrix(self) -> Array:
        return np.ascontiguousarray(self.to_code_matrix(slice(None)), np.float64)

    def to_code_matrix(self, rows: slice) -> Array:
        return _shift_to_codes(self.values[rows], cast(int, self.shared_levels[0]))

    def build_row_keys(self) -> list[Array]:
        """Return each group of eight columns as one 64-bit word. The last word may overlap the previous one."""
        byte_matrix = np.ascontiguousarray(self.values.astype(np.uint8, copy=False))
        word_count = byte_matrix.shape[1] // _WORD_SIZE
        if not word_count:
            return [byte_matrix]
        return [
            byte_matrix[:, columns].view(np.uint64)
            for columns in (slice(word_count * _WORD_SIZE), slice(-_WORD_SIZE, None))
        ]

    def as_nominal(self, include_numeric: bool) -> Columns:
        return self


@cache  # NumPy formats the name in Python, which takes microseconds
def _get_dtype_name(dtype: np.dtype) -> str:
    return dtype.name


def _to_nominal(column: Column) -> Column:
    if column.levels is None and (value_range := _find_small_range(column.values)):
        return Column(column.name, "nominal", _shift_to_codes(column.values, value_range.start), tuple(value_range))
    return column.to_categorical().as_kind("nominal")


def _find_small_range(values: Array) -> range | None:
    """Return the range of `values` if they are integers in a short range, which can be the levels without a search."""
    if values.dtype.kind not in "iu":
        return None
    low, high = int(values.min()), int(values.max())
    return range(low, high + 1) if high - low < _MAX_RANGE_LENGTH else None


def _shift_to_codes(values: Array, min_level: int) -> Array:
    codes: Array = values.astype(np.uint8, copy=False) - np.uint8((min_level - 1) % 256)  # exact modulo 256
    return codes
