"""The result of `fisher`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import ClassVar

import numpy as np
lazy import dask.array as da
lazy from matplotlib.axes import Axes

from klados.core.partition import CurveCaptions, Partition, Predictor, ReportFigure
from klados.core.partition_summary import build_curve_tables, list_separation_notes
from klados.core.summary import Summary, SummaryColumn, SummaryTable, format_distinct_values, format_value
from klados.data.adapters.cells import get_library
from klados.data.adapters.sources import Data, is_frame, open_source
from klados.data.column import Column
from klados.data.column_selection import ColumnSelection
from klados.data.columns import Columns
from klados.data.coverage import format_coverage_notes
from klados.data.new_numbers import check_new_numbers
from klados.data.partitioned.lazy_labels import map_labels
from klados.data.rows import Frame
from klados.data.schema import Schema
from klados.data.spatial.rasters import attach_coordinates, is_raster_dataset, select_band, unwrap_dask_array
from klados.errors import InputError, check_invariant, format_count, format_list
from klados.methods.breaks.blocks import BLOCK, HIGH, LOW, LOW_TO_MEAN, MEAN_TO_HIGH, SUM_OF_SQUARES, WEIGHT
from klados.methods.breaks.classify import classify_values
from klados.methods.breaks.value_codec import ValueCodec
from klados.methods.breaks.variable import create_variable_schema, prepare_variable, rename_variable
from klados.runtime.arrays import Array, as_readonly, has_shape
from klados.runtime.deferred import Deferred
lazy from klados.plot.breaks import plot_breaks_histogram
lazy from klados.plot.choropleth import draw_choropleth
lazy from klados.plot.map_colors import ColormapArgument
lazy from klados.plot.style import create_sequential_colors

_MAX_K_WITH_EDGES = 20


def compute_inner_edges(blocks: Array, value_codec: ValueCodec, round_edges: bool) -> Array:
    """Return an edge between each two classes: at or above the lower maximum, and below the upper minimum."""
    intervals = zip(blocks[HIGH].tolist(), blocks[LOW][1:].tolist())
    if round_edges:
        return np.array([value_codec.find_roundest_value(low, high) for low, high in intervals])
    return np.array([middle if (middle := low / 2 + high / 2) < high else low for low, high in intervals])


def classify_new_values(schema: Schema, value_codec: ValueCodec, cuts: Array, new: Data) -> Array:
    """Return the classes of new values, or of the column of `new` that has the variable's name."""
    is_table = schema.transform is not None or (is_frame(new) and schema.has_column_names)
    variable = prepare_variable(
        schema.select_fitted_columns(new, checks_numbers=bool(schema.rating_scales)) if is_table else new,
        ColumnSelection(types="numeric"),
    )
    variable.check_no_infinities()
    values = variable.values
    if codes := schema.roles.missing_codes.get(schema.names[0]):
        values = Column(None, "numeric", values).mask_missing_codes(codes).values
    if limits := schema.value_limits:
        columns = Columns([Column(schema.names[0], "numeric", values.ravel())])
        check_new_numbers(limits, columns, limits.names, lambda index, _: variable.format_cell(index))
    return classify_values(value_codec.encode(values), cuts)


def _list_column_names(data: Data) -> Sequence[Hashable]:
    """Return the column names of a frame in memory or in Dask, and no names for an array."""
    if get_library(data) == "dask":
        return list(getattr(data, "columns", ())) if data.ndim == 2 else []
    return open_source(data).names if is_frame(data) else []


def _format_values(values: Array, format: str | None) -> list[str]:
    if format is None:
        return format_distinct_values(values)
    try:
        return [(format if "{" in format else f"{{:{format}}}").format(value) for value in values.tolist()]
    except ValueError, LookupError, TypeError, AttributeError:
        raise InputError(
            f"{format=} is no format for these values. Give one such as '.1f' or '{{:,.0f}} km'."
        ) from None


