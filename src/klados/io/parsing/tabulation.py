"""Convert the body of a text file or worksheet to a typed table, without the rows and columns that are not data."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import batched, chain
from typing import NamedTuple

import polars as pl

from klados.data.codebook import Codebook
from klados.errors import InputError, format_count, format_list
from klados.io.frames import find_blank_rows, iterate_columns, replace_columns
from klados.io.options import ReadOptions
from klados.io.parsed_table import ParsedTable, RawTable
from klados.io.parsing import footers
from klados.io.parsing.column_types import (
    SAMPLE_CELL_COUNT,
    TypedColumn,
    TypingContext,
    detect_plain_formats,
    infer_column_types,
)
from klados.io.parsing.country_groups import find_country_groups
from klados.io.parsing.decimals import DecimalEvidence
from klados.io.parsing.error_values import find_error_cells, separate_errors_from_blanks
from klados.io.parsing.headers import Header
from klados.io.parsing.location import LocatedTable
from klados.io.parsing.numbers import is_plain_cell
from klados.io.parsing.patterns import is_number
from klados.io.parsing.subtotals import find_subtotals
from klados.io.text.dialect import SAMPLE_ROW_COUNT
from klados.runtime.jobs import Job

_SMALL_TABLE_CELL_COUNT = 100_000
_BATCH_CELL_COUNT = 200_000
_MAX_BATCH_HEIGHT = 5000
_IS_EMPTY = pl.all().str.strip_chars().fill_null("").eq("")


class Body(NamedTuple):
    """The rows below a table's header.

    Attributes:
        cells: Some or all of the columns. They are text, unless the CSV parser has already converted them to numbers.
        get_line_number: Maps a row index to the line on which the row starts.
        sample: The first rows, with every column.
        native_values: A workbook's numbers or dates by column name, with null for text cells.
    """

    header: Header
    cells: pl.DataFrame
    get_line_number: Callable[[int], int]
    sample: Sequence[Sequence[str]]
    native_values: Mapping[str, pl.Series] = {}


def build_body(located: LocatedTable) -> Body:
    rows = [record.cells for record in located.records]
    if not rows:
        raise create_no_rows_error()
    columns = zip(located.header.names, zip(*rows))
    cells = pl.DataFrame([build_text_column(name, cells) for name, cells in columns])
    return Body(located.header, cells, lambda row: located.records[row].line, rows[:SAMPLE_ROW_COUNT])


def build_text_column(name: str, cells: Iterable[str]) -> pl.Series:
    """Return `cells` with null for the empty ones."""
    return pl.Series(name, [cell or None for cell in cells], pl.String)


def create_no_rows_error() -> InputError:
    return InputError("The table has a header but no rows. Check the file, or pass --no-header.")


def parse_table(body: Body, raw_table: RawTable, options: ReadOptions, notes: Sequence[str]) -> ParsedTable:
    """Infer the column types of `body`. Drop blank rows, repeated headers, subtotals and unnamed empty columns."""
    is_data = _find_nonblank_rows(body.cells, len(body.header.names))
    if (is_header := _find_repeated_headers(body)) is not None:
        notes = [*notes, f"Left out {format_count(int(is_header.sum()), 'repeated header row')}"]
        is_data = ~is_header if is_data is None else is_data & ~is_header
    if is_data is not None:
        body = _filter_rows(body, is_data)
    names = [name for index, name in enumerate(body.header.names) if not _is_padding(index, body)]
    if not body.cells.height or not names:
        raise create_no_rows_error()
    table, ambiguities = _parse_columns(body, names, raw_table, options)
    warnings = []
    if (is_detail := _find_detail_rows(table, body, options)) is not None:
        lines = format_list(map(body.get_line_number, (~is_detail).arg_true()))
        warnings.append(
            f"Left out {format_count(int((~is_detail).sum()), 'total')}, on lines {lines}. --footer 0 keeps them"
        )
        table, body = table.filter(is_detail), _filter_rows(body, is_detail)
        is_data = is_detail if is_data is None else is_data.clone().scatter(is_data.arg_true(), is_detail)
    if options.footer is None:
        footers.check_no_totals(table, body.cells[:, :3], body.get_line_number, len(body.header.rows))
    if errors := find_error_cells(body.cells, table):
        table = table.with_columns(separate_errors_from_blanks(table[name], mask) for name, mask in errors.items())
        counts = format_list(f"{name} ({mask.sum():,})" for name, mask in errors.items())
        warnings.append(f"Error values such as #REF!, taken as missing: {counts}")
    index_columns = names[:1] if options.transpose else ()  # the file's header, which names the rows
    codebook = Codebook(
        body.header.titles, ambiguities=ambiguities, error_columns=list(errors), index_columns=index_columns
    )
    return ParsedTable(table, names, replace(raw_table, is_data=is_data), codebook, notes, warnings)


def _parse_columns(
    body: Body, names: Sequence[str], raw_table: RawTable, options: ReadOptions
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Return the typed columns that `options` require, and an error message for each column of ambiguous type."""
    codes = options.get_missing_codes(names)
    # Every column of a small table is parsed, since each adds evidence for detecting totals.
    is_small = body.cells.height * len(names) < _SMALL_TABLE_CELL_COUNT
    indices, dtypes = {name: index for index, name in enumerate(body.cells.columns)}, body.cells.dtypes
    selected_names = [name for name in (names if is_small else options.filter_names(names)) if name in indices]
    # A column that the CSV parser has converted needs work only if it has missing codes.
    pending_names = [name for name in selected_names if type(dtypes[indices[name]]) is pl.String or codes[name].texts]
    columns = {name: body.cells.to_series(indices[name]) for name in pending_names}
    texts = {name: cells for name, cells in columns.items() if cells.dtype == pl.String}
    context = _create_typing_context(body, texts, names[0], raw_table, options)

    def parse_batch(batch: Sequence[str]) -> list[TypedColumn]:
        return infer_column_types([texts[name] for name in batch], codes[batch[0]], context)

    batch_keys = {name: (id(codes[name]), context.plain_formats.get(name)) for name in texts}
    batches = _split_into_batches(batch_keys, body.cells.height)
    job = Job("Reading the columns", 20 * body.cells.height * len(texts))
    typed = dict(zip(chain(*batches), chain(*job.map(parse_batch, batches))))
    values = {name: typed[name].values if name in typed else codes[name].mask_codes(columns[name]) for name in columns}
    cells = body.cells if selected_names == list(indices) else body.cells[selected_names]
    return replace_columns(cells, values), {name: message for name in texts if (message := typed[name].ambiguity)}


