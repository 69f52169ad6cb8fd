"""Read a matrix of dissimilarities: square or triangular, with or without labels, or in PHYLIP's format."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from klados.errors import InputError, format_count
from klados.io.contents import File, load_contents
from klados.io.formats.parquet import read_parquet
from klados.io.formats.workbooks.cells import format_cell
from klados.io.formats.workbooks.worksheets import load_worksheet
from klados.io.options import ReadOptions
from klados.io.parsing.decimals import DecimalEvidence
from klados.io.parsing.numbers import parse_numbers
from klados.io.parsing.patterns import is_blank, is_number
from klados.io.parsing.tokens import Tokens
from klados.io.text.decoding import decode_text
from klados.io.text.delimited import trim_text
from klados.io.text.dialect import SAMPLE_ROW_COUNT, Dialect, iterate_lines
from klados.io.text.formula_escaping import unescape_cell
from klados.runtime.arrays import Array

_PHYLIP_NAME_LENGTH = 10  # characters, in the strict format


class _RawMatrix(NamedTuple):
    """Dissimilarities in the file's shape, with NaN for blank cells, and any row and column names."""

    cells: Array
    row_names: list[str] | None
    column_names: list[str] | None = None


def read_matrix(file: File, options: ReadOptions) -> tuple[Array, list[str] | list[int] | None]:
    """Return the square matrix in `file` and its row names. A triangle is mirrored."""
    square, names = _complete_matrix(_read_raw_matrix(file, options))
    has_integer_names = names is not None and all(re.fullmatch(r"0|[1-9][0-9]*", name) for name in names)
    return square, [int(name) for name in names] if names and has_integer_names else names


def _read_raw_matrix(file: File, options: ReadOptions) -> _RawMatrix:
    contents = load_contents(file, options)
    if contents.format == "parquet":
        return _convert_frame(read_parquet(contents, options).table)
    if contents.format == "workbook":
        rows = [list(map(format_cell, row)) for row in load_worksheet(contents, options).grid]
        return _parse_rows(rows, options, "")
    contents.require_memory()
    text, options = trim_text(decode_text(contents.data[:], options.encoding).text, options)
    lines = [line for line in iterate_lines(text) if line.strip()]
    if len(lines) > 1 and re.fullmatch(r"\s*[1-9]\d*\s*", lines[0]) and (matrix := _parse_phylip(lines)):
        return matrix
    sep = options.sep or _infer_separator(lines)
    return _parse_rows([record.cells for record in Dialect(sep, True).parse_records(text)], options, sep)


def _infer_separator(lines: Sequence[str]) -> str:
    """The rows of a triangle differ in length, so only the longest line is inspected."""
    longest_line = re.sub(r'"[^"]*"', "", max(lines, key=len, default=""))
    has_decimal_commas = len(tokens := longest_line.split()) > 1 and all(map(is_number, tokens[1:]))
    return next((sep for sep in "\t;|," if sep in longest_line and not (sep == "," and has_decimal_commas)), " ")


def _convert_frame(table: pl.DataFrame) -> _RawMatrix:
    label_columns = [column for column in table if not column.dtype.is_numeric() or column.name.startswith("__index")]
    label_columns = label_columns or ([table[:, 0]] if table.width > table.height else [])
    numbers = table.drop(column.name for column in label_columns)
    names = label_columns[0].cast(pl.String).to_list() if label_columns else None
    return _RawMatrix(numbers.cast(pl.Float64).to_numpy(), names, numbers.columns)


def _parse_phylip(lines: Sequence[str]) -> _RawMatrix | None:
    """Parse PHYLIP's format, or return None: the row count, and then rows that start with a name and may span lines."""
    row_count = int(lines[0])
    for lengths in [row_count] * row_count, range(row_count), range(1, row_count + 1), range(row_count - 1, -1, -1):
        for is_strict in False, True:
            if len(lines) > row_count and (result := _parse_phylip_rows(lines[1:], lengths, is_strict)):
                names, rows = result
                cells = np.full((row_count, row_count), np.nan)
                for row, values in enumerate(rows):
                    is_upper = len(rows[0]) == row_count - 1 and not rows[-1]
                    cells[row, row_count - len(values) if is_upper else 0 :][: len(values)] = values
                return _RawMatrix(cells, names)
    return None


