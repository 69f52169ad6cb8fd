"""Detect a header row and its subheaders (question texts, units, nested names), and derive the column names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from klados.data.rows import make_names_unique
from klados.errors import InputError
from klados.io.parsing.patterns import is_blank, is_number, is_value, is_word, is_year
from klados.io.text.formula_escaping import unescape_cell

type Row = list[str]

_MAX_SAMPLE_ROWS, _MAX_SAMPLE_COLUMNS = 60, 100
_MAX_SUBHEADER_COUNT = 4
_MAX_MARK_LENGTH = 1
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")  # in the third row of a Qualtrics export
_RESPONSE_MARKERS = {"Response", "Open-Ended Response"}  # in the second row of a SurveyMonkey export
_DIMENSION = re.compile(r".* \((Labels|Codes)\)")  # under the years of a Eurostat workbook
_DASHES = ("-", "–", "—")
_UNIT = re.compile(
    r"[(\[].*[)\]]|(?i:units?|[kmµu]?g|[kcmµu]?m[23²³]?|m?l|ha|t|s|h|min"
    r"|days?|years?|yrs?|pp[mb]|eur|usd|count|n|deg ?\w?)"
    r"|[^\s\d]*[%°$€£/][^\s]{0,4}"
)


class Header(NamedTuple):
    """A table's header.

    Attributes:
        rows: The header rows as written. Empty if the file has no header.
        names: A distinct name for each column.
        titles: The question text, or the name with its unit, of each column that has one.
    """

    rows: list[Row]
    names: list[str]
    titles: dict[str, str]

    @classmethod
    def from_width(cls, width: int) -> Header:
        """Return the header of a file that has none."""
        return cls([], [f"column_{number}" for number in range(1, width + 1)], {})

    @classmethod
    def from_rows(cls, rows: list[Row]) -> Header:
        top_row, *subheaders = ([" ".join(unescape_cell(cell).strip().splitlines()) for cell in row] for row in rows)
        names, captions = _combine_header_rows(top_row, subheaders) if subheaders else (top_row, [])
        names[0] = names[0] or "row_names"
        names = make_names_unique(name or f"column_{number}" for number, name in enumerate(names, 1))
        titles = {name: _format_title(name, caption) for name, caption in zip(names, captions)}
        return cls(rows, names, {name: title for name, title in titles.items() if title != name})


def _combine_header_rows(top_row: Row, subheaders: Sequence[Row]) -> tuple[Row, Row]:
    """Return the column names of a multi-row header, and their captions, which are an empty list if there are none."""
    second_row = subheaders[0]
    if _is_dimension_row(second_row):
        return _name_eurostat_columns(top_row, second_row), []
    if (top_row[0], second_row[0]) == ("V1", "ResponseID"):  # the legacy Qualtrics export
        names = [caption if re.fullmatch(r"V\d+", name) else name for name, caption in zip(top_row, second_row)]
        return names, second_row
    if _is_merged(top_row, second_row):
        joined_names = _join_merged_names(top_row, second_row)
        has_unique_names = all(second_row) and len(set(second_row)) == len(top_row)
        if has_unique_names and not has_response_markers(second_row):
            return second_row, joined_names
        return _fill_blank_names(joined_names, subheaders[1:]), []
    if len(set(top_row)) < len(top_row) and all(top_row):  # each group's name is repeated over its columns
        return [": ".join(dict.fromkeys(filter(None, parts))) for parts in zip(top_row, *subheaders)], []
    return top_row, next((row for row in subheaders if not any(map(is_value, row))), [])


def _fill_blank_names(names: Row, lower_rows: Sequence[Row]) -> Row:
    """Name each unnamed column by its first word in `lower_rows`, unless that is as short as a footnote's mark."""
    return [
        name or next((cell for cell in cells if len(cell) > _MAX_MARK_LENGTH and is_word(cell)), "")
        for name, *cells in zip(names, *lower_rows)
    ]


def _format_title(name: str, caption: str) -> str:
    if is_blank(caption) or _IMPORT_ID.match(caption):
        return name
    return f"{name} ({caption.strip('()[]')})" if _UNIT.fullmatch(caption) else caption


def _is_merged(top_row: Row, second_row: Row) -> bool:
    """Whether a cell of `top_row` spans the blank cells after it, under which `second_row` has names."""
    return has_response_markers(second_row) or any(cell and not name for name, cell in zip(top_row[1:], second_row[1:]))


def _join_merged_names(top_row: Row, second_row: Row) -> Row:
    names, group_name = [], ""
    for name, subname in zip(top_row, second_row):
        group_name = name or group_name
        parts = [group_name if name or subname else "", "" if subname == "Response" else subname]
        names.append(": ".join(filter(None, parts)))
    return names


