"""Parse dates and durations. A column that fits both day-first and month-first order is reported as an ambiguity."""

import datetime as dt

import numpy as np
import polars as pl

from klados.io.options import mask_values
from klados.io.parsing import patterns
from klados.io.parsing.numbers import ParseResult
from klados.io.parsing.tokens import Tokens, create_nulls, extract_group

_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%B %d, %Y"),
)
_TIME_FORMATS = (
    *(" %H:%M:%S%.f", " %H:%M", "T%H:%M:%S%.f", "T%H:%M"),
    *("T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p"),
)
_MAX_YEARS_AHEAD = 10
_DATETIME = pl.Datetime("us")


def parse_dates(tokens: Tokens, user_format: str | None) -> ParseResult:
    """Parse stripped `tokens` with the date format under which the largest number are valid."""
    candidates = [_parse_with_format(tokens, user_format)] if user_format else []
    if not candidates or not candidates[0].count():
        candidates = [_parse_with_format(tokens, date_format) for date_format in _detect_date_formats(tokens)]
    if not candidates:
        return ParseResult(tokens.transform(create_nulls, pl.Date))
    best_values, *alternatives = sorted(candidates, key=lambda values: -values.count())
    for alternative in alternatives:
        is_different = alternative.to_numpy().view(np.int64) != best_values.to_numpy().view(np.int64)  # NaT equals NaT
        if alternative.count() == best_values.count() and is_different.any():
            example, year = min(zip(tokens.filter(is_different), best_values.evaluate(_get_years)[is_different]))
            date_format = "%d{0}%m{0}{1}".format(
                "-" if "-" in example else "/", "%Y" if f"{year:.0f}" in example else "%y"
            )
            return ParseResult(
                best_values,
                f"holds {example!r}, which may be day or month first. Say which, as in --date-format {date_format}.",
            )
    return ParseResult(best_values if best_values.evaluate(_has_time_of_day).any() else best_values.cast(pl.Date))


def _detect_date_formats(tokens: Tokens) -> list[str]:
    """Return the formats that read any of the first `tokens` that look like dates."""
    examples = tokens.filter(tokens.match(patterns.DATE_LIKE)).head(20)
    if not examples:
        return []
    format_bits = int(np.bitwise_or.reduce(examples.evaluate(_compute_format_bits)))
    return [date_format for index, date_format in enumerate(_DATE_FORMATS) if format_bits >> index & 1]


def _compute_format_bits(texts: pl.Series) -> pl.Series:
    """Return integers in which bit i is set if `_DATE_FORMATS[i]` reads the date in the text."""
    dates, format_bits = extract_group(texts, patterns.DATE_LIKE, 1), np.zeros(len(texts), np.int64)
    separators = {separator for separator in "-/.," if dates.str.contains(separator, literal=True).any()}
    for index, date_format in enumerate(_DATE_FORMATS):
        if set(date_format) & set("-/.,") <= separators:  # far cheaper to check than to parse
            format_bits[_parse_exact_format(dates, date_format).is_not_null().to_numpy()] |= 1 << index
    return pl.Series(format_bits)


def parse_durations(texts: pl.Series) -> pl.Series:
    """Parse `texts` such as 2:41:07 and 4:35 as hours, minutes and optional seconds, as a spreadsheet does."""
    parts = texts.str.extract_groups(r"^([0-9]{1,3}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$").struct.unnest()
    hours, minutes, seconds = (part.cast(pl.Float64) for part in parts)
    microseconds = (3600 * hours + 60 * minutes + seconds.fill_null(0)) * 1e6
    return microseconds.round().cast(pl.Int64).cast(pl.Duration("us"))


def _parse_with_format(tokens: Tokens, date_format: str) -> Tokens:
    """Future two-digit years move back a century, unless all lie between 2000 and `_MAX_YEARS_AHEAD` from now."""
    values = tokens.transform(_parse_with_optional_time, date_format)
    if "%y" not in date_format:
        return values
    years, this_year = values.drop_nulls().evaluate(_get_years), dt.date.today().year
    is_recent = ((years >= 2000) & (years <= this_year + _MAX_YEARS_AHEAD)).all()
    return values if is_recent else values.transform(_subtract_century, this_year)


def _parse_with_optional_time(texts: pl.Series, date_format: str) -> pl.Series:
    """Parse the `texts` that match `date_format`, with or without a time of day after it."""
    values = _parse_exact_format(texts, date_format)
    for time_format in () if "%M" in date_format else _TIME_FORMATS:
        texts = mask_values(texts, values.is_not_null() | ~texts.str.contains(":", literal=True))
        if not texts.count():
            break
        values = values.fill_null(_parse_exact_format(texts, date_format + time_format))
    return values


def _parse_exact_format(texts: pl.Series, date_format: str) -> pl.Series:
    try:
        values = texts.str.to_datetime(date_format, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        return create_nulls(texts, _DATETIME)
    values = values.dt.replace_time_zone(None)
    return mask_values(values, _get_years(values) < 100)  # %Y also accepts two digits


def _get_years(values: pl.Series) -> pl.Series:
    return values.dt.year()


def _has_time_of_day(values: pl.Series) -> pl.Series:
    return values.dt.truncate("1d").ne_missing(values)


def _subtract_century(values: pl.Series, max_year: int) -> pl.Series:
    """Move the `values` after `max_year` back by 100 years."""
    return values.dt.offset_by("-100y").zip_with((_get_years(values) > max_year).fill_null(False), values)
