"""Read a few new rows directly into a model's numbers and codes.

Encoding a column and then recoding it takes several NumPy calls, which dominate the time of a short table. Here each
cell costs one lookup. A table with any cell that needs conversion or an error message is left to the encoders.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import chain, compress

import numpy as np

from klados.data.adapters.sources import Source
from klados.data.column import Column, Kind, get_code_dtype, is_normalized_level
from klados.data.columns import Block, Columns, Levels
from klados.runtime.arrays import Array

MAX_SHORT_ROW_COUNT = 32
_NUMBER_TYPES = frozenset({float, int, np.float64, np.int64, type(None)})


class ShortRowReader:
    """The lookup tables for columns of the fitted `kinds` and `levels`. No numeric column may hold dates."""

    def __init__(self, kinds: Sequence[Kind], levels: Sequence[Levels | None]) -> None:
        self.kinds, self.levels = kinds, levels
        self.is_numeric = [column_levels is None for column_levels in levels]
        self.is_categorical = [column_levels is not None for column_levels in levels]

    @cached_property
    def _code_lookups(self) -> list[dict[Hashable, int]]:
        return [
            {None: 0} | {level: code for code, level in enumerate(levels, 1) if is_normalized_level(level)}
            for levels in self.levels
            if levels is not None
        ]

    @cached_property
    def _code_dtype(self) -> np.dtype:
        return get_code_dtype(max(len(levels or ()) for levels in self.levels))

    def read_block(self, source: Source, indices: Sequence[int]) -> MixedBlock | None:
        """Return the columns at `indices`, or None unless they are short and hold only numbers, levels and None."""
        if source.row_count > MAX_SHORT_ROW_COUNT or (cells := source.list_cells(indices)) is None:
            return None
        numbers = list(chain.from_iterable(compress(cells, self.is_numeric)))
        if not _NUMBER_TYPES.issuperset(map(type, numbers)):
            return None
        categorical = zip(self._code_lookups, compress(cells, self.is_categorical))
        try:
            codes = [code_by_level[cell] for code_by_level, column in categorical for cell in column]
            values = np.array(numbers, float)
        except KeyError, TypeError, OverflowError:  # an unseen level, an unhashable cell, or an integer beyond float64
            return None
        names, shape = [source.names[index] for index in indices], (-1, source.row_count)
        number_block = Block(list(compress(names, self.is_numeric)), values.reshape(shape).T)
        code_matrix = np.array(codes, self._code_dtype).reshape(shape).T
        return MixedBlock(names, list(self.kinds), list(self.levels), number_block, code_matrix)


class MixedBlock(Columns):
    """A block of floats and a matrix of codes, whose columns interleave as `levels` says."""

    def __init__(
        self, names: Sequence[Hashable], kinds: list[Kind], levels: list[Levels | None], numbers: Block, codes: Array
    ) -> None:
        self.names, self._kinds, self._levels, self.numbers, self.codes = names, kinds, levels, numbers, codes

    @cached_property
    def _columns(self) -> Sequence[Column]:  # type: ignore[override]
        numbers, codes = iter(self.numbers.values.T), iter(self.codes.T)
        return [
            Column(name, kind, next(numbers if levels is None else codes), levels)
            for name, kind, levels in zip(self.names, self._kinds, self._levels)
        ]

    @property
    def kinds(self) -> list[Kind]:
        return self._kinds

    @property
    def levels(self) -> list[Levels | None]:
        return self._levels

    @property
    def dtypes(self) -> list[str | None]:
        return ["float64" if levels is None else None for levels in self._levels]

    @property
    def has_missing(self) -> bool:
        return int(np.count_nonzero(self.codes)) < self.codes.size or (
            len(self.numbers) > 0 and self.numbers.has_missing
        )

    @property
    def row_count(self) -> int:
        return len(self.codes)

    def select_numeric(self) -> Columns:
        return self.numbers

    def select_categorical(self) -> Columns:
        mask = [levels is not None for levels in self._levels]
        names, kinds = list(compress(self.names, mask)), list(compress(self._kinds, mask))
        no_numbers = Block([], self.numbers.values[:, :0])
        return MixedBlock(names, kinds, list(compress(self._levels, mask)), no_numbers, self.codes)

    def to_float64_matrix(self) -> Array:
        is_numeric = np.array([levels is None for levels in self._levels])
        matrix = np.empty((self.row_count, len(self)))
        matrix[:, is_numeric] = self.numbers.values
        matrix[:, ~is_numeric] = np.where(self.codes == 0, np.nan, self.codes)
        return matrix

    def to_code_matrix(self, rows: slice) -> Array:
        return self.codes[rows]

    def recode_as_block(self, levels: Sequence[Levels | None]) -> Columns | None:
        return self if self._levels == list(levels) else None
