"""One variable of an SPSS or Stata file: its codes, value labels, missing codes and time format."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from klados.data.answer_labels import NONRESPONSE_LABEL
from klados.data.categories import create_nominal_dtype
from klados.data.inference.missing_codes import NONRESPONSE_CODES
from klados.data.inference.rating_scales import MAX_POINT_COUNT, has_anchors
from klados.io.options import MissingCodes, mask_values

type Code = float | str

_COMMON_MISSING_CODES = NONRESPONSE_CODES | {7, 8, 9}


class TimeFormat(NamedTuple):
    """How a number encodes a time: as a count of units since `epoch`."""

    kind: Literal["date", "datetime", "duration"]
    microseconds_per_unit: float
    epoch: dt.datetime

    def convert_numbers(self, numbers: pl.Series) -> pl.Series:
        microseconds = (numbers.cast(pl.Float64) * self.microseconds_per_unit).round().cast(pl.Int64, strict=False)
        durations = microseconds.cast(pl.Duration("us"))
        if self.kind == "duration":
            return durations
        times = durations + self.epoch
        return times.cast(pl.Date) if self.kind == "date" and (times.dt.truncate("1d") == times).all() else times


class ParsedVariable(NamedTuple):
    """A variable as a typed column.

    Attributes:
        missing_values: The missing codes that occur or have a label, and those labels.
        ambiguous_labels: The labelled codes among quantities that may be undeclared missing codes.
        nonresponse_labels: The labels of undeclared codes that were taken as missing.
        level_codes: The number that each level or value label has if the variable is read as numbers.
    """

    values: pl.Series
    missing_values: tuple[Hashable, ...]
    ambiguous_labels: Mapping[float, str]
    nonresponse_labels: Sequence[str]
    level_codes: Mapping[str, float] = frozendict()


@dataclass(frozen=True)
class LabelledVariable:
    """One column, as the file declares it.

    Attributes:
        cells: Numbers or text. Stata's missing codes .a to .z come as letters among the numbers.
        missing_ranges: The bounds of each range of codes that SPSS declares missing.
        missing_letters: The letters among `cells`, if those are numbers.
    """

    cells: Sequence[Code | None]
    labels: Mapping[Code, str]
    missing_ranges: Sequence[tuple[Code, Code]]
    missing_letters: Collection[str]
    is_text: bool
    is_ordinal: bool
    time_format: TimeFormat | None

    @cached_property
    def _values(self) -> pl.Series:
        """The cells as text or floats, with null for empty text, NaN and missing letters."""
        if self.is_text:
            texts = pl.Series(self.cells, dtype=pl.String)
            return mask_values(texts, texts == "")
        return pl.Series(pl.Series(self.cells, dtype=pl.Float64, strict=False).to_numpy(), nan_to_null=True)

    @cached_property
    def _distinct_codes(self) -> set[Code]:
        cells = map(self.cells.__getitem__, self._values.arg_unique().to_list())
        return {code for code in cells if code is not None and code == code and code != ""}.union(self.missing_letters)

    def parse_column(self, user_codes: MissingCodes, as_numbers: bool) -> ParsedVariable:
        """Return the column: as levels if it is categorical, unless `as_numbers` asks for its codes."""
        if not (self.labels or self.missing_ranges or self.missing_letters or user_codes.texts):
            return ParsedVariable(self._convert_cells(self._find_default_markers(user_codes)), (), {}, [])
        user_codes.record_matches(chain(self._distinct_codes, map(self.labels.get, self._distinct_codes)))
        missing = self._find_missing_codes(user_codes)
        present_codes = self._distinct_codes - missing
        labels = {code: label for code, label in self.labels.items() if code not in missing}
        is_categorical = self._is_categorical(present_codes, labels)
        is_checked = user_codes.includes_defaults and not self.is_text
        nonresponses = _find_nonresponses(present_codes, labels) if is_checked else {}
        if is_categorical and (self.is_text or not as_numbers):
            levels = _name_levels({*present_codes, *labels}, labels)
            dtype = pl.Enum(list(levels.values())) if self.is_ordinal else create_nominal_dtype(levels.values())
            values = self._map_cells(levels, dtype)
            level_codes = {
                level: math.nan if code in nonresponses else code
                for code, level in levels.items()
                if not isinstance(code, str)
            }
            return ParsedVariable(values, self._list_with_labels(missing), {}, [], level_codes)

        point_labels = {code: label for code, label in labels.items() if code not in nonresponses}
        level_codes = {label.strip(): float(code) for code, label in point_labels.items() if is_checked}
        if not (as_numbers or _is_anchored_scale(present_codes - nonresponses.keys(), point_labels)):
            values = self._convert_cells(missing)
            return ParsedVariable(values, self._list_with_labels(missing), nonresponses, [], level_codes)
        missing |= nonresponses.keys()
        return ParsedVariable(
            self._convert_cells(missing), self._list_with_labels(missing), {}, [*nonresponses.values()], level_codes
        )

    def format_cells(self) -> pl.Series:
        """Return the column for output: with its missing codes, and with labels in place of categorical codes."""
        if not (self.labels or self.missing_letters):
            return self._convert_cells()
        codes, missing = self._distinct_codes, self._find_missing_codes(MissingCodes())
        valid_labels = {code: label for code, label in self.labels.items() if code not in missing}
        letters: dict[Code, str] = {letter: f".{letter}" for letter in self.missing_letters}
        if self._is_categorical(codes - missing, valid_labels):
            return self._map_cells(_name_levels({*codes, *self.labels}, letters | dict(self.labels)), pl.String())
        numbers = self._convert_cells()
        if not letters:
            return numbers
        texts = {code: format_code(value) for code, value in zip(self.cells, numbers) if value is not None}
        return pl.Series(list(map((texts | letters).get, self.cells)), dtype=pl.String)

    def _is_missing_letter(self, code: Code) -> bool:
        return isinstance(code, str) and not self.is_text

    def _find_default_markers(self, user_codes: MissingCodes) -> set[Code]:
        """Return `NA` if it is among the texts, as R writes a missing one. Among two-letter codes it is Namibia."""
        if not (self.is_text and user_codes.includes_defaults) or "NA" not in self._values:
            return set()
        return set() if self._values.str.contains("^[A-Z]{2}$").all() else {"NA"}

    def _find_missing_codes(self, user_codes: MissingCodes) -> set[Code]:
        """Return the missing codes that occur or have a label."""
        codes = {*self._distinct_codes, *self.labels}
        listed_codes = {*user_codes.numbers, *user_codes.texts}
        listed_codes.update(code for code, label in self.labels.items() if label in user_codes.texts)
        missing = {code for code in codes if code in listed_codes or self._is_missing_letter(code) or code != code}
        for low, high in self.missing_ranges:
            missing |= {code for code in codes - missing if low <= code <= high}  # type: ignore[operator]
        return missing

    def _is_categorical(self, present_codes: set[Code], labels: Mapping[Code, str]) -> bool:
        """Labels name categories if nearly every code has one. On a scale, only the ends and perhaps the middle do."""
        unlabelled = present_codes - labels.keys()
        if not labels or self.time_format:
            return False
        category_count = sum(not NONRESPONSE_LABEL.fullmatch(label) for label in labels.values())
        return not unlabelled or self.is_text or (2 * len(unlabelled) < category_count and category_count > 2)

    def _map_cells(self, levels: Mapping[Code, str], dtype: pl.DataType) -> pl.Series:
        """Return the level of each cell, or null if `levels` lacks its code."""
        if self.is_text or self.missing_letters:
            return pl.Series([None if code is None else levels.get(code) for code in self.cells], dtype=dtype)
        numbers = self._values.to_numpy()
        distinct_numbers = np.unique(numbers)
        distinct_levels = pl.Series(list(map(levels.get, distinct_numbers.tolist())), dtype=dtype)
        return distinct_levels.gather(np.searchsorted(distinct_numbers, numbers))

    def _convert_cells(self, missing_codes: Collection[Code] = ()) -> pl.Series:
        """Return the cells in the variable's type, with null for `missing_codes`."""
        values = self._values
        if codes := [code for code in missing_codes if not self._is_missing_letter(code)]:
            values = mask_values(values, values.is_in(pl.Series(codes, dtype=values.dtype).implode()))
        if self.is_text:
            return values
        if self.time_format:
            return self.time_format.convert_numbers(values)
        integers = values.cast(pl.Int64, strict=False)  # SPSS stores every number as a float
        is_integer = 0 < values.count() == ((integers == values) & (values < 2**53) & (values > -(2**53))).sum()
        return integers if is_integer else values

    def _list_with_labels(self, codes: set[Code]) -> tuple[Hashable, ...]:
        return tuple(sorted({*codes, *(self.labels[code] for code in codes if code in self.labels)}, key=str))


