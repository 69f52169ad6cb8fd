"""`klados breaks`: natural breaks for each selected column, or one pooled set for all."""

from functools import partial
from typing import TypedDict, Unpack

import klados as kl
from klados.cli.command_result import CommandResult, format_label_column, get_attributes, write_result
from klados.cli.options import ColumnOptions, InputOptions, OutputOptions
from klados.cli.output_writer import OutputWriter
from klados.cli.source import InputSource, create_column_filter, open_source
from klados.data.column_selection import ColumnSelection
from klados.errors import InputError, format_list

_JSON_FIELDS = (
    *("k", "is_clear", "labels", "sizes", "edges", "minima", "maxima"),
    *("means", "within", "inertia", "curve", "suggestions"),
)


class BreaksArguments(TypedDict):
    k: int | None
    rule: str
    max_k: int | None
    round_edges: bool
    min_size: int
    weight_kind: str | None


def run_breaks(
    input_options: InputOptions,
    column_options: ColumnOptions,
    output_options: OutputOptions,
    sort: bool,
    pool: bool,
    **arguments: Unpack[BreaksArguments],
) -> None:
    writer = OutputWriter(output_options, [input_options.file])
    column_filter = create_column_filter(column_options, output_options.illustrative, output_options.report is not None)
    with open_source(input_options, column_options, column_filter, output_options.output) as source:
        selection = source.resolve_selection(column_options)
        names = source.resolve_names(column_options.columns) or [_find_only_numeric_column(source, selection)]
        if pool and len(names) > 1:
            if output_options.report or output_options.map or output_options.crosstab:
                raise InputError("--report, --map and --crosstab need one class for each row. Leave --pool out.")
            result = _fit_pooled_columns(source, selection, names, arguments)
        else:
            if len(names) > 1 and output_options.save:
                raise InputError(
                    f"--save stores one column's breaks, not {len(names)}. Add --pool, or run each column by itself."
                )
            result = _fit_each_column(source, selection, names, arguments)
        write_result(writer, source, result._replace(sort_by=names[0] if sort else None))


def _find_only_numeric_column(source: InputSource, selection: ColumnSelection) -> str:
    table = source.build_table(selection)
    names = [str(column.name) for column in table.columns if column.kind == "numeric"] or list(map(str, table.names))
    if len(names) > 1:
        raise InputError(f"Choose the variable with --column, from: {format_list(names, 20)}.")
    return names[0]


def _fit_pooled_columns(
    source: InputSource, selection: ColumnSelection, names: list[str], arguments: BreaksArguments
) -> CommandResult:
    breaks = kl.fisher(source.require_in_memory(), **selection.to_arguments(), **arguments)
    build_record = partial(get_attributes, breaks, "pooled", *_JSON_FIELDS)
    return CommandResult({"cluster": breaks}, selection, build_record, pooled_columns=names)


def _fit_each_column(
    source: InputSource, selection: ColumnSelection, names: list[str], arguments: BreaksArguments
) -> CommandResult:
    breaks_by_column = {
        name: kl.fisher(
            source.data, column=name if selection.columns else None, **selection.to_arguments(), **arguments
        )
        for name in names
    }

    def build_record() -> dict[str, object]:
        if len(breaks_by_column) == 1:
            return get_attributes(breaks_by_column[names[0]], "column", *_JSON_FIELDS)
        return {
            field: {name: getattr(breaks, field) for name, breaks in breaks_by_column.items()} for field in _JSON_FIELDS
        }

    partitions = {
        "cluster" if len(names) == 1 else format_label_column(name): breaks for name, breaks in breaks_by_column.items()
    }
    return CommandResult(partitions, selection, build_record)
