"""`Encoder`: the fitted conversion from columns to numbers, applied alike to training rows and new rows.

Metrics, the prototype cost and ordination all hold one. It uses `numeric_matrix` for the numeric columns, and
`one_hot` expands its codes to indicators.

A categorical column with n levels has code 0 for a missing value, 1 to n for the levels, and higher codes for unseen
levels. Arrays indexed by level concatenate the codes of all columns, and an index into one is called a slot.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from klados.data.adapters.sources import Data
from klados.data.column import Column, get_code_dtype
from klados.data.column_statistics import ColumnStatistics
from klados.data.column_transforms import ColumnTransform, FlagTransform
from klados.data.columns import Block, Columns, Levels
from klados.data.derived_columns import CheckboxEncoding, MultiSelectEncoding
from klados.data.hashed_levels import LevelMasks, hash_levels
from klados.data.new_rows import conform_new_rows
from klados.data.numeric_matrix import MAX_MAGNITUDE
from klados.data.omitted_levels import omit_levels
from klados.data.row_transforms import RowTransform
from klados.data.schema import Schema
from klados.data.short_rows import MixedBlock
from klados.data.table import Table
from klados.errors import check_invariant, format_list
from klados.runtime.arrays import Array, has_shape

_MAX_LISTED_COLUMNS = 50
_MAX_SHIFT_RATIO = 1e6  # of a column's mean to its smallest nonzero magnitude


@dataclass(frozen=True, eq=False)
class Encoder:
    """The fitted form of a table's columns.

    Attributes:
        schema: The columns' names, kinds and levels.
        column_weights: One for each column, or None if all weigh 1.
        statistics: Statistics of the fitted rows by name, such as means and ranges. They are of transformed values.
        transforms: The transform of each numeric column that has one.
        excludes_empty_rows: Whether new rows are empty, as `coverage` defines it, by the rules of a clustering's fit.
            If False, as for `dissimilarity` and in older files, unchecked checkboxes and zeros are known values.
        row_transform: The map of whole rows that follows `transforms`, if any.
    """

    schema: Schema
    column_weights: Array | None = None
    statistics: Mapping[str, Array] = field(default_factory=dict)
    transforms: Mapping[Hashable, ColumnTransform] = field(default_factory=dict)
    excludes_empty_rows: bool = True
    row_transform: RowTransform | None = None

    @classmethod
    def from_table(cls, table: Table, column_weights: object = None) -> Encoder:
        """Return the encoder of `table`, with no statistics fitted yet."""
        schema = Schema.from_table(table)
        return cls(schema, schema.resolve_column_weights(column_weights))

    @property
    def weights(self) -> Array:
        """The weight of each column."""
        return np.ones(len(self.schema.names)) if self.column_weights is None else self.column_weights

    @cached_property
    def is_categorical(self) -> Array:
        """A boolean for each column."""
        return np.array([levels is not None for levels in self.schema.levels])

    @cached_property
    def categorical_levels(self) -> list[Levels]:
        """The levels of each categorical column."""
        return [levels for levels in self.schema.levels if levels is not None]

    @cached_property
    def code_dtype(self) -> np.dtype[np.unsignedinteger]:
        """The narrowest dtype for the result of `encode_categories`."""
        return get_code_dtype(max(map(len, self.categorical_levels), default=0) + 1)

    def get_weight_arguments(self) -> dict[str, object]:
        """Return the `column_weights` keyword argument that reproduces these weights, or {} if there are none."""
        if self.column_weights is None:
            return {}
        totals: dict[Hashable, float] = {}
        for name, weight in zip(self.schema.roles.get_source_names(self.schema.names), self.column_weights.tolist()):
            totals[name] = totals.get(name, 0) + weight
        return {"column_weights": totals}

    def get_transform_arguments(self) -> dict[str, object]:
        """Return the `transforms` keyword argument that reproduces these beside a named metric, or {} for none."""
        names = {name: transform.name for name, transform in self.transforms.items()}
        if not names and self.row_transform is not None:
            return {"transforms": self.row_transform.name}
        return {"transforms": names} if names else {}

    def format_notes(self) -> list[str]:
        """Return the lines of a summary that list the columns, and then the transformed ones."""
        names_by_heading: dict[str, list[Hashable]] = {}
        for name, transform in self.transforms.items():
            names_by_heading.setdefault(transform.heading, []).append(name)
        notes = [f"{heading}: {format_list(names, _MAX_LISTED_COLUMNS)}" for heading, names in names_by_heading.items()]
        return self.schema.format_notes() + notes + ([self.row_transform.note] if self.row_transform else [])

    @property
    def has_transforms(self) -> bool:
        return bool(self.transforms) or self.row_transform is not None

    def has_nonlinear_transform(self, name: Hashable) -> bool:
        """Whether inverting the transform of a column's mean gives another value than the column's own mean."""
        is_column_nonlinear = name in self.transforms and not isinstance(self.transforms[name], FlagTransform)
        return is_column_nonlinear or self.row_transform is not None

    def apply_transforms(self, table: Table) -> Table:
        """Return `table`, which has the fitted columns, with their transforms applied."""
        if self.transforms:
            transforms = map(self.transforms.get, self.schema.names)
            table = table.with_columns(list(map(_transform_column, table.columns, transforms)))
        return table if self.row_transform is None else self.row_transform.apply_to_table(table)

    def invert_transforms(self, values: Array) -> Array:
        """Return a matrix of the transformed numeric columns in the data's units, or as `row_transform` shows it."""
        if self.row_transform is not None:
            return self.row_transform.invert(values)
        inverted = values.copy()
        for index, name in enumerate(self.schema.list_numeric_names()):
            if name in self.transforms:
                inverted[:, index] = self.transforms[name].invert(values[:, index])
        return inverted

    @property
    def flag_deviations(self) -> Array:
        """For each column, the divisor that replaces its standard deviation if it is a flag, and else 0."""
        if not self.transforms:
            return np.zeros(len(self.schema.names))
        transforms = map(self.transforms.get, self.schema.names)
        return np.array([flag.deviation if isinstance(flag, FlagTransform) else 0.0 for flag in transforms])

    def add_statistics(self, **statistics: Array) -> Encoder:
        """Return a copy with these named statistics added."""
        return replace(self, statistics={**self.statistics, **statistics})

    def fit_scaling(self, statistics: ColumnStatistics, rows_per_weight: float, standardize: bool) -> Encoder:
        """Return a copy with a `shift` and a `scale` for each numeric column. The scale includes the column weight."""
        deviation = statistics.moments.compute_sample_deviation(rows_per_weight)
        flag_deviations = self.flag_deviations[~self.is_categorical]
        deviation = np.where(flag_deviations > 0, flag_deviations, deviation) * standardize
        if self.row_transform is not None:
            deviation = np.zeros_like(deviation)
        # The lower bound lets `unscale_numbers` recover a column of weight 0.
        scale = np.maximum(np.sqrt(self.weights[~self.is_categorical]), 1 / MAX_MAGNITUDE)
        scale /= np.where(deviation > 1e-290, deviation, 1)
        # Subtracting a mean that an outlier dominates would round the small values to one number.
        mean = statistics.moments.mean
        shift = np.where(abs(mean) > _MAX_SHIFT_RATIO * statistics.min_magnitude, 0.0, mean)
        return self.add_statistics(shift=shift, scale=scale)

    def scale_numbers(self, panels: Array, normalize_rows: bool = False) -> None:
        """Subtract shift from `panels` and multiply by scale, in place. Their axes are panel, column and row.

        With `normalize_rows`, division by the row norm replaces the shift.
        """
        if normalize_rows:
            norms = np.sqrt(np.nansum(panels * panels, axis=1, keepdims=True))
            panels /= np.where(norms > 0, norms, np.nan)  # a row of zeros has no direction, and so no values
        else:
            panels -= self.statistics["shift"][:, None].repeat(panels.shape[2], axis=1)  # faster than broadcasting
        panels *= self.statistics["scale"][:, None].repeat(panels.shape[2], axis=1)

    def unscale_numbers(self, scaled: Array) -> Array:
        """Invert the shift and scale of `scale_numbers`."""
        values: Array = scaled / self.statistics["scale"] + self.statistics["shift"]
        values[abs(values) < 1e-12 * abs(self.statistics["shift"])] = 0  # only cancellation error remains
        return values

    def fill_missing(self, table: Table) -> Table:
        """Return `table` with each missing number replaced by its column's `fill` statistic, if that was fitted."""
        if "fill" not in self.statistics or not table.columns.has_missing:
            return table
        return table.with_columns(list(map(_fill_column, table.columns, self.statistics["fill"])))

    def encode_categories(self, categorical: Columns, rows: slice, missing_is_level: bool) -> Array:
        """Return the codes of `rows`, with n + 2 for any unseen level. If `missing_is_level`, missing is n + 1."""
        codes = categorical.to_code_matrix(rows)
        if not missing_is_level and categorical.levels == self.categorical_levels:
            return codes
        level_counts = np.array([len(levels) for levels in self.categorical_levels], self.code_dtype)
        recoded = np.where(codes > level_counts, level_counts + 2, codes)
        return np.where(codes == 0, level_counts + 1, recoded) if missing_is_level else recoded

    def hash_levels(self, masks: LevelMasks) -> Encoder:
        """Return the encoder with the levels that `masks` selects replaced by their digests."""
        return replace(self, schema=hash_levels(self.schema, masks))

    def omit_levels(self, masks: LevelMasks) -> Encoder:
        """Return the encoder with the levels that `masks` selects replaced by placeholders."""
        return replace(self, schema=omit_levels(self.schema, masks))

    def redact_transforms(self, row_count: int) -> Encoder:
        """Return a copy whose column transforms and ordination, if any, are redacted for saving."""
        transforms = {name: transform.redact(row_count) for name, transform in self.transforms.items()}
        return replace(self, schema=redact_schema_projection(self.schema, row_count), transforms=transforms)

    def validate_fields(self) -> None:
        check_invariant(
            self.column_weights is None or has_shape(self.column_weights, np.float64, len(self.schema.names))
        )
        check_invariant(isinstance(self.row_transform, RowTransform | None))
        check_invariant(self.row_transform is None or not self.is_categorical.any())
        check_invariant(set(self.transforms) <= set(self.schema.list_numeric_names()))
        check_invariant(all(isinstance(transform, ColumnTransform) for transform in self.transforms.values()))

    def conform_table(self, data: Data) -> Table:
        """Return new rows, checked and converted by `conform_new_rows`."""
        return conform_new_rows(self.schema, data)

    def find_unknown_rows(self, columns: Columns) -> Array:
        """Return a mask of the rows that have only missing values, unseen levels and unchecked checkboxes."""
        if (
            isinstance(columns, Block | MixedBlock)
            and not columns.has_missing
            and (
                self.schema.levels[0] is None
                or (columns.levels == list(self.schema.levels) and not any(self._checkbox_flags))
            )
        ):
            return np.zeros(columns.row_count, bool)
        is_unknown = None
        for column, levels, is_checkbox in zip(columns, self.schema.levels, self._checkbox_flags):
            is_cell_unknown = (
                column.is_missing() if levels is None else (column.values == 0) | (column.values > len(levels))
            )
            if is_checkbox:
                is_cell_unknown = column.to_presence() != 1
            is_unknown = is_cell_unknown if is_unknown is None else is_unknown & is_cell_unknown
            if not is_unknown.any():
                break
        assert is_unknown is not None
        return is_unknown

    @cached_property
    def _checkbox_flags(self) -> list[bool]:
        """For each column, whether it is a checkbox. If all are, none is flagged: checking none is then an answer."""
        roles = self.schema.roles
        derivations = map(roles.derivations.get, roles.get_source_names(self.schema.names))
        flags = [isinstance(derivation, CheckboxEncoding | MultiSelectEncoding) for derivation in derivations]
        return flags if self.excludes_empty_rows and not all(flags) else [False] * len(flags)


def compute_slot_offsets(levels_by_column: Sequence[Levels | None], has_extra_slot: bool = True) -> Array:
    """Return the first slot of each categorical column, followed by the total slot count.

    A column has slots for codes 0 to n and, if `has_extra_slot`, for code n + 1.
    """
    return np.cumsum([0, *(len(levels) + 1 + has_extra_slot for levels in levels_by_column if levels is not None)])


def redact_schema_projection(schema: Schema, row_count: int) -> Schema:
    """Return `schema` with its ordination of `row_count` rows, if it has one, redacted for saving."""
    return schema if schema.transform is None else replace(schema, transform=schema.transform.redact(row_count))


def _transform_column(column: Column, transform: ColumnTransform | None) -> Column:
    if transform is None:
        return column
    values = column.to_floats()
    with np.errstate(all="ignore"):
        return replace(column, values=np.where(np.isinf(values), values, transform.apply(values)))  # rejected later


def _fill_column(column: Column, fill_value: float) -> Column:
    if column.levels is not None:
        return column
    return replace(column, values=np.where(column.is_missing(), fill_value, column.to_floats()))
