"""Write a table with added columns. Every row and cell of the input is preserved."""

import gzip
import io
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Literal, cast

import polars as pl
lazy import pyarrow.parquet as pq

from klados.data.rows import make_names_unique
from klados.errors import InputError, format_list
from klados.io.formats.workbooks.cells import UncomputedFormula
from klados.io.frames import map_text_cells
from klados.io.parsed_table import ParsedTable
from klados.io.sidecars import DRIVERS
from klados.io.text import formula_escaping
from klados.io.writing import lossless_cast
from klados.runtime.arrays import Array
from klados.runtime.files import FileTransaction
from klados.runtime.jobs import Job
lazy from klados.io.formats.labelled import Program
lazy from klados.io.formats.layers.geoparquet import convert_to_geoparquet
lazy from klados.io.formats.layers.layer import Layer
lazy from klados.io.formats.pandas_metadata import materialize_range_index
lazy from klados.io.writing.labelled import LabelledOutput
lazy from klados.io.writing.layers import write_layer
lazy from klados.io.writing.variables import Variable, build_cluster_variable, build_variable, copy_variable
lazy from klados.io.writing.xlsx import create_formula_error, write_workbook

PROGRAMS: dict[str, Program] = {".sav": "SPSS", ".dta": "Stata"}
SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet", *PROGRAMS, *DRIVERS)


def get_output_suffix(path: Path) -> str:
    """Return the suffix in `SUFFIXES` that determines the format of `path`."""
    if str(path) == "-":
        return ".csv"
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"Klados writes no table format {path.suffix!r}. Choose from: {format_list(SUFFIXES, 20)}.")


