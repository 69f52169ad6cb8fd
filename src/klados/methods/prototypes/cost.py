"""The fitted cost function of k-modes and k-prototypes: gamma, and the layout of encoded rows as `Points`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from klados.data.column import restore_from_floats, to_object_array
from klados.data.column_statistics import ColumnStatistics
from klados.data.columns import Columns, Levels
from klados.data.coverage import count_known_cells
from klados.data.encoder import Encoder, compute_slot_offsets
from klados.data.numeric_matrix import MAX_MAGNITUDE, extract_numeric_block, split_into_chunks
from klados.data.partitioned.partitions import Partitions
from klados.data.row_transform_selection import fit_row_transform
from klados.data.row_transforms import RowTransform
from klados.data.schema import Schema
from klados.data.table import Table
from klados.data.transform_selection import (
    Transforms,
    find_default_row_transform,
    find_named_row_transform,
    fit_transforms,
)
from klados.data.weights import has_integer_weights
from klados.distance.kernels.tiles import copy_to_panels
from klados.errors import InputError, check_invariant, is_real, resolve_option
from klados.methods.prototypes.kernels.lloyd import find_nearest_centers
from klados.methods.prototypes.kernels.points import PANEL_SIZE, SQUARES, WEIGHT, Centers, Points, SufficientStatistics
from klados.runtime.arrays import Array, allocate_aligned, has_shape
from klados.runtime.jobs import Job

BALANCED = "balanced"


class CostOptions(NamedTuple):
    """The arguments that define the cost. With `keep_numbers`, numeric columns are not converted to categories."""

    keep_numbers: bool
    missing: str
    column_weights: object
    gamma: float | str | None = None
    standardize: bool = True
    normalize_rows: bool = False
    transforms: Transforms = None
    allows_auto: bool = True  # False if the user named a metric

    @property
    def missing_is_level(self) -> bool:
        return resolve_option("way to treat missing values", self.missing, {"skip": False, "level": True})

    @property
    def balances_gamma(self) -> bool:
        """Whether gamma is fitted. Beside z-scores it is 1, which makes a column cost about what it does in `mixed`."""
        return self.gamma == BALANCED or (self.gamma is None and not self.standardize)

    def count_known_cells(self, table: Table) -> Array:
        """Return each row's number of known values. If a missing category is a level, every cell is known."""
        if self.missing_is_level and (not self.keep_numbers or len(table.columns.select_categorical())):
            return np.full(table.rows.count, len(table.names))
        return count_known_cells(table, Encoder.from_table(table, self.column_weights), self.normalize_rows)

    def select_row_transform(self, tables: Partitions[Table], schema: Schema) -> type[RowTransform] | None:
        """Return the row transform that `transforms` names, or else the default one, which replaces z-scores."""
        if named_type := find_named_row_transform(self.transforms):
            return named_type
        if not (self.keep_numbers and self.standardize and (self.allows_auto or schema.is_cover_table)):
            return None
        return find_default_row_transform(tables, schema, self.transforms, self.column_weights)

    def fit_encoder(self, tables: Partitions[Table], schema: Schema, rows_per_weight: float) -> Encoder:
        """Return the encoder with its column weights and transforms, but no scaling yet."""
        row_type = self.select_row_transform(tables, schema)
        allows_auto = self.allows_auto and self.standardize and row_type is None
        return Encoder(
            schema,
            schema.resolve_column_weights(self.column_weights),
            transforms=fit_transforms(tables, schema, self.transforms, allows_auto, rows_per_weight),
            row_transform=None if row_type is None else fit_row_transform(tables, schema, row_type),
        )


