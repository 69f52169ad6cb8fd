"""Derive a clustering command's outputs from its result: text, JSON, labelled rows, figures, a report and a model."""

import shlex
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

import klados as kl
from klados.cli.environment_file import fit_environment_file
from klados.cli.options import OutputOptions
from klados.cli.output_writer import OutputWriter, RecordBuilder
from klados.cli.printout import Printout
from klados.cli.source import InputSource
from klados.core.partition import Partition
from klados.core.summary import Summary
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.inference.selection import Names, normalize_names
from klados.data.schema import Schema
from klados.data.weights import Weights
from klados.errors import InputError
from klados.runtime.arrays import Array
lazy from klados.plot.export import create_stacked_axes
lazy from klados.plot.map_axes import compute_map_axes
lazy from klados.report.page import build_report_section, render_page
lazy from klados.report.row_names import check_row_name_disclosure
lazy from klados.report.subject import ReportSubject


class CommandResult(NamedTuple):
    """The clusterings that a command has fitted.

    Attributes:
        partitions: Each clustering, by the name of its label column.
        sort_by: The column by which `-o` sorts the rows.
        clustered_data: The table, ordination or matrix that was clustered. None means the input table.
        pooled_columns: The columns that share one set of breaks.
        plot_options: Keyword arguments for each clustering's `plot`.
        summaries: Further results to print after the clusterings.
        build_extra_columns: Returns the columns that `-o` writes after the labels, for the named clustering.
    """

    partitions: Mapping[str, Partition]
    selection: ColumnSelection
    build_record: RecordBuilder
    notes: tuple[str, ...] = ()
    sort_by: str | None = None
    clustered_data: Data = None
    pooled_columns: Sequence[Hashable] = ()
    plot_options: Mapping[str, object] = frozendict()
    summaries: Sequence[Summary] = ()
    build_extra_columns: Callable[[Partition], Mapping[str, Array]] | None = None

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.clustered_data, kl.Dissimilarity)


def write_result(writer: OutputWriter, source: InputSource, result: CommandResult) -> None:
    """Write every output that `writer.options` requests, and print the result."""
    options = writer.options
    if options.crosstab and len(result.partitions) > 1:
        raise InputError(f"--crosstab takes one clustering, not {len(result.partitions)}. Run each column by itself.")
    if options.crosstab and result.is_precomputed:
        raise InputError("--matrix input has no columns for a crosstab. Use klados describe on the labelled table.")
    renderer = _ResultRenderer(source, result, options)
    partitions, schemas = renderer.partitions, renderer.schemas
    used_columns, notes = list_input_columns(schemas), list(result.notes)
    if "cluster" in used_columns:
        notes.append("The column 'cluster' is data like any other. If it holds earlier labels, add --ignore cluster.")

    label_columns, clusters = renderer.build_label_columns(), renderer.list_clusters()
    writer.add_rows(source, label_columns, result.pooled_columns or used_columns, result.sort_by, clusters)
    writer.add_figure(options.plot, renderer.draw_plot)
    writer.add_figure(options.map, renderer.draw_factor_map)
    writer.add_figure(options.choropleth, renderer.draw_choropleth)
    writer.add_file(options.report, renderer.write_report)
    writer.add_file(options.crosstab, renderer.write_crosstab)
    writer.add_file(options.save, partial(partitions[0].save, rows=options.save_rows))
    writer.write_outputs(
        Printout(source, schemas, [*partitions, *result.summaries, *filter(None, [renderer.environment_fit])], notes),
        lambda: {**result.build_record(), **build_name_record(partitions[0]), **source.build_column_record(schemas)},
    )


