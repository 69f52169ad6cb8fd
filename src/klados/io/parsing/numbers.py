"""Parse numbers in any locale's format. Text with two plausible values is reported as an ambiguity."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from klados.io.options import mask_values
from klados.io.parsing import patterns
from klados.io.parsing.decimals import DecimalEvidence, is_code_list
from klados.io.parsing.tokens import Tokens, create_nulls, extract_group
from klados.runtime.arrays import Array

_CELL_SEPARATOR = "\0"
_PLAIN_CELL = "|".join(
    [r"-?(0|[1-9][0-9]{0,17})([.,][0-9]+)?([eE][+-]?[0-9]+)?", *map(re.escape, patterns.MISSING), ""]
)
_PLAIN_COLUMN = rf"^({_PLAIN_CELL})(\x00({_PLAIN_CELL}))*$"
_DIGIT = re.compile("[0-9]")
_DECIMAL_CELL = re.compile(r"(?<![^\0])[^\0.,]*+[.,][^\0]*")
_UNITS_HINT = "Convert them to one, give the column a type such as nominal, or choose other --columns."
_AMOUNT_WITH_UNIT = r"^(.*[0-9]) ?([^0-9 ]{1,12})$"
_MIN_AMOUNT_COUNT = 6
_MAGNITUDE_SUFFIXES = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9"}
_AMBIGUOUS_GROUPING = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")


class ParseResult(NamedTuple):
    """Tokens parsed as numbers or dates, with null where parsing failed.

    Attributes:
        ambiguity: Why `values` may be wrong, as the rest of a sentence whose subject is the column.
    """

    values: Tokens
    ambiguity: str | None = None


def is_plain_cell(cell: str | None) -> bool:
    """Whether `cell` is missing, or a number with no unit or thousands separator."""
    return re.fullmatch(_PLAIN_CELL, cell or "") is not None


def detect_number_formats(columns: Iterable[Iterable[str]], evidence: DecimalEvidence) -> list[str | None]:
    """Return for each column `""` if its numbers are plain integers, their decimal mark if plain decimals, or None.

    The cells of a column are joined, so that one polars call validates all cells of a wide table.
    """
    texts = list(map(_CELL_SEPARATOR.join, columns))
    are_plain = pl.Series(texts, dtype=pl.String).str.contains(_PLAIN_COLUMN).to_list()
    return [_detect_decimal_mark(text, evidence) if is_plain else None for text, is_plain in zip(texts, are_plain)]


def _detect_decimal_mark(text: str, evidence: DecimalEvidence) -> str | None:
    """Return the format of `text`, which joins cells that are all plain numbers or missing."""
    has_point, has_comma = "." in text, "," in text
    if not has_point and not has_comma:
        return "" if _DIGIT.search(text) and "e" not in text and "E" not in text else None
    if has_point and has_comma:
        return None
    mark = "." if has_point else ","
    if evidence.user_mark is not None:
        return mark if mark == evidence.user_mark else None
    if any(_is_unambiguous_decimal(cell[0]) for cell in _DECIMAL_CELL.finditer(text)):
        return mark
    return mark if has_point and evidence.infer_decimal_mark(mark, is_grouping_plausible=False) == mark else None


def _is_unambiguous_decimal(cell: str) -> bool:
    return not _AMBIGUOUS_GROUPING.fullmatch(cell) and not is_code_list(cell)


def parse_plain_numbers(cells: pl.Series, mark: str) -> pl.Series:
    """Cast `cells` with the `mark` from `detect_number_formats`. A cell in another format becomes null."""
    if mark == ",":
        cells = mask_values(cells, cells.str.contains(".", literal=True)).str.replace(",", ".", literal=True)
    numbers = cells.cast(pl.Float64 if mark else pl.Int64, strict=False)
    return numbers.fill_nan(None) if has_nan(numbers) else numbers


def has_nan(numbers: pl.Series) -> bool:
    """Whether `numbers` may hold a NaN. A sum is far cheaper than `is_nan`, and infinities of both signs are rare."""
    return math.isnan(numbers.sum())


def strip_common_unit(tokens: Tokens) -> Tokens:
    """Remove a unit that all `tokens` share, as in `412 sqft`, and rewrite `$1.5M` as `$1.5e6`.

    Fewer than `_MIN_AMOUNT_COUNT` tokens, such as `3 stars`, are treated as categories.
    """
    texts = tokens.drop_nulls()
    if len(texts) < _MIN_AMOUNT_COUNT or not texts.head(20).match(_AMOUNT_WITH_UNIT).any():
        return tokens
    units = texts.transform(extract_group, _AMOUNT_WITH_UNIT, 2).drop_nulls()
    is_money_or_fraction = texts.match(r"^[$€£¥]|[0-9]\.[0-9]").any()
    if is_money_or_fraction and units.match(f"^({'|'.join(_MAGNITUDE_SUFFIXES)})$").all():
        return tokens.transform(_expand_magnitudes)
    is_spaced = texts.match(r"[0-9] [^0-9 ]+$").all()
    has_one_unit = is_spaced and len({unit.removesuffix("s") for unit in units}) == 1
    return tokens.transform(extract_group, _AMOUNT_WITH_UNIT, 1) if has_one_unit else tokens


def _expand_magnitudes(texts: pl.Series) -> pl.Series:
    amounts, units = (extract_group(texts, _AMOUNT_WITH_UNIT, group) for group in (1, 2))
    return (amounts + units.replace(_MAGNITUDE_SUFFIXES)).fill_null(texts)


def parse_numbers(tokens: Tokens, evidence: DecimalEvidence) -> ParseResult:
    """Parse stripped `tokens` with the decimal mark under which the largest number are valid."""
    if tokens.match("^[0-9]{1,18}$").all():  # as in a long column of identifiers
        return ParseResult(tokens.cast(pl.Int64))
    marks = [evidence.user_mark] if evidence.user_mark else [".", ","]
    if not any(tokens.match(patterns.NUMBER[mark]).any() for mark in marks):
        return ParseResult(tokens.transform(create_nulls, pl.Int64))
    parts = {mark: tokens.transform(_extract_parts, mark) for mark in marks}
    literals = {mark: parts[mark].transform(_build_literals, mark) for mark in marks}
    floats = {mark: literals[mark].cast(pl.Float64) for mark in marks}
    best_mark = max(marks, key=lambda mark: floats[mark].count())
    ambiguity = None
    if len(marks) == 2:
        is_point, is_comma = floats["."].is_not_null(), floats[","].is_not_null()
        only_point, only_comma = tokens.filter(is_point & ~is_comma), tokens.filter(is_comma & ~is_point)
        if only_point and only_comma:
            message = f"holds both {min(only_point)!r} and {min(only_comma)!r}. Write one decimal mark throughout."
            return ParseResult(tokens.transform(_parse_with_either_mark), message)
        point_values, comma_values = floats["."].to_numpy(), floats[","].to_numpy()
        if not (only_point or only_comma) and (point_values != comma_values)[is_point].any():
            best_mark, ambiguity = _resolve_decimal_mark(tokens, point_values, comma_values, evidence)
    numbers, integers = floats[best_mark].to_numpy(), literals[best_mark].cast(pl.Int64)
    ambiguity = (
        ambiguity
        or _find_mixed_units(tokens, parts[best_mark], numbers)
        or _find_lower_bound(tokens, parts[best_mark], numbers)
        or _find_footnote_marker(tokens, numbers)
    )
    return ParseResult(integers if integers.count() == literals[best_mark].count() else floats[best_mark], ambiguity)


def _extract_parts(texts: pl.Series, mark: str) -> pl.Series:
    """Return a struct of the named groups of `patterns.NUMBER[mark]`. Matching is faster than extracting."""
    return mask_values(texts, ~texts.str.contains(patterns.NUMBER[mark])).str.extract_groups(patterns.NUMBER[mark])


def _get_part(parts: pl.Series, name: str) -> pl.Series:
    return parts.struct.field(name)


def _parse_with_either_mark(texts: pl.Series) -> pl.Series:
    point_literals, comma_literals = (_build_literals(_extract_parts(texts, mark), mark) for mark in ".,")
    return point_literals.fill_null(comma_literals).cast(pl.Float64, strict=False)


def _build_literals(parts: pl.Series, mark: str) -> pl.Series:
    """Return the text that polars can cast, for the result of `_extract_parts`."""
    grouping = patterns.GROUPING + ("," if mark == "." else ".")
    digits = pl.col("digits").str.replace_all(f"[{grouping}]", "").str.replace(",", ".", literal=True)
    has_open_parenthesis, has_close_parenthesis = pl.col("opening").is_not_null(), pl.col("closing").eq_missing(")")
    # Accountants write a loss as (4.7), and some ledgers as 4.7-.
    signs = [pl.col("sign").is_in(["-", "−", "–"]), pl.col("inner_sign").is_not_null(), pl.col("closing").is_not_null()]
    minus_count = pl.sum_horizontal(sign.fill_null(False) for sign in signs)
    signed = pl.when(minus_count == 1).then("-" + digits).otherwise(digits)
    is_valid = (has_open_parenthesis == has_close_parenthesis) & (minus_count < 2)
    return parts.struct.unnest().select(pl.when(is_valid).then(signed)).to_series()


def _resolve_decimal_mark(
    tokens: Tokens, point_values: Array, comma_values: Array, evidence: DecimalEvidence
) -> tuple[str, str | None]:
    """Return the decimal mark, and any ambiguity, for a column in which three digits follow every mark."""
    is_equal = point_values == comma_values
    is_different = ~is_equal & ~np.isnan(point_values)
    (example,) = tokens.filter(is_different).head(1)
    observed_mark, as_thousands = (".", comma_values) if "." in example else (",", point_values)
    marked, unmarked = abs(as_thousands[is_different]), abs(as_thousands[is_equal])
    # Beside 1.125, neither 2 nor 1500 suggests thousands: one is far too small, and the other would have a mark too.
    is_grouping_plausible = not unmarked.any() or marked.min() / 100 < unmarked.max() < 1000
    mark = evidence.infer_decimal_mark(observed_mark, bool(is_grouping_plausible))
    ambiguity = f"holds {example!r}, whose mark may be decimal or for thousands. Name the decimal one with --decimal."
    return (observed_mark, ambiguity) if mark is None else (mark, None)


def _find_mixed_units(tokens: Tokens, parts: Tokens, numbers: Array) -> str | None:
    """Return an ambiguity for two units, or for percentages among plain numbers. Any other unit may be omitted."""
    is_number = ~np.isnan(numbers)
    # With no plain number beside them, letters may be units.
    units = parts.transform(_select_units, bool(parts.transform(_get_part, "flag").count() == is_number.sum()))
    is_amount = is_number & (numbers != 0) & (units.is_not_null() | units.match("^%$").any())
    unit_ranks = units.evaluate(_rank_units)
    if not is_amount.any() or not np.ptp(unit_ranks[is_amount]):
        return None
    first, first_rank = min(zip(tokens.filter(is_amount), unit_ranks[is_amount]))
    second = min(tokens.filter(is_amount & (unit_ranks != first_rank)))
    return f"holds both {first!r} and {second!r}, which are in different units. {_UNITS_HINT}"


def _select_units(parts: pl.Series, includes_flags: bool) -> pl.Series:
    units = _get_part(parts, "prefix").fill_null(_get_part(parts, "suffix"))
    return units.fill_null(_get_part(parts, "flag")) if includes_flags else units


def _rank_units(units: pl.Series) -> pl.Series:
    return units.rank("dense").fill_null(0)


def _find_footnote_marker(tokens: Tokens, numbers: Array) -> str | None:
    """Return an ambiguity for a cell such as (1) among large positive numbers: a footnote is likelier than −1."""
    is_marker = tokens.match(r"^\([0-9]\)$")
    if not is_marker.any() or np.isnan(numbers[~is_marker]).all() or (numbers[~is_marker] < 10).any():
        return None
    marker = min(tokens.filter(is_marker))
    return (
        f"holds {marker!r}, which may be negative or refer to a note. Give --na '{marker}', or write it with a minus."
    )


def _find_lower_bound(tokens: Tokens, parts: Tokens, numbers: Array) -> str | None:
    """Return an ambiguity for a cell such as 2,500-, which may mean "2,500 or less" if it is unique and the minimum."""
    has_trailing_minus = parts.transform(_get_part, "closing").match("-") & ~np.isnan(numbers)
    if has_trailing_minus.sum() != 1 or (numbers[~has_trailing_minus] < -numbers[has_trailing_minus]).any():
        return None
    (token,) = tokens.filter(has_trailing_minus)
    return (
        f"holds {token!r}, which may be negative or mean '{token[:-1]} or less'. "
        "Put its minus in front, or take it as a bound with --bounds."
    )
