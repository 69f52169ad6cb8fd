"""The result of `segment`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.nearest_center import NearestCenterClassifier
from klados.core.partition import CurveCaptions, Partition, Predictor, ReportFigure
from klados.core.partition_summary import (
    build_curve_tables,
    build_size_columns,
    format_row_names,
    list_coverage_notes,
    list_separation_notes,
)
from klados.core.summary import Summary, SummaryTable, format_value
from klados.data.adapters.sources import Data
from klados.data.rows import Frame
from klados.data.schema import Schema
from klados.distance.fitted_metric import Metric
from klados.distance.redaction import redact_metric
from klados.errors import check_invariant, format_count
from klados.runtime.arrays import Array, has_shape
lazy from klados.plot.runs import plot_segment_profiles


@dataclass(frozen=True, eq=False, repr=False)
class Runs(Partition):
    """Segments of consecutive rows, numbered in their order. A segment continues across a row with label −1.

    Attributes:
        within: The weighted sum of squares within the segments, under the metric.
        values: The rows, for the plot. A saved model has them only on request.
    """

    kind: ClassVar[str] = "runs"
    curve_captions: ClassVar[CurveCaptions] = CurveCaptions(
        "Sum of squares within runs", "By number of runs", "The sum of squares left by each number of runs."
    )
    schema: Schema
    fitted_metric: Metric
    within: float
    mean_matrix: Array  # by segment and column, the weighted mean in the data's units
    points: Array  # the segments' means as the metric's points
    cluster_weights: Array | None  # the segments' weights, if the rows have weights
    values: Array | None

    @property
    def ends(self) -> Array:
        """For each segment, the index of its last row plus 1."""
        ends: Array = np.flatnonzero(self.labels >= 0)[np.cumsum(self.sizes) - 1] + 1
        return ends

    @property
    def starts(self) -> Array:
        """For each segment, the index of its first row."""
        starts: Array = np.flatnonzero(self.labels >= 0)[np.cumsum(self.sizes) - self.sizes]
        return starts

    @property
    def metric(self) -> str:
        """The metric's name."""
        return self.fitted_metric.name

    @property
    def centers(self) -> Frame:
        """A table of each segment's weighted means, in the data's original columns and units."""
        return self.rows.build_frame(dict(zip(self.schema.names, self.mean_matrix.T)))

    @property
    def means(self) -> Frame:
        """The same table as `centers`."""
        return self.centers

    @property
    def _classifier(self) -> NearestCenterClassifier:
        return NearestCenterClassifier(self.points, np.arange(self.k))

    def _build_predictor(self) -> Predictor:
        return partial(self._classifier.label_table, self.fitted_metric)

    def transform(self, new: Data) -> Array:
        """Measure new rows against the segments' means.

        Args:
            new: A table with the fitted columns.

        Returns:
            The dissimilarities, by row and segment.

        Examples:
            >>> kl.segment([1, 3, 9, 7], 2).transform([4])
            array([[2., 4.]])
        """
        return self._classifier.compute_distances(self.fitted_metric, new)

    def plot(self, ax: Axes | None = None, *, along: Data = None) -> Axes:
        """Draw the most discriminating columns along the rows, with each segment's mean.

        Args:
            ax: The axes to draw on. By default, those of a new figure.
            along: Each row's position, such as its depth or date. By default, its number.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.segment([1, 2, 9, 8], 2).plot()
        """
        return plot_segment_profiles(self, ax, along)

    def _list_method_figures(self) -> Sequence[ReportFigure]:
        return [("The columns that tell the runs apart best, with each run's mean.", self.plot)]

    def summary(self) -> Summary:
        within, separation = f"Sum of squares within runs {format_value(self.within)}", []
        if self.is_curve_available:
            within += f"; the runs explain {self.get_k_selection().curve['explained'][self.k - 1]:.1%} of the variance"
            separation = list_separation_notes(self, self.suggestion)
        notes = [
            *self.fitted_metric.format_notes(),
            *list_coverage_notes(self),
            within,
        ]
        size_table = {
            name: values for name, values in build_size_columns(self, self.cluster_weights).items() if name != "members"
        }
        size_table |= {
            "first": format_row_names(self, self.starts),
            "last": format_row_names(self, self.ends - 1),
        }
        tables = [SummaryTable("", size_table), *build_curve_tables(self, self.k)]
        title = f"Consecutive runs: {format_count(int(self.sizes.sum()), 'row')} in {format_count(self.k, 'run')}"
        return Summary(title, notes + separation, tables)

    def _prepare_for_saving(self, rows: bool) -> Self:
        self.fitted_metric.check_saving()
        return super()._prepare_for_saving(rows)

    def _redact_fields(self) -> Self:
        metric = redact_metric(self.fitted_metric, self.rows.count)
        return replace(super()._redact_fields(), schema=metric.schema, fitted_metric=metric, values=None)

    def validate_fields(self) -> None:
        super().validate_fields()
        column_count = len(self.schema.names)
        check_invariant(np.count_nonzero(self.labels >= 0) == self.sizes.sum())
        self.fitted_metric.check_points(self.points, self.k)
        check_invariant(has_shape(self.mean_matrix, np.float64, self.k, column_count) and self.k_selection is not None)
        check_invariant(len(self.get_k_selection().curve["explained"]) >= self.k)
        check_invariant(self.values is None or has_shape(self.values, np.float64, self.rows.count, column_count))
