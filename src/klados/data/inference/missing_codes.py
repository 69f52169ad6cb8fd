"""Detect an undeclared code for nonresponse or no data, such as 99 on a scale from 1 to 5."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from klados.data.adapters.sources import Source
from klados.data.column import Column
from klados.errors import InputError
from klados.runtime.arrays import Array, find_first_true

_NINES = [10**digits - offset for digits in range(3, 10) for offset in (1, 2, 3)]  # 999, 998, 997, 9999, ...
_CENSUS_CODES = [-digit * 111_111_111 for digit in (2, 3, 5, 6, 8)]
_FLOAT32_MIN = float(np.finfo(np.float32).min)
FILL_VALUES = frozenset(
    [*(-code for code in _NINES), *_CENSUS_CODES, -999.25, -999.9, -9999.9, -32768, -(2**31), _FLOAT32_MIN]
)
NONRESPONSE_CODES = frozenset(
    [*_NINES, 77, 88, 97, 98, 99, 888, 8888, 777, 7777, 999.9, 9999.9, -7, -8, -9, -77, -88, -98, -99, -1000]
)
CODES = FILL_VALUES | NONRESPONSE_CODES
# These lie next to a short scale, so they are codes only if several columns have them beside the same scale.
SCALE_CODES = frozenset([-4, -3, -2, -1, 7, 8, 9])

_SORTED_CODES = np.array(sorted({0, *CODES}), float)

MIN_OTHER_COUNT = 5
MAX_SCALE_END = 12
_MIN_DISTANCE_FACTOR = 4  # times the nearest other value
_MAX_LISTED_COLUMNS = 100
_MAX_COLUMNS_FOR_FULL_ADVICE = 5


class SuspectColumn(NamedTuple):
    """A column's probable codes, and the range of its other values."""

    column: Column
    codes: list[float]
    low: float
    high: float


class NewColumn(NamedTuple):
    """A column of new rows, with the `compute_code_bounds` of the fitted values, and their range if ratings."""

    column: Column
    min_code: float
    max_code: float
    min_rating: float
    max_rating: float


def check_undeclared_codes(
    columns: Sequence[Column],
    codes: frozenset[float] = CODES,
    format_cell: Callable[[int], str] | None = None,
    source: Source | None = None,
) -> None:
    """Raise InputError if a numeric column holds one of `codes` far from its other values, or a code beside a scale.

    Args:
        format_cell: Names the cell at an index, for values that are not a table's column.
        source: The whole table, in which a code must be safe for the error to advise it for all columns.
    """
    numeric = [column for column in columns if column.levels is None and column.values.dtype.kind in "iuf"]
    extremes = [(np.fmin.reduce(column.values).item(), np.fmax.reduce(column.values).item()) for column in numeric]
    distant = [_find_distant_codes(column, bounds, codes) for column, bounds in zip(numeric, extremes)]
    adjacent = list(map(_find_scale_codes, numeric, extremes)) if codes >= NONRESPONSE_CODES else []
    if suspects := _collect_suspects(distant, adjacent):
        raise InputError(_format_error(suspects, format_cell, source))


def find_new_codes(columns: Sequence[NewColumn], has_column_names: bool) -> list[SuspectColumn]:
    """Apply the rules of `check_undeclared_codes` to new rows as if they were appended to the fitted ones."""
    distant = [_find_new_distant_codes(new, CODES if has_column_names else FILL_VALUES) for new in columns]
    ratings = [new for new in columns if has_column_names and -np.inf < new.min_rating <= new.max_rating < np.inf]
    return _collect_suspects(distant, list(map(_find_new_scale_codes, ratings)))


def _collect_suspects(
    distant: Sequence[SuspectColumn | None], adjacent: Sequence[SuspectColumn | None]
) -> list[SuspectColumn]:
    """Return the columns with distant codes, and those with adjacent codes beside a scale that several share."""
    scale_counts = Counter((suspect.low, suspect.high) for suspect in adjacent if suspect)
    shared = [suspect for suspect in adjacent if suspect and scale_counts[suspect.low, suspect.high] > 1]
    return list({suspect.column.name: suspect for suspect in [*filter(None, distant), *shared]}.values())