@dataclass(frozen=True, eq=False)
class PrototypeCost:
    """An encoder with the parameters of the cost: squared differences of scaled numbers, plus gamma for a mismatch.

    Codes are those of `Encoder.encode_categories`.

    Attributes:
        missing_is_level: Whether a missing category counts as a level.
        gamma: The cost of a mismatch.
        normalize_rows: Whether each row of numbers is first divided by its norm.
    """

    encoder: Encoder
    missing_is_level: bool
    gamma: float = 1.0
    normalize_rows: bool = False

    @classmethod
    def from_statistics(
        cls, encoder: Encoder, column_statistics: ColumnStatistics, rows_per_weight: float, options: CostOptions
    ) -> PrototypeCost:
        """Fit the scaling of the numeric columns. gamma is 1 unless `options` sets it.

        Args:
            rows_per_weight: The number of rows that a unit of weight represents.
        """
        gamma = 1.0 if options.gamma in (None, BALANCED) else cast(float, options.gamma)
        if not (is_real(gamma) and 0 <= gamma < MAX_MAGNITUDE):
            raise InputError(f"gamma must be a number of 0 or more, or 'balanced', not {gamma!r}.")
        encoder = encoder.fit_scaling(column_statistics, rows_per_weight, options.standardize)
        return cls(encoder, options.missing_is_level, float(gamma), options.normalize_rows)

    def fit_gamma(self, overall: SufficientStatistics) -> PrototypeCost:
        """Return a copy whose gamma equates the mean costs of categorical and numeric columns in a single cluster."""
        costs = self.compute_column_costs(overall)
        costs[~self.is_categorical] = _compute_centered_squares(overall)

        def compute_mean_cost(column_mask: Array) -> float:
            return float(costs[column_mask].sum() / (self.encoder.weights[column_mask & (costs > 0)].sum() or 1))

        numeric, categorical = compute_mean_cost(~self.is_categorical), compute_mean_cost(self.is_categorical)
        return replace(self, gamma=numeric / categorical if numeric and categorical else 1.0)

    def get_metric_arguments(self, standardize: bool, has_missing: bool = False) -> dict[str, object]:
        """Return the arguments of `dissimilarity` for the metric that best approximates this cost."""
        encoder = self.encoder
        if encoder.row_transform is not None and encoder.row_transform.metric and not has_missing:
            metric, encoder = encoder.row_transform.metric, replace(encoder, row_transform=None)
        elif self.is_categorical.all():
            metric = "matching"
        elif self.normalize_rows:
            metric = "cosine"
        elif self.is_mixed or has_missing or self.encoder.flag_deviations.any():
            metric = "mixed" if standardize else "gower"
        else:
            metric = "standardized" if standardize and encoder.row_transform is None else "euclidean"
        return {"metric": metric, **encoder.get_weight_arguments(), **encoder.get_transform_arguments()}

    def validate_fields(self) -> None:
        width = int(np.count_nonzero(~self.is_categorical))
        check_invariant(all(has_shape(self.encoder.statistics[name], np.float64, width) for name in ("shift", "scale")))
        check_invariant(isinstance(self.gamma, float) and isinstance(self.missing_is_level, bool))
        check_invariant([dtype is None for dtype in self.schema.dtypes] == self.is_categorical.tolist())

    @property
    def schema(self) -> Schema:
        return self.encoder.schema

    @property
    def levels(self) -> list[Levels]:
        """The levels of each categorical column."""
        return self.encoder.categorical_levels

    @property
    def is_categorical(self) -> Array:
        """A mask of the categorical columns."""
        return self.encoder.is_categorical

    @property
    def is_mixed(self) -> bool:
        return bool(self.is_categorical.any() and not self.is_categorical.all())

    @cached_property
    def offsets(self) -> Array:
        """The first slot of each categorical column, as in `Points.offsets`."""
        return compute_slot_offsets(self.levels, has_extra_slot=self.missing_is_level)

    @property
    def code_dtype(self) -> np.dtype[np.unsignedinteger]:
        return self.encoder.code_dtype

    def encode_points(self, table: Table, sample_weights: Array | None = None) -> Points:
        """Encode a table that has the schema's codes. Without `sample_weights`, the points can only be labelled."""
        row_count = table.rows.count
        panel_count = -(-row_count // PANEL_SIZE)
        codes = allocate_aligned((panel_count, len(self.levels), PANEL_SIZE), self.code_dtype)
        if self.levels:
            categorical, encode = table.columns.select_categorical(), self.encoder.encode_categories
            _fill_panels(codes, row_count, lambda rows: encode(categorical, rows, self.missing_is_level))
        numbers, may_have_nan = np.empty((panel_count, 0, PANEL_SIZE)), self.normalize_rows
        if len(self.levels) < len(self.is_categorical):
            block = extract_numeric_block(self.encoder.apply_transforms(table))
            may_have_nan = may_have_nan or block.has_missing
            numbers = allocate_aligned((panel_count, len(block), PANEL_SIZE))
            scale = partial(self.encoder.scale_numbers, normalize_rows=self.normalize_rows)
            _fill_panels(numbers, row_count, block.values.__getitem__, scale)
        padded_weights = np.zeros(panel_count * PANEL_SIZE)
        padded_weights[:row_count] = 0 if sample_weights is None else sample_weights
        return self.wrap_panels(codes, numbers, padded_weights)._replace(may_have_nan=may_have_nan)

    def encode_centers(self, table: Table) -> Centers:
        """Return a centre at each row of `table`."""
        return Centers.from_rows(self.encode_points(table), np.arange(table.rows.count))

    def find_nearest(self, table: Table, centers: Centers) -> tuple[Array, Array]:
        """Return the nearest of `centers` to each row of `table`, and the row's cost there."""
        labels, costs = find_nearest_centers(self.encode_points(table), centers)
        return labels[: table.rows.count], costs[: table.rows.count]

    def compute_costs(self, table: Table, centers: Centers) -> Array:
        """Return the cost of each row of `table` at each of `centers`."""
        points = self.encode_points(table)
        single_centers = (Centers(modes[None].copy(), means[None].copy()) for modes, means in zip(*centers))
        costs = [find_nearest_centers(points, center)[1][: table.rows.count] for center in single_centers]
        return np.column_stack(costs)

    def order_clusters(self, centers: Centers, sizes: Array) -> Array:
        """Return the clusters by descending `sizes`. Ties are broken by the values of `centers`."""
        return np.lexsort([*centers.means.T[::-1], *centers.modes.T[::-1], -sizes])

    def wrap_panels(self, codes: Array, numbers: Array, sample_weights: Array) -> Points:
        """Return the points for panels that are already encoded."""
        return Points(codes, numbers, sample_weights, self._mismatch_weights, self.gamma, self.offsets)

    @cached_property
    def _mismatch_weights(self) -> Array:
        column_weights = self.encoder.weights[self.is_categorical]
        fits_uint8 = column_weights.sum() < 256 and has_integer_weights(column_weights)
        return np.append(column_weights, 0).astype(np.uint8 if fits_uint8 else float)

    def find_unknown_rows(self, columns: Columns) -> Array:
        """Return a mask of the rows that have no value that a centre could match."""
        is_unknown = self.encoder.find_unknown_rows(columns)
        if self.normalize_rows:
            is_unknown = is_unknown | ~columns.find_nonzero_rows()
        if self.encoder.row_transform is not None:
            is_unknown = is_unknown | self.encoder.row_transform.find_undefined_rows(columns.to_float_matrix())
        if self.missing_is_level and is_unknown.any():
            for column in columns.select_categorical():
                is_unknown &= ~column.is_missing()
        return is_unknown

    def decode_centers(self, centers: Centers, statistics: SufficientStatistics) -> dict[Hashable, Array]:
        """Return the centres in the table's columns and values. A cell that no member row has is missing."""
        modes = (to_object_array([None, *levels, None])[codes] for levels, codes in zip(self.levels, centers.modes.T))
        unscaled = self.encoder.invert_transforms(self.encoder.unscale_numbers(centers.means))
        means = iter(np.where(statistics.moments[:, :, WEIGHT] > 0, unscaled, np.nan).T)
        return {
            name: next(modes) if dtype is None else restore_from_floats(next(means), dtype)
            for name, dtype in zip(self.schema.names, self.schema.dtypes)
        }

    def compute_column_costs(self, statistics: SufficientStatistics) -> Array:
        """Return each column's cost, at the modes of `statistics` and the means that its squares are centred on."""
        costs = np.empty(len(self.is_categorical))
        level_weights = (
            statistics.level_weights[:, start + 1 : stop] for start, stop in zip(self.offsets, self.offsets[1:])
        )
        mismatches = np.array([weights.sum() - weights.max(axis=1, initial=0).sum() for weights in level_weights])
        costs[self.is_categorical] = mismatches * self.encoder.weights[self.is_categorical] * self.gamma
        costs[~self.is_categorical] = statistics.moments[:, :, SQUARES].sum(axis=0)
        return costs


def _fill_panels(
    panels: Array, row_count: int, get_rows: Callable[[slice], Array], scale: Callable[[Array], None] | None = None
) -> None:
    """Write chunks of rows into `panels` in parallel, and apply `scale` to each while it is in the CPU cache."""

    def fill_chunk(rows: slice) -> None:
        chunk = panels[rows.start // PANEL_SIZE : -(-rows.stop // PANEL_SIZE)]
        copy_to_panels(get_rows(rows), chunk)
        if scale:
            scale(chunk)

    column_count = panels.shape[1]
    Job("Encoding columns", row_count * column_count).map(
        fill_chunk, split_into_chunks(row_count, column_count, PANEL_SIZE)
    )


def _compute_centered_squares(overall: SufficientStatistics) -> Array:
    """Return each numeric column's sum of squares about its mean, from the sums of a single cluster about 0."""
    weight, total, squares = overall.moments[0].T
    centered: Array = np.maximum(squares - total * total / np.where(weight > 0, weight, 1), 0)
    return centered
