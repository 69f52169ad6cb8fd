"""Read delimited or space-aligned text."""

import re
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import islice

from klados.io.contents import LARGE_FILE_BYTES, Contents
from klados.io.options import ReadOptions
from klados.io.parsed_table import ParsedTable, RawTable
from klados.io.parsing.location import locate_table, transpose_table
from klados.io.parsing.tabulation import build_body, parse_table
from klados.io.text.decoding import decode_text
from klados.io.text.dialect import find_dialect, iterate_lines
from klados.io.text.fast_csv import IrregularCsvError, read_regular_csv

_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\r?\n')  # as Excel honours it


def read_delimited(contents: Contents, options: ReadOptions) -> ParsedTable:
    """Parse with Python's `csv`. A large file first tries polars, which is faster but requires a regular file."""
    contents.require_memory()
    is_large = len(contents.data) > LARGE_FILE_BYTES and not options.transpose
    has_default_bounds = not (options.skip or options.footer or options.encoding or contents.data[:9].count(b"sep="))
    if is_large and has_default_bounds:
        with suppress(IrregularCsvError):
            return read_regular_csv(contents, options)
    decoded = decode_text(contents.data[:], options.encoding)
    parsed_table = _parse_text(decoded.text, contents if has_default_bounds else None, options)
    return replace(parsed_table, warnings=[*decoded.notes, *parsed_table.warnings])


def _parse_text(text: str, rejected_contents: Contents | None, options: ReadOptions) -> ParsedTable:
    """Parse decoded `text`. Polars gets a second try unless its bytes equal `rejected_contents`."""
    text, options = trim_text(text, options)
    is_large = len(text) > LARGE_FILE_BYTES and not options.transpose
    if is_large and (recoded := text.encode()) != (rejected_contents and rejected_contents.data[:]):
        with suppress(IrregularCsvError):
            return read_regular_csv(Contents(recoded), options)

    dialect = find_dialect(text, options)
    located = locate_table(list(dialect.parse_records(text)), options)
    located = transpose_table(located) if options.transpose else located
    body = build_body(located)
    raw_table = RawTable(body.header.rows, lambda: body.cells, is_text=True, sep=dialect.sep)
    return parse_table(body, raw_table, options, located.notes)


def trim_text(text: str, options: ReadOptions) -> tuple[str, ReadOptions]:
    """Apply `options.skip` and `options.footer` to `text`, and move a `sep=` declaration into the returned options.

    Skipped lines become blank, so that later lines keep their numbers.
    """
    if declaration := _DECLARED_SEPARATOR.match(text):
        text, options = "\n" + text[declaration.end() :], copy(options)  # which shares the record of matched codes
        options.sep = options.sep or declaration[1]
    if options.footer:
        lines = list(iterate_lines(text))
        while lines and not lines[-1].strip(' \t\r\n,;"'):
            lines.pop()
        text = "".join(lines[: -options.footer])
    if options.skip:
        skipped_length = sum(map(len, islice(iterate_lines(text), options.skip)))
        text = "\n" * options.skip + text[skipped_length:]
    return text, options
