"""Extract the table from the records of a text file or worksheet, and check that its rows have one width."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from klados.errors import InputError, format_count
from klados.io.options import ReadOptions
from klados.io.parsing import footers
from klados.io.parsing.headers import Header
from klados.io.parsing.layout import find_layout
from klados.io.parsing.patterns import is_number
from klados.io.parsing.transposition import transpose_rows
from klados.io.text.dialect import SAMPLE_ROW_COUNT, Record


class LocatedTable(NamedTuple):
    """A table's header, its data records padded to one width, and notes on the rows that were excluded."""

    header: Header
    records: list[Record]
    notes: list[str]


def locate_table(records: list[Record], options: ReadOptions) -> LocatedTable:
    """Return the table in `records`, without the titles above it and the notes below it."""
    layout = find_layout([record.cells for record in records[: (options.skip or 0) + SAMPLE_ROW_COUNT]], options)
    body, notes = records[layout.body_start :], describe_layout(layout.header, records[: layout.body_start])
    if options.footer is None and (note_count := footers.count_notes(body, layout.width)):
        notes.append(f"Left out the notes below line {body[-note_count].line - 1}")
        body = body[:-note_count]
    while body and not body[-1].cells:
        body.pop()
    if ragged := next((record for record in body if _is_ragged(record, layout.width)), None):
        raise InputError(
            f"Line {ragged.line} has {format_count(len(ragged.cells), 'cell')}, but the table has "
            f"{format_count(layout.width, 'column')}. {_suggest_table_bounds(records, options)}"
        )
    return LocatedTable(layout.header, [_pad_record(record, layout.width) for record in body], notes)


def describe_layout(header: Header, leading_records: Sequence[Record]) -> list[str]:
    """Return notes for the user on `leading_records`, which precede the data."""
    lines = [record.line for record in leading_records if any(cell.strip() for cell in record.cells)]
    title_count, header_row_count = len(lines) - len(header.rows), len(header.rows)
    notes = [f"Left out {format_count(title_count, 'row')} above the table"] if title_count else []
    if header_row_count > 1:
        notes.append(f"The header has {header_row_count} rows, from line {lines[title_count]}")
    return notes if header_row_count else [*notes, "No header, so the columns are named column_1, column_2, ..."]


def _is_ragged(record: Record, width: int) -> bool:
    cells = record.cells
    return len(cells) != width and any(cell.strip() for cell in (cells[width:] if len(cells) > width else cells))


def _pad_record(record: Record, width: int) -> Record:
    return record if len(record.cells) == width else Record(record.line, [*record.cells, *[""] * width][:width])


def _suggest_table_bounds(records: Sequence[Record], options: ReadOptions) -> str:
    """Return the hint for a ragged line: the options that select the table, if all else is text or comments."""
    records = [record for record in records if any(record.cells)]
    blocks = [list(block) for _, block in groupby(records, lambda record: len(record.cells))]
    data_blocks = [block for block in blocks if any(map(_is_data_record, block))]
    if len(data_blocks) != 1 or len(table := data_blocks[0]) < 3:
        return (
            "Add the missing cells, quote any that holds the separator, or name it with --sep. "
            "For a triangle of distances, give --matrix."
        )
    skip, footer = table[0].line - 1, records[-1].line - table[-1].line + (options.footer or 0)
    bounds = [f"--skip {skip}"] * (skip > 0) + [f"--footer {footer}"] * (footer > 0)
    return f"If the table is lines {table[0].line} to {table[-1].line}, give {' '.join(bounds)}. If not, correct it."


def _is_data_record(record: Record) -> bool:
    return not record.cells[0].startswith(("!", "#", "^", "%", "//")) and any(map(is_number, record.cells[1:4]))


def transpose_table(located: LocatedTable) -> LocatedTable:
    """Return the table with its columns as rows. Its first column becomes the header."""
    header, rows, notes = transpose_rows(located.header, [record.cells for record in located.records], str)
    records = [Record(line_number, cells) for line_number, cells in enumerate(rows, 2)]
    return LocatedTable(header, records, [*located.notes, *notes])
