"""Infer from a file's first rows where its titles end, which rows are the header, and how many columns it has."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from klados.errors import InputError
from klados.io.options import ReadOptions
from klados.io.parsing import headers
from klados.io.parsing.headers import Header, Row
from klados.io.parsing.patterns import is_number, is_value, is_word, is_year

_MAX_TITLE_ROWS = 30


class Layout(NamedTuple):
    """The position and header of a table.

    Attributes:
        body_start: The index, among the file's rows, of the first row below the header.
        width: The number of columns.
    """

    header: Header
    body_start: int
    width: int


def find_layout(rows: Sequence[Row], options: ReadOptions) -> Layout:
    """Return the layout of a file from its first `rows`, in which those that `options.skip` covers are blank.

    The rules strip only the cells that they inspect, which are few of those in a wide table.
    """
    nonblank_indices = [index for index, row in enumerate(rows) if _has_text(row)]
    if not nonblank_indices:
        raise InputError("The file holds no table. Check that it is the right file or sheet.")
    nonblank_rows = [rows[index] for index in nonblank_indices]
    _reject_phylip(nonblank_rows)
    width = _infer_width(nonblank_rows)
    start = nonblank_indices[0] if options.skip is not None else _find_table_start(rows, nonblank_indices, width)
    following_indices = [index for index in nonblank_indices if index > start]
    body = [rows[index] for index in following_indices if len(rows[index]) == width]

    top_row = _pad_header(rows[start], body, width, options)
    if not _has_header(top_row, body, options, is_padded=len(top_row) > len(rows[start])):
        return Layout(Header.from_width(width), start, width)

    following_rows = [_pad_row(rows[index], len(top_row)) for index in following_indices]
    subheader_count = _resolve_subheader_count(top_row, following_rows, options)
    last_header_index = [start, *following_indices][subheader_count]
    return Layout(Header.from_rows([top_row, *following_rows[:subheader_count]]), last_header_index + 1, len(top_row))


def _has_header(top_row: Row, body: Sequence[Row], options: ReadOptions, is_padded: bool) -> bool:
    """Return `options.header` if it is set. Otherwise a `top_row` that needed padding is always a header."""
    if options.header is not None:
        return options.header
    return is_padded or options.transpose or headers.is_header([cell.strip() for cell in top_row], body)


def _resolve_subheader_count(top_row: Row, following_rows: Sequence[Row], options: ReadOptions) -> int:
    if options.header_rows is not None or options.transpose:
        return min((options.header_rows or 1) - 1, len(following_rows))
    return headers.count_subheaders(top_row, following_rows)


def _pad_row(row: Row, width: int) -> Row:
    return row if len(row) == width else [*row, *[""] * (width - len(row))][:width]


def _reject_phylip(rows: Sequence[Row]) -> None:
    """A PHYLIP matrix starts with a line that holds only its row count. Each row then starts with a name."""
    lines = [" ".join(row).split() for row in rows[:3]]
    has_row_count = len(lines) > 2 and len(lines[0]) == 1 and lines[0][0].isdecimal()
    if has_row_count and not is_number(lines[1][0]) and len(lines[2]) > 1 and is_number(lines[2][-1]):
        raise InputError("The file looks like a PHYLIP matrix of distances. Give --matrix, or use Dissimilarity.read.")


def _infer_width(rows: Sequence[Row]) -> int:
    """Return the row width that accounts for the most cells, ignoring the top third, which may hold titles."""
    cells_by_width: Counter[int] = Counter()
    for row in reversed(rows[len(rows) // 3 :]):
        cells_by_width[len(row)] += len(row)
    return cells_by_width.most_common(1)[0][0]


def _pad_header(top_row: Row, body: Sequence[Row], width: int, options: ReadOptions) -> Row:
    """Return `top_row` with one missing cell added, or with its surplus empty cells removed."""
    if len(top_row) == width - 1 and body and options.header is not False:
        if not any(row[-1].strip() for row in body):
            return [*top_row, ""]  # the rows end with a separator
        if len({row[0].strip() for row in body}) == len(body):
            return ["", *top_row]  # R gives its row names no header cell
    while len(top_row) > width and not top_row[-1].strip():
        top_row = top_row[:-1]
    return top_row


def _find_table_start(rows: Sequence[Row], nonblank_indices: Sequence[int], width: int) -> int:
    """Return the index of the table's top row, below any titles and remarks."""
    lower_rows = [rows[index] for index in nonblank_indices[len(nonblank_indices) // 3 :]]
    used_columns = _find_used_columns(lower_rows)
    candidates = nonblank_indices[:_MAX_TITLE_ROWS]
    ranks = reversed(range(1, len(candidates)))
    rank = next((rank for rank in ranks if _is_separated_header(rows, candidates[: rank + 1])), 0)
    while rank + 1 < len(candidates):
        index, next_index = candidates[rank : rank + 2]
        following_rows = [rows[later] for later in nonblank_indices[rank + 1 :]]
        if not _is_title(rows[index], following_rows, used_columns, width, has_blank_below=next_index > index + 1):
            break
        rank += 1
    return candidates[rank]


def _find_used_columns(rows: Sequence[Row]) -> set[int]:
    """Return the indices of the columns that have a non-empty cell."""
    all_columns = range(max(map(len, rows)))
    empty_columns = list(all_columns)
    for row in rows:
        empty_columns = [column for column in empty_columns if column >= len(row) or not row[column].strip()]
    return set(all_columns).difference(empty_columns)


def _is_separated_header(rows: Sequence[Row], nonblank_indices: Sequence[int]) -> bool:
    """Whether the last of `nonblank_indices` is a header that a blank row separates from remarks above it."""
    *remark_indices, index = nonblank_indices
    has_blank_above = remark_indices[-1] < index - 1
    has_row_below = index + 1 < len(rows) and _has_text(rows[index + 1])
    if not (has_blank_above and has_row_below and _is_name_row(rows[index])):
        return False
    remarks = [_get_nonblank_cells(rows[remark_index]) for remark_index in remark_indices]
    return _is_preamble(remarks, len(_get_nonblank_cells(rows[index])), rows[index + 1])


def _is_preamble(remarks: Sequence[Row], name_count: int, first_data_row: Row) -> bool:
    """Whether `remarks` each start with a word, and are too short for a table of `name_count` columns."""
    if not all(is_word(cells[0]) for cells in remarks):
        return False
    max_length = max(map(len, remarks))
    if max_length == name_count:  # two cells above two columns could be a table too, unless they hold no number
        has_numbers = any(is_number(cell) for cells in remarks for cell in cells)
        return name_count <= 2 and not has_numbers and any(map(is_value, first_data_row))
    return max_length < name_count and (max_length <= 3 or 2 * max_length <= name_count)


def _is_title(
    row: Row, following_rows: Sequence[Row], used_columns: set[int], width: int, has_blank_below: bool
) -> bool:
    """Whether `row` is text with too few cells to name the table's `used_columns`."""
    filled_columns = [column for column, cell in enumerate(row) if cell.strip()]
    first_cell = row[filled_columns[0]].strip()
    if all(map(is_value, _get_nonblank_cells(row))) and not is_year(first_cell):
        return False
    if len(used_columns) == 1:
        return _has_leading_header(following_rows) and (has_blank_below or " " in first_cell)
    if len(filled_columns) > 1:
        is_short = _is_key_value_pair(filled_columns, used_columns) or len(row) < width - 1
        return is_short and _has_later_header(following_rows, len(used_columns))
    is_series_name = _is_series_name(filled_columns[0], used_columns)
    is_short = len(used_columns) > 2 or _has_leading_header(following_rows) or (has_blank_below and not is_series_name)
    return is_short and not _is_triangle(following_rows, width)


def _is_series_name(column: int, used_columns: set[int]) -> bool:
    """pandas writes a Series with an unnamed index as two columns, with a name above only the second."""
    return len(used_columns) == 2 and column == max(used_columns)


def _has_leading_header(rows: Sequence[Row]) -> bool:
    """Whether `rows` start with names, and a later row holds a value."""
    return _is_name_row(rows[0]) and any(any(map(is_value, row)) for row in rows[1:])


def _has_later_header(rows: Sequence[Row], column_count: int) -> bool:
    """Whether one of the first `rows` names most of the columns, and they do not start with a survey's subheader."""
    has_names = any(_is_name_row(row) and 2 * len(_get_nonblank_cells(row)) > column_count for row in rows[:10])
    return has_names and not headers.has_response_markers(rows[0])


def _is_key_value_pair(filled_columns: Sequence[int], used_columns: set[int]) -> bool:
    """Whether a row fills only the two leading columns of a table that has four or more."""
    return len(filled_columns) == 2 and filled_columns[-1] <= min(used_columns) + 1 and len(used_columns) > 3


def _is_triangle(rows: Sequence[Row], width: int) -> bool:
    """Whether `rows` continue a triangular matrix: none is a header, and the first is short and ends in a value."""
    return len(rows[0]) < width and is_value(rows[0][-1]) and not any(map(_is_name_row, rows[:_MAX_TITLE_ROWS]))


def _is_name_row(row: Row) -> bool:
    """Whether `row` holds words, and no values other than years."""
    cells = _get_nonblank_cells(row)
    return any(map(is_word, cells)) and all(is_year(cell) or not is_value(cell) for cell in cells)


def _get_nonblank_cells(row: Row) -> Row:
    return list(filter(None, map(str.strip, row)))


def _has_text(row: Row) -> bool:
    return any(map(str.strip, row))
