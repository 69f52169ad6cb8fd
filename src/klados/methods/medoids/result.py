"""The result of `kmedoids`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.disclosure import MIN_GROUP_SIZE, require_saved
from klados.core.nearest_center import NearestCenterClassifier
from klados.core.partition import CurveCaptions, Partition, Predictor, ReportFigure
from klados.core.partition_summary import (
    build_center_table,
    build_curve_tables,
    build_size_columns,
    format_row_names,
    list_coverage_notes,
    list_separation_notes,
)
from klados.core.summary import Summary, SummaryTable, format_value
from klados.data.adapters.sources import Data
from klados.data.rows import Frame
from klados.distance.fitted_metric import Metric
from klados.distance.redaction import redact_metric
from klados.errors import InputError, check_invariant, format_count, format_list
from klados.runtime.arrays import Array, has_shape
lazy from klados.plot.silhouettes import plot_medoid_silhouettes

_MAX_MARGIN_BINS = 10  # for each cluster


@dataclass(frozen=True, eq=False, repr=False)
class Medoids(Partition):
    """Clusters whose centres are rows of the table, numbered by descending weight.

    Attributes:
        medoids: The row index of each cluster's medoid.
        cluster_costs: Each cluster's weighted sum of `row_costs`.
    """

    kind: ClassVar[str] = "medoids"
    curve_captions: ClassVar[CurveCaptions] = CurveCaptions(
        "Sum of dissimilarities to the medoids", "By number of clusters, roughly"
    )
    medoids: Array
    cluster_costs: Array
    stored_row_costs: Array | None  # None in a default file, as is `stored_margins`
    stored_margins: Array | None
    cluster_weights: Array | None  # the cluster weights, if the rows have weights
    tie_break_order: Array  # the clusters in the order in which they win a tie
    fitted_metric: Metric | None = None
    points: Array | None = None  # the medoids as the metric transformed them
    medoid_values: Mapping[Hashable, Array] | None = None  # the medoids by column, in the table's original values
    binned_margins: list[Array] | None = None  # in a default file: by cluster, the mean margin of each quantile bin

    @property
    def row_costs(self) -> Array:
        """Each row's dissimilarity to its medoid, or NaN if it has no cluster."""
        return require_saved(self.stored_row_costs, "row_costs")

    @property
    def margins(self) -> Array:
        """For each row, 1 − its cost / its dissimilarity to the second-nearest medoid. It is 0 on a boundary."""
        return require_saved(self.stored_margins, "margins")

    @property
    def cost(self) -> float:
        """The weighted sum of each row's dissimilarity to its medoid."""
        return float(self.cluster_costs.sum())

    @property
    def metric(self) -> str | None:
        """The metric's name, or None for precomputed dissimilarities."""
        return None if self.fitted_metric is None else self.fitted_metric.name

    @property
    def centers(self) -> Frame:
        """A table of the medoids, in the data's original columns and values."""
        if self.medoid_values is None:
            raise InputError(
                "centers needs a dense table, but data was a Dissimilarity or a sparse matrix. "
                f"Take the rows in `medoids` from your table: {format_list(self.medoids.tolist())}."
            )
        return self.rows.build_frame(self.medoid_values)

    def _build_predictor(self) -> Predictor:
        metric, classifier = self._build_classifier()
        return partial(classifier.label_table, metric)

    def transform(self, new: Data) -> Array:
        """Measure new rows against the medoids.

        Args:
            new: A table with the fitted columns.

        Returns:
            The dissimilarities, by row and cluster.

        Examples:
            >>> kl.kmedoids([[0], [1], [2], [9]], 2).transform([[4]])
            array([[3., 5.]])
        """
        metric, classifier = self._build_classifier()
        return classifier.compute_distances(metric, new)

    def _build_classifier(self) -> tuple[Metric, NearestCenterClassifier]:
        if self.fitted_metric is None or self.points is None:
            raise InputError("Medoids of a Dissimilarity cannot measure new rows. Pass the table to kmedoids instead.")
        return self.fitted_metric, NearestCenterClassifier(self.points[self.tie_break_order], self.tie_break_order)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each cluster's `margins`, which are silhouette widths taken to the medoids.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.kmedoids(kl.read("examples/students.csv"), 3).plot()
        """
        return plot_medoid_silhouettes(self, ax)

    def _list_method_figures(self) -> Sequence[ReportFigure]:
        return [("How much nearer each member is to its own medoid than to the next.", self.plot)]

    def summary(self) -> Summary:
        notes = [] if self.fitted_metric is None else self.fitted_metric.format_notes()
        notes += [f"Cost {format_value(self.cost, 8)}: the sum of the dissimilarities to the medoids"]
        if incomplete_count := self._count_incomplete_medoids():
            notes.append(
                f"Medoids with missing values: {incomplete_count:,} of {self.k:,}. "
                "Skipping or imputing a value can make a row seem central"
            )
        notes += [*list_coverage_notes(self), *list_separation_notes(self, self.suggestion)]
        size_table = build_size_columns(self, self.cluster_weights)
        size_table |= {"medoid": format_row_names(self, self.medoids), "cost": self.cluster_costs}
        tables = [SummaryTable("", size_table)]
        if self.medoid_values is not None:
            tables.append(build_center_table(self, "Medoids, by cluster", self.medoid_values, {}))
        tables += build_curve_tables(self, self.k)
        title = f"k-medoids: {format_count(int(self.sizes.sum()), 'row')} in {format_count(self.k, 'cluster')}"
        return Summary(title, notes, tables)

    def _count_incomplete_medoids(self) -> int:
        """Count the medoids with a missing value in `medoid_values`, since `points` may hold imputed ones."""
        if self.medoid_values is None or self.schema is None:
            return 0
        clustered_names = set(self.schema.names)
        columns = [values for name, values in self.medoid_values.items() if name in clustered_names]
        return sum(any(value is None or value != value for value in row) for row in zip(*columns))

    def _prepare_for_saving(self, rows: bool) -> Self:
        if self.fitted_metric is not None:
            self.fitted_metric.check_saving()
        return super()._prepare_for_saving(rows)

    def _redact_fields(self) -> Self:
        metric = self.fitted_metric and redact_metric(self.fitted_metric, self.rows.count, self.medoid_values)
        binned_margins = self.binned_margins or [
            _bin_margins(self.margins[self.labels == label]) for label in range(self.k)
        ]
        redacted = replace(
            super()._redact_fields(), schema=None if metric is None else metric.schema, fitted_metric=metric
        )
        return replace(redacted, stored_row_costs=None, stored_margins=None, binned_margins=binned_margins)

    def validate_fields(self) -> None:
        super().validate_fields()
        k, row_count = self.k, self.rows.count
        check_invariant(
            has_shape(self.medoids, np.int64, k) and np.all((self.medoids >= 0) & (self.medoids < row_count))
        )
        check_invariant(has_shape(self.tie_break_order, np.int64, k) and sorted(self.tie_break_order) == list(range(k)))
        check_invariant(has_shape(self.cluster_costs, np.float64, k) and len(self.labels) == row_count)
        if self.binned_margins is None:
            check_invariant(
                has_shape(self.row_costs, np.float64, row_count) and has_shape(self.margins, np.float64, row_count)
            )
        else:
            check_invariant(len(self.binned_margins) == k)
            check_invariant(all(has_shape(bins, np.float64, max(len(bins), 1)) for bins in self.binned_margins))
        check_invariant(
            self.medoid_values is None or all(values.shape == (k,) for values in self.medoid_values.values())
        )
        if self.fitted_metric is not None and self.points is not None:
            self.fitted_metric.check_points(self.points, k)


def _bin_margins(margins: Array) -> Array:
    """Return the mean of each quantile bin of one cluster's `margins`, in ascending order."""
    bin_count = int(np.clip(len(margins) // MIN_GROUP_SIZE, 1, _MAX_MARGIN_BINS))
    return np.array([values.sum() / max(len(values), 1) for values in np.array_split(np.sort(margins), bin_count)])
