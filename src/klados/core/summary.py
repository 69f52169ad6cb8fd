"""A result's summary, as plain text for a terminal and as HTML for a notebook or a report."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest

import numpy as np

from klados.runtime.arrays import Array

type SummaryColumn = Sequence[object] | Array

_MAX_ROWS = 40
_MAX_CELL_WIDTH, _MAX_LINE_WIDTH = 70, 120
_THOUSANDS_SEPARATOR_THRESHOLD = 10_000  # a smaller number may be a year
_TIME_UNITS = [np.timedelta64(1, unit) for unit in ("D", "m", "s", "ms", "us")]
_MIN_TIME_STEPS = 5  # between the least and the greatest of the displayed means
_NUMBER_PATTERN = re.compile(r"([-<]?[0-9][0-9,.]*(e[+-][0-9]+)?%?)?")


def escape_control_characters(text: object) -> str:
    """Return `text` with control characters escaped, so that it cannot control a terminal or corrupt an SVG file."""
    return "".join(ascii(character)[1:-1] if _is_unsafe(character) else character for character in str(text))


def _is_unsafe(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Cs") or character in "\ufffe\uffff"


def format_center(value: object, is_rating: bool) -> str:
    """Format one cell of a centre. All ratings have two decimals, so that a battery has one precision."""
    return f"{value:z.2f}" if is_rating and isinstance(value, float) and value == value else format_value(value, 4)


def format_value(value: object, digits: int = 6) -> str:
    """Format `value` for display, with `digits` significant digits for a float, and as empty text if it is missing."""
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto")).replace("T", " ")
    if isinstance(value, np.timedelta64):
        return str(value.astype("m8[us]").item())
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        return escape_control_characters(value)
    separator = "," if abs(float(value)) >= _THOUSANDS_SEPARATOR_THRESHOLD else ""
    if isinstance(value, int | np.integer):
        return f"{value:{separator}}"
    omits_decimals = 10**digits / 10 <= abs(float(value)) < 1e15
    return f"{value:{separator}.0f}" if omits_decimals else f"{value:{separator}.{digits}g}"


def round_mean_times(values: Array) -> Array:
    """Round mean dates or durations to the coarsest unit that resolves their range. Other `values` are unchanged."""
    if values.dtype.kind not in "mM" or not len(known := values[~np.isnat(values)]):
        return values
    step = (known.max() - known.min()) / _MIN_TIME_STEPS or np.timedelta64(1, "s")
    if values.dtype.kind == "m":  # a short duration must not round to 0 beside a long one
        step = min(step, abs(known).min() / _MIN_TIME_STEPS or step)
    unit = next((unit for unit in _TIME_UNITS if unit <= step), _TIME_UNITS[-1])
    shifted: Array = values + unit.astype("m8[us]") // 2  # `astype` truncates
    return shifted.astype(f"{values.dtype.kind}8[{np.datetime_data(unit.dtype)[0]}]")


def format_p_value(p_value: float) -> str:
    """Format `p_value` with three decimals, and never as 0."""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_distinct_values(values: Array, min_digits: int = 6) -> list[str]:
    """Format `values` with the fewest digits, from `min_digits`, that keep distinct values distinct."""
    candidates = ([format_value(value, digits) for value in values] for digits in range(min_digits, 18))
    return next((texts for texts in candidates if len(set(texts)) >= len(set(values.tolist()))), list(map(str, values)))


def format_percentages(shares: Iterable[float]) -> list[str]:
    return ["" if np.isnan(share) else f"{share:.1%}" for share in shares]


@dataclass(frozen=True)
class SummaryTable:
    """As text, a long cell is wrapped in the first column, which labels the rows, and is cut short in any other."""

    caption: str
    columns: Mapping[str, SummaryColumn]

    @property
    def numeric_flags(self) -> list[bool]:
        return [
            all(not isinstance(value, str) or _NUMBER_PATTERN.fullmatch(value) for value in values[:_MAX_ROWS])
            for values in self.columns.values()
        ]

    def format_cells(self) -> list[list[str]]:
        """Return the header and at most _MAX_ROWS rows as text, and then the number of omitted rows."""
        columns = list(self.columns.values())
        body = [[format_value(value) for value in row] for row in zip(*(values[:_MAX_ROWS] for values in columns))]
        if (omitted_count := len(columns[0]) - _MAX_ROWS) > 0:
            body.append([f"+{omitted_count:,}", *[""] * (len(columns) - 1)])
        return [[escape_control_characters(name) for name in self.columns], *body]

    def to_text(self) -> str:
        rows = [
            line
            for label, *cells in self.format_cells()
            for line in zip_longest(
                _wrap_text(label, _MAX_CELL_WIDTH), *([_shorten_cell(cell)] for cell in cells), fillvalue=""
            )
        ]
        widths = [max(map(len, column)) for column in zip(*rows)]
        pads = [str.rjust if numeric else str.ljust for numeric in self.numeric_flags]
        lines = ["  ".join(pad(cell, width) for cell, width, pad in zip(row, widths, pads)).rstrip() for row in rows]
        return "\n".join([escape_control_characters(self.caption), *lines] if self.caption else lines)

    def to_html(self) -> str:
        alignments = ["right" if numeric else "left" for numeric in self.numeric_flags]
        rows = "".join(
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:{alignment}">{escape(cell)}</{tag}>'
                for cell, alignment in zip(row, alignments)
            )
            + "</tr>"
            for row_index, row in enumerate(self.format_cells())
            for tag in ["td" if row_index else "th"]
        )
        return f"<table><caption>{escape(self.caption)}</caption>{rows}</table>"


def _shorten_cell(cell: str) -> str:
    return cell if len(cell) <= _MAX_CELL_WIDTH else cell[: _MAX_CELL_WIDTH - 1] + "…"


def _wrap_text(text: str, width: int) -> list[str]:
    """Return the lines of `text`. Those after the first are indented further."""
    indent = " " * (len(text) - len(text.lstrip()) + 2)
    return (
        [text] if len(text) <= width else textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)
    )


@dataclass(frozen=True)
class TextSection:
    heading: str
    lines: Sequence[str]

    def to_text(self) -> str:
        lines = (part for line in self.lines for part in _wrap_text(escape_control_characters(line), _MAX_LINE_WIDTH))
        return "\n  ".join([escape_control_characters(self.heading), *lines])

    def to_html(self) -> str:
        items = "".join(f"<li>{escape(escape_control_characters(line))}</li>" for line in self.lines)
        return f"<section><h4>{escape(escape_control_characters(self.heading))}</h4><ul>{items}</ul></section>"


@dataclass(frozen=True)
class Summary:
    title: str
    notes: Sequence[str] = ()
    parts: Sequence[SummaryTable | TextSection] = ()

    def __str__(self) -> str:
        head = "\n".join(map(escape_control_characters, [self.title, *self.notes]))
        return "\n\n".join([head, *(part.to_text() for part in self.parts)])

    def to_html(self) -> str:
        notes = "".join(f"<br>{escape(escape_control_characters(note))}" for note in self.notes)
        head = f"<p><strong>{escape(escape_control_characters(self.title))}</strong>{notes}</p>"
        # These CSS classes stop MathJax in a notebook from parsing dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{head}{"".join(part.to_html() for part in self.parts)}</div>'
        )