def _split_into_batches(keys: Mapping[str, Hashable], height: int) -> list[tuple[str, ...]]:
    """Group the names that have equal `keys`. A long column is alone, since it outweighs the cost of a polars call."""
    groups = defaultdict(list)
    for name, key in keys.items():
        groups[key].append(name)
    batch_size = _BATCH_CELL_COUNT // height if height <= _MAX_BATCH_HEIGHT else 1
    return [batch for group in groups.values() for batch in batched(group, batch_size, strict=False)]


def _create_typing_context(
    body: Body, texts: Mapping[str, pl.Series], first_column_name: str, raw_table: RawTable, options: ReadOptions
) -> TypingContext:
    """Return the context for typing the columns `texts`."""
    decimals = DecimalEvidence(raw_table.sep, body.sample, options.decimal)
    plain_names = [name for name, cells in texts.items() if name not in body.native_values and is_plain_cell(cells[0])]
    first_cells = (filter(None, texts[name].head(SAMPLE_CELL_COUNT).to_list()) for name in plain_names)
    formats = detect_plain_formats(plain_names, first_cells, options, decimals)
    return TypingContext(
        options,
        decimals,
        formats,
        body.native_values,
        body.get_line_number,
        first_column_name,
        len(body.header.rows),
        raw_table.is_csv,
    )


def _find_detail_rows(table: pl.DataFrame, body: Body, options: ReadOptions) -> pl.Series | None:
    """Return a mask of the rows that are not totals, or None if no row is one. A total needs a column for its label."""
    has_labels = any(table.get_column(cells.name, default=cells).dtype == pl.String for cells in body.cells[:, :5])
    if options.footer == 0 or not has_labels:
        return None
    if (is_group := find_country_groups(body.cells[:, :5])) is not None:
        return ~is_group
    subtotals = find_subtotals(table).tolist()
    if not subtotals or (options.footer is None and subtotals in ([0], [table.height - 1])):
        return None  # `check_no_totals` reports a single total
    return pl.repeat(True, table.height, eager=True).scatter(subtotals, False)


def _find_nonblank_rows(cells: pl.DataFrame, width: int) -> pl.Series | None:
    """Return a mask of the non-blank rows, or None if no row is blank, which holds whenever a column is typed."""
    if not _is_all_text(cells) or (is_blank := find_blank_rows(cells)) is None:
        return None
    if width == 1:  # in a single column, a blank line between values is a missing value
        is_blank = is_blank.cum_min(reverse=True) | is_blank.cum_min()
    return ~is_blank if is_blank.any() else None


def _is_all_text(cells: pl.DataFrame) -> bool:
    return all(column.dtype == pl.String for column in iterate_columns(cells))


def _find_repeated_headers(body: Body) -> pl.Series | None:
    """Return a mask of the rows that repeat a header row, as at a page break or where files were concatenated."""
    if not _is_all_text(body.cells):
        return None
    is_header = pl.repeat(False, body.cells.height, eager=True)
    loaded_names = set(body.cells.columns)
    for row in body.header.rows:
        labels = [(name, cell) for name, cell in zip(body.header.names, row) if cell and name in loaded_names]
        if len(labels) > 1 and (body.cells[labels[0][0]] == labels[0][1]).any():
            is_header |= body.cells.select(
                pl.all_horizontal(body.cells[name].eq_missing(cell) for name, cell in labels)
            ).to_series()
    # In a table with no numbers, a row of checkboxes may hold the column names.
    return is_header if is_header.any() and any(map(is_number, chain(*body.sample))) else None


def _filter_rows(body: Body, is_data: pl.Series) -> Body:
    row_indices = is_data.arg_true()
    return body._replace(
        cells=body.cells.filter(is_data),
        get_line_number=lambda row: body.get_line_number(row_indices[row]),
        native_values={name: values.filter(is_data) for name, values in body.native_values.items()},
    )


def _is_padding(column_index: int, body: Body) -> bool:
    """Whether a column has neither a name in the file nor a value."""
    name = body.header.names[column_index]
    if not name.startswith(("column_", "row_names")) and not name.endswith("(flag)"):
        return False
    if any(row[column_index].strip() for row in chain(body.header.rows, body.sample)):
        return False
    cells = body.cells.get_column(name, default=pl.Series(dtype=pl.String))
    return cells.dtype == pl.String and bool(cells.to_frame().select(_IS_EMPTY.all()).item())
