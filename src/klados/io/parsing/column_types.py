"""Infer the type of a column of text cells.

A column is boolean, numeric or temporal if all its non-missing cells parse as that type. If nearly all do, it stays
text and carries an ambiguity: an error message that is raised only if the column is used.
"""

import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from klados.data.inference.keys import is_code_name
from klados.io.options import MissingCodes, ReadOptions, mask_values
from klados.io.parsing import patterns
from klados.io.parsing.dates import parse_dates, parse_durations
from klados.io.parsing.decimals import DecimalEvidence, is_code_list
from klados.io.parsing.numbers import (
    ParseResult,
    detect_number_formats,
    parse_numbers,
    parse_plain_numbers,
    strip_common_unit,
)
from klados.io.parsing.tokens import ColumnBatch, DictionaryColumn, Tokens
from klados.io.text.formula_escaping import unescape_cells

SAMPLE_CELL_COUNT = 200
_NON_ASCII = r"[^\x00-\x7f]"
_MAX_INVALID_FRACTION = 0.2
_MAX_LEVEL_COUNT = 20
_MAX_PLAIN_WORD_COUNT = 300
_MAX_LISTED_INVALID_TOKENS = 8
_MAX_SUBHEADER_ROWS = 6
_PLAIN_WORD = re.compile(r"(?s)[^\W\d_](.*\S)?")
# The values that start with a letter: booleans, infinity, amounts such as USD 5, and dates such as May 5, 2024.
_SPECIAL_WORD = re.compile(rf"(?is:true|false|inf(inity)?\W*)|(?s:({patterns.CURRENCY})\W*\d.*|\w+ \d+\W \d.*)")
_OPEN_RANGE = re.compile(
    r"(?i)((less|fewer|more) than|under|over|up to|at least) \d+|\d+ (or|and) (more|less|fewer|over|under|above)|\d+\+"
)


class TypedColumn(NamedTuple):
    """A parsed column. If `ambiguity` is set, `values` is text."""

    values: pl.Series
    ambiguity: str | None = None


class TypingContext(NamedTuple):
    """The facts about a file that type inference needs.

    Attributes:
        plain_formats: The result of `detect_plain_formats` for the first `SAMPLE_CELL_COUNT` cells of each column.
        native_values: The cells that a workbook stores as numbers or dates, by column. They are used without parsing.
    """

    options: ReadOptions
    decimals: DecimalEvidence
    plain_formats: Mapping[str, str]
    native_values: Mapping[str, pl.Series]
    get_line_number: Callable[[int], int]
    first_column_name: str
    header_row_count: int
    is_text_file: bool = True


def detect_plain_formats(
    names: Sequence[str], columns: Iterable[Iterable[str]], options: ReadOptions, decimals: DecimalEvidence
) -> dict[str, str]:
    """Return `detect_number_formats` by name for the `columns` of plain numbers, unless a name or option says codes."""
    return {
        name: mark
        for name, mark in zip(names, detect_number_formats(columns, decimals))
        if mark is not None and (mark or not is_code_name(name)) and not options.has_declared_type(name, "multiple")
    }


def infer_column_types(columns: Sequence[pl.Series], codes: MissingCodes, context: TypingContext) -> list[TypedColumn]:
    """Parse text `columns` that have the same `codes`, and the same entry in `context.plain_formats`.

    They share the polars calls, but the type of each depends on its own cells only.
    """
    numbers = _parse_plain_columns(columns, codes, context)
    typed = {name: TypedColumn(codes.mask_codes(values)) for name, values in numbers.items()}
    for cells in columns:
        native_values = context.native_values.get(cells.name)
        needs_text = codes.texts or context.options.has_declared_type(cells.name, "multiple")
        if native_values is not None and native_values.count() == cells.count() and not needs_text:
            typed[cells.name] = TypedColumn(native_values.alias(cells.name))
    if pending_columns := [cells for cells in columns if cells.name not in typed]:
        batch = ColumnBatch(pending_columns)
        codes.record_matches(batch.vocabulary.values.str.strip_chars() if codes.texts else ())
        is_plain_text = _is_plain_text(batch.vocabulary.values, codes, context)
        for index, cells in enumerate(pending_columns):
            is_final = is_plain_text and cells.name not in context.native_values
            typed[cells.name] = (
                TypedColumn(cells) if is_final else _parse_column(DictionaryColumn(batch, index), codes, context)
            )
    return [typed[cells.name] for cells in columns]


