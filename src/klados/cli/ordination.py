"""Ordination for `klados axes`, and for `--axes` in the commands that cluster."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

import klados as kl
from klados.cli.arguments import parse_excluded_levels
from klados.cli.command_result import list_input_columns
from klados.cli.metric_input import MetricInput
from klados.cli.options import AxesOptions
from klados.cli.output_writer import OutputWriter
from klados.cli.source import InputSource
from klados.data.adapters.sources import Data
from klados.data.column_selection import DEFAULT_SELECTION, ColumnSelection
from klados.data.value_checks import bind_value_checks
from klados.distance.metric_options import MetricOptions
from klados.errors import InputError
from klados.runtime.arrays import Array
lazy from klados.methods.ordination.projection import Projection
lazy from klados.methods.ordination.result import Ordination, compute_coordinates


class MethodInput(NamedTuple):
    """The data to pass to a public function, and the options that apply to it."""

    data: Data
    selection: ColumnSelection = DEFAULT_SELECTION
    metric_options: MetricOptions = MetricOptions()


class OrdinationOptions(NamedTuple):
    """The arguments of `ordinate` that a command's options set."""

    axes_options: AxesOptions
    method: str | None

    @property
    def is_requested(self) -> bool:
        """Whether to cluster ordination scores. Raises InputError if an axes option is set without `--axes`."""
        is_requested = self.axes_options.axes is not None or self.method is not None
        if not is_requested and self.axes_options != AxesOptions():
            raise InputError("--rare, --exclude, --skip-missing and --unscaled require an ordination. Add --axes 5.")
        return is_requested

    def fit_axes(
        self, method_input: MethodInput | MetricInput, illustrative: Sequence[str] | None = None
    ) -> Ordination:
        return kl.ordinate(
            method_input.data,
            self.axes_options.axes,
            method=self.method,
            illustrative=illustrative,
            standardize=not self.axes_options.unscaled,
            missing="skip" if self.axes_options.skip_missing else "level",
            exclude=parse_excluded_levels(self.axes_options.exclude),
            rare=self.axes_options.rare,
            **method_input.selection.to_fit_arguments(),
            **method_input.metric_options.to_arguments(),
        )

    def prepare_input(self, method_input: MethodInput | MetricInput) -> MethodInput:
        """Return the data to cluster. If `is_requested`, that is an ordination, which consumes the options."""
        if self.is_requested:
            return MethodInput(self.fit_axes(method_input))
        return MethodInput(method_input.data, method_input.selection, method_input.metric_options)


def add_coordinates(writer: OutputWriter, source: InputSource, ordination: Ordination, coordinates: Array) -> None:
    """Register the input's rows for `-o`, with a column of coordinates for each axis."""
    projection = ordination.projection
    axis_names = list(map(str, projection.names))
    if source.is_dask:  # `coordinates` is a Dask array, which lacks the index that aligns a new column
        frame = source.data.map_partitions(
            bind_value_checks(partial(_project_partition, projection)), meta=dict.fromkeys(axis_names, float)
        )
        columns = {name: frame[name] for name in axis_names}
    else:
        columns = dict(zip(axis_names, np.ascontiguousarray(coordinates.T)))
    writer.add_rows(source, columns, list_input_columns([projection.source]))


def _project_partition(projection: Projection, partition: Data) -> Data:
    coordinates = compute_coordinates(projection, partition) if len(partition) else None
    return pd.DataFrame(coordinates, partition.index, projection.names, float)
