"""The coordinates of columns and levels, which all follow from each feature's correlation with each axis."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from klados.data.column import Column, to_object_array
from klados.data.encoder import compute_slot_offsets
from klados.data.partitioned.partitions import Partitions
from klados.data.schema import Schema
from klados.data.table import Table
from klados.errors import check_invariant, format_list
from klados.methods.ordination.covariance import compute_covariance
from klados.runtime.arrays import Array, has_shape

ACTIVE, EXCLUDED, ILLUSTRATIVE = "active", "left out", "illustrative"
MISSING = "(missing)"
_COLUMN_BATCH_SIZE = 200
_RARE_SHARE_THRESHOLD = 0.05  # of the total weight
_DOMINANT_SHARE_THRESHOLD = 0.5  # of an axis


class AxisCorrelations(NamedTuple):
    """The correlations of features with the axes. A constant feature has a deviation and correlations of 0."""

    mean: Array
    deviation: Array
    correlation: Array  # by feature and axis

    @classmethod
    def from_covariances(
        cls, mean: Array, unit_deviation: Array, unit: Array, axis_covariances: Array
    ) -> AxisCorrelations:
        """Build from deviations and covariances with the standardized axes, both in multiples of `unit`."""
        return cls(
            mean,
            unit_deviation * unit,
            axis_covariances / np.where(unit_deviation > 0, unit_deviation, np.inf)[:, None],
        )


class VariableCoordinates(NamedTuple):
    """Numeric columns and levels on the axes, with an entry for each.

    Attributes:
        level: As text, or None for a numeric column.
        role: Whether it was used in the fit (`ACTIVE`), is a level that was `EXCLUDED`, or is `ILLUSTRATIVE`.
        share: A level's share of the total weight or, in CA, a column's share of the counts. Otherwise NaN.
        coordinates: By entry and axis, as are the next two.
        contributions: The entry's share of the axis.
        cos2: The axis's share of the entry's variance.
    """

    column: Array
    level: Array
    role: Array
    share: Array
    coordinates: Array
    contributions: Array
    cos2: Array

    @classmethod
    def from_correlations(
        cls,
        schema: Schema,
        correlations: AxisCorrelations,
        eigenvalues: Array,
        method: str,
        contributions: Array | None = None,
        is_used: Array | None = None,
    ) -> VariableCoordinates:
        """Return the coordinates of a schema's features: a number's correlations, and the mean of a level's rows.

        Args:
            eigenvalues: Those of the kept axes.
            method: `"mca"` scales levels to the inertia of the rows, and `"ca"` does so for active columns.
            contributions: Those of the features, if they were used in the fit.
            is_used: A mask of those features that had a nonzero scale.
        """
        columns, levels = _list_features(schema)
        is_level = np.arange(len(columns)) >= len(columns) - compute_slot_offsets(schema.levels)[-1]
        is_profile = is_level | (method == "ca" and contributions is not None)
        factors = np.ones(len(columns))
        np.divide(correlations.deviation, correlations.mean, out=factors, where=is_profile & (correlations.mean > 0))
        coordinates = correlations.correlation * factors[:, None]
        if method != "mca":
            coordinates[is_level] *= np.sqrt(eigenvalues)
        if contributions is None or is_used is None:
            role, contributions = np.full(len(columns), ILLUSTRATIVE, object), np.zeros(coordinates.shape)
        else:
            role = np.full(len(columns), ACTIVE, object)
            role[(correlations.deviation > 0) & ~is_used] = EXCLUDED
        share = np.where(is_profile, correlations.mean, np.nan)
        variables = cls(columns, levels, role, share, coordinates, contributions, correlations.correlation**2)
        return variables.take(~is_level | (correlations.mean > 0))

    @classmethod
    def from_parts(cls, parts: Sequence[VariableCoordinates], n_axes: int) -> VariableCoordinates:
        empty_fields = *np.empty((3, 0), object), np.empty(0), *np.empty((3, 0, n_axes))
        return cls(*map(np.concatenate, zip(empty_fields, *parts)))

    def take(self, entries: Array) -> VariableCoordinates:
        return VariableCoordinates(*(field[entries] for field in self))

    @property
    def is_level(self) -> Array:
        return np.array([level is not None for level in self.level], bool)

    def select_rare_levels(self) -> VariableCoordinates:
        return self.take(self.is_level & (self.role == ACTIVE) & (self.share < _RARE_SHARE_THRESHOLD))

    def format_rare_level_notes(self) -> list[str]:
        """Return a summary line about the axes that rare levels dominate, if there are any."""
        contributions = self.select_rare_levels().contributions.sum(axis=0)
        dominated = [
            f"{share:.0%} of axis {axis}"
            for axis, share in enumerate(contributions, 1)
            if share > _DOMINANT_SHARE_THRESHOLD
        ]
        return (
            [f"Rare levels make {format_list(dominated)}. To leave levels out, use rare or exclude (--rare, --exclude)"]
            if dominated
            else []
        )

    def format_labels(self, titles: Mapping[Hashable, str] = frozendict()) -> list[str]:
        """Return the label of each entry, for a summary or a plot. `titles` replace the names of their columns."""
        names = (titles.get(name, name) for name in self.column)
        return [f"{name}" if level is None else f"{name}: {level}" for name, level in zip(names, self.level)]

    def validate_fields(self) -> None:
        entry_count = len(self.share)
        check_invariant(
            all(has_shape(field, object, entry_count) for field in self[:3])
            and has_shape(self.share, np.float64, entry_count)
        )
        check_invariant(all(has_shape(field, np.float64, entry_count, self.cos2.shape[1]) for field in self[4:]))


def _list_features(schema: Schema) -> tuple[Array, Array]:
    """Return each feature's column name, and its level as text."""
    columns: list[Hashable] = schema.list_numeric_names()
    texts: list[str | None] = [None] * len(columns)
    for name, levels in zip(schema.names, schema.levels):
        if levels is not None:
            columns += [name] * (len(levels) + 2)
            texts += [MISSING, *map(str, levels), None]
    return to_object_array(columns), to_object_array(texts)


def project_supplementary_columns(
    schema: Schema, tables: Partitions[Table], axes: Partitions[Table], eigenvalues: Array, method: str
) -> VariableCoordinates:
    """Return the coordinates of supplementary columns. `axes` holds the coordinates and weights of their rows."""
    batches = []
    for start in range(0, len(schema.names), _COLUMN_BATCH_SIZE):  # batching skips most covariances between columns
        columns = slice(start, start + _COLUMN_BATCH_SIZE)
        mean, unit, matrix, _ = compute_covariance(tables.zip_with(axes).map(_prepend_axes, columns))
        unit_deviation, variables = np.sqrt(matrix.diagonal()), slice(len(eigenvalues), None)
        axis_covariances = matrix[variables, : variables.start] / unit_deviation[: variables.start]
        correlations = AxisCorrelations.from_covariances(
            mean[variables], unit_deviation[variables], unit[variables], axis_covariances
        )
        batch_schema = replace(schema, names=schema.names[columns], levels=schema.levels[columns])
        batches.append(VariableCoordinates.from_correlations(batch_schema, correlations, eigenvalues, method))
    return VariableCoordinates.from_parts(batches, len(eigenvalues))


def _prepend_axes(pair: tuple[Table, Table], selection: slice) -> Table:
    table, axes = pair
    columns: list[Column] = [*axes.columns, *table.columns[selection]]
    return axes.with_columns(columns)