def _name_eurostat_columns(top_row: Row, dimensions: Row) -> Row:
    """Eurostat names its leading columns in `dimensions`, and puts an unnamed flag column after each year."""
    names = [dimension or name for name, dimension in zip(top_row, dimensions)]
    return [name or (previous_name and f"{previous_name} (flag)") for previous_name, name in pairwise(["", *names])]


def has_response_markers(row: Row) -> bool:
    return not _RESPONSE_MARKERS.isdisjoint(map(str.strip, row))


def _is_dimension_row(row: Row) -> bool:
    return any(row) and all(_DIMENSION.fullmatch(cell) for cell in row if cell)


@dataclass
class _ColumnSample:
    """A cell that may be a column name (`label`), and the cells below it. Most rules inspect only a few columns."""

    label: str
    raw_cells: Sequence[str]

    @cached_property
    def cells(self) -> list[str]:
        """The non-blank cells, stripped."""
        blank_cells = set(filter(is_blank, set(self.raw_cells)))
        return [cell.strip() for cell in self.raw_cells if cell not in blank_cells]

    @cached_property
    def has_values(self) -> bool:
        return 2 * sum(count for cell, count in Counter(self.cells).items() if is_value(cell)) > len(self.cells)

    @property
    def is_year_over_numbers(self) -> bool:
        return is_year(self.label) and 2 * sum(map(is_year, self.cells)) < len(self.cells)


def _sample_columns(top_row: Row, body: Sequence[Row]) -> list[_ColumnSample]:
    return [
        _ColumnSample(name.strip(), cells)
        for name, cells in zip(top_row[:_MAX_SAMPLE_COLUMNS], zip(*body[:_MAX_SAMPLE_ROWS]))
    ]


def is_header(top_row: Row, body: Sequence[Row]) -> bool:
    """Whether `top_row` names the columns of `body`."""
    if not body:
        return not any(map(is_value, top_row))
    columns = _sample_columns(top_row, body)
    if any(is_word(column.label) and column.has_values for column in columns):
        return True
    if _has_word_per_value_column(_sample_columns(body[0], body[1:])):  # the next row is a subheader
        return True
    labelled_columns = [column for column in columns if column.cells and not is_blank(column.label)]
    value_columns = [column for column in labelled_columns if column.has_values]
    if not value_columns:
        return _is_text_header(labelled_columns, min(len(body), _MAX_SAMPLE_ROWS))
    if not top_row[0] and all(top_row[1:]) and len(set(columns[0].cells)) == len(body):
        return True  # a blank corner cell above the row names
    return _is_numeric_header(top_row, value_columns, body)


def _is_text_header(columns: Sequence[_ColumnSample], row_count: int) -> bool:
    """In a table of text, most cells of a data row recur below it, and column names do not."""
    # A checkbox column holds its name or a blank, so it is no evidence.
    columns = [column for column in columns if set(column.cells) != {column.label} or len(column.cells) == row_count]
    recurring_count = sum(column.label in column.cells for column in columns)
    return 2 * recurring_count <= len(columns)


def _is_numeric_header(top_row: Row, columns: Sequence[_ColumnSample], body: Sequence[Row]) -> bool:
    """Whether the numbers or dates above value `columns` are names, such as years. Raise InputError if ambiguous."""
    labels = [column.label for column in columns]
    if not any(map(is_number, labels)):
        return all(all(map(is_number, column.cells)) for column in columns)  # dates above numbers
    has_other_type = _has_integers_over_fractions(columns)
    if _has_distinct_year_labels(columns):
        if len(labels) > 1 or has_other_type or _is_outlier(int(labels[0].rstrip("*")), columns[0].cells):
            return True
    elif not _is_increasing(labels) or (sum(map(_is_increasing, body)) > len(body) / 10 and not has_other_type):
        return False
    elif has_other_type or len(labels) > 5 or labels == list(map(str, range(len(labels)))):
        return True
    elif is_value(top_row[0]):
        return False
    raise InputError(
        f"The first row, which holds {', '.join(labels[:3])}, may be the names of the columns or a row of data. "
        "Say which with --header or --no-header (header= in Python)."
    )


def _has_integers_over_fractions(columns: Sequence[_ColumnSample]) -> bool:
    return all(column.label.isdecimal() and not all(map(str.isdecimal, column.cells)) for column in columns)


def _has_distinct_year_labels(columns: Sequence[_ColumnSample]) -> bool:
    labels = {column.label for column in columns}
    return all(column.is_year_over_numbers for column in columns) and len(labels) == len(columns)


def _is_outlier(number: int, cells: Sequence[str]) -> bool:
    values = [int(cell) for cell in cells]
    return number > 3 * max(values) or 3 * number < min(values)


