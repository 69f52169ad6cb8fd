"""The design matrix of a table: its numeric columns, then an indicator for each slot of each categorical column.

A column's slots are "missing", its levels in order, and "unseen". The indicators are stored as one code per column.
"""

from typing import NamedTuple

import numpy as np

from klados.data.columns import Columns
from klados.data.one_hot import expand_one_hot
from klados.data.table import Table
from klados.runtime.arrays import Array, as_contiguous
from klados.runtime.jobs import split_into_slices

MAX_LEVELS = 1_000  # of one column
_CHUNK_CELL_COUNT = 1 << 19
_MIN_CHUNK_ROWS = 64


class DesignBlock(NamedTuple):
    """A chunk of rows of the design matrix.

    Attributes:
        numbers: Indexed by row and numeric column, with NaN for a missing value.
        codes: Indexed by categorical column and row.
        offsets: The first slot of each categorical column, followed by the total slot count.
    """

    numbers: Array
    codes: Array
    offsets: Array

    @classmethod
    def from_columns(cls, columns: Columns, offsets: Array, rows: slice) -> DesignBlock:
        row_count = rows.stop - rows.start
        numbers, codes = np.empty((row_count, 0)), np.empty((0, row_count))
        if len(offsets) == 1:
            numbers = columns.take(rows).to_float64_matrix()
        else:
            codes = columns.select_categorical().to_code_matrix(rows).T
            if len(numeric := columns.select_numeric()):
                numbers = numeric.take(rows).to_float64_matrix()
        return cls(as_contiguous(numbers), as_contiguous(codes, np.uint16), offsets)

    def to_dense(self) -> Array:
        """Return the design matrix itself: the numbers, then a 0/1 column for each slot."""
        if not len(self.codes):
            return self.numbers
        slot_columns = np.arange(len(self.codes)).repeat(np.diff(self.offsets))
        slot_codes = (np.arange(self.offsets[-1]) - self.offsets[slot_columns]).astype(self.codes.dtype)
        return np.hstack([self.numbers, expand_one_hot(self.codes.T, slot_columns, slot_codes)])


def split_rows(table: Table) -> list[slice]:
    """Return the row slices that threads process."""
    return split_into_slices(table.rows.count, max(_CHUNK_CELL_COUNT // len(table.names), _MIN_CHUNK_ROWS))


def get_row_weights(table: Table) -> Array:
    """Return the weight of each row, which is 1 if the table has no weights."""
    return np.broadcast_to(1.0, table.rows.count) if table.weights is None else table.weights
