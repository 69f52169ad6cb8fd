"""Read Weka's ARFF: a list of typed attributes, and then rows that are dense or sparse."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from klados.data.categories import create_nominal_dtype
from klados.data.codebook import Codebook
from klados.data.rows import make_names_unique
from klados.errors import InputError, format_count
from klados.io.contents import Contents, require_read_memory
from klados.io.options import ReadOptions
from klados.io.parsed_table import ParsedTable, RawTable, build_frame
from klados.io.text.decoding import decode_text

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_TOKEN = re.compile(rf"{_QUOTED}|[^,\s]+(?: +[^,\s'\"]+)*")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_SPARSE_CELL = re.compile(rf"(\d+)\s+({_QUOTED}|[^,\s]+)")
_COMMENT = re.compile(rf"({_QUOTED})|%.*")
_ROW_WEIGHT = re.compile(r"[,\s]\s*\{\s*([^\s{},'\"]+)\s*\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "u001E": "\x1e", **{mark: mark for mark in "'\"\\%"}}
_NUMERIC_TYPES = "numeric", "real", "integer"
_BYTES_PER_CELL = 40
_MAX_CACHED_TOKENS = 4096

_DEFAULT_DATE_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
_DATE_FIELDS = {  # Java's SimpleDateFormat, as strftime
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "mm": "%M",
    "m": "%M",
    "ss": "%S",
    "s": "%S",
    "SSS": "%3f",
    "a": "%p",
    "EEE": "%a",
    "EEEE": "%A",
    "Z": "%z",
    "X": "%#z",
    "XX": "%#z",
    "XXX": "%#z",
}


class Attribute(NamedTuple):
    name: str
    kind: str
    levels: Sequence[str] = ()
    date_pattern: str = ""

    @property
    def sparse_default(self) -> str | None:
        """The value of a cell that a sparse row omits."""
        return self.levels[0] if self.levels else "0" if self.kind in _NUMERIC_TYPES else None


def read_arff(contents: Contents, options: ReadOptions) -> ParsedTable:
    contents.require_memory()
    decoded = decode_text(contents.data[:], options.encoding)
    lines = [_strip_comment(line) for line in re.split(r"\r\n?|\n", decoded.text)]
    attributes, line_numbers = _parse_sections(lines)
    if not attributes or not line_numbers:
        raise InputError("The ARFF file has no attributes, or no rows after @data. Check that it is complete.")
    require_read_memory(_BYTES_PER_CELL * len(line_numbers) * len(attributes), "Keep fewer attributes.")

    texts, weights = zip(*(_split_weight(lines[number - 1]) for number in line_numbers))
    columns = list(zip(*(_parse_row(text, number, attributes) for text, number in zip(texts, line_numbers))))
    if any(weights):
        attributes.append(Attribute("instance_weight", "numeric"))
        columns.append(tuple(weight or "1" for weight in weights))
    names = make_names_unique(attribute.name for attribute in attributes)
    table = build_frame(
        {
            name: _convert_column(pl.Series(name, cells, pl.String), attribute, line_numbers)
            for name, attribute, cells in zip(names, attributes, columns)
        }
    )
    codebook = Codebook(weight_columns=names[-1:] if any(weights) else ())
    raw_table = RawTable([names], lambda: table.with_columns(map(_restore_integers, table.select(pl.col(pl.Float64)))))
    return ParsedTable(options.mask_missing_codes(table), names, raw_table, codebook, warnings=decoded.notes)


def _strip_comment(line: str) -> str:
    return (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()


def _restore_integers(numbers: pl.Series) -> pl.Series:
    """Return whole `numbers` as integers, so that 55 is not written back as 55.0."""
    integers = numbers.cast(pl.Int64, strict=False)
    return integers if integers.eq_missing(numbers).all() else numbers


def _parse_sections(lines: Sequence[str]) -> tuple[list[Attribute], list[int]]:
    """Return the attributes before `@data`, and the numbers of the non-blank lines after it."""
    data_line = next((number for number, line in enumerate(lines, 1) if line.lower().startswith("@data")), len(lines))
    attributes = [_parse_attribute(*match.groups()) for line in lines[:data_line] if (match := _ATTRIBUTE.match(line))]
    return attributes, [number for number, line in enumerate(lines, 1) if number > data_line and line]


def _unquote_token(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"":
        return token
    return re.sub(r"\\(u001E|.)", lambda match: _ESCAPES.get(match[1], match[0]), token[1:-1])


def _parse_attribute(name: str, declaration: str) -> Attribute:
    if declaration.startswith("{"):
        levels = dict.fromkeys(_unquote_token(token) for token in _TOKEN.findall(declaration.strip("{}")))
        return Attribute(_unquote_token(name), "nominal", list(levels))
    kind = re.split(r"\W", declaration)[0].lower()
    if kind not in (*_NUMERIC_TYPES, "string", "date"):
        raise InputError(f"The ARFF attribute {name} is {kind}, which Klados does not read. Remove it.")
    date_pattern = _unquote_token(declaration[len(kind) :].strip()) or _DEFAULT_DATE_PATTERN
    return Attribute(_unquote_token(name), kind, date_pattern=date_pattern)


def _split_weight(line: str) -> tuple[str, str | None]:
    """Split off the instance weight that may end a row, as in `1,a,{5}`."""
    match = _ROW_WEIGHT.search(line) if line.endswith("}") else None
    return (line[: match.start()].rstrip(", \t"), match[1]) if match else (line, None)


def _parse_row(line: str, line_number: int, attributes: Sequence[Attribute]) -> list[str | None]:
    if line.startswith("{"):
        tokens_by_index = {int(index): token for index, token in _SPARSE_CELL.findall(line.strip("{}"))}
        is_valid = max(tokens_by_index, default=0) < len(attributes)
        cells = [
            _parse_cell(tokens_by_index[index]) if index in tokens_by_index else attribute.sparse_default
            for index, attribute in enumerate(attributes)
        ]
    else:
        tokens = _TOKEN.findall(line)
        tokens = line.split() if len(tokens) == 1 < len(attributes) else tokens
        is_valid, cells = len(tokens) == len(attributes), list(map(_parse_cell, tokens))
    if not is_valid:
        raise InputError(
            f"Line {line_number} does not fit the file's {format_count(len(attributes), 'attribute')}. Correct it."
        )
    return cells


@lru_cache(_MAX_CACHED_TOKENS)
def _parse_cell(token: str) -> str | None:
    return None if token == "?" else _unquote_token(token)


def _convert_column(cells: pl.Series, attribute: Attribute, line_numbers: Sequence[int]) -> pl.Series:
    if attribute.kind == "string":
        return cells
    if attribute.kind == "date":
        return _parse_dates(cells, attribute.date_pattern)
    values = cells.cast(pl.Enum(attribute.levels) if attribute.levels else pl.Float64, strict=False)
    if values.count() < cells.count():
        row = (values.is_null() & cells.is_not_null()).arg_true()[0]
        raise InputError(
            f"Line {line_numbers[row]} holds {cells[row]!r}, which the attribute {cells.name!r} does not allow. "
            "Correct it, or write ? for a missing value."
        )
    return cells.cast(create_nominal_dtype(attribute.levels)) if attribute.levels else values


def _parse_dates(cells: pl.Series, pattern: str) -> pl.Series:
    """Return `cells` as dates under a Java `pattern`, or unchanged if it does not describe a full date in each."""

    def translate_field(match: re.Match[str]) -> str:
        return match[1] if match[1] is not None else _DATE_FIELDS.get(match[0], match[0])

    date_format = re.sub(r"'([^']*)'|([A-Za-z])\2*", translate_field, pattern)
    try:
        values = cells.str.to_datetime(date_format, time_unit="us").dt.replace_time_zone(None)
    except pl.exceptions.PolarsError:
        return cells
    return values.cast(pl.Date) if (values.dt.truncate("1d") == values).all() else values
