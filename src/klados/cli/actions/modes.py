"""`klados modes`: k-modes or k-prototypes, selected from the columns. Either gets them as its function does."""

from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np
import polars as pl

import klados as kl
from klados.cli.arguments import parse_column_weights, parse_gamma, parse_transforms
from klados.cli.command_result import CommandResult, get_attributes, write_result
from klados.cli.options import ColumnOptions, InputOptions, OutputOptions
from klados.cli.ordination import MethodInput, OrdinationOptions
from klados.cli.output_writer import OutputWriter
from klados.cli.row_transform_hint import has_row_transform, list_transform_hints
from klados.cli.source import create_column_filter, open_source
from klados.data.column import Column
from klados.data.column_selection import ColumnSelection
from klados.data.name_patterns import get_matching_value
from klados.distance.metric_options import MetricOptions
from klados.errors import InputError, format_list, resolve_option

_MAX_CODE_COUNT = 12
_CODE_SAMPLE_SIZE = 1000
_METHOD_NAMES = {name: name for name in ("auto", "modes", "prototypes")}
_JSON_FIELDS = (
    *("k", "is_clear", "labels", "sizes", "names"),
    *("method", "cost", "cluster_costs", "centers", "converged"),
)


class ModesArguments(TypedDict):
    k: int | None
    max_k: int
    missing: str
    init: str | None
    algorithm: str
    n_init: int | None
    seed: int
    max_iter: int
    weight_kind: str | None


def run_modes(
    input_options: InputOptions,
    column_options: ColumnOptions,
    output_options: OutputOptions,
    ordination_options: OrdinationOptions,
    method: str,
    gamma: str | None,
    column_weights: list[str] | None,
    transforms: list[str] | None,
    **arguments: Unpack[ModesArguments],
) -> None:
    writer = OutputWriter(output_options, [input_options.file])
    method = resolve_option("method", method.removeprefix("k"), _METHOD_NAMES)
    column_filter = create_column_filter(column_options, output_options.illustrative)
    with open_source(input_options, column_options, column_filter, output_options.output) as source:
        selection = source.resolve_selection(column_options)
        table = source.build_table(selection)
        metric_options = MetricOptions(
            column_weights=parse_column_weights(column_weights), transforms=parse_transforms(transforms)
        )
        # `table` has the selection applied already, but `types` also decides which columns are binned.
        data, data_selection = (
            (source.data, selection) if source.is_dask else (table, ColumnSelection(types=selection.types))
        )
        method_input = MethodInput(data, data_selection, metric_options)

        notes: tuple[str, ...] = ()
        ordination = None
        if ordination_options.is_requested:
            if gamma is not None:
                raise InputError(f"--gamma {gamma} weighs categorical columns, and --axes leaves none. Leave it out.")
            ordination = ordination_options.fit_axes(method_input)
            prototypes = kl.kprototypes(ordination, **arguments)
        else:
            numbers = table.columns.select_numeric()
            declared_types = {**source.resolve_types(column_options), **table.roles.derivations}
            may_be_coded = method == "auto" and not has_row_transform(table, metric_options)
            is_coded = may_be_coded and all(
                get_matching_value(declared_types, column.name) is None and _is_coded(column) for column in numbers
            )
            prototypes = _fit_table(method_input, method == "modes" or is_coded or not len(numbers), gamma, arguments)
            if is_coded and len(numbers):
                notes = (f"Whole numbers with few values, taken as coded answers: {format_list(numbers.names)}",)
            notes += list_transform_hints(table, metric_options)

        build_record = partial(get_attributes, prototypes, *_JSON_FIELDS)
        result = CommandResult({"cluster": prototypes}, selection, build_record, notes, clustered_data=ordination)
        write_result(writer, source, result)


def _fit_table(
    method_input: MethodInput, is_categorical: bool, gamma: str | None, arguments: ModesArguments
) -> kl.Prototypes:
    data, selection, metric_options = method_input
    options: dict[str, Any] = metric_options.to_arguments() | selection.to_fit_arguments()
    if not is_categorical:
        return kl.kprototypes(data, gamma=parse_gamma(gamma), **options, **arguments)
    if gamma is not None:
        raise InputError(f"--gamma {gamma} needs numeric columns. Leave it out, or add --method prototypes.")
    if "transforms" in options:
        raise InputError("--transforms needs numeric columns. Leave it out, or add --method prototypes.")
    return kl.kmodes(data, **options, **arguments)


def _is_coded(column: Column) -> bool:
    """Return True if `column` has few distinct integers, which span a small range or average 3 or more rows each."""
    values = column.values
    if values.dtype.kind not in "iuf" or len(np.unique(values[:_CODE_SAMPLE_SIZE])) > _MAX_CODE_COUNT + 1:  # 1 for NaN
        return False
    codes = pl.Series(values).unique().cast(float).drop_nans().to_numpy()
    if not 0 < len(codes) <= _MAX_CODE_COUNT or np.any(codes != np.rint(codes)):
        return False
    return bool(np.ptp(codes) < _MAX_CODE_COUNT or 3 * len(codes) <= len(values))
