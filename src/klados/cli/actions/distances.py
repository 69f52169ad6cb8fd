"""`klados distances`: the dissimilarity of every pair of rows."""

import klados as kl
from klados.cli.command_result import get_attributes
from klados.cli.metric_input import open_metric_input
from klados.cli.options import ColumnOptions, DistanceOptions, InputOptions, OutputOptions
from klados.cli.output_writer import OutputWriter
from klados.cli.printout import Printout


def run_distances(
    input_options: InputOptions,
    column_options: ColumnOptions,
    distance_options: DistanceOptions,
    output_options: OutputOptions,
) -> None:
    writer = OutputWriter(output_options, [input_options.file])
    with open_metric_input(input_options, column_options, distance_options) as metric_input:
        source, selection, metric_options, precomputed = metric_input
        matrix = precomputed or kl.dissimilarity(
            source.require_in_memory(), **selection.to_fit_arguments(), **metric_options.to_arguments()
        )
        schemas = [None if matrix.fitted_metric is None else matrix.fitted_metric.schema]
        writer.add_frame(matrix.to_frame)
        writer.write_outputs(
            Printout(source, schemas, [matrix]),
            lambda: get_attributes(matrix, "metric", "names", "condensed") | source.build_column_record(schemas),
        )
