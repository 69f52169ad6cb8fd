"""`InputSource`: the table that a command has read, and the resolution of its column options."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl

from klados.cli.arguments import parse_missing_codes, parse_names, parse_types
from klados.cli.options import ColumnOptions, FitColumnOptions, InputOptions
from klados.cli.progress import show_progress
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.inference.keys import is_id_name
from klados.data.inference.selection import ColumnType
from klados.data.name_patterns import expand_names
from klados.data.roles import NOT_SELECTED
from klados.data.schema import Schema
from klados.data.spatial.geometry import find_geometry_columns
from klados.data.table import Table, build_selected_table, extract_column, prepare_table
from klados.errors import InputError, create_unknown_name_error, format_count, format_list
from klados.io.frames import attach_codebook
from klados.io.options import ReadOptions
from klados.io.parsed_table import ParsedTable
from klados.io.reading import read_table, report_unused_options
from klados.io.writing.output import PROGRAMS, OutputTable
from klados.runtime.arrays import Array
lazy from klados.cli.parquet_dataset import apply_read_options, read_dask_frame
lazy from klados.data.partitioned.digest import infer_selection

STANDARD_INPUT_NAME = "standard input"
_MIN_PRELOAD_BYTES = 1 << 25  # every command on a file of this size runs compiled kernels

type ColumnFilter = Callable[[Sequence[str]], Sequence[str]]  # from a file's column names to those to read


@dataclass
class InputSource:
    """The table that a command has read.

    Attributes:
        name: The name of the input in printed output.
        data: A polars frame or, if `parsed_table` is None, a Dask frame.
        row_mask: Which rows of `parsed_table` are in `data`. None if no row was dropped.
        raw_frame: The Dask frame before `apply_read_options`, which `-o` writes back.
        warnings: The notes on reading that a user should check.
    """

    name: str
    data: Data
    parsed_table: ParsedTable | None
    row_mask: Array | None = None
    raw_frame: Data = None
    warnings: Sequence[str] = ()

    @property
    def is_dask(self) -> bool:
        return self.parsed_table is None

    @property
    def column_names(self) -> Sequence[str]:
        """All of the file's columns, some of which `data` may lack."""
        return list(self.data.columns) if self.parsed_table is None else self.parsed_table.names

    def resolve_names(self, items: Sequence[str] | None) -> list[str] | None:
        """Return the columns that an option's `items` name or match. Raise InputError if the file lacks one."""
        names = parse_names(items, self.column_names)
        names = names and expand_names(names, self.column_names)
        for name in names or ():
            if name not in self.column_names:
                raise create_unknown_name_error("column", name, self.column_names)
        return names

    def resolve_types(self, column_options: ColumnOptions) -> dict[Hashable, ColumnType]:
        """Return the entries of `--types` for the columns of `data`."""
        types = parse_types(column_options.types, self.column_names)
        self.resolve_names(list(types))
        loaded_names = set(self.data.columns)
        return {
            name: kind
            for name, kind in types.items()
            if not loaded_names.isdisjoint(expand_names([name], self.column_names))
        }

    def resolve_selection(self, column_options: ColumnOptions) -> ColumnSelection:
        """Validate `column_options` against the file's columns, and return them as a selection from `data`."""
        types = self.resolve_types(column_options)
        self.resolve_names([name for name in (column_options.id, column_options.weights) if name])
        ignored_names = self.resolve_names(column_options.ignore)
        self.resolve_names(column_options.columns)
        return ColumnSelection(
            columns=parse_names(column_options.columns, self.column_names),  # the rules apply to a pattern's matches
            ignore=ignored_names and [name for name in ignored_names if name in self.data.columns],
            id=column_options.id,
            types=types,
            weights=column_options.weights,
            center_ratings=isinstance(column_options, FitColumnOptions) and column_options.center_ratings,
        )

    def build_table(self, selection: ColumnSelection) -> Table:
        """Return the selected columns. For a Dask frame, the table has only the rows that type inference uses."""
        if self.is_dask:
            return build_selected_table(*infer_selection(self.data, selection))
        return prepare_table(self.data, selection)

    def require_in_memory(self) -> pl.DataFrame:
        """Return `data`. Raise InputError if it is a Dask frame."""
        if self.is_dask:
            raise InputError(
                f"This needs one file in memory, but {self.name} is read through Dask. "
                "For a tree of a Parquet directory, add --approximate 2000."
            )
        frame: pl.DataFrame = self.data
        return frame

    def drop_incomplete_rows(self, selection: ColumnSelection, extra_column: str | None = None) -> InputSource:
        """Return the source without the rows that lack any selected value, or that of `extra_column`."""
        table = prepare_table(self.require_in_memory(), selection)
        columns = [*table.columns, *([] if extra_column is None else [extract_column(self.data, extra_column)])]
        is_kept = ~np.array([column.is_missing() for column in columns]).any(axis=0)
        if not is_kept.any():
            raise InputError(
                f"Every row has a missing value in some of {len(columns):,} columns. Choose fewer --columns."
            )
        return self if is_kept.all() else replace(self, data=self.data.filter(is_kept), row_mask=is_kept)

    def expand_labels(self, labels: Array) -> Array:
        """Return a label for each row of `parsed_table`, with −1 for the dropped rows."""
        if self.row_mask is None:
            return labels
        expanded_labels = np.full(len(self.row_mask), -1)
        expanded_labels[self.row_mask] = labels
        return expanded_labels

    def list_notes(self, used_columns: Collection[object]) -> list[str]:
        """Return notes on the input's size, its parsing, and the missing values in `used_columns`."""
        width = format_count(len(self.column_names), "column")
        if self.parsed_table is None:
            return [f"Read {self.name}: {format_count(self.data.npartitions, 'partition')}, {width}", *self.warnings]
        table = self.parsed_table.table
        height = format_count(len(table), "row")
        notes = [f"Read {self.name}: {height}, {width}", *self.parsed_table.notes, *self.warnings]
        missing_counts = [
            f"{column.name} ({column.null_count():,})"
            for column in table
            if column.name in used_columns and column.has_nulls()
        ]
        if missing_counts:
            notes.append(f"Missing values: {format_list(missing_counts)}")
        if len(self.data) < len(table):
            notes.append(f"Left out {format_count(len(table) - len(self.data), 'row')} with missing values")
        return notes

    def build_column_record(self, schemas: Sequence[Schema | None]) -> dict[str, object]:
        """Return the JSON fields that give each column's type and title, or the reason for its exclusion."""
        column_types: dict[Hashable, str] = {}
        reasons = dict.fromkeys(self.column_names, NOT_SELECTED)
        for schema in filter(None, schemas):
            column_types |= schema.get_input_kinds()
            reasons |= {str(name): reason for name, reason in schema.roles.exclusion_reasons.items()}
        titles = {} if self.parsed_table is None else self.parsed_table.codebook.titles
        return {
            "columns": column_types,
            "left_out": {name: reason for name, reason in reasons.items() if name not in column_types},
            "titles": {name: titles[name] for name in column_types if name in titles},
        }


