"""The commands that show a table's structure without labelling its rows."""

from pathlib import Path
from typing import Annotated

from klados.cli.commands.group import CommandGroup
from klados.cli.options import (
    AxesOptions,
    ColumnOptions,
    DistanceOptions,
    EnvironmentColumns,
    EnvironmentPath,
    EnvironmentSheet,
    FitColumnOptions,
    HullsFlag,
    InputOptions,
    JsonFlag,
    OrdinationMethod,
    OutputOptions,
    OutputPath,
)
from klados.cli.parameters import Option
lazy from klados.cli.actions.axes import run_axes
lazy from klados.cli.actions.describe import run_heatmap
lazy from klados.cli.actions.distances import run_distances
lazy from klados.cli.arguments import parse_annotation_colors
lazy from klados.cli.ordination import OrdinationOptions

group = CommandGroup()


@group.command("axes")
def compute_axes(
    input_options: InputOptions,
    distance_options: DistanceOptions,
    column_options: FitColumnOptions,
    axes_options: AxesOptions,
    method: OrdinationMethod = None,
    illustrative: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns to project on the axes, which they do not affect.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Colour the map by this column's groups.")] = None,
    hulls: HullsFlag = False,
    environment: EnvironmentPath = None,
    environment_columns: EnvironmentColumns = None,
    environment_sheet: EnvironmentSheet = None,
    environment_output: Annotated[Path | None, Option(help="Write the fit of --environment, with r² and p.")] = None,
    permutations: Annotated[int, Option(min=0, help="The number of permutations for its p-values.")] = 999,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same p-values.")] = 0,
    output: OutputPath = None,
    plot: Annotated[Path | None, Option(help="Draw the factor map in a .png, .svg or .pdf file.")] = None,
    scree: Annotated[Path | None, Option(help="Draw each axis's share of the inertia.")] = None,
    save: Annotated[Path | None, Option(help="Save the axes, for `klados predict`.")] = None,
    save_rows: Annotated[bool, Option("--save-rows", help="Let the saved axes hold single rows.")] = False,
    json: JsonFlag = False,
) -> None:
    """Find the axes along which the rows differ most. -o adds their coordinates to the table."""
    output_options = OutputOptions(
        output,
        plot=scree,
        map=plot,
        save=save,
        json=json,
        save_rows=save_rows,
        hulls=hulls,
        environment=environment,
        environment_columns=environment_columns,
        environment_sheet=environment_sheet,
    )
    run_axes(
        input_options,
        column_options,
        distance_options,
        output_options,
        OrdinationOptions(axes_options, method),
        illustrative,
        by,
        environment_output,
        permutations=permutations,
        seed=seed,
    )


@group.command("distances")
def compute_distances(
    input_options: InputOptions,
    distance_options: DistanceOptions,
    column_options: FitColumnOptions,
    output: OutputPath = None,
    json: JsonFlag = False,
) -> None:
    """Compute the dissimilarity of every pair of rows. -o writes the labelled square matrix."""
    run_distances(input_options, column_options, distance_options, OutputOptions(output, json=json))


@group.command("heatmap")
def draw_heatmap(
    input_options: InputOptions,
    column_options: ColumnOptions,
    plot: Annotated[Path, Option(help="The .png, .svg or .pdf file to draw in.")],
    scale: Annotated[str, Option(help="What to standardize: rows, columns or none.")] = "auto",
    linkage: Annotated[str, Option(help="The linkage of both trees.")] = "ward",
    metric: Annotated[str | None, Option(help="The metric of both trees; euclidean by default.")] = None,
    k: Annotated[int | None, Option("-k", "--k", help="The number of row clusters.")] = None,
    column_k: Annotated[int | None, Option(help="The number of column clusters.")] = None,
    row_annotations: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to draw as strips.")] = None,
    column_annotations: Annotated[Path | None, Option(help="A table with a row for each column.")] = None,
    annotation_colors: Annotated[
        list[str] | None,
        Option(metavar="A=COLORS", help="A strip's colours: tissue=liver:red,lung:navy or age=Blues. Repeatable."),
    ] = None,
    mark_rows: Annotated[list[str] | None, Option(metavar="A,B", help="Label only these rows.")] = None,
    mark_columns: Annotated[list[str] | None, Option(metavar="A,B", help="Label only these columns.")] = None,
    cmap: Annotated[str | None, Option(help="A matplotlib colour map.")] = None,
    support: Annotated[bool, Option("--support", help="Label the rows' tree with AU and BP.")] = False,
    column_support: Annotated[bool, Option("--column-support", help="The same for the columns' tree.")] = False,
) -> None:
    """Draw a heat map, with trees on its rows and columns."""
    run_heatmap(
        input_options,
        column_options,
        OutputOptions(plot=plot),
        row_annotations,
        column_annotations,
        mark_rows,
        mark_columns,
        annotation_colors=parse_annotation_colors(annotation_colors),
        scale=scale,
        linkage=linkage,
        metric=metric,
        k=k,
        column_k=column_k,
        cmap=cmap,
        support=support,
        column_support=column_support,
    )
