"""`klados describe`, `indval` and `heatmap`: profile the columns of a table, by group or as an image."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import polars as pl

import klados as kl
from klados.cli.arguments import parse_names
from klados.cli.command_result import get_attributes
from klados.cli.options import ColumnOptions, InputOptions, OutputOptions
from klados.cli.output_writer import OutputWriter, validate_workbook_path
from klados.cli.printout import Printout
from klados.cli.source import create_column_filter, open_source
from klados.core.summary import Summary, SummaryTable, format_p_value
from klados.errors import InputError
lazy from klados.plot.strips import StripColors

_MAX_INDICATORS_PER_GROUP = 5
_DESCRIPTION_JSON_FIELDS = ("clusters", "levels", "numbers", "chi_square", "eta_squared", "typical")


class HeatmapArguments(TypedDict):
    annotation_colors: Mapping[Hashable, StripColors]
    scale: str
    linkage: str
    metric: str | None
    k: int | None
    column_k: int | None
    cmap: str | None
    support: bool
    column_support: bool


def run_describe(
    input_options: InputOptions,
    column_options: ColumnOptions,
    output_options: OutputOptions,
    by: str,
    *,
    weight_kind: str,
    missing: str,
) -> None:
    writer = OutputWriter(output_options, [input_options.file])
    with open_source(input_options, column_options, create_column_filter(column_options, [by])) as source:
        source.resolve_names([by])  # raises for an unknown column
        selection = source.resolve_selection(column_options)
        description = kl.describe(source.data, by, weight_kind=weight_kind, missing=missing, **selection.to_arguments())
        tables = [pl.DataFrame(table) for table in (description.levels, description.numbers) if len(table)]
        writer.add_frame(lambda: pl.concat(tables, how="diagonal_relaxed"))
        writer.add_file(output_options.crosstab, description.to_xlsx)
        writer.add_figure(output_options.plot, description.plot)

        def build_record() -> dict[str, object]:
            return {
                "k": len(description.clusters),
                **get_attributes(description, *_DESCRIPTION_JSON_FIELDS),
                **source.build_column_record([description.schema]),
            }

        writer.write_outputs(Printout(source, [description.schema], [description]), build_record)


def run_indval(
    input_options: InputOptions,
    column_options: ColumnOptions,
    output_options: OutputOptions,
    by: str,
    synoptic_path: Path | None,
    *,
    permutations: int,
    seed: int,
    min_phi: float,
    alpha: float,
) -> None:
    validate_workbook_path("--synoptic", synoptic_path)
    writer = OutputWriter(output_options, [input_options.file], synoptic_path)
    with open_source(input_options, column_options, create_column_filter(column_options, [by])) as source:
        source.resolve_names([by])  # raises for an unknown column
        frame, selection = source.require_in_memory(), source.resolve_selection(column_options)
        table = pl.DataFrame(
            kl.indval(
                frame,
                by,
                permutations=permutations,
                seed=seed,
                weights=selection.weights,
                columns=selection.columns,
                ignore=selection.ignore,
                id=selection.id,
                types=selection.types,
            )
        )
        if synoptic_path:
            species_selection = replace(
                selection, columns=table["species"].unique(maintain_order=True).to_list(), types="cover"
            )
            synoptic = kl.describe(frame, by, **species_selection.to_arguments()).synoptic
            synoptic = replace(synoptic, permutations=permutations, seed=seed)
            writer.add_file(synoptic_path, synoptic.with_thresholds(min_phi=min_phi, alpha=alpha).to_xlsx)
    writer.add_frame(lambda: table)
    printout = Printout(source, [], [_summarize_indicators(table, alpha)])
    writer.write_outputs(printout, lambda: table.to_dict(as_series=False), is_table=True)


def _summarize_indicators(table: pl.DataFrame, alpha: float) -> Summary:
    indicators = table.filter("is_best", pl.col("p_value") < alpha).drop("is_best")
    indicators = indicators.group_by("cluster", maintain_order=True).head(_MAX_INDICATORS_PER_GROUP)
    columns = indicators.with_columns(pl.col(pl.Float64).round(2)).to_dict(as_series=False)
    summary_table = SummaryTable("", columns | {"p_value": list(map(format_p_value, indicators["p_value"]))})
    return Summary(f"Each group's best indicator species, with p under {alpha}", [], [summary_table])


def run_heatmap(
    input_options: InputOptions,
    column_options: ColumnOptions,
    output_options: OutputOptions,
    row_annotations: list[str] | None,
    column_annotations_path: Path | None,
    mark_rows: list[str] | None,
    mark_columns: list[str] | None,
    **arguments: Unpack[HeatmapArguments],
) -> None:
    writer = OutputWriter(output_options, [input_options.file, *filter(None, [column_annotations_path])])
    with open_source(input_options, column_options, create_column_filter(column_options, row_annotations)) as source:
        frame, selection = source.require_in_memory(), source.resolve_selection(column_options)
        if selection.types or selection.weights:
            raise InputError(f"klados heatmap takes no --{'types' if selection.types else 'weights'}. Leave it out.")
        cluster_map = kl.clustermap(
            frame,
            row_annotations=source.resolve_names(row_annotations),
            column_annotations=column_annotations_path and kl.read(column_annotations_path),
            mark_rows=parse_names(mark_rows, _list_texts(frame) if mark_rows else ()),
            mark_columns=source.resolve_names(mark_columns),
            columns=selection.columns,
            ignore=selection.ignore,
            id=selection.id,
            **arguments,
        )
    writer.add_figure(output_options.plot, lambda: cluster_map.ax)
    writer.write_outputs(Printout(source, [], []), dict)


def _list_texts(frame: pl.DataFrame) -> set[str]:
    """Return the text cells of `frame`, which include any row name that contains a comma."""
    return {text for column in frame.select(pl.col(pl.String)) for text in column}
