"""`Tokens`: the distinct cells of a column, as indices into a vocabulary that several columns share.

A polars call has a fixed cost of thousands of cells, and typing a column takes dozens of calls. So each elementwise
function runs once on the whole vocabulary, and a column only reduces its part of the result, with NumPy.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from klados.io.frames import gather_values
from klados.runtime.arrays import Array

type Elementwise[*Arguments] = Callable[[pl.Series, *Arguments], pl.Series]

_LEADING_CELL_COUNT = 200
_MAX_COUNTED_VALUES = 7
_MIN_LONG_COLUMN_LENGTH = 1000


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The distinct cells of some columns, or an elementwise function of them. `derived` caches those functions."""

    values: pl.Series
    derived: dict[Hashable, Vocabulary] = field(default_factory=dict)

    @cached_property
    def array(self) -> Array:
        return self.values.to_numpy()

    @cached_property
    def is_valid(self) -> Array:
        return self.values.is_not_null().to_numpy()


@dataclass(slots=True)
class Tokens:
    """The entries of `vocabulary` at `indices`."""

    vocabulary: Vocabulary
    indices: Array

    @classmethod
    def from_series(cls, values: pl.Series) -> Tokens:
        return cls(Vocabulary(values), np.arange(len(values)))

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_series().to_list())

    def transform[*Arguments](self, function: Elementwise[*Arguments], *arguments: *Arguments) -> Tokens:
        """Return the tokens under an elementwise `function`, whose result is cached by its identity and `arguments`."""
        vocabulary, key = self.vocabulary, cast(Hashable, (function, arguments))
        if key not in vocabulary.derived:
            vocabulary.derived[key] = Vocabulary(function(vocabulary.values, *arguments))
        return Tokens(vocabulary.derived[key], self.indices)

    def evaluate[*Arguments](self, function: Elementwise[*Arguments], *arguments: *Arguments) -> Array:
        """Return the result of `transform` as an array."""
        return self.transform(function, *arguments).to_numpy()

    def match(self, pattern: str) -> Array:
        """Return a mask of the tokens that contain `pattern`. It is false for a null."""
        return self.evaluate(_match_pattern, pattern)

    def cast(self, dtype: type[pl.DataType] | pl.DataType) -> Tokens:
        """Return the tokens as `dtype`, with null for those that it cannot hold."""
        return self.transform(_cast_values, dtype)

    def filter(self, mask: Array) -> Tokens:
        return Tokens(self.vocabulary, self.indices[mask])

    def head(self, count: int) -> Tokens:
        """Return the first tokens. Those of a long column get their own vocabulary, which is cheaper to transform."""
        head = Tokens(self.vocabulary, self.indices[:count])
        return head if len(self) < _MIN_LONG_COLUMN_LENGTH else Tokens.from_series(head.to_series())

    def is_not_null(self) -> Array:
        return self.vocabulary.is_valid[self.indices]

    def drop_nulls(self) -> Tokens:
        return self.filter(self.is_not_null())

    def count(self) -> int:
        """Return the number of tokens that are not null."""
        return int(np.count_nonzero(self.is_not_null()))

    def to_numpy(self) -> Array:
        return self.vocabulary.array[self.indices]

    def to_series(self) -> pl.Series:
        return gather_values(self.vocabulary.values, self.indices)


def extract_group(texts: pl.Series, pattern: str, group_index: int) -> pl.Series:
    return texts.str.extract(pattern, group_index)


def create_nulls(values: pl.Series, dtype: type[pl.DataType] | pl.DataType) -> pl.Series:
    return pl.Series(dtype=dtype).clear(len(values))


def _match_pattern(texts: pl.Series, pattern: str) -> pl.Series:
    return texts.str.contains(pattern).fill_null(False)


def _cast_values(values: pl.Series, dtype: type[pl.DataType] | pl.DataType) -> pl.Series:
    return values.cast(dtype, strict=False)


class ColumnBatch:
    """Text columns of equal length, concatenated to `cells`, with one `vocabulary`."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        self.columns, self.cells = columns, pl.concat(columns, rechunk=len(columns) > 1)
        self.vocabulary = Vocabulary(_find_distinct_cells(self.cells))

    @cached_property
    def _cell_indices(self) -> pl.Series:
        distinct = self.vocabulary.values
        indices = pl.Series(np.arange(len(distinct), dtype=np.uint32))
        return self.cells.replace_strict(distinct, indices, default=None, return_dtype=pl.UInt32)

    def get_cell_indices(self, column_index: int) -> pl.Series:
        """Return the index in `vocabulary` of each cell of a column."""
        height = len(self.columns[0])
        return self._cell_indices.slice(column_index * height, height)


class DictionaryColumn(NamedTuple):
    """A column of a batch, which converts between its cells and its distinct tokens."""

    batch: ColumnBatch
    column_index: int

    @property
    def cells(self) -> pl.Series:
        return self.batch.columns[self.column_index]

    def find_tokens(self, row_mask: pl.Series | None = None) -> Tokens:
        """Return the distinct cells, apart from null, of all rows or of those in `row_mask`."""
        vocabulary = self.batch.vocabulary
        if row_mask is None and len(self.batch.columns) == 1:
            return Tokens(vocabulary, np.arange(len(vocabulary.values)))
        cell_indices = self.batch.get_cell_indices(self.column_index)
        indices = dict.fromkeys((cell_indices if row_mask is None else cell_indices.filter(row_mask)).to_list())
        indices.pop(None, None)
        return Tokens(vocabulary, np.fromiter(indices, np.intp))

    def expand_tokens(self, tokens: Tokens) -> pl.Series:
        """Return a value for each cell, from `tokens` that are a transform of those of `find_tokens`."""
        values = tokens.vocabulary.values
        if len(self.batch.columns) == 1 and values.equals(self.batch.vocabulary.values, check_dtypes=True):
            return self.cells
        return values[self.batch.get_cell_indices(self.column_index)].alias(self.cells.name)


def _find_distinct_cells(cells: pl.Series) -> pl.Series:
    """If the first rows hold only a few values, counting those is faster than hashing every cell."""
    leading_cells = [cell for cell in dict.fromkeys(cells.head(_LEADING_CELL_COUNT).to_list()) if cell is not None]
    if len(cells) <= _LEADING_CELL_COUNT or (
        len(leading_cells) <= _MAX_COUNTED_VALUES
        and sum((cells == cell).sum() for cell in leading_cells) == cells.count()
    ):
        return pl.Series(cells.name, leading_cells, pl.String)
    return cells.unique().drop_nulls()
