"""The fast path for a large text file: its first rows determine the layout and types, and polars parses the rest.

It requires a regular file: UTF-8, with standard quoting, rows of equal width and no notes below. Polars accepts some
malformed rows, so separators are counted wherever it could have. The result equals that of the general parser.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np
import polars as pl

from klados.errors import InputError
from klados.io.contents import Contents
from klados.io.frames import find_blank_rows, iterate_columns, replace_columns, select_columns
from klados.io.options import NO_SEPARATOR, ReadOptions
from klados.io.parsed_table import ParsedTable, RawTable
from klados.io.parsing import footers, patterns
from klados.io.parsing.column_types import detect_plain_formats
from klados.io.parsing.decimals import DecimalEvidence
from klados.io.parsing.layout import Layout, find_layout
from klados.io.parsing.location import describe_layout
from klados.io.parsing.numbers import has_nan
from klados.io.parsing.tabulation import Body, parse_table
from klados.io.text.dialect import SAMPLE_ROW_COUNT, Dialect, Record, find_dialect
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, split_into_slices
lazy from klados.io.text.formula_scan import has_possible_formula

_NATIVE_TYPES: dict[str, pl.DataType] = {"": pl.Int64(), ".": pl.Float64()}  # by `detect_plain_formats`
_NATIVE_MISSING = set(patterns.MISSING) - set(patterns.ERROR_VALUES)  # error values are counted as text
_CHUNK_BYTES = 1 << 20  # fits in the processor's cache
_TAIL_BYTES = 1 << 16


class IrregularCsvError(Exception):
    """The file needs the general parser, which reads it or reports its error."""


def read_regular_csv(contents: Contents, options: ReadOptions) -> ParsedTable:
    head_byte_count = _find_line_offset(contents, (options.skip or 0) + 2 * SAMPLE_ROW_COUNT + 1)
    head = _decode_head(contents.data[:head_byte_count])
    dialect = find_dialect(head, options)
    records: list[Record] = []
    with suppress(InputError):  # the head may end inside a quoted cell
        records.extend(islice(dialect.parse_records(head), (options.skip or 0) + SAMPLE_ROW_COUNT))
    if dialect.sep == " " or dialect.is_padded or not records or _has_lone_carriage_return(head):
        raise IrregularCsvError
    layout = find_layout([record.cells for record in records], options)
    sample = [record.cells for record in records[layout.body_start :]]
    if not sample or any(len(row) != layout.width for row in sample if row):
        raise IrregularCsvError
    _require_no_notes(contents, dialect, layout, options)

    first_line = records[layout.body_start].line
    parser = _Parser(contents, dialect.sep, layout.header.names, first_line, head_byte_count)
    sample = [row for row in sample if row]
    cells = parser.read_typed(sample, options)

    @cache
    def get_line_numbers() -> Sequence[int]:
        return parser.compute_line_numbers(cells.height)

    body = Body(layout.header, cells, lambda row: get_line_numbers()[row], sample)
    read_lines = partial(parser.read_safe_lines, cells.height)
    raw_table = RawTable(layout.header.rows, parser.read_text, is_text=True, sep=dialect.sep, read_lines=read_lines)
    return parse_table(body, raw_table, options, describe_layout(layout.header, records[: layout.body_start]))


def _has_lone_carriage_return(text: str) -> bool:
    return "\r" in text and re.search("\r(?!\n)", text) is not None


def _find_line_offset(contents: Contents, line: int) -> int:
    offset = 0
    for _ in range(line - 1):
        offset = contents.data.find(b"\n", offset) + 1 or len(contents.data)
    return offset


def _decode_head(head: bytes) -> str:
    with suppress(UnicodeError):
        if b"\0" not in head:
            return head.decode("utf-8-sig")
    raise IrregularCsvError


def _require_no_notes(contents: Contents, dialect: Dialect, layout: Layout, options: ReadOptions) -> None:
    if options.footer is None:
        tail = contents.data[-_TAIL_BYTES:].decode(errors="replace").partition("\n")[2]
        try:
            has_notes = footers.count_notes(list(dialect.parse_records(tail)), layout.width) > 0
        except InputError:
            has_notes = True
        if has_notes:
            raise IrregularCsvError


@dataclass(frozen=True)
class _Parser:
    """Polars's reader for the rows of one file."""

    contents: Contents
    sep: str
    names: Sequence[str]
    first_line: int
    head_byte_count: int  # of the start of the file, which includes the sample

    def read_typed(self, sample: Sequence[Sequence[str]], options: ReadOptions) -> pl.DataFrame:
        """Return the required columns, as numbers where `sample` and all later cells are plain numbers."""
        selected_names = [self.names[0], *options.filter_names(self.names)]
        # Quoted separators are counted in the parsed cells, which requires every column.
        if len(selected_names) > len(self.names) or self._has_quotes:
            selected_names = list(self.names)
        dtypes, null_value_attempts = self._infer_schema(sample, options)
        for null_values in null_value_attempts:
            with suppress(IrregularCsvError):
                table = self._read_columns(selected_names, dtypes, null_values)
                if _has_possible_blank_rows(table):
                    break
                self._require_complete_rows(table)
                return _replace_nan_with_null(table)
        table = self.read_text()
        self._require_complete_rows(table)
        return table

    def _infer_schema(
        self, sample: Sequence[Sequence[str]], options: ReadOptions
    ) -> tuple[dict[str, pl.DataType], list[dict[str, str]]]:
        """Return the dtypes of the numeric columns, and the values of polars's `null_values` to try in order."""
        codes = options.get_missing_codes(self.names)
        decimals = DecimalEvidence(self.sep, sample, options.decimal)
        formats = detect_plain_formats(self.names, zip(*sample), options, decimals)
        dtypes = {name: _NATIVE_TYPES[mark] for name, mark in formats.items() if mark in _NATIVE_TYPES}
        nullable_names = dict.fromkeys(name for name in dtypes if codes[name].includes_defaults)
        # Polars accepts one null literal per column, and matching it costs a quarter of the time.
        observed = {name: word for name, word in self._find_null_literals(sample).items() if name in nullable_names}
        expected = {name: observed.get(name, "NA") for name in nullable_names}
        return dtypes, [observed] if observed == expected else [observed, expected]

    def _find_null_literals(self, sample: Sequence[Sequence[str]]) -> dict[str, str]:
        """Return the first cell in `_NATIVE_MISSING` of each column that has one."""
        sample_bytes = self.contents.data[self._first_byte_offset : self.head_byte_count]
        if not any(character in sample_bytes for character in b"Nn?"):  # each literal contains one of these
            return {}
        literals = (next(filter(_NATIVE_MISSING.__contains__, cells), None) for cells in zip(*sample))
        return {name: literal for name, literal in zip(self.names, literals) if literal}

    def read_text(self) -> pl.DataFrame:
        """Return every column as text."""
        cells = self._read_columns(self.names, {}, {})
        return cells.with_columns(pl.all().replace("", None)) if self._has_quotes else cells

    def read_safe_lines(self, row_count: int) -> pl.Series | None:
        """Return each row as one line of text, or None if a cell spans lines or needs formula escaping."""
        try:
            lines = self._read_csv(schema={"line": pl.String()}, separator=NO_SEPARATOR, quote_char=None)["line"]
        except IrregularCsvError:
            return None
        is_one_line_per_row = len(lines) == row_count and not lines.has_nulls()
        return lines if is_one_line_per_row and not has_possible_formula(self._octets, self.sep) else None

    def compute_line_numbers(self, row_count: int) -> Sequence[int]:
        if not self._has_quotes:
            return range(self.first_line, self.first_line + row_count)
        newline_counts = _count_in_cells(self.read_text(), "\n")
        return (
            pl.int_range(self.first_line, self.first_line + row_count, eager=True)
            + newline_counts.cum_sum()
            - newline_counts
        ).to_list()

    def _read_columns(
        self, selected_names: Sequence[str], dtypes: dict[str, pl.DataType], null_values: dict[str, str]
    ) -> pl.DataFrame:
        selected = set(selected_names)
        indices = [index for index, name in enumerate(self.names) if name in selected]
        return self._read_csv(
            schema=dict.fromkeys(self.names, pl.String()) | dtypes,
            separator=self.sep,
            quote_char='"' if self._has_quotes else None,
            columns=None if len(selected) == len(self.names) else indices,
            null_values=null_values or None,
        )

    def _read_csv(
        self,
        schema: dict[str, pl.DataType],
        separator: str,
        quote_char: str | None,
        columns: list[int] | None = None,
        null_values: dict[str, str] | None = None,
    ) -> pl.DataFrame:
        try:
            rows = pl.read_csv(
                self.contents.polars_source,
                has_header=False,
                skip_lines=self.first_line - 1,
                glob=False,
                schema=schema,
                separator=separator,
                quote_char=quote_char,
                columns=columns,
                null_values=null_values,
            )
        except pl.exceptions.PolarsError, OSError:
            raise IrregularCsvError from None
        tail = self.contents.data[-_TAIL_BYTES:]
        trailing_blank_count = tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") - 1
        return rows.head(-trailing_blank_count) if trailing_blank_count > 0 else rows

    @cached_property
    def _first_byte_offset(self) -> int:
        return _find_line_offset(self.contents, self.first_line)

    @property
    def _octets(self) -> Array:
        """The bytes of the data rows."""
        return np.frombuffer(self.contents.data, np.uint8)[self._first_byte_offset :]

    @cached_property
    def _has_quotes(self) -> bool:
        return self._count_occurrences('"') > 0

    def _count_occurrences(self, character: str) -> int:
        """Count `character` in the data rows. NumPy is several times faster than `bytes.count`."""
        octets = self._octets
        job = Job("Checking the rows", len(octets) / 20)
        return sum(
            job.map(
                lambda chunk: int(np.count_nonzero(octets[chunk] == ord(character))),
                split_into_slices(len(octets), _CHUNK_BYTES),
            )
        )

    def _require_complete_rows(self, table: pl.DataFrame) -> None:
        """Polars fills a short row with nulls, and does not see a long one unless it parses every column."""
        if self._has_quotes and self._has_padded_quotes(table):
            raise IrregularCsvError
        if table.width == len(self.names) and not table[:, -1].has_nulls():
            return
        quoted_count = int(_count_in_cells(table, self.sep).sum()) if self._has_quotes else 0
        if self._count_occurrences(self.sep) - quoted_count != table.height * (len(self.names) - 1):
            raise IrregularCsvError

    def _has_padded_quotes(self, table: pl.DataFrame) -> bool:
        """Whether a cell has a space before its opening quotation mark, which polars takes as part of the text."""
        texts = pl.DataFrame(select_columns(table, pl.String))
        cell_count = sum(texts.select(pl.all().str.starts_with(' "').sum()).row(0)) if texts.width else 0
        # A properly quoted text can start with those two characters too.
        data, cell_starts = self.contents.data, (self.sep.encode(), b"\n")
        matches = re.compile(b'" ""').finditer(data, self._first_byte_offset) if cell_count else ()
        return cell_count > sum(data[match.start() - 1 : match.start()] in cell_starts for match in matches)


def _has_possible_blank_rows(table: pl.DataFrame) -> bool:
    """Whether some row is entirely null. Only its text can show whether it is blank or holds NA."""
    are_all_nullable = all(column.has_nulls() for column in iterate_columns(table) if column.dtype != pl.String)
    return are_all_nullable and find_blank_rows(table) is not None


def _replace_nan_with_null(table: pl.DataFrame) -> pl.DataFrame:
    nan_columns = filter(has_nan, select_columns(table, pl.Float64))
    return replace_columns(table, {column.name: column.fill_nan(None) for column in nan_columns})


def _count_in_cells(table: pl.DataFrame, character: str) -> pl.Series:
    """Return the number of occurrences of `character` in the cells of each row."""
    counts = pl.col(pl.String).str.count_matches(character, literal=True)
    return table.select(pl.sum_horizontal(pl.int_range(pl.len()) * 0, counts)).to_series()