def _find_distant_codes(column: Column, extremes: Sequence[float], codes: frozenset[float]) -> SuspectColumn | None:
    if codes.isdisjoint(extremes):
        return None
    present_codes, other_values = _split_codes(column.values, codes)
    if len(other_values) < MIN_OTHER_COUNT:
        return None
    distant_codes = _select_distant_codes(present_codes, other_values)
    if set(distant_codes).isdisjoint(extremes):
        return None
    return SuspectColumn(column, distant_codes, float(other_values.min()), float(other_values.max()))


def _find_new_distant_codes(new: NewColumn, codes: frozenset[float]) -> SuspectColumn | None:
    """Return the codes that are distant both from the fitted values and from the other new values."""
    present_codes, other_values = _split_codes(new.column.values, codes)
    distant_codes = [code for code in present_codes if not new.min_code <= code <= new.max_code]
    if len(other_values):
        distant_codes = _select_distant_codes(distant_codes, other_values)
    return SuspectColumn(new.column, distant_codes, new.min_code, new.max_code) if distant_codes else None


def _split_codes(values: Array, codes: frozenset[float]) -> tuple[list[float], Array]:
    """Return the distinct `codes` among `values`, and the other non-missing values."""
    is_code = np.isin(values, list(codes))
    return np.unique(values[is_code]).tolist(), values[~is_code & ~np.isnan(values)]


def _select_distant_codes(codes: Sequence[float], values: Array) -> list[float]:
    is_integer, zero_fraction = np.all(values == np.rint(values)), np.mean(values == 0)
    min_code, max_code = compute_code_bounds(values.min(), values.max(), is_integer, zero_fraction)
    return [code for code in codes if not min_code <= code <= max_code]


def compute_code_bounds(
    low: ArrayLike, high: ArrayLike, is_integer: ArrayLike, zero_fraction: ArrayLike
) -> tuple[Array, Array]:
    """Return, elementwise, the lowest and highest of `CODES` that are plausible beside values from `low` to `high`.

    A bound is 0 if no code of its sign is plausible.
    """
    low, high = np.clip(np.array([low, high], float), -1e300, 1e300)
    lower = np.where(low >= 0, np.where(is_integer, 0, -10), np.minimum(_MIN_DISTANCE_FACTOR * low, -100))
    # Among counts, which are mostly 0, a 77 or 88 is likelier a count.
    scale_upper = np.where(np.less(zero_fraction, 0.4), 0, 90)
    is_scale = np.logical_and(is_integer, high <= MAX_SCALE_END)
    upper = np.where(is_scale, scale_upper, np.maximum(_MIN_DISTANCE_FACTOR * high, 100))
    return _SORTED_CODES[_SORTED_CODES.searchsorted(lower)], _SORTED_CODES[
        _SORTED_CODES.searchsorted(upper, "right") - 1
    ]


def _find_new_scale_codes(new: NewColumn) -> SuspectColumn | None:
    values = np.append(new.column.values, np.arange(new.min_rating, new.max_rating + 1))
    suspect = _find_scale_codes(replace(new.column, values=values), (np.nanmin(values), np.nanmax(values)))
    if suspect is None or any(new.min_rating <= code <= new.max_rating for code in suspect.codes):
        return None
    return suspect._replace(column=new.column)