@dataclass(frozen=True)
class OutputTable:
    """A table to write.

    Attributes:
        added_columns: Columns to append, with a value for each row of `parsed_table.table`.
        used_columns: The columns that were parsed for the clustering, and so may be written as parsed values.
        row_order: The indices of the table's rows in output order. By default, the input order.
        clusters: For each added column of labels, its clusters in order, which SPSS and Stata get as value labels.
    """

    parsed_table: ParsedTable
    added_columns: Mapping[str, Array] = field(default_factory=dict)
    used_columns: Collection[object] = ()
    row_order: pl.Series | None = None
    clusters: Mapping[str, Sequence[object]] = field(default_factory=dict)

    @cached_property
    def _parsed_names(self) -> set[object]:
        return set(self.used_columns).intersection(self.parsed_table.table.columns)

    def validate_format(self, suffix: str) -> list[str]:
        """Raise InputError if the format `suffix` cannot hold a cell, and return notes on lost metadata."""
        load_native_cells = self.parsed_table.raw_table.native_cells
        for cells in () if suffix == ".xlsx" or load_native_cells is None else load_native_cells():
            if formula := next((cell for cell in cells if isinstance(cell, UncomputedFormula)), None):
                raise create_formula_error(formula)
        return self._build_labelled_output(PROGRAMS[suffix]).validate() if suffix in PROGRAMS else []

    def write_to_stdout(self) -> None:
        """Write CSV to standard output."""
        separator = self.parsed_table.raw_table.sep
        self._write_text(separator if separator in (";", "\t") else ",", sys.stdout.buffer)

    def stage_file(self, target: Path, transaction: FileTransaction) -> None:
        """Stage the file `target`, in the format that its suffix names."""
        suffix = get_output_suffix(target)
        self.validate_format(suffix)
        with transaction.stage(target) as path:
            if suffix in DRIVERS:
                if (layer := self._build_layer()) is None:
                    raise InputError(f"The input has no shapes to write to a {suffix} file. Choose .csv or .parquet.")
                write_layer(layer, target.expanduser(), path, transaction)
            elif suffix in PROGRAMS:
                self._build_labelled_output(PROGRAMS[suffix]).write(path, self._compute_row_order())
            elif suffix == ".parquet":
                self._write_parquet(path)
            elif suffix == ".xlsx":
                write_workbook(path, self._build_header(), self._build_workbook_columns())
            else:
                separator = (
                    "\t"
                    if suffix.startswith((".tsv", ".txt"))
                    else ";"
                    if self.parsed_table.raw_table.sep == ";"
                    else ","
                )
                with gzip.open(path, "wb", 3) if suffix.endswith(".gz") else path.open("wb") as file:
                    self._write_text(separator, file)

    def _build_labelled_output(self, program: Program) -> LabelledOutput:
        added_variables = [
            build_cluster_variable(column, self.clusters[name], program)
            if name in self.clusters
            else build_variable(column, name[:1].upper() + name[1:].replace("_", " "), program)
            for name, column in zip(self.added_columns, self._build_added_columns())
        ]
        variables = [*self._build_input_variables(program), *added_variables]
        return LabelledOutput(program, variables, self.parsed_table.raw_table.labelled)

    def _build_input_variables(self, program: Program) -> list[Variable]:
        parsed_table, codebook = self.parsed_table, self.parsed_table.codebook
        if (file := parsed_table.raw_table.labelled) is not None:
            return [copy_variable(file, name, program) for name in parsed_table.names]
        # Unused columns are typed too, since these programs cannot compute with text.
        typed = replace(self, used_columns=set(parsed_table.table.columns).difference(codebook.ambiguities))
        return [
            build_variable(typed._convert_to_one_type(cells), codebook.titles.get(cells.name, ""), program)
            for cells in parsed_table.raw_table.cells()
        ]

    def _build_layer(self) -> Layer | None:
        layer = self.parsed_table.raw_table.layer()
        return layer and layer.append_columns(self._build_added_columns()).reorder_rows(self._compute_row_order())

    def _build_added_columns(self) -> list[pl.Series]:
        """Return `added_columns` with null in non-data rows. A duplicate name gets a suffix such as `_2`."""
        names = make_names_unique([*self.parsed_table.names, *self.added_columns])[len(self.parsed_table.names) :]
        columns = [_create_series(name, values) for name, values in zip(names, self.added_columns.values())]
        is_data = self.parsed_table.raw_table.is_data
        if is_data is None:
            return columns
        return [column.clear(len(is_data)).scatter(is_data.arg_true(), column) for column in columns]

    def _compute_row_order(self) -> pl.Series | None:
        """Return the raw row indices in output order, with non-data rows last, or None if the order is unchanged."""
        is_data = self.parsed_table.raw_table.is_data
        if self.row_order is None or is_data is None:
            return self.row_order
        return pl.concat([is_data.arg_true().gather(self.row_order), (~is_data).arg_true()])

    def _build_output_frame(
        self, columns: Iterable[pl.Series], format_text: Callable[[pl.Series], pl.Series] = pl.Series.clone
    ) -> pl.DataFrame:
        """Return `columns` and the added columns in output order. `format_text` formats the added text."""
        added_columns = (
            format_text(column) if column.dtype == pl.String else column for column in self._build_added_columns()
        )
        frame, row_order = pl.DataFrame([*columns, *added_columns]), self._compute_row_order()
        return frame if row_order is None else frame[row_order]

    def _build_header(self) -> list[list[str]]:
        raw_table, added_names = self.parsed_table.raw_table, [column.name for column in self._build_added_columns()]
        top_row, *subheaders = raw_table.header or [raw_table.cells().columns]
        return [[*top_row, *added_names], *([*row, *[""] * len(added_names)] for row in subheaders)]

    def _write_text(self, sep: str, file: IO[bytes] | gzip.GzipFile) -> None:
        header = pl.DataFrame(self._build_header(), orient="row")
        _write_rows(map_text_cells(header, lambda cells: self._escape_cells(cells).replace("", None)), sep, file)
        raw_table = self.parsed_table.raw_table
        if sep == raw_table.sep and (lines := raw_table.read_lines()) is not None:
            _write_rows(
                self._build_output_frame([lines.alias("")], partial(_quote_cells, sep)), sep, file, is_quoted=False
            )
        else:
            cells = pl.DataFrame(list(map(lossless_cast.flatten_column, raw_table.cells())))
            cells = map_text_cells(cells, self._escape_cells)
            _write_rows(self._build_output_frame(cells, formula_escaping.escape_cells), sep, file)

    def _escape_cells(self, cells: pl.Series) -> pl.Series:
        return formula_escaping.escape_cells(self._unescape_cells(cells))

    def _write_parquet(self, path: Path) -> None:
        raw_table, row_order = self.parsed_table.raw_table, self._compute_row_order()
        buffer = io.BytesIO()  # polars would hide why a write to disk failed
        if raw_table.parquet is None and (layer := self._build_layer()) is not None:
            pq.write_table(convert_to_geoparquet(layer), buffer)
        elif raw_table.parquet is None:
            cells = raw_table.cells()
            job = Job("Converting the columns", 20 * cells.height * cells.width)
            self._build_output_frame(job.map(self._convert_to_one_type, cells.get_columns())).write_parquet(buffer)
        else:
            table = raw_table.parquet.read_arrow()
            for column in self._build_added_columns():
                table = table.append_column(column.name, column.to_arrow())
            pq.write_table(
                table if row_order is None else materialize_range_index(table).take(row_order.to_numpy()), buffer
            )
        path.write_bytes(buffer.getbuffer())

    def _convert_to_one_type(self, cells: pl.Series) -> pl.Series:
        """Return `cells` as values if that loses no cell, and else as text."""
        if not self.parsed_table.raw_table.is_text:
            return cells
        values = self._cast_losslessly(cells)
        return values if lossless_cast.is_complete(cells, values) else self._unescape_cells(cells)

    def _unescape_cells(self, cells: pl.Series) -> pl.Series:
        """Remove the formula escaping that the cells of a text file may have."""
        return formula_escaping.unescape_cells(cells) if self.parsed_table.raw_table.is_csv else cells

    def _cast_losslessly(self, cells: pl.Series) -> pl.Series:
        """Return the text `cells` as values, with null where the conversion would lose information."""
        raw_table = self.parsed_table.raw_table
        if raw_table.native_cells is not None:
            return lossless_cast.cast_native_cells(
                cells.name, raw_table.native_cells()[raw_table.cells().get_column_index(cells.name)]
            )
        if cells.name not in self._parsed_names:
            return lossless_cast.cast_exact_literals(cells)
        values = self.parsed_table.table[cells.name]
        if raw_table.is_data is not None:
            values = values.clear(len(cells)).scatter(raw_table.is_data.arg_true(), values)
        return lossless_cast.keep_lossless_values(cells, values)

    def _build_workbook_columns(self) -> list[Sequence[object]]:
        raw_table = self.parsed_table.raw_table
        columns: list[Sequence[object]]
        if raw_table.native_cells is not None:
            columns = list(raw_table.native_cells())
        elif raw_table.is_text:
            columns = [
                lossless_cast.fill_with_text(self._cast_losslessly(cells), self._unescape_cells(cells))
                for cells in raw_table.cells()
            ]
        else:
            columns = [lossless_cast.convert_for_workbook(cells) for cells in raw_table.cells()]
        columns += [column.to_list() for column in self._build_added_columns()]
        row_order = self._compute_row_order()
        return columns if row_order is None else [[column[row] for row in row_order] for column in columns]