class _ResultRenderer:
    """Builds the label columns, figures, report and crosstab of a `CommandResult`, with `--names` applied."""

    def __init__(self, source: InputSource, result: CommandResult, options: OutputOptions) -> None:
        self.source, self.result, self.options = source, result, options
        self.partitions = [apply_names(partition, options.names) for partition in result.partitions.values()]
        self.schemas = [partition.source_schema for partition in self.partitions]

    def build_label_columns(self) -> dict[str, Array]:
        labels = [
            partition.map_labels_to_names(self.source.expand_labels(partition.labels)) for partition in self.partitions
        ]
        if self.result.pooled_columns:
            return split_pooled_labels(self.result.pooled_columns, labels[0])
        extra_columns = self.result.build_extra_columns(self.partitions[0]) if self.result.build_extra_columns else {}
        return {**dict(zip(self.result.partitions, labels)), **extra_columns}

    def list_clusters(self) -> dict[str, list[object]]:
        """Return the clusters of each label column."""
        if pooled_columns := self.result.pooled_columns:
            return dict.fromkeys(map(format_label_column, pooled_columns), list_clusters(self.partitions[0]))
        return dict(zip(self.result.partitions, map(list_clusters, self.partitions)))

    def draw_plot(self) -> Axes:
        panels = _create_panels(len(self.partitions))
        axes = [partition.plot(ax, **self.result.plot_options) for partition, ax in zip(self.partitions, panels)]
        return axes[0]

    def draw_factor_map(self) -> Axes:
        if self.environment_fit is None:
            return self.partitions[0].plot_map(self.map_data, hulls=self.options.hulls)
        return self.map_axes.plot(self.partitions[0], hulls=self.options.hulls, environment=self.environment_fit)

    @property
    def map_data(self) -> Data:
        data = self.result.clustered_data
        return self.source.require_in_memory() if data is None else data

    @cached_property
    def map_axes(self) -> kl.Ordination:
        return compute_map_axes(self.map_data, self.partitions[0])

    @cached_property
    def environment_fit(self) -> kl.EnvironmentFit | None:
        return fit_environment_file(self.map_axes, self.options) if self.options.environment else None

    def draw_choropleth(self) -> Axes:
        pooled_columns, cmap = self.result.pooled_columns, self.options.cmap
        panels = _create_panels(len(pooled_columns or self.partitions))
        if pooled_columns:
            breaks = self.partitions[0]
            assert isinstance(breaks, kl.Breaks)
            axes = [
                breaks.plot_choropleth(self.source.data, ax, column=name, cmap=cmap)
                for name, ax in zip(pooled_columns, panels)
            ]
        else:
            shapes = self.source.require_in_memory()
            axes = [partition.plot_choropleth(shapes, ax, cmap=cmap) for partition, ax in zip(self.partitions, panels)]
        return axes[0]

    def write_report(self, path: Path) -> None:
        source, result, options = self.source, self.result, self.options
        data = result.clustered_data if result.is_precomputed else source.data
        descriptions = [None] * len(self.partitions) if result.is_precomputed else self.descriptions
        sections = [
            build_report_section(
                ReportSubject(partition, data, description, options.unit, options.row_names, self.environment_fit),
                options.resamples,
            )
            for partition, description in zip(self.partitions, descriptions)
        ]
        title = get_title(source, options)
        notes = Printout(source, self.schemas, self.partitions, result.notes).list_input_notes()
        path.write_text(render_page(title, notes, sections, shlex.join(list_public_arguments())), "utf-8")

    def write_crosstab(self, path: Path) -> None:
        self.descriptions[0].to_xlsx(path, title=get_title(self.source, self.options))

    @cached_property
    def descriptions(self) -> list[kl.Description]:
        """The description of each partition, which the report and the crosstab share."""
        return [self._describe_partition(partition) for partition in self.partitions]

    def _describe_partition(self, partition: Partition) -> kl.Description:
        options = self.options
        description = describe_source(self.source, self.result.selection, options.illustrative, partition)
        if not options.row_names:
            check_row_name_disclosure(partition, description)
        return description


def describe_source(
    source: InputSource,
    selection: ColumnSelection,
    illustrative_names: list[str] | None,
    /,
    labels: Partition,
    *,
    columns: Names = None,
    weights: Weights = None,
) -> kl.Description:
    """Describe the clusters of `source` by the fitted `selection` and `--illustrative`, unless `columns` are given."""
    includes_all = illustrative_names == ["all"] and "all" not in source.column_names
    illustrative = "all" if includes_all else source.resolve_names(illustrative_names)
    ignored_names = [
        name for name in normalize_names(selection.ignore) if includes_all or name not in (illustrative or ())
    ]
    selection = replace(
        selection,
        columns=columns,
        ignore=ignored_names,
        types=selection.get_illustrative_types(),
        weights=selection.weights if weights is None else weights,
    )
    return kl.describe(source.data, labels, illustrative=illustrative, **selection.to_arguments())


def get_title(source: InputSource, options: OutputOptions) -> str:
    """Return the heading of a report, a crosstab or an explorer."""
    return options.title or f"Clusters of {source.name}"


def get_attributes(result: object, *names: str) -> dict[str, object]:
    return {name: getattr(result, name) for name in names}


def split_pooled_labels(pooled_columns: Sequence[Hashable], labels: Array) -> dict[str, Array]:
    """Return each column of the two-dimensional `labels`, by the name of its output column."""
    return {format_label_column(name): labels[:, index].copy() for index, name in enumerate(pooled_columns)}


def format_label_column(name: Hashable) -> str:
    """Return the name of the output column for the classes of the input column `name`."""
    return f"{name}_cluster"


def list_input_columns(schemas: Sequence[Schema | None]) -> list[Hashable]:
    return [name for schema in schemas if schema for name in schema.input_names]


def list_clusters(model: Partition | kl.TypingTool) -> list[object]:
    """Return the labels that `model` gives, in order: numbers, or names."""
    return list(model.map_labels_to_names(np.arange(model.k)).tolist())


def build_name_record(partition: Partition | kl.TypingTool) -> dict[str, list[str]]:
    """Return the JSON field `cluster_names` if the clusters are named. The labels in JSON stay integers."""
    return {} if partition.titles is None else {"cluster_names": partition.cluster_names}


def apply_names(partition: Partition, names: list[str] | None) -> Partition:
    """Name the clusters. A single `--names` is split at its commas; if it is repeated, each value is one name."""
    if not names:
        return partition
    return partition.named([name.strip() for name in names[0].split(",")] if len(names) == 1 < partition.k else names)


def _create_panels(panel_count: int) -> Sequence[Axes | None]:
    """Return stacked axes, or `[None]` for a single plot, which creates its figure itself."""
    return [None] if panel_count == 1 else create_stacked_axes(panel_count)


def list_public_arguments() -> list[str]:
    """Return the command line without the directories of its paths, which a shared report must not disclose."""
    return ["klados", *map(_strip_directory, sys.argv[1:])]


def _strip_directory(argument: str) -> str:
    has_inline_value = argument.startswith("--") and "=" in argument
    option, equals, value = argument.partition("=") if has_inline_value else ("", "", argument)
    path = Path(value)
    has_directory = len(path.parts) > 1 and (value.startswith("~/") or path.parent.is_dir())
    return f"{option}{equals}{path.name}" if has_directory else argument