def create_column_filter(
    column_options: ColumnOptions, extra_columns: Sequence[str] | None = None, needs_row_names: bool = True
) -> ColumnFilter:
    """Return a filter that keeps the columns that a command needs to read.

    Args:
        extra_columns: The columns that its other options list. `"all"` stands for every column.
        needs_row_names: Whether its output shows row names, so that the likely identifier columns are kept too.
    """

    def filter_names(names: Sequence[str]) -> Sequence[str]:
        if column_options.columns is None or "all" in (extra_columns or ()):
            return names
        listed_names = parse_names([*column_options.columns, *(extra_columns or ())], names) or ()
        required_names = {*expand_names(listed_names, names), column_options.id, column_options.weights, "geometry"}
        if needs_row_names:
            required_names |= {names[0], *filter(is_id_name, names)}
        return [name for name in names if name in required_names] or names[:1]

    return filter_names


def build_read_options(
    input_options: InputOptions, column_options: ColumnOptions | None = None, column_filter: ColumnFilter = list
) -> ReadOptions:
    """Return the `ReadOptions` for a command. Fields that `InputOptions` also has are copied by name."""
    shared_names = [field.name for field in fields(ReadOptions) if hasattr(input_options, field.name)]
    return replace(
        ReadOptions(**{name: getattr(input_options, name) for name in shared_names}),
        types=parse_types(column_options.types) if column_options else {},
        na=parse_missing_codes(input_options.na),
        filter_names=column_filter,
    )


def get_display_name(input_options: InputOptions) -> str:
    return STANDARD_INPUT_NAME if input_options.file == "-" else Path(input_options.file).name


@contextmanager
def open_source(
    input_options: InputOptions,
    column_options: ColumnOptions | None = None,
    column_filter: ColumnFilter = list,
    output_path: Path | None = None,
) -> Iterator[InputSource]:
    """Read a command's input, and show progress until the block exits.

    Args:
        output_path: Where the rows will be written back. For a text format, a thread prefetches the raw lines.
            For SPSS and Stata, every column is parsed, and checked against the format's limits.
    """
    read_options = build_read_options(input_options, column_options, column_filter)
    with ExitStack() as stack:
        stack.enter_context(show_progress())
        if Path(input_options.file).expanduser().is_dir() or input_options.workers or input_options.scheduler:
            yield _read_dask_source(input_options, read_options, stack)
        else:
            yield _read_file_source(input_options, read_options, output_path, stack)


def _read_dask_source(input_options: InputOptions, read_options: ReadOptions, stack: ExitStack) -> InputSource:
    raw_frame = read_dask_frame(input_options, stack)
    frame = apply_read_options(raw_frame, input_options, read_options)
    warnings = [
        *report_unused_options(read_options, "parquet"),
        *read_options.list_unmatched_codes(list(frame.columns)),
    ]
    return InputSource(get_display_name(input_options), frame, None, raw_frame=raw_frame, warnings=warnings)


def _read_file_source(
    input_options: InputOptions, read_options: ReadOptions, output_path: Path | None, stack: ExitStack
) -> InputSource:
    suffix = output_path.suffix.lower() if output_path else ""
    file_options = replace(read_options, filter_names=list) if suffix in PROGRAMS else read_options
    executor, path = stack.enter_context(ThreadPoolExecutor(2)), Path(input_options.file).expanduser()
    if path.is_file() and path.stat().st_size > _MIN_PRELOAD_BYTES:
        executor.submit(import_module, "klados.runtime.compiler")  # Numba loads while polars has released the GIL
    parsed_table = read_table(input_options.file, file_options)
    if suffix in PROGRAMS:
        notes = OutputTable(parsed_table).validate_format(suffix)
        parsed_table = replace(parsed_table, warnings=[*parsed_table.warnings, *notes])
    elif output_path is not None and output_path.suffix not in (".xlsx", ".parquet"):
        raw_table = parsed_table.raw_table
        lines_future = executor.submit(raw_table.read_lines)
        parsed_table = replace(parsed_table, raw_table=replace(raw_table, read_lines=lines_future.result))
    table, codebook = parsed_table.table, parsed_table.codebook
    required_names = {
        *read_options.filter_names(parsed_table.names),
        *codebook.index_columns,
        *find_geometry_columns(table),
    }
    frame = attach_codebook(table[[name for name in table.columns if name in required_names]], codebook)
    return InputSource(get_display_name(input_options), frame, parsed_table, warnings=parsed_table.warnings)
