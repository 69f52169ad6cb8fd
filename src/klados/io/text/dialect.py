"""Infer the separator and quoting of a text, and split it into records."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

from klados.errors import InputError
from klados.io.options import NO_SEPARATOR, ReadOptions
from klados.io.parsing.patterns import is_blank, is_number, is_value
from klados.io.text.fixed_width import find_column_boundaries, split_line

SAMPLE_ROW_COUNT = 200  # the lines or rows from which a file's dialect and layout are inferred

# On a tie in `_score_separator`, the earlier wins: a comma is the likeliest to be part of a cell.
_SEPARATORS = ("\t", ";", "|", ",")
_END_SENTINEL = "\x1e"
_LINE = re.compile(r"[^\r]*+(?:\r\r\n|\r\n?)|[^\r]+")  # within text that has a line feed only at its end
_WORD = re.compile(r'(?:"[^"]*"|\S)+')
_QUOTED = re.compile(r'"[^"]*"')


class Record(NamedTuple):
    """A row of cells, and the line on which it starts."""

    line: int
    cells: list[str]


class Dialect(NamedTuple):
    """How the lines of a text split into cells.

    Attributes:
        sep: The character between cells. A space stands for one or more spaces.
        is_padded: Whether spaces may come between a separator and a quotation mark.
        boundaries: For aligned text whose cells may hold spaces, the offset at which each column starts.
    """

    sep: str
    is_padded: bool = False
    boundaries: tuple[int, ...] = ()

    def parse_records(self, text: str) -> Iterator[Record]:
        if self.sep == " ":
            for line_number, line in enumerate(iterate_lines(text), 1):
                words = [_unquote_word(word) for word in _WORD.findall(line)]
                yield Record(line_number, split_line(line, self.boundaries) if self.boundaries else words)
            return
        line_number = 1
        for line_count, cells, unquoted_text in _scan_records(iterate_lines(text), self.sep, self.is_padded):
            if cells and cells[-1].endswith(_END_SENTINEL):
                raise InputError(f"Line {line_number} opens a quotation mark that is never closed. Correct it.")
            if unquoted_text is not None:
                leading_cells, cells = cells, unquoted_text.split(self.sep)
                cells[:0] = leading_cells
            yield Record(line_number, cells)
            line_number += line_count


def _scan_records(lines: Iterator[str], sep: str, is_padded: bool) -> Iterator[tuple[int, list[str], str | None]]:
    """Yield each record's line count, its leading cells, and the text of the rest if that has no quotation mark.

    `str.split` and `str.count` process that text several times faster than `csv`. An unclosed quote absorbs
    `_END_SENTINEL` into its cell, which is how it is detected.
    """
    csv.field_size_limit(2**31 - 1)
    csv_dialect = csv.reader((), delimiter=sep, skipinitialspace=is_padded).dialect
    for line in lines:
        last_quote_index = line.rfind('"')
        needs_csv = is_padded and " " in line
        if last_quote_index < 0 and not needs_csv:
            yield 1, [], line.rstrip("\r\n") or None
        elif not needs_csv and _has_quoted_row_name(line, last_quote_index, sep):
            yield 1, [line[1:last_quote_index]], line[last_quote_index + 2 :].rstrip("\r\n")
        else:
            reader = csv.reader(chain([line], lines, [_END_SENTINEL]), csv_dialect)
            cells = next(reader)
            yield reader.line_num, cells, None


def _has_quoted_row_name(line: str, last_quote_index: int, sep: str) -> bool:
    """Whether only the first cell of `line` is quoted, as R writes a numeric table."""
    return line[0] == '"' and line.find('"', 1) == last_quote_index and line.startswith(sep, last_quote_index + 1)


def _unquote_word(word: str) -> str:
    return word[1:-1].replace('""', '"') if len(word) > 1 and word[0] == word[-1] == '"' else word


def iterate_lines(text: str) -> Iterator[str]:
    """Yield the lines of `text` with their terminators, lazily, so that sampling a large file is cheap."""
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        if text.find("\r", start, max(end - 2, 0)) < 0 and text[end - 1] == "\n":
            yield text[start:end]
        else:
            yield from (line[0] for line in _LINE.finditer(text, start, end))
        start = end


def find_dialect(text: str, options: ReadOptions) -> Dialect:
    lines = list(islice((line for line in iterate_lines(text) if not line.isspace()), SAMPLE_ROW_COUNT))
    sep = options.sep or _infer_separator(lines, options)
    if sep == " " or (sep == NO_SEPARATOR and options.sep is None):
        if boundaries := _find_boundaries(text, lines):
            return Dialect(" ", boundaries=boundaries)
        if sep == NO_SEPARATOR:
            _reject_unaligned_words(lines)
    return Dialect(sep, '"' in text and _has_padded_quotes(text, sep))


def _find_boundaries(text: str, sample: Sequence[str]) -> tuple[int, ...]:
    """Return the column offsets of aligned text, unless splitting at spaces gives every line the same width."""
    if len({len(_WORD.findall(line)) for line in sample}) == 1 or not find_column_boundaries(sample):
        return ()
    return find_column_boundaries([line for line in iterate_lines(text) if line.strip()])


def _reject_unaligned_words(lines: Sequence[str]) -> None:
    """Raise InputError if `lines` hold several numbers each under a multi-word header, so are not one text column."""
    header, *rows = (_WORD.findall(line) for line in lines or [""])
    if len(header) > 2 and len(rows) > 1 and all(sum(map(is_number, row)) > 1 for row in rows):
        raise InputError(
            "The lines hold different numbers of words, and are not aligned in columns. "
            "Quote the cells that hold spaces, or give --sep none for a single column."
        )


def _has_padded_quotes(text: str, sep: str) -> bool:
    """Whether a quoted cell follows a separator and spaces, as in `1, "a"`."""
    pattern = re.compile(f'{re.escape(sep)} +"')
    return " " in text and pattern.search(text) is not None and pattern.search(_QUOTED.sub('""', text)) is not None


def _infer_separator(lines: list[str], options: ReadOptions) -> str:
    # Titles and headers are unlike the rest, so the rules look at the lower lines.
    lower_lines = [line.strip("\r\n") for line in (lines[len(lines) // 3 :] if len(lines) > 2 else lines[-1:])]
    if _is_single_value_column(lines, lower_lines, options):
        return NO_SEPARATOR
    scores = {sep: _score_separator(lines, sep) for sep in _SEPARATORS}
    if scores["\t"] and all(line.count("\t") == line.count("\t,") for line in lower_lines):
        scores["\t"] = 0  # some exports pad each cell with a tab, to keep a spreadsheet from converting it
    best_separator = max(scores, key=scores.__getitem__)
    if not scores[best_separator]:
        _reject_triangle(lower_lines)
    if _is_space_separated(lines, lower_lines, best_separator if scores[best_separator] else None):
        return " "
    return best_separator if scores[best_separator] else NO_SEPARATOR


def _reject_triangle(lines: Sequence[str]) -> None:
    """Raise InputError if each line of numbers is one longer than the previous line, or each is one shorter."""
    rows = [line.split() for line in lines]
    length_differences = {len(later) - len(earlier) for earlier, later in pairwise(rows)}
    if (
        length_differences in ({1}, {-1})
        and all(is_number(word) for row in rows for word in row[1:])
        and is_number(rows[0][-1])
    ):
        raise InputError("The file looks like a triangle of distances. Give --matrix, or use Dissimilarity.read.")


def _is_single_value_column(lines: Sequence[str], lower_lines: Sequence[str], options: ReadOptions) -> bool:
    """Whether every line is one number or date, and no header contains the comma or space that they all contain."""
    if len(lines) < 2 or not all(map(_is_single_value, lower_lines)):
        return False
    mark = _find_common_mark(lower_lines)
    header = next((line for line in reversed(lines) if not _is_single_value(line)), None)
    if mark is None or mark == options.decimal or (header is not None and mark not in header):
        return True
    if mark == "," and header is None and all(line.count(",") == 1 and "." not in line for line in lower_lines):
        raise InputError(
            f"Lines such as {lower_lines[0]!r} may be two columns, or one with a decimal comma. "
            "Say which with --sep , or --decimal , (sep= or decimal= in Python), or add a header."
        )
    return False


def _is_single_value(line: str) -> bool:
    return is_value(line.strip().strip('"')) or is_blank(line)


def _find_common_mark(lines: Sequence[str]) -> str | None:
    """Return a comma or a space if every line contains it and none is quoted."""
    return next((mark for mark in ", " if all(mark in line.strip() and '"' not in line for line in lines)), None)


def _score_separator(lines: Sequence[str], sep: str) -> int:
    """Return a score that grows with the number of rows that `sep` splits to one width, or 0 if most stay unsplit."""
    if not any(sep in line for line in lines):
        return 0
    records = list(_scan_records(iter(lines), sep, is_padded=True))
    widths = [len(cells) + (0 if text is None else text.count(sep) + 1) for _, cells, text in records]
    width, modal_row_count = Counter(width for width in widths if width > 1 or max(widths) == 1).most_common(1)[0]
    lower_widths = widths[len(widths) // 3 :]
    is_mostly_split = 2 * sum(width > 1 for width in lower_widths) > len(lower_widths)
    # A table between many lines of titles and notes still forms one contiguous block of equal widths.
    is_contiguous = modal_row_count > 2 and f"{[width] * modal_row_count}"[1:-1] in str(widths)
    # A separator that is wrong leaves the quotation marks of the right one inside its cells.
    leading_cells = [cells[:5] for _, cells, _ in records]
    misquoted_count = sum(any(f'{other}"' in cell for other in _SEPARATORS for cell in row) for row in leading_cells)
    return max(2 * modal_row_count - misquoted_count, 1) if width > 1 and (is_mostly_split or is_contiguous) else 0


def _is_space_separated(lines: Sequence[str], lower_lines: Sequence[str], other_separator: str | None) -> bool:
    """Whether `lower_lines` have equal word counts, and `other_separator` occurs only in numbers such as 1,5."""
    if other_separator not in (None, ","):
        return False
    words = (word[0] for line in lower_lines for word in _WORD.finditer(line))
    if other_separator and any(map(_has_separating_comma, words)):
        return False
    rows = [_WORD.findall(line) for line in lower_lines]
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    if any(map(is_number, rows[-1])) or len(rows[0]) > 2:
        return True
    # Two words with one space between them are a name, such as Poa annua, unless quotes or padding separate them.
    has_two_words = all(len(_WORD.findall(line)) == 2 for line in lines)
    return has_two_words and any('"' in line or "  " in line for line in lower_lines)


def _has_separating_comma(word: str) -> bool:
    return "," in _QUOTED.sub("", word) and not is_number(word)
