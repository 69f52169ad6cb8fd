"""One typed column: numeric values in their input dtype, or integer codes into a tuple of levels."""

import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress, count
from typing import Any, Literal

import numpy as np

from klados.data.level_order import sort_by_meaning
from klados.errors import InputError, format_list, resolve_option
from klados.runtime.arrays import Array, find_first_true

type Level = Any  # a categorical value in a user's data
type Kind = Literal["numeric", "ordinal", "nominal", "asymmetric_binary"]
KINDS: dict[str, Kind] = {
    "numeric": "numeric",
    "ordinal": "ordinal",
    "nominal": "nominal",
    "asymmetric_binary": "asymmetric_binary",
}
PRESENT_WORDS = {"1", "1.0", "true", "t", "yes", "y", "present", "presence", "oui", "si", "sí", "sim", "ja"}
ABSENT_WORDS = {"0", "0.0", "false", "f", "no", "n", "absent", "absence", "non", "não", "nein"}
_MIN_TRANSLATED_COUNT = 2000


@lru_cache
def get_code_dtype(level_count: int) -> np.dtype:
    """Return the smallest dtype for the codes 0 to `level_count`, and one more for an unseen level."""
    return np.min_scalar_type(level_count + 1)


def to_object_array(items: Sequence[object]) -> Array:
    """Return a 1-D object array of `items`, even if they are tuples."""
    return np.fromiter(items, object, len(items))


def normalize_level(level: object) -> object:
    """Return text in Unicode's composed form (NFC), None for blank text, and any other value unchanged."""
    if not isinstance(level, str):
        return level
    return unicodedata.normalize("NFC", level) if level.strip() else None


def is_normalized_level(level: object) -> bool:
    return not isinstance(level, str) or (bool(level.strip()) and unicodedata.is_normalized("NFC", level))


def translate_codes(codes: Array, lookup: Array) -> Array:
    """Return `lookup[codes]`. NumPy would first widen one-byte codes to eight bytes."""
    if len(codes) < _MIN_TRANSLATED_COUNT or not codes.dtype == lookup.dtype == np.uint8:
        return lookup.take(codes)
    return np.frombuffer(bytearray(codes.data).translate(lookup.tobytes()[:256].ljust(256)), np.uint8)


def recode_values(
    codes: Array, levels: tuple[Level, ...], target_levels: tuple[Level, ...]
) -> tuple[Array, tuple[Level, ...]]:
    """Convert `codes` into `levels` to codes into `target_levels`, and return those with any missing level appended."""
    if levels == target_levels:
        return codes, target_levels  # equal levels may differ in type, as 1 and True do
    code_by_level = dict(zip(target_levels, count(1)))
    lookup = [0] + [code_by_level.setdefault(level, len(code_by_level) + 1) for level in levels]
    return translate_codes(codes, np.array(lookup, get_code_dtype(len(code_by_level)))), tuple(code_by_level)


