"""`klados segment`: split the rows, in file order, into consecutive segments."""

from functools import partial
from typing import TypedDict, Unpack

import polars as pl

import klados as kl
from klados.cli.command_result import CommandResult, get_attributes, write_result
from klados.cli.options import ColumnOptions, InputOptions, OutputOptions
from klados.cli.ordination import MethodInput, OrdinationOptions
from klados.cli.output_writer import OutputWriter
from klados.cli.source import create_column_filter, open_source
from klados.errors import InputError

_JSON_FIELDS = ("k", "is_clear", "labels", "sizes", "names", "ends", "within", "means")


class SegmentArguments(TypedDict):
    k: int | None
    min_size: int
    max_k: int
    metric: str | None
    weight_kind: str | None


def run_segment(
    input_options: InputOptions,
    column_options: ColumnOptions,
    output_options: OutputOptions,
    ordination_options: OrdinationOptions,
    along: str | None,
    **arguments: Unpack[SegmentArguments],
) -> None:
    writer = OutputWriter(output_options, [input_options.file])
    extra_columns = [*(output_options.illustrative or ()), *filter(None, [along])]
    column_filter = create_column_filter(column_options, extra_columns)
    with open_source(input_options, column_options, column_filter, output_options.output) as source:
        frame, selection = source.require_in_memory(), source.resolve_selection(column_options)
        plot_options = {}
        if along is not None:
            source.resolve_names([along])  # raises for an unknown column
            _validate_sorted(frame[along])
            selection, plot_options = selection.add_ignored([along]), {"along": frame[along]}
        method_input = ordination_options.prepare_input(MethodInput(frame, selection))
        runs = kl.segment(method_input.data, **method_input.selection.to_fit_arguments(), **arguments)
        build_record = partial(get_attributes, runs, *_JSON_FIELDS)
        write_result(
            writer, source, CommandResult({"cluster": runs}, selection, build_record, plot_options=plot_options)
        )


def _validate_sorted(positions: pl.Series) -> None:
    if positions.has_nulls() or not (positions.is_sorted() or positions.is_sorted(descending=True)):
        raise InputError(
            f"The rows are not in the order of {positions.name}. "
            "Sort the file by the --along column, and fill its missing values."
        )
