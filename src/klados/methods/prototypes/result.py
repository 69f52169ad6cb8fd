"""The result of `kmodes` and `kprototypes`."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.disclosure import require_saved
from klados.core.partition import Partition, Predictor, ReportFigure
from klados.core.partition_summary import (
    build_center_table,
    build_curve_tables,
    build_size_columns,
    list_coverage_notes,
    list_separation_notes,
)
from klados.core.summary import Summary, SummaryTable, format_percentages, format_value, round_mean_times
from klados.data.adapters.cells import get_library
from klados.data.adapters.sources import Data
from klados.data.hashed_levels import resolve_digests
from klados.data.partitioned.lazy_labels import map_labels
from klados.data.rows import Frame
from klados.data.schema import Schema
from klados.errors import check_invariant, format_count, validate_integer
from klados.methods.prototypes.cost import PrototypeCost
from klados.methods.prototypes.kernels.points import SUM, Centers, SufficientStatistics
from klados.methods.prototypes.modes import build_frequency_table, iterate_tied_modes
from klados.methods.prototypes.redaction import redact_levels
from klados.methods.prototypes.sparse.cost import SparseCost
from klados.runtime.arrays import Array, has_shape
from klados.runtime.reductions import take_in_chunks
lazy from klados.plot.profiles import plot_center_profiles
lazy from klados.plot.terms import plot_top_columns


def label_rows(cost: PrototypeCost, centers: Centers, cluster_by_center: Array, new: Data) -> Array:
    """Return `cluster_by_center` of each row's nearest centre, or −1 for a row with no known value."""
    table = cost.encoder.conform_table(new)
    nearest = cost.find_nearest(table, centers)[0]
    return np.where(cost.find_unknown_rows(table.columns), -1, cluster_by_center[nearest])


def _compute_row_costs(cost: PrototypeCost, centers: Centers, new: Data) -> Array:
    table = resolve_digests(cost.schema, cost.schema.conform(new))
    return cost.find_nearest(table, centers)[1]