def _create_series(name: str, values: Array) -> pl.Series:
    """An array of objects holds cluster names, and becomes text."""
    return pl.Series(name, values.tolist(), pl.String) if values.dtype == object else pl.Series(name, values)


def _quote_cells(sep: str, texts: pl.Series) -> pl.Series:
    """Escape `texts` and quote them where needed, for appending to raw lines that are written without quoting."""
    texts = formula_escaping.escape_cells(texts)
    quoted = '"' + texts.str.replace_all('"', '""', literal=True) + '"'
    return quoted.zip_with(texts.str.contains_any([sep, '"', "\n", "\r"]), texts).alias(texts.name)


class _ErrorCapturingWriter:
    """Passes polars's output through Python and records an OSError. Polars itself may not report a full disk."""

    def __init__(self, file: IO[bytes] | gzip.GzipFile) -> None:
        self.file = file
        self.error: OSError | None = None

    def write(self, data: bytes) -> int:
        try:
            self.file.write(data)
        except OSError as error:
            self.error = self.error or error
        return len(data)

    def flush(self) -> None:
        """The file is flushed when it is closed."""


def _write_rows(rows: pl.DataFrame, sep: str, file: IO[bytes] | gzip.GzipFile, is_quoted: bool = True) -> None:
    writer = _ErrorCapturingWriter(file)
    style: Literal["necessary", "never"] = "necessary" if is_quoted else "never"
    rows.write_csv(cast(IO[bytes], writer), separator=sep, include_header=False, quote_style=style)
    if writer.error:
        raise writer.error
