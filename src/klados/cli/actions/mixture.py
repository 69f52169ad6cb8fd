"""`klados mixture`: latent classes and Gaussian mixtures, and the output columns of their probabilities."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np

import klados as kl
from klados.cli.arguments import parse_transforms
from klados.cli.command_result import CommandResult, get_attributes, write_result
from klados.cli.options import ColumnOptions, InputOptions, OutputOptions
from klados.cli.ordination import MethodInput, OrdinationOptions
from klados.cli.output_writer import OutputWriter
from klados.cli.row_transform_hint import list_transform_hints
from klados.cli.source import InputSource, create_column_filter, open_source
from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.partitioned.lazy_labels import map_labels
from klados.data.table import Table
from klados.distance.metric_options import MetricOptions
from klados.errors import InputError
from klados.runtime.arrays import Array

_JSON_FIELDS = (
    *("k", "is_clear", "labels", "sizes", "names", "shares", "covariance"),
    *("log_likelihood", "parameter_count", "bic", "icl", "entropy", "parameters", "column_ranking"),
)


class MixtureArguments(TypedDict):
    k: int | None
    covariance: str
    prior: float
    n_init: int | None
    seed: int
    max_k: int
    max_iter: int
    weight_kind: str | None


def run_mixture(
    input_options: InputOptions,
    column_options: ColumnOptions,
    output_options: OutputOptions,
    ordination_options: OrdinationOptions,
    transforms: list[str] | None,
    writes_probabilities: bool,
    **arguments: Unpack[MixtureArguments],
) -> None:
    if writes_probabilities and not (output_options.output or output_options.json):
        raise InputError("--probabilities adds to the output of -o or --json. Add one of them.")
    writer = OutputWriter(output_options, [input_options.file])
    column_filter = create_column_filter(column_options, output_options.illustrative)
    with open_source(input_options, column_options, column_filter, output_options.output) as source:
        selection = source.resolve_selection(column_options)
        data, data_selection = (
            (source.data, selection) if source.is_dask else (source.build_table(selection), ColumnSelection())
        )
        method_input = MethodInput(data, data_selection, MetricOptions(transforms=parse_transforms(transforms)))
        data, data_selection, metric_options = ordination_options.prepare_input(method_input)
        options: dict[str, Any] = data_selection.to_fit_arguments() | metric_options.to_arguments()
        model = kl.fit_mixture(data, **options, **arguments)

        def build_record() -> dict[str, object]:
            fields = (*_JSON_FIELDS, "probabilities") if writes_probabilities else _JSON_FIELDS
            return model.statistics._asdict() | get_attributes(model, *fields)

        result = CommandResult(
            {"cluster": model},
            selection,
            build_record,
            list_transform_hints(data, metric_options) if isinstance(data, Table) else (),
            clustered_data=data if ordination_options.is_requested else None,
            build_extra_columns=partial(build_probability_columns, source) if writes_probabilities else None,
        )
        write_result(writer, source, result)


def build_probability_columns(
    source: InputSource, model: Partition | kl.TypingTool, is_new_data: bool = False
) -> dict[str, Array]:
    """Return an output column for each class, with each row's probability of it."""
    if not isinstance(model, kl.Mixture | kl.TypingTool):
        raise InputError("--probabilities needs a saved mixture or typing tool. Leave it out.")
    names = [f"probability_{name}" for name in model.cluster_names]
    if source.is_dask:  # a Dask array lacks the index that aligns a new column
        scorer = model.build_probability_function() if isinstance(model, kl.Mixture) else model.predict_proba
        return {
            name: map_labels(partial(_compute_column, scorer, cluster), source.data, dtype=np.float64)
            for cluster, name in enumerate(names)
        }
    if isinstance(model, kl.Mixture) and not is_new_data:
        return dict(zip(names, np.ascontiguousarray(model.probabilities.T)))
    return dict(zip(names, np.ascontiguousarray(model.predict_proba(source.data).T)))


def _compute_column(scorer: Callable[[Data], Array], cluster: int, partition: Data) -> Array:
    return scorer(partition)[:, cluster]