@dataclass(frozen=True, eq=False, repr=False)
class Prototypes(Partition):
    """Clusters around modes, or modes and means, numbered by descending size.

    Attributes:
        cluster_costs: Each cluster's weighted sum of `row_costs`.
        passes: The number of passes over the rows in the last local search.
        converged: Whether the last pass moved no row.
    """

    kind: ClassVar[str] = "prototypes"
    schema: Schema
    model: PrototypeCost
    encoded_centers: Centers
    statistics: SufficientStatistics
    tie_break_order: Array  # the clusters in the order in which they win a tie
    cluster_costs: Array
    stored_row_costs: Array | None  # None in a default file
    passes: int
    converged: bool

    @property
    def row_costs(self) -> Array:
        """Each row's cost at its own centre: its mismatches, or its squares plus gamma times them."""
        return require_saved(self.stored_row_costs, "row_costs")

    @property
    def method(self) -> str:
        """`"k-modes"`, `"k-prototypes"`, `"k-means"` when every column is numeric, or `"spherical k-means"`."""
        if self._is_sparse and self.model.normalize_rows:
            return "spherical k-means"
        if self.model.is_mixed:
            return "k-prototypes"
        return "k-modes" if self.model.levels else "k-means"

    @property
    def _is_sparse(self) -> bool:
        return isinstance(self.model, SparseCost)

    @property
    def cost(self) -> float:
        """The weighted sum of `row_costs`."""
        return float(self.cluster_costs.sum())

    @property
    def gamma(self) -> float:
        """The cost of a mismatch, relative to the squared differences of the numeric columns."""
        return self.model.gamma

    @property
    def centers(self) -> Frame:
        """A table of the centres, in the data's original columns and values. A logged column has a geometric mean."""
        return self.rows.build_frame(self.model.decode_centers(self.encoded_centers, self.statistics))

    @property
    def column_costs(self) -> dict[Hashable, float]:
        """Each column's part of the cost."""
        return dict(zip(self.model.schema.names, self.model.compute_column_costs(self.statistics).tolist()))

    @property
    def frequencies(self) -> Frame:
        """A table of each level's weighted count in each cluster, and its share of the cluster's non-missing values."""
        table = build_frequency_table(self.model, self.statistics)
        return self.rows.build_frame(
            table | {"cluster": self.map_labels_to_names(np.array(table["cluster"], np.int64))}
        )

    def all_modes(self, cluster: int) -> Iterator[tuple[Hashable, ...]]:
        """Iterate over every mode of a cluster's categorical columns. Ties can make exponentially many.

        Args:
            cluster: Its number, from 0 to k − 1.

        Returns:
            An iterator of tuples, with a level for each categorical column.

        Examples:
            >>> list(kl.kmodes([["a", "x"], ["a", "y"]], 1).all_modes(0))
            [('a', 'x'), ('a', 'y')]
        """
        return iterate_tied_modes(self.model, self.statistics, validate_integer("cluster", cluster, 0, self.k - 1))

    def _build_predictor(self) -> Predictor:
        centers = Centers(*(array[self.tie_break_order] for array in self.encoded_centers))
        return partial(label_rows, self.model, centers, self.tie_break_order)

    def transform(self, new: Data) -> Array:
        """Measure new rows against the centres.

        Args:
            new: A table with the fitted columns.

        Returns:
            What each row would cost in each cluster.

        Examples:
            >>> kl.kmodes([["a", "x"], ["a", "x"], ["b", "y"]], 2).transform([["b", "y"]])
            array([[2., 0.]])
        """
        return self.model.compute_costs(self.model.encoder.conform_table(new), self.encoded_centers)

    def costs_of(self, new: Data) -> Array:
        """Compute each new row's cost at its nearest centre.

        Args:
            new: A table with the fitted columns, in memory or in Dask.

        Returns:
            A cost for each row.

        Examples:
            >>> kl.kmodes([["a", "x"], ["a", "x"], ["b", "y"]], 2).costs_of([["a", "x"], ["a", "y"]])
            array([0., 1.])
        """
        costs: Array = map_labels(partial(_compute_row_costs, self.model, self.encoded_centers), new, dtype=np.float64)
        return costs

    def renumber_by_size(self, sizes: Array) -> Self:
        """Renumber the clusters by descending `sizes`. Ties are broken by the centres' values.

        Args:
            sizes: A number for each cluster, such as its weight.

        Returns:
            A new result, with the clusters renumbered.
        """
        order = self.model.order_clusters(self.encoded_centers, sizes)
        new_labels = np.argsort(order)
        return replace(
            self,
            labels=take_in_chunks(np.append(new_labels, -1), self.labels),
            encoded_centers=Centers(*(array[order] for array in self.encoded_centers)),
            statistics=SufficientStatistics(*(array[order] for array in self.statistics)),
            tie_break_order=new_labels[self.tie_break_order],
            cluster_costs=self.cluster_costs[order],
            sizes=self.sizes[order],
            titles=self.titles and tuple(self.titles[cluster] for cluster in order),
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the most discriminating level shares and means, beside the overall ones.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.kprototypes(kl.read("examples/students.csv"), 3).plot()
        """
        if self._is_sparse:
            weights = self.statistics.cluster_weights
            means = self.model.encoder.unscale_numbers(self.statistics.moments[:, :, SUM] / weights[:, None])
            return plot_top_columns(self, means, weights, ax)
        return plot_center_profiles(self, self.model, self.statistics, self.encoded_centers.means, ax)

    def _list_method_figures(self) -> Sequence[ReportFigure]:
        return [] if self._is_sparse else [("The levels and means that tell the clusters apart best.", self.plot)]

    def summary(self) -> Summary:
        assigned_count = int(self.sizes.sum())
        notes = [*self.model.encoder.format_notes(), self._format_cost(), *list_coverage_notes(self)]
        notes += list_separation_notes(self, self.suggestion)
        weights = self.statistics.cluster_weights
        has_weights = self.fit_parameters.is_weighted and not np.array_equal(weights, self.sizes)
        size_table = build_size_columns(self, weights if has_weights else None)
        tables = [SummaryTable("", size_table | {"cost": self.cluster_costs})]
        if self._is_sparse:
            notes.append("For each cluster's top terms, call describe(data, result, feature_names=vocabulary)")
        else:
            tables.append(self._summarize_centers())
        tables += build_curve_tables(self, self.k)
        return Summary(
            f"{self.method}: {format_count(assigned_count, 'row')} in {format_count(self.k, 'cluster')}", notes, tables
        )

    def _format_cost(self) -> str:
        mismatches = " (weighted mismatches)" if self.fit_parameters.is_weighted else " (mismatches)"
        units = {"k-modes": mismatches, "k-prototypes": f", with gamma {format_value(self.gamma, 4)}"}
        warning = "" if self.converged else "; NOT converged, so raise max_iter"
        return f"Cost {format_value(self.cost, 8)}{units.get(self.method, '')}{warning}"

    def _summarize_centers(self) -> SummaryTable:
        centers = self.model.decode_centers(self.encoded_centers, self.statistics)
        costs = self.model.compute_column_costs(self.statistics)
        shares = {"of the cost": format_percentages(costs / (costs.sum() or 1))}
        rounded_centers = {name: round_mean_times(values) for name, values in centers.items()}
        return build_center_table(self, "Centres, by cluster", rounded_centers, shares)

    def _prepare_for_saving(self, rows: bool) -> Self:
        row_costs = np.empty(0) if get_library(self.stored_row_costs) == "dask" else self.stored_row_costs
        return replace(super()._prepare_for_saving(rows), stored_row_costs=row_costs)

    def _redact_fields(self) -> Self:
        modes = self.encoded_centers.modes
        model, statistics = redact_levels(
            self.model, self.statistics, modes, self.sizes, self.fit_parameters.is_weighted
        )
        return replace(
            super()._redact_fields(), schema=model.schema, model=model, statistics=statistics, stored_row_costs=None
        )

    def validate_fields(self) -> None:
        super().validate_fields()
        k, cost, (modes, means) = self.k, self.model, self.encoded_centers
        numeric_count = len(cost.is_categorical) - len(cost.levels)
        check_invariant(
            has_shape(modes, cost.code_dtype, k, len(cost.levels)) and np.all(modes < np.diff(cost.offsets))
        )
        shapes = (k, numeric_count), (k,), (k, cost.offsets[-1]), (k, numeric_count, 3), (k,)
        arrays = means, *self.statistics, self.cluster_costs
        check_invariant(self.stored_row_costs is None or has_shape(self.stored_row_costs, np.float64, len(self.labels)))
        check_invariant(all(has_shape(array, np.float64, *shape) for array, shape in zip(arrays, shapes)))
        check_invariant(has_shape(self.tie_break_order, np.int64, k) and sorted(self.tie_break_order) == list(range(k)))