def _parse_phylip_rows(
    lines: Sequence[str], lengths: Sequence[int], is_strict: bool
) -> tuple[list[str], list[list[float]]] | None:
    """Return the names and rows, or None unless they have `lengths`. A strict name has a fixed width."""
    names, rows, remaining_lines = [], [], iter(lines)
    try:
        for length in lengths:
            line = next(remaining_lines)
            name = line[:_PHYLIP_NAME_LENGTH] if is_strict else line.split()[0]
            row = [float(token) for token in line[line.index(name) + len(name) :].split()]
            while len(row) < length:
                row += map(float, next(remaining_lines).split())
            if len(row) > length:
                return None
            names.append(name.strip())
            rows.append(row)
    except StopIteration, ValueError:
        return None
    return None if next(remaining_lines, None) else (names, rows)


def _parse_rows(raw_rows: Sequence[Sequence[str]], options: ReadOptions, sep: str) -> _RawMatrix:
    rows = [row for raw_row in raw_rows if (row := _strip_row(raw_row))]
    if len(rows) < 2:
        raise InputError("The file holds no matrix. Check that it is the right file or sheet.")
    header = rows.pop(0) if (_has_header(rows) if options.header is None else options.header) else None
    names = None
    if _has_row_names(rows, header):
        names, rows = [unescape_cell(row[0]) for row in rows], [row[1:] for row in rows]
    if header is not None:
        has_corner = not header[0] or (names is not None and len(header) > max(len(rows), *map(len, rows)))
        header = list(map(unescape_cell, header[has_corner:]))
    return _RawMatrix(_parse_cells(_pad_rows(rows), options, sep), names, header)


def _pad_rows(rows: Sequence[list[str]]) -> list[list[str]]:
    """Pad `rows` to one width: on the left for an upper triangle, and otherwise on the right."""
    width = max(map(len, rows))
    is_upper = all(len(row) > len(next_row) and all(row) for row, next_row in pairwise(rows))
    return [[""] * (width - len(row)) + row if is_upper else row + [""] * (width - len(row)) for row in rows]


def _strip_row(raw_row: Sequence[str]) -> list[str]:
    """Strip each cell, and drop the trailing empty cells."""
    row = [cell.strip() for cell in raw_row]
    while row and not row[-1]:
        row.pop()
    return row


def _has_word(cells: Sequence[str]) -> bool:
    return any(not is_number(cell) and not is_blank(cell) for cell in cells)


def _has_width(rows: Sequence[Sequence[str]], width: int) -> bool:
    return all(len(row) == width for row in rows)


def _has_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has a word after its first cell, repeats down the first column, or exceeds the square."""
    top_row, first_cells = rows[0], [row[0] for row in rows[1:]]
    if _has_word(top_row[1:]):
        return True
    labels = list(top_row[1:] if len(top_row) > len(first_cells) or not top_row[0] else top_row)
    is_unique = len(set(first_cells)) == len(first_cells) > 1
    is_repeated = is_unique and (labels == first_cells or labels[1:] == first_cells[:-1])
    # The first row of an unlabelled symmetric matrix also repeats down its first column, but it starts with 0.
    is_unlabelled_square = _has_width(rows, len(rows)) and is_number(top_row[0]) and float(top_row[0] or 1) == 0
    return (is_repeated and not is_unlabelled_square) or _has_width(rows, len(rows) - 1)


def _has_row_names(rows: Sequence[Sequence[str]], header: Sequence[str] | None) -> bool:
    """Whether the first column has a word, exceeds the square, or repeats `header`."""
    first_cells = [row[0] for row in rows]
    if _has_word(first_cells) or _has_width(rows, len(rows) + 1):
        return True
    if header is None or (len(header) == len(rows) and _has_width(rows, len(rows))):
        return False
    return len(set(first_cells) - set(header)) <= 1 and len(set(first_cells)) == len(first_cells)


def _parse_cells(rows: Sequence[Sequence[str]], options: ReadOptions, sep: str) -> Array:
    cells = pl.Series([cell for row in rows for cell in row], dtype=pl.String)
    values = cells.cast(pl.Float64, strict=False)
    unparsed_cells = cells.filter(values.is_null()).unique()
    tokens = pl.Series([token for token in unparsed_cells if not is_blank(token)], dtype=pl.String)
    if len(tokens):
        # Distances are not written with thousands separators, so a comma is decimal.
        evidence = DecimalEvidence(sep, rows[:SAMPLE_ROW_COUNT], options.decimal or ",")
        numbers = parse_numbers(Tokens.from_series(tokens), evidence).values.cast(pl.Float64).to_series()
        if numbers.has_nulls():
            token = tokens.filter(numbers.is_null()).sort()[0]
            row = (cells == token).arg_true()[0] // len(rows[0])
            raise InputError(
                f"Row {row} of the matrix holds {token!r}, which is not a number. Correct it, or see --skip."
            )
        values = values.fill_null(cells.replace_strict(tokens, numbers, default=None))
    return values.to_numpy().reshape(len(rows), -1)


def _complete_matrix(matrix: _RawMatrix) -> tuple[Array, list[str] | None]:
    """Return the full square and its names. A triangle's other half may be blank or 0, and its diagonal absent."""
    cells, row_names, column_names = matrix
    if cells.shape[0] != cells.shape[1]:
        cells = _pad_to_square(cells)
    elif row_names and column_names and _is_permuted(row_names, column_names):
        index_by_name = {name: index for index, name in enumerate(column_names)}
        cells = cells[:, [index_by_name[name] for name in row_names]]
    elif _is_diagonal_omitted(cells):
        cells, row_names = _insert_diagonal(cells, row_names, column_names)
    names = next((names for names in (row_names, column_names) if names and len(names) == len(cells)), None)
    return _mirror_triangle(cells), names