def _parse_column(column: DictionaryColumn, codes: MissingCodes, context: TypingContext) -> TypedColumn:
    cells, native_values = column.cells, context.native_values.get(column.cells.name)
    tokens = _normalize_tokens(column.find_tokens(), codes, context, cells.count()).drop_nulls()
    if native_values is None and codes.includes_defaults and tokens.match(patterns.NO_VALUE_MARK).all():
        return TypedColumn(cells.clear(len(cells)))
    text = column.expand_tokens(tokens)
    if codes.includes_defaults:
        tokens = tokens.transform(_mask_no_value).drop_nulls()
    if not tokens or context.options.has_declared_type(cells.name, "multiple"):
        return TypedColumn(text)
    if (booleans := tokens.transform(_parse_booleans)).is_not_null().all():
        return TypedColumn(column.expand_tokens(booleans))
    if native_values is not None:
        tokens = tokens.filter(np.isin(tokens.indices, column.find_tokens(native_values.is_null()).indices))
        if not tokens:
            return TypedColumn(codes.mask_codes(native_values.alias(cells.name)))
    elif _is_free_text(tokens, cells.count(), context) or _is_code_column(tokens, text, context):
        return TypedColumn(text)
    return _select_parse_result(column, tokens, text, codes, context)


def _select_parse_result(
    column: DictionaryColumn, tokens: Tokens, text: pl.Series, codes: MissingCodes, context: TypingContext
) -> TypedColumn:
    """Return the first numeric or temporal type that fits all `tokens`, or else `text`, with any ambiguity."""
    native_values = context.native_values.get(text.name)
    for result in _iterate_parse_results(tokens, context, native_values):
        parsed_count = result.values.count()
        if native_values is None and not parsed_count:
            continue
        values = column.expand_tokens(result.values)
        if native_values is not None:
            values = _coalesce_values(native_values, values)
        if parsed_count == len(tokens):
            ambiguity = result.ambiguity or _find_code_ambiguity(tokens, text, context)
            if not ambiguity and native_values is not None:
                ambiguity = _find_percent_ambiguity(tokens, native_values)
            if ambiguity:
                return TypedColumn(text, f"Column {text.name!r} {ambiguity}")
            return TypedColumn(codes.mask_codes(values))
        is_invalid = column.expand_tokens(tokens).is_not_null() & values.is_null()
        if _is_mostly_parsed(text, values, is_invalid):
            return TypedColumn(text, _format_invalid_cell_error(text, values, is_invalid, context))
    return TypedColumn(text)


