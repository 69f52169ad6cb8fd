"""`Dissimilarity`: the dissimilarities between every pair of rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
lazy import pandas as pd

from klados.core.result import Result
from klados.core.summary import Summary, SummaryTable, format_value
from klados.data.adapters.sources import Data
from klados.data.rows import Frame, RowIndex, make_names_unique
from klados.distance.fitted_metric import Metric
from klados.distance.kernels import condensed as layout
from klados.distance.precomputed import condense_matrix, parse_square_matrix, validate_condensed
from klados.distance.spaces.base import MatrixSpace
from klados.errors import InputError, format_count
from klados.runtime.arrays import Array
from klados.runtime.resources import check_memory
lazy from klados.io.contents import File
lazy from klados.io.matrices import read_matrix
lazy from klados.io.options import ReadOptions

_PREVIEW_ROW_COUNT = 6


@dataclass(frozen=True, eq=False, repr=False)
class Dissimilarity(Result):
    """The dissimilarities between every pair of rows.

    Attributes:
        condensed: The pairs (0, 1), (0, 2), ..., (1, 2), ..., in SciPy's order.
        weights: The row weights that the metric was fitted with. `agglomerate` uses them by default.
    """

    condensed: Array
    rows: RowIndex
    weights: Array | None = None
    fitted_metric: Metric | None = None
    points: Array | None = None

    @classmethod
    def from_condensed(cls, vector: Data, names: Sequence[Hashable] | None = None) -> Dissimilarity:
        """Wrap precomputed dissimilarities from a vector in SciPy's order.

        Args:
            vector: The pairs (0, 1), (0, 2), ..., (1, 2), ... A float32 or float64 array is not copied.
            names: A name for each row.

        Returns:
            The dissimilarities, which `agglomerate` accepts instead of a table.

        Examples:
            >>> kl.Dissimilarity.from_condensed([2, 7, 5], ["a", "b", "c"]).names
            ['a', 'b', 'c']
        """
        values = validate_condensed(vector)
        return cls(values, RowIndex(layout.compute_row_count(len(values))).with_names(names))

    @classmethod
    def from_square(cls, matrix: Data, names: Sequence[Hashable] | None = None) -> Dissimilarity:
        """Wrap precomputed dissimilarities from a square matrix.

        Args:
            matrix: A symmetric array, or a frame labelled by its index, its first column or its header.
            names: A name for each row.

        Returns:
            The dissimilarities, which `agglomerate` accepts instead of a table.

        Examples:
            >>> kl.Dissimilarity.from_square([[0, 2, 7], [2, 0, 5], [7, 5, 0]]).condensed
            array([2., 7., 5.])
        """
        square, rows = parse_square_matrix(matrix)
        rows = rows.with_names(names)
        return cls(condense_matrix(square, rows), rows)

    @classmethod
    def read(
        cls,
        source: File,
        *,
        sep: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        header: bool | None = None,
        skip: int | None = None,
        footer: int | None = None,
        sheet: str | int | None = None,
    ) -> Dissimilarity:
        """Read a file that holds a square matrix, either triangle of one, or a matrix in PHYLIP's format.

        A triangle may lack its diagonal, and its other half may be blank or 0. The options are those of `klados.read`.

        Args:
            source: The file.
            sep: The field separator.
            decimal: The decimal mark.
            encoding: The text encoding.
            header: Whether the first row holds names.
            skip: The number of lines to skip at the top.
            footer: The number of lines to skip at the bottom.
            sheet: A workbook's sheet, by name or number.

        Returns:
            The dissimilarities, which `agglomerate` accepts instead of a table.

        Examples:
            >>> from pathlib import Path
            >>> _ = Path("distances.csv").write_text(",a,b,c\\na,0,2,7\\nb,2,0,5\\nc,7,5,0\\n")
            >>> kl.Dissimilarity.read("distances.csv").condensed
            array([2., 7., 5.])
        """
        options = ReadOptions(sep, decimal, encoding, header, skip=skip, footer=footer, sheet=sheet)
        return cls.from_square(*read_matrix(source, options))

    def __len__(self) -> int:
        return self.rows.count

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.condensed, dtype, copy=copy)

    @property
    def names(self) -> list[Hashable] | None:
        """The row names, or None if the rows are unnamed."""
        return self.rows.list_names()

    def between(self, rows: Array, others: Array) -> Array:
        """Return the dissimilarity from each of `rows` to each of `others`.

        Args:
            rows: Row indices.
            others: Row indices.

        Returns:
            A matrix with a row for each of `rows`, and a column for each of `others`.
        """
        lower, higher = np.minimum.outer(rows, others), np.maximum.outer(rows, others)
        if not len(self.condensed):
            return np.zeros(lower.shape)
        pair_indices = layout.compute_origins(len(self))[lower] + higher
        return np.where(lower < higher, self.condensed[pair_indices], 0.0).astype(float)

    @property
    def metric(self) -> str | None:
        """The metric's name, or None for precomputed dissimilarities."""
        return None if self.fitted_metric is None else self.fitted_metric.name

    def build_space(self) -> MatrixSpace:
        indices = np.arange(len(self))
        return MatrixSpace(indices, indices, self.rows.format_row, self.condensed)

    def square(self) -> Array:
        """Return the full symmetric matrix, as a new array.

        Returns:
            An n × n array with a zero diagonal.

        Examples:
            >>> kl.dissimilarity([0, 2]).square().tolist()
            [[0.0, 2.0], [2.0, 0.0]]
        """
        row_count = len(self)
        check_memory(
            self.condensed.itemsize * row_count**2, f"A square matrix of {row_count:,} rows", "Use `condensed`."
        )
        return self.build_space().compute_all_pairs(self.build_space(), self.condensed.dtype)

    def to_frame(self) -> Frame:
        """Return the square matrix as a table, labelled by a pandas index or else by a first column `name`."""
        names, square = self.rows.get_names_or_indices(np.arange(len(self))), self.square()
        if self.rows.library == "pandas":
            return pd.DataFrame(square, names, names)
        return self.rows.build_frame(dict(zip(make_names_unique(["name", *names]), [names, *square])))

    def measure(self, new: Data) -> Array:
        """Return the dissimilarity from each new row to each fitted row, using the fitted scaling.

        Args:
            new: A table with the fitted columns.

        Returns:
            A matrix with a row for each new row, and a column for each fitted one.

        Examples:
            >>> kl.dissimilarity([[0], [2], [7]]).measure([[3]])
            array([[3., 1., 4.]])
        """
        if self.fitted_metric is None or self.points is None:
            raise InputError(
                "measure() needs a metric, but these dissimilarities are precomputed. Build them from a table."
            )
        queries = self.fitted_metric.encode_space(new)
        check_memory(8 * len(queries) * len(self), "The distances to the new rows", "Give fewer rows at a time.")
        return self.fitted_metric.wrap_points(self.points, self.rows).compute_all_pairs(queries)

    def summary(self) -> Summary:
        notes = [] if self.fitted_metric is None else self.fitted_metric.format_notes()
        if len(self.condensed):
            low, mean, high = (format_value(float(reduce(self.condensed))) for reduce in (np.min, np.mean, np.max))
            notes.append(f"Least {low}, mean {mean}, greatest {high}")
        preview = self.build_space().take(slice(_PREVIEW_ROW_COUNT))
        names = make_names_unique(["", *self.rows.get_names_or_indices(preview.points)])
        columns = dict(zip(names, [names[1:], *preview.compute_block(preview, slice(0, _PREVIEW_ROW_COUNT))]))
        caption = f"The first {_PREVIEW_ROW_COUNT} rows" if len(self) > _PREVIEW_ROW_COUNT else ""
        return Summary(
            f"Dissimilarities between {format_count(len(self), 'row')}", notes, [SummaryTable(caption, columns)]
        )
