"""`OutputWriter`: validate a command's output paths before it runs, and write its files in one transaction."""

import json
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from klados.cli.options import OutputOptions
from klados.cli.printout import Printout
from klados.cli.source import InputSource
from klados.core.summary import escape_control_characters
from klados.data.adapters.sources import Data
from klados.data.rows import make_names_unique
from klados.errors import InputError, create_unknown_name_error, format_list
from klados.io.parsed_table import ParsedTable
from klados.io.sidecars import list_dataset_paths
from klados.io.writing.output import OutputTable, get_output_suffix
from klados.runtime.arrays import Array
from klados.runtime.files import FileTransaction
lazy from klados.plot.export import save_plot

type RecordBuilder = Callable[[], Mapping[str, object]]  # returns the fields to print, and runs only with `--json`

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps")
_STDOUT_PATH = Path("-")


class OutputWriter:
    """Collects a callback for each requested output, and runs them in `write_outputs`. A path of None is skipped.

    Attributes:
        file_writers: For each output path, the function that stages its file.
        build_stdout_table: With `-o -`, the function that returns the table to print.
    """

    def __init__(
        self,
        options: OutputOptions,
        inputs: Sequence[str | Path],
        *extra_paths: Path | None,
        explorer_path: Path | None = None,
    ) -> None:
        inputs = [*inputs, *filter(None, [options.environment])]
        input_paths = [Path("/dev/stdin" if name == "-" else name).expanduser() for name in inputs]
        _validate_options(options, explorer_path is not None)
        if options.output and options.output.suffix and not input_paths[0].is_dir():
            get_output_suffix(options.output)  # raises for an unknown format
        _validate_paths(_list_output_paths(options, [*extra_paths, explorer_path]), input_paths)
        self.options = options
        self.file_writers: dict[Path, Callable[[FileTransaction], object]] = {}
        self.build_stdout_table: Callable[[], OutputTable] | None = None

    def add_file(self, path: Path | None, write: Callable[[Path], object]) -> None:
        """Register `write`, which receives a temporary path that later replaces `path`."""
        if path:
            self.file_writers[path] = partial(_stage_file, path, write)

    def add_figure(self, path: Path | None, draw: Callable[[], Axes]) -> None:
        if path:
            self.add_file(path, lambda temporary_path: save_plot(draw(), temporary_path, path.suffix[1:].lower()))

    def add_frame(self, build_frame: Callable[[], pl.DataFrame], path: Path | None = None) -> None:
        """Register a computed table for `path`, which by default is that of `-o`."""
        self._add_table(lambda: OutputTable(ParsedTable.from_frame(build_frame())), path or self.options.output)

    def add_rows(
        self,
        source: InputSource,
        added_columns: Mapping[str, Array],
        used_columns: Collection[object],
        sort_by: str | None = None,
        clusters: Mapping[str, Sequence[object]] = frozendict(),
    ) -> None:
        """Register the input's rows for `-o`, followed by `added_columns`. See `OutputTable` for the parameters."""
        if (table := source.parsed_table) is not None:
            self._add_table(
                lambda: OutputTable(table, added_columns, used_columns, _compute_row_order(table, sort_by), clusters),
                self.options.output,
            )
        elif (directory := self.options.output) is not None:
            if sort_by or directory == _STDOUT_PATH or directory.exists() or directory.suffix not in ("", ".parquet"):
                raise InputError(
                    f"With Dask input, -o must name a new directory for Parquet files (got {directory}), "
                    "and --sort is not supported."
                )
            self.add_file(directory, partial(_write_parquet_dataset, source, added_columns))

    def _add_table(self, build_table: Callable[[], OutputTable], path: Path | None) -> None:
        if path == self.options.output == _STDOUT_PATH:
            self.build_stdout_table = build_table
        elif path:
            get_output_suffix(path)  # raises for an unknown format
            self.file_writers[path] = lambda transaction: build_table().stage_file(path, transaction)

    def write_outputs(self, printout: Printout, build_record: RecordBuilder, *, is_table: bool = False) -> None:
        """Write the files, and print the table, the JSON record or the text.

        What will be printed is built first, so that an error in it leaves no file behind.

        Args:
            is_table: Whether the record holds a table's columns. Its JSON then has no `notes` key.
        """
        if self.build_stdout_table:
            table = self.build_stdout_table()
            table.validate_format(".csv")
            self._write_files()
            table.write_to_stdout()
        else:
            text = _format_json(printout, build_record, is_table) if self.options.json else self._format_text(printout)
            self._write_files()
            print(text)
        if self.build_stdout_table or (is_table and self.options.json):
            for warning in printout.source.warnings:
                print_warning(warning)

    def _format_text(self, printout: Printout) -> str:
        text = printout.format_text()
        file_lines = "".join(f"\nWrote {escape_control_characters(path)}" for path in self.file_writers)
        return f"{text}\n{file_lines}" if file_lines else text

    def _write_files(self) -> None:
        with FileTransaction() as transaction:
            for stage_file in self.file_writers.values():
                stage_file(transaction)