def _parse_plain_columns(
    columns: Sequence[pl.Series], codes: MissingCodes, context: TypingContext
) -> dict[str, pl.Series]:
    """Fast path: return as numbers those `columns` in which each cell is a plain numeric literal or missing."""
    decimal_mark, height = context.plain_formats.get(columns[0].name), len(columns[0])
    if decimal_mark is None:
        return {}
    cells = pl.concat(columns, rechunk=len(columns) > 1)
    numbers, is_plain = parse_plain_numbers(cells, decimal_mark), np.ones(len(columns), bool)
    if numbers.count() < cells.count():
        missing_tokens = [*codes.texts, *(patterns.MISSING if codes.includes_defaults else ())]
        rows = (numbers.is_null() & cells.is_not_null()).arg_true()
        is_plain[rows.filter(~cells[rows].is_in(missing_tokens)).to_numpy() // height] = False
        codes.record_matches(cells[rows].unique())
    names = {index: columns[index].name for index in np.flatnonzero(is_plain).tolist()}
    return {name: numbers.slice(index * height, height).alias(name) for index, name in names.items()}


def _is_plain_text(distinct: pl.Series, codes: MissingCodes, context: TypingContext) -> bool:
    """Whether `distinct` holds only words that are of no other type and need no normalization."""
    if len(distinct) > _MAX_PLAIN_WORD_COUNT or context.options.date_format:
        return False
    return all(
        _PLAIN_WORD.fullmatch(word)
        and unicodedata.is_normalized("NFC", word)
        and not (_SPECIAL_WORD.fullmatch(word) or patterns.is_blank(word) or word in codes.texts)
        for word in distinct
    )


def _normalize_tokens(distinct: Tokens, codes: MissingCodes, context: TypingContext, cell_count: int) -> Tokens:
    """Return `distinct` unescaped, stripped and in NFC, with null for the tokens that are missing in any type."""
    tokens = distinct.transform(_normalize_texts, context.is_text_file)
    missing_tokens = {"", *((*patterns.MISSING, *patterns.ERROR_VALUES) if codes.includes_defaults else ())}
    if (len(tokens) > 60 or 2 < len(tokens) == cell_count) and tokens.match("^[A-Z]{2}$").all():
        missing_tokens.discard("NA")  # among the codes of countries, NA is Namibia
    return tokens.transform(_mask_texts, frozenset([*missing_tokens, *codes.texts]))


def _normalize_texts(texts: pl.Series, is_escaped: bool) -> pl.Series:
    texts = (unescape_cells(texts) if is_escaped else texts).str.strip_chars()
    rows = texts.str.contains(_NON_ASCII).arg_true()
    return texts.scatter(rows, texts[rows].str.normalize("NFC")) if len(rows) else texts


def _mask_texts(texts: pl.Series, missing_texts: frozenset[str]) -> pl.Series:
    return mask_values(texts, texts.is_in(list(missing_texts)))


def _mask_no_value(texts: pl.Series) -> pl.Series:
    return mask_values(texts, texts.str.contains(patterns.NO_VALUE))


def _parse_booleans(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)


def _convert_full_width(texts: pl.Series) -> pl.Series:
    return texts.str.replace_many(patterns.FULL_WIDTH_CHARACTERS) if texts.str.contains(_NON_ASCII).any() else texts


def _strip_bound_marks(texts: pl.Series) -> pl.Series:
    return texts.str.replace(patterns.BOUND_MARKS + "|-$", "")


def _iterate_parse_results(
    tokens: Tokens, context: TypingContext, native_values: pl.Series | None
) -> Iterator[ParseResult]:
    """Yield `tokens` parsed as numbers, dates and durations, or only as the type of `native_values`."""
    options, tokens = context.options, tokens.transform(_convert_full_width)
    is_date_allowed = native_values is None or native_values.dtype in (pl.Date, pl.Datetime)
    if is_date_allowed and options.date_format:  # first, since 20240513 is a number too
        yield parse_dates(tokens, options.date_format)
    if native_values is None or native_values.dtype.is_numeric():
        numerals = tokens.transform(_strip_bound_marks) if options.bounds else tokens
        yield parse_numbers(strip_common_unit(numerals), context.decimals)
    if is_date_allowed and not options.date_format:
        yield parse_dates(tokens, None)
    if native_values is None or native_values.dtype == pl.Duration:
        yield ParseResult(tokens.transform(parse_durations))


def _coalesce_values(native_values: pl.Series, parsed: pl.Series) -> pl.Series:
    frame = pl.DataFrame({"native": native_values, "parsed": parsed})
    return frame.select(pl.coalesce("native", "parsed")).to_series().alias(parsed.name)


def _find_percent_ambiguity(tokens: Tokens, native_values: pl.Series) -> str | None:
    """A workbook holds 50% as 0.5, so the text 50% beside its numbers could be on either scale."""
    percentages = tokens.filter(tokens.match("%"))
    if not percentages or not native_values.dtype.is_numeric():
        return None
    return f"holds the text {min(percentages)!r} beside numbers, which may be in other units. Enter it as a number."


def _is_free_text(tokens: Tokens, cell_count: int, context: TypingContext) -> bool:
    """Whether too many `tokens` have no digit for `_is_mostly_parsed` to hold, so that no parser need run."""
    word_count = np.count_nonzero(~tokens.match(r"\d|[iI]nf"))
    return bool(word_count > max(2, _MAX_INVALID_FRACTION * cell_count)) and not context.options.date_format


def _is_code_column(tokens: Tokens, column: pl.Series, context: TypingContext) -> bool:
    """Whether digits are labels and not quantities: lists such as 1,2,4, telephone numbers, or codes such as 007."""
    if context.options.has_declared_type(column.name, "numeric"):
        return False
    if context.options.has_declared_type(column.name, "nominal") and tokens.match("^0[0-9]").any():
        return True
    if _is_code_list_column(tokens) and (tokens.match(",.*,").any() or _has_decimal_points(context.decimals)):
        return True
    if not tokens.match(r"^\+?[0-9]+$").all():
        return False
    return bool(tokens.match(r"^[+0][0-9]{9}|[0-9]{19}").any()) or _has_zero_padded_codes(tokens, column, context)


def _has_zero_padded_codes(tokens: Tokens, column: pl.Series, context: TypingContext) -> bool:
    """Whether leading zeros mark codes: by the column's name, or as fixed-width categories or row keys."""
    padded_count = tokens.match("^0.").sum()
    if not padded_count or is_code_name(column.name):
        return bool(padded_count)
    if padded_count == 1 or not _has_one_width(tokens):
        return False  # such as a single 05 among ages
    is_repeated = 2 * len(tokens) <= column.count()
    return len(tokens) <= _MAX_LEVEL_COUNT if is_repeated else column.name == context.first_column_name


def _has_one_width(tokens: Tokens) -> bool:
    return not np.ptp(tokens.evaluate(_count_bytes))


def _count_bytes(texts: pl.Series) -> pl.Series:
    return texts.str.len_bytes()


def _is_code_list_column(tokens: Tokens) -> bool:
    if not tokens.match(r"^[0-9]{1,2}(,[0-9]{1,2})*$").all():
        return False
    lists = tokens.filter(tokens.match(","))
    return len(lists) > 0 and all(map(is_code_list, lists))


def _has_decimal_points(evidence: DecimalEvidence) -> bool:
    return evidence.user_mark == "." or (
        evidence.user_mark is None and evidence.has_points and not evidence.is_comma_proven
    )


def _find_code_ambiguity(tokens: Tokens, column: pl.Series, context: TypingContext) -> str | None:
    """Return an ambiguity if `tokens` parse as numbers but may also be code lists or zero-padded codes."""
    name, evidence = column.name, context.decimals
    if context.options.has_declared_type(name, "numeric"):
        return None
    if (
        _is_code_list_column(tokens)
        and evidence.sep == ","
        and evidence.user_mark is None
        and not evidence.is_comma_proven
    ):
        example = min(tokens.filter(tokens.match(",")))
        return (
            f"holds {example!r}, which may be a decimal number or a list of answers. "
            f"Give --decimal , for numbers, or --types '{name}=multiple'."
        )
    padded_tokens = tokens.filter(tokens.match("^0[0-9]+$"))
    if len(padded_tokens) > 1 and _has_one_width(tokens) and 2 * len(tokens) <= column.count():
        example = min(padded_tokens)
        return f"holds {example!r}, which may be a code or a number. Give --types '{name}=nominal' or numeric."
    return None


def _is_mostly_parsed(tokens: pl.Series, values: pl.Series, is_invalid: pl.Series) -> bool:
    """Whether the cells in `is_invalid` are typos or markers, and not categories of a text column."""
    if not values.count() or is_code_name(tokens.name):
        return False
    invalid_tokens, invalid_count = tokens.filter(is_invalid).unique(), int(is_invalid.sum())
    has_only_bounds = all(map(_is_bound, invalid_tokens.head(50)))
    is_continuous = values.n_unique() > 5 or values.dtype.is_float()
    if has_only_bounds and is_continuous:
        return True
    if not is_continuous and all(map(_OPEN_RANGE.fullmatch, invalid_tokens.head(50))):
        return False  # the ends of a closed question, as in 1, 2, 3, "4 or more"
    is_rare = invalid_count <= max(_MAX_INVALID_FRACTION * (values.count() + invalid_count), 1)
    has_only_markers = len(invalid_tokens) <= 2 and values.n_unique() > 5
    is_minority = invalid_count < values.count() or values.n_unique() > _MAX_LEVEL_COUNT
    return (is_rare or has_only_markers) and is_minority


def _format_invalid_cell_error(
    tokens: pl.Series, values: pl.Series, is_invalid: pl.Series, context: TypingContext
) -> str:
    row, name = is_invalid.arg_true()[0], tokens.name
    token, kind = tokens[row], "numbers" if values.dtype.is_numeric() else "dates"
    invalid_tokens = tokens.filter(is_invalid).unique(maintain_order=True).to_list()
    hints = []
    if len(invalid_tokens) <= _MAX_LISTED_INVALID_TOKENS:
        hints.append(
            f"mark {'it' if len(invalid_tokens) == 1 else 'such cells'} as missing with {_format_na(invalid_tokens)}"
        )
    if not context.options.bounds and all(map(_is_bound, invalid_tokens)):
        hints.append("take it as the number itself with --bounds")
    if row < (top_row_count := values.is_not_null().arg_true()[0]) <= _MAX_SUBHEADER_ROWS:
        header_row_count = context.header_row_count + top_row_count
        hints.append(f"take its row as part of the header with --header-rows {header_row_count}")
    elif 0 < row < 10 and context.get_line_number(row) > context.get_line_number(row - 1) + 1:
        # The row may be a header that follows remarks and a blank line.
        hints.append(f"start the table there with --skip {context.get_line_number(row) - 1}")
    return (
        f"Row {row} (line {context.get_line_number(row)}) of column {name!r} holds {token!r} among {kind}. "
        f"{', '.join(['Correct it', *hints])}, or take the column as categories with --types '{name}=nominal'."
    )


def _is_bound(token: str) -> bool:
    return patterns.is_number(re.sub(patterns.BOUND_MARKS, "", token))


def _format_na(tokens: list[str]) -> str:
    """Return the options that declare `tokens` missing. One that starts with a hyphen would be taken as an option."""
    return " ".join(
        f"--na={shlex.quote(token)}" if token[0] == "-" or "'" in token else f"--na '{token}'" for token in tokens
    )
