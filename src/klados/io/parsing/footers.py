"""Detect rows that are not data: notes below the table, and totals or averages at either end."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import cast

import numpy as np
import polars as pl

from klados.errors import InputError
from klados.io.parsing.patterns import is_value, is_word
from klados.io.parsing.subtotals import list_numeric_columns
from klados.io.text.dialect import Record

MAX_NOTE_ROWS = 80
_MAX_SEARCHED_ROWS = 10_000
_NOTE = re.compile(
    r"(?i)(sources?|notes?|footnotes?|quelle|fuente|fonte|champ|lecture|data from|last updated|generated|exported)\b"
    r".*[:\d]|(sources?|notes?) \w.*|special values?:?|available flags:?|©|\*+ ?\w|\(?\d\) \w"
)
_TOTAL = re.compile(
    r"(?i)(grand |sub)?(totals?|totaux|totale?s?|sum|summe|suma|gesamt|insgesamt|ensemble|all)\b.{0,12}"
)
_AVERAGE = re.compile(r"(?i)(average|mean|moyenne|mittelwert|durchschnitt|promedio|media|média)\b.{0,12}")
_SUMMARY_LABEL = r"(?i)^\s*(sub-?total|grand total|total|average|mean|median)\s*:?\s*$"
_TRAILING_ROW_COUNT = 4


def count_notes(records: Sequence[Record], width: int) -> int:
    """Return the number of trailing `records` that are notes. Raise InputError if no blank row precedes the notes."""
    tail = [list(map(str.strip, record.cells)) for record in records[-MAX_NOTE_ROWS:]]
    start = len(tail)
    while start and _is_note_candidate(tail[start - 1], width):
        start -= 1
    note_index = next((index for index in range(start, len(tail)) if _is_note(tail[index], tail[:start])), None)
    if note_index is None or (start == 0 and width > 1 and len(records) <= MAX_NOTE_ROWS):
        return 0
    if blank_indices := [index for index in range(start, note_index) if not any(tail[index])]:
        return len(tail) - blank_indices[-1]
    if width == 1 and not any(map(is_value, chain.from_iterable(tail))):
        return 0  # a column of free text
    raise _create_note_error(records[note_index - len(tail) :])


def _create_note_error(notes: Sequence[Record]) -> InputError:
    line = notes[0].line
    last_line = max(record.line for record in notes if any(map(str.strip, record.cells)))
    text = next(filter(None, map(str.strip, notes[0].cells)))
    return InputError(
        f"Line {line} looks like a note below the table: {text[:40]!r}. "
        f"Leave it out with --footer {last_line - line + 1}, or keep it with --footer 0."
    )


def _is_note_candidate(row: Sequence[str], width: int) -> bool:
    """Whether `row` has no values and few non-blank cells, or is text that separators split to another width."""
    nonblank_cells = [cell for cell in row if cell]
    if len(row) != width:
        return not nonblank_cells or not is_value(nonblank_cells[0])
    nonblank_cells = _strip_footnote_number(row) if width > 3 else nonblank_cells
    return len(nonblank_cells) <= (2 if width > 2 else 1) and not any(map(is_value, nonblank_cells))


def _strip_footnote_number(row: Sequence[str]) -> list[str]:
    """Return the non-blank cells of `row`, without a leading number that only one cell of text follows."""
    nonblank_cells = [cell for cell in row if cell]
    return nonblank_cells[1:] if len(nonblank_cells) == 2 and row[0].isdecimal() and is_word(row[1]) else nonblank_cells


def _is_note(row: Sequence[str], data_rows: Sequence[Sequence[str]]) -> bool:
    """Whether `row` starts like `Source:`, or is one sentence that is much longer than the cells of `data_rows`."""
    if not any(row):
        return False
    if len(_strip_footnote_number(row)) < sum(map(bool, row)):
        return _is_numbered_footnote(row, data_rows)
    column = next(index for index, cell in enumerate(row) if cell)
    max_length = max((len(data_row[column]) for data_row in data_rows if len(data_row) > column), default=0)
    is_sentence = len(row[column].split()) >= 5 and len(row[column]) > 2 * max_length and bool(data_rows)
    return _is_first_text_column(column, data_rows) and (_NOTE.match(row[column]) is not None or is_sentence)


def _is_first_text_column(column: int, data_rows: Sequence[Sequence[str]]) -> bool:
    """Whether `column` is the first, or follows only a column of ranks that some of `data_rows` lack."""
    first_cells = [row[0] for row in data_rows if any(row)]
    return column == 0 or (column == 1 and "" in first_cells and not any(map(is_word, first_cells)))


def _is_numbered_footnote(row: Sequence[str], data_rows: Sequence[Sequence[str]]) -> bool:
    """Whether the number and text of `row` differ in type or length from the cells above them in `data_rows`."""
    rows_above = [data_row for data_row in data_rows if len(data_row) > 2 and any(data_row)]
    if not rows_above:
        return False
    has_other_types = not any(is_value(data_row[0]) for data_row in rows_above) or all(
        is_value(data_row[1]) for data_row in rows_above
    )
    word_count = len(row[1].split())
    is_longer = word_count > 3 and word_count > max(len(data_row[1].split()) for data_row in rows_above)
    return has_other_types or is_longer or _NOTE.match(row[1]) is not None


def check_no_totals(
    table: pl.DataFrame, leading_cells: pl.DataFrame, get_line_number: Callable[[int], int], header_row_count: int
) -> None:
    """Raise InputError if the first row of `table`, or one of the last, is the sum or mean of the other rows.

    Args:
        leading_cells: The first columns before parsing, where such a row has its label.
    """
    row_count = table.height
    if row_count < 3:
        return
    numeric_columns = list_numeric_columns(table, 50)
    text_columns = [column for column in leading_cells if column.dtype == pl.String]
    for row in [*range(max(row_count - _TRAILING_ROW_COUNT, 2), row_count), 0]:
        other_rows = slice(0, row) if row else slice(1, row_count)
        if summary_kind := _classify_summary_row(numeric_columns, text_columns, row, other_rows):
            footer = get_line_number(row_count - 1) - get_line_number(row) + 1
            hint = f"--footer {footer}" if row else f"--header-rows {header_row_count + 1}"
            raise InputError(
                f"Line {get_line_number(row)} is {summary_kind} of the rows {'above' if row else 'below'}. "
                f"Leave it out with {hint}, or keep it with --footer 0."
            )
    if numeric_columns and text_columns:
        _check_no_summary_label(text_columns[0], get_line_number)


def _check_no_summary_label(labels: pl.Series, get_line_number: Callable[[int], int]) -> None:
    """Raise InputError for a subtotal label in any row, or a summary label in the last row only."""
    searched_rows = [*range(min(len(labels) - 1, _MAX_SEARCHED_ROWS)), len(labels) - 1]
    summary_rows = [
        searched_rows[index] for index in labels.gather(searched_rows).str.contains(_SUMMARY_LABEL).arg_true()
    ]
    if subtotals := [row for row in summary_rows if labels[row].strip().lower().startswith("sub")]:
        raise InputError(
            f"Line {get_line_number(subtotals[0])} is a subtotal. Delete such rows, or keep them with --footer 0."
        )
    if summary_rows == [len(labels) - 1]:
        raise InputError(
            f"Line {get_line_number(summary_rows[0])} is labelled {labels[summary_rows[0]]!r}. "
            "Leave it out with --footer 1, or keep it with --footer 0."
        )


def _classify_summary_row(
    numeric_columns: Sequence[pl.Series], text_columns: Sequence[pl.Series], row: int, other_rows: slice
) -> str | None:
    """Return `"a total"`, `"an average"` or None. A row whose label says which gets a wider tolerance."""
    columns = [column for column in numeric_columns if column[row] and math.isfinite(column[row])]
    label = next((text[row].strip() for text in text_columns if is_word(text[row] or "")), "")
    if _AVERAGE.fullmatch(label):
        return "an average" if any(_is_mean(column, row, other_rows) for column in columns) else None
    if len(numeric_columns) > 1 and columns and all(_is_exact_mean(column, row, other_rows) for column in columns):
        return "an average"
    if _TOTAL.fullmatch(label):
        is_total = any(_is_sum(column, row, other_rows, 0.01) for column in columns)
    else:
        is_unlabelled = not label and _has_unique_blank(text_columns, row, other_rows)
        is_total = _is_exact_total(columns, row, other_rows, is_unlabelled)
    return "a total" if is_total else None


def _has_unique_blank(text_columns: Sequence[pl.Series], row: int, other_rows: slice) -> bool:
    return any(not text[row] and not text[other_rows].has_nulls() for text in text_columns)


def _is_mean(column: pl.Series, row: int, other_rows: slice) -> bool:
    values = column[other_rows].cast(pl.Float64).drop_nulls().to_numpy()
    return len(values) > 0 and _is_close(column[row], values.mean(), 0.02)


def _is_exact_mean(column: pl.Series, row: int, other_rows: slice) -> bool:
    """Whether `row` is the mean of `other_rows` to more digits than chance or a constant column can explain."""
    value, other_values = float(column[row]), column[other_rows].cast(pl.Float64)
    if float(f"{value:.5g}") == value or other_values[0] == value:
        return False
    return _is_close(value, cast(float, other_values.mean() or 0), 1e-7)


def _is_exact_total(columns: Sequence[pl.Series], row: int, other_rows: slice, is_unlabelled: bool) -> bool:
    """Whether `row` is the exact sum of `other_rows` in all `columns`, or in one where chance cannot explain it."""
    summed_columns = [column for column in columns if _is_sum(column, row, other_rows, 1e-6)]
    is_large = (
        len(summed_columns) > 1
        and other_rows.stop - other_rows.start > 3
        and max(abs(column[row]) for column in summed_columns) >= 10
    )
    if summed_columns and len(summed_columns) == len(columns) and (is_unlabelled or is_large):
        return True
    return any(_is_significant_sum(column, row, other_rows) for column in summed_columns)


def _is_significant_sum(column: pl.Series, row: int, other_rows: slice) -> bool:
    """A single column may add up by chance, but rarely to three digits over four or more positive rows."""
    addends = column[other_rows].drop_nulls().cast(pl.Float64).to_numpy()
    digits = f"{column[row]:.12g}".replace(".", "").lstrip("0")
    return bool(len(digits) >= 3 and np.count_nonzero(addends) >= 4 and addends.min() >= 0)


def _is_sum(column: pl.Series, row: int, other_rows: slice, tolerance: float) -> bool:
    addends, total = column[other_rows], column[row]
    partial_sum = sum(map(abs, filter(None, addends.head(50).to_list())))
    if len(addends) > 50 and partial_sum > 2 * abs(total):
        return False  # without a pass over a long column
    return _is_close(total, float(addends.cast(pl.Float64).sum()), tolerance)


def _is_close(actual: float, expected: float, tolerance: float) -> bool:
    return abs(float(actual) - expected) <= tolerance * abs(float(actual))