@dataclass(frozen=True, eq=False, repr=False)
class Breaks(Partition):
    """Natural breaks: ascending classes of one variable, each closed on the right.

    Attributes:
        rule: The rule that chose k, or None if k was given.
        pooled: The columns that share these breaks, if there are several. `labels` then has a column for each.
    """

    kind: ClassVar[str] = "breaks"
    curve_captions: ClassVar[CurveCaptions] = CurveCaptions(
        "Inertia within classes", "By number of classes", "The inertia left by each number of classes."
    )
    schema: Schema
    rule: str | None
    has_round_edges: bool
    value_codec: ValueCodec
    cuts: Array
    blocks: Array
    scale: float
    weight_unit: float
    histogram: Deferred[tuple[Array, Array]]  # the weight in each bin, and the bin edges
    pooled: tuple[Hashable, ...] = ()
    baseline_scores: Deferred[dict[str, float]] | None = None  # the explained variance of the baseline classifications

    @property
    def column(self) -> Hashable | None:
        """The variable's name, if it has one."""
        return self.schema.names[0]

    @property
    def edges(self) -> Array:
        """k + 1 values: the minimum, the midpoint (or roundest value) between each two classes, and the maximum."""
        return as_readonly(
            self.value_codec.decode(np.concatenate([self.blocks[LOW][:1], self.cuts, self.blocks[HIGH][-1:]]))
        )

    @property
    def minima(self) -> Array:
        """The lowest value of each class."""
        return self.value_codec.decode(self.blocks[LOW])

    @property
    def maxima(self) -> Array:
        """The highest value of each class: Jenks's breaks."""
        return self.value_codec.decode(self.blocks[HIGH])

    @property
    def means(self) -> Array:
        """The weighted mean of each class."""
        low, high, low_to_mean, mean_to_high = (self.blocks[name] for name in (LOW, HIGH, LOW_TO_MEAN, MEAN_TO_HIGH))
        means = np.where(low_to_mean <= mean_to_high, low + low_to_mean / self.scale, high - mean_to_high / self.scale)
        return as_readonly(self.value_codec.decode(means))

    @property
    def weights(self) -> Array:
        """The total weight of each class."""
        return as_readonly(self.blocks[WEIGHT] * self.weight_unit)

    @property
    def inertia(self) -> float:
        """`within` divided by the total weight."""
        mean_square = self.blocks[SUM_OF_SQUARES].sum() / self.blocks[WEIGHT].sum()
        return float(mean_square / self.scale / self.scale) * self.value_codec.tick_size**2

    @property
    def within(self) -> float:
        """The weighted sum of squares within classes. For dates and durations, in seconds squared."""
        return self.inertia * float(self.weights.sum())

    @cached_property
    def explained(self) -> float:
        """The share of the variance that lies between classes: the goodness of variance fit."""
        blocks = self.blocks
        means = (blocks[LOW] - blocks[LOW][0]) * self.scale + blocks[LOW_TO_MEAN]
        between = blocks[WEIGHT] @ (means - np.average(means, weights=blocks[WEIGHT])) ** 2
        return float(between / (between + blocks[SUM_OF_SQUARES].sum())) if blocks[SUM_OF_SQUARES].any() else 1.0

    @property
    def classes(self) -> Frame:
        """A table of each class's minimum, maximum, count, weight and mean."""
        return self.rows.build_frame(self._build_class_columns())

    @property
    def suggestions(self) -> dict[str, int]:
        """The k that each rule chooses."""
        return dict(self.get_k_selection().k_by_rule)

    @property
    def colors(self) -> list[str]:
        """The colour of each class, from light to dark, as `"#rrggbb"`."""
        return create_sequential_colors(self.k)

    def legend(self, format: str | None = None) -> list[str]:
        """Return a label for each class: its range or, with round edges, its edges.

        Args:
            format: How to write a number, such as `".1f"` or `"${:,.0f}"`. By default, with the digits that it needs.

        Returns:
            The labels, from the lowest class to the highest.

        Examples:
            >>> kl.fisher([1, 2, 8, 9], 2).legend()
            ['1 – 2', '8 – 9']
        """
        if not self.has_round_edges or self.k == 1:
            return [low if low == high else f"{low} – {high}" for low, high in zip(*self._format_ranges(format))]
        # The outer edges are data values, so the legend has open ends unless both happen to be round.
        if not self.value_codec.is_time and all(float(f"{edge:.2g}") == edge for edge in self.edges[[0, -1]].tolist()):
            minimum, *edges, maximum = _format_values(self.edges, format)
            first, last = f"{minimum} – {edges[0]}", f"> {edges[-1]} – {maximum}"
        else:
            edges = _format_values(self.edges[1:-1], format)
            first, last = f"≤ {edges[0]}", f"> {edges[-1]}"
        middle = [f"> {low} – {high}" for low, high in pairwise(edges)]
        return [edges[0] if self.edges[0] == self.edges[1] else first, *middle, last]

    def _build_predictor(self) -> Predictor:
        return partial(classify_new_values, self.schema, self.value_codec, self.cuts)

    def _label_input(self, new: Data) -> Array:
        if is_raster_dataset(new):
            new = select_band(new, self.schema.names if self.schema.has_column_names else [])
        column_names = _list_column_names(new) if self.pooled else []
        if len(column_names) > 1:
            return self._label_pooled_columns(new, column_names)
        if column_names and column_names[0] in self.pooled:  # it has its own scale and missing codes
            column_labels: Array = map_labels(self._build_column_predictor(column_names[0]), new)
            return column_labels
        labels: Array = attach_coordinates(new, map_labels(self._predictor, unwrap_dask_array(new), elementwise=True))
        return labels

    def _build_column_predictor(self, name: Hashable) -> Predictor:
        return partial(classify_new_values, rename_variable(self.schema, name), self.value_codec, self.cuts)

    def _label_pooled_columns(self, new: Data, column_names: Sequence[Hashable]) -> Array:
        """Return a matrix of labels, with a column for each of `pooled`."""
        if missing_names := [name for name in self.pooled if name not in column_names]:
            raise InputError(f"The new rows lack column {missing_names[0]!r}. Add it, or pass one column by itself.")
        columns = [map_labels(self._build_column_predictor(name), new) for name in self.pooled]
        if get_library(new) != "dask":
            return np.column_stack(columns)
        labels: Array = da.stack([column.to_dask_array() for column in columns], axis=1, allow_unknown_chunksizes=True)
        return labels

    def plot(self, ax: Axes | None = None, *, format: str | None = None, cmap: ColormapArgument | None = None) -> Axes:
        """Draw the histogram, coloured by class, with the breaks.

        Args:
            ax: The axes to draw on. By default, those of a new figure.
            format: For the legend's numbers, as in `legend`.
            cmap: A matplotlib colour map, its name, or a list of colours. By default, `colors`.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.fisher(kl.read("examples/olympics.csv"), 3, column="time").plot()
        """
        return plot_breaks_histogram(self, ax, format, cmap)

    def plot_choropleth(
        self,
        shapes: Data = None,
        ax: Axes | None = None,
        *,
        column: Hashable | None = None,
        format: str | None = None,
        cmap: ColormapArgument | None = None,
    ) -> Axes:
        """Draw the classes on a map, in colours from light to dark.

        Args:
            shapes: The table that holds each row's shape: a GeoDataFrame, or a layer from `read`. A raster needs none.
            ax: The axes to draw on. By default, those of a new figure.
            column: A column of that table to classify by these breaks, instead of the fitted values.
            format: For the legend's numbers, as in `legend`.
            cmap: A matplotlib colour map, its name, or a list of colours. By default, `colors`.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.fisher([[1, 2, 8], [1, 9, 9]], 2).plot_choropleth()
        """
        if column is None and self.pooled:
            raise InputError(f"Choose the column to draw with column=, from {format_list(self.pooled)}.")
        labels = self.labels
        if column is not None:
            labels = classify_new_values(
                create_variable_schema(column, self.schema.roles), self.value_codec, self.cuts, shapes
            )
        name = self.column if column is None else column
        texts = [
            range_text if cluster_name.isdigit() else f"{cluster_name}: {range_text}"
            for cluster_name, range_text in zip(self.cluster_names, self.legend(format))
        ]
        return draw_choropleth(
            self, shapes, ax, labels, "" if name is None else self.schema.roles.format_heading(name), texts, cmap
        )

    def _list_method_figures(self) -> Sequence[ReportFigure]:
        return [("The values, with the breaks between classes.", self.plot)]

    def validate_fields(self) -> None:
        super().validate_fields()
        check_invariant(self.k_selection is not None)
        check_invariant(has_shape(self.cuts, np.float64, self.k - 1) and has_shape(self.blocks, BLOCK, self.k))
        check_invariant(np.dtype(self.value_codec.dtype).kind in "iufmM" and isinstance(self.value_codec.origin, int))
        check_invariant(
            isinstance(self.schema, Schema) and isinstance(self.scale, float) and isinstance(self.weight_unit, float)
        )

    def _build_class_columns(self) -> dict[str, SummaryColumn]:
        return {
            "cluster": self.map_labels_to_names(np.arange(self.k)),
            "minimum": self.minima,
            "maximum": self.maxima,
            "count": self.sizes,
            "weight": self.weights,
            "mean": self.means,
        }

    def _format_ranges(self, format: str | None = None) -> tuple[list[str], list[str]]:
        bounds = _format_values(np.concatenate([self.minima, self.maxima]), format)
        return bounds[: self.k], bounds[self.k :]

    def summary(self) -> Summary:
        classes, assigned_count, curve_tables = self._build_class_columns(), int(self.sizes.sum()), []
        classes["minimum"], classes["maximum"] = self._format_ranges()
        classes["mean"] = format_distinct_values(self.means)
        if np.array_equal(self.weights, self.sizes):
            del classes["weight"]
        notes = self.schema.roles.format_notes()
        if self.k <= _MAX_K_WITH_EDGES:
            notes.append(f"Edges: {' | '.join(format_distinct_values(self.edges))}")
        notes.append("A value on an edge belongs to the class below")
        notes.append(
            f"Inertia {format_value(self.inertia, 10)}; the classes explain {self.explained:.1%} of the variance"
        )
        if self.baseline_scores is not None and self.k > 1:
            notes += [f"As many {name} would explain {share:.1%}" for name, share in self.baseline_scores.get().items()]
        if "min_size" in self.fit_parameters.options:
            notes.append(f"Each class has at least {self.fit_parameters.options['min_size']:,} values")
        notes += list_separation_notes(self, self.suggestion if self.is_curve_available else None)
        if self.is_curve_available:
            rule_results = ", ".join(f"{rule} {k}" for rule, k in self.suggestions.items())
            notes.append(f"By rule: {rule_results}" + (f" (using {self.rule})" if self.rule else ""))
            curve_tables = build_curve_tables(self, self.suggestions["auto"])
        if assigned_count < self.rows.count:
            notes.append(f"{format_count(self.rows.count - assigned_count, 'row')} left out as missing")
        notes += format_coverage_notes(0, self.fit_parameters.low_coverage_count)
        subject = "" if self.column is None else f" of {self.schema.roles.format_heading(self.column)}"
        subject = f" shared by {format_list(self.pooled)}" if self.pooled else subject
        title = f"Natural breaks{subject}: {format_count(assigned_count, 'value')} in {format_count(self.k, 'class')}"
        return Summary(title, notes, [SummaryTable("", classes), *curve_tables])
