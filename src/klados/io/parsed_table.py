"""The result of every reader: a typed table, and the raw cells that it was parsed from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from klados.data.codebook import Codebook
lazy from klados.io.formats.labelled import LabelledFile
lazy from klados.io.formats.layers.layer import Layer
lazy from klados.io.formats.parquet import ParquetSource

type CellLoader = Callable[[], pl.DataFrame]
# A dataclass evaluates its annotations, which would resolve the lazy imports. An alias defers that.
type LayerLoader = Callable[[], Layer | None]
type OptionalParquetSource = ParquetSource | None
type OptionalLabelledFile = LabelledFile | None


@dataclass(frozen=True)
class RawTable:
    """All rows and columns of a file, for writing them back unchanged. The callables load them on demand.

    Attributes:
        header: The header rows.
        cells: Returns the cells: as text for a text file or a workbook, and otherwise in their declared types.
        is_text: Whether `cells` are text for which the file declares no types.
        is_data: A mask of the rows that are in the typed table, or None if all are. The others are blank or subtotals.
        sep: The separator, if the file has one.
        read_lines: Returns each row's text, or None unless each row is one line that needs no escaping.
        native_cells: Returns a workbook's cells, column by column, as Python numbers, dates and strings.
        parquet: The source Parquet file, whose types and metadata must be preserved.
        layer: Returns the table with its geometries, or None if it has none.
        labelled: The source SPSS or Stata file, whose codes and dictionary must be preserved.
    """

    header: Sequence[Sequence[str]]
    cells: CellLoader
    is_text: bool = False
    is_data: pl.Series | None = None
    sep: str = ","
    read_lines: Callable[[], pl.Series | None] = lambda: None
    native_cells: Callable[[], Sequence[Sequence[object]]] | None = None
    parquet: OptionalParquetSource = None
    layer: LayerLoader = lambda: None
    labelled: OptionalLabelledFile = None

    @property
    def is_csv(self) -> bool:
        """Whether the file was text, in which formulas may have been escaped."""
        return self.is_text and self.native_cells is None


@dataclass(frozen=True)
class ParsedTable:
    """A file as a reader parsed it.

    Attributes:
        table: The typed columns, including at least those that the options require.
        names: The names of all columns in the file.
        notes: Information for the user on how the file was read.
        warnings: Notes that the user should check, which `read` issues as `ReadWarning`.
    """

    table: pl.DataFrame
    names: Sequence[str]
    raw_table: RawTable
    codebook: Codebook = field(default_factory=Codebook)
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> ParsedTable:
        """Wrap an in-memory `frame`."""
        return cls(frame, frame.columns, RawTable([frame.columns], lambda: frame))


def build_frame(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([values.alias(name) for name, values in columns.items()])
