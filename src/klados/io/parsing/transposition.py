"""Transpose a file that has a column for each row, and name its variables by its leading columns of labels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from klados.errors import format_list
from klados.io.parsing.headers import Header, Row
from klados.io.parsing.patterns import is_word

_MAX_LABEL_COLUMNS = 5
_MAX_SAMPLE_CELLS = 60
_MIN_CAPTION_RATIO = 0.9  # of distinct labels to distinct pairs of a name and a label


class TransposedTable[Cell](NamedTuple):
    header: Header
    rows: list[list[Cell | str]]
    notes: list[str]


def transpose_rows[Cell](
    header: Header, rows: Sequence[Sequence[Cell]], format_cell: Callable[[Cell | str], str]
) -> TransposedTable[Cell]:
    """Return the columns of the top row of `header` and of `rows`, without the empty rows and columns."""
    all_rows: list[Sequence[Cell | str]] = [*header.rows[:1], *filter(_has_cells, rows)]
    columns = [list(column) for column in zip(*all_rows) if _has_cells(column)]
    label_count = _count_label_columns(columns)
    labels = [[format_cell(cell) for cell in column] for column in columns[:label_count]]
    notes = ["Transposed, so lines count the file's columns"]
    if label_count > 1:
        notes.append(f"Took these columns as labels of the variables: {format_list(column[0] for column in labels)}")
    return TransposedTable(_build_header(labels), columns[label_count:], notes)


def _has_cells(cells: Sequence[object]) -> bool:
    return any(cell != "" for cell in cells)


def _count_label_columns(columns: Sequence[Sequence[object]]) -> int:
    """Return the number of leading columns of words, if all later ones hold values. The first is always a label."""
    is_label = [True, *map(_holds_words, columns[1 : _MAX_LABEL_COLUMNS + 1]), False]
    count = is_label.index(False)
    has_values = count <= _MAX_LABEL_COLUMNS and count < len(columns) - 1
    return count if count > 1 and has_values and not any(map(_holds_words, columns[count:])) else 1


def _holds_words(column: Sequence[object]) -> bool:
    """Whether most cells of `column` are words. A code such as +, r or 2a is not one."""
    cells = column[1 : _MAX_SAMPLE_CELLS + 1]
    word_count = sum(isinstance(cell, str) and sum(map(str.isalpha, cell)) > 1 and is_word(cell) for cell in cells)
    return 2 * word_count > len(cells)


def _build_header(labels: list[Row]) -> Header:
    """Name each variable by its first label, followed by any that tells equal names apart, such as a species' layer.

    The first other label that nearly determines the name, such as a full name beside an abbreviation, is its title.
    """
    (corner, *names), *other_labels = labels
    qualifiers: list[Row] = []
    captions: Row = []
    for _, *label in other_labels:
        if len(set(label)) >= _MIN_CAPTION_RATIO * len(set(zip(names, label))):
            captions = captions or label
        elif len(set(zip(names, *qualifiers, label))) > len(set(zip(names, *qualifiers))):
            qualifiers.append(label)

    def add_qualifiers(texts: Row) -> Row:
        suffixes = [", ".join(filter(None, parts)) for _, *parts in zip(texts, *qualifiers)]
        return [f"{text} ({suffix})" if text and suffix else text for text, suffix in zip(texts, suffixes)]

    header = Header.from_rows([[corner, *add_qualifiers(names)]])
    titles = zip(header.names[1:], add_qualifiers(captions))
    return header._replace(titles={name: title for name, title in titles if title and title != name})
