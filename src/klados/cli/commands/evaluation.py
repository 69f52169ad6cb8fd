"""The commands that describe or validate clusters."""

from pathlib import Path
from typing import Annotated

from klados.cli.commands.group import CommandGroup
from klados.cli.options import (
    AxesOptions,
    ColumnOptions,
    CrosstabPath,
    DistanceOptions,
    FitColumnOptions,
    InputOptions,
    JsonFlag,
    OrdinationMethod,
    OutputOptions,
    OutputPath,
    RefitOptions,
    Seed,
)
from klados.cli.parameters import Option
lazy from klados.cli.actions.describe import run_describe, run_indval
lazy from klados.cli.actions.refitting import RefitJob, run_compare_k, run_stability
lazy from klados.cli.actions.typing_tool import run_typing_tool
lazy from klados.cli.arguments import parse_k_values
lazy from klados.cli.ordination import OrdinationOptions

group = CommandGroup()


@group.command("describe")
def describe_groups(
    input_options: InputOptions,
    column_options: ColumnOptions,
    by: Annotated[str, Option(metavar="COLUMN", help="The column that holds the groups.")],
    weight_kind: Annotated[str, Option(help="The kind of --weights: survey or frequency.")] = "survey",
    missing: Annotated[str, Option(help="For a missing category: level to count it as one, or skip.")] = "level",
    output: OutputPath = None,
    crosstab: CrosstabPath = None,
    plot: Annotated[Path | None, Option(help="Draw the groups' profiles in a .png, .svg or .pdf file.")] = None,
    json: JsonFlag = False,
) -> None:
    """Describe what distinguishes each group. -o writes every test."""
    output_options = OutputOptions(output, plot, json=json, crosstab=crosstab)
    run_describe(input_options, column_options, output_options, by, weight_kind=weight_kind, missing=missing)


@group.command("indval")
def find_indicator_species(
    input_options: InputOptions,
    column_options: ColumnOptions,
    by: Annotated[str, Option(metavar="COLUMN", help="The column that holds the groups.")],
    permutations: Annotated[int, Option(help="The number of permutations for the test.")] = 999,
    seed: Seed = 0,
    synoptic: Annotated[Path | None, Option(help="Write the synoptic table and the indicators as .xlsx.")] = None,
    min_phi: Annotated[float, Option(help="The smallest phi of a diagnostic species in that table.")] = 0.25,
    alpha: Annotated[float, Option(help="The significance level.")] = 0.05,
    output: OutputPath = None,
    json: JsonFlag = False,
) -> None:
    """Find the species that indicate each group. -o writes every value."""
    run_indval(
        input_options,
        column_options,
        OutputOptions(output, json=json),
        by,
        synoptic,
        permutations=permutations,
        seed=seed,
        min_phi=min_phi,
        alpha=alpha,
    )


@group.command("typing-tool")
def build_typing_tool(
    input_options: InputOptions,
    column_options: ColumnOptions,
    by: Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the clusters.")] = None,
    model: Annotated[
        Path | None, Option(help="A clustering of these rows that --save wrote, in place of --by.")
    ] = None,
    max_columns: Annotated[int, Option(min=1, help="The maximum number of columns to select.")] = 8,
    min_columns: Annotated[int, Option(min=1, help="The minimum number of columns to select.")] = 1,
    folds: Annotated[int, Option(min=2, help="The number of cross-validation folds.")] = 5,
    seed: Annotated[int, Option(help="The seed that assigns rows to folds.")] = 0,
    output: Annotated[Path | None, Option("-o", "--output", help="Write the scoring workbook, as .xlsx.")] = None,
    title: Annotated[str | None, Option(help="The workbook's heading.")] = None,
    respondents: Annotated[int, Option(min=1, help="The number of rows that the workbook can score.")] = 1000,
    plot: Annotated[Path | None, Option(help="Draw the accuracy in a .png, .svg or .pdf file.")] = None,
    save: Annotated[Path | None, Option(help="Save the tool, for `klados predict`.")] = None,
    json: JsonFlag = False,
) -> None:
    """Find the few columns that recover the clusters. -o writes a workbook that scores new rows."""
    output_options = OutputOptions(plot=plot, save=save, json=json, title=title)
    run_typing_tool(
        input_options,
        column_options,
        output_options,
        by,
        model,
        output,
        respondents,
        max_columns=max_columns,
        min_columns=min_columns,
        folds=folds,
        seed=seed,
    )


@group.command("compare-k")
def compare_k(
    input_options: InputOptions,
    refit_options: RefitOptions,
    distance_options: DistanceOptions,
    column_options: FitColumnOptions,
    axes_options: AxesOptions,
    ks: Annotated[str, Option(help="The numbers of clusters, as in 2-6,8.")] = "2-10",
    ordination: OrdinationMethod = None,
    output: OutputPath = None,
    json: JsonFlag = False,
) -> None:
    """Compare validity indices across numbers of clusters."""
    job = RefitJob(
        input_options,
        column_options,
        distance_options,
        refit_options,
        OrdinationOptions(axes_options, ordination),
        OutputOptions(output, json=json),
    )
    run_compare_k(job, parse_k_values(ks))


@group.command("stability")
def measure_stability(
    input_options: InputOptions,
    refit_options: RefitOptions,
    distance_options: DistanceOptions,
    column_options: FitColumnOptions,
    axes_options: AxesOptions,
    k: Annotated[int | None, Option("-k", "--k", help="The number of clusters. A model has its own.")] = None,
    resamples: Annotated[int, Option(help="The number of bootstrap samples.")] = 50,
    seed: Seed = 0,
    ordination: OrdinationMethod = None,
    output: OutputPath = None,
    json: JsonFlag = False,
) -> None:
    """Measure how well each cluster recurs in bootstrap samples."""
    job = RefitJob(
        input_options,
        column_options,
        distance_options,
        refit_options,
        OrdinationOptions(axes_options, ordination),
        OutputOptions(output, json=json),
    )
    run_stability(job, k=k, resamples=resamples, seed=seed)