def _pad_to_square(cells: Array) -> Array:
    """Restore the empty row or column that a triangle without a diagonal omits."""
    row_count, column_count = cells.shape
    if column_count == row_count - 1 and np.isnan(cells[0]).all():
        padding = [(0, 0), (0, 1)]  # the last column of a lower triangle
    elif column_count == row_count - 1 and np.isnan(cells[-1]).all():
        padding = [(0, 0), (1, 0)]  # the first column of an upper triangle
    elif column_count == row_count + 1 and np.isnan(cells[:, 0]).all():
        padding = [(0, 1), (0, 0)]  # the last row of an upper triangle
    else:
        raise InputError(
            f"The matrix has {format_count(row_count, 'row')} and {format_count(column_count, 'column')}. "
            "Check its labels."
        )
    return np.pad(cells, padding, constant_values=np.nan)


def _is_permuted(row_names: list[str], column_names: list[str]) -> bool:
    is_unique = len(set(row_names)) == len(row_names)
    return is_unique and row_names != column_names and sorted(row_names) == sorted(column_names)


def _mirror_triangle(cells: Array) -> Array:
    """Fill a blank or zero half of `cells` from the other half, and set blank diagonal cells to 0."""
    is_lower = np.tri(len(cells), k=-1, dtype=bool)
    for half in is_lower, is_lower.T:
        if not np.nan_to_num(cells[half]).any():
            cells = np.where(half, cells.T, cells)
            break
    return np.where(np.eye(len(cells), dtype=bool) & np.isnan(cells), 0, cells)


def _is_diagonal_omitted(cells: Array) -> bool:
    """Whether `cells` is a triangle with a nonzero diagonal, and so holds only the pairs, as R prints a `dist`."""
    upper_indices, lower_indices = np.triu_indices(len(cells), 1), np.tril_indices(len(cells), -1)
    is_triangle = np.isnan(cells[upper_indices]).all() or np.isnan(cells[lower_indices]).all()
    diagonal = np.nan_to_num(cells.diagonal())
    return bool(is_triangle and diagonal.any() and not np.all(diagonal == 1))  # ones are the diagonal of similarities


def _insert_diagonal(
    cells: Array, row_names: list[str] | None, column_names: list[str] | None
) -> tuple[Array, list[str] | None]:
    is_lower = np.isnan(cells[np.triu_indices(len(cells), 1)]).all()
    padding = [(1, 0), (0, 1)] if is_lower else [(0, 1), (1, 0)]
    all_names = (
        (column_names[:1] + row_names if is_lower else row_names + column_names[-1:])
        if row_names and column_names
        else None
    )
    return np.pad(cells, padding, constant_values=np.nan), all_names
