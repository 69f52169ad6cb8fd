"""The input of a command that takes a metric: a table or, with `--matrix`, precomputed dissimilarities."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import klados as kl
from klados.cli.arguments import parse_column_weights, parse_transforms
from klados.cli.options import ColumnOptions, DistanceOptions, InputOptions
from klados.cli.progress import show_progress
from klados.cli.source import InputSource, build_read_options, create_column_filter, get_display_name, open_source
from klados.data.adapters.sources import Data
from klados.data.column_selection import DEFAULT_SELECTION, ColumnSelection
from klados.distance.metric_options import MetricOptions
from klados.io.parsed_table import ParsedTable
lazy from klados.core.dataset import check_no_options
lazy from klados.io.matrices import read_matrix


class MetricInput(NamedTuple):
    """A table with its column selection and metric, or a precomputed matrix.

    Attributes:
        matrix: The dissimilarities, with `--matrix`. `source` then holds the square matrix, and no option is set.
    """

    source: InputSource
    selection: ColumnSelection
    metric_options: MetricOptions
    matrix: kl.Dissimilarity | None = None

    @property
    def data(self) -> Data:
        return self.source.data if self.matrix is None else self.matrix

    def drop_incomplete_rows(self, extra_column: str | None = None) -> MetricInput:
        """Apply `InputSource.drop_incomplete_rows` to a table. A matrix keeps all its rows."""
        if self.matrix is not None:
            return self
        return self._replace(source=self.source.drop_incomplete_rows(self.selection, extra_column))


@contextmanager
def open_metric_input(
    input_options: InputOptions,
    column_options: ColumnOptions,
    distance_options: DistanceOptions,
    extra_columns: Sequence[str] | None = None,
    output_path: Path | None = None,
) -> Iterator[MetricInput]:
    """Read a table or a matrix, and show progress until the block exits."""
    metric_options = _parse_metric_options(distance_options)
    if not distance_options.matrix:
        column_filter = create_column_filter(column_options, extra_columns)
        with open_source(input_options, column_options, column_filter, output_path) as source:
            yield MetricInput(source, source.resolve_selection(column_options), metric_options)
        return
    with show_progress():
        matrix = kl.Dissimilarity.from_square(*read_matrix(input_options.file, build_read_options(input_options)))
        check_no_options([*ColumnSelection(**vars(column_options)).list_set_fields(), *metric_options.to_arguments()])
        square = matrix.to_frame()
        source = InputSource(get_display_name(input_options), square, ParsedTable.from_frame(square))
        yield MetricInput(source, DEFAULT_SELECTION, metric_options, matrix)


def _parse_metric_options(options: DistanceOptions) -> MetricOptions:
    parameters = {"p": options.p, "ddof": options.ddof, "present": options.present}
    return MetricOptions(
        options.metric,
        parse_column_weights(options.column_weights),
        {name: value for name, value in parameters.items() if value is not None},
        parse_transforms(options.transforms),
    )
