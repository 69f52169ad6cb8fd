"""`Partition`: the base class of every clustering result."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.fit_parameters import FitParameters
from klados.core.result import Result
from klados.core.saving import write_model
from klados.data.adapters.cells import get_library
from klados.data.adapters.sources import Data
from klados.data.encoder import redact_schema_projection
from klados.data.feature_names import FeatureNames
from klados.data.inference.selection import Names
from klados.data.partitioned.lazy_labels import map_labels
from klados.data.rows import Frame, RowIndex
from klados.data.schema import Schema
from klados.data.spatial.rasters import attach_coordinates, unwrap_dask_array
from klados.errors import InputError, check_invariant, create_unknown_name_error, format_count, format_list
from klados.model_selection.k_selection import KSelection
from klados.model_selection.suggestion import Suggestion
from klados.runtime.arrays import Array, has_shape
from klados.runtime.deferred import Deferred
from klados.runtime.files import PathLike
lazy from klados.plot.choropleth import draw_choropleth
lazy from klados.plot.curves import plot_cost_curve
lazy from klados.plot.location_map import draw_location_map, find_locations
lazy from klados.plot.map_axes import compute_map_axes
lazy from klados.plot.map_colors import ColormapArgument
lazy from klados.plot.style import get_cluster_color
lazy from klados.report.page import write_report

type Predictor = Callable[[Data], Array]  # labels one in-memory table; Dask pickles it
type ReportFigure = tuple[str, Callable[[], "Axes"]]  # a caption, and the function that draws the figure

DEFAULT_MAX_K = 100  # the largest suggested k, unless `max_k` is given
_MAX_ROWS_FOR_INSTANT_CURVE = 5_000


class CurveCaptions(NamedTuple):
    """The text that presents a method's cost curve in a plot, a summary and a report."""

    axis: str = "Cost"
    table: str = "By number of clusters"
    figure: str = "The cost left by each number of clusters."