def print_warning(warning: object) -> None:
    print(f"klados: {escape_control_characters(warning)}", file=sys.stderr)


def validate_workbook_path(option: str, path: Path | None) -> None:
    if path and path.suffix.lower() != ".xlsx":
        raise InputError(f"{option} writes a workbook. Give a name that ends in .xlsx, not {path}.")


def _validate_options(options: OutputOptions, has_explorer: bool) -> None:
    if options.output == _STDOUT_PATH and options.json:
        raise InputError("-o - and --json would both print. Choose one.")
    validate_workbook_path("--crosstab", options.crosstab)
    if options.illustrative and not (options.report or options.crosstab or has_explorer):
        raise InputError(
            f"--illustrative chooses columns for a report ({format_list(options.illustrative)}). "
            "Add --report, or leave it out."
        )
    if options.hulls and not options.map:
        raise InputError("--hulls applies to the factor map. Add --map (--plot for klados axes), or leave it out.")
    if options.environment_columns and not options.environment:
        raise InputError("--environment-columns selects columns of a second table. Add --environment FILE.")
    if options.environment_sheet and not options.environment:
        raise InputError("--environment-sheet selects the sheet of a second table. Add --environment FILE.")
    for path in options.plot, options.map, options.choropleth:
        if path and path.suffix.lower() not in _IMAGE_SUFFIXES:
            raise create_unknown_name_error("image format", path.suffix, _IMAGE_SUFFIXES)


def _list_output_paths(options: OutputOptions, extra_paths: Sequence[Path | None]) -> list[Path]:
    table_path = None if options.output == _STDOUT_PATH else options.output
    paths = table_path, options.plot, options.map, options.choropleth, options.report, options.crosstab, options.save
    return [path.expanduser() for path in (*paths, *extra_paths) if path]


def _validate_paths(output_paths: Sequence[Path], input_paths: Sequence[Path]) -> None:
    for index, path in enumerate(output_paths):
        if any(_has_overlap(path, input_path) for input_path in input_paths):
            raise InputError(f"{path} would overwrite the input. Choose another name.")
        if any(_has_overlap(path, earlier_path) for earlier_path in output_paths[:index]):
            raise InputError(f"{path} is named for two outputs. Choose another name for one.")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InputError(f"{path} is a directory, or its parent directory does not exist. Choose another name.")


def _has_overlap(path: Path, other_path: Path) -> bool:
    """Return True if the dataset `path` shares a file with the dataset `other_path`, or lies inside it."""
    files, other_files = list_dataset_paths(path), list_dataset_paths(other_path)
    if files[0].is_relative_to(other_files[0]) or not set(files).isdisjoint(other_files):
        return True
    existing_files = [file for file in files if file.is_file()]
    return any(
        file.samefile(other_file) for file in existing_files for other_file in other_files if other_file.exists()
    )


def _stage_file(path: Path, write: Callable[[Path], object], transaction: FileTransaction) -> None:
    with transaction.stage(path) as staged_path:
        write(staged_path)


def _compute_row_order(parsed_table: ParsedTable, sort_by: str | None) -> pl.Series | None:
    if sort_by is None:
        return None
    return parsed_table.table.select(pl.arg_sort_by(sort_by, nulls_last=True, maintain_order=True)).to_series()


def _write_parquet_dataset(source: InputSource, added_columns: Mapping[str, Array], directory: Path) -> None:
    added_names = make_names_unique([*source.column_names, *added_columns])[len(source.column_names) :]
    frame = source.raw_frame.assign(**dict(zip(added_names, added_columns.values())))
    frame = frame.astype({name: "string" for name in added_names if frame[name].dtype == object})  # cluster names
    index = frame.partitions[0].index.compute()
    has_default_index = index.name is None and isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)
    frame.to_parquet(directory, write_index=not has_default_index)


def _format_json(printout: Printout, build_record: RecordBuilder, is_table: bool) -> str:
    record = build_record() if is_table else {**build_record(), "notes": printout.list_all_notes()}
    return json.dumps(_convert_to_json(record))


def _convert_to_json(value: Data) -> object:
    """Convert `value` to the types that `json.dumps` accepts. A non-finite float becomes None."""
    if hasattr(value, "dask"):
        value = np.asarray(value.compute())
    if isinstance(value, np.ndarray):
        return _convert_array_to_json(value)
    if hasattr(value, "to_dict"):
        return _convert_to_json(value.to_dicts() if hasattr(value, "to_dicts") else value.to_dict("records"))
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def _convert_array_to_json(array: Array) -> object:
    if array.dtype.kind in "iub":
        return array.tolist()
    return _convert_to_json((array.astype(str) if array.dtype.kind in "mM" else array).tolist())