def _is_anchored_scale(present_codes: set[Code], labels: Mapping[Code, str]) -> bool:
    """Whether the codes are those of a rating scale with labelled ends, beside which a non-answer is no quantity."""
    scores = sorted(int(code) for code in present_codes if not isinstance(code, str) and float(code).is_integer())
    if not scores or len(scores) < len(present_codes):
        return False
    points = range(scores[0] - 1, scores[-1] + 2) if scores[-1] - scores[0] < MAX_POINT_COUNT else scores
    return has_anchors({point: labels.get(point, "") for point in points if point in labels or point in present_codes})


def _find_nonresponses(present_codes: set[Code], labels: Mapping[Code, str]) -> dict[float, str]:
    """Return the labelled codes that are not quantities: by their label, or in any language by their position."""
    numbers = sorted(code for code in present_codes if not isinstance(code, str))
    labelled = {code: labels[code] for code in numbers if code in labels}
    scale_codes = [
        code for code in numbers if code not in labelled or (code >= 0 and code not in _COMMON_MISSING_CODES)
    ]
    if not labelled or not scale_codes:
        return {}
    outside_codes = _find_codes_outside_scale(labelled.keys(), scale_codes, labels)
    return {
        code: label for code, label in labelled.items() if NONRESPONSE_LABEL.fullmatch(label) or code in outside_codes
    }