@dataclass(frozen=True, eq=False, repr=False)
class Partition(Result):
    """An assignment of rows to `k` clusters.

    Attributes:
        k: The number of clusters.
        labels: Each row's cluster, 0 to k − 1, in the input's order; −1 for a row with no usable values.
        sizes: The number of rows in each cluster.
        titles: The names that `named` gave the clusters, if any.
    """

    kind: ClassVar[str]
    curve_captions: ClassVar[CurveCaptions] = CurveCaptions()
    _no_curve_message: ClassVar[str] = "Only one k was fitted, so there is no curve. Fit again without k."
    k: int
    labels: Array
    sizes: Array
    rows: RowIndex
    schema: Schema | None  # None for precomputed dissimilarities
    fit_parameters: FitParameters
    is_separated: Deferred[bool | None]  # None in a model that was saved without it
    titles: tuple[str, ...] | None = field(default=None, kw_only=True)
    k_selection: Deferred[KSelection] | None = field(default=None, kw_only=True)  # None if there is no cost curve

    @property
    def is_clear(self) -> bool:
        """Whether the clusters pass the separation test. If not, they only divide the data, as any k would."""
        return bool(self.is_separated.get())

    @property
    def suggestion(self) -> Suggestion | None:
        """The suggested `k`, whether it `is_clear`, and some `others`. None for prototypes and medoids of a given k."""
        return None if self.k_selection is None else self.k_selection.get().suggestion

    @property
    def curve(self) -> Frame:
        """A table with a row for each `k`, with its cost and the `gain` over k − 1.

        Breaks have `inertia`, `ratio`, `explained` and `bic`, and segments have `within` and `explained`. Prototypes
        and medoids have an approximate `cost`, and need a fit without k. A cut has no curve: see `Tree.plot_heights`.
        """
        return self.rows.build_frame(self.get_k_selection().curve)

    @property
    def is_curve_available(self) -> bool:
        """Whether a summary can read `k_selection` at once. On many rows, it fits every k on first use."""
        return self.k_selection is not None and (
            self.k_selection.is_computed or self.rows.count <= _MAX_ROWS_FOR_INSTANT_CURVE
        )

    def get_k_selection(self) -> KSelection:
        if self.k_selection is None:
            raise InputError(self._no_curve_message)
        return self.k_selection.get()

    @property
    def names(self) -> list[Hashable] | None:
        """The rows' names, if they have any."""
        return self.rows.list_names()

    @property
    def source_schema(self) -> Schema | None:
        """The schema of the user's columns, which for a clustering of scores are those of the ordination."""
        return None if self.schema is None else self.schema.source_schema

    @property
    def cluster_names(self) -> list[str]:
        """Each cluster's name, which is its number unless `named` gave another."""
        return list(self.titles or map(str, range(self.k)))

    def named(self, names: Sequence[object] | Mapping[int | str, object]) -> Self:
        """Name the clusters, for tables, plots, reports, files and `predict`. The `labels` stay numbers.

        Args:
            names: One for each cluster, in order, or a mapping from some clusters' numbers or present names.

        Returns:
            The same partition, named.

        Examples:
            >>> kl.fisher([1, 9, 2], 2).named(["low", "high"]).predict([3, 8]).tolist()
            ['low', 'high']
        """
        if isinstance(names, str):
            raise InputError(f"names must be a list with one name for each cluster, not the text {names!r}.")
        if isinstance(names, Mapping):
            cluster_by_key = {
                key: cluster for cluster, name in enumerate(self.cluster_names) for key in (cluster, name)
            }
            if unknown_keys := [key for key in names if key not in cluster_by_key]:
                raise create_unknown_name_error("cluster", unknown_keys[0], cluster_by_key)
            new_names = {cluster_by_key[key]: name for key, name in names.items()}
            names = [new_names.get(cluster, name) for cluster, name in enumerate(self.cluster_names)]
        titles = tuple(map(str, names))
        if len(titles) != self.k:
            raise InputError(
                f"There are {format_count(len(titles), 'name')} for {format_count(self.k, 'cluster')}. Give one each."
            )
        if len(set(titles)) < self.k or not all(title.strip() for title in titles):
            raise InputError(f"Each cluster needs a name of its own, and none may be blank: {format_list(titles)}.")
        return replace(self, titles=titles)

    def map_labels_to_names(self, labels: Array) -> Array:
        """Return `labels` as cluster names, with None for −1, or unchanged if the clusters have no names."""
        if self.titles is None:
            return labels
        # The dtype carries the order of the clusters, which `encode_labels` restores.
        names = np.array([*self.titles, None], np.dtype(object, metadata={"cluster_names": self.titles}))
        named: Array = attach_coordinates(
            labels, map_labels(names.take, unwrap_dask_array(labels), elementwise=True, dtype=object)
        )
        return named

    @property
    def skips_missing(self) -> bool:
        """Whether the fit left missing categories out of each cluster's shares."""
        return self.fit_parameters.options.get("missing") == "skip"

    @property
    def colors(self) -> list[str]:
        """The colour that each cluster has in every plot, as `"#rrggbb"`."""
        return [get_cluster_color(cluster) for cluster in range(self.k)]

    def members(self) -> list[list[Hashable]]:
        """List each cluster's rows.

        Returns:
            For each cluster, its rows' names, or their numbers if they have none.

        Examples:
            >>> kl.fisher([1, 9, 2], 2).members()
            [[0, 2], [1]]
        """
        order = self.sort_rows_by_label()
        assigned_rows = order[len(order) - self.sizes.sum() :]
        return [self.rows.get_names_or_indices(rows) for rows in np.split(assigned_rows, np.cumsum(self.sizes)[:-1])]

    def sort_rows_by_label(self) -> Array:
        """Return the row indices sorted by label, with unassigned rows first."""
        return np.argsort(np.ravel(np.asarray(self.labels)), kind="stable")

    def to_frame(self) -> Frame:
        """Make a table of each row's name and cluster.

        Returns:
            A frame of the input's library, on its pandas index if it had one.

        Examples:
            >>> kl.fisher([1, 9, 2], 2).to_frame().rows()
            [(0,), (1,), (0,)]
        """
        return self.rows.build_row_frame({"cluster": self.map_labels_to_names(np.asarray(self.labels).ravel())})

    def predict(self, new: Data) -> Array:
        """Assign new rows to the clusters.

        A row gets the cluster of its nearest prototype, medoid or segment mean, whatever the order of the rows. An
        unseen level matches no fitted level. Natural breaks classify each value, and one outside the fitted range joins
        the first or last class. An undeclared missing code or a changed scale is an error, unless the call is inside
        `allow_unusual_values`.

        Args:
            new: A table with the fitted columns, in memory or in Dask. For natural breaks, also values of any shape.

        Returns:
            Each row's cluster, or −1 if it has only missing values and unseen levels. Named clusters give their
            names, or None. The labels of a Dask collection are lazy, and those of breaks have the values' shape.

        Examples:
            >>> kl.fisher([1, 2, 8, 9], 2).predict([0, 7, None])
            array([ 0,  1, -1])
            >>> kl.kmodes([["a", "x"], ["a", "x"], ["b", "y"]], 2).predict([["b", None]])
            array([1])
        """
        return self.map_labels_to_names(self._label_input(new))

    def _label_input(self, new: Data) -> Array:
        """Return the cluster numbers of `new`. A result that also accepts rasters overrides this."""
        labels: Array = map_labels(self._predictor, new)
        return labels

    @cached_property
    def _predictor(self) -> Predictor:
        return self._build_predictor()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}

    def _build_predictor(self) -> Predictor:
        """Return the function that labels one in-memory table. It must not hold `self`, whose labels may be large."""
        raise NotImplementedError

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the clustering.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        Returns:
            The axes.
        """
        raise NotImplementedError

    def plot_curve(self, ax: Axes | None = None) -> Axes:
        """Draw the costs of `curve` against k, with the selected k marked.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.fisher([1, 2, 8, 9], 2).plot_curve()
        """
        return plot_cost_curve(self.get_k_selection().costs, self.k, self.curve_captions.axis, ax)

    def plot_map(self, data: Data, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the rows on two axes, with the clusters in colour and the most discriminating columns and levels.

        Rows that were clustered by location are drawn at their coordinates, unless an option other than `hulls` is set.

        Args:
            data: The table that was clustered, its `Dissimilarity`, or an `Ordination` of it. A table's axes are
                those that were clustered, or else those that suit the clustering's columns and metric.
            ax: The axes to draw on. By default, those of a new figure.
            **options: Those of `Ordination.plot`.

        Returns:
            The axes.

        Examples:
            >>> students = kl.read("examples/students.csv")
            >>> ax = kl.kprototypes(students, 3).plot_map(students)
        """
        if options.keys() <= {"hulls"} and (locations := find_locations(data, self)):
            return draw_location_map(locations, ax, **options)
        return compute_map_axes(data, self).plot(self, ax, **options)

    def plot_choropleth(
        self, shapes: Data = None, ax: Axes | None = None, *, cmap: ColormapArgument | None = None
    ) -> Axes:
        """Draw the clusters on a map. Adjacent clusters never share a colour.

        Args:
            shapes: The table that holds each row's shape: a GeoDataFrame, or a layer from `read`. A raster needs none.
            ax: The axes to draw on. By default, those of a new figure.
            cmap: A matplotlib colour map, its name, or a list of colours. By default, `colors`.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.agglomerate([[1, 1, 8], [1, 9, 9]], connectivity="grid").cut(k=2).plot_choropleth()
        """
        return draw_choropleth(self, shapes, ax, self.labels, "Cluster", self.cluster_names, cmap)

    def report(
        self,
        path: PathLike,
        data: Data,
        *,
        illustrative: Names = None,
        title: str | None = None,
        resamples: int | None = None,
        row_names: bool = False,
        unit: str = "rows",
        feature_names: FeatureNames = None,
        environment: Data = None,
    ) -> None:
        """Write an HTML report: the findings, a card for each cluster, a table and figures.

        Args:
            path: An HTML file, which loads nothing else and prints well.
            data: The table that was clustered.
            illustrative: More columns to describe, beside those that made the clusters, or `"all"`.
            title: The page's heading.
            resamples: How often to cluster again to judge stability, or 0. By default 20 for up to 5,000 rows, 5 for up
                to 50,000, and else 0.
            row_names: Name single rows: the leaves of a tree, the dots of a factor map and the ends of segments.
            unit: What the rows are, in the plural, such as `"respondents"` or `"plots"`.
            feature_names: For a sparse matrix, the name of each column, for the top terms.
            environment: A second table about the same rows, whose variables are fitted to the factor map.

        Examples:
            >>> students = kl.read("examples/students.csv")
            >>> kl.kmedoids(students, 2, ignore="income").report("homes.html", students, illustrative="income")
        """
        write_report(path, self, data, illustrative, title, resamples, row_names, unit, feature_names, environment)

    def list_figures(self) -> Sequence[ReportFigure]:
        """Return the figures of a report: those of the method, and then the cost curve if there is one."""
        curve_figures = [] if self.k_selection is None else [(self.curve_captions.figure, self.plot_curve)]
        return [*self._list_method_figures(), *curve_figures]

    def _list_method_figures(self) -> Sequence[ReportFigure]:
        raise NotImplementedError

    def save(self, path: PathLike, *, rows: bool = False) -> None:
        """Write a JSON file that `klados.load` opens.

        Args:
            path: Where to write it.
            rows: Also keep the rows' names, and the per-row numbers from which their values can be recovered.

        Examples:
            >>> kl.fisher([1, 9, 2], 2).save("breaks.json")
        """
        if self.schema is not None and self.schema.transform is not None:
            self.schema.transform.check_saving(rows)
        saved = self._prepare_for_saving(rows)
        write_model(path, self.kind, saved if rows else saved._redact_fields())

    def _prepare_for_saving(self, rows: bool) -> Self:
        """Return the result as a file holds it. Dask labels may be too many for a file, so only `sizes` is kept."""
        labels = (
            np.empty(0, np.int64) if get_library(unwrap_dask_array(self.labels)) == "dask" else np.asarray(self.labels)
        )
        return replace(self, labels=labels, rows=self.rows.prepare_for_saving(rows))

    def _redact_fields(self) -> Self:
        """Return the result as a default file holds it: with no per-row number but the label."""
        schema = self.schema and redact_schema_projection(self.schema, self.rows.count)
        return replace(self, schema=schema, fit_parameters=replace(self.fit_parameters, weights=None))

    def drop_row_names(self) -> Self:
        """Remove the rows' names, so that no summary or plot shows them.

        Returns:
            The same partition, whose rows are identified by their indices.

        Examples:
            >>> kl.fisher({"name": ["Ann", "Bob"], "x": [1, 9]}, 2).drop_row_names().members()
            [[0], [1]]
        """
        return replace(self, rows=self.rows.prepare_for_saving(names=False))

    def validate_fields(self) -> None:
        labels = self.labels
        check_invariant(isinstance(self.k, int) and has_shape(self.sizes, np.int64, self.k))
        check_invariant(has_shape(labels, np.int64, *labels.shape) and labels.size in (0, self.rows.count))
        check_invariant(self.titles is None or [type(title) for title in self.titles] == [str] * self.k)
        check_invariant(self.k_selection is None or isinstance(self.k_selection.get(), KSelection))
        check_invariant(np.all((labels >= -1) & (labels < self.k)))
