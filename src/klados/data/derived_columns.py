"""Columns that are transformed before clustering: checkboxes, multi-select lists and binned numbers.

`ratings` and `cover` hold the other two transforms.

Each transform is a `Derivation`: plain data that a model saves, so that new rows are derived in the same way.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from klados.data.column import ABSENT_WORDS, PRESENT_WORDS, Column
from klados.data.cover import CoverEncoding
from klados.data.ratings import RatingScale
from klados.errors import InputError

_CHECKED_WORDS = PRESENT_WORDS | {"x", "✓", "✔", "on", "checked", "selected", "ticked"}
UNCHECKED_WORDS = ABSENT_WORDS | {"off", "unchecked", "not selected"}
_LIST_SEPARATORS = (";", "|", ",")
_MAX_OPTIONS = 1000
_MIN_WRITE_IN_ROW_COUNT = 100  # in a smaller table, a listed option may well have one row


@dataclass(frozen=True)
class CheckboxEncoding:
    """A checkbox column, which holds its label or a missing value. A missing value means unchecked."""

    def apply(self, column: Column) -> list[Column]:
        categorical = column.to_categorical()
        is_checked = [
            False,
            *(_format_value(level).lower() not in UNCHECKED_WORDS for level in categorical.levels or ()),
        ]
        return [Column.from_booleans(column.name, np.array(is_checked)[categorical.values])]


@dataclass(frozen=True)
class MultiSelectEncoding:
    """A multi-select column of lists such as `Bus;Tram`, split into a boolean indicator for each option."""

    separator: str
    options: tuple[str, ...]

    @classmethod
    def from_column(cls, column: Column) -> MultiSelectEncoding:
        """Infer the separator and the options from `column`. Omit write-ins, which would identify their rows."""
        categorical = column.to_categorical()
        cells = [_format_value(level) for level in categorical.levels or ()]
        separator, row_counts = _detect_separator(cells), Counter[str]()
        for cell, row_count in zip(cells, np.bincount(categorical.values, minlength=len(cells) + 1)[1:].tolist()):
            row_counts.update(dict.fromkeys(_split_options(cell, separator), row_count))
        min_row_count = 2 if len(column.values) >= _MIN_WRITE_IN_ROW_COUNT else 0
        options = sorted(option for option, row_count in row_counts.items() if row_count >= min_row_count)
        if not 0 < len(options) <= _MAX_OPTIONS:
            raise InputError(
                f"The {column.title} splits into {len(options):,} options, where 1 to {_MAX_OPTIONS:,} are "
                "allowed. Leave it out, or give it the type 'nominal'."
            )
        return cls(separator, tuple(options))

    def apply(self, column: Column) -> list[Column]:
        categorical = column.to_categorical()
        selections = [
            set(),
            *(set(_split_options(_format_value(level), self.separator)) for level in categorical.levels or ()),
        ]
        indicators = []
        for option, name in zip(self.options, self.get_indicator_names(column.name)):
            is_checked = np.array([option in selection for selection in selections])
            indicators.append(Column.from_booleans(name, is_checked[categorical.values]))
        return indicators

    def get_indicator_names(self, source_column: object) -> list[str]:
        return [f"{source_column}: {option}" for option in self.options]


@dataclass(frozen=True)
class Bins:
    """A numeric column cut into right-closed intervals, which become nominal levels."""

    cuts: tuple[float, ...]
    labels: tuple[str, ...]

    def apply(self, column: Column) -> list[Column]:
        if column.levels is not None and set(column.levels) <= set(self.labels):
            return [column]  # a table of centres, which holds the labels
        numbers = column.as_kind("numeric").to_floats()
        codes = np.where(np.isnan(numbers), 0, np.searchsorted(self.cuts, numbers) + 1)
        return [Column.from_codes(column.name, codes, self.labels, ordered=True).as_kind("nominal")]


Derivation = (
    CheckboxEncoding | MultiSelectEncoding | Bins | RatingScale | CoverEncoding
)  # a plain union, for `isinstance`


def find_checkbox_columns(columns: Sequence[Column]) -> list[Column]:
    """Return the columns that have missing values and one other value, which is a check mark or the column's label.

    If two or more such columns hold text, they are checkboxes whatever their values.
    """
    candidates = [(column, text) for column in columns if (text := _find_only_value(column)) is not None]
    has_several_text_columns = sum(column.levels is not None for column, _ in candidates) > 1
    return [
        column
        for column, text in candidates
        if text in _CHECKED_WORDS
        or text in str(column.name).lower()
        or (has_several_text_columns and column.levels is not None)
    ]


def _find_only_value(column: Column) -> str | None:
    """Return the only value of `column` in lower case, if it also has missing values and may be a checkbox."""
    if column.values.dtype.kind not in "uf" or _has_two_texts(column, column.values[:30].tolist()):
        return None  # most columns have two distinct values in their first rows
    texts = set(_iterate_texts(column, np.unique(column.values).tolist()))
    if len(texts) != 1 or not column.is_missing().any():
        return None
    return None if texts <= UNCHECKED_WORDS else texts.pop()


def _has_two_texts(column: Column, values: list[float]) -> bool:
    texts = _iterate_texts(column, values)
    first_text = next(texts, None)
    return any(text != first_text for text in texts)


def _iterate_texts(column: Column, values: list[float]) -> Iterator[str]:
    """Yield the lower-case text of each non-missing one of `values`, which are numbers or codes of `column`."""
    if (levels := column.levels) is None:
        return (_format_value(value).lower() for value in values if value == value)
    return (_format_value(levels[int(code) - 1]).lower() for code in values if code)


def is_multi_select(cells: Sequence[str]) -> bool:
    """Return True if the distinct `cells` are combinations of fewer options, as `Bus;Tram` and `Bus;Car` are."""
    separator = _detect_separator(cells)
    lists = [_split_options(cell, separator) for cell in cells]
    option_count = len({option for options in lists for option in options})
    has_varying_length = len({len(options) for options in lists}) > 1  # unlike "County, State"
    is_reused = sum(map(len, lists)) >= 1.5 * option_count
    return has_varying_length and is_reused and (separator != "," or option_count <= len(cells))


def _detect_separator(cells: Sequence[str]) -> str:
    return next(
        (separator for separator in _LIST_SEPARATORS if any(separator in cell for cell in cells)), _LIST_SEPARATORS[0]
    )


def _split_options(cell: str, separator: str) -> list[str]:
    return [option.strip() for option in cell.split(separator) if option.strip()]


def _format_value(value: object) -> str:
    """Return `value` as stripped text, with no decimal point for an integral float."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
