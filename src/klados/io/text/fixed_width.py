"""Find the columns of aligned text whose cells may hold spaces or be blank."""

import re
from collections.abc import Sequence
from itertools import pairwise

from klados.io.parsing.patterns import is_blank, is_number, is_value

_MAX_TITLE_LINES = 30


def find_column_boundaries(lines: Sequence[str]) -> tuple[int, ...]:
    """Return the offsets at which the columns start, or none if the non-blank `lines` are not an aligned table."""
    lines = [line.rstrip() for line in lines]
    first_body_index = min(max(len(lines) // 3, 1), _MAX_TITLE_LINES)
    if len(lines) < 3 or any('"' in line or "\t" in line for line in lines[first_body_index:]):
        return ()
    gutter_count = len(_find_word_starts(lines[first_body_index:]))
    for header_index in range(first_body_index + 1):
        header, *body = lines[header_index:]
        starts = _find_word_starts(lines[header_index:])
        boundaries = _merge_columns(header, body, starts)
        # A title covers most of the gutters that the rows leave.
        if len(boundaries) > 1 and 2 * len(starts) > gutter_count and _is_table(header, body, boundaries):
            return boundaries
    return ()


def split_line(line: str, boundaries: Sequence[int]) -> list[str]:
    """Return the cells of `line`. A line that crosses a boundary, such as a title, is one cell."""
    line = line.rstrip()
    if any(line[offset - 1 : offset].strip() for offset in boundaries[1:]):
        return [line]
    return [line[start:end].strip() for start, end in pairwise([*boundaries, None])] if line else []


def _find_word_starts(lines: Sequence[str]) -> list[int]:
    """Return the offsets after each gutter, which is a range of offsets that are blank in every line."""
    used_offsets = {offset for line in lines for offset, character in enumerate(line) if character != " "}
    return sorted(offset for offset in used_offsets if offset - 1 not in used_offsets)


def _merge_columns(header: str, body: Sequence[str], starts: Sequence[int]) -> tuple[int, ...]:
    """A gutter inside a column, between the words of its cells or of its name, has no name or no cell after it."""
    boundaries = [0]
    for start, end in pairwise([*starts[1:], max(map(len, [header, *body]))]):
        if header[start:end].strip() and any(line[start:end].strip() for line in body):
            boundaries.append(start)
    return tuple(boundaries)


def _is_table(header: str, body: Sequence[str], boundaries: Sequence[int]) -> bool:
    """Some column holds only values or the lines are padded, and no cell holds several numbers."""
    columns = list(zip(*(split_line(line, boundaries) for line in body)))
    cells = [cell for column in columns for cell in column if " " in cell]
    if any(all(map(is_number, cell.split())) for cell in cells):
        return False
    has_values = any(all(is_value(cell) or is_blank(cell) for cell in column) for column in columns)
    return has_values or all(re.search(r"\S  +\S", line) for line in (header, body[0]))