def _find_scale_codes(column: Column, extremes: Sequence[float]) -> SuspectColumn | None:
    """Return the codes of a column that holds every integer of a scale from 0 or 1, and otherwise only known codes."""
    if SCALE_CODES.isdisjoint(extremes) or extremes[0] == 0:
        return None
    if len(np.unique(column.values[:1000])) > 2 * MAX_SCALE_END:
        return None
    values = set(np.unique(column.values[~np.isnan(column.values)]).tolist())
    low = high = 0 if 0 in values else 1
    while high + 1 in values:
        high += 1
    codes = sorted(value for value in values if not low <= value <= high)
    if not codes or low not in values or not set(codes) <= SCALE_CODES | CODES:
        return None
    return SuspectColumn(column, codes, low, high) if _is_rating_scale(low, high, codes) else None


def _is_rating_scale(low: int, high: int, codes: Sequence[float]) -> bool:
    """Whether `low` to `high` is a complete scale, so that the sorted `codes` are not part of it."""
    if low == 0:  # a scale from −2 to 2 skips no integer, and counts may skip any
        return high in (4, 5, 6, 10) and codes[-1] < 0 and codes[0] >= -2
    is_symmetric = -high in codes
    has_longer_range = high > 5 and 8 in codes and 9 not in codes
    return 1 < high <= MAX_SCALE_END and not is_symmetric and not has_longer_range


def _format_error(
    suspects: Sequence[SuspectColumn], format_cell: Callable[[int], str] | None, source: Source | None
) -> str:
    column, codes, low, high = suspects[0]
    row = find_first_true(np.isin(column.values, codes))
    cell = f"Row {row} of {column.title}" if format_cell is None else format_cell(row)
    finding = (
        f"{cell} holds {format_code(column.values[row].item())}, far from the other values ({low:g} to {high:g}), "
        "so it may be a code for a missing value."
    )
    if format_cell is not None or not isinstance(column.name, str):
        return f"{finding} If it is, replace it with NaN. If it is a real value, give types='numeric'."
    type_options = [f"--types '{suspect.column.name}=numeric'" for suspect in suspects]
    if source is None or len(suspects) <= _MAX_COLUMNS_FOR_FULL_ADVICE:
        na_advice, type_advice = format_na_options(suspects), " ".join(type_options)
    else:
        na_advice = format_na_options(suspects, _find_table_wide_codes(suspects, source))
        type_advice = f"{type_options[0]} and the same for each such column"
    if len(suspects) > 1:
        finding += f" {len(suspects):,} columns hold such values."
    return (
        f"{finding} If it is, give {na_advice} (na= in read). "
        f"If it is a real value, give {type_advice} (types= in Python)."
    )


def _find_table_wide_codes(suspects: Sequence[SuspectColumn], source: Source) -> list[float]:
    """Return the codes of `suspects` that are not a plausible value in any column of `source`."""
    codes_by_name = {suspect.column.name: suspect.codes for suspect in suspects}
    codes = {code for suspect in suspects for code in suspect.codes}
    for index, name in enumerate(source.names):
        if not source.is_unsupported(index):
            column = source.get_column(index)
            codes -= {code for code in codes.difference(codes_by_name.get(name, ())) if _is_plausible(code, column)}
    return sorted(codes)


def _is_plausible(code: float, column: Column) -> bool:
    """Whether `column` holds `code`, other than as the only negative value beside values from 1."""
    if column.levels is not None:
        return code in column.levels or format_code(code) in column.levels
    if column.values.dtype.kind not in "iuf" or not (is_code := column.values == code).any():
        return False
    return code > 0 or bool((column.values[~is_code] < 1).any())


def format_na_options(suspects: Sequence[SuspectColumn], table_wide_codes: Sequence[float] = ()) -> str:
    """Return the command-line options that declare the codes of `suspects` missing, and `table_wide_codes` anywhere."""
    column_options = [
        f"--na '{suspect.column.name}={','.join(map(format_code, suspect.codes))}'"
        for suspect in suspects
        if not set(suspect.codes) <= set(table_wide_codes)
    ]
    return " ".join(
        [*(f"--na {format_code(code)}" for code in table_wide_codes), *column_options[:_MAX_LISTED_COLUMNS]]
    )


def format_code(code: float) -> str:
    return repr(code).removesuffix(".0")
