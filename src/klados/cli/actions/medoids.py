"""`klados medoids`: k-medoids on a table, a matrix or ordination scores."""

from typing import TypedDict, Unpack

import numpy as np

import klados as kl
from klados.cli.command_result import CommandResult, get_attributes, write_result
from klados.cli.metric_input import open_metric_input
from klados.cli.options import ColumnOptions, DistanceOptions, InputOptions, OutputOptions
from klados.cli.ordination import OrdinationOptions
from klados.cli.output_writer import OutputWriter

_JSON_FIELDS = ("k", "is_clear", "sizes", "names", "metric", "cost", "cluster_costs")


class MedoidsArguments(TypedDict):
    k: int | None
    seed: int
    max_k: int
    weight_kind: str | None


def run_medoids(
    input_options: InputOptions,
    column_options: ColumnOptions,
    distance_options: DistanceOptions,
    output_options: OutputOptions,
    ordination_options: OrdinationOptions,
    drop_missing: bool,
    **arguments: Unpack[MedoidsArguments],
) -> None:
    writer = OutputWriter(output_options, [input_options.file])
    with open_metric_input(
        input_options, column_options, distance_options, output_options.illustrative, output_options.output
    ) as metric_input:
        metric_input.source.require_in_memory()
        if drop_missing:
            metric_input = metric_input.drop_incomplete_rows()
        source = metric_input.source
        data, selection, metric_options = ordination_options.prepare_input(metric_input)
        medoids = kl.kmedoids(data, **arguments, **selection.to_fit_arguments(), **metric_options.to_arguments())

        def build_record() -> dict[str, object]:
            fields = _JSON_FIELDS if distance_options.matrix else (*_JSON_FIELDS, "centers")
            labels, row_mask = source.expand_labels(medoids.labels), source.row_mask
            medoid_rows = medoids.medoids if row_mask is None else np.flatnonzero(row_mask)[medoids.medoids]
            return {**get_attributes(medoids, *fields), "labels": labels, "medoids": medoid_rows}

        result = CommandResult({"cluster": medoids}, metric_input.selection, build_record, clustered_data=data)
        write_result(writer, source, result)
