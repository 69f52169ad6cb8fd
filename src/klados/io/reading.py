"""`read`: a table from a file."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from klados.data.adapters.sources import open_source
from klados.data.inference.selection import Names, Types, check_ambiguous_columns, normalize_names
from klados.data.name_patterns import expand_names
from klados.data.rows import make_names_unique
from klados.errors import InputError, ReadWarning, create_unknown_name_error, format_list, warn_caller
from klados.io.contents import Contents, File, Format, load_contents
from klados.io.frames import attach_codebook
from klados.io.options import Missing, ReadOptions
from klados.io.parsed_table import ParsedTable
lazy from klados.io.formats.arff import read_arff
lazy from klados.io.formats.labelled import read_labelled
lazy from klados.io.formats.layers.reader import read_layer
lazy from klados.io.formats.parquet import read_parquet
lazy from klados.io.formats.workbooks.reader import read_workbook
lazy from klados.io.text.delimited import read_delimited

_LAYOUT_OPTIONS = "decimal", "header", "header_rows", "skip", "footer", "date_format", "bounds"
_FORMAT_OPTIONS: dict[Format, tuple[str, ...]] = {  # the options that only some formats use
    "text": ("sep", "encoding", *_LAYOUT_OPTIONS),
    "workbook": ("sheet", *_LAYOUT_OPTIONS),
    "parquet": (),
    "spss": ("encoding",),
    "stata": ("encoding",),
    "arff": ("encoding",),
    "layer": ("sheet", "encoding"),
}


def read(
    source: File,
    *,
    columns: Names = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    header_rows: int | None = None,
    skip: int | None = None,
    footer: int | None = None,
    sheet: str | int | None = None,
    na: Missing = None,
    date_format: str | None = None,
    bounds: bool = False,
    transpose: bool = False,
    types: Types = None,
) -> pl.DataFrame:
    """Read a table from text, a workbook, Parquet, SPSS, Stata, ARFF, a GeoPackage, a shapefile or GeoJSON.

    Each option that is not set is inferred from the file. If the file is ambiguous, the error names the option to set.

    Args:
        source: A path, an open file, or `"-"` for standard input.
        columns: The columns to read, by name or by a pattern such as `"Q2_*"`. By default, all.
        sep: The character between cells. A space stands for runs of them, and `"none"` for a single column.
        decimal: `"."` or `","`.
        encoding: Needed for a single-byte code page other than Windows-1252, such as `"cp1251"`.
        header: Whether the first row names the columns.
        header_rows: The number of rows in the header, if it has more than one.
        skip: The number of lines above the table.
        footer: The number of lines below it, such as totals and notes.
        sheet: A workbook's sheet or a GeoPackage's layer, by name or by number from 0, or a file in a zip archive.
        na: Codes for a missing value: a list for all columns, or a mapping from columns to lists. They add to the
            default markers, such as NA, unless `""` is among them. An empty cell is always missing.
        date_format: Such as `"%d/%m/%Y"`.
        bounds: Take bounds such as `<0.1` and `250,000+` as the numbers themselves.
        transpose: The file has a column for each row, and its first column names the variables.
        types: Columns that map to anything but `"numeric"` may mix numbers with words. `"numeric"` takes
            labelled categories as their codes, and `"multiple"` keeps lists such as `1,2` as text.

    Returns:
        A polars frame. If the file has question texts or labels, the frame has a `codebook` that titles the output.

    Examples:
        >>> kl.read("examples/students.csv", columns=["income", "cars"], na={"cars": [9]}).shape
        (35, 2)
    """

    def filter_names(names: Sequence[str]) -> Sequence[str]:
        if columns is None:
            return names
        matches = set(expand_names(requested, names))
        return [name for name in names if name in matches]

    requested = list(map(str, normalize_names(columns)))
    options = ReadOptions(
        sep,
        decimal,
        encoding,
        header,
        header_rows,
        skip,
        footer,
        sheet,
        na,
        date_format,
        bounds,
        transpose,
        types,
        filter_names,
    )
    parsed_table = read_table(source, options)
    selected_names = expand_names(requested, parsed_table.names)
    if unknown_names := [name for name in selected_names if name not in parsed_table.names]:
        raise create_unknown_name_error("column", unknown_names[0], parsed_table.names)
    table = parsed_table.table if columns is None else parsed_table.table[selected_names]
    codebook, messages = parsed_table.codebook, list(parsed_table.warnings)
    # A survey file has hundreds of variables, and an ambiguous one is still numeric, so its error can wait for its use.
    is_deferred = parsed_table.raw_table.labelled is not None and not selected_names
    if codebook.ambiguities and is_deferred:
        messages.append(
            f"Labelled codes that may be missing lie among the numbers of {format_list(codebook.ambiguities)}. "
            "Declare them with na= before you use those columns."
        )
    elif codebook.ambiguities:
        check_ambiguous_columns(open_source(attach_codebook(table, codebook)), types, is_explicit=bool(selected_names))
        codebook = replace(codebook, ambiguities={})
    for message in messages:
        warn_caller(ReadWarning(message))
    return attach_codebook(table, codebook)


def read_table(source: File, options: ReadOptions) -> ParsedTable:
    """Read `source` with the reader for its format, and record the codes of `options.na` in the codebook."""
    contents = load_contents(source, options)
    options = replace(options, sheet=None) if contents.is_selected_member else replace(options)
    unused_notes = report_unused_options(options, contents.format)
    if options.transpose and contents.format not in ("text", "workbook"):
        return _transpose_frame(_read_contents(contents, replace(options, filter_names=list)).table)
    parsed_table = _read_contents(contents, options)
    unmatched_notes = options.list_unmatched_codes(parsed_table.table.columns)
    parsed_table = replace(parsed_table, warnings=[*parsed_table.warnings, *unused_notes, *unmatched_notes])
    if options.na is None:
        return parsed_table
    declared_codes = parsed_table.codebook.missing_codes
    user_codes = {
        name: (*codes.numbers, *codes.texts)
        for name, codes in options.get_missing_codes(parsed_table.names).items()
        if codes.texts
    }
    missing = {
        **declared_codes,
        **{name: (*declared_codes.get(name, ()), *codes) for name, codes in user_codes.items()},
    }
    return replace(parsed_table, codebook=replace(parsed_table.codebook, missing_codes=missing))


def _read_contents(contents: Contents, options: ReadOptions) -> ParsedTable:
    """Call the reader for the format. A table of readers would import all of them."""
    match contents.format:
        case "text":
            return read_delimited(contents, options)
        case "workbook":
            return read_workbook(contents, options)
        case "parquet":
            return read_parquet(contents, options)
        case "spss" | "stata":
            return read_labelled(contents, options)
        case "arff":
            return read_arff(contents, options)
        case "layer":
            return read_layer(contents, options)


def report_unused_options(options: ReadOptions, file_format: Format) -> list[str]:
    """Return a note on the options that `file_format` ignores. Raise InputError if it ignores a nonzero `sheet`."""
    names = {name for names in _FORMAT_OPTIONS.values() for name in names} - set(_FORMAT_OPTIONS[file_format])
    unused_names = sorted(name for name in names if getattr(options, name) != getattr(ReadOptions, name))
    if "sheet" in unused_names and str(options.sheet) != "0":
        raise InputError(f"sheet={options.sheet!r} was given, but the file holds a single table. Leave --sheet out.")
    return [f"Options with no effect on this format: {format_list(unused_names)}"] if unused_names else []


def _transpose_frame(table: pl.DataFrame) -> ParsedTable:
    """Return a typed `table` with its columns as rows. Its single non-numeric column supplies the new column names."""
    label_columns = [name for name, dtype in table.schema.items() if not dtype.is_numeric()]
    if len(label_columns) != 1:
        raise InputError(
            "Only a table of numbers with one column of names can be transposed. "
            f"Non-numeric columns: {format_list(label_columns) or 'none'}. Leave other columns out."
        )
    index_name, *names = make_names_unique(["row_names", *table[label_columns[0]]])
    return ParsedTable.from_frame(
        table.drop(label_columns).transpose(include_header=True, header_name=index_name, column_names=names)
    )
