"""`CoverEncoding`, the derivation of a species' cover or abundance, in which a blank means absent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from klados.data.column import Column, Level
from klados.errors import InputError
from klados.runtime.arrays import find_first_true

# Braun-Blanquet codes on the ordinal scale of van der Maarel (1979).
_LETTER_CODES = {"r": 1, "+": 2, "2m": 4, "2a": 5, "2b": 6}
_NUMBER_CODES: dict[float, int] = {0: 0, 1: 3, 2: 5, 3: 7, 4: 8, 5: 9}
_ABSENCE_MARKS = ".", "-", "–", "—", "·"


@dataclass(frozen=True)
class CoverEncoding:
    """A column of cover values, which become non-negative numbers with 0 for absent.

    Attributes:
        is_coded: Whether the table holds Braun-Blanquet codes, which become 1 to 9. Otherwise it holds amounts.
    """

    is_coded: bool = False

    @classmethod
    def from_columns(cls, columns: Sequence[Column]) -> CoverEncoding:
        """Return the one encoding of all `columns`, since a species that has only 1, 2 and 3 may be coded too."""
        return cls(any(map(has_letter_codes, columns)))

    def apply(self, column: Column) -> list[Column]:
        if column.levels is None and not self.is_coded and column.values.dtype.kind in "iuf":
            amounts = np.where(column.is_missing(), 0.0, column.to_floats())
        else:
            column = column.to_categorical()
            amounts = np.array([0.0, *map(self._parse_level, column.levels or ())])[column.values]
        if not (is_valid := amounts >= 0).all():
            raise InputError(self._format_error(column, find_first_true(~is_valid)))
        return [Column(column.name, "numeric", amounts)]

    def list_known_values(self) -> dict[str, int | None]:
        """Return the number that each code and each mark of absence stands for."""
        codes = _LETTER_CODES | {str(code): number for code, number in _NUMBER_CODES.items()}
        return {**dict.fromkeys(_ABSENCE_MARKS, 0), **(codes if self.is_coded else {})}

    def _parse_level(self, level: Level) -> float:
        """Return the amount of `level`, or NaN if it has none."""
        text = _normalize_code(level)
        if text in _ABSENCE_MARKS:
            return 0
        if text in _LETTER_CODES:
            return _LETTER_CODES[text] if self.is_coded else np.nan
        try:
            number = float(level)
        except TypeError, ValueError:
            return np.nan
        return _NUMBER_CODES.get(number, np.nan) if self.is_coded else number

    def _format_error(self, column: Column, row: int) -> str:
        value = column.decode_values()[row : row + 1].tolist()[0]
        expected = "a Braun-Blanquet code (r + 1 2 2m 2a 2b 3 4 5)" if self.is_coded else "an amount of 0 or more"
        return (
            f"Row {row} of {column.title} holds {value!r}, which is not {expected}, as the other cover values are. "
            f"Correct it. If the column is not a species, give --ignore '{column.name}' (ignore= in Python)."
        )


def has_letter_codes(column: Column) -> bool:
    """Whether `column` holds a Braun-Blanquet code that is not a number."""
    return any(_normalize_code(level) in _LETTER_CODES for level in column.levels or ())


def has_presence(column: Column) -> bool:
    return any(_normalize_code(level) not in ("0", *_ABSENCE_MARKS) for level in column.to_categorical().levels or ())


def has_only_codes(column: Column) -> bool:
    """Whether every value of `column` is a Braun-Blanquet code or an absence."""
    try:
        CoverEncoding(is_coded=True).apply(column)
    except InputError:
        return False
    return True


def _normalize_code(level: Level) -> str:
    return str(level).strip().lower()
