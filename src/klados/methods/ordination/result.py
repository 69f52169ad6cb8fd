"""`Ordination`: the result of `ordinate`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike
lazy from matplotlib.axes import Axes

from klados.core.result import Result
from klados.core.saving import write_model
from klados.core.summary import Summary
from klados.data.adapters.cells import get_library
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.coverage import CoverageHistogram, apply_coverage, format_coverage_notes
from klados.data.inference.selection import Names, Types
from klados.data.partitioned.lazy_labels import map_rows
from klados.data.partitioned.partitions import Partitions
from klados.data.rows import Frame, RowIndex
from klados.data.table import Table
from klados.data.transform import TransformedData
from klados.errors import InputError, check_invariant, validate_integer
from klados.methods.ordination.design import get_row_weights
from klados.methods.ordination.environment import EnvironmentFit, fit_environment
from klados.methods.ordination.loadings import RowCoordinates
from klados.methods.ordination.placement import ACTIVE
from klados.methods.ordination.projection import Projection
from klados.methods.ordination.summary import summarize_ordination
from klados.runtime.arrays import Array, has_shape
from klados.runtime.files import PathLike
lazy from klados.core.labels import Labels
lazy from klados.plot.curves import draw_scree_plot
lazy from klados.plot.factor_map import draw_factor_map


@dataclass(frozen=True, eq=False, repr=False)
class Ordination(Result, TransformedData):
    """Rows and columns on the axes along which the rows differ most. Every method takes it in place of a table.

    Attributes:
        coordinates: By row and kept axis, with NaN for a row that has no usable values. From Dask, a lazy array.
        weights: The row weights, unless they are equal. In CA that includes their total counts.
    """

    projection: Projection
    rows: RowIndex
    coordinates: Array
    inertias: Array | None  # each row's squared distance from the centre
    weights: Array | None
    missing_count: int = 0  # the number of missing numeric values
    dask_source: tuple[Data, Partitions[Table]] | None = None  # a Dask table, and the axes of each of its partitions
    known_counts: Array | None = None  # each row's number of known values, unless all are equal
    empty_count: int = 0
    low_coverage_count: int = 0

    @classmethod
    def from_projection(cls, projection: Projection, table: Table) -> Ordination:
        """Project `table`, which has the fitted columns and codes, onto the axes of `projection`."""
        return cls.from_coordinates(
            projection, table, projection.compute_coordinates(table), projection.count_known_cells(table)
        )

    @classmethod
    def from_coordinates(
        cls, projection: Projection, table: Table, coordinates: RowCoordinates, known_counts: Array
    ) -> Ordination:
        """Return the ordination of the raw rows in `table`, given their coordinates and numbers of known values."""
        weights = projection.compute_row_weights(table)
        ordination = cls(projection, table.rows, *coordinates, None if weights is None else weights.copy())
        if known_counts.min() == known_counts.max():
            return ordination
        ordination = replace(ordination, known_counts=known_counts.astype(np.int64))
        return ordination.add_coverage(CoverageHistogram.from_counts(known_counts, table.weights))

    def add_coverage(self, histogram: CoverageHistogram) -> Ordination:
        return replace(self, empty_count=histogram.empty_count, low_coverage_count=histogram.low_coverage_count)

    def get_lazy_partitions(self) -> tuple[Data, Partitions[Table]] | None:
        return self.dask_source

    def get_transform(self) -> Projection:
        return self.projection

    def __len__(self) -> int:
        return self.rows.count

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.coordinates, dtype, copy=copy)

    @property
    def method(self) -> str:
        """`"pca"`, `"ca"`, `"mca"`, `"famd"` or `"pcoa"`."""
        return self.projection.method

    @property
    def n_axes(self) -> int:
        """The number of axes that are kept."""
        return self.projection.n_axes

    @property
    def names(self) -> list[Hashable] | None:
        """The rows' names, if they have any."""
        return self.rows.list_names()

    @property
    def eigenvalues(self) -> Array:
        """The inertia along every axis, descending. With over 1,000 rows and features, only along the kept axes."""
        return self.projection.eigenvalues

    @property
    def total_inertia(self) -> float:
        """The rows' mean squared distance from their centre, which is the sum of the positive eigenvalues."""
        return self.projection.total_inertia

    @property
    def shares(self) -> Array:
        """Each eigenvalue's share of the total inertia."""
        return self.eigenvalues / self.total_inertia

    @property
    def benzecri_shares(self) -> Array | None:
        """For MCA, the shares by Benzécri's correction, which counts only the inertia above that of an average axis.

        It is None for other methods, and where only the first eigenvalues are known.
        """
        encoder = self.projection.encoder
        if self.method != "mca" or encoder is None or not np.isclose(self.shares.sum(), 1):
            return None
        weights = encoder.weights
        average = weights.dot(weights) / weights.sum() ** 2  # 1 / the number of columns, if their weights are equal
        excess = np.where(self.eigenvalues > average * (1 + 1e-9), self.eigenvalues - average, 0) ** 2
        return excess / excess.sum() if excess.any() else None

    @property
    def masses(self) -> Array:
        """The rows' weights, scaled to add up to 1. That of a row with no or few known values is 0."""
        table = self.as_table()
        weights = get_row_weights(table if self.known_counts is None else apply_coverage(table, self.known_counts)[0])
        masses: Array = weights / weights.sum()
        return masses

    @property
    def contributions(self) -> Array:
        """By row and kept axis, the row's share of the axis's inertia."""
        contributions: Array = self.masses[:, None] * self.coordinates**2 / self.eigenvalues[: self.n_axes]
        return contributions

    @property
    def cos2(self) -> Array:
        """By row and kept axis, the axis's share of the row's squared distance from the centre."""
        self._require_rows()
        assert self.inertias is not None
        # Negative eigenvalues can leave a row nearer to the centre than it is on the kept axes alone.
        inertias = np.maximum(self.inertias, np.square(self.coordinates).sum(axis=1))
        cos2: Array = self.coordinates**2 / np.where(inertias > 0, inertias, np.nan)[:, None]
        return cos2

    @property
    def columns(self) -> Frame:
        """A table with a row for each numeric column and each level.

        It has the `column`, the `level`, its `role` and its `share` of the mass, and then for axis 1 and so on
        `coordinate_1`, `contribution_1` and `cos2_1`.
        """
        variables = self.projection.variables
        table = {"column": variables.column, "level": variables.level, "role": variables.role, "share": variables.share}
        by_axis = {"coordinate": variables.coordinates, "contribution": variables.contributions, "cos2": variables.cos2}
        return self.rows.build_frame(table | _split_by_axis(by_axis))

    @property
    def variables(self) -> Frame:
        """A table with a row for each column, its levels taken together.

        It has the `column` and its `role`, and then for axis 1 and so on `contribution_1` and `r2_1`, the share of
        the axis's variance that the column explains.
        """
        variables = self.projection.variables
        index_by_column: dict[Hashable, int] = {}
        column_indices = [index_by_column.setdefault(name, len(index_by_column)) for name in variables.column]
        contributions, explained = np.zeros((2, len(index_by_column), self.n_axes))
        np.add.at(contributions, column_indices, variables.contributions)
        np.add.at(
            explained, column_indices, variables.cos2 * np.where(variables.is_level, 1 - variables.share, 1)[:, None]
        )
        roles = dict(zip(variables.column, variables.role)) | dict.fromkeys(
            variables.column[variables.role == ACTIVE], ACTIVE
        )
        table = {"column": list(roles), "role": list(roles.values())}
        return self.rows.build_frame(table | _split_by_axis({"contribution": contributions, "r2": explained}))

    def transform(self, new: Data) -> Array:
        """Project new rows onto the axes. A missing number or an unseen level adds nothing to a row's coordinates.

        Args:
            new: A table with the fitted columns, in memory or in Dask. If the axes come from precomputed
                dissimilarities, each new row's dissimilarities to the fitted rows.

        Returns:
            The coordinates, by row and kept axis, with NaN for a row that has no usable values.

        Examples:
            >>> kl.ordinate([[0, 0], [1, 1], [2, 2]], standardize=False).transform([[3, 3]]).round(2)
            array([[2.83]])
        """
        return compute_coordinates(self.projection, new)

    def to_frame(self) -> Frame:
        """Make a table of each row's name and coordinates.

        Returns:
            A frame of the input's library, with the columns `axis_1` and so on.

        Examples:
            >>> kl.ordinate([[0, 1], [1, 0], [3, 3]]).to_frame().columns
            ['axis_1', 'axis_2']
        """
        return self.rows.build_row_frame(
            dict(zip(self.projection.names, self.as_table().columns.to_float64_matrix().T))
        )

    def as_table(self) -> Table:
        self._require_rows()
        table = self.projection.build_coordinate_table(self.coordinates, self.rows, self.weights)
        return replace(table, known_counts=self.known_counts)

    def _require_rows(self) -> None:
        if self.dask_source is not None:
            raise InputError(
                "The rows of these axes are in Dask. Cluster them by approximate_ward or kprototypes, and read them "
                "from `coordinates`. For anything else, call .compute() on the table before ordinate."
            )
        if self.inertias is None:
            raise InputError("These axes were saved without their rows. Save them with rows=True, or use transform.")

    def validate_plane(self, axes: tuple[int, int]) -> list[int]:
        """Return the zero-based indices of `axes`, which must be two different axis numbers."""
        if self.n_axes == 1:
            raise InputError("A factor map needs two axes, and these data have or keep only one.")
        if np.shape(axes) != (2,) or axes[0] == axes[1]:
            raise InputError(f"axes must name two different axes, as in (1, 3), not {axes!r}.")
        return [validate_integer("An axis", axis, 1, self.n_axes) - 1 for axis in axes]

    def fit_environment(
        self,
        environment: Data,
        *,
        axes: tuple[int, int] = (1, 2),
        permutations: int = 999,
        seed: int = 0,
        columns: Names = None,
        ignore: Names = None,
        id: Hashable | None = None,
        types: Types = None,
    ) -> EnvironmentFit:
        """Fit each variable of a second table to two axes, and test the fit, as vegan's envfit does.

        Args:
            environment: A table about the same rows. It is matched by their names if it holds them, and else by
                position. Each variable is fitted in the rows where it is known.
            axes: The two axes, counted from 1.
            permutations: The number of row permutations for the test.
            seed: The same seed gives the same p-values.
            columns: The variables. By default, all except identifier and metadata columns.
            ignore: Columns to exclude.
            id: The column of row names. By default, the one that holds the names of the ordination's rows.
            types: Maps a column to a kind, such as `"nominal"`, or to its levels in order.

        Returns:
            Each variable's r² and p-value, with a direction for a number and centroids for a category.

        Examples:
            >>> axes = kl.ordinate([[1, 2], [2, 1], [3, 4], [4, 3], [5, 7]])
            >>> axes.fit_environment({"pH": [4.0, 4.5, 5.0, 5.5, 6.0]}).to_frame()["r2"].round(2).to_list()
            [1.0]
        """
        selection = ColumnSelection(columns, ignore, id, types)
        return fit_environment(self, environment, selection, axes, permutations, seed)

    def plot(
        self,
        labels: Labels = None,
        ax: Axes | None = None,
        *,
        axes: tuple[int, int] = (1, 2),
        n_labels: int = 20,
        hulls: bool = False,
        environment: Data | EnvironmentFit = None,
    ) -> Axes:
        """Draw the factor map: the rows on two axes, with the columns and levels that contribute most to those axes.

        Args:
            labels: A clustering, or a label for each row. Each cluster gets its colour, and a mark at its centre.
            ax: The axes to draw on. By default, those of a new figure.
            axes: The two axes to show, counted from 1.
            n_labels: The maximum number of active columns and levels to draw. All illustrative ones are drawn.
            hulls: Outline each cluster with its convex hull.
            environment: A second table, or its fit from `fit_environment`. Its numbers are drawn as arrows and its
                levels as centroids, with each variable's r² and p-value in the key.

        Returns:
            The axes.

        Examples:
            >>> axes = kl.ordinate(kl.read("examples/students.csv"))
            >>> ax = axes.plot(kl.agglomerate(axes).cut(k=3), hulls=True)
        """
        plane = self.validate_plane(axes)
        if environment is not None and not isinstance(environment, EnvironmentFit):
            environment = self.fit_environment(environment, axes=axes)
        if environment is not None and environment.axes != tuple(axes):
            raise InputError(f"environment was fitted to axes={environment.axes}, but axes={axes}. Give both the same.")
        return draw_factor_map(self, labels, ax, plane, n_labels, hulls, environment)

    def plot_scree(self, ax: Axes | None = None) -> Axes:
        """Draw each axis's share of the inertia, with the kept axes in colour.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.ordinate(kl.read("examples/students.csv")).plot_scree()
        """
        return draw_scree_plot(self, ax)

    def summary(self) -> Summary:
        summary = summarize_ordination(
            self.projection, len(self) - self.empty_count, self.missing_count, self.benzecri_shares
        )
        return replace(
            summary, notes=[*summary.notes, *format_coverage_notes(self.empty_count, self.low_coverage_count)]
        )

    def save(self, path: PathLike, *, rows: bool = False) -> None:
        """Write a JSON file that `klados.load` opens.

        Args:
            path: Where to write it.
            rows: Also keep the rows' names, weights and coordinates, so that the axes can be clustered once loaded.

        Examples:
            >>> kl.ordinate([[0, 1], [1, 0], [3, 3]]).save("axes.json")
        """
        self.projection.check_saving(rows)
        saved = replace(self, rows=self.rows.prepare_for_saving(rows), dask_source=None)
        if not rows:
            saved = replace(saved, projection=self.projection.redact(len(self)))
        if not rows or self.dask_source is not None:
            saved = replace(
                saved, coordinates=np.empty((0, self.n_axes)), inertias=None, weights=None, known_counts=None
            )
        write_model(path, "ordination", saved)

    def validate_fields(self) -> None:
        check_invariant(
            isinstance(self.projection, Projection) and self.dask_source is None and isinstance(self.missing_count, int)
        )
        row_count = 0 if self.inertias is None else len(self)
        check_invariant(self.known_counts is None or has_shape(self.known_counts, np.int64, row_count))
        check_invariant(isinstance(self.empty_count, int) and isinstance(self.low_coverage_count, int))
        check_invariant(has_shape(self.coordinates, np.float64, row_count, self.n_axes))
        check_invariant(np.count_nonzero(~np.isfinite(self.coordinates).all(axis=1)) <= self.empty_count)
        check_invariant(
            all(values is None or has_shape(values, np.float64, row_count) for values in (self.inertias, self.weights))
        )


def compute_coordinates(projection: Projection, data: Data) -> Array:
    """Return the coordinates of the raw rows in `data`, lazily if they are in Dask."""
    if get_library(data) != "dask":
        return projection.compute_coordinates(projection.conform(data)).coordinates
    coordinates: Array = map_rows(partial(compute_coordinates, projection), data, projection.n_axes)
    return coordinates


def _split_by_axis(arrays: dict[str, Array]) -> dict[str, Array]:
    return {f"{name}_{axis}": values for name, array in arrays.items() for axis, values in enumerate(array.T, 1)}
