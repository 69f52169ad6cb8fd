"""`EnvironmentFit`: the variables of a second table, fitted to two axes of an ordination."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from klados.core.result import Result
from klados.core.summary import Summary, SummaryTable, format_p_value
from klados.data.adapters.sources import Data
from klados.data.column import Column
from klados.data.column_selection import ColumnSelection
from klados.data.row_matching import MatchedTable, match_table
from klados.data.rows import Frame, make_frame
from klados.distance.metrics.checks import check_cells
from klados.errors import InputError, format_count, format_list, validate_integer
from klados.methods.ordination.vector_fitting import FactorFit, VariableFit, VectorFit, compute_p_values
from klados.runtime.arrays import Array
lazy from klados.methods.ordination.result import Ordination

SIGNIFICANCE_LEVEL = 0.05
_MIN_ROW_COUNT = 4  # a plane fits any three values exactly


class Centroid(NamedTuple):
    level: str
    position: Array
    row_count: int


class EnvironmentVariable(NamedTuple):
    """One fitted variable: a number has a unit vector as its `direction`, and a category has `centroids`."""

    name: Hashable
    label: str
    r2: float
    p_value: float
    row_count: int
    direction: Array | None
    centroids: Sequence[Centroid]

    @property
    def is_significant(self) -> bool:
        return self.p_value <= SIGNIFICANCE_LEVEL


@dataclass(frozen=True, eq=False, repr=False)
class EnvironmentFit(Result):
    """The variables of a second table on two axes of an ordination, by descending r².

    Attributes:
        axes: The two axes, counted from 1.
        permutations: The number of permutations behind each p-value.
    """

    variables: Sequence[EnvironmentVariable]
    axes: tuple[int, int]
    permutations: int
    notes: Sequence[str]
    library: str

    def to_frame(self) -> Frame:
        """Make a table with a row for each numeric column and each level.

        Returns:
            The `column`, the `level`, a column for each axis, `r2`, `p_value`, and the `count` of rows. On the axes,
            a number has the unit vector along which it increases, and a level has the centroid of its rows.
        """
        rows = [
            (variable.name, level, *position.tolist(), variable.r2, variable.p_value, row_count)
            for variable in self.variables
            for level, position, row_count in (
                variable.centroids if variable.direction is None else [(None, variable.direction, variable.row_count)]
            )
        ]
        names = "column", "level", *(f"axis_{axis}" for axis in self.axes), "r2", "p_value", "count"
        return make_frame(dict(zip(names, map(list, zip(*rows)))), self.library)

    def drop_unique_levels(self) -> EnvironmentFit:
        """Return the fit without the centroid of any level that only one row has, which would identify that row."""
        variables = [
            variable._replace(centroids=[centroid for centroid in variable.centroids if centroid.row_count > 1])
            for variable in self.variables
        ]
        return replace(self, variables=variables)

    def summary(self) -> Summary:
        variables = self.variables
        directions = {
            f"axis {axis}": ["" if item.direction is None else f"{item.direction[index]:.2f}" for item in variables]
            for index, axis in enumerate(self.axes)
        }
        columns = {
            "column": [variable.label for variable in variables],
            **directions,
            "r²": [f"{variable.r2:.3f}" for variable in variables],
            "p": [format_p_value(variable.p_value) for variable in variables],
            "rows": [f"{variable.row_count:,}" for variable in variables],
        }
        title = f"{format_count(len(variables), 'variable')} fitted to axes {self.axes[0]} and {self.axes[1]}"
        notes = [*self.notes, f"p is from {format_count(self.permutations, 'permutation')} of the rows"]
        return Summary(title, notes, [SummaryTable("", columns)])


def fit_environment(
    ordination: Ordination, data: Data, selection: ColumnSelection, axes: tuple[int, int], permutations: int, seed: int
) -> EnvironmentFit:
    """Implement `Ordination.fit_environment`."""
    permutations, seed = validate_integer("permutations", permutations, 0), validate_integer("seed", seed, 0)
    plane, masses = ordination.validate_plane(axes), ordination.masses
    matched = match_table(data, selection, ordination.rows, "environment")
    table, rows = matched.table, np.flatnonzero((matched.indices >= 0) & (masses > 0))
    is_infinite = np.column_stack([np.isinf(column.to_floats()) for column in table.columns])
    check_cells(is_infinite, table, "is infinite. Replace it, or mark it as missing.")

    points = ordination.coordinates[rows][:, plane]
    columns = [column.order_as_declared().take(matched.indices[rows]) for column in table.columns]
    fits = {column: fit for column in columns if (fit := _fit_column(column, points, masses[rows]))}
    if not fits:
        raise InputError(f"environment has no column that varies and is known in at least {_MIN_ROW_COUNT} rows.")
    p_values = compute_p_values(list(fits.values()), len(rows), permutations, seed).tolist()
    variables = [
        _build_variable(column, table.roles.titles.get(column.name, str(column.name)), fit, p_value)
        for (column, fit), p_value in zip(fits.items(), p_values)
    ]
    variables.sort(key=lambda variable: -variable.r2)
    notes = _list_notes(matched, [column.name for column in columns if column not in fits])
    return EnvironmentFit(variables, (plane[0] + 1, plane[1] + 1), permutations, notes, table.rows.library)


def _fit_column(column: Column, points: Array, masses: Array) -> VariableFit | None:
    """Fit `column` in the rows where it is known. Return None if it is constant there, or they are too few."""
    is_known = ~column.is_missing()
    values, points, masses = column.to_floats()[is_known], points[is_known], masses[is_known]
    if len(values) < _MIN_ROW_COUNT or values.min() == values.max():
        return None
    if column.levels is None:
        return VectorFit(values, points, masses / masses.sum())
    return FactorFit(np.unique(values, return_inverse=True)[1], points, masses / masses.sum())


def _build_variable(column: Column, label: str, fit: VariableFit, p_value: float) -> EnvironmentVariable:
    direction, centroids = fit.direction if isinstance(fit, VectorFit) else None, []
    if isinstance(fit, FactorFit) and column.levels is not None:
        codes, row_counts = np.unique(column.values[column.values > 0], return_counts=True)
        levels = [str(column.levels[code - 1]) for code in codes.tolist()]
        centroids = list(map(Centroid, levels, fit.centroids, row_counts.tolist()))
    return EnvironmentVariable(column.name, label, fit.r2, p_value, len(fit.values), direction, centroids)


def _list_notes(matched: MatchedTable, unfitted_names: Sequence[Hashable]) -> list[str]:
    notes = [f"Rows are matched by {'name' if matched.is_matched_by_name else 'position'}"]
    if absent_count := int(np.count_nonzero(matched.indices < 0)):
        notes.append(f"The second table lacks {format_count(absent_count, 'row')} of the ordination")
    notes += [note.replace("not clustered on", "not fitted") for note in matched.table.roles.format_notes()]
    if counts := [f"{name} ({count:,})" for name, count in matched.invalid_counts.items()]:
        notes.append(f"Cells that are not numbers, taken as missing: {format_list(counts, 20)}")
    if unfitted_names:
        notes.append(f"Constant or known in under {_MIN_ROW_COUNT} rows, not fitted: {format_list(unfitted_names, 20)}")
    return notes
