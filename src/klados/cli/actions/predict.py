"""`klados predict`: label new rows with a saved clustering or typing tool, or project them on saved axes."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

import klados as kl
from klados.cli.actions.mixture import build_probability_columns
from klados.cli.command_result import build_name_record, list_clusters, list_input_columns, split_pooled_labels
from klados.cli.options import ColumnOptions, InputOptions, OutputOptions
from klados.cli.ordination import add_coordinates
from klados.cli.output_writer import OutputWriter, print_warning
from klados.cli.printout import Printout
from klados.cli.source import InputSource, open_source
from klados.core.partition import Partition
from klados.core.summary import Summary, SummaryTable
from klados.data.adapters.sources import Data
from klados.data.partitioned.lazy_labels import count_labels
from klados.data.schema import Schema
from klados.errors import format_count
from klados.runtime.arrays import Array

type _Model = kl.Ordination | Partition | kl.TypingTool


def run_predict(
    model_path: Path,
    input_options: InputOptions,
    output_options: OutputOptions,
    allows_unusual_values: bool,
    writes_probabilities: bool,
) -> None:
    writer = OutputWriter(output_options, [input_options.file, model_path])
    model = kl.load(model_path)
    if not isinstance(model, kl.Ordination | Partition | kl.TypingTool):
        model = model.cut()
    with (
        open_source(input_options, _build_type_options(model), output_path=output_options.output) as source,
        kl.allow_unusual_values(allows_unusual_values),
    ):
        if isinstance(model, kl.Ordination):
            _write_coordinates(writer, source, model)
        else:
            _write_labels(writer, source, model, writes_probabilities)


def _get_input_schema(model: _Model) -> Schema | None:
    if isinstance(model, kl.Ordination):
        return model.projection.source
    return model.schema and model.schema.source_schema


def _build_type_options(model: _Model) -> ColumnOptions:
    """Return the `--types` with which the reader parses numbers as it did for the fit."""
    schema = _get_input_schema(model)
    names = schema.value_limits.declared_names if schema and schema.value_limits else ()
    return ColumnOptions(types=[f"{name}=numeric" for name in names if isinstance(name, str) and "=" not in name])


def _write_labels(
    writer: OutputWriter, source: InputSource, model: Partition | kl.TypingTool, writes_probabilities: bool
) -> None:
    schemas = [_get_input_schema(model)]
    labels, raised_warnings = _predict_labels(model, source.data)
    named_labels = model.map_labels_to_names(labels)
    pooled_columns = getattr(model, "pooled", ()) if np.ndim(labels) == 2 else ()
    label_columns = split_pooled_labels(pooled_columns, named_labels) or {"cluster": named_labels}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they are reported below
        probabilities = build_probability_columns(source, model, is_new_data=True) if writes_probabilities else {}
    clusters = dict.fromkeys(label_columns, list_clusters(model))
    writer.add_rows(source, label_columns | probabilities, list_input_columns(schemas), clusters=clusters)

    sizes = count_labels(labels, model.k)
    notes = list(map(str, raised_warnings))
    if not source.is_dask and (unlabelled_count := int(np.count_nonzero(np.asarray(labels) < 0))):
        notes.append(f"{format_count(unlabelled_count, 'row')} with nothing known got no cluster")
    size_table = SummaryTable("", {"cluster": model.cluster_names, "count": sizes})
    summary = Summary(f"Labelled {format_count(int(sizes.sum()), 'row')}", notes, [size_table])
    unseen_counts = next(
        (warning.counts for warning in raised_warnings if isinstance(warning, kl.UnseenLevelsWarning)), {}
    )
    writer.write_outputs(
        Printout(source, schemas, [summary]),
        lambda: {"k": model.k, "labels": labels, "unseen": unseen_counts, **build_name_record(model), **probabilities},
    )
    if writer.build_stdout_table:
        for warning in raised_warnings:
            print_warning(warning)


def _predict_labels(model: Partition | kl.TypingTool, data: Data) -> tuple[Array, list[UserWarning]]:
    """Return integer labels, even if the clusters are named, and the warnings about the new rows."""
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", UserWarning)
        predict = model.predict_indices if isinstance(model, kl.TypingTool) else replace(model, titles=None).predict
        labels = predict(data)
    return labels, [record.message for record in records if isinstance(record.message, UserWarning)]


def _write_coordinates(writer: OutputWriter, source: InputSource, ordination: kl.Ordination) -> None:
    coordinates = ordination.transform(source.data)
    add_coordinates(writer, source, ordination, coordinates)
    writer.write_outputs(
        Printout(source, [ordination.projection.source], [Summary("Placed the rows on the axes")]),
        lambda: {"coordinates": coordinates},
    )
