"""`klados axes`: an ordination of a table or a matrix."""

from functools import partial
from pathlib import Path

from klados.cli.command_result import get_attributes
from klados.cli.environment_file import fit_environment_file
from klados.cli.metric_input import open_metric_input
from klados.cli.options import ColumnOptions, DistanceOptions, InputOptions, OutputOptions
from klados.cli.ordination import OrdinationOptions, add_coordinates
from klados.cli.output_writer import OutputWriter
from klados.cli.printout import Printout
from klados.errors import InputError

_JSON_FIELDS = ("method", "eigenvalues", "shares", "benzecri_shares", "names", "coordinates")


def run_axes(
    input_options: InputOptions,
    column_options: ColumnOptions,
    distance_options: DistanceOptions,
    output_options: OutputOptions,
    ordination_options: OrdinationOptions,
    illustrative: list[str] | None,
    by: str | None,
    environment_output: Path | None,
    *,
    permutations: int,
    seed: int,
) -> None:
    writer = OutputWriter(output_options, [input_options.file], environment_output)
    if output_options.hulls and not by:
        raise InputError("--hulls outlines the groups of a column. Add --by COLUMN, or leave it out.")
    if environment_output and not output_options.environment:
        raise InputError("--environment-output writes the fit of a second table. Add --environment FILE.")
    if by and not output_options.map:
        raise InputError(f"--by {by} colours the factor map. Add --plot, or leave it out.")
    extra_columns = [*(illustrative or ()), *filter(None, [by])]
    with open_metric_input(
        input_options, column_options, distance_options, extra_columns, output_options.output
    ) as metric_input:
        source = metric_input.source
        ordination = ordination_options.fit_axes(metric_input, source.resolve_names(extra_columns) or None)
        schemas = [ordination.projection.source]
        add_coordinates(writer, source, ordination, ordination.coordinates)
        labels = None if by is None else source.data[by]
        fit = fit_environment_file(ordination, output_options, permutations, seed)
        if fit and environment_output:
            writer.add_frame(fit.to_frame, environment_output)
        draw_map = partial(ordination.plot, labels, hulls=output_options.hulls, environment=fit)
        writer.add_figure(output_options.map, draw_map)
        writer.add_figure(output_options.plot, ordination.plot_scree)
        writer.add_file(output_options.save, partial(ordination.save, rows=output_options.save_rows))

        def build_record() -> dict[str, object]:
            return {
                **get_attributes(ordination, *_JSON_FIELDS),
                "placed": ordination.columns,
                **({} if fit is None else {"environment": fit.to_frame()}),
                **source.build_column_record(schemas),
            }

        writer.write_outputs(Printout(source, schemas, [ordination, *filter(None, [fit])]), build_record)
