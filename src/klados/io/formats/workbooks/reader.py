"""Read a sheet of a workbook. Its numbers and dates keep their stored values, and only its text is parsed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product

import polars as pl

from klados.io.contents import Contents
from klados.io.formats.workbooks.cells import Cell, CellRange, Grid, format_cell, is_number, normalize_cell
from klados.io.formats.workbooks.columns import convert_columns
from klados.io.formats.workbooks.worksheets import Worksheet, load_worksheet
from klados.io.options import ReadOptions
from klados.io.parsed_table import ParsedTable, RawTable
from klados.io.parsing.footers import MAX_NOTE_ROWS
from klados.io.parsing.headers import Header
from klados.io.parsing.location import locate_table
from klados.io.parsing.tabulation import Body, create_no_rows_error, parse_table
from klados.io.parsing.transposition import transpose_rows
from klados.io.text.dialect import SAMPLE_ROW_COUNT, Record


def read_workbook(contents: Contents, options: ReadOptions) -> ParsedTable:
    worksheet = load_worksheet(contents, options)
    header, rows, first_line, notes = _extract_table(worksheet, options)
    if not rows:
        raise create_no_rows_error()
    columns = dict(zip(header.names, convert_columns(rows)))
    body = Body(
        header,
        pl.DataFrame([column.texts.alias(name) for name, column in columns.items()]),
        lambda row: first_line + row,
        # Only cells of text can show how the author writes a decimal mark.
        [["" if is_number(cell) else format_cell(cell) for cell in row] for row in rows[:SAMPLE_ROW_COUNT]],
        {name: column.native_values for name, column in columns.items() if column.native_values is not None},
    )

    @cache
    def load_native_cells() -> list[list[Cell]]:
        return [list(map(normalize_cell, cells)) for cells in zip(*rows)]

    raw_table = RawTable(header.rows, lambda: body.cells, is_text=True, sep="", native_cells=load_native_cells)
    parsed_table = parse_table(body, raw_table, options, [f"Sheet: {worksheet.name}", *notes])
    ambiguities = {
        name: f"Column {name!r} holds formulas that were saved without their values. "
        "Open and save the workbook in a spreadsheet, or choose other --columns."
        for name, column in columns.items()
        if column.has_uncomputed_formulas
    }
    return replace(
        parsed_table,
        codebook=replace(parsed_table.codebook, ambiguities={**parsed_table.codebook.ambiguities, **ambiguities}),
    )


def _extract_table(worksheet: Worksheet, options: ReadOptions) -> tuple[Header, Grid, int, list[str]]:
    """Return the table's header, its data rows, the line of the first of those, and notes on the layout."""
    grid = worksheet.grid
    # All rows have one width, so only the first and the last affect the layout, and need to be formatted as text.
    head_length = min((options.skip or 0) + SAMPLE_ROW_COUNT, len(grid))
    row_indices = [*range(head_length), *range(max(head_length, len(grid) - MAX_NOTE_ROWS - 1), len(grid))]
    header, records, notes = locate_table(
        [Record(index + 1, list(map(format_cell, grid[index]))) for index in row_indices], options
    )
    body_indices = range(records[0].line - 1, records[-1].line) if records else range(0)
    _fill_merged_cells(grid, body_indices, worksheet.merged_ranges)
    rows = grid[body_indices.start : body_indices.stop]
    if not options.transpose:
        return header, rows, body_indices.start + 1, notes
    transposed = transpose_rows(header, rows, format_cell)
    return transposed.header, transposed.rows, 2, [*notes, *transposed.notes]


def _fill_merged_cells(grid: Grid, body_indices: range, merged_ranges: Sequence[CellRange]) -> None:
    """Give every cell of a merged range that starts in the rows `body_indices` the range's value."""
    for (first_row, first_column), (last_row, last_column) in merged_ranges:
        if first_row not in body_indices or first_column >= len(cells := grid[first_row]):
            continue
        value = cells[first_column]
        # Text that is merged horizontally is a label or a heading, and not a value of the other columns.
        last_column = first_column if isinstance(value, str) else min(last_column, len(cells) - 1)
        for row, column in product(
            range(first_row, min(last_row + 1, body_indices.stop)), range(first_column, last_column + 1)
        ):
            grid[row][column] = value