def _is_increasing(row: Row) -> bool:
    """Whether `row` holds three or more plain numbers in strictly increasing order."""
    cells = map(str.strip, row[:_MAX_SAMPLE_COLUMNS])
    numbers = [float(cell) for cell in cells if re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell)]
    return len(numbers) > 2 and all(earlier < later for earlier, later in pairwise(numbers))


def count_subheaders(top_row: Row, following_rows: Sequence[Row]) -> int:
    """Return the number of leading `following_rows` that hold question texts, units or parts of names."""
    rows = [list(map(str.strip, row)) for row in following_rows[:_MAX_SUBHEADER_COUNT]]
    for row_count, row in enumerate(rows[:2], 1):
        if any(map(_IMPORT_ID.match, row)):
            return row_count
    for row_count in range(_MAX_SUBHEADER_COUNT, 0, -1):
        body = following_rows[row_count:]
        if body and all(_is_subheader(top_row, row, body) for row in rows[:row_count]):
            return row_count
    return 0


def _is_subheader(top_row: Row, row: Row, body: Sequence[Row]) -> bool:
    """Whether `row`, between the header `top_row` and `body`, holds units, questions or parts of names."""
    if _is_exporter_subheader(row, body) or _is_empty_unit_row(row, body):
        return True
    columns = _sample_columns(row, body)
    if _has_value_label(columns):
        return False
    value_columns = [column for column in columns if column.has_values and not is_blank(column.label)]
    if _has_recurring_label(value_columns):
        return False
    if not value_columns:
        return _is_question_row(columns)
    return (
        _is_merged([name.strip() for name in top_row], row)
        or _has_word_per_value_column(columns)
        or _is_unit_row(row, value_columns, body)
        or row[0] == "ResponseID"  # the legacy Qualtrics export
        or _is_caption_row(top_row, row, columns, value_columns)
    )


def _is_exporter_subheader(row: Row, body: Sequence[Row]) -> bool:
    """Whether `row` is the second header row of a Eurostat or SurveyMonkey export."""
    return _is_dimension_row(row) or (has_response_markers(row) and not any(map(has_response_markers, body)))


def _is_unnamed_row(row: Row, body: Sequence[Row]) -> bool:
    """Whether the first cell of `row` is blank, although every row of `body` has one."""
    return not row[0] and all(body_row[0].strip() for body_row in body)


def _is_empty_unit_row(row: Row, body: Sequence[Row]) -> bool:
    """Whether `row` is a row of units for columns that have none."""
    return _is_unnamed_row(row, body) and set(row) <= {"", *_DASHES}


def _is_unit_row(row: Row, value_columns: Sequence[_ColumnSample], body: Sequence[Row]) -> bool:
    """Whether the labels of `value_columns` are known units, or any words in a row that has no name."""
    if len(value_columns) > 1 and _is_unnamed_row(row, body):
        return True
    return all(_UNIT.fullmatch(column.label) for column in value_columns)


def _is_caption_row(
    top_row: Row, row: Row, columns: Sequence[_ColumnSample], value_columns: Sequence[_ColumnSample]
) -> bool:
    """A data row may have an invalid word in one column, or the same remark in several, but not a phrase for each."""
    if _has_recurring_label(columns) or re.search(r"\d$", row[0]):
        return False
    phrases = {
        column.label for column, name in zip(columns, top_row) if column in value_columns and _is_phrase(column, name)
    }
    return len(phrases) > max(1, len(value_columns) / 2) or _is_question_row(columns)


def _has_value_label(columns: Sequence[_ColumnSample]) -> bool:
    return any(is_value(column.label) and not column.is_year_over_numbers for column in columns)


def _has_recurring_label(columns: Sequence[_ColumnSample]) -> bool:
    return any(column.label in column.cells for column in columns)


def _has_word_per_value_column(columns: Sequence[_ColumnSample]) -> bool:
    """Whether four or more value columns all have a word as label, and not one remark such as "not sampled"."""
    labels = [column.label for column in columns if column.has_values]
    return len(labels) > 3 and all(map(is_word, labels)) and len(set(labels)) > 2


def _is_phrase(column: _ColumnSample, name: str) -> bool:
    return column.label == name or (column.label[0].isupper() and re.search(r"\w[ !]+\w|\?$", column.label) is not None)


def _is_question_row(columns: Sequence[_ColumnSample]) -> bool:
    """Whether at least half of the labels end with a question mark, and no cell below those does."""
    questions = [column for column in columns if len(column.label) > 1 and column.label.endswith("?")]
    has_no_question_below = not any(cell.endswith("?") for column in questions for cell in column.cells)
    return 2 * len(questions) >= len(columns) and has_no_question_below