def _find_codes_outside_scale(
    codes: Collection[float], scale_codes: Sequence[float], labels: Mapping[Code, str]
) -> set[float]:
    """Return the `codes` that lie below the sorted `scale_codes`, or above them by more than the scale's step."""
    low, high = scale_codes[0], scale_codes[-1]
    # A negative code whose opposite has a label is the left end of a symmetric scale.
    negative_codes = {code for code in codes if code < 0 <= low and -code not in labels}
    high_codes = [code for code in codes if code > high]
    max_step = max((upper - lower for lower, upper in pairwise(scale_codes)), default=1)
    if not high_codes or min(high_codes) - high <= max_step:
        return negative_codes
    return negative_codes | {code for code in high_codes if _is_high_missing_code(code, labels)}


def _is_high_missing_code(code: float, labels: Mapping[Code, str]) -> bool:
    is_separated = code in _COMMON_MISSING_CODES and _has_unused_codes_below(code, labels)
    return code >= 0 and (code in NONRESPONSE_CODES or is_separated)


def _has_unused_codes_below(code: float, labels: Mapping[Code, str]) -> bool:
    """Whether a scale has two labelled ends below `code`, and unused codes between them and it."""
    scale = [other for other in labels if not isinstance(other, str) and 0 <= other < min(code, 7)]
    return len(scale) > 1 and max(scale) + 1 not in labels


def _name_levels(codes: set[Code], labels: Mapping[Code, str]) -> dict[Code, str]:
    """Return each code's label or else the code, in the order of the codes. Codes that share a label are appended."""
    ordered_codes = sorted(codes, key=lambda code: (isinstance(code, str), code))
    texts = [labels.get(code, "").strip() or format_code(code) for code in ordered_codes]
    counts = Counter(texts)
    return {
        code: text if counts[text] == 1 else f"{text} ({format_code(code)})" for code, text in zip(ordered_codes, texts)
    }


def format_code(code: object) -> str:
    return str(int(code) if isinstance(code, float) and code.is_integer() else code)