def restore_from_floats(numbers: Array, dtype: str) -> Array:
    """Invert `Column.to_floats` for a numeric column of `dtype`."""
    kind = np.dtype(dtype).kind
    values: Array = np.round(numbers * 1e6).astype(f"{kind}8[us]") if kind in "mM" else numbers
    return values


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, dates or durations if `levels` is None. Otherwise code c means `levels[c - 1]`, and 0 is missing.

    Attributes:
        declared_levels: The order in which a file lists nominal levels. It orders output, and never affects a fit.
    """

    name: Hashable
    kind: Kind
    values: Array
    levels: tuple[Level, ...] | None = None
    declared_levels: tuple[str, ...] | None = None

    @classmethod
    def from_codes(cls, name: Hashable, codes: Array, levels: Sequence[Level], ordered: bool = False) -> Column:
        """Create a column from `codes` into `levels`. Unordered levels are sorted, to be independent of row order.

        Empty text is missing, as it is in a file, and text that is canonically equivalent in Unicode is one level.
        """
        if not all(map(is_normalized_level, levels)):
            normalized = list(map(normalize_level, levels))
            levels = [level for level in dict.fromkeys(normalized) if level is not None]
            code_by_level = {level: code for code, level in enumerate(levels, 1)}
            codes = np.array([0, *(code_by_level.get(level, 0) for level in normalized)])[codes]
        column = cls(name, "ordinal", codes.astype(get_code_dtype(len(levels)), copy=False), tuple(levels))
        if ordered:
            return column
        try:
            sorted_levels = sorted(levels)
        except TypeError:
            sorted_levels = sorted(levels, key=lambda level: (type(level).__name__, str(level)))
        return replace(column.recode_levels(sorted_levels), kind="nominal")

    @classmethod
    def from_booleans(cls, name: Hashable, flags: Array) -> Column:
        return cls(name, "nominal", flags.astype(np.uint8) + np.uint8(1), (False, True))

    @property
    def title(self) -> str:
        return f"column {self.name!r}"

    @property
    def is_boolean(self) -> bool:
        return self.levels is not None and all(isinstance(level, bool) for level in self.levels)

    def is_missing(self) -> Array:
        missing: Array = np.isnan(self.values) if self.levels is None else self.values == 0
        return missing

    def take(self, rows: Array | slice) -> Column:
        return Column(self.name, self.kind, self.values[rows], self.levels, self.declared_levels)

    def decode_values(self) -> Array:
        """Return the decoded values: levels in place of codes, with None for a missing level."""
        if self.levels is None:
            return self.values
        cells: Array = to_object_array([None, *self.levels])[self.values]
        return cells

    def to_floats(self) -> Array:
        """Return floats with NaN for missing values: numbers, seconds for dates and durations, or else the codes."""
        if self.levels is not None:
            return np.where(self.values == 0, np.nan, self.values.astype(np.float64))
        if self.values.dtype.kind in "mM":
            duration = self.values - np.datetime64(0, "s") if self.values.dtype.kind == "M" else self.values
            seconds: Array = duration / np.timedelta64(1, "s")
            return seconds
        return self.values.astype(np.float64, copy=False)

    def mask_missing_codes(self, codes: Sequence[Hashable]) -> Column:
        """Return the column with each value in `codes`, or whose text is in `codes`, replaced by a missing value."""
        if self.levels is not None:
            return self._select_levels([level not in codes and str(level) not in codes for level in self.levels])
        numbers = [code for code in codes if isinstance(code, int | float)]
        if self.values.dtype.kind not in "iuf" or not (is_code := np.isin(self.values, numbers)).any():
            return self
        return replace(self, values=np.where(is_code, np.nan, self.values))

    def drop_weightless_levels(self, has_weight: Array) -> Column:
        """Return the column without the nominal levels that occur only outside `has_weight`, which become missing."""
        if self.levels is None or self.kind != "nominal":
            return self
        is_kept = np.ones(len(self.levels) + 1, bool)
        is_kept[self.values[~has_weight]] = False
        is_kept[self.values[has_weight]] = True
        return self if is_kept[1:].all() else self._select_levels(is_kept[1:].tolist())

    def _select_levels(self, is_kept: list[bool]) -> Column:
        new_codes = np.append(0, np.cumsum(is_kept) * is_kept).astype(self.values.dtype)
        return replace(self, values=new_codes[self.values], levels=tuple(compress(self.levels or (), is_kept)))

    def as_kind(self, kind: str | Sequence[Level]) -> Column:
        """Return the column converted to `kind`. A sequence of levels makes it ordinal in that order."""
        if not isinstance(kind, str):
            return self._to_ordinal(list(kind))
        if kind == self.kind:
            return self
        target_kind = resolve_option("column type", kind, KINDS)
        if target_kind == self.kind:
            return self
        if target_kind == "numeric":
            return self._parse_numbers()
        if target_kind == "ordinal" and self.declared_levels and set(self.levels or ()) <= set(self.declared_levels):
            return self._to_ordinal(list(self.declared_levels))
        column = self.to_categorical()
        assert column.levels is not None
        if (
            target_kind == "ordinal"
            and len(column.levels) > 2
            and any(isinstance(level, str) for level in column.levels)
        ):
            raise InputError(
                f"The levels of {self.title} have no known order: {format_list(column.levels)}. List them in order, "
                f"as in types={{{self.name!r}: ['low', 'high']}} or --types '{self.name}=low<high'."
            )
        return replace(column, kind=target_kind)

    def order_as_declared(self) -> Column:
        """Return a nominal column with its levels in the order of `declared_levels` or their text, for display."""
        order = self.kind == "nominal" and (self.declared_levels or sort_by_meaning(self.levels or ()))
        if not order:
            return self
        levels = set(self.levels or ())
        return self.recode_levels([level for level in order if level in levels])

    def to_categorical(self) -> Column:
        """Return the column with each distinct value as a level."""
        if self.levels is not None:
            return self
        is_missing = self.is_missing()
        distinct, codes = _factorize_values(
            self.values[~is_missing] if is_missing.any() else np.ascontiguousarray(self.values)
        )
        if len(codes) < len(is_missing):
            codes, observed_codes = np.zeros(len(is_missing), codes.dtype), codes
            codes[~is_missing] = observed_codes
        if distinct.dtype.kind in "mM":
            exact = distinct.astype(np.result_type(distinct, "m8[D]"))
            distinct = exact.astype(f"{exact.dtype.kind}8[us]")
            if not np.array_equal(distinct, exact):  # `datetime` has only microsecond resolution
                return Column(self.name, "nominal", codes, tuple(exact))
        elif distinct.dtype.kind == "f" and np.all(
            (distinct == np.rint(distinct)) & (abs(distinct) < np.float64(2**53))
        ):
            distinct = distinct.astype(np.int64)  # integers that were stored as floats to hold NaN
        return Column(self.name, "nominal", codes, tuple(distinct.tolist()))

    def recode_levels(self, levels: Sequence[Level]) -> Column:
        """Return the column coded by `levels`. Its levels that are not in `levels` are appended to them."""
        categorical = self.to_categorical()
        assert categorical.levels is not None
        codes, all_levels = recode_values(categorical.values, categorical.levels, tuple(levels))
        return Column(self.name, categorical.kind, codes, all_levels, categorical.declared_levels)

    def to_presence(self, present: object = None) -> Array:
        """Return for each row 1 for present, 0 for absent and NaN for missing. `present` names the present level."""
        column = self.to_categorical()
        assert column.levels is not None
        is_used = np.bincount(column.values, minlength=len(column.levels) + 1)[1:] > 0
        used_levels = list(compress(column.levels, is_used))
        flags = _mark_present_levels(column.levels, used_levels, present)
        if flags is None:
            raise InputError(
                f"The {self.title} is not binary (0/1, yes/no): it holds {format_list(used_levels)}. "
                f"{_get_binary_hint(used_levels)}."
            )
        presence: Array = np.array([np.nan, *flags])[column.values]
        return presence

    def _to_ordinal(self, levels: list[Level]) -> Column:
        categorical = self.to_categorical()
        level_by_text = {str(level): level for level in categorical.levels or ()}
        column = categorical.recode_levels(
            list(dict.fromkeys(level_by_text.get(str(normalize_level(level)), level) for level in levels))
        )
        if (is_invalid := column.values > len(levels)).any():
            row = find_first_true(is_invalid)
            level = column.decode_values()[row]
            raise InputError(f"Row {row} of {self.title} holds {level!r}, which its list of levels lacks. Add it.")
        return replace(column, kind="ordinal", levels=(column.levels or ())[: len(levels)])

    def _parse_numbers(self) -> Column:
        numbers, invalid_codes = [np.nan], []
        for code, level in enumerate(self.levels or (), 1):
            try:
                numbers.append(float(level))
            except TypeError, ValueError, OverflowError:
                numbers.append(np.nan)
                invalid_codes.append(code)
        if invalid_codes and (is_invalid := np.isin(self.values, invalid_codes)).any():
            row = find_first_true(is_invalid)
            raise InputError(
                f"Row {row} of {self.title} holds {self.decode_values()[row]!r}, which is not a number. "
                "Correct it, or leave the column out."
            )
        return Column(self.name, "numeric", np.array(numbers)[self.values])


def _mark_present_levels(levels: Sequence[Level], used_levels: list[Level], present: object) -> list[bool] | None:
    """Return whether each of `levels` means present, or None if `used_levels` are not binary."""
    if len(used_levels) > 2:
        return None
    if present is not None and present in used_levels:
        return [level == present for level in levels]
    if present is not None and len(used_levels) < 2:
        return [level == present or _to_word(level) in PRESENT_WORDS for level in levels]
    if set(map(_to_word, used_levels)) <= PRESENT_WORDS | ABSENT_WORDS:
        return [_to_word(level) in PRESENT_WORDS for level in levels]
    return None


def _to_word(level: Level) -> str:
    return str(level).strip().lower()


def _get_binary_hint(used_levels: list[Level]) -> str:
    if len(used_levels) > 1 and all(isinstance(level, int | float) for level in used_levels):
        return "For counts, give present='above 0'. For codes, name the present one, or declare the missing"
    return "Name the present one with present=" if len(used_levels) == 2 else "Recode it or leave it out"


def _factorize_values(values: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values, and the 1-based index of each of `values` among them."""
    if values.dtype.kind in "iuf" and len(values) > 200:
        low, high = values.min().item(), values.max().item()
        if -(2**31) < low <= high < min(low + len(values), 2**31):
            integers = values.astype(np.intp)
            if values.dtype.kind != "f" or np.array_equal(integers, values):  # counting is faster than sorting
                integers -= int(low)
                is_used = np.bincount(integers) > 0
                codes = np.cumsum(is_used)
                return np.flatnonzero(is_used) + int(low), codes.astype(get_code_dtype(int(codes[-1]))).take(integers)
    distinct = np.unique(values)
    return distinct, (np.searchsorted(distinct, values) + 1).astype(get_code_dtype(len(distinct)))
